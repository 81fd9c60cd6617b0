"""What the tables say: each parameter in its place, on each scale, rounded honestly."""

import warnings

import numpy as np
import pandas as pd
import pytest
from reading import sections, sheets
from support import model

import dyadmelsm as dm
from dyadmelsm.output.tables.record import rounded

DIARY = dm.load_data("diary").query("couple <= 25 and day <= 10")
DIARY = DIARY.assign(
    rating=np.digitize(DIARY["pa"], [3, 3.5, 4]),
    high=(DIARY["pa"] > 3.5).astype(int),
    count=(DIARY["pa"] ** 2 // 3).astype(int),
)
DATA = dm.DyadData(DIARY, dyad="couple", partner="gender", day="day")
ENDS = ["estimate", "std_error", "lower", "upper"]


def brief(built):
    """Too short to converge: these tests ask where the numbers go, not what they are."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return built.fit(draws=50, tune=50, chains=2, random_seed=1, progressbar=False)


def read(tables, tmp_path):
    tables.save(tmp_path / "t.xlsx")
    return sheets(tmp_path / "t.xlsx")


@pytest.fixture(scope="module")
def melsm():
    return brief(
        model(
            DATA,
            "pa ~ lag(pa) + stress + partner(stress) + shared(day) + (1 + stress | person)",
            "sigma ~ within(na) + (1 | person)",
            "tau_mu ~ shared(log(years))",
            "tau_sigma ~ log(years)",
        )
    )


@pytest.fixture(scope="module")
def reml():
    return model(DATA, "pa ~ stress + partner(stress) + (1 | person)").fit_reml()


FITS = {
    "exchangeable t": lambda: brief(
        model(
            DATA,
            "pa ~ gender + (1 + stress | person)",
            "sigma ~ (1 | person)",
            "rho ~ years + (1 | dyad)",
            family="t",
            distinguishable=False,
        )
    ),
    "conditional": lambda: brief(
        model(DATA, "pa ~ within(partner(pa)) + ar(1) + (1 | person)", "sigma ~ (1 | person)")
    ),
    "ordinal": lambda: brief(
        model(DATA, "rating ~ stress + (1 | person)", "sigma ~ na", family="cumulative")
    ),
    "counts": lambda: brief(model(DATA, "count ~ stress + (1 | dyad)", family="negativebinomial")),
    "probit": lambda: brief(model(DATA, "high ~ stress", "rho ~ 1", family="bernoulli")),
    "censored": lambda: brief(model(DATA, "rating ~ (1 | person) + (1 | day)", bounds=(0, 3))),
    "one person": lambda: brief(
        model(DIARY, "pa ~ (1 + na | couple)", "sigma ~ na + (1 | couple)", "tau_mu ~ stress")
    ),
    "crossed": lambda: model(
        DIARY, "pa ~ stress * gender + (1 + gender + na | couple) + (1 + na | day)"
    ).fit_ml(),
    "poisson": lambda: model(DATA, "count ~ stress + (1 | dyad)", family="poisson").fit_ml(),
    "gee": lambda: model(DATA, "high ~ stress + (1 | dyad)", family="bernoulli").fit_gee(),
}


def assert_holds_the_summary(tables, fit, tmp_path):
    cells = [x for rows in read(tables, tmp_path).values() for row in rows for x in row]
    numbers = np.array([x for x in cells if not isinstance(x, str)])
    for name, value in fit.summary()[["estimate", "lower", "upper"]].stack().dropna().items():
        assert np.isinf(value) or np.isclose(numbers, value, 1e-13, 0).any(), name


@pytest.mark.parametrize("name", FITS)
def test_every_parameter_is_in_the_default_tables(name, tmp_path):
    fit = FITS[name]()
    assert_holds_the_summary(fit.table(), fit, tmp_path)
    assert_holds_the_summary(dm.table({name: fit}), fit, tmp_path)
    for rows in read(fit.table(), tmp_path).values():
        assert ("NOT CONVERGED" in str(rows)) == (not fit.diagnostics.ok)
        assert ("conditional" in rows[0][0]) == (name == "conditional")
        assert not any(call in str(rows) for call in ("fit.", "dm.", "sigma~", "first_of_run"))


def test_partners_stand_side_by_side(melsm, tmp_path):
    assert_holds_the_summary(melsm.table(), melsm, tmp_path)
    found, summary = read(melsm.table(prob=0.8), tmp_path), melsm.summary(0.8)
    assert list(found) == [
        "Coefficients",
        "Random effects",
        "Correlations",
        "Spread of effects",
        "APIM",
    ]
    assert found["Coefficients"][2:4] == [
        ["man", "woman"],
        ["Parameter", *["Estimate", "Post. SD", "80% CrI"] * 2],
    ]
    rows = {key: row for each in found.values() for key, row in sections(each).items()}
    for key, name in {
        ("Location", "partner's stress"): "partner(stress)[{}]",
        ("Location", "day (shared)"): "day",
        ("Scale (log SD)", "na (within person)"): "sigma~within(na)[{}]",
        ("Synchrony", "Partners' residual correlation (shared)"): "rho",
        ("Location, by person", "stress"): "sd(stress[{}] | person)",
        ("Scale: Intercept, by person", "years (log)"): "tau(sigma~Intercept[{}])~log(years)",
        ("stress", "Partner effect"): "partner(stress)[{}]",
    }.items():
        man, woman = np.split(np.array(rows[key]), 2)
        for role, values in (("man", man), ("woman", woman)):
            assert values[:4] == pytest.approx(list(summary.loc[name.format(role), ENDS])), key


def test_the_matrix_has_sds_then_correlations_below_and_intervals_above(melsm, tmp_path):
    rows, summary = (
        sections(read(melsm.table(which="random"), tmp_path)["Correlations"]),
        melsm.summary(),
    )
    one = summary.loc["cor(stress[man], sigma~Intercept[woman] | person)"]
    assert rows["Scale (log SD), woman", "6. Intercept"][1] == pytest.approx(one["estimate"])
    second = rows["Location, man", "2. stress"]
    assert second[-2:] == pytest.approx([one["lower"], one["upper"]])
    assert second[1] == pytest.approx(summary.loc["sd(stress[man] | person)", "estimate"])


def test_a_likelihood_fit_has_its_tests_and_criteria(reml, tmp_path):
    sheet = read(reml.table(ddf="satterthwaite"), tmp_path)["Coefficients"]
    rows, summary = sections(sheet), reml.summary(ddf="satterthwaite")
    expected = summary.loc[["stress[man]", "stress[woman]"], [*ENDS, "df", "p_value"]]
    assert rows["Location", "stress"] == pytest.approx(expected.to_numpy().ravel())
    assert rows["Fit", "−2 restricted log likelihood"] == pytest.approx([reml.deviance])
    assert rows["Fit", "BIC (counting 25 couples)"] == pytest.approx([reml.bic])
    assert "Satterthwaite" in sheet[-1][0]
    assert "without partner's stress" in sheet[-1][0]


def test_ratios_are_summaries_of_exponentiated_draws(melsm, tmp_path):
    found = read(melsm.table(scale="sd-ratio"), tmp_path)
    draws = np.exp(melsm.idata.posterior["tau_sigma"].to_numpy().reshape(100, -1))
    names = list(melsm.idata.posterior["tau_sigma"].coords.values())[-1].to_numpy().tolist()
    own = draws[:, names.index("tau(sigma~Intercept[man])~Intercept")]
    row = sections(found["Spread of effects"])["Scale: Intercept, by person", "Intercept"]
    assert row[:4] == pytest.approx(
        [own.mean(), own.std(ddof=1), *np.quantile(own, [0.025, 0.975])]
    )
    usual = read(melsm.table(), tmp_path)
    assert sections(found["Random effects"]) == sections(usual["Random effects"])
    ratio = sections(found["Coefficients"])["Scale (SD and SD ratios)", "na (within person)"]
    logs = sections(usual["Coefficients"])["Scale (log SD)", "na (within person)"]
    assert ratio[2:4] == pytest.approx(np.exp(logs[2:4]), rel=1e-3)


def test_the_log_variance_recovers_a_model_simulated_in_hedekers_metric(tmp_path):
    rng, persons, days = np.random.default_rng(1), 400, 25
    person = np.repeat(np.arange(persons), days)
    w, x = (person % 2).astype(float), rng.normal(size=persons * days)
    location, scale = rng.normal(size=(2, persons))[:, person]
    # Each exp(...) is a variance, and the scale's random effect adds to a log variance.
    omega = np.sqrt(np.exp(-1.0 + 1.0 * w)) * scale
    noise = np.sqrt(np.exp(-1.2 + 0.5 * x + omega)) * rng.normal(size=len(x))
    frame = pd.DataFrame({"id": person, "w": w, "x": x})
    frame["y"] = np.sqrt(np.exp(1.5 - 1.4 * w)) * location + noise
    parts = ("y ~ (1 | id)", "sigma ~ x + (1 | id)", "tau_mu ~ w", "tau_sigma ~ w")
    found = read(model(frame, *parts).fit(random_seed=1).table(scale="log-variance"), tmp_path)
    rows = {key: row for each in found.values() for key, row in sections(each).items()}
    for key, truth in {
        ("Scale (log variance)", "Intercept"): -1.2,
        ("Scale (log variance)", "x"): 0.5,
        ("Location: Intercept, by id", "Intercept"): 1.5,
        ("Location: Intercept, by id", "w"): -1.4,
        ("Scale: Intercept, by id", "Intercept"): -1.0,
        ("Scale: Intercept, by id", "w"): 1.0,
        ("Scale (log variance), by id", "Intercept"): np.sqrt(np.exp(-0.5)),
        ("Location, by id", "Intercept"): np.sqrt(np.exp(0.8)),
    }.items():
        estimate, sd = rows[key][:2]
        assert abs(estimate - truth) < 3.5 * sd, key
        assert sd < abs(truth) / 4, key


def test_a_constant_sd_becomes_the_log_of_the_sample_variance(tmp_path):
    tables = model(DIARY, "pa ~ 1").fit_reml().table(scale="log-variance")
    row = sections(read(tables, tmp_path)["Coefficients"])["Scale (log variance)", "Intercept"]
    error = np.sqrt(2 / (len(DIARY) - 1))
    assert row[:2] == pytest.approx([np.log(DIARY["pa"].var()), error], rel=1e-4)
    assert row[3] - row[2] == pytest.approx(2 * 1.959964 * error, rel=1e-4)


@pytest.mark.parametrize(
    ("value", "null", "text"),
    [
        (0.126, 0, "0.13"),
        (-0.0004, 0, "−0.0004"),
        (0.004, 0, "0.004"),
        (-0.0, 0, "0.00"),
        (3e-12, 0, "3.00×10⁻¹²"),
        (1.003, 1, "1.003"),
        (1 - 2e-9, 1, "0.999999998"),
        (0.001, 1, "0.001"),
        (1.003, 0, "1.00"),
        (np.inf, 0, "∞"),
    ],
)
def test_rounding_never_reaches_the_null(value, null, text):
    assert rounded(value, 2, null).text == text


@pytest.mark.parametrize("unit", [1e3, 1e5, 1e9])
def test_a_coefficient_in_tiny_units_keeps_its_digits(unit):
    fit = model(DIARY.assign(x=DIARY["relsat"] * unit), "pa ~ x").fit_reml()
    line = next(x for x in repr(fit.table()).splitlines() if x.startswith("  x "))
    shown = line.replace("×10^", "e").translate(str.maketrans("−*[],", "-    ")).split()[1:5]
    expected = fit.summary().loc["x", ENDS]
    assert list(map(float, shown)) == pytest.approx(list(expected), abs=expected["std_error"] / 2)


def test_models_stand_side_by_side_with_their_comparison(reml, tmp_path):
    small = model(DATA, "pa ~ stress + (1 | person)").on_rows_of(reml.model).fit_reml()
    fits = {"small": small, "large": reml}
    found = read(dm.table(fits), tmp_path)
    rows = sections(found["Coefficients"])
    assert found["Coefficients"][1] == ["small", "large"]
    expected = [fit.summary().loc["stress[woman]", [*ENDS, "p_value"]] for fit in fits.values()]
    assert rows["Location, woman", "stress"] == pytest.approx(np.ravel(expected))
    assert len(rows["Location, woman", "partner's stress"]) == 5
    statistic = small.model.fit_ml().deviance - reml.model.fit_ml().deviance
    assert found["Comparison"][3][6:9] == ["small", pytest.approx(statistic), 2]


def test_fits_that_cannot_be_compared_say_why(reml, melsm):
    fits = {"REML": reml, "other": model(DATA, "pa ~ 1 + (1 | person)").fit_reml()}
    assert "No comparison is given" in " ".join(repr(dm.table(fits)).split())
    with pytest.raises(dm.DataError, match="different rows"):
        dm.table(fits, which="comparison")
    assert "Do not report the numbers of Bayes." in repr(dm.table({"REML": reml, "Bayes": melsm}))


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
def test_a_sequence_brings_its_own_comparison(tmp_path):
    sequence = dm.MELSMSequence(model(DATA, "pa ~ na + (1 | person)", "sigma ~ (1 | person)"))
    fits = sequence.fit(draws=100, tune=50, chains=2, random_seed=1, progressbar=False)
    rows = {row[0]: row for row in read(dm.table(fits), tmp_path)["Comparison"]}
    assert [rows[name][1] for name in fits] == pytest.approx(list(fits.table["deviance"]))


@pytest.mark.parametrize(
    ("formula", "has_one"), [("pa ~ gender", True), ("pa ~ 0 + gender", False)]
)
def test_the_note_names_a_reference_level_where_there_is_one(formula, has_one, tmp_path):
    note = read(model(DIARY, formula).fit_ml().table(), tmp_path)["Coefficients"][-1][0]
    assert ('The reference level of gender is "man".' in note) == has_one


def test_labels_put_every_term_in_words(reml, tmp_path):
    labels = {"stress": "strain", "pa": "mood", "man": "Men"}
    fits = {"empty": model(DATA, "pa ~ 1").fit_reml(), "full": reml}
    assert read(reml.table(labels=labels), tmp_path)["Coefficients"][:2] == [
        ["Table 1. Coefficients in the model of mood"],
        ["Men", "woman"],
    ]
    rows = sections(read(dm.table(fits, labels=labels), tmp_path)["Coefficients"])
    expected = reml.summary().loc["partner(stress)[man]", "estimate"]
    assert rows["Location, Men", "partner's strain"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"which": "randm"}, 'Did you mean "random"'),
        ({"which": "tau"}, "no tau_mu or tau_sigma"),
        ({"which": []}, "There is no table"),
        ({"scale": "variance"}, 'Did you mean "log-variance"'),
        ({"digits": -1}, "digits is a whole number"),
        ({"prob": 95}, "between 0 and 1"),
        ({"labels": {"stres": "Stress"}}, 'Did you mean "stress"'),
        ({"path": "t.pdf"}, r"\.docx"),
    ],
)
def test_bad_options_name_the_remedy(reml, options, message):
    with pytest.raises(ValueError, match=message):
        reml.table(**options)
