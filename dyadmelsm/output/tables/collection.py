"""The tables that a user holds."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dyadmelsm.output.files import PathLike, checked_target, write_file
from dyadmelsm.output.tables.latex import as_latex
from dyadmelsm.output.tables.layout import whole_width
from dyadmelsm.output.tables.plain import as_markdown, as_text
from dyadmelsm.output.tables.record import Sheet
from dyadmelsm.output.templating import render

ENDINGS = (".docx", ".xlsx", ".tex", ".html", ".md")


def checked_table_target(path: PathLike) -> Path:
    """A workbook may hold data that pandas read, so only one of numbered tables is replaced."""
    target = checked_target(path, ENDINGS)
    if target.suffix.lower() == ".xlsx" and target.is_file():
        others = [name for name in _sheet_names(target) if not re.match(r"\d+ \w", name)]
        if others:
            raise ValueError(
                f'"{target}" has a sheet "{others[0]}", which may hold your data, and would be '
                "lost. Choose another name, or remove the file."
            )
    return target


def _sheet_names(path: Path) -> list[str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            return book.sheet_names
    except (CalamineError, OSError):  # Writing then says what is wrong with a locked file.
        return []


@dataclass(frozen=True, repr=False)
class Tables:
    """Tables for a paper, from :meth:`Fit.table` or :func:`table`. They display as they are."""

    _sheets: Sequence[Sheet]

    def save(self, path: PathLike) -> None:
        """Writes them all to one ``.docx``, ``.xlsx``, ``.tex``, ``.html`` or ``.md`` file."""
        ending = checked_table_target(path).suffix.lower()
        write_file(path, lambda: self._content(ending))

    def _content(self, ending: str) -> bytes:
        if ending == ".html":
            return self._html("tables.html").encode()
        if ending in (".tex", ".md"):
            return (as_latex if ending == ".tex" else as_markdown)(self._sheets).encode()
        buffer = io.BytesIO()
        if ending == ".docx":
            from dyadmelsm.output.tables.word import write_word

            write_word(self._sheets, buffer)
        else:
            from dyadmelsm.output.tables.excel import write_excel

            write_excel(self._sheets, buffer)
        return buffer.getvalue()

    def _html(self, template: str) -> str:
        return render(template, sheets=self._sheets, width=whole_width)

    def __repr__(self) -> str:
        return as_text(self._sheets)

    def _repr_html_(self) -> str:
        return self._html("tables_inline.html")
