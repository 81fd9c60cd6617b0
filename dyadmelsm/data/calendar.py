"""Days, prompts and timestamps as whole steps on a couple's own clock."""

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm.data.columns import Integers, is_numbers, numbers, refuse_rows
from dyadmelsm.data.index import NIGHT
from dyadmelsm.errors import DataError


def whole_days(values: pd.Series, dyad: Integers) -> Integers:
    """Whole numbers as they are; dates counted from the couple's first, which is day 0."""
    if is_numbers(values) and not types.is_datetime64_any_dtype(values):
        return _whole_numbers(values, "Number the days 1, 2, 3, or give dates.")
    return _days_since_first(_timestamps(values), dyad)


def whole_beeps(values: pd.Series) -> Integers:
    remedy = "Number each day's prompts 1, 2, 3, or pass time= for timestamps."
    beeps = _whole_numbers(values, remedy)
    refuse_rows(values, (beeps < 0) | (beeps >= NIGHT // 2), f"which is out of range. {remedy}")
    return beeps


def days_and_beeps(values: pd.Series, dyad: Integers) -> tuple[Integers, Integers]:
    """Each scheduled timestamp's day, and its number among that day's prompts."""
    stamps = _timestamps(values)
    day = _days_since_first(stamps, dyad)
    rows = pd.DataFrame({"dyad": dyad, "day": day, "time": (stamps - stamps.dt.normalize()).array})
    in_day = rows.groupby(["dyad", "day"])["time"].rank(method="dense").to_numpy(dtype=int)
    in_schedule = rows.groupby("dyad")["time"].rank(method="dense").to_numpy(dtype=int)

    # A couple keeps one schedule if each of its times of day is seen on some day together with the
    # next. Prompts are then numbered on that schedule, so that a missed one leaves a gap.
    prompts = rows.assign(beep=in_schedule).drop_duplicates().sort_values(["dyad", "day", "beep"])
    follows = prompts[prompts.groupby(["dyad", "day"])["beep"].diff() == 1]
    times = prompts.groupby("dyad")["beep"].max()
    links = follows.groupby("dyad")["beep"].nunique().reindex(times.index, fill_value=0)
    keeps_schedule = (links == times - 1).loc[dyad].to_numpy()
    return day, np.where(keeps_schedule, in_schedule, in_day)


def _whole_numbers(values: pd.Series, remedy: str) -> Integers:
    floats = numbers(values)
    refuse_rows(values, floats % 1 != 0, f"which is not a whole number. {remedy}")
    # 20240131 and 20240201 are a day apart, which their difference does not show.
    refuse_rows(values, np.abs(floats) >= 10**6, f"which is too large to be a count. {remedy}")
    return floats.astype(np.intp)


def _timestamps(values: pd.Series) -> pd.Series:
    if types.is_numeric_dtype(values):
        raise DataError(
            f'Column "{values.name}" holds numbers, not timestamps. Pass day= and beep=.'
        )
    try:
        stamps = pd.to_datetime(values, format="ISO8601", errors="coerce")
    except ValueError as error:
        raise DataError(
            f'Column "{values.name}" mixes time zones. Give local times without an offset.'
        ) from error
    refuse_rows(
        values,
        stamps.isna(),
        "which is not a date written year first, as 2024-01-31. Convert the column with "
        "pandas.to_datetime(..., format=...).",
    )
    # Local wall-clock time, so that a change to summer time moves no prompt.
    return stamps.dt.tz_localize(None)


def _days_since_first(stamps: pd.Series, dyad: Integers) -> Integers:
    dates = stamps.dt.normalize()
    return (dates - dates.groupby(dyad).transform("min")).dt.days.to_numpy(dtype=np.intp)
