"""Kalman's filter for one or several outcomes. It is exact for linear models of normal answers.

The state is each series' last deviations, the latest first. Arrays end in (couples, draws).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.coupling import pair_scales
from dyadmelsm.density.filters import Filter, Forecast, followed
from dyadmelsm.density.process import Process


@dataclass(eq=False)
class _Normal:
    mean: Floats
    cov: Floats

    def of(self, places: list[int]) -> "_Normal":
        return _Normal(self.mean[places], self.cov[np.ix_(places, places)])

    def add(self, place: int, slopes: list[tuple[int, Floats]]) -> None:
        """Adds to one value these multiples of others."""
        line = self.cov[place]
        for source, slope in slopes:
            self.mean[place] += slope * self.mean[source]
            line += slope * self.cov[source]
        line[place] += sum(slope * line[source] for source, slope in slopes)
        self.cov[:, place] = line

    def observe(
        self, place: int, value: Floats, known: Mask, noise: Floats | float = 0.0
    ) -> Floats | float:
        """Conditions on one value, in the couples that have it, and gives its log density.

        `noise` is the variance of the error with which it is seen.
        """
        if not known.any():
            return 0.0
        has, line = known[:, None], self.cov[place].copy()
        variance = np.where(has, line[place] + noise, 1)
        error = np.where(has, value - self.mean[place], 0)
        gain = line * (has / variance)
        self.mean += gain * error
        self.cov -= gain[:, None] * line
        return -0.5 * (np.log(variance) + error**2 / variance + has * np.log(2 * np.pi))


class Kalman(Filter):
    def __init__(self, process: Process, answered: Mask | bool = True) -> None:
        super().__init__(process, answered)
        joint, members = self.joint, range(self.members)
        self.series = [(k, i) for k in joint.responses for i in members]
        latest = [(k, i, 0) for k, i in self.series]
        self.held = [*latest, *(state for state in self.states if state[2])]
        # During a step: this occasion's deviations, and then the state as it was.
        self.during = [*latest, *((k, i, lag + 1) for k, i, lag in self.held if self.states)]
        self.unlagged = {k: process.predicted(k) for k in joint.responses}
        self.slopes: dict[tuple[int, int], list[tuple[int, Floats]]] = {x: [] for x in self.series}
        for k, source in product(joint.responses, repeat=2):
            slopes = process.coefficients.slopes(
                joint.part_of("mu", k), joint.outcomes[source].name
            )
            for (unknown, slope), i in product(slopes.items(), members):
                place = self.during.index((source, i ^ unknown.of_partner, unknown.lag or 0))
                self.slopes[k, i].append((place, slope.T))

    def _residuals(self, rows: Integers, cov: Floats) -> None:
        """Writes their covariance on one occasion. density/coupling.py has the model."""
        m, responses = self.members, self.joint.responses
        sd = [self.unlagged[k].sigma.T[rows[i]] for k, i in self.series]
        rho = [0.0 if x.rho is None else x.rho.T[rows[0]] for x in self.unlagged.values()]
        for j, own in enumerate(sd):
            cov[j, j] = own**2
            if j % m:
                cov[j, j - 1] = cov[j - 1, j] = rho[j // m] * own * sd[j - 1]
        if not self.process.is_coupled:
            return
        scales = [pair_scales(each, np) if m == 2 else (1.0,) for each in rho]
        pairs, coupling = list(product(range(m), repeat=2)), self.process.coupling_on(rows[0]).T
        for a, b in combinations(range(len(responses)), 2):
            terms = [scales[a][p] * coupling[m * a + p, m * b + q] * scales[b][q] for p, q in pairs]
            for i, j in pairs:
                # The second member's residual is the sum less the difference.
                signed = (
                    (-1) ** (i * p + j * q) * x for (p, q), x in zip(pairs, terms, strict=True)
                )
                one, other = m * a + i, m * b + j
                cov[one, other] = cov[other, one] = sum(signed) * sd[one] * sd[other]

    def _stepped(self, state: _Normal, rows: Integers) -> _Normal:
        n, shape = len(self.series), state.mean.shape[1:]
        size = len(self.during)
        both = _Normal(np.empty((size, *shape)), np.zeros((size, size, *shape)))
        if self.states:
            both.mean[n:], both.cov[n:, n:] = state.mean, state.cov
        self._residuals(rows, both.cov)
        for place, (k, i) in enumerate(self.series):
            at = rows[i]
            both.mean[place] = self.unlagged[k].mu.T[at] - self.process.moving_mean(k).T[at]
        for place, (k, i) in enumerate(self.series):
            both.add(place, [(source, slope[rows[i]]) for source, slope in self.slopes[k, i]])
        return both.of([self.during.index(each) for each in self.held])

    def _observe(self, state: _Normal, series: list[tuple[int, int]], rows: Integers) -> Floats:
        """The answers of these series, which stand first in the state. Gives their log density."""
        logs = np.zeros(state.mean.shape[1:])
        for place, (k, i) in enumerate(series):
            at = rows[i]
            y, known, noise = self.y[k][at, None], self.known[k][at], np.zeros(1)
            if reading := self.readings.get(k):
                y, noise = reading.estimate.T[at], reading.variance.T[at]
                logs += np.where(known[:, None], reading.log_rest.T[at], 0)
            logs += state.observe(place, y - self.process.moving_mean(k).T[at], known, noise)
        return logs

    def _run(self, forecasts: dict[int, Floats]) -> Iterator[tuple[Integers, Floats]]:
        """Turn by turn, the rows and their answers' log density. Fills in these outcomes' forecasts."""
        size, shape = len(self.held), (len(self.joint.index.dyads), self.draws)
        state = _Normal(np.zeros((size, *shape)), np.zeros((size, size, *shape)))
        order = [self.states.index(each) for each in self.held if self.states]
        given = {k: followed(self.joint, k) for k in forecasts}
        for turn in self.turns():
            state = self._stepped(state, turn.rows)
            for k, filled in forecasts.items():
                self._forecast(k, given[k], state, turn.rows, filled)
            yield turn.rows, self._observe(state, self.series, turn.rows)
            if len(turn.starting):
                root = turn.start_root[order]
                state.mean[:, turn.starting] = turn.start_mean[order].mT
                state.cov[:, :, turn.starting] = np.einsum("ikdc,jkdc->ijcd", root, root)

    def _forecast(
        self, k: int, given: list[int], state: _Normal, rows: Integers, filled: Floats
    ) -> None:
        m, series = self.members, [x for x in self.series if x[0] in (*given, k)]
        own = state.of([self.series.index(each) for each in series])
        self._observe(own, series[:-m], rows)
        mean, cov = own.mean[-m:], own.cov[-m:, -m:]
        fisher_z = np.arctanh(cov[0, -1] / np.sqrt(cov[0, 0] * cov[-1, -1]) * (m - 1))
        for i, at in enumerate(rows):
            mu, scale = self.process.moving_mean(k).T[at] + mean[i], self.unlagged[k].sigma.T[at]
            filled[..., at] = np.array([mu, np.log(cov[i, i]) / 2, fisher_z, scale]).mT

    def forecasts(self) -> list[Forecast]:
        filled = {k: self.blank() for k in self.wanted}
        for _ in self._run(filled):
            pass
        return [self.forecast(each) for each in filled.values()]

    def of_occasions(self) -> Floats:
        """(draws, occasions with an answer): the log density of all their answers, given the past."""
        logs = np.empty((self.joint.n_rows + 1, self.draws))
        for rows, own in self._run({}):
            logs[rows[0]] = own
        return logs[self.occasions].T

    def of_couples(self) -> Floats:
        return sum((logs for _, logs in self._run({})), np.zeros(1)).T
