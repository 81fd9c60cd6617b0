"""The part of the data that goes into a file."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import pandas as pd

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.rows import used_columns
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, suggestion
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import Node

type Keep = str | Iterable[Hashable] | None


def kept_names(spec: Specification, keep: Keep) -> list[Hashable]:
    """The keys, the columns that the model reads, and those of `keep`, which must exist."""
    data = spec.data
    frame = data.frame if isinstance(data, DyadData) else data
    names: list[Hashable] = [keep] if isinstance(keep, str) else [] if keep is None else list(keep)
    absent = [name for name in names if name not in frame.columns]
    if absent:
        raise DataError(f'There is no column "{absent[0]}" to keep. {suggestion(absent[0], frame)}')
    for formula in filter(None, (spec.formula, spec.rows_of)):
        hidden = [each.outcome.value for each in formula.each if each.items]
        used = [name for name in used_columns(formula, data) if name not in hidden]
        if isinstance(data, DyadData):
            # In (1 | person) the word is the key, even beside a column "person" of real names.
            scope, keys = Scope.of(data), data.keys.declared.values()
            words = [n for n in used if n not in keys and scope.key_word(Node("name", n))]
            used = [n for n in used if n not in words or f"`{n}`" in str(formula)]
        names += used
    return names


def with_kept_columns(spec: Specification, keep: Keep) -> Specification:
    data, names = spec.data, kept_names(spec, keep)
    frame = data.frame if isinstance(data, DyadData) else data
    frame = frame.loc[:, [name in names for name in frame.columns]]
    if not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(drop=True)
    if not isinstance(data, DyadData):
        return replace(spec, data=frame)
    kept = DyadData._restored(frame, data.keys, data.index)
    kept.duplicates_dropped = data.duplicates_dropped
    kept._scores = {name: score for name, score in data._scores.items() if name in names}
    return replace(spec, data=kept)
