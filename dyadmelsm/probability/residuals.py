"""The density of the residuals: normal or t, correlated between partners, carried over in time.

Standardised residuals follow z = phi * z_before + innovation, with variance 1 for each member and
innovations that correlate at rho. Without ar(1), phi is 0. In continuous time, gaps are counted in
intervals, and rho is the correlation of what moves the partners at each instant.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import NIGHT, Index
from dyadmelsm.probability.links import Array, special

_SHORTEST_GAP = 1e-3  # in intervals, for two occasions with the same stamp


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each couple's occasions in turn, as arrays of (turn, couple), padded at the end."""

    rows: Integers  # (2, turns, couples): each member's row, or -1
    gap: Floats  # occasions or intervals since the couple's last one; 0 where nothing carries over
    turn: Integers  # of each row

    @classmethod
    def of(cls, index: Index) -> "Timeline":
        turn = index.occasion - index.occasion[np.searchsorted(index.dyad, index.dyad)]
        rows = np.full((2, turn.max() + 1, len(index.dyads)), -1)
        rows[index.member, turn, index.dyad] = np.arange(len(index))
        gap = np.diff(index.clock[rows.max(axis=0)], axis=0, prepend=index.clock.max() + 1)
        carries = (gap > 0) & (gap < NIGHT // 2)
        if index.interval and index.hours is not None:
            hours = np.diff(index.hours[rows.max(axis=0)], axis=0, prepend=0)
            gap = np.maximum(hours / index.interval, _SHORTEST_GAP)
        return cls(rows, np.where(carries, gap, 0).astype(float), turn)


@dataclass(frozen=True)
class Forecast:
    """For each row, the mean and variance of its standardised residual before its occasion.

    `covariance` is that with the partner's.
    """

    mean: Array
    variance: Array
    covariance: Array


def independent_occasions(rho: Array) -> Forecast:
    return Forecast(0.0, 1.0, rho)


def lasting_share(phi1: Array, phi2: Array, index: Index, xp: Any) -> Array:
    """The correlation of the partners' residuals, as a share of rho."""
    if not index.interval:
        return xp.sqrt((1 - phi1**2) * (1 - phi2**2)) / (1 - phi1 * phi2)
    rate1, rate2 = (-xp.log(phi + 1e-300) for phi in (phi1, phi2))
    return 2 * xp.sqrt(rate1 * rate2) / (rate1 + rate2)


def predict_step(
    state: tuple[Array, ...], gap: Array, rho: Array, phi: Array, index: Index, xp: Any
) -> tuple[Array, ...]:
    """(mean, mean, variance, variance) after an occasion, to the same and a covariance before the next."""
    mean1, mean2, var1, var2 = state
    phi1, phi2 = phi[..., :1], phi[..., 1:]
    keep1, keep2 = (xp.where(gap > 0, p ** xp.where(gap > 0, gap, 1), 0) for p in (phi1, phi2))
    limit = lasting_share(phi1, phi2, index, xp)
    variances = (1 - keep1**2 * (1 - var1), 1 - keep2**2 * (1 - var2))
    return (keep1 * mean1, keep2 * mean2, *variances, rho * limit * (1 - keep1 * keep2))


def update_step(
    before: tuple[Array, ...], z1: Array, z2: Array, has1: Array, has2: Array
) -> tuple[Array, ...]:
    """What is known after an occasion: an answer exactly, and a missing one through the partner's."""
    mean1, mean2, var1, var2, cov = before
    return (
        has1 * z1 + (1 - has1) * (mean1 + has2 * cov / var2 * (z2 - mean2)),
        has2 * z2 + (1 - has2) * (mean2 + has1 * cov / var1 * (z1 - mean1)),
        (1 - has1) * (var1 - has2 * cov**2 / var2),
        (1 - has2) * (var2 - has1 * cov**2 / var1),
    )


def carried_over(index: Index, z: Array, rho: Array, phi: Array, xp: Any) -> Forecast:
    """The Kalman filter, which is exact across gaps and one-sided occasions."""
    line = Timeline.of(index)

    def step(
        z1: Array, z2: Array, has1: Array, has2: Array, gap: Array, r: Array, *rest: Array
    ) -> list[Array]:
        before = predict_step(rest[:-1], gap, r, rest[-1], index, xp)
        return [*update_step(before, z1, z2, has1, has2), *before]

    def by_turn(values: Array, rows: Integers) -> Array:
        return xp.moveaxis(values[..., rows], -2, 0)

    present = (line.rows >= 0).astype(float)
    inputs = [*(by_turn(z, rows) for rows in line.rows), *present, line.gap]
    inputs.append(by_turn(rho, line.rows.max(axis=0)))
    found = _scan(step, inputs, [xp.zeros_like(inputs[0][0])] * 4, phi, xp)[4:]
    mean1, mean2, var1, var2, cov = (
        xp.moveaxis(x, 0, -2)[..., line.turn, index.dyad] for x in found
    )
    first = index.member == 0
    return Forecast(xp.where(first, mean1, mean2), xp.where(first, var1, var2), cov)


def _scan(
    step: Any, inputs: list[Array], state: list[Array], constant: Array, xp: Any
) -> list[Array]:
    """A `constant` that the step only closed over would leave PyMC without a gradient."""
    if xp is not np:
        from pytensor import scan

        sequences = [xp.as_tensor(x) for x in inputs]
        start = [xp.specify_shape(x, [None]) for x in state]
        return scan(step, sequences, [*start, *[None] * 5], [constant], return_updates=False)
    outputs = []
    for now in zip(*inputs, strict=True):
        outputs.append(step(*now, *state, constant))
        state = outputs[-1][:4]
    return [np.stack(series) for series in zip(*outputs, strict=True)]


@dataclass(frozen=True)
class Conditional:
    """Each standardised residual's error and squared scale, and for a t its degrees of freedom."""

    error: Array
    variance: Array
    df: Array | None

    def log_density(self, xp: Any) -> Array:
        squared, df = self.error**2 / self.variance, self.df
        if df is None:
            return -0.5 * (xp.log(2 * np.pi * self.variance) + squared)
        gammaln = special(xp).gammaln
        constant = (
            gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * xp.log(np.pi * df * self.variance)
        )
        return constant - (df + 1) / 2 * xp.log1p(squared / df)


def conditional(
    index: Index, z: Array, forecast: Forecast, nu: Array | None, given: Mask
) -> Conditional:
    """Given the past and, in the rows `given`, the partner's residual on the same occasion."""
    partner = index.partner_row
    weight = ((partner >= 0) & given).astype(float)
    error, variance = z - forecast.mean, forecast.variance
    other_error = error[..., partner]
    other_variance = variance if np.isscalar(variance) else variance[..., partner]
    slope = weight * forecast.covariance / other_variance
    error, variance = error - slope * other_error, variance - slope * forecast.covariance
    if nu is None:
        return Conditional(error, variance, None)
    stretch = (nu + weight * other_error**2 / other_variance) / (nu + weight)
    return Conditional(error, variance * stretch, nu + weight)


def draw_step(before: tuple[Array, ...], nu: Floats | None, rng: np.random.Generator) -> Floats:
    """Both members' standardised residuals on one occasion."""
    mean1, mean2, var1, var2, cov = before
    noise = rng.standard_normal((2, *cov.shape))
    if nu is not None:
        noise /= np.sqrt(rng.chisquare(nu, cov.shape) / nu)
    second = cov / np.sqrt(var1) * noise[0] + np.sqrt(var2 - cov**2 / var1) * noise[1]
    return np.array([mean1 + np.sqrt(var1) * noise[0], mean2 + second])
