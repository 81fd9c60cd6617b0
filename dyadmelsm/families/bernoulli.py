"""Binary outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.families.base import Answers, FamilyOptions, Kernel, Predicted, Responses, Wording
from dyadmelsm.families.categorical import Categorical, categories_of
from dyadmelsm.formula.formula import Formula
from dyadmelsm.probability.intervals import log_below
from dyadmelsm.probability.links import Array, special

_MOST_LOG_ODDS = 700.0


def log_normal_density(z: Floats) -> Floats:
    return -(z**2 + np.log(2 * np.pi)) / 2


class BinaryResponses(Responses):
    def log_probability(self, eta: Floats) -> tuple[Floats, Floats]:
        sign = 2 * self.y - 1
        z = sign * eta
        if self.link == "logit":
            # The odds against the answer. Beyond the limit their log alone counts.
            against = np.exp(-np.maximum(z, -_MOST_LOG_ODDS))
            return np.minimum(-np.log1p(against), z), sign * (against / (1 + against))
        value = special(np).log_ndtr(z)
        return value, sign * np.exp(log_normal_density(z) - value)

    def constant(self) -> float:
        return 0.0

    def curvature(self, eta: Floats, slope: Floats) -> tuple[Floats, Floats]:
        if self.link == "logit":
            p = self.y - slope
            return p * (1 - p), p * (1 - p) * (1 - 2 * p)
        weight = np.clip(slope * (slope + eta), 0, 1)
        return weight, slope - weight * (2 * slope + eta)

    def moments(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        below = special(np).expit if self.link == "logit" else special(np).ndtr
        p = below(eta)
        variance = p * below(-eta)
        return p, variance if self.link == "logit" else np.exp(log_normal_density(eta)), variance


@dataclass(frozen=True, kw_only=True)
class Bernoulli(Categorical):
    name = "bernoulli"
    parts = ("mu", "rho")
    engine = "generalised"
    responses = BinaryResponses
    bambi_mean = "p"

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        _, labels, position = categories_of(answers)
        if len(labels) > 2:
            raise DataError(
                f'A binary outcome has two values, and "{answers.name}" has {len(labels)}: '
                f"{listing(labels)}. Declare missing codes, or name the event, as in "
                f"I({answers.name} == ...)."
            )
        return cls(link=link, labels=labels, codes=(0.0, 1.0)), position.astype(float)

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        return np.arange(2.0)

    def check(self, formula: Formula, partner_outcomes: Sequence[str]) -> None:
        if partner_outcomes:
            raise FormulaError(
                f'"{partner_outcomes[0]}" is the partner\'s own outcome, so each would predict the other '
                "and every couple would count twice. Remove it: (1 | dyad) or rho holds that dependence."
            )

    @property
    def is_binary(self) -> bool:
        return True

    def extremes(self, answers: Answers) -> Integers:
        return np.where(answers.values > 0, 1, -1)

    def cuts(self, values: Array, xp: Any) -> Array:
        return 0 * values[..., np.zeros((2, 1), int)]

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels import bernoulli, intervals

        y = answers.values
        ends = (np.where(y, 0, -inf), np.where(y, inf, 0))
        function = bernoulli.logistic if self.link == "logit" else intervals.latent_intervals
        return Kernel(function, y, known=ends)

    def in_pymc(self, name: str, rows: Predicted, **observed: Any) -> bool:
        import pymc as pm

        pm.Bernoulli(name, p=rows.xp.exp(log_below(rows.mu, self.link, rows.xp)), **observed)
        return True

    def wording(self, outcome: str) -> Wording:
        other, event = self.labels
        return Wording(
            "binary",
            f"Bernoulli(p), {self.link}(p) = mu",
            [f"The outcome was binary ({event} against {other}), with the {self.link} link."],
            standing=[f"The event is {outcome} = {event}."],
            mean=f"Probability of {outcome} = {event}",
        )

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        return [
            f"The event is {answers.name} = {self.labels[1]} ({answers.values.mean():.1%} of rows), "
            f"against {self.labels[0]}."
        ]
