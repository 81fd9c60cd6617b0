"""One couple's answers, with their fitted means and SDs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.design.design import Design
from dyadmelsm.design.new_data import NewRows
from dyadmelsm.design.other_rows import subset
from dyadmelsm.display.canvas import Canvas, Target, plain
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.curves import check_partner
from dyadmelsm.output.plots.wording import Words, entry_words
from dyadmelsm.output.style import MEMBERS, Mark, set_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def chosen_couple(design: Design, dyad: object) -> int:
    """By default the couple with the median number of answers, among those with both members."""
    index = design.index
    if not (design.dyadic and index.has_days):
        raise NotApplicable(
            "This figure needs the days: dm.DyadData(frame, dyad=..., day=...), where dyad may "
            "be a single person. Without one, use fit.plot.lines(x)."
        )
    if dyad is None:
        members = np.bincount(np.unique(index.person) // 2)
        whole = np.flatnonzero(members == members.max())
        return int(
            whole[np.argsort(np.bincount(index.dyad)[whole], kind="stable")[len(whole) // 2]]
        )
    for place, label in enumerate(index.dyads):
        if label == dyad or str(label) == str(dyad):
            return place
    raise ValueError(f'The fit has no {design.unit_noun} "{dyad}". {suggestion(dyad, index.dyads)}')


def draw_diary(
    fit: Results, words: Words, dyad: object, partner: str | int | None, target: Target
) -> Canvas:
    design, index = fit.design, fit.design.index
    couple = chosen_couple(design, dyad)
    check_partner(design, partner)
    rows = np.flatnonzero(index.dyad == couple)
    fitted, (time, step) = _fitted(fit, rows), _times(design, rows)
    members = np.unique(index.member[rows])
    if partner is not None:
        members = members[members == design.roles.index(str(partner))]
        if not len(members):
            raise ValueError(f'Couple {index.dyads[couple]} has no answers of "{partner}".')
    size = (7.2, 1.3 + 1.8 * len(members))
    canvas, keys = Canvas.of(target, size, len(members), sharex=True, sharey=True), {}
    apart = len(canvas.panels) == len(members)
    for number, member in enumerate(members):
        ax, own, mark = canvas.panel(number), index.member[rows] == member, MEMBERS[member]
        who = _who(words, couple, member)
        points = ax.plot(
            time[own],
            design.outcome.values[rows[own]],
            mark.marker,
            color=mark.dark,
            ms=3,
            gid="answers",
            zorder=3,
        )
        keys[entry_words(who, "items' score" if design.outcome.items[1:] else "answer")] = points[0]
        band = " ± 1 true SD" if design.outcome.items else " ± 1 SD"
        label = entry_words(who, "fitted mean" + (band if "sd" in fitted else ""))
        keys[label] = _steps(ax, design, time[own], step, fitted[own], mark)
        name = f"{'Couple' if who else 'Person'} {index.dyads[couple]}"
        set_title(ax, name + (f", {who}" if who and apart else ""), 70)
        _label_axes(ax, words, last=ax is canvas.panels[-1] or canvas.figure is None)
    canvas.legend(keys)
    return canvas


def _who(words: Words, couple: int, member: int) -> str:
    """Nothing where every "couple" is one person."""
    index = words.design.index
    label = str(index.members[couple, member])
    return words.role(label) if index.roles else (f"member {label}" if index.member.any() else "")


def _fitted(fit: Results, rows: Integers) -> pd.DataFrame:
    """What `predict` gives for these rows. An SD is left out where it is not in the answers' units."""
    count, family = len(rows), fit.design.family
    labels = pd.DataFrame(index=range(count))
    own = NewRows(subset(fit.design, rows), np.arange(count), np.ones(count, bool), [], labels)
    kinds = ["mean", *(["sd"] if family.is_numeric else [])]
    draws = {kind: Prediction(own).draws(kind, fit.draws_for_rows, None) for kind in kinds}
    means = pd.DataFrame({kind: each.mean(axis=0) for kind, each in draws.items()})
    return means.loc[:, np.isfinite(means).all()]


def _times(design: Design, rows: Integers) -> tuple[Floats, float]:
    """Each row's place in days, and the width of an occasion. A night is one occasion wide."""
    index = design.index
    if not index.has_beeps:
        return index.day[rows].astype(float), 1.0
    first, step = index.beep.min(), 1 / (np.ptp(index.beep) + 2)
    return index.day[rows] + (index.beep[rows] - first + 0.5) * step, step


def _steps(
    ax: "Axes", design: Design, time: Floats, step: float, fitted: pd.DataFrame, mark: Mark
) -> Any:
    """Each occasion as a step of its own, so that a lone one shows and a missed one is a gap."""
    gaps = 2 * (np.flatnonzero(np.diff(time) > 1.5 * step) + 1)

    def stepped(values: Any) -> Floats:
        return np.insert(np.repeat(np.asarray(values), 2), gaps, np.nan)

    x = np.insert((time[:, None] + [-step / 2, step / 2]).ravel(), gaps, np.nan)
    line = ax.plot(x, stepped(fitted["mean"]), color=mark.colour, linewidth=1.3, gid="mean")[0]
    if "sd" not in fitted:
        return line
    low, high = (
        stepped(np.clip(fitted["mean"] + side * fitted["sd"], *design.family.bounds))
        for side in (-1, 1)
    )
    return ax.fill_between(x, low, high, color=mark.colour, alpha=0.25, lw=0, gid="sd"), line


def _label_axes(ax: "Axes", words: Words, last: bool) -> None:
    from matplotlib.ticker import MaxNLocator

    family = words.design.family
    ax.set(ylabel=plain(words.outcome, 22), xlabel="Day" if last else "")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if 0 < len(family.labels) <= 8:
        ax.set_yticks(family.codes, [plain(label) for label in family.labels])
