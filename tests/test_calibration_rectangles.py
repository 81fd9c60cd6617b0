"""Pairs of answers that rho makes unlikely, on which a chain of the calibration study stuck."""

import numpy as np
import pytest
from scipy.special import logsumexp
from support import couples, model
from test_density import assert_equals_pymc
from test_simulate_model import blank

import dyadmelsm as dm
from dyadmelsm.terms.intervals import FAR, Ends, _log_dependence, log_mass


def test_rectangles_far_from_the_diagonal_match_direct_integration():
    rng, n = np.random.default_rng(0), 2000

    def intervals():
        centre, half, kind = rng.normal(0, 2, n), rng.uniform(0.1, 1, n), rng.random(n)
        low = np.where(kind < 0.15, -FAR, centre - half)
        return Ends(low, np.where(kind > 0.85, FAR, centre + half), np.zeros(n, bool))

    own, other, rho = intervals(), intervals(), np.tanh(rng.uniform(-2.3, 2.3, n))
    nodes, weights = (x[:, None] for x in np.polynomial.legendre.leggauss(600))
    low, high, sd = own.low.clip(-12), own.high.clip(max=12), np.sqrt(1 - rho**2)
    x = (low + high) / 2 + (high - low) / 2 * nodes
    given = log_mass((other.low - rho * x) / sd, (other.high - rho * x) / sd, "probit", np)
    exact = logsumexp(given - x**2 / 2, axis=0, b=weights * (high - low) / np.sqrt(8 * np.pi))

    independent = sum(log_mass(ends.low, ends.high, "probit", np) for ends in (own, other))
    found = independent + _log_dependence(own, other, rho, independent, np)
    assert np.mean(exact - independent < -30) > 0.05
    np.testing.assert_allclose(found, exact, rtol=0, atol=1e-4)


@pytest.mark.parametrize("side", [1, -1])
def test_the_samplers_slopes_are_those_of_its_density_there(side):
    rng = np.random.default_rng(0)
    frame = blank(40, 1)
    latent = np.repeat(rng.normal(size=40), 2) * np.tile([1, side], 40) + rng.normal(0, 0.2, 80)
    frame["y"] = np.round(4 + latent).clip(1, 7)
    frame.loc[:1, "y"] = [1, 4 + 3 * side]
    priors = {"rho": dm.Prior("Uniform", lower=0.95 * side - 0.01, upper=0.95 * side + 0.01)}
    assert_equals_pymc(model(couples(frame), "y ~ x", bounds=(1, 7), priors=priors), 1)
