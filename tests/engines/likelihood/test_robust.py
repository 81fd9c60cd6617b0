"""Tests of the residuals where persons differ in their SD."""

import numpy as np
import pytest
from dense_diaries import between, by_role, pair
from generators import diary
from scipy import stats
from support import couples, model
from world import World

import dyadmelsm as dm
from dyadmelsm.engines.likelihood.robust import ByCouple

FORMULAS = ("y ~ (1 | person)", "sigma ~ z")


def uneven(seed, count):
    frame = World(count, 20, inertia=0, cross_lag=0, trend=0, scale_sd=0.35).diary(seed)
    return frame.assign(z=np.random.default_rng(seed).standard_normal(count)[frame["dyad"]])


def test_each_couples_deviance_equals_dense_algebra():
    frame = diary(1, couples=12, days=6, rho=0.3, missing=0.2)
    results = model(couples(frame), "y ~ (1 | person)").fit_ml()._results
    marginal, values = results.objective, results.estimate.values
    named, expected = dict(zip(results.design.names, values, strict=True)), []
    mean, sigma, sd = (
        [named[name.format(role)] for role in "FM"]
        for name in ("Intercept[{}]", "sigma[{}]", "sd(Intercept[{}] | person)")
    )
    for _, rows in frame.groupby("dyad"):
        same_day = np.equal.outer(*[rows["day"].to_numpy()] * 2)
        cov = between(rows, pair(sd, named["cor(Intercept[F], Intercept[M] | person)"]))
        cov += same_day * between(rows, pair(sigma, named["rho"]))
        logs = stats.multivariate_normal.logpdf(rows["y"], by_role(rows, mean), cov)
        expected.append(-2 * logs - len(rows) * np.log(2 * np.pi))
    assert ByCouple(marginal).deviances(marginal.point_of(values)) == pytest.approx(expected)


def test_with_ar_the_couples_deviances_add_up():
    frame = diary(2, couples=12, days=6, inertia=0.4, missing=0.3)
    fit = model(couples(frame), "y ~ ar(1) + (1 | person)", "sigma ~ x").fit_ml()
    marginal = fit._results.objective
    total = ByCouple(marginal).deviances(marginal.point_of(fit._results.estimate.values)).sum()
    assert total + len(frame) * np.log(2 * np.pi) == pytest.approx(fit.deviance)


def test_errors_are_those_of_a_jackknife_of_whole_fits():
    frame, names = uneven(1, 30), ["sigma~Intercept", "sigma~z", "rho"]

    def fit(rows):
        return model(couples(rows), *FORMULAS, distinguishable=False).fit_ml()

    without = [fit(frame[frame["dyad"] != k]).model_based().summary() for k in range(30)]
    jackknife = np.std([each.loc[names, "estimate"] for each in without], axis=0) * np.sqrt(29)
    whole = fit(frame)
    assert whole.summary().loc[names, "std_error"].to_numpy() == pytest.approx(jackknife, rel=0.1)
    assert whole.model_based().summary().loc["sigma~z", "std_error"] < 0.6 * jackknife[1]


def test_a_likelihood_ratio_is_scaled_to_about_the_robust_wald_test():
    data = couples(uneven(2, 400))
    fits = {
        name: model(data, *FORMULAS[:size], distinguishable=False).fit_ml()
        for size, name in enumerate(["plain", "with z"], 1)
    }
    row = dm.compare(fits).loc["with z"]
    wald = fits["with z"].summary().loc["sigma~z", "statistic"]
    assert row["distribution"] == "robust F(1, 399)"
    assert row["statistic"] == pytest.approx(wald**2, rel=0.1)
    plain = dm.compare({name: fit.model_based() for name, fit in fits.items()}).loc["with z"]
    assert plain["statistic"] == pytest.approx(fits["plain"].deviance - fits["with z"].deviance)


def test_distinguishability_is_robust_where_the_residuals_differ():
    fit = model(couples(uneven(3, 30)), "y ~ (1 | person)").fit_ml()
    robust, plain = fit.distinguishability(), fit.model_based().distinguishability()
    assert robust["distribution"].tolist() == ["robust F(3, 29)", "chi2(1)", "robust F(2, 29)"]
    assert plain["distribution"].tolist() == ["chi2(3)", "chi2(1)", "chi2(2)"]
