"""Days, prompts and timestamps as whole steps on a couple's own clock."""

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Integers, renumbered
from dyadmelsm.data.index import NIGHT
from dyadmelsm.errors import DataError
from dyadmelsm.io.columns import is_numbers, numbers, refuse_rows

_ISO = r"\d{4}-\d\d-\d\d"
_YEAR_LAST = r"^\s*(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4}|\d\d)\b"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
# Year, month and day must all be there: the parser would fill in what is not.
_WHOLE_DATE = (
    r"^\d{4}[./-]\d\d?[./-]\d|\b\d\d?\W*[A-Za-z]{3,9}\W*\d\d|[A-Za-z]{3}\W+\d\d?\w*\W+\d{4}"
)
_REMEDY = (
    "Write dates year first, as 2024-01-31, or convert the column with "
    "pandas.to_datetime(..., format=...)."
)


def whole_days(values: pd.Series, dyad: Integers) -> Integers:
    """Whole numbers as they are; dates counted from the couple's first, which is day 0."""
    if is_numbers(values) and not types.is_datetime64_any_dtype(values):
        return _whole_numbers(values, "Number the days 1, 2, 3, or give dates.")
    return _days_since_first(_dates_and_times(timestamps(values))[0], dyad)


def whole_beeps(values: pd.Series) -> Integers:
    remedy = "Number each day's prompts 1, 2, 3, or pass time= for timestamps."
    beeps = _whole_numbers(values, remedy)
    refuse_rows(values, (beeps < 0) | (beeps >= NIGHT // 2), f"which is out of range. {remedy}")
    return beeps


def days_and_beeps(values: pd.Series, dyad: Integers) -> tuple[Integers, Integers]:
    """Each scheduled timestamp's day, and its number among that day's prompts."""
    dates, ticks = _dates_and_times(timestamps(values))
    day = _days_since_first(dates, dyad)
    time, times = pd.factorize(ticks, sort=True)
    couple_day = renumbered(dyad * (day.max() + 1) + day)[1]
    prompts, prompt = renumbered(couple_day * len(times) + time)
    slots, slot = renumbered(dyad * np.intp(len(times)) + time)
    in_day, in_schedule = (_counted_within(each // len(times)) for each in (prompts, slots))

    # A couple keeps one schedule if each of its times of day is seen on some day together with the
    # next. Prompts are then numbered on that schedule, so that a missed one leaves a gap.
    slot_of_prompt = np.empty_like(prompts)
    slot_of_prompt[prompt] = slot
    follows = (np.diff(slot_of_prompt) == 1) & (in_day[1:] > 1)
    linked = in_schedule == 1
    linked[slot_of_prompt[1:][follows]] = True
    keeps_schedule = np.bincount(slots // len(times), ~linked) == 0
    return day, np.where(keeps_schedule[dyad], in_schedule[slot], in_day[prompt])


def _counted_within(groups: Integers) -> Integers:
    """1, 2, 3 along each run of a group."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(1, len(groups) + 1) - starts.repeat(np.diff(starts, append=len(groups)))


def _whole_numbers(values: pd.Series, remedy: str) -> Integers:
    if values.dtype == np.int64:
        found = values.to_numpy()
    else:
        found = numbers(values)
        refuse_rows(values, found != np.rint(found), f"which is not a whole number. {remedy}")
    # 20240131 and 20240201 are a day apart, which their difference does not show.
    too_large = (found >= 10**6) | (found <= -(10**6))
    refuse_rows(values, too_large, f"which is too large to be a count. {remedy}")
    return found.astype(np.intp, copy=False)


def with_plain_dates(values: pd.Series) -> pd.Series:
    """Dates in any spelling but ISO's as timestamps, so that all later steps read them alike."""
    if types.is_datetime64_any_dtype(values) or types.is_timedelta64_dtype(values):
        return values
    if types.is_numeric_dtype(values):
        if not 19000101 <= values.min() <= values.max() <= 21001231 or (values % 1).any():
            return values
        dates = pd.to_datetime(
            values.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce"
        )
        return values if dates.hasnans else dates
    distinct = pd.Series(values.unique()).astype(str)
    if distinct.str.match(_ISO).all() or is_numbers(distinct[~distinct.str.match(_YEAR_LAST)]):
        return values
    return timestamps(values)


def timestamps(values: pd.Series) -> pd.Series:
    """Local wall-clock times, so that a change to summer time moves no prompt."""
    if types.is_numeric_dtype(values):
        raise DataError(
            f'Column "{values.name}" holds numbers, not timestamps. Pass day= and beep=.'
        )
    if values.dtype in ("date32[pyarrow]", "date64[pyarrow]"):
        return values.astype("datetime64[s]")
    if types.is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None)
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    text = pd.Series(distinct).map(str).astype(str).str.strip()
    text = _year_first(text.str.replace(_OFFSET, r"\1", regex=True), values.name)
    stamps = pd.to_datetime(text.where(text.str.match(_ISO)), format="ISO8601", errors="coerce")
    others = stamps.isna() & text.str.contains(_WHOLE_DATE)
    if others.any():
        parsed = pd.to_datetime(text.where(others), format="mixed", errors="coerce")
        stamps = stamps.dt.as_unit("us").fillna(parsed.dt.tz_localize(None))
    stamps = pd.Series(stamps.to_numpy()[codes], values.index, name=values.name)
    refuse_rows(values, stamps.isna(), f"which is not a date. {_REMEDY}")
    return stamps


def _year_first(text: pd.Series, name: object) -> pd.Series:
    """Rewrites 31/01/2024 or 1/31/24. The whole column decides which number is the day."""
    if not text.str.match(_YEAR_LAST).any():
        return text
    parts = text.str.extract(_YEAR_LAST + "(.*)").dropna()
    first, second, year = (parts[n].astype(int) for n in (0, 2, 3))
    day_first, month_first = (second <= 12).all(), (first <= 12).all()
    # Nobody writes the month first with dots.
    month_first &= not (day_first and ((parts[1] == ".").all() or (first == second).all()))
    year_may_lead = (year < 100).all() and year.nunique() > first.nunique() > 0 and day_first
    if day_first == month_first or year_may_lead:
        raise DataError(
            f'Column "{name}" holds dates such as "{text[(first != second).idxmax()]}", and does '
            f"not show which number is the day and which the month. {_REMEDY}"
        )
    day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
    years = year.where(year >= 100, (year + 31) % 100 + 1969).astype(str)
    dates = years + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    return dates.reindex(text.index).fillna(text)


def _dates_and_times(stamps: pd.Series) -> tuple[Integers, Integers]:
    """Days since 1970, and the clock's ticks since midnight."""
    ticks = stamps.to_numpy().view(np.int64)
    a_day = np.timedelta64(1, "D") // np.timedelta64(1, stamps.dt.unit)
    dates = ticks // a_day
    return dates, ticks - dates * a_day


def _days_since_first(dates: Integers, dyad: Integers) -> Integers:
    first = np.full(dyad.max() + 1, dates.max())
    np.minimum.at(first, dyad, dates)
    return dates - first[dyad]
