"""An occasion's items as one estimate of the latent value, with its SD, and the way back.

With loadings l and precisions w, the items' log likelihood of a value v is -(v - m)² / 2s², where
1 / s² = sum(l² w) and m = s² sum(l w r), plus what m leaves of each item. `unseen.fill` takes m - s and
m + s as a coarse answer's ends, and hands back their gradients in their place.
"""

import math

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.fields import ItemsRecord, ModelRecord, OutcomeRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, total
from dyadmelsm.kernels.unseen import slot_backward, slot_value

ERROR, MEAN, LOADING = range(3)


@inlined
def _loading(model: ModelRecord, items: ItemsRecord, j: int, member: int) -> float:
    place = items.table[j, LOADING + member]
    return model.hyper.theta[place] if place >= 0 else 1.0


@kernel
def measure(model: ModelRecord, outcome: OutcomeRecord, first: int, steps: int) -> None:
    rows, p, items = model.rows, model.process[0], outcome.items
    for step in range(p.lead, steps):
        t, at = first + step, step * items.error_varies
        for member in range(outcome.members):
            information = weighted = lanes(0.0)
            for j in range(len(items.table)):
                if items.error_varies or step == p.lead:
                    log_sd = slot_value(rows, p, outcome, t, step, items.table[j, ERROR] + member)
                    items.log_sd[at, j, member], items.precision[at, j, member] = (
                        log_sd,
                        exp(-2 * log_sd),
                    )
                y, loading = items.y[t, 2 * j + member], _loading(model, items, j, member)
                residual = y + loading * items.centres[j]
                if items.table[j, MEAN] >= 0:
                    residual -= slot_value(rows, p, outcome, t, step, items.table[j, MEAN] + member)
                items.residual[step, j, member] = residual = if_less(y, math.inf, residual, 0.0)
                weight = if_less(y, math.inf, loading * items.precision[at, j, member], 0.0)
                information += weight * loading
                weighted += weight * residual
            variance = 1 / if_less(outcome.y[t, member], math.inf, information, 1.0)
            estimate, sd = weighted * variance, math.sqrt(variance)
            items.estimate[step, member], items.variance[step, member] = estimate, variance
            outcome.known[t, member], outcome.known[t, 2 + member] = estimate - sd, estimate + sd


@kernel
def measure_backward(model: ModelRecord, outcome: OutcomeRecord, first: int, steps: int) -> Lanes:
    """Returns the log likelihood of what the estimates leave of the items."""
    rows, p, items, result = model.rows, model.process[0], outcome.items, lanes(0.0)
    for member in range(outcome.members):
        for step in range(p.lead, steps):
            # From the gradients of the ends to those of sum(l w r) and of sum(l² w), at a fixed m.
            ends, variance = outcome.known[first + step], items.variance[step, member]
            low_bar, high_bar = ends[member], ends[2 + member]
            ends[member] = (low_bar + high_bar) * variance
            ends[2 + member] = 0.5 * (low_bar - high_bar) * variance * math.sqrt(variance)
        for j in range(len(items.table)):
            loading, loading_bar = _loading(model, items, j, member), lanes(0.0)
            for step in range(p.lead, steps):
                t, at, estimate = (
                    first + step,
                    step * items.error_varies,
                    items.estimate[step, member],
                )
                weighted_bar, information_bar = (
                    outcome.known[t, member],
                    outcome.known[t, 2 + member],
                )
                has = if_less(items.y[t, 2 * j + member], math.inf, 1.0, 0.0)
                weight = has * items.precision[at, j, member]
                left = items.residual[step, j, member] - loading * estimate
                result -= 0.5 * weight * left * left + has * items.log_sd[at, j, member]
                residual_bar = weight * (weighted_bar * loading - left)
                weight_bar = (
                    loading * (weighted_bar * left + information_bar * loading) - 0.5 * left * left
                )
                loading_bar += residual_bar * (items.centres[j] - estimate)
                loading_bar += weight * (weighted_bar * left + 2 * information_bar * loading)
                log_sd_bar = -2 * weight * weight_bar - has
                slot_backward(rows, p, outcome, t, step, items.table[j, ERROR] + member, log_sd_bar)
                if items.table[j, MEAN] >= 0:
                    slot_backward(
                        rows, p, outcome, t, step, items.table[j, MEAN] + member, -residual_bar
                    )
            if items.table[j, LOADING + member] >= 0:
                model.hyper.theta_bar[items.table[j, LOADING + member]] += total(loading_bar)
    return result
