"""Counts that vary more than Poisson ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import (
    Answers,
    DefaultPrior,
    GammaTerm,
    Kernel,
    Observed,
    Predicted,
    Wording,
    shape_parameters,
)
from dyadmelsm.families.poisson import MOST_LOG_COUNT, Counts
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.links import Array, special
from dyadmelsm.probability.parameters import ParameterTable


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(Counts):
    name = "negativebinomial"

    alpha: tuple[int, ...] = ()  # each member's place among the parameters

    def with_parameters(
        self, table: ParameterTable, roles: Sequence[str | None], intercepts: Sequence[int]
    ) -> Self:
        return replace(self, alpha=shape_parameters(table, "alpha", roles))

    def default_priors(self, y: Floats) -> Iterator[DefaultPrior]:
        for place in self.alpha:
            yield DefaultPrior(place, Distribution.of("LogNormal", mu=1, sigma=2), 0.0)

    def usual_values(self) -> Mapping[int, float]:
        return dict.fromkeys(self.alpha, 2.0)

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        return self.log_probability(rows, observed.y)

    def log_probability(self, rows: Predicted, y: Array) -> Array:
        xp, alpha = rows.xp, rows.own(self.alpha)
        gammaln, odds = special(xp).gammaln, rows.mu - xp.log(alpha)
        ways = gammaln(y + alpha) - gammaln(alpha) - gammaln(y + 1)
        return ways + y * odds - (y + alpha) * xp.logaddexp(0, odds)

    def up_to(self, rows: Predicted, y: Floats) -> Floats:
        """The probability of y or fewer."""
        alpha = rows.own(self.alpha)
        return special(np).betainc(alpha, y + 1, alpha / (alpha + np.exp(rows.mu)))

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        own = np.exp(self.log_density(rows, observed))
        return self.up_to(rows, observed.y) - rng.random(len(observed.y)) * own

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
