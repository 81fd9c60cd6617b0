"""The sparse likelihood and Kenward–Roger against dense matrices from the Bayesian density."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm
from support import couples, model

from dyadmelsm.density.covariance import covariance
from dyadmelsm.density.predictors import observed, predicted
from dyadmelsm.engines.likelihood import perturbations, sparse
from dyadmelsm.engines.likelihood.bootstrap import Simulator
from dyadmelsm.engines.likelihood.kenward_roger import expected_information, kenward_roger
from dyadmelsm.engines.likelihood.marginal import Marginal

MODELS = {
    "roles": (["y ~ x + (1 + x | person)"], True),
    "exchangeable": (["y ~ x + (1 + x | person)"], False),
    "uncorrelated": (["y ~ x + (1 + x || person)", "rho ~ 0"], False),
    "dyad and person": (["y ~ shared(x) + (1 | dyad) + (1 + x | person)"], True),
    "tied members": (["y ~ x + (1 | dyad) + (1 + x | person)"], False),
    "one ID": (["y ~ x + (1 | a | person) + (0 + x | a | dyad)"], False),
    "crossed": (["y ~ x + (1 | person) + (1 | day) + (1 | dyad:day)"], True),
    "scale": (["y ~ x + (1 | person)", "sigma ~ x", "rho ~ weather"], True),
    "no scale intercept": (["y ~ x + (1 | person)", "sigma ~ 0 + x"], False),
    "ar": (["y ~ x + ar(1) + (1 | person)", "sigma ~ x", "rho ~ weather"], True),
    "ar crossed": (["y ~ x + ar(1) + (1 | person) + (1 | day)"], False),
    "ar alone": (["y ~ x + ar(1)", "rho ~ 0"], True),
    "plain residuals": (["y ~ x + (1 + x | dyad) + (1 | day)", "rho ~ 0"], False),
}


@pytest.fixture(scope="module")
def diary():
    """With a long gap, days that one partner missed, and a couple of one."""
    rng = np.random.default_rng(5)
    cells = pd.MultiIndex.from_product([range(7), [1, 2, 3, 4, 10], ["m", "w"]])
    frame = cells.to_frame(index=False, name=["dyad", "day", "role"])
    frame["x"], frame["weather"] = rng.normal(1, 1, 70), rng.normal(size=35).repeat(2)
    frame["y"] = frame["x"] + rng.normal(size=7).repeat(10) + rng.normal(size=70)
    return frame[rng.random(70) > 0.2].query("dyad > 0 or role == 'w'")


@pytest.fixture(params=MODELS)
def case(request, diary):
    """A model at an arbitrary point, so that the optimiser plays no part."""
    formulas, roles = MODELS[request.param]
    design = model(couples(diary), *formulas, distinguishable=roles)._design
    marginal = Marginal(design, reml=True)
    shift = np.random.default_rng(1).normal(0, 0.2, len(marginal.units)) / marginal.units
    point = marginal.start(0.8) + shift
    return marginal, point, marginal.solution(point, marginal.factor(point))[0]


def observation(design, values):
    none = [np.zeros((len(g.levels), len(g.effects))) for g in design.groupings]
    return predicted(design, values, none)


def residual_covariance(design, values):
    """Read off the log density, which is quadratic, at sums of two unit vectors."""
    n, rows = design.n_rows, observation(design, values)
    sums = (np.eye(n + 1, n)[:, None] + np.eye(n + 1, n)).reshape(-1, n)
    parts = {part: linear + 0 * sums for part, linear in rows.parts.items()}
    rows = replace(rows, parts={**parts, "mu": 0 * sums})
    f = (
        design.family.log_density(rows, replace(observed(design, values), y=sums))
        .sum(axis=1)
        .reshape(n + 1, n + 1)
    )
    return np.linalg.inv(f[:n, n:] + f[n:, :n] - f[:n, :n] - f[n, n])


def effects_covariance(design, values):
    total = np.zeros((design.n_rows,) * 2)
    for grouping in (g for g in design.groupings if g.effects):
        z = np.column_stack([e.column.values * design.rows_of(e.member) for e in grouping.effects])
        total += (
            z @ covariance(grouping, values) @ z.T * (grouping.level[:, None] == grouping.level)
        )
    return total


def dense(design, values):
    return effects_covariance(design, values) + residual_covariance(design, values)


def mean_columns(design, values):
    places = [i for i, p in enumerate(design.parameters) if (p.kind, p.part) == ("coef", "mu")]
    steps, mean = np.eye(len(values))[places], observation(design, values).mu
    return places, np.column_stack([observation(design, values + s).mu - mean for s in steps])


def test_deviance_is_that_of_the_bayesian_model_with_the_effects_integrated_out(case):
    marginal, point, values = case
    design = marginal.design
    v, (places, x) = dense(design, values), mean_columns(design, values)
    information = x.T @ np.linalg.solve(v, x)
    beta = np.linalg.solve(information, x.T @ np.linalg.solve(v, design.outcome.values))
    ml = -2 * multivariate_normal(x @ beta, v).logpdf(design.outcome.values)
    reml = ml + np.linalg.slogdet(information / (2 * np.pi))[1]
    assert values[places] == pytest.approx(beta, rel=1e-9)
    assert marginal.deviance(point)[0] == pytest.approx(reml, abs=1e-8)
    assert Marginal(design, reml=False).deviance(point)[0] == pytest.approx(ml, abs=1e-8)


@pytest.mark.parametrize("reml", [True, False])
def test_gradient_equals_differences_of_the_deviance(case, reml):
    marginal, point = Marginal(case[0].design, reml), case[1]
    steps = 1e-5 * np.eye(len(point))
    expected = [
        (marginal.deviance(point + h)[0] - marginal.deviance(point - h)[0]) / 2e-5 for h in steps
    ]
    assert marginal.deviance(point)[1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("reml", [True, False])
def test_a_factor_that_ends_in_lapack_gives_the_same(case, reml, monkeypatch):
    design, point = case[0].design, case[1]
    expected = np.hstack(Marginal(design, reml).deviance(point))
    monkeypatch.setattr(sparse, "_WORTH_LAPACK", 1)
    assert np.hstack(Marginal(design, reml).deviance(point)) == pytest.approx(expected, abs=1e-9)


def test_reported_values_lead_back_to_their_point(case):
    marginal, point, values = case
    assert len(point) + marginal.p == marginal.design.n_free
    again = marginal.point_of(values)
    assert marginal.solution(again, marginal.factor(again))[0] == pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize("most_numbers", [3_000_000, 2_000])
def test_kenward_roger_equals_its_textbook_form(case, most_numbers, monkeypatch):
    monkeypatch.setattr(perturbations, "_MOST_NUMBERS", most_numbers)
    marginal, point, values = case
    design = marginal.design
    inverse, (places, x) = np.linalg.inv(dense(design, values)), mean_columns(design, values)
    steps = 1e-5 * np.delete(np.eye(len(values)), places, axis=0)
    changes = [(dense(design, values + h) - dense(design, values - h)) / 2e-5 for h in steps]
    f = inverse @ x
    phi = np.linalg.inv(x.T @ f)
    projection = inverse - f @ phi @ f.T
    w = 2 * np.linalg.inv(
        [[np.trace(projection @ a @ projection @ b) for a in changes] for b in changes]
    )
    middle = sum(
        w[i, j] * a @ projection @ b for i, a in enumerate(changes) for j, b in enumerate(changes)
    )
    adjusted = phi + 2 * phi @ f.T @ middle @ f @ phi
    slopes = np.array([np.diag(phi @ f.T @ a @ f @ phi) for a in changes])
    df = 2 * np.diag(phi) ** 2 / np.diag(slopes.T @ w @ slopes)

    found = kenward_roger(marginal, point)
    each = np.eye(len(values))[places][:, found.places]
    assert found.variances(each) == pytest.approx(np.diag(adjusted), rel=1e-6)
    assert found.df(each) == pytest.approx(df, rel=1e-6)


def test_a_long_series_has_the_information_of_an_autoregression_and_needs_no_more_probes():
    """Of n answers in a row, the first tells nothing of phi, and each other one
    1 + phi² on the scale of its atanh. The men drop out, which leaves long runs of missed cells.
    """
    n, phi, rng = 3000, 0.95, np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([range(3), range(n), ["m", "w"]])
    frame = cells.to_frame(index=False, name=["dyad", "day", "role"])
    frame["y"] = rng.normal(size=len(frame))
    frame = frame.query("role == 'w' or day < 10")
    marginal = Marginal(model(couples(frame), "y ~ ar(1)", "rho ~ 0")._design, reml=False)
    information = expected_information(marginal, marginal.start(carry=phi))
    assert np.diag(information)[-2:] == pytest.approx(3 * (1 + phi**2) * np.array([9, n - 1]))

    marginal = Marginal(model(couples(frame), "y ~ ar(1) + (1 | person)")._design, reml=True)
    assert [unit.shape[1] for unit in perturbations.probes(marginal, 1)] == [2]


@pytest.mark.parametrize("case", ["ar", "crossed", "plain residuals"], indirect=True)
def test_bootstrap_draws_have_the_model_s_mean_and_covariance(case):
    marginal, _, values = case
    design, rng = marginal.design, np.random.default_rng(0)
    simulate, root = Simulator.of(marginal, values), np.linalg.cholesky(dense(design, values))
    draws = np.array([simulate(rng) for _ in range(3000)]) - observation(design, values).mu
    white = np.linalg.solve(root, draws.T) / np.sqrt(3000)
    assert np.abs(white.sum(axis=1)).max() < 4.5
    assert np.abs(white @ white.T - np.eye(len(white))).max() < 4.5 * np.sqrt(2 / 3000)


def test_predictions_and_their_errors_are_those_of_kriging():
    """Two separate waves of crossed levels; new rows join the waves, or bring new levels."""
    rng = np.random.default_rng(2)
    g, item = rng.integers(5, size=(2, 120)) + 5 * (np.arange(120) % 2)
    frame = pd.DataFrame({"g": g, "item": item, "x": rng.normal(size=120)})
    own = rng.normal(size=(3, 10))
    frame["y"] = own[0, g] + own[1, g] * frame["x"] + own[2, item] + rng.normal(size=120)
    fit = model(frame, "y ~ x + (x | g) + (1 | item)").fit_reml()
    new = pd.DataFrame({"g": [0, 1, 99, 7, 99], "item": [1, 6, 2, 99, 99], "x": [1.0, 0, -1, 2, 3]})

    value, both = fit.summary()["estimate"], pd.concat([frame, new])
    sd, r = value[["sd(Intercept | g)", "sd(x | g)"]], value["cor(Intercept, x | g)"]
    x, g, item = np.c_[np.ones(125), both["x"]], both["g"].to_numpy(), both["item"].to_numpy()
    k = x @ (np.outer(sd, sd) * [[1, r], [r, 1]]) @ x.T * (g[:, None] == g)
    k += value["sd(Intercept | item)"] ** 2 * (item[:, None] == item)
    system = np.block(
        [
            [k[:120, :120] + value["sigma"] ** 2 * np.eye(120), x[:120]],
            [x[:120].T, np.zeros((2, 2))],
        ]
    )
    right = np.vstack([k[:120], x.T])
    weights = np.linalg.solve(system, right)
    mean, variance = frame["y"].to_numpy() @ weights[:120], np.diag(k - right.T @ weights)

    found = pd.concat([fit.predict(), fit.predict(new)])
    assert found["estimate"].to_numpy() == pytest.approx(mean, abs=1e-8)
    assert found["std_error"].to_numpy() == pytest.approx(np.sqrt(variance), rel=1e-6)
    upper = mean + norm.ppf(0.95) * np.sqrt(variance + value["sigma"] ** 2)
    assert fit.predict(new, "response", 0.9)["upper"].to_numpy() == pytest.approx(upper[120:])
    spread, sigma = fit.predict(new, "sd").iloc[0], fit.summary().loc["sigma"]
    columns = ["estimate", "std_error", "lower", "upper"]
    assert list(spread[columns]) == pytest.approx(list(sigma[columns]))
