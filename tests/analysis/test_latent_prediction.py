"""Predictions and simulations of latent lags and predictors, against dense algebra and brute force."""

import numpy as np
import pandas as pd
import pytest
from dense_diaries import by_role, draws_at, given, pair, stationary
from generators import correlated, diary
from scipy import special, stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.stationarity import stationarity_notes, unsettled_share
from dyadmelsm.design.other_rows import subset

FORMULA = "y ~ lag(y) + lag(partner(y)) + lag(y, 2) + day"
VALUES = {"Intercept[F]": 3, "Intercept[M]": 2.5, "day": 0.1, "sigma[F]": 0.6, "sigma[M]": 0.9}
VALUES |= {"lag(y)[F]": 0.4, "lag(y)[M]": 0.2, "lag(partner(y))[F]": 0.25, "lag(y, 2)": -0.15}
VALUES |= {"rho": 0.4}
LAGS, NOISE = [[[0.4, 0.25], [0, 0.2]], -0.15 * np.eye(2)], pair([0.6, 0.9], 0.4)


@pytest.fixture(scope="module")
def lagged():
    frame = diary(1, couples=8, days=7, inertia=0.4, missing=0.3)
    frame = frame[(frame["dyad"] != 2) | (frame["role"] == "F")]
    return model(couples(frame[["dyad", "role", "day", "y"]]), FORMULA)


def predicted(built, draws, kind="mean", data=None, days=None):
    asked = Prediction.of(built._spec, built._design, data, days)
    return asked.labels, asked.draws(kind, draws, np.random.default_rng(1))


def forecasts(answers, asked):
    """For each row asked, its mean and variance given the couple's answers of earlier days."""
    for i, row in enumerate(asked.itertuples()):
        past = answers[(answers["dyad"].astype(str) == str(row.dyad)) & (answers["day"] < row.day)]
        rows = pd.concat([past.dropna(), asked.iloc[[i]]])
        mean = by_role(rows, [3, 2.5]) + 0.1 * rows["day"].to_numpy()
        cov, y = stationary(rows, LAGS, NOISE), rows["y"].to_numpy()
        yield given(mean, cov, y, np.arange(len(rows) - 1), -1)


@pytest.mark.parametrize("days", [None, 3])
def test_means_and_new_answers_are_given_all_earlier_answers(lagged, days):
    asked, mean = predicted(lagged, draws_at(lagged, VALUES, 1), days=days)
    expected, variance = np.array(list(forecasts(lagged.data.frame, asked))).T
    np.testing.assert_allclose(mean[0], expected, atol=1e-7)
    answers = predicted(lagged, draws_at(lagged, VALUES, 2000), "response", days=days)[1]
    z = (answers - expected) / np.sqrt(variance)
    assert np.abs(z.mean(axis=0)).max() < 4.5 / np.sqrt(2000)
    assert np.abs(z.var(axis=0) - 1).max() < 4.5 * np.sqrt(2 / 2000)


@pytest.mark.parametrize("dyad", [1, 99])
@pytest.mark.parametrize("blank", [[], [2, 3], range(8)])
def test_new_rows_follow_the_answers_that_they_hold(lagged, dyad, blank):
    new = lagged.data.frame.query("dyad == 1").assign(dyad=dyad)
    new = new.assign(y=new["y"].mask(new["day"].isin(blank)) + 1)
    asked, mean = predicted(lagged, draws_at(lagged, VALUES, 1), data=new)
    np.testing.assert_allclose(mean[0], [m for m, _ in forecasts(new, asked)], atol=1e-7)


def test_the_sd_is_that_of_what_the_past_does_not_predict(lagged):
    asked, sd = predicted(lagged, draws_at(lagged, VALUES, 1), "sd")
    np.testing.assert_allclose(sd[0], by_role(asked, [0.6, 0.9]))


def test_occasions_multiply_to_the_dense_likelihood(lagged):
    whole = subset(lagged._design, np.arange(lagged._design.n_rows))
    expected = sum(
        stats.multivariate_normal.logpdf(
            rows["y"], by_role(rows, [3, 2.5]) + 0.1 * rows["day"], stationary(rows, LAGS, NOISE)
        )
        for _, rows in lagged.data.frame.groupby("dyad")
    )
    found = log_likelihood(whole, draws_at(lagged, VALUES, 1), "occasion")
    assert found.sum() == pytest.approx(expected)


def test_each_day_of_prompts_starts_anew_and_individuals_have_no_partner():
    frame = diary(2, couples=6, days=6).query("role == 'F'")
    frame = frame.assign(beep=(frame["day"] - 1) % 3 + 1, day=(frame["day"] + 2) // 3)
    data = dm.DyadData(frame.rename(columns={"dyad": "id"}), person="id", day="day", beep="beep")
    built = dm.Model("y ~ lag(y)", data)
    draws = draws_at(built, {"Intercept": 3, "lag(y)": 0.5, "sigma": 1}, 1)
    before = data.frame.groupby(["id", "day"])["y"].shift().fillna(3)
    np.testing.assert_allclose(predicted(built, draws)[1][0], 3 + 0.5 * (before - 3))


def test_simulated_diaries_are_stationary_from_the_first_day_and_through_gaps(lagged):
    design, frame = lagged._design, lagged.data.frame.iloc[lagged._design.rows]
    answers = draws_at(lagged, VALUES, 4000).new_answers(design, [], np.random.default_rng(1))[0]
    for couple in range(len(design.index.dyads)):
        rows = frame[design.index.dyad == couple]
        own = answers[:, design.index.dyad == couple]
        own = own - by_role(rows, [3, 2.5]) - 0.1 * rows["day"].to_numpy()
        white = np.linalg.solve(np.linalg.cholesky(stationary(rows, LAGS, NOISE)), own.T)
        assert np.abs(white @ white.T / 4000 - np.eye(len(rows))).max() < 4.5 * np.sqrt(2 / 4000)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_binary_forecast_is_the_share_among_series_with_the_same_past(link):
    frame = diary(3, couples=8, days=4, missing=0.2).assign(y=lambda f: 1 * (f["y"] > 3))
    built = model(couples(frame), "y ~ lag(y)", family="bernoulli", link=link)
    draws = draws_at(built, {"Intercept": 0.3, "lag(y)": 0.5}, 1500)
    asked, chance = predicted(built, draws, days=2)
    rng = np.random.default_rng(1)
    series = np.zeros((30, 200_000))
    for day in range(1, 30):
        noise = rng.logistic(size=200_000) if link == "logit" else rng.normal(size=200_000)
        series[day] = 0.5 * series[day - 1] + noise
    events = series[-7:] + 0.3 > 0
    for row, found in zip(asked.itertuples(), chance.mean(axis=0), strict=True):
        past = frame[(frame["dyad"] == row.dyad) & (frame["role"] == row.role)]
        same = (events[past["day"]] == past[["y"]].to_numpy()).all(axis=0)
        error = np.sqrt(0.25 / same.sum() + 0.2**2 / 1500)
        assert found == pytest.approx(events[row.day, same].mean(), abs=4.5 * error)


def test_a_t_forecast_carries_the_last_answer():
    frame = diary(3, couples=5, days=5)
    built = model(couples(frame), "y ~ lag(y)", family="t")
    values = {"Intercept": 3, "lag(y)": 0.5, "sigma": 0.7, "nu": 4, "rho": 0.3}
    last = built.data.frame.query("day == 5")["y"].to_numpy()
    mean = predicted(built, draws_at(built, values, 1), days=2)[1][0]
    np.testing.assert_allclose(mean, (3 + np.outer(last - 3, [0.5, 0.25])).ravel())
    answers = predicted(built, draws_at(built, values, 1000), "response", days=1)[1]
    shares = special.stdtr(4, (answers - mean[::2]) / 0.7)
    assert stats.kstest(shares[:, ::2].ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("inertia", [0, 0.6])
def test_a_new_couple_is_predicted_from_its_own_level_of_x(inertia):
    frame = diary(4, couples=150, days=8)
    level = 2 * correlated(np.random.default_rng(1), 0, 150)
    frame["x"] += level[frame["dyad"] - 1, 1 * (frame["role"] == "M")]
    built = model(couples(frame), "y ~ within(x) + between(x)", distinguishable=False)
    draws = draws_at(built, {"within(x)": 0.2, "between(x)": 1, "sigma": 1}, 2000)
    of_x = {
        "x~Intercept": 0,
        "x~lag(x)": inertia,
        "sigma(x)~Intercept": 0,
        "rho(x)~Intercept": 0,
        "cor(x~Intercept, x~Intercept[partner] | person)": 0,
    }
    for name, value in (of_x | {"sd(x~Intercept | person)": 2}).items():
        draws.joint.values[:, built._design.joint.names.index(name)] = value
    new = frame.query("dyad == 1").assign(dyad=999, x=lambda f: by_role(f, [4.0, -3.0]))
    x, lacks = new["x"].to_numpy(), new["day"].isin([2, 3, 6]).to_numpy()
    mean = predicted(built, draws, data=new.drop(columns="y").assign(x=new["x"].mask(lacks)))[1]
    # The mean of five values, around a level of variance 4.
    noise = stationary(new[~lacks].query("role == 'F'"), [inertia * np.eye(2)], np.eye(2)).mean()
    level, variance = x * 4 / (4 + noise), 4 * noise / (4 + noise)
    expected = level - frame["x"].mean() + 0.2 * (x - level) * ~lacks
    sd = np.sqrt(np.where(lacks, variance + 0.2**2, 0.8**2 * variance))
    # Without inertia, a row that lacks x is at the level.
    mean, expected, sd = (each[..., ~lacks | (inertia == 0)] for each in (mean, expected, sd))
    z = (mean - expected) / sd
    assert np.abs(z.mean(axis=0)).max() < 4.5 / np.sqrt(2000)
    assert np.abs(z.var(axis=0) - 1).max() < 4.5 * np.sqrt(2 / 2000)


def test_the_share_of_persons_who_never_settle_is_noted():
    built = model(couples(diary(1, couples=5, days=5)), "y ~ lag(y) + (0 + lag(y) | person)")
    design, values = built._design, {"lag(y)": 0.5, "sigma": 1, "sd(lag(y) | person)": 0.3}
    effects = np.array([[0.6, 0.4], [0, -1.6], [0, 0], [0, 0], [0.51, 0]])
    assert unsettled_share(design, draws_at(built, values, 2, effects)) == pytest.approx(0.3)
    assert (
        "30% of the persons" in stationarity_notes(design, draws_at(built, values, 2, effects))[0]
    )
    assert not stationarity_notes(design, draws_at(built, values, 2, 0))
