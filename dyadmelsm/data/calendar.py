"""Which day each row belongs to, and dates that cannot be right."""

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.dates import LocalTimes, half_swapped
from dyadmelsm.data.index import NIGHT
from dyadmelsm.errors import DataError
from dyadmelsm.io.columns import numbers, refuse_rows

_NIGHT_ENDS = 6
_USUAL_DAY_START = 4


def whole_days(values: pd.Series) -> Integers:
    return _whole_numbers(values, "Number the days 1, 2, 3, or give dates.")


def whole_beeps(values: pd.Series) -> Integers:
    remedy = "Number each day's prompts 1, 2, 3, or pass time= for timestamps."
    beeps = _whole_numbers(values, remedy)
    refuse_rows(values, (beeps < 0) | (beeps >= NIGHT // 2), f"which is out of range. {remedy}")
    return beeps


def _whole_numbers(values: pd.Series, remedy: str) -> Integers:
    if types.is_string_dtype(values.dtype):
        words = pd.to_numeric(values, errors="coerce").isna()
        refuse_rows(values, words, f"where a number belongs. {remedy}")
    found = numbers(values)
    refuse_rows(values, found != np.rint(found), f"which is not a whole number. {remedy}")
    # 20240131 and 20240201 are a day apart, which their difference does not show.
    refuse_rows(values, np.abs(found) >= 10**6, f"which is too large to be a count. {remedy}")
    return found.astype(np.intp)


def hours_of(stamps: pd.Series) -> Floats:
    return ((stamps - stamps.dt.normalize()) / pd.Timedelta(hours=1)).to_numpy()


def hour_in_words(hour: float) -> str:
    return "{:02}:{:02}".format(*divmod(round(60 * hour) % (24 * 60), 60))


def in_one_part_of_the_day(hours: Floats) -> bool:
    """Whether all times lie within eight hours, so that every zone sorts them into the same days."""
    times = np.unique(hours)
    return bool(np.diff(times, append=times[0] + 24).max() >= 16)


def check_zone(times: LocalTimes) -> None:
    at_night = (hours_of(times.stamps) < _NIGHT_ENDS).mean()
    if times.in_utc and at_night > 0.05:
        raise DataError(
            f'Column "{times.stamps.name}" is in UTC, where {at_night:.0%} of its times fall '
            f"between midnight and {hour_in_words(_NIGHT_ENDS)}, so days would be cut in the wrong "
            'place. Pass the study\'s zone, as in tz="America/New_York", or tz="UTC" if these are '
            "the local times."
        )


def quietest_hour(hours: Floats, at_any_hour: bool) -> int:
    """The hour of the night with the fewest answers near it, and furthest from any."""
    # With many answers at night, the clock or the shift is such that people sleep at other hours.
    awake_at_night = ((hours >= 1) & (hours < 5)).mean() > 0.1
    times, counts = np.unique(np.round(60 * hours) / 60, return_counts=True)

    def disturbance(hour: int) -> tuple[int, float, int]:
        distance = np.abs((times - hour + 12) % 24 - 12)
        return int(counts[distance < 1].sum()), -distance.min(), abs(hour - _USUAL_DAY_START)

    return min(range(24 if at_any_hour or awake_at_night else _NIGHT_ENDS + 1), key=disturbance)


def dates_and_hours(
    stamps: pd.Series, day_starts: float, may_be_bare: bool
) -> tuple[Integers, Floats]:
    """Each stamp's day since 1970, and the hours since that day began."""
    hours = hours_of(stamps)
    midnight = hours == 0
    # Among timestamps, midnight is a bare date unless the minutes around it are in use too.
    around = ~midnight & ((hours < 0.25) | (hours > 23.75))
    bare = midnight.all() or (may_be_bare and midnight.sum() > around.sum())
    early = (hours < day_starts) & ~(midnight & bare)
    dates = stamps.to_numpy().astype("datetime64[D]").astype(np.intp)
    return dates - early, hours - day_starts + 24 * early


def check_dates(values: pd.Series, stamps: pd.Series, dyad: Integers) -> None:
    """Refuses dates that lie far apart in the ways that slips and spreadsheets cause."""
    rows = pd.DataFrame({"dyad": dyad, "date": stamps.dt.normalize().to_numpy()})
    days = rows.drop_duplicates().sort_values(["dyad", "date"])
    _check_day_and_month(values.name, days)
    stray = _in_another_year(days)
    refuse_rows(
        values,
        rows.merge(stray, how="left", indicator=True)["_merge"] == "both",
        "whose day and month fit the rest of that diary, but whose year does not. Correct the "
        "year. If it is right, number the days yourself and pass that column as day=.",
    )


def _check_day_and_month(name: object, days: pd.DataFrame) -> None:
    """A half-swapped column that was saved again shows only in how its dates scatter."""
    date = days["date"]
    low = date.dt.day <= 12
    if not 0 < low.mean() < 0.8:
        return
    parts = {"year": date.dt.year, "month": date.dt.day.clip(upper=12), "day": date.dt.month}
    swapped = date.mask(low, pd.to_datetime(pd.DataFrame(parts)))
    as_given, if_swapped = (
        (each - each.groupby(days["dyad"]).transform("median")).abs() for each in (date, swapped)
    )
    if 4 * if_swapped.mean() < as_given.mean() and (as_given > 4 * if_swapped.max()).sum() > 2:
        row = as_given.idxmax()
        raise half_swapped(
            name, f"dates such as {date[row]:%Y-%m-%d}, where {swapped[row]:%Y-%m-%d} would fit"
        )


def _in_another_year(days: pd.DataFrame) -> pd.DataFrame:
    """The few days of a few diaries that whole years would move in among their other days."""
    dyad = days["dyad"]
    date = pd.Series(days["date"].to_numpy().astype("datetime64[D]").astype(np.intp), days.index)
    middle = date.groupby(dyad).transform("quantile", 0.5, interpolation="lower")
    years = ((date - middle) / 365.25).round()
    run = (date.groupby(dyad).diff().fillna(np.inf) > 180).cumsum()
    main = (date == middle).groupby(run).transform("any")
    first, last, count = (
        date.where(main).groupby(dyad).transform(f) for f in ("min", "max", "count")
    )
    fits = (date - 365.25 * years).between(first - 3, last + 3)
    stray = ~main & fits & (2 * date.groupby(run).transform("size") <= count)
    # A follow-up a year later is in most diaries.
    is_rare = dyad[stray].nunique() <= max(1, dyad.nunique() / 4)
    return days[stray & is_rare]
