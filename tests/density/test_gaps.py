"""The density of completed diaries, with all that is unseen integrated out, against dense algebra."""

import numpy as np
import pytest
from dense_diaries import by_role, draws_at, pair, stationary
from generators import diary
from scipy import stats
from scipy.linalg import block_diag
from support import couples, model

from dyadmelsm.density.process import completed


def integrated(built, draws):
    """The log density is quadratic in the unseen values, so differences give its integral exactly."""
    joint = built._design.joint
    n = int(joint.sampled.sum())
    first, second = np.triu_indices(n)
    points = np.vstack([np.zeros(n), np.eye(n), np.eye(n)[first] + np.eye(n)[second]])
    every = [np.repeat(each, len(points), axis=0) for each in (draws.values, draws.effects)]
    logs = completed(joint, every[0], every[1:], points).log_density()
    origin, single, double = logs[0], logs[1 : n + 1], logs[n + 1 :]
    precision = np.zeros((n, n))
    precision[first, second] = precision[second, first] = (
        single[first] + single[second] - double - origin
    )
    slope = single - origin + precision.diagonal() / 2
    volume = -np.linalg.slogdet(precision / (2 * np.pi))[1]
    return origin + (slope @ np.linalg.solve(precision, slope) + volume) / 2


def gappy(seed):
    frame = diary(seed, couples=4, days=7, missing=np.random.default_rng(seed).uniform(0.1, 0.45))
    return frame[(frame["dyad"] != 2) | (frame["role"] == "F")] if seed % 2 else frame


@pytest.mark.parametrize("seed", range(8))
def test_lags_start_stationary_and_run_through_any_gaps(seed):
    rng, frame = np.random.default_rng(seed), gappy(seed)
    built = model(couples(frame), "y ~ lag(y) + lag(partner(y)) + lag(y, 2) + day + (1 | person)")
    ranges = {"lag(y)": 0.45, "lag(partner(y))": 0.2, "lag(y, 2)": 0.15, "day": 0.2, "sigma": 0.3}
    own = {term: rng.uniform(-most, most, 2) for term, most in ranges.items()}
    own["sigma"] += 1
    values = {f"{term}[{role}]": x for term in own for role, x in zip("FM", own[term], strict=True)}
    values |= {"Intercept": 3, "rho": 0.4, "sd(Intercept | person)": 1}
    lags = [np.diag(own["lag(y)"]) + np.fliplr(np.diag(own["lag(partner(y))"]))]
    lags.append(np.diag(own["lag(y, 2)"]))
    expected = sum(
        stats.multivariate_normal.logpdf(
            rows["y"],
            3 + by_role(rows, [0.5, -0.2]) + by_role(rows, own["day"]) * rows["day"],
            stationary(rows, lags, pair(own["sigma"], 0.4)),
        )
        for _, rows in frame.groupby("dyad")
    )
    assert integrated(built, draws_at(built, values, 1, [0.5, -0.2]).joint) == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_predictor_carries_over_and_pushes_the_outcome_on_unseen_days(seed):
    frame = gappy(seed)
    frame = frame.assign(x=frame["x"].mask(np.random.default_rng(seed).random(len(frame)) < 0.2))
    built = model(couples(frame), "y ~ lag(y) + within(x) + (1 | person)", distinguishable=False)
    values = {"Intercept": 3, "lag(y)": 0.5, "within(x)": 0.6, "sigma": 0.8, "rho": 0.3}
    values |= {"sd(Intercept | person)": 1}
    joint, draws = built._design.joint, draws_at(built, values, 1, 0.0).joint
    draws.values[:, joint.names.index("x~lag(x)")] = 0.45
    of_x = dict(zip(joint.names, draws.values[0], strict=True))
    level, inertia = of_x["x~Intercept"], of_x["x~lag(x)"]
    noise = pair(np.exp(of_x["sigma(x)~Intercept"]), np.tanh(of_x["rho(x)~Intercept"]))
    # The series are y of both, then x of both. Today's x enters today's y.
    today = np.kron([[1, 0.6], [0, 1]], np.eye(2))
    lags = [today @ np.kron(np.diag([0.5, inertia]), np.eye(2))]
    noise = today @ block_diag(pair(0.8, 0.3), noise) @ today.T
    expected = 0.0
    for _, rows in frame.groupby("dyad"):
        both = rows.melt(["day", "role"], ["y", "x"]).dropna()
        is_x = (both["variable"] == "x").to_numpy()
        cov = stationary(both, lags, noise, 2 * is_x)
        expected += stats.multivariate_normal.logpdf(both["value"], np.where(is_x, level, 3), cov)
    assert integrated(built, draws) == pytest.approx(expected, abs=1e-6)
