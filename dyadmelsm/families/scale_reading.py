"""Reading a rating scale's steps and ends from the answers."""

import numpy as np

from dyadmelsm._util.arrays import Floats


def usual_step(y: Floats) -> float:
    """The distance to the next possible answer, as most answers have it."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return 0.0
    gaps, weights = np.diff(values), np.minimum(counts[1:], counts[:-1])
    order = np.argsort(gaps)
    return float(gaps[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
