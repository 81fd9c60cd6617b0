"""From the text in a file's cells to numbers, with the decimal mark that the file uses."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Integers
from dyadmelsm.errors import DataError, listing
from dyadmelsm.io.columns import folded

EMPTY = [
    *("", ".", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "#N/A", "#NULL!"),
    *("<no-response>", "<not-shown>"),  # SEMA3
]
_WHOLE = r"[-+]?\d+"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
_FRACTION = r"[-+]?\d*[{0}]\d+(?:[eE][-+]?\d+)?"
_NUMBER = r"(?i)[-+]?(?:(?:\d+[{0}]?\d*|[{0}]\d+)(?:e[-+]?\d+)?|inf|infinity)"
_COUPLE_AND_MEMBER = r"\d+[.,](?:0|[1-9]\d*)"


@dataclass(frozen=True)
class Origin:
    """What a file's layout tells of the commas in its cells."""

    separator: str = ""
    is_survey: bool = False  # then 1,3 may be two ticked boxes


@dataclass(frozen=True)
class _Cells:
    """A column's distinct filled texts, and which of them each row has."""

    values: pd.Series
    text: pd.Series
    codes: Integers

    @classmethod
    def of(cls, values: pd.Series) -> "_Cells":
        # A workbook's column may hold numbers and dates too, which stay as they are.
        written = values if values.dtype == "str" else values.where(values.map(type).isin([str]))
        codes, distinct = pd.factorize(written)
        text = pd.Series(distinct, dtype=str).str.strip()
        return cls(values, text[~text.isin(EMPTY)].str.replace("−", "-"), codes)

    @property
    def is_full(self) -> bool:
        return bool(np.isin(self.codes, self.text.index).all())

    def all_match(self, pattern: str) -> bool:
        return bool(self.text.str.fullmatch(pattern).all())

    def without_empty(self) -> pd.Series:
        return self.values.where((self.codes < 0) | np.isin(self.codes, self.text.index))

    def replaced(self, each: pd.Series) -> pd.Series:
        """The column with a new value for each distinct text."""
        rows = each.reindex(self.codes).set_axis(self.values.index)
        if self.values.dtype == "str":
            return rows
        return self.values.mask(self.codes >= 0, rows).infer_objects()


def with_numbers(
    frame: pd.DataFrame, decimal: str | None, origin: Origin, ids: Collection[Hashable]
) -> tuple[pd.DataFrame, list[str]]:
    """The table with numbers wherever all of a column's text is numbers, and notes.

    A column that stays text is refused, with its value and row, when it is used as numbers.
    """
    columns = {
        position: _Cells.of(values)
        for position, (_, values) in enumerate(frame.items())
        if values.dtype in ("str", "object")
    }
    named = {n for n in columns if folded(frame.columns[n]) in map(folded, ids)}
    as_written = [n for n, cells in columns.items() if _must_stay_text(cells, n in named)]
    measured = {n: cells for n, cells in columns.items() if n not in {*named, *as_written}}
    commas = []
    if decimal is None and (origin.separator == ";" or not origin.is_survey):
        commas = _with_decimal_commas(measured, origin.separator)

    frame = frame.copy(deep=False)
    for position, cells in columns.items():
        found = None
        if position not in as_written:
            found = _parsed(cells, decimal or ("," if position in commas else "."), bool(decimal))
        frame.isetitem(position, cells.without_empty() if found is None else cells.replaced(found))
    notes = []
    if commas:
        notes.append(f"Commas are read as decimal marks in {listing(frame.columns[commas])}.")
    if as_written:
        notes.append(f"Read as ids, digit for digit: {listing(frame.columns[as_written])}.")
    return frame, notes


def _must_stay_text(cells: _Cells, is_id: bool) -> bool:
    """Whether these are ids that would change as numbers, as 1.10 would to 1.1."""
    text = cells.text
    if cells.all_match(_WHOLE):
        # A column with gaps is of floats, which hold fewer digits.
        limit = 2.0**63 if cells.is_full else 2.0**53
        return bool((text.astype(float).abs() >= limit).any())
    if not cells.all_match(f"{_WHOLE}|{_FRACTION.format('.,')}"):
        return False
    # With more digits before the mark, it is a Unix time.
    padded = _matching(text, r"\d{1,8}[.,]\d*[1-9]0+")
    if is_id:
        return len(padded) > 0
    # Measurements to a fixed number of places have 2.50 but not 2.5, and often 2.05 or 2.00.
    return cells.all_match(_COUPLE_AND_MEMBER) and bool(padded.str.rstrip("0").isin(text).any())


def _parsed(cells: _Cells, decimal: str, may_be_grouped: bool) -> pd.Series | None:
    """The value of each distinct text, if all are numbers or all are true or false."""
    text = cells.text
    if len(text) and cells.all_match("(?i)true|false"):
        truth = text.str.lower() == "true"
        return truth if cells.is_full else truth.astype(float)
    if may_be_grouped:
        thousands = {".": ",", ",": "."}[decimal] + " \u00a0\u202f'"
        grouped = text.str.fullmatch(rf"{_GROUPED.format(thousands)}(?:[{decimal}]\d+)?")
        text = text.mask(grouped, text.str.replace(f"[{thousands}]", "", regex=True))
    if not text.str.fullmatch(_NUMBER.format(decimal)).all():
        return None
    if len(text) and text.str.fullmatch(_WHOLE).all():
        return text.astype(np.int64)
    return text.str.replace(decimal, ".").astype(float)


def _with_decimal_commas(columns: dict[int, _Cells], separator: str) -> list[int]:
    """The columns whose commas are decimal marks: all, if nothing in the file says otherwise."""
    # A whole number such as 7.0 says nothing of how the measurements are written.
    fractions = (_matching(cells.text, _FRACTION.format(".")) for cells in columns.values())
    points = [own for text in fractions if len(own := text[~text.str.endswith(".0")])]
    commas = {
        position: text
        for position, cells in columns.items()
        if cells.all_match(f"{_WHOLE}|{_FRACTION.format(',')}")
        and len(text := _matching(cells.text, _FRACTION.format(",")))
    }
    unclear = [text.iloc[0] for text in points if _may_be_thousands(text, ".")]
    has_points = len(unclear) < len(points)
    grouping = separator != ";" and all(_may_be_thousands(text, ",") for text in commas.values())
    # Beside decimal commas, an id such as 3.1 does not make an income of 1.200 a fraction.
    contradicted = bool(commas) and not grouping
    unsupported = not has_points and (bool(commas) or separator == ";")
    if unclear and (contradicted or unsupported):
        raise DataError(
            f'"{unclear[0]}" may have a decimal point or a mark for thousands. Say which with '
            'dm.read_table(path, decimal="." or ",") and pass the result.'
        )
    return [] if has_points or grouping else list(commas)


def _matching(text: pd.Series, pattern: str) -> pd.Series:
    return text[text.str.fullmatch(pattern)]


def _may_be_thousands(text: pd.Series, mark: str) -> bool:
    return bool(text.str.fullmatch(_GROUPED.format(mark)).all())
