"""Experience sampling, simulated without the package. Arrays are [couple, day, prompt, member]."""

import numpy as np
import pandas as pd

_BEFORE = 30  # prompts of a process before each day's first


def two(rng, shape, r):
    """Standard normals for both partners that correlate at r."""
    a, b = rng.standard_normal((2, *shape))
    return np.stack([a, r * a + np.sqrt(1 - r * r) * b], -1)


def process(rng, shape, inertia, cross=0.0, push=0.0):
    """`push` has the prompts before the first too."""
    series = two(rng, (*shape[:2], _BEFORE + shape[2]), 0.2) + push
    for t in range(1, series.shape[2]):
        series[:, :, t] += inertia * series[:, :, t - 1] + cross * series[:, :, t - 1, ::-1]
    return series[:, :, _BEFORE:]


def diary(rng, missed=0.0, **columns):
    shape = columns["y"].shape
    cells = pd.MultiIndex.from_product([*map(range, shape[:3]), ["a", "b"]])
    frame = cells.to_frame(index=False, name=["dyad", "day", "beep", "role"])
    frame = frame.assign(**{name: np.broadcast_to(x, shape).ravel() for name, x in columns.items()})
    return frame[rng.random(len(frame)) >= missed].reset_index(drop=True)
