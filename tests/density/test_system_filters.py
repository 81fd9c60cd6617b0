"""Likelihoods and predictions of several outcomes, against dense algebra over random gaps."""

import numpy as np
import pandas as pd
import pytest
from dense_diaries import draws_at, given
from dense_system import OUTCOMES, SD, VALUES, blank_diary, cells, moments, series, system
from scipy import special, stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.analysis.loo.latent_couples import couple_likelihoods
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.density.system import System
from dyadmelsm.design.other_rows import subset

BINARY = {name: x for name, x in VALUES.items() if "sigma(c)" not in name}


def gappy(seed, days=8):
    frame = blank_diary(seed, 6, days, missing=0.25)
    frame = frame[(frame["dyad"] != 2) | (frame["role"] == "F")]
    return frame.assign(b=frame["b"].mask(frame["dyad"] == 3))


def likely(frame):
    """With answers that the model could have given."""
    frame, rng = frame.copy(), np.random.default_rng(1)
    for _, rows in cells(frame).groupby("dyad"):
        drawn = rng.multivariate_normal(*moments(rows))
        for label, name, y in zip(rows.index % len(frame), rows["outcome"], drawn, strict=True):
            frame.loc[frame.index[label], name] = y
    return frame


def binary(frame):
    c = (frame["c"] > 0).astype(float).mask(frame["c"].isna())
    return system(frame.assign(c=c), "rho(c) ~ 1", family={"c": "bernoulli"})


def log_density(rows, more=0):
    mean, cov = moments(rows)
    return stats.multivariate_normal.logpdf(rows["y"], mean, cov + more)


def whole(built):
    return subset(built._design, np.arange(built._design.n_rows))


def assert_unbiased(logs, expected, error=0.0):
    ratios = np.exp(logs - np.array(expected))
    error = np.hypot(stats.sem(ratios), error)
    assert error.max() < 0.06
    assert (np.abs(ratios.mean(axis=0) - 1) < 4.5 * error + 1e-6).all(), ratios.mean(axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_each_occasion_has_its_density_given_all_earlier_answers(seed):
    frame = gappy(seed)
    frame["day"] += 60 * (frame["day"] > 5) * (frame["dyad"] == 4)
    built, expected = system(frame), []
    for _, rows in cells(frame).groupby("dyad"):
        so_far = [log_density(rows[rows["day"] <= day]) for day in np.unique(rows["day"])]
        expected += list(np.diff(so_far, prepend=0))
    found = log_likelihood(whole(built), draws_at(built, VALUES, 2), "occasion")
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-5)


def test_the_density_of_a_completed_diary_is_the_dense_one():
    frame = blank_diary(1, 3, 5)
    built = system(frame)
    joint, draws = built._design.joint, draws_at(built, VALUES, 1)
    process, everything = draws.process(joint), blank_diary(2, 3, 7).assign(day=lambda f: f.day - 2)
    everything.loc[everything["day"] > 0, OUTCOMES] = frame[OUTCOMES].to_numpy()
    long = cells(everything)
    long["deviation"] = long["y"] - moments(long)[0]
    for k in joint.order:
        own = long.loc[long["outcome"] == joint.outcomes[k].name, "deviation"]
        process.complete(k, own.to_numpy()[None])
    # Only a is needed two occasions back.
    long = long[(long["day"] >= 0) | (long["outcome"] == "a")]
    expected = sum(log_density(rows) for _, rows in long.groupby("dyad"))
    np.testing.assert_allclose(process.log_density(), expected, rtol=1e-7)


def test_particles_estimate_the_same_likelihood():
    built = system(frame := likely(gappy(1, days=5)))
    process = draws_at(built, VALUES, 1000).process(built._design.joint)
    expected = [log_density(rows) for _, rows in cells(frame).groupby("dyad")]
    assert_unbiased(System(process).of_couples(32, np.random.default_rng(1)), expected)


def test_a_new_couple_has_its_levels_integrated_out():
    built = system(frame := gappy(1), bracket=" + (1 | person)")
    sds = {"a": 0.5, "b": 0.4, "c": 0.8}
    values = VALUES | {f"sd({name}~Intercept | person)": sd for name, sd in sds.items()}
    values["cor(c~Intercept[F], a~Intercept[M] | person)"] = 0.5
    levels = np.diag(np.repeat(list(sds.values()), 2) ** 2)
    levels[1, 4] = levels[4, 1] = 0.5 * 0.5 * 0.8
    expected = [
        log_density(rows, levels[np.ix_(series(rows), series(rows))])
        for _, rows in cells(frame).groupby("dyad")
    ]
    draws = draws_at(built, values, 200)
    logs = couple_likelihoods(built._design, draws, np.random.SeedSequence(1), guide=draws)
    assert_unbiased(np.hstack(logs).T, expected)


def test_a_binary_outcome_has_the_probability_of_its_box():
    built = binary(likely(gappy(1, days=6)))

    def likelihood(rows):
        (mean, cov), y, box = moments(rows), rows["y"].to_numpy(float), rows["outcome"] == "c"
        weights = np.linalg.solve(cov[np.ix_(~box, ~box)], cov[np.ix_(~box, box)]).T
        centre = mean[box] + weights @ (y - mean)[~box]
        rest = cov[np.ix_(box, box)] - weights @ cov[np.ix_(~box, box)]
        low, high = np.where(y[box], 0, -np.inf), np.where(y[box], np.inf, 0)
        normal = stats.multivariate_normal(centre, rest, seed=1, maxpts=20_000)
        return log_density(rows[~box]) + np.log(normal.cdf(high, lower_limit=low))

    expected = [likelihood(rows) for _, rows in cells(built.data.frame).groupby("dyad")]
    logs = draws_at(built, BINARY, 1000).couple_likelihoods(
        built._design, 32, np.random.default_rng(1)
    )
    assert_unbiased(logs, expected, error=0.005)


def test_a_scale_that_follows_a_missed_outcome_equals_quadrature():
    frame = blank_diary(1, 30, 1).query("role == 'F'").drop(columns=["day", "role"])
    frame["a"] = (frame["a"] - 3).mask(frame["dyad"] > 24)
    built = model(dm.DyadData(frame, person="dyad"), "a ~ 1", "b ~ 1", "sigma(b) ~ a")
    values = {"sigma(a)": 1, "sigma(b)~a": 0.4, "b~Intercept": 1, "cor(a, b | residual)": 0.5}

    def joint_density(a, b):
        sd = np.exp(0.4 * a)
        return stats.norm.pdf(a) * stats.norm.pdf(b, 1 + 0.5 * sd * a, sd * np.sqrt(0.75))

    grid = np.linspace(-7, 7, 701)
    expected = [
        np.trapezoid(joint_density(grid, b), grid) if np.isnan(a) else joint_density(a, b)
        for a, b in frame[["a", "b"]].to_numpy()
    ]
    found = log_likelihood(whole(built), draws_at(built, values, 1000), "occasion")
    assert_unbiased(found.T, np.log(expected))


def predicted(built, draws, kind="mean", data=None, days=None, outcome=None):
    asked = Prediction.of(built._spec, built._design, data, days).of_kind(kind, outcome)
    return asked.labels, asked.draws(kind, draws, np.random.default_rng(1))


def forecasts(frame, asked):
    """Given the earlier days' answers, and that day's of the outcomes earlier in the alphabet."""
    long = cells(frame)
    for i, row in enumerate(asked.itertuples()):
        own = long[long["dyad"].astype(str) == str(row.dyad)]
        known = (own["day"] < row.day) | ((own["day"] == row.day) & (own["outcome"] < row.outcome))
        rows = pd.concat([own[known], asked.iloc[[i]]])
        yield given(*moments(rows), rows["y"].to_numpy(float), np.arange(len(rows) - 1), -1)


@pytest.mark.parametrize("days", [None, 2])
def test_predictions_are_given_the_past_and_the_outcomes_that_are_followed(days):
    built = system(frame := gappy(1, days=5))
    asked, mean = predicted(built, draws_at(built, VALUES, 1), days=days)
    assert list(asked["outcome"].unique()) == ["c", "a", "b"]
    expected, variance = np.array(list(forecasts(frame, asked))).T
    np.testing.assert_allclose(mean[0], expected, atol=1e-7)
    answers = predicted(built, draws_at(built, VALUES, 2000), "response", days=days)[1]
    z = (answers - expected) / np.sqrt(variance)
    assert np.abs(z.mean(axis=0)).max() < 4.5 / np.sqrt(2000)
    assert np.abs(z.var(axis=0) - 1).max() < 4.5 * np.sqrt(2 / 2000)
    sd = predicted(built, draws_at(built, VALUES, 1), "sd", days=days)[1]
    np.testing.assert_allclose(sd[0], SD[series(asked)])


@pytest.mark.parametrize("dyad", [1, 99])
def test_new_rows_follow_the_answers_that_they_hold(dyad):
    built = system(frame := gappy(1, days=5))
    new = frame.query("dyad == 1").assign(dyad=dyad, a=lambda f: f["a"] + 1, b=np.nan)
    asked, mean = predicted(built, draws_at(built, VALUES, 1), data=new, outcome="c")
    assert asked.index.equals(new.index)
    expected = [mean for mean, _ in forecasts(new, asked.assign(outcome="c"))]
    np.testing.assert_allclose(mean[0], expected, atol=1e-7)


def test_a_binary_outcome_is_predicted_by_its_probability():
    built = binary(gappy(1, days=6))
    new = built.simulate(BINARY, random_seed=1).frame.query("dyad < 3").assign(c=np.nan)
    asked, share = predicted(built, draws_at(built, BINARY, 1000), data=new, outcome="c")
    mean, variance = np.array(list(forecasts(new, asked.assign(outcome="c")))).T
    # A few particles leave a small bias.
    np.testing.assert_allclose(share.mean(axis=0), special.ndtr(mean / variance**0.5), atol=0.05)
    assert set(predicted(built, draws_at(built, BINARY, 1), "sd")[0]["outcome"]) == {"a", "b"}


def test_an_outcome_that_none_follows_says_nothing_of_the_same_occasion():
    frame = gappy(1)
    values = {"sigma": 1, "a~lag(b)": 0.4, "rho": 0.3}
    means = []
    for formulas in (["a ~ lag(b)", "b ~ 1"], ["b ~ 1", "a ~ lag(b)"]):
        built = model(couples(frame), *formulas)
        first, second = (text[0] for text in formulas)
        draws = draws_at(built, values | {f"cor({first}[F], {second}[F] | residual)": 0.6}, 1)
        means.append([predicted(built, draws, outcome=name)[1] for name in "ab"])
    np.testing.assert_allclose(*means, atol=1e-12)
    np.testing.assert_allclose(means[0][1], 0, atol=1e-12)
