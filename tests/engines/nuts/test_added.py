"""The fast density and its gradient follow whatever is added to the PyMC model.

`benchmarks/added_terms.py density` checks many more random models and extensions.
"""

import numpy as np
import pymc as pm
import pytest
from extensions import Compared, extend_at_random
from generators import diary
from support import couples, model

import dyadmelsm as dm


def small(n=4, days=4):
    frame = diary(1, couples=n, days=days, rho=0.3, missing=0.15)
    frame = frame.assign(z=frame["y"] * frame["v"], high=frame["y"] > 3)
    return couples(frame.assign(gappy=frame["x"].mask(np.arange(len(frame)) % 7 == 0)))


# The formulas, and the variables that the added terms read.
CASES = {
    "effects": (
        "y ~ x + (x | person) + (1 | day); sigma ~ (1 | person)",
        "person_effects day_effects",
    ),
    "integrated": ("y ~ x + (x | person); tau_mu ~ w", "mu_coef sd cor"),
    "lags": ("y ~ lag(y) + within(gappy) + (1 | person)", "person_effects predictor_levels"),
    "several outcomes": ("y ~ x + (1 | person); z ~ within(y) + (1 | person)", "dyad_z"),
}


@pytest.mark.parametrize("seed, name", list(enumerate(CASES)))
def test_added_terms_are_pymcs(seed, name):
    formulas, reads = CASES[name]
    built = model(small(), *formulas.split(";"))
    extend_at_random(built, seed, reads.split())
    compared = Compared(built)
    assert compared.fast.can_integrate == (name == "integrated")
    compared.assert_adds_pymcs_terms(seed)


def test_a_replaced_outcome_with_a_missing_predictor_equals_pymc():
    built = model(small(), "y ~ gappy + (1 | person)", "rho ~ 0", family="t")
    built.replace_outcome(
        lambda mu, sigma: pm.SkewNormal.dist(pm.Normal("skew"), mu=mu, sigma=sigma)
    )
    compared = Compared(built)
    assert compared.fast.terms.reads_unseen
    compared.assert_equals_pymc(1)


def test_any_prior_equals_pymc():
    priors = {
        "x": dm.Prior(
            "Normal", mu=0, sigma=dm.Prior("Weibull", alpha=2, beta=dm.Prior("HalfNormal"))
        ),
        "Intercept[F]": dm.Prior("Gumbel", mu=3, beta=2, upper=5),
        "Intercept[M]": dm.Prior("StudentT", nu=3, mu=3, lower=1),
        "sigma": dm.Prior("Gamma", mu=1, sigma=0.5),
        "rho": dm.Prior("Triangular", lower=-0.5, c=0, upper=0.9),
    }
    Compared(model(small(), "y ~ x", priors=priors)).assert_equals_pymc(1)
