"""The likelihood of answers that place a latent value in an interval: binary, ordinal, censored.

An interval with equal ends is an exact answer. Two intervals with a rho make a rectangle, whose
probability is that under independence times a power series in rho (Pearson, 1900). Where that would
be long or lose its digits, the series gives way to an integral over rho (Plackett, 1954).
"""

import math
from typing import Any

import numpy as np

from dyadmelsm.kernels.compiling import entry, inlined, kernel
from dyadmelsm.kernels.fields import ModelRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, total
from dyadmelsm.kernels.masses import FAR, LOG_ROOT_TWO_PI, logistic_mass, scaled_mass
from dyadmelsm.kernels.records import Lanes1, Lanes2
from dyadmelsm.kernels.rows import SIGNATURE, finished, predictor, predictor_backward
from dyadmelsm.kernels.thresholds import place_thresholds, thresholds_backward

# Two Gauss–Legendre rules, one after the other. The short one is as exact where rho is small.
_SHORT, _LONG, _SMALL_FISHER_Z = 7, 14, 0.55
_NODES, _WEIGHTS = (
    tuple(x.tolist())
    for x in np.hstack([np.polynomial.legendre.leggauss(n) for n in (_SHORT, _LONG)])
)
NODE_TABLE = (_LONG + 1, 3)
_LEAST_RATIO = 1e-12
# The series ends where a bound on its terms, which is some hundred times too high, falls below this.
_LAST_TERM, _LEAST_SERIES = 3e-8, 1e-3
_TAIL_NODES, _TAIL_WEIGHTS = (tuple(x.tolist()) for x in np.polynomial.laguerre.laggauss(8))


@inlined
def _near(z: Lanes) -> Lanes:
    return if_less(z, -FAR, -FAR, if_less(FAR, z, FAR, z))


@inlined
def _standardised(rows: RowsRecord, t: int, member: int) -> tuple[Lanes, ...]:
    """The ends in SDs; 1 where the answer is exact; 1 / sigma; log sigma. No answer has no ends."""
    mean, log_sigma = predictor(rows, t, rows.mu + member), predictor(rows, t, rows.sigma + member)
    y, low, high, inverse_sigma = (
        rows.y[t, member],
        rows.known[t, member],
        rows.known[t, 2 + member],
        exp(-log_sigma),
    )
    low, high = if_less(y, math.inf, low, -math.inf), if_less(y, math.inf, high, math.inf)
    exact = if_less(low, high, 0.0, 1.0)
    return (
        _near((low - mean) * inverse_sigma),
        _near((high - mean) * inverse_sigma),
        exact,
        inverse_sigma,
        log_sigma,
    )


@kernel
def _given(
    low: Lanes, high: Lanes, exact: Lanes, other: Lanes, rho: Lanes, stretch: Lanes
) -> tuple[Lanes, ...]:
    """One answer given the other's exact value, where `stretch` is 1 / sqrt(1 - rho²).

    Returns a shift, and the density times exp(shift); then its log's slopes in low, high, other, rho.
    """
    a, b = (low - rho * other) * stretch, (high - rho * other) * stretch
    shift, mass, at_a, at_b = scaled_mass(a, b)
    inverse = 1 / mass
    by_a, by_b = if_less(exact, 0.5, -at_a * inverse, -a), if_less(exact, 0.5, at_b * inverse, 0.0)
    by_centre = -(by_a + by_b) * stretch
    return (
        if_less(exact, 0.5, shift, 0.5 * a * a + LOG_ROOT_TWO_PI),
        if_less(exact, 0.5, mass, stretch),
        by_a * stretch,
        by_b * stretch,
        by_centre * rho,
        (by_a * a + by_b * b + exact) * rho * stretch * stretch + by_centre * other,
    )


@inlined
def _node(fisher_z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """At this z: the weights of a corner's squared sum and difference, and of its height."""
    root = exp(fisher_z)
    inverse = 1 / root
    return (
        0.125 + 0.125 * inverse * inverse,
        0.125 + 0.125 * root * root,
        1 / (math.pi * (root + inverse)),
    )


@inlined
def _corners(ends: Any, node: Any, log_base: Lanes) -> Lanes:
    """The slope of a rectangle's probability in Fisher's z, over exp(log_base)."""

    def height(a: Lanes, b: Lanes) -> Lanes:
        return exp(-node[0] * ((a + b) * (a + b)) - node[1] * ((a - b) * (a - b)) - log_base)

    concordant = height(ends[0], ends[2]) + height(ends[1], ends[3])
    return (concordant - height(ends[0], ends[3]) - height(ends[1], ends[2])) * node[2]


@kernel
def _place_nodes(nodes: Lanes2, fisher_z: Lanes) -> int:
    """The rule for the integral from 0 to z, and then the node at z. Returns the rule's length."""
    small = total(if_less(fisher_z * fisher_z, _SMALL_FISHER_Z**2, 0.0, 1.0)) == 0
    first, n = (0, _SHORT) if small else (_SHORT, _LONG)
    for i in range(n):
        nodes[i, 0], nodes[i, 1], height = _node(0.5 * (1 + _NODES[first + i]) * fisher_z)
        nodes[i, 2] = 0.5 * _WEIGHTS[first + i] * fisher_z * height
    nodes[n, 0], nodes[n, 1], nodes[n, 2] = _node(fisher_z)
    return n


@kernel
def _discordant(ends: Any, fisher_z: Lanes, independent: Lanes, otherwise: Lanes) -> Lanes:
    """The log probability of answers that rho makes unlikely, where the sum from 0 would cancel.

    At rho = ±1 their probability is 0, so it is integrated from there, in u = exp(2 |z|).
    """
    sign = if_less(fisher_z, 0.0, -1.0, 1.0)
    low, high = if_less(fisher_z, 0.0, -ends[3], ends[2]), if_less(fisher_z, 0.0, -ends[2], ends[3])
    above, below = ends[0] - high, low - ends[1]
    gap = if_less(above, below, below, above)
    added = if_less(above, below, low + ends[1], ends[0] + high)
    u = exp(2 * sign * fisher_z)
    of_gap, of_added = 0.125 * gap * gap, 0.125 * added * added
    peak, decay = -of_gap * (1 + u) - of_added * (1 + 1 / u), of_gap * u - of_added / u
    steep = if_less(3 + math.sqrt(of_added / u), decay, if_less(0.0, gap, 1.0, 0.0), 0.0)
    used = if_less(peak, independent - 3, steep, 0.0)
    if total(used) == 0:
        return otherwise
    peak, decay, mass = peak * used, if_less(used, 0.5, 1.0, decay), lanes(0.0)
    for node in range(len(_TAIL_NODES)):
        v = _TAIL_NODES[node]
        slope = _corners(ends, _node(fisher_z + 0.5 * sign * log(1 + v / decay)), peak - v)
        mass -= 0.5 * _TAIL_WEIGHTS[node] * sign * slope / (decay + v)
    return if_less(used, 0.5, otherwise, peak + log(if_less(mass, 1e-300, 1e-300, mass)))


@kernel
def _rectangle(ends: Any, fisher_z: Lanes, independent: Lanes, nodes: Lanes2, n: int) -> Lanes:
    """The log probability."""
    ratio = lanes(1.0)
    for i in range(n):
        ratio += _corners(ends, nodes[i], independent)
    value = independent + log(if_less(ratio, _LEAST_RATIO, _LEAST_RATIO, ratio))
    return _discordant(ends, fisher_z, independent, value)


@kernel
def _edges(ends: Any, rho: Lanes, log_probability: Lanes, slopes: Lanes1) -> None:
    """The slopes of a rectangle's log probability in its four ends."""
    stretch = 1 / math.sqrt(1 - rho * rho)
    for side in range(4):
        at, other = ends[side], 2 - side // 2 * 2
        shift, across, _, _ = scaled_mass(
            (ends[other] - rho * at) * stretch, (ends[other + 1] - rho * at) * stretch
        )
        edge = across * exp(-shift - 0.5 * at * at - LOG_ROOT_TWO_PI - log_probability)
        slopes[side] = edge if side % 2 else -edge


@kernel
def _series(ends: Any, rho: Lanes, inverse: Lanes, slopes: Lanes1) -> Lanes:
    """A rectangle's probability over that under independence, or NaN if 64 terms are too few.

    `inverse` is one over the latter. Term n is rho^n / n! times each answer's mean of the Hermite
    polynomial He_n. `slopes` come as those of the log probability under independence, and leave as
    those of the rectangle's, with that in Fisher's z.
    """
    # For each end x, He_n(x) φ(x) over the answer's probability. `b` has those of the term before.
    a0, a1, a2, a3 = -slopes[0], -slopes[1], -slopes[2], -slopes[3]
    b0 = b1 = b2 = b3 = by_rho = lanes(0.0)
    by0, by1, by2, by3, weight, ratio = a0, a1, a2, a3, lanes(1.0), lanes(1.0)
    # Cramér's inequality bounds term n by this times |rho|^n.
    bound, shrinking = math.sqrt((a0 - a1) * (a2 - a3) * inverse), rho * rho * (rho * rho)
    last = shrinking
    for _ in range(4):
        last *= last
    if not total(bound * last) < _LAST_TERM:
        return lanes(math.nan)
    order = 0.0
    while total(bound) >= _LAST_TERM:
        bound *= shrinking
        for _ in range(4):
            mean1, mean2 = a0 + a1, a2 + a3
            by_rho += weight * (mean1 * mean2)
            a0, b0 = ends[0] * a0 - order * b0, a0
            a1, b1 = ends[1] * a1 - order * b1, a1
            a2, b2 = ends[2] * a2 - order * b2, a2
            a3, b3 = ends[3] * a3 - order * b3, a3
            order += 1
            weight *= rho * (1 / order)
            mean1, mean2 = weight * mean1, weight * mean2
            ratio += mean1 * (b2 + b3)
            by0, by1, by2, by3 = (
                by0 + mean2 * a0,
                by1 + mean2 * a1,
                by2 + mean1 * a2,
                by3 + mean1 * a3,
            )
    share = -1 / ratio
    slopes[0], slopes[1], slopes[2], slopes[3] = by0 * share, by1 * share, by2 * share, by3 * share
    slopes[4] = by_rho * share * (rho * rho - 1)
    return ratio


@inlined
def _unless_tiny(slope: Lanes) -> Lanes:
    """An infinite end's slope would be a subnormal number, which is slow."""
    return if_less(slope * slope, 1e-200, 0.0, slope)


@entry(SIGNATURE)
def latent_intervals(model: ModelRecord, batch: int) -> float:
    rows, result = model.rows, lanes(0.0)
    slopes, ordinal = rows.history[0], len(rows.cuts) > 0
    fisher_z, rho, stretch, n = lanes(0.0), lanes(0.0), lanes(1.0), 0
    if ordinal:
        place_thresholds(model, rows, batch)
    for t in range(rows.starts[batch], rows.starts[batch + 1]):
        low1, high1, exact1, inverse_sigma1, log_sigma1 = _standardised(rows, t, 0)
        low2, high2, exact2, inverse_sigma2, log_sigma2 = _standardised(rows, t, 1)
        if rows.has_rho and (rows.rho_varies or t == rows.starts[batch]):
            fisher_z = predictor(rows, t, rows.rho)
            rho, n = 1 - 2 / (exp(2 * fisher_z) + 1), 0
            stretch = 1 / math.sqrt(1 - rho * rho)
        # The occasion's likelihood is mass * exp(-shift), so that one logarithm serves it.
        if rows.logistic:
            value1, by_low1, by_high1 = logistic_mass(low1, high1)
            value2, by_low2, by_high2 = logistic_mass(low2, high2)
            shift, mass, by_z = -value1 - value2, lanes(1.0), lanes(0.0)
        else:
            # An exact answer comes first, and the other is given it.
            given1, given2 = exact2 * (1 - exact1), exact1
            shift1, mass1, by_low1, by_high1, by_other1, by_rho1 = _given(
                low1, high1, exact1, low2, rho * given1, 1 + given1 * (stretch - 1)
            )
            shift2, mass2, by_low2, by_high2, by_other2, by_rho2 = _given(
                low2, high2, exact2, low1, rho * given2, 1 + given2 * (stretch - 1)
            )
            by_low1, by_low2 = by_low1 + by_other2, by_low2 + by_other1
            shift, mass = shift1 + shift2, mass1 * mass2
            by_z = (by_rho1 * given1 + by_rho2 * given2) * (1 - rho * rho)

        # 1 where both answered, and neither exactly.
        both = if_less(rows.y[t, 0] + rows.y[t, 1], math.inf, (1 - exact1) * (1 - exact2), 0.0)
        if rows.has_rho and total(both) > 0:
            ends = (low1, high1, low2, high2)
            slopes[0], slopes[1] = _unless_tiny(both * by_low1), _unless_tiny(both * by_high1)
            slopes[2], slopes[3] = _unless_tiny(both * by_low2), _unless_tiny(both * by_high2)
            ratio = _series(ends, rho, exp(both * shift) / mass, slopes)
            if total(if_less(_LEAST_SERIES, ratio, 0.0, 1.0)) == 0:
                mass *= ratio
            else:
                n = n or _place_nodes(rows.nodes, fisher_z)
                joint = _rectangle(ends, fisher_z, log(mass) - shift, rows.nodes, n)
                _edges(ends, rho, joint, slopes)
                slopes[4] = _corners(ends, rows.nodes[n], joint)
                shift, mass = if_less(both, 0.5, shift, -joint), if_less(both, 0.5, mass, 1.0)
            by_z = if_less(both, 0.5, by_z, slopes[4])
            by_low1, by_high1 = (
                if_less(both, 0.5, by_low1, slopes[0]),
                if_less(both, 0.5, by_high1, slopes[1]),
            )
            by_low2, by_high2 = (
                if_less(both, 0.5, by_low2, slopes[2]),
                if_less(both, 0.5, by_high2, slopes[3]),
            )
        result += log(mass) - shift - exact1 * log_sigma1 - exact2 * log_sigma2

        predictor_backward(rows, t, rows.mu, -(by_low1 + by_high1) * inverse_sigma1)
        predictor_backward(rows, t, rows.mu + 1, -(by_low2 + by_high2) * inverse_sigma2)
        predictor_backward(rows, t, rows.sigma, -by_low1 * low1 - by_high1 * high1 - exact1)
        predictor_backward(rows, t, rows.sigma + 1, -by_low2 * low2 - by_high2 * high2 - exact2)
        predictor_backward(rows, t, rows.rho, by_z)
        if ordinal:
            ends_bar = rows.known[t]
            ends_bar[0], ends_bar[2] = by_low1 * inverse_sigma1, by_high1 * inverse_sigma1
            ends_bar[1], ends_bar[3] = by_low2 * inverse_sigma2, by_high2 * inverse_sigma2
    if ordinal:
        thresholds_backward(model, rows, batch)
    return finished(rows, result)
