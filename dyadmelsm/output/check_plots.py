"""The figures of the checks."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dyadmelsm.data.columns import Floats
from dyadmelsm.output.style import BLUE, GREY, RED, axes, plain
from dyadmelsm.results.check import Check
from dyadmelsm.results.sensitivity import THRESHOLD

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dyadmelsm.results.predictive import Replication

_COLUMNS = 4
_MOST_PARAMETERS = 20


def _figure(
    check: Check, rows: int, columns: int, size: tuple[float, float]
) -> tuple["Figure", list["Axes"]]:
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False
    )
    figure.suptitle(check.title + " (NOT CONVERGED)" * bool(check.table.attrs.get("warning")))
    return figure, [axes(panel) for panel in panels.flat]


def plot_replication(found: "Replication", check: Check) -> "Figure":
    table = found.table
    rows = -(-len(table) // _COLUMNS)
    figure, panels = _figure(check, rows, _COLUMNS, (11, 0.7 + 2.1 * rows))
    for panel, (name, row) in zip(panels, table.iterrows(), strict=False):
        colour = RED if row["flagged"] else BLUE
        if found.pit is not None and name not in found.replicated:
            _pit(panel, found.pit, colour)
        else:
            _histogram(panel, found.replicated[name].dropna(), row["observed"], colour)
        panel.set_title(textwrap.fill(name + " (missed)" * bool(row["flagged"]), 30), fontsize=10)
    for panel in panels[len(table) :]:
        panel.remove()
    figure.supxlabel("Grey: what the model expects. Line: the data.", fontsize=10)
    return figure


def _histogram(panel: "Axes", replicated: pd.Series, observed: float, colour: str) -> None:
    # Priors can be so wide that a few replicates would hide the rest.
    low, first, third, high = replicated.quantile([0.005, 0.25, 0.75, 0.995])
    reach = 4 * (third - first) or np.inf
    low, high = min(max(low, first - reach), observed), max(min(high, third + reach), observed)
    if len(replicated):
        panel.hist(replicated, bins=30, range=(low, high), color=GREY)
    panel.axvline(observed, color=colour, linewidth=2)
    panel.locator_params(axis="x", nbins=4)
    panel.set_yticks([])
    panel.spines["left"].set_visible(False)


def _pit(panel: "Axes", pit: Floats, colour: str) -> None:
    """The distribution function's gap from the uniform's, in Kolmogorov's 95% band."""
    ordered, band = np.sort(pit), 1.358 / np.sqrt(len(pit))
    panel.axhspan(-band, band, color=GREY, alpha=0.5, linewidth=0)
    panel.plot(ordered, (np.arange(len(pit)) + 0.5) / len(pit) - ordered, color=colour)
    panel.set(xlim=(0, 1), xticks=[0, 0.5, 1])


def plot_sensitivity(check: Check) -> "Figure":
    shown = check.table.nlargest(_MOST_PARAMETERS, "prior")[::-1]
    longest = max(map(len, shown.index))
    figure, (panel,) = _figure(check, 1, 1, (5 + 0.075 * longest, 1.5 + 0.25 * len(shown)))
    panel.barh(np.arange(len(shown)), shown["prior"], color=np.where(shown["flagged"], RED, BLUE))
    panel.set_yticks(np.arange(len(shown)), map(plain, shown.index), fontsize=9)
    panel.axvline(THRESHOLD, color=GREY, linestyle="--")
    panel.set_xlabel(f"Sensitivity to the priors (dashed: {THRESHOLD:g})")
    return figure
