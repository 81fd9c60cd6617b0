"""From standard normal noise to a residual that an answer confines, with the slopes of that map."""

import math

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.lanes import Lanes, exp, lanes, log

# The log odds of a residual x are taken as x * sqrt(a + c x²). These (a, c) give a normal's within
# 2%, far tails included; a curve through a t's middle; and the logistic's exactly.
NORMAL, HEAVY, LOGISTIC = (2.55, 0.25), (2.55, 0.0), (1.0, 0.0)


@inlined
def _log_odds(x: Lanes, a: float, c: float) -> tuple[Lanes, Lanes]:
    """With their slope."""
    square = a + c * x * x
    root = math.sqrt(square)
    return x * root, (2 * square - a) / root


@inlined
def _bend(x: Lanes, a: float, c: float) -> Lanes:
    """The slope of the log of that slope."""
    part = c * x * x
    return c * x * (3 * a + 2 * part) / ((a + 2 * part) * (a + part))


@kernel
def into_interval(noise: Lanes, low: Lanes, high: Lanes, a: float, c: float) -> tuple[Lanes, ...]:
    """The value at the noise's quantile of the residual's distribution, cut at low and high.

    Then the log Jacobian; the value's slopes in noise, low and high; and the log Jacobian's.
    """
    of_noise, by_noise = _log_odds(noise, a, c)
    (of_low, by_low), (of_high, by_high) = _log_odds(low, a, c), _log_odds(high, a, c)
    odds_low, odds_high, odds = exp(of_low), exp(-of_high), exp(of_noise)
    above_low, below_high = 1 / (1 + odds_low), 1 / (1 + odds_high)
    below_low, above_high = odds_low * above_low, odds_high * below_high
    below, above = below_low + odds * below_high, above_low + odds * above_high
    by_below, by_above, overlap = 1 / below, 1 / above, odds_low * odds_high
    at_low, at_high = below_low * above_low, odds * below_high * above_high
    narrowing = overlap / (1 - overlap)

    of_value = log(below * by_above)
    square = 0.5 * (a + math.sqrt(a * a + 4 * c * of_value * of_value))
    inverse_root = 1 / math.sqrt(square)
    value, back = of_value * inverse_root, square * inverse_root / (2 * square - a)
    jacobian = odds * (below_high * by_below) * (above_low * by_above) * (1 - overlap)
    jacobian *= by_noise * back
    value_by_low = at_low * (by_below + by_above) * by_low * back
    value_by_high = at_high * (by_below + by_above) * by_high * back
    bend = _bend(value, a, c)
    of_odds = 1 - odds * (below_high * by_below + above_high * by_above)
    return (
        value,
        log(jacobian),
        jacobian,
        value_by_low,
        value_by_high,
        of_odds * by_noise + _bend(noise, a, c) - bend * jacobian,
        -(below_low + narrowing + at_low * (by_below - by_above)) * by_low - bend * value_by_low,
        (above_high + narrowing - at_high * (by_below - by_above)) * by_high - bend * value_by_high,
    )


@kernel
def towards_interval(noise: Lanes, low: Lanes, high: Lanes) -> tuple[Lanes, ...]:
    """As `into_interval`, for the posterior after a normal measurement that spans two SDs."""
    middle, sd = 0.5 * (low + high), 0.5 * (high - low)
    weight = 1 / (1 + sd * sd)
    root = math.sqrt(weight)
    by_sd = weight * (noise * root - 2 * middle * sd * weight)
    return (
        middle * weight + noise * sd * root,
        log(sd * root),
        sd * root,
        0.5 * (weight - by_sd),
        0.5 * (weight + by_sd),
        lanes(0.0),
        -0.5 * weight / sd,
        0.5 * weight / sd,
    )


@kernel
def given_measurement(noise: Lanes, low: Lanes, high: Lanes) -> tuple[Lanes, ...]:
    """As `towards_interval`, with that measurement's log likelihood added to the log Jacobian."""
    value, log_slope, by_noise, by_low, by_high, _, log_by_low, log_by_high = towards_interval(
        noise, low, high
    )
    precision = 2 / (high - low)
    gap = (value - 0.5 * (low + high)) * precision
    by_value, by_width = -gap * precision, 0.5 * gap * gap * precision
    return (
        value,
        log_slope - 0.5 * gap * gap,
        by_noise,
        by_low,
        by_high,
        by_value * by_noise,
        log_by_low + by_value * (by_low - 0.5) - by_width,
        log_by_high + by_value * (by_high - 0.5) + by_width,
    )
