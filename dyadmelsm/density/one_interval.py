"""Several outcomes' step over one interval, as the formulas give it, and the process that has it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dyadmelsm.density.coupling import pair_loadings
from dyadmelsm.design.design import Design, Series
from dyadmelsm.design.real_time import deviations_in, has_paths, moderator
from dyadmelsm.probability.links import Array
from dyadmelsm.probability.system_drift import SystemDrift, log_prior_of_edge, sandwich


@dataclass(frozen=True, eq=False)
class OneInterval:
    """d' = paths @ d' + lags @ d + residuals, with the series of `Design.timed_series`.

    Arrays end in the series: twice for matrices. Both members of a pair have its Fisher z.
    """

    lags: Array
    paths: Array | None
    log_sd: Array
    fisher_z: Array
    coupling: Array  # C of density/coupling.py
    outcomes: int
    members: int
    xp: Any

    @property
    def size(self) -> int:
        return self.outcomes * self.members

    @cached_property
    def totals(self) -> Array:
        """What the paths make of whatever moves a series."""
        unit = np.eye(self.size)
        return unit if self.paths is None else self.xp.linalg.inv(unit - self.paths)

    @cached_property
    def slopes(self) -> Array:
        return self.totals @ self.lags

    @cached_property
    def new(self) -> Array:
        """The covariance of what is new."""
        pairs = pair_loadings(self.xp.tanh(self.fisher_z), self.outcomes, self.members, self.xp)
        root = self.totals @ (self.xp.exp(self.log_sd)[..., None] * pairs)
        return sandwich(root, self.coupling, self.xp)

    @cached_property
    def drift(self) -> SystemDrift:
        return SystemDrift.of(self.slopes, self.size, self.xp)

    @cached_property
    def shocks(self) -> Array:
        return self.drift.shocks(self.new)


def typical_terms(design: Design) -> Iterator[tuple[int, int, int, int, float]]:
    """Each fixed slope's lag, row, column and parameter, and what multiplies that on average."""
    numbers, every = {x.name: k for k, x in enumerate(design.outcomes)}, design.timed_series
    for row, series in enumerate(every):
        mean = design.predictors[design.part_of("mu", series.outcome)]
        rows = mean.used & design.rows_of(series.member if design.roles else None)
        for column, coef in zip(mean.columns, mean.coef[:, series.member], strict=True):
            for latent, x in ((a, x) for a in column.latents for x in deviations_in(design, a)):
                source = Series(numbers[x.variable], series.member ^ x.of_partner)
                weight = dict(latent.weights)[x] * moderator(column, latent)[rows].mean()
                yield x.lag or 0, row, every.index(source), int(coef), float(weight)


def typical_slopes(design: Design, value: Callable[[int], Array]) -> tuple[Array, Array]:
    """The paths and lags of a couple without random effects. `value` gives a parameter by its place."""
    unit = np.eye(len(design.timed_series))
    slopes = [0 * unit, 0 * unit]
    for lag, row, column, place, weight in typical_terms(design):
        slopes[lag] = slopes[lag] + value(place) * (weight * np.outer(unit[row], unit[column]))
    return slopes[0], slopes[1]


def log_prior_of_lags(design: Design, value: Callable[[int], Array], xp: Any) -> Array:
    """What keeps the typical couple's lags to those of a continuous process."""
    (paths, lags), size = typical_slopes(design, value), len(design.timed_series)
    if has_paths(design):
        lags = xp.linalg.inv(np.eye(size) - paths) @ lags
    return log_prior_of_edge(lags, size, xp)


def rescaling(moved: Array, paths: Array | None, totals: Array, size: int, xp: Any) -> Array:
    """K of K Q K', where log SDs are `moved` from the couple's own. They scale each residual."""
    scales, unit = xp.exp(moved)[..., None], np.eye(size)
    return scales * unit if paths is None else totals @ (scales * (unit - paths))
