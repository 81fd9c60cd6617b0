"""Successes out of trials: against glmer, and against the same trials as binary rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln
from support import REFERENCE, couples, fit, model, monte_carlo_error

import dyadmelsm as dm

FRAME = pd.read_csv(REFERENCE / "trials_hurdles.csv")
R = json.loads((REFERENCE / "trials_hurdles.json").read_text())
FORMULA = "p(k, n) ~ x + (1 | id)"


def binomial(frame=FRAME, formula=FORMULA, **options):
    return model(frame, formula, family="binomial", **options)


def numbers(table):
    return table[["estimate", "std_error"]].to_numpy(float)


@pytest.mark.parametrize("name", ["logit", "probit", "laplace"])
def test_maximum_likelihood_agrees_with_glmer(name):
    link, points = ("logit", 1) if name == "laplace" else (name, None)
    found, theirs = binomial(link=link).fit_ml(points), R[name]
    table = found.summary()
    assert list(table["estimate"]) == pytest.approx(theirs["coef"] + theirs["spread"], abs=1e-4)
    assert list(table["std_error"][:2]) == pytest.approx(theirs["se"], rel=1e-3)
    assert list(found.effects()["deviation"]) == pytest.approx(theirs["modes"], abs=1e-4)
    shares = (found.predict()["estimate"] / FRAME["n"])[:20]
    assert list(shares) == pytest.approx(theirs["fitted"], abs=1e-4)
    # With more than one point, glmer leaves out a constant.
    if points:
        assert found.log_likelihood == pytest.approx(theirs["log_likelihood"], abs=1e-4)


def test_gee_agrees_with_a_glm_and_its_sandwich():
    table = binomial(link="probit").fit_gee("independence", corrected=False).summary()
    assert numbers(table) == pytest.approx(np.transpose([*R["gee_binomial"].values()]), rel=1e-5)


@pytest.mark.parametrize("formula", ["x + (1 | id)", "1 + (1 | id)"])
def test_trials_equal_binary_rows(formula):
    frame = FRAME[FRAME["day"] <= 2]
    long = frame.loc[frame.index.repeat(frame["n"])]
    long = long.assign(event=1 * (long.groupby(level=0).cumcount() < long["k"]))
    short = binomial(frame, f"p(k, n) ~ {formula}").fit_ml()
    binary = model(long.reset_index(drop=True), f"event ~ {formula}", family="bernoulli").fit_ml()
    for method in ("summary", "effects", "icc", "variance_test"):
        ours, theirs = (numbers(getattr(each, method)()) for each in (short, binary))
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-6)
    at = {"x": [0, 1]} if "x" in formula else None
    assert numbers(short.probabilities(at)) == pytest.approx(
        numbers(binary.probabilities(at)), rel=1e-4
    )
    k, n = frame["k"], frame["n"]
    ways = (gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)).sum()
    assert short.log_likelihood == pytest.approx(binary.log_likelihood + ways, abs=1e-5)


def test_the_posterior_lies_at_glmers_estimate_and_survives_saving(tmp_path):
    fit(FRAME, FORMULA, family="binomial").save(tmp_path / "fit.nc")
    fitted, theirs = dm.load(tmp_path / "fit.nc"), R["logit"]
    table = fitted.summary()[:2]
    # With 1,600 rows, a posterior mean lies within a tenth of a standard error of the maximum.
    allowed = 0.1 * table["std_error"] + 4.5 * monte_carlo_error(table)
    assert ((table["estimate"] - theirs["coef"]).abs() < allowed).all()
    new = fitted.predict(pd.DataFrame({"x": 0.5, "id": 1, "n": [1, 10]}))["estimate"]
    assert new[1] == pytest.approx(10 * new[0])


def test_a_number_stands_for_the_trials_of_every_row():
    frame = FRAME.assign(n=20)
    same = binomial(frame, "p(k, 20) ~ x + (1 | id)").fit_ml()
    assert same.log_likelihood == pytest.approx(binomial(frame).fit_ml().log_likelihood)


def test_rows_without_trials_are_dropped_and_counted():
    none = FRAME.index % 10 == 0
    found = binomial(FRAME.assign(k=FRAME["k"] * ~none, n=FRAME["n"] * ~none)).fit_ml()
    assert found.bic == pytest.approx(binomial(FRAME[~none]).fit_ml().bic)
    assert "160 without trials" in " ".join(str(found).split())


def test_models_of_different_trials_are_not_nested():
    fits = {
        "small": binomial(formula="p(k, n) ~ (1 | id)").fit_ml(),
        "large": binomial(formula="p(k, 20) ~ x + (1 | id)").fit_ml(),
    }
    assert dm.compare(fits)["p_value"].isna().all()


def test_lags_follow_simulated_successes():
    frame = FRAME.assign(dyad=FRAME["id"] // 2, role=FRAME["id"] % 2, k=FRAME["k"].clip(upper=1))
    built = binomial(couples(frame), "p(k, 1) ~ I(lag(k))", distinguishable=False)
    drawn = built.simulate({"Intercept": -1, "I(lag(k))": 2}, random_seed=1)
    found = binomial(drawn, "p(k, 1) ~ I(lag(k))", distinguishable=False).fit_ml()
    estimate, error = numbers(found.summary())[1]
    assert abs(estimate - 2) < 4 * error


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("k", 40, "exceeds its trials in 1 row, such as 40 out of"),
        ("k", -2, "holds -2, which is no count"),
        ("k", 0.5, "holds 0.5, which is no count"),
        ("n", 20.5, '"n" holds 20.5, which is no number of trials'),
        ("n", -2, '"n" holds -2, which is no number of trials'),
    ],
)
def test_impossible_rows_are_refused(column, value, message):
    with pytest.raises(dm.DataError, match=message):
        binomial(FRAME.assign(**{column: FRAME[column].mask(FRAME.index == 3, value)}))


def test_successes_without_trials_are_refused_even_where_the_row_would_be_dropped():
    with pytest.raises(dm.DataError, match="exceeds its trials"):
        binomial(FRAME.assign(n=FRAME["n"].mask(FRAME["k"] == 1, 0)))


@pytest.mark.parametrize(
    ("successes", "message"),
    [
        (FRAME["n"], "Every trial"),
        (FRAME["n"] * (FRAME["x"] > 0), "Separation"),
        (FRAME["n"] * (FRAME["id"] % 2), "always none or always all"),
    ],
)
def test_data_without_a_finite_estimate_are_refused(successes, message):
    with pytest.raises(dm.DataError, match=message):
        binomial(FRAME.assign(k=successes)).fit_ml()
