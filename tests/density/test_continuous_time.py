"""Continuous time against nlme, dense algebra, the model in whole steps, and a simulated world."""

import json

import numpy as np
import pandas as pd
import pytest
from real_time_world import DIFFUSION, DRIFT, step_over, timed, truth, world
from scipy import stats
from scipy.linalg import expm, solve_continuous_lyapunov
from support import REFERENCE, model

import dyadmelsm as dm
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.parameter_values import whole_values
from dyadmelsm.density.system import System
from dyadmelsm.probability.drift import Drift, settled, step

pytestmark = pytest.mark.filterwarnings("ignore:Persons differ")

LAGS = "y ~ lag(y) + lag(partner(y))"
DRIFTS = {
    "one way": DRIFT,
    "apart": np.diag([-0.3, -1.5]),
    "alike": np.diag([-0.7, -0.7]),
    "one eigenvector": np.array([[-0.7, 0.4], [0.0, -0.7]]),
    "both ways": np.array([[-1.0, 0.5], [0.6, -0.8]]),
    "in circles": np.array([[-0.4, 0.9], [-1.1, -0.3]]),
}


@pytest.mark.parametrize("name", DRIFTS)
@pytest.mark.parametrize("hours", [0.02, 0.6, 1, 7.5])
def test_a_step_equals_scipys(name, hours):
    a, d, b, c, sd1, sd2, rho = truth(1, DRIFTS[name]).values()
    drift = Drift.of((a, b, c, d), np)
    found = step(drift, settled(drift, np.log(sd1), np.log(sd2), np.arctanh(rho), np), hours, np)
    slopes, new = step_over(hours, DRIFTS[name])
    sd = np.sqrt(np.diag(new))
    expected = [*slopes.ravel(), *np.log(sd), np.arctanh(new[0, 1] / sd.prod())]
    assert found == pytest.approx(expected, abs=1e-7)


def test_any_slopes_and_scales_give_one_process():
    """Also those that no continuous process has: two steps are the same as one over both gaps."""
    rng = np.random.default_rng(1)
    drift = Drift.of(tuple(rng.uniform(-0.45, 0.45, (4, 2000))), np)
    stationary = settled(drift, *rng.normal(0, 1, (3, 2000)), np)

    def matrices(gap):
        *slopes, log_sd1, log_sd2, z = step(drift, stationary, gap, np)
        between = np.tanh(z) * np.exp(log_sd1 + log_sd2)
        new = [np.exp(2 * log_sd1), between, between, np.exp(2 * log_sd2)]
        return (np.transpose(x).reshape(-1, 2, 2) for x in (slopes, new))

    (first, new_first), (second, new_second), (both, new_both) = map(matrices, (0.05, 0.4, 0.45))
    assert np.allclose(second @ first, both, atol=1e-8)
    assert np.allclose(second @ new_first @ second.mT + new_second, new_both, rtol=1e-6)


def dense_log_likelihood(frame, mean, drift, diffusion):
    stationary, total = solve_continuous_lyapunov(drift, -diffusion), 0.0
    for _, rows in frame.assign(left=frame["y"] - mean).groupby(["dyad", "date"]):
        cells = list(zip(rows["hour"], (rows["role"] == "M").astype(int), strict=True))
        cov = [
            [
                (expm(drift * abs(t - s)) @ stationary)[(i, j) if t >= s else (j, i)]
                for s, j in cells
            ]
            for t, i in cells
        ]
        total += stats.multivariate_normal(cov=cov).logpdf(rows["left"])
    return total


def at_values(built, values):
    design = built._design
    values = whole_values(design, {"Intercept[F]": 3, "Intercept[M]": 3, **values})
    return PooledDraws.of_new_persons(design, values[None], np.random.default_rng(0))


def log_likelihood(built, values):
    return at_values(built, values).couple_likelihoods(built._design, 1, None).sum()


@pytest.mark.parametrize("name", ["one way", "in circles"])
@pytest.mark.parametrize("times", ["random", "apart"])
def test_the_likelihood_of_lags_equals_dense_algebra(name, times):
    frame = world(2, couples=5, days=2, times=times, missed=0.3, drift=DRIFTS[name])
    built = model(timed(frame), LAGS, interval="1h")
    expected = dense_log_likelihood(frame, 3, DRIFTS[name], DIFFUSION)
    assert log_likelihood(built, truth(1, DRIFTS[name])) == pytest.approx(expected, abs=1e-6)
    process = at_values(built, truth(1, DRIFTS[name])).process(built._design.joint)
    by_particles = System(process).of_couples(400, np.random.default_rng(1)).sum()
    assert by_particles == pytest.approx(expected, abs=2)


def test_a_predictor_acts_at_the_persons_own_answers_and_then_decays():
    frame = world(5, couples=5, days=2, times="apart", missed=0.3)
    frame["x"] -= frame.groupby(["dyad", "role"])["x"].transform("mean")
    slopes, mean = {"F": 0.5, "M": -0.3}, []
    for _, rows in frame.groupby(["dyad", "date"]):
        moved, before = np.zeros(2), 0.0
        for role, hour, x in rows[["role", "hour", "x"]].to_numpy():
            moved, before = expm(DRIFT * (hour - before)) @ moved, hour
            moved["FM".index(role)] += slopes[role] * x
            mean.append(3 + moved["FM".index(role)])
    built = model(timed(frame), LAGS + " + x", interval="1h")
    values = truth() | {f"x[{role}]": slope for role, slope in slopes.items()}
    expected = dense_log_likelihood(frame, mean, DRIFT, DIFFUSION)
    assert log_likelihood(built, values) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("times", ["random", "apart"])
def test_the_likelihood_of_ar_equals_dense_algebra(times):
    frame = world(3, couples=8, times=times, missed=0.2, drift=DRIFTS["apart"])
    fitted = model(timed(frame), "y ~ ar(1)", interval="1h").fit_ml()
    found = fitted.summary()["estimate"]
    rates, sds = (found[[f"{name}[F]", f"{name}[M]"]].to_numpy() for name in ("ar(1)", "sigma"))
    shocks = sds * np.sqrt(-2 * np.log(rates))
    diffusion = np.outer(shocks, shocks) * [[1, found["rho"]], [found["rho"], 1]]
    mean = found[[f"Intercept[{role}]" for role in frame["role"]]].to_numpy()
    expected = dense_log_likelihood(frame, mean, np.diag(np.log(rates)), diffusion)
    assert fitted.log_likelihood == pytest.approx(expected, abs=1e-6)
    assert log_likelihood(fitted.model, found.to_dict()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "formulas"),
    [
        ("reml", ["y ~ x + ar(1) + (1 | person)"]),
        ("ml", ["y ~ x + ar(1) + (1 | person)"]),
        ("unequal", ["y ~ x + ar(1) + (1 | person)", "sigma ~ role"]),
        ("gls", ["y ~ x + ar(1)"]),
    ],
)
def test_ar_equals_nlmes_corcar1(name, formulas):
    expected = json.loads((REFERENCE / "continuous_time.json").read_text())[name]
    frame = pd.read_csv(REFERENCE / "continuous_time.csv")
    when = pd.Timestamp("2024-05-06") + pd.to_timedelta(1440 * frame["day"] + frame["minute"], "m")
    data = dm.DyadData(frame.drop(columns="day").assign(when=when), person="person", time="when")
    built = model(data, *formulas, interval="1h")
    fitted = built.fit_ml() if name == "ml" else built.fit_reml()
    fitted = fitted.model_based()
    table = fitted.summary()
    assert fitted.log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-5)
    assert table.loc["x", "estimate"] == pytest.approx(expected["x"], abs=1e-5)
    phi = [expected[key] for key in ("phi", "phi_lower", "phi_upper")]
    assert table.loc["ar(1)", "estimate"] == pytest.approx(phi[0], abs=1e-4)
    assert list(table.loc["ar(1)", ["lower", "upper"]]) == pytest.approx(phi[1:], abs=1e-4)
    carried = fitted.carry_over("3h")[["estimate", "lower", "upper"]]
    assert list(carried.loc["half-life"]) == pytest.approx(np.log(0.5) / np.log(phi), rel=1e-3)
    assert list(carried.loc["ar(1) over 3 h"]) == pytest.approx(np.power(phi, 3), rel=1e-3)


def test_equal_gaps_give_the_model_in_whole_steps():
    data = timed(world(4, couples=10, times="even", missed=0.25))
    in_steps = model(data, LAGS + " + x", predictors="observed")
    assert not in_steps._design.index.interval
    values = truth(2) | {"x[F]": 0.3, "x[M]": -0.2}
    continuous = log_likelihood(in_steps.update(interval="2h"), values)
    assert continuous == pytest.approx(log_likelihood(in_steps, values), abs=1e-6)

    in_steps = model(data, "y ~ x + ar(1) + (1 | person)")
    one, other = in_steps.fit_reml(), in_steps.update(interval="2h").fit_reml()
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-6)
    one, other = (each.summary()["estimate"].drop("rho") for each in (one, other))
    assert list(one) == pytest.approx(list(other), abs=1e-3)
