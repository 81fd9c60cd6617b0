"""One equation's state in the Gibbs sampler. Arrays have the chains first and the couples last."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.second_stage.equations import Equation

CHAINS = 4
_LEAST_SCATTER = 0.01  # of a standardised outcome's residuals
_FISHER_Z = np.linspace(-4, 4, 801)
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_ELLIPSE = np.column_stack([np.ones(len(_ANGLES)), np.cos(_ANGLES), np.sin(_ANGLES)])


class Regression:
    """The state of one equation: its completed or latent outcome, and its parameters."""

    def __init__(self, equation: Equation, rng: np.random.Generator) -> None:
        self.equation, self.rng = equation, rng
        self.seen = ~np.isnan(equation.y)
        start = 2 * equation.y - 1 if equation.is_binary else equation.y
        self.y = np.tile(np.nan_to_num(start), (CHAINS, 1, 1))
        self.coef = np.zeros((CHAINS, len(equation.prior_precision)))
        self._set_covariance(np.tile(np.eye(len(start)), (CHAINS, 1, 1)))

    def _set_covariance(self, covariance: Floats) -> None:
        self.covariance = covariance
        self.whitener = _whitener(covariance)

    def update(self, effects: Floats) -> None:
        x, prior = self.equation.regressors.at(effects), self.equation.prior_precision
        centre, noise = self._normal(x, self.whitener, prior)
        self.coef = centre + noise
        fitted = (self.coef[:, None, None] @ x)[:, :, 0]
        if self.equation.is_binary or not self.seen.all():
            self._complete(fitted)
        residuals = self.y - fitted
        if not self.equation.is_binary:
            self._set_covariance(self._free_covariance(residuals))
            return
        if len(self.seen) == 2:
            self._set_covariance(self._correlation(residuals))
            residuals = _times(self.whitener, residuals)
        # Latent values and coefficients hold each other in place, so both are rescaled together.
        squares = (residuals**2).sum(axis=(1, 2)) + self.coef**2 @ prior
        scale = np.sqrt(self.rng.chisquare(self.seen.size + len(prior), CHAINS) / squares)
        self.y, self.coef = self.y * scale[:, None, None], self.coef * scale[:, None]

    def _normal(self, x: Floats, whitener: Floats, prior: Floats) -> tuple[Floats, Floats]:
        """The coefficients' posterior mean, and a draw of their distance from it."""
        x, y = _times(whitener, x), _times(whitener, self.y)
        precision = (x @ x.swapaxes(2, 3)).sum(axis=1) + prior[..., None] * np.eye(x.shape[2])
        noise = np.linalg.cholesky(precision) @ self.rng.standard_normal((*self.coef.shape, 1))
        both = np.concatenate([(x @ y[..., None]).sum(axis=1), noise], axis=2)
        solved = np.linalg.solve(precision, both)
        return solved[..., 0], solved[..., 1]

    def update_without_effects(self, mean: Floats, covariance: Floats) -> None:
        """A Metropolis step with the effects integrated out; they must be drawn again after it.

        A poorly measured effect can stand in for the residual, and `update` creeps along that
        ridge. Here the outcome's total covariance stays, and the coefficients move on an ellipse
        through their approximate posterior (as in Murray, Adams & MacKay, 2010).
        """
        regressors, (chains, rows, couples) = self.equation.regressors, self.y.shape
        x, each = regressors.at(mean), np.arange(chains)

        def from_effects(*coefs: Floats) -> Floats:
            """The covariances that the effects give these coefficients' fitted values."""
            slopes = np.concatenate([regressors.slopes(coef, mean) for coef in coefs], axis=1)
            shared = np.einsum("...abj,...rbj->...raj", covariance, slopes)
            return np.einsum("craj,csaj->crsj", slopes, shared)

        now = from_effects(self.coef)
        total = self.covariance + self._alike(now.mean(axis=-1))
        prior, whitener = self.equation.prior_precision, _whitener(total)
        if self.equation.is_binary:
            prior = prior / self._variance_of_rows(total)
        centre, noise = self._normal(x, whitener, prior)
        axes = centre, self.coef - centre, noise
        coefs = _ELLIPSE @ np.stack(axes, axis=1)
        products = from_effects(*axes).reshape(chains, 3, rows, 3, rows, couples)
        average = np.einsum("ka,kb,carbs->ckrs", _ELLIPSE, _ELLIPSE, products.mean(axis=-1))
        residual = total[:, None] - self._alike(average)
        residual[:, 0] = self.covariance
        log_weights = self._log_prior(coefs, residual) + (coefs**2 @ prior[..., None])[..., 0] / 2
        chosen = (log_weights + self.rng.gumbel(size=log_weights.shape)).argmax(axis=1)
        coef, proposed, point = coefs[each, chosen], residual[each, chosen], _ELLIPSE[chosen]

        def excess(coef: Floats, own: Floats) -> Floats:
            """The log likelihood, less that with one covariance for all couples."""
            errors = self.y - (coef[:, None, None] @ x)[:, :, 0]
            return _log_normal(errors, own) + (_times(whitener, errors) ** 2).sum(axis=(1, 2)) / 2

        then = np.einsum("cab,carbsj->crsj", point[:, None] * point[..., None], products)
        log_ratio = excess(coef, then + proposed[..., None])
        log_ratio -= excess(self.coef, now + self.covariance[..., None])
        accepted = log_ratio > -self.rng.standard_exponential(chains)
        self.coef = np.where(accepted[:, None], coef, self.coef)
        proposed = np.where(accepted[:, None, None], proposed, self.covariance)
        if self.equation.is_binary:
            sds = np.sqrt(np.diagonal(proposed, axis1=1, axis2=2))[..., None]
            self.coef = self.coef / np.sqrt(self._variance_of_rows(proposed))
            self.y, proposed = self.y / sds, proposed / sds / sds.swapaxes(1, 2)
        self._set_covariance(proposed)

    def _alike(self, covariance: Floats) -> Floats:
        swapped = covariance[..., ::-1, ::-1]
        return (covariance + swapped) / 2 if self.equation.exchangeable else covariance

    def _variance_of_rows(self, covariance: Floats) -> Floats:
        """For each coefficient, the variance of a row in which it stands."""
        rows = self.equation.regressors.row_of_coefficients
        return covariance[..., rows, rows]

    def _log_prior(self, coef: Floats, covariance: Floats) -> Floats:
        """A probit's variances are free here, with a flat prior on their logs, and divided out."""
        rows, prior = len(self.seen), self.equation.prior_precision
        valid = (covariance[..., 0, 0] > 0) & (_determinant(covariance) > 0)
        covariance = np.where(valid[..., None, None], covariance, np.eye(rows))
        variances = np.diagonal(covariance, axis1=-2, axis2=-1)
        if self.equation.is_binary:
            units = self._variance_of_rows(covariance)
            power = 1.5 if rows == 2 and not self.equation.exchangeable else 1
            density = -(coef**2 * prior / units + np.log(units)).sum(axis=-1) / 2
            density -= power * np.log(variances).sum(axis=-1)
        else:
            determinant = _determinant(covariance)
            trace = (variances.sum(axis=-1) if rows == 2 else 1) / determinant
            density = -(coef**2 @ prior + np.log(determinant) + _LEAST_SCATTER * trace) / 2
        return np.where(valid, density, -np.inf)

    def _complete(self, fitted: Floats) -> None:
        """Draws each missing or latent value, given the partner's."""
        precision = self.whitener.swapaxes(1, 2) @ self.whitener
        for row, seen in enumerate(self.seen):
            own = precision[:, row, row, None]
            pull = (precision[:, row, None] @ (self.y - fitted))[:, 0]
            mean, sd = self.y[:, row] - pull / own, 1 / np.sqrt(own)
            if self.equation.is_binary:
                sign = np.where(self.equation.y[row] == 0, -1, 1)
                log_share = np.where(seen, log_ndtr(sign * mean / sd), 0)
                below = ndtri_exp(log_share - self.rng.standard_exponential(mean.shape))
                self.y[:, row] = mean - sign * sd * below
            else:
                drawn = mean[:, ~seen]
                self.y[:, row, ~seen] = drawn + sd * self.rng.standard_normal(drawn.shape)

    def _free_covariance(self, residuals: Floats) -> Floats:
        """Under a prior that is flat in the SDs of its principal axes, except next to 0."""
        _, rows, couples = residuals.shape
        scatter = residuals @ residuals.swapaxes(1, 2) + _LEAST_SCATTER * np.eye(rows)
        if rows == 1 or self.equation.exchangeable:
            turn = np.array([[1, 1], [1, -1]])[:rows, :rows] / np.sqrt(rows)
            squares = np.diagonal(turn @ scatter @ turn, axis1=1, axis2=2)
            variances = squares / self.rng.chisquare(couples - 1, squares.shape)
            return turn * variances[:, None] @ turn
        # Bartlett's decomposition.
        lower = np.tril(self.rng.standard_normal(scatter.shape), -1)
        lower[:, [0, 1], [0, 1]] = np.sqrt(
            self.rng.chisquare([couples - 2, couples - 3], (CHAINS, 2))
        )
        half = np.linalg.solve(lower, np.linalg.cholesky(scatter).swapaxes(1, 2))
        return half.swapaxes(1, 2) @ half

    def _correlation(self, residuals: Floats) -> Floats:
        """Of latent residuals with variance 1, under a uniform prior, drawn from a grid."""
        r, scatter = np.tanh(_FISHER_Z), residuals @ residuals.swapaxes(1, 2)
        squares = (scatter[:, 0, :1] + scatter[:, 1, 1:] - 2 * r * scatter[:, 0, 1:]) / (1 - r**2)
        log_density = (1 - residuals.shape[2] / 2) * np.log1p(-(r**2)) - squares / 2
        cumulative = np.exp(log_density - log_density.max(axis=1, keepdims=True)).cumsum(axis=1)
        drawn = r[(cumulative < self.rng.random((CHAINS, 1)) * cumulative[:, -1:]).sum(axis=1)]
        return np.where(np.eye(2, dtype=bool), 1, drawn[:, None, None])

    def fitted(self, effects: Floats) -> Floats:
        return self.equation.regressors.fitted(self.coef, effects)

    def errors(self, effects: Floats) -> Floats:
        """The residuals at these effects, made independent and standard."""
        return _times(self.whitener, self.y - self.fitted(effects))

    def slopes(self, effects: Floats) -> Floats:
        """By how much each effect lowers the `errors`."""
        return _times(self.whitener, self.equation.regressors.slopes(self.coef, effects))


def _whitener(covariance: Floats) -> Floats:
    return np.linalg.inv(np.linalg.cholesky(covariance))


def _times(matrix: Floats, values: Floats) -> Floats:
    """Along the rows of each couple."""
    return (matrix @ values.reshape(*values.shape[:2], -1)).reshape(values.shape)


def _determinant(matrix: Floats) -> Floats:
    if matrix.shape[-1] == 1:
        return matrix[..., 0, 0]
    return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] ** 2


def _log_normal(errors: Floats, covariance: Floats) -> Floats:
    """Summed over couples, each with its own covariance of one or two rows."""
    first, variance = errors[:, 0], covariance[:, 0, 0]
    total = first**2 / variance + np.log(variance)
    if errors.shape[1] == 2:
        slope = covariance[:, 0, 1] / variance
        left = covariance[:, 1, 1] - slope * covariance[:, 0, 1]
        total += (errors[:, 1] - slope * first) ** 2 / left + np.log(left)
    return -total.sum(axis=1) / 2
