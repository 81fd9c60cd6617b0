"""The uncertainty of the coefficients and random effects together, as independent perturbations."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.integrated import Integrated
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.engines.likelihood.sparse import as_matrix

type Perturbation = tuple[Floats, list[Floats]]


def of_coefficients(marginal: Objective, estimate: Estimate) -> Perturbation:
    """Changes to the parameters, and those of the effects that follow, along the first axis.

    Over these and `of_effects`, the squared changes of a linear function of one row's coefficients
    and effects sum to its prediction error variance, with the variance parameters taken as known.
    """
    if isinstance(marginal, Integrated):
        return _of_integrated_coefficients(marginal, estimate)
    leading = np.eye(marginal.q + marginal.p, marginal.p, -marginal.q)
    return _perturbed(marginal, estimate.values, leading)


def of_effects(
    marginal: Objective, values: Floats, cost: int = 0, apart: bool = False
) -> Iterator[Perturbation]:
    """Changes to the effects alone, a few at a time: their squares sum to conditional variances."""
    if isinstance(marginal, Integrated):
        yield _of_integrated_effects(marginal, values)
        return
    for unit in probes(marginal, 4 * marginal.q + cost, apart):
        yield _perturbed(marginal, values, unit)


def _perturbed(marginal: Marginal, values: Floats, leading: Floats) -> Perturbation:
    at = marginal.factor(marginal.point_of(values))
    standard = np.zeros((marginal.q + marginal.p + 1, leading.shape[1]))
    standard[: len(leading)] = leading * np.exp(at.log_scale)
    coefficients, effects = marginal.reported(at, standard)
    changes = np.zeros((len(coefficients), len(values)))
    changes[:, marginal.fixed.places] = coefficients
    return changes, effects


def _of_integrated_coefficients(model: Integrated, estimate: Estimate) -> Perturbation:
    reference = estimate.reference
    sizes, axes = np.linalg.eigh(reference.for_errors)  # A sandwich can be singular.
    working = np.linalg.solve(model.fixed.basis, reference.basis @ axes * np.sqrt(sizes.clip(0))).T
    changes = np.zeros((model.p, len(estimate.values)))
    changes[:, model.fixed.places] = working @ model.fixed.basis.T
    point, step = model.point_of(estimate.values), 1e-4
    moves = np.pad(step * working, ((0, 0), (model.n_dependence, 0)))
    up, down = (zip(*map(model.modes, point + side * moves), strict=True) for side in (1, -1))
    return changes, [(np.array(a) - b) / (2 * step) for a, b in zip(up, down, strict=True)]


def _of_integrated_effects(model: Integrated, values: Floats) -> Perturbation:
    changes = np.zeros((max(model.dimensions, 1), len(values)))
    if not model.randoms:
        return changes, list(model.by_grouping(np.empty((1, 0, 0))))
    peak, to_reported = model.peak(model.point_of(values))
    return changes, list(model.by_grouping((to_reported @ peak.root).transpose(2, 0, 1)))


_MOST_NUMBERS = 3_000_000


def probes(marginal: Marginal, cost: int, apart: bool = False) -> Iterator[Floats]:
    """Unit vectors for the random effects' columns, those of unconnected parts laid together.

    For operators A and B that keep those parts apart, the sum of (A E) * (B E) over all probes E is
    the effects' share of the trace of A'B. `cost` is how many numbers the caller holds for each
    column. With `apart`, each column is one unit vector, which serves for any operators.
    """
    missed, q, pattern = marginal.starts[0], marginal.q, marginal.products
    if missed == q:
        return
    graph = sparse.csr_array(as_matrix(pattern, np.ones(len(pattern[1])))[:q, :q])
    part = connected_components(graph, directed=False)[1][missed:] * (not apart)
    order, rank = np.argsort(part, kind="stable"), np.full(q, -1)
    rank[missed + order] = np.arange(len(part)) - np.searchsorted(part[order], part[order])
    width, count = max(1, _MOST_NUMBERS // cost), int(rank.max()) + 1
    for first in range(0, count, width):
        yield 1.0 * (rank[:, None] == np.arange(first, min(first + width, count)))
