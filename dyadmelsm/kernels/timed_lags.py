"""Each occasion's slopes and scales in continuous time, for the filter or for `unseen.fill`.

For the latter, what is new over a gap has the Cholesky factor L. Each outcome's pair is given the residuals
of those before it: its own block of L gives its SDs and rho, and the rows below give the loadings on it.
"""

import math

from dyadmelsm.kernels import timed_filter
from dyadmelsm.kernels.compiling import entry, inlined
from dyadmelsm.kernels.fields import ModelRecord, ProcessRecord, TapeRecord
from dyadmelsm.kernels.lanes import WIDTH, lanes, total
from dyadmelsm.kernels.rows import SIGNATURE
from dyadmelsm.kernels.tape import run, run_backward
from dyadmelsm.kernels.timed_gaps import (
    pair_step,
    pair_step_backward,
    system_step,
    system_step_backward,
)
from dyadmelsm.kernels.triangular import factorise, factorise_backward
from dyadmelsm.kernels.unseen import INVERSE_ROOT, INVERSE_SIGMA, RHO, ROOT, SIGMA


@inlined
def _set_scales(p: ProcessRecord, step: int) -> None:
    timed = p.timed[0]
    L, inverse, n = timed.root[step], timed.root_inverse[step], len(timed.series)
    factorise(L, inverse, n)
    for k in range(p.first_response, len(p.outcomes)):
        outcome = p.outcomes[k]
        scales, a = outcome.scales[step], outcome.timed_place
        b = a + outcome.members - 1
        tangent = L[b, a] * inverse[b] if b > a else lanes(0.0)
        secant = math.sqrt(1 + tangent * tangent)
        root = 1 / secant
        scales[RHO], scales[ROOT], scales[INVERSE_ROOT] = tangent * root, root, secant
        scales[INVERSE_SIGMA], scales[INVERSE_SIGMA + 1] = inverse[a], inverse[b] * root
        scales[SIGMA], scales[SIGMA + 1] = 1 / inverse[a], secant / inverse[b]
        for i in range(b + 1, n):
            L[b, i], L[a, i] = L[i, b] * secant, L[i, a] - L[i, b] * tangent
        if len(outcome.z_bar):
            outcome.z_bar[step, 0] = outcome.z_bar[step, 1] = lanes(0.0)


@inlined
def _scales_backward(p: ProcessRecord, step: int) -> None:
    """Sets `slopes_bar` and `new_bar`."""
    timed = p.timed[0]
    L, inverse, n = timed.root[step], timed.root_inverse[step], len(timed.series)
    L_bar, flow = timed.new_bar, timed.push_bar[step]
    for k in range(p.first_response, len(p.outcomes)):
        outcome = p.outcomes[k]
        scales, scales_bar, z = outcome.scales[step], outcome.scales_bar[step], outcome.z[step]
        a, b = outcome.timed_place, outcome.timed_place + 1
        L_bar[a, a] = scales_bar[0] * inverse[a]
        for i in range(a + outcome.members, n):
            L_bar[i, a] = flow[i] * z[0]
        if outcome.members == 2:
            rho, secant = scales[RHO], scales[INVERSE_ROOT]
            tangent_bar = (scales_bar[2] + scales_bar[1] * rho) * scales[ROOT]
            for i in range(b + 1, n):
                L_bar[i, b] = flow[i] * (z[1] - rho * z[0]) * secant
                tangent_bar += flow[i] * (rho * z[1] - z[0]) * L[i, b]
            L_bar[b, a] = tangent_bar * inverse[b]
            L_bar[b, b] = (scales_bar[1] - tangent_bar * rho * secant) * inverse[b]
    factorise_backward(L, inverse, L_bar, n)
    for i in range(n):
        for j in range(n):
            timed.slopes_bar[i, j] = flow[i] * p.deviation[step - 1, timed.series[j]]


@inlined
def _log_prior(model: ModelRecord, tape: TapeRecord) -> float:
    """With its gradient. All lanes have the same."""
    end = len(tape.lines)
    run(model, tape, 0, end, 0, 0)
    tape.value_bar[end - 1] = lanes(1 / WIDTH)
    run_backward(model, tape, 0, end, 0, 0)
    return total(tape.value[end - 1]) / WIDTH


@entry(SIGNATURE)
def set_steps(model: ModelRecord, batch: int) -> float:
    p, first = model.process[0], model.rows.starts[batch]
    timed, tape = p.timed[0], p.timed[0].tape
    run(model, tape, 0, tape.n_steady, first + p.lead, p.lead)
    if len(timed.filter):
        timed_filter.begin(p, first)
    for step in range(p.lead, model.rows.starts[batch + 1] - first):
        if tape.n_steady < len(tape.lines):
            run(model, tape, tape.n_steady, len(tape.lines), first + step, step)
        if len(timed.pair):
            pair_step(timed, first + step, step)
        else:
            system_step(timed, first + step, step)
        for i in range(len(timed.series)):
            timed.push[step, i] = tape.value[timed.pushes[i]]
        if len(timed.filter):
            timed_filter.forward(model, first + step, step)
        else:
            _set_scales(p, step)
    return 0.0


@entry(SIGNATURE)
def steps_backward(model: ModelRecord, batch: int) -> float:
    """Returns the filter's log density, and for the first batch the prior of the lags.

    Each occasion's lines are run again, so that only one occasion's values need a place.
    """
    p, first, result = model.process[0], model.rows.starts[batch], lanes(0.0)
    timed, tape, steps = p.timed[0], p.timed[0].tape, model.rows.starts[batch + 1] - first
    for step in range(steps - 1, p.lead - 1, -1):
        if tape.n_steady < len(tape.lines):
            run(model, tape, tape.n_steady, len(tape.lines), first + step, step)
        if len(timed.filter):
            result += timed_filter.backward(model, first + step, step)
        else:
            _scales_backward(p, step)
        for i in range(len(timed.series)):
            tape.value_bar[timed.pushes[i]] += timed.push_bar[step, i]
        if len(timed.pair):
            pair_step_backward(timed, first + step, step)
        else:
            system_step_backward(timed, first + step, step)
        if tape.n_steady < len(tape.lines):
            run_backward(model, tape, tape.n_steady, len(tape.lines), first + step, step)
    run_backward(model, tape, 0, tape.n_steady, first + p.lead, p.lead)
    if len(timed.filter):
        result += timed_filter.end(p, first, steps)
        if p.wants_cells[0]:
            timed_filter.draw_cells(model, first, steps)
    prior = _log_prior(model, timed.prior[0]) if len(timed.prior) and batch == 0 else 0.0
    return total(result) + prior
