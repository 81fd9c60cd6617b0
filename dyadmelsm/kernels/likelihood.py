"""Between a couple's coefficients and its rows: latent means, and SDs that change by occasion."""

import math

from dyadmelsm.kernels.compiling import kernel
from dyadmelsm.kernels.fields import N_SLOTS, Model, Rows
from dyadmelsm.kernels.lanes import exp, lanes, total
from dyadmelsm.kernels.records import Lanes1, call
from dyadmelsm.kernels.triangular import clear_all


@kernel
def _modulate(model: Model, batch: int) -> None:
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
def load_coefficients(rows: Rows, coef: Lanes1) -> None:
    # A latent term, slope * (reference - mean), has a second column worth -slope * mean.
    for j in range(len(rows.coef)):
        source, mean = rows.sources[j, 0], rows.sources[j, 1]
        value = coef[source] if source >= 0 else lanes(0.0)
        rows.coef[j] = -value * coef[mean] if mean >= 0 else value
        rows.coef_bar[j] = lanes(0.0)


@kernel
def add_gradient(rows: Rows, coef: Lanes1, coef_bar: Lanes1) -> None:
    for j in range(len(rows.coef)):
        source, mean = rows.sources[j, 0], rows.sources[j, 1]
        if mean >= 0:
            coef_bar[source] -= rows.coef_bar[j] * coef[mean]
            coef_bar[mean] -= rows.coef_bar[j] * coef[source]
        elif source >= 0:
            coef_bar[source] += rows.coef_bar[j]


@kernel
def batch_likelihood(model: Model, batch: int) -> float:
    """From the unit's `coef` to its `coef_bar`."""
    rows, unit = model.rows, model.groupings[0]
    load_coefficients(rows, unit.coef[batch])
    if len(rows.modulated):
        _modulate(model, batch)
    result = call(rows.density, (model, batch))
    clear_all(unit.coef_bar[batch])
    add_gradient(rows, unit.coef[batch], unit.coef_bar[batch])
    for m in range(len(rows.modulations)):
        column, helper = N_SLOTS + rows.modulations[m, 0], N_SLOTS + rows.modulations[m, 1]
        flow = total(rows.coef[column] * rows.coef_bar[helper])
        model.hyper.theta_bar[rows.modulations[m, 2]] += flow
    return result


@kernel
def _digamma(x: float) -> float:
    result = 0.0
    while x < 20:
        result -= 1 / x
        x += 1
    y = 1 / (x * x)
    return result + math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)))


@kernel
def normalising_terms(model: Model) -> float:
    """The part of the t and negative binomial densities that only their shape changes."""
    rows, h, result = model.rows, model.hyper, 0.0
    for n in range(len(rows.gamma_parameters)):
        place, term = rows.gamma_parameters[n], rows.gamma_terms[n]
        times, a, add, power = term[0], term[1] * math.exp(h.theta[place]), term[2], term[3]
        result += times * (math.lgamma(a + add) - math.lgamma(a) - power * math.log(a))
        h.theta_bar[place] += times * (a * (_digamma(a + add) - _digamma(a)) - power)
    return result
