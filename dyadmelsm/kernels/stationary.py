"""The start of each run, drawn from the stationary distribution of the linear part of the process.

The state follows s = A s + c + R w, where w holds each pair's sum and difference of residuals. Five
doublings give its mean m and covariance P after 32 steps from 0, which stay finite and smooth where an
inertia passes 1. So s is normal with P = L L'.

The sampler moves it as s = A' d + D epsilon, where d are the deviations seen on the first occasion
and D D' is the covariance after a step or two. That is about its distribution given d, at any inertia.
"""

import math

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.continuous import degrees_of_freedom
from dyadmelsm.kernels.fields import (
    CouplingRecord,
    ModelRecord,
    OutcomeRecord,
    RowsRecord,
    StartRecord,
)
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, total
from dyadmelsm.kernels.records import Ints1, Lanes1, Lanes2
from dyadmelsm.kernels.rows import known_terms, known_terms_backward
from dyadmelsm.kernels.terms import COEFFICIENT, COLUMN
from dyadmelsm.kernels.triangular import (
    clear_all,
    factorise,
    factorise_backward,
    solve_lower,
    solve_upper,
)

DOUBLINGS = 5
# Keeps P positive in floating point, where a series explodes.
_JITTER = 1 + 1e-10


@inlined
def _slope(rows: RowsRecord, t: int, term: Ints1) -> Lanes:
    slope = rows.coef[term[COEFFICIENT]]
    return slope * rows.x[t, term[COLUMN]] if term[COLUMN] >= 0 else slope


@inlined
def _variance_of_residual(model: ModelRecord, outcome: OutcomeRecord) -> float:
    """A t's is taken to first order in 1 / nu, which keeps it finite."""
    if not outcome.is_response:
        return 1.0
    return math.pi**2 / 3 if outcome.is_logistic else 1 + 2 / degrees_of_freedom(model)


@kernel
def _transition(model: ModelRecord, t: int) -> None:
    rows, p = model.rows, model.process[0]
    start = p.start
    M, n = start.M, len(start.states)
    clear_all(M)
    for k in range(len(p.outcomes)):
        outcome, states = p.outcomes[k], start.outcome_states[k]
        rho = 1 - 2 / (exp(2 * known_terms(rows, t, outcome.rho)) + 1)
        for member in range(outcome.members if states[0] >= 0 else 0):
            own = states[member]
            sd = exp(known_terms(rows, t, outcome.sigma + member))
            sd *= math.sqrt(_variance_of_residual(model, outcome))
            M[own, 2 * n] = known_terms(rows, t, outcome.push + member)
            if outcome.members == 1:
                M[own, n + own] = sd
            else:
                M[own, n + states[0]] = sd * math.sqrt(0.5 + 0.5 * rho)
                M[own, n + states[1]] = (1 - 2 * member) * sd * math.sqrt(0.5 - 0.5 * rho)
    for line in range(len(start.shifts)):
        M[start.shifts[line, 0], start.shifts[line, 1]] = lanes(1.0)
    for line in range(len(start.paths)):
        own, source = start.paths[line, 0], start.paths[line, 1]
        slope = _slope(rows, t, p.terms[start.paths[line, 3]])
        if start.paths[line, 2]:
            for j in range(2 * n + 1):
                M[own, j] += slope * M[source, j]
        else:
            M[own, source] += slope


@kernel
def _transition_backward(model: ModelRecord, t: int) -> None:
    rows, p = model.rows, model.process[0]
    start = p.start
    M, M_bar, n = start.M, start.M_bar, len(start.states)
    for line in range(len(start.paths) - 1, -1, -1):
        own, source, term = (
            start.paths[line, 0],
            start.paths[line, 1],
            p.terms[start.paths[line, 3]],
        )
        flow = M_bar[own, source]
        if start.paths[line, 2]:
            flow, slope = lanes(0.0), _slope(rows, t, term)
            for j in range(2 * n + 1):
                flow += M_bar[own, j] * M[source, j]
                M_bar[source, j] += slope * M_bar[own, j]
        if term[COLUMN] >= 0:
            flow *= rows.x[t, term[COLUMN]]
        rows.coef_bar[term[COEFFICIENT]] += flow
    for k in range(len(p.outcomes)):
        outcome, states = p.outcomes[k], start.outcome_states[k]
        rho = 1 - 2 / (exp(2 * known_terms(rows, t, outcome.rho)) + 1)
        for member in range(outcome.members if states[0] >= 0 else 0):
            # Paths only add to the columns of earlier outcomes, so these entries are as they were set.
            own = states[member]
            log_sd_bar = M_bar[own, n + states[0]] * M[own, n + states[0]]
            if outcome.members == 2:
                of_difference = M_bar[own, n + states[1]] * M[own, n + states[1]]
                by_rho = 0.5 * (log_sd_bar * (1 - rho) - of_difference * (1 + rho))
                known_terms_backward(rows, t, outcome.rho, by_rho)
                log_sd_bar += of_difference
            known_terms_backward(rows, t, outcome.sigma + member, log_sd_bar)
            known_terms_backward(rows, t, outcome.push + member, M_bar[own, 2 * n])
            if outcome.is_response and rows.nu >= 0:
                nu = degrees_of_freedom(model)
                model.hyper.theta_bar[rows.nu] -= total(log_sd_bar) / (nu + 2)


@inlined
def _dot(a: Lanes1, b: Lanes1, first: int, end: int) -> Lanes:
    value = lanes(0.0)
    for p in range(first, end):
        value += a[p] * b[p]
    return value


@inlined
def _down(row: Lanes1, matrix: Lanes2, column: int, first: int, end: int) -> Lanes:
    """A row times a matrix's column."""
    value = lanes(0.0)
    for p in range(first, end):
        value += row[p] * matrix[p, column]
    return value


@kernel
def _moments(start: StartRecord, c: CouplingRecord) -> None:
    n, M, reach, AP = len(start.states), start.M, start.reach, start.product
    for i in range(n):
        for j in range(n):
            start.RC[i, j] = M[i, n + j]
        for e in range(len(c.entries) if c.states[0] >= 0 else 0):
            a, b = c.entries[e, 0], c.entries[e, 1]
            start.RC[i, c.states[a]] += c.C[a, b] * M[i, n + c.states[b]]
            start.RC[i, c.states[b]] += c.C[a, b] * M[i, n + c.states[a]]
        start.m[0, i] = M[i, 2 * n]
        for j in range(reach[i, 1]):
            start.A[0, i, j] = M[i, j]
        for j in range(i + 1):
            value = lanes(0.0)
            for p in range(reach[j, 1]):
                value += start.RC[i, p] * M[j, n + p]
            start.P[0, i, j] = start.P[0, j, i] = value
    for level in range(DOUBLINGS):
        A, P, m = start.A[level], start.P[level], start.m[level]
        for i in range(n):
            end, mean = reach[i, 1], m[i]
            for j in range(end):
                mean += A[i, j] * m[j]
                AP[i, j] = _dot(A[i], P[j], 0, end)
                if level + 1 < DOUBLINGS:
                    start.A[level + 1, i, j] = _down(A[i], A, j, reach[j, 0], end)
            start.m[level + 1, i] = mean
            for j in range(i + 1):
                value = P[i, j] + _dot(AP[i], A[j], 0, reach[j, 1])
                start.P[level + 1, i, j] = start.P[level + 1, j, i] = value
    for i in range(n):
        start.P[DOUBLINGS, i, i] *= _JITTER
        for j in range(i + 1):
            start.D[i, j] = start.P[start.near, i, j]
    factorise(start.P[DOUBLINGS], start.L_inverse, n)
    factorise(start.D, start.D_inverse, n)


@kernel
def _moments_backward(start: StartRecord, c: CouplingRecord) -> None:
    n, reach, M = len(start.states), start.reach, start.M
    A_bar, P_bar, m_bar = start.A_bar, start.P_bar, start.m_bar
    PA, before = start.product, start.other_product  # P_bar A, and A_bar before this doubling
    factorise_backward(start.P[DOUBLINGS], start.L_inverse, P_bar, n)
    factorise_backward(start.D, start.D_inverse, start.D_bar, n)
    clear_all(A_bar)
    for level in range(DOUBLINGS - 1, -1, -1):
        A = start.A[level]
        for i in range(n):
            for j in range(n):
                PA[i, j] = _down(P_bar[i], A, j, reach[j, 0], n)
            for j in range(reach[i, 1]):
                value = 2 * _dot(PA[i], start.P[level, j], 0, n) + m_bar[i] * start.m[level, j]
                value += _dot(A_bar[i], A[j], 0, reach[j, 1])
                for p in range(reach[i, 0], n):
                    value += A[p, i] * A_bar[p, j]
                before[i, j] = value
        for i in range(n):
            for j in range(reach[i, 1]):
                A_bar[i, j] = before[i, j]
            before[i, 0] = _down(m_bar, A, i, reach[i, 0], n)
            for j in range(i + 1):
                value = P_bar[i, j]
                for p in range(reach[i, 0], n):
                    value += A[p, i] * PA[p, j]
                P_bar[i, j] = P_bar[j, i] = value
        for i in range(n):
            m_bar[i] += before[i, 0]
            for j in range(n if level == start.near else 0):
                P_bar[i, j] += start.D_bar[i, j]
    for i in range(n):
        start.M_bar[i, 2 * n] = m_bar[i]
        for j in range(n):
            start.M_bar[i, j] = A_bar[i, j] + start.backcast_bar[i, j]
            start.M_bar[i, n + j] = 2 * _down(P_bar[i], start.RC, j, 0, n)
    if len(c.entries) and c.states[0] >= 0:
        for i in range(n):
            for j in range(n):
                PA[j, i] = _down(P_bar[i], M, n + j, 0, n)
        for e in range(len(c.entries)):
            a, b = c.states[c.entries[e, 0]], c.states[c.entries[e, 1]]
            c.C_bar[e] += 2 * total(_down(PA[a], M, n + b, 0, n))


@inlined
def _first_deviation(model: ModelRecord, t: int, state: Ints1) -> tuple[Lanes, Lanes]:
    """1 where a state's series is seen on occasion t, and its deviation there."""
    y = model.process[0].y[t, state[0]]
    deviation = y - known_terms(model.rows, t, state[2])
    return if_less(y, math.inf, 1.0, 0.0), if_less(y, math.inf, deviation, 0.0)


@kernel
def draw_starts(model: ModelRecord, batch: int) -> None:
    rows, p = model.rows, model.process[0]
    start, first = p.start, rows.starts[batch]
    _transition(model, first)
    _moments(start, p.coupling)
    states = start.states
    for matrix in (start.P_bar, start.D_bar, start.backcast_bar):
        clear_all(matrix)
    clear_all(start.m_bar)
    for step in range(rows.starts[batch + 1] - first):
        fresh = start.fresh[first + step]
        for i in range(start.n_drawn if total(fresh) > 0 else 0):
            value = p.epsilon[step - states[i, 1], states[i, 0]] / start.D_inverse[i]
            for j in range(i):
                value += start.D[i, j] * p.epsilon[step - states[j, 1], states[j, 0]]
            for j in range(start.reach[i, 0], start.reach[i, 1]):
                if states[j, 2] >= 0:
                    value += (
                        start.A[0, j, i] * _first_deviation(model, first + step + 1, states[j])[1]
                    )
            p.deviation[step - states[i, 1], states[i, 0]] += fresh * value


@kernel
def starts_backward(model: ModelRecord, batch: int) -> Lanes:
    """Returns the log density of the starts, with the Jacobian."""
    rows, p, result, runs = model.rows, model.process[0], lanes(0.0), lanes(0.0)
    start, first = p.start, rows.starts[batch]
    L, states, n, w, v = start.P[DOUBLINGS], start.states, start.n_drawn, start.w, start.v
    L_bar, D_bar = start.P_bar, start.D_bar
    for step in range(rows.starts[batch + 1] - first):
        fresh, t = start.fresh[first + step], first + step + 1
        if total(fresh) == 0:
            continue
        runs += fresh
        for i in range(n):
            w[i] = fresh * (p.deviation[step - states[i, 1], states[i, 0]] - start.m[DOUBLINGS, i])
        solve_lower(L, start.L_inverse, w, 0, n)
        for i in range(n):
            v[i] = w[i]
            result -= 0.5 * w[i] * w[i]
        solve_upper(L, start.L_inverse, v, 0, n)
        for i in range(n):
            flow = fresh * p.deviation_bar[step - states[i, 1], states[i, 0]] - v[i]
            start.m_bar[i] += v[i]
            for j in range(i + 1):
                at, series = step - states[j, 1], states[j, 0]
                L_bar[i, j] += v[i] * w[j]
                D_bar[i, j] += flow * p.epsilon[at, series]
                p.epsilon_bar[at, series] += (
                    flow * start.D[i, j] if j < i else flow / start.D_inverse[i]
                )
            for j in range(start.reach[i, 0], start.reach[i, 1]):
                if states[j, 2] >= 0:
                    seen, deviation = _first_deviation(model, t, states[j])
                    start.backcast_bar[j, i] += flow * deviation
                    known_terms_backward(rows, t, states[j, 2], -seen * flow * start.A[0, j, i])
    for i in range(n):
        result += runs * log(start.L_inverse[i] / start.D_inverse[i])
        L_bar[i, i] -= runs * start.L_inverse[i]
        D_bar[i, i] += runs * start.D_inverse[i]
    _moments_backward(start, p.coupling)
    _transition_backward(model, first)
    return result
