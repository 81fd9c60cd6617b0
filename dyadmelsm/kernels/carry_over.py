"""The likelihood of a batch with ar(1) residuals: the filter of probability/residuals.py, and its adjoint."""

import math
from typing import Any

from dyadmelsm.kernels import unseen
from dyadmelsm.kernels.compiling import entry, inlined, kernel
from dyadmelsm.kernels.continuous import degrees_of_freedom, residual, tails
from dyadmelsm.kernels.fields import ModelRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, exp, lanes, log, total
from dyadmelsm.kernels.rows import SIGNATURE, finished, predictor, predictor_backward

# What the way forward saves of each occasion for the way back. KEEP is phi to the power of the gap;
# MEAN and VAR are those of each standardised residual after the occasion before.
HAS_1, HAS_2, Z_1, Z_2, INVERSE_SIGMA_1, INVERSE_SIGMA_2, KEEP_1, KEEP_2, RHO = range(9)
MEAN_1, MEAN_2, VAR_1, VAR_2, Z_1_BAR, Z_2_BAR, FISHER_Z_BAR = range(9, HISTORY := 16)


@inlined
def _kept(rows: RowsRecord, t: int, phi: float) -> Lanes:
    """phi to the power of the gap, or 0 where nothing carries over."""
    sign = rows.gaps[t, 1] + math.copysign(1.0, phi) * rows.gaps[t, 2]
    return sign * exp(rows.gaps[t, 0] * math.log(abs(phi)))


@inlined
def _forecast(saved: Any, limit: float) -> tuple[Lanes, ...]:
    """Errors, variances and covariance before the occasion; then each partner's gain on the other."""
    has1, has2, keep1, keep2 = saved[HAS_1], saved[HAS_2], saved[KEEP_1], saved[KEEP_2]
    var1, var2 = 1 - keep1 * keep1 * (1 - saved[VAR_1]), 1 - keep2 * keep2 * (1 - saved[VAR_2])
    cov = saved[RHO] * limit * (1 - keep1 * keep2)
    error1, error2 = (
        has1 * (saved[Z_1] - keep1 * saved[MEAN_1]),
        has2 * (saved[Z_2] - keep2 * saved[MEAN_2]),
    )
    # An occasion that neither answered is no step at all, and a variance can then be 0.
    gain1, gain2 = (1 - has1) * has2 / (var2 + 1 - has2), (1 - has2) * has1 / (var1 + 1 - has1)
    return error1, error2, var1, var2, cov, gain1, gain2


@inlined
def _away_from_zero(theta: float) -> float:
    return math.copysign(max(abs(math.tanh(theta)), 1e-100), theta)


@inlined
def _inertia(rows: RowsRecord, theta: float) -> tuple[float, float]:
    """phi, and the slope of its logarithm."""
    if rows.in_real_time:
        phi = max(1 / (1 + math.exp(-theta)), 1e-300)
        return phi, 1 - phi
    phi = _away_from_zero(theta)
    return phi, 1 / phi - phi


@inlined
def _lasting_share(rows: RowsRecord, phi1: float, phi2: float) -> tuple[float, float, float]:
    """As in probability/residuals.py, with the slopes of its logarithm in each phi's theta."""
    if rows.in_real_time:
        rate1, rate2 = -math.log(phi1), -math.log(phi2)
        lean = 0.5 * (rate1 - rate2) / (rate1 + rate2)
        share = 2 * math.sqrt(rate1 * rate2) / (rate1 + rate2)
        return share, lean * (1 - phi1) / rate1, -lean * (1 - phi2) / rate2
    lean = (phi2 - phi1) / (1 - phi1 * phi2)
    return math.sqrt((1 - phi1 * phi1) * (1 - phi2 * phi2)) / (1 - phi1 * phi2), lean, -lean


@kernel
def _filter(model: ModelRecord, batch: int) -> Lanes:
    """The log density of the residuals in `history`, which gets their gradients too."""
    rows, theta, nu = model.rows, model.hyper.theta, degrees_of_freedom(model)
    phi1, log_phi1_slope = _inertia(rows, theta[rows.ar[0]])
    phi2, log_phi2_slope = _inertia(rows, theta[rows.ar[1]])
    limit, log_limit_slope1, log_limit_slope2 = _lasting_share(rows, phi1, phi2)
    start, end = rows.starts[batch], rows.starts[batch + 1]

    result = mean1 = mean2 = left1 = left2 = lanes(0.0)
    for t in range(start, end):
        saved = rows.history[t - start]
        saved[KEEP_1], saved[KEEP_2] = _kept(rows, t, phi1), _kept(rows, t, phi2)
        saved[MEAN_1], saved[MEAN_2], saved[VAR_1], saved[VAR_2] = mean1, mean2, left1, left2
        error1, error2, var1, var2, cov, gain1, gain2 = _forecast(saved, limit)
        mean1 = saved[KEEP_1] * mean1 + error1 + gain1 * cov * error2
        mean2 = saved[KEEP_2] * mean2 + error2 + gain2 * cov * error1
        left1 = (1 - saved[HAS_1]) * var1 - gain1 * cov * cov
        left2 = (1 - saved[HAS_2]) * var2 - gain2 * cov * cov

    mean1_bar = mean2_bar = left1_bar = left2_bar = lanes(0.0)
    nu_bar = limit_bar = log_phi1_bar = log_phi2_bar = lanes(0.0)
    for t in range(end - 1, start - 1, -1):
        saved = rows.history[t - start]
        has1, has2, keep1, keep2, rho = (
            saved[HAS_1],
            saved[HAS_2],
            saved[KEEP_1],
            saved[KEEP_2],
            saved[RHO],
        )
        error1, error2, var1, var2, cov, gain1, gain2 = _forecast(saved, limit)

        # A member without an answer counts with variance 1 and error 0, which adds nothing.
        seen1, seen2, seen_cov = 1 + has1 * (var1 - 1), 1 + has2 * (var2 - 1), has1 * has2 * cov
        inverse = 1 / (seen1 * seen2 - seen_cov * seen_cov)
        slope1 = (seen2 * error1 - seen_cov * error2) * inverse
        slope2 = (seen1 * error2 - seen_cov * error1) * inverse
        log_kernel, weight, nu_slope = tails(nu, slope1 * error1 + slope2 * error2, has1 + has2)
        result += log_kernel + 0.5 * log(inverse)
        nu_bar += nu_slope

        gain1_bar = (mean1_bar * error2 - left1_bar * cov) * gain1
        gain2_bar = (mean2_bar * error1 - left2_bar * cov) * gain2
        z1_bar = has1 * (mean1_bar + mean2_bar * gain2 * cov - weight * slope1)
        z2_bar = has2 * (mean2_bar + mean1_bar * gain1 * cov - weight * slope2)
        var1_bar = 0.5 * has1 * (weight * slope1 * slope1 - seen2 * inverse)
        var2_bar = 0.5 * has2 * (weight * slope2 * slope2 - seen1 * inverse)
        var1_bar += (1 - has1) * left1_bar - gain2_bar * gain2 * cov
        var2_bar += (1 - has2) * left2_bar - gain1_bar * gain1 * cov
        cov_bar = has1 * has2 * (weight * slope1 * slope2 + seen_cov * inverse)
        cov_bar += gain1_bar + gain2_bar - (left1_bar * gain1 + left2_bar * gain2) * cov

        mean1_bar -= z1_bar
        mean2_bar -= z2_bar
        keep1_bar = mean1_bar * saved[MEAN_1] - 2 * keep1 * (1 - saved[VAR_1]) * var1_bar
        keep2_bar = mean2_bar * saved[MEAN_2] - 2 * keep2 * (1 - saved[VAR_2]) * var2_bar
        log_phi1_bar += (keep1_bar - cov_bar * rho * limit * keep2) * keep1 * rows.gaps[t, 0]
        log_phi2_bar += (keep2_bar - cov_bar * rho * limit * keep1) * keep2 * rows.gaps[t, 0]
        mean1_bar, mean2_bar = mean1_bar * keep1, mean2_bar * keep2
        left1_bar, left2_bar = var1_bar * keep1 * keep1, var2_bar * keep2 * keep2
        cov_bar *= 1 - keep1 * keep2
        limit_bar += cov_bar * rho

        saved[Z_1_BAR], saved[Z_2_BAR] = z1_bar, z2_bar
        saved[FISHER_Z_BAR] = cov_bar * limit * (1 - rho * rho)

    theta_bar, by_limit = model.hyper.theta_bar, total(limit_bar) * limit
    theta_bar[rows.ar[0]] += total(log_phi1_bar) * log_phi1_slope + by_limit * log_limit_slope1
    theta_bar[rows.ar[1]] += total(log_phi2_bar) * log_phi2_slope + by_limit * log_limit_slope2
    if rows.nu >= 0:
        theta_bar[rows.nu] += total(nu_bar)
    return result


@entry(SIGNATURE)
def carried_over(model: ModelRecord, batch: int) -> float:
    rows, result = model.rows, lanes(0.0)
    start, end = rows.starts[batch], rows.starts[batch + 1]
    for t in range(start, end):
        saved = rows.history[t - start]
        saved[HAS_1], saved[Z_1], saved[INVERSE_SIGMA_1], log_sigma1 = residual(rows, t, 0)
        saved[HAS_2], saved[Z_2], saved[INVERSE_SIGMA_2], log_sigma2 = residual(rows, t, 1)
        saved[RHO] = 1 - 2 / (exp(2 * predictor(rows, t, rows.rho)) + 1)
        result -= saved[HAS_1] * log_sigma1 + saved[HAS_2] * log_sigma2
    result += _filter(model, batch)
    for t in range(start, end):
        saved = rows.history[t - start]
        for member in range(2):
            z_bar, inverse_sigma = saved[Z_1_BAR + member], saved[INVERSE_SIGMA_1 + member]
            log_sigma_bar = -z_bar * saved[Z_1 + member] - saved[HAS_1 + member]
            predictor_backward(rows, t, rows.mu + member, -z_bar * inverse_sigma)
            predictor_backward(rows, t, rows.sigma + member, log_sigma_bar)
        predictor_backward(rows, t, rows.rho, saved[FISHER_Z_BAR])
    return finished(rows, result)


@entry(SIGNATURE)
def of_completed(model: ModelRecord, batch: int) -> float:
    """For the latent values behind coarse answers, once `unseen.fill` has placed them."""
    rows, p = model.rows, model.process[0]
    outcome, start = p.outcomes[p.first_response], rows.starts[batch]
    steps = rows.starts[batch + 1] - start
    for step in range(steps):
        saved, at = rows.history[step], max(step, p.lead)
        for member in range(2):
            seen, sampled = unseen.states(p, outcome, start + step, member)
            saved[HAS_1 + member], saved[Z_1 + member] = seen + sampled, outcome.z[at, member]
        saved[RHO] = outcome.scales[at * outcome.scale_varies, unseen.RHO]
    result = _filter(model, batch)
    for step in range(steps):
        for i in range(3):
            outcome.z_bar[step, i] = rows.history[step, Z_1_BAR + i]
    return total(result)
