"""From the key columns to an index: whose row each is, and of when."""

import re
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Integers, Mask, selection
from dyadmelsm.data import calendar
from dyadmelsm.data.index import NIGHT, Index
from dyadmelsm.errors import DataError, listing
from dyadmelsm.io.columns import (
    categories,
    column,
    is_numbers,
    refuse_rows,
    trimmed,
    without_blanks,
)
from dyadmelsm.io.readers import RawTable

_WHOLE = re.compile(r"(-?\d{1,18})(?:\.0*)?")


@dataclass(frozen=True)
class Keys:
    """The columns that say whose row it is, and of when."""

    dyad: str
    partner: str | None = None
    person: str | None = None
    day: str | None = None
    beep: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        for word, name in self.declared.items():
            if types.is_list_like(name):
                raise DataError(f"{word}= takes the name of one column, not {type(name).__name__}.")
        if self.time is not None and (self.day is not None or self.beep is not None):
            raise DataError("time= stands in place of day= and beep=. Pass one or the other.")
        if self.beep is not None and self.day is None:
            raise DataError("beep= numbers the prompts within a day. Pass day= as well.")
        if self.dyad in (self.partner, self.person, self.day, self.beep, self.time):
            raise DataError(f'Column "{self.dyad}" names the couple. Pass it as dyad= only.')

    @property
    def declared(self) -> dict[str, str]:
        return {word: name for word, name in asdict(self).items() if name is not None}


def identity(label: object) -> str:
    """What all spellings of an id or role share: 007, 7.0 and 7 are one, as are "F" and "f "."""
    text = trimmed(label).casefold()
    whole = _WHOLE.fullmatch(text)
    return str(int(whole[1])) if whole else text


def _identities(labels: pd.Index) -> pd.Series:
    text = pd.Series(labels if labels.dtype == "str" else labels.map(str), dtype=str)
    same = text.str.lower()
    # That is all for a word in ASCII, as most of a long list of ids are.
    others = text.str.contains(r"[^!-~]|^[-\d]")
    return same.mask(others, text[others].map(identity)) if others.any() else same


def with_plain_keys(table: RawTable, keys: Keys) -> tuple[pd.DataFrame, list[str]]:
    """The table with each id, role and date spelled one way, and notes on what was merged."""
    given = {name: column(table.frame, name) for name in keys.declared.values()}
    ordered = [name for name in given if given[name].dtype == "category" and not table.is_text]

    def plain(name: str) -> tuple[pd.Series | pd.Categorical, list[str]]:
        values = given[name]
        if name in (keys.day, keys.beep, keys.time):
            return _plain_occasions(values, may_be_dates=name != keys.beep), []
        if types.is_numeric_dtype(values):
            return values, []
        return _spelled_one_way(values, name == keys.partner, has_order=name in ordered)

    frame, notes = table.frame.copy(deep=False), []
    for name in given:
        frame[name], merged = plain(name)
        if frame[name].dtype == "category" and name not in ordered:
            frame[name] = frame[name].astype(frame[name].cat.categories.dtype)
        notes += [f'In "{name}", {listing(merged)}.'] * bool(merged)
    return frame, notes


def _plain_occasions(values: pd.Series, may_be_dates: bool) -> pd.Series:
    if values.dtype == "category" and is_numbers(pd.Series(values.cat.categories)):
        # Such as a factor from R: its labels count the days, not their positions.
        values = pd.Series(np.asarray(values), values.index, name=values.name)
    if may_be_dates and values.dtype == "str":
        codes, text = pd.factorize(values)
        each = pd.Series(text)
        if without_blanks(each).notna().all() and not is_numbers(each):
            # Dates repeat, so that as categories each is read once.
            values = pd.Series(
                pd.Categorical.from_codes(codes, text), values.index, name=values.name
            )
    _refuse_empty(values, without_blanks(values).isna().to_numpy())
    return calendar.with_plain_dates(values) if may_be_dates else values


def _spelled_one_way(
    values: pd.Series, any_case: bool, has_order: bool
) -> tuple[pd.Categorical, list[str]]:
    found = categories(values)
    _refuse_empty(values, found.codes < 0)
    labels = found.categories
    same = _identities(labels)
    if not has_order and same.str.fullmatch(r"-?\d{1,18}").all():
        return pd.Categorical(same.astype(np.int64)).take(found.codes), []
    if same.equals(pd.Series(labels)) or same.is_unique:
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


def _key(frame: pd.DataFrame, name: str) -> pd.Categorical:
    found = categories(frame[name])
    _refuse_empty(frame[name], found.codes < 0)
    return found


def build_index(frame: pd.DataFrame, keys: Keys) -> Index:
    """The index of the rows of a table with plain keys, as they stand.

    Couples and members are in small types, which are quicker to put in order.
    """
    couple = _key(frame, keys.dyad)
    dyads, dyad = couple.categories, couple.codes.astype(np.int32)
    role = None if keys.partner is None else _key(frame, keys.partner)
    who = role if keys.person is None else _key(frame, keys.person)
    if who is None:
        # With nothing to tell members apart, a single occasion's rows are the members.
        one_occasion = keys.day is None and keys.time is None
        who = pd.Categorical(frame.groupby(dyad).cumcount().to_numpy() * one_occasion + 1)
    by_role = keys.person is None and role is not None and len(role.categories) == 2
    member = who.codes if by_role else _members(dyad, dyads, who, keys)
    roles: tuple[str, ...] = ()
    if role is not None:
        if keys.person is not None:
            _check_steady_roles(frame, keys, 2 * dyad + member, role)
        if len(role.categories) == 2 and (by_role or _told_apart(dyad, member, role)):
            member = role.codes
            roles = tuple(map(str, role.categories))
    codes = np.full((len(dyads), 2), -1, who.codes.dtype)
    codes.ravel()[2 * dyad + member] = who.codes
    members = np.append(np.asarray(who.categories, dtype=object), np.array([None]))[codes]
    has_beeps = keys.beep is not None or keys.time is not None
    has_days = has_beeps or keys.day is not None
    return Index(
        dyad, member, _clock(frame, keys, dyad), dyads, members, roles, has_days, has_beeps
    )


def _members(dyad: Integers, dyads: pd.Index, who: pd.Categorical, keys: Keys) -> Integers:
    codes = who.codes.astype(np.intp)
    first, last = np.full(len(dyads), codes.max()), np.zeros(len(dyads), np.intp)
    np.minimum.at(first, dyad, codes)
    np.maximum.at(last, dyad, codes)
    member = codes != first[dyad]
    third = member & (codes != last[dyad])
    if third.any():
        crowded = dyad[third.argmax()]
        names = [f'"{name}"' for name in who[dyad == crowded].unique()]
        if keys.person is None and keys.partner is None:
            raise DataError(
                f"Couple {dyads[crowded]} has {len(names)} rows, but a couple has two members. "
                "For repeated answers pass day=, with partner= or person=."
            )
        raise DataError(
            f"Couple {dyads[crowded]} has {len(names)} members: {listing(names)}. A couple has at "
            f'most two. Correct column "{keys.person or keys.partner}" or column "{keys.dyad}".'
        )
    return member.astype(np.int8)


def _told_apart(dyad: Integers, member: Integers, role: pd.Categorical) -> bool:
    by_role, by_member = (np.count_nonzero(np.bincount(2 * dyad + k)) for k in (role.codes, member))
    return by_role == by_member


def _check_steady_roles(
    frame: pd.DataFrame, keys: Keys, person: Integers, role: pd.Categorical
) -> None:
    first = pd.Series(role.codes).groupby(person).transform("first").to_numpy()
    changed = role.codes != first
    if changed.any():
        row = changed.argmax()
        raise DataError(
            f"Person {frame[keys.person].iloc[row]} of couple {frame[keys.dyad].iloc[row]} is "
            f'"{role.categories[first[row]]}", but "{role[row]}" in row {frame.index[row]}. A role '
            f'cannot change: correct column "{keys.partner}".'
        )


def _clock(frame: pd.DataFrame, keys: Keys, dyad: Integers) -> Integers:
    if keys.time is not None:
        day, beep = calendar.days_and_beeps(frame[keys.time], dyad)
        return day * NIGHT + beep
    if keys.day is None:
        return np.zeros(len(dyad), np.intp)
    day = calendar.whole_days(frame[keys.day], dyad)
    return day if keys.beep is None else day * NIGHT + calendar.whole_beeps(frame[keys.beep])


def rows_in_order(frame: pd.DataFrame, index: Index, duplicates: str) -> Integers:
    place = index.places()
    if int(np.ptp(index.clock)) * len(index.dyads) >= 2**61:
        place = replace(index, clock=np.unique(index.clock, return_inverse=True)[1]).places()
    if place.max() < 4 * len(place):
        # With few gaps, putting each row in its place is quicker than sorting.
        rows = np.full(place.max() + 1, -1, np.int32)
        rows[place] = np.arange(len(place), dtype=np.int32)
        if len(filled := rows[selection(rows >= 0)]) == len(place):
            return filled.astype(np.intp)
    order = np.argsort(place, kind="stable")
    repeats = np.diff(place[order]) == 0
    if duplicates == "error" and repeats.any():
        raise DataError(_duplicate_message(frame, index, order[repeats.argmax()]))
    return order[~(np.r_[repeats, False] if duplicates == "last" else np.r_[False, repeats])]


def _duplicate_message(frame: pd.DataFrame, index: Index, row: int) -> str:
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


def check_shared_times(index: Index, time: str) -> None:
    has_partner = pd.notna(index.members).all(axis=1)[index.dyad]
    if has_partner.any() and (index.partner_row[has_partner] >= 0).mean() < 0.2:
        raise DataError(
            f'Partners seldom have the same value of "{time}", so their prompts cannot be paired. '
            "Pass the scheduled time, not the time of the answer, or pass day= and beep=."
        )
