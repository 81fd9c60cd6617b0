"""An object's description, written once and shown as text in a terminal and as HTML in Jupyter."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

WIDTH = 100
_ALARM = "NOT CONVERGED"
_ALARM_STYLE = "color:#D55E00;font-weight:bold"
_CODE_STYLE = "white-space:pre-wrap;margin:0 0 0.6em 1em"


def printable(text: str) -> str:
    """With escapes for what the output's encoding lacks, such as a Polish name in cp1252.

    Question marks in their place could make two roles or two columns look the same.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def wrapped(lines: Iterable[str], indent: str = "") -> list[str]:
    return [
        textwrap.fill(x, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ")
        for x in lines
    ]


def paragraphs(lines: Iterable[str]) -> str:
    """Lines of text as HTML. A fit's failure stands out."""
    return "".join(
        f'<p style="margin:0.2em 0;{_ALARM_STYLE * line.startswith(_ALARM)}">{escape(line)}</p>'
        for line in lines
    )


def as_html(content: str) -> str:
    # Jupyter would typeset what stands between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


@dataclass(frozen=True, eq=False)
class Section:
    """A heading, `code` whose spaces matter, a table and lines of prose; any may be left out.

    With `formats` the table is a DataFrame that pandas shows, and without them it shows itself.
    """

    heading: str = ""
    lines: Sequence[str] = ()
    code: Sequence[str] = ()
    table: Any = None
    formats: dict[str, Any] = field(default_factory=dict)

    def text(self) -> str:
        shown = [self.heading] * bool(self.heading) + wrapped(self.code, "  ")
        if self.table is not None:
            shown.append(self.table.to_string(**self.formats) if self.formats else repr(self.table))
        return "\n".join(shown + wrapped(self.lines, "  " * bool(self.heading and not self.code)))

    def html(self) -> str:
        heading = f'<p style="margin:0 0 0.3em"><b>{escape(self.heading)}</b></p>'
        code = f'<pre style="{_CODE_STYLE}">{escape(chr(10).join(self.code))}</pre>'
        shown = heading * bool(self.heading) + code * bool(self.code)
        if self.table is not None:
            shown += (
                self.table.to_html(**self.formats) if self.formats else self.table._repr_html_()
            )
        return f'<div style="margin-bottom:0.8em">{shown}{paragraphs(self.lines)}</div>'


def sections_text(sections: Iterable[Section]) -> str:
    return printable("\n\n".join(each.text() for each in sections))


def sections_html(sections: Iterable[Section]) -> str:
    return as_html("".join(each.html() for each in sections))


class Displayed:
    """Both displays of a class that gives its `_sections`."""

    def _sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return sections_text(self._sections())

    def _repr_html_(self) -> str:
        if type(self).__repr__ is not Displayed.__repr__:
            # A subclass that words its own text must lose none of it in a notebook.
            return as_html(Section(code=[repr(self)]).html())
        return sections_html(self._sections())
