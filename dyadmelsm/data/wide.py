"""From one row a couple to one row a person."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm.errors import DataError, listing
from dyadmelsm.io.columns import column, folded, trimmed, unused_name
from dyadmelsm.io.missing import trusted, trusted_names
from dyadmelsm.io.readers import check_rows

type Patterns = str | Sequence[str]

_FIELD = re.compile(r"\{(\w*)\}")
_EXAMPLE = 'partners={"woman": "W_{var}", "man": "M_{var}"} or persons=["{var}_1", "{var}_2"]'


@dataclass(frozen=True)
class _Place:
    """Where a wide column belongs. Without a `day`, it holds for all waves."""

    member: Hashable
    variable: str
    day: int | None


def lengthen(
    wide: pd.DataFrame,
    partners: Mapping[str, Patterns] | None,
    persons: Sequence[Patterns] | None,
    declared: Mapping[str, str],
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The long table, its keys, and notes on what became of each column."""
    patterns = _patterns(partners, persons)
    candidates = [name for name in wide.columns if name not in declared.values()]
    found = {name: place for name in candidates if (place := _place(name, patterns))}
    places = _paired(found, patterns, candidates)
    days = sorted({place.day for place in places.values() if place.day is not None})
    check_rows(2 * len(wide) * max(len(days), 1))
    variables = list(dict.fromkeys(place.variable for place in places.values()))
    shared = wide.drop(columns=list(places))
    if taken := [name for name in variables if name in shared.columns]:
        raise DataError(f'"{taken[0]}" is a column already, and a paired variable too. Rename one.')
    word = "partner" if partners else "person"
    keys = _keys(declared, word, bool(days), shared.columns, variables)
    if "dyad" not in declared:
        shared.insert(0, keys["dyad"], np.arange(1, len(wide) + 1))

    blocks = []
    waves: Sequence[int | None] = [*days] or [None]
    for member in patterns:
        for day in waves:
            own = {
                place.variable: column(wide, name)
                for name, place in places.items()
                if place.member == member and place.day in (day, None)
            }
            added = {keys[word]: member, **({keys["day"]: day} if days else {}), **own}
            block = pd.concat([shared, pd.DataFrame(added, wide.index)], axis=1)
            where = f" ({member}, day {day})" if days else f" ({member})"
            blocks.append(block.set_axis(wide.index.astype(str) + where))
    left = [name for name in candidates if name not in places]
    kept = trusted_names(wide)
    doubted = {place.variable for name, place in places.items() if name not in kept}
    long = trusted(_stacked(blocks), [*kept, *(name for name in variables if name not in doubted)])
    return long, keys, _notes(variables, days, left, [n for n in left if n in found])


def _patterns(
    partners: Mapping[str, Patterns] | None, persons: Sequence[Patterns] | None
) -> dict[Hashable, list[str]]:
    given: Mapping = {}
    if isinstance(partners, Mapping) and persons is None:
        given = partners
    elif partners is None and isinstance(persons, Mapping | list | tuple):
        given = persons if isinstance(persons, Mapping) else dict(enumerate(persons, start=1))
    if len(given) != 2:
        raise DataError(f"Give the patterns of two members, as either {_EXAMPLE}.")
    patterns = {m: [each] if isinstance(each, str) else list(each) for m, each in given.items()}
    for pattern in (pattern for each in patterns.values() for pattern in each):
        if "{var}" not in pattern:
            raise DataError(f'The pattern "{pattern}" lacks {{var}}. Write it as in {_EXAMPLE}.')
    return patterns


def _place(name: Hashable, patterns: Mapping[Hashable, list[str]]) -> _Place | None:
    """Of several patterns that fit, the one that spells out most of the name decides."""
    fits: dict[tuple[int, bool], set[_Place]] = {}
    for member, each in patterns.items():
        for pattern in each:
            if place := _match(pattern, trimmed(name), member):
                closeness = len(_FIELD.sub("", pattern)), place.day is not None
                fits.setdefault(closeness, set()).add(place)
    if fits and len(fits[max(fits)]) > 1:
        raise DataError(f'Column "{name}" fits two patterns. Rename it, or make them differ more.')
    return fits[max(fits)].pop() if fits else None


def _match(pattern: str, name: str, member: Hashable) -> _Place | None:
    pieces = _FIELD.split(trimmed(pattern))
    fields = pieces[1::2]
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [r"(\d+)" if field == "day" else "(.+?)" for field in fields]
    match = re.fullmatch("".join(pieces), name, re.IGNORECASE)
    if match is None:
        return None
    parts = list(zip(fields, match.groups(), strict=True))
    day = next((int(text) for field, text in parts if field == "day"), None)
    return _Place(member, "_".join(text for field, text in parts if field != "day"), day)


def _paired(
    found: Mapping[Hashable, _Place],
    patterns: Mapping[Hashable, list[str]],
    columns: Sequence[Hashable],
) -> dict[Hashable, _Place]:
    """The places of the variables that both members have, each spelled as it first appears."""
    owners = {(place.member, folded(place.variable)) for place in found.values()}
    spelling: dict[str, str] = {}
    taken: dict[tuple[Hashable, str], dict[int | None, Hashable]] = {}
    places = {}
    for name, place in found.items():
        variable = folded(place.variable)
        if not all((member, variable) in owners for member in patterns):
            continue
        waves = taken.setdefault((place.member, variable), {})
        if rivals := [
            n for day, n in waves.items() if None in (day, place.day) or day == place.day
        ]:
            raise DataError(
                f'Columns "{rivals[0]}" and "{name}" both hold "{place.variable}" of {place.member}. '
                "Rename one."
            )
        waves[place.day] = name
        places[name] = _Place(
            place.member, spelling.setdefault(variable, place.variable), place.day
        )
    if not places:
        wanted = listing(f'"{pattern}"' for each in patterns.values() for pattern in each)
        raise DataError(
            f"No columns pair up under {wanted}. The columns are {listing(columns, most=12)}. "
            "Write {var} for the part of a name that both members share."
        )
    return places


def _keys(
    declared: Mapping[str, str], word: str, has_waves: bool, shared: pd.Index, variables: list[str]
) -> dict[str, str]:
    """With waves in columns, `day` names the new column."""
    if has_waves and (declared.get("day") in shared or "time" in declared):
        raise DataError("The waves stand in columns, by {day}. Leave out day= and time=.")
    if "dyad" not in declared and not has_waves and declared:
        raise DataError("With several rows a couple, pass dyad= to say whose each row is.")
    words = ["dyad", word, "day"] if has_waves else ["dyad", word]
    return {each: unused_name(each, [*shared, *variables]) for each in words} | dict(declared)


def _stacked(blocks: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that a wave lacks is missing there. Repeated names would defeat the alignment."""
    repeated = blocks[0].columns[blocks[0].columns.duplicated()]
    long = pd.concat([block.drop(columns=repeated) for block in blocks])
    return pd.concat([long, pd.concat([block[repeated.unique()] for block in blocks])], axis=1)


def _notes(
    variables: list[str], days: list[int], left: list[Hashable], lone: list[Hashable]
) -> list[str]:
    waves = f", over days {listing(days, most=12)}" if days else ""
    notes = [f"Paired: {listing(variables, most=40)}{waves}."]
    if left:
        notes.append(f"Left as they are, the same for both members: {listing(left, most=40)}.")
    if lone:
        notes.append(f"Of these, {listing(lone, most=40)} fit a pattern but lack a counterpart.")
    return notes
