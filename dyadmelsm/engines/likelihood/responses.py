"""The log probability of a binary answer or a count, and its derivatives in the predictor."""

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

from dyadmelsm._util.arrays import Floats

# Beyond this the log of a mean count is wrong by far, and its exponential could overflow.
_MOST_LOG_COUNT = 200.0
_MOST_LOG_ODDS = 700.0


def log_density(link: str, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """The log probability, without a count's factorial, and its slope."""
    if link == "log":
        mean = np.exp(np.minimum(eta, _MOST_LOG_COUNT))
        return y * eta - mean, y - mean
    sign = 2 * y - 1
    z = sign * eta
    if link == "logit":
        # The odds against the answer. Beyond the limit their log alone counts.
        against = np.exp(-np.maximum(z, -_MOST_LOG_ODDS))
        return np.minimum(-np.log1p(against), z), sign * (against / (1 + against))
    value = log_ndtr(z)
    return value, sign * np.exp(log_normal_density(z) - value)


def curvature(link: str, y: Floats, eta: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """Minus the second derivative, and the slope of that."""
    if link == "log":
        return y - slope, y - slope
    if link == "logit":
        p = y - slope
        return p * (1 - p), p * (1 - p) * (1 - 2 * p)
    weight = np.clip(slope * (slope + eta), 0, 1)
    return weight, slope - weight * (2 * slope + eta)


def inverse(link: str, eta: Floats) -> Floats:
    return {"log": np.exp, "logit": expit, "probit": ndtr}[link](eta)


def log_normal_density(z: Floats) -> Floats:
    return -(z**2 + np.log(2 * np.pi)) / 2
