"""Huang and Wand's (2013) prior: the correlations of an inverse Wishart matrix.

With nu + size - 1 degrees of freedom, any part of the matrix has the same prior as if it stood alone.
Each correlation is then Beta(nu / 2, nu / 2) on (-1, 1). Under LKJ it narrows as the matrix grows.
"""

from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.probability.links import Array


def log_ratio_to_uniform(root: Array, size: int, nu: float, xp: Any) -> Array:
    """Of the density to LKJ(1)'s, up to a constant, at the matrix with this Cholesky factor."""
    diagonal, precisions = np.arange(size), (xp.linalg.inv(root) ** 2).sum(axis=-2)
    by_row = (nu + 2 * size) * xp.log(root[..., diagonal, diagonal])
    return -(by_row + (nu + size - 1) / 2 * xp.log(precisions)).sum(axis=-1)


def draw_roots(size: int, nu: float, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Cholesky factors, through Bartlett's decomposition of the Wishart matrix from its last row."""
    bartlett = np.tril(rng.standard_normal((*shape, size, size)), -1)
    diagonal = np.arange(size)
    bartlett[..., diagonal, diagonal] = np.sqrt(rng.chisquare(nu + diagonal, (*shape, size)))
    root = np.linalg.inv(bartlett)
    return root / np.linalg.norm(root, axis=-1, keepdims=True)


def partial_correlations(root: Floats) -> Floats:
    """Below the diagonal, row by row: each pair's correlation given the columns before it."""
    left = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
    rows, columns = np.tril_indices(root.shape[-1], -1)
    return root[..., rows, columns] / left[..., rows, columns]
