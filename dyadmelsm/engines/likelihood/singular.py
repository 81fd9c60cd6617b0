"""Which terms make a fit singular."""

from collections.abc import Iterator

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.likelihood.optimum import ZERO, Objective
from dyadmelsm.engines.likelihood.random_effects import Random
from dyadmelsm.errors import counted, listing

AT_ONE = 1 - 1e-7


def singular_blocks(marginal: Objective, point: Floats) -> Iterator[tuple[str, list[str]]]:
    """For each singular covariance matrix: a sentence, and the SDs of the effects involved."""
    values, names = marginal.variance_values(point), marginal.design.names
    for random, theta in zip(marginal.randoms, marginal.thetas(point), strict=True):
        effects, cor = random.grouping.effects, random.grouping.cor
        linked = (cor >= 0) | np.eye(len(cor), dtype=bool)
        for inside in map(np.flatnonzero, np.unique(linked, axis=0)[::-1]):
            rank, involved = _dependence(random, theta, inside)
            sds = list(dict.fromkeys(names[effects[i].sd] for i in involved))
            places = np.unique(cor[np.ix_(involved, involved)])
            perfect = [names[p] for p in places[places >= 0] if abs(values[p]) > AT_ONE]
            if rank == 0:
                yield f"{listing(sds)} {'is' if len(sds) == 1 else 'are'} zero.", sds
            elif rank < len(inside):
                sentence = (
                    f"The {len(inside)} correlated {effects[inside[0]].group} effects vary in only "
                    f"{counted(rank, 'direction')}, which involves {listing(sds, most=12)}."
                )
                yield sentence + f" At ±1: {listing(perfect)}." * bool(perfect), sds


def _dependence(random: Random, theta: Floats, inside: np.ndarray) -> tuple[int, np.ndarray]:
    """A block's rank, and the effects that take part in a combination that does not vary."""
    vectors, sizes, _ = np.linalg.svd(random.root(theta)[inside], full_matrices=False)
    basis = random.basis[np.ix_(inside, inside)]
    still = np.linalg.solve(basis.T, vectors[:, sizes < ZERO])
    share = np.linalg.norm(still * np.linalg.norm(basis, axis=1)[:, None], axis=1)
    return int((sizes >= ZERO).sum()), inside[share > 0.05 * share.max()]
