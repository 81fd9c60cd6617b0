"""Rows of text in aligned columns, for a terminal and for Jupyter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from dyadmelsm.display.sections import printable

INDENT = "  "
_BETWEEN_BLOCKS = 3


@dataclass(frozen=True)
class Line:
    """A label, and blocks of cells. In a line of `spanners` each block is one title."""

    label: str
    blocks: Sequence[Sequence[str]]
    is_head: bool = False
    spanners: bool = False


@dataclass(frozen=True)
class Widths:
    """Those of the labels and of each column of a block. Grids that share them line up."""

    label: int
    columns: Sequence[int]
    gap: int

    @classmethod
    def of(cls, lines: Sequence[Line], gap: int) -> "Widths":
        blocks = [block for line in lines if not line.spanners for block in line.blocks]
        columns = [max(map(len, column)) for column in zip(*blocks, strict=True)]
        return cls(max(len(printable(line.label)) for line in lines), columns, gap)

    @property
    def block(self) -> int:
        return sum(self.columns) + self.gap * (len(self.columns) - 1)

    def total(self, blocks: int) -> int:
        return len(INDENT) + self.label + blocks * (_BETWEEN_BLOCKS + self.block)


@dataclass(frozen=True, repr=False)
class Grid:
    lines: Sequence[Line]
    widths: Widths

    def __repr__(self) -> str:
        return "\n".join(text.rstrip() for line in self.lines for text in self._texts(line))

    def _texts(self, line: Line) -> Iterator[str]:
        """A label that is too long stands above its numbers."""
        widths, label = self.widths, printable(line.label)
        if len(label) > widths.label:
            yield INDENT + label
            label = ""
        if line.spanners:
            blocks = [f" {printable(x)} ".center(widths.block, "-") for (x,) in line.blocks]
        else:
            gap = " " * widths.gap
            blocks = [gap.join(map(str.rjust, block, widths.columns)) for block in line.blocks]
        yield (" " * _BETWEEN_BLOCKS).join([INDENT + label.ljust(widths.label), *blocks])

    def _repr_html_(self) -> str:
        rows = []
        for line in self.lines:
            tag, look = "th" if line.is_head else "td", 'style="text-align:right"'
            if line.spanners:
                style = "text-align:center;border-bottom:1px solid"
                look = f'colspan="{len(self.widths.columns)}" style="{style}"'
            cells = (f"<{tag} {look}>{escape(x)}</{tag}>" for block in line.blocks for x in block)
            label = f'<td style="text-align:left">{escape(line.label)}</td>'
            rows.append(f"<tr>{label}{''.join(cells)}</tr>")
        return f'<table class="dataframe">{"".join(rows)}</table>'
