"""The log density at a point of the sampler, and the C functions that expose it.

A point holds the hyperparameters, then the noise of each grouping from the last to the unit.
"""

import math
from typing import Any

from numba import types

from dyadmelsm.kernels.compiling import entry, kernel
from dyadmelsm.kernels.correlation import invert, invert_backward
from dyadmelsm.kernels.fields import Grouping, Model
from dyadmelsm.kernels.hyper import constrain, constrain_backward
from dyadmelsm.kernels.likelihood import batch_likelihood, t_constant
from dyadmelsm.kernels.records import Floats1, call, flat
from dyadmelsm.kernels.standardise import standardise, standardise_backward
from dyadmelsm.kernels.triangular import clear_all

# What `evaluate` writes: the gradient; theta and the effects; the unit's `coef_bar` from its `coef`.
GRADIENT, VALUES, LIKELIHOOD = range(3)

_POINTER = types.CPointer(types.float64)


@kernel
def _transfer(g: Grouping, part: int, target: Floats1) -> None:
    effects = flat(g.effects)
    for n in range(g.transfer_ends[part], g.transfer_ends[part + 1]):
        target[g.transfers[n, 1]] += g.transfer_weights[n] * effects[g.transfers[n, 0]]


@kernel
def _transfer_backward(g: Grouping, part: int, target_bar: Floats1) -> None:
    effects_bar = flat(g.coef_bar)
    for n in range(g.transfer_ends[part], g.transfer_ends[part + 1]):
        effects_bar[g.transfers[n, 0]] += g.transfer_weights[n] * target_bar[g.transfers[n, 1]]


@entry(types.float64(Model.kind, _POINTER, _POINTER, types.int64))
def evaluate(model: Model, x: Any, out: Any, mode: int) -> float:
    h, rows, groupings, unit = model.hyper, model.rows, model.groupings, model.groupings[0]
    result = 0.0
    if mode == LIKELIHOOD:
        for batch in range(len(unit.noise)):
            result += batch_likelihood(model, batch)
        return result

    result = constrain(h, x)
    whitened, at = len(h.whitening), len(h.theta)
    if len(groupings) > 1:
        clear_all(unit.extra)
        clear_all(unit.shift)
        clear_all(rows.offsets)
        clear_all(rows.offsets_bar)
    for number in range(len(groupings) - 1, -1, -1):
        g = groupings[number]
        noise, point = flat(g.noise), flat(h.point)
        for i in range(len(g.place)):
            noise[g.place[i]] = point[at + i] if at + i < whitened else x[at + i]
        at += len(g.place)
        result += invert(g, h)
        for batch in range(len(g.noise)):
            result += standardise(model, g, batch, mode == GRADIENT)
            if number == 0 and mode == GRADIENT:
                result += batch_likelihood(model, batch)
                standardise_backward(model, g, batch)
        for part in range(3 * (number > 0)):
            _transfer(g, part, flat((unit.extra, unit.shift, rows.offsets)[part]))
    if mode == GRADIENT and rows.nu >= 0:
        result += t_constant(model)

    for number in range(len(groupings)):
        g = groupings[number]
        at -= len(g.place)
        if mode == VALUES:
            effects = flat(g.effects)
            for i in range(len(g.place)):
                out[at + i] = effects[g.place[i]]
            continue
        if number > 0:
            clear_all(g.coef_bar)
            for part in range(3):
                targets = (unit.extra_bar, unit.shift_bar, rows.offsets_bar)
                _transfer_backward(g, part, flat(targets[part]))
            for batch in range(len(g.noise)):
                standardise(model, g, batch, mode == GRADIENT)
                standardise_backward(model, g, batch)
        invert_backward(g, h)
        noise_bar, point_bar = flat(g.noise_bar), flat(h.point_bar)
        for i in range(len(g.place)):
            out[at + i] = noise_bar[g.place[i]]
            if at + i < whitened:
                point_bar[at + i] = out[at + i]

    if mode == VALUES:
        for j in range(at):
            out[j] = h.theta[j]
    else:
        constrain_backward(h, out)
    return result


@entry(types.int64(types.int64, _POINTER, _POINTER, _POINTER, Model.kind))
def nutpie_density(size: int, x: Any, gradient: Any, density: Any, model: Model) -> int:
    """A positive code tells nutpie to reject the point and go on."""
    density[0] = call(model.evaluate, (model, x, gradient, GRADIENT))
    broken = 0
    for i in range(size):
        broken |= not abs(gradient[i]) < math.inf
    return 4 if not math.isfinite(density[0]) else 3 * broken


@entry(types.int64(types.int64, types.int64, _POINTER, _POINTER, Model.kind))
def nutpie_values(size: int, out_size: int, x: Any, out: Any, model: Model) -> int:
    call(model.evaluate, (model, x, out, VALUES))
    return 0
