"""Runs a list of operations on a couple's parameters, and runs it backwards for the gradient.

engines/nuts/recording.py makes the list from the arithmetic that NumPy and PyTensor run too.
"""

import math

from dyadmelsm.kernels import unseen
from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.fields import ModelRecord, TapeRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, polynomial, total
from dyadmelsm.kernels.rows import known_terms, known_terms_backward
from dyadmelsm.kernels.terms import COEFFICIENT, COLUMN, COUNT, LAG, SERIES

# A sum of products; operations on two lines; and on one.
SUM, DIVIDE, MAXIMUM, GREATER, EXP, LOG, SQRT, SIN, COS, ARCTAN = range(10)
# These read a constant, a known column, a parameter, a slot, a slot at the couple's start, or the
# slope that a slot's terms have in their first deviation.
CONSTANT, KNOWN, THETA, SLOT, AT_START, SLOPE = range(10, 16)

_ROUNDER = 1.5 * 2.0**52
_sin_series = polynomial((-1) ** n / math.factorial(2 * n + 1) for n in range(14))
_arctan_series = polynomial((-1) ** n / (2 * n + 1) for n in range(11))


@inlined
def sin(x: Lanes) -> Lanes:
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
def _read(model: ModelRecord, tape: TapeRecord, kind: int, place: int, t: int, step: int) -> Lanes:
    rows, p = model.rows, model.process[0]
    if kind == CONSTANT:
        return lanes(tape.weights[place])
    if kind == KNOWN:
        return tape.known[t, place]
    if kind == THETA:
        return lanes(model.hyper.theta[place])
    if kind == AT_START:
        return known_terms(rows, t - step, place)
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
    if kind == THETA:
        model.hyper.theta_bar[place] += total(flow)
        return
    if kind == AT_START:
        known_terms_backward(rows, t - step, place, flow)
        return
    if kind == SLOT:
        unseen.slot_backward(rows, p, p.outcomes[p.first_response], t, step, place, flow)
        return
    for line in range(p.term_starts[place], p.term_starts[place + 1]):
        term = p.terms[line]
        rows.coef_bar[term[COEFFICIENT]] += flow * _moderators(model, t, step, line, 0)
        for factor in range(1, term[COUNT]):
            rest = flow * rows.coef[term[COEFFICIENT]] * _moderators(model, t, step, line, factor)
            p.deviation_bar[step - term[LAG + 2 * factor], term[SERIES + 2 * factor]] += rest


@inlined
def _sum(tape: TapeRecord, first: int, end: int) -> Lanes:
    result = lanes(0.0)
    for k in range(first, end):
        a, b = tape.factors[k, 0], tape.factors[k, 1]
        if b < 0:
            result += tape.weights[k] * tape.value[a]
        else:
            result += tape.weights[k] * tape.value[a] * tape.value[b]
    return result


@inlined
def _sum_backward(tape: TapeRecord, first: int, end: int, flow: Lanes) -> None:
    for k in range(first, end):
        a, b, own = tape.factors[k, 0], tape.factors[k, 1], tape.weights[k] * flow
        if b < 0:
            tape.value_bar[a] += own
        else:
            tape.value_bar[a] += own * tape.value[b]
            tape.value_bar[b] += own * tape.value[a]


@kernel
def run(model: ModelRecord, tape: TapeRecord, begin: int, end: int, t: int, step: int) -> None:
    lines, value = tape.lines, tape.value
    for i in range(begin, end):
        kind, a, b = lines[i, 0], lines[i, 1], lines[i, 2]
        if kind == SUM:
            value[i] = _sum(tape, a, b)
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
            value[i] = sin(value[a] + (kind - SIN) * (math.pi / 2))
        elif kind == ARCTAN:
            value[i] = _arctan(value[a])
        else:
            value[i] = _read(model, tape, kind, a, t, step)


@kernel
def run_backward(
    model: ModelRecord, tape: TapeRecord, begin: int, end: int, t: int, step: int
) -> None:
    """Leaves these lines' gradients at 0."""
    lines, value, bar = tape.lines, tape.value, tape.value_bar
    for i in range(end - 1, begin - 1, -1):
        kind, a, b, flow = lines[i, 0], lines[i, 1], lines[i, 2], bar[i]
        bar[i] = lanes(0.0)
        if kind == SUM:
            _sum_backward(tape, a, b, flow)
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
            bar[a] += flow * sin(value[a] + (kind - SIN + 1) * (math.pi / 2))
        elif kind == ARCTAN:
            bar[a] += flow / (1 + value[a] * value[a])
        elif kind >= THETA:
            _read_backward(model, kind, a, t, step, flow)
