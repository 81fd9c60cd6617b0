"""A table as every writer takes it, and its numbers as text that never seems to be zero."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import floor, isfinite, isnan, log10, nan
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")

MINUS = "−"
EXPONENT, RAISED = "-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
POWER = re.compile(f"(?:(?<=×10)|(?={RAISED[0]}))([{RAISED}]+)")
DIGITS, MOST_DECIMALS = 2, 6
_MOST_DF, _NUMERICAL_ERROR = 99999, 1e-3
_TINY, _LARGEST = 1e-3, 1e12


def exponent(power: re.Match[str]) -> str:
    """Of a `POWER`, for what cannot print raised digits."""
    return power[1].translate(str.maketrans(RAISED, EXPONENT))


def one_line(text: object) -> str:
    """Without line breaks and control characters, which Word and Excel refuse."""
    return _CONTROLS.sub(" ", str(text))


@dataclass(frozen=True)
class Number:
    """An unrounded value and how it is shown. Without `decimals` that is in scientific notation."""

    value: float
    text: str
    decimals: int | None


@dataclass(frozen=True)
class Cell:
    """Text, and the one number or the two ends of an interval that it stands for."""

    text: str = ""
    numbers: tuple[Number, ...] = ()
    bold: bool = False
    span: int = 1
    left: bool = False  # words are set flush left, and numbers flush right

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", one_line(self.text))


@dataclass(frozen=True)
class Row:
    """A label and its cells. Without cells it is the heading of a section."""

    label: str
    cells: Sequence[Cell] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", one_line(self.label))

    def placed(self) -> Iterator[tuple[int, Cell]]:
        """Each cell with its first column, counted from the one after the labels."""
        column = 0
        for cell in self.cells:
            yield column, cell
            column += cell.span


@dataclass(frozen=True)
class Sheet:
    """One table. The last row of `head` names each column, and any above it span several."""

    name: str
    title: str
    head: Sequence[Row]
    body: Sequence[Row]
    notes: Sequence[str] = ()
    warning: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", one_line(self.title))
        object.__setattr__(self, "warning", one_line(self.warning))

    @property
    def size(self) -> int:
        """The columns beside the labels."""
        return len(self.head[-1].cells)

    @property
    def note(self) -> str:
        return one_line(" ".join(dict.fromkeys(filter(None, self.notes))))

    @property
    def has_sections(self) -> bool:
        return any(not row.cells for row in self.body)


def _first_digit(value: float) -> int:
    """The decimal place of the first significant digit."""
    return -floor(log10(abs(value)))


def decimals_for(digits: int, errors: Iterable[float]) -> int:
    """At least `digits`, and enough to show a digit of each standard error."""
    needed = [_first_digit(error) for error in errors if isfinite(error) and error > 0]
    return max([digits, *needed])


def rounded(value: float, decimals: int, null: float = 0.0) -> Number:
    if not isfinite(value):
        return Number(value, "∞" if value > 0 else f"{MINUS}∞", 2)
    if decimals > MOST_DECIMALS and 0 < abs(value) < _TINY:
        return _scientific(value)
    for places in range(min(decimals, MOST_DECIMALS), MOST_DECIMALS + 1):
        shown = round(value, places)
        if abs(value) < _LARGEST and (shown == value or shown not in (0, null)):
            return Number(value, f"{value:z.{places}f}".replace("-", MINUS), places)
    if null and round(value, MOST_DECIMALS) == null:
        places = _first_digit(value - null)
        return Number(value, f"{value:.{places}f}", places)
    return _scientific(value)


def as_power(exponential: str) -> str:
    """From -7.2e-04."""
    digits, place = exponential.split("e")
    raised = str(int(place)).translate(str.maketrans(EXPONENT, RAISED))
    return f"{digits.replace('-', MINUS)}×10{raised}"


def _scientific(value: float) -> Number:
    return Number(value, as_power(f"{value:.2e}"), None)


def number_cell(
    value: float, decimals: int, null: float = 0.0, bold: bool = False, span: int = 1
) -> Cell:
    if isnan(value):
        return Cell(span=span)
    number = rounded(float(value), decimals, null)
    return Cell(number.text, (number,), bold, span)


def interval_cell(lower: float, upper: float, decimals: int, null: float = 0.0) -> Cell:
    if isnan(lower) or isnan(upper):
        return Cell()
    ends = tuple(rounded(float(end), decimals, null) for end in (lower, upper))
    return Cell(f"[{ends[0].text}, {ends[1].text}]", ends)


def correlation_cell(value: float, digits: int = DIGITS, bold: bool = False) -> Cell:
    """As journals print a matrix: without the leading zero, and all to the same place."""
    if isnan(value):
        return Cell()
    text = re.sub(r"^(-?)0\.", r"\1.", f"{value:z.{digits}f}").replace("-", MINUS)
    return Cell(text, (Number(float(value), text, digits),), bold)


def in_figure(row: Mapping[str, Any], gap: str | None = None) -> str:
    """An estimate as its table has it; with `gap`, followed by that and by any interval."""
    decimals = decimals_for(DIGITS, [row.get("std_error", nan)])
    texts = [number_cell(row["estimate"], decimals).text or "n/a"]
    if gap is not None:
        texts.append(interval_cell(row["lower"], row["upper"], decimals).text)
    return (gap or "").join(filter(None, texts))


def df_cell(df: float) -> Cell:
    if isfinite(df) and df > _MOST_DF:  # as pooled fits can have
        return Cell(text := f"> {_MOST_DF}", (Number(float(df), text, 0),))
    if isfinite(df) and abs(df - round(df)) > _NUMERICAL_ERROR:
        return number_cell(df, 1)
    return number_cell(df, 0)


def p_cell(p: float) -> Cell:
    if isnan(p):
        return Cell()
    text = "< .001" if p < 0.001 else "> .999" if p > 0.999 else f"{p:.3f}".removeprefix("0")
    return Cell(text, (Number(float(p), text, None if p < 0.001 else 3),))
