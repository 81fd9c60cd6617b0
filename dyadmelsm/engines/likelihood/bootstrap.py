"""One replicate of a parametric bootstrap: simulate from a fit, and fit again."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import descend, find_optimum, snapped

# In a point's units this leaves the deviance within about 1e-6 of its least value.
_TOLERANCE = 1e-3
SAME_DEVIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Simulator:
    marginal: Marginal
    point: Floats
    mean: Floats

    @classmethod
    def of(cls, marginal: Marginal, values: Floats) -> "Simulator":
        return cls(marginal, marginal.point_of(values), marginal.mean_of(values))

    def __call__(self, rng: np.random.Generator) -> Floats:
        return self.marginal.simulate(self.point, self.mean, rng)


def replicate_values(simulate: Simulator, rng: np.random.Generator) -> Floats:
    """Every parameter; all NaN if the fit fails."""
    marginal = simulate.marginal.with_response(simulate(rng))
    point, deviance = _refit(marginal, _TOLERANCE / 100)
    if np.isnan(deviance):
        return np.full(len(marginal.design.parameters), np.nan)
    point = snapped(marginal, point)
    return marginal.solution(point, marginal.factor(point))[0]


def replicate_ratio(
    simulate: Simulator, larger: Marginal, order: Integers, rng: np.random.Generator
) -> float:
    """The likelihood-ratio statistic, or NaN if a fit fails. `order` is that of `row_order`."""
    y = simulate(rng)
    larger = larger.with_response(y[order])
    restricted = _refit(simulate.marginal.with_response(y), _TOLERANCE)[1]
    general = _refit(larger, _TOLERANCE)[1]
    if general > restricted + SAME_DEVIANCE:
        general = _thorough(larger)[1]
    return max(restricted - general, 0.0) if restricted - general > -SAME_DEVIANCE else np.nan


def _refit(marginal: Marginal, tolerance: float) -> tuple[Floats, float]:
    point, deviance, reached = descend(marginal, marginal.start(), tolerance)
    return (point, deviance) if reached else _thorough(marginal)


def _thorough(marginal: Marginal) -> tuple[Floats, float]:
    optimum = find_optimum(marginal)
    return optimum.point, optimum.deviance if optimum.converged else np.nan
