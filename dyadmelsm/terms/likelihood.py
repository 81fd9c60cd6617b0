"""Each row's distribution, given the parameters and the random effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyadmelsm.data.columns import Floats, Mask
from dyadmelsm.design.design import Design
from dyadmelsm.terms import residuals
from dyadmelsm.terms.links import Array
from dyadmelsm.terms.predictors import Coefficients


def sd_of_t(nu: Floats) -> Floats:
    """The SD of a t distribution of scale 1, which is infinite up to 2 degrees of freedom."""
    return np.where(nu > 2, np.sqrt(nu / np.maximum(nu - 2, 1e-300)), np.inf)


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
        coefficients = Coefficients(design, values, effects, xp)
        linear = {part: coefficients.predictor(part) for part in design.predictors}
        return cls(
            linear["mu"],
            xp.exp(linear["sigma"]),
            xp.tanh(linear["rho"]) if "rho" in linear else 0 * linear["mu"],
            values[..., list(design.ar)] if design.ar else None,
            None if design.nu is None else values[..., [design.nu]],
        )

    def conditional(self, design: Design, y: Array, xp: Any, given: Mask) -> residuals.Conditional:
        z = (y - self.mu) / self.sigma
        if self.phi is not None:
            forecast = residuals.carried_over(design.index, z, self.rho, self.phi, xp)
        elif "rho" in design.predictors or self.nu is not None:
            forecast = residuals.independent_occasions(self.rho)
        else:
            return residuals.Conditional(z, 1.0, None)
        return residuals.conditional(design.index, z, forecast, self.nu, given)

    def share_below(self, design: Design, rng: np.random.Generator) -> Floats:
        """The distribution function at each answer, given the past and the partner's answer."""
        from scipy import special

        found = self.conditional(design, design.y, np, design.rows_of(None))
        z = found.error / np.sqrt(found.variance)
        return special.ndtr(z) if found.df is None else special.stdtr(found.df, z)

    def log_density(self, design: Design, y: Array, xp: Any, given: Mask | None = None) -> Array:
        """By row, given the past and, in the rows `given`, the partner's answer of that occasion.

        By default the second member is given the first, so that the rows sum to the joint density.
        """
        given = design.index.member == 1 if given is None else given
        return self.conditional(design, y, xp, given).log_density(xp) - xp.log(self.sigma)
