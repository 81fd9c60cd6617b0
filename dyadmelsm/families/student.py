"""Student t residuals, for answers with stray values. A pair of them is bivariate t."""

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
    Predicted,
    Wording,
    shape_parameters,
)
from dyadmelsm.families.continuous import Continuous
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.links import Array, special
from dyadmelsm.probability.parameters import ParameterTable


@dataclass(frozen=True, kw_only=True)
class Student(Continuous):
    name = "t"

    nu: int = -1  # its place among the parameters

    def with_parameters(
        self, table: ParameterTable, roles: Sequence[str | None], intercepts: Sequence[int]
    ) -> Self:
        return replace(self, nu=shape_parameters(table, "nu", [None])[0])

    def default_priors(self, y: Floats) -> Iterator[DefaultPrior]:
        yield DefaultPrior(self.nu, Distribution.of("Gamma", alpha=2, beta=0.1), np.log(10))

    def usual_values(self) -> Mapping[int, float]:
        return {self.nu: 7.0}

    def degrees_of_freedom(self, values: Array) -> Array:
        return values[..., [self.nu]]

    def residual_sd(self, values: Floats | None = None) -> Floats | float:
        """Infinite up to 2 degrees of freedom."""
        nu = self.degrees_of_freedom(values)
        return np.where(nu > 2, np.sqrt(nu / np.maximum(nu - 2, 1e-300)), np.inf)

    def _tail(self, z: Floats, rows: Predicted) -> Floats:
        return special(np).stdtr(self.degrees_of_freedom(rows.values), -z)

    def _excess(self, z: Floats, rows: Predicted) -> Floats:
        """Up to 1 degree of freedom it is infinite, but its differences are still these."""
        nu = self.degrees_of_freedom(rows.values)
        nu = np.where(np.abs(nu - 1) < 1e-6, 1 + 1e-6, nu)
        height = (1 + z**2 / nu) ** ((1 - nu) / 2) / special(np).beta(nu / 2, 0.5)
        return np.sqrt(nu) / (nu - 1) * height - z * self._tail(z, rows)

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        # The normalising term of a pair of answers does not depend on nu.
        alone = GammaTerm(self.nu, ~index.paired, 0.5, 0.5, 0.5)
        return replace(super().kernel(answers, index, ar), nu=self.nu, gamma_terms=[alone])

    def wording(self, outcome: str) -> Wording:
        wording = Wording(
            "",
            "StudentT(nu, mu, sigma)",
            ["Residuals followed a Student t distribution with estimated degrees of freedom."],
            terms={"nu": "Degrees of freedom (ν)"},
            sigma="scale of the t distribution",
        )
        return self._with_scale(wording)
