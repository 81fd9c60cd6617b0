"""Synchrony, exchangeable couples and dynamics, against known truth."""

import numpy as np
import pytest
from generators import diary
from support import assert_converged, assert_recovers, couples, fit, model, public_data, short_fit


def test_a_negative_rho_and_the_slope_it_implies():
    frame = diary(1, couples=100, rho=-0.4, one_sided=0.25)
    frame.loc[frame["role"] == "M", "y"] *= 2
    fitted = fit(couples(frame), "y ~ (1 | person)")
    assert_recovers(fitted, {"rho": -0.4})
    slopes = fitted.implied_slopes()
    assert (np.abs(slopes["estimate"] - [-0.2, -0.8]) < 3.5 * slopes["std_error"]).all()
    assert "slopes that rho implies" in repr(fitted.summary())


def test_rho_in_two_groups():
    fitted = fit(
        couples(diary(2, couples=100, rho=(0, 0.6), one_sided=0.25)),
        "y ~ (1 | person)",
        "rho ~ group",
    )
    assert_recovers(fitted, {"rho~Intercept": 0, "rho~group[b]": np.arctanh(0.6)})


def test_rho_that_differs_between_couples():
    frame = diary(3, couples=120, days=30, rho=0.3, rho_sd=0.3, scale_sd=0.3, one_sided=0.25)
    fitted = fit(couples(frame), "y ~ (1 | person)", "sigma ~ (1 | person)", "rho ~ (1 | dyad)")
    assert_recovers(fitted, {"rho~Intercept": np.arctanh(0.3), "sd(rho~Intercept | dyad)": 0.3})
    assert "cor(sigma~Intercept[F], rho~Intercept | person)" in fitted.summary().index


def test_exchangeable_members():
    frame = diary(4, couples=250, days=20, slope=0.2, rho=0.3, scale_sd=0.3)
    fitted = fit(
        couples(frame, partner=None, person="role"), "y ~ x + (1 | person)", "sigma ~ (1 | person)"
    )
    truth = {
        "x": 0.2,
        "rho": 0.3,
        "sd(Intercept | person)": 0.7,
        "sd(sigma~Intercept | person)": 0.3,
    }
    truth |= {
        "cor(Intercept, Intercept[partner] | person)": 0.3,
        "cor(Intercept, sigma~Intercept[partner] | person)": 0,
    }
    assert_recovers(fitted, truth)


def test_latent_lags_are_unbiased_where_observed_ones_are_not():
    """One short diary with gaps. `benchmarks/coverage.py` has the other lengths, many times over."""
    data = couples(diary(5, couples=320, days=7, inertia=0.4, cross_lag=0.2, rho=0.3, missing=0.2))
    formula = "y ~ lag(y) + lag(partner(y)) + (1 | person)"
    latent = short_fit(model(data, formula, distinguishable=False))
    truth = {"lag(y)": 0.4, "lag(partner(y))": 0.2, "rho": 0.3, "sigma": np.exp(-0.5)}
    assert_recovers(latent, truth | {"sd(Intercept | person)": 0.7})
    assert "No rows dropped" in repr(latent.model)
    observed = latent.model.update("y ~ within(lag(y)) + within(lag(partner(y))) + (1 | person)")
    assert observed.fit_reml().summary().loc["within(lag(y))", "estimate"] < 0.2


def test_ar_residuals_with_gaps_rho_and_a_random_scale():
    frame = diary(
        6, couples=100, days=30, ar=np.array([0.6, -0.3]), rho=0.4, scale_sd=0.3, missing=0.3
    )
    fitted = fit(couples(frame), "y ~ ar(1) + (1 | person)", "sigma ~ (1 | person)")
    truth = {"ar(1)[F]": 0.6, "ar(1)[M]": -0.3, "rho": 0.4, "sigma~Intercept[F]": -0.5}
    assert_recovers(fitted, truth | {"sd(sigma~Intercept[M] | person)": 0.3})


def test_the_t_family_with_rho():
    frame = diary(7, couples=100, nu=4, rho=0.4, scale_sd=0.3, one_sided=0.25)
    fitted = fit(couples(frame), "y ~ (1 | person)", "sigma ~ (1 | person)", family="t")
    assert_recovers(fitted, {"nu": 4, "rho": 0.4, "sigma~Intercept[F]": -0.5})


def test_the_latent_mean_predicts_the_scale():
    frame = diary(8, couples=200, days=7, scale_sd=0.2, scale_on_level=0.4)
    fitted = fit(couples(frame), "y ~ (1 | person)", "sigma ~ shared(between(y)) + (1 | person)")
    assert_recovers(fitted, {"sigma~between(y)": 0.4})


def test_a_tau_predictor_that_varies_by_occasion():
    frame = diary(9, couples=100, level_sd=0)
    own = np.random.default_rng(9).normal(size=(101, 2))[frame["dyad"], (frame["role"] == "M") * 1]
    frame["y"] += np.exp(-0.4 + 0.3 * frame["x"]) * own
    fitted = fit(couples(frame), "y ~ (1 | person)", "tau_mu ~ x", distinguishable=False)
    assert_recovers(fitted, {"tau(Intercept)~x": 0.3, "tau(Intercept)~Intercept": -0.4})


def test_hedekers_model_converges():
    parts = ("posmood ~ alone + genderf + (1 | id)", "sigma ~ alone + genderf + (1 | id)")
    assert_converged(fit(public_data("posmood"), *parts, "tau_mu ~ alone + genderf", bounds=False))


def test_random_inertia_cross_lags_scale_and_synchrony_on_the_real_diary():
    """A short fit of some couples. `benchmarks/recovery.py real-diaries` fits all to convergence."""
    frame, lags = public_data("barkalifa"), "lag(vigor) + lag(partner(vigor))"
    data = couples(frame[frame["couple"].isin(frame["couple"].unique()[:16])], dyad="couple")
    mean = f"vigor ~ {lags} + (1 + {lags} | person)"
    fitted = short_fit(model(data, mean, "sigma ~ (1 | person)", "rho ~ (1 | dyad)"))
    inertia = fitted.summary().query("kind == 'coef' and term == 'lag(vigor)'")
    assert inertia["estimate"].between(0, 0.6).tolist() == [True, True]


def test_the_pymc_model_of_ar_1_has_a_gradient():
    data = couples(diary(1, couples=4, days=4, missing=0.2))
    plain = model(data, "y ~ ar(1)", distinguishable=False).pymc_model
    point = {name: value + 0.2 for name, value in plain.initial_point().items()}
    density = plain.compile_logp(mode="FAST_COMPILE")
    by_differences = [
        (density({**point, name: value + step}) - density({**point, name: value - step})) / 2e-6
        for name, value in point.items()
        for step in 1e-6 * np.eye(np.size(value)).reshape(-1, *np.shape(value))
    ]
    gradient = plain.compile_dlogp(mode="FAST_COMPILE")(point)
    assert gradient == pytest.approx(by_differences, abs=1e-5)
