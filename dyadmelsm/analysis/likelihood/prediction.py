"""Predicted effects and answers at an estimate, with the uncertainty of its coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.effects import OwnCoefficients, own_coefficients
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.density.covariance import covariance
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.engines.likelihood import perturbations
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.families.base import Predicted

_SMALL = 1e-4
_DRAWS = 4000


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
        effect: alone
        for grouping, effects in zip(design.groupings, estimate.effects, strict=True)
        for effect, alone in _unpooled(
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
    raise ValueError("The model has no random effects. Add a term such as (1 | person).")


def _flat(own: list[OwnCoefficients]) -> Floats:
    """Coefficients and deviations, each as (draws, rows of the table)."""
    return np.concatenate([[each.coefficient, each.deviation] for each in own], axis=-1)


def _squares(design: Design, perturbation: perturbations.Perturbation) -> Floats:
    return (_flat(list(own_coefficients(design, *perturbation))) ** 2).sum(axis=1)


def _unpooled(
    design: Design, grouping: Grouping, effects: Floats, residual: Floats
) -> dict[Effect, Floats]:
    """Each level's rows, and its least-squares deviation with the rest of the model as fitted."""
    by_effect: dict[Effect, Floats] = {}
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
        by_effect |= {grouping.effects[i]: np.array([n, raw[:, j]]) for j, i in enumerate(inside)}
    return by_effect


def prediction_table(
    marginal: Objective, estimate: Estimate, asked: Prediction, kind: str, prob: float, seed: Seed
) -> pd.DataFrame:
    check_probability(prob)
    family = marginal.design.family
    if not family.is_numeric and kind != "latent":
        if kind != "mean":
            raise ValueError(
                f'For a {family.name} outcome kind is "mean" or "latent", not {kind!r}. To draw '
                "new responses, use fit()."
            )
        latent = prediction_table(marginal, estimate, asked, "latent", prob, seed)
        return _through_link(latent, asked, estimate.values)
    at = _Predictor(asked, kind, np.nan_to_num(estimate.values), estimate.effects)
    centre, z = at.moved(np.zeros((1, len(at.values))))[0], ndtri((1 + prob) / 2)
    if kind == "sd":
        error = np.sqrt(at.variance(_of_residuals(estimate, marginal.design)))
        lower, upper = (centre * np.exp(side * z * error / centre) for side in (-1, 1))
    else:
        # A new row may join levels that no fitted row links.
        apart = len(marginal.randoms) > 1 and asked.rows.part.design is not marginal.design
        variance = at.variance(*perturbations.of_coefficients(marginal, estimate))
        for each in perturbations.of_effects(marginal, estimate.values, len(centre), apart):
            variance += at.variance(*each)
        error = np.sqrt(variance + at.unseen_variance(seed))
        lower, upper = centre - z * error, centre + z * error
    return asked.labels.assign(estimate=centre, std_error=error, lower=lower, upper=upper)


def _through_link(table: pd.DataFrame, asked: Prediction, values: Floats) -> pd.DataFrame:
    """Mean answers, from predictions on the link's scale."""
    design = asked.rows.part.design
    kept = np.flatnonzero(asked.rows.asked >= 0)
    places, member = asked.rows.asked[kept], design.index.member[kept]
    trials = design.outcome.take(kept).trials

    def mean(latent: pd.Series) -> Floats:
        means = np.full(len(table), np.nan)
        rows = Predicted({"mu": latent.to_numpy()[places]}, values, member, trials)
        means[places] = design.family.mean(rows)
        return means

    centre, step = table["estimate"], _SMALL * table["std_error"]
    error = (mean(centre + step) - mean(centre - step)) / (2 * _SMALL)
    ends = {name: mean(table[name]) for name in ("estimate", "lower", "upper")}
    return table.assign(std_error=error, **ends)


def _of_residuals(estimate: Estimate, design: Design) -> Floats:
    places = np.unique(design.predictors["sigma"].coef)
    sizes, vectors = np.linalg.eigh(np.nan_to_num(estimate.covariance[np.ix_(places, places)]))
    changes = np.zeros((len(places), len(estimate.values)))
    changes[:, places] = (vectors * np.sqrt(np.maximum(sizes, 0))).T
    return changes


@dataclass(frozen=True, eq=False)
class _Predictor:
    asked: Prediction
    kind: str
    values: Floats
    effects: Sequence[Floats]

    def moved(
        self,
        changes: Floats,
        of_effects: Sequence[Floats] = (),
        rng: np.random.Generator | None = None,
    ) -> Floats:
        effects = [np.broadcast_to(each, (len(changes), *each.shape)) for each in self.effects]
        for k, change in enumerate(of_effects):
            effects[k] = effects[k] + change
        kind = "mean" if self.kind == "response" and rng is None else self.kind
        return self.asked.draws(kind, PooledDraws(self.values + changes, effects), rng)

    def variance(self, changes: Floats, of_effects: Sequence[Floats] = ()) -> Floats:
        """What independent perturbations add, to first order."""

        def scaled(x: Floats) -> Floats:
            return _SMALL * np.concatenate([np.zeros((1, *x.shape[1:])), x])

        predictions = self.moved(scaled(changes), [scaled(each) for each in of_effects])
        return ((predictions[1:] - predictions[0]) ** 2).sum(axis=0) / _SMALL**2

    def unseen_variance(self, seed: Seed) -> Floats:
        """That of new levels' effects and, for a family, of the residual."""
        rows, design = self.asked.rows, self.asked.rows.part.design
        if design.ar or rows.feeds:
            rng = np.random.default_rng(seed)
            return self.moved(np.zeros((_DRAWS, len(self.values))), rng=rng).var(axis=0, ddof=1)
        by_row = np.zeros(design.n_rows)
        for grouping, levels in zip(design.groupings, rows.part.levels, strict=True):
            if grouping.effects:
                z = np.column_stack(
                    [e.column.values * design.rows_of(e.member) for e in grouping.effects]
                )
                spread = np.einsum("ij,ij->i", z @ covariance(grouping, self.values), z)
                by_row += spread * (levels[grouping.level] < 0)
        variance = np.full(len(self.asked.labels), np.nan)
        variance[rows.asked[rows.asked >= 0]] = by_row[rows.asked >= 0]
        if self.kind == "response":
            effects = [each[None] for each in self.effects]
            variance += (
                self.asked.draws("sd", PooledDraws(self.values[None], effects), None)[0] ** 2
            )
        return variance
