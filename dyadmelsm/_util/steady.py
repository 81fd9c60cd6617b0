"""Values that never change within a group, even if the arithmetic behind them left rounding noise."""

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Floats, Integers

_NOISE = 1e-9  # of the range
_FIRST_ROWS = 1000


def steadied(values: Floats, *groupings: Integers) -> Floats:
    """With one value in each group, by the first grouping within which they differ only by noise."""
    if not len(values):
        return values
    noise = _NOISE * (np.fmax.reduce(values) - np.fmin.reduce(values))
    for groups in groupings if np.isfinite(noise) else ():
        # Most that change show it in the first rows, which spares a pass over all.
        for rows in (slice(_FIRST_ROWS), slice(None)):
            least = np.full(groups[rows].max() + 1, np.nan)
            np.fmin.at(least, groups[rows], values[rows])
            if (values[rows] - least[groups[rows]] > noise).any():
                break
        else:
            return np.where(np.isnan(values), np.nan, least[groups])
    return values


def changes_within(column: pd.Series, groups: Integers) -> bool:
    """Whether any group has two values."""
    if types.is_float_dtype(column):
        column = pd.Series(steadied(column.to_numpy(float, na_value=np.nan), groups))
    return bool(column.groupby(groups).nunique().max() > 1)
