"""Lags in continuous time. Each occasion's gap changes its slopes, SDs and correlations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index
from dyadmelsm.density.coupling import of_residuals, whitened
from dyadmelsm.density.one_interval import OneInterval, rescaling
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design, Series
from dyadmelsm.design.real_time import deviations_in, has_paths
from dyadmelsm.formula.coding import Latent, Unknown
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.probability.drift import Drift, settled, step
from dyadmelsm.probability.links import Array
from dyadmelsm.probability.residuals import Timeline
from dyadmelsm.probability.system_drift import GapWeights, doubled, sandwich


def gaps_of(index: Index) -> Floats:
    """By row of a joint design, in intervals. A start has none, and gets 1."""
    line = Timeline.of(index)
    gap = line.gap[line.turn, index.dyad]
    return np.where(gap > 0, gap, 1.0)


def varies(design: Design, part: str) -> bool:
    """Whether a log SD or Fisher's z can change from one of a couple's occasions to the next."""
    if part not in design.predictors:
        return False
    of_periods = (e for g in design.groupings if not g.steady for e in g.effects if e.part == part)
    columns = design.columns(part)
    return any(of_periods) or any(c.key or not all(x.steady for x in c.latents) for c in columns)


def _drift_varies(design: Design) -> bool:
    """Whether anything but a log SD changes the step over one interval within a couple."""
    for k in design.responses:
        for column in design.columns(design.part_of("mu", k)):
            changing = [x for x in column.latents if not x.steady]
            is_slope = any(deviations_in(design, x) for x in changing)
            if is_slope and (column.key or len(changing) > 1):
                return True
    return any(varies(design, design.part_of("rho", k)) for k in design.responses)


@dataclass(frozen=True, eq=False)
class _Steps:
    """By series, each with the occasions along its last axis."""

    slopes: Sequence[Sequence[Array]]
    pushes: Sequence[Array]
    log_sd: Sequence[Array]
    fisher_z: Sequence[Array]
    coupling: Array | None = None  # (..., occasions, series, series)


class TimedCoefficients(Coefficients):
    """Of a joint design. The formulas give the responses' step over one interval."""

    @property
    def coupling(self) -> Array:
        """C of density/coupling.py, for each occasion."""
        return self._steps.coupling

    def predictor(self, part: str) -> Array:
        if not self._is_timed(part):
            return super().predictor(part)
        terms = self.by_product(part)
        return sum((own * self._value(x[0]) for x, own in terms.items() if x), terms[()])

    def slopes(self, part: str, variable: str | None = None) -> dict[Unknown, Array]:
        if not (self._is_timed(part) and kind_of(part) == "mu"):
            return super().slopes(part, variable)
        found = ((x.weights[0][0], own) for x, own in self._lags(part))
        return {unknown: own for unknown, own in found if variable in (None, unknown.variable)}

    def by_product(self, part: str) -> dict[tuple[Latent, ...], Array]:
        if not self._is_timed(part):
            return super().by_product(part)
        places, steps = self._places(self.design.predictors[part].outcome), self._steps
        if (kind := kind_of(part)) != "mu":
            scales = steps.log_sd if kind == "sigma" else steps.fisher_z
            return {(): self._by_row([scales[i] for i in places])}
        mean = self._moving_means[part] + self._by_row([steps.pushes[i] for i in places])
        return {(): mean} | {(x,): own for x, own in self._lags(part)}

    def _is_timed(self, part: str) -> bool:
        return self.design.explains(part) and kind_of(part) in ("mu", "sigma", "rho")

    def _places(self, outcome: int) -> list[int]:
        return [i for i, x in enumerate(self.design.timed_series) if x.outcome == outcome]

    def _by_row(self, members: Sequence[Array]) -> Array:
        rows = np.arange(self.design.n_rows).reshape(2, -1).T.ravel()
        return self.xp.concatenate([members[0], members[-1]], axis=-1)[..., rows]

    def _lags(self, part: str) -> Iterator[tuple[Latent, Array]]:
        """Over a gap, a series can follow even those that its formula leaves out."""
        design, slopes = self.design, self._steps.slopes
        places = self._places(design.predictors[part].outcome)
        for source in design.timed_series:
            name, theirs = design.outcomes[source.outcome].name, self._places(source.outcome)
            unknown = Unknown(name, bool(source.member), 1)
            if design.has_several_outcomes or unknown in self._stated[source.outcome]:
                each = [slopes[i][theirs[m ^ source.member]] for m, i in enumerate(places)]
                yield Latent(name, ((unknown, 1.0),), is_lag=True), self._by_row(each)

    @cached_property
    def _moving_means(self) -> dict[str, Array]:
        parts = (self.design.part_of("mu", k) for k in self.design.responses)
        return {part: self.moving_mean(part) for part in parts}

    @cached_property
    def _stated(self) -> dict[int, dict[Unknown, Array]]:
        """By outcome and row, the slopes over one interval in the responses' deviations."""
        design = self.design
        found: dict[int, dict[Unknown, Array]] = {k: {} for k in design.responses}
        for k, source in product(design.responses, repeat=2):
            found[k] |= super().slopes(design.part_of("mu", k), design.outcomes[source].name)
        return found

    def _stated_matrix(self, lag: int, occasions: Integers | slice) -> list[list[Array]]:
        def slope(series: Series, source: Series) -> Array:
            own, name = self._stated[series.outcome], self.design.outcomes[source.outcome].name
            found = own.get(Unknown(name, series.member != source.member, lag))
            by_row = self._zeros if found is None else found
            return by_row[..., series.member :: 2][..., occasions]

        series = self.design.timed_series
        return [[slope(x, source) for source in series] for x in series]

    @cached_property
    def _zeros(self) -> Array:
        return 0 * next(iter(self._moving_means.values()))

    def _stated_scales(self, kind: str, at_rest: bool = False) -> list[Array]:
        """`at_rest` leaves out the deviations of latent predictors."""

        def value(latent: Latent) -> Array:
            kept = tuple(x for x in latent.weights if x[0].lag is None or not at_rest)
            return self._value(replace(latent, weights=kept))

        found = []
        for k in self.design.responses:
            part = self.design.part_of(kind, k)
            has_part = part in self.design.predictors
            by_row = self._sum(part, lambda c: c.values, value) if has_part else self._zeros
            found += [by_row[..., m::2] for m in range(self.design.members(k))]
        return found

    def _stated_pushes(self) -> list[Array]:
        design, found = self.design, []

        def without_responses(latent: Latent) -> Array:
            own = deviations_in(design, latent)
            kept = tuple(x for x in latent.weights if x[0] not in own)
            return self._value(replace(latent, weights=kept))

        for part, mean in self._moving_means.items():
            push = self._sum(part, lambda column: column.values, without_responses) - mean
            # That the partner answers does not make a person's predictors push once more.
            push = push if design.index.due is None else push * design.index.due
            found += [push[..., m::2] for m in range(design.members(0))]
        return found

    @cached_property
    def _steps(self) -> _Steps:
        design = self.design
        couple = design.index.dyad[::2]
        _, starts, couple = np.unique(couple, return_index=True, return_inverse=True)
        gaps = gaps_of(design.index)[::2]
        of_kind = self._of_system if design.has_several_outcomes else self._of_pair
        return of_kind(gaps, starts, couple)

    def _of_pair(self, gaps: Floats, starts: Integers, couple: Integers) -> _Steps:
        # Most of the work is the same on all of a couple's occasions, unless a predictor moves it.
        xp, steady = self.xp, not (_drift_varies(self.design) or varies(self.design, "sigma"))
        units, unit_of = (starts, couple) if steady else (slice(None), slice(None))
        M, log_sd = self._stated_matrix(1, units), self._stated_scales("sigma")
        scales = [x[..., units] for x in (log_sd[0], log_sd[-1], self._stated_scales("rho")[0])]
        between = (M[0][1], M[1][0]) if len(M) == 2 else (0 * M[0][0],) * 2
        drift = Drift.of((M[0][0], *between, M[-1][-1]), xp)
        stationary = settled(drift, scales[0], scales[1], scales[2], xp)
        first, shared, second = (x[..., unit_of] for x in stationary)
        drift = Drift(*(x[..., unit_of] for x in drift))
        a, b, c, d, *log_sd, fisher_z = step(drift, (first, shared, second), gaps, xp)
        return _Steps([[a, b], [c, d]], self._stated_pushes(), log_sd, [fisher_z] * 2)

    def _of_system(self, gaps: Floats, starts: Integers, couple: Integers) -> _Steps:
        design, xp, n = self.design, self.xp, len(self.design.timed_series)
        steady, weights = not _drift_varies(design), GapWeights.of(gaps)
        units, unit_of = (starts, couple) if steady else (np.arange(len(gaps)),) * 2

        def matrix(lag: int) -> Array:
            rows = self._stated_matrix(lag, units)
            return xp.stack([xp.stack(row, axis=-1) for row in rows], axis=-2)

        own_sd = xp.stack([x[..., starts] for x in self._stated_scales("sigma", True)], axis=-1)
        given = OneInterval(
            matrix(1),
            matrix(0) if has_paths(design) else None,
            own_sd[..., couple[units], :],
            xp.stack([x[..., units] for x in self._stated_scales("rho")], axis=-1),
            whitened(design, self.values, xp)[..., None, :, :],
            len(design.responses),
            design.members(0),
            xp,
        )
        slopes, new = doubled(
            _weighted(given.drift.slope_terms(), weights.slopes, unit_of, n, xp),
            _weighted(given.drift.noise_terms(given.shocks), weights.noise, unit_of, n, xp),
            weights.doublings,
            xp,
        )
        pushes, paths, totals = self._stated_pushes(), None, None
        if given.paths is not None:
            paths, totals = (x[..., unit_of, :, :] for x in (given.paths, given.totals))
            pushes = [sum(totals[..., i, j] * pushes[j] for j in range(i + 1)) for i in range(n)]
        if any(varies(design, design.part_of("sigma", k)) for k in design.responses):
            moved = xp.stack(self._stated_scales("sigma"), axis=-1) - own_sd[..., couple, :]
            new = sandwich(rescaling(moved, paths, totals, n, xp), new, xp)
        log_sd, fisher_z, coupling = of_residuals(new, given.outcomes, given.members, xp)
        return _Steps(
            [[slopes[..., i, j] for j in range(n)] for i in range(n)],
            pushes,
            [log_sd[..., i] for i in range(n)],
            [fisher_z[..., i] for i in range(n)],
            coupling,
        )


def _weighted(terms: Iterator[Array], weights: Floats, unit: Integers, n: int, xp: Any) -> Array:
    """For each occasion, the sum of its unit's terms. A unit is a couple, or the occasion itself."""
    terms, turn = islice(terms, weights.shape[1]), np.arange(len(unit)) - unit.searchsorted(unit)
    if not turn.any():
        return sum(own[:, None, None] * term for own, term in zip(weights.T, terms, strict=True))
    by_unit = np.zeros((unit.max() + 1, turn.max() + 1, weights.shape[1]))
    by_unit[unit, turn] = weights
    row, column = np.indices((n, n))
    flat = xp.stack(list(terms), axis=-3)[..., row.ravel(), column.ravel()]
    return (by_unit @ flat)[..., unit, turn, :][..., n * row + column]
