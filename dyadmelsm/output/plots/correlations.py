"""The random effects' correlation matrix, in its blocks."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.design.design import Effect, Grouping
from dyadmelsm.display.canvas import INK, PALE, SMALL, Canvas, Target, line_count, plain
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.wording import PART_NAMES, Words, interval_words
from dyadmelsm.output.style import EVERYONE, MEMBERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL_WIDTH, _BLOCK_WIDTH = 32, 26


def correlated_groupings(fit: Results) -> dict[str, Grouping]:
    found = [g for g in fit.design.groupings if (g.cor >= 0).any() and fit.has_effects]
    return {effect.group: grouping for grouping in found for effect in grouping.effects}


def draw_correlations(
    fit: Results,
    words: Words,
    summary: pd.DataFrame,
    group: str | None,
    prob: float,
    target: Target,
) -> Canvas:
    design, known = fit.design, correlated_groupings(fit)
    if not known:
        raise NotApplicable(
            "This fit has no correlated random effects. They come from a bracket such as "
            "(1 + x | person); fit.summary() shows any SDs."
        )
    if group is not None and group not in known:
        raise ValueError(f'"{group}" has no correlated effects. {suggestion(group, known)}')
    grouping = known[group or next(iter(known))]
    labels = [
        f"{plain(words.column(effect.column), _LABEL_WIDTH)}  [{n}]"
        for n, effect in enumerate(grouping.effects, 1)
    ]
    size = len(labels)
    cell = max(0.46, 0.06 + 0.16 * line_count(labels))
    margin = 0.075 * min(_LABEL_WIDTH + 6, max(map(len, labels)))
    canvas = Canvas.of(target, (margin + 1.7 + max(0.5 * size, 2.4), 1.2 + max(cell * size, 1.6)))
    ax = canvas.panels[0]
    table = pd.DataFrame(summary).loc[design.names]
    _cells(ax, grouping, table, canvas.figure is not None)
    _blocks(ax, words, grouping)
    ax.set_yticks(range(size), labels)
    ax.set_xticks(range(size), [f"[{n + 1}]" for n in range(size)])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    notes = ["SDs on the diagonal.", f"Bold: the {interval_words(prob)} excludes 0."]
    notes += ["A dash: 0 by the model."] * bool(np.tril(grouping.cor < 0, -1).any())
    unknown = table["lower"].iloc[grouping.cor[grouping.cor >= 0]].isna()
    notes += ["At a boundary there is no interval."] * bool(unknown.any())
    ax.set_xlabel(plain(" ".join(notes), max(36, 7 * size)), fontsize=SMALL)
    return canvas


def _short(value: float) -> str:
    """A correlation as journals print it."""
    if np.isnan(value):
        return "n/a"
    return f"{round(value, 2) + 0:.2f}".replace("0.", ".").replace("-", "−")


def _sd(value: float) -> str:
    """At most five signs, to fit a cell."""
    if value and not 0.001 <= value < 1e5:
        return f"{value:.0e}"
    return f"{value:.{3 if 0 < value < 0.1 else 2 if value < 100 else 0}f}"


def _cells(ax: "Axes", grouping: Grouping, table: pd.DataFrame, is_sized: bool) -> None:
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    size, estimate = len(grouping.effects), table["estimate"].to_numpy()
    clear = ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()
    shown = np.tri(size, k=-1, dtype=bool) & (grouping.cor >= 0)
    edges = np.arange(size + 1) - 0.5
    matrix = np.where(shown, estimate[grouping.cor], np.nan)
    ax.pcolormesh(edges, edges, matrix, cmap=colormaps["PRGn"], vmin=-1, vmax=1, ec="white", lw=0.5)
    ax.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5))
    # On the user's axes the numbers must fit whatever room there is.
    room = SMALL if is_sized else 72 * ax.bbox.width / ax.figure.dpi / size / 4.2
    look: Any = {"ha": "center", "va": "center", "fontsize": min(SMALL, room), "in_layout": False}
    for i, effect in enumerate(grouping.effects):
        ax.add_patch(Rectangle((i - 0.5, i - 0.5), 1, 1, fc=PALE, ec="white", lw=0.5))
        ax.text(i, i, _sd(estimate[effect.sd]), style="italic", **look)
        for j, place in enumerate(grouping.cor[i, :i]):
            colour = "white" if abs(matrix[i, j]) > 0.6 else INK
            weight = "bold" if shown[i, j] and clear[place] else "normal"
            text = _short(matrix[i, j]) if shown[i, j] else "–"
            ax.text(j, i, text, color=colour, weight=weight, **look)


def _whose(words: Words, effect: Effect) -> str:
    design = words.design
    if not design.dyadic or (effect.member is not None and not design.index.member.any()):
        return ""
    if effect.member is None:
        return "couple" if effect.group == "dyad" else ""
    return words.member(effect.member)


def _blocks(ax: "Axes", words: Words, grouping: Grouping) -> None:
    """Rules between parts and between partners, and each block's name beside its diagonal."""
    effects, size = grouping.effects, len(grouping.effects)
    for (part, member), run in groupby(range(size), lambda i: (effects[i].part, effects[i].member)):
        rows = list(run)
        top, end = rows[0] - 0.5, rows[-1] + 0.5
        if rows[0]:
            width = 1.8 if effects[rows[0] - 1].part != part else 0.6
            ax.plot([-0.5, top, top], [top, top, size - 0.5], color=INK, linewidth=width)
        mark = MEMBERS[member] if words.design.roles and member is not None else EVERYONE
        ax.plot(
            [end + 0.08] * 2,
            [top + 0.08, end - 0.08],
            color=mark.colour,
            lw=3,
            clip_on=False,
            solid_capstyle="butt",
        )
        name = ", ".join(filter(None, [PART_NAMES[part], _whose(words, effects[rows[0]])]))
        place: Any = {"xytext": (6, 0), "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(
            plain(name, _BLOCK_WIDTH),
            (end + 0.08, (top + end) / 2),
            va="center",
            fontsize=SMALL,
            **place,
        )
