"""A second stage's outcome and covariates, from a table beside the fit's own."""

from dataclasses import replace

import pandas as pd

from dyadmelsm._util.steady import changes_within
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.joins import joined
from dyadmelsm.data.keys import Keys
from dyadmelsm.design.design import Design
from dyadmelsm.design.rows import used_columns
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, listing, suggestion
from dyadmelsm.io.columns import respelled
from dyadmelsm.io.readers import Source, read_keyed

_CONTRASTS = ("Sum", "Treatment")


def with_later_columns(
    spec: Specification, design: Design, names: list[str], source: Source | DyadData | None
) -> tuple[Specification, list[str]]:
    """The data with these columns of `source`, and notes on the match. The model's own stay."""
    data = spec.data
    frame = data.frame if isinstance(data, DyadData) else data
    names = [name for name in names if name not in (*_CONTRASTS, *used_columns(spec.formula, data))]
    notes: list[str] = []
    if source is not None:
        keys, who = _who(data, design)
        other = _one_row_each(source, keys, who, names)
        frame = frame.drop(columns=[name for name in names if name in other and name in frame])
        frame, notes = joined(frame, keys, other, [name for name in who if name in other], None)
    absent = [name for name in names if name not in frame]
    if absent:
        raise DataError(
            f'The data have no column "{absent[0]}". {suggestion(absent[0], frame.columns)} A saved '
            "fit holds only its model's columns: pass a table with the others as data=."
        )
    data = data._with_values(frame) if isinstance(data, DyadData) else frame
    return replace(spec, data=data), notes


def _who(data: DyadData | pd.DataFrame, design: Design) -> tuple[Keys, list[str]]:
    """The keys, and the columns among them that say whose row it is."""
    if isinstance(data, DyadData):
        keys = data.keys
        return keys, list(dict.fromkeys(filter(None, (keys.dyad, keys.partner, keys.person))))
    term = design.groupings[0].term
    names = [factor.value for factor in term.factors] if term else []
    return Keys(names[0]), names


def _one_row_each(
    source: Source | DyadData, keys: Keys, who: list[str], names: list[str]
) -> pd.DataFrame:
    if isinstance(source, DyadData):
        table = source.frame
    else:
        table = read_keyed(
            source, [name for name in who if name != keys.partner], keys.partner
        ).frame
    table = respelled(table, [*who, *names])
    found = [name for name in who if name in table]
    if keys.unit not in found and keys.person not in found:
        raise DataError(
            f"data= must say whose rows it holds. Give it the fit's {listing(who)} as columns."
        )
    wanted = [name for name in names if name in table]
    if not wanted:
        raise DataError(
            f"data= adds no column of the formula: it has {listing(table.columns, most=12)}."
        )
    by_person = table.groupby(found, dropna=False, observed=True, sort=False)[wanted]
    person = by_person.ngroup().to_numpy()
    if changing := [name for name in wanted if changes_within(table[name], person)]:
        raise DataError(
            f'In data=, "{changing[0]}" differs between rows of the same {listing(found)}, but '
            f"a second stage has one value for each person. Summarise it, or give {listing(who)}."
        )
    return by_person.first().reset_index()
