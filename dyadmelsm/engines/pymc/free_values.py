"""The PyMC model's free variables at given parameters and effects. Leading axes are draws."""

from collections.abc import Sequence

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.covariance import covariance_root, level_scales, roots_at
from dyadmelsm.density.process import completed
from dyadmelsm.engines.pymc.unknowns import Unknowns, intervals
from dyadmelsm.probability.links import inverse_link


def free_parameters(unknowns: Unknowns, theta: Floats) -> dict[str, Floats]:
    priors, found = unknowns.priors, {}
    combined, roots = theta @ priors.weights.T, roots_at(unknowns.design, priors, theta)
    for free in unknowns.separate:
        link = priors.each[free.take.flat[0]].link
        found[free.name] = inverse_link(link, combined[..., free.take], np)
    for matrix in unknowns.matrices.values():
        factor = matrix.factor
        found[matrix.name] = theta[..., factor.free] if matrix.has_slopes else roots(factor)
    return found


def standard_effects(unknowns: Unknowns, number: int, theta: Floats, effects: Floats) -> Floats:
    """A grouping's `noise`."""
    design, priors = unknowns.design, unknowns.priors
    grouping, roots = design.groupings[number], roots_at(design, priors, theta)
    root = covariance_root(grouping, priors.bases[number], theta, roots, np)
    if any(effect.spreads for effect in grouping.effects):
        effects = effects / level_scales(design, grouping, theta, np)
    return effects @ np.swapaxes(np.linalg.inv(root), -1, -2)


def unseen_values(
    unknowns: Unknowns, values: Floats, effects: Sequence[Floats], deviations: Floats
) -> Floats:
    """A coarse answer is held as the log odds of its place within its interval."""
    design, free = unknowns.design, np.array(deviations, float)
    position = np.cumsum(design.sampled).reshape(design.sampled.shape) - 1
    for k, at, unit, ends in intervals(completed(design, values, effects, free.copy())):
        own = position[at, k]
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
