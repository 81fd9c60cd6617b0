"""Days and timestamps as exports write them, read as numbers or as local times."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm.errors import DataError
from dyadmelsm.io.columns import is_numbers, refuse_rows

_ISO = r"\d{4}-\d\d-\d\d"
_YEAR_LAST = r"^\s*(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4}|\d\d)\b"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)$"
# Year, month and day must all be there: the parser would fill in what is not.
_WHOLE_DATE = (
    r"^\d{4}[./-]\d\d?[./-]\d|\b\d\d?\W*[A-Za-z]{3,9}\W*\d\d|[A-Za-z]{3}\W+\d\d?\w*\W+\d{4}"
)
# "Day 1", "Day -1", "T1", and REDCap's "day_1_arm_1".
_NUMBERED = r"^([^\W\d]\D*?)((?<= )-\d+|\d+)(\D*?)(?:_arm_\d+)?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DIGITS_ONLY = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNIX_SECONDS = (6e8, 4.2e9)  # from 1989 to 2103
_SERIAL_DAYS = (36526, 73050)  # from 2000 to 2099
_UTC = ("UTC", "GMT", "Etc/UTC", "Etc/GMT", "UTC+00:00", "+00:00")
_REMEDY = (
    "Write dates year first, as 2024-01-31, or convert the column with "
    "pandas.to_datetime(..., format=...)."
)


class LocalTimes(NamedTuple):
    """What the wall clock showed, so that a change to summer time moves no prompt."""

    stamps: pd.Series
    in_utc: bool  # the clock is UTC's, which may not be the study's


def has_dates(values: pd.Series) -> bool:
    """Whether a plain column of days holds dates, and not counts."""
    return types.is_datetime64_any_dtype(values) or not is_numbers(values)


def plain_counts(values: pd.Series) -> pd.Series:
    """Labels such as "Day 1" as their numbers. Any other column is left as it is."""
    if not (types.is_string_dtype(values.dtype) or values.dtype == "category"):
        return values
    codes, text = _distinct_text(values)
    parts = text.str.casefold().str.extract(_NUMBERED)
    # "March 5" is a date that lacks its year.
    if parts[1].isna().all() or parts[0].str.match(_MONTH).any():
        return values
    wording = (parts[0] + "#" + parts[2]).str.replace(r"[\s._-]", "", regex=True)
    usual = wording == wording.mode().iloc[0]
    refuse_rows(
        values,
        ~usual.to_numpy()[codes],
        f'which is not numbered as "{text[usual].iloc[0]}" is. Remove such rows, or put a whole '
        "number in each row.",
    )
    return pd.Series(pd.to_numeric(parts[1]).to_numpy()[codes], values.index, name=values.name)


def plain_dates(values: pd.Series, tz: str | None) -> pd.Series:
    """Dates in any spelling but ISO's as timestamps, so that all later steps read them alike."""
    if types.is_datetime64_any_dtype(values) or types.is_timedelta64_dtype(values):
        return values
    if types.is_numeric_dtype(values):
        return _from_numbers(values)
    codes, text = _distinct_text(values)
    if text.str.fullmatch(r"\d{8,}(\.\d+)?").all():
        digits = pd.to_numeric(text).to_numpy()[codes]
        return _from_numbers(pd.Series(digits, values.index, name=values.name))
    if text.str.match(_ISO).all() or is_numbers(text[~text.str.match(_YEAR_LAST)]):
        return values
    stamps, in_utc = local_times(values, tz)
    return stamps.dt.tz_localize("UTC") if in_utc else stamps


def are_serial(days: pd.Series) -> bool:
    """Whether these are dates as a spreadsheet counts them, such as 45302."""
    return types.is_numeric_dtype(days) and bool(days.between(*_SERIAL_DAYS).all())


def from_serial(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days.astype(float), unit="D", origin="1899-12-30").dt.round("s")


def _distinct_text(values: pd.Series) -> tuple[np.ndarray, pd.Series]:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return codes, pd.Series(np.asarray(distinct, object)).map(str).astype(str).str.strip()


def _from_numbers(values: pd.Series) -> pd.Series:
    """20240131 and Unix time as timestamps. Other numbers are left as they are."""
    low, high = float(values.min()), float(values.max())
    layout = _DIGITS_ONLY.get(len(f"{low:.0f}"))
    if layout and f"{low:.0f}"[:2] in ("19", "20") and not (values % 1).any():
        text = values.astype(np.int64).astype(str)
        stamps = pd.to_datetime(text, format=layout, errors="coerce")
        if not stamps.hasnans:
            return stamps
    for unit, in_a_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if _UNIX_SECONDS[0] <= low / in_a_second and high / in_a_second <= _UNIX_SECONDS[1]:
            return pd.to_datetime(values, unit=unit, utc=True)
    return values


def local_times(values: pd.Series, tz: str | None) -> LocalTimes:
    """Stamps that have a zone are moved to `tz`. Those without, and bare dates, stay."""
    if types.is_numeric_dtype(values):
        raise DataError(
            f'Column "{values.name}" holds numbers that are neither timestamps nor Unix time. If '
            "they count occasions, pass the column as day=."
        )
    if values.dtype in ("date32[pyarrow]", "date64[pyarrow]"):
        return LocalTimes(values.astype("datetime64[us]"), False)
    if not types.is_datetime64_any_dtype(values):
        stamps, utc = _parsed(values)
        in_utc = bool((stamps == utc).any() and (stamps == utc)[utc.notna()].all())
    elif values.dt.tz is None:
        return LocalTimes(values.astype("datetime64[us]"), False)
    else:
        zoned = values.astype(pd.DatetimeTZDtype("us", values.dt.tz))
        stamps, utc = zoned.dt.tz_localize(None), zoned.dt.tz_convert(None)
        in_utc = str(values.dt.tz) in _UTC
    if (stamps == stamps.dt.normalize()).all():
        return LocalTimes(stamps, False)
    if tz is None:
        return LocalTimes(stamps, in_utc)
    moved = utc.dt.tz_localize("UTC").dt.tz_convert(tz).dt.tz_localize(None)
    return LocalTimes(moved.fillna(stamps), False)


def _parsed(values: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each time as it is written, and in UTC if it has an offset."""
    codes, written = _distinct_text(values)
    without_offset = written.str.replace(_OFFSET, r"\1", regex=True)
    text = _year_first(without_offset, values.name)
    stamps = pd.to_datetime(text.where(text.str.match(_ISO)), format="ISO8601", errors="coerce")
    stamps = stamps.dt.as_unit("us")
    others = stamps.isna() & text.str.contains(_WHOLE_DATE)
    if others.any():
        parsed = pd.to_datetime(text.where(others), format="mixed", errors="coerce")
        stamps = stamps.fillna(parsed.dt.tz_localize(None).dt.as_unit("us"))
    refuse_rows(values, stamps.isna().to_numpy()[codes], f"which is not a date. {_REMEDY}")
    zone = written[written != without_offset].str.extract(_OFFSET).reindex(written.index)
    minutes = 60 * zone[3].astype(float).fillna(0) + zone[4].astype(float).fillna(0)
    minutes = minutes.mask(zone[2] == "-", -minutes).where(zone[1].notna())
    utc = stamps - pd.to_timedelta(minutes, "min").dt.as_unit("us")
    by_row = pd.DataFrame({"written": stamps, "utc": utc}).take(codes).set_axis(values.index)
    return by_row["written"].rename(values.name), by_row["utc"].rename(values.name)


def _year_first(text: pd.Series, name: object) -> pd.Series:
    """Rewrites 31/01/2024 or 1/31/24. The whole column decides which number is the day."""
    if not text.str.match(_YEAR_LAST).any():
        return text
    parts = text.str.extract(_YEAR_LAST + "(.*)").dropna()
    first, second, year = (parts[n].astype(int) for n in (0, 2, 3))
    converted = text.str.extract(r"^\d{4}-(\d\d)-(\d\d)").dropna().astype(int)
    if (
        (np.maximum(first, second) > 12).all()
        and (converted[1] <= 12).all()
        and (converted[0] != converted[1]).any()
    ):
        swapped = text[(converted[0] != converted[1]).idxmax()][:10]
        raise half_swapped(
            name, f'both dates such as {swapped} and text such as "{text[parts.index[0]]}"'
        )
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


def half_swapped(name: object, evidence: str) -> DataError:
    return DataError(
        f'Column "{name}" holds {evidence}. It seems that Excel swapped day and month wherever the '
        "day is 12 or less. Read the original export, not a copy saved by Excel, or swap them "
        "back and write all dates year first, as 2024-01-31."
    )
