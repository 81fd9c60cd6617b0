"""Dealing a grouping's levels, and the couples' occasions, into batches of lanes."""

from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.probability.residuals import Timeline


@dataclass(frozen=True, eq=False)
class Batches:
    """`seat` is each level's position: its batch times WIDTH, plus its lane."""

    seat: Integers

    def __len__(self) -> int:
        return -(-len(self.seat) // WIDTH)

    def pack(self, values: Floats) -> Floats:
        """(levels, n) to (batches, n, lanes)."""
        packed = np.zeros((len(self) * WIDTH, values.shape[1]))
        packed[self.seat] = values
        return packed.reshape(len(self), WIDTH, values.shape[1]).transpose(0, 2, 1)

    def pack_columns(self, columns: list[Floats]) -> Floats:
        return self.pack(np.reshape(columns, (len(columns), len(self.seat))).T)

    def unpack(self, packed: Floats) -> Floats:
        return packed[self.seat // WIDTH, :, self.seat % WIDTH]

    def place(self, level: Integers, column: Integers | int, columns: int) -> Integers:
        """Where an item lies in a flattened array of (batches, columns, lanes)."""
        batch, lane = np.divmod(self.seat[level], WIDTH)
        return (batch * columns + column) * WIDTH + lane


@dataclass(frozen=True, eq=False)
class Occasions:
    """Each row's step and lane. Couples of like length share a batch, so few lanes idle."""

    batches: Batches
    starts: Integers
    step: Integers
    lane: Integers
    gap: Floats

    @classmethod
    def of(cls, index: Index) -> "Occasions":
        line = Timeline.of(index)
        lengths = (line.rows.max(axis=0) >= 0).sum(axis=0)
        order = np.argsort(-lengths, kind="stable")
        seat = np.argsort(order)
        starts = np.r_[0, np.cumsum(lengths[order][::WIDTH])]
        batch, lane = np.divmod(seat[index.dyad], WIDTH)
        return cls(
            Batches(seat), starts, starts[batch] + line.turn, lane, line.gap[line.turn, index.dyad]
        )

    def take(self, rows: Mask | Integers, gap: Floats) -> "Occasions":
        return replace(self, step=self.step[rows], lane=self.lane[rows], gap=gap)

    def pack(self, columns: list[tuple[Floats, np.ndarray]], empty: float = 0.0) -> Floats:
        """(steps, columns, lanes), from each column's values and the rows in which they count."""
        packed = np.full((self.starts[-1], len(columns), WIDTH), empty)
        for j, (values, rows) in enumerate(columns):
            packed[self.step[rows], j, self.lane[rows]] = values[rows]
        return packed
