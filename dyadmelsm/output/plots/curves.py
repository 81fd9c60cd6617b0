"""Means, SDs and between-person SDs against a predictor."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dyadmelsm._util.draws import thinned
from dyadmelsm.analysis import curves
from dyadmelsm.analysis.curves import Curve, Sweep
from dyadmelsm.analysis.focus import variables_of
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.display.canvas import THIN, Canvas, Target, plain
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.wording import PART_NAMES, Words, entry_words, interval_words
from dyadmelsm.output.style import Mark, mark_of, set_title
from dyadmelsm.probability.parameters import coefficient_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LABEL_WIDTH = 34
_MOST_TICKS = 12


def check_partner(design: Design, partner: str | int | None) -> None:
    if partner is not None and not design.roles:
        raise ValueError("The model has no roles to choose from. Leave partner out.")
    if partner is not None and str(partner) not in design.roles:
        raise ValueError(f'There is no partner "{partner}". {suggestion(partner, design.roles)}')


def draw_lines(
    fit: Results,
    words: Words,
    x: str,
    kind: str,
    partner: str | int | None,
    prob: float,
    target: Target,
) -> Canvas:
    design = fit.design
    check_partner(design, partner)
    sweep, lines = curves.lines(fit, x, kind, prob)
    lines = [curve for curve in lines if partner is None or curve.role == str(partner)]
    size = (7.2 if len(lines) > 1 else 5.2, 4.3)
    canvas = Canvas.of(target, size, len(lines), 2, sharex=True, sharey=True)
    keys = {}
    for number, curve in enumerate(lines):
        ax, mark = canvas.panel(number), mark_of(design, curve.role)
        whose = words.role(curve.role) if curve.role and len(lines) > 1 else ""
        if curve.own_y is not None:
            _persons(ax, sweep, curve.own_x, curve.own_y, mark)
            own = entry_words(whose, f"each {words.unit}")
            solid = Mark(mark.colour, mark.dark, mark.marker, "-")
            keys[own] = solid.key(line=not sweep.is_steady, point=sweep.is_steady)
        label = entry_words(whose, f"{centre_words(fit, kind)}, {interval_words(prob)}")
        keys[label] = _population(ax, sweep, curve, mark, mark.dark)
        _label_x(ax, words, sweep)
        if curve.role and len(lines) == len(canvas.panels):
            set_title(ax, words.role(curve.role))
    for ax in canvas.panels[: 1 if canvas.figure else None]:
        ax.set_ylabel(plain(words.answer(kind), 38))
    canvas.legend(keys)
    return canvas


def centre_words(fit: Results, kind: str) -> str:
    """Through a curved link, random effects of zero do not give the average."""
    is_straight = kind == "mean" and fit.design.family.is_continuous
    varies = fit.has_effects and any(grouping.effects for grouping in fit.design.groupings)
    return "typical" if varies and not is_straight else "average"


def _persons(ax: "Axes", sweep: Sweep, x: np.ndarray, y: np.ndarray, mark: Mark) -> None:
    from matplotlib.collections import LineCollection

    look: Any = {"color": mark.colour, "alpha": np.clip(4.5 / np.sqrt(len(x)), 0.25, 0.8)}
    if sweep.is_steady:
        ax.scatter(x, y, 14, marker=mark.marker, linewidths=0, gid="persons", **look)
        return
    points = [each[~np.isnan(each[:, 0])] for each in np.stack([x, y], axis=-1)]
    ax.add_collection(LineCollection(points, linewidths=THIN, zorder=1, gid="persons", **look))
    ax.autoscale_view()


def _population(
    ax: "Axes", sweep: Sweep, curve: Curve, mark: Mark, colour: str, shift: float = 0.0
) -> Any:
    """Draws the line and its interval, and returns their entry in a legend."""
    look: Any = {"color": colour, "linewidth": 2, "zorder": 3, "gid": "population"}
    if sweep.categories:
        x = curve.x + shift
        ax.vlines(x, curve.lower, curve.upper, color=colour, linewidth=2, zorder=3, gid="interval")
        return ax.plot(x, curve.estimate, marker=mark.marker, linestyle="", **look)[0]
    band = ax.fill_between(
        curve.x, curve.lower, curve.upper, color=colour, alpha=0.25, lw=0, zorder=2, gid="interval"
    )
    return band, ax.plot(curve.x, curve.estimate, linestyle=mark.dashes, **look)[0]


def _label_x(ax: "Axes", words: Words, sweep: Sweep) -> None:
    latent = ["minus own level"] if sweep.focus.is_latent and not sweep.is_steady else []
    ax.set_xlabel(plain(words.factor(sweep.focus.axis, *latent), LABEL_WIDTH))
    if names := list(sweep.categories.values()):
        label_categories(ax, list(map(words.level, names)))


def label_categories(ax: "Axes", names: list[str]) -> None:
    """They stand at 0, 1, 2."""
    crowded = len(names) * max(map(len, names)) > 36
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    ax.set_xticks(ticks, [plain(names[n], 28) for n in ticks], **slant)
    ax.set_xlim(-0.4, len(names) - 0.6)


def draw_tau(
    fit: Results, words: Words, x: str | None, term: str | None, prob: float, target: Target
) -> Canvas:
    design = fit.design
    if not (factors := curves.tau_factors(design)):
        raise NotApplicable(
            'No between-person SD has a predictor. Add one, as in "tau_sigma ~ years"; '
            "fit.plot.correlations() shows the constant SDs."
        )
    sweep, sd_curves = curves.between_sds(fit, x or str(variables_of(factors)[0]), prob)
    by_effect: dict[str, list[tuple[Effect, Curve]]] = {}
    for effect, curve in sd_curves:
        by_effect.setdefault(_name(effect), []).append((effect, curve))
    if term is not None and term not in by_effect:
        raise ValueError(f'That predicts no SD of "{term}". {suggestion(term, by_effect)}')
    panels = [each for name, each in by_effect.items() if term in (None, name)]
    size = (7.2 if len(panels) > 1 else 5.2, 0.8 + 3.1 * -(-len(panels) // 2))
    canvas, keys = Canvas.of(target, size, len(panels), 2), {}
    for ax, own in zip(canvas.panels, panels, strict=False):
        for number, (effect, curve) in enumerate(own):
            mark, shift = mark_of(design, curve.role), 0.16 * (number - (len(own) - 1) / 2)
            label = ", ".join(
                [words.role(curve.role) if curve.role else "Estimate", interval_words(prob)]
            )
            keys[label] = _population(ax, sweep, curve, mark, mark.colour, shift)
            if not sweep.categories:
                rug(ax, curve.own_x, mark, number)
            set_title(ax, f"{PART_NAMES[effect.part]}: {words.column(effect.column)}")
            ax.set_ylabel(plain(f"Between-{effect.group} SD", LABEL_WIDTH))
        ax.set_ylim(bottom=0)
        _label_x(ax, words, sweep)
    canvas.legend(keys)
    return canvas


def _name(effect: Effect) -> str:
    return coefficient_name(effect.part, effect.column.label, None)


def rug(ax: "Axes", x: np.ndarray, mark: Mark, level: int) -> None:
    """Where the predictor was observed."""
    seen = np.unique(x)
    seen = seen[thinned(len(seen), 500)]
    look: Any = {"color": mark.colour, "linewidth": THIN, "transform": ax.get_xaxis_transform()}
    ax.vlines(seen, 0.025 * level, 0.025 * level + 0.02, **look)
