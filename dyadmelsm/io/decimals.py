"""Numbers that a file holds as text: which mark is the decimal one, and which groups thousands."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Integers
from dyadmelsm.errors import DataError, listing

EMPTY = ["", " ", ".", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "#N/A", "#NULL!"]
_FIRST_ROWS = 500
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
_DECIMAL = r"[-+]?\d*[{0}]\d+(?:[eE][-+]?\d+)?"


class _TextColumn(NamedTuple):
    """A column's distinct filled cells, named by the codes that its rows have."""

    distinct: pd.Series
    codes: Integers

    @classmethod
    def of(cls, values: pd.Series) -> "_TextColumn":
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        text = pd.Series(distinct).str.strip()
        return cls(text[text.notna() & ~text.isin(EMPTY)], codes)

    def filled(self, numbers: pd.Series) -> np.ndarray:
        """Each row's number, from those of the distinct cells."""
        return numbers.reindex(range(self.codes.max(initial=-1) + 1)).to_numpy().take(self.codes)


def with_decimal_commas(
    frame: pd.DataFrame,
    separator: str,
    path: Path,
    first_cells: Sequence[str] = (),
    floats_as_written: Callable[[], pd.DataFrame] | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Commas are decimal marks where nothing in the file says otherwise.

    A column that stays text is refused, with its value and row, when it is used as numbers.
    """
    points = _with_points(pd.Series(first_cells, dtype=str).str.strip())
    if not _may_be_thousands(points, "."):
        return frame, []
    columns = _text_columns(frame)
    commas = {
        position: text
        for position, (text, _) in columns.items()
        if text.str.fullmatch(rf"[-+]?\d+|{_DECIMAL.format(',')}").all()
        and text.str.contains(",", regex=False).any()
    }
    if not (commas or separator == ";"):
        return frame, []
    by_column = [points]
    if floats_as_written:
        # The first rows left it open, and a later 1.200 has been read as 1.2.
        every = [*columns.values(), *_text_columns(floats_as_written()).values()]
        by_column += [_with_points(column.distinct) for column in every]
    found = [own for own in by_column if len(own)]
    unclear = [own.iloc[0] for own in found if _may_be_thousands(own, ".")]
    if unclear and (commas or len(unclear) == len(found)):
        raise DataError(
            f'In "{path}", "{unclear[0]}" may have a decimal point or a mark for thousands. '
            'Say which with dm.read_table(path, decimal="." or ",") and pass the result.'
        )
    doubtful = separator != ";" and all(
        _may_be_thousands(text[text.str.contains(",", regex=False)], ",")
        for text in commas.values()
    )
    if doubtful or not commas:
        return frame, []
    for position, text in commas.items():
        plain = text.str.replace(",", ".").astype("float64[pyarrow]")
        frame.isetitem(position, columns[position].filled(plain.astype(float)))
    return frame, [f"Commas are read as decimal marks in {listing(frame.columns[list(commas)])}."]


def _with_points(cells: pd.Series) -> pd.Series:
    # An id such as 7.0 says nothing of how the measurements are written.
    return cells[cells.str.fullmatch(_DECIMAL.format(".")) & ~cells.str.endswith(".0")]


def _may_be_thousands(cells: pd.Series, mark: str) -> bool:
    return bool(cells.str.fullmatch(_GROUPED.format(mark)).all())


def with_decimal_mark(frame: pd.DataFrame, decimal: str) -> pd.DataFrame:
    thousands = {".": ",", ",": "."}[decimal]
    number = rf"(?:[-+]?\d+|{_GROUPED.format(thousands)})(?:[{decimal}]\d+)?"
    for position, column in _text_columns(frame).items():
        text = column.distinct
        if text.str.fullmatch(f"{number}|{_DECIMAL.format(decimal)}").all():
            plain = text.str.replace(thousands, "").str.replace(decimal, ".")
            frame.isetitem(position, column.filled(pd.to_numeric(plain)))
    return frame


def _text_columns(frame: pd.DataFrame) -> dict[int, _TextColumn]:
    """By position, the text columns that begin like numbers."""
    found = {
        position: values
        for position, (_, values) in enumerate(frame.items())
        if types.is_string_dtype(values) and not _begins_with_other_text(values)
    }
    return {name: _TextColumn.of(values) for name, values in found.items()}


def _begins_with_other_text(values: pd.Series) -> bool:
    first = values.head(_FIRST_ROWS).str.strip()
    return bool(first[~first.isin(EMPTY)].str.match(r"[A-Za-z]|\d+[-/:]").any())
