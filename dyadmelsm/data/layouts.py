"""The long table laid out in other ways."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.steady import changes_within
from dyadmelsm.data.index import Index
from dyadmelsm.data.keys import Keys
from dyadmelsm.errors import DataError
from dyadmelsm.io.columns import unused_name

if TYPE_CHECKING:
    import xarray as xr

MAX_CELLS = 500_000_000


def named_once(frame: pd.DataFrame) -> pd.Index:
    """The columns that a name can reach."""
    return frame.columns[~frame.columns.duplicated(keep=False)]


def pairwise(frame: pd.DataFrame, keys: Keys, index: Index, suffix: str) -> pd.DataFrame:
    if index.individuals:
        raise DataError("pairwise() needs partners. Pass dyad= to DyadData.")
    of_both = (keys.dyad, keys.day, keys.beep, keys.time)
    names = [name for name in named_once(frame) if name not in of_both]
    present = {f"{name}{suffix}" for name in names} & set(frame.columns)
    added = {}
    for name in (name for name in names if name not in present):
        values, new = _of_partner(frame[name], index), f"{name}{suffix}"
        if new not in present:
            added[new] = values
        elif not _agree(values, frame[new]):
            raise DataError(
                f'The data have a column "{new}" that is not the partner\'s "{name}". Pass '
                "another suffix=."
            )
    return pd.concat([frame, pd.DataFrame(added, frame.index)], axis=1)


def _of_partner(values: pd.Series, index: Index) -> pd.Series:
    """As partner() in a formula: what never changes is known on the partner's missed days too."""
    if not changes_within(values, index.person):
        return values.groupby(index.person).first().reindex(index.person ^ 1).set_axis(values.index)
    return values.reset_index(drop=True).reindex(index.partner_row).set_axis(values.index)


def _agree(ours: pd.Series, theirs: pd.Series) -> bool:
    known = ours.notna() & theirs.notna()
    if types.is_numeric_dtype(ours) and types.is_numeric_dtype(theirs):
        return np.allclose(ours[known].astype(float), theirs[known].astype(float))
    return bool((ours[known].astype(str) == theirs[known].astype(str)).all())


def as_dataset(frame: pd.DataFrame, keys: Keys, index: Index) -> "xr.Dataset":
    import xarray as xr

    coords = {"dyad": np.asarray(index.dyads), "partner": np.array(index.roles or (1, 2))}
    places = [index.dyad, index.member]
    if index.individuals:
        coords, places = {"person": coords["dyad"]}, [index.dyad]
    for word in compress(["day", "beep"], [index.has_days, index.has_beeps]):
        coords[word], place = np.unique(getattr(index, word), return_inverse=True)
        places.append(place)
    shape = tuple(map(len, coords.values()))
    in_coords = (keys.dyad, keys.person, keys.day, keys.beep, index.roles and keys.partner)
    names = [name for name in named_once(frame) if name not in in_coords]
    if np.prod(shape, dtype=float) * max(len(names), 1) > MAX_CELLS:
        raise DataError(
            f"Arrays of shape {shape} would have over {MAX_CELLS:,} cells. Count each diary's "
            "days from its own start, or use data.frame."
        )
    rows = np.full(shape, -1)
    rows[tuple(places)] = np.arange(len(frame))
    variables = {}
    for name in names:
        values = frame[name].reset_index(drop=True).reindex(rows.ravel())
        label = unused_name(name, [*coords, "person", *(n for n in names if n != name)])
        variables[label] = (tuple(coords), values.to_numpy().reshape(shape))
    if index.individuals:
        return xr.Dataset(variables, coords)
    persons = np.full(index.members.shape, "", object)
    rows = index.person_rows
    persons.flat[index.person[rows]] = index.real_person_labels(index.real_person[rows])
    return xr.Dataset(variables, {**coords, "person": (("dyad", "partner"), persons.astype(str))})
