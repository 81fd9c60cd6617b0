"""Products and Cholesky factors on fixed sparse patterns, with their derivatives.

SciPy has neither a sparse Cholesky factor that keeps its pattern between calls nor the selected
inverse, which yields the whole gradient for the price of one more factorisation.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.kernels.compiling import cached

# By rows: pointers and columns. By columns: pointers, rows, and each entry's place in row order.
type Pattern = tuple[Integers, ...]

COMPLEX_STEP = 1e-8
_WORTH_LAPACK = 48


def pattern_of(pointers: Integers, columns: Integers, width: int) -> Pattern:
    places = sparse.csr_array(
        (np.arange(len(columns)), columns, pointers), (len(pointers) - 1, width)
    ).tocsc()
    each = pointers, columns, places.indptr, places.indices, places.data
    # Unsigned, so that the kernels need not check for indices that count from the end.
    return tuple(x.astype(np.uint32) for x in each)


def as_matrix(pattern: Pattern, values: Floats | Integers) -> sparse.csr_array:
    shape = (len(pattern[0]) - 1, len(pattern[2]) - 1)
    return sparse.csr_array(
        (values.copy(), pattern[1].astype(np.intp), pattern[0].astype(np.intp)), shape
    )


@cached
def sandwich(outer: Pattern, c: Floats, inner: Pattern, w: Floats, result: Pattern) -> Floats:
    """C'WC for a symmetric W, on a symmetric pattern that holds all of it."""
    found, work = np.empty(len(result[1])), np.zeros(len(result[0]) - 1)
    for j in range(len(work)):
        for a in range(outer[2][j], outer[2][j + 1]):
            row = outer[3][a]
            for b in range(inner[0][row], inner[0][row + 1]):
                weight, other = c[outer[4][a]] * w[b], inner[1][b]
                for e in range(outer[0][other], outer[0][other + 1]):
                    work[outer[1][e]] += weight * c[e]
        for e in range(result[0][j], result[0][j + 1]):
            found[e], work[result[1][e]] = work[result[1][e]], 0.0
    return found


@cached
def sandwich_slopes(
    outer: Pattern, c: Floats, inner: Pattern, w: Floats, result: Pattern, slopes: Floats
) -> tuple[Floats, Floats]:
    """A function's slopes in the entries of C and of W, from its slopes in those of C'WC."""
    by_c, by_w, work = np.zeros(len(c)), np.zeros(len(w)), np.zeros(len(result[0]) - 1)
    for j in range(len(work)):
        for e in range(result[0][j], result[0][j + 1]):
            work[result[1][e]] = slopes[e]
        for a in range(outer[2][j], outer[2][j + 1]):
            row, place = outer[3][a], outer[4][a]
            for b in range(inner[0][row], inner[0][row + 1]):
                total, other = 0.0, inner[1][b]
                for e in range(outer[0][other], outer[0][other + 1]):
                    total += c[e] * work[outer[1][e]]
                by_w[b] += c[place] * total
                by_c[place] += 2 * w[b] * total
    return by_c, by_w


def factor_pattern(symmetric: Pattern) -> tuple[Pattern, Integers]:
    """The upper Cholesky factor's pattern, and the place in it of each entry of the matrix."""
    size = len(symmetric[0]) - 1
    starts, columns = _fill(symmetric[0], symmetric[1])
    upper = pattern_of(starts, columns, size)
    keys = np.repeat(np.arange(size), np.diff(upper[0])) * size + upper[1]
    i, j = np.repeat(np.arange(size), np.diff(symmetric[0])), symmetric[1]
    return upper, np.searchsorted(keys, np.minimum(i, j) * size + np.maximum(i, j))


@cached
def _fill(pointers: Integers, columns: Integers) -> tuple[Integers, Integers]:
    """Climbs the elimination tree twice: to count each row's entries, then to list them."""
    size = len(pointers) - 1
    starts, found = np.zeros(size + 1, np.intp), np.empty(0, np.intp)
    for listing in (False, True):
        parent, seen, count = np.full(size, -1), np.full(size, -1), np.zeros(size, np.intp)
        for k in range(size):
            for e in range(pointers[k], pointers[k + 1]):
                j: Any = np.intp(columns[e])
                while j <= k and seen[j] != k:
                    if listing:
                        found[starts[j] + count[j]] = k
                    seen[j], count[j] = k, count[j] + 1
                    if parent[j] < 0 and j < k:
                        parent[j] = k
                    j = parent[j] if j < k else k
        if not listing:
            for j in range(size):
                starts[j + 1] = starts[j] + count[j]
            found = np.empty(starts[size], np.intp)
    return starts, found


def dense_from(upper: Pattern) -> int:
    """The first row of the full triangle in which crossed groupings end, if that is large."""
    lengths = np.diff(upper[0])[::-1]
    full = int(np.cumprod(lengths == np.arange(1, len(lengths) + 1)).sum())
    return len(lengths) - full * (full >= _WORTH_LAPACK)


def cholesky(upper: Pattern, dense: int, places: Integers, matrix: Floats, ridge: Floats) -> Floats:
    """U with U'U = matrix + diag(ridge). It holds NaN if there is none."""
    root = _sparse_cholesky(upper, dense, places, matrix, ridge)
    if size := len(ridge) - dense:
        # The rows of U are the columns of LAPACK's lower triangle.
        tail = root[upper[0][dense] :]
        lower, failed = lapack.dpotrf(lapack.dtpttr(size, tail, "L")[0], 1, 0, 1)
        tail[:] = np.nan if failed else lapack.dtrttp(lower, "L")[0]
    return root


def selected_inverse(upper: Pattern, dense: int, root: Floats, weights: Floats) -> Floats:
    """The entries of U⁻¹ diag(weights) U⁻ᵀ on U's own pattern."""
    found = np.zeros_like(root)
    if size := len(weights) - dense:
        first = upper[0][dense]
        inverse = lapack.dtrtri(lapack.dtpttr(size, root[first:], "L")[0], 1, overwrite_c=1)[0]
        inverse *= np.sqrt(weights[dense:, None])
        found[first:] = lapack.dtrttp(lapack.dlauum(inverse, 1, 1)[0], "L")[0]
    _takahashi(upper, dense, root, weights, found)
    return found


def inverse_slopes(pattern: Pattern, matrix: Floats, changes: Floats) -> Floats:
    """The entries of -A⁻¹DA⁻¹ on A's own pattern, for each change D. Exact by the complex step."""
    (upper, places), size = factor_pattern(pattern), len(pattern[0]) - 1
    found = np.empty_like(changes)
    for slopes, change in zip(found, changes, strict=True):
        root = cholesky(upper, size, places, matrix + 1j * COMPLEX_STEP * change, np.zeros(size))
        slopes[:] = selected_inverse(upper, size, root, np.ones(size)).imag[places] / COMPLEX_STEP
    return found


@cached
def _sparse_cholesky(
    upper: Pattern, dense: int, places: Integers, matrix: Floats, ridge: Floats
) -> Floats:
    """U's rows before `dense`, and then what they leave of the matrix."""
    starts, columns = upper[0], upper[1]
    root, work = np.zeros(len(columns), matrix.dtype), np.zeros(len(ridge), matrix.dtype)
    for e in range(len(places)):
        root[places[e]] = matrix[e]
    for k in range(len(ridge)):
        for e in range(starts[k], starts[k + 1]):
            work[columns[e]] = root[e]
        for a in range(upper[2][k], upper[2][k + 1] - 1):
            if upper[3][a] >= dense:
                break
            place, end = upper[4][a], starts[upper[3][a] + 1]
            weight = root[place]
            for e in range(place, end):
                work[columns[e]] -= weight * root[e]
        work[k] += ridge[k]
        pivot = np.sqrt(work[k]) if k < dense else 1.0
        for e in range(starts[k], starts[k + 1]):
            root[e] = work[columns[e]] / pivot
    return root


@cached
def _takahashi(upper: Pattern, dense: int, root: Floats, weights: Floats, found: Floats) -> None:
    """Fills the rows before `dense`, from the last to the first."""
    starts, columns, work = upper[0], upper[1], np.zeros(len(weights), root.dtype)
    for k in range(len(weights) - 1, -1, -1):
        if k < dense:
            pivot, total = root[starts[k]], 0.0
            for e in range(starts[k] + 1, starts[k + 1]):
                found[e] /= -pivot
                total += root[e] * found[e]
            found[starts[k]] = (weights[k] / pivot - total) / pivot
        for e in range(starts[k], starts[k + 1]):
            work[columns[e]] = found[e]
        for a in range(upper[2][k], upper[2][k + 1] - 1):
            if upper[3][a] >= dense:
                break
            place, end = upper[4][a], starts[upper[3][a] + 1]
            weight, total = root[place], work[k] * root[place]
            for e in range(place + 1, end):
                found[e] += work[columns[e]] * weight
                total += work[columns[e]] * root[e]
            found[place] += total


@cached
def solve(upper: Pattern, root: Floats, right: Floats, transposed: bool) -> Floats:
    """U⁻¹ or U⁻ᵀ times a matrix, for the leading block of U that has as many rows."""
    starts, columns = upper[0], upper[1]
    found, (size, width) = right.copy(), right.shape
    for step in range(size):
        k = step if transposed else size - 1 - step
        pivot = root[starts[k]]
        for e in range(starts[k] + 1, starts[k + 1]):
            if columns[e] < size:
                target, source = (
                    (np.intp(columns[e]), k) if transposed else (k, np.intp(columns[e]))
                )
                weight = root[e] / pivot if transposed else root[e]
                for m in range(width):
                    found[target, m] -= weight * found[source, m]
        for m in range(width):
            found[k, m] /= pivot
    return found
