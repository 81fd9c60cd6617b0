"""Speekenbrink's chapter 11, and SAS PROC MIXED's output for dyadic models.

Numbers are strings, and must be met to their last digit. The long ones that lme4 gives by default
are a few digits short of the optimum; they are held to what that costs, and lme4 with a tight
tolerance (reference/lmm_book.R) to five digits, about what its derivative-free optimiser resolves.
"""

import json

import numpy as np
import pytest
from support import REFERENCE, assert_converged, couples, public_data

import dyadmelsm as dm
from dyadmelsm.workflow.compare import compare_likelihood_fits as compare
from dyadmelsm.workflow.random_structure import maximal_model, simplify_random_effects

FORMULAS = {
    "low": "everest_meters ~ 1 + (1 | referrer)",
    "abroad": "everest_meters ~ x + (x || referrer)",
    "all": "everest_feet ~ x + (x | referrer)",
    "dating": "other_like ~ A*I + (A*I | iid) + (A*I | pid)",
}


def assert_printed(found, printed):
    for value, text in zip(np.ravel(found), printed.split(), strict=True):
        assert f"{value:.{len(text.partition('.')[2])}f}" == text


@pytest.fixture(scope="module")
def frames():
    labs = public_data("anchoring").assign(x=lambda d: np.where(d["anchor"] == "high", 0.5, -0.5))
    abroad = labs.query("us_or_international == 'International' and referrer != 'lse'")
    dates = public_data("speeddate")
    dates[["A", "I"]] = dates[["other_attr", "other_intel"]].transform(lambda x: x - x.mean())
    return {"low": abroad.query("x < 0"), "abroad": abroad, "all": labs, "dating": dates}


@pytest.fixture(scope="module")
def fits(frames):
    return {name: dm.Model(formula, frames[name]).fit_reml() for name, formula in FORMULAS.items()}


@pytest.mark.parametrize("name", FORMULAS)
def test_models_equal_lme4_at_a_tight_tolerance(fits, name):
    expected, fit = json.loads((REFERENCE / "lmm_book.json").read_text())[name], fits[name]
    close = {"rel": 1e-4} if name == "dating" else {"rel": 1e-5}
    assert fit.diagnostics.ok
    assert fit.deviance == pytest.approx(expected["deviance"], abs=1e-7)
    assert fit.deviance <= expected["default_deviance"] + 1e-8
    table = fit.summary()
    assert list(table.query("kind == 'coef'")["estimate"]) == pytest.approx(
        expected["coefficients"], **close
    )
    assert sorted(table.query("kind != 'coef'")["estimate"]) == pytest.approx(
        expected["sd_and_cor"], **close
    )
    for ddf in ("kenward-roger", "satterthwaite"):
        assert list(fit.summary(ddf=ddf)["df"].dropna()) == pytest.approx(expected[ddf], **close)


def test_random_intercepts(fits, frames):
    fit = fits["low"]
    assert_printed(fit.summary()["estimate"], "4392.9113 2618.1181 2223.2173")
    adjusted = fit.hypothesis("Intercept = 8848").iloc[0]
    plain = fit.hypothesis("Intercept = 8848", ddf="satterthwaite").iloc[0]
    assert_printed(
        [adjusted["statistic"] ** 2, adjusted["df"], plain["df"]], "33.32 7.832289 7.21293"
    )
    assert [adjusted["std_error"], plain["std_error"]] == pytest.approx(
        [771.79325, 769.65285], rel=1e-7
    )
    pooled = dm.Model("everest_meters ~ 1", frames["low"]).fit_reml()
    assert_printed(pooled.summary()["estimate"], "4471.43 3344.03")
    assert_printed(pooled.anova("Intercept = 8848")[["num_df", "df", "statistic"]], "1 373 640.621")


def test_table_11_1(fits):
    table = fits["low"].shrinkage()
    printed = {
        "no_pooling": "2746 8650 4488 1946 1432 4258 7325 3571 6703",
        "n": "44 2 36 48 31 36 73 48 56",
        "fixed": "4393 " * 9,
        "complete_pooling": "4471.43 " * 9,
        "partial_pooling": "2797 6907 4485 2015 1558 4263 7271 3594 6647",
        "deviation": "-1596 2514 92 -2378 -2834 -130 2878 -799 2254",
        "unpooled_deviation": "-1646.6 4257.1 95.5 -2446.6 -2961.3 -135.1 2932.4 -822.1 2310.1",
    }
    for column, numbers in printed.items():
        assert_printed(table[column], numbers)


def test_uncorrelated_slopes(fits, frames):
    fit = fits["abroad"]
    table = fit.summary()
    assert_printed(table["estimate"].iloc[[0, 2, 3]], "7005.51 2565.50 772.69")
    by_default = [7005.5101, 5393.8424, 2565.4998, 772.6918, 2778.4041]
    assert list(table["estimate"]) == pytest.approx(by_default, rel=3e-5)
    assert_printed(table["df"].dropna(), "7.60597 7.888")
    df = [*table["df"].dropna(), *fit.summary(ddf="satterthwaite")["df"].dropna()]
    assert df == pytest.approx([7.60597, 7.888191, 7.43610, 7.92391], rel=1e-4)
    assert fit.anova().loc["x", "statistic"] == pytest.approx(31.057, rel=1e-4)

    simpler = dm.Model("everest_meters ~ x + (1 | referrer)", frames["abroad"]).fit_reml()
    tests = compare({"slopes": fit, "intercepts": simpler}, method="ml")
    assert_printed(tests["deviance"], "12243.611 12108.938")
    assert_printed(
        [*tests["parameters"], *tests.loc["slopes", ["statistic", "df"]]], "4 5 134.673 1"
    )


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("abroad", [0, 0, 2565.4998, 772.6918, 2778.4041]),
        ("all", [0, 0, 9374.821, 1571.776, 6003.001, -0.80252]),
    ],
)
def test_where_the_book_s_last_digits_differ_they_fit_a_little_worse(fits, name, printed):
    fit, values = fits[name], np.zeros(len(printed))
    values[[fit._design.names.index(each) for each in fit.summary().index]] = printed
    assert (
        0
        < fit._results.objective.deviance(fit._results.objective.point_of(values))[0] - fit.deviance
        < 1e-7
    )


def test_correlated_slopes(fits, frames):
    table = fits["all"].summary()
    assert_printed(table["estimate"].iloc[[0, 1, 2, 5]], "22840.77 23578.76 9374.821 -0.803")
    by_default = [22840.771, 23578.761, 9374.821, 1571.776, 6003.001, -0.80252]
    assert list(table["estimate"]) == pytest.approx(by_default, rel=3e-5)
    assert_printed(table["df"].dropna(), "28.8776 29.6609")
    both = {
        "correlated": fits["all"],
        "not": dm.Model("everest_feet ~ x + (x || referrer)", frames["all"]).fit_reml(),
    }
    tests = [compare(both, method=method).loc["correlated"] for method in (None, "ml")]
    assert_printed([test["statistic"] for test in tests], "15.7812 16.3393")
    assert [test["distribution"] for test in tests] == ["chi2(1)"] * 2


def test_crossed_effects(fits):
    fit = fits["dating"]
    table = fit.summary()
    fixed = table.iloc[:4]
    assert_printed(fit.deviance, "4673.3123")
    assert list(fixed["estimate"]) == pytest.approx(
        [6.224023, 0.555389, 0.374463, -0.009394], rel=1e-3
    )
    assert list(fixed["df"]) == pytest.approx([122.85, 120.32, 100.34, 48.31], rel=1e-3)
    assert list(fixed["statistic"][:3] ** 2) == pytest.approx([7777.33, 263.42, 86.98], rel=1e-3)
    assert_printed(fit.anova().loc["A:I", ["statistic", "p_value"]], "0.42 0.522")
    printed = {
        "iid": "0.079 -0.023 0.021 -0.004 0.023 -0.021 -0.001 0.023 0.002 0.001",
        "pid": "0.285 -0.051 0.013 -0.009 0.042 -0.029 0.002 0.049 -0.002 0.002",
    }
    for group, numbers in printed.items():
        own = table[table["group"] == group]
        sd, matrix = own.query("kind == 'sd'")["estimate"], np.eye(4)
        matrix[np.triu_indices(4, 1)] = own.query("kind == 'cor'")["estimate"]
        expected = np.array(numbers.split(), float)
        found = (matrix * np.outer(sd, sd))[np.triu_indices(4)]
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=0.0005)
    assert {name.split(" | ")[1] for name in fit.diagnostics.singular_terms} == {"iid)"}
    assert "Singular fit" in repr(table)


def test_the_crossed_model_is_the_maximal_one_and_simplifies(fits, frames):
    largest = maximal_model(dm.Model("other_like ~ A*I + (1 | iid) + (1 | pid)", frames["dating"]))
    steps = simplify_random_effects(largest)
    assert steps.fits[0].deviance == pytest.approx(fits["dating"].deviance, abs=1e-7)
    assert steps.steps["change"][1] == "No correlations for iid"
    assert not steps.fit.diagnostics.singular


@pytest.mark.parametrize("name", FORMULAS)
def test_the_same_models_converge_by_sampling(fits, name):
    posterior = fits[name].model.fit(random_seed=1, progressbar=False)
    assert_converged(posterior)
    fixed = fits[name].summary().query("kind == 'coef'")
    shift = posterior.summary()["estimate"][fixed.index] - fixed["estimate"]
    assert (shift.abs() < 0.5 * fixed["std_error"]).all()


@pytest.fixture(scope="module")
def acitelli():
    data = dm.DyadData(public_data("acitelli"), dyad="cuplid", partner="gender")
    formula = "satisfaction ~ other_pos + partner(other_pos)"
    return {roles: dm.Model(formula, data, distinguishable=roles) for roles in (False, True)}


def test_exchangeable_couples(acitelli):
    fit = acitelli[False].fit_reml()
    table = fit.summary(ddf="satterthwaite")
    assert_printed(table["estimate"][:3], "0.6698 0.4004 0.2880")
    assert_printed(table["std_error"][:3], "0.3224 0.04731 0.04731")
    assert_printed(table["df"][:3], "146 273 273")
    assert_printed(fit.hypothesis("sigma ** 2; sigma ** 2 * rho")["estimate"], "0.1742 0.08176")
    assert_printed([fit.deviance, acitelli[False].fit_ml().deviance], "296.7 282.9")


def test_distinguishable_couples(acitelli):
    fit = acitelli[True].fit_reml()
    table = fit.summary(ddf="satterthwaite")
    assert_printed(table["estimate"][:6], "0.6112 0.3777 0.3215 0.6905 0.4244 0.2616")
    assert_printed(table["df"][:6], "145 " * 6)
    assert_printed(
        [*table["estimate"][6:8] ** 2, table.loc["rho", "estimate"]], "0.2075 0.1431 0.4751"
    )
    assert_printed(fit.deviance, "300.2")
    tests = compare({"roles": fit, "none": acitelli[False].fit_reml()})
    assert_printed(tests["deviance"], "282.9 275.6")
    assert tests.loc["roles", "distribution"] == "chi2(4)"


def test_dyadic_growth_curve():
    data = couples(public_data("kashy"))
    fit = dm.Model("satisfaction ~ time + (1 + time | person)", data).fit_reml()
    table = fit.summary(ddf="satterthwaite")
    assert_printed(table["estimate"][:4], "6.25915 0.0191847 6.38841 0.0098552")
    assert_printed(table["std_error"][:4], "0.069612 0.0062135 0.057241 0.0063016")
    assert_printed(table["estimate"][["sigma[man]", "sigma[woman]"]] ** 2, "0.3305 0.4047")
    assert_printed([table.loc["rho", "estimate"], fit.deviance], "0.43257 5645.9969")
