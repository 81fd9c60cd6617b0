"""The figures of the checks."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.checks.sensitivity import THRESHOLD
from dyadmelsm.display.canvas import GREY, PALE, RED, THIN, Canvas, Target, line_count, plain
from dyadmelsm.output.plots.wording import Words
from dyadmelsm.output.style import label_rows, set_title, verdict_colour
from dyadmelsm.output.tables.frames import words_of
from dyadmelsm.output.tables.phrases import Phrases

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dyadmelsm.analysis.checks.predictive import Replication

_COLUMNS = 4
_MOST_PARAMETERS, _MOST_PANELS = 20, 20
_FURTHEST = 4.0


def _name(statistic: str, flagged: bool) -> str:
    return statistic[0].upper() + statistic[1:] + (" (missed)" if flagged else "")


def draw_replication(replication: "Replication", check: Check, target: Target) -> Canvas:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    worded = Phrases(words_of(check.table, check._labels), check._labels).name
    table = replication.table
    if table.index.nlevels > 1:
        return _by_outcome(table.rename(worded), target)
    if len(table) > _MOST_PANELS:
        canvas = Canvas.of(target, (7.6, 0.9 + 0.21 * len(table)))
    else:
        size = (9.6, 0.8 + 1.9 * -(-len(table) // _COLUMNS))
        canvas = Canvas.of(target, size, len(table), _COLUMNS)
    if len(canvas.panels) < len(table):
        _overview(canvas.panels[0], table.rename(worded))
        return canvas
    for panel, (name, row) in zip(canvas.panels, table.iterrows(), strict=True):
        colour = verdict_colour(row["flagged"])
        if name in replication.pit:
            _pit(panel, replication.pit[name], colour)
        else:
            _histogram(panel, replication.replicated[name].dropna(), row["observed"], colour)
        set_title(panel, _name(worded(name), row["flagged"]), 28)
    data = Line2D([], [], color=verdict_colour(False), linewidth=2)
    canvas.legend({"What the model expects": Patch(color=PALE), "The data": data})
    return canvas


def _by_outcome(table: pd.DataFrame, target: Target) -> Canvas:
    """An overview for each outcome: a panel for each statistic would take pages."""
    each = {name: own.droplevel(0) for name, own in table.groupby(level=0, sort=False)}
    height = 0.9 + 0.21 * max(map(len, each.values()))
    canvas = Canvas.of(target, (11, 0.3 + height * -(-len(each) // 2)), len(each), 2)
    if len(canvas.panels) < len(each):
        _overview(canvas.panels[0], table.set_axis([f"{x} ({y})" for y, x in table.index]))
        return canvas
    for panel, (name, own) in zip(canvas.panels, each.items(), strict=True):
        _overview(panel, own)
        set_title(panel, name)
    return canvas


def _overview(panel: "Axes", table: pd.DataFrame) -> None:
    """All statistics on one scale, on which each one's replicates run from -1 to 1."""
    half = (table["upper"] - table["lower"]) / 2
    place = ((table["observed"] - table["lower"] - half) / half).fillna(0)
    colours = list(map(verdict_colour, table["flagged"]))
    panel.axvspan(-1, 1, color=PALE, linewidth=0, zorder=0)
    panel.scatter(place.clip(-_FURTHEST, _FURTHEST), np.arange(len(table)), color=colours)
    label_rows(panel, [plain(_name(*each), 56) for each in table["flagged"].items()])
    panel.set_xticks([-_FURTHEST, 0, _FURTHEST], ["far below", "expected", "far above"])
    panel.set(xlim=(-1.1 * _FURTHEST, 1.1 * _FURTHEST), xlabel="Grey: 95% of the replicates")


def _histogram(panel: "Axes", replicated: pd.Series, observed: float, colour: str) -> None:
    # Priors can be so wide that a few replicates would hide the rest.
    low, first, third, high = replicated.quantile([0.005, 0.25, 0.75, 0.995])
    reach = 4 * (third - first) or np.inf
    low, high = min(max(low, first - reach), observed), max(min(high, third + reach), observed)
    if len(replicated):
        panel.hist(
            replicated,
            bins=30,
            range=(low, high),
            histtype="stepfilled",
            color=PALE,
            ec=GREY,
            lw=THIN,
        )
    panel.axvline(observed, color=colour, linewidth=2)
    panel.locator_params(axis="x", nbins=3)
    panel.ticklabel_format(axis="x", useOffset=False)
    panel.set_yticks([])
    panel.spines["left"].set_visible(False)


def _pit(panel: "Axes", pit: Floats, colour: str) -> None:
    """The distribution function's gap from the uniform's, in Kolmogorov's 95% band."""
    ordered, band = np.sort(pit), 1.358 / np.sqrt(len(pit))
    panel.axhspan(-band, band, color=PALE, linewidth=0)
    panel.plot(ordered, (np.arange(len(pit)) + 0.5) / len(pit) - ordered, color=colour)
    panel.set(xlim=(0, 1), xticks=[0, 0.5, 1])


def draw_sensitivity(words: Words, check: Check, target: Target) -> Canvas:
    words = replace(words, labels=check._labels)
    shown = check.table.nlargest(_MOST_PARAMETERS, "prior")
    named = {parameter.name: parameter for parameter in words.design.parameters}
    labels = [plain(words.parameter(named[name]), 60) for name in shown.index]
    canvas = Canvas.of(target, (7.6, 1.3 + (0.1 + 0.15 * line_count(labels)) * len(shown)))
    panel = canvas.panels[0]
    colours = [RED if flagged else GREY for flagged in shown["flagged"]]
    panel.barh(np.arange(len(shown)), shown["prior"], color=colours)
    label_rows(panel, labels)
    panel.axvline(THRESHOLD, color=verdict_colour(False), linestyle="--", linewidth=1)
    panel.set_xlabel(f"Sensitivity to the priors (dashed: {THRESHOLD:g})")
    return canvas
