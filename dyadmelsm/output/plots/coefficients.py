"""The coefficients with their intervals, partners side by side."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dyadmelsm.analysis.results import NotApplicable
from dyadmelsm.design.design import Design
from dyadmelsm.display.canvas import Canvas, Target, line_count, plain
from dyadmelsm.errors import listing
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.output.plots.wording import PART_NAMES, Words, interval_words
from dyadmelsm.output.style import EVERYONE, label_rows, mark_of, mark_zero, set_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = PART_NAMES | {
    "tau_mu": "Spread of location effects",
    "tau_sigma": "Spread of scale effects",
}
_UNITS = {name: part.scale for name, part in PARTS.items()} | {
    "tau_mu": "log SD",
    "tau_sigma": "log SD",
}
_LABEL_WIDTH = 44


def draw_coefficients(
    words: Words,
    summary: pd.DataFrame,
    part: str | None,
    intercepts: bool,
    prob: float,
    target: Target,
) -> Canvas:
    table = _chosen(pd.DataFrame(summary[summary["kind"] == "coef"]), part, intercepts)
    design, table["words"] = words.design, _words(words.terms, table)
    parts = [rows for _, rows in table.groupby("part", sort=False)]
    heights = [_height([plain(w, _LABEL_WIDTH) for w in rows["words"].unique()]) for rows in parts]
    size = (7.2, 0.6 + sum(heights) + 0.8 * len(parts))
    canvas = Canvas.of(target, size, len(parts), height_ratios=heights)
    if len(canvas.panels) < len(parts):
        together = table.assign(words=table["part"].map(_TITLES) + ": " + table["words"])
        _forest(canvas.panels[0], design, together)
        canvas.panels[0].set_xlabel(f"Coefficient, {interval_words(prob)}")
    else:
        for ax, rows in zip(canvas.panels, parts, strict=True):
            _forest(ax, design, rows)
            own = rows["part"].iloc[0]
            unit = _UNITS.get(own) or _unit_of_mean(words)
            set_title(ax, _TITLES[own])
            ax.set_xlabel(plain(f"Coefficient ({unit}), {interval_words(prob)}", 56))
    keys = {words.role(role): mark_of(design, role).key(line=False) for role in design.roles}
    if keys and table["partner"].isna().any():
        keys["both partners"] = EVERYONE.key(line=False)
    canvas.legend(keys)
    return canvas


def _unit_of_mean(words: Words) -> str:
    family = words.design.family
    if not family.is_numeric:
        return f"{family.link} scale"
    return f"units of {'latent ' * family.is_coarse}{words.outcome}"


def _height(labels: list[str]) -> float:
    return (len(labels) + 0.2) * (0.16 + 0.15 * line_count(labels))


def _chosen(table: pd.DataFrame, part: str | None, intercepts: bool) -> pd.DataFrame:
    """An intercept would dwarf the slopes, so by default it shows only where there are none."""
    if part is not None and part not in set(table["part"]):
        known = listing(f'"{name}"' for name in table["part"].unique())
        raise NotApplicable(f'"{part}" has no coefficients here. Those of {known} can be shown.')
    table = table[table["part"] == part] if part else table
    if table.empty:
        raise NotApplicable("The model has no coefficients. fit.summary() shows its parameters.")
    slopes = table[~table["term"].isin(["Intercept", str(RUN_START)])]
    return (table if intercepts or slopes.empty else slopes).copy()


def _words(words: dict[str, str], table: pd.DataFrame) -> list[str]:
    return [
        words[term] + ("" if pd.isna(effect) else f", on the SD of {words[effect]}")
        for term, effect in zip(table["term"], table["term2"], strict=True)
    ]


def _forest(ax: "Axes", design: Design, rows: pd.DataFrame) -> None:
    # By term, since two terms may read alike.
    terms = rows.groupby(["part", "term", "term2"], sort=False, dropna=False)
    rows = rows.assign(y=terms.ngroup())
    for role, own in rows.groupby("partner", sort=False, dropna=False):
        mark = mark_of(design, role)
        y = own["y"] + (0.3 * design.roles.index(role) - 0.15 if role in design.roles else 0)
        ax.hlines(y, own["lower"], own["upper"], color=mark.colour, linewidth=1.6, gid="interval")
        ax.plot(
            np.array(own["estimate"]),
            np.array(y),
            mark.marker,
            color=mark.colour,
            ms=5,
            gid="estimate",
        )
    label_rows(ax, [plain(w, _LABEL_WIDTH) for w in rows.groupby("y")["words"].first()])
    mark_zero(ax)
    ax.locator_params(axis="x", nbins=6)
