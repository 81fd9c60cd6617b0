"""Couples, members and occasions as version 0.1 numbered them. This must never change.

The rows were checked and put in order, and their keys spelled one way, before they were saved.
"""

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Integers
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import NIGHT, Index
from dyadmelsm.data.keys import Keys

_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"


def indexed(frame: pd.DataFrame, declared: dict[str, str]) -> DyadData | None:
    """None if the rows would not be in order, so that the keys were others when they were saved."""
    column = {word: frame[name] for word, name in declared.items()}
    couple = _categories(column["dyad"])
    dyad = couple.codes.astype(np.intp)
    member, members, roles = _members(dyad, column)
    clock = _clock(dyad, column)
    if not np.array_equal(np.lexsort((member, clock, dyad)), np.arange(len(frame))):
        return None
    has_beeps = "beep" in column or "time" in column
    has_days = has_beeps or "day" in column
    index = Index(dyad, member, clock, couple.categories, members, roles, has_days, has_beeps)
    # Days ended at midnight, and an id was never one person in several couples.
    keys = Keys(**declared, day_starts=0.0, shared=False)  # type: ignore[arg-type]
    return DyadData._restored(frame, keys, index)


def _categories(values: pd.Series) -> pd.Categorical:
    found = pd.Categorical(values).remove_unused_categories()
    labels = found.categories
    if types.is_float_dtype(labels) and (labels % 1 == 0).all():
        return found.rename_categories(labels.astype(np.int64))
    return found


def _members(
    dyad: Integers, column: dict[str, pd.Series]
) -> tuple[Integers, np.ndarray, tuple[str, ...]]:
    role = _categories(column["partner"]) if "partner" in column else None
    who = _categories(column["person"]) if "person" in column else role
    if who is None:
        one_occasion = "day" not in column and "time" not in column
        who = pd.Categorical(pd.Series(dyad).groupby(dyad).cumcount() * one_occasion + 1)
    first = pd.Series(who.codes).groupby(dyad).transform("min").to_numpy()
    member = (who.codes != first).astype(np.intp)
    roles: tuple[str, ...] = ()
    if role is not None and len(role.categories) == 2:
        by_role, by_member = (len(np.unique(2 * dyad + k)) for k in (role.codes, member))
        if by_role == by_member:
            member, roles = role.codes.astype(np.intp), tuple(map(str, role.categories))
    codes = np.full((dyad.max() + 1, 2), -1)
    codes[dyad, member] = who.codes
    return member, np.append(np.asarray(who.categories, object), np.array([None]))[codes], roles


def _clock(dyad: Integers, column: dict[str, pd.Series]) -> Integers:
    if "time" in column:
        day, time = _days_and_times(column["time"], dyad)
        return day * NIGHT + _prompts(dyad, day, time)
    if "day" not in column:
        return np.zeros(len(dyad), np.intp)
    counts = _numbers(column["day"])
    day = _days_and_times(column["day"], dyad)[0] if counts.hasnans else counts.to_numpy(np.intp)
    return day * NIGHT + _numbers(column["beep"]).to_numpy(np.intp) if "beep" in column else day


def _numbers(values: pd.Series) -> pd.Series:
    """Missing where a value is a date."""
    if types.is_numeric_dtype(values):
        return values
    return pd.to_numeric(values.astype(str).str.strip().str.replace("−", "-"), errors="coerce")


def _days_and_times(values: pd.Series, dyad: Integers) -> tuple[Integers, Integers]:
    """Days since the couple's first, and the rank of the time of day, both by the wall clock."""
    if types.is_datetime64_any_dtype(values) and not str(values.dtype).startswith(
        ("date3", "date6")
    ):
        stamps = values.dt.tz_localize(None)
    else:
        text = values.astype(str).str.strip().str.replace(_OFFSET, r"\1", regex=True)
        stamps = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if stamps.hasnans:
            others = pd.to_datetime(text.where(stamps.isna()), format="mixed")
            stamps = stamps.dt.as_unit("us").fillna(others.dt.tz_localize(None))
    moments = stamps.to_numpy()
    dates = moments.astype("datetime64[D]")
    days = pd.Series(dates.astype(np.intp))
    since_first = days - days.groupby(dyad).transform("min")
    return since_first.to_numpy(), _ranks(moments - dates)[1]


def _prompts(dyad: Integers, day: Integers, time: Integers) -> Integers:
    """Each time's number on the couple's schedule or, for a couple without one, within its day."""
    n_times = time.max() + 1
    couple_day = _ranks(dyad * (day.max() + 1) + day)[1]
    prompts, prompt = _ranks(couple_day * n_times + time)
    slots, slot = _ranks(dyad * n_times + time)
    in_day, in_schedule = (_counted_within(each // n_times) for each in (prompts, slots))

    # A couple keeps one schedule if each of its times is seen on some day together with the next.
    slot_of_prompt = np.empty_like(prompts)
    slot_of_prompt[prompt] = slot
    follows = (np.diff(slot_of_prompt) == 1) & (in_day[1:] > 1)
    linked = in_schedule == 1
    linked[slot_of_prompt[1:][follows]] = True
    keeps_schedule = np.bincount(slots // n_times, ~linked) == 0
    return np.where(keeps_schedule[dyad], in_schedule[slot], in_day[prompt])


def _ranks(values: np.ndarray) -> tuple[np.ndarray, Integers]:
    return np.unique(values, return_inverse=True)


def _counted_within(groups: Integers) -> Integers:
    """1, 2, 3 along each run of a group."""
    return np.arange(1, len(groups) + 1) - np.searchsorted(groups, groups)
