"""What the gaussian and t families share: answers that are a mean plus a scaled residual."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import Answers, Family, FamilyOptions, Kernel, Observed, Predicted
from dyadmelsm.probability import residuals
from dyadmelsm.probability.intervals import Ends
from dyadmelsm.probability.links import Array, special

_PILE = 0.1
_EXAMPLES = 1009


@dataclass(frozen=True, kw_only=True)
class Continuous(Family):
    links = ("identity",)
    parts = ("mu", "sigma", "rho")
    is_numeric = has_residual = has_free_scale = True
    bambi_mean = "mu"

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        return cls(link=link), answers.values

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        bounds = options.bounds or (-np.inf, np.inf)
        return all_different(scale_middle(bounds), 1.0, bounds)

    def has_density(self, y: Floats) -> Mask:
        return np.ones(len(y), bool)

    def typical(self, answers: Answers) -> Mapping[str, float]:
        return {"mu": float(answers.values.mean())}

    def unit(self, y: Floats) -> float:
        return float(y.std())

    def ends(self, rows: Predicted, y: Floats) -> Ends:
        return Ends.of(y, y, np.ones(len(y), bool), rows.mu, rows.sigma, rows.xp)

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        return self._conditional(rows, observed).log_density(rows.xp) - rows.parts["sigma"]

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        own, functions = self._conditional(rows, observed), special(np)
        z = own.error / np.sqrt(own.variance)
        return functions.ndtr(z) if own.df is None else functions.stdtr(own.df, z)

    def _conditional(self, rows: Predicted, observed: Observed) -> residuals.Conditional:
        z, nu = (observed.y - rows.mu) / rows.sigma, self.degrees_of_freedom(rows.values)
        if rows.rho is None and nu is None and observed.phi is None:
            return residuals.Conditional(z, 1.0, None)
        rho = 0 * z if rows.rho is None else rows.rho
        if observed.phi is None:
            forecast = residuals.independent_occasions(rho)
        else:
            forecast = residuals.carried_over(observed.index, z, rho, observed.phi, rows.xp)
        return residuals.conditional(observed.index, z, forecast, nu, observed.given)

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        return rows.mu + rows.sigma * residual

    def mean(self, rows: Predicted) -> Floats:
        return rows.mu

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels import carry_over, continuous

        function = carry_over.carried_over if ar else continuous.independent
        return Kernel(function, answers.values, constant=-0.5 * np.log(2 * np.pi))

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        y = answers.values
        return [
            f"{np.mean(y == end):.0%} of the answers are at {end:g}. Near an end of its scale a person has "
            'less room to vary, which by itself links level and SD. Consider bounds= or family="cumulative".'
            for end in (y.min(), y.max())
            if random_scale and np.mean(y == end) >= _PILE
        ]


def all_different(mean: float, sd: float, bounds: tuple[float, float]) -> Floats:
    """Examples of answers, which no model will take for the steps of a scale."""
    low, high = np.clip([mean - sd, mean + sd], *bounds)
    return np.random.default_rng(0).uniform(low, high, _EXAMPLES)


def scale_middle(bounds: tuple[float, float]) -> float:
    """Midway between a scale's ends, or 2 from its only one."""
    inside = [end + 2 * side for end, side in zip(bounds, (1, -1), strict=True) if np.isfinite(end)]
    return float(np.mean(inside)) if inside else 0.0
