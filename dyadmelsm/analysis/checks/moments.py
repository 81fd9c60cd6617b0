"""Statistics of many replicates at once, which can be gathered a few couples at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask

_LEAST_PAIRS = 3


@dataclass(frozen=True, eq=False)
class Moments:
    """Of some series. Each is given as (values, draws), or with one column for all draws."""

    n: int
    means: Floats  # (series, draws)
    products: Floats  # (series, series, draws): the sums of products of deviations
    read: Callable[["Moments"], Floats]

    @classmethod
    def of(cls, read: Callable[["Moments"], Floats], *series: Floats) -> "Moments":
        series, n = np.broadcast_arrays(*series), len(series[0])
        means = np.array([x.sum(axis=0) / max(n, 1) for x in series])
        centred = [x - centre for x, centre in zip(series, means, strict=True)]
        products = np.empty((len(series), *means.shape))
        for i, j in zip(*np.tril_indices(len(series)), strict=True):
            products[i, j] = products[j, i] = np.einsum("ij,ij->j", centred[i], centred[j])
        return cls(n, means, products, read)

    def __add__(self, other: "Moments") -> "Moments":
        """Those of both sets of values together."""
        gap, share = other.means - self.means, other.n / max(self.n + other.n, 1)
        products = self.products + other.products + self.n * share * gap * gap[:, None]
        return replace(self, n=self.n + other.n, means=self.means + share * gap, products=products)

    @property
    def statistic(self) -> Floats:
        return self.read(self)


def mean(x: Floats | Mask) -> Moments:
    centre = x.sum(axis=0, keepdims=True) / max(len(x), 1)
    return Moments(len(x), centre, np.zeros_like(centre)[None], lambda own: own.means[0])


def sd(x: Floats) -> Moments:
    return Moments.of(lambda own: np.sqrt(own.products[0, 0] / own.n), x)


def correlation(a: Floats, b: Floats) -> Moments:
    return Moments.of(_correlation, a, b)


def _correlation(own: Moments) -> Floats:
    r = own.products[0, 1] / np.sqrt(own.products[0, 0] * own.products[1, 1])
    return np.where(own.n >= _LEAST_PAIRS, r, np.nan)


def skew(deviations: Floats) -> Moments:
    """Of values whose mean is 0."""
    squares = deviations**2
    cubes = np.einsum("ij,ij->j", squares, deviations)
    means, none = np.array([squares.sum(axis=0), cubes]) / len(squares), np.zeros((2, 2, 1))
    return Moments(len(squares), means, none, lambda own: own.means[1] / own.means[0] ** 1.5)
