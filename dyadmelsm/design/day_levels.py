"""Regression calibration: what stands for the day's true level behind `between(x, day)`.

Each predictor is the person's level, plus the day's, plus deviations that carry over from prompt to
prompt. A day's level is its best linear prediction from both partners' prompts of that day.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.design.day_moments import DayMoments, by_day, first_slots, laid_out
from dyadmelsm.design.design import Design
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import (
    PREDICTED_DAYS,
    arguments,
    around_person,
    evaluate,
    is_by_day,
    linear_form,
)

DAY_LEVELS = "day levels"  # their key among what a design has learned
_INERTIAS = np.linspace(-0.5, 0.9, 141)
_JACKKNIFE_GROUPS = 20


@dataclass(frozen=True, eq=False)
class DayModel:
    """Over the series, which are each variable's two members."""

    of_days: Floats  # the covariance of the days' levels
    of_prompts: Floats  # that of the new part of each prompt's deviations
    inertia: Floats

    @classmethod
    def of(cls, covariances: Floats, counts: Floats) -> "DayModel":
        """By least squares: at lag k, a covariance is the days' plus inertia ** k of the prompts'."""
        lags, series = np.arange(len(counts)), range(counts.shape[1])

        def line(inertia: float, a: int, b: int) -> tuple[Floats, float]:
            if not counts[1:, a, a].any() or not counts[1:, b, b].any():
                # What is asked at one prompt a day is the day's.
                return np.array([covariances[0, a, b], 0.0]), 0.0
            weight = np.sqrt(counts[:, a, b])
            x = np.column_stack([weight, weight * inertia**lags])
            parts = np.linalg.lstsq(x, weight * covariances[:, a, b])[0]
            return parts, float(np.sum((weight * covariances[:, a, b] - x @ parts) ** 2))

        # Two prompts a day cannot tell carry-over from the day's level.
        tried = _INERTIAS if len(lags) > 2 else [0.0]
        inertia = np.repeat(
            [
                min(tried, key=lambda r: line(r, a, a)[1] + line(r, a + 1, a + 1)[1])
                for a in series[::2]
            ],
            2,
        )
        parts = np.array([[line(inertia[a], a, b)[0] for b in series] for a in series])
        new = parts[..., 1] * (1 - np.outer(inertia, inertia))
        return cls(_semidefinite(parts[..., 0]), _semidefinite(new), inertia)

    def levels(self, days: Floats) -> Floats:
        """(days, series), from (days, prompts, series) of deviations from the persons' levels."""
        prompts = range(days.shape[1])
        within = self.of_prompts / (1 - np.outer(self.inertia, self.inertia))
        later = [self.inertia[:, None] ** k * within for k in prompts]
        whole = np.block(
            [
                [self.of_days + (later[s - t] if s >= t else later[t - s].T) for t in prompts]
                for s in prompts
            ]
        )
        # A variable of the couple has the same series twice.
        whole += np.diag(1e-9 * np.diag(whole) + 1e-300)
        with_level, flat = np.tile(self.of_days, (len(prompts), 1)), days.reshape(len(days), -1)
        patterns, pattern = np.unique(~np.isnan(flat), axis=0, return_inverse=True)
        levels = np.zeros((len(days), len(within)))
        for number, seen in enumerate(patterns):
            weights = np.linalg.solve(whole[np.ix_(seen, seen)], with_level[seen])
            levels[pattern == number] = flat[pattern == number][:, seen] @ weights
        return levels


def _semidefinite(matrix: Floats) -> Floats:
    scale = np.sqrt(np.abs(np.diag(matrix))).clip(1e-100)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(scale, scale))
    return vectors * values.clip(0) @ vectors.T * np.outer(scale, scale)


@dataclass(frozen=True, eq=False)
class DayLevels:
    variables: tuple[Node, ...]
    trend: Floats  # of each series, a day
    cycle: Floats  # (prompts, series): the course of an average day, from `first_prompt` on
    first_prompt: int
    model: DayModel
    jackknife: tuple[DayModel, ...]  # each without one group of couples

    @classmethod
    def among(cls, learned: Mapping[object, Any]) -> "DayLevels | None":
        return learned.get(DAY_LEVELS)

    def as_learned(self, scope: Scope, model: DayModel) -> dict[object, object]:
        """For each variable and slot, the day's level as a deviation from the person's."""
        grid = scope.grid(self.variables[0])
        days = laid_out(_deviations(scope, self.variables), grid)
        prompts = grid.beep.min() - self.first_prompt + np.arange(days.shape[1])
        trend = _days_from_middle(grid)[:, None] * self.trend
        expected = trend[:, None] + self.cycle.take(prompts, axis=0, mode="clip")
        levels = (trend + model.levels(days - expected)).reshape(len(days), -1, 2)
        by_slot = levels[grid.days_of(grid.dyad), :, grid.member]
        return {PREDICTED_DAYS: dict(zip(self.variables, by_slot.T, strict=True))}


def day_levels(formulas: Sequence[Formula], scope: Scope, by_role: bool) -> DayLevels | None:
    """None if no `between(x, day)` has a level to predict. `scope` keeps the means that it learns."""
    variables = tuple(parted_by_day(formulas, scope))
    if not variables:
        return None
    moments, group, trend, cycle = moments_by_day(scope, variables, by_role)

    def among(couples: Mask) -> DayModel:
        return DayModel.of(*moments.pooled(couples))

    model = among(group >= 0)
    spread = np.diag(model.of_days).reshape(-1, 2).max(axis=1)
    total = np.nanvar(_deviations(scope, variables), axis=0)
    if alike := [x for x, share in zip(variables, spread / total, strict=True) if share < 1e-3]:
        raise DataError(
            f"A person's days differ in {listing(alike)} no more than chance would make them, so a "
            f"day has no mean of its own. Write within({alike[0]}) in place of the terms by day."
        )
    others = tuple(among(group != g) for g in np.unique(group)) if group.max() else ()
    first_prompt = int(scope.grid(variables[0]).beep.min())
    return DayLevels(variables, trend, cycle, first_prompt, model, others)


def moments_by_day(
    scope: Scope, variables: Sequence[Node], by_role: bool
) -> tuple[DayMoments, Integers, Floats, Floats]:
    """With each couple's group in the jackknife, and the trend and the cycle that were taken out."""
    grid = scope.grid(variables[0])
    days, couple = by_day(_deviations(scope, variables), grid)
    when = _days_from_middle(grid)
    group = np.unique(couple, return_inverse=True)[1]
    if not (by_role or grid.individuals):
        days = np.vstack([days, days[..., np.arange(days.shape[2]) ^ 1]])
        couple, when, group = (
            np.r_[couple, couple + couple.max() + 1],
            np.tile(when, 2),
            np.tile(group, 2),
        )
    seen = ~np.isnan(days)
    cycle = np.nansum(days, axis=0) / seen.sum(axis=0).clip(1)
    trend = when @ np.nansum(days - cycle, axis=1) / (when**2 @ seen.sum(axis=1)).clip(1e-12)
    moments = DayMoments.of(days - cycle - when[:, None, None] * trend, couple)
    group = group[np.unique(couple, return_index=True)[1]] % _JACKKNIFE_GROUPS
    return moments, group, trend, cycle


def parted_by_day(formulas: Sequence[Formula], scope: Scope) -> dict[Node, None]:
    """The variables in `between(x, day)`."""
    found: dict[Node, None] = {}
    for formula in formulas:
        for call in days_levels(formula.factors):
            evaluate(scope, call)
            if not any(any(uses(call, each.outcome)) for each in formula.each):
                form = linear_form(arguments(call)["x"], scope.learned)
                found |= dict.fromkeys(x.variable for x in form.weights if not x.level)
    return found


def days_levels(factors: Iterable[Node]) -> list[Node]:
    """Each `between(x, day)` in these factors."""
    calls = (n for f in factors for n in f.walk() if n.is_call("between") and is_by_day(n))
    return list(dict.fromkeys(calls))


def check_outcome_not_by_day(formula: Formula) -> None:
    for call in days_levels(formula.factors):
        found = [use for each in formula.each for use in uses(call, each.outcome)]
        if found and formula.equations:
            raise FormulaError(
                f'"{call}" is computed from an outcome. Remove it, and give both formulas '
                "(1 | person:day): the correlation of those effects is their link between days."
            )
        if any(not use.of_partner for use in found):
            raise FormulaError(
                f'"{call}" is computed from an outcome. Remove it; (1 | person:day) gives each day '
                "a level of its own."
            )


def day_level_notes(design: Design) -> list[str]:
    """What the day's level of a predictor is, for every table."""
    whole = design.joint or design
    outcomes = [whole.outcomes[k].name for k in whole.responses]
    columns = [column for part in design.predictors for column in design.columns(part)]
    latent = {x.label for x in design.latents if x.weights[0][0].variable in outcomes}
    factors = (f for column in columns for f in column.term.factors if str(f) not in latent)
    calls = list(dict.fromkeys(n for f in factors for n in f.walk() if is_by_day(n)))
    if calls and (predicted := DayLevels.among(design.learned)):
        return [
            f"For {listing(predicted.variables, 100)}, the levels of days and persons are the true "
            "ones as the prompts predict them, and not observed means."
        ]
    if levels := days_levels(calls):
        return [
            f"Biased: {listing(levels)} is the observed mean of a day's few prompts, which pulls its "
            "coefficient towards the effect within days."
        ]
    return [f"{listing(calls)} is centred on the observed mean of the day."] if calls else []


def _deviations(scope: Scope, variables: Sequence[Node]) -> Floats:
    each = (around_person(scope, variable) for variable in variables)
    return np.column_stack([np.where(value.counts, value.data, np.nan) for value in each])


def _days_from_middle(grid: Index) -> Floats:
    """For each of the couples' days."""
    first = first_slots(grid)
    day = pd.Series(grid.day[first], dtype=float)
    return (day - day.groupby(grid.dyad[first]).transform("mean")).to_numpy()
