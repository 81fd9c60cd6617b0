"""The log density at a point of the sampler, and the C functions that expose it.

A point holds the hyperparameters, then the noise of each grouping from the last to the unit, and then
that of the sampled cells.
"""

import math
from typing import Any

from numba import types

from dyadmelsm.kernels.compiling import entry, kernel
from dyadmelsm.kernels.correlation import invert, invert_backward, matrix_priors
from dyadmelsm.kernels.fields import GroupingRecord, ModelRecord, Trace
from dyadmelsm.kernels.hyper import constrain, constrain_backward
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import call, flat
from dyadmelsm.kernels.rows import batch_likelihood, normalising_terms
from dyadmelsm.kernels.standardise import standardise, standardise_backward
from dyadmelsm.kernels.triangular import clear_all

# What `evaluate` writes: the gradient; theta and the effects; the unit's `coef_bar` from its `coef`;
# the same as VALUES, and the model's `deviation`.
GRADIENT, VALUES, LIKELIHOOD, ALL_VALUES = range(4)

_POINTER = types.CPointer(types.float64)


@kernel
def _clear_transfers(model: ModelRecord) -> None:
    if len(model.groupings) > 1:
        unit, rows = model.groupings[0], model.rows
        for target in (unit.extra, unit.shift, rows.offsets, rows.offsets_bar):
            clear_all(target)


@kernel
def _transfer(model: ModelRecord, g: GroupingRecord) -> None:
    unit, effects = model.groupings[0], flat(g.u)
    for part in range(3):
        target = flat((unit.extra, unit.shift, model.rows.offsets)[part])
        for n in range(g.transfer_ends[part], g.transfer_ends[part + 1]):
            target[g.transfers[n, 1]] += g.transfer_weights[n] * effects[g.transfers[n, 0]]


@kernel
def _transfer_backward(model: ModelRecord, g: GroupingRecord) -> None:
    unit, effects_bar = model.groupings[0], flat(g.coef_bar)
    clear_all(g.coef_bar)
    for part in range(3):
        target_bar = flat((unit.extra_bar, unit.shift_bar, model.rows.offsets_bar)[part])
        for n in range(g.transfer_ends[part], g.transfer_ends[part + 1]):
            effects_bar[g.transfers[n, 0]] += g.transfer_weights[n] * target_bar[g.transfers[n, 1]]


@entry(types.float64(ModelRecord.kind, _POINTER, _POINTER, types.int64))
def evaluate(model: ModelRecord, x: Any, out: Any, mode: int) -> float:
    h, groupings, unit = model.hyper, model.groupings, model.groupings[0]
    result = 0.0
    if len(model.process):
        model.process[0].wants_cells[0] = 1 if mode == ALL_VALUES else 0
    if mode == LIKELIHOOD:
        for batch in range(len(unit.epsilon)):
            result += batch_likelihood(model, batch)
        return result

    result = constrain(h, x)
    whitened, at = len(h.whitening), len(h.theta)
    cells_at = at
    for number in range(len(groupings)):
        cells_at += len(groupings[number].place)
    for i in range(len(model.epsilon)):
        model.epsilon[i] = x[cells_at + i]
    _clear_transfers(model)
    for number in range(len(groupings) - 1, -1, -1):
        g = groupings[number]
        noise, point = flat(g.epsilon), flat(h.point)
        for i in range(len(g.place)):
            noise[g.place[i]] = point[at + i] if at + i < whitened else x[at + i]
        at += len(g.place)
        result += invert(g, h) + matrix_priors(g)
        for batch in range(len(g.epsilon)):
            result += standardise(model, g, batch, mode == GRADIENT)
            if number == 0 and mode == GRADIENT:
                result += batch_likelihood(model, batch)
                standardise_backward(model, g, batch)
            elif number == 0 and mode == ALL_VALUES:
                batch_likelihood(model, batch)
        if number > 0:
            _transfer(model, g)
    if mode == GRADIENT:
        result += normalising_terms(model)
        for i in range(len(model.epsilon)):
            out[cells_at + i] = model.epsilon_bar[i]

    for number in range(len(groupings)):
        g = groupings[number]
        at -= len(g.place)
        if mode != GRADIENT:
            effects = flat(g.u)
            for i in range(len(g.place)):
                out[at + i] = effects[g.place[i]]
            continue
        if number > 0:
            _transfer_backward(model, g)
            for batch in range(len(g.epsilon)):
                standardise(model, g, batch, mode == GRADIENT)
                standardise_backward(model, g, batch)
        invert_backward(g, h)
        noise_bar, point_bar = flat(g.epsilon_bar), flat(h.point_bar)
        for i in range(len(g.place)):
            out[at + i] = noise_bar[g.place[i]]
            if at + i < whitened:
                point_bar[at + i] = out[at + i]

    if mode != GRADIENT:
        for j in range(at):
            out[j] = h.theta[j]
    else:
        constrain_backward(h, out)
    return result


@entry(types.float64(ModelRecord.kind, _POINTER))
def by_couple(model: ModelRecord, x: Any) -> float:
    """Adds each couple's likelihood to its `log_density`, and returns what all couples add to that.

    Here x holds theta and the other groupings' effects as they are, and then the unit's noise.
    """
    h, rows, groupings, unit = model.hyper, model.rows, model.groupings, model.groupings[0]
    at = len(h.theta)
    for j in range(at):
        h.theta[j] = x[j]
    _clear_transfers(model)
    for number in range(len(groupings) - 1, -1, -1):
        g = groupings[number]
        target = flat(g.u if number else g.epsilon)
        for i in range(len(g.place)):
            target[g.place[i]] = x[at + i]
        at += len(g.place)
        if number:
            _transfer(model, g)
    common = invert(unit, h) / (WIDTH * len(unit.epsilon))
    for batch in range(len(unit.epsilon)):
        standardise(model, unit, batch, True)
        batch_likelihood(model, batch)
        unit.log_density[batch] += rows.log_likelihood[0]
    return common


@entry(types.int64(types.int64, _POINTER, _POINTER, _POINTER, ModelRecord.kind))
def nutpie_density(size: int, x: Any, gradient: Any, density: Any, model: ModelRecord) -> int:
    """A positive code tells nutpie to reject the point and go on."""
    density[0] = call(model.evaluate, (model, x, gradient, GRADIENT))
    broken = 0
    for i in range(size):
        broken |= not abs(gradient[i]) < math.inf
    return 4 if not math.isfinite(density[0]) else 3 * broken


@entry(types.int64(types.int64, types.int64, _POINTER, _POINTER, Trace.kind))
def nutpie_draw(size: int, out_size: int, x: Any, out: Any, trace: Trace) -> int:
    """Keeps the draw, and gives nutpie only its number: its own store would copy all of it twice."""
    model, row = trace.model, trace.row[0]
    if 0 <= row < len(trace.draws):
        with_cells = len(model.deviation) > 0 and row % trace.stride == 0
        call(model.evaluate, (model, x, trace.draws[row], ALL_VALUES if with_cells else VALUES))
        for i in range(len(model.deviation) if with_cells else 0):
            trace.deviations[row // trace.stride, i] = model.deviation[i]
    out[0] = row
    trace.row[0] = row + 1
    return 0
