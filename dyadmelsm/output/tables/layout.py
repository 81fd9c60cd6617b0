"""Fitting a table to a page: the widths of its columns, and parts where it is too wide."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from dyadmelsm.output.tables.record import Row, Sheet

# All widths are in ems. Upright pages hold the first at 8.5 points, and turned ones the second at 8.
UPRIGHT, TURNED = 53.0, 81.0
GAP = 0.7
_LABELS_AT_MOST, _TEXT_AT_MOST, _LABELS_AT_LEAST = 26.0, 16.0, 11.0
INDENT = 0.8
# A note is as wide as its table.
_NARROWEST = 32.0


def width_of(text: str) -> float:
    """On the wide side, for Times and Latin Modern."""
    return sum(
        0.32
        if c in " .,:;[]()ilftj|'"
        else 1.05
        if c in "MW"
        else 0.8
        if c.isupper() or c in "mw−×<>%"
        else 1.0
        if c > "\u2e7f" or c in "∞—"
        else 0.53
        for c in text
    )


@dataclass(frozen=True)
class Page:
    """A table or a part of one, with the width of its labels and of each column, gaps included."""

    sheet: Sheet
    labels: float
    columns: list[float]
    continued: bool

    @property
    def width(self) -> float:
        return self.labels + sum(self.columns)

    @property
    def turned(self) -> bool:
        return self.width > UPRIGHT + 1e-9


def pages(sheet: Sheet) -> Iterator[Page]:
    widths = _column_widths(sheet)
    rows = [row for row in (*sheet.head, *sheet.body) if row.cells]
    wanted = min(max(width_of(row.label) for row in rows) + INDENT + GAP, _LABELS_AT_MOST)
    # Labels may wrap to two lines before the page is turned.
    least = min(wanted, max(_LABELS_AT_LEAST, 0.6 * wanted))
    for start, stop in pairwise(_cuts(sheet, widths, TURNED - least)):
        own = widths[start:stop]
        room = (UPRIGHT if least + sum(own) <= UPRIGHT else TURNED) - sum(own)
        part = replace(
            sheet,
            head=[_part(row, start, stop) for row in sheet.head],
            body=[_part(row, start, stop) for row in sheet.body],
            notes=sheet.notes if stop == sheet.size else (),
        )
        yield Page(part, max(least, min(wanted, room), _NARROWEST - sum(own)), own, start > 0)


def _column_widths(sheet: Sheet, stacked: bool = False) -> list[float]:
    widths = [0.0] * sheet.size
    for row in (*sheet.head, *sheet.body):
        for column, cell in row.placed():
            if cell.span == 1:
                lines = cell.text.split() if stacked and len(cell.numbers) == 2 else [cell.text]
                width = max(map(width_of, lines)) * (1.15 if cell.bold else 1)
                widths[column] = max(widths[column], min(width, _TEXT_AT_MOST))
    return [width + GAP for width in widths]


def _cuts(sheet: Sheet, widths: list[float], room: float) -> list[int]:
    """Parts end where a spanning heading does."""
    cuts = [0]
    for column, cell in sheet.head[0].placed():
        if column and sum(widths[cuts[-1] : column + cell.span]) > room:
            cuts.append(column)
    return [*cuts, sheet.size]


def _part(row: Row, start: int, stop: int) -> Row:
    spans = ((cell, min(at + cell.span, stop) - max(at, start)) for at, cell in row.placed())
    return Row(row.label, [replace(cell, span=span) for cell, span in spans if span > 0])


def whole_width(sheet: Sheet, stacked: bool = False) -> float:
    """Of the table in one piece, with its labels wrapped, and maybe its intervals too."""
    return _LABELS_AT_LEAST + sum(_column_widths(sheet, stacked))
