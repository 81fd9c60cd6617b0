"""Tables for a terminal, and as Markdown."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dyadmelsm.display.sections import printable, wrapped
from dyadmelsm.output.tables.layout import pages
from dyadmelsm.output.tables.pictures import Part, Picture, numbered
from dyadmelsm.output.tables.record import POWER, Cell, Row, Sheet, exponent

_GAP = "  "
_MARKUP = re.compile(r"[\\`*_\[\]<>|&$~#^@]")
# Our own signs that cp1252 lacks. Windows writes redirected output and text files in it.
_SPELLED = {
    "−": "-",
    "∞": "inf",
    "χ²": "chi²",
    "Δelpd": "elpd_diff",
    "of Δ": "of diff",
    "/ α": "/ alpha",
    "ω within": "omega within",
    "ω between": "omega between",
    "√α": "sqrt(alpha)",
    "Dispersion (α)": "Dispersion (alpha)",
    "Shape (α)": "Shape (alpha)",
    "freedom (ν)": "freedom (nu)",
}
_GREEK, _ALONE = (
    {"α": "alpha", "ω": "omega"},
    re.compile(r"^[\u03b1\u03c9]$|[\u03b1\u03c9](?= is [CM])"),
)


def as_text(parts: Sequence[Part]) -> str:
    return "\n\n".join("\n".join(_part_lines(*each)) for each in numbered(parts))


def _part_lines(number: int, part: Part) -> list[str]:
    if isinstance(part, Picture):
        return wrapped([spelled(f"Figure {number}. {part.title}"), "(A saved file shows it.)"])
    lines = wrapped(map(spelled, filter(None, [f"Table {number}. {part.title}", part.warning])))
    lines += [line for page in pages(part) for line in _text_lines(page.sheet)]
    note = spelled(part.note).replace("Bold marks", "An asterisk marks")
    return lines + wrapped([f"Note. {note}"] if note else [])


def spelled(text: str) -> str:
    text = POWER.sub(lambda power: f"^{exponent(power)}", text)
    for sign, letters in _SPELLED.items():
        text = text.replace(sign, letters)
    return printable(_ALONE.sub(lambda sign: _GREEK[sign[0]], text))


def _spelled_row(row: Row) -> Row:
    return Row(spelled(row.label), [replace(cell, text=spelled(cell.text)) for cell in row.cells])


def _starred(cell: Cell) -> str:
    return cell.text + ("*" if cell.bold and cell.numbers else " ")


def _text_lines(sheet: Sheet) -> list[str]:
    head, body = list(map(_spelled_row, sheet.head)), list(map(_spelled_row, sheet.body))
    rows, widths = [row for row in (*head, *body) if row.cells], [0] * sheet.size
    indent = _GAP * sheet.has_sections
    labels = max(len(indent + row.label) for row in rows)

    def room(column: int, cell: Cell) -> int:
        return sum(widths[column : column + cell.span]) + cell.span - 1

    for column, cell in sorted((x for row in rows for x in row.placed()), key=lambda x: x[1].span):
        widths[column] += max(0, len(_starred(cell)) - room(column, cell))

    def line(row: Row, lead: str) -> str:
        cells = (
            f"{_starred(cell):{'^' if cell.span > 1 else '<' if cell.left else '>'}{room(column, cell)}}"
            for column, cell in row.placed()
        )
        return f"{lead + row.label:{labels}}{_GAP}{' '.join(cells)}".rstrip()

    rule = "-" * (labels + len(_GAP) + sum(widths) + sheet.size - 2)
    body_lines = [line(row, indent if row.cells else "") for row in body]
    return [rule, *(line(row, "") for row in head), rule, *body_lines, rule]


def as_markdown(parts: Sequence[Part], figure_files: Sequence[str]) -> str:
    blocks = []
    for number, sheet in numbered(parts):
        if isinstance(sheet, Picture):
            title = _escaped(sheet.title)
            blocks += [f"**Figure {number}.** {title}", f"![{title}]({figure_files[number - 1]})"]
            continue
        blocks += [f"**Table {number}.** {_escaped(sheet.title)}", _strong(sheet.warning)]
        blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in _markdown_rows(sheet)))
        blocks.append(f"*Note.* {_escaped(sheet.note)}" if sheet.note else "")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text.strip())


def _strong(text: str) -> str:
    return f"**{_escaped(text)}**" if text else ""


def _markdown_rows(sheet: Sheet) -> Iterator[list[str]]:
    """Markdown has no spanning cells, so each column's heading names its block."""
    levels = [[cell.text for cell in row.cells for _ in range(cell.span)] for row in sheet.head]
    headings = (": ".join(filter(None, texts)) for texts in zip(*levels, strict=True))
    yield [_escaped(text) for text in (sheet.head[-1].label, *headings)]
    yield [":--", *(":--" if cell.left else "--:" for cell in sheet.head[-1].cells)]
    for row in sheet.body:
        cells = [""] * sheet.size
        for column, cell in row.placed():
            plain = cell.text if cell.numbers else _escaped(cell.text)
            cells[column] = _strong(cell.text) if cell.bold else plain
        yield [_escaped(row.label) if row.cells else _strong(row.label), *cells]
