"""What the hurdles share: `zero` is the log odds of a zero, and `mu` speaks of the other answers."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.errors import DataError
from dyadmelsm.families.base import (
    Answers,
    FamilyOptions,
    Observed,
    Predicted,
    WithShape,
)
from dyadmelsm.probability.links import Array, special


@dataclass(frozen=True, kw_only=True)
class Hurdle(WithShape):
    """A subclass gives the distribution of the positive answers, which has the shape `alpha`."""

    links = ("log",)
    parts = ("mu", "zero")

    @classmethod
    @abstractmethod
    def without_zeros(cls, outcome: str) -> str:
        """What to fit where no answer is zero."""

    @abstractmethod
    def positive_log_density(self, rows: Predicted, y: Array) -> Array: ...

    @abstractmethod
    def positive_share_above(self, rows: Predicted, y: Floats) -> Floats: ...

    @abstractmethod
    def positive_draw(self, rows: Predicted, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def positive_mean(self, rows: Predicted) -> Floats: ...

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        name, y = answers.name, answers.values
        if y.min() < 0:
            raise DataError(
                f'"{name}" holds {y.min():g}, and "{cls.name}" takes no negative answers. Declare '
                "missing codes, or choose another family."
            )
        if y.min() > 0:
            raise DataError(
                f'"{name}" is never 0 (its least is {y.min():g}), so there is no hurdle. If blanks '
                f"stand for zeros, fill them in. Otherwise {cls.without_zeros(name)}."
            )
        if np.isin(y, (0, y.max())).all():
            raise DataError(
                f'"{name}" is either 0 or {y.max():g}, so there are no amounts to explain. Use '
                'family="bernoulli".'
            )
        return cls(link=link), y

    def typical(self, answers: Answers) -> Mapping[str, float]:
        positive = answers.values[answers.values > 0]
        odds = (len(answers.values) - len(positive)) / len(positive)
        return {"mu": float(np.log(positive.mean())), "zero": float(np.log(odds))}

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        xp, log_odds, positive = rows.xp, rows.parts["zero"], observed.y > 0
        amount = self.positive_log_density(rows, xp.where(positive, observed.y, 1.0))
        return xp.where(positive, amount, log_odds) - xp.logaddexp(0, log_odds)

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        y = observed.y
        own = np.where(self.has_density(y), 0, np.exp(self.log_density(rows, observed)))
        above = _share_positive(rows) * self.positive_share_above(rows, y)
        return 1 - above - rng.random(len(y)) * own

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        amount = self.positive_draw(rows, rng)
        return np.where(rng.random(amount.shape) < _share_positive(rows), amount, 0.0)

    def mean(self, rows: Predicted) -> Floats:
        return _share_positive(rows) * self.positive_mean(rows)

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        return [f"{answers.name} is 0 in {np.mean(answers.values == 0):.1%} of rows."]


def _share_positive(rows: Predicted) -> Floats:
    return special(np).expit(-rows.parts["zero"])
