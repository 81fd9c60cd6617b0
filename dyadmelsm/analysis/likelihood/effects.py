"""Predicted random effects, and how far pooling has moved them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm.analysis.effects import OwnCoefficients, own_coefficients
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design, Effect, Grouping
from dyadmelsm.engines.likelihood import perturbations
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import Objective


def blup_table(marginal: Objective, estimate: Estimate, prob: float) -> pd.DataFrame:
    check_probability(prob)
    design, values = marginal.design, estimate.values
    own = _at_estimate(design, estimate)
    variance = _squares(design, perturbations.of_coefficients(marginal, estimate))
    conditional = sum(_squares(design, each) for each in perturbations.of_effects(marginal, values))
    (centre, deviation), error = _flat(own)[:, 0], np.sqrt((variance + conditional)[0])
    half = ndtri((1 + prob) / 2) * error
    return pd.concat([each.labels for each in own], ignore_index=True).assign(
        estimate=centre,
        std_error=error,
        lower=centre - half,
        upper=centre + half,
        deviation=deviation,
        conditional_sd=np.sqrt(np.asarray(conditional)[1]),
    )


def shrinkage_table(marginal: Marginal, estimate: Estimate) -> pd.DataFrame:
    design, fixed = marginal.design, marginal.fixed
    own = _at_estimate(design, estimate)
    none = [np.zeros_like(effects)[None] for effects in estimate.effects]
    pooled = estimate.values.copy()
    left = design.outcome.values - design.offset()
    pooled[fixed.places] = fixed.basis @ np.linalg.lstsq(fixed.matrix, left)[0]
    mean = Coefficients(design, estimate.values, estimate.effects, np).predictor("mu")
    unpooled = {
        effect: found
        for grouping, effects in zip(design.groupings, estimate.effects, strict=True)
        for effect, found in _unpooled(
            design, grouping, effects, design.outcome.values - mean
        ).items()
    }
    n, raw = np.hstack([unpooled[each.effect][:, each.levels] for each in own])
    partial, deviation = _flat(own)[:, 0]
    return pd.concat([each.labels for each in own], ignore_index=True).assign(
        n=n.astype(int),
        no_pooling=partial - deviation + raw,
        partial_pooling=partial,
        complete_pooling=_flat(list(own_coefficients(design, pooled[None], none)))[0, 0],
        fixed=partial - deviation,
        deviation=deviation,
        unpooled_deviation=raw,
    )


def _at_estimate(design: Design, estimate: Estimate) -> list[OwnCoefficients]:
    effects = [each[None] for each in estimate.effects]
    if own := list(own_coefficients(design, estimate.values[None], effects)):
        return own
    raise ValueError("The model has no random effects. Add a bracket such as (1 | person).")


def _flat(own: list[OwnCoefficients]) -> Floats:
    """Coefficients and deviations, each as (draws, rows of the table)."""
    return np.concatenate([[each.coefficient, each.deviation] for each in own], axis=-1)


def _squares(design: Design, perturbation: perturbations.Perturbation) -> Floats:
    return (_flat(list(own_coefficients(design, *perturbation))) ** 2).sum(axis=1)


def _unpooled(
    design: Design, grouping: Grouping, effects: Floats, residual: Floats
) -> dict[Effect, Floats]:
    """Each level's rows, and its least-squares deviation with the rest of the model as fitted."""
    found: dict[Effect, Floats] = {}
    for key in dict.fromkeys((e.group, e.member) for e in grouping.effects):
        inside = [i for i, e in enumerate(grouping.effects) if (e.group, e.member) == key]
        z = np.column_stack([grouping.effects[i].column.values for i in inside])
        size, rows = np.sqrt((z**2).mean(axis=0)), np.flatnonzero(design.rows_of(key[1]))
        raw, n = np.full((len(effects), len(inside)), np.nan), np.zeros(len(effects))
        for level, at in pd.Series(rows).groupby(grouping.level[rows]).indices.items():
            step, _, rank, _ = np.linalg.lstsq(z[rows[at]] / size, residual[rows[at]], 1e-10)
            n[level] = len(at)
            if rank == len(inside):
                raw[level] = effects[level, inside] + step / size
        found |= {grouping.effects[i]: np.array([n, raw[:, j]]) for j, i in enumerate(inside)}
    return found
