"""The variances within each person that their own model implies, in the long run.

A couple's deviations follow s = A s_before + G (residuals + pushes of observed factors). That is exact
for linear terms. A product of changing factors counts as independent noise, a changing log SD as
normal, and an observed factor as carrying over by one occasion.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.own_models import Changing, OwnModels
from dyadmelsm.density.coupling import pair_scales, whitened
from dyadmelsm.formula.coding import Latent

type Slopes = Mapping[frozenset[Changing], Floats]

_CELLS = 1_000_000
_DOUBLINGS = 14  # a series that has not settled after 2 ** 14 steps counts as not stationary
_FORGOTTEN = 1e-4
_EXPLODED = 1e30
_MEMORY = 24


@dataclass(frozen=True, eq=False)
class OwnVariances:
    """(draws, couples, members), with NaN for a person who is not stationary in that draw."""

    total: Mapping[str, Floats]  # by outcome
    residual: Mapping[str, Floats]
    latents: Mapping[str, Floats]  # of each latent factor that changes, by its label
    errors: Mapping[str, Floats]  # of measurement, by their part


def own_variances(models: OwnModels) -> OwnVariances:
    system = _System(models)
    found = system.solved({})
    return system.solved(found.latents) if system.reads_own_variances else found


class _System:
    def __init__(self, models: OwnModels) -> None:
        self.models, self.design = models, models.design
        design, outcomes = self.design, self.design.outcomes
        self.number = {x.name: k for k, x in enumerate(outcomes) if not x.steady}
        self.latents = {x.label: x for x in design.latents if not x.steady}
        self.means = {k: self._slopes(design.part_of("mu", k)) for k in self.number.values()}
        self.errors = [item.error for outcome in outcomes for item in outcome.items]
        scales = (*(design.part_of("sigma", k) for k in self.means), *self.errors)
        self.scales = {part: self._slopes(part) for part in scales}
        depths = dict.fromkeys(self.number.values(), 1)
        for latent in self.latents.values():
            k, lags = self.number[latent.weights[0][0].variable], _lags(latent)
            depths[k] = max(depths[k], max(lags), max(lags) - min(lags) + 1)
        states = [
            (k, member, lag)
            for k, depth in depths.items()
            for lag in range(depth)
            for member in range(1 if outcomes[k].of_couple else len(models.members))
        ]
        self.place = {state: i for i, state in enumerate(states)}
        self.series = [(i, k, member) for (k, member, lag), i in self.place.items() if not lag]
        self.keys = list(models.observed)
        size = len(models.members) * len(self.keys)
        self.of_observed = models.observed_covariance.reshape(size, size)

    def _slopes(self, part: str) -> Slopes:
        if part not in self.design.predictors:
            return {frozenset(): np.zeros(self.models.shape)}
        return self.models.slopes(part)

    @property
    def reads_own_variances(self) -> bool:
        in_means = (x for own in self.means.values() for x in own if len(x) > 1)
        in_scales = (x for own in self.scales.values() for x in own)
        return any(isinstance(f, Latent) for x in (*in_means, *in_scales) for f in x)

    def solved(self, latents: Mapping[str, Floats]) -> OwnVariances:
        """`latents` are their variances, as far as they are known."""
        residual = {k: self._residual(k, latents) for k in self.means}
        products = {
            k: self._as_noise({x: b for x, b in own.items() if len(x) > 1}, latents)
            for k, own in self.means.items()
        }
        total = {k: np.zeros(self.models.shape) for k in self.means}
        found = {label: np.zeros(self.models.shape) for label in self.latents}
        part_of = self.design.part_of
        rho = {k: np.tanh(self._slopes(part_of("rho", k))[frozenset()][..., 0]) for k in self.means}
        n, (draws, couples, _) = len(self.place), self.models.shape
        step = max(1, _CELLS // (couples * n * (n + len(self.of_observed))))
        for at in (slice(start, start + step) for start in range(0, draws, step)):
            noise = self._noise(at, residual, rho)
            for i, k, member in self.series:
                noise[..., i, i] += products[k][at, :, member]
            P, around_level = self._stationary(at, noise)
            for i, k, member in self.series:
                total[k][at, :, member] = around_level[..., i]
            for label, latent in self.latents.items():
                for member in self.models.members.tolist():
                    own = self._states_of(latent, member, min(_lags(latent)))
                    found[label][at, :, member] = sum(
                        a * b * P[..., i, j] for i, a in own for j, b in own
                    )
        crossed = {k: self._crossed(part_of("mu", k)) for k in self.means}
        return OwnVariances(
            {name: total[k] + crossed[k] for name, k in self.number.items()},
            {name: residual[k] + crossed[k] for name, k in self.number.items()},
            found,
            {part: self._squared_sd(part, latents) for part in self.errors},
        )

    def _states_of(self, latent: Latent, member: int, earlier: int) -> list[tuple[int, float]]:
        """The weights of its deviations, on the states of so many occasions earlier."""
        k = self.number[latent.weights[0][0].variable]
        return [
            (self._state(k, member ^ x.of_partner, x.lag - earlier), weight)
            for x, weight in latent.weights
            if x.lag is not None
        ]

    def _state(self, k: int, member: int, lag: int) -> int:
        return self.place[k, 0 if self.design.outcomes[k].of_couple else member, lag]

    def _as_noise(self, slopes: Slopes, latents: Mapping[str, Floats]) -> Floats:
        def variance(x: Changing) -> Floats | float:
            if isinstance(x, Latent):
                return np.nan_to_num(latents.get(x.label, 0.0))
            return self.models.observed_variance(x)

        each = (b**2 * prod(map(variance, x)) for x, b in slopes.items())
        return sum(each, np.zeros(self.models.shape))

    def _residual(self, k: int, latents: Mapping[str, Floats]) -> Floats:
        family = self.design.outcomes[k].family
        sd = family.residual_sd(self.models.values) if family.has_latent_sd else 1.0
        squared = self._squared_sd(self.design.part_of("sigma", k), latents)
        return squared * np.reshape(sd, (-1, 1, 1)) ** 2

    def _squared_sd(self, part: str, latents: Mapping[str, Floats]) -> Floats:
        """Averaged over the person's occasions."""
        slopes = dict(self.scales[part])
        log_sd = slopes.pop(frozenset())
        own = {
            j: slopes.pop(x) for j, key in enumerate(self.keys) if (x := frozenset([key])) in slopes
        }
        members, matrix = self.models.members, self.models.observed_covariance
        spread = self._as_noise(slopes, latents) + self._crossed(part)
        spread += sum(own[i] * own[j] * matrix[members, i, members, j] for i in own for j in own)
        return np.exp(2 * log_sd + 2 * spread)

    def _crossed(self, part: str) -> Floats:
        """What the groupings add whose level changes within a person, such as days."""
        models = self.models
        total = models.random_variance(part, models.at_centre, steady=False)
        for key in self.keys if not all(g.steady for g in self.design.groupings) else ():
            of_slope = models.random_variance(part, models.weight_of(frozenset([key])), False)
            total += of_slope * models.observed_variance(key)
        return total

    def _noise(
        self, at: slice, residual: Mapping[int, Floats], rho: Mapping[int, Floats]
    ) -> Floats:
        """The covariance of the residuals, in the states' places."""
        values, n = self.models.values[at], len(self.place)
        root = np.zeros((len(values), self.models.shape[1], n, n))
        for i, k, member in self.series:
            sd, first = np.sqrt(residual[k][at, :, member]), self.place[k, 0, 0]
            if (k, 1, 0) in self.place:
                of_sum, of_difference = pair_scales(rho[k][at], np)
                root[..., i, first] = sd * of_sum
                root[..., i, first + 1] = sd * of_difference * (1 - 2 * member)
            else:
                root[..., i, i] = sd
        between = np.tile(np.eye(n), (len(values), 1, 1))
        if self.design.coupling:
            own = np.array(
                [
                    self.place[k, m, 0]
                    for k in self.design.responses
                    for m in self.models.members.tolist()
                ]
            )
            between[:, own[:, None], own] = whitened(self.design, values, np)
        return root @ between[:, None] @ root.mT

    def _paths(self, at: slice, shape: tuple[int, ...]) -> tuple[Floats, Floats, Floats, Floats]:
        """The slopes on this occasion's states, on the last one's, and on observed factors that
        push the deviations or move the mean.
        """
        now, before = np.zeros((2, *shape))
        pushes, moves = np.zeros((2, *shape[:-1], len(self.of_observed)))
        for (k, member, lag), i in self.place.items():
            if lag:
                before[..., i, self.place[k, member, lag - 1]] = 1
                continue
            for (factor,), slope in (
                (x, b[at, :, member]) for x, b in self.means[k].items() if len(x) == 1
            ):
                if not isinstance(factor, Latent):
                    is_mean = k in self.design.responses and self.design.moves_mean(factor, ())
                    j = member * len(self.keys) + self.keys.index(factor)
                    (moves if is_mean else pushes)[..., i, j] += slope
                    continue
                for x, weight in factor.weights:
                    if x.lag is not None:
                        source = self.number[x.variable], member ^ x.of_partner, max(x.lag - 1, 0)
                        (before if x.lag else now)[..., i, self._state(*source)] += weight * slope
        return now, before, pushes, moves

    def _stationary(self, at: slice, noise: Floats) -> tuple[Floats, Floats]:
        """The covariance of the states, and each one's variance with that of its moving mean."""
        now, A, pushes, moves = self._paths(at, noise.shape)
        if now.any():
            G = np.linalg.inv(np.eye(len(self.place)) - now)
            A, pushes, noise = G @ A, G @ pushes, G @ noise @ G.mT
        with_observed = pushed = pushes @ self.of_observed
        noise = noise + pushed @ pushes.mT
        if A.any() and pushes.any():
            inertia = np.tile(self.models.observed_inertia, len(self.models.members))
            for _ in range(_MEMORY):
                with_observed = pushed + A @ with_observed * inertia
            carried = (with_observed - pushed) @ pushes.mT
            noise = noise + carried + carried.mT
        P = _long_run(A, noise)
        moved = ((moves @ self.of_observed + 2 * with_observed) * moves).sum(axis=-1)
        return P, np.diagonal(P, axis1=-2, axis2=-1) + moved


def _lags(latent: Latent) -> list[int]:
    return [unknown.lag for unknown, _ in latent.weights if unknown.lag is not None]


def _long_run(A: Floats, noise: Floats) -> Floats:
    """P = A P A' + noise, with NaN in the rows of the states that never forget their past."""
    P, A = (x.reshape(-1, *A.shape[-2:]).copy() for x in (noise, A))
    left = np.arange(len(P))
    for _ in range(_DOUBLINGS):
        remembers = np.abs(A).max(axis=(1, 2), initial=0) > _FORGOTTEN
        left, A = left[remembers], A[remembers]
        # Finite numbers keep one member's explosion from a partner whom no path reaches.
        P[left] = (P[left] + A @ P[left] @ A.mT).clip(-_EXPLODED, _EXPLODED)
        A = (A @ A).clip(-_EXPLODED, _EXPLODED)
    P[left] = np.where(np.abs(A).max(axis=2, keepdims=True) > _FORGOTTEN, np.nan, P[left])
    return P.reshape(noise.shape)
