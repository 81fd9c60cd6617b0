"""Small matrices and their Cholesky factors, of floats or of lanes."""

import math
from typing import Any

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.records import Floats1, Floats2, flat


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


@kernel
def invert_from_root(root: Floats2, inverse: Floats1, out: Floats2) -> None:
    """The inverse of the matrix that `factorise` was given."""
    for i in range(len(out)):
        row = out[i]
        clear(row)
        row[i] = 1.0
        solve_lower(root, inverse, row, i, len(out))
        solve_upper(root, inverse, row, i, len(out))
        for j in range(i):
            row[j] = out[j, i]


@kernel
def multiply(a: Floats2, transpose_a: bool, b: Floats2, transpose_b: bool, out: Floats2) -> None:
    """Of square matrices."""
    for i in range(len(out)):
        for j in range(len(out)):
            value = 0.0
            for p in range(len(out)):
                value += (a[p, i] if transpose_a else a[i, p]) * (
                    b[j, p] if transpose_b else b[p, j]
                )
            out[i, j] = value


@inlined
def factorise_backward(root: Any, inverse: Any, bar: Any, n: int) -> None:
    """From the gradient of the factor, in and below the diagonal, to the symmetric matrix's."""
    for j in range(n - 1, -1, -1):
        diagonal = bar[j, j]
        for i in range(j + 1, n):
            bar[i, j] *= inverse[j]
            diagonal -= bar[i, j] * root[i, j]
        bar[j, j] = 0.5 * diagonal * inverse[j]
        for p in range(j):
            value = 2 * bar[j, j] * root[j, p]
            for i in range(j + 1, n):
                value += bar[i, j] * root[i, p]
                bar[i, p] -= bar[i, j] * root[j, p]
            bar[j, p] -= value
    for i in range(n):
        for j in range(i):
            bar[i, j] = bar[j, i] = 0.5 * bar[i, j]
