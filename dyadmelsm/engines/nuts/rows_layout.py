"""From the unit's columns to the slots of each occasion, as the record of rows and of the process."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.density.filters import is_filtered
from dyadmelsm.design.design import Design, Series, kind_of
from dyadmelsm.engines.nuts.basis import Basis, LevelTerm, intercept_of, slot_rows
from dyadmelsm.engines.nuts.batches import Occasions
from dyadmelsm.engines.nuts.family_layout import family_fields
from dyadmelsm.formula.coding import Latent
from dyadmelsm.kernels import fields
from dyadmelsm.kernels.records import Scratch

# Measured on two and on four series: from this share on, the filter gives more ESS a second.
_UNSEEN_FOR_FILTER = 0.16

type Deviation = tuple[Series, int]  # and its lag


@dataclass(frozen=True)
class Target:
    """One coefficient of the kernel: in a slot, times a column of the data, times deviations."""

    slot: int
    column: Basis | None = None
    deviations: tuple[Deviation, ...] = ()


@dataclass(frozen=True)
class _Source:
    target: Target
    basis: Basis
    weight: float
    levels: tuple[Series, ...]
    intercept: Series | None = None  # a further factor: that series' own column of the unit


def has_filter(design: Design) -> bool:
    """Whether the kernel integrates out the responses' unseen values.

    That costs more than to sample them, the more so with many series, and pays where many are unseen.
    """
    if design.steps is None or design.ar or not is_filtered(design):
        return False
    if design.has_timed_lags or any(design.outcomes[k].depth != 1 for k in design.responses):
        return design.has_timed_lags
    unseen = max(design.sampled[design.follows(k), k].mean() for k in design.responses)
    series = sum(map(design.members, design.responses))
    return bool(unseen >= _UNSEEN_FOR_FILTER * max(1, series / 4))


class Slots:
    """The family's slots, two that stay 0 for parts that it lacks, and then those of the process."""

    def __init__(self, design: Design) -> None:
        own = [slot for slot in design.slots if design.explains(slot.part)]
        self.design, self.spare, self.of_family = design, len(own), len(own) + 2
        pushes = 2 * len(design.outcomes) if design.steps else 0
        others = [slot for slot in design.slots if slot not in own]
        self.number = {slot: n for n, slot in enumerate(own)}
        self.number |= {slot: n for n, slot in enumerate(others, self.of_family + pushes)}
        self._first_lag = self.of_family + pushes + len(others)
        # The series whose step the kernel takes as matrices: in continuous time, or for the filter.
        self.stepped = design.timed_series
        if has_filter(design):
            self.stepped = [
                Series(k, m) for k in design.responses for m in range(design.members(k))
            ]
        self.count = self._first_lag + 2 * len(self.stepped) ** 2

    def first(self, kind: str, outcome: int = 0) -> int:
        slots = self.design.slots_of(self.design.part_of(kind, outcome))
        return self.number[slots[0]] if slots else self.spare

    def push(self, series: Series) -> int:
        """That of the terms that move a series from its moving mean."""
        return self.of_family + self.design.series.index(series)

    def lags(self, series: Series) -> dict[Deviation, int]:
        """For a stepped series, those of its terms in each response's deviation. They push apart."""
        if series not in self.stepped:
            return {}
        first = self._first_lag + 2 * len(self.stepped) * self.stepped.index(series)
        return {x: slot for slot, x in enumerate(product(self.stepped, (0, 1)), first)}


class RowsLayout:
    def __init__(
        self,
        design: Design,
        slots: Slots,
        seats: Occasions,
        columns: Mapping[Basis, int],
        level_terms: Sequence[LevelTerm],
    ) -> None:
        self.design, self.slots, self.seats, self.columns = design, slots, seats, columns
        self.sources = [source for basis in columns for source in self._sources(basis)]
        # The unit's coefficients hold these already.
        for term in level_terms:
            self.sources += [
                replace(
                    source,
                    basis=term.slope,
                    weight=-term.weight * source.weight,
                    intercept=term.level,
                )
                for source in self._sources(term.target)
            ]
        self.sources.sort(key=self._turn)
        self.intercepts = list(dict.fromkeys(term.level for term in level_terms))
        targets = list(dict.fromkeys(source.target for source in self.sources))
        self.terms = sorted((t for t in targets if t.deviations), key=lambda target: target.slot)
        self.x: list[tuple[Floats, np.ndarray]] = []
        self.x_of: dict[Target, int] = {}
        self.modulations: list[tuple[int, int, int]] = []
        self.modulators: list[tuple[Floats, np.ndarray]] = []
        self.slot_starts = [0]
        for slot in range(slots.count):
            for target in targets:
                if target.slot == slot and target.column and not target.deviations:
                    self._add_column(target, target.column)
            self.slot_starts.append(len(self.x))
        for target in self.terms:
            if target.column:
                self._add_column(target, target.column)
        # The coefficients: each slot's intercept, each column's, each term's, each series'.
        self.first_term = slots.count + len(self.x)
        self.first_level = self.first_term + len(self.terms)

    def _turn(self, source: _Source) -> tuple[int, bool, int]:
        """Predictor by predictor, then the responses; each mean before what may read it."""
        design, part = self.design, source.basis.slot.part
        k = design.predictors[part].outcome
        if k in design.responses:
            return len(design.outcomes), kind_of(part) != "mu", design.responses.index(k)
        return k, kind_of(part) != "mu", 0

    def _sources(self, basis: Basis) -> Iterator[_Source]:
        design, slot = self.design, self.slots.number[basis.slot]
        member, part = basis.slot.member or 0, basis.slot.part
        column = (
            None
            if basis.values is None
            else Basis(basis.slot, (), basis.key, basis.modulated, basis.values)
        )
        changing = [latent for latent in basis.latents if not latent.steady]
        moves = design.explains(part) and design.moves_mean(basis.key, basis.latents)
        stays = not changing and (not basis.key or moves)
        mean, timed = slot, self.slots.lags(Series(design.predictors[part].outcome, member))
        if design.steps and kind_of(part) == "mu" and not stays:
            slot = self.slots.push(Series(design.predictors[part].outcome, member))
        for weight, levels, deviations in self._multiplied_out(basis.latents, member):
            own = slot
            if lags := [x for x in deviations if x in timed]:
                own = timed[lags[0]]
                deviations = (*lags, *(x for x in deviations if x not in lags))
            yield _Source(Target(own, column, deviations), basis, weight, levels)
        average = prod(latent.average[member if design.roles else -1] for latent in changing)
        if slot != mean and column is None and average:
            steady = [latent for latent in basis.latents if latent.steady]
            for weight, levels, _ in self._multiplied_out(steady, member):
                yield _Source(Target(mean), basis, weight * average, levels)
                yield _Source(Target(slot), basis, -weight * average, levels)

    def _multiplied_out(
        self, latents: Sequence[Latent], member: int
    ) -> Iterator[tuple[float, tuple[Series, ...], tuple[Deviation, ...]]]:
        number = {outcome.name: k for k, outcome in enumerate(self.design.outcomes)}
        summands = [[(None, latent.constant), *latent.weights] for latent in latents]
        for choice in product(*summands):
            levels, deviations = [], []
            for unknown in (unknown for unknown, _ in choice if unknown):
                k = number[unknown.variable]
                series = Series(
                    k, 0 if self.design.outcomes[k].of_couple else member ^ unknown.of_partner
                )
                if unknown.lag is None:
                    levels.append(series)
                else:
                    deviations.append((series, unknown.lag))
            if weight := prod(weight for _, weight in choice):
                yield weight, tuple(levels), tuple(deviations)

    def _add_column(self, target: Target, column: Basis) -> None:
        assert column.values is not None
        rows, own = slot_rows(self.design, column.slot), len(self.x)
        self.x_of[target] = own
        self.x.append((column.values, rows))
        for spread in column.modulated.spreads if column.modulated else ():
            if spread.by_occasion:
                self.modulations.append((own, len(self.x), spread.slope))
                self.modulators.append((spread.column.values - spread.centre, rows))
                self.x.append((0 * column.values, rows))

    def coefficient(self, target: Target) -> int:
        if target.deviations:
            return self.first_term + self.terms.index(target)
        return self.slots.count + self.x_of[target] if target.column else target.slot

    def level(self, series: Series) -> int:
        """The coefficient that holds a series' level."""
        if self.design.outcomes[series.outcome].steady:
            return self._of_series(series)
        return self.slots.first("mu", series.outcome) + series.member

    def _of_series(self, series: Series) -> int:
        return self.first_level + self.design.series.index(series)

    def _lines(self) -> Iterator[list[int]]:
        for series in self.intercepts:
            yield [self._of_series(series), self.columns[intercept_of(self.design, series)]]
        for source in self.sources:
            factors = [*map(self.level, source.levels)]
            if source.intercept:
                factors.append(self._of_series(source.intercept))
            yield [self.coefficient(source.target), self.columns[source.basis], *factors]

    def sources_end(self, outcome: int) -> int:
        last = len(self.design.outcomes) if outcome in self.design.responses else outcome
        return len(self.intercepts) + sum(self._turn(source)[0] <= last for source in self.sources)

    def record(self, public: Design, crossed: bool) -> fields.RowsRecord:
        design, seats, slots = self.design, self.seats, self.slots
        steps, packed = seats.starts[-1], seats.pack(self.x)
        modulated = list(dict.fromkeys(column for column, _, _ in self.modulations))
        adds_terms = design.steps is not None and not design.fills_answers
        of_process = Scratch((seats.starts[1] if adds_terms else 1, slots.of_family))
        size, rho = self.first_level + len(design.series), slots.first("rho")
        return fields.RowsRecord(
            **family_fields(public, seats),
            **{kind: slots.first(kind) for kind in ("mu", "sigma", "zero", "rho")},
            starts=seats.starts,
            n_slots=slots.count,
            x=Scratch(packed) if modulated else packed,
            slot_starts=self.slot_starts,
            sources=padded(list(self._lines())),
            source_weights=[1.0] * len(self.intercepts)
            + [source.weight for source in self.sources],
            mean_columns=self._mean_columns(),
            paired=public.index.member.any(),
            has_rho="rho" in design.predictors,
            rho_varies=crossed or self.varies(rho),
            has_offsets=crossed,
            has_latent_terms=adds_terms,
            modulations=np.reshape(self.modulations, (-1, 3)),
            modulated=modulated,
            unmodulated=packed[:, modulated],
            modulators=seats.pack(self.modulators),
            coef=Scratch(size),
            coef_bar=Scratch(size),
            offsets=Scratch((steps * crossed, slots.of_family)),
            offsets_bar=Scratch((steps * crossed, slots.of_family)),
            first=Scratch(np.zeros(1, np.int64)),
            latent_terms=of_process,
            latent_terms_bar=of_process,
            log_likelihood=Scratch(1),
        )

    def varies(self, slot: int) -> bool:
        """Whether a slot can change from one occasion of a couple to the next."""
        return any(target.slot == slot for target in (*self.x_of, *self.terms))

    def _mean_columns(self) -> Any:
        """For the exact quadratic, which no model with a process has."""
        means = [
            basis for basis in self.columns if basis.slot.part == "mu" and not self.design.steps
        ]
        targets = [Target(self.slots.number[b.slot], None if b.is_intercept else b) for b in means]
        return np.reshape(
            [
                (b.slot.member or 0, self.x_of.get(t, -1))
                for b, t in zip(means, targets, strict=True)
            ],
            (-1, 2),
        )


def padded(lines: Sequence[Sequence[int]], least: int = 2) -> Integers:
    """A table of lines of unequal length, with -1 beyond their ends."""
    table = np.full((len(lines), max([least, *map(len, lines)])), -1)
    for row, line in zip(table, lines, strict=True):
        row[: len(line)] = line
    return table
