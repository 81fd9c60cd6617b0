"""Counts whose log mean has a normal residual, so that there is a latent value to carry over."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import pi
from typing import ClassVar

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.families.base import Answers, Kernel, Observed, Predicted, Wording
from dyadmelsm.families.negative_binomial import NegativeBinomial
from dyadmelsm.families.poisson import MOST_LOG_COUNT, Counts, Poisson
from dyadmelsm.probability.links import Array

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_LOG_WEIGHTS = np.log(_WEIGHTS / np.sqrt(2 * pi)) + _NODES**2 / 2
_NEWTON_STEPS = 4


@dataclass(frozen=True, kw_only=True)
class LaggedCounts(Counts):
    """The methods speak of a count given its past, with the residual integrated out."""

    parts = ("mu", "sigma", "rho")
    engine: ClassVar[str | None] = None
    bambi_mean = None
    has_free_scale = True
    usual_overdispersion: ClassVar[float] = 0.0

    @property
    @abstractmethod
    def plain(self) -> Counts:
        """The family of a count given its latent value."""

    @abstractmethod
    def overdispersion(self, rows: Predicted) -> Array:
        """The variance of a count is mean + overdispersion * mean²."""

    def typical(self, answers: Answers) -> Mapping[str, float]:
        return {**super().typical(answers), "sigma": float(np.log(0.5))}

    def residual_sd(self, values: Floats | None = None) -> float:
        return 1.0

    def nodes(
        self, rows: Predicted, y: Array, centre: Array = 0.0, scale: Array = 1.0
    ) -> list[tuple[Array, Array]]:
        """Quadrature for a normal residual given its count: each node, and its log weight.

        The weights add up to the count's probability.
        """
        extra = self.overdispersion(rows)
        mu, sd = rows.mu + rows.sigma * centre, rows.sigma * scale
        information = (y + 0.5) / (1 + extra * (y + 0.5))
        mode = sd * information * (np.log(y + 0.5) - mu) / (1 + sd**2 * information)
        for _ in range(_NEWTON_STEPS):
            mean = np.exp(np.minimum(mu + sd * mode, MOST_LOG_COUNT))
            curvature = 1 + sd**2 * mean * (1 + extra * y) / (1 + extra * mean) ** 2
            mode = mode + (sd * (y - mean) / (1 + extra * mean) - mode) / curvature
        found, width = [], curvature**-0.5
        # What does not depend on the node is costly, and is worked out once.
        at_mode = self.log_probability(_moved(rows, centre + scale * mode), y) + np.log(width)
        mean = np.exp(np.minimum(mu + sd * mode, MOST_LOG_COUNT))
        for node, log_weight in zip(_NODES, _LOG_WEIGHTS, strict=True):
            z, step = mode + width * node, sd * width * node
            change = y * step - self.growth(rows, y, mean, np.expm1(step))
            found.append((centre + scale * z, at_mode + change + log_weight - z**2 / 2))
        return found

    @abstractmethod
    def growth(self, rows: Predicted, y: Array, mean: Array, share: Array) -> Array:
        """How much `y * log(mean)` less the log probability grows as the mean does by this share."""

    def _marginal(self, rows: Predicted, y: Array, *prior: Array) -> Array:
        return _log_sum([logs for _, logs in self.nodes(rows, y, *prior)])

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        y, partner = observed.y, observed.index.partner_row
        linked = np.flatnonzero(observed.given & (partner >= 0))
        if rows.rho is None or not len(linked):
            return self._marginal(rows, y)
        free = np.setdiff1d(np.arange(len(partner)), linked)
        own, rho = rows.take(linked), rows.rho[..., linked]
        theirs = self.nodes(rows.take(partner[linked]), y[partner[linked]])
        both = [
            logs + self._marginal(own, y[linked], rho * z, np.sqrt(1 - rho**2))
            for z, logs in theirs
        ]
        given = _log_sum(both) - _log_sum([logs for _, logs in theirs])
        pieces = np.concatenate([self._marginal(rows.take(free), y[free]), given], axis=-1)
        return pieces[..., np.argsort(np.concatenate([free, linked]))]

    def residual_given(
        self, rows: Predicted, y: Floats, centre: Array, scale: Array, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """One of the nodes, drawn by its weight; and the log probability of the count."""
        nodes, logs = map(np.array, zip(*self.nodes(rows, y, centre, scale), strict=True))
        chosen = (logs + rng.gumbel(size=logs.shape)).argmax(axis=0)
        return np.take_along_axis(nodes, chosen[None], axis=0)[0], _log_sum(list(logs))

    def residuals_given(
        self, members: Sequence[Predicted], y: Floats, known: Mask, rng: np.random.Generator
    ) -> tuple[list[Floats], Floats]:
        """Each member's residual on one occasion, drawn given the counts; and their log weight."""
        drawn, total = [], np.zeros(members[0].mu.shape)
        centre, scale = 0 * total, 1 + 0 * total
        for own, answer, seen in zip(members, y, known, strict=True):
            residual, logs = self.residual_given(own, answer, centre, scale, rng)
            drawn.append(
                np.where(seen, residual, centre + scale * rng.standard_normal(total.shape))
            )
            total += np.where(seen, logs, 0)
            if own.rho is not None:
                centre, scale = own.rho * drawn[0], np.sqrt(1 - own.rho**2)
        return drawn, total

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        """At one draw of the residual, which makes it right on average over the draws."""
        residual, partner = rng.standard_normal(rows.mu.shape), observed.index.partner_row
        if rows.rho is not None:
            rho = rows.rho * (observed.given & (partner >= 0))
            theirs = self.residual_given(rows, observed.y, 0.0, 1.0, rng)[0][..., partner]
            residual = rho * theirs + np.sqrt(1 - rho**2) * residual
        return self.plain.share_below(_moved(rows, residual), observed, rng)

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        return self.plain.draw(_moved(rows, residual), residual, rng)

    def mean(self, rows: Predicted) -> Floats:
        return np.exp(rows.mu + rows.sigma**2 / 2)

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        """With about what each count says of its latent value, which only guides the sampler."""
        y = answers.values
        middle, sd = np.log(y + 0.5), np.sqrt(1 / (y + 0.1) + self.usual_overdispersion)
        return replace(self.plain.kernel(answers, index, ar), known=[middle - sd, middle + sd])

    def wording(self, outcome: str) -> Wording:
        plain = self.plain.wording(outcome)
        return replace(
            plain,
            distribution=plain.distribution.replace("mu", "Normal(mu, sigma)"),
            methods=[*plain.methods, "Its log mean was a latent value with a normal residual."],
            sigma="residual SD of the log mean",
        )


def _moved(rows: Predicted, residual: Array) -> Predicted:
    return replace(rows, parts={**rows.parts, "mu": rows.mu + rows.sigma * residual})


def _log_sum(logs: list[Floats]) -> Floats:
    largest = np.max(logs, axis=0)
    return largest + np.log(sum(np.exp(each - largest) for each in logs))


@dataclass(frozen=True, kw_only=True)
class LaggedPoisson(LaggedCounts, Poisson):
    @property
    def plain(self) -> Poisson:
        return Poisson(link=self.link)

    def overdispersion(self, rows: Predicted) -> float:
        return 0.0

    def growth(self, rows: Predicted, y: Array, mean: Array, share: Array) -> Array:
        return mean * share


@dataclass(frozen=True, kw_only=True)
class LaggedNegativeBinomial(LaggedCounts, NegativeBinomial):
    usual_overdispersion = 0.2

    @property
    def plain(self) -> NegativeBinomial:
        return NegativeBinomial(link=self.link, alpha=self.alpha)

    def overdispersion(self, rows: Predicted) -> Array:
        return 1 / rows.own(self.alpha)

    def growth(self, rows: Predicted, y: Array, mean: Array, share: Array) -> Array:
        alpha = rows.own(self.alpha)
        return (y + alpha) * np.log1p(mean * share / (alpha + mean))
