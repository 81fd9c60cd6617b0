"""The formula that APIM writes, actor and partner effects, distinguishability and interdependence."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats
from support import public_data

import dyadmelsm as dm
from dyadmelsm.analysis.interdependence import zou_donner_variance

close = np.testing.assert_allclose


def simulated(actor=0.6, partner=0.3, shift=0.0, stretch=1.0, couples=300):
    rng = np.random.default_rng(5)
    x, z = rng.normal(size=(2, couples, 2)) + rng.normal(size=(2, couples, 1)) / 2
    noise = (rng.normal(size=(couples, 2)) + rng.normal(size=(couples, 1)) / 2) * [1, stretch]
    share = rng.random((couples, 1))
    columns = {
        "couple": np.arange(couples)[:, None],
        "role": np.array(["man", "woman"]),
        "x": x,
        "z": z,
        "years": rng.normal(size=(couples, 1)),
        "share": np.hstack([share, 1 - share]),
        "job": rng.choice(["a", "b", "c"], (couples, 2)),
        "y": actor * x + partner * x[:, ::-1] + [0, shift] + noise,
    }
    frame = pd.DataFrame({k: np.broadcast_to(v, x.shape).ravel() for k, v in columns.items()})
    return dm.DyadData(frame, dyad="couple", partner="role")


DATA = simulated()


def by_role(data, name):
    return data.frame[name].to_numpy().reshape(-1, 2)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("x + years + share", "x + partner(x) + years + share"),
        ("center(x) + job", "center(x) + center(partner(x)) + job + partner(job)"),
        ("center(x) + partner(center(x))", "center(x) + partner(center(x))"),
        ("x * partner(x)", "x + partner(x) + x:partner(x)"),
        ("x * years", "x + partner(x) + years + x:years + partner(x):years"),
        (
            "x * z",
            "x + partner(x) + z + partner(z) + x:z + x:partner(z) + partner(x):z + partner(x):partner(z)",
        ),
        ("partner(x) + dyad_mean(z)", "partner(x) + dyad_mean(z)"),
        ("shared(x)", "shared(x) + shared(partner(x))"),
        ("role + x", "role + x + partner(x)"),
    ],
)
def test_the_formula_that_is_written(given, written):
    model = dm.APIM(f"y ~ {given}", DATA)
    assert model.formula.texts == (f"y ~ {written}", "rho ~ 1")
    assert f"y ~ {written}" in repr(model)


def test_variables_are_classified():
    model = dm.APIM("y ~ role + x + years + share", DATA)
    kinds = ["within-dyad", "mixed", "between-dyad", "within-dyad"]
    assert model.variables == dict(zip(["role", "x", "years", "share"], kinds, strict=True))


def test_the_dependence_suits_the_family_and_is_never_doubled():
    def written(*formulas, **options):
        return dm.APIM(dm.Formula(*formulas), DATA, **options).formula.texts

    binary = "I(y > 0) ~ years"
    assert written(binary, family="bernoulli") == (f"{binary} + (1 | dyad)",)
    assert written(binary, "rho ~ 1", family="bernoulli") == (binary, "rho ~ 1")
    assert written("y ~ years + (1 | couple)") == ("y ~ years + (1 | couple)",)
    assert written("y ~ years", "rho ~ 0") == ("y ~ years", "rho ~ 0")


def test_a_diary_has_effects_within_and_between_persons_apart():
    data = dm.DyadData(dm.load_data("diary"), dyad="couple", partner="gender", day="day")
    model = dm.APIM("pa ~ stress + relsat + day", data)
    assert model.formula.texts[0] == (
        "pa ~ within(stress) + within(partner(stress)) + between(stress) + between(partner(stress)) "
        "+ relsat + partner(relsat) + day + (1 | person)"
    )
    # In these data everybody has the same true level of stress.
    with pytest.warns(UserWarning, match="means of stress differ little more than daily noise"):
        table = model.fit_reml().apim()
    assert list(table["term"].unique()) == ["within(stress)", "between(stress)", "relsat"]
    row = table.loc["partner: within(stress)[woman]"]
    assert abs(row["estimate"] + 0.06) < 3 * row["std_error"] < 0.06
    lagged = dm.APIM("pa ~ lag(pa) + stress + (1 + stress | person)", data).formula.texts[0]
    assert lagged.startswith("pa ~ lag(pa) + lag(partner(pa)) + within(stress)")
    assert lagged.endswith("(1 + within(stress) | person)")


def daily(couples=200, days=7):
    """Each outcome follows one thing alone: x's level, the couple's level of c, or x by z's level."""
    rng = np.random.default_rng(3)
    of_x, of_z, own = rng.normal(size=(3, couples, 1, 2))
    x, z, noise = rng.normal(size=(3, couples, days, 2))
    of_c, noise = rng.normal(size=(couples, 1, 1)), noise + own / 2
    couple, day, member = np.indices(x.shape)
    columns = {"couple": couple, "day": day, "role": np.array(["man", "woman"])[member]}
    columns |= {"x": of_x + x, "z": of_z + z, "c": of_c + rng.normal(size=(couples, days, 1))}
    columns |= {"high": np.where(of_x + x > 0, "yes", "no"), "by_x": of_x + noise}
    columns |= {"by_c": of_c + noise, "by_both": 0.3 * x * of_z + noise}
    columns["treated"] = rng.permuted(day[..., :1] < 3, axis=1)
    frame = pd.DataFrame({k: np.broadcast_to(v, x.shape).ravel() for k, v in columns.items()})
    return dm.DyadData(frame, dyad="couple", partner="role", day="day")


@pytest.mark.parametrize(
    ("formula", "term", "truth"),
    [
        ("by_x ~ high", 'within(I(high == "yes"))', 0),
        ("by_c ~ c", "within(c)", 0),
        ("by_c ~ c", "between(c)", 1),
        ("by_x ~ x + lag(x)", "between(x)", 1),
        ("by_both ~ x * z", "within(x):between(z)", 0.3),
    ],
)
def test_whatever_changes_in_a_diary_is_parted(formula, term, truth):
    row = dm.APIM(formula, daily(), distinguishable=False).fit_reml().summary().loc[term]
    assert abs(row["estimate"] - truth) < 3 * row["std_error"] < 0.3


@pytest.mark.parametrize("given", ["treated", "C(day)", "0 + high + partner(high)"])
def test_what_cannot_be_parted_stays(given):
    assert "within" not in dm.APIM(f"by_x ~ {given}", daily(20)).formula.texts[0]


def test_moderated_effects_do_not_depend_on_origins_or_reference_levels():
    def effects(formula, data):
        table = dm.APIM(formula, data).fit_reml().apim()
        return table.query("term == 'x'")[["estimate", "lower", "upper", "standardised"]]

    moved = DATA.assign(years=lambda frame: frame["years"] + 30)
    close(effects("y ~ x * years", moved), effects("y ~ x * center(years)", DATA), atol=1e-5)
    other = effects('y ~ x * C(job, Treatment("c"))', DATA)
    close(other, effects("y ~ x * job", DATA), atol=1e-5)


def test_disagreement_on_a_couples_variable_is_named():
    slipped = DATA.assign(years=lambda frame: frame["years"] + (frame.index == 14))
    with pytest.warns(UserWarning, match=r"disagree on it in 1 couple \(7\).*dyad_mean\(years\)"):
        dm.APIM("y ~ years", slipped)
    assert 'disagree on "years" in 1 of 300' in repr(dm.APIM("y ~ dyad_mean(years)", slipped))


def test_effects_are_each_roles_least_squares_and_k_has_fiellers_interval():
    fit = dm.APIM("y ~ x", DATA).fit_reml()
    table, x, y = fit.apim(), by_role(DATA, "x"), by_role(DATA, "y")
    _, partner, actor = np.linalg.lstsq(np.column_stack([np.ones(300), x]), y[:, 1])[0]
    rows = table[table["partner"] == "woman"]
    effects = np.array([actor, partner, actor + partner, actor - partner])
    close(rows["estimate"], [*effects, partner / actor], rtol=1e-6)
    close(rows["standardised"][:4], effects * x.std() / y.std(), rtol=1e-6)
    for k in rows[["lower", "upper"]].iloc[4]:
        close(fit.hypothesis(f"partner(x)[woman] = {k} * x[woman]")["p_value"], 0.05, rtol=1e-5)


@pytest.mark.parametrize(
    ("actor", "partner", "pattern"),
    [
        (1, 0, "actor-only"),
        (1, 1, "couple"),
        (1, -1, "contrast"),
        (1, 0.5, "none of the three"),
        (0, 1, "k withheld: partner-only"),
        (0, 0, "k withheld: no clear effect"),
    ],
)
def test_patterns(actor, partner, pattern):
    fit = dm.APIM("y ~ x", simulated(actor, partner), distinguishable=False).fit_reml()
    row = fit.apim(prob=0.99).loc["k: x"]
    assert row["pattern"] == pattern
    assert np.isnan(row["estimate"]) == (actor == 0)


def test_a_bayesian_fit_gives_the_same_answers():
    model = dm.APIM("y ~ x", simulated(stretch=2))
    fit, exact = model.fit(random_seed=1, progressbar=False), model.fit_reml().apim()
    width = exact["upper"] - exact["lower"]
    for column in ("estimate", "lower", "upper"):
        assert (abs(fit.apim()[column] - exact[column]) < 0.08 * width).all()
    by_loo, by_ml = fit.distinguishability(progressbar=False), model.distinguishability()
    # LOO estimates what AIC does.
    close(by_loo["elpd_diff"], by_ml["df"] - by_ml["statistic"] / 2, atol=1.5)
    assert len(fit.plot.apim(ax=Figure().subplots()).texts) > 8


def test_the_diagram_puts_each_estimate_on_its_arrow():
    fit = dm.APIM("y ~ z + x", DATA).fit_reml()
    ax, table = fit.plot.apim("x", ax=Figure().subplots()), fit.apim()
    height = {text.get_text().split("\n")[0]: text.get_position()[1] for text in ax.texts}
    order = ["actor: x[man]", "partner: x[man]", "partner: x[woman]", "actor: x[woman]"]
    heights = [height[f"{table.loc[name, 'estimate']:.2f}"] for name in order]
    assert heights == sorted(heights, reverse=True)
    with pytest.raises(ValueError, match="no actor and partner effects"):
        fit.plot.apim("years")


def test_distinguishability_by_brute_force():
    data = simulated(shift=0.3, stretch=1.3)
    x, y = by_role(data, "x"), by_role(data, "y")

    def least(means, slopes, variances):
        def deviance(point):
            intercept, actor, partner, log_sd = point[:4, None] + np.outer(
                point[4:8] * [means, slopes, slopes, variances], [0, 1]
            )
            rho = np.tanh(point[8])
            covariance = np.exp(np.add.outer(log_sd, log_sd)) * [[1, rho], [rho, 1]]
            residual = y - intercept - actor * x - partner * x[:, ::-1]
            return -2 * stats.multivariate_normal(cov=covariance).logpdf(residual).sum()

        return optimize.minimize(deviance, np.zeros(9), method="L-BFGS-B", tol=1e-13).fun

    full, slopes = least(1, 1, 1), least(1, 0, 1)
    expected = [
        least(0, 0, 0) - full,
        least(0, 0, 1) - slopes,
        slopes - full,
        least(1, 1, 0) - full,
    ]
    table = dm.APIM("y ~ x", data).fit_reml().distinguishability()
    assert table["df"].to_dict() == {"overall": 4, "means": 1, "slopes": 2, "variances": 1}
    close(table["statistic"], expected, atol=1e-4)
    close(table["p_value"], stats.chi2.sf(expected, table["df"]), rtol=1e-3)


def test_what_has_no_answer_is_refused():
    with pytest.raises(dm.FormulaError, match="no roles"):
        dm.APIM("y ~ x", DATA, distinguishable=False).distinguishability()
    with pytest.raises(dm.FormulaError, match="no actor and partner effects"):
        dm.Model("y ~ x", DATA).fit_reml().apim()
    with pytest.raises(dm.ArgumentError, match="DyadData"):
        dm.APIM("y ~ x", DATA.frame)
    with pytest.raises(dm.DataError, match="never varies"):
        dm.interdependence(DATA.assign(y=1), "y")
    with pytest.raises(dm.DataError, match="3 categories"):
        dm.interdependence(DATA, "job")
    diary = dm.DyadData(dm.load_data("diary"), dyad="couple", partner="gender", day="day")
    with pytest.raises(dm.DataError, match="several occasions"):
        dm.interdependence(diary, "pa")


def test_the_interdependence_of_acitellis_couples():
    data = dm.DyadData(public_data("acitelli"), dyad="cuplid", partner="gender")
    by_roles, exchangeable = (dm.interdependence(data, "I(simhob == 1)", d) for d in (None, False))
    close(by_roles["estimate"], [0.288301] * 3 + [0.279279], atol=1e-6)
    close(exchangeable["estimate"], 0.279279, atol=1e-6)
    # For exchangeable members the delta method and Zou and Donner's formula are one.
    close(exchangeable["variance"], exchangeable["variance"].iloc[0])


def test_the_papers_correlation_and_appendix_a():
    close(zou_donner_variance(265, 0.526)(0.298), 0.00344576, atol=5e-9)
    # The one table of 265 couples that has Table 1's prevalences and their correlation.
    y = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [93, 41, 52, 79], axis=0).ravel()
    frame = pd.DataFrame({"id": np.arange(265).repeat(2), "sex": ["f", "m"] * 265, "y": y})
    table = dm.interdependence(dm.DyadData(frame, dyad="id", partner="sex"), "y")
    found = table.loc["Pearson", ["estimate", "std_error", "lower", "upper"]]
    close(found, [0.298, 0.059, 0.184, 0.413], atol=5e-4)
    row, variance = table.loc["Zou–Donner, modified Wald"], zou_donner_variance(265, y.mean())
    ends = row[["lower", "upper"]].to_numpy()
    close((row["estimate"] - ends) / np.sqrt(variance(ends)), [1.959964, -1.959964], rtol=1e-6)
    assert "liberal alpha of 0.25" in repr(table)


def test_a_continuous_outcome_gets_pearsons_test_and_lone_members_are_counted():
    table = dm.interdependence(DATA.query("couple > 0 or role == 'man'"), "y")
    exact = stats.pearsonr(*by_role(DATA, "y")[1:].T)
    found = table.loc["Pearson", ["estimate", "p_value", "lower", "upper"]]
    close(found, [*exact, *exact.confidence_interval()], rtol=1e-8)
    assert "1 without both answers" in repr(table)
