"""Several outcomes by likelihood."""

import numpy as np
import pandas as pd
import pytest
from mediation_support import APIMEM, mediated_frame
from scipy import integrate, stats
from support import couples, model

import dyadmelsm as dm

NUMBERS = ["estimate", "std_error", "lower", "upper", "df", "p_value"]


@pytest.fixture(scope="module")
def data():
    return couples(mediated_frame(14).assign(secret="unused"), day=None)


@pytest.fixture(scope="module")
def fitted(data):
    return model(data, *APIMEM).fit_reml()


@pytest.mark.parametrize("ddf", [None, "satterthwaite"])
def test_each_outcome_has_the_numbers_of_its_own_fit(data, fitted, ddf):
    table, alone = fitted.summary(ddf=ddf), [model(data, text).fit_reml() for text in APIMEM]
    for name, own in zip("my", alone, strict=True):
        rows = table.loc[table["outcome"] == name, NUMBERS]
        np.testing.assert_allclose(rows, own.summary(ddf=ddf)[NUMBERS], rtol=1e-9)
    assert fitted.deviance == pytest.approx(sum(own.deviance for own in alone))
    assert fitted.aic == pytest.approx(sum(own.aic for own in alone))
    assert {"y~partner(m)[b]", "sigma(m)[a]", "rho(y)"} < set(table.index)
    assert "REML deviance" in repr(fitted)
    in_sds = fitted.summary(standardised=True).loc["y~m[a]", "standardised"]
    assert in_sds == alone[1].summary(standardised=True).loc["m[a]", "standardised"]
    limits = fitted.profile("rho(y)")[["lower", "upper"]]
    np.testing.assert_allclose(limits, alone[1].profile("rho")[["lower", "upper"]])


def test_the_likelihood_is_that_of_all_four_series(data):
    fitted = model(data, *APIMEM, distinguishable=False).fit_ml()
    p = fitted.summary()["estimate"]

    def pair(own, other):
        return np.array([[own, other], [other, own]])

    a, b, c = (pair(p[f"{y}~{x}"], p[f"{y}~partner({x})"]) for y, x in ("mx", "ym", "yx"))
    of_m, of_y = (p[f"sigma({y})"] ** 2 * pair(1, p[f"rho({y})"]) for y in "my")
    x, m, y = (data.frame[name].to_numpy().reshape(-1, 2) for name in "xmy")
    mean = p["m~Intercept"] + x @ a
    residuals = np.hstack([m - mean, y - p["y~Intercept"] - x @ c - mean @ b])
    covariance = np.block([[of_m, of_m @ b], [b @ of_m, b @ of_m @ b + of_y]])
    expected = stats.multivariate_normal(cov=covariance).logpdf(residuals).sum()
    assert fitted.log_likelihood == pytest.approx(expected, abs=1e-6)


def test_the_interval_of_a_product_is_that_of_two_t_distributions(fitted):
    table = fitted.summary()
    a, b = (stats.t(*table.loc[n, ["df", "estimate", "std_error"]]) for n in ("m~x[a]", "y~m[a]"))

    def share_below(limit):
        above = integrate.quad(lambda x: a.pdf(x) * b.cdf(limit / x), 0, np.inf)[0]
        return above + integrate.quad(lambda x: a.pdf(x) * b.sf(limit / x), -np.inf, 0)[0]

    effects = fitted.mediation("x", "m", "y", prob=0.9)
    row = effects.loc["indirect[a]: actor-actor"]
    assert row["estimate"] == pytest.approx(a.median() * b.median())
    # A share of 200,000 draws has a standard error of at most .0011.
    assert [share_below(row["lower"]), share_below(row["upper"])] == pytest.approx(
        [0.05, 0.95], abs=0.0025
    )
    assert row["p_value"] / 2 == pytest.approx(min(share_below(0), 1 - share_below(0)), abs=0.005)
    assert effects.equals(fitted.mediation("x", "m", "y", prob=0.9))
    direct = effects.loc["direct[a]: actor", ["lower", "upper"]].to_numpy(float)
    np.testing.assert_allclose(
        direct, fitted.summary(0.9).loc["y~x[a]", ["lower", "upper"]].astype(float)
    )


def test_the_interval_does_not_depend_on_where_a_moderator_is_zero(data):
    def at_one(shift):
        shifted = data.assign(z=data.frame["z"] + shift)
        fitted = model(shifted, "m ~ x * z", "y ~ m * z", distinguishable=False).fit_reml()
        return fitted.mediation("x", "m", "y", {"z": 1 + shift}).iloc[0]

    near, far = at_one(0), at_one(100)
    assert (near["z"], far["z"]) == (1, 101)
    for end in ("estimate", "lower", "upper"):
        assert far[end] == pytest.approx(near[end], abs=0.06 * near["std_error"])


def test_a_difference_across_outcomes_has_welchs_test(fitted):
    a, b = (fitted.summary().loc[name] for name in ("m~x[a]", "y~x[a]"))
    row = fitted.hypothesis("m~x[a] > y~x[a]").iloc[0]
    variances = np.array([a["std_error"], b["std_error"]]) ** 2
    df = variances.sum() ** 2 / (variances**2 / [a["df"], b["df"]]).sum()
    t = (a["estimate"] - b["estimate"]) / variances.sum() ** 0.5
    assert row[["df", "statistic", "p_value"]].tolist() == pytest.approx([df, t, stats.t.sf(t, df)])


def test_a_saved_fit_is_the_same_and_holds_no_unused_column(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fitted.summary())
    pd.testing.assert_frame_equal(loaded.mediation("x", "m", "y"), fitted.mediation("x", "m", "y"))
    assert b"secret" not in (tmp_path / "fit.nc").read_bytes()
    assert loaded.model.fit_reml().deviance == pytest.approx(fitted.deviance)


def test_a_binary_outcome_at_the_end_has_the_probit_link():
    frame = mediated_frame(60)
    data = couples(frame.assign(y=1 * (frame["y"] > 0)), day=None)
    options = {"distinguishable": False}
    fitted = model(data, "m ~ x", "y ~ m", family={"y": "bernoulli"}, **options).fit_ml()
    alone = model(data, "y ~ m", "rho ~ 1", family="bernoulli", link="probit", **options).fit_ml()
    assert fitted.summary().loc["y~m", "estimate"] == pytest.approx(
        alone.summary().loc["m", "estimate"]
    )
    assert "latent value" in " ".join(fitted.mediation("x", "m", "y").attrs["notes"])


@pytest.fixture(scope="module")
def diary():
    frame = mediated_frame(30, 5)
    return couples(frame.assign(m=frame["m"].mask(frame.index % 11 == 0), yes=1 * (frame["m"] > 0)))


def test_a_diary_whose_effects_are_apart_is_fitted_on_each_outcomes_complete_rows(diary):
    formulas = "m ~ within(x) + (1 | a | person)", "y ~ within(m) + between(m) + (1 | b | person)"
    fitted = model(diary, *formulas, distinguishable=False).fit_reml()
    alone = model(diary, formulas[1], distinguishable=False).fit_reml().summary()
    assert fitted.summary().loc["y~between(m)", "estimate"] == alone.loc["between(m)", "estimate"]
    assert "y: 28 rows dropped" in " ".join(fitted.summary().attrs["notes"])
    assert set(fitted.effects()["outcome"]) == {"m", "y"}


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        (("m ~ x", "y ~ x"), "residuals of m and y correlate"),
        (("m ~ x", "y ~ m + lag(m)"), "latent lag"),
        (("m ~ (1 | person)", "y ~ within(m) + (1 | person)"), "random effects .* correlate"),
        (("m ~ day", "y ~ within(m)"), "trend"),
        (("yes ~ x", "y ~ yes"), "behind categories"),
    ],
)
@pytest.mark.parametrize("method", ["fit_reml", "fit_ml"])
@pytest.mark.filterwarnings("ignore:.*Persons differ in their level")
def test_a_likelihood_that_is_no_product_is_refused(diary, formulas, message, method):
    family = {"yes": "bernoulli"} if "yes" in formulas[0] else "gaussian"
    with pytest.raises(dm.FormulaError, match=rf"{message}.*Use fit\(\)"):
        getattr(model(diary, *formulas, family=family), method)()


def test_gee_is_refused(data):
    with pytest.raises(dm.FormulaError, match=r"Use fit\(\)"):
        model(data, *APIMEM).fit_gee()
