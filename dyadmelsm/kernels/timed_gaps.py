"""The slopes F over one gap, and the covariance Q of what is new, from the tape's results.

For one outcome this is `step` of probability/drift.py, and for several the weighted sums of
probability/system_drift.py. The gradient of Q is symmetric, and halved off the diagonal.
"""

import math

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.fields import TimedRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, total
from dyadmelsm.kernels.records import Ints1, Lanes1, Lanes2
from dyadmelsm.kernels.tape import sin
from dyadmelsm.kernels.triangular import clear_all

GAP, DUE = range(2)  # the tape's known columns
SLOW, FAST, TURN, LEAN, UPPER, LOWER, FIRST, BETWEEN, SECOND = range(9)  # the lines of `pair`
MODES = 4
_SLOPE_TERMS, _NOISE_TERMS, _DOUBLINGS = range(3)


@inlined
def _times_stationary(timed: TimedRecord, F: Lanes2) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    value, line = timed.tape.value, timed.pair
    p, r, q = value[line[FIRST]], value[line[BETWEEN]], value[line[SECOND]]
    a, b, c, d = F[0, 0], F[0, 1], F[1, 0], F[1, 1]
    return a * p + b * r, a * r + b * q, c * p + d * r, c * r + d * q


@inlined
def pair_step(timed: TimedRecord, t: int, step: int) -> None:
    value, line, gap = timed.tape.value, timed.pair, timed.tape.known[t, GAP]
    slow, fast = exp(value[line[SLOW]] * gap), exp(value[line[FAST]] * gap)
    cosine, sine = lanes(1.0), lanes(0.0)
    if total(value[line[TURN]]) != 0:
        angle = value[line[TURN]] * gap
        cosine, sine = sin(angle + math.pi / 2), sin(angle)
    modes, F, Q = timed.modes[step], timed.slopes[step], timed.root[step]
    modes[0], modes[1], modes[2], modes[3] = slow, fast, cosine, sine
    u, v = 0.5 * (slow + fast) * cosine, 0.5 * (slow - fast) + slow * sine
    F[0, 0], F[0, 1] = u + v * value[line[LEAN]], v * value[line[UPPER]]
    F[1, 0], F[1, 1] = v * value[line[LOWER]], u - v * value[line[LEAN]]
    a, b, c, d = _times_stationary(timed, F)
    Q[0, 0] = value[line[FIRST]] - a * F[0, 0] - b * F[0, 1]
    Q[1, 0] = value[line[BETWEEN]] - a * F[1, 0] - b * F[1, 1]
    Q[1, 1] = value[line[SECOND]] - c * F[1, 0] - d * F[1, 1]


@inlined
def pair_step_backward(timed: TimedRecord, t: int, step: int) -> None:
    value, bar, line = timed.tape.value, timed.tape.value_bar, timed.pair
    F, F_bar, modes = timed.slopes[step], timed.slopes_bar, timed.modes[step]
    p, r, q = timed.new_bar[0, 0], timed.new_bar[1, 0], timed.new_bar[1, 1]
    a, b, c, d = F[0, 0], F[0, 1], F[1, 0], F[1, 1]
    left, right = a * p + c * r, a * r + c * q
    bar[line[FIRST]] += p - left * a - right * c
    bar[line[BETWEEN]] += 2 * (r - left * b - right * d)
    bar[line[SECOND]] += q - (b * p + d * r) * b - (b * r + d * q) * d
    a, b, c, d = _times_stationary(timed, F)
    a_bar, b_bar = F_bar[0, 0] - 2 * (p * a + r * c), F_bar[0, 1] - 2 * (p * b + r * d)
    c_bar, d_bar = F_bar[1, 0] - 2 * (r * a + q * c), F_bar[1, 1] - 2 * (r * b + q * d)

    slow, fast, cosine, sine, gap = modes[0], modes[1], modes[2], modes[3], timed.tape.known[t, GAP]
    v, u_bar = 0.5 * (slow - fast) + slow * sine, 0.5 * (a_bar + d_bar)
    v_bar = (a_bar - d_bar) * value[line[LEAN]] + b_bar * value[line[UPPER]]
    v_bar += c_bar * value[line[LOWER]]
    bar[line[LEAN]] += v * (a_bar - d_bar)
    bar[line[UPPER]] += v * b_bar
    bar[line[LOWER]] += v * c_bar
    bar[line[SLOW]] += gap * slow * (u_bar * cosine + v_bar * (0.5 + sine))
    bar[line[FAST]] += gap * fast * (u_bar * cosine - 0.5 * v_bar)
    bar[line[TURN]] += gap * (v_bar * slow * cosine - u_bar * (slow + fast) * sine)


@inlined
def _series(value: Lanes1, terms: Ints1, weights: Lanes1, count: int) -> Lanes:
    result = lanes(0.0)
    for k in range(count):
        result += weights[k] * value[terms[k]]
    return result


@inlined
def _series_backward(bar: Lanes1, terms: Ints1, weights: Lanes1, count: int, flow: Lanes) -> None:
    for k in range(count):
        bar[terms[k]] += weights[k] * flow


@kernel
def _add_product(out: Lanes2, a: Lanes2, transpose_a: bool, b: Lanes2, transpose_b: bool) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            value = out[i, j]
            for k in range(len(out)):
                value += (a[k, i] if transpose_a else a[i, k]) * (
                    b[j, k] if transpose_b else b[k, j]
                )
            out[i, j] = value


@kernel
def _sums(timed: TimedRecord, t: int, F: Lanes2, Q: Lanes2) -> None:
    """Then twice the step, F F and Q + F Q F', in the lanes whose gap was halved."""
    value, n, counts, entry = timed.tape.value, len(F), timed.counts[t], 0
    for i in range(n):
        for j in range(n):
            terms = timed.slope_terms[i * n + j]
            F[i, j] = _series(value, terms, timed.slope_weights[t], counts[_SLOPE_TERMS])
        for j in range(i + 1):
            terms = timed.noise_terms[entry]
            Q[i, j] = Q[j, i] = _series(value, terms, timed.noise_weights[t], counts[_NOISE_TERMS])
            entry += 1
    for level in range(counts[_DOUBLINGS]):
        doubles = if_less(level, timed.doublings[t], 1.0, 0.0)
        half, new = timed.halves[2 * level], timed.halves[2 * level + 1]
        for i in range(n):
            for j in range(n):
                half[i, j], new[i, j] = doubles * F[i, j], Q[i, j]
                F[i, j] -= half[i, j]
        clear_all(timed.halves_product)
        _add_product(timed.halves_product, half, False, new, False)
        _add_product(Q, timed.halves_product, False, half, True)
        _add_product(F, half, False, half, False)


@kernel
def _sums_backward(timed: TimedRecord, t: int) -> None:
    F_bar, Q_bar, counts = timed.slopes_bar, timed.new_bar, timed.counts[t]
    bar, n, product, half_bar = timed.tape.value_bar, len(F_bar), timed.product, timed.other_product
    if counts[_DOUBLINGS]:
        _sums(timed, t, product, half_bar)
    for level in range(counts[_DOUBLINGS] - 1, -1, -1):
        doubles = if_less(level, timed.doublings[t], 1.0, 0.0)
        half, new = timed.halves[2 * level], timed.halves[2 * level + 1]
        clear_all(product)
        clear_all(half_bar)
        _add_product(product, Q_bar, False, half, False)
        _add_product(Q_bar, half, True, product, False)
        for _ in range(2):
            _add_product(half_bar, product, False, new, False)
        _add_product(half_bar, F_bar, False, half, True)
        _add_product(half_bar, half, True, F_bar, False)
        for i in range(n):
            for j in range(n):
                F_bar[i, j] += doubles * (half_bar[i, j] - F_bar[i, j])
    entry = 0
    for i in range(n):
        for j in range(n):
            terms = timed.slope_terms[i * n + j]
            _series_backward(bar, terms, timed.slope_weights[t], counts[_SLOPE_TERMS], F_bar[i, j])
        for j in range(i + 1):
            terms, flow = timed.noise_terms[entry], (1 + (j < i)) * Q_bar[i, j]
            _series_backward(bar, terms, timed.noise_weights[t], counts[_NOISE_TERMS], flow)
            entry += 1


@kernel
def _rescale(timed: TimedRecord, Q: Lanes2, out: Lanes2, transposed: int) -> None:
    """K Q K', or K' Q K. Its first two factors stay in `product`."""
    entries, value, product = timed.rescaling, timed.tape.value, timed.product
    clear_all(product)
    for e in range(len(entries)):
        i, j = entries[e, transposed], entries[e, 1 - transposed]
        for k in range(len(Q)):
            product[i, k] += value[entries[e, 2]] * Q[j, k]
    clear_all(out)
    for e in range(len(entries)):
        i, j = entries[e, transposed], entries[e, 1 - transposed]
        for k in range(len(Q)):
            out[k, i] += value[entries[e, 2]] * product[k, j]


@inlined
def system_step(timed: TimedRecord, t: int, step: int) -> None:
    rescales = len(timed.rescaling) > 0
    _sums(timed, t, timed.slopes[step], timed.unscaled[step] if rescales else timed.root[step])
    if rescales:
        _rescale(timed, timed.unscaled[step], timed.root[step], 0)


@inlined
def system_step_backward(timed: TimedRecord, t: int, step: int) -> None:
    entries = timed.rescaling
    if len(entries):
        _rescale(timed, timed.new_bar, timed.new_bar, 1)
    for e in range(len(entries)):
        flow = lanes(0.0)
        for k in range(len(timed.series)):
            flow += timed.product[k, entries[e, 0]] * timed.unscaled[step, k, entries[e, 1]]
        timed.tape.value_bar[entries[e, 2]] += 2 * flow
    _sums_backward(timed, t)
