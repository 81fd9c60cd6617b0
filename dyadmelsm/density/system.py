"""Several outcomes, occasion by occasion: new answers, and the likelihood of the real ones.

On an occasion the outcomes come in turn. Each pair is normal given the past and the pairs before it,
and is drawn given its answers, so that the weights multiply to an estimate of the likelihood.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.coupling import pair_scales
from dyadmelsm.density.particles import resampled, residuals_given
from dyadmelsm.density.process import Process
from dyadmelsm.density.simulation import Simulated
from dyadmelsm.families.base import Predicted
from dyadmelsm.formula.coding import Latent
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.probability.residuals import Timeline

type Rng = np.random.Generator
# By outcome, member and lag. Arrays end in (draws, occasions), after any particles.
type Deviations = dict[tuple[int, int, int], Floats]
# By outcome: the rows whose deviation is settled, and (draws, rows) deviations.
type Settled = Mapping[int, tuple[Mask, Floats]]


class _Medians:
    """In place of a generator, for a series without noise."""

    def standard_normal(self, shape: tuple[int, ...]) -> Floats:
        return np.zeros(shape)

    def random(self, shape: tuple[int, ...]) -> Floats:
        return np.full(shape, 0.5)


@dataclass(frozen=True, eq=False)
class _Pair:
    """One outcome on one occasion: each member's linear predictors, and standardised residual."""

    k: int
    members: list[Predicted]
    residuals: list[Floats]
    log_weight: Floats


class System:
    """Parameters, effects and predictors are those of the process. Without answers none is known."""

    def __init__(self, process: Process, with_answers: bool) -> None:
        self.process, self.joint = process, (joint := process.design)
        for k in joint.responses:
            process.deviations.pop(k, None)
        self.members = joint.members(0)
        self.shape = (len(process.values), joint.n_rows)
        self.states = [state for state in joint.states if state[0] in joint.responses]
        self.root = np.linalg.cholesky(process.coupling)[..., None]
        # One spare place stands for no row.
        self.y = {k: np.append(joint.outcomes[k].values, np.nan) for k in joint.responses}
        self.known = {k: ~np.isnan(y) & with_answers for k, y in self.y.items()}
        parts = [part for part in joint.predictors if joint.explains(part)]
        self.terms = {part: process.coefficients.by_product(part) for part in parts}
        latents = {x for terms in self.terms.values() for product in terms for x in product}
        self.at_rest = {x: np.broadcast_to(process.value(x), self.shape) for x in latents}

    def _predicted(self, k: int, member: int, at: Integers, deviations: Deviations) -> Predicted:
        joint, number = self.joint, self.process.number

        def value(latent: Latent) -> Floats:
            moves = (
                weight * deviations[number[x.variable], member ^ x.of_partner, x.lag]
                for x, weight in latent.weights
                if x.lag is not None and number[x.variable] in joint.responses
            )
            return sum(moves, self.at_rest[latent][:, at])

        parts = {
            kind_of(part): sum(prod(map(value, x), start=own[:, at]) for x, own in terms.items())
            for part, terms in self.terms.items()
            if joint.predictors[part].outcome == k
        }
        return Predicted(parts, self.process.values, np.full(len(at), member))

    def _occasion(
        self, rows: Integers, deviations: Deviations, count: int, rng: Any, settled: Settled
    ) -> Iterator[_Pair]:
        """Adds the deviations at lag 0. `rows` is (members, occasions), and `count` the particles."""
        m, shape = self.members, (count, self.shape[0], rows.shape[1])
        noise: list[Floats] = []  # of the earlier outcomes, standard normal and independent
        for k in self.joint.responses:
            members = [self._predicted(k, i, at, deviations) for i, at in enumerate(rows)]
            rho = 0.0 if members[0].rho is None else members[0].rho
            of_sum, of_difference = pair_scales(rho, np) if m == 2 else (1.0, 0.0)
            G = [(of_sum, of_difference), (of_sum, -of_difference)][:m]
            first, lines = len(noise), [self.root[..., len(noise) + i, :, :] for i in range(m)]
            # Each member's weights on the noise so far, and then on this outcome's own.
            weights = [
                [sum(g[i] * lines[i][..., j, :] for i in range(m)) for j in range(first + m)]
                for g in G
            ]
            centres = [sum(map(np.multiply, own, noise), np.zeros(shape)) for own in weights]
            fresh = [own[first:] for own in weights]
            sds = [np.sqrt(sum(x**2 for x in own)) for own in fresh]
            between = sum(map(np.multiply, fresh[0], fresh[-1])) / (sds[0] * sds[-1]) * (m - 1)
            given = [
                _conditional(own, centre, sd, between)
                for own, centre, sd in zip(members, centres, sds, strict=True)
            ]
            y, known = np.nan_to_num(self.y[k][rows]), self.known[k][rows]
            drawn, logs = residuals_given(self.joint.outcomes[k].family, given, y, known, rng)
            residuals, surprises = [], []
            for i, (at, own) in enumerate(zip(rows, members, strict=True)):
                push, z = (
                    own.mu - self.process.moving_mean(k)[:, at],
                    centres[i] + sds[i] * drawn[i],
                )
                if k in settled:
                    held, values = settled[k]
                    z = np.where(held[at], (values[:, at] - push) / own.sigma, z)
                deviations[k, i, 0] = push + own.sigma * z
                residuals.append(z)
                surprises.append(z - centres[i])
            noise += _solved(fresh, surprises)
            yield _Pair(k, members, residuals, logs)

    def _run(
        self, count: int, rng: Any, settled: Settled
    ) -> Iterator[tuple[Integers, list[_Pair], Floats]]:
        """Turn by turn: the rows, each outcome's pair, and the log of the particles' mean weight."""
        joint, process = self.joint, self.process
        before_run = process.steps.before_run
        run = np.cumsum(before_run) // 2
        state = np.zeros((len(self.states), count, self.shape[0], len(joint.index.dyads)))
        start_mean, start_root = process.response_starts() if self.states else (state, state)
        for rows in Timeline.of(joint.index).rows[: self.members].swapaxes(0, 1):
            deviations = {
                (k, i, lag + 1): x for (k, i, lag), x in zip(self.states, state, strict=True)
            }
            pairs = list(self._occasion(rows, deviations, count, rng, settled))
            logs = np.sum([pair.log_weight for pair in pairs], axis=0)
            if not self.states:
                yield rows, pairs, logsumexp(logs, axis=0) - np.log(count)
                continue
            state, log_mean = resampled(
                np.array([deviations[key] for key in self.states]), logs, rng
            )
            starting = np.flatnonzero(before_run[rows[0]] & (rows[0] >= 0))
            noise = rng.standard_normal(state[..., starting].shape)
            spread = np.einsum("ij...,jk...->ik...", start_root[..., starting], noise)
            state[..., starting] = start_mean[..., run[rows[0, starting]]][:, None] + spread
            for own, (k, i, lag) in zip(state, self.states if settled else (), strict=False):
                (held, values), at = settled[k], rows[i, starting] - 2 * lag
                own[..., starting] = np.where(held[at], values[:, at], own[..., starting])
            yield rows, pairs, log_mean

    def simulated(self, rng: Rng | None, settled: Settled, with_mean: bool) -> dict[int, Simulated]:
        """In the joint design's rows, each given its past and the outcomes that it follows.

        Without `rng` the residuals are 0, which gives a linear model's expected series.
        """
        joint, source = self.joint, rng or _Medians()
        found = {k: np.zeros((4, self.shape[0], self.shape[1] + 1)) for k in joint.responses}
        for rows, pairs, _ in self._run(1, source, settled):
            for pair in pairs:
                family = joint.outcomes[pair.k].family
                for at, own, z in zip(rows, pair.members, pair.residuals, strict=True):
                    # A real answer has its own residual, and a new one for that row gets another.
                    real = self.known[pair.k][at] | (bool(settled) and settled[pair.k][0][at])
                    z = np.where(real, source.standard_normal(z.shape), z) if real.any() else z
                    mean = family.mean(own) if with_mean or not rng else 0.0
                    answer = family.draw(own, z, rng) if rng else mean
                    for target, x in zip(
                        found[pair.k], (own.mu, own.sigma, mean, answer), strict=True
                    ):
                        target[:, at] = np.broadcast_to(x, z.shape)[0]
        return {k: Simulated(*each[..., :-1]) for k, each in found.items()}

    def of_couples(self, count: int, rng: Rng) -> Floats:
        """(draws, couples): the log of an unbiased estimate of the likelihood."""
        return np.sum([logs for _, _, logs in self._run(count, rng, {})], axis=0)

    def of_occasions(self, completed: Mapping[int, Floats], count: int, rng: Rng) -> Floats:
        """(draws, occasions with an answer): the same, given the `completed` deviations before each.

        It is exact where every answer is, and then takes one particle.
        """
        joint = self.joint
        first = 2 * np.flatnonzero(self.process.steps.is_row.reshape(-1, 2).any(axis=1))
        rows = first + np.arange(self.members)[:, None]
        exact = ~joint.sampled[rows][..., list(joint.responses)].any(axis=(0, 2))
        logs = np.empty((self.shape[0], len(first)))
        for chosen, particles in ((exact, 1), (~exact, count)):
            if (at := rows[:, chosen]).size:
                past = {
                    (k, i, lag + 1): completed[k][:, at[i] - 2 * lag - 2]
                    for k, i, lag in self.states
                }
                weights = sum(
                    pair.log_weight for pair in self._occasion(at, past, particles, rng, {})
                )
                logs[:, chosen] = logsumexp(weights, axis=0) - np.log(particles)
        return logs


def _conditional(rows: Predicted, centre: Floats, sd: Floats, rho: Floats) -> Predicted:
    """For a standardised residual of this mean and SD."""
    parts = {"mu": rows.mu + rows.sigma * centre, "sigma": np.log(rows.sigma * sd)}
    return replace(rows, parts={**parts, "rho": np.arctanh(rho)})


def _solved(matrix: list[list[Any]], values: list[Floats]) -> list[Floats]:
    """x in matrix @ x = values, of one or two rows."""
    if len(values) == 1:
        return [values[0] / matrix[0][0]]
    (a, b), (c, d) = matrix
    determinant = a * d - b * c
    return [
        (d * values[0] - b * values[1]) / determinant,
        (a * values[1] - c * values[0]) / determinant,
    ]
