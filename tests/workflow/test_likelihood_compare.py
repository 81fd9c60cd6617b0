"""Likelihood-ratio tests, the bootstrap, and the choice of random effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import REFERENCE, couples, model

import dyadmelsm as dm
from dyadmelsm.workflow.compare import compare_likelihood_fits as compare
from dyadmelsm.workflow.random_structure import maximal_model, simplify_random_effects

GROUPS = pd.read_csv(REFERENCE / "lmm_groups.csv").query("set == 3")
DIARY = couples(pd.read_csv(REFERENCE / "lmm_couples.csv").query("set == 2"))
QUIET = {"random_seed": 1, "progressbar": False}


def fits(data, small, large):
    formulas = {"large": large, "small": small}
    return {name: model(data, *text.split(";")).fit_reml() for name, text in formulas.items()}


@pytest.mark.parametrize(
    ("data", "small", "large", "method", "distribution"),
    [
        (GROUPS, "y ~ x", "y ~ x + (1 | g)", "REML", "50:50 chi2(0), chi2(1)"),
        (GROUPS, "y ~ x + (1 | g)", "y ~ x + (x | g)", "REML", "50:50 chi2(1), chi2(2)"),
        (GROUPS, "y ~ x + (x || g)", "y ~ x + (x | g)", "REML", "chi2(1)"),
        (GROUPS, "y ~ x + (1 | g)", "y ~ x + a + (1 | g)", "ML", "chi2(2)"),
        (GROUPS, "y ~ x + (1 | g)", "y ~ I(9 * x) + (x || g)", "ML", "50:50 chi2(0), chi2(1)"),
        (GROUPS, "y ~ (1 | item)", "y ~ (1 | g) + (1 | item)", "REML", "50:50 chi2(0), chi2(1)"),
        (GROUPS, "y ~ x", "y ~ x + (x | g)", "REML", "50:50 chi2(2), chi2(3), conservative"),
        (GROUPS, "y ~ w + (1 | g)", "y ~ x + a + (1 | g)", "ML", None),
        (GROUPS, "y ~ x + (1 | item)", "y ~ x + (x | g)", "REML", None),
        (DIARY, "y ~ (1 | person); rho ~ 0", "y ~ (1 | person)", "REML", "chi2(1)"),
        (DIARY, "y ~ (1 | person)", "y ~ ar(1) + (1 | person)", "REML", "chi2(2)"),
        (DIARY, "y ~ (1 | person)", "y ~ (1 | person); sigma ~ x", "REML", "chi2(2)"),
        (DIARY, "y ~ (1 | dyad)", "y ~ (1 | person)", "REML", "50:50 chi2(1), chi2(2)"),
        (DIARY, "y ~ 1", "y ~ (1 | dyad:day) + (1 | person)", "REML", None),
        (DIARY, "y ~ ar(1)", "y ~ (1 | person)", "REML", None),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_the_method_and_distribution_follow_from_the_models(
    data, small, large, method, distribution
):
    both = {name: fit.model_based() for name, fit in fits(data, small, large).items()}
    row = compare(both).loc["large"]
    assert row["method"] == method
    if distribution is None:
        assert row[["against", "statistic", "p_value"]].isna().all()
        return
    used = both if method == "REML" else {name: fit.model.fit_ml() for name, fit in both.items()}
    statistic = used["small"].deviance - used["large"].deviance
    tails = stats.chi2.sf(statistic, [max(row["df"] - 1, 1e-300), row["df"]])
    assert (row["distribution"], row["statistic"]) == (distribution, pytest.approx(statistic))
    expected = tails.mean() if "50:50" in distribution else tails[1]
    assert row["p_value"] == pytest.approx(expected, rel=1e-9, abs=0)


def test_each_model_is_tested_against_the_largest_that_it_contains():
    formulas = {"w": "y ~ w", "none": "y ~ 1", "a": "y ~ a", "all": "y ~ a + w"}
    table = compare(
        {name: model(GROUPS, f"{f} + (1 | g)").fit_ml() for name, f in formulas.items()}
    )
    assert table["against"].dropna().to_dict() == {"w": "none", "a": "none", "all": "a"}


def test_different_rows_and_reml_across_fixed_effects_are_refused():
    holes = GROUPS.assign(x=GROUPS["x"].mask(GROUPS["x"] > 2))
    with pytest.raises(dm.DataError, match="different rows"):
        compare(fits(holes, "y ~ (1 | g)", "y ~ x + (1 | g)"))
    with pytest.raises(ValueError, match="fixed effects differ"):
        compare(fits(GROUPS, "y ~ (1 | g)", "y ~ x + (1 | g)"), method="reml")


@pytest.fixture(scope="module")
def one_way():
    """Eight groups of five, whose means lie just far enough apart for F(7, 32) = 2."""
    within = np.random.default_rng(0).normal(size=(8, 5))
    within -= within.mean(axis=1, keepdims=True)
    spread = np.sqrt(2 * (within**2).sum() / 32 / 5)
    y = within + spread * stats.zscore(np.arange(8), ddof=1)[:, None]
    return fits(pd.DataFrame({"g": np.arange(8).repeat(5), "y": y.ravel()}), "y ~ 1", "y ~ (1 | g)")


def test_the_bootstrap_finds_the_exact_p_value_of_a_balanced_design(one_way):
    row, exact = (
        compare(one_way, bootstrap=3000, cores=1, **QUIET).loc["large"],
        stats.f.sf(2, 7, 32),
    )
    assert row["replicates"] == 3000
    assert abs(row["p_bootstrap"] - exact) < 3.5 * np.sqrt(exact * (1 - exact) / 3000)


def test_bootstrap_errors_equal_the_exact_ones(one_way):
    fit = one_way["large"]
    found, exact = (
        t["std_error"]["Intercept"] for t in (fit.bootstrap(cores=1, **QUIET), fit.summary())
    )
    assert found == pytest.approx(exact, rel=3.5 / np.sqrt(2 * 1000))


def test_the_seed_alone_decides_the_bootstrap(one_way, capsys):
    fit = one_way["large"]
    one, two = (fit.bootstrap(30, cores=cores, **QUIET) for cores in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert not capsys.readouterr().err
    assert not one.equals(fit.bootstrap(30, random_seed=2))
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize("term", ["within(lag(y))", "partner(y)"])
def test_predictors_made_of_the_outcome_are_not_bootstrapped(term):
    both = fits(DIARY, f"y ~ {term}", f"y ~ {term} + x")
    for call in (both["small"].bootstrap, lambda: compare(both, bootstrap=10)):
        with pytest.raises(dm.FormulaError, match="computed from the outcome"):
            call()
    assert ("counts twice" in repr(both["small"].summary())) == (term == "partner(y)")


@pytest.fixture(scope="module")
def experiment():
    """Every subject sees every item. Only the intercepts and the subjects' slopes on a vary."""
    rng = np.random.default_rng(1)
    frame = pd.MultiIndex.from_product([range(16), range(12)], names=["s", "i"]).to_frame(
        index=False
    )
    frame["a"], frame["age"] = frame["i"] % 2 - 0.5, rng.normal(size=16)[frame["s"]]
    frame["b"] = (frame["i"] // 2 + frame["s"]) % 2 - 0.5
    noise = pd.Series(rng.normal(size=192))
    noise -= noise.groupby([frame["s"], frame["a"], frame["b"]]).transform("mean")
    own = rng.normal(size=(3, 16))
    frame["y"] = own[0, frame["s"]] + 2 * own[1, frame["s"]] * frame["a"] + noise
    return frame


def test_the_maximal_model_has_the_slopes_that_vary_within_levels(experiment):
    largest = maximal_model(model(experiment, "y ~ a * age + b + (1 | s) + (1 | i)"))
    assert largest.formula.texts[0].endswith("(1 + a + b | s) + (1 + age + b | i)")
    cells = experiment.groupby(["s", "a", "b"], as_index=False)["y"].mean()
    assert (
        maximal_model(model(cells, "y ~ a * b + (1 | s)"))
        .formula.texts[0]
        .endswith("(1 + a + b | s)")
    )


def test_the_maximal_dyadic_model_keeps_its_other_parts():
    built = model(DIARY, "y ~ shared(x) + between(x) + ar(1) + (1 | person)", "sigma ~ x")
    texts = ("y ~ shared(x) + between(x) + (1 + x | person) + ar(1)", "sigma ~ x")
    assert maximal_model(built).formula.texts == texts


def test_simplifying_removes_correlations_and_then_the_slopes_that_do_not_vary(experiment):
    found = simplify_random_effects(model(experiment, "y ~ a * b + (a * b | s)"))
    changes = ["As given", "No correlations for s", "No slope of a:b for s", "No slope of b for s"]
    assert list(found.steps["change"]) == changes
    assert list(found.steps["singular"]) == [True, True, True, False]
    direct = model(experiment, "y ~ a * b + (a || s)").fit_reml().summary()
    columns = ["estimate", "std_error", "df", "p_value"]
    assert list(found.fixed_effects.loc[("a", 3), columns]) == pytest.approx(
        list(direct.loc["a", columns])
    )
    assert "No slope of b" in repr(found)


def test_a_sound_model_is_left_alone():
    assert len(simplify_random_effects(model(GROUPS, "y ~ x + (x | g)")).fits) == 1
