"""One occasion of a particle filter: residuals drawn given the answers, and resampling."""

from functools import partial

import numpy as np
from scipy import special

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.families.base import Family, Predicted
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.probability.intervals import Ends, from_normal
from dyadmelsm.probability.residuals import Conditional


def residuals_given(
    family: Family, members: list[Predicted], y: Floats, known: Mask, rng: np.random.Generator
) -> tuple[list[Floats], Floats]:
    """Each member's residual, drawn given the answers; and their log weight."""
    if isinstance(family, LaggedCounts):
        return family.residuals_given(members, y, known, rng)
    ends = [family.ends(*each) for each in zip(members, y, strict=True)]
    nu = family.degrees_of_freedom(members[0].values)
    scales = sum(
        np.log(own.sigma) * (end.exact & has)
        for own, end, has in zip(members, ends, known, strict=True)
    )
    if len(members) == 1:
        alone, logs = _residual(family.link, ends[0], known[0], 0.0, 1.0, nu, rng)
        return [alone], logs - scales
    # The answer that says more goes first, so that the other is drawn given it.
    says = known * (1 + np.array([end.exact for end in ends]))
    swap = says[1] > says[0]

    def in_order(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        return [np.where(swap, b, a), np.where(swap, a, b)]

    fields = [in_order(*(getattr(end, name) for end in ends)) for name in ("low", "high", "exact")]
    ends, has = [Ends(*each) for each in zip(*fields, strict=True)], in_order(*known)
    first, logs = _residual(family.link, ends[0], has[0], 0.0, 1.0, nu, rng)
    rho = 0.0 if members[0].rho is None else members[0].rho
    variance = 1 - rho**2
    if nu is not None:
        variance, nu = variance * (nu + first**2) / (nu + 1), nu + 1
    second, more = _residual(family.link, ends[1], has[1], rho * first, np.sqrt(variance), nu, rng)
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
            low[..., within], high[..., within], link, nu, rng
        )
    return centre + scale * z, logs


def _truncated(
    low: Floats, high: Floats, link: str, nu: Floats | None, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A residual between these ends, and the log of their probability.

    Four times as fast as on the log scale. Only a particle too unlikely to survive loses digits.
    """
    below, quantile = (
        (special.expit, special.logit) if link == "logit" else (special.ndtr, special.ndtri)
    )
    if nu is not None:
        below, quantile = partial(special.stdtr, nu), partial(special.stdtrit, nu)
    sign = np.where(low + high > 0, -1.0, 1.0)
    one, other = below(sign * low), below(sign * high)
    share = np.clip(one + rng.random(one.shape) * (other - one), 1e-300, 1 - 1e-16)
    return sign * quantile(share), np.log(np.abs(other - one) + 1e-300)


def resampled(state: Floats, logs: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Systematic resampling of the particles, and the log of their mean weight."""
    count, largest = len(logs), logs.max(axis=0)
    if count == 1:
        return state, largest
    below = np.cumsum(np.exp(logs - largest), axis=0)
    marks = (np.arange(count)[:, None, None] + rng.random(largest.shape)) * below[-1] / count
    chosen = np.zeros(marks.shape, np.intp)
    for edge in below[:-1]:
        chosen += marks > edge
    return np.take_along_axis(state, chosen[None], axis=1), largest + np.log(below[-1] / count)
