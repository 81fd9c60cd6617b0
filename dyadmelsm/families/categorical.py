"""What binary and ordinal outcomes share: a latent value, cut into categories."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from math import pi, sqrt
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.families.base import Answers, Family, Observed, Predicted
from dyadmelsm.probability import intervals
from dyadmelsm.probability.links import Array


@dataclass(frozen=True, kw_only=True)
class Categorical(Family):
    links = ("logit", "probit")
    has_residual = has_normal_residual = reads_categories = True

    origin: int = 0  # the threshold nearest the middle of the answers, which is 0 beside mu

    @abstractmethod
    def cuts(self, values: Array, xp: Any) -> Array:
        """(2, thresholds): each member's, less the middle one, which mu holds already."""

    def category(self, y: Floats) -> Integers:
        return np.searchsorted(self.codes, y).clip(0, len(self.codes) - 1)

    def rough_cuts(self, y: Floats) -> Floats:
        """Thresholds that would about give the categories their shares."""
        below = np.cumsum(np.bincount(self.category(y)))[:-1] / len(y)
        return np.log(below / (1 - below)) * sqrt(3) * self.residual_sd() / pi

    def typical(self, answers: Answers) -> Mapping[str, float]:
        return {"mu": float(-self.rough_cuts(answers.values)[self.origin])}

    def residual_sd(self, values: Floats | None = None) -> float:
        return pi / sqrt(3) if self.link == "logit" else 1.0

    def ends(self, rows: Predicted, y: Floats) -> intervals.Ends:
        xp, category = rows.xp, self.category(y)
        inner = self.cuts(rows.values, xp)
        end = 0 * inner[..., :1] + 1e100
        cuts = xp.concatenate([-end, inner, end], axis=-1)
        low, high = (cuts[..., rows.member, category + k] for k in (0, 1))
        return intervals.Ends.of(low, high, np.zeros(len(y), bool), rows.mu, rows.sigma, xp)

    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        ends = self.ends(rows, observed.y)
        return intervals.log_density(
            observed.index, ends, rows.rho, self.link, observed.given, rows.xp
        )

    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        ends = self.ends(rows, observed.y)
        return intervals.share_below(observed.index, ends, rows.rho, self.link, rng)

    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        latent = rows.mu + rows.sigma * intervals.from_normal(residual, self.link)
        cuts = self.cuts(rows.values, np)[..., rows.member, :]
        return np.array(self.codes)[(latent[..., None] > cuts).sum(axis=-1)]

    def mean(self, rows: Predicted) -> Floats:
        cuts = self.cuts(rows.values, np)[..., rows.member, :]
        return intervals.mean_category(np.array(self.codes), cuts, rows.mu, rows.sigma, self.link)


def categories_of(answers: Answers) -> tuple[Floats, tuple[str, ...], Integers]:
    """The values that occur, their labels, and each row's position among them."""
    values, position = np.unique(answers.values, return_inverse=True)
    levels = answers.levels
    return values, tuple(levels[int(x)] if levels else f"{x:g}" for x in values), position
