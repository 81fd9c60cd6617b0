"""Priors beyond the kernel's: PyMC's others, truncated ones, and those with priors as arguments."""

import numpy as np
import pytest
from generators import diary
from scipy import stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.density.parameter_values import draw_parameters

DATA = couples(diary(0, couples=12, days=6))
# The arguments in PyMC, and the same distribution in SciPy.
IN_SCIPY = {
    "AsymmetricLaplace": ({"kappa": 2, "mu": 1, "b": 0.5}, stats.laplace_asymmetric(2, 1, 2)),
    "ChiSquared": ({"nu": 3}, stats.chi2(3)),
    "ExGaussian": ({"mu": 1, "sigma": 2, "nu": 3}, stats.exponnorm(1.5, 1, 2)),
    "Gamma": ({"mu": 2, "sigma": 1}, stats.gamma(4, scale=0.5)),
    "Gumbel": ({"mu": 1, "beta": 2}, stats.gumbel_r(1, 2)),
    "Logistic": ({"mu": 1, "s": 2}, stats.logistic(1, 2)),
    "Moyal": ({"mu": 1, "sigma": 2}, stats.moyal(1, 2)),
    "Pareto": ({"alpha": 3, "m": 2}, stats.pareto(3, scale=2)),
    "Rice": ({"nu": 2, "sigma": 1}, stats.rice(2)),
    "SkewNormal": ({"alpha": 3, "mu": 1, "sigma": 2}, stats.skewnorm(3, 1, 2)),
    "Triangular": ({"lower": -1, "c": 0, "upper": 3}, stats.triang(0.25, -1, 4)),
    "Wald": ({"mu": 1, "lam": 1, "alpha": 2}, stats.wald(2)),
    "Weibull": ({"alpha": 2, "beta": 3}, stats.weibull_min(2, scale=3)),
}


def drawn(built, *names):
    values = draw_parameters(built._design, built._priors, 2000, np.random.default_rng(1))
    return [values[:, built._design.names.index(name)] for name in names]


@pytest.mark.parametrize("name", IN_SCIPY)
def test_support_and_draws_are_scipys(name):
    args, theirs = IN_SCIPY[name]
    built = model(DATA, "y ~ x + (1 | person)", priors={"x[F]": dm.Prior(name, **args)})
    assert built._spec.stated["x[F]"].distribution.support == theirs.support()
    assert stats.kstest(*drawn(built, "x[F]"), theirs.cdf).pvalue > 1e-5


def test_both_ways_to_truncate_agree_and_keep_the_kernel():
    t = dm.Prior("StudentT", nu=3, mu=1)
    priors = {
        "x[F]": dm.Prior("StudentT", nu=3, mu=1, lower=0),
        "x[M]": dm.Prior("Truncated", dist=t, lower=0),
        "Intercept": t,
    }
    built = model(DATA, "y ~ x + (1 | person)", priors=priors)
    assert set(built.priors.loc[["x[F]", "x[M]"], "prior"]) == {
        "StudentT(nu=3, mu=1, sigma=1, lower=0)"
    }
    assert not any(prior.distribution.needs_pymc for prior in built._priors.each)
    whole, (cut, uncut) = stats.t(3, 1), drawn(built, "x[M]", "Intercept[F]")
    assert np.median(cut) == pytest.approx(whole.isf(whole.sf(0) / 2), abs=0.01)
    assert np.median(uncut) == pytest.approx(1, abs=0.01)


def test_a_term_shares_the_prior_of_an_argument():
    shrunk = dm.Prior("Normal", mu=dm.Prior("Normal", sigma=2), sigma=1)
    built = model(DATA, "y ~ x + w + (1 | person)", priors={"common": shrunk})
    assert built.priors.loc["w[M]", "prior"] == "Normal(sigma=1, mu=Normal(mu=0, sigma=2))"
    assert {"x_mu", "w_mu"} <= set(built.pymc_model.named_vars)
    within, across = np.corrcoef(drawn(built, "x[F]", "x[M]", "w[M]"))[0, 1:]
    assert (within, across) == pytest.approx((4 / 5, 0), abs=0.1)


def test_nothing_is_drawn_from_a_flat_prior():
    with pytest.raises(dm.FormulaError, match="Nothing can be drawn"):
        model(DATA, "y ~ x + (1 | person)", priors={"x": dm.Prior("Flat")}).prior_predictive()


@pytest.mark.filterwarnings("ignore:Persons differ")
def test_a_prior_in_the_same_place_of_another_model_is_compiled_anew(monkeypatch):
    """The second of three parameters is a slope in one model, and a log SD in the other."""
    from dyadmelsm.engines.pymc import added_terms

    monkeypatch.setattr(added_terms, "compiled", lambda *graph: object())
    monkeypatch.setattr(added_terms, "_LATEST", {})
    prior, found = dm.Prior("Weibull", alpha=2, beta=3), []
    for formula, name in [("y ~ x", "x"), ("y ~ 1 + (1 | dyad)", "sigma")]:
        built = model(DATA, formula, "rho ~ 0", distinguishable=False, priors={name: prior})
        assert built._design.names.index(name) == 1
        found += [added_terms.terms_of_priors(built._design, built._priors).function for _ in "12"]
    assert found[0] is found[1] is not found[2] is found[3]
