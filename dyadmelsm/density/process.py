"""A joint design with its unseen values filled in, and the density of all of it.

docs/latent-values.md has the model. Each outcome is its moving mean plus a deviation; a latent factor
is a sum of levels and deviations. Rows are those of the grid, two for each occasion.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from math import pi, sqrt
from operator import matmul
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.density.coupling import pair_scales, whitened
from dyadmelsm.density.items import Reading
from dyadmelsm.density.one_interval import log_prior_of_lags
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.density.timed_lags import TimedCoefficients
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import subset
from dyadmelsm.families.base import Predicted
from dyadmelsm.formula.coding import Latent, Unknown
from dyadmelsm.probability import residuals
from dyadmelsm.probability.links import Array

DOUBLINGS = 5  # a run starts from the distribution after 2 ** 5 steps
_MOST_SMALL = 6  # states


class Process:
    """Outcomes are completed in `design.order`, since each may follow from those before it."""

    def __init__(
        self, design: Design, values: Array, effects: Sequence[Array], xp: Any = np
    ) -> None:
        assert design.steps is not None
        self.design, self.steps, self.values, self.effects, self.xp = (
            design,
            design.steps,
            values,
            effects,
            xp,
        )
        self.number = {outcome.name: k for k, outcome in enumerate(design.outcomes)}
        self.deviations: dict[int, Array] = {}
        kind = TimedCoefficients if design.has_timed_lags else Coefficients
        self.coefficients = kind(design, values, effects, xp, self.value)
        self.moving_mean = cache(lambda k: self.coefficients.moving_mean(design.part_of("mu", k)))
        self.level = cache(self._level)

    def _level(self, k: int) -> Array:
        """By row. That of a predictor that never changes is its value."""
        if k in self.design.responses:
            return self.coefficients.level(self.design.part_of("mu", k))
        if not self.design.outcomes[k].steady:
            return self.moving_mean(k)
        index = self.design.index
        return self.moving_mean(k) + self.deviations[k][..., index.first_rows[index.person]]

    def unknown(self, unknown: Unknown) -> Array:
        """A deviation that has not been filled in counts as 0."""
        k = self.number[unknown.variable]
        source = self.design.outcomes[k].source_rows(unknown)
        if unknown.lag is None:
            return self.level(k)[..., source]
        return self.deviations[k][..., source] if k in self.deviations else 0.0

    def value(self, latent: Latent) -> Array:
        return sum((w * self.unknown(unknown) for unknown, w in latent.weights), latent.constant)

    def complete(self, k: int, sampled: Array) -> None:
        """Sets an outcome's deviations: from its values where they are seen, else from `sampled`."""
        seen, values = self.design.seen(k), np.nan_to_num(self.design.outcomes[k].values)
        self.deviations[k] = self.xp.where(seen, values - self.moving_mean(k), sampled)

    def predicted(self, k: int) -> Predicted:
        design = self.design
        parts = {kind: self.coefficients.predictor(x) for kind, x in design.own_parts(k).items()}
        return Predicted(
            parts, self.values, design.index.member, design.outcomes[k].trials, self.xp
        )

    def items(self, k: int) -> Iterator[tuple[Array, Array, Array]]:
        """By row, each item's intercept, its loading on the latent value, and its log SD of error."""
        predictor, member = self.coefficients.predictor, self.design.index.member
        for item in self.design.outcomes[k].items:
            if item.mean is None:
                yield 0.0, 1.0, predictor(item.error)
            else:
                loading = self.values[..., np.array(item.loading)[member]]
                yield predictor(item.mean) - loading * item.centre, loading, predictor(item.error)

    def reading(self, k: int) -> Reading:
        """What each row's items say of the latent value."""
        answers = self.design.outcomes[k].item_values
        assert answers is not None
        return Reading.of(list(self.items(k)), answers)

    def log_density(self) -> Array:
        """Of every completed value, latent or seen. A sole outcome without lags is not among them.

        Several outcomes in continuous time add a prior that concerns all their lags at once.
        """
        each = {k: self._residuals(k) for k in self.design.order}
        total = sum(
            (self._log_density_of(k, *own) for k, own in each.items()),
            self._log_density_of_starts(),
        )
        if self.design.has_several_outcomes and self.design.has_timed_lags:
            values = self.values[..., None, None]
            total += log_prior_of_lags(self.design, lambda j: values[..., j, :, :], self.xp)
        return total + self._log_coupling(each) if self.is_coupled else total

    def _residuals(self, k: int) -> tuple[Predicted, Array]:
        """In the rows that follow the outcome's model, with their linear predictors."""
        at = np.flatnonzero(self.design.follows(k))
        rows = self.predicted(k).take(at)
        return rows, ((self.moving_mean(k) + self.deviations[k])[..., at] - rows.mu) / rows.sigma

    def _forecast(self, k: int, rows: Predicted, z: Array) -> residuals.Forecast:
        design, rho = self.design, 0 * z if rows.rho is None else rows.rho
        if not (design.ar and k in design.responses):
            return residuals.independent_occasions(rho)
        index, phi = design.index.take(design.follows(k)), self.values[..., list(design.ar)]
        return residuals.carried_over(index, z, rho, phi, self.xp)

    def _log_density_of(self, k: int, rows: Predicted, z: Array) -> Array:
        xp, family = self.xp, self.design.outcomes[k].family
        if family.link == "logit":
            by_row = z - 2 * xp.logaddexp(0, z)
        else:
            index, nu = (
                self.design.index.take(self.design.follows(k)),
                family.degrees_of_freedom(self.values),
            )
            own = residuals.conditional(index, z, self._forecast(k, rows, z), nu, index.member == 1)
            by_row = own.log_density(xp)
        return (by_row - xp.log(rows.sigma)).sum(axis=-1)

    def whitened_series(self, k: int, own: tuple[Predicted, Array] | None = None) -> list[Array]:
        """An outcome's residuals as `coupling` has them: each pair's sum and difference."""
        rows, z = own or self._residuals(k)
        if self.design.members(k) == 1:
            return [z]
        first, second = z[..., ::2], z[..., 1::2]
        of_sum, of_difference = pair_scales(
            0 * first if rows.rho is None else rows.rho[..., ::2], self.xp
        )
        return [(first + second) / (2 * of_sum), (first - second) / (2 * of_difference)]

    def _log_coupling(self, each: Mapping[int, tuple[Predicted, Array]]) -> Array:
        """What the correlations between outcomes add to the densities of each one's pairs."""
        xp = self.xp
        series = [w for k in self.design.responses for w in self.whitened_series(k, each[k])]
        n, w, root = (
            np.arange(len(series)),
            xp.stack(series, axis=-2),
            xp.linalg.cholesky(self.coupling),
        )
        if not self.design.has_timed_lags:
            by_value = (w**2 - xp.linalg.solve(root, w) ** 2) / 2 - xp.log(root[..., n, n])[
                ..., None
            ]
            return by_value.sum(axis=(-1, -2))
        first = np.flatnonzero(self.design.follows(0))[:: self.design.members(0)]
        w, own = xp.swapaxes(w, -1, -2)[..., None], xp.linalg.cholesky(self.coupling_on(first))
        by_value = (w**2 - xp.linalg.solve(own, w) ** 2)[..., 0] / 2 - xp.log(own[..., n, n])
        # Correlations that make no matrix have no density, although they could be bent into one.
        return by_value.sum(axis=(-1, -2)) + 0 * root[..., -1, -1]

    @property
    def is_coupled(self) -> bool:
        """Whether residuals correlate between outcomes. Over a gap, cross-lags and paths do that too."""
        design = self.design
        return bool(design.coupling) or (design.has_several_outcomes and design.has_timed_lags)

    def coupling_on(self, rows: Integers) -> Array:
        """On the occasions of these rows, along an axis before the matrix. It has length 1 if all agree."""
        if isinstance(self.coefficients, TimedCoefficients) and self.is_coupled:
            return self.coefficients.coupling[..., rows // 2, :, :]
        return self.coupling[..., None, :, :]

    @cached_property
    def coupling(self) -> Array:
        """The correlations of the responses' sums and differences of residuals."""
        return whitened(self.design, self.values, self.xp)

    def _log_density_of_starts(self) -> Array:
        if not self.design.states:
            return 0.0
        xp, (mean, root) = self.xp, self.start
        couple, cells = self.start_cells
        states = [
            self.deviations[k][..., rows]
            for (k, _, _), rows in zip(self.design.states, cells, strict=True)
        ]
        own = root[..., couple, :, :]
        noise = xp.linalg.solve(own, (xp.stack(states, axis=-1) - mean[..., couple, :])[..., None])
        n = np.arange(len(states))
        by_state = -0.5 * noise[..., 0] ** 2 - xp.log(sqrt(2 * pi) * own[..., n, n])
        return by_state.sum(axis=(-1, -2))

    @cached_property
    def start_cells(self) -> tuple[Integers, Integers]:
        """Each run's couple; and (states, runs), the rows that hold its start."""
        last = np.flatnonzero(self.steps.before_run)[::2]
        cells = [last + member - 2 * lag for _, member, lag in self.design.states]
        return self.design.index.dyad[last], np.array(cells)

    @cached_property
    def start(self) -> tuple[Array, Array]:
        """For each couple, the mean and Cholesky factor of the states before a run."""
        xp, n = self.xp, len(self.design.states)
        M, times = self.transition(), matmul
        if xp is np and n <= _MOST_SMALL:
            # BLAS would be called for each matrix. With the draws next in memory, einsum takes all.
            M, times = np.asfortranarray(M), partial(np.einsum, "...ij,...jk->...ik", order="F")
        A, R, mean = M[..., :n], M[..., n:-1], M[..., -1:]
        P = times(R, xp.swapaxes(R, -1, -2))
        if self.design.coupling and self.design.outcomes[0].depth:
            latest = [(k, 0) for k in self.design.responses]
            own = R[
                ..., [i for i, (k, _, lag) in enumerate(self.design.states) if (k, lag) in latest]
            ]
            between = (self.coupling - np.eye(len(self.design.coupling.cor)))[..., None, :, :]
            P = P + times(times(own, between), xp.swapaxes(own, -1, -2))
        for _ in range(DOUBLINGS):
            P = P + times(times(A, P), xp.swapaxes(A, -1, -2))
            mean, A = mean + times(A, mean), times(A, A)
        P = P * (1 + 1e-10 * np.eye(n))
        return mean[..., 0], cholesky(P) if xp is np else xp.linalg.cholesky(P)

    def starts(self, rng: np.random.Generator | None) -> dict[int, Floats]:
        """Each outcome's deviations before its runs, given those that have been filled in.

        Without `rng` they are at their means. Each array has a spare column at the end.
        """
        joint, (mean, root), (couple, cells) = self.design, self.start, self.start_cells
        starts = {k: np.zeros((len(mean), joint.n_rows + 1)) for k, _, _ in joint.states}
        noise = np.zeros((len(mean), len(couple), len(cells)))
        for i, ((k, _, _), rows) in enumerate(zip(joint.states, cells, strict=True)):
            own = root[:, couple, i]
            expected = mean[:, couple, i] + (own * noise).sum(axis=-1)
            if k in self.deviations:
                noise[..., i] = (self.deviations[k][:, rows] - expected) / own[..., i]
            elif rng:
                noise[..., i] = rng.standard_normal(expected.shape)
            starts[k][:, rows] = expected + own[..., i] * noise[..., i]
        return starts

    def response_starts(self) -> tuple[Floats, Floats]:
        """(states, draws, runs): the responses' mean before each run, given the predictors' values
        there; and (states, states, draws, couples), the root of their covariance.
        """
        design, expected, cells = self.design, self.starts(None), self.start_cells[1]
        own = [i for i, (k, _, _) in enumerate(design.states) if k in design.responses]
        mean = np.array([expected[design.states[i][0]][:, cells[i]] for i in own])
        return mean, self.start[1][..., own[0] :, own[0] :].transpose(2, 3, 0, 1)

    def transition(self) -> Array:
        """[A | R | c] of s = A s + c + R w: the process near deviations of 0, on the first occasion."""
        design, xp, states = self.design, self.xp, self.design.states
        first = design.index.first_rows

        def at_rest(latent: Latent) -> Array:
            levels = [w * self.unknown(u)[..., first] for u, w in latent.weights if u.lag is None]
            return sum(levels, latent.constant)

        part = subset(design, first, keep_levels=True).design
        own = Coefficients(part, self.values, self.effects, xp, at_rest)
        unit, n, lines = np.eye(2 * len(states) + 1), len(states), []
        for position, (k, member, lag) in enumerate(states):
            mean, mine = design.part_of("mu", k), slice(member, None, 2)
            push = (own.predictor(mean) - own.moving_mean(mean))[..., mine, None]
            if lag:
                lines.append(0 * push + unit[states.index((k, member, lag - 1))])
                continue
            sd, rho = (
                link(own.predictor(name))[..., mine, None]
                if name in design.predictors
                else link(0 * push)
                for name, link in (
                    (design.part_of("sigma", k), xp.exp),
                    (design.part_of("rho", k), xp.tanh),
                )
            )
            noise = unit[n + position]
            if design.members(k) == 2:
                (of_sum, of_difference), at = pair_scales(rho, xp), n + states.index((k, 0, 0))
                noise = of_sum * unit[at] + (1 - 2 * member) * of_difference * unit[at + 1]
            line = push * unit[-1] + sd * self._residual_sd(k) * noise
            for unknown, slope in own.slopes(mean).items():
                source = self.number[unknown.variable]
                whose = 0 if design.outcomes[source].of_couple else member ^ unknown.of_partner
                state = states.index((source, whose, max((unknown.lag or 0) - 1, 0)))
                line = line + slope[..., mine, None] * (
                    unit[state] if unknown.lag else lines[state]
                )
            lines.append(line)
        return xp.stack(lines, axis=-2)

    def _residual_sd(self, k: int) -> Array:
        """A t's is taken to first order in 1 / nu, which keeps it finite."""
        family = self.design.outcomes[k].family
        nu = family.degrees_of_freedom(self.values)
        return family.residual_sd() if nu is None else self.xp.sqrt(1 + 2 / nu)[..., None]

    def answers(self) -> Predicted:
        """The outcome's linear predictors in the model's own rows.

        Latent values with ar(1), once they are filled in, give each row's forecast from its past.
        """
        k, xp = self.design.outcomes.index(self.design.outcome), self.xp
        if not (self.design.ar and k in self.deviations):
            return self.predicted(k).take(np.flatnonzero(self.steps.is_row))
        rows, z = self._residuals(k)
        forecast, index = self._forecast(k, rows, z), self.design.index.take(self.design.follows(k))
        sd = xp.sqrt(forecast.variance)
        parts = {"mu": rows.mu + rows.sigma * forecast.mean, "sigma": xp.log(rows.sigma * sd)}
        if rows.rho is not None:
            parts["rho"] = xp.arctanh(forecast.covariance / (sd * sd[..., index.partner_row]))
        return replace(rows, parts=parts).take(
            np.flatnonzero(self.steps.is_row[self.design.follows(k)])
        )


def cholesky(matrices: Floats) -> Floats:
    """NaN for a series that explodes, where NumPy's would raise for all."""
    root = np.zeros_like(matrices)
    with np.errstate(all="ignore"):
        for j in range(matrices.shape[-1]):
            column = matrices[..., j:, j] - (root[..., j:, :j] * root[..., j : j + 1, :j]).sum(
                axis=-1
            )
            root[..., j:, j] = column / np.sqrt(column[..., :1])
    return root


def completed(
    design: Design, values: Array, effects: Sequence[Array], sampled: Array, xp: Any = np
) -> Process:
    """`sampled` has the deviations of `design.sampled`'s cells along its last axis."""
    process, cells = Process(design, values, effects, xp), design.sampled
    position = np.where(cells, np.cumsum(cells).reshape(cells.shape), 0)
    padded = xp.concatenate([0 * values[..., :1], sampled], axis=-1)
    for k in design.order:
        process.complete(k, padded[..., position[:, k]])
    return process
