"""Summaries of arrays of draws."""

import numpy as np

from dyadmelsm._util.arrays import Floats


def check_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")


def describe_draws(draws: Floats, prob: float) -> dict[str, Floats]:
    """The mean, SD and equal-tailed interval of each column."""
    check_probability(prob)
    by_column = np.sort(draws.T)
    lower, upper = np.quantile(by_column, [(1 - prob) / 2, (1 + prob) / 2], axis=-1)
    spread = by_column.std(axis=-1, ddof=1)
    return {
        "estimate": by_column.mean(axis=-1),
        "std_error": spread,
        "lower": lower,
        "upper": upper,
    }


def p_direction(draws: Floats) -> Floats:
    return np.maximum((draws > 0).mean(axis=0), (draws < 0).mean(axis=0))


def pooled(draws: Floats) -> Floats:
    """The chains one after the other."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def thinned(n_draws: int, most: int) -> np.ndarray:
    """Evenly spaced draws."""
    return np.linspace(0, n_draws - 1, min(n_draws, most)).round().astype(int)
