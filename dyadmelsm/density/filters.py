"""What the filters share. A filter follows the answers in time, and integrates out what was not seen.

Parameters, effects and predictors are those of a `Process`. All couples take their turns together.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.process import Process
from dyadmelsm.design.design import Design
from dyadmelsm.design.real_time import deviations_in
from dyadmelsm.families.base import Predicted
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.probability.residuals import Timeline


@dataclass(frozen=True, eq=False)
class Forecast:
    """An outcome in the model's rows, given the earlier occasions' answers.

    Of several outcomes it is also given that occasion's answers of those that it follows.
    """

    rows: Predicted
    scale: Floats  # the model's own sigma, which leaves out the doubt about the past


@dataclass(frozen=True, eq=False)
class Turn:
    """Each couple's next occasion."""

    rows: Integers  # (members, couples), or -1 after a couple's last
    starting: Integers  # the couples whose run starts after this occasion
    start_mean: Floats  # of those, (states, draws, couples)
    start_root: Floats  # (states, states, draws, couples)


def has_memory(joint: Design) -> bool:
    """Whether an answer depends on other values of the responses than the partner's beside it."""
    if joint.has_several_outcomes or joint.outcome.items:
        return True
    return joint.outcome.depth > 0 or _carries_over(joint)


def _carries_over(joint: Design) -> bool:
    return bool(joint.ar) and joint.family.is_coarse


def is_linear(joint: Design) -> bool:
    """Whether the responses' deviations move means alone, and never multiply each other."""
    return all(
        sum(bool(deviations_in(joint, latent)) for latent in column.latents)
        <= (kind_of(part) == "mu")
        for part in joint.predictors
        for column in joint.columns(part)
    )


def is_filtered(joint: Design | None) -> bool:
    """Whether it takes a filter, and Kalman's is exact."""
    if joint is None or not has_memory(joint):
        return False
    return all(joint.outcomes[k].family.is_normal for k in joint.responses) and is_linear(joint)


def has_particles(joint: Design | None) -> bool:
    return joint is not None and has_memory(joint) and not is_filtered(joint)


def followed(joint: Design, outcome: int) -> list[int]:
    """The responses from which paths lead to this one on the same occasion, each after its own."""
    reached, found = {joint.outcomes[outcome].name}, []
    for k in (k for k in reversed(joint.responses) if joint.outcomes[k].name in reached):
        found.append(k)
        parts = [part for part, predictor in joint.predictors.items() if predictor.outcome == k]
        latents = [x for part in parts for column in joint.columns(part) for x in column.latents]
        reached |= {x.variable for each in latents for x in deviations_in(joint, each) if not x.lag}
    return found[:0:-1]


class Filter:
    """`answered` marks the model's own rows whose answers count: by default, all."""

    def __init__(self, process: Process, answered: Mask | bool = True) -> None:
        self.process, self.joint = process, (joint := process.design)
        for k in joint.responses:
            process.deviations.pop(k, None)
        self.members, self.draws = joint.members(0), len(process.values)
        self.states = [state for state in joint.states if state[0] in joint.responses]
        self.rows = np.flatnonzero(process.steps.is_row)
        # One spare place stands for no row.
        counts = np.full(joint.n_rows + 1, bool(np.any(answered)))
        counts[self.rows] = answered
        answers = {k: np.append(joint.outcomes[k].values, np.nan) for k in joint.responses}
        self.known = {k: ~np.isnan(y) & counts for k, y in answers.items()}
        self.y = {k: np.nan_to_num(y) for k, y in answers.items()}
        # An outcome with items is seen through them alone, and its forecast is that of its true state.
        self.readings = {k: process.reading(k) for k in answers if joint.outcomes[k].items}

    @cached_property
    def wanted(self) -> list[int]:
        """The outcomes to forecast."""
        return sorted(self.joint.responses) if self.joint.focus is None else [self.joint.focus]

    @cached_property
    def occasions(self) -> Integers:
        """The first row of each occasion that has one of the model's own."""
        return np.unique(self.rows & ~1)

    def turns(self) -> Iterator[Turn]:
        before_run, index = self.process.steps.before_run, self.joint.index
        run = np.cumsum(before_run) // 2
        mean, root = (
            self.process.response_starts()
            if self.states
            else (np.empty((0, self.draws, 0)), np.empty((0, 0, self.draws, 0)))
        )
        for rows in Timeline.of(index).rows[: self.members].swapaxes(0, 1):
            starting = np.flatnonzero(before_run[rows[0]] & (rows[0] >= 0) & bool(self.states))
            yield Turn(rows, starting, mean[..., run[rows[0, starting]]], root[..., starting])

    def blank(self) -> Floats:
        """To hold a forecast's mean, log SD, Fisher z and scale in each row."""
        return np.zeros((4, self.draws, self.joint.n_rows + 1))

    def forecast(self, filled: Floats) -> Forecast:
        *parts, scale = filled[..., self.rows]
        named = dict(zip(("mu", "sigma", "rho"), parts, strict=True))
        member = self.joint.index.member[self.rows]
        return Forecast(Predicted(named, self.process.values, member), scale)


def conditional(rows: Predicted, centre: Floats, sd: Floats, rho: Floats) -> Predicted:
    """For a standardised residual of this mean and SD."""
    parts = {"mu": rows.mu + rows.sigma * centre, "sigma": np.log(rows.sigma * sd)}
    return replace(rows, parts={**parts, "rho": np.arctanh(rho)})
