"""Simulated diaries of several outcomes, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from dense_diaries import pair
from dense_system import OUTCOMES, VALUES, blank_diary, cells, moments, series, system
from scipy import stats
from support import couples, model

import dyadmelsm as dm

COUPLES = 4000


def by_couple(data):
    """The cells of one couple, and (couples, cells) answers."""
    long = cells(data.frame)
    wide = long.pivot(index="dyad", columns=["outcome", "day", "role"], values="y")
    return wide.columns.to_frame(index=False), wide.to_numpy(float)


def assert_moments(answers, mean, cov):
    n, variance = len(answers), np.diag(cov)
    assert np.abs((answers.mean(axis=0) - mean) / np.sqrt(variance / n)).max() < 4.5
    error = np.sqrt((np.outer(variance, variance) + cov**2) / n)
    assert np.abs((np.cov(answers.T) - cov) / error).max() < 4.8


def test_covariances_are_those_of_the_stationary_process_across_gaps():
    frame = blank_diary(1, COUPLES, 5).query("day != 3")
    frame["b"] = frame["b"].mask((frame["day"] == 2) & (frame["role"] == "F"))
    values = VALUES | {"sd(a~Intercept | person)": 0.5, "sd(b~Intercept | person)": 0.4}
    values |= {"sd(c~Intercept | person)": 0.8, "cor(c~Intercept[F], a~Intercept[M] | person)": 0.5}
    data = system(frame, bracket=" + (1 | person)").simulate(values, random_seed=1)
    rows, answers = by_couple(data)
    assert len(rows) == 23
    levels = np.diag(np.repeat([0.5, 0.4, 0.8], 2) ** 2)
    levels[1, 4] = levels[4, 1] = 0.5 * 0.5 * 0.8
    mean, cov = moments(rows)
    assert_moments(answers, mean, cov + levels[np.ix_(series(rows), series(rows))])


def test_categories_and_censored_answers_cut_the_same_latent_values():
    frame = blank_diary(1, COUPLES, 3)
    frame = frame.assign(a=frame["a"].clip(lower=2.8), c=np.where(frame["c"] > 0, "yes", "no"))
    frame["b"] = frame["b"].round().clip(0, 2)
    built = system(
        frame,
        "rho(c) ~ 1",
        family={"c": "bernoulli"},
        bounds={"a": (2.8, None), "b": (0, 2)},
        step={"b": 1},
    )
    values = {name: x for name, x in VALUES.items() if "sigma(c)" not in name}
    data = built.simulate(values, random_seed=1)
    rows, answers = by_couple(data.assign(c=1.0 * (data.frame["c"] == "yes")))
    assert answers[:, rows["outcome"] == "a"].min() == 2.8
    assert set(answers[:, rows["outcome"] == "b"].ravel()) == {0, 1, 2}
    cuts = rows["outcome"].map({"a": 2.8, "b": 1.5, "c": 0}).to_numpy(float)
    mean, cov = moments(rows)
    assert_shares_below(answers <= cuts, cuts - mean, cov)


def assert_shares_below(below, cuts, cov):
    """Of each pair of cells together."""
    for at in np.transpose(np.triu_indices(len(cuts), 1)):
        p = stats.multivariate_normal.cdf(cuts[at], cov=cov[np.ix_(at, at)])
        assert abs(below[:, at].all(axis=1).mean() - p) < 4.5 * np.sqrt(p * (1 - p) / len(below))


def test_an_ordinal_outcome_of_individuals():
    frame = blank_diary(1, COUPLES, 1).query("role == 'F'")
    frame["b"] = frame["b"].round().clip(0, 2)
    data = dm.DyadData(frame.drop(columns=["day", "role"]), person="dyad")
    built = model(data, "a ~ 1", "b ~ 1", family={"b": "cumulative"})
    low, high = (name for name in built.priors.index if "threshold" in name)
    values = {"sigma(a)": 2, low: -0.3, high: 0.8, "cor(a, b | residual)": 0.6}
    new = built.simulate(values, random_seed=1).frame
    below = np.column_stack([new["a"] <= 1, new["b"] <= 1])
    assert_shares_below(below, np.array([0.5, 0.8]), pair(1, 0.6))


def test_residuals_correlate_through_sums_and_differences_where_rho_varies():
    frame = blank_diary(1, COUPLES, 2).assign(v=lambda f: 2 * f["day"] - 3)
    built = model(couples(frame), *(f"{name} ~ 1" for name in OUTCOMES), "rho(a) ~ v")
    values = {"sigma": 1, "rho(a)~Intercept": 0.3, "rho(a)~v": 0.6, "rho(b)": 0.2}
    across = np.array([[0.4, 0.1], [0.2, 0.3]])
    for i, j in np.ndindex(2, 2):
        values[f"cor(a[{'FM'[i]}], b[{'FM'[j]}] | residual)"] = across[i, j]
    rows, answers = by_couple(built.simulate(values, random_seed=1))

    def root(rho):
        return np.array([[1, 1], [1, -1]]) * np.sqrt([(1 + rho) / 2, (1 - rho) / 2])

    for day, z in ((1, -0.3), (2, 0.9)):
        moved = root(np.tanh(z)) @ np.linalg.solve(root(np.tanh(0.3)), across)
        cov = np.block([[pair(1, np.tanh(z)), moved], [moved.T, pair(1, 0.2)]])
        assert_moments(answers[:, (rows["day"] == day) & (rows["outcome"] != "c")], 0, cov)


def test_an_outcome_moves_the_scale_of_another_and_predictors_stay():
    frame = blank_diary(1, COUPLES, 2)
    frame["c"] = frame["c"].mask(frame["dyad"] % 10 == 0)
    built = model(couples(frame), "a ~ c", "b ~ 1", "sigma(b) ~ within(a)")
    values = {"a~c": 0.5, "sigma(a)": 1, "sigma(b)~within(a)": 0.4}
    new = built.simulate(values, random_seed=1).frame
    pd.testing.assert_series_equal(new["c"], built.data.frame["c"])
    new = new.dropna()
    deviation = new["a"] - 0.5 * new["c"].mean()
    residuals = [new["a"] - 0.5 * new["c"], new["b"] / np.exp(0.4 * deviation)]
    assert_moments(np.transpose(residuals), 0, np.eye(2))


def test_a_computed_outcome_is_refused():
    built = model(couples(blank_diary(1, 20, 3)), "a ~ 1", "I(b + c) ~ 1")
    with pytest.raises(dm.FormulaError, match="is computed"):
        built.simulate()
