"""Traces and diagonals of block-diagonal operators, a few columns at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.likelihood.sparse import Pattern, as_matrix

_MOST_NUMBERS = 3_000_000


def probes(pattern: Pattern, size: int, cost: int, apart: bool = False) -> Iterator[Floats]:
    """Unit vectors for the pattern's leading block, those of unconnected parts laid together.

    For operators A and B that keep those parts apart, the sum of (A E) * (B E) over all probes E is
    the trace of A'B. `cost` is how many numbers the caller holds for each column. With
    `apart`, each column is one unit vector, which serves for any operators.
    """
    if not size:
        return
    graph = sparse.csr_array(as_matrix(pattern, np.ones(len(pattern[1])))[:size, :size])
    part = connected_components(graph, directed=False)[1] * (not apart)
    order, rank = np.argsort(part, kind="stable"), np.empty(size, np.intp)
    rank[order] = np.arange(size) - np.searchsorted(part[order], part[order])
    width, count = max(1, _MOST_NUMBERS // cost), int(rank.max()) + 1
    for first in range(0, count, width):
        yield 1.0 * (rank[:, None] == np.arange(first, min(first + width, count)))
