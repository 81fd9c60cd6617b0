"""Each row's distribution, given the parameters and the random effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dyadmelsm.design.design import Design
from dyadmelsm.terms import residuals
from dyadmelsm.terms.links import Array
from dyadmelsm.terms.predictors import linear_predictors


@dataclass(frozen=True)
class Observation:
    """`mu`, `sigma` and `rho` by row; `phi` for each member and `nu`, where the model has them."""

    mu: Array
    sigma: Array
    rho: Array
    phi: Array | None
    nu: Array | None

    @classmethod
    def of(cls, design: Design, values: Array, effects: Sequence[Array], xp: Any) -> "Observation":
        linear = linear_predictors(design, values, effects, xp)
        return cls(
            linear["mu"],
            xp.exp(linear["sigma"]),
            xp.tanh(linear["rho"]) if "rho" in linear else 0 * linear["mu"],
            values[..., list(design.ar)] if design.ar else None,
            None if design.nu is None else values[..., [design.nu]],
        )

    def log_density(self, design: Design, y: Array, xp: Any, given: Any = None) -> Array:
        """By row, given the past. The rows sum to the joint density; see `residuals.log_density`."""
        z = (y - self.mu) / self.sigma
        if self.phi is None:
            forecast = residuals.independent_occasions(self.rho)
        else:
            forecast = residuals.carried_over(design.index, z, self.rho, self.phi, xp)
        standardised = residuals.log_density(design.index, z, forecast, self.nu, xp, given)
        return standardised - xp.log(self.sigma)
