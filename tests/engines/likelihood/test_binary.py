"""Binary outcomes and counts by likelihood, held to McMahon et al., R and brute force."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats
from support import REFERENCE, assert_converged, model, public_data

import dyadmelsm as dm
from dyadmelsm.analysis.binary import Probabilities, odds_ratios
from dyadmelsm.analysis.likelihood.diagnostics import criteria
from dyadmelsm.data.datasets.simulated_hcv import COEFFICIENTS, FORMULA, VARIANCE, simulated_hcv
from dyadmelsm.engines.likelihood.generalised import _settled, integrated

R = json.loads((REFERENCE / "binary.json").read_text())
DIARY = pd.read_csv(REFERENCE / "binary_couples.csv")
ONCE = DIARY.query("day == 1")
close = np.testing.assert_allclose


def pairs(frame, *formulas, family="bernoulli", distinguishable=False, **options):
    day = "day" if "day" in frame and frame["day"].nunique() > 1 else None
    data = dm.DyadData(frame, dyad="dyad", partner="role", day=day)
    return model(data, *formulas, family=family, distinguishable=distinguishable, **options)


def latent_pairs(correlation, couples=400):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(couples, 2))
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], couples)
    columns = {"x": x.ravel(), "y": 1 * (0.2 + 0.5 * x + noise > 0).ravel()}
    return pd.DataFrame(
        {"dyad": np.arange(couples).repeat(2), "role": ["a", "b"] * couples, **columns}
    )


@pytest.fixture(scope="module")
def acitelli():
    data = dm.DyadData(public_data("acitelli"), dyad="cuplid", partner="gender")
    return dm.APIM("I(simhob == 1) ~ other_pos", data, family="bernoulli", distinguishable=False)


@pytest.fixture(scope="module")
def hcv():
    data = dm.DyadData(simulated_hcv(), dyad="couple", partner="gender")
    return dm.Model(FORMULA, data, family="bernoulli", distinguishable=False).fit_ml()


@pytest.fixture(scope="module")
def wide():
    return pairs(ONCE, "wide ~ x + (1 | dyad)").fit_ml()


def test_acitelli_by_quadrature(acitelli):
    fit = acitelli.fit_ml()
    table = fit.summary()[:3]
    close(table["estimate"], [-8.75635, 0.970949, 0.708142], rtol=1e-4)
    close(table["std_error"], [2.66182, 0.410261, 0.396085], rtol=1e-4)
    close(fit.variance_test()["estimate"], 2.21443, rtol=1e-4)
    close(fit.log_likelihood, -156.29277, atol=1e-5)
    close(fit.icc()["estimate"], 2.21443 / (2.21443 + np.pi**2 / 3), rtol=1e-4)


def test_acitelli_by_laplace_which_is_called_too_rough(acitelli):
    fit = acitelli.fit_ml(points=1)
    table = fit.summary()
    close(table["estimate"][:3], [-8.3310, 0.9195, 0.6723], rtol=5e-4)
    close(table["estimate"].iloc[3] ** 2, 1.659, atol=1e-3)
    close(fit.log_likelihood, -157.266, atol=1e-3)
    assert "too few points" in repr(table)


def test_acitelli_by_gee(acitelli):
    table = acitelli.fit_gee(corrected=False).summary()
    close(table["estimate"], [-6.27299, 0.698215, 0.502544], rtol=1e-5)
    close(table["std_error"], [1.74151, 0.285128, 0.260541], rtol=1e-5)


def test_the_sampler_converges_on_acitelli_and_gives_the_same_tables(acitelli):
    fit = acitelli.fit(random_seed=1, progressbar=False)
    assert_converged(fit)
    close(fit.odds_ratios()["lower"], np.exp(fit.summary()["lower"][:3]))
    found, exact = fit.probabilities(), acitelli.fit_ml().probabilities()
    assert (abs(found["estimate"] - exact["estimate"]) < exact["std_error"] / 2).all()


def test_what_table_3_prints(hcv):
    at_theirs = replace(hcv._results.estimate, log_likelihood=-258.536111)
    close(list(criteria(hcv._design, at_theirs).values()), [529.1, 529.2, 550.6], atol=0.05)
    table = hcv.summary()
    assert (table["df"][:5] == 264).all()
    half = (table["upper"] - table["estimate"]) / table["std_error"]
    close(half[:5], (5.0365 - 4.0416) / 0.5053, rtol=2e-4)
    assert "counting 265 couples" in repr(table)


def test_the_papers_probability_and_odds_ratio(hcv):
    values = np.array([*COEFFICIENTS.values(), np.sqrt(VARIANCE)])
    found = Probabilities.of(hcv._design, {"gender": "man", "idu": 0}, within=True)(values[None])
    close(found["typical couple at gender = man, idu = 0"], 0.087, atol=5e-4)
    average = stats.norm(-2.3458, np.sqrt(VARIANCE)).expect(special.expit)
    close(found["averaged over couples at gender = man, idu = 0"], average, rtol=1e-7)
    theirs = hcv.summary().assign(estimate=values, lower=3.0466, upper=5.0365)
    ratios = odds_ratios(hcv._design, theirs, within=True)[0]
    close(
        ratios.loc["idu", ["estimate", "lower", "upper"]].astype(float),
        [56.94, 21.05, 154.01],
        rtol=1e-3,
    )


def test_the_simulated_couples_follow_tables_1_and_3():
    frame = simulated_hcv(couples=20_000)
    means = frame.groupby("gender").mean()
    close(means["idu"], [0.653, 0.615], atol=0.01)
    close(means["age"], [40.3, 39.1], atol=0.15)
    close(means["sex"], 14.7, atol=0.4)
    close(means["hcv"], [0.547, 0.506], atol=0.025)
    data = dm.DyadData(frame[:8000], dyad="couple", partner="gender")
    table = dm.Model(FORMULA, data, family="bernoulli", distinguishable=False).fit_ml().summary()
    truth = [*COEFFICIENTS.values(), np.sqrt(VARIANCE)]
    assert (abs(table["estimate"] - truth) < 3 * table["std_error"]).all()


def brute_force(frame, outcome, link, intercept, slope, sd):
    u = np.linspace(-10, 10, 20_001)
    eta = (intercept + slope * frame["x"].to_numpy())[:, None] + sd * u
    y = frame[outcome].to_numpy()[:, None]
    if link == "log":
        by_row = stats.poisson.logpmf(y, np.exp(eta))
    else:
        by_row = (special.log_expit if link == "logit" else special.log_ndtr)((2 * y - 1) * eta)
    by_couple = np.exp(pd.DataFrame(by_row).groupby(frame["dyad"].to_numpy()).sum().to_numpy())
    return np.log(integrate.trapezoid(by_couple * stats.norm.pdf(u), u)).sum()


CASES = [
    ("wide", "bernoulli", "logit"),
    ("wide", "bernoulli", "probit"),
    ("count", "poisson", "log"),
]


@pytest.mark.parametrize("sd", [0, 0.1, 1, 2, 3, 5])
@pytest.mark.parametrize(("outcome", "family", "link"), CASES)
def test_quadrature_equals_brute_force(outcome, family, link, sd):
    # Rounding makes couples alike, which are then integrated once.
    frame = ONCE.assign(x=ONCE["x"].round())
    built = pairs(frame, f"{outcome} ~ x + (1 | dyad)", family=family, link=link)
    rule = integrated(built._design, None)
    point = rule.point_of(np.array([-0.4, 0.7, sd]))
    found = -_settled(rule, point)[0].deviance(point)[0] / 2
    close(found, brute_force(frame, outcome, link, -0.4, 0.7, sd), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("outcome", "family", "link"), CASES)
def test_the_converged_fit_is_that_of_lme4_and_its_likelihood_is_whole(outcome, family, link):
    """lme4 issues 579 (an SD of 3) and 567 (a Poisson likelihood that lacked a constant)."""
    fit = pairs(ONCE, f"{outcome} ~ x + (1 | dyad)", family=family, link=link).fit_ml()
    table, theirs = fit.summary(), R["poisson" if link == "log" else link]
    close(table["estimate"], [*theirs["coef"], theirs["spread"]], rtol=1e-4)
    close(table["std_error"][:2], theirs["se"], rtol=1e-3)
    close(fit.effects()["deviation"], theirs["modes"], atol=1e-3)
    close(
        fit.log_likelihood, brute_force(ONCE, outcome, link, *table["estimate"]), rtol=0, atol=1e-6
    )


def test_laplace_is_that_of_lme4_for_one_effect_and_for_two():
    one = pairs(ONCE, "wide ~ x + (1 | dyad)").fit_ml(points=1)
    close(one.log_likelihood, R["laplace"]["log_likelihood"], atol=1e-5)
    close(one.effects()["conditional_sd"], R["laplace"]["mode_sd"], rtol=1e-4)
    two = pairs(DIARY, "daily ~ x + (1 | person)", distinguishable=True).fit_ml(points=1)
    table = two.summary()
    close(two.log_likelihood, R["persons"]["log_likelihood"], atol=1e-5)
    close(table["estimate"].iloc[[0, 2, 1, 3]], R["persons"]["coef"], atol=1e-4)
    close(table["estimate"][4:], R["persons"]["spread"], atol=1e-4)


def test_two_effects_integrate_as_on_a_fine_grid():
    frame = DIARY.query("5 < dyad <= 25")
    fit = pairs(frame, "daily ~ x + (1 | person)").fit_ml()
    intercept, slope, sd, cor = fit.summary()["estimate"]
    u = np.linspace(-8, 8, 201) * sd
    eta = (intercept + slope * frame["x"].to_numpy())[:, None] + u
    by_row = special.log_expit((2 * frame[["daily"]].to_numpy() - 1) * eta)
    own = np.exp(pd.DataFrame(by_row).groupby([frame["dyad"].values, frame["role"].values]).sum())
    normal = stats.multivariate_normal(cov=sd**2 * np.array([[1, cor], [cor, 1]]))
    weights = normal.pdf(np.dstack(np.meshgrid(u, u))) * (u[1] - u[0]) ** 2
    total = np.log(np.einsum("ja,ab,jb->j", own.values[::2], weights, own.values[1::2])).sum()
    close(fit.log_likelihood, total, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("formulas", "options", "points"),
    [
        (["daily ~ x + (1 + x | dyad)"], {}, 1),
        (["daily ~ x + (1 | person)"], {"link": "probit"}, 3),
        (["count ~ x + (1 + x | person)"], {"family": "poisson"}, 2),
        (["daily ~ x", "rho ~ day"], {}, None),
    ],
)
def test_the_gradient_is_that_of_the_deviance(formulas, options, points):
    rule = integrated(pairs(DIARY.query("dyad < 20"), *formulas, **options)._design, points)
    point = rule.start() + 0.3 * np.cos(np.arange(len(rule.units)))
    steps = 1e-5 * np.eye(len(point))
    rises = [rule.deviance(point + h)[0] - rule.deviance(point - h)[0] for h in steps]
    close(rule.deviance(point)[1], np.array(rises) / 2e-5, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "frame", "outcome", "options", "correlation"),
    [
        ("gee_logit", DIARY, "daily", {}, "exchangeable"),
        ("gee_independence", DIARY, "daily", {}, "independence"),
        ("gee_probit", ONCE, "wide", {"link": "probit"}, "exchangeable"),
        ("gee_poisson", ONCE, "count", {"family": "poisson"}, "exchangeable"),
    ],
)
def test_gee_is_that_of_geepack(name, frame, outcome, options, correlation):
    table = (
        pairs(frame, f"{outcome} ~ x + (1 | dyad)", **options)
        .fit_gee(correlation, corrected=False)
        .summary()
    )
    close(table["estimate"], R[name]["coef"], rtol=1e-6)
    close(table["std_error"], R[name]["se"], rtol=1e-6)


def test_the_variances_test_and_profile_by_brute_force(wide):
    def least(sd):
        def deviance(beta):
            return -2 * brute_force_coarsely(*beta, sd)

        return optimize.minimize(deviance, [0.0, 1.0]).fun

    def brute_force_coarsely(intercept, slope, sd):
        u, sign = np.linspace(-8, 8, 401), 2 * ONCE[["wide"]].to_numpy() - 1
        by_row = special.log_expit(sign * (intercept + slope * ONCE[["x"]].to_numpy() + sd * u))
        by_couple = np.exp(pd.get_dummies(ONCE["dyad"]).to_numpy().T @ by_row)
        return np.log(by_couple @ stats.norm.pdf(u) * 0.04).sum()

    row = wide.variance_test().iloc[0]
    for end in ("lower", "upper"):
        close(least(np.sqrt(row[end])) - wide.deviance, stats.chi2.ppf(0.95, 1), atol=1e-3)
    close(row["statistic"], least(0) - wide.deviance, atol=1e-5)
    close(row["p_value"], stats.chi2.sf(row["statistic"], 1) / 2)
    compared = dm.compare({"none": pairs(ONCE, "wide ~ x").fit_ml(), "couples": wide})
    close(compared.loc["couples", "p_value"], row["p_value"], rtol=1e-5)


def test_the_probit_rho_is_the_probit_intercept_on_another_scale():
    """So its likelihood, probabilities and errors check those of the quadrature, and the reverse."""
    shared = pairs(ONCE, "wide ~ x + (1 | dyad)", link="probit").fit_ml()
    rho = pairs(ONCE, "wide ~ x", "rho ~ 1").fit_ml()
    close(rho.log_likelihood, shared.log_likelihood, rtol=0, atol=1e-6)
    numbers = ["estimate", "std_error"]
    close(rho.summary()[numbers][2:], shared.icc()[numbers], rtol=1e-4)
    close(
        rho.probabilities({"x": 2})[numbers], shared.probabilities({"x": 2})[numbers][1:], rtol=1e-4
    )


def test_negative_dependence_is_detected_and_fitted_by_rho():
    frame = latent_pairs(-0.5)
    built = pairs(frame, "y ~ x + (1 | dyad)")
    assert "Negative dependence" in repr(built)
    with pytest.warns(UserWarning, match=r"Negative dependence.*rho ~ 1"):
        lost = built.fit_ml()
    assert lost.variance_test().iloc[0][["estimate", "lower", "p_value"]].tolist() == [0, 0, 1]
    assert "Negative" not in repr(pairs(latent_pairs(0.5), "y ~ x + (1 | dyad)"))

    fit = pairs(frame, "y ~ x", "rho ~ 1").fit_ml()
    table = fit.summary()
    assert (abs(table["estimate"] - [0.2, 0.5, -0.5]) < 3 * table["std_error"]).all()
    intercept, slope, rho = table["estimate"]
    sign = (2 * frame["y"].to_numpy() - 1).reshape(-1, 2)
    a, b = (sign * (intercept + slope * frame["x"].to_numpy().reshape(-1, 2))).T
    r = rho * sign.prod(axis=1)

    def density(t):
        return stats.norm.pdf(a - t) * special.ndtr((b - r * (a - t)) / np.sqrt(1 - r**2))

    close(
        fit.log_likelihood, np.log(integrate.quad_vec(density, 0, 15)[0]).sum(), rtol=0, atol=1e-6
    )


def test_couples_who_nearly_always_agree_still_get_the_whole_likelihood():
    y = np.tile([1, 1, 0, 0], 50)
    y[:12:2] ^= 1
    frame = latent_pairs(0, 100).assign(y=y)
    fit = pairs(frame, "y ~ x + (1 | dyad)").fit_ml()
    found = fit.summary()["estimate"]
    assert found.iloc[2] > 10
    close(fit.log_likelihood, brute_force(frame, "y", "logit", *found), rtol=0, atol=1e-6)


def test_a_rho_without_a_maximum_is_flagged():
    frame = latent_pairs(0, 60).assign(y=[1, 0, 0, 1, 0, 0] * 20)
    with pytest.warns(dm.ConvergenceWarning, match="end of its range"):
        assert not pairs(frame, "y ~ 1", "rho ~ 1").fit_ml().diagnostics.ok


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), (False, True), (1, 2)])
def test_codings_agree_the_event_is_printed_and_lone_members_stay(wide, no, yes):
    fit = pairs(
        ONCE.assign(wide=ONCE["wide"].map({0: no, 1: yes})), "wide ~ x + (1 | dyad)"
    ).fit_ml()
    close(fit.summary()["estimate"], wide.summary()["estimate"])
    assert f"The event is wide = {yes if yes is not True else 1}." in repr(fit.summary())
    assert "100 couples, 195 persons" in repr(fit)


def test_a_plain_table_gets_z_tests_and_counts_rows(wide):
    fit = dm.Model("wide ~ x + (1 | dyad)", ONCE, family="bernoulli").fit_ml()
    close(fit.bic, wide.deviance + 3 * np.log(195))
    close(
        fit.anova()["p_value"], 2 * stats.norm.sf(wide.summary().loc["x", "statistic"]), rtol=1e-4
    )


def test_predictions_for_known_and_new_couples(wide):
    table = wide.summary()["estimate"]
    eta = (
        table["Intercept"] + table["x"] * ONCE["x"] + np.take(R["logit"]["modes"], ONCE["dyad"] - 1)
    )
    close(wide.predict()["estimate"], special.expit(eta), atol=1e-4)
    new = wide.predict(pd.DataFrame({"dyad": [999], "role": ["a"], "x": [1.0]})).iloc[0]
    total = wide.hypothesis("Intercept + x").iloc[0]
    half = stats.norm.ppf(0.975) * np.hypot(total["std_error"], table.iloc[2])
    close(
        [new["lower"], new["upper"]],
        special.expit(total["estimate"] + np.array([-half, half])),
        rtol=1e-4,
    )


@pytest.mark.parametrize("method", ["fit_ml", "fit_gee"])
def test_a_saved_fit_is_the_same(wide, method, tmp_path):
    fit = getattr(wide.model, method)()
    fit.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    for name in ("summary", "probabilities", "predict"):
        assert repr(getattr(loaded, name)()) == repr(getattr(fit, name)())


@pytest.mark.parametrize(
    ("frame", "formula", "family", "names"),
    [
        (ONCE.assign(z=ONCE["wide"] + ONCE["x"] / 100), "wide ~ x + z", "bernoulli", '"z" in'),
        (
            ONCE.assign(z=ONCE["wide"] * (ONCE["dyad"] < 9)),
            "wide ~ z + x",
            "bernoulli",
            '"z" in some',
        ),
        (ONCE.assign(z=1 * (ONCE["count"] == 0)), "count ~ x + z", "poisson", '"z" in some'),
    ],
)
def test_separation_is_named(frame, formula, family, names):
    with pytest.warns(UserWarning, match=f"Separation.* by {names}"):
        built = pairs(frame, f"{formula} + (1 | dyad)", family=family)
    for method in (built.fit_ml, built.fit_gee):
        with pytest.raises(dm.DataError, match="Separation"):
            method()


def test_one_row_against_the_rule_is_no_separation():
    x = np.arange(200.0)
    y = 1 * (x > 100)
    y[[100, 101]] = 1, 0
    fit = dm.Model("y ~ x", pd.DataFrame({"x": x, "y": y}), family="bernoulli").fit_ml()
    assert fit.diagnostics.ok
    assert "Separation" not in repr(fit.model)


@pytest.mark.parametrize(
    ("frame", "formulas", "words"),
    [
        (ONCE.assign(wide=1), ["wide ~ x + (1 | dyad)"], "never varies"),
        (ONCE.assign(wide=ONCE["dyad"] % 3), ["wide ~ x + (1 | dyad)"], "has 3: 0, 1 and 2"),
        (ONCE, ["wide ~ x + (1 + x | dyad)"], "random slope.*repeated occasions"),
        (ONCE, ["wide ~ partner(wide)"], "partner's own outcome"),
        (ONCE, ["wide ~ x + (1 | dyad)", "rho ~ 1"], "specified twice"),  # glmmTMB issue 779
        (ONCE.assign(wide=ONCE["dyad"] % 2), ["wide ~ x + (1 | dyad)"], "Each dyad has one row"),
        (
            DIARY.assign(daily=DIARY["dyad"] % 2),
            ["daily ~ x + (1 | dyad)"],
            "same in all rows of each",
        ),
        (DIARY, ["daily ~ x + (1 | dyad) + (1 | day)"], r"dyad and day. Use fit\(\)"),
        (DIARY, ["daily ~ x + (1 | person)", "rho ~ 1"], r"rho and random effects. Use fit\(\)"),
    ],
)
def test_what_cannot_be_fitted_says_why(frame, formulas, words):
    with pytest.raises((dm.DataError, dm.FormulaError), match=words):
        pairs(frame, *formulas).fit_ml()


def test_what_a_fit_cannot_give_is_refused(wide):
    gee, laplace = wide.model.fit_gee(), wide.model.update("wide ~ (1 | dyad)").fit_ml(points=1)
    refusals = {
        "no restricted likelihood": wide.model.fit_reml,
        "needs clusters": dm.Model("wide ~ x", ONCE, family="bernoulli").fit_gee,
        "whole number": lambda: wide.model.fit_ml(points=0),
        "ddf is for": lambda: wide.summary(ddf="satterthwaite"),
        "bootstrap is for": wide.bootstrap,
        "no random effects": gee.icc,
        "no likelihood": lambda: dm.compare({"a": wide, "b": gee}),
        "too few points": lambda: dm.compare({"a": wide, "b": laplace}),
        "logit link": wide.model.update(link="probit").fit_ml().odds_ratios,
        r"negativebinomial.*fit\(\)": pairs(ONCE, "count ~ x", family="negativebinomial").fit_ml,
    }
    for words, call in refusals.items():
        with pytest.raises(ValueError, match=words):
            call()
    assert list(gee.probabilities().index) == ["averaged over couples"]
