"""The exact quadratic of a normal likelihood in the columns of the mean, at the current SDs and rho."""

from numba import types

from dyadmelsm.kernels.compiling import entry
from dyadmelsm.kernels.continuous import pair_terms, residual
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.lanes import lanes
from dyadmelsm.kernels.rows import (
    add_sources,
    add_sources_backward,
    clear_coefficients,
    predictor,
    predictor_backward,
)
from dyadmelsm.kernels.standardise import FORWARD
from dyadmelsm.kernels.triangular import clear_all


@entry(types.float64(ModelRecord.kind, types.int64, types.int64))
def exact_quadratic(model: ModelRecord, batch: int, direction: int) -> float:
    """Forward, sets the unit's `r` and `H_exact`; backward, adds to its `c_bar`."""
    rows, unit = model.rows, model.groupings[0]
    columns, r, weighted = rows.mean_columns, unit.r[1], unit.Sd
    clear_coefficients(rows)
    add_sources(rows, unit.coef[batch], 0, len(rows.sources))
    if direction == FORWARD:
        clear_all(r)
        clear_all(unit.H_exact)

    of_sum, of_difference, _, _ = pair_terms(rows.coef[rows.rho])
    for t in range(rows.starts[batch], rows.starts[batch + 1]):
        has1, z1, inverse_sigma1, _ = residual(rows, t, 0)
        has2, z2, inverse_sigma2, _ = residual(rows, t, 1)
        if rows.rho_varies:
            of_sum, of_difference, _, _ = pair_terms(predictor(rows, t, rows.rho))
        # The inverse of the occasion's correlation matrix.
        both = has1 * has2
        same, across = 1 + both * (of_sum + of_difference - 1), both * (of_sum - of_difference)
        for c in range(len(columns)):
            weight = has2 * inverse_sigma2 if columns[c, 0] else has1 * inverse_sigma1
            weighted[c] = weight if columns[c, 1] < 0 else weight * rows.x[t, columns[c, 1]]

        if direction == FORWARD:
            slope1, slope2 = same * z1 + across * z2, same * z2 + across * z1
            for c in range(len(columns)):
                r[c] += weighted[c] * (slope2 if columns[c, 0] else slope1)
        first = second = mixed = lanes(0.0)
        for e in range(unit.location_entries):
            a, b = unit.entries[e, 0], unit.entries[e, 1]
            product, members = weighted[a] * weighted[b], columns[a, 0] + columns[b, 0]
            if direction == FORWARD:
                unit.H_exact[e] += product * (across if members == 1 else same)
            elif members == 0:
                first += product * unit.H_exact_bar[e]
            elif members == 1:
                mixed += product * unit.H_exact_bar[e]
            else:
                second += product * unit.H_exact_bar[e]
        if direction != FORWARD:
            predictor_backward(rows, t, rows.sigma, -2 * same * first - across * mixed)
            predictor_backward(rows, t, rows.sigma + 1, -2 * same * second - across * mixed)
            by_rho = (first + second) * -2 * across + mixed * (1 - 2 * same)
            predictor_backward(rows, t, rows.rho, both * by_rho)
    if direction != FORWARD:
        add_sources_backward(rows, unit.coef[batch], unit.c_bar, 0, len(rows.sources))
    return 0.0
