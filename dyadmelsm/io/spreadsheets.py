"""Tables that people lay out by hand or export from a survey: delimited text and workbooks."""

import csv
import re
from collections.abc import Collection, Hashable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from dyadmelsm.errors import DataError, listing, suggestion
from dyadmelsm.io.cells import EMPTY, Origin
from dyadmelsm.io.columns import folded, trimmed

type Rows = Sequence[Sequence[str]]
type Sheet = tuple[pd.DataFrame, list[str], Origin]  # with notes on how it was read

_SEPARATORS = [",", ";", "\t", "|", " "]
_SAMPLE_ROWS = 500
_SNIFFED_LINES = 50
_NUMBER_OR_DATE = re.compile(r"\s*[-+−]?[.,]?\d[-+\d.,:/eETZ\s]*")
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
_QUOTE_REMEDY = 'Remove the quote, or put quotes around the whole value and write it as "".'


def read_delimited(path: Path, most: int) -> Sheet:
    """The table, all of it as text."""
    encoding = _encoding(path)
    with path.open(encoding=encoding) as file:
        lines = [line.replace("\0", "") for line in islice(file, _SAMPLE_ROWS)]
    separator = _separator(lines)
    # R's write.table is what separates by spaces, and it writes a quote in a text as \".
    escape = "\\" if separator == " " else None
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, escapechar=escape))
    top = _header_row(rows, path)
    try:
        grid = pd.read_csv(
            path,
            sep=separator,
            encoding=encoding,
            names=range(max(map(len, rows))),
            nrows=most + _SAMPLE_ROWS,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            escapechar=escape,
        )
    except pd.errors.ParserError as error:
        if opened := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            row = int(opened[1]) + 1
            raise DataError(
                f"Row {row} opens a quote that is never closed. {_QUOTE_REMEDY}"
            ) from error
        raise
    body = _numbered(grid).iloc[top + 1 :].fillna("")
    if body.empty:
        raise DataError(f'"{path}" has no rows under its column names. Check the file.')
    _refuse_stray_quotes(body, separator)
    names, notes = rows[top], _title_note(rows, top)
    is_quoted = all(line.startswith('"') for line in lines[top : top + 2])
    if _has_row_names(body, rows[top:], separator, is_quoted):
        body = body.iloc[:, 1:]
        notes.append("Each row begins with a row name, as R writes them; these are left out.")
    if separator == " ":
        _refuse_short_rows(path, encoding, top)
    frame, on_labels = _under_header(body.mask(body == ""), names)
    return frame, notes + on_labels, Origin(separator, is_survey=bool(on_labels))


def _encoding(path: Path) -> str:
    from charset_normalizer import from_path

    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise DataError(f'"{path}" is not text in a known encoding. Save it as "CSV UTF-8".')
    return "utf-8-sig" if text.encoding == "utf_8" else text.encoding


def _separator(lines: Sequence[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect("".join(lines[:_SNIFFED_LINES]), _SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _has_row_names(body: pd.DataFrame, rows: Rows, separator: str, is_quoted: bool) -> bool:
    """As in R: every row has one value more than there are names, and the first never repeats."""
    names, *others = rows
    if {len(row) for row in others if row} != {len(names) + 1}:
        return False
    first = body[0][body[0] != ""]
    if not first.is_unique:
        return False
    has_last = (body[len(names)] != "").any()
    if is_quoted and not has_last:
        raise DataError(
            "Each row either begins with a row name or ends with a separator too many. Write the "
            "file without row names (row.names = FALSE in R), or end the first row alike."
        )
    # Without R's quotes, the extra value may come from a decimal comma.
    return is_quoted or (separator != "," and has_last and first.str.isdigit().all())


def _refuse_short_rows(path: Path, encoding: str, top: int) -> None:
    """Between spaces an empty value leaves no trace, and the next would take its column."""
    with path.open(encoding=encoding, newline="") as file:
        lines = (line.strip() + "\n" for line in file)
        rows = csv.reader(lines, delimiter=" ", skipinitialspace=True, escapechar="\\")
        counts = pd.Series(dict(enumerate(map(len, rows), start=1))).iloc[top:]
    short = counts.iloc[1:].between(1, counts.max() - 1)
    if short.any():
        raise DataError(
            f"Row {short.idxmax()} has fewer values than others. Where spaces separate the values, "
            "write NA for a missing one, and put quotes around one that holds a space."
        )


def _has_line_break(cells: pd.Series) -> pd.Series:
    # Two plain searches take a third of the time of one regular expression.
    return cells.str.contains("\n", regex=False) | cells.str.contains("\r", regex=False)


def _refuse_stray_quotes(body: pd.DataFrame, separator: str) -> None:
    """A text may have several lines, but not a row's worth of separators and numbers."""
    broken = pd.concat([cells[_has_line_break(cells)] for _, cells in body.items()])
    n_numeric = len(_numeric_columns(body))
    for number, text in broken.sort_index().items():
        values = re.split(f"[\r\n{separator}]", text)
        numbers = sum(bool(_NUMBER_OR_DATE.fullmatch(value)) for value in values)
        if 3 * text.count(separator) >= 2 * (body.shape[1] - 1) and 2 * numbers > n_numeric:
            raise DataError(
                f"Row {number} opens a quote that only a later row closes, so that the rows "
                f"between them would be read as one value. {_QUOTE_REMEDY}"
            )


def read_workbook(path: Path, most: int, sheet: str | None, wanted: Collection[Hashable]) -> Sheet:
    """The sheet asked for, or else the only one that holds the `wanted` column names."""
    # "NA" is missing only below the header, where it may well name negative affect.
    options = {"na_values": [""], "keep_default_na": False, "dtype": object}
    book = pd.read_excel(
        path, None, header=None, nrows=most + _SAMPLE_ROWS, engine="calamine", **options
    )
    tops = {name: _first_rows(grid) for name, grid in book.items() if not grid.empty}
    if sheet is None:
        sheet = _only_sheet(tops, wanted, path)
    if sheet not in tops:
        raise DataError(f'"{path}" has no filled sheet "{sheet}". {suggestion(sheet, tops)}')
    top = _header_row(tops[sheet], path)
    frame, on_labels = _under_header(_numbered(book[sheet]).iloc[top + 1 :], tops[sheet][top])
    notes = [f'Read sheet "{sheet}".'] if len(tops) > 1 else []
    frame = frame.mask(frame.isin(EMPTY)).infer_objects()
    return (
        frame,
        notes + _title_note(tops[sheet], top) + on_labels,
        Origin(is_survey=bool(on_labels)),
    )


def _only_sheet(tops: dict[str, Rows], wanted: Collection[Hashable], path: Path) -> str:
    if not tops:
        raise DataError(f'"{path}" is empty. Check the file.')
    names = set(map(folded, wanted))
    fitting = [
        sheet
        for sheet, rows in tops.items()
        if len(tops) == 1 or any(names <= set(map(folded, row)) for row in rows)
    ]
    if len(fitting) != 1:
        raise DataError(
            f'"{path}" has the sheets {listing(tops)}. Choose one with '
            "dm.read_table(path, sheet=...) and pass the result."
        )
    return fitting[0]


def _numbered(grid: pd.DataFrame) -> pd.DataFrame:
    """With each row named by its number in the file."""
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1))


def _first_rows(grid: pd.DataFrame) -> Rows:
    return grid.head(_SAMPLE_ROWS).astype(object).fillna("").map(str).to_numpy().tolist()


def _header_row(rows: Rows, path: Path) -> int:
    """The first row that is about as full as any: titles and remarks fill a cell or two."""
    filled = [[cell for cell in row if cell.strip()] for row in rows]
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


def _title_note(rows: Rows, top: int) -> list[str]:
    if any(cell.strip() for row in rows[:top] for cell in row):
        return [f"The column names are in row {top + 1}; what stands above is left out."]
    return []


def _under_header(body: pd.DataFrame, header: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    beyond = body.iloc[:, len(header) :].dropna(how="all")
    if beyond.size:
        raise DataError(
            f"Row {beyond.index[0]} has more values than the {len(header)} column names. Name "
            "every column, and put quotes around values that hold the separator."
        )
    notes = []
    if count := label_rows(body):
        numbers = listing(body.index[:count])
        notes.append(f"Left out as the columns' labels, not answers: row {numbers}.")
        body = body.iloc[count:]
    names = [trimmed(name) for name in header]
    kept = [n for n, name in enumerate(names) if name or body.iloc[:, n].notna().any()]
    frame = body.iloc[:, kept].set_axis([names[n] or f"column_{n + 1}" for n in kept], axis=1)
    return frame, notes


def label_rows(body: pd.DataFrame) -> int:
    """How many rows under the names hold the questions or their units, as Qualtrics writes them."""
    rows = _first_rows(body)
    for position, row in enumerate(rows[:2]):
        if any(_IMPORT_ID.match(cell) for cell in row):
            return position + 1
    if len(rows) < 2:
        return 0
    labels = {n: cell for n, cell in enumerate(rows[0]) if cell.strip() not in EMPTY}
    if any(_NUMBER_OR_DATE.fullmatch(cell) for cell in labels.values()):
        return 0
    # A person's row would share an id, a role or a word for a skipped question with other rows.
    recurs = any(row[n] == cell for row in rows[1:] for n, cell in labels.items())
    above_numbers = labels.keys() & _numeric_columns(body.iloc[1:])
    return int(len(above_numbers) >= 2 and not recurs)


def _numeric_columns(body: pd.DataFrame) -> list[int]:
    """The positions of the columns that hold numbers or dates in most of the first rows."""
    return [
        position
        for position, cells in enumerate(zip(*_first_rows(body), strict=True))
        if 2 * sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in cells) > len(cells)
    ]
