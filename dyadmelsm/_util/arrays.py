"""Array types, and two ways to pick from arrays."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Selection = Integers | slice


EVERY = slice(None)


def selection(chosen: Mask) -> Selection:
    """The chosen positions; a slice if all are, so that taking them copies nothing."""
    return EVERY if chosen.all() else np.flatnonzero(chosen)


def renumbered(codes: Integers) -> tuple[Integers, Integers]:
    """The codes in use and each row's place among them: `np.unique` without sorting the rows."""
    if not len(codes) or codes.min() < 0 or (top := codes.max()) > 4 * len(codes):
        places, distinct = pd.factorize(codes, sort=True)
        return distinct, places
    used = np.zeros(top + 1, bool)
    used[codes] = True
    return np.flatnonzero(used), codes if used.all() else (np.cumsum(used) - 1)[codes]


_FIRST_ROWS = 1000


def nests(inner: Integers, outer: Integers | Floats) -> bool:
    """Whether each level of `inner` lies in one level of `outer`."""
    # Most that do not nest show it in the first rows, which spares a pass over all.
    for rows in (slice(_FIRST_ROWS), slice(None)):
        seen = np.zeros(inner[rows].max() + 1, outer.dtype)
        seen[inner[rows]] = outer[rows]
        if (seen[inner[rows]] != outer[rows]).any():
            return False
    return True
