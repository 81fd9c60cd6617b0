"""Long data of pairs, checked once."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from dyadmelsm.data import calendar
from dyadmelsm.data.columns import Integers, categories, column, refuse_rows
from dyadmelsm.data.index import NIGHT, Index
from dyadmelsm.data.readers import Source, read_table, with_missing_codes
from dyadmelsm.errors import DataError, counted, listing


@dataclass(frozen=True)
class Keys:
    """The columns that say whose row it is, and of when."""

    dyad: str
    partner: str | None = None
    person: str | None = None
    day: str | None = None
    beep: str | None = None
    time: str | None = None

    @property
    def declared(self) -> dict[str, str]:
        return {word: name for word, name in asdict(self).items() if name is not None}


class DyadData:
    """Long data of pairs: one row for each person and occasion.

    Parameters
    ----------
    source
        A DataFrame, which is never changed, or the path of a CSV file.
    dyad
        The column that names the couple. One member present is fine; three is an error.
    partner
        The column of the role that tells members apart, such as woman and man.
    person
        The column that names the member, where there is no role or a couple may share one.
        Ids may repeat across couples.
    day
        The column of whole numbers or dates. Leave it out for one occasion.
    beep
        The column that numbers the prompts within a day. Lags then never cross a night.
    time
        The column of scheduled timestamps, in place of `day` and `beep`.
    missing
        Codes that mean missing, such as ``[-99]``.
    duplicates
        What to do with two rows of one person and occasion: ``"error"``, or keep the ``"first"``
        or the ``"last"``.
    """

    def __init__(
        self,
        source: Source,
        dyad: str,
        partner: str | None = None,
        person: str | None = None,
        day: str | None = None,
        beep: str | None = None,
        time: str | None = None,
        missing: object = None,
        duplicates: str = "error",
    ) -> None:
        self.keys = Keys(dyad, partner, person, day, beep, time)
        _check_arguments(self.keys, duplicates)
        frame = read_table(source)
        if missing is not None:
            # A couple or a day may well be numbered 99, but no role is.
            ids = [name for word, name in self.keys.declared.items() if word != "partner"]
            frame = with_missing_codes(frame, missing, keep=ids)
        if frame.empty:
            raise DataError("The data have no rows. Check the file, or the filter that made them.")
        index = _index(frame, self.keys)
        rows = _rows_in_order(frame, index, duplicates)
        self.duplicates_dropped = len(frame) - len(rows)
        self.index = index.take(rows)
        self._frame = frame.iloc[rows]
        if time is not None:
            _check_shared_times(self.index, time)

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the long table, in order of couple, occasion and member."""
        return self._frame.copy(deep=False)

    def __repr__(self) -> str:
        index = self.index
        lines = [
            f"DyadData: {counted(len(index.dyads), 'couple')}, "
            f"{counted(len(np.unique(index.person)), 'person')}, {counted(len(index), 'row')}",
            "Keys: " + ", ".join(f"{word} = {name}" for word, name in self.keys.declared.items()),
            f"Columns: {listing(self._frame.columns, most=20)}",
        ]
        if index.roles:
            lines.insert(2, f"Roles: {listing(index.roles)}")
        if self.duplicates_dropped:
            lines.append(f"Dropped: {counted(self.duplicates_dropped, 'duplicate row')}")
        return "\n".join(lines)


def _check_arguments(keys: Keys, duplicates: str) -> None:
    if duplicates not in ("error", "first", "last"):
        raise DataError(f'duplicates must be "error", "first" or "last", not {duplicates!r}.')
    if keys.time is not None and (keys.day is not None or keys.beep is not None):
        raise DataError("time= stands in place of day= and beep=. Pass one or the other.")
    if keys.beep is not None and keys.day is None:
        raise DataError("beep= numbers the prompts within a day. Pass day= as well.")
    if keys.dyad in (keys.partner, keys.person, keys.day, keys.beep, keys.time):
        raise DataError(f'Column "{keys.dyad}" names the couple. Pass it as dyad= only.')


def _key(frame: pd.DataFrame, name: str) -> pd.Categorical:
    values = column(frame, name)
    found = categories(values)
    if (found.codes < 0).any():
        raise DataError(
            f'Column "{name}" is empty in row {listing(values.index[found.codes < 0])}, so it is '
            "not known whose row that is, or of when. Fill it in or remove the row."
        )
    return found


def _index(frame: pd.DataFrame, keys: Keys) -> Index:
    found = {word: _key(frame, name) for word, name in keys.declared.items()}
    dyads, dyad = found["dyad"].categories, found["dyad"].codes.astype(np.intp)
    role = found.get("partner")
    who = found.get("person", role)
    if who is None:
        # With nothing to tell members apart, a single occasion's rows are the members.
        one_occasion = keys.day is None and keys.time is None
        who = pd.Categorical(frame.groupby(dyad).cumcount().to_numpy() * one_occasion + 1)
    member = _members(dyad, dyads, who, keys)
    roles: tuple[str, ...] = ()
    if role is not None:
        _check_steady_roles(frame, keys, dyad, member, role)
        if len(role.categories) == 2 and _told_apart(dyad, member, role):
            member = role.codes.astype(np.intp)
            roles = tuple(map(str, role.categories))
    members = np.full((len(dyads), 2), None)
    members[dyad, member] = np.asarray(who.categories, dtype=object)[who.codes]
    has_beeps = keys.beep is not None or keys.time is not None
    has_days = has_beeps or keys.day is not None
    return Index(
        dyad, member, _clock(frame, keys, dyad), dyads, members, roles, has_days, has_beeps
    )


def _members(dyad: Integers, dyads: pd.Index, who: pd.Categorical, keys: Keys) -> Integers:
    member = pd.Series(who.codes).groupby(dyad).rank(method="dense").to_numpy(dtype=np.intp) - 1
    if member.max() > 1:
        crowded = dyad[member.argmax()]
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
    return member


def _told_apart(dyad: Integers, member: Integers, role: pd.Categorical) -> bool:
    return len(np.unique(2 * dyad + role.codes)) == len(np.unique(2 * dyad + member))


def _check_steady_roles(
    frame: pd.DataFrame, keys: Keys, dyad: Integers, member: Integers, role: pd.Categorical
) -> None:
    first = pd.Series(role.codes).groupby(2 * dyad + member).transform("first").to_numpy()
    changed = role.codes != first
    if changed.any():
        row = changed.argmax()
        raise DataError(
            f"Person {frame[keys.person].iloc[row]} of couple {frame[keys.dyad].iloc[row]} is "
            f'"{role.categories[first[row]]}", but "{role[row]}" in row {frame.index[row]}. A role '
            f'cannot change: correct column "{keys.partner}".'
        )
    spelled = pd.Series(role.categories.map(str))
    twins = spelled[spelled.str.casefold().duplicated()]
    refuse_rows(
        frame[keys.partner],
        role.codes == (twins.index[0] if len(twins) else -1),
        "which differs from another role only in letter case. Spell each role one way.",
    )


def _clock(frame: pd.DataFrame, keys: Keys, dyad: Integers) -> Integers:
    if keys.time is not None:
        day, beep = calendar.days_and_beeps(frame[keys.time], dyad)
        return day * NIGHT + beep
    if keys.day is None:
        return np.zeros_like(dyad)
    day = calendar.whole_days(frame[keys.day], dyad)
    return day if keys.beep is None else day * NIGHT + calendar.whole_beeps(frame[keys.beep])


def _rows_in_order(frame: pd.DataFrame, index: Index, duplicates: str) -> Integers:
    order = np.lexsort((index.member, index.clock, index.dyad))
    repeats = np.diff(index.take(order).slot) == 0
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
        f'"{index.members.flat[index.person[row]]}"{when} (rows {listing(rows)}). Keep one of them, '
        f"{remedy}, or name the members with partner= or person= if these are two persons."
    )


def _check_shared_times(index: Index, time: str) -> None:
    has_partner = pd.notna(index.members).all(axis=1)[index.dyad]
    if has_partner.any() and (index.partner_row[has_partner] >= 0).mean() < 0.2:
        raise DataError(
            f'Partners seldom have the same value of "{time}", so their prompts cannot be paired. '
            "Pass the scheduled time, not the time of the answer, or pass day= and beep=."
        )
