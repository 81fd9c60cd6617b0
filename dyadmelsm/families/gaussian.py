"""Normal residuals. Answers are exact, or a rating scale's steps and censored ends."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.errors import DataError, listing
from dyadmelsm.families.base import Answers, FamilyOptions, Kernel, Observed, Predicted, Wording
from dyadmelsm.families.continuous import Continuous
from dyadmelsm.probability import intervals
from dyadmelsm.probability.links import Array, special

_MOST_STEPS = 30


@dataclass(frozen=True, kw_only=True)
class Gaussian(Continuous):
    name = "gaussian"
    has_rating_scale = True
    engine = "linear"

    origin: float = 0.0  # one possible answer, from which the steps count

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        y, step = answers.values, 0.0
        low, high = options.bounds or (-inf, inf)
        if (outside := y[(y < low) | (y > high)]).size:
            raise DataError(
                f'"{answers.name}" holds {outside[0]:g}, outside the bounds {options.bounds}. '
                "Correct the bounds, or declare it with DyadData(missing=[...])."
            )
        if options.step is not None:
            step = float(options.step)
        elif options.bounds and np.ptp(y) <= _MOST_STEPS * usual_step(y):
            step = usual_step(y)
        origin = low if np.isfinite(low) else float(y[0])
        return cls(link=link, bounds=(low, high), step=step, origin=origin), y

    @property
    def is_normal(self) -> bool:
        return self.is_continuous

    def interval(self, y: Floats) -> tuple[Floats, Floats]:
        """What an answer says of the latent value. Equal ends mean exactly."""
        (low, high), half = self.bounds, self.step / 2
        return np.where(y <= low, -inf, y - half), np.where(y >= high, inf, y + half)

    def has_density(self, y: Floats) -> Mask:
        return np.equal(*self.interval(y))

    def ends(self, rows: Predicted, y: Floats) -> intervals.Ends:
        low, high = np.clip(self.interval(y), -1e100, 1e100)
        return intervals.Ends.of(low, high, low == high, rows.mu, rows.sigma, rows.xp)

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        if self.is_continuous:
            return super().log_density(rows, observed)
        ends = self.ends(rows, observed.y)
        by_row = intervals.log_density(
            observed.index, ends, rows.rho, self.link, observed.given, rows.xp
        )
        return by_row - ends.exact * rows.parts["sigma"]

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        if self.is_continuous:
            return super().share_below(rows, observed, rng)
        ends = self.ends(rows, observed.y)
        return intervals.share_below(observed.index, ends, rows.rho, self.link, rng)

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        latent = super().draw(rows, residual, rng)
        if self.step:
            latent = self.origin + self.step * np.round((latent - self.origin) / self.step)
        return np.clip(latent, *self.bounds)

    def mean(self, rows: Predicted) -> Floats:
        if self.step and np.isfinite(self.bounds).all():
            low, high = self.bounds
            codes = np.linspace(low, high, max(2, round((high - low) / self.step) + 1))
            cuts = (codes[1:] + codes[:-1]) / 2
            return intervals.mean_category(codes, cuts, rows.mu, rows.sigma, self.link)
        mean = rows.mu
        for sign, end in zip((1, -1), self.bounds, strict=True):
            if np.isfinite(end):
                beyond = sign * (end - rows.mu) / rows.sigma
                height = np.exp(-(beyond**2) / 2) / np.sqrt(2 * np.pi)
                mean = mean + sign * rows.sigma * (beyond * special(np).ndtr(beyond) + height)
        return mean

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
        distribution, methods = "Normal(mu, sigma)", ["Residuals were modelled as normal."]
        if self.step:
            distribution += ", rounded"
            methods.append(
                f"Answers were treated as a latent value rounded to steps of {self.step:.3g}."
            )
        if ends := [f"{end:g}" for end in self.bounds if np.isfinite(end)]:
            distribution += ", censored"
            methods.append(f"Answers at {listing(ends)} were treated as censored.")
        wording = Wording("", distribution, methods)
        if self.is_continuous:
            return wording
        latent = (
            "Rating scale: coefficients are those of the latent value behind its steps and ends."
        )
        return replace(wording, standing=[latent])

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        if self.is_continuous:
            return super().notes(answers, random_scale)
        notes = []
        if self.step:
            notes.append(
                f"Answers come in steps of {self.step:.3g}: each stands for the values that round to it."
            )
        ends = [
            f"{end:g} ({np.mean(answers.values == end):.0%} of the answers)"
            for end in self.bounds
            if np.isfinite(end)
        ]
        if ends:
            notes.append(
                f"Answers at {listing(ends)} are censored: they stand for that or beyond. "
                "Coefficients are those of the latent value."
            )
        return notes


def usual_step(y: Floats) -> float:
    """The distance to the next possible answer, as most answers have it."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return 0.0
    gaps, weights = np.diff(values), np.minimum(counts[1:], counts[:-1])
    order = np.argsort(gaps)
    return float(gaps[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
