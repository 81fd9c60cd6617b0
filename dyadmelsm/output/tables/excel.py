"""Tables as a workbook. Numbers are unrounded, and text is never a formula."""

import io
import re
from collections.abc import Sequence
from itertools import accumulate
from math import ceil, isfinite
from typing import Any, BinaryIO

from openpyxl import Workbook
from openpyxl.drawing.image import Image
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter

from dyadmelsm.output.tables.pictures import Part, Picture, numbered
from dyadmelsm.output.tables.record import Cell, Number, Row, Sheet, one_line

_RULE = Side("thin")
_LEFT, _CENTRE, _RIGHT = map(Alignment, ("left", "center", "right"))
_NUMBER_WIDTH, _WIDEST = 10, 70


def write_excel(parts: Sequence[Part], file: BinaryIO) -> None:
    book = Workbook()
    book.remove(book.active)
    book.properties.creator = None
    for number, part in numbered(parts):
        if isinstance(part, Picture):
            _add_picture(book.create_sheet(f"Figure {number}"), number, part)
        else:
            _Worksheet(book.create_sheet(_tab(number, part)), part).write(number)
    book.save(file)


def _add_picture(page: Any, number: int, picture: Picture) -> None:
    page["A1"], page["A1"].font = f"Figure {number}. {picture.title}", _usual(Font(bold=True))
    image = Image(io.BytesIO(picture.content()))
    image.width, image.height = picture.pixels
    page.add_image(image, "A3")
    page.sheet_properties.pageSetUpPr.fitToPage = True


def _tab(number: int, sheet: Sheet) -> str:
    """Excel takes 31 characters, and refuses some that an outcome's name may hold."""
    name = " ".join(re.sub(r"[\\/*?:\[\]']", " ", one_line(sheet.name)).split())
    return f"{number} {name or 'Table'}"[:31].strip()


class _Worksheet:
    """A column of intervals becomes two, one for each end."""

    def __init__(self, page: Any, sheet: Sheet) -> None:
        self.page, self.sheet, self.line = page, sheet, 0
        sizes, lengths = [1] * sheet.size, [_NUMBER_WIDTH] * sheet.size
        for column, cell in (x for row in (*sheet.head, *sheet.body) for x in row.placed()):
            sizes[column] = max(sizes[column], len(cell.numbers))
            if cell.span == 1 and len(cell.numbers) < 2:
                lengths[column] = max(lengths[column], len(cell.text) + 2)
        self.starts = list(accumulate(sizes, initial=2))
        labels = max(len(row.label) for row in (*sheet.head, *sheet.body)) + 4
        widths = [labels, *(w for w, n in zip(lengths, sizes, strict=True) for _ in range(n))]
        self.widths = [min(width, _WIDEST) for width in widths]

    def write(self, number: int) -> None:
        sheet, page = self.sheet, self.page
        for column, width in enumerate(self.widths, 1):
            page.column_dimensions[get_column_letter(column)].width = width
        self._paragraph(f"Table {number}. {sheet.title}", Font(bold=True))
        self._paragraph(sheet.warning, Font(bold=True, color="C00000"))
        self._rule()
        for row in sheet.head:
            self._row(row, heading=True)
        self._rule()
        page.freeze_panes = f"A{self.line + 1}"
        for row in sheet.body:
            self._row(row)
        self._rule()
        self._paragraph(f"Note. {sheet.note}" if sheet.note else "", Font())
        page.sheet_properties.pageSetUpPr.fitToPage = True
        page.page_setup.fitToHeight = 0
        page.page_setup.orientation = "landscape" if sum(self.widths) > 100 else "portrait"

    def _text(self, first: int, last: int, text: str) -> Any:
        place = self.page.cell(self.line, first, text or None)
        if text:
            # The prefix keeps it text when the cell is edited, too.
            place.data_type, place.quotePrefix = "s", text[0] in "=+-@"
        if last > first:
            self.page.merge_cells(None, self.line, first, self.line, last)
        return place

    def _paragraph(self, text: str, font: Font) -> None:
        if text:
            self.line += 1
            place = self._text(1, len(self.widths), text)
            place.font, place.alignment = _usual(font), Alignment(wrap_text=True, vertical="top")
            lines = ceil(1.1 * len(text) / sum(self.widths))
            self.page.row_dimensions[self.line].height = 15 * lines + 3

    def _rule(self) -> None:
        for column in range(1, len(self.widths) + 1):
            self.page.cell(self.line, column).border = Border(bottom=_RULE)

    def _row(self, row: Row, heading: bool = False) -> None:
        self.line += 1
        label, inside = self._text(1, 1, row.label), bool(row.cells) and not heading
        label.font = _usual(Font(italic=not row.cells))
        label.alignment = Alignment("left", indent=int(inside and self.sheet.has_sections))
        for column, cell in row.placed():
            self._cell(cell, self.starts[column], self.starts[column + cell.span] - 1)

    def _cell(self, cell: Cell, first: int, last: int) -> None:
        if len(cell.numbers) == 2:
            lower, upper = cell.numbers
            self._number(self._text(first, first, ""), lower, "[", ",").alignment = _RIGHT
            self._number(self._text(last, last, ""), upper, " ", "]").alignment = _LEFT
            return
        place = self._text(first, last, "" if cell.numbers else cell.text)
        for number in cell.numbers:
            self._number(place, number, "", cell.text.removeprefix(number.text))
        place.font = _usual(Font(bold=cell.bold))
        place.alignment = _CENTRE if last > first else _LEFT if cell.left else _RIGHT

    def _number(self, place: Any, number: Number, before: str, after: str) -> Any:
        """Brackets and marks are part of the format, so that the cell holds a number."""
        place.value = number.value if isfinite(number.value) else number.text
        digits = "0.00E+00" if number.decimals is None else f"{0:.{number.decimals}f}"
        before, after = ((f'"{text}"' if text else "") for text in (before, after))
        place.number_format = f"{before}{digits}{after};{before}-{digits}{after}"
        if number.text == "< .001":
            place.number_format = '[<0.001]"< .001";0.000'
        return place


def _usual(font: Font) -> Font:
    return font + Font(name="Calibri", size=11)
