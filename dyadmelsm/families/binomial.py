"""Successes out of a known number of trials, written `p(k, n) ~ ...`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index
from dyadmelsm.errors import DataError, counted
from dyadmelsm.families.base import (
    Answers,
    Family,
    FamilyOptions,
    Kernel,
    Observed,
    Predicted,
    Responses,
    Wording,
)
from dyadmelsm.families.bernoulli import Bernoulli, BinaryResponses
from dyadmelsm.families.poisson import check_counts
from dyadmelsm.probability.intervals import log_below
from dyadmelsm.probability.links import Array, special


def _log_ways(k: Array, n: Array, xp: Any) -> Array:
    gammaln = special(xp).gammaln
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


class BinomialResponses(Responses):
    """So many binary answers of 1, and so many of 0."""

    trials: Floats

    def _single(self, answer: int) -> BinaryResponses:
        return BinaryResponses(self.link, np.array(float(answer)))

    def _summed(self, success: tuple[Floats, ...], failure: tuple[Floats, ...]) -> Any:
        failures = self.trials - self.y
        return tuple(self.y * a + failures * b for a, b in zip(success, failure, strict=True))

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats]:
        return self._summed(*(self._single(answer).log_probability(eta) for answer in (1, 0)))

    def constant(self) -> float:
        return float(_log_ways(self.y, self.trials, np).sum())

    def curvature(self, eta: Floats, slope: Floats) -> tuple[Floats, Floats]:
        singles = map(self._single, (1, 0))
        return self._summed(*(one.curvature(eta, one.log_probability(eta)[1]) for one in singles))

    def moments(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        mean, slope, variance = self._single(1).moments(eta)
        return self.trials * mean, self.trials * slope, self.trials * variance


@dataclass(frozen=True, kw_only=True)
class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit")
    parts = ("mu",)
    has_trials = True
    engine = "generalised"
    responses = BinomialResponses
    bambi_mean = "p"

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        k, n = answers.values, _trials(answers)
        check_counts(answers.name, k)
        if (over := k > n).any():
            raise DataError(
                f'"{answers.name}" exceeds its trials in {counted(int(over.sum()), "row")}, such as '
                f"{k[over][0]:g} out of {n[over][0]:g}. Write p(successes, trials), or correct them."
            )
        if (k == n).all():
            raise DataError(
                f'Every trial of "{answers.name}" is a success, so there is nothing to explain. '
                "Write p(successes, trials)."
            )
        return cls(link=link), k

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        return np.arange(2.0)

    @property
    def is_binary(self) -> bool:
        return True

    def extremes(self, answers: Answers) -> Integers:
        return (answers.values == answers.trials).astype(int) - (answers.values == 0)

    def typical(self, answers: Answers) -> Mapping[str, float]:
        quantile = special(np).logit if self.link == "logit" else special(np).ndtri
        return {"mu": float(quantile(answers.values.sum() / _trials(answers).sum()))}

    def residual_sd(self, values: Floats | None = None) -> Floats | float:
        """That of the latent value behind one trial."""
        return Bernoulli(link=self.link).residual_sd()

    def _probability(self, rows: Predicted) -> Floats:
        return (special(np).expit if self.link == "logit" else special(np).ndtr)(rows.mu)

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        xp, k, n = rows.xp, observed.y, _trials(rows)
        success, failure = (log_below(side * rows.mu, self.link, xp) for side in (1, -1))
        return _log_ways(k, n, xp) + k * success + (n - k) * failure

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        up_to = special(np).bdtr(observed.y, _trials(rows).astype(int), self._probability(rows))
        return up_to - rng.random(len(observed.y)) * np.exp(self.log_density(rows, observed))

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.binomial(_trials(rows).astype(int), self._probability(rows)), float)

    def mean(self, rows: Predicted) -> Floats:
        return self._probability(rows) * _trials(rows)

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels.binomial import binomial

        k, n = answers.values, _trials(answers)
        return Kernel(binomial, k, known=[n], constant=_log_ways(k, n, np))

    def wording(self, outcome: str) -> Wording:
        return Wording(
            "binomial",
            f"Binomial(trials, p), {self.link}(p) = mu",
            [f"The outcome was a binomial count of successes, with the {self.link} link."],
            standing=[f"The event is that one trial counts towards {outcome}."],
            mean=f"{outcome} per trial",
        )

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        k, n = answers.values.sum(), _trials(answers).sum()
        return [f"{answers.name} counts {k:,.0f} of {n:,.0f} trials ({k / n:.1%})."]


def _trials(rows: Answers | Predicted) -> Floats:
    assert rows.trials is not None
    return rows.trials
