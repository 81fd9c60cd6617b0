"""Between a couple's coefficients and the linear predictors of its rows.

A family's kernel takes the model and a batch. It reads each slot with `predictor`, hands that slot's
gradient to `predictor_backward`, and returns `finished` of the log likelihood without its constants.
A part's slots are `rows.mu + member`, and so on. `counts.py` is the file to imitate.
"""

import math

from numba import types

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.fields import ModelRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, total
from dyadmelsm.kernels.records import Lanes1, call
from dyadmelsm.kernels.triangular import clear_all

SIGNATURE = types.float64(ModelRecord.kind, types.int64)


@inlined
def predictor(rows: RowsRecord, t: int, slot: int) -> Lanes:
    value = rows.coef[slot]
    for j in range(rows.slot_starts[slot], rows.slot_starts[slot + 1]):
        value += rows.coef[rows.n_slots + j] * rows.x[t, j]
    if rows.has_offsets:
        value += rows.offsets[t, slot]
    return value


@inlined
def predictor_backward(rows: RowsRecord, t: int, slot: int, flow: Lanes) -> None:
    rows.coef_bar[slot] += flow
    for j in range(rows.slot_starts[slot], rows.slot_starts[slot + 1]):
        rows.coef_bar[rows.n_slots + j] += flow * rows.x[t, j]
    if rows.has_offsets:
        rows.offsets_bar[t, slot] += flow


@inlined
def rho_varies(rows: RowsRecord) -> bool:
    """Whether rho can change from one occasion of a couple to the next."""
    return rows.has_offsets != 0 or rows.slot_starts[rows.rho] < rows.slot_starts[rows.rho + 1]


@inlined
def answer(rows: RowsRecord, t: int, member: int) -> tuple[Lanes, Lanes]:
    """1 where the member answered; and the answer, or 0."""
    y = rows.y[t, member]
    return if_less(y, math.inf, 1.0, 0.0), if_less(y, math.inf, y, 0.0)


@inlined
def finished(rows: RowsRecord, log_likelihood: Lanes) -> float:
    rows.log_likelihood[0] = log_likelihood
    return total(log_likelihood)


@kernel
def _modulate(model: ModelRecord, batch: int) -> None:
    rows, table = model.rows, model.rows.modulations
    for t in range(rows.starts[batch], rows.starts[batch + 1]):
        x = rows.x[t]
        for m in range(len(rows.modulated)):
            x[rows.modulated[m]] = lanes(0.0)
        for m in range(len(table)):
            x[table[m, 0]] += model.hyper.theta[table[m, 2]] * rows.modulators[t, m]
        for m in range(len(rows.modulated)):
            x[rows.modulated[m]] = rows.unmodulated[t, m] * exp(x[rows.modulated[m]])
        for m in range(len(table)):
            x[table[m, 1]] = x[table[m, 0]] * rows.modulators[t, m]


@kernel
def load_coefficients(rows: RowsRecord, coef: Lanes1) -> None:
    # A latent term, slope * (reference - mean), has a second column worth -slope * mean.
    for j in range(len(rows.coef)):
        source, mean = rows.sources[j, 0], rows.sources[j, 1]
        value = coef[source] if source >= 0 else lanes(0.0)
        rows.coef[j] = -value * coef[mean] if mean >= 0 else value
        rows.coef_bar[j] = lanes(0.0)


@kernel
def add_gradient(rows: RowsRecord, coef: Lanes1, coef_bar: Lanes1) -> None:
    for j in range(len(rows.coef)):
        source, mean = rows.sources[j, 0], rows.sources[j, 1]
        if mean >= 0:
            coef_bar[source] -= rows.coef_bar[j] * coef[mean]
            coef_bar[mean] -= rows.coef_bar[j] * coef[source]
        elif source >= 0:
            coef_bar[source] += rows.coef_bar[j]


@kernel
def batch_likelihood(model: ModelRecord, batch: int) -> float:
    """From the unit's `coef` to its `coef_bar`."""
    rows, unit = model.rows, model.groupings[0]
    load_coefficients(rows, unit.coef[batch])
    if len(rows.modulated):
        _modulate(model, batch)
    result = call(rows.density, (model, batch))
    clear_all(unit.coef_bar[batch])
    add_gradient(rows, unit.coef[batch], unit.coef_bar[batch])
    for m in range(len(rows.modulations)):
        column, helper = (
            rows.n_slots + rows.modulations[m, 0],
            rows.n_slots + rows.modulations[m, 1],
        )
        flow = total(rows.coef[column] * rows.coef_bar[helper])
        model.hyper.theta_bar[rows.modulations[m, 2]] += flow
    return result


@kernel
def digamma(x: float) -> float:
    result = 0.0
    while x < 20:
        result -= 1 / x
        x += 1
    y = 1 / (x * x)
    return result + math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)))


@kernel
def normalising_terms(model: ModelRecord) -> float:
    """The part of the t and negative binomial densities that only their shape changes."""
    rows, h, result = model.rows, model.hyper, 0.0
    for n in range(len(rows.gamma_parameters)):
        place, term = rows.gamma_parameters[n], rows.gamma_terms[n]
        times, a, add, power = term[0], term[1] * math.exp(h.theta[place]), term[2], term[3]
        result += times * (math.lgamma(a + add) - math.lgamma(a) - power * math.log(a))
        h.theta_bar[place] += times * (a * (digamma(a + add) - digamma(a)) - power)
    return result
