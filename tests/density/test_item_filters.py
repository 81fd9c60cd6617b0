"""Likelihoods, predictions and new answers of items, against dense algebra over random gaps."""

import numpy as np
import pandas as pd
import pytest
from dense_diaries import draws_at, pair, stationary
from scipy import stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.analysis.checks import predictive
from dyadmelsm.analysis.loo.latent_couples import couple_likelihoods
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.density.system import System
from dyadmelsm.design.other_rows import subset
from dyadmelsm.workflow.compare import check_comparable

# By column: the series that it measures, and each role's loading, intercept and SD of error.
COLUMNS = {
    "a": (0, [1, 1], [0, 0], [0.6, 0.9]),
    "b": (0, [0.8, 0.5], [1, 2], [0.7, 0.7]),
    "c": (0, [-0.7, -0.7], [3, 3], [0.5, 0.4]),
    "z": (2, [1, 1], [0, 0], [0, 0]),
}
LEVEL, INERTIA, CROSS, SD, RHO = 2.0, 0.5, 0.2, [1.0, 0.7], 0.4
FORMULAS = {
    "items": ["s =~ a + by_role(b) + c", "s ~ lag(s) + lag(partner(s))"],
    "no lag": ["s =~ a + by_role(b) + c", "s ~ 1"],
    "error": ["a ~ lag(a) + lag(partner(a))", "error ~ 1"],
    "several": ["s =~ a + by_role(b) + c", "s ~ lag(s) + lag(partner(s))", "z ~ lag(s)"],
}


def gappy(seed, days=6):
    rng = np.random.default_rng(seed)
    keys = pd.MultiIndex.from_product([range(6), range(1, days + 1), ["F", "M"]])
    frame = keys.to_frame(index=False, name=["dyad", "day", "role"])
    answers = rng.normal([2, 1.5, 3, 0], 0.7, (len(frame), 4))
    frame[list(COLUMNS)] = np.where(rng.random(answers.shape) < 0.25, np.nan, answers)
    frame = frame[(rng.random(len(frame)) < 0.8) & (frame["day"] + frame["dyad"] != 5)]
    return frame[(frame["dyad"] != 2) | (frame["role"] == "F")].reset_index(drop=True)


class World:
    def __init__(self, kind, frame, bracket=""):
        first, second, *rest = FORMULAS[kind]
        self.kind, self.frame = kind, frame
        self.built = model(couples(frame), first, second + bracket, *rest)
        self.design, self.centre = self.built._design, frame["a"].mean()
        self.columns = {"error": "a", "several": "abcz"}.get(kind, "abc")
        s, own = ("a", "") if kind == "error" else ("s", "(s)" if kind == "several" else "")
        mean = "s~" if own else ""
        values = {f"{mean}Intercept": LEVEL, f"rho{own}": RHO}
        if kind != "no lag":
            values |= {f"{mean}lag({s})": INERTIA, f"{mean}lag(partner({s}))": CROSS}
        if own:
            values |= {"z~lag(s)": 0.3, "sigma(z)": 0.8}
        for i, role in enumerate("FM"):
            values[f"sigma{own}[{role}]"] = SD[i]
            for name in self.columns.strip("z"):
                _, loading, intercept, error = COLUMNS[name]
                values[f"error{'' if kind == 'error' else f'({name})'}[{role}]"] = error[i]
                if name != "a":
                    values[f"item({name})~Intercept[{role}]"] = intercept[i]
                    values[f"loading(b)[{role}]" if name == "b" else "loading(c)"] = loading[i]
        self.values, self.whole = values, subset(self.design, np.arange(self.design.n_rows))

    def draws(self, count):
        return draws_at(self.built, self.values, count)

    def cells(self, frame=None):
        frame = self.frame if frame is None else frame
        return frame.melt(["dyad", "day", "role"], list(self.columns), "item", "y").dropna()

    def moments(self, rows):
        """Of one couple's answers. The item "state" is the true state."""
        about = COLUMNS | {"state": (0, [1, 1], [0, 0], [0, 0])}
        first = np.array([about[item][0] for item in rows["item"]])
        loading, intercept, error = np.array(
            [
                [x[int(role == "M")] for x in about[item][1:]]
                for item, role in zip(rows["item"], rows["role"], strict=True)
            ]
        ).T
        lag, noise = np.zeros((4, 4)), 0.8**2 * np.eye(4)
        lag[:2, :2] = np.array([[INERTIA, CROSS], [CROSS, INERTIA]]) * (self.kind != "no lag")
        lag[2:, :2], noise[:2, :2] = 0.3 * np.eye(2), pair(SD, RHO)
        cov = stationary(rows, [lag], noise, first) * np.outer(loading, loading) + np.diag(error**2)
        state = LEVEL * (first == 0) - self.centre * rows["item"].isin(["b", "c"]).to_numpy()
        return intercept + loading * state, cov

    def log_density(self, rows, more=0):
        if not len(rows):
            return 0.0
        mean, cov = self.moments(rows)
        return stats.multivariate_normal.logpdf(rows["y"], mean, cov + more)


def assert_unbiased(logs, expected):
    ratios = np.exp(logs - np.array(expected))
    error = stats.sem(ratios)
    assert error.max() < 0.06
    assert (np.abs(ratios.mean(axis=0) - 1) < 4.5 * error + 1e-6).all(), ratios.mean(axis=0)


@pytest.mark.parametrize("kind", FORMULAS)
def test_each_occasions_items_have_their_density_given_all_earlier_ones(kind):
    world, expected = World(kind, gappy(1)), []
    for _, rows in world.cells().groupby("dyad"):
        so_far = [world.log_density(rows[rows["day"] <= day]) for day in np.unique(rows["day"])]
        expected += list(np.diff(so_far, prepend=0))
    found = log_likelihood(world.whole, world.draws(2), "occasion")
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-6)


def test_a_persons_items_are_given_the_partners():
    world, expected = World("items", gappy(2)), []
    for (dyad, day, role), _ in (cells := world.cells()).groupby(["dyad", "day", "role"]):
        rows = cells[(cells["dyad"] == dyad) & (cells["day"] <= day)]
        others = rows[(rows["day"] < day) | (rows["role"] != role)]
        expected.append(world.log_density(rows) - world.log_density(others))
    found = log_likelihood(world.whole, world.draws(1), "observation")
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["items", "several"])
def test_particles_estimate_the_same_likelihood(kind):
    world = World(kind, gappy(3, days=5))
    expected = [world.log_density(rows) for _, rows in world.cells().groupby("dyad")]
    system = System(world.draws(500).process(world.design.joint))
    assert_unbiased(system.of_couples(16, np.random.default_rng(1)), expected)


def test_individuals_errors_follow_their_predictor():
    frame = gappy(1).dropna(subset="z").dropna(subset=["a", "b", "c"], how="all")
    frame = frame.query("role == 'F'").drop(columns="role")
    data = dm.DyadData(frame, person="dyad", day="day")
    built = model(data, "s =~ a + b + c", "s ~ 1", "error ~ z", predictors="observed")
    values = {"sigma": 1, "loading(b)": 1, "loading(c)": 1, "error(a)~z": 0.4, "error(c)~z": -0.2}
    mean, expected = -frame["a"].mean() * np.array([0, 1, 1]), []
    for *items, z in frame[list(COLUMNS)].to_numpy():
        seen, cov = ~np.isnan(items), 1 + np.diag(np.exp([0.8 * z, 0, -0.4 * z]))
        own = stats.multivariate_normal(mean[seen], cov[np.ix_(seen, seen)])
        expected.append(own.logpdf(np.array(items)[seen]))
    whole, draws = subset(built._design, np.arange(len(frame))), draws_at(built, values, 1)
    np.testing.assert_allclose(log_likelihood(whole, draws, "observation")[:, 0], expected)
    by_particles = System(draws.process(whole.design.joint)).of_couples(1, np.random.default_rng())
    np.testing.assert_allclose(by_particles[0], np.bincount(frame["dyad"], expected))


def test_a_new_couple_has_the_levels_of_the_state_and_the_items_integrated_out():
    world, expected = World("items", gappy(1), " + (1 | person)"), []
    sds = {"Intercept": 0.6, "item(b)~Intercept": 0.4, "item(c)~Intercept": 0.3}
    world.values |= {f"sd({name} | person)": sd for name, sd in sds.items()}
    for _, rows in world.cells().groupby("dyad"):
        item, member = rows["item"].to_numpy(str), (rows["role"] == "M").to_numpy(int)
        loading = [COLUMNS[x][1][i] for x, i in zip(item, member, strict=True)]
        weights = np.column_stack([loading, item == "b", item == "c"]) * list(sds.values())
        expected.append(world.log_density(rows, weights @ weights.T * (member[:, None] == member)))
    draws = world.draws(200)
    logs = couple_likelihoods(world.design, draws, np.random.SeedSequence(1), guide=draws)
    assert_unbiased(np.hstack(logs).T, expected)


@pytest.mark.parametrize("kind", ["items", "error", "several"])
@pytest.mark.parametrize("rows", ["fitted", "days", "new"])
def test_the_mean_is_the_true_states_and_a_response_is_the_first_items(kind, rows):
    world = World(kind, frame := gappy(1, days=5))
    new = frame.query("dyad == 1").assign(dyad=99, a=lambda f: f["a"].shift() + 1)
    built, options = world.built, {"days": (None, 2), "new": (new,)}.get(rows, (None,))
    asked = Prediction.of(built._spec, world.design, *options)

    def predicted(kind, count):
        own = asked.of_kind(kind, world.design.outcomes[0].name)
        return own.draws(kind, world.draws(count), np.random.default_rng(1))

    cells, moments = world.cells(new if rows == "new" else None), []
    for row in (labels := asked.rows.labels).itertuples():
        known = cells[(cells["dyad"].astype(str) == str(row.dyad)) & (cells["day"] < row.day)]
        wanted = pd.DataFrame({"day": [row.day], "role": row.role, "item": "state"})
        mean, cov = world.moments(pd.concat([known, wanted]))
        weights = np.linalg.solve(cov[:-1, :-1], cov[:-1, -1])
        surprise = known["y"].to_numpy() - mean[:-1]
        moments.append((mean[-1] + weights @ surprise, cov[-1, -1] - weights @ cov[:-1, -1]))
    (mean, variance), member = np.transpose(moments), (labels["role"] == "M").to_numpy(int)
    np.testing.assert_allclose(predicted("mean", 1)[0], mean, atol=1e-7)
    np.testing.assert_allclose(predicted("sd", 1)[0], np.take(SD, member))
    variance += np.take(COLUMNS["a"][3], member) ** 2
    z = (predicted("response", 1000) - mean) / np.sqrt(variance)
    assert np.abs(z.var(axis=0) - 1).max() < 4.5 * np.sqrt(2 / 1000)


@pytest.mark.parametrize("kind", FORMULAS)
def test_simulated_items_keep_their_gaps_and_have_the_dense_distribution(kind):
    one = gappy(1, days=4)
    frame = pd.concat([one.assign(dyad=one["dyad"] + 6 * n) for n in range(400)], ignore_index=True)
    world = World(kind, frame)
    drawn = world.cells(world.built.simulate(world.values, random_seed=1).frame)
    real = world.cells(world.built.data.frame)
    assert drawn.drop(columns="y").equals(real.drop(columns="y"))
    drawn = drawn[drawn["dyad"].astype(int) % 6 == 0].sort_values("dyad", kind="stable")
    y = drawn["y"].to_numpy().reshape(400, -1)
    mean, cov = world.moments(drawn.iloc[: y.shape[1]])
    z = np.linalg.solve(np.linalg.cholesky(cov), (y - mean).T)
    assert np.abs(z.mean(axis=1)).max() < 4.5 / np.sqrt(400)
    assert np.abs(np.cov(z) - np.eye(len(z))).max() < 4.5 * np.sqrt(2 / 400)


def test_the_predictive_check_finds_two_items_whose_errors_correlate():
    one = gappy(1)
    world = World("items", pd.concat(one.assign(dyad=one["dyad"] + 6 * n) for n in range(12)))
    frame = world.built.simulate(world.values, random_seed=1).frame
    shared = np.random.default_rng(1).standard_normal(len(frame))
    spoilt = frame.assign(b=frame["b"] + shared, c=frame["c"] + shared)
    for data, is_wrong in ((frame, False), (spoilt, True)):
        own = World("items", data)
        seed = np.random.SeedSequence(1)
        table = predictive.replicate(own.built._spec, own.design, own.draws(200), seed).table
        row = table.loc["item correlation of b and c"]
        errors = (row["observed"] - row["replicated"]) / (row["upper"] - row["lower"]) * 3.92
        assert (abs(errors) > 4.5) == is_wrong


def test_fits_are_comparable_if_they_explain_the_same_answers():
    frame = gappy(1)
    data = couples(frame.assign(s=frame[["a", "b", "c"]].mean(axis=1)))

    def check(one, other):
        check_comparable({"x": model(data, *one)._design, "y": model(data, *other)._design})

    check(FORMULAS["items"], ["t =~ c + a + b", "t ~ 1"])
    check(FORMULAS["error"], ["a ~ 1"])
    for other in (["s ~ 1"], ["a ~ 1"], ["s =~ a + b + z", "s ~ 1"]):
        with pytest.raises(dm.DataError, match="same items"):
            check(FORMULAS["items"], other)
