"""Draws of everything unknown, with the chains laid end to end, and the rows that they predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm._util.draws import pooled, thinned
from dyadmelsm.density.carried_over import CarriedOver
from dyadmelsm.density.filters import has_memory, is_filtered
from dyadmelsm.density.kalman import Kalman
from dyadmelsm.density.predictors import observed, predicted
from dyadmelsm.density.process import Process
from dyadmelsm.density.process_simulation import (
    effects_given_predictors,
    new_answers,
    with_predictors,
)
from dyadmelsm.density.simulation import Simulated, alone, draw_effects, feed_slopes, walk
from dyadmelsm.density.system import System
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import Feed
from dyadmelsm.design.other_rows import Part, subset, with_latent_values
from dyadmelsm.design.predictor_estimates import with_predictor_models
from dyadmelsm.engines.nuts.draws import Draws, JointDraws
from dyadmelsm.families.base import Observed, Predicted

type Rng = np.random.Generator

_PARTICLES = 8


@dataclass(frozen=True, eq=False)
class PooledDraws:
    """Every array has the draws along its first axis."""

    values: Floats  # (draws, parameters)
    effects: Sequence[Floats]  # each grouping's (draws, levels, effects)
    joint: JointDraws | None = None  # needed for the rows of a model with a joint design

    @classmethod
    def of(cls, chains: Draws) -> "PooledDraws":
        return cls(pooled(chains.values), [pooled(each) for each in chains.effects])

    @classmethod
    def with_unseen(cls, chains: Draws) -> "PooledDraws":
        """The draws at which latent values were kept too: all, if the model has none."""
        if chains.joint is None:
            return cls.of(chains)
        return replace(cls.of(chains).take(chains.joint.draws), joint=chains.joint)

    @classmethod
    def of_new_persons(cls, design: Design, values: Floats, rng: Rng) -> "PooledDraws":
        """These parameters, with effects from the population that they describe."""
        effects = _no_effects(design, len(values))
        joint = None
        if design.joint:
            unit, *others = _no_effects(design.joint, len(values))
            extended, none = with_predictor_models(design, values), np.empty(0, np.intp)
            unseen = np.empty((len(values), 0))
            of_all = tuple(others) if design.qualified else ()
            joint = JointDraws(np.arange(len(values)), extended, unit, none, unseen, of_all)
        every = tuple(np.full(len(grouping.levels), -1) for grouping in design.groupings)
        return cls(values, effects, joint).on(Part(design, np.arange(design.n_rows), every), rng)

    def take(self, kept: Integers) -> "PooledDraws":
        effects = [each[kept] for each in self.effects]
        return PooledDraws(self.values[kept], effects, self.joint and self.joint.take(kept))

    def thinned(self, most: int) -> "PooledDraws":
        """At most so many draws, evenly spaced."""
        return self.take(thinned(len(self), most))

    def averaged(self) -> "PooledDraws":
        """One draw, with everything at its mean."""
        values, *effects = (x.mean(axis=0, keepdims=True) for x in (self.values, *self.effects))
        if (joint := self.joint) is None:
            return PooledDraws(values, effects)
        arrays = (joint.values, joint.effects, joint.deviations, *joint.others)
        every, unit, deviations, *others = (x.mean(axis=0, keepdims=True) for x in arrays)
        joint = JointDraws(joint.draws[:1], every, unit, joint.cells, deviations, tuple(others))
        return PooledDraws(values, effects, joint)

    @property
    def joint_effects(self) -> list[Floats]:
        """Each grouping's, as the joint design has them."""
        assert self.joint is not None
        return [self.joint.effects, *(self.joint.others or self.effects[1:])]

    def __len__(self) -> int:
        return len(self.values)

    def on(self, part: Part, rng: Rng | None = None) -> "PooledDraws":
        """With the effects of a part's levels. A new level's are drawn; without `rng` they are 0."""
        design, joint = part.design, self.joint
        effects = _on_levels(design, self.values, self.effects, part.levels, rng)
        if joint and design.joint:
            if joint.others:
                others = _on_levels(design.joint, joint.values, joint.others, part.levels, rng, 1)
                joint = replace(joint, others=tuple(others))
                for n, each in enumerate(others, 1):
                    effects[n] = each[..., design.effects_in(design.joint, n)]
            joint = replace(joint, effects=joint.effects[:, part.levels[0]])
            new = part.levels[0] < 0
            joint.effects[:, new] = 0
            if rng and new.any():
                further = joint.others or effects[1:]
                drawn = effects_given_predictors(design.joint, joint.values, further, rng)
                joint.effects[:, new] = drawn[:, new]
                effects[0] = joint.effects[..., design.effects_in_joint]
        return PooledDraws(self.values, effects, joint)

    def predicted(self, design: Design) -> Predicted:
        """One outcome's fitted rows, given the real answers before each. With items, the true states."""
        if (joint := design.joint) is None:
            return predicted(design, self.values, self.effects)
        k = joint.outcomes.index(joint.outcome)
        if is_filtered(joint):
            rows = Kalman(self.process(joint)).forecasts()[0].rows
        elif joint.has_several_outcomes:
            rows = System(self.process(joint)).given(self._completed(joint).deviations, k)
        else:
            rows = self._completed(joint).answers()
        return replace(rows, values=self.values)

    def beside_answers(
        self, design: Design, given: Mask | None = None
    ) -> tuple[Predicted, Observed, Floats | float]:
        """The fitted rows and their answers. Items stand as their estimate of the state, and the
        last of the three is then the log likelihood of what that leaves of them.
        """
        rows, answers = self.predicted(design), observed(design, self.values, given)
        if (joint := design.joint) is None or not design.outcome.items:
            return rows, answers, 0.0
        process, k = self.process(joint), joint.outcomes.index(joint.outcome)
        own = process.reading(k).take(np.flatnonzero(process.steps.is_row))
        rows = own.forecast(rows, design.index.partner_row)
        return rows, replace(answers, y=own.estimate), own.log_rest

    def row_likelihoods(self, design: Design, given: Mask | None = None) -> Floats:
        """(draws, rows), given the past and, in the rows `given`, the partner's answers."""
        rows, answers, log_rest = self.beside_answers(design, given)
        return design.family.log_density(rows, answers) + log_rest

    def new_answers(self, design: Design, feeds: Sequence[Feed], rng: Rng) -> list[Floats]:
        """One replication of all outcomes: each one's (draws, rows that have its answer).

        Items stand along a further axis, with the gaps of the real ones.
        """
        if not (design.joint and (design.joint.has_several_outcomes or design.outcome.items)):
            return [self.simulated(design, feeds, rng)[0].response]
        drawn = System(self.process(design.joint, rng), answered=False).new_answers(rng)
        each = list(zip(drawn, design.outcomes, strict=True))
        for answers, outcome in each:
            if outcome.item_values is not None:
                answers[:, np.isnan(outcome.item_values)] = np.nan
        return [answers[:, ~np.isnan(outcome.values)] for answers, outcome in each]

    def simulated(
        self,
        design: Design,
        feeds: Sequence[Feed],
        rng: Rng | None,
        answered: Mask | None = None,
        with_mean: bool = False,
        with_noise: bool = True,
    ) -> list[Simulated]:
        """For each outcome. Later rows follow the drawn answers, except where the real one is `answered`.

        Without noise each draw is its mean, which gives the expected series.
        """
        slopes = feed_slopes(design, self.values, self.effects, feeds)
        noise, joint = rng if with_noise else None, design.joint
        if joint is None:
            return [walk(design, self.predicted(design), noise, slopes, answered, with_mean)]
        process = self.process(joint, rng)
        if answered is None or feeds or not has_memory(joint):
            return [new_answers(design, process, noise, slopes, answered, with_mean)]
        # Kalman's filter also gives the best linear forecast of a t's mean.
        is_linear_mean = (
            not (with_noise or joint.has_several_outcomes) and joint.family.is_continuous
        )
        if is_filtered(joint) or is_linear_mean:
            forecasts = Kalman(process, answered).forecasts()
        else:
            forecasts = _particles(process, answered).forecasts(
                _PARTICLES, rng or np.random.default_rng(0)
            )
        found = []
        for outcome, forecast in zip(design.outcomes, forecasts, strict=True):
            rows = replace(forecast.rows, values=self.values)
            series = walk(alone(design, outcome), rows, noise, with_mean=with_mean)
            if noise and outcome.items:
                # A new answer to the first item, whose units are the state's.
                log_sd = next(process.items(process.number[outcome.name]))[2]
                error = noise.normal(0, np.exp(log_sd[:, process.steps.is_row]))
                series = replace(series, response=series.response + error)
            found.append(replace(series, scale=forecast.scale))
        return found

    def occasion_likelihoods(self, joint: Design, particles: int, rng: Rng) -> Floats:
        """(draws, occasions), given the past: of several outcomes, or one that `is_filtered`."""
        if is_filtered(joint):
            return Kalman(self.process(joint)).of_occasions()
        completed = self._completed(joint).deviations
        return System(self.process(joint)).of_occasions(completed, particles, rng)

    def couple_likelihoods(self, design: Design, particles: int, rng: Rng) -> Floats:
        """(draws, couples), given their effects. With particles, the log of an unbiased estimate."""
        joint = design.joint
        if joint is None or not has_memory(joint):
            first = np.flatnonzero(np.diff(design.index.dyad, prepend=-1))
            return np.add.reduceat(self.row_likelihoods(design), first, axis=1)
        if is_filtered(joint):
            return Kalman(self.process(joint)).of_couples()
        return _particles(self.process(joint)).of_couples(particles, rng)

    def process(self, joint: Design, rng: Rng | None = None) -> Process:
        """With the predictors' unseen values: those that the fit sampled, and new ones elsewhere."""
        assert self.joint is not None
        values, effects = self.joint.values, self.joint_effects
        kept = partial(self._kept, joint)
        return with_predictors(joint, values, effects, rng or np.random.default_rng(0), kept)

    def first_occasion(self, joint: Design) -> Process:
        """It has one row for each person, which holds all that never changes."""
        return self.process(subset(joint, joint.index.first_rows, keep_levels=True).design)

    def imputed(self, design: Design) -> Design:
        """With the first draw's latent factors in place of their stand-ins."""
        if design.joint is None or self.joint is None:
            return design
        process = self.take(np.arange(1))._completed(design.joint)
        shape, rows = (1, design.joint.n_rows), process.steps.is_row
        return with_latent_values(
            design, lambda latent: np.broadcast_to(process.value(latent), shape)[0, rows]
        )

    def _completed(self, joint: Design) -> Process:
        """For fitted rows, with the outcomes' unseen values too."""
        process = self.process(joint)
        for k in joint.responses if joint.completes_responses else ():
            process.complete(k, self._kept(joint, k)[1])
        return process

    def _kept(self, joint: Design, outcome: int) -> tuple[Mask, Floats]:
        assert self.joint is not None and joint.steps is not None
        held, deviations = np.zeros(joint.n_rows, bool), np.zeros((len(self), joint.n_rows))
        if (origin := joint.steps.fitted_rows) is not None:
            cells = origin * len(joint.outcomes) + outcome
            place = np.searchsorted(self.joint.cells, cells)
            held = joint.sampled[:, outcome] & (origin >= 0)
            held &= np.append(self.joint.cells, -1)[place] == cells
            deviations[:, held] = self.joint.deviations[:, place[held]]
        return held, deviations


def _no_effects(design: Design, draws: int) -> list[Floats]:
    return [np.zeros((draws, len(g.levels), len(g.effects))) for g in design.groupings]


def _on_levels(
    design: Design,
    values: Floats,
    effects: Sequence[Floats],
    levels: Sequence[Integers],
    rng: Rng | None,
    first: int = 0,
) -> list[Floats]:
    """`effects` are those of the groupings from the `first` on."""
    found = []
    for grouping, own, whole in zip(design.groupings[first:], levels[first:], effects, strict=True):
        found.append(whole[:, own])
        if (new := own < 0).any():
            found[-1][:, new] = draw_effects(design, grouping, values, rng)[:, new] if rng else 0
    return found


def _particles(process: Process, answered: Mask | bool = True) -> System | CarriedOver:
    return (CarriedOver if process.design.ar else System)(process, answered)
