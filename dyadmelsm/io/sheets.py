"""Tables that people lay out by hand: delimited text and workbooks."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from dyadmelsm.errors import DataError, listing, suggestion
from dyadmelsm.io.columns import folded, sorted_categories, trimmed
from dyadmelsm.io.decimals import EMPTY, with_decimal_commas, with_decimal_mark

type Cells = Sequence[Sequence[str]]

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 500
_PARSED_WORDS = {"true", "false", "inf", "infinity", *map(str.lower, EMPTY)}


def read_delimited(
    path: Path, most: int, decimal: str | None, role: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table and notes on how it was read. Rows are named by their number in the file.

    A `role` in words comes as categories, which spares making a text for each row.
    """
    encoding = _encoding(path)
    with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
        sample = "".join(islice(file, _SAMPLE_ROWS))
    separator = max(_SEPARATORS, key=lambda mark: _regularity(_cells(sample, mark)))
    cells = _cells(sample, separator)
    top = _header_row(cells, path)
    # pandas reads on all cores only without a cap on rows, so only a huge file gets one.
    huge = 2 * path.stat().st_size * len(cells) > most * len(sample)
    parsed = partial(
        _parsed,
        path,
        sep=separator,
        encoding=encoding,
        names=list(range(max(map(len, cells[top:])))),
        skiprows=top + 1,
        nrows=most if huge else None,
        skipinitialspace=f"{separator} " in sample,
    )
    packed = [] if decimal else _named_and_in_words(role, cells[top:])
    body = parsed(dtype=str if decimal else dict.fromkeys(packed, "category"))
    for n in packed:
        body[n] = sorted_categories(body[n].array.codes, body[n].array.categories)
    frame, notes = _under_header(body, cells[top], top), _title_note(cells, top)
    if decimal:
        return with_decimal_mark(frame, decimal), notes

    def floats_as_written() -> pd.DataFrame:
        floats = body.select_dtypes(float).columns
        return parsed(dtype=dict.fromkeys(floats, str))[floats] if len(floats) else body[floats]

    first = [cell for row in cells[top + 1 :] for cell in row]
    frame, on_commas = with_decimal_commas(frame, separator, path, first, floats_as_written)
    return frame, notes + on_commas


def _named_and_in_words(name: str | None, cells: Cells) -> list[int]:
    """The position of the one column of this name, if its first cell is a word."""
    named = [n for n, cell in enumerate(cells[0]) if name and folded(cell) == folded(name)]
    first = [row[n] for n in named for row in cells[1:2] if n < len(row)]
    is_word = len(named) == len(first) == 1 and first[0].isalpha()
    return named if is_word and first[0].lower() not in _PARSED_WORDS else []


def _encoding(path: Path) -> str:
    from charset_normalizer import from_path

    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise DataError(f'"{path}" is not text in a known encoding. Save it as "CSV UTF-8".')
    return codecs.lookup(text.encoding).name


def _parsed(path: Path, **options: Any) -> pd.DataFrame:
    options |= {"na_values": EMPTY, "keep_default_na": False, "skip_blank_lines": False}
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
    frame = _under_header(body.mask(body.isin(EMPTY)), tops[sheet][top], top).infer_objects()
    frame, notes = with_decimal_commas(frame, "", path)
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
