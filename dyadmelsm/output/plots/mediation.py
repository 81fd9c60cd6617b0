"""The path diagram of a mediation."""

from itertools import groupby, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.mediation import At, Mediation, mediation_table
from dyadmelsm.analysis.paths import Setting, Step
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.display.canvas import NORMAL, SMALL, Canvas, Target, plain
from dyadmelsm.errors import suggestion
from dyadmelsm.formula.syntax import parse
from dyadmelsm.output.plots.wording import Words, interval_words
from dyadmelsm.output.style import mark_of
from dyadmelsm.output.tables.record import in_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Where the cause, the mediator and the outcome stand: for each member, or for one person.
_ACROSS = (0.07, 0.5, 0.93)
_OF_PAIRS = ((0.93, 0.71, 0.93), (0.07, 0.29, 0.07))
_OF_ONE = ((0.15, 0.82, 0.15),)
# How far along each arrow its label stands, by its ends and whether it crosses to the partner.
_ALONG = {
    (0, 1, False): 0.66,
    (1, 2, False): 0.34,
    (0, 1, True): 0.43,
    (1, 2, True): 0.57,
    (0, 2, True): 0.335,
}
_BOX_WIDTH = 18


def draw_mediation(
    results: Results,
    words: Words,
    names: tuple[str, str, str],
    level: str | None,
    at: At,
    prob: float,
    target: Target,
) -> Canvas:
    """With a panel for each level."""
    mediation = Mediation.of_fit(results, *names)
    changes, settings = mediation.by_category(), mediation.settings(at)
    if len(mediation.mediators) > 1 or len(changes) > 1 or len(settings) > 1:
        raise NotApplicable(
            "The diagram takes one mediator, one value of each moderator, and a cause with at most "
            "two categories. fit.mediation() takes more."
        )
    if level is not None and level not in mediation.levels:
        raise ValueError(f'No path is at level "{level}". {suggestion(level, mediation.levels)}')
    levels, table = (
        [level] if level else mediation.levels,
        mediation_table(results, mediation, at, False, prob),
    )
    indirect = table[(table["effect"] == "indirect") & table["level"].isin(levels)]
    lines = -(-indirect["level"].value_counts().max() // 2)
    width, height = (9.0, 4.6) if _crosses(mediation) else (7.0, 2.4)
    canvas = Canvas.of(target, (width, len(levels) * (height + 0.8 + 0.17 * lines)), len(levels))
    if len(canvas.panels) < len(levels):
        raise ValueError('A single axes takes one level. Pass level="within" or level="between".')
    for ax, own in zip(canvas.panels, levels, strict=True):
        _diagram(ax, results, words, changes[0], own, settings[0], prob)
        heading = [] if mediation.is_one_occasion else [f"{own.capitalize()} persons"]
        heading += [
            f"{words.factor(factor)} = {words.level(value)}"
            for factor, value in settings[0].items()
        ]
        ax.set_title(plain(", ".join(heading)), fontsize=NORMAL)
        _list_effects(ax, words, indirect[indirect["level"] == own], prob)
    return canvas


def _crosses(mediation: Mediation) -> bool:
    """Whether both members are needed."""
    chains = (chain for level in mediation.levels for chain in mediation.chains(level))
    return bool(mediation.paths.system.roles) or any(s.of_partner for c in chains for s in c)


def _diagram(
    ax: "Axes",
    results: Results,
    words: Words,
    mediation: Mediation,
    level: str,
    setting: Setting,
    prob: float,
) -> None:
    design, variables = results.design, [mediation.x, *mediation.mediators, mediation.y]
    heights = _OF_PAIRS if _crosses(mediation) else _OF_ONE
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    boxes = {}
    for (member, own), (n, variable) in product(enumerate(heights), enumerate(variables)):
        text = words.factor(parse(variable.name) if variable.outcome is not None else variable.node)
        text = words.labels.get(variable.name, variable.name) if variable.unit != 1 else text
        text += ": " + " vs ".join(map(words.level, variable.change)) if variable.change else ""
        if len(heights) > 1:
            text += "\n" + ("both" if variable.of_couple else words.member(member))
        frame = {"boxstyle": "square,pad=0.5", "facecolor": "white", "edgecolor": "black"}
        look: Any = {"ha": "center", "va": "center", "bbox": frame, "zorder": 2}
        boxes[n, member] = ax.text(_ACROSS[n], own[n], plain(text, _BOX_WIDTH), **look)

    def arrow(step: Step) -> tuple[int, int, bool]:
        return variables.index(step.cause), variables.index(step.effect), step.of_partner

    steps = dict.fromkeys(step for chain in mediation.chains(level) for step in chain)
    ordered = sorted(steps, key=lambda step: (arrow(step), step.lag or 0))
    has_lags = any(step.lag for step in steps)
    for member in range(len(heights)):
        slopes = [
            Contrast(str(n), mediation.paths.average_product([step], member, setting))
            for n, step in enumerate(ordered)
        ]
        rows = dict(zip(ordered, results.contrasts(slopes, prob).to_dict("records"), strict=True))
        colour = mark_of(design, design.roles[member] if design.roles else None).colour
        for (start, end, crosses), same in groupby(ordered, arrow):
            shown = {f"lag {step.lag}: " if has_lags else "": rows[step] for step in same}
            along = _ALONG.get((start, end, crosses), 0.5) if len(heights) > 1 else 0.5
            _arrow(ax, boxes[start, member ^ crosses], boxes[end, member], shown, colour, along)


def _arrow(
    ax: "Axes", start: Any, end: Any, rows: dict[str, Any], colour: str, along: float
) -> None:
    is_clear = any(row["lower"] > 0 or row["upper"] < 0 for row in rows.values())
    look = {
        "arrowstyle": "-|>",
        "color": colour,
        "linewidth": 1.5,
        "linestyle": "-" if is_clear else "--",
        "patchA": start.get_bbox_patch(),
        "patchB": end.get_bbox_patch(),
    }
    source, target = np.array(start.get_position()), np.array(end.get_position())
    ax.annotate("", tuple(target), tuple(source), arrowprops=look, zorder=3)
    text = "\n".join(lag + in_figure(row, "\n") for lag, row in rows.items())
    behind = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    x, y = source + along * (target - source)
    ax.text(x, y, text, ha="center", va="center", bbox=behind, fontsize=SMALL - 1, zorder=4)


def _list_effects(ax: "Axes", words: Words, table: pd.DataFrame, prob: float) -> None:
    """Under the diagram, since with random slopes they are not the products of its arrows."""
    entries = []
    for row in table.to_dict("records"):
        said = [
            words.role(row["partner"]) if words.design.roles else "",
            row["route"] if words.design.has_partners else "",
            f"lag {row['lags']}" if table["lag"].fillna(0).any() else "",
        ]
        entries.append(
            ": ".join(filter(None, [", ".join(filter(None, said)), in_figure(row, " ")]))
        )
    half = -(-len(entries) // 2)
    heading = f"Indirect effect{'s' if len(entries) > 1 else ''}, with {interval_words(prob)}s"
    if len(entries) == 1:
        ax.set_xlabel(plain(f"{heading[:-1]}: {entries[0]}"), fontsize=SMALL)
        return
    ax.set_xlabel(heading, fontsize=SMALL)
    for x, own in ((0.27, entries[:half]), (0.73, entries[half:])):
        look: Any = {"ha": "center", "va": "top", "ma": "right", "fontsize": SMALL}
        ax.annotate(
            plain("\n".join(own)), (x, 0), (0, -18), "axes fraction", "offset points", **look
        )
