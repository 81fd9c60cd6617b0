"""The PyMC model's free variables at given parameters and effects, and back. Leading axes are draws."""

from collections.abc import Mapping, Sequence

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.density.covariance import covariance_root, level_scales, reported, roots_at
from dyadmelsm.density.process import completed
from dyadmelsm.engines.pymc.unknowns import Unknowns, intervals
from dyadmelsm.probability.intervals import Ends, into_interval
from dyadmelsm.probability.links import inverse_link, link


def free_parameters(unknowns: Unknowns, theta: Floats) -> dict[str, Floats]:
    priors, found = unknowns.priors, {}
    combined, roots = theta @ priors.weights.T, roots_at(unknowns.design, priors, theta)
    for free in unknowns.separate:
        prior = priors.each[free.take.flat[0]]
        found[free.name] = inverse_link(prior.link, combined[..., free.take], np)
    for matrix in unknowns.matrices.values():
        factor = matrix.factor
        found[matrix.name] = theta[..., factor.free] if matrix.has_slopes else roots(factor)
    return found


def standard_effects(unknowns: Unknowns, number: int, theta: Floats, effects: Floats) -> Floats:
    """A grouping's `noise`."""
    weights, scales = _spread(unknowns, number, theta)
    return (effects / scales) @ np.linalg.inv(weights)


def _spread(unknowns: Unknowns, number: int, theta: Floats) -> tuple[Floats, Floats | float]:
    """Effects are `noise @ weights * scales`."""
    design, priors = unknowns.design, unknowns.priors
    grouping, roots = design.groupings[number], roots_at(design, priors, theta)
    root = covariance_root(grouping, priors.bases[number], theta, roots, np)
    has_tau = any(effect.spreads for effect in grouping.effects)
    return np.swapaxes(root, -1, -2), level_scales(design, grouping, theta, np) if has_tau else 1.0


def unseen_values(
    unknowns: Unknowns, values: Floats, effects: Sequence[Floats], deviations: Floats
) -> Floats:
    """A coarse answer is held as the log odds of its place within its interval."""
    free = np.array(deviations, float)
    for own, unit, ends in _coarse_cells(unknowns, values, effects, free):
        z = free[..., own] / unit
        # Single precision can put a kept value on its interval's end.
        above, below = np.maximum(z - ends.low, 1e-9), np.maximum(ends.high - z, 1e-9)
        free[..., own] = (
            np.log(np.expm1(-above) / np.expm1(-below))
            + np.logaddexp(0, -ends.high)
            - np.logaddexp(0, ends.low)
            + z
        )
    return free


def _coarse_cells(
    unknowns: Unknowns, values: Floats, effects: Sequence[Floats], unseen: Floats
) -> list[tuple[Integers, float, Ends]]:
    """Their ends read no coarse value, so `unseen` may hold deviations or places."""
    design = unknowns.design
    if not any(design.outcomes[k].family.is_coarse for k in design.order):
        return []
    position = np.cumsum(design.sampled).reshape(design.sampled.shape) - 1
    found = intervals(completed(design, values, effects, unseen))
    return [(position[at, k], unit, ends) for k, at, unit, ends in found]


def deviations_at(
    unknowns: Unknowns, values: Floats, effects: Sequence[Floats], unseen: Floats
) -> Floats:
    deviations = np.array(unseen, float)
    for own, unit, ends in _coarse_cells(unknowns, values, effects, deviations):
        deviations[..., own] = unit * into_interval(deviations[..., own], ends, np)[0]
    return deviations


def sampled_at(
    unknowns: Unknowns, free: Mapping[str, Floats]
) -> tuple[Floats, Floats, list[Floats]]:
    """theta, the parameters and each grouping's effects."""
    design, priors, first = unknowns.design, unknowns.priors, unknowns.separate[0]
    shape = free[first.name].shape[: free[first.name].ndim - first.take.ndim]
    combined = np.empty((*shape, design.n_free))
    for own in unknowns.separate:
        combined[..., own.take] = link(priors.each[own.take.flat[0]].link, free[own.name], np)
    for matrix in unknowns.matrices.values():
        drawn = free[matrix.name]
        combined[..., matrix.factor.free] = drawn if matrix.has_slopes else _fisher_partials(drawn)
    theta = combined @ np.linalg.inv(priors.weights).T
    effects = [np.zeros((*shape, len(grouping.levels), 0)) for grouping in design.groupings]
    for number, noise in unknowns.noise.items():
        weights, scales = _spread(unknowns, number, theta)
        effects[number] = free[noise.name] @ weights * scales
    return theta, reported(design, priors, theta, roots_at(design, priors, theta), np), effects


def _fisher_partials(root: Floats) -> Floats:
    left = np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1]
    i, j = np.tril_indices(root.shape[-1], -1)
    return np.arctanh(root[..., i, j] / np.sqrt(left[..., i, j]))
