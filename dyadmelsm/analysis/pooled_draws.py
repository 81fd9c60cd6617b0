"""Draws of everything unknown, with the chains laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.draws import pooled, thinned
from dyadmelsm.engines.nuts.draws import Draws


@dataclass(frozen=True, eq=False)
class PooledDraws:
    """Every array has the draws along its first axis. A new one belongs in `of` and `take` too."""

    values: Floats  # (draws, parameters)
    effects: Sequence[Floats]  # each grouping's (draws, levels, effects)

    @classmethod
    def of(cls, chains: Draws) -> "PooledDraws":
        return cls(pooled(chains.values), [pooled(each) for each in chains.effects])

    def take(self, kept: Integers) -> "PooledDraws":
        return PooledDraws(self.values[kept], [each[kept] for each in self.effects])

    def thinned(self, most: int) -> "PooledDraws":
        """At most so many draws, evenly spaced."""
        return self.take(thinned(len(self), most))

    def __len__(self) -> int:
        return len(self.values)
