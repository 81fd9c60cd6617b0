"""Terms that multiply deviations: those of latent predictors, and the outcome's own lags.

`t` counts the occasions of all batches, and `step` those of the current one.
"""

from dyadmelsm.kernels.compiling import inlined
from dyadmelsm.kernels.fields import OutcomeRecord, ProcessRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, lanes
from dyadmelsm.kernels.records import Ints1

# The columns of `terms`. Each deviation has two, from SERIES on.
COEFFICIENT, COLUMN, COUNT, SERIES, LAG = range(5)


@inlined
def _deviation(p: ProcessRecord, step: int, term: Ints1, factor: int) -> Lanes:
    return p.deviation[step - term[LAG + 2 * factor], term[SERIES + 2 * factor]]


@inlined
def latent_terms(rows: RowsRecord, p: ProcessRecord, t: int, step: int, slot: int) -> Lanes:
    result = lanes(0.0)
    for line in range(p.term_starts[slot], p.term_starts[slot + 1]):
        term = p.terms[line]
        value = _deviation(p, step, term, 0)
        for factor in range(1, term[COUNT]):
            value *= _deviation(p, step, term, factor)
        if term[COLUMN] >= 0:
            value *= rows.x[t, term[COLUMN]]
        result += rows.coef[term[COEFFICIENT]] * value
    return result


@inlined
def latent_terms_backward(
    rows: RowsRecord, p: ProcessRecord, t: int, step: int, slot: int, flow: Lanes
) -> None:
    for line in range(p.term_starts[slot], p.term_starts[slot + 1]):
        term = p.terms[line]
        if term[COUNT] == 1 and term[COLUMN] < 0:
            # Most terms are a plain lag or path, and the loops below would double their cost.
            p.deviation_bar[step - term[LAG], term[SERIES]] += flow * rows.coef[term[COEFFICIENT]]
            rows.coef_bar[term[COEFFICIENT]] += flow * _deviation(p, step, term, 0)
            continue
        known = flow * rows.x[t, term[COLUMN]] if term[COLUMN] >= 0 else flow
        for factor in range(term[COUNT]):
            rest = known
            for other in range(term[COUNT]):
                if other != factor:
                    rest *= _deviation(p, step, term, other)
            earlier, series = step - term[LAG + 2 * factor], term[SERIES + 2 * factor]
            p.deviation_bar[earlier, series] += rest * rows.coef[term[COEFFICIENT]]
            if factor == 0:
                rows.coef_bar[term[COEFFICIENT]] += rest * p.deviation[earlier, series]


@inlined
def timed_push(p: ProcessRecord, outcome: OutcomeRecord, step: int, member: int) -> Lanes:
    """In continuous time, a deviation's forecast from the last ones and the earlier outcomes' residuals."""
    timed, i, paired = p.timed[0], outcome.timed_place + member, outcome.members - 1
    push = timed.push[step, i]
    for j in range(len(timed.series)):
        push += timed.slopes[step, i, j] * p.deviation[step - 1, timed.series[j]]
    for j in range(outcome.timed_place):
        earlier = p.outcomes[p.first_response + (j >> paired)]
        push += timed.root[step, j, i] * earlier.z[step, j & paired]
    return push


@inlined
def timed_push_backward(
    p: ProcessRecord, outcome: OutcomeRecord, step: int, member: int, flow: Lanes
) -> None:
    timed, i, paired = p.timed[0], outcome.timed_place + member, outcome.members - 1
    timed.push_bar[step, i] = flow
    for j in range(len(timed.series)):
        p.deviation_bar[step - 1, timed.series[j]] += flow * timed.slopes[step, i, j]
    for j in range(outcome.timed_place):
        earlier = p.outcomes[p.first_response + (j >> paired)]
        earlier.z_bar[step, j & paired] += flow * timed.root[step, j, i]
