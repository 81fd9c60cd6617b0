"""The independent units that a bootstrap or a jackknife of the data takes, and an interval."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr, ndtri, stdtrit

from dyadmelsm._util.arrays import Floats, Integers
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


def bca_interval(estimate: float, resamples: Floats, copies: Floats, prob: float) -> Floats:
    """Efron's (1987) BCa interval, widened for few clusters as a t interval is (Hesterberg, 2015).

    `copies` is (resamples, clusters): how often each was drawn.
    """
    known, n = np.isfinite(resamples), copies.shape[1]
    if np.isnan(estimate) or not known.any():
        return np.full(2, np.nan)
    values = resamples[known]
    influence = (values - values.mean()) @ (copies[known] - 1)
    acceleration = (influence**3).sum() / 6 / ((influence @ influence) ** 1.5 + 1e-300)
    # An estimate at 0 or 1 ties with many resamples, which says nothing of a bias.
    is_inside = 1e-9 < abs(estimate) < 1 - 1e-9
    bias = ndtri(np.mean(values < estimate).clip(0.1, 0.9)) if is_inside else 0.0
    z = bias + np.sqrt(n / (n - 1)) * stdtrit(n - 1, [(1 - prob) / 2, (1 + prob) / 2])
    return np.quantile(values, ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-3)))
