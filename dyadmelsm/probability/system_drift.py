"""The Ornstein–Uhlenbeck process of several outcomes: from its step over one interval to any gap.

Over one interval the deviations follow d' = M d + e, where e has covariance Q. The drift is A = log M.
With L(X) = A X + X A', each instant's shocks have the covariance W = L / (exp(L) - 1) of Q. A gap t
then has the slopes exp(t A), and what is new has the covariance (exp(t L) - 1) / L of W.

Each of these is a Chebyshev series in A or L. Its terms are the couple's, and its weights the gap's, so
an occasion costs one weighted sum. It needs no eigenvectors, and no stationarity. As in drift.py, one
source serves NumPy, PyTensor and the kernel, and a step that no process has is bent back smoothly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import exprel

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.probability.drift import LARGEST_CORRELATION, LEAST_DIFFUSION, LEAST_INERTIA, above
from dyadmelsm.probability.links import Array

# M is left as it is while its eigenvalues lie this close to 1. They never get further by the `ROOM`.
_FARTHEST, _ROOM = 0.97, 0.015
_EDGE_SD = 0.025
_RATE = 2.1  # the series are for eigenvalues of A between 0 and twice this below
_MIDDLE_INERTIA = 0.2  # the logarithm is taken around it
_NODES = chebyshev.chebpts1(40)
# A weight is left out below this, allowing for terms that grow where the process turns.
_NEGLIGIBLE, _GROWTH = 1e-7, 1.3
_LONGEST_GAP = 3.0  # in intervals. A longer one is halved, and its step doubled again.
_SQUARINGS = 7


@dataclass(frozen=True, eq=False)
class GapWeights:
    """(gaps, terms) of each series, and how often each gap's step is doubled afterwards."""

    slopes: Floats
    noise: Floats
    doublings: Integers

    @classmethod
    def of(cls, gaps: Floats) -> "GapWeights":
        doublings = np.ceil(np.log2(gaps / _LONGEST_GAP)).clip(0).astype(np.intp)
        halved = (gaps / 2.0**doublings)[:, None]
        slopes = _weights(lambda rate: np.exp(halved * rate))
        return cls(slopes, halved * _weights(lambda rate: exprel(2 * halved * rate)), doublings)


def _weights(function: Callable[[Floats], Floats]) -> Floats:
    """The Chebyshev coefficients of a function of the rate."""
    n = len(_NODES)
    weights = function(_RATE * (_NODES - 1)) @ chebyshev.chebvander(_NODES, n - 1)
    weights *= np.where(np.arange(n), 2, 1) / n
    weights[np.abs(weights) * _GROWTH ** np.arange(n) < _NEGLIGIBLE] = 0
    return weights[..., : np.nonzero(weights)[-1].max() + 1]


_OF_SHOCKS = _weights(lambda rate: 1 / exprel(2 * rate))


@dataclass(frozen=True, eq=False)
class SystemDrift:
    """Matrices lie in the last two axes."""

    centred: Array  # I + A / RATE, whose eigenvalues lie between -1 and 1
    size: int
    xp: Any

    @classmethod
    def of(cls, slopes: Array, size: int, xp: Any) -> "SystemDrift":
        unit, lost = np.eye(size), _lost(slopes, size, xp)
        lost = lost * _share_kept(_radius(lost, size, xp), _FARTHEST, _ROOM, xp)
        return cls(unit + _log(unit - lost, size, xp) * (1 / _RATE), size, xp)

    def slope_terms(self) -> Iterator[Array]:
        start = 0 * self.centred + np.eye(self.size)
        return _chebyshev_terms(lambda x: self.centred @ x, start)

    def noise_terms(self, covariance: Array) -> Iterator[Array]:
        return _chebyshev_terms(lambda x: _symmetric(self.centred @ x, self.xp), covariance)

    def shocks(self, new: Array) -> Array:
        """W, from the covariance of what is new after one interval."""
        xp, size, unit = self.xp, self.size, np.eye(self.size)
        terms = self.noise_terms(_symmetric(new, xp))
        shocks = sum(weight * term for weight, term in zip(_OF_SHOCKS, terms, strict=False))
        own = _diagonal(new, size)
        sd = xp.sqrt(own * above(_diagonal(shocks, size) / own, LEAST_DIFFUSION, xp))
        scale = sd * xp.swapaxes(sd, -1, -2)
        between, half = shocks * (1 - unit) / scale, size / 2
        # Shifted so that the least eigenvalue is the largest in size.
        most = half * _radius(((half - 1) * unit - between) * (1 / half), size, xp) - (half - 1)
        room = 0.99 - LARGEST_CORRELATION
        return scale * (unit + between * _share_kept(most, LARGEST_CORRELATION, room, xp))

    def over(self, gaps: Floats) -> Floats:
        """In NumPy, the slopes over each of these gaps, along a new axis before the matrices."""
        weights = GapWeights.of(gaps)
        terms = np.stack(list(islice(self.slope_terms(), weights.slopes.shape[1])), axis=-3)
        slopes = np.einsum("gt,...tij->...gij", weights.slopes, terms, optimize=True)
        return doubled(slopes, None, weights.doublings, np)[0]


def log_prior_of_edge(slopes: Array, size: int, xp: Any) -> Array:
    """0 for slopes that a continuous process has, and quickly falling beyond.

    Bending takes a whole cone of matrices to one. Its volume would draw the typical couple out there.
    """
    beyond = xp.maximum(_radius(_lost(slopes, size, xp), size, xp) - _FARTHEST, 0.0)
    return (beyond * beyond)[..., 0, 0] * (-0.5 / _EDGE_SD**2)


def _lost(slopes: Array, size: int, xp: Any) -> Array:
    """I - M, once each inertia is positive."""
    unit = np.eye(size)
    return unit - slopes * (1 - unit) - above(_diagonal(slopes, size), LEAST_INERTIA, xp) * unit


def doubled(slopes: Array, new: Array | None, times: Integers, xp: Any) -> tuple[Array, Array]:
    """The step over 2 ** `times` such gaps. The gaps lie along the axis before the matrices."""
    for level in range(times.max()):
        at = (..., np.flatnonzero(times > level), slice(None), slice(None))
        once = slopes[at]
        if new is not None:
            new = _with(new, at, new[at] + sandwich(once, new[at], xp), xp)
        slopes = _with(slopes, at, once @ once, xp)
    return slopes, new


def sandwich(outer: Array, inner: Array, xp: Any) -> Array:
    return outer @ inner @ xp.swapaxes(outer, -1, -2)


def _with(whole: Array, at: Any, part: Array, xp: Any) -> Array:
    if xp is not np:
        return whole[at].set(part)
    whole[at] = part
    return whole


def _chebyshev_terms(apply: Callable[[Array], Array], start: Array) -> Iterator[Array]:
    yield start
    before, term = start, apply(start)
    while True:
        yield term
        before, term = term, 2 * apply(term) - before


def _symmetric(x: Array, xp: Any) -> Array:
    return (x + xp.swapaxes(x, -1, -2)) * 0.5


def _diagonal(x: Array, size: int) -> Array:
    """As a column."""
    return x[..., np.arange(size), np.arange(size)][..., None]


def _log(x: Array, size: int, xp: Any) -> Array:
    """2 atanh(Z) with Z = (X - c) / (X + c), by Gauss's rule: a Padé approximant."""
    unit = np.eye(size)
    ratio = unit - 2 * _MIDDLE_INERTIA * xp.linalg.inv(x + _MIDDLE_INERTIA * unit)
    square, rule = ratio @ ratio, zip(*legendre.leggauss(12), strict=True)
    integral = sum(2 * w * xp.linalg.inv(unit - node**2 * square) for node, w in rule if node > 0)
    return np.log(_MIDDLE_INERTIA) * unit + ratio @ integral


def _radius(x: Array, size: int, xp: Any) -> Array:
    """A smooth bound on the largest eigenvalue's size, from a high power. It is about 1% too high.

    Entries count only in products with their mirror images, so the outcomes' units do not matter.
    """

    def fourth_power(x: Array) -> Array:
        mirrored = x * xp.swapaxes(x, -1, -2)
        return (mirrored * mirrored).sum(axis=(-1, -2), keepdims=True)

    scale = xp.sqrt(xp.sqrt(1 + fourth_power(x)))  # keeps the power finite
    x = x * (1 / scale)
    for _ in range(_SQUARINGS):
        x = x @ x
    return scale * xp.exp(xp.log(size**2 * fourth_power(x) + 1e-250) * 0.5 ** (_SQUARINGS + 2))


def _share_kept(size: Array, limit: float, room: float, xp: Any) -> Array:
    """1 up to the limit; beyond it, what keeps the size under the limit plus the room."""
    size = xp.maximum(size, limit)
    over = size - limit
    return 1 - over * over / ((room + over) * size)
