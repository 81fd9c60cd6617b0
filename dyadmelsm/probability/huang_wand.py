"""Huang and Wand's (2013) prior: the correlations of an inverse Wishart matrix.

With nu + size - 1 degrees of freedom, any part of the matrix has the same prior as if it stood alone.
Each correlation is then Beta(nu / 2, nu / 2) on (-1, 1). Under LKJ it narrows as the matrix grows.

Each variable is taken as its slopes on those before it, plus noise of variance 1. By Bartlett's
decomposition the slopes on one variable are then multivariate t, and independent of the others. In
partial correlations the same prior is far harder to sample.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.probability.links import Array


@dataclass(frozen=True, eq=False)
class HuangWand:
    """Its numbers are the slopes' inverse hyperbolic sines: for two variables, Fisher's z."""

    nu: float
    size: int
    rows: Integers  # of each slope that is not fixed at 0
    columns: Integers

    @cached_property
    def powers(self) -> Floats:
        """For each variable, of one plus the sum of the squared slopes on it."""
        return (self.nu + np.arange(self.size) + np.bincount(self.columns, minlength=self.size)) / 2

    def root(self, numbers: Array, xp: Any) -> Array:
        """The Cholesky factor of the correlation matrix."""
        places = np.full((self.size, self.size), -1)
        places[self.rows, self.columns] = np.arange(len(self.rows))
        slopes = xp.sinh(numbers[..., places]) * (places >= 0)
        # The inverse of I - slopes, as (I + S)(I + S²)(I + S⁴)…, which PyTensor compiles far sooner.
        weights, power = np.eye(self.size) + slopes, slopes
        for _ in range((self.size - 1).bit_length() - 1):
            power = power @ power
            weights = weights + weights @ power
        return weights / xp.sqrt((weights**2).sum(axis=-1, keepdims=True))

    def log_density(self, numbers: Array, xp: Any) -> Array:
        """Up to a constant."""
        squares = xp.sinh(numbers) ** 2 @ np.eye(self.size)[self.columns]
        return xp.log(xp.cosh(numbers)).sum(axis=-1) - xp.log1p(squares) @ self.powers

    def log_density_of_matrix(self, numbers: Floats) -> Floats:
        """The same for the correlations themselves."""
        root, size = self.root(numbers, np), self.size
        of_determinant = (self.nu + 2 * size) * np.log(np.diagonal(root, axis1=-2, axis2=-1))
        precisions = (np.linalg.inv(root) ** 2).sum(axis=-2)
        return -(of_determinant + (self.nu + size - 1) / 2 * np.log(precisions)).sum(axis=-1)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        scales = np.sqrt(rng.chisquare(self.nu + np.arange(self.size), (*shape, self.size)))
        return np.arcsinh(rng.standard_normal((*shape, len(self.rows))) / scales[..., self.columns])
