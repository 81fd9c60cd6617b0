"""Normal residuals. Answers are exact, or a rating scale's steps and censored ends."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import Answers, Kernel, Predicted, Wording
from dyadmelsm.families.continuous import Continuous
from dyadmelsm.probability.links import special


@dataclass(frozen=True, kw_only=True)
class Gaussian(Continuous):
    name = "gaussian"
    engine = "linear"
    has_normal_residual = True

    @property
    def is_normal(self) -> bool:
        return self.is_continuous

    def _tail(self, z: Floats, rows: Predicted) -> Floats:
        return special(np).ndtr(-z)

    def _excess(self, z: Floats, rows: Predicted) -> Floats:
        return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * self._tail(z, rows)

    def residual_sd(self, values: Floats | None = None) -> float:
        return 1.0

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        if self.is_continuous:
            return super().kernel(answers, index, ar)
        from dyadmelsm.kernels.intervals import latent_intervals

        return Kernel(latent_intervals, answers.values, known=self.interval(answers.values))

    def in_pymc(self, name: str, rows: Predicted, **observed: Any) -> bool:
        import pymc as pm

        if self.is_continuous:
            pm.Normal(name, rows.mu, rows.sigma, **observed)
        return self.is_continuous

    def wording(self, outcome: str) -> Wording:
        return self._with_scale(
            Wording("", "Normal(mu, sigma)", ["Residuals were modelled as normal."])
        )
