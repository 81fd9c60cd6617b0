"""The key columns: how they are declared, and one spelling for each id, role and date."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Mask
from dyadmelsm.data import dates
from dyadmelsm.errors import DataError, listing
from dyadmelsm.io.columns import (
    categories,
    column,
    refuse_rows,
    trimmed,
    unused_name,
    without_blanks,
)
from dyadmelsm.io.readers import RawTable

_WHOLE = re.compile(r"(-?\d{1,18})(?:\.0*)?")


@dataclass(frozen=True)
class Keys:
    """The columns that say whose row it is and of when, and how they are read.

    A setting that is None is inferred from the rows. The keys of a `DyadData` hold the result.
    """

    dyad: str | None = None  # None for individuals
    partner: str | None = None
    person: str | None = None
    day: str | None = None
    beep: str | None = None
    time: str | None = None
    tz: str | None = None
    day_starts: float | None = None
    shared: bool | str | None = None
    # The hours after `day_starts` that part the prompts, if the study has one schedule.
    schedule: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.schedule is not None:
            object.__setattr__(self, "schedule", tuple(self.schedule))  # JSON gives a list.
        self._check_columns()
        self._check_settings()

    @property
    def declared(self) -> dict[str, str]:
        """The key columns, by the argument that names each."""
        words = ("dyad", "partner", "person", "day", "beep", "time")
        return {word: name for word in words if (name := getattr(self, word)) is not None}

    @property
    def unit(self) -> str:
        """The column of the couple, or for individuals of the person."""
        return self.declared["person" if self.dyad is None else "dyad"]

    @property
    def advice_on_nested_ids(self) -> str:
        return (
            "If couples are numbered anew for each therapist or site, pass both columns, as in "
            f'dyad=["site", "{self.dyad}"].'
        )

    def _check_columns(self) -> None:
        for word, name in self.declared.items():
            if types.is_list_like(name):
                raise DataError(f"{word}= takes the name of one column, not {type(name).__name__}.")
        if self.dyad is None and (self.person is None or self.partner is not None):
            raise DataError(
                "Pass dyad= to name the couple. For individuals, pass person= and no partner=."
            )
        if self.time is not None and (self.day is not None or self.beep is not None):
            raise DataError("time= stands in place of day= and beep=. Pass one or the other.")
        if self.beep is not None and self.day is None:
            raise DataError("beep= numbers the prompts within a day. Pass day= as well.")
        if list(self.declared.values()).count(self.unit) > 1:
            word, noun = ("person", "person") if self.dyad is None else ("dyad", "couple")
            raise DataError(f'Column "{self.unit}" names the {noun}. Pass it as {word}= only.')

    def _check_settings(self) -> None:
        if self.shared and (self.dyad is None or self.person is None):
            raise DataError("shared= says how ids are read across dyads. Pass dyad= and person=.")
        if isinstance(self.shared, str) and self.partner is None:
            raise DataError(f'shared="{self.shared}" names a role. Pass partner= as well.')
        if self.tz is not None:
            try:
                ZoneInfo(self.tz)
            except (KeyError, ValueError, TypeError, OSError) as error:
                raise DataError(
                    f'tz="{self.tz}" is no time zone. Name one as in tz="America/New_York".'
                ) from error


def hour_of_day(given: object) -> float | None:
    """The argument `day_starts`, such as 4, 4.5 or "04:30"."""
    if given is None:
        return None
    written = re.fullmatch(r"(\d\d?)(?::([0-5]\d))?", given) if isinstance(given, str) else None
    hour = int(written[1]) + int(written[2] or 0) / 60 if written else given
    if not (isinstance(hour, Real) and 0 <= float(hour) < 24):
        raise DataError(f'day_starts is a time of day, such as 4 or "04:30", not {given!r}.')
    return float(hour)


def identity(label: object) -> str:
    """What all spellings of an id or role share: 007, 7.0 and 7 are one, as are "F" and "f "."""
    text = trimmed(label).casefold()
    whole = _WHOLE.fullmatch(text)
    return str(int(whole[1])) if whole else text


def with_plain_keys(table: RawTable, keys: Keys) -> tuple[pd.DataFrame, list[str]]:
    """The table with each id, role and date spelled one way, and notes on what was merged."""
    given = {name: column(table.frame, name) for name in keys.declared.values()}
    ordered = [name for name in given if given[name].dtype == "category" and not table.is_text]

    def plain(name: str) -> tuple[pd.Series | pd.Categorical, list[str]]:
        values = given[name]
        if name in (keys.day, keys.beep, keys.time):
            _refuse_empty(values, without_blanks(values).isna().to_numpy())
            return plain_occasions(values, name, keys), []
        if types.is_numeric_dtype(values):
            return values, []
        return _spelled_one_way(values, name == keys.partner, has_order=name in ordered)

    frame, notes = table.frame.copy(deep=False), []
    for name in given:
        frame[name], merged = plain(name)
        if frame[name].dtype == "category" and name not in ordered:
            frame[name] = frame[name].astype(frame[name].cat.categories.dtype)
        if merged:
            notes.append(f'In "{name}", {listing(merged)}.')
    return frame, notes


def plain_occasions(values: pd.Series, name: str, keys: Keys) -> pd.Series:
    """The values of the key `name`, which is the day, beep or time, as counts or as dates."""
    if values.dtype == "category":
        # Such as a factor from R: its labels count the days, not their positions.
        values = pd.Series(np.asarray(values), values.index, name=values.name)
    if name != keys.time:
        values = dates.plain_counts(values)
    if name == keys.day and dates.are_serial(values):
        return dates.from_serial(values)
    return values if name == keys.beep else dates.plain_dates(values, keys.tz)


def with_combined_ids(table: RawTable, names: Sequence[str]) -> tuple[RawTable, str]:
    """The table with a column that joins ids which name a couple only together, and its name."""
    parts = [with_plain_keys(table, Keys(name))[0][name] for name in names]
    found = [categories(part) for part in parts]
    sizes = [len(each.categories) for each in found]
    joined = np.ravel_multi_index([each.codes for each in found], sizes)
    distinct, codes = np.unique(joined, return_inverse=True)
    ids = np.unravel_index(distinct, sizes)
    labels = zip(*(each.categories[row] for each, row in zip(found, ids, strict=True)), strict=True)
    combined = pd.Index(["/".join(map(str, label)) for label in labels])
    if not combined.is_unique:
        raise DataError(f'The ids in {listing(names)} cannot be joined by "/". Remove that sign.')
    name = unused_name("_".join(names), table.frame.columns)
    frame = table.frame.assign(**{name: pd.Categorical.from_codes(codes, combined)})
    return replace(table, frame=frame), name


def _spelled_one_way(
    values: pd.Series, any_case: bool, has_order: bool
) -> tuple[pd.Categorical, list[str]]:
    found = categories(values)
    _refuse_empty(values, found.codes < 0)
    labels = found.categories
    same = pd.Series([identity(label) for label in labels], dtype=str)
    if not has_order and same.str.fullmatch(r"-?\d{1,18}").all():
        return pd.Categorical(same.astype(np.int64)).take(found.codes), []
    if same.is_unique:
        return found, []

    # The first category, or else the commonest spelling, stands for the others.
    weight = -np.arange(len(labels)) if has_order else np.bincount(found.codes)
    chosen = pd.Series(weight).groupby(same).transform("idxmax").to_numpy()
    moved = np.flatnonzero(chosen != np.arange(len(labels)))
    for code in () if any_case else moved:
        refuse_rows(
            values,
            (found.codes == code) & (not _WHOLE.fullmatch(same[code])),
            f'which differs from "{labels[chosen[code]]}" only in letter case or spaces. Spell '
            "them alike if they are one id, and further apart if they are two.",
        )
    plain = pd.Categorical.from_codes(chosen[found.codes], dtype=found.dtype)
    plain = plain.remove_unused_categories()
    return plain, [f'"{labels[code]}" is read as "{labels[chosen[code]]}"' for code in moved]


def _refuse_empty(values: pd.Series, empty: Mask) -> None:
    if empty.any():
        raise DataError(
            f'Column "{values.name}" is empty in row {listing(values.index[empty])}, so it is not '
            "known whose row that is, or of when. Fill it in or remove the row."
        )


def key_categories(frame: pd.DataFrame, name: str) -> pd.Categorical:
    found = categories(frame[name])
    _refuse_empty(frame[name], found.codes < 0)
    return found
