"""Amounts that are often zero, such as minutes of conflict."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import Answers, FamilyOptions, Kernel, Predicted, Wording
from dyadmelsm.families.hurdle import Hurdle
from dyadmelsm.probability.links import Array, special

# A series that explodes through its lags stops here, short of overflow.
_MOST_LOG_AMOUNT = 150.0


@dataclass(frozen=True, kw_only=True)
class HurdleGamma(Hurdle):
    name = "hurdle_gamma"

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        return np.array([0, 0.5, 0, 1.5])

    @classmethod
    def without_zeros(cls, outcome: str) -> str:
        return f'fit log({outcome}) with family="gaussian"'

    def has_density(self, y: Floats) -> Mask:
        return y > 0

    def positive_log_density(self, rows: Predicted, y: Array) -> Array:
        xp, alpha = rows.xp, rows.own(self.alpha)
        log_scaled = xp.log(alpha) + xp.log(y) - rows.mu
        return alpha * log_scaled - xp.exp(log_scaled) - special(xp).gammaln(alpha) - xp.log(y)

    def positive_share_above(self, rows: Predicted, y: Floats) -> Floats:
        alpha = rows.own(self.alpha)
        return special(np).gammaincc(alpha, alpha * y * np.exp(-rows.mu))

    def positive_draw(self, rows: Predicted, rng: np.random.Generator) -> Floats:
        alpha = rows.own(self.alpha)
        # Under a small shape a draw can round to 0, which would pass for one of the hurdle's.
        return np.maximum(rng.gamma(alpha, self.positive_mean(rows) / alpha), np.finfo(float).tiny)

    def positive_mean(self, rows: Predicted) -> Floats:
        return np.exp(np.minimum(rows.mu, _MOST_LOG_AMOUNT))

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels.hurdles import hurdle_gamma

        y = answers.values
        logs, shape = np.log(np.where(y > 0, y, 1)), [[place] for place in self.alpha]
        return Kernel(hurdle_gamma, y, known=[logs], shape=shape, constant=-logs)

    def wording(self, outcome: str) -> Wording:
        return Wording(
            "hurdle gamma",
            "0 with probability zero, and otherwise Gamma(mean exp(mu), shape alpha)",
            [
                "Whether the outcome was zero followed a logistic model, and its positive values "
                "a gamma distribution, with the log link for their mean."
            ],
            standing=[f"The location (mu) is the log of the mean of {outcome} where it is not 0."],
            coefficients=["The SD of a positive answer is its mean / √α."],
            terms={"alpha": "Shape (α)"},
            mean=f"Mean of {outcome}, zeros included",
        )
