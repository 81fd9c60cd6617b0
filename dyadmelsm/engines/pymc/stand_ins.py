"""The PyMC model's own variables, as functions of what the kernel samples."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt

from dyadmelsm.density.covariance import covariance_root, derived, level_scales, roots_at
from dyadmelsm.engines.pymc.pieces import Combined, Pieces, by_kind
from dyadmelsm.engines.pymc.unknowns import UNSEEN, Unknowns
from dyadmelsm.probability.links import Array, inverse_link


class StandIns:
    """`theta`, each grouping's sampled `effects` and `unseen` are the inputs of every graph here."""

    def __init__(self, unknowns: Unknowns) -> None:
        self.unknowns, self.design, self.priors = unknowns, unknowns.design, unknowns.priors
        self.theta = pt.tensor("theta", shape=(self.design.n_free,))
        self.effects = [
            pt.tensor(f"effects_{n}", shape=(len(grouping.levels), len(grouping.effects)))
            for n, grouping in enumerate(self.design.groupings)
        ]
        self.unseen = pt.tensor(UNSEEN, shape=(unknowns.n_unseen,))

    def of_prior(self, places: np.ndarray) -> Array:
        """The numbers that these priors, which have one link, speak of."""
        link = self.priors.each[places.flat[0]].link
        return inverse_link(link, Combined(self.priors.weights, self.theta)[places], pt)

    def by_name(self) -> dict[str, Array]:
        unknowns, values = self.unknowns, self._values()
        found = {x.name: values[x.take] for x in unknowns.parameters}
        found |= {x.name: self.of_prior(x.take) for x in unknowns.separate}
        found |= dict(self._of_effects(values))
        for matrix in unknowns.matrices.values():
            slopes = self.theta[matrix.factor.free]
            found[matrix.name] = slopes if matrix.has_slopes else self._roots(matrix.factor)
        return found | {UNSEEN: self.unseen}

    @property
    def _roots(self) -> Array:
        return roots_at(self.design, self.priors, self.theta, pt)

    def _values(self) -> Pieces:
        """In pieces, so that a term on a coefficient does not compute the correlations."""
        design, values = self.design, Pieces(len(self.design.parameters))
        for places, tensor in derived(design, self.priors, self.theta, self._roots, pt):
            values.add(places, tensor)
        rest = np.setdiff1d(np.arange(design.n_free), np.concatenate([[], *values.places]))
        for link, own in by_kind(rest, lambda place: design.parameters[place].link).items():
            values.add(own, inverse_link(link, self.theta[own], pt))
        return values

    def _of_effects(self, values: Pieces) -> Iterator[tuple[str, Array]]:
        for number, noise in self.unknowns.noise.items():
            grouping, basis = self.design.groupings[number], self.priors.bases[number]
            effects = self.effects[number]
            effects = effects if np.array_equal(basis, np.eye(len(basis))) else effects @ basis.T
            for own in (x for x in self.unknowns.effects if x.grouping == number):
                named = Pieces(noise.take.size)
                named.add(noise.take, effects)
                yield own.name, named[own.take]
            root = covariance_root(grouping, basis, self.theta, self._roots, pt)
            scaled = effects / level_scales(self.design, grouping, values, pt)
            yield noise.name, pt.linalg.solve(root, scaled.T).T
