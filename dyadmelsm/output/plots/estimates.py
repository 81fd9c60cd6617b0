"""Figures of estimates: coefficients, correlations, each couple's rho, and shrinkage."""

from itertools import batched, groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.analysis.synchrony import rho_by_couple
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.display.canvas import GREY, INK, PALE, SMALL, THIN, Canvas, Target, line_count, plain
from dyadmelsm.errors import listing, suggestion
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.formula.parts import kind_of, own_part
from dyadmelsm.output.plots.wording import PART_NAMES, Words, interval_words
from dyadmelsm.output.style import EVERYONE, MEMBERS, label_rows, mark_of, mark_zero, set_title
from dyadmelsm.output.tables.record import correlation_cell, in_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = PART_NAMES | {
    "tau_mu": "Spread of location effects",
    "tau_sigma": "Spread of scale effects",
}
_UNITS = {name: part.scale for name, part in PARTS.items()} | {
    "item": "the item's units",
    "tau_mu": "log SD",
    "tau_sigma": "log SD",
}
_LABEL_WIDTH, _BLOCK_WIDTH = 32, 26
_MOST_SIGNS = 5  # that fit a cell at full size
_PAGE = 9.0  # inches
_MOST_COUPLE_LABELS = 36
_MOST_LEVEL_LABELS = 40


def draw_coefficients(
    words: Words,
    summary: pd.DataFrame,
    part: str | None,
    intercepts: bool,
    prob: float,
    target: Target,
) -> Canvas:
    table = _coefficients_of(pd.DataFrame(summary[summary["kind"] == "coef"]), part, intercepts)
    design, table["words"] = words.design, _words(words.terms, table)
    # The items share a panel, in which each has a row.
    for name, item in table["part"].map(words.item_of).items():
        if item:
            table.loc[name, ["words", "term2"]] = [f"{item}: {table.loc[name, 'words']}", item]
    table["part"] = table["part"].map(kind_of)
    table["title"] = table["part"].map(_TITLES)
    if design.has_several_outcomes:
        table = table.sort_values(
            "outcome", key=lambda x: x.map(words.outcome_names.index), kind="stable"
        )
        table["title"] += " of " + table["outcome"].map(words.named)
        table["part"] = list(map(own_part, table["part"], table["outcome"]))
    parts = [rows for _, rows in table.groupby("part", sort=False)]
    heights = [_height([plain(w, _LABEL_WIDTH) for w in rows["words"].unique()]) for rows in parts]
    columns = 2 if design.has_several_outcomes and sum(heights) + 0.8 * len(parts) > _PAGE else 1
    heights = [max(row) for row in batched(heights, columns)]
    size = (7.2 if columns == 1 else 10.5, 0.6 + sum(heights) + 0.8 * len(heights))
    canvas = Canvas.of(target, size, len(parts), columns, height_ratios=heights)
    if len(canvas.panels) < len(parts):
        together = table.assign(words=table["title"] + ": " + table["words"])
        _forest(canvas.panels[0], design, together)
        canvas.panels[0].set_xlabel(f"Coefficient, {interval_words(prob)}")
    else:
        for ax, rows in zip(canvas.panels, parts, strict=True):
            _forest(ax, design, rows)
            own = rows["part"].iloc[0]
            unit = _UNITS.get(kind_of(own)) or _unit_of_mean(words.of_part(own))
            set_title(ax, rows["title"].iloc[0])
            ax.set_xlabel(
                plain(f"Coefficient ({unit}), {interval_words(prob)}", 56 if columns == 1 else 36)
            )
    keys = {words.role(role): mark_of(design, role).key(line=False) for role in design.roles}
    if keys and table["partner"].isna().any():
        keys["both partners"] = EVERYONE.key(line=False)
    canvas.legend(keys)
    return canvas


def _unit_of_mean(words: Words) -> str:
    family = words.design.family
    if not family.is_numeric:
        return f"{family.link} scale"
    return f"units of {words.underlying}"


def _height(labels: list[str]) -> float:
    return (len(labels) + 0.2) * (0.16 + 0.15 * line_count(labels))


def _coefficients_of(table: pd.DataFrame, part: str | None, intercepts: bool) -> pd.DataFrame:
    """An intercept would dwarf the slopes, so by default it shows only where there are none."""
    kinds = table["part"].map(kind_of)
    if part is not None and part not in {*table["part"], *kinds}:
        known = listing(f'"{name}"' for name in kinds.unique())
        raise NotApplicable(f'"{part}" has no coefficients here. Those of {known} can be shown.')
    table = table[(table["part"] == part) | (kinds == part)] if part else table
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


def correlated_groupings(fit: Results) -> dict[str, Grouping]:
    correlated = [g for g in fit.design.groupings if (g.cor >= 0).any() and fit.has_effects]
    return {effect.group: grouping for grouping in correlated for effect in grouping.effects}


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
            "This fit has no correlated random effects. They come from a term such as "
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
    notes += ["A dash: 0 by the model."] if np.tril(grouping.cor < 0, -1).any() else []
    unknown = table["lower"].iloc[grouping.cor[grouping.cor >= 0]].isna()
    notes += ["At a boundary there is no interval."] if unknown.any() else []
    ax.set_xlabel(plain(" ".join(notes), max(36, 7 * size)), fontsize=SMALL)
    return canvas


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
        sd = in_figure(table.iloc[effect.sd])
        fitting: Any = {"fontsize": look["fontsize"] * min(1, _MOST_SIGNS / len(sd))}
        ax.text(i, i, sd, style="italic", **look | fitting)
        for j, place in enumerate(grouping.cor[i, :i]):
            colour = "white" if abs(matrix[i, j]) > 0.6 else INK
            weight = "bold" if shown[i, j] and clear[place] else "normal"
            text = correlation_cell(matrix[i, j]).text or "n/a" if shown[i, j] else "–"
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
            width = 1.8 if effects[rows[0] - 1].part != part else THIN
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
        name = ", ".join(filter(None, [words.part(part), _whose(words, effects[rows[0]])]))
        place: Any = {"xytext": (6, 0), "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(
            plain(name, _BLOCK_WIDTH),
            (end + 0.08, (top + end) / 2),
            va="center",
            fontsize=SMALL,
            **place,
        )


def draw_synchrony(fit: Results, prob: float, target: Target) -> Canvas:
    table = rho_by_couple(fit, prob).sort_values("estimate", kind="stable")
    x, few = np.arange(len(table)), len(table) <= _MOST_COUPLE_LABELS
    names = [str(name) for name in table.index]
    canvas = Canvas.of(target, (7.2, 3.8 + 0.07 * max(map(len, names)) * few))
    ax, mark = canvas.panels[0], EVERYONE
    width = np.clip(150 / len(x), THIN, 1.6)
    bars = ax.vlines(x, table["lower"], table["upper"], mark.colour, lw=width, gid="interval")
    points = ax.plot(
        x, table["estimate"].to_numpy(), "o", color=mark.dark, ms=2.6 * width, gid="estimate"
    )
    mark_zero(ax, vertical=False)
    upright = few and sum(map(len, names)) + len(names) > 80
    ax.set_xticks(x if few else [], list(map(plain, names)) * few, rotation=90 * upright)
    ax.set(
        xlabel=f"{len(x):,} couples, in order of synchrony", ylabel="Partners' residual correlation"
    )
    canvas.legend({"Each couple": points[0], interval_words(prob): bars})
    return canvas


def draw_shrinkage(
    words: Words, table: pd.DataFrame, term: str | None, group: str | None, target: Target
) -> Canvas:
    rows = _chosen(_chosen(table, "group", group), "term", term).sort_values("partial_pooling")
    design = words.design
    y, few = np.arange(len(rows)), len(rows) <= _MOST_LEVEL_LABELS
    canvas = Canvas.of(target, (6.4, 2.0 + 0.17 * len(rows) if few else 6.0))
    ax, size = canvas.panels[0], 30 if few else 8
    own, partial, pooled = (rows[f"{kind}_pooling"] for kind in ("no", "partial", "complete"))
    roles = rows["partner"] if design.roles else [None] * len(rows)
    ax.hlines(y, own.fillna(partial), partial, color=GREY, linewidth=THIN, zorder=1)
    keys: dict[str, Any] = {
        "No pooling": ax.scatter(own, y, size, facecolors="white", edgecolors=GREY)
    }
    for role in dict.fromkeys([*design.roles, *roles]):
        at, mark = np.array([each == role for each in roles]), mark_of(design, role)
        label = (
            f"Partial pooling: {words.role(role)}" if role in design.roles else "Partial pooling"
        )
        if at.any():
            keys[label] = ax.scatter(
                partial[at], y[at], size, mark.colour, marker=mark.marker, label=label
            )
    spread = pooled.groupby(np.array(roles, dtype=str)).agg(np.ptp)
    # Each role has one value; a moderator gives each level its own.
    if (spread <= 1e-9 * pooled.abs().max()).all():
        for role, value in dict(zip(roles, pooled, strict=True)).items():
            colour = mark_of(design, role).colour if design.roles else INK
            ax.axvline(value, color=colour, ls="--", lw=1, zorder=0, label="Complete pooling")
        keys["Complete pooling"] = ax.plot([], [], color=INK, ls="--", lw=1)[0]
    else:
        keys["Complete pooling"] = ax.scatter(
            pooled, y, size, color=INK, marker="|", label="Complete pooling"
        )
    names = [plain(f"{level} (n = {n})") for level, n in zip(rows["level"], rows["n"], strict=True)]
    ax.set_yticks(y if few else [], names * few)
    ax.set_xlabel(plain(words.terms[rows["term"].iloc[0]], 60))
    ax.set_ylabel(plain(f"Each {words.level(rows['group'].iloc[0])}, in order of the estimate", 50))
    canvas.legend(keys)
    return canvas


def _chosen(table: pd.DataFrame, column: str, value: str | None) -> pd.DataFrame:
    known = list(table[column].unique())
    if value is not None and value not in known:
        raise ValueError(f'No random effect has the {column} "{value}". {suggestion(value, known)}')
    return table[table[column] == (known[0] if value is None else value)]
