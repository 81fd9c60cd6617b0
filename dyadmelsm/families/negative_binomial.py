"""Counts that vary more than Poisson ones."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import (
    Answers,
    GammaTerm,
    Kernel,
    Predicted,
    WithShape,
    Wording,
)
from dyadmelsm.families.poisson import MOST_LOG_COUNT, Counts
from dyadmelsm.probability.links import Array, special


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(Counts, WithShape):
    name = "negativebinomial"

    def log_probability(self, rows: Predicted, y: Array) -> Array:
        xp, alpha = rows.xp, rows.own(self.alpha)
        gammaln, odds = special(xp).gammaln, rows.mu - xp.log(alpha)
        ways = gammaln(y + alpha) - gammaln(alpha) - gammaln(y + 1)
        return ways + y * odds - (y + alpha) * xp.logaddexp(0, odds)

    def up_to(self, rows: Predicted, y: Floats) -> Floats:
        alpha = rows.own(self.alpha)
        return special(np).betainc(alpha, y + 1, alpha / (alpha + np.exp(rows.mu)))

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        mean, alpha = np.exp(np.minimum(rows.mu, MOST_LOG_COUNT)), rows.own(self.alpha)
        return rng.poisson(np.minimum(rng.gamma(alpha, mean / alpha), 1e15)).astype(float)

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels.counts import negative_binomial

        y, members = answers.values, zip(self.alpha, index.member_masks, strict=True)
        return Kernel(
            negative_binomial,
            y,
            shape=[[place] for place in self.alpha],
            constant=-special(np).gammaln(y + 1),
            gamma_terms=[GammaTerm(place, rows, 1.0, y, 0.0) for place, rows in members],
        )

    def wording(self, outcome: str) -> Wording:
        return Wording(
            "negative binomial",
            "NegativeBinomial(exp(mu), alpha)",
            ["The outcome was a negative binomial count, with the log link."],
            coefficients=["The variance of a count is mean + mean² / α."],
            terms={"alpha": "Dispersion (α)"},
        )
