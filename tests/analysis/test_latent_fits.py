"""What follows from a fit with latent lags and predictors, on diaries from a known world."""

import numpy as np
import pandas as pd
import pytest
from generators import correlated, diary
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.analysis import curves
from dyadmelsm.analysis.loo import cross_validation
from dyadmelsm.engines.nuts.retries import Refit
from dyadmelsm.engines.nuts.settings import Request

pytestmark = pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
SHORT = Request(500, 200, 2, 1, 0.8, 10)


def fitted(data, *formulas, **options):
    built = model(data, *formulas, distinguishable=False, **options)
    return built.fit(chains=2, draws=500, random_seed=1, progressbar=False)


@pytest.fixture(scope="module")
def world():
    """`level` is each person's true level of y: it rises by 1 with that of x, and with `base`."""
    frame = diary(1, couples=25, days=7, slope=0.3, inertia=0.5, rho=0.3, level_sd=0.4, missing=0.2)
    rng = np.random.default_rng(2)
    base = correlated(rng, 0.3, 25)[frame["dyad"] - 1, 1 * (frame["role"] == "M")]
    return frame.assign(
        x=(frame["x"] + frame["w"]).mask(rng.random(len(frame)) < 0.1),
        base=pd.Series(base).mask(frame["dyad"] == 3),
        y=frame["y"] + frame["w"] + base,
        level=frame["level"] + frame["w"] + base,
    )


@pytest.fixture(scope="module")
def fit(world):
    return fitted(couples(world), "y ~ lag(y) + within(x) + between(x) + base + (1 | person)")


def test_the_true_model_passes_its_checks(fit):
    assert fit.ppc().ok
    priors = {
        term: dm.Prior("Normal", mu=0.5, sigma=0.3) for term in ("within(x)", "between(x)", "base")
    }
    priors["lag(y)"] = dm.Prior("Normal", mu=0.5, sigma=0.05)
    replicated = fit.model.update(priors=priors).prior_predictive(200, random_seed=1).table
    assert replicated.loc["lag-1 correlation", "lower"] > -0.1
    assert not replicated.loc["lag-1 correlation", "flagged"]
    assert not fit.prior_sensitivity().table.loc["within(x)", "flagged"]


def test_the_replicated_lag_correlation_is_the_worlds():
    def frame(seed):
        return diary(seed, couples=25, days=8, inertia=0.5, missing=0.3)

    def correlation(rows):
        rows = rows.assign(y=rows["y"] - rows.groupby(["dyad", "role"])["y"].transform("mean"))
        pairs = rows.merge(rows.assign(day=rows["day"] + 1), on=["dyad", "role", "day"])
        return pairs["y_x"].corr(pairs["y_y"])

    built = model(couples(frame(0)), "y ~ lag(y) + (1 | person)")
    truth = {"lag(y)": 0.5, "sigma": 0.6, "sd(Intercept | person)": 0.7}
    keys = ["dyad", "role", "day"]
    ours = [correlation(built.simulate(truth, random_seed=s).frame) for s in range(60)]
    kept = frame(0)[keys]
    theirs = [correlation(kept.merge(diary(s, 25, 8, inertia=0.5))) for s in range(60)]
    error = np.sqrt((np.var(ours) + np.var(theirs)) / 60)
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=4.5 * error)


def test_own_intercepts_hold_each_draws_latent_levels(fit, world):
    own = fit.effects().set_index(["dyad", "level"])
    persons = fit.model.data.frame.groupby(["dyad", "role"], observed=True)["level"].first()
    own = own.sort_index()
    z = (own["estimate"].to_numpy() - persons.to_numpy()) / own["std_error"].to_numpy()
    assert np.sqrt(np.mean(z**2)) == pytest.approx(1, abs=0.45)
    # Far ahead, a forecast returns to that intercept: the baseline that couple 3 lacks included.
    ahead = fit.predict(days=12, random_seed=1).groupby(["dyad", "role"], observed=True).last()
    error = ahead["std_error"].to_numpy() / np.sqrt(1000)
    assert (np.abs(ahead["estimate"].to_numpy() - own["estimate"].to_numpy()) < 6 * error).all()
    assert (ahead["std_error"] < 0.9).all()


def test_lines_put_each_person_at_their_latent_level(fit):
    _, (curve,) = curves.lines(fit._results, "within(x)", "mean", 0.95)
    at_zero = [np.interp(0, x, y) for x, y in zip(curve.own_x, curve.own_y, strict=True)]
    own = fit.effects().sort_values(["dyad", "level"])["estimate"]
    np.testing.assert_allclose(at_zero, own, atol=0.06)


def test_rows_passed_again_get_the_fitted_predictions(fit):
    again = fit.predict(fit.model.data.frame.query("dyad <= 4"), random_seed=1)
    np.testing.assert_allclose(again["estimate"], fit.predict()["estimate"][: len(again)])


def test_the_icc_counts_what_lags_carry_through_gaps():
    frame = diary(1, couples=40, days=10, inertia=0.7, level_sd=1, missing=0.4)
    result = fitted(couples(frame), "y ~ lag(y) + (1 | person)")
    value = dict(zip(result._design.names, result._results.draws.values.T, strict=True))
    between = value["sd(Intercept | person)"] ** 2
    exact = between / (between + value["sigma"] ** 2 / (1 - value["lag(y)"] ** 2))
    assert result.icc()["estimate"].iloc[0] == pytest.approx(exact.mean(), abs=0.3 * exact.std())


@pytest.fixture(scope="module")
def binary():
    frame = diary(1, couples=20, days=6, inertia=0.5, missing=0.2)
    frame["y"] = frame["y"] > 3
    return fitted(couples(frame), "y ~ lag(y) + (1 | person)", family="bernoulli")


@pytest.fixture(scope="module")
def once():
    frame = diary(1, couples=40, days=1, slope=0.3, rho=0.3, level_sd=0.1)
    frame.loc[::5, "x"] = np.nan
    return fitted(dm.DyadData(frame, dyad="dyad", partner="role"), "y ~ x + partner(x)")


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("fit", "observation"),
        ("fit", "occasion"),
        ("fit", "dyad"),
        ("binary", "dyad"),
        ("once", "dyad"),
    ],
)
def test_loo_agrees_with_exact_refits(request, name, unit):
    result = request.getfixturevalue(name)
    found, priors = result.loo(unit), result.model._priors
    points = np.argsort(found.pointwise["p"].to_numpy())[int(0.75 * len(found.pointwise)) :][:1]
    exact = cross_validation.with_refits(
        found, result._design, priors, result._draws, points, Refit(priors, SHORT, 1, False)
    )
    p = found.pointwise["p"].to_numpy()[points]
    # The log density varies by about p over the draws; each estimate has some 300 effective ones.
    error = np.sqrt(2 * np.expm1(p + 0.25 * (unit == "dyad")) / 300)
    assert (np.abs(exact.elpd_i - found.elpd_i).to_numpy()[points] < 4.5 * error).all()


def test_folds_of_couples_are_near_loo():
    result = fitted(couples(diary(1, couples=12, days=5, missing=0.2)), "y ~ lag(y) + (1 | dyad)")
    priors, approximate = result.model._priors, result.loo("dyad")
    refit = Refit(priors, SHORT, 1, False)
    folds = cross_validation.kfold(result._design, priors, result._draws, 4, refit)
    assert np.corrcoef(folds.elpd_i, approximate.elpd_i)[0, 1] > 0.9
    # Both subtract their p from the same density under the whole posterior.
    np.testing.assert_allclose(
        folds.elpd_i + folds.pointwise["p"],
        approximate.elpd_i + approximate.pointwise["p"],
        atol=0.1,
    )
    assert 0 < folds.p < 4 * approximate.p
