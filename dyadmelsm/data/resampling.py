"""The independent units that a bootstrap or a jackknife of the data takes."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dyadmelsm._util.arrays import Integers
from dyadmelsm.data.index import Index

LEAST_CLUSTERS = 5


def clusters(index: Index) -> Integers:
    """Each couple's cluster. Couples who share a person are one, if that leaves enough."""
    if index.identity is not None:
        persons = sparse.csr_array((np.ones(len(index)), (index.dyad, index.real_person)))
        count, linked = connected_components(persons @ persons.T, directed=False)
        if count >= LEAST_CLUSTERS:
            return linked.astype(np.intp)
    return np.arange(len(index.dyads))


def clusters_in_words(index: Index) -> str:
    if index.individuals:
        return "persons"
    linked = clusters(index).max() + 1 < len(index.dyads)
    return "the sets of couples who share a person" if linked else "couples"
