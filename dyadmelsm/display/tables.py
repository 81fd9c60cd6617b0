"""A DataFrame that prints whole, rounded, and with what its reader must know."""

import zlib
from collections.abc import Iterable
from math import floor, log10
from typing import Any, Self

import pandas as pd

from dyadmelsm.display.about import titled
from dyadmelsm.display.sections import (
    Displayed,
    Section,
    as_html,
    paragraphs,
    printable,
    sections_html,
    sections_text,
    wrapped,
)
from dyadmelsm.display.summary import summary_sections

_FORMATS = {
    "r_hat": "{:.3f}".format,
    "ess_bulk": "{:.0f}".format,
    "ess_tail": "{:.0f}".format,
    "p_direction": "{:.3f}".format,
}
_MOST_ROWS = 200
_ROLES = ("partner", "partner2")  # empty without roles, and then never shown


def number(value: float) -> str:
    """Three decimals, or as many digits where that would be too few or too many."""
    if value != 0 and not 1e-6 <= abs(value) < 1e9:
        return f"{value:.1e}"
    if 0 < abs(value) < 0.001:
        return f"{value:.{-floor(log10(abs(value)))}f}"
    return f"{value:.3f}" if abs(value) < 1000 else f"{value:.1f}"


class ResultTable(pd.DataFrame):
    """An ordinary, unrounded DataFrame. Only its display differs."""

    @property
    def _constructor(self) -> type["ResultTable"]:
        return ResultTable

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        warning: str = "",
        notes: Iterable[str] = (),
        hidden: Iterable[str] = (),
    ) -> Self:
        """A warning stands above the table, and in a column too, so that no export loses it."""
        table = cls(frame.assign(warning=warning.partition(".")[0]) if warning else frame)
        table.attrs = {"warning": warning, "notes": list(notes), "hidden": list(hidden)}
        table.attrs["columns"] = list(table.columns)
        return table

    def in_sections(self, prob: float, roles: Iterable[str]) -> Self:
        """Marks a fit's summary. It prints in sections while it has these rows and columns."""
        self.attrs["sections"] = {"prob": prob, "roles": list(roles), "rows": self._row_checksum()}
        return self

    def _row_checksum(self) -> int:
        return zlib.crc32(repr(self.index.tolist()).encode())

    def _sections(self) -> list[Section]:
        """None, unless it is a whole summary."""
        layout = self.attrs.get("sections")
        is_whole = layout and layout["rows"] == self._row_checksum()
        if not (is_whole and list(self.columns) == self.attrs["columns"]):
            return []
        *tables, legend = summary_sections(pd.DataFrame(self), layout["prob"], layout["roles"])
        warning = [self.attrs["warning"]] if self.attrs["warning"] else []
        notes = Section(lines=[*self.attrs["notes"], *legend.lines, *warning])
        return [*(Section(lines=[line]) for line in warning), *tables, notes]

    def _shown(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        frame = pd.DataFrame(self)
        if list(self.columns) == self.attrs.get("columns"):
            frame = frame.drop(columns=[*self.attrs["hidden"], "warning"], errors="ignore")
        elif frame.shape[1] > 1:
            unused = [n for n in _ROLES if n in frame.columns and frame[n].isna().all(axis=None)]
            frame = frame.drop(columns=unused)
        formats = {name: form for name, form in _FORMATS.items() if name in frame.columns}
        return frame, {
            "formatters": formats,
            "float_format": number,
            "na_rep": "",
            "max_rows": _MOST_ROWS,
        }

    def __repr__(self) -> str:
        if sections := self._sections():
            return sections_text(sections)
        frame, options = self._shown()
        warning = wrapped(filter(None, [self.attrs.get("warning")]))
        body = frame.to_string(min_rows=20, **options)
        notes = wrapped(self.attrs.get("notes", []))
        return printable("\n".join([*warning, body, *notes, *warning]))

    def _repr_html_(self) -> str:
        if sections := self._sections():
            return sections_html(sections)
        frame, options = self._shown()
        warning, notes = filter(None, [self.attrs.get("warning")]), self.attrs.get("notes", [])
        return as_html(paragraphs(warning) + frame.to_html(**options) + paragraphs(notes))


class Verdict(Displayed):
    """What both kinds of diagnostics say of their `problems`."""

    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether the fit has converged."""
        return not self.problems

    def _exported(self) -> pd.DataFrame:
        """A sampler's diagnostics have a table, and an optimiser's only words."""
        said = [line.removeprefix("- ") for each in self._sections() for line in each.lines]
        if (frame := getattr(self, "table", None)) is None:
            frame = pd.DataFrame({"converged": [self.ok]}, ["All"])
        table = ResultTable.of(frame.rename_axis("name"), self.warning, said)
        del table.attrs["columns"]  # so that a paper's table keeps R-hat and ESS
        return titled(table, "Diagnostics", wording={"name": "Parameter"})

    @property
    def warning(self) -> str:
        return "NOT CONVERGED. Do not report these numbers; fit.diagnostics says why." * (
            not self.ok
        )
