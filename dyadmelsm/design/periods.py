"""Groupings within persons, such as their days or bursts, whose effects correlate between partners."""

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, nests, renumbered
from dyadmelsm.data.index import Index
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.scope import Levels, Scope
from dyadmelsm.formula.syntax import parse

# With a grouping, the key among what a scope has learned of the couple's grouping behind it.
OF_COUPLE = "period of the couple"
_FEWEST_REPEATS = 10  # of a value within its day, to show that it is the day's


def couples_period(scope: Scope, group: Term, levels: Levels) -> Term | None:
    """dyad:day for person:day, or for a column that numbers the persons' days."""
    index = scope.index
    if index is None or index.individuals or scope.rules < 2:
        return None
    words = {factor: scope.key_word(factor) for factor in group.factors}
    if "person" in words.values() or {"dyad", "partner"} <= set(words.values()):
        rest = [f for f, word in words.items() if word not in ("person", "dyad", "partner")]
        return Term.of(parse("dyad"), *rest) if rest else None
    known = levels.codes >= 0
    if not (index.has_days and known.any()):
        return None
    codes, days = levels.codes[known], index.take(known).days_of(index.person[known])
    return (
        Term.of(parse("dyad"), parse("day")) if nests(codes, days) and nests(days, codes) else None
    )


def is_once_a_day(values: Floats, index: Index) -> bool:
    """Whether a person's prompts of one day all repeat one value, as with last night's sleep."""
    known = ~np.isnan(values)
    if not (index.has_beeps and known.any()):
        return False
    days, values = index.days_of(index.person)[known], values[known]
    of_day = np.full(days.max() + 1, np.nan)
    of_day[days] = values
    repeats = len(values) - np.count_nonzero(~np.isnan(of_day))
    return bool(repeats >= _FEWEST_REPEATS and np.array_equal(of_day[days], values))


def through_the_day(values: Floats, index: Index) -> Floats:
    """Where values never change within a person's day, they fill that day's gaps."""
    if not index.has_beeps:
        return values
    by_day = pd.Series(values).groupby(index.days_of(index.person))
    low, high = by_day.transform("min").to_numpy(), by_day.transform("max").to_numpy()
    return values if (low < high).any() else low


def levels_when_missed(level: Floats, index: Index) -> Floats:
    """Fills a grouping's levels wherever the partner, the day or the rows around a gap tell them.

    `index` has both members on each occasion.
    """
    partners = level[np.arange(len(level)) ^ 1]
    if not (np.abs(level - partners) > 0).any() and _holds_both(level, index):
        level = np.fmax(level, partners)
    level = through_the_day(level, index)
    by_person = pd.Series(level).groupby(index.person)
    before, after = by_person.ffill(), by_person.bfill()
    changes = before.notna() & (before != before.groupby(index.person).shift())
    # Only a level that never comes back, such as a burst, is a stretch of time.
    is_stretch = changes.sum() == by_person.nunique().sum()
    return before.where(before == after).to_numpy() if is_stretch else level


def _holds_both(level: Floats, index: Index) -> bool:
    known = ~np.isnan(level)
    return not nests(renumbered(level[known].astype(np.intp))[1], index.member[known])
