"""Interaction plots, Johnson–Neyman regions and response surfaces."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from dyadmelsm._util.draws import thinned
from dyadmelsm.analysis.moderation.grid import Setting
from dyadmelsm.analysis.moderation.interactions import Line, Lines
from dyadmelsm.analysis.moderation.johnson_neyman import UNCLEAR, Region
from dyadmelsm.analysis.moderation.means import LINK
from dyadmelsm.analysis.moderation.surface import Surface
from dyadmelsm.analysis.moderation.variables import ROLE, Variable
from dyadmelsm.analysis.results import NotApplicable
from dyadmelsm.display.canvas import (
    GREEN,
    GREY,
    INK,
    PINK,
    RED,
    SMALL,
    THIN,
    Canvas,
    Target,
    plain,
)
from dyadmelsm.output.plots.curves import LABEL_WIDTH, label_categories, rug
from dyadmelsm.output.plots.wording import Words, interval_words
from dyadmelsm.output.style import Mark, mark_of, set_title
from dyadmelsm.output.tables.record import rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.path import Path

_COLOURS = (GREEN, INK, RED, PINK, "#56B4E9", "#8C6D31", "#5E3C99", GREY)
_DASHES = ("--", "-", (0, (1, 1.2)), "-.")
_MARKERS = ["v", "o", "^", "s", "D", "P", "X", "*"]
_USUAL = ("−1 SD", "mean", "+1 SD")
_MOST_PANELS = 12
_SURFACE_POINTS, _MOST_POINTS = 61, 500


def _name(words: Words, x: Variable) -> str:
    if x.node == ROLE:
        return "Role"
    return words.factor(x.node, *(["minus own level"] if x.is_lag else []))


def _number(x: Variable, value: float) -> str:
    return rounded(value, x.decimals(value)).text


def _value(words: Words, x: Variable, value: Any) -> str:
    if x.node == ROLE:
        return words.role(value)
    return words.level(value) if isinstance(value, str) else _number(x, value)


def _stated(words: Words, x: Variable, value: Any) -> str:
    """Such as "age = 31.20 (−1 SD)"."""
    text = _value(words, x, value)
    if x.node == ROLE:
        return text
    if x.levels:
        return f"{_name(words, x)}: {text}"
    said = (
        []
        if x.is_discrete
        else [name for v, name in zip(x.usual, _USUAL, strict=True) if v == value]
    )
    said += ["outside the data"] if x.is_outside(value) else []
    return f"{_name(words, x)} = {text}" + (f" ({', '.join(said)})" if said else "")


def _canvas(target: Target, settings: Sequence[Setting], height: float, **grid: Any) -> Canvas:
    """Roles stand side by side."""
    count = len(settings)
    if count > _MOST_PANELS:
        raise NotApplicable(f"That is over {_MOST_PANELS} panels. Choose values with at=.")
    has_roles = any(x.node == ROLE for x in settings[0])
    columns = 3 if count % 3 == 0 and not has_roles else 2
    size = (7.2 if count > 1 else 5.2, 0.9 + height * -(-count // columns))
    canvas = Canvas.of(target, size, count, columns, **grid)
    if len(canvas.panels) < count:
        raise ValueError(f"This figure has {count} panels. Pass as many axes, or leave ax out.")
    return canvas


def _title(ax: "Axes", words: Words, setting: Setting, *first: str) -> None:
    in_order = sorted(setting.items(), key=lambda item: item[0].node != ROLE)
    set_title(ax, "\n".join([*first, *(_stated(words, *item) for item in in_order)]), 38)


def _label_outside(canvas: Canvas, x: str, y: str) -> None:
    """In our own figure, only the left and the lowest panels have labels."""
    for ax in canvas.panels:
        place = ax.get_subplotspec() if canvas.figure else None
        if not place or place.is_first_col():
            ax.set_ylabel(plain(y, LABEL_WIDTH))
        if not place or place.num1 + place.get_gridspec().ncols >= len(canvas.panels):
            ax.set_xlabel(plain(x, LABEL_WIDTH))
            ax.tick_params(labelbottom=True)


def what_is_fitted(words: Words, part: str, scale: str) -> str:
    """The label of an axis that shows a part."""
    family, outcome = words.design.family, words.outcome
    if part == "mu" and (scale != LINK or family.is_continuous):
        return words.answer("mean")
    if part == "mu" and (family.is_numeric or family.needs_order):
        return f"Mean of {words.underlying}"
    if part == "mu":
        linked = {"logit": "Log odds", "probit": "Probit", "log": "Log mean"}[family.link]
        return f"{linked} of {outcome}"
    if part == "zero":
        return f"{'Log odds' if scale == LINK else 'Probability'} that {outcome} is 0"
    said, linked = "Partners' residual correlation", "Fisher z of"
    if part == "sigma":
        said, linked = words.family.sigma or words.answer("sd"), "Log"
    return f"{linked} {said[0].lower()}{said[1:]}" if scale == LINK else said[0].upper() + said[1:]


def _line(ax: "Axes", lines: Lines, line: Line, mark: Mark, shift: float) -> Any:
    """Draws it with its interval, and returns their entry in a legend."""
    estimate, lower, upper = line.table[["estimate", "lower", "upper"]].to_numpy().T
    look: Any = {"color": mark.colour, "linestyle": mark.dashes, "linewidth": 1.8, "gid": "line"}
    if lines.x.is_discrete:
        x = np.arange(len(line.x)) + shift
        ax.vlines(x, lower, upper, color=mark.colour, linewidth=1.4, gid="interval")
        return ax.plot(x, estimate, marker=mark.marker, markersize=5, **look)[0]
    band = ax.fill_between(
        line.x, lower, upper, color=mark.colour, alpha=0.16, lw=0, gid="interval"
    )
    return band, ax.plot(line.x, estimate, **look)[0]


def _marks(words: Words, lines: Lines) -> list[Mark]:
    values = lines.values[lines.by]
    if lines.by.node == ROLE:
        return [mark_of(words.design, role) for role in values]
    each = zip(values, _COLOURS, _MARKERS, cycle(_DASHES), strict=False)
    return [Mark(colour, colour, marker, dashes) for _, colour, marker, dashes in each]


def draw_interaction(words: Words, lines: Lines, prob: float, target: Target) -> Canvas:
    panels, marks, keys = lines.panels, _marks(words, lines), {}
    canvas = _canvas(target, panels, 3.1, sharex=True, sharey=True)
    for ax, panel in zip(canvas.panels, panels, strict=True):
        for k, (line, mark) in enumerate(zip(lines.lines(panel, prob), marks, strict=True)):
            shift = min(0.08, 0.4 / len(marks)) * (k - (len(marks) - 1) / 2)
            keys[_stated(words, lines.by, line.by)] = _line(ax, lines, line, mark, shift)
        if lines.x.is_discrete:
            label_categories(ax, [_value(words, lines.x, x) for x in lines.values[lines.x]])
        _title(ax, words, panel)
    fitted = what_is_fitted(words, lines.means.part, lines.means.scale)
    _label_outside(canvas, _name(words, lines.x), fitted)
    canvas.legend(keys)
    return canvas


def _slope_words(words: Words, region: Region) -> str:
    slope, name = region.slope, _name(words, region.slope.x)
    what = f"Slope of {name}"
    if slope.level is not None:
        against = _value(words, slope.x, slope.reference) if slope.reference else "average"
        what = f"{_value(words, slope.x, slope.level)} minus {against}"
    return what


def draw_regions(words: Words, regions: Sequence[Region], target: Target) -> Canvas:
    """Those of the first part that has any."""
    from matplotlib.patches import Patch

    first = regions[0]
    own = [region for region in regions if region.slope.part == first.slope.part]
    own = _roles_side_by_side(own)
    canvas = _canvas(target, [region.setting for region in own], 3.1, sharex=True, sharey=True)
    is_one_slope = all(region.slope is first.slope for region in own)
    for ax, region in zip(canvas.panels, own, strict=True):
        _region(ax, region, mark_of(words.design, region.role))
        _title(ax, words, region.setting, *([] if is_one_slope else [_slope_words(words, region)]))
    what = _slope_words(words, first) if is_one_slope else "Difference"
    fitted = what_is_fitted(words, first.slope.part, LINK)
    fitted = fitted if fitted.startswith("Fisher") else fitted[0].lower() + fitted[1:]
    _label_outside(canvas, _name(words, first.moderator), f"{what}\non the {fitted}")
    interval = interval_words(first.prob)
    canvas.legend(
        {
            f"The {interval} excludes 0": Patch(facecolor=INK, alpha=0.45, lw=0),
            "It holds 0": Patch(facecolor="white", edgecolor=GREY, hatch="////", lw=0),
        }
    )
    return canvas


def _roles_side_by_side(regions: list[Region]) -> list[Region]:
    by_role = [
        [x for x in regions if x.role == role] for role in dict.fromkeys(x.role for x in regions)
    ]
    if len({len(own) for own in by_role}) > 1:
        return regions
    return [region for pair in zip(*by_role, strict=True) for region in pair]


def _region(ax: "Axes", region: Region, mark: Mark) -> None:
    cuts = [start for start, _, _ in region.stretches[1:]]
    x = np.union1d(region.along, cuts)
    estimate, lower, upper = region.described(x)[["estimate", "lower", "upper"]].to_numpy().T
    for start, stop, verdict in region.stretches:
        look: Any = {"facecolor": mark.colour, "alpha": 0.45}
        if verdict == UNCLEAR:
            look = {"facecolor": "white", "edgecolor": GREY, "hatch": "////"}
        ax.fill_between(x, lower, upper, (start <= x) & (x <= stop), lw=0, gid=verdict, **look)
    ax.plot(x, lower, x, upper, color=mark.dark, linewidth=THIN)
    ax.plot(x, estimate, color=mark.dark, linewidth=1.8, gid="slope")
    ax.axhline(0, color=INK, linewidth=THIN)
    for k, cut in enumerate(cuts):
        ax.axvline(cut, color=INK, linewidth=1, linestyle="--", gid="boundary")
        # Two boundaries' numbers face away from each other.
        side = -1 if (k == 0 and len(cuts) > 1) else 1
        ax.annotate(
            _number(region.moderator, cut),
            (cut, 1),
            (3 * side, -2),
            ("data", "axes fraction"),
            "offset points",
            ha="left" if side > 0 else "right",
            va="top",
            fontsize=SMALL,
        )
    ax.margins(y=0.12)
    rug(ax, region.seen, mark, 0)


def _outline(points: np.ndarray) -> "Path":
    from matplotlib.path import Path
    from scipy.spatial import ConvexHull

    corners = points[ConvexHull(points, qhull_options="QJ").vertices]
    return Path(np.vstack([corners, corners[:1]]), closed=True)


def draw_surface(words: Words, surface: Surface, target: Target) -> Canvas:
    """Contours over the data alone, since a surface says nothing where nobody is."""
    from matplotlib.ticker import MaxNLocator

    settings, centre = surface.settings, surface.centre
    canvas = _canvas(target, settings, 3.2, sharex=True, sharey=True)
    both = np.concatenate([surface.x.values, surface.z.values])
    along = both.min() + np.ptp(both) * np.linspace(-0.03, 1.03, _SURFACE_POINTS)
    x, z = np.meshgrid(along, along)
    seen = [surface.points(setting) for setting in settings]
    fitted = np.concatenate([surface.heights(a, *b.T) for a, b in zip(settings, seen, strict=True)])
    levels, keys = MaxNLocator(9).tick_values(fitted.min(), fitted.max()), {}
    for ax, setting, points in zip(canvas.panels, settings, seen, strict=True):
        height = surface.heights(setting, x, z)
        filled = ax.contourf(x, z, height, levels, cmap="YlGnBu", alpha=0.75, extend="both")
        edges = ax.contour(x, z, height, levels, colors=INK, linewidths=THIN, linestyles="-")
        for contours in (filled, edges):
            contours.set_clip_path(_outline(points), ax.transData)
        dots = points[thinned(len(points), _MOST_POINTS)].T
        ax.scatter(dots[0], dots[1], 7, color=INK, edgecolors="white", linewidths=0.3, gid="data")
        for name, dashes, slope in (("congruence", "-", 1), ("incongruence", "--", -1)):
            line = ax.plot(along, centre + slope * (along - centre), dashes, color=RED, lw=1.4)
            keys[f"Line of {name}"] = line[0]
        ax.set(xlim=along[[0, -1]], ylim=along[[0, -1]], box_aspect=1)
        _title(ax, words, setting)
    bar = canvas.panels[0].figure.colorbar(filled, ax=canvas.panels, shrink=0.8, extendfrac=0)
    bar.set_label(plain(what_is_fitted(words, surface.means.part, LINK), LABEL_WIDTH))
    bar.ax.tick_params(labelsize=SMALL)
    _label_outside(canvas, _name(words, surface.x), _name(words, surface.z))
    canvas.legend(keys)
    return canvas
