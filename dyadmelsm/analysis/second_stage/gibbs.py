"""A Gibbs sampler for regressions on effects that are known only through their posterior.

Regressing on draws of the effects would shrink the slopes just as observed values do. Here each
couple's effects have the diary's posterior as their prior, and are drawn given the equations'
outcomes too. The diary's parameters are not updated: each block of sweeps takes another of their
draws, and its first half is discarded while the slopes adjust.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.second_stage.diary_effects import DiaryEffects
from dyadmelsm.analysis.second_stage.equations import Equation
from dyadmelsm.analysis.second_stage.regression import CHAINS, Regression

_KEPT_OF_BLOCK = 5


@dataclass(eq=False)
class _Belief:
    """The effects' normal distribution, and one draw from it."""

    mean: Floats  # (chains, slots, couples)
    covariance: Floats
    draw: Floats

    def learn(self, regression: Regression, around: Floats, rng: np.random.Generator) -> None:
        """A draw from the prior, moved by its regression on each error, is a posterior draw."""
        slopes, errors = regression.slopes(around), regression.errors(around)
        for slope, error in zip(slopes.swapaxes(0, 1), errors.swapaxes(0, 1), strict=True):
            shared = np.einsum("...abj,...bj->...aj", self.covariance, slope)
            gain = shared / (1 + _dot(slope, shared))[:, None]
            noisy = error - rng.standard_normal(error.shape)
            self.mean = self.mean + gain * (error - _dot(slope, self.mean - around))[:, None]
            self.draw = self.draw + gain * (noisy - _dot(slope, self.draw - around))[:, None]
            self.covariance = self.covariance - gain[:, None] * shared[:, :, None]


class Sampler:
    def __init__(
        self, equations: list[Equation], diary: DiaryEffects, rng: np.random.Generator
    ) -> None:
        self.diary, self.rng = diary, rng
        self.regressions = [Regression(equation, rng) for equation in equations]
        *others, self.later = self.regressions
        # Every other sweep, the later outcome's equation moves with the effects integrated out.
        turns = [x for other in others for x in (other, self.later)]
        self._turns = cycle(turns or [None, self.later])
        covariance = diary.covariance.transpose(2, 0, 1)
        root = np.linalg.cholesky(covariance * (1 + 1e-9 * np.eye(len(diary.mean))))
        self._root = np.ascontiguousarray(root.transpose(1, 2, 0))
        self.effects = self._from_diary(self._next_means()).draw

    def block(self, thinning: int) -> Iterator[None]:
        """Pauses at each state that is to be kept."""
        means = self._next_means()
        for step in range(2 * _KEPT_OF_BLOCK):
            for _ in range(thinning):
                self._draw_effects(means)
                for regression in self.regressions:
                    regression.update(self.effects)
            if step >= _KEPT_OF_BLOCK:
                yield

    def _next_means(self) -> Floats:
        return self.diary.means(self.rng.integers(len(self.diary.scores), size=CHAINS))

    def _from_diary(self, means: Floats) -> _Belief:
        noise = np.einsum("abj,cbj->caj", self._root, self.rng.standard_normal(means.shape))
        return _Belief(means, self.diary.covariance, means + noise)

    def _draw_effects(self, means: Floats) -> None:
        belief, is_linear = self._from_diary(means), self.later.equation.regressors.is_linear
        last = next(self._turns) if is_linear else None
        for regression in self.regressions:
            if regression is not last:
                belief.learn(regression, means, self.rng)
        if last:
            last.update_without_effects(belief.mean, belief.covariance)
            belief.learn(last, means, self.rng)
        self.effects = belief.draw if is_linear else self._accepted(belief.draw, means)

    def _accepted(self, proposed: Floats, around: Floats) -> Floats:
        """With a product of effects the draw is from a linear approximation, and only a proposal."""
        slopes, errors = self.later.slopes(around), self.later.errors(around)

        def log_weight(effects: Floats) -> Floats:
            linear = errors - _dot(slopes, (effects - around)[:, None])
            return (linear**2 - self.later.errors(effects) ** 2).sum(axis=1) / 2

        log_ratio = log_weight(proposed) - log_weight(self.effects)
        accepted = log_ratio > -self.rng.standard_exponential(log_ratio.shape)
        return np.where(accepted[:, None], proposed, self.effects)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...aj,...aj->...j", a, b)
