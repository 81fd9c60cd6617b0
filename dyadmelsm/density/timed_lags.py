"""Lags in continuous time. Each occasion's gap changes its slopes, its SDs and rho, and nothing else."""

from functools import cached_property

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.formula.coding import Latent, Unknown
from dyadmelsm.probability.drift import Drift, settled, step
from dyadmelsm.probability.links import Array
from dyadmelsm.probability.residuals import Timeline


def gaps_of(index: Index) -> Floats:
    """By row of a joint design, in intervals. A start has none, and gets 1."""
    line = Timeline.of(index)
    gap = line.gap[line.turn, index.dyad]
    return np.where(gap > 0, gap, 1.0)


class TimedCoefficients(Coefficients):
    """Of a joint design with one response. The formulas give its step over one interval."""

    @cached_property
    def _lags(self) -> dict[Unknown, Latent]:
        columns = self.design.columns("mu")
        return {x.weights[0][0]: x for column in columns for x in column.latents if x.is_lag}

    @cached_property
    def _over_gaps(self) -> dict[bool | str, Array]:
        """By row: the slopes, by whether they are in the partner's deviation; "sigma"; and "rho"."""
        design, xp, index = self.design, self.xp, self.design.index
        slopes = {u.of_partner: x for u, x in super().slopes("mu", design.outcome.name).items()}
        own, log_sd = slopes[False], super().predictor("sigma")
        other = slopes.get(True, 0 * own)
        fisher_z = super().predictor("rho") if "rho" in design.predictors else 0 * own
        first, second = slice(0, None, 2), slice(design.members(0) - 1, None, 2)
        given = [own[..., first], other[..., first], other[..., second], own[..., second]]
        given += [log_sd[..., first], log_sd[..., second], fisher_z[..., first]]
        _, starts, couple = np.unique(index.dyad[first], return_index=True, return_inverse=True)
        # Most of the work is the same on all of a couple's occasions, unless a predictor moves it.
        steady = xp is np and all(np.array_equal(x, x[..., starts[couple]]) for x in given)
        a, b, c, d, *scales = (x[..., starts] for x in given) if steady else given
        drift = Drift.of((a, b, c, d), xp)
        stationary = settled(drift, scales[0], scales[1], scales[2], xp)
        if steady:
            drift = Drift(*(x[..., couple] for x in drift))
            stationary = tuple(x[..., couple] for x in stationary)
        a, b, c, d, log_sd1, log_sd2, fisher_z = step(drift, stationary, gaps_of(index)[first], xp)
        pairs: dict[bool | str, tuple[Array, Array]] = {False: (a, d), True: (b, c)}
        pairs |= {"sigma": (log_sd1, log_sd2), "rho": (fisher_z, fisher_z)}
        by_row = np.arange(design.n_rows).reshape(2, -1).T.ravel()
        return {key: xp.concatenate(pair, axis=-1)[..., by_row] for key, pair in pairs.items()}

    def _without_lags(self) -> Array:
        mean = self._sum("mu", lambda c: None if c.lags else c.values, self._value)
        if (due := self.design.index.due) is None:
            return mean
        # That the partner answers does not make a person's predictors push once more.
        return self.xp.where(due, mean, self.moving_mean("mu"))

    def predictor(self, part: str) -> Array:
        if part == "mu":
            lags = (self._over_gaps[u.of_partner] * self._value(x) for u, x in self._lags.items())
            return sum(lags, self._without_lags())
        return self._over_gaps[part] if part in ("sigma", "rho") else super().predictor(part)

    def slopes(self, part: str, variable: str | None = None) -> dict[Unknown, Array]:
        if (part, variable) != ("mu", self.design.outcome.name):
            return super().slopes(part, variable)
        return {unknown: self._over_gaps[unknown.of_partner] for unknown in self._lags}

    def by_product(self, part: str) -> dict[tuple[Latent, ...], Array]:
        if part == "mu":
            terms: dict[tuple[Latent, ...], Array] = {(): self._without_lags()}
            return terms | {(x,): self._over_gaps[u.of_partner] for u, x in self._lags.items()}
        return {(): self._over_gaps[part]} if part in ("sigma", "rho") else super().by_product(part)
