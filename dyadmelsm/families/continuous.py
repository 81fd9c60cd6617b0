"""What the gaussian and t families share: a mean plus a scaled residual, maybe on a rating scale."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.errors import DataError, listing
from dyadmelsm.families.base import (
    Answers,
    Family,
    FamilyOptions,
    Kernel,
    Observed,
    Predicted,
    Wording,
)
from dyadmelsm.families.rating_scale import NO_ENDS, RatingScale
from dyadmelsm.probability import intervals, residuals
from dyadmelsm.probability.intervals import Ends
from dyadmelsm.probability.links import Array, special

_LATENT = "Rating scale: coefficients are those of the latent value behind its steps and ends."
_TWO_ANSWERS = (
    'Two possible answers leave the size of that value to the priors. Use family="bernoulli".'
)
_EXAMPLES = 1009


@dataclass(frozen=True, kw_only=True)
class Continuous(Family):
    links = ("identity",)
    parts = ("mu", "sigma", "rho")
    is_numeric = has_residual = has_free_scale = has_rating_scale = True
    bambi_mean = "mu"

    origin: float = 0.0  # with bounds and step, these are the fields of a RatingScale
    marks: tuple[float, ...] = ()

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        """With the bounds that were asked for. The steps depend on the rest of the design."""
        y = answers.values
        low, high = options.bounds or NO_ENDS
        if (outside := y[(y < low) | (y > high)]).size:
            raise DataError(
                f'"{answers.name}" holds {outside[0]:g}, outside the bounds {options.bounds}. '
                "Correct the bounds, or declare it with DyadData(missing=[...])."
            )
        return cls(link=link, bounds=(low, high)), y

    @property
    def scale(self) -> RatingScale:
        return RatingScale(self.bounds, self.step, self.origin, self.marks)

    @property
    def steps(self) -> float | tuple[float, ...]:
        return self.marks or self.step

    def on(self, scale: RatingScale) -> Self:
        return replace(self, **asdict(scale))

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        bounds = options.bounds or (-np.inf, np.inf)
        return all_different(scale_middle(bounds), 1.0, bounds)

    def interval(self, y: Floats) -> tuple[Floats, Floats]:
        """What an answer says of the latent value. Equal ends mean exactly."""
        return self.scale.interval(y)

    def has_density(self, y: Floats) -> Mask:
        return np.equal(*self.interval(y))

    def typical(self, answers: Answers) -> Mapping[str, float]:
        return {"mu": float(answers.values.mean())}

    def unit(self, y: Floats) -> float:
        return float(y.std())

    def ends(self, rows: Predicted, y: Floats) -> Ends:
        low, high = np.clip(self.interval(y), -1e100, 1e100)
        return Ends.of(low, high, low == high, rows.mu, rows.sigma, rows.xp)

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        """With ar(1), coarse answers need `rows` that are the forecasts of their latent values."""
        if self.is_continuous:
            return self._conditional(rows, observed).log_density(rows.xp) - rows.parts["sigma"]
        ends, nu = self.ends(rows, observed.y), self.degrees_of_freedom(rows.values)
        by_row = intervals.log_density(
            observed.index, ends, rows.rho, self.link, observed.given, rows.xp, nu
        )
        return by_row - ends.exact * rows.parts["sigma"]

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        if self.is_coarse:
            ends, nu = self.ends(rows, observed.y), self.degrees_of_freedom(rows.values)
            return intervals.share_below(observed.index, ends, rows.rho, self.link, rng, nu)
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
        return self.scale.answer(rows.mu + rows.sigma * residual)

    def mean(self, rows: Predicted) -> Floats:
        return self.scale.mean(
            lambda x: self._tail((x - rows.mu) / rows.sigma, rows),
            lambda x: rows.sigma * self._excess((x - rows.mu) / rows.sigma, rows),
            rows.mu,
        )

    @abstractmethod
    def _tail(self, z: Floats, rows: Predicted) -> Floats:
        """P(residual > z)."""

    @abstractmethod
    def _excess(self, z: Floats, rows: Predicted) -> Floats:
        """E max(residual - z, 0)."""

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels import carry_over, continuous

        function = carry_over.carried_over if ar else continuous.independent
        known = self.interval(answers.values) if self.is_coarse else ()
        return Kernel(function, answers.values, known, constant=-0.5 * np.log(2 * np.pi))

    def _with_scale(self, wording: Wording) -> Wording:
        if self.is_continuous:
            return wording
        scale, distribution, methods = self.scale, wording.distribution, list(wording.methods)
        if scale.step:
            distribution += ", rounded"
            methods.append(
                f"Answers were treated as a latent value rounded to {scale.steps_in_words}."
            )
        if ends := [f"{end:g}" for end in scale.ends]:
            distribution += ", censored"
            methods.append(f"Answers at {listing(ends)} were treated as censored.")
        standing = [_LATENT]
        if scale.has_one_cut:
            standing.append(_TWO_ANSWERS)
        return replace(wording, distribution=distribution, methods=methods, standing=standing)

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        y, scale, notes = answers.values, self.scale, []
        if scale.step:
            notes.append(
                f"Answers come in {scale.steps_in_words}: each stands for the values that round to it."
            )
        if scale.ends:
            notes.append(
                f"Answers at {scale.shares_in_words(y)} are censored: each stands for that value "
                "or a more extreme one. Coefficients are those of the latent value."
            )
        return notes


def all_different(mean: float, sd: float, bounds: tuple[float, float]) -> Floats:
    """Examples of answers, which no model will take for the steps of a scale."""
    low, high = np.clip([mean - sd, mean + sd], *bounds)
    return np.random.default_rng(0).uniform(low, high, _EXAMPLES)


def scale_middle(bounds: tuple[float, float]) -> float:
    """Midway between a scale's ends, or 2 from its only one."""
    inside = [end + 2 * side for end, side in zip(bounds, (1, -1), strict=True) if np.isfinite(end)]
    return float(np.mean(inside)) if inside else 0.0
