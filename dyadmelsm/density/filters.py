"""An outcome with latent lags, given its earlier answers alone: what was missed is integrated out.

Parameters, effects and predictors are those of a `Process`. The state is each member's last
deviations, the latest first. Arrays end in (draws, couples), and couples take their turns together.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.process import Process
from dyadmelsm.families.base import Family, Predicted
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.probability.intervals import Ends, from_normal
from dyadmelsm.probability.residuals import Conditional, Timeline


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
        self.members, self.unlagged = self.joint.members(0), process.predicted()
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
        start_mean, start_root = self._starts()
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

    def _starts(self) -> tuple[Floats, Floats]:
        """The mean before each run, given the predictors' values there; and each couple's root."""
        process, own = self.process, slice(-self.states, None)
        _, cells = process.start_cells
        expected = process.starts(None)[0][:, cells[own]]
        return expected.swapaxes(0, 1), process.start[1][..., own, own].transpose(2, 3, 0, 1)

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
            residuals, logs = _residuals(self.joint.family, members, turn, rng)
            latest = []
            for member, (at, own) in enumerate(zip(turn.rows, members, strict=True)):
                mu[:, at] = own.mu[rng.integers(count)]
                latest.append(own.mu + own.sigma * residuals[member] - turn.moving_mean[member])
            state, log_mean = _resampled(
                np.concatenate([latest, state[: -self.members]]), logs, rng
            )
            total += log_mean
            noise = rng.standard_normal(state[..., turn.starting].shape)
            spread = np.einsum("ij...,jk...->ik...", turn.start_root, noise)
            state[..., turn.starting] = turn.start_mean[:, None] + spread
        rows = self.unlagged.take(self.rows)
        return replace(rows, parts={**rows.parts, "mu": mu[:, self.rows]}), total


def _residuals(
    family: Family, members: list[Predicted], turn: _Turn, rng: np.random.Generator
) -> tuple[list[Floats], Floats]:
    """Each member's residual, drawn given the answers; and their log weight."""
    if isinstance(family, LaggedCounts):
        return family.residuals_given(members, turn.y, turn.known, rng)
    ends = [family.ends(own, y) for own, y in zip(members, turn.y, strict=True)]
    nu = family.degrees_of_freedom(members[0].values)
    scales = sum(
        np.log(own.sigma) * (end.exact & known)
        for own, end, known in zip(members, ends, turn.known, strict=True)
    )
    if len(members) == 1:
        alone, logs = _residual(family.link, ends[0], turn.known[0], 0.0, 1.0, nu, rng)
        return [alone], logs - scales
    # The answer that says more goes first, so that the other is drawn given it.
    says = turn.known * (1 + np.array([end.exact for end in ends]))
    swap = says[1] > says[0]

    def in_order(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        return [np.where(swap, b, a), np.where(swap, a, b)]

    fields = [in_order(*(getattr(end, name) for end in ends)) for name in ("low", "high", "exact")]
    ends, known = [Ends(*each) for each in zip(*fields, strict=True)], in_order(*turn.known)
    first, logs = _residual(family.link, ends[0], known[0], 0.0, 1.0, nu, rng)
    variance = 1 - turn.rho**2
    if nu is not None:
        variance, nu = variance * (nu + first**2) / (nu + 1), nu + 1
    second, more = _residual(
        family.link, ends[1], known[1], turn.rho * first, np.sqrt(variance), nu, rng
    )
    return in_order(first, second), logs + more - scales


def _residual(
    link: str,
    ends: Ends,
    known: Mask,
    centre: Floats | float,
    scale: Floats | float,
    nu: Floats | None,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    low, high = (ends.low - centre) / scale, (ends.high - centre) / scale
    z, logs = np.empty(low.shape), np.zeros(low.shape)
    exact, within, size = known & ends.exact, known & ~ends.exact, low[..., ~known].shape
    free = rng.standard_normal(size) if nu is None else rng.standard_t(nu, size)
    z[..., ~known], z[..., exact] = from_normal(free, link), low[..., exact]
    if exact.any():
        logs += exact * (Conditional(low, 1.0, nu).log_density(np) - np.log(scale))
    if within.any():
        z[..., within], logs[..., within] = _truncated(
            low[..., within], high[..., within], link, rng
        )
    return centre + scale * z, logs


def _truncated(
    low: Floats, high: Floats, link: str, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A residual between these ends, and the log of their probability.

    Four times as fast as on the log scale. Only a particle too unlikely to survive loses digits.
    """
    below, quantile = (
        (special.expit, special.logit) if link == "logit" else (special.ndtr, special.ndtri)
    )
    sign = np.where(low + high > 0, -1.0, 1.0)
    one, other = below(sign * low), below(sign * high)
    share = np.clip(one + rng.random(one.shape) * (other - one), 1e-300, 1 - 1e-16)
    return sign * quantile(share), np.log(np.abs(other - one) + 1e-300)


def _resampled(state: Floats, logs: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Systematic resampling of the particles, and the log of their mean weight."""
    count, largest = len(logs), logs.max(axis=0)
    below = np.cumsum(np.exp(logs - largest), axis=0)
    marks = (np.arange(count)[:, None, None] + rng.random(largest.shape)) * below[-1] / count
    chosen = np.zeros(marks.shape, np.intp)
    for edge in below[:-1]:
        chosen += marks > edge
    return np.take_along_axis(state, chosen[None], axis=1), largest + np.log(below[-1] / count)
