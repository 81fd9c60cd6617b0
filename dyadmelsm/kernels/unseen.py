"""One outcome's pass through a batch: each value is seen, or follows from the sampler's noise.

An unseen residual is its forecast given the partner's, plus noise in units of the forecast's SD. Where
an answer says only that it lies in an interval, the noise is first mapped into that, and for a count or
items it is drawn towards what they say. The density is that of the completed pair, times the Jacobian.
"""

import math
from typing import Any

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.continuous import degrees_of_freedom, tails
from dyadmelsm.kernels.fields import ModelRecord, OutcomeRecord, ProcessRecord, RowsRecord
from dyadmelsm.kernels.interval_maps import (
    HEAVY,
    LOGISTIC,
    NORMAL,
    given_measurement,
    into_interval,
    towards_interval,
)
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, total
from dyadmelsm.kernels.masses import softplus
from dyadmelsm.kernels.records import Lanes1
from dyadmelsm.kernels.rows import known_terms, known_terms_backward
from dyadmelsm.kernels.terms import (
    latent_terms,
    latent_terms_backward,
    timed_push,
    timed_push_backward,
)

# An occasion's scales. The first two have a place for each member; ROOT is sqrt(1 - rho²).
SIGMA, INVERSE_SIGMA, RHO, ROOT, INVERSE_ROOT, SCALES = 0, 2, 4, 5, 6, 7
# What the way forward keeps of a coarse answer: the eight results of its map, and then these.
LOW, HIGH, PUSH, HELD_BACK, HELD_BACK_SLOPE, MAPPED = range(8, 14)
_MOST_PUSH = 2.0  # in SDs
# Stand for an infinite end, in SDs. Their exponentials stay normal numbers.
_FAR_FOR_NORMAL, _FAR, _FAR_FOR_MEASUREMENTS = 22.0, 150.0, 1e8


@inlined
def slot_value(
    rows: RowsRecord, p: ProcessRecord, outcome: OutcomeRecord, t: int, step: int, slot: int
) -> Lanes:
    value = known_terms(rows, t, slot) + latent_terms(rows, p, t, step, slot)
    if outcome.is_response and rows.has_offsets and slot < len(rows.offsets[t]):
        value += rows.offsets[t, slot]
    return value


@inlined
def slot_backward(
    rows: RowsRecord,
    p: ProcessRecord,
    outcome: OutcomeRecord,
    t: int,
    step: int,
    slot: int,
    flow: Lanes,
) -> None:
    known_terms_backward(rows, t, slot, flow)
    latent_terms_backward(rows, p, t, step, slot, flow)
    if outcome.is_response and rows.has_offsets and slot < len(rows.offsets[t]):
        rows.offsets_bar[t, slot] += flow


@inlined
def _scale(model: ModelRecord, outcome: OutcomeRecord, t: int, step: int, which: int) -> Lanes:
    """Each member's log SD, and then Fisher's z."""
    slot = outcome.sigma + which if which < 2 else outcome.rho
    return slot_value(model.rows, model.process[0], outcome, t, step, slot)


@inlined
def _scale_backward(
    model: ModelRecord, outcome: OutcomeRecord, t: int, step: int, which: int, flow: Lanes
) -> None:
    if outcome.timed_place >= 0:
        outcome.scales_bar[step, which] = flow
    else:
        slot = outcome.sigma + which if which < 2 else outcome.rho
        slot_backward(model.rows, model.process[0], outcome, t, step, slot, flow)


@inlined
def states(p: ProcessRecord, outcome: OutcomeRecord, t: int, member: int) -> tuple[Lanes, Lanes]:
    """1 where the value is seen, and 1 where it is sampled."""
    y = p.y[t, outcome.series + member]
    return if_less(y, math.inf, 1.0, 0.0), if_less(1e308, y, 1.0, 0.0)


@inlined
def _ends(
    outcome: OutcomeRecord,
    t: int,
    member: int,
    sampled: Lanes,
    centre: Lanes,
    inverse_sd: Lanes,
    far: float,
) -> tuple[Lanes, Lanes]:
    """Of a sampled value, in SDs of its forecast given the partner's. A missed answer has none."""
    answered = sampled * if_less(outcome.y[t, member], math.inf, 1.0, 0.0)
    low = (outcome.known[t, member] - centre) * inverse_sd
    high = (outcome.known[t, 2 + member] - centre) * inverse_sd
    low, high = if_less(low, -far, -far, low), if_less(far, high, far, high)
    return if_less(answered, 0.5, -far, low), if_less(answered, 0.5, far, high)


@inlined
def _hold_back(kept: Lanes1, answered: Lanes, push: Lanes) -> None:
    """How far a coarse answer's noise is centred short of its forecast, in SDs, and the slope of that.

    Through a run of answers at a scale's end, an inertia near 1 would pass each change on in full,
    and no step of the sampler would be short enough. Beyond a few SDs, the push is not passed on.
    """
    share = 1 / math.sqrt(1 + push * push * (1 / _MOST_PUSH**2))
    kept[PUSH], kept[HELD_BACK] = push, answered * push * (share - 1)
    kept[HELD_BACK_SLOPE] = answered * (share * share * share - 1)


@kernel
def _noise_in_interval(
    model: ModelRecord,
    outcome: OutcomeRecord,
    t: int,
    step: int,
    member: int,
    centre: Lanes,
    sd: Lanes,
) -> Lanes:
    """`into_interval` for a residual of this centre and SD."""
    p, scales = model.process[0], outcome.scales[step * outcome.scale_varies]
    sampled = states(p, outcome, t, member)[1]
    mean = outcome.forecast[step, member] + scales[SIGMA + member] * centre
    a, c = LOGISTIC if outcome.is_logistic else HEAVY if model.rows.nu >= 0 else NORMAL
    is_measured = len(outcome.items.table) > 0
    far = (
        _FAR_FOR_MEASUREMENTS if is_measured or p.adds_deviation else _FAR_FOR_NORMAL if c else _FAR
    )
    low, high = _ends(outcome, t, member, sampled, mean, scales[INVERSE_SIGMA + member] / sd, far)
    noise, kept = p.epsilon[step, outcome.series + member], outcome.mapped[step, member]
    if is_measured:
        mapped = given_measurement(noise, low, high)
    elif p.adds_deviation:
        mapped = towards_interval(noise, low, high)
    else:
        mapped = into_interval(noise, low, high, a, c)
    kept[0], kept[1], kept[2], kept[3], kept[4], kept[5], kept[6], kept[7] = mapped
    kept[LOW], kept[HIGH] = low, high
    return kept[0]


@kernel
def _set_scales(model: ModelRecord, outcome: OutcomeRecord, t: int, step: int) -> None:
    scales = outcome.scales[step * outcome.scale_varies]
    for member in range(2):
        scales[SIGMA + member] = exp(_scale(model, outcome, t, step, member))
        scales[INVERSE_SIGMA + member] = 1 / scales[SIGMA + member]
    rho = 1 - 2 / (exp(2 * _scale(model, outcome, t, step, 2)) + 1)
    scales[RHO], scales[ROOT] = rho, math.sqrt(1 - rho * rho)
    scales[INVERSE_ROOT] = 1 / scales[ROOT]


@kernel
def fill(model: ModelRecord, outcome: OutcomeRecord, first: int, begin: int, end: int) -> None:
    """Sets the outcome's deviations on these steps of the batch that starts at occasion `first`.

    The first member is drawn given a second that is seen, and then the second given the first.
    """
    rows, p = model.rows, model.process[0]
    for step in range(begin, end):
        t, scales, z = first + step, outcome.scales[step * outcome.scale_varies], outcome.z[step]
        if outcome.timed_place < 0 and (outcome.scale_varies or step <= p.lead):
            _set_scales(model, outcome, t, step)
        for member in range(outcome.members):
            series = outcome.series + member
            y = p.y[t, series]
            if outcome.timed_place >= 0:
                push = timed_push(p, outcome, step, member)
            else:
                push = slot_value(rows, p, outcome, t, step, outcome.push + member)
            forecast = slot_value(rows, p, outcome, t, step, outcome.mean + member) + push
            z[member] = if_less(y, math.inf, (y - forecast) * scales[INVERSE_SIGMA + member], 0.0)
            p.deviation[step, series] += if_less(-math.inf, y, push, 0.0)
            if outcome.is_coarse:
                outcome.forecast[step, member] = forecast
                is_interval = not (p.adds_deviation or len(outcome.items.table))
                answered = if_less(outcome.y[t, member], math.inf, 1.0 * is_interval, 0.0)
                kept = outcome.mapped[step, member]
                _hold_back(kept, answered, push * scales[INVERSE_SIGMA + member])
        given = states(p, outcome, t, 1)[0]
        for member in range(outcome.members):
            series, (seen, sampled) = outcome.series + member, states(p, outcome, t, member)
            centre, sd = scales[RHO] * z[1 - member], 1 + given * (scales[ROOT] - 1)
            noise = p.epsilon[step, series]
            if outcome.is_coarse:
                centre += outcome.mapped[step, member, HELD_BACK]
                noise = _noise_in_interval(model, outcome, t, step, member, centre, sd)
            z[member] += sampled * (centre + sd * noise)
            p.deviation[step, series] += scales[SIGMA + member] * z[member]
            given = seen + sampled


@inlined
def _pair_density(
    outcome: OutcomeRecord, nu: float, z: Any, scales: Any, has1: Lanes, has2: Lanes
) -> tuple[Lanes, ...]:
    """Of the residuals, without their scales; its slopes in each, in Fisher's z and in log nu."""
    if outcome.is_logistic:
        (cumulant1, below1), (cumulant2, below2) = softplus(z[0]), softplus(z[1])
        value = has1 * (z[0] - 2 * cumulant1) + has2 * (z[1] - 2 * cumulant2)
        return value, has1 * (1 - 2 * below1), has2 * (1 - 2 * below2), lanes(0.0), lanes(0.0)
    both = has1 * has2
    rho, precision = (
        both * scales[RHO],
        1 + both * (scales[INVERSE_ROOT] * scales[INVERSE_ROOT] - 1),
    )
    slope1, slope2 = (z[0] - rho * z[1]) * precision, (z[1] - rho * z[0]) * precision
    value, weight, by_nu = tails(nu, slope1 * z[0] + slope2 * z[1], has1 + has2)
    by_fisher_z = both * weight * slope1 * slope2 * scales[ROOT] * scales[ROOT]
    return value, -weight * slope1, -weight * slope2, by_fisher_z, by_nu


@inlined
def _member_backward(
    model: ModelRecord,
    outcome: OutcomeRecord,
    t: int,
    step: int,
    member: int,
    z_bar: Lanes,
    other: Lanes,
    given: Lanes,
) -> tuple[Lanes, ...]:
    """Back through one member's value, which is drawn given the `other` residual.

    Returns the log Jacobian, and the gradients of the push, the forecast, log sigma, Fisher's z
    and that other residual.
    """
    p, scales = model.process[0], outcome.scales[step * outcome.scale_varies]
    series, (seen, sampled) = outcome.series + member, states(p, outcome, t, member)
    z, rho, root = outcome.z[step, member], scales[RHO], scales[ROOT]
    push_bar = (seen + sampled) * p.deviation_bar[step, series]
    z_bar += push_bar * scales[SIGMA + member]
    log_sigma_bar = (push_bar * scales[SIGMA + member] - seen * z_bar) * z - seen
    shift, centre_bar, sd = seen * z_bar, sampled * z_bar, 1 + given * (root - 1)
    noise_bar, sd_bar, log_jacobian = (
        centre_bar * sd,
        centre_bar * p.epsilon[step, series],
        lanes(0.0),
    )
    if outcome.is_coarse:
        kept, inverse_sd = outcome.mapped[step, member], 1 + given * (scales[INVERSE_ROOT] - 1)
        value, log_slope, by_noise, log_by_noise = kept[0], kept[1], kept[2], kept[5]
        low, high = kept[LOW], kept[HIGH]
        low_bar = (noise_bar * kept[3] + sampled * kept[6]) * inverse_sd
        high_bar = (noise_bar * kept[4] + sampled * kept[7]) * inverse_sd
        noise_bar, log_jacobian = noise_bar * by_noise + sampled * log_by_noise, sampled * log_slope
        stretch = low_bar * low + high_bar * high
        sd_bar = centre_bar * value - stretch
        shift += low_bar + high_bar
        centre_bar -= low_bar + high_bar
        log_sigma_bar -= (low_bar + high_bar) * (rho * other + kept[HELD_BACK]) + stretch * sd
        held_bar = centre_bar * kept[HELD_BACK_SLOPE]
        push_bar += held_bar * scales[INVERSE_SIGMA + member]
        log_sigma_bar -= held_bar * kept[PUSH]
        if len(outcome.cuts) or len(outcome.items.table):
            outcome.known[t, member] = low_bar * scales[INVERSE_SIGMA + member]
            outcome.known[t, 2 + member] = high_bar * scales[INVERSE_SIGMA + member]
    p.epsilon_bar[step, series] += noise_bar
    fisher_z_bar = (centre_bar * other * root - sd_bar * given * rho) * root
    forecast_bar = -shift * scales[INVERSE_SIGMA + member]
    return log_jacobian, push_bar, forecast_bar, log_sigma_bar, fisher_z_bar, rho * centre_bar


@kernel
def fill_backward(
    model: ModelRecord, outcome: OutcomeRecord, first: int, begin: int, end: int
) -> Lanes:
    """Returns the log density of the outcome's values and noise, without its constants."""
    rows, p = model.rows, model.process[0]
    nu = degrees_of_freedom(model) if outcome.is_response else math.inf
    result = nu_bar = log_sigma1_bar = log_sigma2_bar = fisher_z_bar = lanes(0.0)
    seen_scales = lanes(1.0)
    for step in range(end - 1, begin - 1, -1):
        t, scales, z = first + step, outcome.scales[step * outcome.scale_varies], outcome.z[step]
        (seen1, sampled1), (seen2, sampled2) = states(p, outcome, t, 0), states(p, outcome, t, 1)
        has1 = seen1 + sampled1
        value, z1_bar, z2_bar, by_fisher_z, by_nu = _pair_density(
            outcome, nu, z, scales, has1, seen2 + sampled2
        )
        if len(outcome.z_bar):
            if p.carry_over:
                # Its density stands for the pair's, and holds the scale that the lines below take off.
                both = has1 * (seen2 + sampled2)
                value, by_fisher_z = both * log(scales[ROOT]), -both * scales[RHO]
                z1_bar = z2_bar = by_nu = lanes(0.0)
            z1_bar += outcome.z_bar[step, 0]
            z2_bar += outcome.z_bar[step, 1]
            by_fisher_z += outcome.z_bar[step, 2]
        nu_bar += by_nu
        # The Jacobian of sampled values cancels their SDs, so only those of seen ones are left.
        # A few occasions share one logarithm.
        seen_scales *= (1 + seen1 * (scales[SIGMA] - 1)) * (1 + seen2 * (scales[SIGMA + 1] - 1))
        seen_scales *= 1 + seen1 * seen2 * (scales[ROOT] - 1)
        if step % 4 == 0 or step == begin:
            value -= log(seen_scales)
            seen_scales = lanes(1.0)

        log_jacobian2, push2_bar, forecast2_bar, by_log_sigma2, by_second, to_first = (
            _member_backward(model, outcome, t, step, 1, z2_bar, z[0], has1)
        )
        log_jacobian1, push1_bar, forecast1_bar, by_log_sigma1, by_first, to_second = (
            _member_backward(model, outcome, t, step, 0, z1_bar + to_first, seen2 * z[1], seen2)
        )
        forecast2_bar -= seen2 * to_second * scales[INVERSE_SIGMA + 1]
        result += value + log_jacobian1 + log_jacobian2
        log_sigma1_bar += by_log_sigma1
        log_sigma2_bar += by_log_sigma2 - seen2 * to_second * z[1]
        fisher_z_bar += by_fisher_z + by_first + by_second + seen1 * seen2 * scales[RHO]
        for member in range(outcome.members):
            flow = forecast2_bar if member else forecast1_bar
            slot_backward(rows, p, outcome, t, step, outcome.mean + member, flow)
            flow += push2_bar if member else push1_bar
            if outcome.timed_place >= 0:
                timed_push_backward(p, outcome, step, member, flow)
            else:
                slot_backward(rows, p, outcome, t, step, outcome.push + member, flow)
        if outcome.scale_varies or step == begin:
            _scale_backward(model, outcome, t, step, 0, log_sigma1_bar)
            _scale_backward(model, outcome, t, step, 1, log_sigma2_bar)
            _scale_backward(model, outcome, t, step, 2, fisher_z_bar)
            log_sigma1_bar = log_sigma2_bar = fisher_z_bar = lanes(0.0)
    if outcome.is_response and rows.nu >= 0:
        model.hyper.theta_bar[rows.nu] += total(nu_bar)
    return result
