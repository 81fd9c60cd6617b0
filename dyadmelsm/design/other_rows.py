"""A fitted model's Design on other rows: some of its own, or new ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.design.design import Design, Outcome, Predictor, Steps
from dyadmelsm.design.grid import on_grid
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError
from dyadmelsm.families.base import Answers, Family
from dyadmelsm.formula.coding import Coder, Column, Latent
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Levels, Value


@dataclass(frozen=True, eq=False)
class Part:
    """A Design on some rows. `levels` gives each grouping's levels in the whole, or -1 if new."""

    design: Design
    rows: Integers
    levels: tuple[Integers, ...]

    def effects(self, whole: Sequence[Floats]) -> list[Floats]:
        return [drawn[:, levels] for drawn, levels in zip(whole, self.levels, strict=True)]


def _mapped(
    design: Design,
    convert: Callable[[str, Column], Column],
    levels: Sequence[Levels],
    paired: Any,
    of_spread: Callable[[str, Column], Column] | None = None,
    **fields: Any,
) -> Design:
    convert = cache(convert)
    of_spread = cache(of_spread) if of_spread else convert

    def used(part: str, predictor: Predictor) -> Mask:
        if design.steps or design.has_several_outcomes:
            return ~np.isnan(fields.get("outcomes", design.outcomes)[predictor.outcome].values)
        return paired if part == "rho" else np.ones(len(paired), bool)

    predictors = {
        part: replace(
            predictor,
            columns=tuple(convert(part, column) for column in predictor.columns),
            offsets=tuple(convert(part, column) for column in predictor.offsets),
            used=used(part, predictor),
        )
        for part, predictor in design.predictors.items()
    }
    groupings = []
    for grouping, found in zip(design.groupings, levels, strict=True):
        effects = tuple(
            replace(
                effect,
                column=convert(effect.part, effect.column),
                spreads=tuple(
                    replace(s, column=of_spread(effect.part, s.column)) for s in effect.spreads
                ),
            )
            for effect in grouping.effects
        )
        groupings.append(replace(grouping, effects=effects, levels=found.labels, level=found.codes))
    return replace(design, predictors=predictors, groupings=tuple(groupings), **fields)


def subset(design: Design, rows: Integers, keep_levels: bool | Sequence[Integers] = False) -> Part:
    """Some rows with their columns as they are: an observed lag still holds the answer of a row left out.

    `keep_levels` keeps each grouping's levels without a row: all of them, or those given.
    """

    @cache
    def latent(whole: Latent) -> Latent:
        return replace(whole, observed=whole.observed[rows])

    def convert(_: str, column: Column) -> Column:
        steady, varying = column.steady[rows], column.varying[rows]
        latents = tuple(map(latent, column.latents))
        return replace(column, steady=steady, varying=varying, latents=latents)

    index = design.index.take(rows)
    if isinstance(keep_levels, bool):
        groupings = design.groupings
        kept = [
            np.arange(len(g.levels)) if keep_levels else np.unique(g.level[rows]) for g in groupings
        ]
        if design.qualified and design.joint and not keep_levels:
            # The other outcomes may have been answered on days on which this one was not.
            of_couples = np.isin(design.joint.index.dyad, kept[0])
            kept[1:] = [np.unique(g.level[of_couples]) for g in design.joint.groupings[1:]]
    else:
        kept = list(keep_levels)
    levels = [
        Levels(np.searchsorted(own, g.level[rows]).clip(max=len(own) - 1), g.levels[own])
        for g, own in zip(design.groupings, kept, strict=True)
    ]
    if len(kept[0]) < len(index.dyads):
        index = index.without_empty_dyads()
    outcomes = tuple(outcome.take(rows) for outcome in design.outcomes)
    fields: dict[str, Any] = {"index": index, "outcomes": outcomes, "rows": design.rows[rows]}
    if steps := design.steps:
        origin = None if steps.fitted_rows is None else steps.fitted_rows[rows]
        fields["steps"] = Steps(
            steps.lead, steps.is_start[rows], steps.is_row[rows], steps.paired, origin
        )
    fields["joint"] = design.joint and _joint_subset(design.joint, rows, kept)
    fields["equations"] = tuple(subset(each, rows, kept).design for each in design.equations)
    return Part(_mapped(design, convert, levels, index.correlated, **fields), rows, tuple(kept))


def equations(design: Design) -> list[Design]:
    """Each of several outcomes as a model of its own, on the rows with its answer.

    Its joint design is that of all, which its latent factors come from. One outcome is itself.
    """
    if not design.equations:
        return [design]
    if "equations" not in design.kept:
        found = []
        for k, whole in enumerate(design.equations):
            own = subset(whole, np.flatnonzero(~np.isnan(whole.outcome.values)), True).design
            if (joint := design.joint) and joint.steps:
                is_row = joint.steps.is_row & ~np.isnan(joint.outcomes[k].values)
                own = replace(
                    own, joint=replace(joint, focus=k, steps=replace(joint.steps, is_row=is_row))
                )
            found.append(own)
        design.kept["equations"] = found
    return design.kept["equations"]


def _joint_subset(joint: Design, rows: Integers, levels: Sequence[Integers]) -> Design:
    """Every occasion of these couples. An answer outside the model's `rows` counts as missed."""
    assert joint.steps is not None
    is_row = np.zeros(joint.n_rows, bool)
    is_row[np.flatnonzero(joint.steps.is_row)[rows]] = True
    outcomes = list(joint.outcomes)
    for k in joint.responses if joint.focus is None else [joint.focus]:
        missed = outcomes[k].mapped(lambda x: np.where(is_row, x.T, np.nan).T)
        outcomes[k] = replace(missed, trials=outcomes[k].trials)
    joint = replace(joint, outcomes=tuple(outcomes), steps=replace(joint.steps, is_row=is_row))
    return subset(joint, np.flatnonzero(np.isin(joint.index.dyad, levels[0])), levels).design


def in_chunks(
    design: Design, draws: int, cells: int = 400_000, by_couple: bool = False
) -> Iterator[Part]:
    """Whole couples at a time, with about so many cells in an array of draws by rows."""
    first_row = np.searchsorted(design.index.dyad, design.index.dyad)
    if not (design.dyadic or by_couple):
        first_row = np.arange(design.n_rows)
    chunk = first_row // max(1, cells // draws)
    for rows in np.split(np.arange(design.n_rows), np.flatnonzero(np.diff(chunk)) + 1):
        yield subset(design, rows)


def coder(rows: Rows, part: str) -> Coder:
    if kind_of(part) == "rho":
        return Coder(rows.factors, rows.index.dyad, rows.index.correlated)
    return Coder(rows.factors, rows.index.person, np.ones(len(rows.index), bool))


def on_rows(design: Design, rows: Rows) -> Part:
    """The model on rows that `model_rows` made with it as `fitted`."""
    index = rows.index
    _check_estimable(design, rows)
    levels = [
        rows.groups[g.term] if g.term else Levels(index.dyad, index.dyads) for g in design.groupings
    ]
    known = [
        g.levels.map(str).get_indexer(own.labels.map(str))
        for g, own in zip(design.groupings, levels, strict=True)
    ]
    moved = _mapped(
        design,
        lambda part, column: coder(rows, part).again(column),
        levels,
        index.correlated,
        lambda part, column: replace(coder(rows, part), factors=rows.as_observed).again(column),
        index=index,
        outcomes=tuple(
            _with_answers(outcome, answers)
            for outcome, answers in zip(design.outcomes, rows.all_answers, strict=True)
        ),
        rows=rows.positions,
        equations=tuple(
            on_rows(each, replace(rows, answers=answers, further_answers=())).design
            for each, answers in zip(design.equations, rows.all_answers, strict=False)
        ),
    )
    if design.joint and design.joint.steps:
        joint = on_grid(design.joint, moved, rows, design.joint.steps.lead)
        moved = replace(moved, joint=_with_fitted_rows(joint, design.joint, known[0]))
    return Part(moved, rows.positions, tuple(known))


def _with_fitted_rows(joint: Design, fitted: Design, couples: Integers) -> Design:
    """`couples` says which fitted couple each one is, or -1."""
    assert joint.steps is not None
    own, index = joint.index, fitted.index
    cells = pd.MultiIndex.from_arrays([index.person, index.clock])
    origin = cells.get_indexer(
        pd.MultiIndex.from_arrays([2 * couples[own.dyad] + own.member, own.clock])
    )
    return replace(joint, steps=replace(joint.steps, fitted_rows=origin))


def with_latent_values(design: Design, values: Callable[[Latent], Floats]) -> Design:
    """With these values in place of its latent factors' stand-ins."""

    @cache
    def latent(before: Latent) -> Latent:
        return replace(before, observed=values(before))

    return _mapped(
        design,
        lambda _, column: replace(column, latents=tuple(map(latent, column.latents))),
        [Levels(grouping.level, grouping.levels) for grouping in design.groupings],
        design.index.correlated,
    )


def _check_estimable(design: Design, rows: Rows) -> None:
    """Refuses rows for which it would matter which aliased columns were left out."""
    for part, predictor in design.predictors.items():
        coding = coder(rows, part)
        for alias in predictor.aliases:
            gap = coding.again(alias.column).observed
            size = np.abs(gap)
            for cause, weights in zip(alias.causes, alias.weights.T, strict=True):
                share = weights[rows.index.member] * coding.again(cause).observed
                gap, size = gap - share, size + np.abs(share)
            if (unknown := coding.used & (np.abs(gap) > 1e-6 * size)).any():
                values = {
                    f: rows.factors[f]
                    for c in (alias.column, *alias.causes)
                    for f in c.term.factors
                }
                cell = " and ".join(
                    f'{factor} "{value.levels[value.codes[unknown.argmax()]]}"'
                    for factor, value in values.items()
                    if isinstance(value, Value) and value.levels
                )
                raise DataError(
                    f"No fitted row has {cell}, so the model has no estimate there. Leave out the "
                    "rows with this combination."
                )


def _with_answers(outcome: Outcome, answers: Answers) -> Outcome:
    values = _coded(answers, outcome.family)
    items = values[:, None] if len(outcome.items) == 1 else answers.items
    return replace(outcome, values=values, trials=answers.trials, item_values=items)


def _coded(answers: Answers, family: Family) -> Floats:
    """New answers as the fitted family codes them; NaN for a category that it has not seen."""
    if not family.labels:
        return answers.values
    codes = dict(zip(family.labels, family.codes, strict=True))
    values, position = np.unique(answers.values, return_inverse=True)
    labels = [answers.levels[int(x)] if answers.levels and x >= 0 else f"{x:g}" for x in values]
    return np.array([codes.get(label, np.nan) for label in labels])[position]
