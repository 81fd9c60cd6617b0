"""Each row's occasion on its couple's clock, and the rows in that order."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Integers
from dyadmelsm.data import calendar, dates, prompts
from dyadmelsm.data.index import NIGHT, Index
from dyadmelsm.data.keys import Keys, identity
from dyadmelsm.errors import DataError, listing


def with_clock(frame: pd.DataFrame, keys: Keys, index: Index) -> tuple[Index, Keys, list[str]]:
    """The index with its clock, the keys with the clock's settings, and notes on those."""
    name = _dated_column(frame, keys)
    if name is None:
        return _counted(frame, keys, index), keys, []
    times = dates.local_times(frame[name], keys.tz)
    calendar.check_dates(frame[name], times.stamps, index.dyad)
    hours, notes = calendar.hours_of(times.stamps), []
    any_zone = times.in_utc and keys.time is None and calendar.in_one_part_of_the_day(hours)
    if not any_zone:
        calendar.check_zone(times)
    if hours.any():
        if keys.day_starts is None:
            keys = replace(keys, day_starts=calendar.quietest_hour(hours, at_any_hour=any_zone))
        notes.append(_day_note(keys, times.in_utc))
    day_starts = keys.day_starts or 0
    date, hour = calendar.dates_and_hours(times.stamps, day_starts, may_be_bare=not keys.time)
    day = date - _least(date, index.dyad)
    stamps = prompts.Stamps(index.dyad, index.member, day, hour)
    if keys.time:
        index = replace(index, hours=24 * day + hour)
    if keys.time is None or prompts.once_a_day(stamps):
        return _at(index, day, _beeps(frame, keys)), keys, notes
    found = prompts.numbered(stamps, day_starts)
    index = replace(index, together=found.together)
    return _at(index, day, found.beep), replace(keys, schedule=found.schedule), [*notes, found.note]


def with_clock_of(
    frame: pd.DataFrame, keys: Keys, index: Index, known_frame: pd.DataFrame, known: Index
) -> Index:
    """The index of other rows, on the calendar and with the prompts of the known ones."""
    name = _dated_column(known_frame, keys)
    if (name is None) != (_dated_column(frame, keys) is None):
        kind = "numbers" if name is None else "dates"
        raise DataError(f'Column "{keys.day}" held {kind} before. Give {kind} in the new rows too.')
    if name is None:
        return _counted(frame, keys, index)
    old, new = slice(len(known)), slice(len(known), None)
    dyad, member = _in_both(known, index)
    times = pd.concat([dates.local_times(f[name], keys.tz).stamps for f in (known_frame, frame)])
    date, hour = calendar.dates_and_hours(times, keys.day_starts or 0, may_be_bare=not keys.time)
    # A known couple's day 0 stays, even if its row was left out or the new rows are earlier.
    first = np.zeros(dyad.max() + 1, np.intp)
    first[dyad] = _least(date, dyad)
    first[known.dyad] = date[old] - known.day
    day = date - first[dyad]
    if known.hours is not None:
        index = replace(index, hours=(24 * day + hour)[new], together=known.together)
    if keys.time is None or not known.has_beeps:
        return _at(index, day[new], _beeps(frame, keys))
    stamps = prompts.Stamps(dyad, member, day, hour)
    beep = prompts.numbered(stamps, keys.day_starts or 0, keys.schedule, known.together).beep
    was = pd.Series(np.r_[known.beep, np.full(len(index), np.nan)])
    # A known row keeps its prompt, even where an earlier version gave the partner another.
    kept = was.groupby([dyad, member, day, hour]).transform("first")
    kept = kept.fillna(was.groupby([dyad, day, beep]).transform("first"))
    renumbered = (was.notna() & (was != beep)).groupby([dyad, day]).transform("any")
    if (clash := (kept.isna() & renumbered).to_numpy()[new]).any():
        raise DataError(
            f"The time in row {frame.index[clash][0]} has no place among the known prompts of its "
            "day. Give a time of a known prompt, or of another day."
        )
    return _at(index, day[new], kept.fillna(pd.Series(beep)).to_numpy(np.intp)[new])


def _in_both(known: Index, other: Index) -> tuple[Integers, Integers]:
    """The couple and member of the known rows and then the others, numbered as the known are."""
    labels = pd.Index([identity(name) for index in (known, other) for name in index.dyads])
    found = pd.factorize(labels)[0][len(known.dyads) :]
    members = np.tile([0, 1], (len(other.dyads), 1))
    for ours in np.flatnonzero(found < len(known.dyads)):
        names, known_names = (
            [identity(name) for name in pair]
            for pair in (other.members[ours], known.members[found[ours]])
        )
        if names[0] == known_names[1] or names[1] == known_names[0]:
            members[ours] = 1, 0
    return (
        np.r_[known.dyad, found[other.dyad]],
        np.r_[known.member, members[other.dyad, other.member]],
    )


def _dated_column(frame: pd.DataFrame, keys: Keys) -> str | None:
    if keys.day is not None and dates.has_dates(frame[keys.day]):
        return keys.day
    return keys.time


def _counted(frame: pd.DataFrame, keys: Keys, index: Index) -> Index:
    if keys.day is None:
        return index
    return _at(index, calendar.whole_days(frame[keys.day]), _beeps(frame, keys))


def _beeps(frame: pd.DataFrame, keys: Keys) -> Integers | None:
    return None if keys.beep is None else calendar.whole_beeps(frame[keys.beep])


def _at(index: Index, day: Integers, beep: Integers | None) -> Index:
    if beep is None:
        return replace(index, clock=day, has_days=True)
    return replace(index, clock=day * NIGHT + beep, has_days=True, has_beeps=True)


def _least(values: Integers, dyad: Integers) -> Integers:
    return pd.Series(values).groupby(dyad).transform("min").to_numpy()


def _day_note(keys: Keys, in_utc: bool) -> str:
    starts = f"A day starts at {calendar.hour_in_words(keys.day_starts or 0)}"
    if in_utc:
        return f"{starts} UTC. Pass tz= if the study had another zone."
    return f"{starts}, {keys.tz} time." if keys.tz else f"{starts}."


def in_order(
    frame: pd.DataFrame, keys: Keys, index: Index, duplicates: str
) -> tuple[pd.DataFrame, Index]:
    """The rows in order of couple, occasion and member, with one for each."""
    order = np.lexsort((index.member, index.clock, index.dyad))
    repeats = (np.diff(index.person[order]) == 0) & (np.diff(index.clock[order]) == 0)
    if duplicates == "error" and repeats.any():
        row = order[repeats.argmax()]
        raise DataError(_duplicate_message(frame, keys, index, row, repeats.mean() > 0.25))
    rows = order[~(np.r_[repeats, False] if duplicates == "last" else np.r_[False, repeats])]
    index = index.take(rows)
    if index.hours is not None:
        # An occasion lies midway between the partners' times.
        other = np.where(index.paired, index.hours[index.partner_row], index.hours)
        index = replace(index, hours=(index.hours + other) / 2)
    return frame.take(rows), index


def _duplicate_message(
    frame: pd.DataFrame, keys: Keys, index: Index, row: int, are_many: bool
) -> str:
    same = (index.person == index.person[row]) & (index.clock == index.clock[row])
    unit, count = index.dyads[index.dyad[row]], same.sum()
    found = f'Couple {unit} has {count} rows for "{index.members.flat[index.person[row]]}"'
    if index.individuals:
        found = f"Person {unit} has {count} rows"
    if index.has_days:
        found += f" on day {index.day[row]}"
    if index.has_beeps:
        found += f", prompt {index.beep[row]}"
    remedies = ['Keep one, or pass duplicates="first" or "last".']
    if not index.has_days:
        remedies = ["Keep one, or pass day= if these are repeated answers."]
    elif not index.has_beeps and keys.time is None:
        remedies.append("If there are several prompts a day, pass beep=, or timestamps as time=.")
    if keys.day_starts is not None and not index.has_beeps:
        remedies.append(
            f"A day starts at {calendar.hour_in_words(keys.day_starts)}: if one is a late answer "
            "for the day before, pass a later hour as day_starts=."
        )
    if index.individuals:
        if are_many:
            remedies.append("If an id is unique only within a dyad, pass dyad=.")
    elif keys.person is None:
        remedies.append("If these are two persons, name them with partner= or person=.")
    if are_many and not index.individuals:
        remedies.append(keys.advice_on_nested_ids)
    return f"{found} (rows {listing(frame.index[same])}). {' '.join(remedies)}"
