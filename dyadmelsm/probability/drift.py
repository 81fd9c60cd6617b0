"""A pair's Ornstein–Uhlenbeck process: from its step over one interval to that over any gap.

Over one interval the deviations follow d' = M d + e, where e has covariance Q. Then the drift is log M,
the stationary covariance solves P = M P M' + Q, and a gap t has F = M ** t and P - F P F'.

Any function of a 2 × 2 matrix M = m I + N is u I + v N, since N N is a multiple of I. So all of this
is plain arithmetic, which NumPy, PyTensor and the sampler's kernel run from this one source.

Not every M and Q are the step of a continuous process. Those near or beyond that edge are bent back
smoothly, and all others are left exactly as they are.
"""

from typing import Any, NamedTuple

from dyadmelsm.probability.links import Array

# Below this, the logarithm of an eigenvalue of M goes on along its tangent.
LEAST_INERTIA = 0.05
# The same for the variance of each instant's shocks, relative to Q's; and for their correlation.
LEAST_DIFFUSION, LARGEST_CORRELATION = 0.1, 0.95
_TINY = 1e-10  # keeps equal eigenvalues apart

type Matrix = tuple[Array, Array, Array, Array]  # row by row
type Symmetric = tuple[Array, Array, Array]  # first variance, covariance, second variance


class Drift(NamedTuple):
    """The drift's eigenvalues are `slow` + i `turn` and `fast` - i `turn`."""

    slow: Array
    fast: Array
    turn: Array
    # N = [[lean, upper], [lower, -lean]], scaled so that N N is I, or -I if the process turns.
    lean: Array
    upper: Array
    lower: Array

    @classmethod
    def of(cls, slopes: Matrix, xp: Any) -> "Drift":
        a, b, c, d = slopes
        middle, lean = (a + d) * 0.5, (a - d) * 0.5
        square = lean * lean + b * c
        size = xp.sqrt(xp.maximum(xp.maximum(square, -square), _TINY))
        real = size * (square > -_TINY)
        tangent = (size - real) / xp.maximum(middle, LEAST_INERTIA)
        longer = 0.5 * xp.log(1 + tangent * tangent)
        slow, fast = (_log(x, LEAST_INERTIA, xp) + longer for x in (middle + real, middle - real))
        return cls(slow, fast, xp.arctan(tangent), lean / size, b / size, c / size)

    def _matrix(self, u: Array, v: Array) -> Matrix:
        return u + v * self.lean, v * self.upper, v * self.lower, u - v * self.lean

    def rates(self) -> Matrix:
        return self._matrix(
            (self.slow + self.fast) * 0.5, (self.slow - self.fast) * 0.5 + self.turn
        )

    def over(self, gap: Array, xp: Any) -> Matrix:
        """The slopes in the deviations of so many intervals ago."""
        slow, fast, angle = xp.exp(self.slow * gap), xp.exp(self.fast * gap), self.turn * gap
        u = (slow + fast) * 0.5 * xp.cos(angle)
        return self._matrix(u, (slow - fast) * 0.5 + slow * xp.sin(angle))


def settled(drift: Drift, log_sd1: Array, log_sd2: Array, fisher_z: Array, xp: Any) -> Symmetric:
    """The stationary covariance, given the SDs and correlation of what is new after one interval."""
    sd1, sd2, rho = xp.exp(log_sd1), xp.exp(log_sd2), 1 - 2 / (xp.exp(2 * fisher_z) + 1)
    new = sd1 * sd1, rho * sd1 * sd2, sd2 * sd2
    rates = drift.rates()
    first, between, second = _both_sides(rates, _summed(drift.over(1.0, xp), new))
    first, second = (
        own * above(-x / own, LEAST_DIFFUSION, xp) for x, own in ((first, new[0]), (second, new[2]))
    )
    scale = xp.sqrt(first * second)
    return _integrated(rates, (first, scale * _inside_one(-between / scale, xp), second))


def step(drift: Drift, stationary: Symmetric, gap: Array, xp: Any) -> tuple[Array, ...]:
    """Over a gap: the four slopes, and the log SDs and Fisher z of what is new."""
    slopes = drift.over(gap, xp)
    kept = _sandwich(slopes, stationary)
    first, between, second = (x - y for x, y in zip(stationary, kept, strict=True))
    scale = xp.sqrt(first * second)
    fisher_z = 0.5 * xp.log((scale + between) / (scale - between))
    return *slopes, 0.5 * xp.log(first), 0.5 * xp.log(second), fisher_z


def _log(x: Array, least: float, xp: Any) -> Array:
    above = xp.maximum(x, least)
    return xp.log(above) + (x - above) * (1 / least)


def above(x: Array, least: float, xp: Any) -> Array:
    """Never below half of `least`."""
    short = xp.maximum(least - x, 0.0)
    return x + short * short / (0.5 * least + short)


def _inside_one(r: Array, xp: Any) -> Array:
    room = 0.99 - LARGEST_CORRELATION
    over, under = (xp.maximum(x - LARGEST_CORRELATION, 0.0) for x in (r, -r))
    return r - over * over / (room + over) + under * under / (room + under)


def _sandwich(m: Matrix, x: Symmetric) -> Symmetric:
    """M X M'"""
    (a, b, c, d), (p, r, q) = m, x
    left, right = a * p + b * r, a * r + b * q
    return left * a + right * b, left * c + right * d, (c * p + d * r) * c + (c * r + d * q) * d


def _both_sides(m: Matrix, x: Symmetric) -> Symmetric:
    """M X + X M'"""
    (a, b, c, d), (p, r, q) = m, x
    return 2 * (a * p + b * r), (a + d) * r + b * q + c * p, 2 * (c * r + d * q)


def _summed(m: Matrix, x: Symmetric) -> Symmetric:
    """P = M P M' + X, through the autocovariances of the AR(2) process with M's eigenvalues."""
    a, b, c, d = m
    trace, determinant, adjugate = a + d, a * d - b * c, (d, -b, -c, a)
    plus = 1 + determinant
    factor = 1 / ((1 - determinant) * (plus * plus - trace * trace))
    each = zip(x, _sandwich(adjugate, x), _both_sides(adjugate, x), strict=True)
    first, between, second = ((plus * (own + s) - trace * t) * factor for own, s, t in each)
    return first, between, second


def _integrated(m: Matrix, x: Symmetric) -> Symmetric:
    """M P + P M' + X = 0"""
    a, b, c, d = m
    determinant = a * d - b * c
    factor = -0.5 / ((a + d) * determinant)
    each = zip(x, _sandwich((d, -b, -c, a), x), strict=True)
    first, between, second = ((determinant * own + s) * factor for own, s in each)
    return first, between, second
