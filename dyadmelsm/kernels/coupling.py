"""What correlated residuals of several outcomes add to the densities of each one's pair.

Each pair becomes a sum and a difference of variance 1, which are uncorrelated at any rho. Together
these are w ~ N(0, C), and with Q the inverse of C an occasion gains (log det Q - w'(Q - I)w) / 2.
"""

import math

from dyadmelsm.kernels.compiling import kernel
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.hyper import tanh
from dyadmelsm.kernels.lanes import Lanes, lanes, total
from dyadmelsm.kernels.triangular import factorise, invert_from_root
from dyadmelsm.kernels.unseen import RHO, states


@kernel
def set_correlations(model: ModelRecord) -> None:
    """A matrix that is not positive definite gives NaN, and so the point is rejected."""
    c = model.process[0].coupling
    n = len(c.C)
    for i in range(n):
        for j in range(n):
            c.C[i, j] = 1.0 if i == j else 0.0
    for e in range(len(c.entries)):
        i, j = c.entries[e, 0], c.entries[e, 1]
        c.C[i, j] = c.C[j, i] = tanh(model.hyper.theta[c.entries[e, 2]])
        c.C_bar[e], c.products[e] = 0.0, lanes(0.0)
    for i in range(n):
        for j in range(i + 1):
            c.root[i, j] = c.C[i, j]
    factorise(c.root, c.root_inverse, n)
    invert_from_root(c.root, c.root_inverse, c.Q)


@kernel
def couple(model: ModelRecord, first: int, steps: int) -> Lanes:
    """Returns what the batch gains, and sets each outcome's `z_bar`."""
    p = model.process[0]
    c, result, occasions = p.coupling, lanes(0.0), lanes(0.0)
    n, w, v, scales = len(c.C), c.w, c.v, c.scales
    for step in range(p.lead, steps):
        seen, sampled = states(p, p.outcomes[p.first_response], first + step, 0)
        occasions += seen + sampled
        for i in range(0, n, 2):
            outcome = p.outcomes[p.first_response + i // 2]
            if outcome.members == 1:
                scales[i], scales[i + 1] = lanes(1.0), lanes(0.0)
            elif outcome.scale_varies or step == p.lead:
                rho = outcome.scales[step * outcome.scale_varies, RHO]
                scales[i], scales[i + 1] = 1 / math.sqrt(2 + 2 * rho), 1 / math.sqrt(2 - 2 * rho)
            z1, z2 = outcome.z[step, 0], outcome.z[step, 1]
            w[i], w[i + 1] = (z1 + z2) * scales[i], (z1 - z2) * scales[i + 1]
        for i in range(n):
            value = lanes(0.0)
            for j in range(n):
                value += c.Q[i, j] * w[j]
            v[i] = value
        for e in range(len(c.entries)):
            c.products[e] += v[c.entries[e, 0]] * v[c.entries[e, 1]]
        for i in range(0, n, 2):
            outcome = p.outcomes[p.first_response + i // 2]
            rho, z_bar = outcome.scales[step * outcome.scale_varies, RHO], outcome.z_bar[step]
            sum_bar, difference_bar = w[i] - v[i], w[i + 1] - v[i + 1]
            of_sum, of_difference = 0.5 * sum_bar * w[i], 0.5 * difference_bar * w[i + 1]
            result += of_sum + of_difference
            z_bar[0] = sum_bar * scales[i] + difference_bar * scales[i + 1]
            z_bar[1] = sum_bar * scales[i] - difference_bar * scales[i + 1]
            z_bar[2] = of_difference * (1 + rho) - of_sum * (1 - rho)
    determinant = 1.0
    for i in range(n):
        determinant *= c.root_inverse[i]
    for e in range(len(c.entries)):
        expected = total(occasions) * c.Q[c.entries[e, 0], c.entries[e, 1]]
        c.C_bar[e] += total(c.products[e]) - expected
    return result + occasions * math.log(determinant)


@kernel
def correlations_backward(model: ModelRecord) -> None:
    c = model.process[0].coupling
    for e in range(len(c.entries)):
        value = c.C[c.entries[e, 0], c.entries[e, 1]]
        model.hyper.theta_bar[c.entries[e, 2]] += c.C_bar[e] * (1 - value * value)
