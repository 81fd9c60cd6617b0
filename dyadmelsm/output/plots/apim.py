"""The APIM's path diagram."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm.display.canvas import GREY, SMALL, Canvas, Target, plain
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.wording import Words, interval_words
from dyadmelsm.output.style import mark_of
from dyadmelsm.output.tables.record import in_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEFT, _RIGHT, _HEIGHTS = 0.13, 0.74, (0.8, 0.24)
_BOX_WIDTH = 20


def draw_apim(
    words: Words,
    table: pd.DataFrame,
    summary: pd.DataFrame,
    term: str | None,
    standardised: bool,
    prob: float,
    target: Target,
) -> Canvas:
    design, terms = words.design, list(table["term"].unique())
    if term is not None and term not in terms:
        raise ValueError(f'"{term}" has no actor and partner effects. {suggestion(term, terms)}')
    term, canvas = term or terms[0], Canvas.of(target, (7.6, 4.0))
    ax = canvas.panels[0]
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    whose, cause = [words.member(0), words.member(1)], words.terms[term]
    causes = [_box(ax, _LEFT, y, f"{cause}\n{w}") for y, w in zip(_HEIGHTS, whose, strict=True)]
    for member, (y, who) in enumerate(zip(_HEIGHTS, whose, strict=True)):
        outcome = _box(ax, _RIGHT, y, f"{words.outcome}\n{who}")
        rows = table[table["term"] == term].set_index("effect")
        role = design.roles[member] if design.roles else None
        rows = rows[rows["partner"] == role] if role else rows
        colour = mark_of(design, role).colour
        _path(ax, causes[member], outcome, rows.loc["actor"], standardised, colour, 0.5)
        _path(ax, causes[1 - member], outcome, rows.loc["partner"], standardised, colour, 0.68)
    _dependence(ax, summary)
    in_sds = standardised and design.family.has_latent_sd
    scale = "" if design.family.is_numeric or in_sds else f" on the {design.family.link} scale"
    kind = "Standardised actor" if standardised else "Actor"
    caption = (
        f"{kind} (straight) and partner (crossing) effects{scale}, with {interval_words(prob)}s"
    )
    ax.text(0.5, 0, caption, ha="center", va="bottom", fontsize=SMALL)
    return canvas


def _box(ax: "Axes", x: float, y: float, text: str) -> Any:
    frame = {"boxstyle": "square,pad=0.6", "facecolor": "white", "edgecolor": "black"}
    return ax.text(x, y, plain(text, _BOX_WIDTH), ha="center", va="center", bbox=frame, zorder=2)


def _path(
    ax: "Axes", start: Any, end: Any, row: pd.Series, standardised: bool, colour: str, along: float
) -> None:
    arrow = {
        "arrowstyle": "-|>",
        "color": colour,
        "linewidth": 1.5,
        "linestyle": "-" if row["lower"] > 0 or row["upper"] < 0 else "--",
        "patchA": start.get_bbox_patch(),
        "patchB": end.get_bbox_patch(),
    }
    source, target = np.array(start.get_position()), np.array(end.get_position())
    ax.annotate("", tuple(target), tuple(source), arrowprops=arrow, zorder=3)
    label = in_figure(_in_sds(row) if standardised else row, "\n")
    x, y = source + along * (target - source)
    behind = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
    ax.text(x, y, label, ha="center", va="center", bbox=behind, fontsize=SMALL, zorder=4)


def _in_sds(row: pd.Series) -> pd.Series:
    """A likelihood fit's interval is scaled as its estimate is."""
    scaled = row[["estimate", "lower", "upper"]] * row["standardised"] / row["estimate"]
    return pd.Series({end: row.get(f"standardised_{end}", x) for end, x in scaled.items()})


def _dependence(ax: "Axes", summary: pd.DataFrame) -> None:
    """A curve between the outcomes, if one number says how they depend on each other."""
    for name, label in (
        ("rho", "Residual\ncorrelation"),
        ("sd(Intercept | dyad)", "SD of couples"),
    ):
        if name in summary.index:
            curve = {"arrowstyle": "<|-|>", "color": GREY, "connectionstyle": "arc3,rad=-0.3"}
            ax.annotate("", (_RIGHT + 0.03, 0.37), (_RIGHT + 0.03, 0.67), arrowprops=curve)
            text = f"{label}\n" + in_figure(summary.loc[name], "\n")
            ax.text(_RIGHT + 0.075, 0.52, text, ha="left", va="center", fontsize=SMALL)
            return
