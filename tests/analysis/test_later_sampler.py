"""The second stage's Gibbs sampler, against importance sampling with the effects integrated out."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from dyadmelsm.analysis.second_stage.diary_effects import DiaryEffects
from dyadmelsm.analysis.second_stage.equations import Equation
from dyadmelsm.analysis.second_stage.gibbs import Sampler
from dyadmelsm.analysis.second_stage.regressors import Factor, Layout, Product, Regressors


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(("roles", "members"), [((), 1), ((), 2), (("F", "M"), 2)])
def test_the_posterior_of_a_slope_on_a_poorly_measured_effect(roles, members, is_binary):
    """With a binary outcome each couple has one answer, which needs no double integral."""
    rng, count, draws = np.random.default_rng(1), 16, 200_000
    mean, variance = 0.5 * rng.standard_normal((2, count)), rng.uniform(0.2, 2, (2, count))
    y = 0.6 * (mean + np.sqrt(variance) * rng.standard_normal((2, count)))
    y = (y + 0.8 * rng.standard_normal((2, count)))[:members]
    if is_binary:
        y = 1.0 * (y > 0)
        if members == 2:
            y[0, ::2] = y[1, 1::2] = np.nan
    ones, layout = np.ones((2, count)), Layout(roles, members)
    regressors = Regressors.of([Product(ones), Product(ones, [Factor([0, 1], 0 * ones)])], layout)
    size = len(regressors.labels)
    covariance = np.eye(2)[..., None] * variance
    diary = DiaryEffects({}, mean, np.zeros((1, 1)), 0 * mean[None], covariance, mean[None], [])
    equation = Equation(y, regressors, np.full(size, 2.0), not roles, is_binary)
    sampler = Sampler([equation], diary, rng)
    found = np.array([sampler.later.coef[:, 1] for _ in range(150) for _ in sampler.block(1)]).T

    coef = rng.standard_normal((draws, size)) / np.sqrt(2)
    intercept, slope = (coef[:, places[:members], None] for places in regressors.places)
    fitted, spread = intercept + slope * mean[:members], slope**2 * variance[:members]
    if is_binary:
        z = (2 * y - 1) * fitted / np.sqrt(1 + spread)
        log_weights = np.nansum(special.log_ndtr(z), axis=(1, 2))
    else:
        # Drawn flat in the variances and the correlation, and weighted to the sampler's prior.
        first, second, r = *rng.uniform(0, 3, (2, draws, 1)), rng.uniform(-1, 1, (draws, 1))
        second = second if roles else first
        shared, errors = r * np.sqrt(first * second), y - fitted
        own = first + spread[:, 0]
        log_weights = stats.norm.logpdf(errors[:, 0], 0, np.sqrt(own)).sum(axis=1)
        determinant, trace, jacobian = first, 1 / first, 1
        if members == 2:
            left = np.sqrt(second + spread[:, 1] - shared**2 / own)
            given = errors[:, 1] - shared / own * errors[:, 0]
            log_weights += stats.norm.logpdf(given, 0, left).sum(axis=1)
            determinant, jacobian = first * second - shared**2, np.sqrt(first * second)
            trace = (first + second) / determinant
        log_weights += (np.log(jacobian / np.sqrt(determinant)) - 0.005 * trace)[:, 0]
    weights = special.softmax(log_weights)
    for power in (1, 2):
        own, values = found[:, 25:] ** power, coef[:, 1] ** power
        expected = weights @ values
        error = own.var() / array_stats.ess(own) + weights**2 @ (values - expected) ** 2
        assert abs(own.mean() - expected) < 4.5 * np.sqrt(error) < 0.4 * own.std()
