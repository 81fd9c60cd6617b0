"""What sampling leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class JointDraws:
    """The joint design's unknowns, at some of the draws."""

    draws: Integers  # which, with the chains one after the other
    values: Floats
    effects: Floats  # of the unit
    cells: Integers  # the flat positions in `design.sampled` that were sampled
    deviations: np.ndarray  # of those, in single precision
    # The further groupings' effects, where the draws beside these hold only one outcome's.
    others: tuple[Floats, ...] = ()

    def take(self, kept: Integers) -> "JointDraws":
        return JointDraws(
            self.draws[kept],
            self.values[kept],
            self.effects[kept],
            self.cells,
            self.deviations[kept],
            tuple(each[kept] for each in self.others),
        )


@dataclass(frozen=True, eq=False)
class Draws:
    """Arrays that start with (chain, draw)."""

    values: Floats  # the parameters of the summary
    theta: Floats  # the same as the sampler moved them
    effects: tuple[Floats, ...]  # each grouping's (levels, effects)
    statistics: Mapping[str, np.ndarray]
    record: Mapping[str, Any]  # how they were made: settings, seed, seconds, earlier runs
    joint: JointDraws | None = None

    def __post_init__(self) -> None:
        for array in (self.values, self.theta, *self.effects, *self.statistics.values()):
            array.flags.writeable = False
