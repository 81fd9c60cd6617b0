"""The likelihood of a batch with ar(1) residuals: the filter of terms/residuals.py, and its adjoint."""

import math
from typing import Any

from dyadmelsm.kernels.compiling import entry, inlined
from dyadmelsm.kernels.fields import MU_1, MU_2, RHO, SIGMA_1, SIGMA_2, Model, Rows
from dyadmelsm.kernels.lanes import Lanes, exp, lanes, log, total
from dyadmelsm.kernels.occasions import (
    SIGNATURE,
    degrees_of_freedom,
    predictor,
    predictor_backward,
    residual,
    tails,
)

HISTORY = 13  # numbers that the way forward keeps for the way back, for each occasion


@inlined
def _kept(rows: Rows, t: int, phi: float) -> Lanes:
    """phi to the power of the gap, or 0 where nothing carries over."""
    sign = rows.gaps[t, 1] + math.copysign(1.0, phi) * rows.gaps[t, 2]
    return sign * exp(rows.gaps[t, 0] * math.log(abs(phi)))


@inlined
def _forecast(past: Any, limit: float) -> tuple[Lanes, ...]:
    """Errors, variances and covariance before the occasion; then each partner's gain on the other."""
    has1, has2, keep1, keep2 = past[0], past[1], past[6], past[7]
    var1, var2 = 1 - keep1 * keep1 * (1 - past[11]), 1 - keep2 * keep2 * (1 - past[12])
    cov = past[8] * limit * (1 - keep1 * keep2)
    error1, error2 = has1 * (past[2] - keep1 * past[9]), has2 * (past[3] - keep2 * past[10])
    return error1, error2, var1, var2, cov, (1 - has1) * has2 / var2, (1 - has2) * has1 / var1


@inlined
def _away_from_zero(theta: float) -> float:
    return math.copysign(max(abs(math.tanh(theta)), 1e-100), theta)


@entry(SIGNATURE)
def carried_over(model: Model, batch: int) -> float:
    rows, theta, nu = model.rows, model.hyper.theta, degrees_of_freedom(model)
    phi1, phi2 = _away_from_zero(theta[rows.ar[0]]), _away_from_zero(theta[rows.ar[1]])
    limit = math.sqrt((1 - phi1 * phi1) * (1 - phi2 * phi2)) / (1 - phi1 * phi2)
    start, end = rows.starts[batch], rows.starts[batch + 1]

    result = mean1 = mean2 = left1 = left2 = lanes(0.0)
    for t in range(start, end):
        past = rows.history[t - start]
        past[0], past[2], past[4], log_sigma1 = residual(rows, t, 0)
        past[1], past[3], past[5], log_sigma2 = residual(rows, t, 1)
        past[6], past[7] = _kept(rows, t, phi1), _kept(rows, t, phi2)
        past[8] = 1 - 2 / (exp(2 * predictor(rows, t, RHO)) + 1)
        past[9], past[10], past[11], past[12] = mean1, mean2, left1, left2
        error1, error2, var1, var2, cov, gain1, gain2 = _forecast(past, limit)
        mean1 = past[6] * mean1 + error1 + gain1 * cov * error2
        mean2 = past[7] * mean2 + error2 + gain2 * cov * error1
        left1 = (1 - past[0]) * var1 - gain1 * cov * cov
        left2 = (1 - past[1]) * var2 - gain2 * cov * cov
        result -= past[0] * log_sigma1 + past[1] * log_sigma2

    mean1_bar = mean2_bar = left1_bar = left2_bar = lanes(0.0)
    nu_bar = limit_bar = log_phi1_bar = log_phi2_bar = lanes(0.0)
    for t in range(end - 1, start - 1, -1):
        past = rows.history[t - start]
        has1, has2, keep1, keep2, rho = past[0], past[1], past[6], past[7], past[8]
        error1, error2, var1, var2, cov, gain1, gain2 = _forecast(past, limit)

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
        keep1_bar = mean1_bar * past[9] - 2 * keep1 * (1 - past[11]) * var1_bar
        keep2_bar = mean2_bar * past[10] - 2 * keep2 * (1 - past[12]) * var2_bar
        log_phi1_bar += (keep1_bar - cov_bar * rho * limit * keep2) * keep1 * rows.gaps[t, 0]
        log_phi2_bar += (keep2_bar - cov_bar * rho * limit * keep1) * keep2 * rows.gaps[t, 0]
        mean1_bar, mean2_bar = mean1_bar * keep1, mean2_bar * keep2
        left1_bar, left2_bar = var1_bar * keep1 * keep1, var2_bar * keep2 * keep2
        cov_bar *= 1 - keep1 * keep2
        limit_bar += cov_bar * rho

        predictor_backward(rows, t, MU_1, -z1_bar * past[4])
        predictor_backward(rows, t, MU_2, -z2_bar * past[5])
        predictor_backward(rows, t, SIGMA_1, -z1_bar * past[2] - has1)
        predictor_backward(rows, t, SIGMA_2, -z2_bar * past[3] - has2)
        predictor_backward(rows, t, RHO, cov_bar * limit * (1 - rho * rho))

    theta_bar, by_limit = model.hyper.theta_bar, total(limit_bar) * limit / (1 - phi1 * phi2)
    theta_bar[rows.ar[0]] += total(log_phi1_bar) * (1 / phi1 - phi1) + by_limit * (phi2 - phi1)
    theta_bar[rows.ar[1]] += total(log_phi2_bar) * (1 / phi2 - phi2) + by_limit * (phi1 - phi2)
    if rows.nu >= 0:
        theta_bar[rows.nu] += total(nu_bar)
    rows.log_likelihood[0] = result
    return total(result)
