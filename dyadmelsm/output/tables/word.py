"""Tables and figures as a Word document, with rules and notes as the APA has them."""

import io
from collections.abc import Sequence
from typing import Any, BinaryIO

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from dyadmelsm.output.tables.layout import GAP, INDENT, Page, pages
from dyadmelsm.output.tables.pictures import Part, Picture, numbered
from dyadmelsm.output.tables.record import Cell, Row

_SHORT, _LONG, _MARGIN = Inches(8.5), Inches(11), Inches(1)
_LARGEST_TYPE, _NOTE_TYPE = 11, 10
_TWIPS = 20
_CAPTION, _LEAST_SHARE = Inches(0.9), 0.8


def write_word(parts: Sequence[Part], file: BinaryIO) -> None:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Times New Roman", Pt(11)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1.5)
    normal.paragraph_format.line_spacing = 1
    listed = [
        (number, page)
        for number, part in numbered(parts)
        for page in ([part] if isinstance(part, Picture) else pages(part))
    ]
    for position, (number, page) in enumerate(listed):
        section = document.add_section() if position else document.sections[0]
        turned = _is_wide(page) if isinstance(page, Picture) else page.turned
        section.orientation = WD_ORIENT.LANDSCAPE if turned else WD_ORIENT.PORTRAIT
        width, section.page_height = (_LONG, _SHORT) if turned else (_SHORT, _LONG)
        section.page_width, section.left_margin, section.right_margin = width, _MARGIN, _MARGIN
        if isinstance(page, Picture):
            _add_picture(document, number, page, _room(turned))
        else:
            _add_page(document, number, page, (width - 2 * _MARGIN) / Pt(1))
    document.save(file)


def _add_caption(document: Any, name: str, title: str) -> None:
    document.add_paragraph().add_run(name).bold = True
    paragraph = document.add_paragraph()
    paragraph.add_run(title).italic = True
    paragraph.paragraph_format.space_after = Pt(8)


def _room(turned: bool) -> tuple[float, float]:
    """For a figure, in inches."""
    width, height = (_LONG, _SHORT) if turned else (_SHORT, _LONG)
    return (width - 2 * _MARGIN) / Inches(1), (height - 2 * _MARGIN - _CAPTION) / Inches(1)


def _is_wide(picture: Picture) -> bool:
    """Whether an upright page would shrink its type much more than a turned one."""
    return picture.inches(*_room(False))[0] < _LEAST_SHARE * picture.inches(*_room(True))[0]


def _add_picture(document: Any, number: int, picture: Picture, room: tuple[float, float]) -> None:
    _add_caption(document, f"Figure {number}", picture.title)
    size = picture.inches(*room)
    shape = document.add_picture(io.BytesIO(picture.content()), *map(Inches, size))
    shape._inline.docPr.set("descr", picture.title)  # for screen readers


def _add_page(document: Any, number: int, page: Page, room: float) -> None:
    """`room` is the width of the text in points, which the table fills."""
    sheet = page.sheet
    _add_caption(document, f"Table {number}{' (continued)' if page.continued else ''}", sheet.title)
    if sheet.warning:
        document.add_paragraph().add_run(sheet.warning).bold = True
    _add_table(document, page, room)
    note = document.add_paragraph(style=_style(document, _NOTE_TYPE))
    note.paragraph_format.space_before = Pt(6)
    if sheet.note:
        note.add_run("Note. ").italic = True
        note.add_run(sheet.note)


def _style(document: Any, size: float) -> Any:
    """A style, unlike a run's font, also sets the height of an empty cell."""
    name = f"Table text {size:g}"
    if name not in document.styles:
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = document.styles["Normal"], Pt(size)
    return document.styles[name]


def _add_table(document: Any, page: Page, room: float) -> None:
    sheet, em = page.sheet, room / page.width
    size = min(_LARGEST_TYPE, int(2 * em) / 2)
    style = _style(document, size).style_id
    table = document.add_table(0, sheet.size + 1)
    table.autofit = False
    for column, width in zip(table.columns, [page.labels, *page.columns], strict=True):
        column.width = Pt(width * em)
    margins = _element("tblCellMar")
    gap = round(_TWIPS * size * GAP / 2)
    margins.extend(_element(side, w=gap, type="dxa") for side in ("left", "right"))
    table._tbl.tblPr.find(qn("w:tblLook")).addprevious(margins)
    for n, row in enumerate(sheet.head):
        cells = _add_row(table, row, style, heading=True)
        for position, cell in enumerate(cells):
            under = position > 0 or row is sheet.head[-1]
            _rule(cell, (["top"] if n == 0 else []) + (["bottom"] if under else []))
    for row in sheet.body:
        cells = _add_row(table, row, style)
        if row.cells and sheet.has_sections:
            cells[0].paragraphs[0].paragraph_format.left_indent = Pt(INDENT * size)
    for cell in cells:
        _rule(cell, ["bottom"])


def _add_row(table: Any, row: Row, style: str, heading: bool = False) -> list[Any]:
    added = table.add_row()
    # A heading is repeated on each page, and no row is parted by one.
    added._tr.get_or_add_trPr().extend(
        map(_element, ["cantSplit", *(["tblHeader"] if heading else [])])
    )
    grid = added.cells
    for place in grid:
        place.paragraphs[0]._p.style = style
    if not row.cells:
        whole = grid[0].merge(grid[-1])
        whole.paragraphs[0].add_run(row.label).italic = True
        whole.paragraphs[0].paragraph_format.keep_with_next = True
        return [whole]
    grid[0].paragraphs[0].add_run(row.label)
    return [grid[0], *(_fill(grid[at + 1 : at + 1 + c.span], c) for at, c in row.placed())]


def _fill(places: Sequence[Any], cell: Cell) -> Any:
    wide = len(places) > 1
    place = places[0].merge(places[-1]) if wide else places[0]
    paragraph = place.paragraphs[0]
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if wide else WD_ALIGN_PARAGRAPH.RIGHT
    if cell.left:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT
    paragraph.add_run(cell.text).bold = cell.bold or None
    return place


def _rule(cell: Any, sides: Sequence[str]) -> None:
    borders = _element("tcBorders")
    borders.extend(_element(side, val="single", sz=6, color="000000") for side in sides)
    cell._tc.get_or_add_tcPr().append(borders)


def _element(name: str, **attributes: object) -> Any:
    """python-docx has no words for rules, cell margins or repeated headings."""
    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): str(x) for key, x in attributes.items()})
