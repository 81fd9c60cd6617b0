"""Figures of a likelihood fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dyadmelsm.errors import suggestion
from dyadmelsm.output.apim_plots import APIMPlots
from dyadmelsm.output.style import BLUE, GREY, ORANGE, RED, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 40


@dataclass(frozen=True)
class LikelihoodPlots(APIMPlots):
    """``fit.plot``. Each method draws on ``ax``, or on new axes, and returns them."""

    _shrinkage: Callable[[], pd.DataFrame]

    def shrinkage(
        self, term: str | None = None, group: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Each level's coefficient under no, partial and complete pooling, in order of size.

        ``term`` and ``group`` choose the random effect; by default the first.
        """
        table = self._shrinkage()
        rows = _chosen(_chosen(table, "group", group), "term", term).sort_values("partial_pooling")
        y, few = np.arange(len(rows)), len(rows) <= _MOST_LABELS
        ax, size = axes(ax, (6.4, min(2.4 + 0.2 * len(rows), 7.0))), 30 if few else 8
        own, partial = rows["no_pooling"], rows["partial_pooling"]
        ax.hlines(y, own.fillna(partial), partial, color=GREY, linewidth=0.8, zorder=1)
        ax.scatter(own, y, size, facecolors="white", edgecolors=ORANGE, label="No pooling")
        ax.scatter(partial, y, size, color=BLUE, label="Partial pooling")
        pooled = rows["complete_pooling"]
        if np.allclose(pooled, pooled.iloc[0], rtol=1e-9, atol=0):
            ax.axvline(
                pooled.iloc[0],
                color="black",
                linestyle="--",
                linewidth=1,
                zorder=0,
                label="Complete pooling",
            )
        else:
            ax.scatter(pooled, y, size, color="black", marker="|", label="Complete pooling")
        labels = [
            plain(f"{level} (n = {n})") for level, n in zip(rows["level"], rows["n"], strict=True)
        ]
        ax.set_yticks(y if few else [], labels if few else [])
        ax.set(xlabel=plain(rows["term"].iloc[0]), ylabel=plain(rows["group"].iloc[0]))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
        if table.attrs["warning"]:
            ax.set_title("NOT CONVERGED", color=RED, pad=30)
        return ax


def _chosen(table: pd.DataFrame, column: str, value: str | None) -> pd.DataFrame:
    known = list(table[column].unique())
    if value is not None and value not in known:
        raise ValueError(f'No random effect has the {column} "{value}". {suggestion(value, known)}')
    return table[table[column] == (known[0] if value is None else value)]
