"""Tests of the residuals where persons differ in their SD."""

from itertools import product

import numpy as np
import pytest
from dense_diaries import between, by_role, pair
from generators import diary
from scipy import stats
from support import couples, model
from world import World

import dyadmelsm as dm
from dyadmelsm.engines.likelihood.by_couple import ByCouple
from dyadmelsm.engines.likelihood.robust import sign_flip_test
from dyadmelsm.engines.likelihood.scores import added_scores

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
    by_couple = ByCouple(marginal, marginal.mean_of(values))
    assert by_couple.deviances(marginal.point_of(values)) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["fit_ml", "fit_reml"])
def test_with_ar_and_crossed_effects_the_couples_deviances_add_up(method):
    frame = diary(2, couples=12, days=6, inertia=0.4, missing=0.3)
    built = model(couples(frame), "y ~ ar(1) + (1 | person) + (1 | day)", "sigma ~ x")
    results = getattr(built, method)()._results
    marginal, values = results.objective, results.estimate.values
    total = ByCouple(marginal, marginal.mean_of(values)).deviances(marginal.point_of(values)).sum()
    assert total + marginal._constant == pytest.approx(results.estimate.deviance)


def test_errors_are_those_of_a_jackknife_of_whole_fits():
    frame, names = uneven(1, 30), ["sigma~Intercept", "sigma~z", "rho"]

    def fit(rows):
        return model(couples(rows), *FORMULAS, distinguishable=False).fit_ml()

    without = [fit(frame[frame["dyad"] != k]).model_based().summary() for k in range(30)]
    whole = fit(frame)
    table = whole.summary().loc[names]
    moves = np.array([each.loc[names, "estimate"] - table["estimate"] for each in without])
    # For least squares on z, dense algebra gives the moves' excess variance and their df.
    x = np.column_stack([np.ones(30), frame.groupby("dyad")["z"].first()])
    left = np.eye(30) - x @ np.linalg.pinv(x)
    pulls = np.linalg.pinv(x)[1] / np.diag(left) / np.linalg.norm(np.linalg.pinv(x)[1])
    sizes = np.linalg.eigvalsh(np.outer(pulls, pulls) * left)
    expected = np.sqrt((moves**2).sum(axis=0) / [30 / 29, sizes.sum(), 30 / 29])
    # One Newton step overshoots for a couple that varies far more than the rest, as one does here.
    assert (table["std_error"] / expected).between(0.95, 1.2).all()
    assert table.loc["sigma~z", "df"] == pytest.approx(sizes.sum() ** 2 / (sizes @ sizes), rel=0.1)
    assert whole.model_based().summary().loc["sigma~z", "std_error"] < 0.6 * expected[1]


def test_intervals_end_where_the_p_value_says():
    fit = model(couples(uneven(4, 20)), *FORMULAS, "rho ~ z").fit_reml()
    for name in ("sigma~z[F]", "rho~z"):
        p_value = fit.summary().loc[name, "p_value"]
        ends = fit.summary(prob=1 - p_value).loc[name, ["lower", "upper"]]
        assert ends.abs().min() == pytest.approx(0, abs=1e-8)
        assert fit.hypothesis(f"{name} = 0")["p_value"].item() == pytest.approx(p_value)


def test_a_coefficient_of_few_couples_has_few_df_and_that_of_one_has_no_error():
    frame = uneven(5, 30)
    frame = frame.assign(one=1.0 * (frame["dyad"] == 0), three=1.0 * frame["dyad"].between(1, 3))
    built = model(couples(frame), FORMULAS[0], "sigma ~ one + three", distinguishable=False)
    table = built.fit_ml().summary()
    assert 2 < table.loc["sigma~three", "df"] < 3
    assert table.loc["sigma~one", ["std_error", "lower", "p_value"]].isna().all()
    assert "No standard error for sigma~one" in str(table)


@pytest.mark.parametrize("size", [1, 3])
def test_the_reference_is_that_of_all_sign_flips(size):
    flips = np.array(list(product([1], *[[1, -1]] * 9)))[..., None]
    studies = np.random.default_rng(size).standard_t(5, (10, 10, size)) / np.sqrt(10)
    p_values = [sign_flip_test(each).p_value for scores in studies for each in flips * scores]
    for level in (0.05, 0.2):
        assert np.mean(np.less(p_values, level)) == pytest.approx(level, rel=0.2)


def scores_between(small, large):
    small, large = small._results, large._results
    found = added_scores(small.objective, small.estimate, large.objective)
    return np.hstack([found.of_residuals, found.of_others])


def test_swapping_a_couples_roles_flips_the_sign_of_its_scores():
    frame = diary(3, couples=15, days=8, rho=0.3, ar=0.3, scale_sd=0.3)
    swapped = frame["role"].mask(
        frame["dyad"] == frame["dyad"][0], frame["role"].map({"F": "M", "M": "F"})
    )
    products = []
    for rows in (frame, frame.assign(role=swapped)):
        built = model(couples(rows), "y ~ ar(1) + (1 | person)")
        scores = scores_between(built.update(distinguishable=False).fit_ml(), built.fit_ml())
        products.append(scores @ scores.T)
    signs = np.r_[-1, np.ones(14)]
    assert products[1] == pytest.approx(np.outer(signs, signs) * products[0], abs=1e-4)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (["y ~ (1 | person)", "rho ~ 0"], ["y ~ ar(1) + (1 | person)"]),
        (["y ~ (1 | person)"], ["y ~ x + (1 | person)", "sigma ~ x", "rho ~ dyad_mean(x)"]),
    ],
)
def test_under_the_model_the_scores_give_about_the_likelihood_ratio(small, large):
    data = couples(diary(4, couples=300, days=8, missing=0.2))
    small, large = model(data, *small, distinguishable=False).fit_ml(), model(data, *large).fit_ml()
    statistic = (scores_between(small, large).sum(axis=0) ** 2).sum()
    assert statistic == pytest.approx(small.deviance - large.deviance, rel=0.1)


def test_in_a_large_study_compare_and_summary_agree():
    frame = uneven(2, 400)
    data = couples(frame.assign(y=3 + (frame["y"] - 3) * np.exp(0.05 * frame["z"])))
    fits = {
        name: model(data, *FORMULAS[:size], distinguishable=False).fit_ml()
        for size, name in enumerate(["plain", "with z"], 1)
    }
    row = dm.compare(fits).loc["with z"]
    wald = fits["with z"].summary().loc["sigma~z", "statistic"]
    assert row["distribution"].startswith("robust F")
    assert row["statistic"] == pytest.approx(wald**2, rel=0.15)
    plain = dm.compare({name: fit.model_based() for name, fit in fits.items()}).loc["with z"]
    assert plain["statistic"] == pytest.approx(fits["plain"].deviance - fits["with z"].deviance)


def test_a_test_that_also_adds_a_random_effect_is_robust_from_a_singular_fit():
    data = couples(diary(5, couples=20, days=8, level_sd=0, scale_sd=0.4))
    small = model(data, "y ~ (1 | person)").fit_reml()
    large = model(data, "y ~ (1 + x | person)", "sigma ~ x").fit_reml()
    assert small.diagnostics.singular
    table = dm.compare({"small": small, "large": large})
    assert table.loc["large", "distribution"].startswith("robust F")
    assert "bootstrap" not in str(table)


@pytest.mark.parametrize(("crossed", "kind"), [("", "robust F"), (" + (1 | day)", "robust chi2")])
def test_distinguishability_is_robust_where_the_residuals_differ(crossed, kind):
    frame = uneven(3, 30)
    frame = frame.assign(y=frame["y"] * np.where(frame["role"] == "F", 2, 1))
    fit = model(couples(frame), f"y ~ (1 | person){crossed}").fit_ml()
    robust, plain = fit.distinguishability(), fit.model_based().distinguishability()
    assert robust["distribution"].str.partition("(")[0].tolist() == [kind, "chi2", kind]
    assert robust["p_value"].max(skipna=False) < 0.01
    assert plain["distribution"].tolist() == ["chi2(3)", "chi2(1)", "chi2(2)"]


@pytest.mark.parametrize("crossed", ["", " + (1 | day)"])
def test_a_plain_table_is_robust_by_its_coarsest_grouping(crossed):
    frame = uneven(2, 24).query("day <= 10").rename(columns={"dyad": "family"})
    frame["y"] += np.random.default_rng(2).standard_normal((24, 11))[frame["family"], frame["day"]]

    def fit(rows):
        mean = f"y ~ (1 | family) + (1 | family:day){crossed}"
        return model(rows.assign(second=rows["role"] == "M"), mean, "sigma ~ second").fit_ml()

    table = fit(frame).summary()
    assert "robust by family;" in table.attrs["notes"][0]
    # Families with equally many answers would give 23.
    assert 22 < table["df"].filter(like="sigma~second").item() <= 23
    if not crossed:
        each = (fit(frame[frame["family"] != k]).model_based().summary() for k in range(24))
        without = [own["estimate"].filter(like="sigma~second").item() for own in each]
        error = table["std_error"].filter(like="sigma~second").item()
        assert error == pytest.approx(np.sqrt(23 * np.var(without)), rel=0.2)
