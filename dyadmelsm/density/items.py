"""What an occasion's items say of the true state, and new answers to them.

With loadings l and precisions w, their likelihood of a state v is a normal density of the estimate
m = s² sum(l w r) around v, with 1 / s² = sum(l² w), times the likelihood of what m leaves of each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.links import Array

type Terms = Sequence[tuple[Array, Array, Array]]  # as `Process.items` gives them

_LOG_TAU = np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Reading:
    """By row. One without any item has an estimate of 0 and a variance of 1, which must not count."""

    estimate: Floats
    variance: Floats
    log_rest: Floats

    @classmethod
    def of(cls, terms: Terms, answers: Floats) -> "Reading":
        """`answers` is (rows, items), with NaN for those missed."""
        seen, each = ~np.isnan(answers), []
        for (intercept, loading, log_sd), y, has in zip(terms, answers.T, seen.T, strict=True):
            log_sd = np.where(has, log_sd, 0)
            each.append((np.nan_to_num(y) - intercept, loading, has * np.exp(-2 * log_sd), log_sd))
        variance = 1 / sum((w * loading**2 for _, loading, w, _ in each), ~seen.any(axis=1))
        estimate = variance * sum(w * loading * r for r, loading, w, _ in each)
        left = sum(w * (r - loading * estimate) ** 2 + 2 * log_sd for r, loading, w, log_sd in each)
        spare = np.maximum(seen.sum(axis=1) - 1, 0)
        return cls(estimate, variance, (np.log(variance) - left - spare * _LOG_TAU) / 2)

    def take(self, rows: Integers) -> "Reading":
        return Reading(*(x[..., rows] for x in vars(self).values()))

    def forecast(self, states: Predicted, partner_row: Integers) -> Predicted:
        """That of the estimates, from that of the true states."""
        sd = np.sqrt(states.sigma**2 + self.variance)
        parts, share = {"mu": states.mu, "sigma": np.log(sd)}, states.sigma / sd
        if states.rho is not None:
            parts["rho"] = np.arctanh(states.rho * share * share[..., partner_row])
        return replace(states, parts=parts)


def states_given(
    members: Sequence[Predicted], readings: Sequence[Reading], known: Mask, rng: np.random.Generator
) -> tuple[list[Floats], Floats]:
    """Each member's residual, drawn given the items; and the items' log density.

    A draw from the forecast, moved by its regression on each noisy estimate, is a posterior draw.
    """
    m, shape = len(members), members[0].mu.shape
    rho = np.broadcast_to(0.0 if members[0].rho is None else members[0].rho, shape)
    cov = np.array([[np.ones(shape), rho], [rho, np.ones(shape)]])[:m, :m]
    mean, z, logs = np.zeros((m, *shape)), rng.standard_normal((m, *shape)), np.zeros(shape)
    z[1:] = rho * z[0] + np.sqrt(1 - rho**2) * z[1:]
    for i, (own, reading, has) in enumerate(zip(members, readings, known, strict=True)):
        value, noise = (reading.estimate - own.mu) / own.sigma, reading.variance / own.sigma**2
        variance, error = cov[i, i] + noise, value - mean[i]
        density = -(np.log(variance * own.sigma**2) + error**2 / variance + _LOG_TAU) / 2
        logs += np.where(has, density + reading.log_rest, 0)
        gain = cov[i] * has / variance
        z += gain * (value - z[i] - np.sqrt(noise) * rng.standard_normal(shape))
        mean, cov = mean + gain * error, cov - gain[:, None] * cov[i]
    return list(z), logs


def draw_items(terms: Terms, states: Floats, rng: np.random.Generator) -> Floats:
    """With the items along a last axis."""
    each = (
        intercept + loading * states + np.exp(log_sd) * rng.standard_normal(states.shape)
        for intercept, loading, log_sd in terms
    )
    return np.stack(list(each), axis=-1)
