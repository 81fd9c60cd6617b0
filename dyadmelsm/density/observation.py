"""Each row's distribution, given the parameters and the random effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design
from dyadmelsm.probability import intervals, residuals
from dyadmelsm.probability.intervals import FAR, Ends
from dyadmelsm.probability.links import Array, special


def sd_of_t(nu: Floats) -> Floats:
    """The SD of a t distribution of scale 1, which is infinite up to 2 degrees of freedom."""
    return np.where(nu > 2, np.sqrt(nu / np.maximum(nu - 2, 1e-300)), np.inf)


def cut_points(design: Design, values: Array, xp: Any) -> Array:
    """(2, categories + 1): each member's thresholds, less the middle one, which mu holds already."""
    places = np.array(design.response.thresholds or [[0], [0]])
    inner = values[..., places] - values[..., places[:, [design.response.origin]]]
    end = 0 * inner[..., :1] + 1e100
    return xp.concatenate([-end, inner, end], axis=-1)


@dataclass(frozen=True)
class Observation:
    """`mu`, `sigma` and `rho` by row, on the latent scale; `values` holds the other parameters."""

    design: Design
    mu: Array
    sigma: Array
    rho: Array
    values: Array

    @classmethod
    def of(cls, design: Design, values: Array, effects: Sequence[Array], xp: Any) -> "Observation":
        coefficients = Coefficients(design, values, effects, xp)
        mu, sigma = coefficients.predictor("mu"), xp.exp(coefficients.predictor("sigma"))
        rho = xp.tanh(coefficients.predictor("rho")) if "rho" in design.predictors else 0 * mu
        return cls(design, mu, sigma, rho, values)

    @property
    def phi(self) -> Array | None:
        return self.values[..., list(self.design.ar)] if self.design.ar else None

    @property
    def nu(self) -> Array | None:
        return None if self.design.nu is None else self.values[..., [self.design.nu]]

    def alpha(self, rows: Integers | slice = slice(None)) -> Array | None:
        places = self.design.response.dispersion
        return (
            self.values[..., np.array(places)[self.design.index.member[rows]]] if places else None
        )

    def log_density(self, xp: Any, given: Mask | None = None, y: Array | None = None) -> Array:
        """By row, given the past and, in the rows `given`, the partner's answer of that occasion.

        By default the second member is given the first, so that the rows sum to the joint density.
        Only for continuous answers and counts may `y` differ from the design's.
        """
        design, response = self.design, self.design.response
        given = design.index.member == 1 if given is None else given
        y = design.y if y is None else y
        if response.is_continuous:
            return self._conditional(y, given, xp).log_density(xp) - xp.log(self.sigma)
        if response.is_coarse:
            ends = self._ends(xp)
            density = intervals.log_density(
                design.index, ends, self._rho_if_any, response.link, given, xp
            )
            return density - ends.exact * xp.log(self.sigma)
        gammaln, alpha = special(xp).gammaln, self.alpha()
        if alpha is None:
            return y * self.mu - xp.exp(self.mu) - gammaln(y + 1)
        odds = self.mu - xp.log(alpha)
        return (
            gammaln(y + alpha)
            - gammaln(alpha)
            - gammaln(y + 1)
            + y * odds
            - (y + alpha) * xp.logaddexp(0, odds)
        )

    def share_below(self, rng: np.random.Generator) -> Floats:
        """The distribution function at each answer, given the past and the partner's answer.

        It is randomised within the probability of a discrete answer, and so uniform.
        """
        design, functions, y = self.design, special(np), self.design.y
        if design.response.is_continuous:
            found = self._conditional(y, design.rows_of(None), np)
            z = found.error / np.sqrt(found.variance)
            return functions.ndtr(z) if found.df is None else functions.stdtr(found.df, z)
        if design.response.is_coarse:
            return intervals.share_below(
                design.index, self._ends(np), self._rho_if_any, design.response.link, rng
            )
        mean, alpha = np.exp(self.mu), self.alpha()
        up_to = (
            functions.pdtr(y, mean)
            if alpha is None
            else functions.betainc(alpha, y + 1, alpha / (alpha + mean))
        )
        return up_to - rng.random(len(y)) * np.exp(self.log_density(np))

    @property
    def _rho_if_any(self) -> Array | None:
        return self.rho if "rho" in self.design.predictors else None

    def _conditional(self, y: Array, given: Mask, xp: Any) -> residuals.Conditional:
        z, index = (y - self.mu) / self.sigma, self.design.index
        if self.phi is not None:
            forecast = residuals.carried_over(index, z, self.rho, self.phi, xp)
        elif self._rho_if_any is not None or self.nu is not None:
            forecast = residuals.independent_occasions(self.rho)
        else:
            return residuals.Conditional(z, 1.0, None)
        return residuals.conditional(index, z, forecast, self.nu, given)

    def _ends(self, xp: Any) -> Ends:
        design, response = self.design, self.design.response
        if response.labels:
            cuts, category = cut_points(design, self.values, xp), response.category(design.y)
            low, high = (cuts[..., design.index.member, category + k] for k in (0, 1))
            exact = np.zeros(len(design.y), bool)
        else:
            low, high = np.clip(response.interval(design.y), -1e100, 1e100)
            exact = low == high
        low, high = (xp.clip((end - self.mu) / self.sigma, -FAR, FAR) for end in (low, high))
        return Ends(low, high, exact)
