"""Each couple's likelihood with its random effects integrated out, by importance sampling.

The proposal is the standardising transform of the fast path, which is close to the effects'
conditional posterior at every draw of the parameters.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import on_all_cores
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.engines.nuts.family_layout import left_out_by_couple
from dyadmelsm.engines.nuts.pilot import run_pilot
from dyadmelsm.engines.nuts.posterior import Posterior
from dyadmelsm.engines.nuts.sampling import is_sparse
from dyadmelsm.kernels import density
from dyadmelsm.kernels.compiling import announced

_POOL = 1_000_003


class CoupleLikelihood:
    def __init__(self, design: Design, priors: Priors) -> None:
        self.design, self.priors = design, priors
        only_means = all(effect.part == "mu" for effect in design.groupings[0].effects)
        with announced():
            self.posterior = Posterior(design, priors)
            density.by_couple()
            if self.posterior.can_integrate and (only_means or is_sparse(design)):
                self.posterior.integrate()
        self.is_exact = not design.groupings[0].effects or (
            only_means and self.posterior.can_integrate
        )
        with threadpool_limits(1):
            run_pilot(self.posterior)

    def estimate(self, draws: Draws, pairs: int, seed: np.random.SeedSequence) -> Floats:
        """(draws, couples): the log of an unbiased estimate from so many opposite pairs of noise."""
        given = [draws.theta]
        for effects, basis in zip(draws.effects[:0:-1], self.priors.bases[:0:-1], strict=True):
            given.append((effects @ np.linalg.inv(basis).T).reshape(*effects.shape[:2], -1))
        chains = np.concatenate(given, axis=-1)
        found = on_all_cores(self._chain, chains, [pairs] * len(chains), seed.spawn(len(chains)))
        return np.vstack(found) + left_out_by_couple(
            self.design, draws.values.reshape(-1, draws.values.shape[-1])
        )

    def _chain(self, given: Floats, pairs: int, seed: np.random.SeedSequence) -> Floats:
        posterior, rng = self.posterior.for_another_thread(), np.random.default_rng(seed)
        shape = (len(self.design.index.dyads), len(self.design.groupings[0].effects))
        size, pairs = shape[0] * shape[1], 1 if self.is_exact else pairs
        # Windows on one long draw are as good as fresh noise here, and far cheaper.
        pool = rng.standard_normal(_POOL + size)
        found, weights = np.empty((len(given), shape[0])), np.empty((2 * pairs, shape[0]))
        for draw, point in enumerate(given):
            for pair, start in enumerate(rng.integers(_POOL, size=pairs)):
                noise = pool[start : start + size]
                proposal = -0.5 * np.einsum("ij,ij->i", noise.reshape(shape), noise.reshape(shape))
                weights[2 * pair] = posterior.by_couple(np.concatenate([point, noise])) - proposal
                weights[2 * pair + 1] = (
                    posterior.by_couple(np.concatenate([point, -noise])) - proposal
                )
            largest = np.fmax.reduce(weights)
            found[draw] = largest + np.log(
                np.nansum(np.exp(weights - largest), axis=0) / len(weights)
            )
        return found
