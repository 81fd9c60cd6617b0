"""Each row's occasion on its couple's clock, and the rows in that order."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm.data import calendar
from dyadmelsm.data.index import NIGHT, Index
from dyadmelsm.data.keys import Keys
from dyadmelsm.errors import DataError, listing


def with_clock(frame: pd.DataFrame, keys: Keys, index: Index) -> tuple[Index, Keys, list[str]]:
    if keys.time is not None:
        day, beep = calendar.days_and_beeps(frame[keys.time], index.dyad)
    elif keys.day is None:
        return index, keys, []
    else:
        day = calendar.whole_days(frame[keys.day], index.dyad)
        if keys.beep is None:
            return replace(index, clock=day, has_days=True), keys, []
        beep = calendar.whole_beeps(frame[keys.beep])
    return replace(index, clock=day * NIGHT + beep, has_days=True, has_beeps=True), keys, []


def with_clock_of(
    frame: pd.DataFrame, keys: Keys, index: Index, known_frame: pd.DataFrame, known: Index
) -> Index:
    return with_clock(frame, keys, index)[0]


def in_order(
    frame: pd.DataFrame, keys: Keys, index: Index, duplicates: str
) -> tuple[pd.DataFrame, Index]:
    """The rows in order of couple, occasion and member, with one for each."""
    order = np.lexsort((index.member, index.clock, index.dyad))
    repeats = (np.diff(index.person[order]) == 0) & (np.diff(index.clock[order]) == 0)
    if duplicates == "error" and repeats.any():
        raise DataError(_duplicate_message(frame, keys, index, order[repeats.argmax()]))
    rows = order[~(np.r_[repeats, False] if duplicates == "last" else np.r_[False, repeats])]
    index = index.take(rows)
    if keys.time is not None:
        _check_shared_times(index, keys.time)
    return frame.take(rows), index


def _duplicate_message(frame: pd.DataFrame, keys: Keys, index: Index, row: int) -> str:
    rows = frame.index[(index.person == index.person[row]) & (index.clock == index.clock[row])]
    when, remedy = "", "pass day= if these are repeated answers"
    if index.has_days:
        when, remedy = f" on day {index.day[row]}", "pass beep= if there are several prompts a day"
    if index.has_beeps:
        when, remedy = f"{when}, prompt {index.beep[row]}", 'pass duplicates="first" or "last"'
    return (
        f"Couple {index.dyads[index.dyad[row]]} has {len(rows)} rows for "
        f'"{index.members.flat[index.person[row]]}"{when} (rows {listing(rows)}). Keep one, '
        f"{remedy}, or name the members with partner= or person= if these are two persons."
    )


def _check_shared_times(index: Index, time: str) -> None:
    has_partner = pd.notna(index.members).all(axis=1)[index.dyad]
    if has_partner.any() and (index.partner_row[has_partner] >= 0).mean() < 0.2:
        raise DataError(
            f'Partners seldom have the same value of "{time}", so their prompts cannot be paired. '
            "Pass the scheduled time, not the time of the answer, or pass day= and beep=."
        )
