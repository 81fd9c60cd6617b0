"""P values and intervals that hold for a whole family of pairwise tests, as emmeans gives them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import chdtri, log_ndtr, ndtr, stdtrit

from dyadmelsm._util.arrays import Floats

ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "bonferroni": "Bonferroni's method",
    "holm": "Holm's method, and intervals by Bonferroni's",
    "sidak": "Šidák's method",
    "fdr": "Benjamini and Hochberg's false discovery rate, and intervals by Bonferroni's method",
    "none": "",
}
_WIDEST = 30.0  # the range of normal values exceeds this with a chance of 1e-99
_MOST_DF = 1e9


@cache
def _log_survival_of_range(means: int) -> CubicSpline:
    """Of so many standard normal values. The largest is at z, and not all others are within the range."""
    width, z = np.linspace(0, _WIDEST, 1501)[:, None], np.linspace(-9, 24, 661)
    with np.errstate(divide="ignore"):
        log_within = (means - 1) * np.log1p(-np.minimum(ndtr(z - width) / ndtr(z), 1))
    density = np.exp((means - 1) * log_ndtr(z) - z**2 / 2)
    return CubicSpline(width[:, 0], np.log(-np.expm1(log_within) @ density / density.sum()))


def studentised_range_p(q: Floats, means: int, df: Floats) -> Floats:
    """SciPy's takes a hundredth of a second for each value, and its inverse half a second."""
    df = np.minimum(df, _MOST_DF)[:, None]
    low, high = (np.log(np.maximum(chdtri(df, p), 1e-60) / df) / 2 for p in (1 - 1e-15, 1e-15))
    # A large q is reached by a small estimate of the SD, so the nodes go further down.
    low = low - np.log1p(q[:, None] ** 2 / (2 * df)) / 2
    log_sd = low + (high - low) * np.linspace(0, 1, 401)
    weights = np.exp(df * (log_sd - np.expm1(2 * log_sd) / 2))
    width = np.minimum(q[:, None] * np.exp(log_sd), _WIDEST)
    survival = np.exp(_log_survival_of_range(means)(width))
    return np.minimum((weights * survival).sum(axis=1) / weights.sum(axis=1), 1)


def _studentised_range_limit(prob: float, means: int, df: Floats) -> Floats:
    """It lies between the limit for one pair and Bonferroni's."""
    pairs = means * (means - 1) / 2
    low, high = (np.sqrt(2) * stdtrit(df, 1 - (1 - prob) / (2 * n)) for n in (1, pairs))
    for _ in range(32):
        middle = (low + high) / 2
        is_short = studentised_range_p(middle, means, df) > 1 - prob
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return (low + high) / 2


def _in_steps(p: Floats, method: str) -> Floats:
    order, n = np.argsort(p), len(p)
    if method == "holm":
        ranked = np.maximum.accumulate(p[order] * np.arange(n, 0, -1))
    else:
        ranked = np.minimum.accumulate((p[order] * n / np.arange(1, n + 1))[::-1])[::-1]
    return ranked[np.argsort(order)]


def adjusted(tests: pd.DataFrame, method: str, means: int, prob: float) -> pd.DataFrame:
    """One family: the differences between so many means. Those without a test do not count."""
    tested = tests["p_value"].notna().to_numpy()
    estimate, error, df, t, p = (
        tests[name].to_numpy()[tested]
        for name in ("estimate", "std_error", "df", "statistic", "p_value")
    )
    if method == "none" or (n := len(p)) < 2:
        return tests
    if method == "tukey":
        p = studentised_range_p(np.sqrt(2) * np.abs(t), means, df)
        limit = _studentised_range_limit(prob, means, df) / np.sqrt(2)
    elif method == "sidak":
        with np.errstate(divide="ignore"):
            p, limit = -np.expm1(n * np.log1p(-p)), stdtrit(df, (1 + prob ** (1 / n)) / 2)
    else:
        p = np.minimum(n * p if method == "bonferroni" else _in_steps(p, method), 1)
        limit = stdtrit(df, 1 - (1 - prob) / (2 * n))
    tests = tests.copy()
    new = np.column_stack([p, estimate - limit * error, estimate + limit * error])
    tests.loc[tested, ["p_value", "lower", "upper"]] = new
    return tests
