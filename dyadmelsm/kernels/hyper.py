"""From the sampler's point to theta, with the priors and the Jacobians. Constants are left out."""

import math
from typing import Any

from dyadmelsm.kernels.compiling import kernel
from dyadmelsm.kernels.fields import Hyper
from dyadmelsm.kernels.lanes import lanes, total
from dyadmelsm.kernels.records import flat

FREE, LOG_OF_SOFTPLUS, ABOVE, BELOW, BETWEEN = range(5)
IDENTITY, LOG, ATANH, LOGIT = range(4)
FLAT, NORMAL, STUDENT, LAPLACE, LOG_NORMAL, GAMMA, INVERSE_GAMMA, BETA, LKJ = range(9)


@kernel
def _transform(kind: int, y: float, limits: Any) -> tuple[float, float, float]:
    """theta, its slope, and the slope of the log of that slope."""
    lower, upper, unit = limits[0], limits[1], limits[2]
    small = math.exp(-abs(y))
    sigmoid = (1.0 if y > 0 else small) / (1 + small)
    if kind == BETWEEN:
        width = upper - lower
        return lower + width * sigmoid, width * small / (1 + small) ** 2, 1 - 2 * sigmoid
    softplus = max(y, 0.0) + math.log1p(small)
    if kind == ABOVE:
        return lower + unit * softplus, unit * sigmoid, 1 - sigmoid
    if kind == BELOW:
        return upper - unit * softplus, -unit * sigmoid, 1 - sigmoid
    return math.log(unit * softplus), sigmoid / softplus, 1 - sigmoid - sigmoid / softplus


@kernel
def _log_prior(family: int, x: float, shape: Any) -> tuple[float, float]:
    """The log density and its slope."""
    a, b, c = shape[0], shape[1], shape[2]
    if family == NORMAL:
        return -0.5 * ((x - a) / b) ** 2, (a - x) / b**2
    if family == STUDENT:
        spread = c * b**2 + (x - a) ** 2
        return -0.5 * (c + 1) * math.log(spread), (c + 1) * (a - x) / spread
    if family == LAPLACE:
        return -abs(x - a) / b, math.copysign(1 / b, a - x)
    if family == LOG_NORMAL:
        z = (math.log(x) - a) / b
        return -0.5 * z**2 - math.log(x), -(z / b + 1) / x
    if family == GAMMA:
        return (a - 1) * math.log(x) - b * x, (a - 1) / x - b
    if family == INVERSE_GAMMA:
        return -(a + 1) * math.log(x) - b / x, (b / x - a - 1) / x
    if family == BETA:
        return (a - 1) * math.log(x) + (b - 1) * math.log1p(-x), (a - 1) / x - (b - 1) / (1 - x)
    return 0.0, 0.0


@kernel
def constrain(h: Hyper, x: Any) -> float:
    """Sets `point` and `theta`, starts their gradients, and returns the log prior and Jacobian."""
    for block in range(len(h.point)):
        moved = h.centre[block]
        for i in range(len(h.whitening)):
            moved += h.whitening[i, block] * x[i]
        h.point[block] = moved
        h.point_bar[block] = lanes(0.0)
    point, point_bar = flat(h.point), flat(h.point_bar)

    result = 0.0
    for j in range(len(h.theta)):
        h.theta[j], h.slope[j], h.theta_bar[j], h.combined[j] = point[j], 1.0, 0.0, 0.0
        if h.transform[j] != FREE:
            h.theta[j], h.slope[j], point_bar[j] = _transform(h.transform[j], point[j], h.limits[j])
            result += math.log(abs(h.slope[j]))

    for n in range(len(h.weight)):
        h.combined[h.weight_at[n, 0]] += h.weight[n] * h.theta[h.weight_at[n, 1]]
    for j in range(len(h.theta)):
        value, stretch, jacobian_slope = h.combined[j], 1.0, 0.0
        if h.link[j] == LOG:
            result += value
            value = math.exp(value)
            stretch, jacobian_slope = value, 1.0
        elif h.link[j] == ATANH:
            value = tanh(value)
            stretch = 1 - value * value
            # LKJ on one correlation is a power of the Jacobian itself.
            power = h.shape[j, 0] if h.family[j] == LKJ else 1.0
            result += power * math.log(stretch)
            jacobian_slope = -2 * power * value
        elif h.link[j] == LOGIT:
            value = 1 / (1 + math.exp(-value))
            stretch, jacobian_slope = value * (1 - value), 1 - 2 * value
            result += math.log(stretch)
        density, slope = _log_prior(h.family[j], value, h.shape[j])
        result += density
        h.combined[j] = slope * stretch + jacobian_slope
    for n in range(len(h.weight)):
        h.theta_bar[h.weight_at[n, 1]] += h.weight[n] * h.combined[h.weight_at[n, 0]]
    return result


@kernel
def tanh(x: float) -> float:
    """Through exp, which is quicker; its error is 1e-16 in absolute terms."""
    return 1 - 2 / (math.exp(2 * x) + 1)


@kernel
def constrain_backward(h: Hyper, x_bar: Any) -> None:
    point_bar = flat(h.point_bar)
    for j in range(len(h.theta)):
        point_bar[j] += h.theta_bar[j] * h.slope[j]
    for i in range(len(h.whitening)):
        along = lanes(0.0)
        for block in range(len(h.point)):
            along += h.whitening[i, block] * h.point_bar[block]
        x_bar[i] = total(along)
