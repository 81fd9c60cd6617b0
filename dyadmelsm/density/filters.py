"""An outcome with latent lags, given its earlier answers alone: what was missed is integrated out.

Parameters, effects and predictors are those of a `Process`. The state is each member's last
deviations, the latest first. Arrays end in (draws, couples), and couples take their turns together.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.particles import resampled, residuals_given
from dyadmelsm.density.process import Process
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.residuals import Timeline


@dataclass(frozen=True, eq=False)
class _Turn:
    """Each couple's next occasion."""

    rows: Integers  # (members, couples), or -1 after a couple's last
    predicted: list[Predicted]  # each member's, were all lags 0
    moving_mean: Floats
    slopes: Floats  # (members, states, ...)
    y: Floats
    known: Mask
    starting: Integers  # the couples whose run starts after this occasion
    start_mean: Floats  # of those, (states, ...)
    start_root: Floats  # (states, states, ...)

    @property
    def rho(self) -> Floats | float:
        return 0.0 if self.predicted[0].rho is None else self.predicted[0].rho


class Filter:
    """`answered` marks the model's own rows whose answer counts: by default, all."""

    def __init__(self, process: Process, answered: Mask | None = None) -> None:
        process.deviations.pop(0, None)
        self.process, self.joint = process, process.design
        self.members, self.unlagged = self.joint.members(0), process.predicted(0)
        self.states = self.members * self.joint.outcome.depth
        self.rows = np.flatnonzero(process.steps.is_row)
        self.shape = (len(process.values), len(self.joint.index.dyads))
        # One spare place stands for no row.
        self.known = np.zeros(self.joint.n_rows + 1, bool)
        self.known[self.rows] = True if answered is None else answered

    def _turns(self) -> Iterator[_Turn]:
        process, joint = self.process, self.joint
        slopes = process.coefficients.slopes("mu", joint.outcome.name)
        y, before_run = np.nan_to_num(joint.outcome.values), process.steps.before_run
        start_mean, start_root = process.response_starts()
        run = np.cumsum(before_run) // 2
        for rows in Timeline.of(joint.index).rows[: self.members].swapaxes(0, 1):
            matrix = np.zeros((self.members, self.states, *self.shape))
            for unknown, slope in slopes.items():
                for member, at in enumerate(rows):
                    state = self.members * ((unknown.lag or 0) - 1) + (member ^ unknown.of_partner)
                    matrix[member, state] = slope[:, at]
            starting = np.flatnonzero(before_run[rows[0]] & (rows[0] >= 0))
            yield _Turn(
                rows,
                [self.unlagged.take(at) for at in rows],
                process.moving_mean(0)[:, rows].swapaxes(0, 1),
                matrix,
                y[rows],
                self.known[rows],
                starting,
                start_mean[..., run[rows[0, starting]]],
                start_root[..., starting],
            )

    def kalman(self) -> Predicted:
        """The mean, SD and partners' correlation of the model's rows. Exact for normal answers."""
        m, n = self.members, self.states
        mean, cov = np.zeros((n, *self.shape)), np.zeros((n, n, *self.shape))
        mu, variance, between = np.zeros((3, self.shape[0], len(self.known)))
        for turn in self._turns():
            sd = np.array([own.sigma for own in turn.predicted])
            push = np.array([own.mu for own in turn.predicted]) - turn.moving_mean
            carried = np.einsum("ij...,jk...->ik...", turn.slopes, cov)
            newest = np.einsum("ik...,jk...->ij...", carried, turn.slopes)
            newest += (
                sd * sd[:, None] * np.where(np.eye(m, dtype=bool)[..., None, None], 1, turn.rho)
            )
            latest = push + (turn.slopes * mean).sum(axis=1)
            mean, older, cov = np.concatenate([latest, mean[:-m]]), cov, np.empty_like(cov)
            cov[:m, :m], cov[m:, m:] = newest, older[:-m, :-m]
            cov[:m, m:], cov[m:, :m] = carried[:, :-m], carried[:, :-m].swapaxes(0, 1)
            for member, at in enumerate(turn.rows):
                mu[:, at] = turn.moving_mean[member] + latest[member]
                variance[:, at] = newest[member, member]
                between[:, at] = newest[0, -1] / np.sqrt(newest[0, 0] * newest[-1, -1]) * (m - 1)
                gain = turn.known[member] * cov[member] / cov[member, member]
                mean += gain * (turn.y[member] - turn.moving_mean[member] - mean[member])
                cov -= gain[:, None] * cov[member]
            mean[..., turn.starting] = turn.start_mean
            cov[..., turn.starting] = np.einsum("ik...,jk...->ij...", *[turn.start_root] * 2)
        parts = {"mu": mu[:, self.rows], "sigma": np.log(variance[:, self.rows]) / 2}
        parts["rho"] = np.arctanh(between[:, self.rows])
        return replace(self.unlagged.take(self.rows), parts=parts)

    def particles(self, count: int, rng: np.random.Generator) -> tuple[Predicted, Floats]:
        """For answers of any kind: the model's rows after one draw of the past, and (draws, couples)
        the log of an unbiased estimate of the likelihood.
        """
        state = np.zeros((self.states, count, *self.shape))
        mu, total = np.zeros((self.shape[0], len(self.known))), np.zeros(self.shape)
        for turn in self._turns():
            carried = np.einsum("ij...,jk...->ik...", turn.slopes, state)
            members = [
                replace(own, parts={**own.parts, "mu": own.mu + lags})
                for own, lags in zip(turn.predicted, carried, strict=True)
            ]
            residuals, logs = residuals_given(self.joint.family, members, turn.y, turn.known, rng)
            latest = []
            for member, (at, own) in enumerate(zip(turn.rows, members, strict=True)):
                mu[:, at] = own.mu[rng.integers(count)]
                latest.append(own.mu + own.sigma * residuals[member] - turn.moving_mean[member])
            state, log_mean = resampled(np.concatenate([latest, state[: -self.members]]), logs, rng)
            total += log_mean
            noise = rng.standard_normal(state[..., turn.starting].shape)
            spread = np.einsum("ij...,jk...->ik...", turn.start_root, noise)
            state[..., turn.starting] = turn.start_mean[:, None] + spread
        rows = self.unlagged.take(self.rows)
        return replace(rows, parts={**rows.parts, "mu": mu[:, self.rows]}), total
