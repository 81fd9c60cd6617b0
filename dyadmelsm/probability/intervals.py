"""The density of answers that place a latent value in an interval: binary, ordinal, censored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.probability.links import Array, special
from dyadmelsm.probability.residuals import Conditional

FAR = 1e4  # stands for an infinite end, in SDs
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(14)
# As exact where Fisher's z is small, and so is its product with the answers' log probability.
_SHORT_RULE, _SMALL_FISHER_Z, _SMALL_PRODUCT = np.polynomial.legendre.leggauss(7), 0.55, 9
_TAIL_NODES, _TAIL_WEIGHTS = np.polynomial.laguerre.laggauss(8)
_LEAST_RATIO, _LEAST_T_RATIO = 1e-12, 0.05
_T_NODES = np.arange(-11, 3.8, 0.7)


@dataclass(frozen=True)
class Ends:
    """Each row's interval, in SDs from its mean. An `exact` answer is at `low`."""

    low: Array
    high: Array
    exact: Mask

    @classmethod
    def of(cls, low: Array, high: Array, exact: Mask, mu: Array, sigma: Array, xp: Any) -> "Ends":
        low, high = (xp.clip((end - mu) / sigma, -FAR, FAR) for end in (low, high))
        return cls(low, high, exact)

    def take(self, rows: Any) -> "Ends":
        return Ends(self.low[..., rows], self.high[..., rows], self.exact[rows])

    def times(self, factor: Array) -> "Ends":
        return Ends(self.low * factor, self.high * factor, self.exact)


def log_below(z: Array, link: str, xp: Any) -> Array:
    return -xp.logaddexp(0, -z) if link == "logit" else special(xp).log_ndtr(z)


def log_mass(low: Array, high: Array, link: str, xp: Any) -> Array:
    # Mirrored into the lower half, where small probabilities keep their digits.
    mirror = low + high > 0
    above, below = (
        log_below(xp.where(mirror, -a, b), link, xp) for a, b in ((low, high), (high, low))
    )
    return above + xp.log(-xp.expm1(below - above))


def _mass(low: Floats, high: Floats, below: Callable[[Floats], Floats]) -> Floats:
    sign = np.where(low + high > 0, -1.0, 1.0)
    return np.abs(below(sign * high) - below(sign * low))


def _beside(ends: Ends, exact: Array, rho: Array, link: str, xp: Any, nu: Floats | None) -> Array:
    """Given the partner's `exact` residual."""
    variance = (1 - rho**2) * (1 if nu is None else (nu + exact**2) / (nu + 1))
    return _alone(ends, link, xp, rho * exact, xp.sqrt(variance), None if nu is None else nu + 1)


def _alone(
    ends: Ends, link: str, xp: Any, centre: Array = 0.0, sd: Array = 1.0, nu: Floats | None = None
) -> Array:
    low, high = (ends.low - centre) / sd, (ends.high - centre) / sd
    if nu is not None:
        logs, within = Conditional(low * sd, sd**2, nu).log_density(np), ~ends.exact
        mass = _mass(low[..., within], high[..., within], partial(special(np).stdtr, nu))
        logs[..., within] = np.log(mass + 1e-300)
        return logs
    # An exact answer gets some width, so that the branch not taken has a gradient.
    mass = log_mass(low, high + ends.exact, link, xp)
    return (
        xp.where(ends.exact, -0.5 * low**2 - xp.log(np.sqrt(2 * np.pi) * sd), mass)
        if ends.exact.any()
        else mass
    )


def _corners(own: Ends, other: Ends) -> list[tuple[int, Array, Array]]:
    """Each corner's sign, and the squares of its sum and its difference over 8."""
    corners = [
        (1, own.low, other.low),
        (1, own.high, other.high),
        (-1, own.low, other.high),
        (-1, own.high, other.low),
    ]
    return [(sign, (a + b) ** 2 / 8, (a - b) ** 2 / 8) for sign, a, b in corners]


def _slope(squares: list[tuple[int, Array, Array]], z: Array, log_base: Array, xp: Any) -> Array:
    """That of a rectangle's probability in Fisher's z, over exp(log_base)."""
    root = xp.exp(z)
    of_sum, of_difference = -1 - 1 / root**2, -1 - root**2
    heights = sum(
        sign * xp.exp(xp.maximum(of_sum * s + of_difference * d - log_base, -700))
        for sign, s, d in squares
    )
    return heights / (np.pi * (root + 1 / root))


def _log_dependence(own: Ends, other: Ends, rho: Array, independent: Array, xp: Any) -> Array:
    """The log of a rectangle's probability over that under independence (Plackett, 1954)."""
    if xp is np and (rho == rho[..., :1]).all():
        rho = rho[..., :1]
    squares, fisher_z, ratio = _corners(own, other), xp.arctanh(rho), 1.0
    is_small = xp is np and np.abs(fisher_z).max() < _SMALL_FISHER_Z
    is_small = is_small and np.abs(fisher_z * independent).max() < _SMALL_PRODUCT
    for node, weight in zip(*(_SHORT_RULE if is_small else (_NODES, _WEIGHTS)), strict=True):
        slope = _slope(squares, fisher_z * (1 + node) / 2, independent, xp)
        ratio = ratio + weight / 2 * fisher_z * slope
    logs = xp.log(xp.maximum(ratio, _LEAST_RATIO))

    # Where rho makes the answers unlikely that sum cancels. At rho = ±1 their probability is 0, so
    # it is integrated from there, in u = exp(2 |z|).
    side = xp.where(fisher_z < 0, -1.0, 1.0)
    discordant, peak, decay = _tail(own, other, side, xp.exp(2 * side * fisher_z), independent, xp)

    def from_end(take: Callable[[Array], Array]) -> Array:
        z, sign, top, rate, mass = take(fisher_z), take(side), take(peak), take(decay), 0.0
        taken = [(plus, take(s), take(d)) for plus, s, d in squares]
        for v, weight in zip(_TAIL_NODES, _TAIL_WEIGHTS, strict=True):
            slope = _slope(taken, z + sign * xp.log1p(v / rate) / 2, top - v, xp)
            mass = mass - weight * sign * slope / (2 * (rate + v))
        return xp.log(xp.maximum(mass, 1e-300)) + top - take(independent)

    if xp is not np:
        return xp.where(discordant, from_end(lambda x: x), logs)
    at = np.nonzero(discordant)
    logs[at] = from_end(lambda x: np.broadcast_to(x, logs.shape)[at])
    return logs


def _tail(
    own: Ends, other: Ends, side: Array, u: Array, independent: Array, xp: Any
) -> tuple[Array, Array, Array]:
    """Which pairs are discordant; their nearest corner's log height, and its decay in log u."""
    low = xp.where(side < 0, -other.high, other.low)
    high = xp.where(side < 0, -other.low, other.high)
    above, below = own.low - high, low - own.high
    gap, added = xp.maximum(above, below), xp.where(above < below, low + own.high, own.low + high)
    of_gap, of_added = gap**2 / 8, added**2 / 8
    peak, decay = -of_gap * (1 + u) - of_added * (1 + 1 / u), of_gap * u - of_added / u
    discordant = (gap > 0) & (decay > 3 + xp.sqrt(of_added / u)) & (peak < independent - 3)
    return discordant, xp.where(discordant, peak, 0.0), xp.where(discordant, decay, 1.0)


def _t_weights(nodes: Floats, nu: Array, xp: Any) -> tuple[Array, Array]:
    """A pair of t residuals is a normal pair over the root of one Gamma(nu / 2, nu / 2) weight.

    The trapezoid rule in the log of that weight gives about five digits. These are its nodes and
    their log weights, up to a constant.
    """
    log_w = xp.sqrt(2 / nu) * nodes
    return log_w, nu / 2 * (log_w - xp.expm1(log_w))


def _log_t_rectangle(own: Ends, other: Ends, rho: Floats, nu: Floats) -> Floats:
    """The probability at rho = 0, plus the integral of its slope in rho (Genz, 2004)."""
    nodes = [_t_weights(node, nu, np) for node in _T_NODES]
    total, uncorrelated = sum(np.exp(weight) for _, weight in nodes), np.zeros(own.low.shape)
    for log_w, weight in nodes:
        root = np.exp(log_w / 2)
        first, second = (_mass(x.low * root, x.high * root, special(np).ndtr) for x in (own, other))
        uncorrelated += np.exp(weight) / total * first * second
    fisher_z, squares, mass = np.arctanh(rho), _corners(own, other), uncorrelated.copy()
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        root = np.exp(fisher_z * (1 + node) / 2)
        of_sum, of_difference = 2 * (1 + 1 / root**2) / nu, 2 * (1 + root**2) / nu
        heights = sum(
            sign * np.exp(-nu / 2 * np.log1p(of_sum * s + of_difference * d))
            for sign, s, d in squares
        )
        mass += weight / 2 * fisher_z * heights / (np.pi * (root + 1 / root))
    logs = np.log(np.maximum(mass, 1e-300))
    # Where that sum cancels, each normal rectangle is found apart, which takes ten times as long.
    at = ~(mass > _LEAST_T_RATIO * uncorrelated + 1e-100)
    if at.any():
        own, other = (Ends(x.low[at], x.high[at], np.zeros(at.sum(), bool)) for x in (own, other))
        log_w, weight = _t_weights(_T_NODES[:, None], np.broadcast_to(nu, at.shape)[at], np)
        own, other = (x.times(np.exp(log_w / 2)) for x in (own, other))
        apart = _alone(own, "probit", np) + _alone(other, "probit", np)
        each = apart + _log_dependence(own, other, rho[at], apart, np)
        logs[at] = special(np).logsumexp(weight + each, axis=0) - special(np).logsumexp(
            weight, axis=0
        )
    return logs


def _of_t(index: Index, ends: Ends, rho: Array | None, nu: Array, given: Mask, xp: Any) -> Array:
    """For PyTensor, as a mixture of normal pairs, which has a gradient in nu."""
    partner = index.partner_row
    log_w, weight = _t_weights(_T_NODES.reshape(-1, *[1] * ends.low.ndim), nu, xp)
    scaled, stretch = ends.times(xp.exp(log_w / 2)), ends.exact * log_w / 2
    own = _alone(scaled, "probit", xp) + stretch
    following = log_density(index, scaled, rho, "probit", given, xp) + stretch
    weights, alone, pairs = (
        special(xp).logsumexp(weight + logs, axis=0)
        for logs in (0, own, following + own[..., partner])
    )
    return xp.where(given & (partner >= 0), pairs - alone[..., partner], alone - weights)


def log_density(
    index: Index,
    ends: Ends,
    rho: Array | None,
    link: str,
    given: Mask,
    xp: Any,
    nu: Array | None = None,
) -> Array:
    """Of each row, in SDs; given the partner's answer in the rows `given`. With `nu`, of a t."""
    if nu is not None and xp is not np:
        return _of_t(index, ends, rho, nu, given, xp)
    alone = _alone(ends, link, xp, nu=nu)
    if rho is None and nu is None:
        return alone
    rho = 0 * alone if rho is None else rho
    partner = index.partner_row
    linked = given & (partner >= 0)
    other_exact = ends.exact[partner]
    pieces, places = [alone[..., ~linked]], [np.flatnonzero(~linked)]
    for kind, mask in enumerate(
        [other_exact, ~other_exact & ends.exact, ~other_exact & ~ends.exact]
    ):
        rows = np.flatnonzero(linked & mask)
        if not len(rows):
            continue
        own, other, r = ends.take(rows), ends.take(partner[rows]), rho[..., rows]
        own_alone, other_alone = alone[..., rows], alone[..., partner[rows]]
        if kind == 0:
            pieces.append(_beside(own, other.low, r, link, xp, nu))
        elif kind == 1:
            pieces.append(own_alone + _beside(other, own.low, r, link, xp, nu) - other_alone)
        elif nu is not None:
            pieces.append(_log_t_rectangle(own, other, r, nu) - other_alone)
        else:
            pieces.append(own_alone + _log_dependence(own, other, r, own_alone + other_alone, xp))
        places.append(rows)
    return xp.concatenate(pieces, axis=-1)[..., np.argsort(np.concatenate(places))]


def share_below(
    index: Index,
    ends: Ends,
    rho: Floats | None,
    link: str,
    rng: np.random.Generator,
    nu: Floats | None = None,
) -> Floats:
    """Where each answer falls, given the partner's; an interval at a random place within it."""
    everyone, none = np.ones(len(index), bool), np.zeros(len(index), bool)
    within = np.exp(log_density(index, ends, rho, link, everyone, np, nu)) * ~ends.exact
    below = np.zeros(within.shape)
    for member in (0, 1):
        own = index.member == member
        low = np.where(own, -2 * FAR, ends.low)
        cut = Ends(low, np.where(own, ends.low, ends.high), np.where(own, none, ends.exact))
        below[..., own] = np.exp(log_density(index, cut, rho, link, own, np, nu))[..., own]
    return below + rng.random(len(index)) * within


def mean_category(codes: Floats, cuts: Floats, mu: Floats, sigma: Floats, link: str) -> Floats:
    """The expected answer, where the latent value is cut along the last axis of `cuts`."""
    share = special(np).expit if link == "logit" else special(np).ndtr
    return codes[0] + sum(
        step * share((mu - cuts[..., k]) / sigma) for k, step in enumerate(np.diff(codes))
    )


def into_interval(free: Array, ends: Ends, xp: Any) -> tuple[Array, Array]:
    """A smooth map from the real line onto each interval, and the log of its slope."""
    below_low, below_high, above_low, above_high = (
        log_below(z, "logit", xp) for z in (ends.low, ends.high, -ends.low, -ends.high)
    )
    below, above = (
        xp.logaddexp(below_low, free + below_high),
        xp.logaddexp(above_low, free + above_high),
    )
    width = below_high + above_low + xp.log1p(-xp.exp(ends.low - ends.high))
    return below - above, free + width - below - above


def from_normal(z: Floats, link: str) -> Floats:
    """The residual of this link that has the quantile of a standard normal z."""
    return special(np).log_ndtr(z) - special(np).log_ndtr(-z) if link == "logit" else z


def draw_within(ends: Ends, link: str, rng: np.random.Generator | None) -> Floats:
    """A residual given that it lies between its ends; without `rng`, the median one."""
    if ends.exact.all():
        return ends.low
    sign = np.where(ends.low + ends.high > 0, -1.0, 1.0)
    low, high = np.sort([log_below(sign * end, link, np) for end in (ends.low, ends.high)], axis=0)
    share = rng.random(low.shape) if rng else 0.5
    z = special(np).ndtri_exp(high + np.log(share + (1 - share) * np.exp(low - high)))
    return np.where(ends.exact, ends.low, sign * from_normal(z, link))
