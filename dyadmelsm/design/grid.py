"""A joint design on every occasion of each couple's runs, answered or not."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.design.calendar_terms import calendar_rule, filled, person_means
from dyadmelsm.design.design import Design, Outcome, Steps
from dyadmelsm.design.latent import Modelled
from dyadmelsm.design.periods import levels_when_missed, through_the_day
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.design.rows import Rows
from dyadmelsm.formula.coding import Column, Latent, Piece, ones
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Value

# After a longer gap a process has forgotten its past, and a new run starts.
_LONGEST_GAP = 32


class Grid:
    """Both members on each occasion of a run, and on `lead` occasions before it."""

    def __init__(self, rows: Rows, lead: int) -> None:
        self.rows, self.lead, index = rows, lead, rows.index
        seen = [(index.dyad, index.clock)]
        if lead:
            couple = self._couples(rows.whole)
            values = [value for v, value in rows.modelled.items() if not v.steady]
            known = (couple >= 0) & ~np.isnan(np.reshape(values, (-1, len(couple)))).all(axis=0)
            seen.append((couple[known], rows.whole.clock[known]))
        occasions = pd.DataFrame(np.hstack(seen).T).drop_duplicates()
        dyad, clock = occasions.sort_values([0, 1]).to_numpy().T
        apart = (np.diff(dyad) > 0) | (np.diff(clock) > (_LONGEST_GAP + lead if lead else 0))
        first, last = np.flatnonzero(np.r_[True, apart]), np.flatnonzero(np.r_[apart, True])
        lengths = clock[last] - clock[first] + 1 + lead
        run = np.repeat(np.arange(len(first)), 2 * lengths)
        step = np.arange(len(run)) // 2 - (np.cumsum(lengths) - lengths)[run] - lead
        member = np.arange(len(run)) % 2
        self.index = replace(
            index, dyad=dyad[first][run], member=member, clock=clock[first][run] + step, hours=None
        )
        self.is_start: Mask = step < 0
        self.at = self._find(index.dyad, index)
        if index.hours is not None:
            self.index = self._with_times(step)

    def _with_times(self, step: Integers) -> Index:
        """A prompt without a row lies evenly between its neighbours, and a start an interval early."""
        whole, occasion = self.rows.whole, np.arange(len(step)) // 2
        assert whole.hours is not None
        at = self._find(self._couples(whole), whole)
        known = (at >= 0) & ~self.is_start[at]
        hours = np.full(len(step) // 2, np.nan)
        hours[at[known] // 2] = whole.hours[known]
        early = np.minimum(step, 0)
        hours = pd.Series(hours).interpolate().to_numpy()[occasion - early]
        due = None if whole.due is None else np.isin(np.arange(len(step)), at[known & whole.due])
        return replace(self.index, hours=hours + early * (self.index.interval or 0), due=due)

    def _couples(self, other: Index) -> Integers:
        """Each row's couple among the model's, or -1."""
        return self.rows.index.dyads.get_indexer(other.dyads)[other.dyad]

    def _find(self, dyad: Integers, other: Index) -> Integers:
        cells = pd.MultiIndex.from_arrays([self.index.person, self.index.clock])
        return cells.get_indexer(pd.MultiIndex.from_arrays([2 * dyad + other.member, other.clock]))

    def scattered(self, by_row: Floats, elsewhere: float = np.nan) -> Floats:
        values = np.full((len(self.index), *by_row.shape[1:]), elsewhere)
        values[self.at] = by_row
        return values

    def values_of(self, variable: Modelled) -> Floats:
        """NaN where it was not seen. One that never changes stands on each couple's first occasion."""
        whole, given = self.rows.whole, self.rows.modelled[variable]
        couple, values = self._couples(whole), np.full(len(self.index), np.nan)
        if variable.steady:
            persons = 2 * whole.dyads.get_indexer(self.index.dyads)[:, None] + np.arange(2)
            values[self.index.first_rows] = person_means(given, whole)[persons.ravel()]
        else:
            at = self._find(couple, whole)
            known = (at >= 0) & ~self.is_start[at]
            values[at[known]] = given[known]
        if variable.of_couple:
            values[::2], values[1::2] = np.fmax(values[::2], values[1::2]), np.nan
        return values

    def values_of_piece(self, piece: Piece, on_calendar: frozenset[str]) -> Floats:
        value = self.rows.factors[piece.factor]
        assert isinstance(value, Value)
        by_row = piece.read(value)
        values = self.scattered(by_row)
        rule = None if piece.steady else calendar_rule(by_row, self.rows.index)
        if rule is None and piece.label in on_calendar:
            # A few new rows cannot show again what the fitted ones did.
            rule = calendar_rule(by_row, self.rows.index, evidence=0)
        if rule:
            values = np.where(np.isnan(values), rule(self.index), values)
        if not piece.steady:
            values = np.where(self.is_start, values, through_the_day(values, self.index))
        return filled(values, self.index)


def on_grid(joint: Design, design: Design, rows: Rows, lead: int) -> Design:
    """The structure of `joint`, on the occasions around the `rows` that `design` stands on."""
    grid = Grid(rows, lead)
    index, n = grid.index, len(grid.index)
    outcomes = [
        _on_grid(outcome, own, grid)
        for outcome, own in zip(joint.outcomes, design.outcomes, strict=False)
    ]
    for k, variable in zip(joint.modelled, rows.modelled, strict=True):
        outcomes.append(replace(joint.outcomes[k], values=grid.values_of(variable)))
    by_name = {outcomes[k].name: outcomes[k] for k in joint.modelled}
    piece_values = cache(grid.values_of_piece)

    @cache
    def latent_on_grid(latent: Latent) -> Latent:
        of_formula = {x.label: x for x in rows.factors.values() if isinstance(x, Latent)}
        if latent.in_formula:
            observed = filled(grid.scattered(of_formula[latent.label].observed), index)
        else:
            observed = _stand_in(latent, by_name, index)
        return replace(latent, observed=observed)

    @cache
    def convert(part: str, column: Column) -> Column:
        steady = varying = ones(n)
        for piece in column.pieces:
            if isinstance(rows.factors[piece.factor], Latent):
                continue
            values = piece_values(piece, joint.moving)
            if outcomes[joint.predictors[part].outcome].of_couple and rows.index.member.any():
                values = (values + values[np.arange(n) ^ 1]) / 2
            steady, varying = (
                (steady * values, varying) if piece.steady else (steady, varying * values)
            )
        latents = tuple(map(latent_on_grid, column.latents))
        return replace(column, steady=steady, varying=varying, latents=latents)

    is_row = np.zeros(n, bool)
    is_row[grid.at] = True
    predictors = {
        part: replace(
            predictor,
            columns=tuple(convert(part, column) for column in predictor.columns),
            offsets=tuple(convert(part, column) for column in predictor.offsets),
            used=~np.isnan(outcomes[predictor.outcome].values),
        )
        for part, predictor in joint.predictors.items()
    }
    groupings = []
    for grouping, own in zip(joint.groupings, design.groupings, strict=True):
        effects, level = [], _levels(own, grid)
        for effect in grouping.effects:
            column = convert(effect.part, effect.column)
            if not grouping.steady:
                column = replace(column, varying=column.varying * (level >= 0))
            spreads = tuple(
                replace(s, column=_spread(s.column, effect.part, design, grid))
                for s in effect.spreads
            )
            effects.append(replace(effect, column=column, spreads=spreads))
        groupings.append(
            replace(grouping, effects=tuple(effects), levels=own.levels, level=level.clip(0))
        )
    return replace(
        joint,
        outcomes=tuple(outcomes),
        index=index,
        rows=grid.scattered(design.rows.astype(float), -1).astype(np.intp),
        predictors=predictors,
        groupings=tuple(groupings),
        steps=Steps(lead, grid.is_start, is_row, bool(joint.steps and joint.steps.paired)),
    )


def _on_grid(outcome: Outcome, own: Outcome, grid: Grid) -> Outcome:
    moved = own.mapped(grid.scattered)
    trials = None if moved.trials is None else np.nan_to_num(moved.trials)
    return replace(outcome, values=moved.values, trials=trials, item_values=moved.item_values)


def _spread(column: Column, part: str, design: Design, grid: Grid) -> Column:
    """A `tau` predictor, which is never latent."""
    effects = [effect for effect in design.groupings[0].effects if effect.part == part]
    own = next(s.column for e in effects for s in e.spreads if s.column.label == column.label)
    steady, varying = (filled(grid.scattered(x), grid.index) for x in (own.steady, own.varying))
    return replace(column, steady=steady, varying=varying)


def _levels(grouping: Grouping, grid: Grid) -> Integers:
    """-1 before a run, and on a missed occasion whose level nothing tells."""
    if not grouping.steady:
        level = grid.scattered(grouping.level.astype(float))
        if any(kind_of(effect.part) == "rho" for effect in grouping.effects):
            # rho is the couple's, so one member's row tells its level for both.
            level = np.fmax(level, level[np.arange(len(level)) ^ 1])
        level = levels_when_missed(level, grid.index)
        return np.where(grid.is_start | np.isnan(level), -1, level).astype(np.intp)
    # An absent partner takes the level of the member who is there.
    by_person = person_means(grouping.level.astype(float), grid.rows.index)
    by_person = np.where(np.isnan(by_person), by_person[np.arange(len(by_person)) ^ 1], by_person)
    return by_person[grid.index.person].round().astype(np.intp)


def _stand_in(latent: Latent, outcomes: Mapping[str, Outcome], index: Index) -> Floats:
    """For a term of a predictor's own model: observed means and deviations from them."""
    total = np.full(len(index), latent.constant)
    for unknown, weight in latent.weights:
        outcome = outcomes[unknown.variable]
        values = filled(outcome.values, index)
        level = person_means(values, index)[index.person]
        source = outcome.source_rows(unknown)
        total += weight * (level if unknown.lag is None else values - level)[source]
    return total
