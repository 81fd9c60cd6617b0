"""A particle filter for coarse answers whose latent residuals carry over, by ar(1)."""

from collections.abc import Iterator

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.density.filters import Filter, Forecast, conditional
from dyadmelsm.density.particles import resampled, residuals_given
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.residuals import Timeline, predict_step

type Rng = np.random.Generator


class CarriedOver(Filter):
    def _run(self, count: int, rng: Rng) -> Iterator[tuple[Integers, list[Predicted], Floats]]:
        """Turn by turn: the rows, their forecasts, and the log of the particles' mean weight."""
        joint, m, unlagged = self.joint, self.members, self.process.predicted(0)
        follows, phi = np.flatnonzero(joint.follows(0)), self.process.values[:, list(joint.ar)]
        line = Timeline.of(joint.index.take(follows))
        z = np.zeros((m, count, self.draws, len(joint.index.dyads)))
        for rows, gap in zip(
            np.append(follows, -1)[line.rows[:m]].swapaxes(0, 1), line.gap, strict=True
        ):
            members = [unlagged.take(at) for at in rows]
            rho = 0 * members[0].mu if members[0].rho is None else members[0].rho
            *moments, covariance = predict_step(
                (z[0], z[-1], 0.0, 0.0), gap, rho, phi, joint.index, np
            )
            centres, sds = np.array(moments[:m]), np.sqrt(moments[2 : 2 + m])
            between = covariance / (sds[0] * sds[-1]) * (m - 1)
            given = [
                conditional(*each, between) for each in zip(members, centres, sds, strict=True)
            ]
            y, known = self.y[0][rows], self.known[0][rows]
            drawn, logs = residuals_given(joint.family, given, y, known, rng)
            z, log_mean = resampled(centres + sds[:, None] * drawn, logs, rng)
            yield rows, given, log_mean

    def forecasts(self, count: int, rng: Rng) -> list[Forecast]:
        """After one draw of the latent past."""
        filled = self.blank()
        for rows, given, _ in self._run(count, rng):
            for at, own in zip(rows, given, strict=True):
                filled[:3, :, at] = (
                    own.mu[rng.integers(count)],
                    own.parts["sigma"],
                    own.parts["rho"],
                )
        filled[3, :, :-1] = self.process.predicted(0).sigma
        return [self.forecast(filled)]

    def of_couples(self, count: int, rng: Rng) -> Floats:
        """(draws, couples): the log of an unbiased estimate of the likelihood."""
        return np.sum([logs for _, _, logs in self._run(count, rng)], axis=0)
