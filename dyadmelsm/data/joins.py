"""Adding the columns of a second table, without adding or losing a row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dyadmelsm.data import dates
from dyadmelsm.data.keys import Keys, identity, plain_occasions
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.io.columns import categories, column
from dyadmelsm.io.missing import trusted, trusted_names
from dyadmelsm.io.readers import Codes, Source, read_keyed

type On = str | Sequence[str] | Mapping[str, str] | None


def joined(
    frame: pd.DataFrame, keys: Keys, source: Source, on: On, missing: Codes
) -> tuple[pd.DataFrame, list[str]]:
    names = _names(keys, on)
    role = names.get(keys.partner) if keys.partner else None
    table = read_keyed(source, [name for name in names.values() if name != role], role, missing)
    other = table.frame
    if on is None:
        names = {name: name for name in names if name in other.columns}
        _check_default_keys(frame, keys, names, other)
    ours = _identities(frame, {name: name for name in names}, keys)
    theirs = _identities(other, names, keys)
    _refuse_repeats(theirs, other, list(names.values()))
    added = other.drop(columns=list(names.values()))
    if len(both := added.columns.intersection(frame.columns)):
        raise DataError(
            f'Both tables have a column "{both[0]}". Rename it, or match on it with on=.'
        )

    rows = theirs.get_indexer(ours)
    if (rows < 0).all():
        raise DataError(
            f"No row matches on {listing(names)}: the data have {listing(ours[0])}, the other "
            f"table {listing(theirs[0]) if len(theirs) else 'no rows'}. Code them alike."
        )
    added = added.reset_index(drop=True).reindex(rows).set_axis(frame.index)
    notes = [*table.notes, f"Joined on {listing(names)}: {listing(added.columns, most=20)}."]
    if (rows < 0).any():
        units = listing(frame[keys.unit][rows < 0].unique())
        noun = "person" if keys.dyad is None else "couple"
        notes.append(f"Without a match: {counted(int((rows < 0).sum()), 'row')} ({noun} {units}).")
    if len(unused := other.index[~np.isin(np.arange(len(other)), rows)]):
        notes.append(
            f"Not used: {counted(len(unused), 'row')} of the other table ({listing(unused)})."
        )
    whole = pd.concat([frame, added], axis=1)
    return trusted(whole, [*trusted_names(frame), *trusted_names(added)]), notes


def _names(keys: Keys, on: On) -> dict[str, str]:
    """Our name and the other table's, for each column to match on."""
    if isinstance(on, Mapping):
        return dict(on)
    listed = keys.declared.values() if on is None else [on] if isinstance(on, str) else on
    return {name: name for name in listed}


def _check_default_keys(
    frame: pd.DataFrame, keys: Keys, names: Mapping[str, str], other: pd.DataFrame
) -> None:
    if keys.unit in names:
        return
    if keys.person in names and (
        keys.shared or frame.groupby(keys.person)[keys.dyad].nunique().max() == 1
    ):
        return
    raise DataError(
        f'The other table has no column "{keys.unit}"; it has {listing(other.columns, most=12)}. '
        f'Say what to match, as in on={{"{keys.unit}": "its name there"}}.'
    )


def _identities(table: pd.DataFrame, names: Mapping[str, str], keys: Keys) -> pd.MultiIndex:
    """The values to match on. `names` gives this table's column for each of ours."""
    parts = []
    for ours, name in names.items():
        values = column(table, name)
        if ours in (keys.day, keys.beep, keys.time) and values.notna().all():
            values = plain_occasions(values, ours, keys)
            if ours != keys.beep and dates.has_dates(values):
                values = dates.local_times(values, keys.tz).stamps
        found = categories(values)
        parts.append(np.array([*map(identity, found.categories), None])[found.codes])
    return pd.MultiIndex.from_arrays(parts)


def _refuse_repeats(theirs: pd.MultiIndex, other: pd.DataFrame, names: list[str]) -> None:
    empty = np.any([codes < 0 for codes in theirs.codes], axis=0)
    if empty.any():
        raise DataError(
            f"Row {listing(other.index[empty])} of the other table lacks {listing(names)}. Fill it "
            "in or remove the row."
        )
    if not theirs.is_unique:
        first = theirs[theirs.duplicated()][0]
        raise DataError(
            f"The other table has several rows for {listing(names)} = {listing(first)} (rows "
            f"{listing(other.index[theirs.isin([first])])}). Keep one, or match on more with on=."
        )
