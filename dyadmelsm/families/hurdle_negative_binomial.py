"""Counts whose zeros have causes of their own, such as drinks a day."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import Answers, FamilyOptions, Kernel, Predicted, Wording
from dyadmelsm.families.hurdle import Hurdle
from dyadmelsm.families.negative_binomial import NegativeBinomial
from dyadmelsm.families.poisson import MOST_LOG_COUNT, check_counts
from dyadmelsm.probability.links import Array, special


@dataclass(frozen=True, kw_only=True)
class HurdleNegativeBinomial(Hurdle):
    name = "hurdle_negativebinomial"

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        check_counts(answers.name, answers.values)
        return super().read(answers, link, options)

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        return np.arange(3.0)

    @classmethod
    def without_zeros(cls, outcome: str) -> str:
        return f'fit I({outcome} - 1) with family="negativebinomial"'

    @property
    def _untruncated(self) -> NegativeBinomial:
        return NegativeBinomial(link=self.link, alpha=self.alpha)

    def _limited(self, rows: Predicted) -> Predicted:
        """Far below, every positive count is 1; far above, none could be drawn."""
        mu = np.clip(rows.mu, -10 * MOST_LOG_COUNT, MOST_LOG_COUNT)
        return replace(rows, parts={**rows.parts, "mu": mu})

    def _above_zero(self, rows: Predicted) -> Array:
        """The untruncated distribution's probability of a positive count."""
        xp, alpha = rows.xp, rows.own(self.alpha)
        return -xp.expm1(-alpha * xp.logaddexp(0, rows.mu - xp.log(alpha)))

    def positive_log_density(self, rows: Predicted, y: Array) -> Array:
        return self._untruncated.log_probability(rows, y) - rows.xp.log(self._above_zero(rows))

    def positive_share_above(self, rows: Predicted, y: Floats) -> Floats:
        alpha = rows.own(self.alpha)
        above = special(np).betainc(y + 1, alpha, special(np).expit(rows.mu - np.log(alpha)))
        return above / self._above_zero(rows)

    def positive_draw(self, rows: Predicted, rng: np.random.Generator) -> Floats:
        """The events of a Poisson process with a gamma rate: the first, given one, then the rest."""
        rows, alpha = self._limited(rows), rows.own(self.alpha)
        scale = np.exp(rows.mu) / alpha
        share = rng.random(scale.shape) * self._above_zero(rows)
        first = np.minimum(np.expm1(-np.log1p(-share) / alpha) / scale, 1)
        rate = rng.gamma(alpha + 1, scale / (1 + scale * first))
        return 1.0 + rng.poisson(np.minimum(rate * (1 - first), 1e15))

    def positive_mean(self, rows: Predicted) -> Floats:
        rows = self._limited(rows)
        return np.exp(rows.mu) / self._above_zero(rows)

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels.hurdles import hurdle_negative_binomial

        # A count of zero adds nothing to the constant or to the gamma functions.
        untruncated = self._untruncated.kernel(answers, index, ar)
        return replace(untruncated, function=hurdle_negative_binomial)

    def wording(self, outcome: str) -> Wording:
        return Wording(
            "hurdle negative binomial",
            "0 with probability zero, and otherwise NegativeBinomial(exp(mu), alpha) above 0",
            [
                "Whether the outcome was zero followed a logistic model, and its positive counts "
                "a zero-truncated negative binomial distribution, with the log link."
            ],
            standing=[
                f"The location (mu) speaks of {outcome} where it is not 0: it is the log of the "
                "negative binomial's mean before its zeros are cut off."
            ],
            coefficients=["Before that cut, the variance of a count is mean + mean² / α."],
            terms={"alpha": "Dispersion (α)"},
            mean=f"Mean of {outcome}, zeros included",
        )
