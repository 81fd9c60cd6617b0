"""Several outcomes in continuous time, against SciPy's matrix functions and the model in whole steps."""

from itertools import islice

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from real_time_world import SHOCKS, SYSTEM, step_over, system_truth, timed, world
from scipy import stats
from scipy.linalg import expm, logm, solve_continuous_lyapunov, solve_discrete_lyapunov
from support import model

import dyadmelsm as dm
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.parameter_values import whole_values
from dyadmelsm.density.process import completed
from dyadmelsm.density.system import System
from dyadmelsm.engines.pymc.latent_process import _given_earlier
from dyadmelsm.probability.system_drift import GapWeights, SystemDrift, doubled

pytestmark = pytest.mark.filterwarnings("ignore:.*Persons differ")

LAGS = "lag(y) + lag(partner(y)) + lag(z) + lag(partner(z))"
BOTH = f"y ~ {LAGS}", f"z ~ {LAGS}"
UNITS = np.array([1, 1, 100, 100])
DRIFTS = {
    "usual": SYSTEM,
    "alike": -0.7 * np.eye(4),
    "one eigenvector": -0.7 * np.eye(4) + 0.4 * np.eye(4, k=1),
    "in circles": np.kron([[-0.4, 0.7], [-0.8, -0.3]], np.eye(2)) + 0.1 * np.eye(4, k=1),
    "slow and quick": np.diag([-0.01, -2.8, -1, -0.2]) + 0.01 * np.eye(4, k=-1),
}


def steps(slopes, new, gaps):
    drift, weights = SystemDrift.of(slopes, slopes.shape[-1], np), GapWeights.of(np.array(gaps))
    sums = (
        np.einsum("gt,t...ij->...gij", own, np.array(list(islice(terms, own.shape[1]))))
        for own, terms in (
            (weights.slopes, drift.slope_terms()),
            (weights.noise, drift.noise_terms(drift.shocks(new))),
        )
    )
    return doubled(*sums, weights.doublings, np)


@pytest.mark.parametrize("name", DRIFTS)
def test_steps_equal_scipys_in_any_units(name):
    gaps, (slopes, new) = [0.001, 0.3, 1, 2.9, 7.5, 40], step_over(1, DRIFTS[name], SHOCKS)
    found = steps(slopes * UNITS[:, None] / UNITS, new * np.outer(UNITS, UNITS), gaps)
    for gap, slopes, new in zip(gaps, *found, strict=True):
        expected_slopes, expected = step_over(gap, DRIFTS[name], SHOCKS)
        assert slopes * UNITS / UNITS[:, None] == pytest.approx(expected_slopes, abs=2e-5)
        assert new / np.outer(UNITS, UNITS) == pytest.approx(expected, abs=1e-4 * expected.max())


@pytest.mark.parametrize("n", [2, 4, 16])
def test_any_lags_and_scales_give_one_process(n):
    """Also those that no continuous process has: two steps are the same as one over both gaps."""
    rng = np.random.default_rng(1)
    slopes = rng.uniform(-0.9, 0.9, (100, n, n)) / np.sqrt(n) + 0.2 * np.eye(n)
    root = np.exp(rng.normal(0, 1, (100, n, 1))) * rng.normal(size=(100, n, 2 * n))
    (first, second, both), new = (
        x.swapaxes(0, 1) for x in steps(slopes, root @ root.mT, [0.05, 0.4, 0.45])
    )
    assert np.allclose(second @ first, both, atol=1e-4)
    sd = np.sqrt(np.einsum("dii->di", new[2]))
    error = second @ new[0] @ second.mT + new[1] - new[2]
    assert np.abs(error / (sd[:, None] * sd[..., None])).max() < 1e-3
    assert (np.linalg.eigvalsh(new) > 0).all()


def dense_log_likelihood(frame, drift, shocks, means=(3, 3), errors=(0, 0)):
    stationary, total = solve_continuous_lyapunov(drift, -shocks), 0.0
    members = len(drift) // 2
    for _, rows in frame.assign(y=frame["y"] - means[0], z=frame["z"] - means[1]).groupby(
        ["dyad", "date"]
    ):
        left = rows[["y", "z"]].to_numpy().T.ravel()
        hours, member = np.tile(rows["hour"], 2), (rows["role"] == "M").to_numpy(int)
        series, apart = np.r_[member, members + member], np.subtract.outer(hours, hours)
        lagged = expm(drift * np.abs(apart)[..., None, None]) @ stationary
        i, j = np.indices(apart.shape)
        cov = np.where(
            apart >= 0, lagged[i, j, series[i], series[j]], lagged[i, j, series[j], series[i]]
        )
        cov, seen = cov + np.diag(np.repeat(errors, len(rows)) ** 2), ~np.isnan(left)
        total += stats.multivariate_normal(cov=cov[np.ix_(seen, seen)]).logpdf(left[seen])
    return total


def at_values(built, values):
    design = built._design
    levels = {name: 3 for name in design.names if name[1:].startswith("~Intercept")}
    values = whole_values(design, levels | values)
    return PooledDraws.of_new_persons(design, values[None], np.random.default_rng(0))


def log_likelihood(built, values):
    return at_values(built, values).couple_likelihoods(built._design, 1, None).sum()


def small(times, drift=SYSTEM):
    frame = world(2, couples=3, days=2, prompts=4, times=times, missed=0.2, drift=drift)
    return frame.assign(z=frame["z"].mask(frame["x"] > 1))


@pytest.mark.parametrize(
    ("name", "times", "interval"),
    [("usual", "random", 1), ("in circles", "apart", 1), ("usual", "apart", 0.5)],
)
def test_the_likelihood_equals_dense_algebra(name, times, interval):
    frame, drift = small(times, DRIFTS[name]), DRIFTS[name]
    built = model(timed(frame), *BOTH, interval=f"{interval}h")
    values = system_truth(*step_over(interval, drift, SHOCKS))
    expected = dense_log_likelihood(frame, drift, SHOCKS)
    assert log_likelihood(built, values) == pytest.approx(expected, abs=1e-3)
    process = at_values(built, values).process(built._design.joint)
    by_particles = System(process).of_couples(400, np.random.default_rng(1)).sum()
    assert by_particles == pytest.approx(expected, abs=2)


def test_individuals_with_measurement_error_equal_dense_algebra():
    frame, own = small("random").query("role == 'F'"), np.ix_([0, 2], [0, 2])
    data = dm.DyadData(frame, person="dyad", time="when")
    lags = "lag(y) + lag(z)"
    built = model(data, f"y ~ {lags}", f"z ~ {lags}", "error(z) ~ 1", interval="1h")
    values = system_truth(*step_over(1, SYSTEM[own], SHOCKS[own]), roles="F")
    values = {name.replace("[F]", ""): x for name, x in values.items()} | {"error(z)": 0.4}
    expected = dense_log_likelihood(frame, SYSTEM[own], SHOCKS[own], errors=(0, 0.4))
    assert log_likelihood(built, values) == pytest.approx(expected, abs=1e-4)


def test_pymcs_second_outcome_is_given_the_first_over_each_gap():
    frame = world(2, couples=3, days=1, prompts=3, drift=SYSTEM)
    built = model(timed(frame), *BOTH, interval="1h")
    joint, draws = (
        built._design.joint,
        at_values(built, system_truth(*step_over(1, SYSTEM, SHOCKS))),
    )
    given = draws.joint.values[0], draws.joint.effects[0], np.zeros(joint.sampled.sum())
    values, effects, starts = map(pt.as_tensor, given)
    rows = _given_earlier(completed(joint, values, [effects], starts, pt), 1)
    mean, sd = pytensor.function([], [rows.mu, rows.sigma], mode=Mode("py", None))()
    before, now = (frame[["y", "z"]].to_numpy()[i : i + 2].T.ravel() - 3 for i in (0, 2))
    slopes, new = step_over(frame["hour"][2] - frame["hour"][0], SYSTEM, SHOCKS)
    forecast, gain = slopes @ before, new[2:, :2] @ np.linalg.inv(new[:2, :2])
    assert mean[2:4] == pytest.approx(3 + forecast[2:] + gain @ (now - forecast)[:2], abs=1e-5)
    assert sd[2:4] ** 2 == pytest.approx(np.diag(new[2:, 2:] - gain @ new[:2, 2:]), abs=1e-5)


PATH = "y ~ lag(y) + lag(partner(y)) + lag(z) + within(z)", "z ~ lag(z) + lag(partner(y))"
WITH_PATH = {"y~lag(y)": 0.5, "y~lag(partner(y))": 0.1, "y~lag(z)": 0.1, "y~within(z)": -0.4}
WITH_PATH |= {"z~lag(z)": 0.6, "z~lag(partner(y))": 0.15, "sigma(y)": 0.8, "sigma(z)": 1.1}
WITH_PATH |= {"rho(y)": 0.3, "rho(z)": 0.2}


@pytest.mark.parametrize("times", ["random", "apart"])
def test_a_path_is_that_of_answers_one_interval_apart(times):
    frame, swap = small(times), np.eye(2)[::-1]
    totals = np.kron([[1, -0.4], [0, 1]], np.eye(2))
    slopes = np.kron([[0.5, 0.1], [0, 0.6]], np.eye(2)) + np.kron([[0.1, 0], [0.15, 0]], swap)
    new = np.kron(np.diag([0.64, 1.21]), np.eye(2)) + np.kron(np.diag([0.192, 0.242]), swap)
    drift = logm(totals @ slopes)
    stationary = solve_discrete_lyapunov(totals @ slopes, totals @ new @ totals.T)
    expected = dense_log_likelihood(frame, drift, -(drift @ stationary + stationary @ drift.T))
    built = model(timed(frame), *PATH, interval="1h", distinguishable=False)
    assert log_likelihood(built, WITH_PATH) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("formulas", "values"),
    [
        (
            (f"{BOTH[0]} + x", f"{BOTH[1]} + lag(y):x"),
            system_truth(*step_over(2, SYSTEM, SHOCKS))
            | {"y~x[F]": 0.3, "y~x[M]": -0.2, "z~lag(y):x[F]": 0.02, "z~lag(y):x[M]": 0.03},
        ),
        (
            (PATH[0], f"{PATH[1]} + x", "sigma(z) ~ x"),
            {name: x for name, x in WITH_PATH.items() if name != "sigma(z)"}
            | {"z~x": 0.4, "sigma(z)~Intercept": 0.1, "sigma(z)~x": 0.3},
        ),
    ],
)
def test_equal_gaps_give_the_model_in_whole_steps(formulas, values):
    data = timed(world(4, couples=5, times="even", missed=0.2, drift=SYSTEM))
    roles = "sigma(z)[F]" in values
    in_steps = model(data, *formulas, predictors="observed", distinguishable=roles)
    assert not in_steps._design.index.interval
    continuous = log_likelihood(in_steps.update(interval="2h"), values)
    assert continuous == pytest.approx(log_likelihood(in_steps, values), abs=1e-4)
