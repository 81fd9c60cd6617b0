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
def known_terms(rows: RowsRecord, t: int, slot: int) -> Lanes:
    value = rows.coef[slot]
    for j in range(rows.slot_starts[slot], rows.slot_starts[slot + 1]):
        value += rows.coef[rows.n_slots + j] * rows.x[t, j]
    return value


@inlined
def known_terms_backward(rows: RowsRecord, t: int, slot: int, flow: Lanes) -> None:
    rows.coef_bar[slot] += flow
    for j in range(rows.slot_starts[slot], rows.slot_starts[slot + 1]):
        rows.coef_bar[rows.n_slots + j] += flow * rows.x[t, j]


@inlined
def predictor(rows: RowsRecord, t: int, slot: int) -> Lanes:
    value = known_terms(rows, t, slot)
    if rows.has_offsets:
        value += rows.offsets[t, slot]
    if rows.has_latent_terms:
        value += rows.latent_terms[t - rows.first[0], slot]
    return value


@inlined
def predictor_backward(rows: RowsRecord, t: int, slot: int, flow: Lanes) -> None:
    known_terms_backward(rows, t, slot, flow)
    if rows.has_offsets:
        rows.offsets_bar[t, slot] += flow
    if rows.has_latent_terms:
        rows.latent_terms_bar[t - rows.first[0], slot] = flow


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


@inlined
def _source_product(rows: RowsRecord, line: int, without: int) -> Lanes:
    """A line's weight times its factors, but for the one at a position."""
    source, value = rows.sources[line], lanes(rows.source_weights[line])
    for f in range(2, len(source)):
        if source[f] >= 0 and f != without:
            value *= rows.coef[source[f]]
    return value


@kernel
def add_sources(rows: RowsRecord, coef: Lanes1, first: int, end: int) -> None:
    for line in range(first, end):
        target, column = rows.sources[line, 0], rows.sources[line, 1]
        rows.coef[target] += coef[column] * _source_product(rows, line, -1)


@kernel
def add_sources_backward(
    rows: RowsRecord, coef: Lanes1, coef_bar: Lanes1, first: int, end: int
) -> None:
    for line in range(end - 1, first - 1, -1):
        source = rows.sources[line]
        flow = rows.coef_bar[source[0]]
        coef_bar[source[1]] += flow * _source_product(rows, line, -1)
        for f in range(2, len(source)):
            if source[f] >= 0:
                rows.coef_bar[source[f]] += flow * coef[source[1]] * _source_product(rows, line, f)


@inlined
def clear_coefficients(rows: RowsRecord) -> None:
    for j in range(len(rows.coef)):
        rows.coef[j] = rows.coef_bar[j] = lanes(0.0)


@kernel
def batch_likelihood(model: ModelRecord, batch: int) -> float:
    """From the unit's `coef` to its `coef_bar`."""
    rows, unit = model.rows, model.groupings[0]
    clear_coefficients(rows)
    clear_all(unit.coef_bar[batch])
    if len(rows.modulated):
        _modulate(model, batch)
    if model.likelihood:
        result = call(model.likelihood, (model, batch))
    else:
        add_sources(rows, unit.coef[batch], 0, len(rows.sources))
        result = call(rows.density, (model, batch))
        add_sources_backward(rows, unit.coef[batch], unit.coef_bar[batch], 0, len(rows.sources))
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
