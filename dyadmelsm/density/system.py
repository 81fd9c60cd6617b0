"""One or several outcomes of any kind, occasion by occasion: new answers, and a particle filter.

On an occasion the outcomes come in turn. Each pair follows from the past and the pairs before it,
and is drawn given its answers, so that the weights multiply to an estimate of the likelihood.
Arrays end in (draws, occasions), after any particles.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.coupling import pair_scales
from dyadmelsm.density.filters import Filter, Forecast, conditional, followed
from dyadmelsm.density.items import draw_items, states_given
from dyadmelsm.density.particles import resampled, residuals_given
from dyadmelsm.density.process import Process, cholesky
from dyadmelsm.families.base import Predicted
from dyadmelsm.formula.coding import Latent

type Rng = np.random.Generator
type Deviations = dict[tuple[int, int, int], Floats]  # by outcome, member and lag
type Completed = Mapping[int, Floats]  # each outcome's (draws, rows) deviations


@dataclass(frozen=True, eq=False)
class _Pair:
    """One outcome on one occasion, member by member."""

    k: int
    members: list[Predicted]
    given: list[Predicted]  # the same, given the residuals of the outcomes before it
    centres: list[Floats]  # of the standardised residuals, given those
    sds: list[Floats]
    loadings: list[list[Any]]  # of what is new in them, on the pair's own noise


class _Occasion:
    """It takes the outcomes of `order` in turn, each by `pair` and then `draw` or `settle`."""

    def __init__(
        self, system: "System", order: Sequence[int], rows: Integers, past: Deviations, count: int
    ) -> None:
        self.system, self.rows, self.deviations = system, rows, dict(past)
        self.root = system.root(order, rows[0])
        self.noise: list[Floats] = []  # of the earlier outcomes, standard normal and independent
        self.log_weight = np.zeros((count, system.draws, rows.shape[1]))

    def pair(self, k: int) -> _Pair:
        m, first = len(self.rows), len(self.noise)
        members = [
            self.system.predicted(k, i, at, self.deviations) for i, at in enumerate(self.rows)
        ]
        rho = 0.0 if members[0].rho is None else members[0].rho
        of_sum, of_difference = pair_scales(rho, np) if m == 2 else (1.0, 0.0)
        # Each member's weights on the noise so far, and then on this outcome's own.
        weights = [
            [sum(g[i] * self.root[first + i, j] for i in range(m)) for j in range(first + m)]
            for g in [(of_sum, of_difference), (of_sum, -of_difference)][:m]
        ]
        zeros = np.zeros(self.log_weight.shape)
        centres = [sum(map(np.multiply, own, self.noise), zeros) for own in weights]
        loadings = [own[first:] for own in weights]
        sds = [np.sqrt(sum(x**2 for x in own)) for own in loadings]
        between = sum(map(np.multiply, loadings[0], loadings[-1])) / (sds[0] * sds[-1]) * (m - 1)
        given = [conditional(*each, between) for each in zip(members, centres, sds, strict=True)]
        return _Pair(k, members, given, centres, sds, loadings)

    def draw(self, pair: _Pair, rng: Rng) -> list[Floats]:
        """The standardised residuals, given the answers."""
        system, k = self.system, pair.k
        y, known = system.y[k][self.rows], system.known[k][self.rows]
        if k in system.readings and known.any():
            readings = [system.readings[k].take(at) for at in self.rows]
            drawn, logs = states_given(pair.given, readings, known, rng)
        else:
            family = system.joint.outcomes[k].family
            drawn, logs = residuals_given(family, pair.given, y, known, rng)
        self.log_weight += logs
        return self._with(pair, [sd * z for sd, z in zip(pair.sds, drawn, strict=True)])

    def settle(self, pair: _Pair, completed: Completed) -> None:
        values = completed[pair.k] + self.system.process.moving_mean(pair.k)
        each = zip(self.rows, pair.given, pair.members, strict=True)
        self._with(pair, [(values[:, at] - given.mu) / own.sigma for at, given, own in each])

    def _with(self, pair: _Pair, surprises: list[Floats]) -> list[Floats]:
        residuals = [centre + x for centre, x in zip(pair.centres, surprises, strict=True)]
        moving_mean = self.system.process.moving_mean(pair.k)
        for i, (at, own, z) in enumerate(zip(self.rows, pair.members, residuals, strict=True)):
            self.deviations[pair.k, i, 0] = own.mu - moving_mean[:, at] + own.sigma * z
            if (fixed := self.system.fixed.get(pair.k)) is not None:
                # Its noise stays as drawn, so that the other outcomes' is not moved by it.
                is_set, deviation = ~np.isnan(fixed[at]), fixed[at] - moving_mean[:, at]
                np.copyto(self.deviations[pair.k, i, 0], deviation, where=is_set)
        if len(self.noise) + len(surprises) < len(self.root):
            self.noise += _solved(pair.loadings, surprises)
        return residuals


class System(Filter):
    """`fixed` has, by outcome, the values that an intervention gives the model's rows, or NaN."""

    def __init__(
        self,
        process: Process,
        answered: Mask | bool = True,
        fixed: Mapping[int, Floats] | None = None,
    ) -> None:
        super().__init__(process, answered)
        self.fixed = {k: np.full(self.joint.n_rows + 1, np.nan) for k in fixed or {}}
        for k, values in (fixed or {}).items():
            self.fixed[k][self.rows] = values
        parts = [part for part in self.joint.predictors if self.joint.explains(part)]
        self.terms = {part: process.coefficients.by_product(part) for part in parts}
        latents = {x for terms in self.terms.values() for product in terms for x in product}
        shape = (self.draws, self.joint.n_rows)
        self.at_rest = {x: np.broadcast_to(process.value(x), shape) for x in latents}

    def root(self, order: Sequence[int], rows: Integers) -> Floats:
        """(series, series, draws, occasions or 1): of the correlations between these outcomes' pairs."""
        m, responses = self.members, self.joint.responses
        places = [m * responses.index(k) + i for k in order for i in range(m)]
        root = cholesky(self.process.coupling_on(rows)[..., places, :][..., places])
        return np.moveaxis(root, (-2, -1), (0, 1))

    def predicted(self, k: int, member: int, at: Integers, deviations: Deviations) -> Predicted:
        joint, number = self.joint, self.process.number

        def value(latent: Latent) -> Floats:
            moves = (
                weight * deviations[number[x.variable], member ^ x.of_partner, x.lag]
                for x, weight in latent.weights
                if x.lag is not None and number[x.variable] in joint.responses
            )
            return sum(moves, self.at_rest[latent][:, at])

        parts = {
            kind: sum(prod(map(value, x), start=own[:, at]) for x, own in self.terms[part].items())
            for kind, part in joint.own_parts(k).items()
        }
        return Predicted(parts, self.process.values, np.full(len(at), member))

    def _run(
        self, count: int, rng: Rng
    ) -> Iterator[tuple[_Occasion, list[tuple[_Pair, list[Floats]]], Floats]]:
        """Turn by turn: each pair with its residuals, and the log of the particles' mean weight."""
        responses = self.joint.responses
        state = np.zeros((len(self.states), count, self.draws, len(self.joint.index.dyads)))
        for turn in self.turns():
            past = {(k, i, lag + 1): x for (k, i, lag), x in zip(self.states, state, strict=True)}
            now = _Occasion(self, responses, turn.rows, past, count)
            drawn = [(pair, now.draw(pair, rng)) for pair in map(now.pair, responses)]
            latest = np.reshape([now.deviations[key] for key in self.states], state.shape)
            state, log_mean = resampled(latest, now.log_weight, rng)
            noise = rng.standard_normal(state[..., turn.starting].shape)
            spread = np.einsum("ij...,jk...->ik...", turn.start_root, noise)
            state[..., turn.starting] = turn.start_mean[:, None] + spread
            yield now, drawn, log_mean

    def new_answers(self, rng: Rng) -> list[Floats]:
        """Each outcome's, in the model's rows, with any items along a last axis. No real answer may count."""
        found = {k: np.zeros((self.draws, self.joint.n_rows + 1)) for k in self.wanted}
        for now, drawn, _ in self._run(1, rng):
            for pair, residuals in (each for each in drawn if each[0].k in found):
                family = self.joint.outcomes[pair.k].family
                for at, own, z in zip(now.rows, pair.members, residuals, strict=True):
                    found[pair.k][:, at] = family.draw(own, z, rng)[0]
        for k in (k for k in found if k in self.readings):
            found[k] = draw_items(list(self.process.items(k)), found[k][:, :-1], rng)
        return [each[:, self.rows] for each in found.values()]

    def forecasts(self, count: int, rng: Rng) -> list[Forecast]:
        """Each after one draw of what was not seen."""
        filled = {k: self.blank() for k in self.wanted}
        given = {k: followed(self.joint, k) for k in filled}
        for now, _, _ in self._run(count, rng):
            for k, earlier in given.items():
                own = _Occasion(self, [*earlier, k], now.rows, now.deviations, count)
                for j in earlier:
                    own.draw(own.pair(j), rng)
                chosen = (own.log_weight + rng.gumbel(size=own.log_weight.shape)).argmax(axis=0)
                _write(own.pair(k), now.rows, chosen, count, filled[k])
        return [self.forecast(each) for each in filled.values()]

    def of_couples(self, count: int, rng: Rng) -> Floats:
        """(draws, couples): the log of an unbiased estimate of the likelihood."""
        return np.sum([logs for _, _, logs in self._run(count, rng)], axis=0)

    def _after(
        self, completed: Completed, order: Sequence[int], first: Integers, count: int
    ) -> _Occasion:
        """The occasions with these first rows, all at once."""
        rows = first + np.arange(self.members)[:, None]
        past = {
            (k, i, lag + 1): completed[k][:, rows[i] - 2 * lag - 2] for k, i, lag in self.states
        }
        return _Occasion(self, order, rows, past, count)

    def given(self, completed: Completed, k: int) -> Predicted:
        """An outcome's forecast from the `completed` deviations, in place of the answers."""
        earlier, filled = followed(self.joint, k), self.blank()
        now = self._after(completed, [*earlier, k], self.occasions, 1)
        for j in earlier:
            now.settle(now.pair(j), completed)
        _write(now.pair(k), now.rows, np.zeros(now.log_weight.shape[1:], np.intp), 1, filled)
        return self.forecast(filled).rows

    def of_occasions(self, completed: Completed, count: int, rng: Rng) -> Floats:
        """(draws, occasions with an answer): as `of_couples`, given the `completed` past of each.

        It is exact where every answer is, and then takes one particle.
        """
        joint, first = self.joint, self.occasions
        rows = first + np.arange(self.members)[:, None]
        exact = ~joint.sampled[rows][..., list(joint.responses)].any(axis=(0, 2))
        logs = np.empty((self.draws, len(first)))
        for chosen, particles in ((exact, 1), (~exact, count)):
            if chosen.any():
                now = self._after(completed, joint.responses, first[chosen], particles)
                for k in joint.responses:
                    now.draw(now.pair(k), rng)
                logs[:, chosen] = logsumexp(now.log_weight, axis=0) - np.log(particles)
        return logs


def _write(pair: _Pair, rows: Integers, chosen: Integers, count: int, filled: Floats) -> None:
    """The forecast of the `chosen` particles."""
    for at, given, own in zip(rows, pair.given, pair.members, strict=True):
        for target, x in zip(filled, (*given.parts.values(), own.sigma), strict=True):
            every = np.broadcast_to(x, (count, *chosen.shape))
            target[:, at] = np.take_along_axis(every, chosen[None], axis=0)[0]


def _solved(matrix: list[list[Any]], values: list[Floats]) -> list[Floats]:
    """x in matrix @ x = values, of one or two rows."""
    if len(values) == 1:
        return [values[0] / matrix[0][0]]
    (a, b), (c, d) = matrix
    determinant = a * d - b * c
    return [
        (d * values[0] - b * values[1]) / determinant,
        (a * values[1] - c * values[0]) / determinant,
    ]
