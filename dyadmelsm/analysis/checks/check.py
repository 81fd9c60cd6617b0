"""The record that every check of a model returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.display.about import titled
from dyadmelsm.display.canvas import Canvas, Target
from dyadmelsm.display.sections import Displayed, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = {"name": "Parameter", "statistic": "Statistic", "interval": "95% of replicates"}


@checks_arguments
@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """A table, a verdict in words, and a plot.

    Attributes
    ----------
    table
        One row for each thing checked; the column ``flagged`` marks those that fail.
    verdict
        What the table means, and what to try.
    """

    title: str
    table: pd.DataFrame
    verdict: str
    _draw: Callable[["Check", Target], Canvas]
    _conditional: bool = False
    _labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        titled(self.table, self.title, wording=_HEADINGS)

    @property
    def ok(self) -> bool:
        """Whether nothing is flagged."""
        return not self.table["flagged"].any()

    def plot(self, ax: Target = None) -> "Figure":
        """Draws the check, and returns the matplotlib figure.

        A predictive check has a panel for each statistic, or for each of several outcomes. ``ax``
        takes as many axes, or a single one for an overview.
        """
        return np.ravel(self._panels(ax))[0].figure

    def labelled(self, labels: Mapping[str, str]) -> "Check":
        """The same check, whose figure has your own words for columns, terms and roles."""
        return replace(self, _labels=labels)

    def _exported(self) -> pd.DataFrame:
        table = self.table.copy()
        verdict = [line.removeprefix("- ") for line in self.verdict.splitlines()]
        table.attrs["notes"] = [*verdict, *table.attrs.get("notes", [])]
        return table

    def _panels(self, ax: Target) -> Any:
        heading = self.title + (" (conditional model)" if self._conditional else "")
        return self._draw(self, ax).finish(self.table.attrs.get("warning", ""), heading)

    def _sections(self) -> list[Section]:
        return [Section(self.title, table=self.table), Section(lines=self.verdict.splitlines())]
