"""The inverse of a grouping's correlation matrix, from theta, and the way back."""

import math

from dyadmelsm.kernels.compiling import kernel
from dyadmelsm.kernels.fields import CorrelationRecord, GroupingRecord, Hyper
from dyadmelsm.kernels.hyper import tanh
from dyadmelsm.kernels.lanes import WIDTH, total
from dyadmelsm.kernels.records import Floats1
from dyadmelsm.kernels.triangular import (
    clear,
    clear_all,
    factorise,
    invert_from_root,
    multiply,
    solve_lower,
    solve_upper,
)


@kernel
def _root_from_partials(f: CorrelationRecord, h: Hyper) -> None:
    place = 0
    for i in range(len(f.root)):
        left = 1.0
        for j in range(i):
            partial = tanh(h.theta[f.partials[place]]) if f.partials[place] >= 0 else 0.0
            place += 1
            # The partial correlation is kept above the diagonal, for the way back.
            f.root[i, j], f.root_slope[j, i] = partial * left, partial
            f.root_slope[i, j] = left * (1 - partial * partial)
            left *= math.sqrt(1 - partial * partial)
        f.root[i, i] = left


@kernel
def _partials_backward(f: CorrelationRecord, h: Hyper) -> None:
    for i in range(1, len(f.root)):
        later = f.root_bar[i, i] * f.root[i, i]
        for j in range(i - 1, -1, -1):
            place = f.partials[i * (i - 1) // 2 + j]
            if place >= 0:
                flow = f.root_bar[i, j] * f.root_slope[i, j]
                h.theta_bar[place] += flow - f.root_slope[j, i] * later
            later += f.root_bar[i, j] * f.root[i, j]


@kernel
def _root_from_slopes(f: CorrelationRecord, h: Hyper) -> None:
    """As `HuangWand.root`."""
    place = 0
    for i in range(len(f.root)):
        row = f.root[i]
        clear(row)
        row[i] = 1.0
        for j in range(i):
            growth = math.exp(h.theta[f.partials[place]]) if f.partials[place] >= 0 else 1.0
            place += 1
            f.root_slope[i, j] = slope = 0.5 * (growth - 1 / growth)
            for p in range(j + 1):
                row[p] += slope * f.lengths[j] * f.root[j, p]
        square = 0.0
        for p in range(i + 1):
            square += row[p] * row[p]
        f.lengths[i] = math.sqrt(square)
        for p in range(i + 1):
            row[p] *= 1 / f.lengths[i]


@kernel
def matrix_priors(g: GroupingRecord) -> float:
    """The log density of the slopes, of the matrices with Huang and Wand's prior."""
    result = 0.0
    for n in range(len(g.factors)):
        f = g.factors[n]
        for j in range(len(f.powers)):
            spread = 1.0
            for i in range(j + 1, len(f.root)):
                spread += f.root_slope[i, j] * f.root_slope[i, j]
            result -= f.powers[j] * math.log(spread)
            f.shrinkage[j] = 2 * f.powers[j] / spread
    return result


@kernel
def _slopes_backward(f: CorrelationRecord, h: Hyper) -> None:
    for i in range(len(f.root)):
        along = 0.0
        for p in range(i + 1):
            along += f.root_bar[i, p] * f.root[i, p]
        for p in range(i + 1):
            f.root_bar[i, p] = (f.root_bar[i, p] - along * f.root[i, p]) / f.lengths[i]
    for i in range(len(f.root) - 1, 0, -1):
        for j in range(i):
            place, slope, flow = f.partials[i * (i - 1) // 2 + j], f.root_slope[i, j], 0.0
            for p in range(j + 1):
                flow += f.root_bar[i, p] * f.root[j, p]
                f.root_bar[j, p] += slope * f.root_bar[i, p]
            if place >= 0:
                flow = flow * f.lengths[j] - f.shrinkage[j] * slope
                h.theta_bar[place] += flow * math.sqrt(1 + slope * slope)


@kernel
def _add_factor(g: GroupingRecord, f: CorrelationRecord, h: Hyper) -> None:
    if len(f.powers):
        _root_from_slopes(f, h)
    else:
        _root_from_partials(f, h)
    for i in range(len(f.root)):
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
            g.Omega_root[f.loadings[a, 0], f.loadings[b, 0]] += (
                f.weight[a] * f.weight[b] * correlation
            )


@kernel
def _regress_on_levels(g: GroupingRecord, line: int, covariances: Floats1) -> None:
    """Sets `weights` to the inverse of the levels' matrix times their entries of `covariances`."""
    n, levels = g.predicted[line, 1], g.predicted[line]
    for a in range(n):
        g.weights[a] = covariances[levels[2 + a]]
        for b in range(a + 1):
            g.levels_root[a, b] = g.Omega_free[levels[2 + a], levels[2 + b]]
    factorise(g.levels_root, g.levels_inverse, n)
    solve_lower(g.levels_root, g.levels_inverse, g.weights, 0, n)
    solve_upper(g.levels_root, g.levels_inverse, g.weights, 0, n)


@kernel
def _take_out_levels(g: GroupingRecord) -> None:
    k = len(g.sd)
    for i in range(k):
        for j in range(k):
            g.Omega_free[i, j], g.T[i, j] = g.Omega_root[i, j], 1.0 if i == j else 0.0
    for line in range(len(g.predicted)):
        effect = g.predicted[line, 0]
        _regress_on_levels(g, line, g.Omega_free[effect])
        for a in range(g.predicted[line, 1]):
            g.T[effect, g.predicted[line, 2 + a]] = -g.weights[a]
    multiply(g.T, False, g.Omega_free, False, g.Omega_product)
    multiply(g.Omega_product, False, g.T, True, g.Omega_root)
    for i in range(k):
        g.T_scale[i] = 1 / math.sqrt(g.Omega_root[i, i])
    for i in range(k):
        for j in range(k):
            g.Omega_root[i, j] *= g.T_scale[i] * g.T_scale[j]


@kernel
def _take_out_levels_backward(g: GroupingRecord) -> None:
    """From `Omega_bar` to the same of `Omega_free`, in its place."""
    k, bar, product = len(g.sd), g.Omega_bar, g.Omega_product
    multiply(g.T, False, g.Omega_free, False, product)
    multiply(product, False, g.T, True, g.T_bar)
    for i in range(k):
        through_scale = 0.0
        for j in range(k):
            bar[i, j] *= g.T_scale[i] * g.T_scale[j]
            through_scale += bar[i, j] * g.T_bar[i, j]
        bar[i, i] -= through_scale * g.T_scale[i] ** 2
    multiply(bar, False, product, False, g.T_bar)  # half of it
    multiply(bar, False, g.T, False, product)
    multiply(g.T, True, product, False, bar)
    for line in range(len(g.predicted)):
        effect = g.predicted[line, 0]
        _regress_on_levels(g, line, g.T_bar[effect])
        for a in range(g.predicted[line, 1]):
            level = g.predicted[line, 2 + a]
            for j in range(k):
                bar[level, j] -= g.weights[a] * g.T[effect, j]
                bar[j, level] -= g.weights[a] * g.T[effect, j]


@kernel
def invert(g: GroupingRecord, h: Hyper) -> float:
    """Sets `Omega_inv`, and returns the normalising term of all levels' z."""
    k = len(g.sd)
    clear_all(g.Omega_root)
    clear_all(g.Omega_inv_bar)
    for n in range(len(g.factors)):
        _add_factor(g, g.factors[n], h)
    if len(g.predicted):
        _take_out_levels(g)
    factorise(g.Omega_root, g.Omega_root_inverse, k)
    invert_from_root(g.Omega_root, g.Omega_root_inverse, g.Omega_inv)
    determinant = 1.0
    for i in range(k):
        determinant *= g.Omega_root_inverse[i]
    return WIDTH * len(g.epsilon) * math.log(determinant)


@kernel
def _factor_backward(g: GroupingRecord, f: CorrelationRecord, h: Hyper) -> None:
    clear_all(f.matrix_bar)
    for a in range(len(f.loadings)):
        log_weight_bar = 0.0
        for b in range(len(f.loadings)):
            i, j = f.loadings[a, 1], f.loadings[b, 1]
            flow = f.weight[a] * f.weight[b] * g.Omega_bar[f.loadings[a, 0], f.loadings[b, 0]]
            f.matrix_bar[i, j] += flow
            log_weight_bar += 2 * flow * f.matrix[i, j]
        share, side = f.loadings[a, 3], f.loadings[a, 4]
        if share >= 0:
            h.theta_bar[share] += log_weight_bar * (side - tanh(h.theta[share])) / 2
    for i in range(len(f.root)):
        for j in range(i + 1):
            flow = 0.0
            for p in range(j, len(f.root)):
                flow += 2 * f.matrix_bar[i, p] * f.root[p, j]
            f.root_bar[i, j] = flow
    if len(f.powers):
        _slopes_backward(f, h)
    else:
        _partials_backward(f, h)


@kernel
def invert_backward(g: GroupingRecord, h: Hyper) -> None:
    """From `Omega_inv_bar`, which counts each pair of effects once, below the diagonal."""
    k = len(g.sd)
    for i in range(k):
        for j in range(i + 1):
            share = 1.0 if i == j else 0.5
            g.Omega_bar[i, j] = g.Omega_bar[j, i] = share * total(g.Omega_inv_bar[i, j])
    for i in range(k):
        for j in range(k):
            product = 0.0
            for p in range(k):
                product += g.Omega_inv[i, p] * g.Omega_bar[j, p]
            g.Omega_product[i, j] = product
    for i in range(k):
        for j in range(i + 1):
            product = 0.5 * WIDTH * len(g.epsilon) * g.Omega_inv[i, j]
            for p in range(k):
                product += g.Omega_product[i, p] * g.Omega_inv[j, p]
            g.Omega_bar[i, j] = g.Omega_bar[j, i] = -product
    if len(g.predicted):
        _take_out_levels_backward(g)
    for n in range(len(g.factors)):
        _factor_backward(g, g.factors[n], h)
