"""Each occasion's slopes and scales in continuous time, before the response is filled.

The arithmetic is that of probability/drift.py, which engines/nuts/timed_layout.py records as a list of
operations. This file runs such a list, and runs it backwards for the gradient.
"""

import math

from dyadmelsm.kernels import unseen
from dyadmelsm.kernels.compiling import entry, inlined, kernel
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, polynomial
from dyadmelsm.kernels.rows import SIGNATURE
from dyadmelsm.kernels.terms import COEFFICIENT, COLUMN, COUNT, LAG, SERIES

# Operations on two lines; on one; and those that read a constant, a known column, a slot, or the
# slope that a slot's terms have in their first deviation.
MULTIPLY, ADD, SUBTRACT, DIVIDE, MAXIMUM, GREATER = range(6)
EXP, LOG, SQRT, SIN, COS, ARCTAN = range(6, 12)
CONSTANT, KNOWN, SLOT, SLOPE = range(12, 16)

_ROUNDER = 1.5 * 2.0**52
_sin_series = polynomial((-1) ** n / math.factorial(2 * n + 1) for n in range(14))
_arctan_series = polynomial((-1) ** n / (2 * n + 1) for n in range(11))


@inlined
def _sin(x: Lanes) -> Lanes:
    x -= ((x * (0.5 / math.pi) + _ROUNDER) - _ROUNDER) * (2 * math.pi)
    return x * _sin_series(x * x)


@inlined
def _arctan(x: Lanes) -> Lanes:
    """Halves the angle three times."""
    for _ in range(3):
        x /= 1 + math.sqrt(1 + x * x)
    return 8 * x * _arctan_series(x * x)


@kernel
def _moderators(model: ModelRecord, t: int, step: int, line: int, without: int) -> Lanes:
    """A term's column times its deviations after the first, but for one."""
    p = model.process[0]
    term = p.terms[line]
    value = model.rows.x[t, term[COLUMN]] if term[COLUMN] >= 0 else lanes(1.0)
    for factor in range(1, term[COUNT]):
        if factor != without:
            value *= p.deviation[step - term[LAG + 2 * factor], term[SERIES + 2 * factor]]
    return value


@kernel
def _read(model: ModelRecord, kind: int, place: int, t: int, step: int) -> Lanes:
    rows, p = model.rows, model.process[0]
    if kind == CONSTANT:
        return lanes(p.timed[0].constants[place])
    if kind == KNOWN:
        return p.timed[0].known[t, place]
    if kind == SLOT:
        return unseen.slot_value(rows, p, p.outcomes[p.first_response], t, step, place)
    slope = lanes(0.0)
    for line in range(p.term_starts[place], p.term_starts[place + 1]):
        slope += rows.coef[p.terms[line, COEFFICIENT]] * _moderators(model, t, step, line, 0)
    return slope


@kernel
def _read_backward(
    model: ModelRecord, kind: int, place: int, t: int, step: int, flow: Lanes
) -> None:
    rows, p = model.rows, model.process[0]
    if kind == SLOT:
        unseen.slot_backward(rows, p, p.outcomes[p.first_response], t, step, place, flow)
        return
    for line in range(p.term_starts[place], p.term_starts[place + 1]):
        term = p.terms[line]
        rows.coef_bar[term[COEFFICIENT]] += flow * _moderators(model, t, step, line, 0)
        for factor in range(1, term[COUNT]):
            rest = flow * rows.coef[term[COEFFICIENT]] * _moderators(model, t, step, line, factor)
            p.deviation_bar[step - term[LAG + 2 * factor], term[SERIES + 2 * factor]] += rest


@kernel
def _run(model: ModelRecord, begin: int, end: int, t: int, step: int) -> None:
    timed = model.process[0].timed[0]
    lines, value = timed.lines, timed.value
    for i in range(begin, end):
        kind, a, b = lines[i, 0], lines[i, 1], lines[i, 2]
        if kind == MULTIPLY:
            value[i] = value[a] * value[b]
        elif kind == ADD:
            value[i] = value[a] + value[b]
        elif kind == SUBTRACT:
            value[i] = value[a] - value[b]
        elif kind == DIVIDE:
            value[i] = value[a] / value[b]
        elif kind == MAXIMUM:
            value[i] = if_less(value[a], value[b], value[b], value[a])
        elif kind == GREATER:
            value[i] = if_less(value[b], value[a], 1.0, 0.0)
        elif kind == EXP:
            value[i] = exp(value[a])
        elif kind == LOG:
            value[i] = log(value[a])
        elif kind == SQRT:
            value[i] = math.sqrt(value[a])
        elif kind <= COS:
            value[i] = _sin(value[a] + (kind - SIN) * (math.pi / 2))
        elif kind == ARCTAN:
            value[i] = _arctan(value[a])
        else:
            value[i] = _read(model, kind, a, t, step)


@kernel
def _run_backward(model: ModelRecord, begin: int, end: int, t: int, step: int) -> None:
    """Leaves these lines' gradients at 0."""
    timed = model.process[0].timed[0]
    lines, value, bar = timed.lines, timed.value, timed.value_bar
    for i in range(end - 1, begin - 1, -1):
        kind, a, b, flow = lines[i, 0], lines[i, 1], lines[i, 2], bar[i]
        bar[i] = lanes(0.0)
        if kind == MULTIPLY:
            bar[a] += flow * value[b]
            bar[b] += flow * value[a]
        elif kind == ADD:
            bar[a] += flow
            bar[b] += flow
        elif kind == SUBTRACT:
            bar[a] += flow
            bar[b] -= flow
        elif kind == DIVIDE:
            flow /= value[b]
            bar[a] += flow
            bar[b] -= flow * value[i]
        elif kind == MAXIMUM:
            bar[a] += if_less(value[a], value[b], 0.0, flow)
            bar[b] += if_less(value[a], value[b], flow, 0.0)
        elif kind == EXP:
            bar[a] += flow * value[i]
        elif kind == LOG:
            bar[a] += flow / value[a]
        elif kind == SQRT:
            bar[a] += 0.5 * flow / value[i]
        elif SIN <= kind <= COS:
            bar[a] += flow * _sin(value[a] + (kind - SIN + 1) * (math.pi / 2))
        elif kind == ARCTAN:
            bar[a] += flow / (1 + value[a] * value[a])
        elif kind >= SLOT:
            _read_backward(model, kind, a, t, step, flow)


@entry(SIGNATURE)
def set_steps(model: ModelRecord, batch: int) -> float:
    p, first = model.process[0], model.rows.starts[batch]
    timed, outcome = p.timed[0], p.outcomes[p.first_response]
    _run(model, 0, timed.n_steady, first + p.lead, p.lead)
    for step in range(p.lead, model.rows.starts[batch + 1] - first):
        _run(model, timed.n_steady, len(timed.lines), first + step, step)
        for j in range(len(timed.results)):
            outcome.timed[step, j] = timed.value[timed.results[j]]
    return 0.0


@entry(SIGNATURE)
def steps_backward(model: ModelRecord, batch: int) -> float:
    """Each occasion's lines are run again, so that only one occasion's values need a place."""
    p, first = model.process[0], model.rows.starts[batch]
    timed, outcome = p.timed[0], p.outcomes[p.first_response]
    for step in range(p.lead, model.rows.starts[batch + 1] - first):
        _run(model, timed.n_steady, len(timed.lines), first + step, step)
        for j in range(unseen.PUSHED):
            timed.value_bar[timed.results[j]] += outcome.timed_bar[step, j]
        _run_backward(model, timed.n_steady, len(timed.lines), first + step, step)
    _run_backward(model, 0, timed.n_steady, first + p.lead, p.lead)
    return 0.0
