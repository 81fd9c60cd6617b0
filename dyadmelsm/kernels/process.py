"""The likelihood of a batch whose predictors or lags are latent.

Outcome by outcome, it completes the coefficients and the values that never change. It then draws the
start of each run, and fills each series. Outcomes that feed on each other's past take each occasion
together. A sole outcome without lags is left to its family's kernel.
"""

from dyadmelsm.kernels.compiling import entry, inlined, kernel
from dyadmelsm.kernels.coupling import correlations_backward, couple, set_correlations
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.lanes import lanes, total
from dyadmelsm.kernels.measurement import measure, measure_backward
from dyadmelsm.kernels.records import call, flat
from dyadmelsm.kernels.rows import (
    SIGNATURE,
    add_sources,
    add_sources_backward,
    known_terms,
    known_terms_backward,
)
from dyadmelsm.kernels.stationary import draw_starts, starts_backward
from dyadmelsm.kernels.terms import latent_terms, latent_terms_backward
from dyadmelsm.kernels.thresholds import place_thresholds, thresholds_backward
from dyadmelsm.kernels.unseen import fill, fill_backward


@inlined
def _first_source(model: ModelRecord, outcome: int) -> int:
    return model.process[0].outcomes[outcome - 1].sources_end if outcome else 0


@kernel
def _load_noise(model: ModelRecord, batch: int, steps: int) -> None:
    p = model.process[0]
    for step in range(steps):
        for series in range(len(p.epsilon[step])):
            p.epsilon[step, series] = p.epsilon_bar[step, series] = lanes(0.0)
            p.deviation[step, series] = p.deviation_bar[step, series] = lanes(0.0)
    epsilon = flat(p.epsilon)
    for i in range(p.cell_starts[batch], p.cell_starts[batch + 1]):
        epsilon[p.cells[i]] = model.epsilon[i]


@kernel
def _family_likelihood(model: ModelRecord, batch: int, steps: int) -> float:
    """The family knows nothing of latent terms: it finds them added to its slots."""
    rows, p = model.rows, model.process[0]
    first, slots = rows.starts[batch], len(rows.latent_terms[0])
    rows.first[0] = first
    # The response's slots of pushes follow the family's own, and add to its means.
    for step in range(p.lead, steps):
        t = first + step
        for slot in range(slots):
            rows.latent_terms[step, slot] = latent_terms(rows, p, t, step, slot)
        for member in range(1 + rows.paired):
            push = slots + member
            if p.adds_deviation:
                moved = p.deviation[step, member]
            else:
                moved = known_terms(rows, t, push) + latent_terms(rows, p, t, step, push)
            rows.latent_terms[step, rows.mu + member] = moved
    result = call(rows.density, (model, batch))
    for step in range(p.lead, steps):
        t, flows = first + step, rows.latent_terms_bar[step]
        for slot in range(slots):
            latent_terms_backward(rows, p, t, step, slot, flows[slot])
        for member in range(1 + rows.paired):
            if p.adds_deviation:
                p.deviation_bar[step, member] += flows[rows.mu + member]
            else:
                known_terms_backward(rows, t, slots + member, flows[rows.mu + member])
                latent_terms_backward(rows, p, t, step, slots + member, flows[rows.mu + member])
    return result


@entry(SIGNATURE)
def likelihood(model: ModelRecord, batch: int) -> float:
    rows, p, unit = model.rows, model.process[0], model.groupings[0]
    coef, coef_bar, outcomes = unit.coef[batch], unit.coef_bar[batch], p.outcomes
    first, n = rows.starts[batch], len(p.outcomes)
    steps, coupled = rows.starts[batch + 1] - first, len(p.coupling.entries) > 0
    stride = 1 if p.has_feedback else steps - p.lead
    filled = p.first_response if len(p.timed) and len(p.timed[0].filter) else n
    _load_noise(model, batch, steps)

    for k in range(n):
        outcome = outcomes[k]
        add_sources(rows, coef, _first_source(model, k), outcome.sources_end)
        if outcome.level >= 0:
            fill(model, outcome, first, 0, 1)
            for member in range(outcome.members):
                value = rows.coef[outcome.mean + member] + p.deviation[0, outcome.series + member]
                rows.coef[outcome.level + member] = value
    add_sources(rows, coef, _first_source(model, n), len(rows.sources))
    if coupled:
        set_correlations(model)
    if len(p.start.states):
        draw_starts(model, batch)
    for k in range(n):
        if len(outcomes[k].cuts):
            place_thresholds(model, outcomes[k], batch)
        if len(outcomes[k].items.table):
            measure(model, outcomes[k], first, steps)
        if k < p.first_response and outcomes[k].level < 0:
            fill(model, outcomes[k], first, p.lead, steps)
    if len(p.timed):
        call(p.timed[0].forward, (model, batch))
    for step in range(p.lead, steps, stride):
        for k in range(p.first_response, filled):
            fill(model, outcomes[k], first, step, step + stride)
    of_family = _family_likelihood(model, batch, steps) if p.has_density else 0.0
    if p.carry_over:
        of_family = call(p.carry_over, (model, batch))

    result = lanes(0.0)
    if coupled:
        # Each gap's step holds the correlations already. Impossible ones still give NaN.
        result = lanes(0 * p.coupling.Q[0, 0]) if len(p.timed) else couple(model, first, steps)
    for step in range(steps - stride, p.lead - 1, -stride):
        for k in range(filled - 1, p.first_response - 1, -1):
            result += fill_backward(model, outcomes[k], first, step, step + stride)
    if len(p.timed):
        of_family += call(p.timed[0].backward, (model, batch))
    for k in range(n - 1, -1, -1):
        if k < p.first_response and outcomes[k].level < 0:
            result += fill_backward(model, outcomes[k], first, p.lead, steps)
        if len(outcomes[k].cuts):
            thresholds_backward(model, outcomes[k], batch)
        if len(outcomes[k].items.table):
            result += measure_backward(model, outcomes[k], first, steps)
    if len(p.start.states):
        result += starts_backward(model, batch)
    if coupled:
        correlations_backward(model)
    add_sources_backward(rows, coef, coef_bar, _first_source(model, n), len(rows.sources))
    for k in range(n - 1, -1, -1):
        outcome = outcomes[k]
        if outcome.level >= 0:
            for member in range(outcome.members):
                flow = rows.coef_bar[outcome.level + member]
                rows.coef_bar[outcome.mean + member] += flow
                p.deviation_bar[0, outcome.series + member] += flow
            result += fill_backward(model, outcome, first, 0, 1)
        add_sources_backward(rows, coef, coef_bar, _first_source(model, k), outcome.sources_end)

    epsilon_bar, deviation = flat(p.epsilon_bar), flat(p.deviation)
    for i in range(p.cell_starts[batch], p.cell_starts[batch + 1]):
        model.epsilon_bar[i], model.deviation[i] = epsilon_bar[p.cells[i]], deviation[p.cells[i]]
    return of_family + total(result)
