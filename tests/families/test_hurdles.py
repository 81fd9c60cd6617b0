"""The hurdles: against glmmTMB and known truth."""

import json

import numpy as np
import pandas as pd
import pytest
from generators import diary
from scipy import stats
from scipy.special import expit
from support import REFERENCE, assert_recovers, couples, fit, model, monte_carlo_error

import dyadmelsm as dm
from dyadmelsm.density.predictors import log_density, predicted

FRAME = pd.read_csv(REFERENCE / "trials_hurdles.csv")
R = json.loads((REFERENCE / "trials_hurdles.json").read_text())
OUTCOMES = {"hurdle_gamma": "minutes", "hurdle_negativebinomial": "drinks"}
COEFFICIENTS = ["Intercept", "x", "zero~Intercept", "zero~x"]
each_hurdle = pytest.mark.parametrize("family", OUTCOMES)


@each_hurdle
def test_the_likelihood_and_the_mean_equal_glmmtmbs(family):
    theirs = R[family]["plain"]
    mean = f"{OUTCOMES[family]} ~ x + offset(log(hours))"
    design = model(FRAME, mean, "zero ~ x", family=family)._design
    values = dict(zip([*COEFFICIENTS, "alpha"], theirs["estimate"], strict=True))
    values["alpha"] = np.exp(values["alpha"])
    effects = [np.zeros((len(g.levels), 0)) for g in design.groupings]
    rows = predicted(design, np.array([values[name] for name in design.names]), effects)
    assert log_density(design, rows).sum() == pytest.approx(theirs["log_likelihood"], abs=1e-5)
    assert design.family.mean(rows)[np.argsort(design.rows)[:20]] == pytest.approx(
        theirs["mean"], rel=1e-6
    )


@each_hurdle
def test_the_posterior_lies_at_glmmtmbs_estimate(family):
    right = "~ x + (1 | id)"
    table = fit(FRAME, f"{OUTCOMES[family]} {right}", f"zero {right}", family=family).summary()
    table = table.loc[[*COEFFICIENTS, "alpha", "sd(Intercept | id)", "sd(zero~Intercept | id)"]]
    estimate, error = (np.array(R[family][key]) for key in ("estimate", "se"))
    estimate[4:] = np.exp(estimate[4:])
    error[4:] *= estimate[4:]
    # A mean is no maximum: least of all for an SD, which Laplace's approximation also makes too small.
    allowed = np.array([0.2] * 4 + [0.5] * 3) * error + 4.5 * monte_carlo_error(table)
    assert ((table["estimate"] - estimate).abs() < allowed).all()
    assert list(table["std_error"]) == pytest.approx(error, rel=0.15)


@each_hurdle
def test_correlated_effects_of_zeros_and_amounts_are_recovered(family):
    rng, frame = np.random.default_rng(4), diary(4, couples=100, days=20, missing=0.1)
    woman = (frame["role"] == "F").to_numpy()
    correlation = np.kron([[1, -0.6], [-0.6, 1]], [[1, 0.5], [0.5, 1]])
    effects = rng.multivariate_normal(np.zeros(4), correlation, 100)[pd.factorize(frame["dyad"])[0]]
    amount, zero = np.where(woman, effects[:, [0, 2]].T, effects[:, [1, 3]].T)
    mean, alpha = np.exp(1.5 + 0.3 * frame["x"] + 0.6 * amount), np.where(woman, 2, 4)
    if family == "hurdle_gamma":
        y = rng.gamma(alpha, mean / alpha)
    else:
        counts = stats.nbinom(alpha, alpha / (alpha + mean))
        y = counts.ppf(rng.uniform(counts.pmf(0), 1))
    y *= rng.random(len(y)) > expit(-0.8 - 0.5 * frame["x"] + 1.2 * zero)
    right = "~ x + (1 | person)"
    fitted = fit(couples(frame.assign(y=y)), f"y {right}", f"zero {right}", family=family)
    truth = {"alpha[F]": 2, "alpha[M]": 4, "cor(Intercept[F], Intercept[M] | person)": 0.5}
    for role in "FM":
        truth |= {
            f"x[{role}]": 0.3,
            f"zero~x[{role}]": -0.5,
            f"sd(Intercept[{role}] | person)": 0.6,
            f"sd(zero~Intercept[{role}] | person)": 1.2,
            f"cor(Intercept[{role}], zero~Intercept[{role}] | person)": -0.6,
        }
    assert_recovers(fitted, truth)


def test_the_unit_of_an_amount_moves_only_the_prior_of_its_intercept():
    minutes, seconds = (
        model(FRAME, f"{y} ~ x + (1 | id)", "zero ~ x", family="hurdle_gamma")._priors.each
        for y in ("minutes", "I(60 * minutes)")
    )
    assert minutes[1:] == seconds[1:]
    moved = seconds[0].distribution.args["mu"] - minutes[0].distribution.args["mu"]
    assert moved == pytest.approx(np.log(60))


@each_hurdle
@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (FRAME["drinks"].mask(FRAME.index == 3, -2), "holds -2"),
        (FRAME["drinks"] + 1, "is never 0"),
        (FRAME["drinks"].clip(upper=1), "either 0 or 1"),
        (0 * FRAME["drinks"], "never varies"),
    ],
)
def test_answers_without_a_hurdle_are_refused(family, answers, message):
    with pytest.raises(dm.DataError, match=message):
        model(FRAME.assign(y=answers), "y ~ x", family=family)


@each_hurdle
@pytest.mark.parametrize("method", ["fit_ml", "fit_reml", "fit_gee"])
def test_likelihood_fits_point_to_fit(family, method):
    with pytest.raises(dm.FormulaError, match=r"Use fit\(\)"):
        getattr(model(FRAME, "drinks ~ x + (1 | id)", family=family), method)()


def test_a_predictor_that_foretells_the_zeros_is_named():
    frame = FRAME.assign(out=1 * ((FRAME["drinks"] > 0) & (FRAME["day"] == 1)))
    with pytest.warns(UserWarning, match='whether "drinks" is 0 is predicted .* by "zero~out"'):
        model(frame, "drinks ~ x", "zero ~ x + out", family="hurdle_negativebinomial")
