"""What sampling leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats


@dataclass(frozen=True, eq=False)
class Draws:
    """Arrays that start with (chain, draw)."""

    values: Floats  # the parameters of the summary
    theta: Floats  # the same as the sampler moved them
    effects: tuple[Floats, ...]  # each grouping's (levels, effects)
    statistics: Mapping[str, np.ndarray]
    record: Mapping[str, Any]  # how they were made: settings, seed, seconds, earlier runs

    def __post_init__(self) -> None:
        for array in (self.values, self.theta, *self.effects, *self.statistics.values()):
            array.flags.writeable = False
