"""Predictive checks flag what is missing, and pass the true model."""

import matplotlib
import numpy as np
import pytest
from generators import diary
from support import couples, fit, model

import dyadmelsm as dm

matplotlib.use("agg")

DATA = couples(diary(0, couples=50, days=25, inertia=0.3, rho=0.4, scale_sd=0.35, missing=0.1))
TRUE = ("y ~ lag(y) + (1 | person)", "sigma ~ (1 | person)")


def flagged(check):
    return set(check.table.index[check.table["flagged"]])


def test_the_true_model_passes_also_after_loading(tmp_path):
    fit(DATA, *TRUE).save(tmp_path / "fit.nc")
    check = dm.load(tmp_path / "fit.nc").ppc()
    assert check.ok
    assert len(check.table) == 12
    assert len(check.plot().axes) == 12
    assert "reproduces every feature" in repr(check)


@pytest.mark.parametrize(
    ("formulas", "statistic", "remedy"),
    [
        (TRUE[:1], "SD of person SDs", "(1 | person) to sigma"),
        ((*TRUE, "rho ~ 0"), "partner correlation", "add rho ~ 1"),
        (("y ~ (1 | person)", TRUE[1]), "lag-1 correlation", "add a lag"),
    ],
)
def test_what_is_missing_is_flagged(formulas, statistic, remedy):
    check = fit(DATA, *formulas).ppc()
    assert statistic in flagged(check)
    (line,) = (x for x in check.verdict.splitlines() if x.startswith(f"- {statistic} is"))
    assert remedy in line


def test_no_remedy_is_offered_that_the_model_has():
    frame = DATA.frame.assign(y=lambda d: np.exp(d["y"]).clip(upper=np.exp(d["y"]).quantile(0.9)))
    check = fit(couples(frame), *TRUE, bounds=(None, frame["y"].max())).ppc()
    assert "skew" in flagged(check)
    for present in ("bounds=", "to sigma", "add rho", "add a lag"):
        assert present not in check.verdict


def test_loo_pit_sees_heavy_tails():
    data = couples(diary(1, couples=50, days=25, nu=2.5))
    assert "LOO-PIT distance" in flagged(fit(data, "y ~ (1 | person)").ppc())
    assert "LOO-PIT distance" not in flagged(fit(data, "y ~ (1 | person)", family="t").ppc())


@pytest.mark.parametrize("carry", ["lag(y)", "I(lag(y))", "scale(lag(y))", "ar(1)"])
def test_replicated_series_feed_on_their_own_past(carry):
    """Held at the observed past, inertia .9 would come back as about .9 cubed."""
    data = couples(diary(2, couples=30, days=120, inertia=0.9))
    row = fit(data, f"y ~ {carry} + (1 | person)").ppc().table.loc["lag-1 correlation"]
    assert abs(row["replicated"] - row["observed"]) < 0.025


def test_a_conditional_model_is_checked_with_the_partner_held_fixed():
    check = fit(couples(diary(3, rho=0.4)), "y ~ within(partner(y)) + (1 | person)").ppc()
    assert "held at their observed values" in check.verdict
    assert "partner correlation" not in flagged(check)


def test_the_prior_check_sees_a_prior_in_the_wrong_place():
    formulas = ("y ~ x + (1 | person)", "sigma ~ (1 | person)")
    data = couples(diary(4, scale_sd=0.3))
    assert model(data, *formulas).prior_predictive(random_seed=1).ok
    wrong = model(data, *formulas, priors={"Intercept": dm.Prior("Normal", mu=50, sigma=1)})
    check = wrong.prior_predictive(random_seed=1)
    assert "mean of person means" in flagged(check)
    assert check.plot().axes


def test_default_priors_on_lags_mostly_give_stable_series():
    table = model(DATA, *TRUE).prior_predictive(random_seed=1).table
    row = table.loc["mean of person SDs"]
    assert row["replicated"] < 20 * row["observed"]


def test_sensitivity_finds_the_prior_that_fights_the_data():
    data = couples(diary(5, slope=0.5))
    check = fit(
        data, "y ~ x + (1 | person)", priors={"x[F]": dm.Prior("Normal", mu=0, sigma=0.05)}
    ).prior_sensitivity()
    assert "x[F]" in flagged(check)
    assert "x[M]" not in flagged(check)
    assert check.table["prior"].idxmax() == "x[F]"
    assert check.plot().axes
