"""One outcome's pass through a batch: each value is seen, or follows from the sampler's noise.

An unseen residual is its forecast given the partner's, plus noise in units of the forecast's SD. Where
an answer says only that it lies in an interval, the noise is first mapped into that. Either way the
density is that of the completed pair, times the Jacobian.
"""

import math
from typing import Any

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.continuous import degrees_of_freedom, tails
from dyadmelsm.kernels.fields import ModelRecord, OutcomeRecord, ProcessRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, total
from dyadmelsm.kernels.masses import softplus
from dyadmelsm.kernels.rows import known_terms, known_terms_backward
from dyadmelsm.kernels.terms import latent_terms, latent_terms_backward

# What the way forward saves of each occasion. The first five have a place for each member.
SEEN_Z, Z, SIGMA, INVERSE_SIGMA, FORECAST, RHO, ROOT, HISTORY = 0, 2, 4, 6, 8, 10, 11, 12
_FAR = 150.0  # stands for an infinite end, in SDs; its exponentials stay normal numbers
_NORMAL_SLOPE = 1.6  # of the logistic curve that is nearest the normal distribution function


@inlined
def _slot(
    rows: RowsRecord, p: ProcessRecord, outcome: OutcomeRecord, t: int, step: int, slot: int
) -> Lanes:
    value = known_terms(rows, t, slot) + latent_terms(rows, p, t, step, slot)
    if outcome.is_response and rows.has_offsets and slot < len(rows.offsets[t]):
        value += rows.offsets[t, slot]
    return value


@inlined
def _slot_backward(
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
def _states(p: ProcessRecord, outcome: OutcomeRecord, t: int, member: int) -> tuple[Lanes, Lanes]:
    """1 where the value is seen, and 1 where it is sampled."""
    y = p.y[t, outcome.series + member]
    return if_less(y, math.inf, 1.0, 0.0), if_less(1e308, y, 1.0, 0.0)


@kernel
def _into_interval(noise: Lanes, low: Lanes, high: Lanes, slope: float) -> tuple[Lanes, ...]:
    """The value at the noise's quantile of a logistic distribution that is cut at low and high.

    Then the log Jacobian; the value's slopes in noise, low and high; and the log Jacobian's.
    """
    odds_low, odds_high, odds = exp(slope * low), exp(-slope * high), exp(slope * noise)
    above_low, below_high = 1 / (1 + odds_low), 1 / (1 + odds_high)
    below_low, above_high = odds_low * above_low, odds_high * below_high
    below, above = below_low + odds * below_high, above_low + odds * above_high
    by_below, by_above, overlap = 1 / below, 1 / above, odds_low * odds_high
    jacobian = odds * (below_high * by_below) * (above_low * by_above) * (1 - overlap)
    at_low, at_high = below_low * above_low, odds * below_high * above_high
    narrowing = overlap / (1 - overlap)
    return (
        log(below * by_above) * (1 / slope),
        log(jacobian),
        jacobian,
        at_low * (by_below + by_above),
        at_high * (by_below + by_above),
        slope * (1 - odds * (below_high * by_below + above_high * by_above)),
        -slope * (below_low + narrowing + at_low * (by_below - by_above)),
        slope * (above_high + narrowing - at_high * (by_below - by_above)),
    )


@inlined
def _ends(
    rows: RowsRecord, saved: Any, t: int, member: int, sampled: Lanes, centre: Lanes, sd: Lanes
) -> tuple[Lanes, Lanes]:
    """Of a sampled value, in SDs of its forecast given the partner's. A missed answer has none."""
    answered = sampled * if_less(rows.y[t, member], math.inf, 1.0, 0.0)
    forecast, inverse_sigma = saved[FORECAST + member], saved[INVERSE_SIGMA + member]
    low = ((rows.known[t, member] - forecast) * inverse_sigma - centre) / sd
    high = ((rows.known[t, 2 + member] - forecast) * inverse_sigma - centre) / sd
    low, high = if_less(low, -_FAR, -_FAR, low), if_less(_FAR, high, _FAR, high)
    return if_less(answered, 0.5, -_FAR, low), if_less(answered, 0.5, _FAR, high)


@inlined
def _given_partner(saved: Any, member: int, seen2: Lanes, has1: Lanes) -> tuple[Lanes, Lanes]:
    """The partner's residual that a member's is drawn given, and 1 where there is one.

    The first is drawn given a second that is seen, and then the second given the first.
    """
    return (saved[Z], has1) if member else (saved[SEEN_Z + 1], seen2)


@kernel
def fill(model: ModelRecord, outcome: OutcomeRecord, first: int, begin: int, end: int) -> None:
    """Sets the outcome's deviations on these steps of the batch that starts at occasion `first`."""
    rows, p = model.rows, model.process[0]
    slope = 1.0 if rows.logistic else _NORMAL_SLOPE
    for step in range(begin, end):
        t, saved = first + step, outcome.history[step]
        if outcome.scale_varies or step == begin:
            for member in range(2):
                saved[SIGMA + member] = exp(
                    _slot(rows, p, outcome, t, step, outcome.sigma + member)
                )
                saved[INVERSE_SIGMA + member] = 1 / saved[SIGMA + member]
            saved[RHO] = 1 - 2 / (exp(2 * _slot(rows, p, outcome, t, step, outcome.rho)) + 1)
            saved[ROOT] = math.sqrt(1 - saved[RHO] * saved[RHO])
        else:
            for i in (SIGMA, SIGMA + 1, INVERSE_SIGMA, INVERSE_SIGMA + 1, RHO, ROOT):
                saved[i] = outcome.history[begin, i]
        (seen1, sampled1), (seen2, _) = _states(p, outcome, t, 0), _states(p, outcome, t, 1)
        for member in range(outcome.members):
            series = outcome.series + member
            y, push = p.y[t, series], _slot(rows, p, outcome, t, step, outcome.push + member)
            forecast = _slot(rows, p, outcome, t, step, outcome.mean + member) + push
            residual = (y - forecast) * saved[INVERSE_SIGMA + member]
            saved[FORECAST + member] = forecast
            saved[SEEN_Z + member] = if_less(y, math.inf, residual, 0.0)
            saved[Z + member] = push
        for member in range(outcome.members):
            series, (seen, sampled) = outcome.series + member, _states(p, outcome, t, member)
            other, given = _given_partner(saved, member, seen2, seen1 + sampled1)
            centre, sd = saved[RHO] * other, 1 + given * (saved[ROOT] - 1)
            noise = p.epsilon[step, series]
            if outcome.is_coarse:
                low, high = _ends(rows, saved, t, member, sampled, centre, sd)
                noise = _into_interval(noise, low, high, slope)[0]
            push, z = saved[Z + member], saved[SEEN_Z + member] + sampled * (centre + sd * noise)
            saved[Z + member] = z
            p.deviation[step, series] += (seen + sampled) * (push + saved[SIGMA + member] * z)


@kernel
def fill_backward(
    model: ModelRecord, outcome: OutcomeRecord, first: int, begin: int, end: int
) -> Lanes:
    """Returns the log density of the outcome's values and noise, without its constants."""
    rows, p = model.rows, model.process[0]
    nu = degrees_of_freedom(model) if outcome.is_response else math.inf
    logistic = outcome.is_response and rows.logistic
    slope = 1.0 if logistic else _NORMAL_SLOPE
    result = nu_bar = lanes(0.0)
    seen_scales, logged = lanes(1.0), 0
    for step in range(end - 1, begin - 1, -1):
        t, saved = first + step, outcome.history[step]
        (seen1, sampled1), (seen2, sampled2) = _states(p, outcome, t, 0), _states(p, outcome, t, 1)
        has1, has2 = seen1 + sampled1, seen2 + sampled2
        z1, z2, rho, root = saved[Z], saved[Z + 1], saved[RHO], saved[ROOT]
        if logistic:
            (cumulant1, below1), (cumulant2, below2) = softplus(z1), softplus(z2)
            result += has1 * (z1 - 2 * cumulant1) + has2 * (z2 - 2 * cumulant2)
            z1_bar, z2_bar, fisher_z_bar = (
                has1 * (1 - 2 * below1),
                has2 * (1 - 2 * below2),
                lanes(0.0),
            )
        else:
            both = has1 * has2
            precision = 1 / (1 - both * rho * rho)
            slope1, slope2 = (z1 - both * rho * z2) * precision, (z2 - both * rho * z1) * precision
            log_kernel, weight, nu_slope = tails(nu, slope1 * z1 + slope2 * z2, has1 + has2)
            result += log_kernel
            nu_bar += nu_slope
            z1_bar, z2_bar = -weight * slope1, -weight * slope2
            fisher_z_bar = both * weight * slope1 * slope2 * root * root + seen1 * seen2 * rho
        # The Jacobian of sampled values cancels their SDs, so only those of seen ones are left.
        # A few occasions share one logarithm.
        seen_scales *= (1 + seen1 * (saved[SIGMA] - 1)) * (1 + seen2 * (saved[SIGMA + 1] - 1))
        seen_scales *= 1 + seen1 * seen2 * (root - 1)
        logged += 1
        if logged % 4 == 0 or step == begin:
            result -= log(seen_scales)
            seen_scales = lanes(1.0)

        forecast_bar2 = log_sigma_bar2 = push_bar2 = lanes(0.0)
        for member in range(outcome.members - 1, -1, -1):
            series, sigma, inverse_sigma = (
                outcome.series + member,
                saved[SIGMA + member],
                saved[INVERSE_SIGMA + member],
            )
            seen, sampled = (seen2, sampled2) if member else (seen1, sampled1)
            push_bar = (seen + sampled) * p.deviation_bar[step, series]
            z_bar = (z2_bar if member else z1_bar) + push_bar * sigma
            log_sigma_bar = push_bar * sigma * saved[Z + member] - seen
            other, given = _given_partner(saved, member, seen2, has1)
            centre, sd = rho * other, 1 + given * (root - 1)
            centre_bar, noise = sampled * z_bar, p.epsilon[step, series]
            noise_bar, sd_bar, forecast_bar = centre_bar * sd, centre_bar * noise, lanes(0.0)
            if outcome.is_coarse:
                low, high = _ends(rows, saved, t, member, sampled, centre, sd)
                mapped = _into_interval(noise, low, high, slope)
                result += sampled * mapped[1]
                low_bar = (noise_bar * mapped[3] + sampled * mapped[6]) / sd
                high_bar = (noise_bar * mapped[4] + sampled * mapped[7]) / sd
                noise_bar = noise_bar * mapped[2] + sampled * mapped[5]
                shift, stretch = low_bar + high_bar, low_bar * low + high_bar * high
                sd_bar = centre_bar * mapped[0] - stretch
                centre_bar -= shift
                forecast_bar = -shift * inverse_sigma
                log_sigma_bar -= shift * centre + stretch * sd
                if len(rows.cuts):
                    rows.known[t, member] = low_bar * inverse_sigma
                    rows.known[t, 2 + member] = high_bar * inverse_sigma
            p.epsilon_bar[step, series] += noise_bar
            fisher_z_bar += (centre_bar * other * root - sd_bar * given * rho) * root
            forecast_bar -= seen * z_bar * inverse_sigma
            log_sigma_bar -= z_bar * saved[SEEN_Z + member]
            if member:
                z1_bar += rho * centre_bar
                forecast_bar2, log_sigma_bar2, push_bar2 = forecast_bar, log_sigma_bar, push_bar
                continue
            forecast_bar2 -= seen2 * rho * centre_bar * saved[INVERSE_SIGMA + 1]
            log_sigma_bar2 -= rho * centre_bar * saved[SEEN_Z + 1]
            for own in range(outcome.members):
                flow = forecast_bar2 if own else forecast_bar
                _slot_backward(rows, p, outcome, t, step, outcome.mean + own, flow)
                flow += push_bar2 if own else push_bar
                _slot_backward(rows, p, outcome, t, step, outcome.push + own, flow)
                flow = log_sigma_bar2 if own else log_sigma_bar
                _slot_backward(rows, p, outcome, t, step, outcome.sigma + own, flow)
        _slot_backward(rows, p, outcome, t, step, outcome.rho, fisher_z_bar)
    if outcome.is_response and rows.nu >= 0:
        model.hyper.theta_bar[rows.nu] += total(nu_bar)
    return result
