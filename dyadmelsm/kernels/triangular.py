"""Small Cholesky factors, of floats or of lanes."""

import math
from typing import Any

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.records import Floats1, flat


@kernel
def clear(values: Floats1) -> None:
    for i in range(len(values)):
        values[i] = 0.0


@inlined
def clear_all(view: Any) -> None:
    clear(flat(view))


@inlined
def factorise(matrix: Any, inverse: Any, n: int) -> None:
    """Puts the Cholesky factor below the diagonal, and its diagonal's reciprocals in `inverse`."""
    for j in range(n):
        pivot = matrix[j, j]
        for p in range(j):
            pivot -= matrix[j, p] * matrix[j, p]
        # Reciprocal diagonal: the solves below then multiply, which is far quicker.
        inverse[j] = 1 / math.sqrt(pivot)
        for i in range(j + 1, n):
            value = matrix[i, j]
            for p in range(j):
                value -= matrix[i, p] * matrix[j, p]
            matrix[i, j] = value * inverse[j]


@inlined
def solve_lower(root: Any, inverse: Any, x: Any, first: int, n: int) -> None:
    """x = L⁻¹x, where x is zero before `first`."""
    for i in range(first, n):
        value = x[i]
        for p in range(first, i):
            value -= root[i, p] * x[p]
        x[i] = value * inverse[i]


@inlined
def solve_upper(root: Any, inverse: Any, x: Any, first: int, n: int) -> None:
    """x = L⁻ᵀx, from `first` on."""
    for i in range(n - 1, first - 1, -1):
        value = x[i]
        for p in range(i + 1, n):
            value -= root[p, i] * x[p]
        x[i] = value * inverse[i]
