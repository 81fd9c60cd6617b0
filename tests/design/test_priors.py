"""Default, stated and the paper's priors."""

import numpy as np
import pytest
from generators import PAPER_MODEL, diary, paper_diary
from support import assert_recovers, couples, fit, model

import dyadmelsm as dm
from dyadmelsm.density.parameter_values import draw_parameters

DATA = couples(diary(0, couples=12, days=6))
PAPER_DATA = couples(paper_diary(0, 12, 8)[0])


def test_keys_are_terms_as_in_bambi_or_names_and_the_particular_wins():
    def normal(sigma):
        return dm.Prior("Normal", mu=0, sigma=sigma)

    priors = {
        "common": normal(9),
        "x": normal(1),
        "x[M]": normal(2),
        "group": normal(3),
        "sigma": {"x": normal(4)},
        "1|person": dm.Prior("Normal", mu=0, sigma=dm.Prior("HalfNormal", sigma=5)),
        "cor(person)": dm.Prior("LKJ", eta=6),
    }
    found = model(DATA, "y ~ x + w + group + (1 | person)", "sigma ~ x", priors=priors).priors
    assert found.loc[["x[F]", "x[M]", "group[b][F]", "sigma~x[M]", "w[F]"], "prior"].tolist() == [
        f"Normal(mu=0, sigma={sigma})" for sigma in (1, 2, 3, 4, 9)
    ]
    assert found.loc["sd(Intercept[M] | person)", "prior"] == "HalfNormal(sigma=5)"
    assert found.loc["cor(Intercept[F], Intercept[M] | person)", "prior"] == "LKJ(eta=6)"
    assert found.loc[["x[F]", "Intercept[F]"], "source"].tolist() == ["user", "default"]


@pytest.mark.parametrize(
    ("key", "name", "args", "message"),
    [
        ("xx", "Normal", {}, 'no such parameter. Did you mean "x"'),
        ("x", "Poisson", {"mu": 1}, "cannot be"),
        ("x", "Weibull", {}, "takes alpha and beta"),
        ("x", "Normal", {"sd": 1}, "takes mu, sigma and tau, not sd"),
        ("x", "Gamma", {"alpha": 1, "beta": 1, "mu": 3}, "not mu beside"),
        ("x", "Logistic", {"s": -1}, "has no density"),
        ("x", "Normal", {"sigma": dm.Prior("Normal")}, "sigma must be positive"),
        ("x", "Uniform", {"upper": dm.Prior("HalfNormal")}, "must be a number"),
        ("x", "HalfNormal", {"upper": -1}, "lower below its upper"),
        ("x", "Mine", {"dist": lambda name: None}, "holds no code"),
        ("x", "Normal", {"sigma": -1}, "above 0"),
        ("x", "Normal", {"sigma": np.ones(2)}, "one number"),
        ("sigma", "Normal", {}, "reaches outside"),
        ("cor", "Normal", {}, "LKJ"),
        ("cor(Intercept[F], Intercept[M] | person)", "LKJ", {}, "whole correlation matrix"),
    ],
)
def test_bad_priors_are_refused(key, name, args, message):
    with pytest.raises(dm.FormulaError, match=message):
        model(DATA, "y ~ x + (1 | person)", priors={key: dm.Prior(name, **args)})


def test_a_stated_prior_is_on_the_parameter_as_reported():
    data = couples(diary(1).assign(x=lambda d: d["x"] + 10))
    fitted = fit(
        data, "y ~ x + (1 | person)", priors={"Intercept": dm.Prior("Normal", mu=-1, sigma=0.001)}
    )
    assert_recovers(fitted, {"Intercept[F]": -1})
    assert {"Intercept[F]", "Intercept[M]"} == set(fitted.diagnostics.prior_only)


def test_the_papers_priors():
    second, third = (
        model(PAPER_DATA, *f, "rho ~ 0", priors="rast-ferrer").priors
        for f in (PAPER_MODEL[:2], PAPER_MODEL)
    )
    assert second["prior"].value_counts().to_dict() == {
        "LKJ(eta=1)": 45,
        "Normal(mu=0, sigma=100)": 30,
        "HalfCauchy(beta=2)": 10,
    }
    assert third["prior"].value_counts().to_dict() == {
        "LKJ(eta=1.5)": 45,
        "Normal(mu=0, sigma=100)": 30,
        "Normal(mu=-1.5, sigma=3)": 8,
        "LogNormal(mu=-1.5, sigma=3)": 6,
    }


def test_lkj_gives_every_correlation_the_same_known_range():
    built = model(PAPER_DATA, *PAPER_MODEL, "rho ~ 0", priors="rast-ferrer")
    n = 20_000
    draws = draw_parameters(built._design, built._priors, n, np.random.default_rng(0))
    inside = (np.abs(draws[:, built._design.table()["kind"] == "cor"]) < 0.553).mean(axis=0)
    assert len(inside) == 45
    assert np.abs(inside - 0.95).max() < 4 * np.sqrt(0.95 * 0.05 / n)
