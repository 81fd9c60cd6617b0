"""Tables that people lay out by hand: delimited text and workbooks."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm.data.columns import Integers
from dyadmelsm.data.cores import for_each
from dyadmelsm.data.names import folded, trimmed
from dyadmelsm.errors import DataError, listing, suggestion

type Cells = Sequence[Sequence[str]]

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 500
_EMPTY = ["", " ", ".", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "#N/A", "#NULL!"]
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
        return cls(text[text.notna() & ~text.isin(_EMPTY)], codes)

    def filled(self, numbers: pd.Series) -> np.ndarray:
        """Each row's number, from those of the distinct cells."""
        return numbers.reindex(range(self.codes.max(initial=-1) + 1)).to_numpy().take(self.codes)


def read_delimited(path: Path, most: int, decimal: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The table and notes on how it was read. Rows are named by their number in the file."""
    encoding = _encoding(path)
    with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
        sample = "".join(islice(file, _SAMPLE_ROWS))
    separator = max(_SEPARATORS, key=lambda mark: _regularity(_cells(sample, mark)))
    cells = _cells(sample, separator)
    top = _header_row(cells, path)
    # pandas reads on all cores only without a cap on rows, so only a huge file gets one.
    huge = 2 * path.stat().st_size * len(cells) > most * len(sample)
    body = _parsed(
        path,
        sep=separator,
        encoding=encoding,
        names=list(range(max(map(len, cells[top:])))),
        skiprows=top + 1,
        nrows=most if huge else None,
        dtype=str if decimal else None,
        skipinitialspace=f"{separator} " in sample,
    )
    frame = _under_header(body, cells[top], top)
    if decimal:
        return _with_decimal_mark(frame, decimal), _title_note(cells, top)
    frame, notes = _with_decimal_commas(frame, cells[top + 1 :], separator, path)
    return frame, _title_note(cells, top) + notes


def _encoding(path: Path) -> str:
    from charset_normalizer import from_path

    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise DataError(f'"{path}" is not text in a known encoding. Save it as "CSV UTF-8".')
    return codecs.lookup(text.encoding).name


def _parsed(path: Path, **options: Any) -> pd.DataFrame:
    options |= {"na_values": _EMPTY, "keep_default_na": False, "skip_blank_lines": False}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        body = pd.read_csv(path, header=None, **options)
    if (body.dtypes == "object").any():
        # Parts of the file disagreed on a column's type, which the whole must then decide.
        return pd.read_csv(path, header=None, low_memory=False, **options)
    return body


def read_workbook(
    path: Path, most: int, sheet: str | None, wanted: Collection[Hashable]
) -> tuple[pd.DataFrame, list[str]]:
    """The sheet asked for, or else the only one that holds the `wanted` column names."""
    # "NA" is missing only below the header, where it may well name negative affect.
    options = {"na_values": [""], "keep_default_na": False, "dtype": object}
    book = pd.read_excel(path, None, header=None, nrows=most, engine="calamine", **options)
    tops = {
        name: grid.head(_SAMPLE_ROWS).fillna("").map(str).to_numpy().tolist()
        for name, grid in book.items()
        if not grid.empty
    }
    if sheet is None:
        sheet = _only_sheet(tops, wanted, path)
    if sheet not in tops:
        raise DataError(f'"{path}" has no filled sheet "{sheet}". {suggestion(sheet, tops)}')
    top = _header_row(tops[sheet], path)
    body = book[sheet].iloc[top + 1 :]
    frame = _under_header(body.mask(body.isin(_EMPTY)), tops[sheet][top], top).infer_objects()
    frame, notes = _with_decimal_commas(frame, [], "", path)
    notes += [f'Read sheet "{sheet}".'] * (len(tops) > 1)
    return frame, notes + _title_note(tops[sheet], top)


def _only_sheet(tops: dict[str, Cells], wanted: Collection[Hashable], path: Path) -> str:
    if not tops:
        raise DataError(f'"{path}" is empty. Check the file.')
    names = set(map(folded, wanted))
    fitting = [
        sheet
        for sheet, cells in tops.items()
        if len(tops) == 1 or any(names <= set(map(folded, row)) for row in cells)
    ]
    if len(fitting) != 1:
        raise DataError(
            f'"{path}" has the sheets {listing(tops)}. Choose one with '
            "dm.read_table(path, sheet=...) and pass the result."
        )
    return fitting[0]


def _cells(sample: str, separator: str) -> Cells:
    return list(csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True))


def _regularity(cells: Cells) -> int:
    """How many rows have the commonest number of fields, if that is more than one."""
    widths = Counter(len(row) for row in cells if len(row) > 1)
    return max(widths.values(), default=0)


def _header_row(cells: Cells, path: Path) -> int:
    """The first row that is about as full as any: titles and remarks fill a cell or two."""
    filled = [[cell for cell in row if cell.strip()] for row in cells]
    most = max(map(len, filled), default=0)
    if most < 2:
        found = next((f'has the single column "{row[0]}"' for row in filled if row), "is empty")
        raise DataError(f'"{path}" {found}. Separate columns by commas, semicolons or tabs.')
    top = next(n for n, row in enumerate(filled) if 3 * len(row) >= 2 * most)
    numeric = [cell for cell in filled[top] if re.fullmatch(r"[-+.,\d\s]+", cell)]
    if 2 * len(numeric) >= len(filled[top]):
        raise DataError(
            f'Row {top + 1} of "{path}" holds values such as "{numeric[0]}" where column names '
            "belong. Put a name above each column."
        )
    return top


def _title_note(cells: Cells, top: int) -> list[str]:
    has_title = any(cell.strip() for row in cells[:top] for cell in row)
    return [f"The column names are in row {top + 1}; what stands above is left out."] * has_title


def _under_header(body: pd.DataFrame, header: Sequence[str], top: int) -> pd.DataFrame:
    body = body.set_axis(pd.RangeIndex(top + 2, top + 2 + len(body)))
    beyond = body.iloc[:, len(header) :].dropna(how="all")
    if beyond.size:
        raise DataError(
            f"Row {beyond.index[0]} has more values than the {len(header)} column names. Name "
            "every column, and put quotes around values that hold the separator."
        )
    names = [trimmed(name) for name in header]
    kept = [n for n, name in enumerate(names) if name or body.iloc[:, n].notna().any()]
    return body.iloc[:, kept].set_axis([names[n] or f"column_{n + 1}" for n in kept], axis=1)


def _with_decimal_commas(
    frame: pd.DataFrame, sample: Cells, separator: str, path: Path
) -> tuple[pd.DataFrame, list[str]]:
    """Commas are decimal marks where nothing in the file says otherwise.

    A column that stays text is refused, with its value and row, when it is used as numbers.
    """
    cells = pd.Series([cell.strip() for row in sample for cell in row], dtype=str)
    # An id such as 7.0 says nothing of how the measurements are written.
    points = cells[cells.str.fullmatch(_DECIMAL.format(".")) & ~cells.str.endswith(".0")]
    if not points.str.fullmatch(_GROUPED.format(".")).all():
        return frame, []
    columns = _text_columns(frame)
    commas = {
        position: text
        for position, (text, _) in columns.items()
        if text.str.fullmatch(rf"[-+]?\d+|{_DECIMAL.format(',')}").all()
        and text.str.contains(",", regex=False).any()
    }
    if len(points) and (commas or separator == ";"):
        raise DataError(
            f'In "{path}", "{points.iloc[0]}" may have a decimal point or a mark for thousands. '
            'Say which with dm.read_table(path, decimal="." or ",") and pass the result.'
        )
    sure = separator == ";" or any(
        not text[text.str.contains(",")].str.fullmatch(_GROUPED.format(",")).all()
        for text in commas.values()
    )
    if not (commas and sure):
        return frame, []
    for position, text in commas.items():
        plain = text.str.replace(",", ".").astype("float64[pyarrow]")
        frame.isetitem(position, columns[position].filled(plain.astype(float)))
    return frame, [f"Commas are read as decimal marks in {listing(frame.columns[list(commas)])}."]


def _with_decimal_mark(frame: pd.DataFrame, decimal: str) -> pd.DataFrame:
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
    return dict(zip(found, for_each(_TextColumn.of, found.values(), len(frame)), strict=True))


def _begins_with_other_text(values: pd.Series) -> bool:
    first = values.head(_SAMPLE_ROWS).str.strip()
    return bool(first[~first.isin(_EMPTY)].str.match(r"[A-Za-z]|\d+[-/:]").any())
