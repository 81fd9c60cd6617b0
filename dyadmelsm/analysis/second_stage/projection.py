"""From the equation with every effect to the regression that the user wrote.

Its residual must be uncorrelated with the person's own predictors, and with nothing else. That
makes its coefficients a least-squares fit to the larger equation's fitted values. Weighing by the
partners' residual covariance would let in the partner's effects. Couples have random weights, as in
the Bayesian bootstrap, since another sample would tie the left-out effects otherwise to the rest.
"""

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.second_stage.equations import Written
from dyadmelsm.analysis.second_stage.gibbs import Sampler
from dyadmelsm.probability.parameters import Parameter, with_partner


def parameters(written: Written) -> list[Parameter]:
    layout, labels = written.layout, written.regressors.labels
    found = [
        Parameter(name, "coef", "mu", written.columns[j].label, role)
        for name, (j, role) in zip(written.names, labels, strict=True)
    ]
    if written.persons.event is None:
        found += [
            Parameter(with_partner("residual SD", role), "sd", "sigma", "residual SD", role)
            for role in (layout.roles if layout.roles and layout.rows == 2 else [None])
        ]
    if _has_pairs(written):
        found.append(Parameter("residual correlation", "cor", "rho", "residual correlation"))
    return found


def projected(written: Written, sampler: Sampler) -> Floats:
    """For each chain the `parameters`, and last the SD of the outcome or of its latent value."""
    seen, y, is_binary = written.seen, written.persons.y, written.persons.event is not None
    x = written.regressors.at(sampler.effects)
    fitted, covariance = sampler.later.fitted(sampler.effects), sampler.later.covariance
    if not is_binary:
        fitted, covariance = np.nanmean(y) + np.nanstd(y) * fitted, np.nanvar(y) * covariance
    weights = sampler.rng.standard_exponential((len(x), 1, x.shape[-1])) * seen
    weighted = x * weights[:, :, None]
    squares = (weighted @ x.swapaxes(2, 3)).sum(axis=1)

    def least_squares(values: Floats) -> Floats:
        return np.linalg.solve(squares, (weighted @ values[..., None]).sum(axis=1))[..., 0]

    coef = least_squares(fitted)
    left = fitted - (coef[:, None, None] @ x)[:, :, 0]
    pooling = (2,) if written.layout.roles else (1, 2)
    omitted = (weights * left**2).sum(pooling, keepdims=True) / weights.sum(pooling, keepdims=True)
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2) + omitted[..., 0])
    if is_binary:
        # A probit's unit is its residual's SD, which now holds the left-out effects.
        coef = least_squares(fitted / sds[..., None])
        found = [coef]
        total = np.sqrt(1 + (coef[:, None, None] @ x)[:, :, 0][:, seen].var(axis=1))
    else:
        found = [coef, sds if written.layout.roles else sds[:, :1]]
        total = np.full(len(x), np.nanstd(y))
    if _has_pairs(written):
        of_pairs = weights[:, 0] * seen[1]
        common = (of_pairs * left.prod(axis=1)).sum(axis=1) / of_pairs.sum(axis=1)
        found.append(((covariance[:, 0, 1] + common) / sds.prod(axis=1)).clip(-1, 1))
    return np.column_stack([*found, total])


def _has_pairs(written: Written) -> bool:
    return bool(written.layout.rows == 2 and written.seen.all(axis=0).any())
