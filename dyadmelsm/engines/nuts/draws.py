"""What sampling leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.draws import pooled
from dyadmelsm.design.design import Design
from dyadmelsm.engines.nuts.settings import stride_of

# A variable with more numbers is treated as random effects are.
MOST_LISTED = 50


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
    # By (chain, draw), at all draws: the predictors' share of theta, and their levels.
    of_predictors: tuple[Floats, Floats] | None = None
    # The deviations at all other draws, in their order, unless they were too many to keep.
    between: np.ndarray | None = None

    def take(self, kept: Integers) -> "JointDraws":
        return JointDraws(
            self.draws[kept],
            self.values[kept],
            self.effects[kept],
            self.cells,
            self.deviations[kept],
            tuple(each[kept] for each in self.others),
        )


@dataclass(frozen=True)
class Extension:
    """What a user added to the PyMC model, by name. Its code is never kept."""

    free: tuple[str, ...]
    observed: tuple[str, ...]
    potentials: tuple[str, ...]
    deterministics: tuple[str, ...]
    replaced: str = ""  # the outcome, if it has another distribution
    reads_effects: bool = False  # whether the added density reads random effects or unseen values

    @property
    def names(self) -> tuple[str, ...]:
        replaced = (f"the distribution of {self.replaced}",) if self.replaced else ()
        return (*self.free, *self.observed, *self.potentials, *self.deterministics, *replaced)

    @property
    def changes_density(self) -> bool:
        return len(self.names) > len(self.deterministics)


@dataclass(frozen=True, eq=False)
class AddedVariable:
    """One that a user added in PyMC, or the argument of a prior."""

    name: str
    coords: Mapping[str, pd.Index]  # the labels of each dim
    draws: np.ndarray  # (chain, draw, ...)
    is_free: bool
    is_one_signed: bool = False  # by its support, as an SD or a probability is

    @property
    def is_listed(self) -> bool:
        """Whether each of its numbers has a row in the summary."""
        return 0 < self.draws[0, 0].size <= MOST_LISTED

    @property
    def names(self) -> list[str]:
        if not self.coords:
            return [self.name]
        return [f"{self.name}[{', '.join(map(str, x))}]" for x in product(*self.coords.values())]

    @property
    def columns(self) -> Floats:
        """(chain, draw, numbers)."""
        return self.draws.reshape(*self.draws.shape[:2], -1).astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class Draws:
    """Arrays that start with (chain, draw)."""

    values: Floats  # the parameters of the summary
    theta: Floats  # the same as the sampler moved them
    effects: tuple[Floats, ...]  # each grouping's (levels, effects)
    statistics: Mapping[str, np.ndarray]
    record: Mapping[str, Any]  # how they were made: settings, seed, seconds, earlier runs
    joint: JointDraws | None = None
    added: tuple[AddedVariable, ...] = ()
    extension: Extension | None = None

    def __post_init__(self) -> None:
        for array in (self.values, self.theta, *self.effects, *self.statistics.values()):
            array.flags.writeable = False


def labelled(
    design: Design,
    theta: Floats,
    values: Floats,
    effects: list[Floats],
    deviations: np.ndarray,
    statistics: Mapping[str, np.ndarray],
    record: Mapping[str, Any],
) -> Draws:
    """From those of the design that was sampled, whose `deviations` are of one draw in `stride_kept`."""
    joint = None
    if design.joint:
        stride, between = stride_of(*values.shape[:2]), None
        kept = (slice(None), slice(None, None, stride))
        if stride > 1 and deviations.shape[:2] == values.shape[:2]:
            between = pooled(np.delete(deviations, kept[1], axis=1))
            deviations = deviations[kept].copy()
        positions = np.arange(values[..., 0].size).reshape(values.shape[:2])
        own = theta[..., design.n_free :].copy(), effects[0][..., design.levels_in_joint]
        joint = JointDraws(
            positions[kept].ravel(),
            pooled(values[kept]).copy(),
            pooled(effects[0][kept]).copy(),
            np.flatnonzero(design.joint.sampled),
            pooled(deviations),
            of_predictors=own if design.joint.modelled else None,
            between=between,
        )
        values = values[..., design.places_in_joint]
        effects = [effects[0][..., design.effects_in_joint], *(each.copy() for each in effects[1:])]
    # Laid out as a loaded fit's are, so that their sums agree to the last bit.
    values, theta = np.ascontiguousarray(values), theta[..., : design.n_free].copy()
    return Draws(values, theta, tuple(effects), statistics, record, joint)
