"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao & Gabry, 2024).

ArviZ smooths one point at a time, which for a diary takes longer than the fit. This does many at
once, and a test holds it equal to ArviZ's.
"""

import numpy as np

from dyadmelsm._util.arrays import Floats


def good_k(draws: int) -> float:
    return float(min(1 - 1 / np.log10(draws), 0.7))


def smoothed_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """For (points, draws) log ratios: weights that sum to 1 for each point, and its Pareto k."""
    draws = log_ratios.shape[1]
    if draws < 100:
        raise ValueError(
            f"Importance sampling needs at least 100 draws, not {draws}. Fit with more."
        )
    size = int(3 * np.sqrt(draws) if draws > 225 else draws / 5)
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True), order="C")
    places = np.argpartition(weights, draws - size - 1, axis=1)[:, -size - 1 :]
    places = np.take_along_axis(places, np.take_along_axis(weights, places, 1).argsort(), 1)
    largest = np.take_along_axis(weights, places, 1)
    cutoff, tail = largest[:, :1], largest[:, 1:]
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(tail - cutoff)
        quantiles = scale * np.expm1(-k * np.log1p(-np.arange(0.5, size) / size)) / k
    fitted = np.isfinite(quantiles).all(axis=1, keepdims=True)
    np.put_along_axis(
        weights, places[:, 1:], np.where(fitted, np.minimum(cutoff + quantiles, 1), tail), 1
    )
    # No tail can be fitted to equal weights, which is harmless, or to a few that dwarf the rest.
    k = np.where(fitted, k, np.where(cutoff > 0.5, 0, np.inf))
    return weights / weights.sum(axis=1, keepdims=True), k[:, 0]


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang & Stephens' (2009) estimate from sorted rows, with k drawn slightly towards 0.5."""
    n = excess.shape[1]
    points = 30 + int(np.sqrt(n))
    quartile = excess[:, [int(n / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    shapes = np.column_stack([np.log(1 - b[:, None] * excess).mean(axis=1) for b in grid.T])
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    support = np.exp(profile - profile.max(axis=1, keepdims=True))
    b = (grid * support).sum(axis=1, keepdims=True) / support.sum(axis=1, keepdims=True)
    k = np.log1p(-b * excess).mean(axis=1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / b
