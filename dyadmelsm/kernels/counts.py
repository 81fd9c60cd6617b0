"""The Poisson and negative binomial likelihoods, with a log link."""

import math

from dyadmelsm.kernels.compiling import entry, inlined
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.lanes import Lanes, exp, lanes, log, total
from dyadmelsm.kernels.rows import SIGNATURE, answer, finished, predictor, predictor_backward


@entry(SIGNATURE)
def poisson(model: ModelRecord, batch: int) -> float:
    rows, result = model.rows, lanes(0.0)
    for member in range(1 + rows.paired):
        for t in range(rows.starts[batch], rows.starts[batch + 1]):
            (has, y), mu = answer(rows, t, member), predictor(rows, t, rows.mu + member)
            mean = has * exp(mu)
            result += y * mu - mean
            predictor_backward(rows, t, rows.mu + member, y - mean)
    return finished(rows, result)


@inlined
def overdispersed(y: Lanes, mu: Lanes, mean: Lanes, alpha: float) -> tuple[Lanes, Lanes, Lanes]:
    """The log probability without its gamma functions; its slopes in mu and in log alpha."""
    stretch, slope = log(1 + mean * (1 / alpha)), alpha * (y - mean) / (alpha + mean)
    return y * (mu - math.log(alpha)) - (y + alpha) * stretch, slope, -slope - alpha * stretch


@entry(SIGNATURE)
def negative_binomial(model: ModelRecord, batch: int) -> float:
    rows, h, result = model.rows, model.hyper, lanes(0.0)
    for member in range(1 + rows.paired):
        alpha, log_alpha_bar = math.exp(h.theta[rows.shape[member, 0]]), lanes(0.0)
        for t in range(rows.starts[batch], rows.starts[batch + 1]):
            (has, y), mu = answer(rows, t, member), predictor(rows, t, rows.mu + member)
            value, by_mu, by_log_alpha = overdispersed(y, mu, has * exp(mu), alpha)
            result += value
            log_alpha_bar += by_log_alpha
            predictor_backward(rows, t, rows.mu + member, by_mu)
        h.theta_bar[rows.shape[member, 0]] += total(log_alpha_bar)
    return finished(rows, result)
