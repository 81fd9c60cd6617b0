"""The hurdle likelihoods: a logistic model of the zeros, and a log link for the other answers."""

import math

from dyadmelsm.kernels.compiling import entry, inlined
from dyadmelsm.kernels.counts import overdispersed
from dyadmelsm.kernels.fields import ModelRecord, RowsRecord
from dyadmelsm.kernels.lanes import Lanes, exp, if_less, lanes, log, polynomial, total
from dyadmelsm.kernels.masses import softplus
from dyadmelsm.kernels.rows import (
    SIGNATURE,
    answer,
    digamma,
    finished,
    predictor,
    predictor_backward,
)

# Below this, log(1 + x) and 1 - exp(-x) lose digits that their series keep.
_SMALL = 0.01
_log_series = polynomial((-1) ** n / (n + 1) for n in range(8))
_exp_series = polynomial((-1) ** n / math.factorial(n + 1) for n in range(8))


@inlined
def _hurdle(rows: RowsRecord, t: int, member: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The log probability of being zero or not; 1 where it is not; and there the answer and mu."""
    (has, y), log_odds = answer(rows, t, member), predictor(rows, t, rows.zero + member)
    positive = if_less(0.0, y, 1.0, 0.0)
    cumulant, p = softplus(log_odds)
    predictor_backward(rows, t, rows.zero + member, has - positive - has * p)
    mu = positive * predictor(rows, t, rows.mu + member)
    return (has - positive) * log_odds - has * cumulant, positive, y, mu


@entry(SIGNATURE)
def hurdle_gamma(model: ModelRecord, batch: int) -> float:
    """The first columns of `known` hold the logs of each member's positive answers."""
    rows, h, result = model.rows, model.hyper, lanes(0.0)
    for member in range(1 + rows.paired):
        log_alpha = h.theta[rows.shape[member, 0]]
        alpha, count, fit = math.exp(log_alpha), lanes(0.0), lanes(0.0)
        for t in range(rows.starts[batch], rows.starts[batch + 1]):
            value, positive, y, mu = _hurdle(rows, t, member)
            ratio = y * exp(-mu)
            result += value
            count += positive
            fit += positive * rows.known[t, member] - mu - ratio
            predictor_backward(rows, t, rows.mu + member, alpha * (ratio - positive))
        result += alpha * fit + count * (alpha * log_alpha - math.lgamma(alpha))
        by_alpha = total(fit + count * (log_alpha + 1 - digamma(alpha)))
        h.theta_bar[rows.shape[member, 0]] += alpha * by_alpha
    return finished(rows, result)


@inlined
def _above_zero(mean: Lanes, alpha: float) -> tuple[Lanes, Lanes, Lanes]:
    """The log probability of a count above zero; its slopes in mu and in log alpha."""
    odds = mean * (1 / alpha)
    rate = alpha * if_less(odds, _SMALL, odds * _log_series(odds), log(1 + odds))
    none = exp(-rate)
    some = if_less(rate, _SMALL, rate * _exp_series(rate), 1 - none)
    rate_by_mu = mean / (1 + odds)
    return log(some), none / some * rate_by_mu, none / some * (rate - rate_by_mu)


@entry(SIGNATURE)
def hurdle_negative_binomial(model: ModelRecord, batch: int) -> float:
    rows, h, result = model.rows, model.hyper, lanes(0.0)
    for member in range(1 + rows.paired):
        alpha, log_alpha_bar = math.exp(h.theta[rows.shape[member, 0]]), lanes(0.0)
        for t in range(rows.starts[batch], rows.starts[batch + 1]):
            value, positive, y, mu = _hurdle(rows, t, member)
            mean = exp(mu)
            count, by_mu, by_log_alpha = overdispersed(y, mu, mean, alpha)
            above, above_by_mu, above_by_log_alpha = _above_zero(mean, alpha)
            result += value + positive * (count - above)
            log_alpha_bar += positive * (by_log_alpha - above_by_log_alpha)
            predictor_backward(rows, t, rows.mu + member, positive * (by_mu - above_by_mu))
        h.theta_bar[rows.shape[member, 0]] += total(log_alpha_bar)
    return finished(rows, result)
