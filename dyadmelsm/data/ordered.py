"""A table and an order of its rows. A model reads few of the columns, so none is moved early."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm.data.columns import Integers, Selection, column


@dataclass(frozen=True, eq=False)
class Ordered:
    """`order` holds each row of `frame` once, or is None if they stand in order already.

    The `packed` columns are held as categories, though they were not given as such.
    """

    frame: pd.DataFrame
    order: Integers | None = None
    packed: tuple[Hashable, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: Hashable) -> pd.Series:
        """In the order of `frame`."""
        values = column(self.frame, name)
        return _unpacked(values) if name in self.packed else values

    def positions(self, rows: Selection) -> Integers:
        """Where these rows stand in `frame`."""
        if self.order is not None:
            return self.order[rows]
        return np.arange(len(self))[rows] if isinstance(rows, slice) else rows

    def names(self, rows: Integers) -> pd.Index:
        """As messages cite them."""
        return self.frame.index[self.positions(rows)]

    def arranged(self) -> "Ordered":
        """The same table with its rows moved and its columns unpacked."""
        if self.order is None and not self.packed:
            return self
        frame = self.frame.copy(deep=False) if self.order is None else self.frame.iloc[self.order]
        for name in self.packed:
            frame[name] = _unpacked(frame[name])
        return Ordered(frame)


def _unpacked(values: pd.Series) -> pd.Series:
    found = pd.Categorical(values)
    return pd.Series(found.categories.take(found.codes), values.index, name=values.name)
