"""Each person's or group's own coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from dyadmelsm._util.arrays import Floats, Integers, Mask, nests
from dyadmelsm._util.draws import describe_draws
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.process import Process
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.formula.coding import Latent
from dyadmelsm.probability.links import link


@dataclass(frozen=True, eq=False)
class OwnCoefficients:
    """One effect for the levels that have rows: draws along the first axis, levels along the last."""

    effect: Effect
    levels: Integers
    labels: pd.DataFrame
    coefficient: Floats
    deviation: Floats


def own_coefficients(
    design: Design, values: Floats, effects: Sequence[Floats], persons: Process | None = None
) -> Iterator[OwnCoefficients]:
    """`persons` holds each draw's latent levels, as `latent_levels` gives them."""
    for grouping, drawn in zip(design.groupings, effects, strict=True):
        for e, effect in enumerate(grouping.effects):
            # An effect common to both partners adds to two different fixed effects.
            for_each = effect.member is None and design.roles and effect.part != "rho"
            for member in (0, 1) if for_each else (effect.member,):
                rows = design.rows_of(member)
                levels = np.unique(grouping.level[rows])
                deviation = drawn[:, levels, e]
                total = (
                    deviation + _fixed(design, grouping, effect, member, values, persons)[:, levels]
                )
                if effect.member is not None and grouping is design.groupings[0]:
                    total += _enclosing(design, effect, rows, effects)
                labels = _labels(design, grouping, effect, member, levels)
                yield OwnCoefficients(effect, levels, labels, total, deviation)


def effects_table(
    design: Design,
    values: Floats,
    effects: Sequence[Floats],
    prob: float,
    persons: Process | None = None,
) -> pd.DataFrame:
    tables = [
        own.labels.assign(
            **describe_draws(own.coefficient, prob), deviation=own.deviation.mean(axis=0)
        )
        for own in own_coefficients(design, values, effects, persons)
    ]
    if not tables:
        raise ValueError("The model has no random effects. Add a term such as (1 | person).")
    return pd.concat(tables, ignore_index=True)


def latent_levels(design: Design, draws: PooledDraws) -> Process | None:
    return draws.first_occasion(design.joint) if design.joint and draws.joint else None


def fixed_coefficients(design: Design, draws: PooledDraws) -> Floats:
    """(draws, couples, effects): what each of the unit's random effects is added to."""
    unit, persons = design.groupings[0], latent_levels(design, draws)
    each = [_fixed(design, unit, e, e.member, draws.values, persons) for e in unit.effects]
    return np.stack(each, axis=-1)


def _fixed(
    design: Design,
    grouping: Grouping,
    effect: Effect,
    member: int | None,
    values: Floats,
    persons: Process | None,
) -> Floats:
    """The term's fixed effect at each level's own values of the time-invariant predictors that moderate it."""
    rows, own, size = design.rows_of(member), effect.column, len(grouping.levels)
    level = grouping.level[rows]
    total = np.zeros((len(values), size))
    predictor = design.predictors[effect.part]
    for column, coef in zip(predictor.columns, predictor.coef[:, member or 0], strict=True):
        changing = tuple(latent for latent in column.latents if not latent.steady)
        moderates = (column.key, changing) == (own.key, own.latents) and (own.steady == 1).all()
        if not persons and any(_is_outcomes_mean(design, latent) for latent in column.latents):
            moderates = False  # The observed mean would be the answers themselves.
        if moderates or column.label == own.label:
            steady = column.steady if persons else column.steady_observed
            shares = (steady[rows] if moderates else 1) / np.bincount(level)[level]
            by_person = sparse.csr_array(
                (shares, (design.index.person[rows], level)), (design.index.members.size, size)
            )
            factor = np.ones((1, by_person.shape[0]))
            if persons and moderates:
                factor = prod((persons.value(x) for x in column.latents if x.steady), start=factor)
            total += link(design.parameters[coef].link, values[:, [coef]], np) * (
                factor @ by_person
            )
    return total


def _is_outcomes_mean(design: Design, latent: Latent) -> bool:
    return latent.steady and latent.weights[0][0].variable == design.outcome.name


def _enclosing(
    design: Design, effect: Effect, rows: Mask, effects: Sequence[Floats]
) -> Floats | float:
    """What a person's couple, site and so on add to the same term."""
    first = np.flatnonzero(rows)[np.unique(design.index.dyad[rows], return_index=True)[1]]
    return sum(
        drawn[:, grouping.level[first], e]
        for grouping, drawn in zip(design.groupings, effects, strict=True)
        for e, other in enumerate(grouping.effects)
        if grouping.steady and other is not effect and other.member in (None, effect.member)
        if (other.part, other.column.label) == (effect.part, effect.column.label)
    )


def _labels(
    design: Design, grouping: Grouping, effect: Effect, member: int | None, levels: Integers
) -> pd.DataFrame:
    labels: dict[str, object] = {"group": effect.group, "level": grouping.levels[levels].map(str)}
    if design.dyadic:
        of_couple = grouping is design.groupings[0]
        if design.has_partners:
            labels["dyad"] = grouping.levels[levels].astype(object) if of_couple else None
            has_role = design.roles and member is not None
            labels["partner"] = design.roles[member or 0] if has_role else None
        labels["person"] = None
        if of_couple and effect.member is not None:
            names = [design.index.person_label(2 * level + effect.member) for level in levels]
            labels["level"] = labels["person"] = names
        elif effect.member is not None and nests(grouping.level, design.index.dyad):
            # A person's day is held as the couple's, with an effect for each member.
            dyad = design.by_level(grouping, None, design.index.dyad)[levels].astype(int)
            labels["dyad"] = design.index.dyads[dyad].astype(object)
            labels["person"] = design.index.person_labels(2 * dyad + effect.member)
    return pd.DataFrame({**labels, "part": effect.part, "term": effect.column.label})
