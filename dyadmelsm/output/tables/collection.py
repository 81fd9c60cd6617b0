"""The tables that a user holds."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.display.sections import as_html
from dyadmelsm.output.files import PathLike, checked_target, write_file
from dyadmelsm.output.tables.latex import as_latex
from dyadmelsm.output.tables.layout import whole_width
from dyadmelsm.output.tables.pictures import Part, Picture, numbered
from dyadmelsm.output.tables.plain import as_markdown, as_text
from dyadmelsm.output.tables.record import Sheet
from dyadmelsm.output.templating import render

ENDINGS = (".docx", ".xlsx", ".tex", ".html", ".md")
_FIGURE_ENDINGS = {".tex": ".pdf", ".md": ".png"}


def checked_table_target(path: PathLike) -> Path:
    """A workbook may hold data that pandas read, so only one of numbered tables is replaced."""
    target = checked_target(path, ENDINGS)
    if target.suffix.lower() == ".xlsx" and target.is_file():
        others = [
            name for name in _sheet_names(target) if not re.match(r"\d+ \S|Figure \d+$", name)
        ]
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


@checks_arguments
@dataclass(frozen=True, repr=False)
class Tables:
    """Tables and figures for a paper, from :func:`table` or a ``table`` method. They display as
    they are.
    """

    _parts: Sequence[Part]

    @property
    def _sheets(self) -> list[Sheet]:
        return [part for part in self._parts if isinstance(part, Sheet)]

    def save(self, path: PathLike) -> None:
        """Writes them all to one ``.docx``, ``.xlsx``, ``.tex``, ``.html`` or ``.md`` file.

        Beside a ``.tex`` or ``.md`` file, each figure gets a file of its own.
        """
        target = checked_table_target(path)
        beside = self._beside(target)
        for name, picture in beside.items():
            write_file(target.with_name(name), partial(picture.content, name.rpartition(".")[2]))
        write_file(path, lambda: self._content(target.suffix.lower(), list(beside)))

    def _written(self, path: PathLike | None) -> Self:
        if path is not None:
            self.save(path)
        return self

    def _beside(self, target: Path) -> dict[str, Picture]:
        """The figures by their files' names, which hold nothing that LaTeX or a link would read."""
        if not (ending := _FIGURE_ENDINGS.get(target.suffix.lower())):
            return {}
        stem = re.sub(r"[^A-Za-z0-9_-]", lambda sign: f"-{ord(sign[0]):x}", target.stem)
        pictures = (part for part in self._parts if isinstance(part, Picture))
        return {f"{stem}-figure{n}{ending}": picture for n, picture in enumerate(pictures, 1)}

    def _content(self, ending: str, figure_files: Sequence[str] = ()) -> bytes:
        if ending == ".html":
            return self._html("tables.html").encode()
        if ending in _FIGURE_ENDINGS:
            write = as_latex if ending == ".tex" else as_markdown
            return write(self._parts, figure_files).encode()
        buffer = io.BytesIO()
        if ending == ".docx":
            from dyadmelsm.output.tables.word import write_word

            write_word(self._parts, buffer)
        else:
            from dyadmelsm.output.tables.excel import write_excel

            write_excel(self._parts, buffer)
        return buffer.getvalue()

    def _html(self, template: str) -> str:
        return render(template, parts=list(numbered(self._parts)), width=whole_width)

    def __repr__(self) -> str:
        return as_text(self._parts)

    def _repr_html_(self) -> str:
        return as_html(self._html("tables_inline.html"))
