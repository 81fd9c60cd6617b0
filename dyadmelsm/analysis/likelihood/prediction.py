"""Predictions at an estimate, with the uncertainty of its coefficients and predicted effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.density.covariance import covariance
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood import perturbations
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.families.base import Predicted

_SMALL = 1e-4
_DRAWS = 4000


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
        found = np.full(len(table), np.nan)
        rows = Predicted({"mu": latent.to_numpy()[places]}, values, member, trials)
        found[places] = design.family.mean(rows)
        return found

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

        found = self.moved(scaled(changes), [scaled(each) for each in of_effects])
        return ((found[1:] - found[0]) ** 2).sum(axis=0) / _SMALL**2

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
        found = np.full(len(self.asked.labels), np.nan)
        found[rows.asked[rows.asked >= 0]] = by_row[rows.asked >= 0]
        if self.kind == "response":
            effects = [each[None] for each in self.effects]
            found += self.asked.draws("sd", PooledDraws(self.values[None], effects), None)[0] ** 2
        return found
