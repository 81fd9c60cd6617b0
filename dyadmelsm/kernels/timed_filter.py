"""Kalman's filter over each gap's step, for normal answers: it integrates out what was not seen.

Where partners answer apart or states have error, most values are unseen. Drawn from their past alone,
they would hold the lags in place. Here the sampler's noise for them is standard normal at any
parameters, and `draw_cells` makes deviations of it only for the draws that are kept.

The way back is Durbin and Koopman's: the log likelihood has the slope r in the state's mean, and
(r r' - N) / 2 in its covariance.
"""

import math

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.fields import (
    ModelRecord,
    OutcomeRecord,
    ProcessRecord,
    StartRecord,
    TimedRecord,
)
from dyadmelsm.kernels.lanes import Lanes, if_less, lanes, log, total
from dyadmelsm.kernels.stationary import DOUBLINGS
from dyadmelsm.kernels.triangular import clear_all, factorise, solve_lower, solve_upper
from dyadmelsm.kernels.unseen import slot_backward, slot_value, states


@inlined
def _follows(p: ProcessRecord, t: int) -> Lanes:
    """0 before a run, and after a couple's last occasion."""
    seen, sampled = states(p, p.outcomes[p.first_response], t, 0)
    return seen + sampled


@inlined
def _answer(
    p: ProcessRecord, outcome: OutcomeRecord, t: int, step: int, member: int
) -> tuple[Lanes, Lanes, Lanes]:
    """1 where there is one; what it says of the value; and the variance of that."""
    if len(outcome.items.table):
        items, has = outcome.items, if_less(outcome.y[t, member], math.inf, 1.0, 0.0)
        return has, items.estimate[step, member], items.variance[step, member]
    return states(p, outcome, t, member)[0], p.y[t, outcome.series + member], lanes(0.0)


@inlined
def _predictors_at_start(p: ProcessRecord, t: int, step: int) -> None:
    """Puts their standardised deviations in the start's `w`."""
    start = p.start
    for i in range(start.n_drawn):
        deviation = p.deviation[step - start.states[i, 1], start.states[i, 0]]
        start.w[i] = start.fresh[t] * (deviation - start.m[DOUBLINGS, i])
    solve_lower(start.P[DOUBLINGS], start.L_inverse, start.w, 0, start.n_drawn)


@inlined
def _start_root(start: StartRecord, i: int, j: int) -> Lanes:
    return 1 / start.L_inverse[i] if i == j else start.P[DOUBLINGS, i, j]


@kernel
def _start_runs(p: ProcessRecord, t: int, step: int) -> None:
    """Adds the stationary distribution, given the predictors, in the lanes where a run starts."""
    start, own, fresh = p.start, p.timed[0].filter[0], p.start.fresh[t]
    first, P = start.n_drawn, own.covariance[step]
    _predictors_at_start(p, t, step)
    for i in range(first, len(start.states)):
        own.mean[step, i - first] += fresh * start.m[DOUBLINGS, i]
        for j in range(first):
            own.mean[step, i - first] += start.P[DOUBLINGS, i, j] * start.w[j]
        for j in range(first, i + 1):
            value = P[i - first, j - first]
            for k in range(first, j + 1):
                value += fresh * _start_root(start, i, k) * _start_root(start, j, k)
            P[i - first, j - first] = P[j - first, i - first] = value


@kernel
def _start_runs_backward(p: ProcessRecord, t: int, step: int) -> None:
    start, own, fresh = p.start, p.timed[0].filter[0], p.start.fresh[t]
    first, n, L_bar, w, v = start.n_drawn, len(start.states), start.P_bar, start.w, start.v
    _predictors_at_start(p, t, step)
    clear_all(v)
    for i in range(first, n):
        flow = fresh * own.r[i - first]
        start.m_bar[i] += flow
        for j in range(first):
            L_bar[i, j] += flow * w[j]
            v[j] += flow * start.P[DOUBLINGS, i, j]
        for k in range(first, n):
            twice = flow * own.r[k - first] - fresh * own.N[i - first, k - first]
            for j in range(first, min(i, k) + 1):
                L_bar[i, j] += twice * _start_root(start, k, j)
    solve_upper(start.P[DOUBLINGS], start.L_inverse, v, 0, first)
    for i in range(first):
        p.deviation_bar[step - start.states[i, 1], start.states[i, 0]] += v[i]
        start.m_bar[i] -= v[i]
        for j in range(i + 1):
            L_bar[i, j] -= v[i] * w[j]


@inlined
def begin(p: ProcessRecord, first: int) -> None:
    own, step = p.timed[0].filter[0], p.lead - 1
    clear_all(own.mean[step])
    clear_all(own.covariance[step])
    clear_all(own.r)
    clear_all(own.N)
    _start_runs(p, first + step, step)


@inlined
def end(p: ProcessRecord, first: int, steps: int) -> Lanes:
    """After the way back. Returns the log density of the sampler's noise."""
    result, series = lanes(0.0), p.timed[0].series
    _start_runs_backward(p, first + p.lead - 1, p.lead - 1)
    for step in range(steps):
        for i in range(len(series)):
            noise = p.epsilon[step, series[i]]
            p.epsilon_bar[step, series[i]] = -noise
            result -= 0.5 * noise * noise
    return result


@inlined
def _predict(timed: TimedRecord, step: int) -> None:
    own, n, F = timed.filter[0], len(timed.series), timed.slopes[step]
    FP, P, before = own.carried[step], own.covariance[step], own.covariance[step - 1]
    for i in range(n):
        mean = timed.push[step, i]
        for j in range(n):
            mean += F[i, j] * own.mean[step - 1, j]
            value = lanes(0.0)
            for k in range(n):
                value += F[i, k] * before[j, k]
            FP[i, j] = value
        own.mean[step, i] = mean
        for j in range(i + 1):
            value = timed.root[step, i, j]
            for k in range(n):
                value += FP[i, k] * F[j, k]
            P[i, j] = P[j, i] = value


@kernel
def forward(model: ModelRecord, t: int, step: int) -> None:
    p = model.process[0]
    timed, own = p.timed[0], p.timed[0].filter[0]
    n, mean, P, column = len(timed.series), own.mean[step], own.covariance[step], own.column
    _predict(timed, step)
    for k in range(p.first_response, len(p.outcomes)):
        outcome = p.outcomes[k]
        for member in range(outcome.members):
            j, (has, y, variance) = (
                outcome.timed_place + member,
                _answer(p, outcome, t, step, member),
            )
            y -= slot_value(model.rows, p, outcome, t, step, outcome.mean + member)
            error = own.error[step, j] = if_less(0.5, has, y - mean[j], 0.0)
            precision = own.precision[step, j] = if_less(0.5, has, 1 / (P[j, j] + variance), 0.0)
            for i in range(n):
                column[i] = P[j, i]
            for i in range(n):
                gain = own.gain[step, j, i] = column[i] * precision
                mean[i] += gain * error
                for other in range(i + 1):
                    P[i, other] = P[other, i] = P[i, other] - gain * column[other]
    follows = _follows(p, t)
    for i in range(n):
        mean[i] *= follows
        for j in range(n):
            P[i, j] *= follows
    if total(p.start.fresh[t]) > 0:
        _start_runs(p, t, step)


@inlined
def _observe_backward(timed: TimedRecord, step: int, j: int) -> tuple[Lanes, Lanes]:
    """Returns minus the slope in the answer, and twice that in its variance."""
    own, n = timed.filter[0], len(timed.series)
    gain, N, column = own.gain[step, j], own.N, own.column
    spread = own.precision[step, j]
    slope = own.error[step, j] * spread
    for i in range(n):
        value = lanes(0.0)
        for k in range(n):
            value += N[i, k] * gain[k]
        column[i] = value
        slope -= gain[i] * own.r[i]
        spread += gain[i] * value
    for i in range(n):
        N[i, j] = N[j, i] = N[i, j] - column[i]
    N[j, j] += spread - column[j]
    own.r[j] += slope
    return slope, slope * slope - spread


@inlined
def _predict_backward(timed: TimedRecord, step: int) -> None:
    own, n, F = timed.filter[0], len(timed.series), timed.slopes[step]
    r, N, Q_bar, NF = timed.push_bar[step], own.N, timed.new_bar, timed.product
    for i in range(n):
        r[i] = own.r[i]
        for j in range(i + 1):
            Q_bar[i, j] = Q_bar[j, i] = 0.5 * (r[i] * r[j] - N[i, j])
    for j in range(n):
        earlier = lanes(0.0)
        for i in range(n):
            through_covariance = value = lanes(0.0)
            for k in range(n):
                through_covariance += Q_bar[i, k] * own.carried[step, k, j]
                value += N[i, k] * F[k, j]
            timed.slopes_bar[i, j] = r[i] * own.mean[step - 1, j] + 2 * through_covariance
            NF[j, i] = value
            earlier += r[i] * F[i, j]
        own.r[j] = earlier
    for i in range(n):
        for j in range(i + 1):
            value = lanes(0.0)
            for k in range(n):
                value += NF[i, k] * F[k, j]
            N[i, j] = N[j, i] = value


@kernel
def backward(model: ModelRecord, t: int, step: int) -> Lanes:
    """Returns the occasion's log density, and sets the gradients of its push, slopes and covariance."""
    p, result, precisions = model.process[0], lanes(0.0), lanes(1.0)
    timed, own, follows = p.timed[0], p.timed[0].filter[0], _follows(p, t)
    n = len(timed.series)
    if total(p.start.fresh[t]) > 0:
        _start_runs_backward(p, t, step)
    for i in range(n):
        own.r[i] *= follows
        for j in range(n):
            own.N[i, j] *= follows
    for k in range(len(p.outcomes) - 1, p.first_response - 1, -1):
        outcome = p.outcomes[k]
        for member in range(outcome.members - 1, -1, -1):
            j, (has, _, variance) = (
                outcome.timed_place + member,
                _answer(p, outcome, t, step, member),
            )
            error, precision = own.error[step, j], own.precision[step, j]
            result -= 0.5 * error * error * precision
            slope, by_variance = _observe_backward(timed, step, j)
            slot_backward(model.rows, p, outcome, t, step, outcome.mean + member, slope)
            if len(outcome.items.table):
                # As measurement.py has it: no constant for the estimate, and the gradients of its ends.
                precision *= variance
                sd_bar = (variance * by_variance + has) / math.sqrt(variance)
                outcome.known[t, member] = -0.5 * (slope + sd_bar)
                outcome.known[t, 2 + member] = 0.5 * (sd_bar - slope)
            precisions *= if_less(0.5, has, precision, 1.0)
    _predict_backward(timed, step)
    return result + 0.5 * log(precisions)


@inlined
def _given_next(p: ProcessRecord, t: int, step: int) -> None:
    """Conditions the filtered state on the next occasion's deviations."""
    timed, own, follows = p.timed[0], p.timed[0].filter[0], _follows(p, t + 1)
    n, F, FP = len(timed.series), timed.slopes[step + 1], own.carried[step + 1]
    L, inverse, surprise = timed.root[step + 1], timed.root_inverse[step + 1], own.column
    for i in range(n):
        surprise[i] = p.deviation[step + 1, timed.series[i]] - timed.push[step + 1, i]
        for k in range(n):
            surprise[i] -= F[i, k] * own.mean[step, k]
            for j in range(i + 1):
                L[i, j] += FP[i, k] * F[j, k]
    factorise(L, inverse, n)
    for i in range(n):
        for j in range(i):
            surprise[i] -= L[i, j] * surprise[j]
            for k in range(n):
                FP[i, k] -= L[i, j] * FP[j, k]
        surprise[i] *= inverse[i]
        for k in range(n):
            FP[i, k] *= follows * inverse[i]
        for k in range(n):
            own.mean[step, k] += FP[i, k] * surprise[i]
            for j in range(k + 1):
                own.covariance[step, k, j] -= FP[i, k] * FP[i, j]


@kernel
def draw_cells(model: ModelRecord, first: int, steps: int) -> None:
    """From the last occasion back, each given all answers and the next. It spends the filter's arrays."""
    p = model.process[0]
    timed, own = p.timed[0], p.timed[0].filter[0]
    n, series, sampled = len(timed.series), timed.series, own.r
    for step in range(steps - 1, p.lead - 2, -1):
        if step + 1 < steps:
            _given_next(p, first + step, step)
        L, inverse = own.covariance[step], own.column
        for i in range(n):
            sampled[i] = if_less(
                1e308, p.y[first + step, series[i]], 1.0, p.start.fresh[first + step]
            )
            for j in range(i + 1):
                L[i, j] = if_less(0.5, sampled[i] * sampled[j], L[i, j], 1.0 * (i == j))
        factorise(L, inverse, n)
        for i in range(n):
            noise = p.epsilon[step, series[i]] / inverse[i]
            for j in range(i):
                noise += L[i, j] * p.epsilon[step, series[j]]
            p.deviation[step, series[i]] = own.mean[step, i] + sampled[i] * noise
