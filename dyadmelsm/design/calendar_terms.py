"""Predictors that the calendar fixes, and any predictor's value on occasions without a row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index

# A rule must hold on so many more occasions than it takes to state it.
_EVIDENCE = 10

type Rule = Callable[[Index], Floats]


def calendar_rule(values: Floats, index: Index, evidence: int = _EVIDENCE) -> Rule | None:
    """How values that change follow from the calendar, if they do: a trend, a cycle or a phase."""
    known = ~np.isnan(values)
    index, values = index.take(known), values[known]
    if not (index.has_days and len(values)):
        return None
    keys: list[Callable[[Index], Integers]] = [lambda at: at.day]
    own_keys: list[Callable[[Index], Integers]] = []
    if index.has_beeps:
        beeps = index.beep.max() + 1
        keys += [lambda at: at.beep, lambda at: at.clock]
        own_keys.append(lambda at: beeps * at.person + at.beep % beeps)
    rules = [_look_up(values, index, key, evidence, interpolate=True) for key in keys]
    rules += [
        _line(values, index, evidence),
        _look_up(values, index, lambda at: 7 * at.person + at.day % 7, evidence, by_day=True),
        *(_look_up(values, index, key, evidence) for key in own_keys),
    ]
    return next(filter(None, rules), None)


def _look_up(
    values: Floats,
    index: Index,
    key: Callable[[Index], Integers],
    evidence: int,
    interpolate: bool = False,
    by_day: bool = False,
) -> Rule | None:
    """With `by_day` only another day is evidence, since any day's value repeats on its prompts."""
    keys, first, position = np.unique(key(index), return_index=True, return_inverse=True)
    table = values[first]
    if not _agree(table[position], values):
        return None
    when = index.days_of(index.dyad) if by_day else index.occasion
    repeats = len(np.unique(position * (when.max() + 1) + when)) - len(keys)
    if repeats < evidence:
        return None
    if interpolate:
        return lambda at: np.interp(key(at), keys, table)
    return lambda at: pd.Series(table, keys).reindex(key(at)).to_numpy()


def _line(values: Floats, index: Index, evidence: int) -> Rule | None:
    """Such as days since each person's own event: one slope, and an origin for each."""
    day, person = index.day.astype(float), index.person
    day_in_person = day - person_means(day, index)[person]
    if np.count_nonzero(day_in_person) < evidence + len(index.person_rows):
        return None
    slope = day_in_person @ values / (day_in_person @ day_in_person)
    origin = person_means(values - slope * day, index)
    if not _agree(origin[person] + slope * day, values):
        return None
    return lambda at: origin[at.person] + slope * at.day


def _agree(by_rule: Floats, values: Floats) -> bool:
    return bool(np.abs(by_rule - values).max() <= 1e-9 * np.ptp(values))


def person_means(values: Floats, index: Index) -> Floats:
    """For each of the couples' members, with NaN for one who has no value."""
    known = ~np.isnan(values)
    totals, counts = (
        np.bincount(index.person[known], weights, index.members.size)
        for weights in (values[known], None)
    )
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def filled(values: Floats, index: Index) -> Floats:
    """Gaps take the person's mean, or else that of their role, or else everybody's.

    Where partners always agree, they take the partner's value, or else the couple's mean.
    """
    partners = np.append(values, np.nan)[index.partner_row]
    both = ~np.isnan(values + partners)
    if both.any() and np.array_equal(values[both], partners[both]):
        values = np.fmax(values, partners)
        index = replace(index, member=0 * index.member)
    values = np.where(np.isnan(values), person_means(values, index)[index.person], values)
    for rows in (*index.member_masks, np.ones(len(values), bool)):
        known = rows & ~np.isnan(values)
        if known.any():
            values = np.where(rows & np.isnan(values), values[known].mean(), values)
    return np.nan_to_num(values)
