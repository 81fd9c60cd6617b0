"""The inverse of a grouping's correlation matrix, from theta, and the way back."""

import math

from dyadmelsm.kernels.compiling import kernel
from dyadmelsm.kernels.fields import Factor, Grouping, Hyper
from dyadmelsm.kernels.hyper import tanh
from dyadmelsm.kernels.lanes import WIDTH, total
from dyadmelsm.kernels.triangular import clear, clear_all, factorise, solve_lower, solve_upper


@kernel
def _add_factor(g: Grouping, f: Factor, h: Hyper) -> None:
    place = 0
    for i in range(len(f.root)):
        left = 1.0
        for j in range(i):
            partial = tanh(h.theta[f.partials[place]])
            place += 1
            # The partial correlation is kept above the diagonal, for the way back.
            f.root[i, j], f.root_slope[j, i] = partial * left, partial
            f.root_slope[i, j] = left * (1 - partial * partial)
            left *= math.sqrt(1 - partial * partial)
        f.root[i, i] = left
        for j in range(i + 1):
            product = 0.0
            for p in range(j + 1):
                product += f.root[i, p] * f.root[j, p]
            f.matrix[i, j] = f.matrix[j, i] = product
    for a in range(len(f.loadings)):
        sign, share, side = f.loadings[a, 2], f.loadings[a, 3], f.loadings[a, 4]
        f.weight[a] = 1.0 if share < 0 else sign * math.sqrt((1 + side * tanh(h.theta[share])) / 2)
    for a in range(len(f.loadings)):
        for b in range(len(f.loadings)):
            correlation = f.matrix[f.loadings[a, 1], f.loadings[b, 1]]
            g.root[f.loadings[a, 0], f.loadings[b, 0]] += f.weight[a] * f.weight[b] * correlation


@kernel
def invert(g: Grouping, h: Hyper) -> float:
    """Sets `precision`, and returns the normalising term of all levels' z."""
    k = len(g.sd)
    clear_all(g.root)
    clear_all(g.precision_bar)
    for n in range(len(g.factors)):
        _add_factor(g, g.factors[n], h)
    factorise(g.root, g.inverse_diagonal, k)
    determinant = 1.0
    for i in range(k):
        determinant *= g.inverse_diagonal[i]
        row = g.precision[i]
        clear(row)
        row[i] = 1.0
        solve_lower(g.root, g.inverse_diagonal, row, i, k)
        solve_upper(g.root, g.inverse_diagonal, row, i, k)
        for j in range(i):
            row[j] = g.precision[j, i]
    return WIDTH * len(g.noise) * math.log(determinant)


@kernel
def _factor_backward(g: Grouping, f: Factor, h: Hyper) -> None:
    clear_all(f.matrix_bar)
    for a in range(len(f.loadings)):
        log_weight_bar = 0.0
        for b in range(len(f.loadings)):
            i, j = f.loadings[a, 1], f.loadings[b, 1]
            flow = f.weight[a] * f.weight[b] * g.square_bar[f.loadings[a, 0], f.loadings[b, 0]]
            f.matrix_bar[i, j] += flow
            log_weight_bar += 2 * flow * f.matrix[i, j]
        share, side = f.loadings[a, 3], f.loadings[a, 4]
        if share >= 0:
            h.theta_bar[share] += log_weight_bar * (side - tanh(h.theta[share])) / 2
    for i in range(1, len(f.root)):
        later = 0.0
        for j in range(i, -1, -1):
            root_bar = 0.0
            for p in range(j, len(f.root)):
                root_bar += 2 * f.matrix_bar[i, p] * f.root[p, j]
            if j < i:
                place = f.partials[i * (i - 1) // 2 + j]
                h.theta_bar[place] += root_bar * f.root_slope[i, j] - f.root_slope[j, i] * later
            later += root_bar * f.root[i, j]


@kernel
def invert_backward(g: Grouping, h: Hyper) -> None:
    """From `precision_bar`, which counts each pair of effects once, below the diagonal."""
    k = len(g.sd)
    for i in range(k):
        for j in range(i + 1):
            share = 1.0 if i == j else 0.5
            g.square_bar[i, j] = g.square_bar[j, i] = share * total(g.precision_bar[i, j])
    for i in range(k):
        for j in range(k):
            product = 0.0
            for p in range(k):
                product += g.precision[i, p] * g.square_bar[j, p]
            g.square[i, j] = product
    for i in range(k):
        for j in range(i + 1):
            product = 0.5 * WIDTH * len(g.noise) * g.precision[i, j]
            for p in range(k):
                product += g.square[i, p] * g.precision[j, p]
            g.square_bar[i, j] = g.square_bar[j, i] = -product
    for n in range(len(g.factors)):
        _factor_backward(g, g.factors[n], h)
