"""Profile-likelihood intervals.

Each end is the extreme value of the parameter among all points whose deviance is within the χ²
limit of the least. That needs no coordinates in which the parameter could be held fixed.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import one_thread
from dyadmelsm.engines.likelihood.optimum import ZERO, Objective, Optimum, guarded, slopes

_ON_LIMIT = 1e-4


@one_thread()
@np.errstate(all="ignore")
def profile_intervals(
    marginal: Objective, values: Floats, places: list[int], prob: float
) -> Floats:
    """The lower and upper end for each place; NaN where the search did not reach one."""
    region = _Region(marginal, Optimum.at(marginal, marginal.point_of(values)), chdtri(1, 1 - prob))
    return np.array([[region.end(place, side) for side in (-1, 1)] for place in places])


class _Region:
    def __init__(self, marginal: Objective, optimum: Optimum, rise: float) -> None:
        self.marginal, self.optimum, self.rise = marginal, optimum, rise
        # In these axes the region is nearly a ball, which the optimiser's first model assumes.
        self.axes = optimum.directions / np.sqrt(np.maximum(optimum.curvatures, 0.02))
        self.typical = marginal.variance_values(marginal.start(1.0))
        self._deviance = lru_cache(1)(
            lambda key: guarded(self._point(np.frombuffer(key)), marginal)
        )
        self._ends: dict[tuple[int, int], float] = {}

    def _point(self, step: Floats) -> Floats:
        return self.optimum.point + self.axes @ step

    def _room(self, step: Floats) -> float:
        return self.optimum.deviance + self.rise - self._deviance(step.tobytes())[0]

    def _room_slopes(self, step: Floats) -> Floats:
        return -self._deviance(step.tobytes())[1] @ self.axes

    def end(self, place: int, side: int) -> float:
        if (place, side) not in self._ends:
            # Where an SD may be zero, its correlations may be anything.
            free = any(self.end(sd, -1) == 0 for sd in self._sds_behind(place))
            self._ends[place, side] = float(side) if free else self._search(place, side)
        return self._ends[place, side]

    def _sds_behind(self, place: int) -> set[int]:
        return {
            grouping.effects[i].sd
            for grouping in self.marginal.design.groupings
            for i in np.nonzero(grouping.cor == place)[0]
        }

    def _search(self, place: int, side: int) -> float:
        link = self.marginal.design.parameters[place].link

        def height(step: Floats) -> Floats:
            value = self.marginal.variance_values(self._point(step))[place]
            # A variance is smooth at zero, where an SD is not.
            return side * ((value / self.typical[place]) ** 2 if link == "log" else value)

        ends, size = [], len(self.axes)
        # Slightly off the optimum, since on the boundary every slope is zero.
        for start in (0.3 * np.cos(k * np.arange(size) + k) / np.sqrt(size) for k in (1, 2)):
            uphill = slopes(height, start)
            scale = np.linalg.norm(uphill)
            found = minimize(
                lambda step, scale=scale: -height(step) / scale,
                start + uphill / scale,
                jac=lambda step, scale=scale: -slopes(height, step) / scale,
                method="SLSQP",
                constraints={"type": "ineq", "fun": self._room, "jac": self._room_slopes},
                options={"ftol": 1e-7, "maxiter": 300},
            )
            value = self.marginal.variance_values(self._point(found.x))[place]
            if self._room(found.x) < -_ON_LIMIT:
                continue
            if link == "log" and side < 0 and value < ZERO * self.typical[place]:
                return 0.0
            if link == "logit" and side < 0 and value < ZERO:
                return 0.0
            if link in ("atanh", "logit") and side * value > 1 - 1e-6:
                return float(side)
            if self._room(found.x) < _ON_LIMIT and found.status in (0, 8):
                ends.append(side * value)
        return side * max(ends, default=np.nan)
