"""A regression on effects that are known only through their posterior, by Gibbs sampling.

Regressing on draws of the effects would shrink the slopes just as observed values do. Here each
couple's effects keep their first-stage posterior, taken as normal, as a prior, and are drawn again
given the later outcome. That takes a regression on all effects, since the outcome may follow any of
them; the one that is reported is then fitted to those draws. Each chain holds one draw of the first stage's parameters.
"""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask

_CHAINS, _WARM_UP, _KEPT, _THINNING = 40, 200, 100, 2
_PRIOR_WIDTH = 2.5
_WIDTH_OF_OTHERS = 0.5  # of a slope on an effect that is not reported, in SDs


@dataclass(frozen=True, eq=False)
class Regression:
    """Member m of couple j has regressors `x[j, m] + loadings[m] @ effects[j]`."""

    y: Floats  # (couples, 2), NaN where missing
    x: Floats  # (couples, 2, coefficients)
    loadings: Floats  # (2, coefficients, effects)
    intercepts: Mask
    exchangeable: bool
    reported: int  # how many of the coefficients, from the first, the user asked for


def given_parameters(effects: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    """For each chain the effects' means (couples, effects), and for each couple their covariance."""
    n = len(parameters)
    if n < 10 * parameters.shape[1]:
        raise ValueError(
            f"The second stage needs {10 * parameters.shape[1]:,} draws of the first. Fit with more."
        )
    basis = np.linalg.qr(np.column_stack([np.ones(n), parameters - parameters.mean(axis=0)]))[0]
    explained = (basis @ (basis.T @ effects.reshape(n, -1))).reshape(effects.shape)
    left = (effects - explained).transpose(1, 2, 0)
    chosen = np.linspace(0, n - 1, _CHAINS).astype(int)
    return explained[chosen], left @ left.swapaxes(1, 2) / (n - basis.shape[1])


def sample(
    problem: Regression, means: Floats, covariance: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws (chains, draws, ...) of the coefficients, and of the residual covariance matrix."""
    seen = ~np.isnan(problem.y)
    centre, unit = np.nanmean(problem.y), np.nanstd(problem.y)
    y = np.broadcast_to(np.where(seen, (problem.y - centre) / unit, 0), (_CHAINS, *seen.shape))
    root = np.linalg.cholesky(covariance + 1e-12 * covariance.max() * np.eye(covariance.shape[1]))

    def regressors(effects: Floats) -> Floats:
        return problem.x + (effects @ problem.loadings.reshape(-1, effects.shape[-1]).T).reshape(
            *y.shape, -1
        )

    def from_first_stage() -> Floats:
        return means + np.einsum("jab,cjb->cja", root, rng.standard_normal(means.shape))

    effects = from_first_stage()
    typical = regressors(effects)[0][seen]
    spread = np.array([column[column != 0].std() or 1 for column in typical.T])
    own = slice(problem.reported)
    width = np.where(np.arange(len(spread)) < problem.reported, _PRIOR_WIDTH, _WIDTH_OF_OTHERS)
    prior_precision = np.diag(np.where(problem.intercepts, 0, (spread / width) ** 2))

    def regression(x: Floats, y: Floats, residual_cov: Floats) -> tuple[Floats, Floats, Floats]:
        """One sweep: the coefficients, the completed outcome and the residuals' covariance."""
        precision, size = np.linalg.inv(residual_cov), x.shape[-1]
        coef = _draw_coefficients(x, y, precision, prior_precision[:size, :size], rng)
        fitted = (x @ coef[:, None, :, None])[..., 0]
        y = _with_missing(y, fitted, seen, precision, rng)
        return coef, y, _draw_covariance(y - fitted, problem.exchangeable, rng)

    residual_cov = reported_cov = np.broadcast_to(np.eye(2), (_CHAINS, 2, 2))
    kept: list[tuple[Floats, Floats]] = []
    for sweep in range(_WARM_UP + _KEPT * _THINNING):
        x = regressors(effects)
        coef, y, residual_cov = regression(x, y, residual_cov)
        reported, _, reported_cov = regression(x[..., own], y, reported_cov)

        # A draw from the prior, moved by the regression of effects on outcomes, is a posterior draw.
        effects = from_first_stage()
        slopes = np.einsum("cp,mpe->cme", coef, problem.loadings)[:, None]
        noise = rng.standard_normal(y.shape) @ np.linalg.cholesky(residual_cov).swapaxes(1, 2)
        surprise = y - (regressors(effects) @ coef[:, None, :, None])[..., 0] - noise
        shared = covariance @ slopes.swapaxes(2, 3)
        effects = (
            effects
            + (
                shared
                @ np.linalg.solve(slopes @ shared + residual_cov[:, None], surprise[..., None])
            )[..., 0]
        )
        if sweep >= _WARM_UP and sweep % _THINNING == 0:
            kept.append(
                (reported * unit + centre * problem.intercepts[own], reported_cov * unit**2)
            )
    coefs, covariances = zip(*kept, strict=True)
    return np.stack(coefs, axis=1), np.stack(covariances, axis=1)


def _draw_coefficients(
    x: Floats, y: Floats, precision: Floats, prior_precision: Floats, rng: np.random.Generator
) -> Floats:
    weighted = (precision[:, None] @ x).reshape(len(x), -1, x.shape[-1]).swapaxes(1, 2)
    root = np.linalg.cholesky(weighted @ x.reshape(len(x), -1, x.shape[-1]) + prior_precision)
    half = np.linalg.solve(root, weighted @ y.reshape(len(x), -1, 1))
    return np.linalg.solve(root.swapaxes(1, 2), half + rng.standard_normal(half.shape))[..., 0]


def _with_missing(
    y: Floats, fitted: Floats, seen: Mask, precision: Floats, rng: np.random.Generator
) -> Floats:
    """Every couple has one outcome at least; the other is drawn given it."""
    own = precision[:, None, [0, 1], [0, 1]]
    expected = fitted - precision[:, None, 0, 1:] / own * (y - fitted)[..., ::-1]
    return np.where(seen, y, expected + rng.standard_normal(y.shape) / np.sqrt(own))


def _draw_covariance(residuals: Floats, exchangeable: bool, rng: np.random.Generator) -> Floats:
    """Under an inverse Wishart prior with 3 degrees of freedom, whose correlation is uniform."""
    df = residuals.shape[1] + 3
    scatter = residuals.swapaxes(1, 2) @ residuals + 0.3 * np.eye(2)
    if exchangeable:
        turn = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
        variances = np.diagonal(turn @ scatter @ turn, axis1=1, axis2=2) / rng.chisquare(
            df - 1, (len(scatter), 2)
        )
        return turn * variances[:, None] @ turn
    draws = rng.standard_normal((len(scatter), df, 2)) @ np.linalg.cholesky(
        np.linalg.inv(scatter)
    ).swapaxes(1, 2)
    return np.linalg.inv(draws.swapaxes(1, 2) @ draws)
