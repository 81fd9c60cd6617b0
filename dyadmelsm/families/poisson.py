"""Counts whose variance is their mean."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index
from dyadmelsm.errors import DataError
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
from dyadmelsm.probability.links import Array, special

# Beyond this the log of a mean count is wrong by far, and NumPy could not draw it.
MOST_LOG_COUNT = 30
# Beyond this its exponential could overflow in an optimiser's sums.
_MOST_EXPONENT = 200.0


def check_counts(name: str, values: Floats) -> None:
    if (bad := values[(values < 0) | (values % 1 != 0)]).size:
        raise DataError(
            f'"{name}" holds {bad[0]:g}, which is no count. Correct it, or choose another family.'
        )


@dataclass(frozen=True, kw_only=True)
class Counts(Family):
    """What all families of counts share."""

    links = ("log",)
    parts: ClassVar[tuple[str, ...]] = ("mu",)
    bambi_mean: ClassVar[str | None] = "mu"

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        check_counts(answers.name, answers.values)
        return cls(link=link), answers.values

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        return np.arange(3.0)

    def extremes(self, answers: Answers) -> Integers:
        return np.where(answers.values > 0, 0, -1)

    def typical(self, answers: Answers) -> Mapping[str, float]:
        return {"mu": float(np.log(answers.values.mean()))}

    @abstractmethod
    def log_probability(self, rows: Predicted, y: Array) -> Array: ...

    @abstractmethod
    def up_to(self, rows: Predicted, y: Floats) -> Floats:
        """The probability of y or fewer."""

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        return self.log_probability(rows, observed.y)

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        own = np.exp(self.log_probability(rows, observed.y))
        return self.up_to(rows, observed.y) - rng.random(len(observed.y)) * own

    def mean(self, rows: Predicted) -> Floats:
        return np.exp(rows.mu)


class PoissonResponses(Responses):
    def log_probability(self, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(np.minimum(eta, _MOST_EXPONENT))
        return self.y * eta - mean, self.y - mean

    def constant(self) -> float:
        return -float(special(np).gammaln(self.y + 1).sum())

    def curvature(self, eta: Floats, slope: Floats) -> tuple[Floats, Floats]:
        mean = self.y - slope
        return mean, mean

    def moments(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        mean = np.exp(eta)
        return mean, mean, mean


@dataclass(frozen=True, kw_only=True)
class Poisson(Counts):
    name = "poisson"
    engine: ClassVar[str | None] = "generalised"
    responses = PoissonResponses

    def log_probability(self, rows: Predicted, y: Array) -> Array:
        return y * rows.mu - rows.xp.exp(rows.mu) - special(rows.xp).gammaln(y + 1)

    def up_to(self, rows: Predicted, y: Floats) -> Floats:
        return special(np).pdtr(y, np.exp(rows.mu))

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.poisson(np.exp(np.minimum(rows.mu, MOST_LOG_COUNT))), float)

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels.counts import poisson

        return Kernel(poisson, answers.values, constant=-special(np).gammaln(answers.values + 1))

    def wording(self, outcome: str) -> Wording:
        methods = ["The outcome was a Poisson count, with the log link."]
        return Wording("Poisson", "Poisson(exp(mu))", methods)
