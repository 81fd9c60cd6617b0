"""The temporal and the same-occasion network. Lengths are inches of a figure of its own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis import network
from dyadmelsm.analysis.network import Edge, Series
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.display.canvas import GREY, INK, RED, SMALL, THIN, Canvas, Target, plain
from dyadmelsm.errors import listing, suggestion
from dyadmelsm.output.plots.wording import Words, interval_words
from dyadmelsm.output.style import EVERYONE, MEMBERS
from dyadmelsm.output.tables.record import in_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = TEMPORAL, SAME_OCCASION = "temporal", "same-occasion"
_NODE, _LOOP, _BEND, _SPACING = 0.5, 0.2, 0.17, 2.2
_THINNEST, _THICKEST = THIN, 5.0  # points
_FAINT, _DASHES = GREY, (3.0, 2.5)
_LEAST_FULL_WIDTH = 0.3  # in SDs: where all are smaller, none should look large
_NAME_WIDTH = 12


def draw_network(
    fit: Results,
    words: Words,
    kind: str,
    lag: int,
    standardised: bool,
    only_clear: bool,
    prob: float,
    target: Target,
) -> Canvas:
    from matplotlib.figure import Figure

    lag = _checked_lag(kind, lag)
    table = network.standardised(fit, lag, prob) if standardised else None
    in_sds = table is not None
    edges = list(network.edges(fit, table if in_sds else fit.summary(prob), lag, prob))
    if not edges:
        raise NotApplicable(
            f"The model has no outcome's lag of {lag}. Write one as in y ~ lag(y) + lag(partner(y))."
            if lag
            else "The model has no path between outcomes on one occasion, and no residual correlation."
        )
    nodes = _places(words.outcome_names, len(network.members(fit.design)))
    # The widths are the same with and without the unclear edges.
    largest = max(np.nan_to_num(abs(edge.size)) for edge in edges) or 1.0
    if in_sds or not any(edge.directed for edge in edges):
        largest = max(largest, _LEAST_FULL_WIDTH)
    edges = [e for e in edges if np.isfinite(e.size) and (e.is_clear or not only_clear)]
    is_own = target is None or isinstance(target, Figure)
    reach = np.abs(list(nodes.values())).max(axis=0) + _NODE + (0.7 if lag or not is_own else 0.1)
    width = max(2 * reach[0], 5.4)
    notes = list(_notes(fit, words, in_sds, edges, lag))
    if not is_own and not all(edge.is_clear for edge in edges):  # a legend would hide lines
        notes.append(f"Dashed: the {interval_words(prob)} holds 0.")
    note = plain(" ".join(notes), int(12 * width))
    canvas = Canvas.of(target, (width + 0.2, 2 * reach[1] + 0.9 + 0.16 * note.count("\n")))
    ax = canvas.panels[0]
    ax.set(xlim=(-reach[0], reach[0]), ylim=(-reach[1], reach[1]), xticks=[], yticks=[], aspect=1)
    ax.spines[:].set_visible(False)
    # On the user's axes everything shrinks with the room.
    zoom = 1.0 if is_own else min(1.0, *(0.58 * np.array(ax.bbox.size) / ax.figure.dpi / reach))
    ax.set_xlabel(note, fontsize=SMALL * zoom)
    curves = {edge: _curve(edge, nodes, edges) for edge in edges}
    for edge in sorted(edges, key=lambda edge: (edge.is_clear, -abs(edge.size))):
        points = _THINNEST + (_THICKEST - _THINNEST) * abs(edge.size) / largest
        _draw_edge(ax, edge, curves[edge], points, zoom)
    _label_edges(ax, {e: curve for e, curve in curves.items() if e.is_clear}, zoom)
    for series, centre in nodes.items():
        _draw_node(ax, words, series, centre, zoom)
    canvas.legend(_keys(edges, prob) if is_own else {})
    return canvas


def _checked_lag(kind: str, lag: int) -> int:
    if kind not in KINDS:
        raise ValueError(f'There is no network "{kind}". {suggestion(kind, KINDS)}')
    if not isinstance(lag, int) or lag < 1:
        raise ValueError(f"lag is a whole number of occasions from 1, not {lag!r}.")
    if kind == SAME_OCCASION and lag != 1:
        raise ValueError("lag is for the temporal network. Leave it out.")
    return lag if kind == TEMPORAL else 0


def _places(outcomes: Sequence[str], members: int) -> dict[Series, Floats]:
    """On a ring, the first member down its left side and the second as the mirror image."""
    count = len(outcomes) * members
    step = 2 * np.pi / count
    spacing = _SPACING * (1.15 if count <= 4 else 1)
    radius = spacing / 2 / np.sin(step / 2) if count > 1 else 0.0
    return {
        (name, member): radius * np.array([(2 * member - 1) * np.sin(angle), np.cos(angle)])
        for name, angle in zip(outcomes, step * (np.arange(len(outcomes)) + 0.5), strict=True)
        for member in range(members)
    }


def _curve(edge: Edge, nodes: Mapping[Series, Floats], edges: Sequence[Edge]) -> Floats:
    """Its points from rim to rim. Two edges between the same nodes bend apart."""
    start, end = nodes[edge.start], nodes[edge.end]
    t = np.linspace(0, 1, 400)[:, None]
    if edge.start == edge.end:
        outward = np.arctan2(start[1], start[0]) if start.any() else np.pi / 2
        turn = outward + np.pi - 2 * np.pi * t
        centre = start + (_NODE + 0.55 * _LOOP) * np.array([np.cos(outward), np.sin(outward)])
        points = centre + _LOOP * np.hstack([np.cos(turn), np.sin(turn)])
    else:
        shared = sum({e.start, e.end} == {edge.start, edge.end} for e in edges) > 1
        left = (end - start)[::-1] * [-1, 1] / np.linalg.norm(end - start)
        points = (
            start + t * (end - start) + 4 * t * (1 - t) * _BEND * left * (shared and edge.directed)
        )
    distance = np.minimum(*(np.linalg.norm(points - node, axis=1) for node in (start, end)))
    return points[distance > _NODE + 0.02]


def _colour(edge: Edge) -> str:
    return _FAINT if not edge.is_clear else INK if edge.size > 0 else RED


def _draw_edge(ax: "Axes", edge: Edge, curve: Floats, points: float, zoom: float) -> None:
    look: Any = {"color": _colour(edge), "zorder": 2 if edge.is_clear else 1}
    if edge.directed:
        length = (0.09 if edge.is_clear else 0.06) + 0.02 * points
        curve, tip = curve[: _before_head(curve, length) + 1], curve[-1]
        across = 0.42 * (tip - curve[-1])[::-1] * [-1, 1]
        ax.fill(*np.transpose([tip, curve[-1] + across, curve[-1] - across]), linewidth=0, **look)
    if not edge.is_clear:
        look["dashes"] = [each / points for each in _DASHES]
    ends = " -> " if edge.directed else " -- "
    name = ends.join(f"{outcome}[{member}]" for outcome, member in (edge.start, edge.end))
    ax.plot(*curve.T, linewidth=points * zoom, solid_capstyle="butt", gid=name, **look)


def _before_head(curve: Floats, length: float) -> int:
    return int(np.flatnonzero(np.linalg.norm(curve - curve[-1], axis=1) > length)[-1])


def _label_edges(ax: "Axes", curves: Mapping[Edge, Floats], zoom: float) -> None:
    """Each number lies on its own line, where the other lines and numbers are furthest away."""
    taken = np.full((1, 2), np.inf)
    behind = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": "none"}
    for edge, curve in sorted(curves.items(), key=lambda item: np.ptp(item[1], axis=0).max()):
        if edge.start == edge.end:
            apex = curve[len(curve) // 2]
            outward = apex - (curve[0] + curve[-1]) / 2
            place = apex + outward / np.linalg.norm(outward) * [0.24, 0.17]
        else:
            along = np.linspace(0.12, 0.78 if edge.directed else 0.88, 61)
            places = curve[(along * len(curve)).astype(int)]
            lines = np.vstack([taken, *(c[::4] for e, c in curves.items() if e != edge)])
            room = np.minimum(_nearest(places, lines), 0.13)
            room += np.minimum(_nearest(places, taken), 0.2)
            place = places[np.argmax(room - 0.01 * abs(along - 0.5))]
        taken = np.vstack([taken, place])
        text = in_figure({"estimate": edge.size})
        look: Any = {"ha": "center", "va": "center", "bbox": behind, "zorder": 3}
        ax.text(
            place[0],
            place[1],
            text,
            fontsize=(SMALL - 1) * zoom,
            color=INK,
            in_layout=False,
            **look,
        )


def _nearest(places: Floats, others: Floats) -> Floats:
    """A number is twice as wide as it is high."""
    return np.linalg.norm((places[:, None] - others) * [0.5, 1], axis=2).min(axis=1)


def _draw_node(ax: "Axes", words: Words, series: Series, centre: Floats, zoom: float) -> None:
    from matplotlib.patches import Circle

    (outcome, member), design = series, words.design
    colour = (MEMBERS[member] if design.roles else EVERYONE).colour
    ax.add_patch(Circle(tuple(centre), _NODE, fc="white", ec=colour, lw=1.8 * zoom, zorder=4))
    whose = [words.member(member)] if design.has_partners else []
    text = plain("\n".join([words.named(outcome), *whose]), _NAME_WIDTH)
    size = zoom * min(SMALL, 30 / (1 + text.count("\n")))
    look: Any = {"ha": "center", "va": "center", "zorder": 5, "in_layout": False}
    ax.text(centre[0], centre[1], text, fontsize=size, **look)


def _keys(edges: Sequence[Edge], prob: float) -> dict[str, Any]:
    from matplotlib.lines import Line2D

    shown = set(map(_colour, edges))
    keys = {
        "Positive": Line2D([], [], color=INK, linewidth=2),
        "Negative": Line2D([], [], color=RED, linewidth=2),
        f"{interval_words(prob)} holds 0": Line2D([], [], color=_FAINT, linestyle="--"),
    }
    return {label: line for label, line in keys.items() if line.get_color() in shown}


def _notes(
    fit: Results, words: Words, in_sds: bool, edges: Sequence[Edge], lag: int
) -> Iterator[str]:
    own = [path for path in network.paths(fit) if path.lag == lag]
    if any(edge.directed for edge in edges):
        what = f"effects at lag {lag}" if lag else "paths on the same occasion"
        yield f"Arrows are {'standardised' if in_sds else 'unstandardised'} {what}."
    if not all(edge.directed for edge in edges):
        yield "Lines without a head are residual correlations."
    yield "Width shows size." if edges else "No interval excludes 0."
    if any(path.moderated for path in own):
        yield f"Moderators stand at {'their means' if in_sds else 0}."
    if others := network.other_terms(fit, lagged=lag > 0):
        yield f"Not drawn: {listing((words.terms[term] for term in others), 3)}."
    if lag and (lags := sorted({path.lag for path in network.paths(fit)} - {0, lag})):
        yield f"The model also has lag {listing(lags)}."
