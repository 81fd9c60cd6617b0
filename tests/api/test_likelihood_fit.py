"""What users of a likelihood fit rely on: invariances, verdicts, contrasts, errors and files."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from support import REFERENCE, TESTS, couples, model

import dyadmelsm as dm
from dyadmelsm.engines.likelihood import optimum

GROUPS = pd.read_csv(REFERENCE / "lmm_groups.csv").query("set == 3")
DIARY = pd.read_csv(REFERENCE / "lmm_couples.csv").query("set == 1")
NUMBERS = ["estimate", "std_error", "lower", "upper", "df", "statistic", "p_value"]


def assert_same(one, other, rtol=1e-5):
    np.testing.assert_allclose(one[NUMBERS], other[NUMBERS], rtol, 1e-9)


@pytest.fixture(scope="module")
def slopes():
    return model(GROUPS, "y ~ x * w + (x | g)").fit_reml()


@pytest.fixture(scope="module")
def dyadic():
    return model(couples(DIARY), "y ~ x + ar(1) + (1 + x | person)").fit_reml()


def balanced(sd=1.0, groups=12, size=6):
    """Group means and residuals have exactly the stated spread."""
    rng = np.random.default_rng(3)
    within, between = rng.normal(size=(groups, size)), rng.normal(size=groups)
    within -= within.mean(axis=1, keepdims=True)
    y = within + sd * stats.zscore(between)[:, None]
    return pd.DataFrame({"g": np.arange(groups).repeat(size), "y": y.ravel()})


def test_a_gap_shuffled_rows_and_a_duplicate_index_change_nothing(slopes):
    messy = pd.concat([GROUPS, GROUPS[:3].assign(x=np.nan)]).sample(frac=1, random_state=0)
    messy.index = np.zeros(len(messy), int)
    before = messy.copy()
    assert_same(model(messy, "y ~ x * w + (x | g)").fit_reml().summary(), slopes.summary())
    pd.testing.assert_frame_equal(messy, before)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1000, 1), (1e-6, 1e6), (1, 1e-8)])
def test_rescaling_changes_only_units(slopes, x_unit, y_unit):
    scaled = GROUPS.assign(x=GROUPS["x"] * x_unit, y=GROUPS["y"] * y_unit)
    table = model(scaled, "y ~ x * w + (x | g)").fit_reml().summary()
    unit = np.where(table["kind"] == "cor", 1, y_unit / x_unit ** table["term"].str.count("x"))
    table[NUMBERS[:4]] /= unit[:, None]
    assert_same(table, slopes.summary())


def test_a_distant_origin_changes_no_slope(slopes):
    fit = model(
        GROUPS.assign(x=GROUPS["x"] + 2020, y=GROUPS["y"] + 1e6), "y ~ x * w + (x | g)"
    ).fit_reml()
    names = ["x", "x:w", "sigma", "sd(x | g)"]
    assert_same(fit.summary().loc[names], slopes.summary().loc[names])
    assert not fit.diagnostics.singular


def test_a_mean_without_coefficients_has_the_same_fit_by_reml_and_ml():
    built = model(balanced(), "y ~ 0 + (1 | g)")
    one, other = built.fit_reml(), built.fit_ml()
    assert_same(one.summary(), other.summary())
    effects = one.effects()
    assert list(effects["std_error"]) == pytest.approx(list(effects["conditional_sd"]))


def test_within_and_between_predictors_have_their_exact_df():
    frame = balanced().assign(inner=np.tile([-1, 1], 36), outer=lambda d: d["g"] % 2)
    fit = model(frame, "y ~ inner + outer + (1 | g)").fit_reml()
    for ddf in ("kenward-roger", "satterthwaite"):
        assert list(fit.anova(ddf=ddf)["df"]) == pytest.approx([72 - 12 - 1, 12 - 2])


def test_a_balanced_f_test_is_the_classical_one():
    frame = balanced(groups=7).assign(a=lambda d: np.array(list("pqr"))[d["g"] % 3])
    means = frame.groupby(["a", "g"])["y"].mean()
    expected = stats.f_oneway(*(means[level] for level in "pqr"))
    found = model(frame, "y ~ a + (1 | g)").fit_reml().anova().loc["a"]
    assert list(found[["df", "statistic", "p_value"]]) == pytest.approx([4, *expected])


def test_f_tests_do_not_depend_on_the_reference_level():
    renamed = GROUPS.replace({"a": {"p": "z"}, "b": {"u": "z"}})
    one, other = (model(d, "y ~ a * b * x + (1 | g)").fit_reml().anova() for d in (GROUPS, renamed))
    np.testing.assert_allclose(one[NUMBERS[4:]], other[NUMBERS[4:]], 1e-6)


def test_swapping_exchangeable_members_changes_nothing():
    other = DIARY["role"].map({"m": "w", "w": "m"})
    swapped = DIARY.assign(role=DIARY["role"].where(DIARY["dyad"] % 2 == 0, other))
    one, other = (
        model(couples(d), "y ~ x + ar(1) + (1 + x | person)", distinguishable=False).fit_reml()
        for d in (DIARY, swapped)
    )
    assert one.deviance == pytest.approx(other.deviance, abs=1e-8)
    assert_same(one.summary(), other.summary(), 1e-4)


def test_partners_may_correlate_negatively(dyadic):
    rho = dyadic.summary().loc["rho"]
    assert rho["lower"] < -0.4 < rho["upper"] < 0


def test_carry_over_counts_days_by_the_calendar():
    """Days 1 to 6 and 10, against the textbook covariance of one series."""
    days, rng = np.array([1, 2, 3, 4, 5, 6, 10]), np.random.default_rng(4)
    lags = np.abs(days[:, None] - days)
    y = rng.multivariate_normal(np.zeros(7), 0.7**lags, 30)
    frame = pd.DataFrame(
        {"dyad": np.arange(30).repeat(7), "day": np.tile(days, 30), "y": y.ravel()}
    )
    data = dm.DyadData(frame.assign(person=1), dyad="dyad", person="person", day="day")
    fit = model(data, "y ~ 1 + ar(1)").fit_ml()
    mean, sd, phi = fit.summary()["estimate"]
    expected = stats.multivariate_normal(np.full(7, mean), sd**2 * phi**lags).logpdf(y).sum()
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-8)


def test_kenward_roger_at_49_000_rows_needs_little_memory():
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([range(274), range(90), ["m", "w"]])
    frame = cells.to_frame(index=False, name=["dyad", "day", "role"]).assign(
        x=rng.normal(size=49320)
    )
    own = rng.normal(size=(2, 548))[:, 2 * frame["dyad"] + (frame["role"] == "w")]
    frame["y"] = own[0] + own[1] * frame["x"] + rng.normal(size=49320)
    built = model(couples(frame), "y ~ x + (1 + x | person)")
    tracemalloc.start()
    df = built.fit_reml().summary()["df"][:4]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert list(df) == pytest.approx([273] * 4, abs=0.1)


def test_a_zero_variance_is_named_and_leaves_the_other_results_whole():
    frame = balanced(sd=0.01)
    fit = model(frame, "y ~ 1 + (1 | g)").fit_reml()
    table = fit.summary(ddf="satterthwaite")
    assert fit.diagnostics.ok
    assert fit.diagnostics.singular == ("sd(Intercept | g) is zero.",)
    assert table["estimate"]["sd(Intercept | g)"] == 0
    assert table.loc["sd(Intercept | g)", NUMBERS[1:]].isna().all()
    assert list(table.loc["Intercept", ["std_error", "df"]]) == pytest.approx(
        [frame["y"].sem(), 71]
    )
    ends = fit.profile("sd(Intercept | g)").iloc[0]
    assert ends["lower"] == 0 < ends["upper"]
    assert fit.icc()["estimate"].item() == 0
    assert (fit.effects()["conditional_sd"] == 0).all()


def test_profile_ends_raise_a_closed_form_deviance_by_the_chi_squared_limit():
    frame = balanced()
    fit = model(frame, "y ~ 1 + (1 | g)").fit_reml()
    means = frame.groupby("g")["y"].transform("mean")
    between, within = ((means - means.mean()) ** 2).sum(), ((frame["y"] - means) ** 2).sum()

    def least(sd):
        residual = np.linspace(0.3, 3, 100_000)
        total = residual + 6 * sd**2
        return (
            60 * np.log(residual) + within / residual + 11 * np.log(total) + between / total
        ).min()

    centre, *ends = fit.profile("sd(Intercept | g)", 0.9).iloc[0][["estimate", "lower", "upper"]]
    assert [least(end) - least(centre) for end in ends] == pytest.approx([2.705543] * 2, abs=1e-5)


def test_a_fit_that_stops_early_says_so_everywhere(monkeypatch, tmp_path):
    monkeypatch.setattr(optimum, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(optimum, "MAX_ROUNDS", 0)
    with pytest.warns(dm.ConvergenceWarning, match="likelihood still rises"):
        fit = model(GROUPS, "y ~ x + (x | g)").fit_reml()
    fit.save(tmp_path / "fit.nc")
    for shown in (fit, fit.summary(), fit.anova(), fit.effects(), dm.load(tmp_path / "fit.nc")):
        assert "NOT CONVERGED" in repr(shown)
    with pytest.raises(ValueError, match="no optimum to profile"):
        fit.profile()


def test_a_saddle_on_the_boundary_is_left():
    fit = model(balanced(), "y ~ 1 + (1 | g)").fit_reml()
    assert optimum.polish(
        fit._results.objective, fit._results.objective.start(0)
    ).deviance == pytest.approx(fit.deviance)


@pytest.mark.parametrize(
    ("frame", "formula", "words"),
    [
        (
            balanced(size=2, groups=30).assign(x=np.tile([0, 1], 30)),
            "y ~ x + (x | g)",
            "cannot tell",
        ),
        (balanced(), "y ~ C(g) + (1 | g)", "cannot tell"),
        (balanced().assign(y=lambda d: d["g"] ** 2), "y ~ 1 + (1 | g)", "never vary|still rises"),
    ],
)
def test_a_likelihood_without_one_best_point_is_not_called_converged(frame, formula, words):
    with pytest.warns(dm.ConvergenceWarning, match=words.replace(" ", r"\s+")):
        fit = model(frame, formula).fit_reml()
    assert "NOT CONVERGED" in repr(fit.summary())


def test_partners_who_copy_each_other_are_reported():
    copies = DIARY.assign(y=DIARY.groupby(["dyad", "day"])["y"].transform("first"))
    copies["y"] *= np.where(copies["role"] == "m", 1, 2)
    with pytest.warns(dm.ConvergenceWarning, match="rho ran to the end"):
        model(couples(copies), "y ~ 1").fit_reml()


def test_contrasts_equal_the_coefficients_of_a_recoded_model(slopes):
    recoded = model(GROUPS.assign(w=GROUPS["w"] - 2), "y ~ x * w + (x | g)").fit_reml()
    expected = recoded.summary().loc[["x"]]
    assert_same(slopes.slopes("x", at={"w": 2}), expected)
    assert_same(slopes.hypothesis("x + 2 * x:w = 0"), expected)
    half = expected["p_value"].item() / 2
    one_sided = slopes.hypothesis("x > -2 * x:w; x < -2 * x:w")["p_value"]
    assert list(one_sided) == pytest.approx([half, 1 - half], rel=1e-4)


def test_partner_differences_on_one_occasion_are_the_paired_t_test():
    wide = DIARY.query("day == 1").pivot(index="dyad", columns="role", values="y").dropna()
    data = dm.DyadData(wide.stack().rename("y").reset_index(), dyad="dyad", partner="role")
    found = model(data, "y ~ 1").fit_reml().partner_differences().iloc[0]
    expected = stats.ttest_rel(wide["m"], wide["w"])
    assert list(found[NUMBERS[4:]]) == pytest.approx([expected.df, *expected])


def test_a_joint_hypothesis_equals_the_term_s_f_test():
    fit = model(GROUPS, "y ~ a + x + (x | g)").fit_reml()
    joint = fit.anova("a[q] = 0; a[r] = a[q]").iloc[0]
    assert list(joint[NUMBERS[4:]]) == pytest.approx(list(fit.anova().loc["a", NUMBERS[4:]]))


def test_icc_and_r2_equal_their_formulas():
    fit = model(GROUPS, "y ~ x + (1 | g)").fit_reml()
    _, slope, sigma, sd = fit.summary()["estimate"]
    fixed = slope**2 * GROUPS["x"].var(ddof=0)
    icc = fit.icc().iloc[0]
    assert icc["estimate"] == pytest.approx(sd**2 / (sd**2 + sigma**2))
    assert 0 < icc["lower"] < icc["estimate"] < icc["upper"] < 1
    expected = np.array([fixed, fixed + sd**2]) / (fixed + sd**2 + sigma**2)
    assert list(fit.r2()["estimate"][:2]) == pytest.approx(expected)


def test_a_coefficient_s_error_is_that_of_predicting_it():
    fit = model(GROUPS, "y ~ x + (x | g)").fit_reml()
    own = fit.effects().query("term == 'Intercept'")
    predicted = fit.predict(pd.DataFrame({"g": own["level"].astype(int), "x": 0.0}))
    np.testing.assert_allclose(own[NUMBERS[:4]], predicted[NUMBERS[:4]], 1e-6)


def test_a_forecast_under_carry_over_has_the_innovation_s_variance():
    complete = DIARY[DIARY.groupby(["dyad", "day"])["y"].transform("size") == 2]
    fit = model(couples(complete), "y ~ 1 + ar(1)", distinguishable=False).fit_reml()
    mean, sd, _, phi = fit.summary()["estimate"]
    last = complete.query("dyad == 1").tail(2)
    found = fit.predict(
        last.assign(day=last["day"] + 1).drop(columns="y"), "response", random_seed=1
    )
    assert list(found["estimate"]) == pytest.approx(list(mean + phi * (last["y"] - mean)))
    assert list(found["std_error"]) == pytest.approx([sd * np.sqrt(1 - phi**2)] * 2, rel=0.05)


def test_no_pooling_is_each_group_s_own_regression_and_is_what_the_plot_shows():
    fit = model(GROUPS, "y ~ x + (x | g)").fit_reml()
    table = fit.shrinkage().query("term == 'x'")
    own = [
        np.polyfit(d["x"], d["y"], 1)[0] if len(d) > 1 else np.nan for _, d in GROUPS.groupby("g")
    ]
    np.testing.assert_allclose(table["no_pooling"], own)
    ax = fit.plot.shrinkage("x", ax=Figure().subplots())
    drawn = {each.get_label(): each for each in [*ax.collections, *ax.lines]}
    assert list(drawn["Partial pooling"].get_offsets()[:, 0]) == sorted(table["partial_pooling"])
    pooled = np.polyfit(GROUPS["x"], GROUPS["y"], 1)[0]
    assert drawn["Complete pooling"].get_xdata()[0] == pytest.approx(pooled)


def test_a_saved_fit_gives_the_same_results(dyadic, tmp_path):
    dyadic.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(dyadic)
    for method in ("summary", "effects", "partner_differences"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(), getattr(dyadic, method)())


def test_a_file_of_the_first_format_still_opens():
    saved = dm.load(TESTS / "saved" / "likelihood_format1.nc")
    again = saved.model.fit_reml()
    assert saved.deviance == pytest.approx(again.deviance, abs=1e-8)
    for ddf in ("kenward-roger", "satterthwaite"):
        assert_same(saved.summary(ddf=ddf), again.summary(ddf=ddf))


@pytest.mark.parametrize(
    ("formulas", "options", "words"),
    [
        (["y ~ (1 | person)", "sigma ~ (1 | person)"], {}, "random effects in sigma"),
        (["y ~ (1 | person)", "rho ~ (1 | dyad)"], {}, "random effects in rho"),
        (["y ~ lag(y) + (1 | person)"], {}, "latent person mean"),
        (["y ~ (1 | person)", "tau_mu ~ between(x)"], {}, "random effect's SD"),
        (["y ~ (1 | person)"], {"family": "t"}, 'family "t"'),
        (["y ~ (1 | person)"], {"step": 0.5}, "censored or rounded"),
        (["y ~ (1 | person)"], {"bounds": (-50, 50)}, "censored or rounded"),
    ],
)
def test_other_models_are_sent_to_the_sampler(formulas, options, words):
    with pytest.raises(dm.FormulaError, match=rf"{words}.*Use fit\(\)"):
        model(couples(DIARY), *formulas, **options).fit_reml()


def test_an_outcome_that_the_predictors_restate_is_refused():
    with pytest.raises(dm.DataError, match="exactly"):
        model(GROUPS.assign(y=2 * GROUPS["x"] + 1), "y ~ x + (1 | g)").fit_ml()


def test_stated_priors_are_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="priors play no part"):
        fit = model(GROUPS, "y ~ x + (1 | g)", priors="rast-ferrer").fit_reml()
    assert "priors play no part" in repr(fit.summary())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.summary(ddf="kenward"), 'Did you mean "kenward-roger"'),
        (lambda fit: fit.summary(prob=95), "between 0 and 1"),
        (lambda fit: fit.model.fit_ml().summary(ddf="kenward-roger"), r"Use fit_reml\(\)"),
        (lambda fit: fit.profile("x"), "not a parameter of the covariance"),
        (lambda fit: fit.anova("x = 0; 2 * x = 0"), "follows from the others"),
        (lambda fit: fit.anova("sigma = 1"), "coefficients of the mean only"),
        (lambda fit: fit.anova("x > 0"), "takes equalities"),
        (lambda fit: fit.bootstrap(0), "at least 1"),
        (lambda fit: fit.bootstrap(cores=-1), "cores must be"),
        (lambda fit: fit.predict(kind="median"), "kind cannot be"),
        (lambda fit: fit.plot.shrinkage("z"), 'has the term "z"'),
    ],
)
def test_bad_arguments_are_explained(slopes, call, words):
    with pytest.raises(ValueError, match=words):
        call(slopes)
