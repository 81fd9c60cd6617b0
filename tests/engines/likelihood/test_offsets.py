"""Offsets in likelihood fits: against lme4, and against the same model written without one."""

import json

import numpy as np
import pandas as pd
import pytest
from generators import diary
from scipy import stats
from support import REFERENCE, couples, model

import dyadmelsm as dm

FRAME = pd.read_csv(REFERENCE / "trials_hurdles.csv")
R = json.loads((REFERENCE / "trials_hurdles.json").read_text())
RATE, LEVEL = "count ~ x + offset(log(hours)) + (1 | id)", "y ~ x + offset(hours) + (1 | id)"
NUMBERS = ["estimate", "std_error"]
FITS = {
    "rate": lambda: model(FRAME, RATE, family="poisson").fit_ml(),
    "rate_laplace": lambda: model(FRAME, RATE, family="poisson").fit_ml(points=1),
    "reml": lambda: model(FRAME, LEVEL).fit_reml(),
    "ml": lambda: model(FRAME, LEVEL).fit_ml(),
}


def numbers(table, columns=NUMBERS):
    return table[columns].to_numpy(float)


@pytest.mark.parametrize("name", FITS)
def test_an_offset_agrees_with_lme4(name):
    fit, theirs = FITS[name](), R[name]
    table = fit.summary()
    assert list(table["estimate"][:2]) == pytest.approx(theirs["coef"], abs=1e-5)
    assert list(table["std_error"][:2]) == pytest.approx(theirs["se"], rel=1e-3)
    assert sorted(table["estimate"][2:]) == pytest.approx(sorted(theirs["spread"]), abs=1e-4)
    assert list(fit.effects()["deviation"]) == pytest.approx(theirs["modes"], abs=1e-4)
    assert list(fit.predict()["estimate"][:20]) == pytest.approx(theirs["fitted"], rel=1e-4)
    # With more than one point, glmer leaves out a constant.
    if name != "rate":
        assert fit.log_likelihood == pytest.approx(theirs["log_likelihood"], abs=1e-4)


def test_gee_with_an_offset_agrees_with_a_glm_and_its_sandwich():
    table = model(FRAME, RATE, family="poisson").fit_gee("independence", corrected=False).summary()
    assert numbers(table) == pytest.approx(np.transpose([*R["gee_rate"].values()]), rel=1e-5)


def test_a_linear_offset_equals_taking_it_from_the_outcome():
    frame = diary(3, couples=25, days=6, slope=0.4, rho=0.3, missing=0.1)
    frame["o"] = np.random.default_rng(1).normal(5, 3, len(frame))
    data, right = couples(frame.assign(more=frame["y"] + frame["o"])), "x + (1 | person)"
    plain, moved = (
        model(data, f"{left} {right}").fit_reml() for left in ("y ~", "more ~ offset(o) +")
    )
    asked = [
        lambda fit: numbers(fit.summary()),
        lambda fit: numbers(fit.effects()),
        lambda fit: numbers(fit.icc()),
        lambda fit: numbers(fit.profile("rho"), ["lower", "upper"]),
        lambda fit: numbers(fit.shrinkage(), ["no_pooling", "partial_pooling", "complete_pooling"]),
        lambda fit: numbers(fit.bootstrap(4, random_seed=1, cores=1, progressbar=False), ["bias"]),
        lambda fit: numbers(fit.predict(), ["std_error"]),
    ]
    for ask in asked:
        assert ask(moved) == pytest.approx(ask(plain), abs=1e-4, nan_ok=True)
    added = moved.predict()["estimate"] - plain.predict()["estimate"]
    assert sorted(added) == pytest.approx(sorted(data.frame["o"]), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "dependence", "method"),
    [
        ("poisson", ["(1 | dyad)"], "fit_ml"),
        ("poisson", ["(1 | dyad)"], "fit_gee"),
        ("bernoulli", ["(1 | dyad)"], "fit_ml"),
        ("bernoulli", ["(1 | dyad)"], "fit_gee"),
        ("bernoulli", ["1", "rho ~ 1"], "fit_ml"),
        ("bernoulli", ["1"], "fit_ml"),
    ],
)
def test_an_offset_of_a_predictor_only_moves_its_coefficient(family, dependence, method):
    frame = diary(2, couples=150, days=1, slope=0.5, rho=0.7)
    data = couples(frame.assign(y=1 * (frame["y"] > frame["y"].median())), day=None)
    if family == "poisson":
        data = data.assign(y=np.round(np.exp(frame["y"] - frame["y"].mean())).to_numpy())
    plain, moved = (
        getattr(
            model(
                data,
                f"y ~ x + {offset} {dependence[0]}",
                *dependence[1:],
                family=family,
                distinguishable=False,
            ),
            method,
        )()
        for offset in ("", "offset(0.7 * x + 2) +")
    )
    expected = plain.summary()
    expected.loc[["Intercept", "x"], "estimate"] -= [2, 0.7]
    assert numbers(moved.summary()) == pytest.approx(numbers(expected), abs=1e-4)
    assert numbers(moved.predict()) == pytest.approx(numbers(plain.predict()), rel=1e-3)


def test_levels_that_differ_only_in_their_offsets_are_not_merged():
    frame = FRAME[FRAME["day"] <= 2].assign(count=lambda f: f["count"].clip(upper=2))
    fit = model(frame, "count ~ offset(log(hours)) + (1 | id)", family="poisson").fit_ml()
    intercept, sd = fit.summary()["estimate"]
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    mean = frame["hours"].to_numpy()[:, None] * np.exp(intercept + sd * z)
    by_row = stats.poisson.pmf(frame["count"].to_numpy()[:, None], mean)
    by_person = by_row.reshape(-1, 2, len(z)).prod(axis=1) @ weights / weights.sum()
    assert fit.log_likelihood == pytest.approx(np.log(by_person).sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("smaller", "larger", "nested"),
    [
        ("offset(hours)", "offset(hours) + x", True),
        ("offset(hours)", "hours", True),
        ("offset(hours)", "x", False),
        ("1", "offset(hours) + x", False),
    ],
)
def test_models_are_nested_only_if_the_larger_can_give_the_offset(smaller, larger, nested):
    fits = {
        name: model(FRAME, f"y ~ {terms} + (1 | id)").fit_reml()
        for name, terms in {"smaller": smaller, "larger": larger}.items()
    }
    assert np.isfinite(dm.compare(fits).loc["larger", "p_value"]) == nested


def test_reml_does_not_compare_different_offsets():
    fits = {t: model(FRAME, f"y ~ {t} + (1 | id)").fit_reml() for t in ("1", "offset(hours)")}
    with pytest.raises(ValueError, match="REML cannot compare"):
        dm.compare(fits, method="reml")


def test_the_log_of_no_exposure_is_refused():
    frame = FRAME.assign(hours=FRAME["hours"].mask(FRAME.index == 5, 0))
    with pytest.raises(dm.DataError, match=r"log\(hours\)"):
        model(frame, RATE, family="poisson")
