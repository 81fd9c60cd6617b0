"""The uncertainty of the coefficients and random effects together, as independent perturbations."""

from collections.abc import Iterator

import numpy as np

from dyadmelsm.data.columns import Floats
from dyadmelsm.likelihood.marginal import Marginal
from dyadmelsm.likelihood.probes import probes

type Perturbation = tuple[Floats, list[Floats]]


def of_coefficients(marginal: Marginal, values: Floats) -> Perturbation:
    """Changes to the parameters, and those of the effects that follow, along the first axis.

    Over these and `of_effects`, the squared changes of a linear function of one row's coefficients
    and effects sum to its prediction error variance, with the variance parameters taken as known.
    """
    return _perturbed(marginal, values, np.eye(marginal.q + marginal.p, marginal.p, -marginal.q))


def of_effects(
    marginal: Marginal, values: Floats, cost: int = 0, apart: bool = False
) -> Iterator[Perturbation]:
    """Changes to the effects alone, a few at a time: their squares sum to conditional variances."""
    for unit in probes(marginal.products, marginal.q, 4 * marginal.q + cost, apart):
        yield _perturbed(marginal, values, unit)


def _perturbed(marginal: Marginal, values: Floats, leading: Floats) -> Perturbation:
    at = marginal.factor(marginal.point_of(values))
    standard = np.zeros((marginal.q + marginal.p + 1, leading.shape[1]))
    standard[: len(leading)] = leading * np.exp(at.log_scale)
    coefficients, effects = marginal.reported(at, standard)
    changes = np.zeros((len(coefficients), len(values)))
    changes[:, marginal.fixed.places] = coefficients
    return changes, effects
