"""Normal and t residuals on independent occasions, correlated between partners."""

import math

from dyadmelsm.kernels.compiling import entry, inlined
from dyadmelsm.kernels.fields import ModelRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, total
from dyadmelsm.kernels.rows import SIGNATURE, finished, predictor, predictor_backward


@inlined
def residual(rows: RowsRecord, t: int, member: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """1 where the member answered; the standardised residual; 1 / sigma; the log of sigma."""
    y, log_sigma = rows.y[t, member], predictor(rows, t, rows.sigma + member)
    inverse_sigma = exp(-log_sigma)
    z = if_less(y, math.inf, (y - predictor(rows, t, rows.mu + member)) * inverse_sigma, 0.0)
    return if_less(y, math.inf, 1.0, 0.0), z, inverse_sigma, log_sigma


@inlined
def tails(nu: float, distance: Lanes, answers: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For a squared distance: the log kernel, its weight against a normal's, its slope in log nu."""
    if nu == math.inf:
        return -0.5 * distance, lanes(1.0), lanes(0.0)
    stretch = log(1 + distance * (1 / nu))
    weight = (nu + answers) / (nu + distance)
    return -0.5 * (nu + answers) * stretch, weight, 0.5 * (weight * distance - nu * stretch)


@inlined
def degrees_of_freedom(model: ModelRecord) -> float:
    return math.exp(model.hyper.theta[model.rows.nu]) if model.rows.nu >= 0 else math.inf


@inlined
def pair_terms(fisher_z: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Weights of the squared sum and difference of residuals; -log(1 - rho²) / 2; rho."""
    odds = exp(2 * fisher_z)
    of_sum, of_difference = 0.25 + 0.25 / odds, 0.25 + 0.25 * odds
    both = of_sum + of_difference
    return of_sum, of_difference, 0.5 * log(both), (of_difference - of_sum) / both


@entry(SIGNATURE)
def independent(model: ModelRecord, batch: int) -> float:
    rows, nu = model.rows, degrees_of_freedom(model)
    of_sum, of_difference, log_scale, rho = pair_terms(rows.coef[rows.rho])
    result = nu_bar = has2 = z2 = inverse_sigma2 = log_sigma2 = lanes(0.0)
    for t in range(rows.starts[batch], rows.starts[batch + 1]):
        has1, z1, inverse_sigma1, log_sigma1 = residual(rows, t, 0)
        if rows.paired:
            has2, z2, inverse_sigma2, log_sigma2 = residual(rows, t, 1)
        result -= has1 * log_sigma1 + has2 * log_sigma2

        # Half the gradient of the squared distance, by each residual and by Fisher's z.
        slope1, slope2, slope_rho, both = z1, z2, lanes(0.0), has1 * has2
        if rows.has_rho:
            if rows.rho_varies:
                of_sum, of_difference, log_scale, rho = pair_terms(predictor(rows, t, rows.rho))
            added, taken = z1 + z2, z1 - z2
            along = (0.5 + both * (of_sum - 0.5)) * added
            across = (0.5 + both * (of_difference - 0.5)) * taken
            slope1, slope2 = along + across, along - across
            slope_rho = (of_difference - 0.25) * taken * taken - (of_sum - 0.25) * added * added
            result += both * log_scale
        log_kernel, weight, nu_slope = tails(nu, slope1 * z1 + slope2 * z2, has1 + has2)
        result += log_kernel
        nu_bar += nu_slope

        slope1 *= weight * has1
        predictor_backward(rows, t, rows.mu, slope1 * inverse_sigma1)
        predictor_backward(rows, t, rows.sigma, slope1 * z1 - has1)
        if rows.paired:
            slope2 *= weight * has2
            predictor_backward(rows, t, rows.mu + 1, slope2 * inverse_sigma2)
            predictor_backward(rows, t, rows.sigma + 1, slope2 * z2 - has2)
        if rows.has_rho:
            predictor_backward(rows, t, rows.rho, both * (rho - weight * slope_rho))
    if rows.nu >= 0:
        model.hyper.theta_bar[rows.nu] += total(nu_bar)
    return finished(rows, result)
