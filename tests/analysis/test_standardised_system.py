"""Standardised slopes and shares of variance, against long runs of the world that made the data."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import couples, model, short_fit
from world import pair

import dyadmelsm as dm
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.standardising import Persons
from dyadmelsm.density.parameter_values import named_values, whole_values

DAYS, BEFORE = 25, 30
FORMULAS = (
    "a ~ lag(a) * z + lag(partner(a)) + lag(b) + within(x) + place + day + (1 + lag(a) | person)",
    "b ~ lag(b, 2) + within(a) * within(x) + within(partner(a)) + between(a) + (1 | person)",
    "sigma(a) ~ z + (1 | person)",
    "sigma(b) ~ within(x)",
)
VALUES = {
    **{"a~lag(a)": 0.3, "a~lag(a):z": 0.1, "a~z": 0.6, "a~lag(partner(a))": 0.15, "a~lag(b)": -0.3},
    **{"a~within(x)": 0.5, "a~place[work]": 0.8, "a~day": 0.06, "sigma(a)~z": 0.2},
    **{"b~lag(b, 2)": 0.3, "b~within(a)": 0.4, "b~within(partner(a))": 0.3, "b~between(a)": 0.5},
    **{"b~within(a):within(x)": 0.2, "sigma(b)~within(x)": 0.25, "rho(a)": 0.5, "rho(b)": -0.2},
    **{"sd(a~Intercept | person)": 0.8, "sd(a~lag(a) | person)": 0.1},
    **{"sd(b~Intercept | person)": 0.6, "sd(sigma(a)~Intercept | person)": 0.25},
}


def new_persons(rng, n):
    z, level, inertia, log_sd, own = rng.standard_normal((5, n, 2))
    level = 0.6 * z + 0.8 * level
    return SimpleNamespace(
        z=z,
        a=level,
        b=0.5 * level + 0.6 * own,
        inertia=0.3 + 0.1 * z + 0.1 * inertia,
        log_sd=0.2 * z + 0.25 * log_sd,
    )


def run(rng, persons, times=1):
    """Deviations and residuals as (days, times, couples, 2)."""
    shape = (BEFORE + DAYS, times, len(persons.z))
    x, work = pair(rng, shape, 0.3), rng.random((*shape, 2)) < 0.5
    of_a, of_b = np.exp(persons.log_sd) * pair(rng, shape, 0.5), pair(rng, shape, -0.2)
    a, b = np.zeros((2, *shape, 2))
    for t in range(2, len(x)):
        x[t] = 0.4 * x[t - 1] + np.sqrt(1 - 0.4**2) * x[t]
        a[t] = persons.inertia * a[t - 1] + 0.15 * a[t - 1, ..., ::-1] - 0.3 * b[t - 1]
        a[t] += 0.5 * x[t] + 0.8 * (work[t] - 0.5) + of_a[t]
        of_b[t] *= np.exp(0.25 * x[t])
        b[t] = 0.3 * b[t - 2] + (0.4 + 0.2 * x[t]) * a[t] + 0.3 * a[t, ..., ::-1] + of_b[t]
    series = {"x": x, "work": work, "a": a, "b": b, "of_a": of_a, "of_b": of_b}
    trend = 0.06 * np.arange(DAYS)[:, None, None, None]
    return SimpleNamespace(trend=trend, **{name: own[BEFORE:] for name, own in series.items()})


def variance(values):
    return values.var(axis=(0, 1))


@pytest.fixture(scope="module")
def built():
    rng = np.random.default_rng(1)
    persons = new_persons(rng, 60)
    days = run(rng, persons)
    day, _, dyad, member = np.indices(days.a.shape)
    columns = {"dyad": dyad, "role": np.array(["F", "M"])[member], "day": day, "z": persons.z}
    columns |= {"x": days.x + pair(rng, (60,), 0.3), "place": np.where(days.work, "work", "home")}
    columns |= {"a": persons.a + days.trend + days.a, "b": persons.b + days.b}
    frame = pd.DataFrame({k: np.broadcast_to(x, day.shape).ravel() for k, x in columns.items()})
    frame["b"] = frame["b"].mask(rng.random(len(frame)) < 0.05)
    return model(couples(frame), *FORMULAS)


@pytest.fixture(scope="module")
def fitted(built):
    return short_fit(built)


@pytest.fixture(scope="module")
def population():
    rng = np.random.default_rng(2)
    persons = new_persons(rng, 1000)
    return persons, run(rng, persons, 20)


def persons_at(design, values):
    """With each one's random inertia and log SD, as the world takes them."""
    values = whole_values(design, named_values(design, values))[None]
    draws = PooledDraws.of_new_persons(design, values, np.random.default_rng(1))
    names = [(e.part, e.column.label) for e in design.groupings[0].effects]
    inertia, log_sd = (
        draws.effects[0][0][:, [name == key for name in names]]
        for key in (("mu(a)", "lag(a)"), ("sigma(a)", "Intercept"))
    )
    z = next(c for c in design.columns("mu(a)") if c.label == "z").steady[design.index.first_rows]
    z = z.reshape(-1, 2)
    own = SimpleNamespace(z=z, inertia=0.3 + 0.1 * z + inertia, log_sd=0.2 * z + log_sd)
    return Persons(design, draws), own


def test_each_persons_variance_is_that_of_their_long_run(fitted):
    persons, own = persons_at(fitted._design, VALUES)
    days, found = run(np.random.default_rng(3), own, 400), persons.variances
    for implied, real in (
        (found.total["a"], days.a + days.trend),
        (found.total["b"], days.b),
        (found.latents["lag(partner(a))"], days.a[..., ::-1]),
        (found.residual["b"], days.of_b),
    ):
        ratio = implied[0] / variance(real)
        assert ratio.mean() == pytest.approx(1, abs=0.04)
        assert ratio.std() < 0.03


def test_only_those_whom_an_explosion_reaches_are_left_out(fitted):
    values = VALUES | {"sd(a~lag(a) | person)": 0.7, "a~lag(partner(a))": 0, "a~lag(b)": 0}
    persons, own = persons_at(fitted._design, values)
    explodes, total = np.abs(own.inertia) >= 1, persons.variances.total
    assert (explodes.sum(axis=1) == 1).any()
    assert (np.isnan(total["a"][0]) == explodes).all()
    assert (np.isnan(total["b"][0]) == explodes.any(axis=1, keepdims=True)).all()


def assert_near(table, truth, most):
    for name, value in truth.items():
        rows = table[table.index.str.replace(r"\[[FM]\]", "", regex=True) == name]
        assert len(rows) == 2
        assert ((rows["estimate"] - value).abs() < 3.5 * rows["std_error"]).all(), (name, value)
        assert rows["std_error"].max() < most, name


def test_standardised_slopes_are_the_worlds(fitted, population):
    persons, days = population
    a, b = np.sqrt(variance(days.a + days.trend)), np.sqrt(variance(days.b))
    deviation, table = np.sqrt(variance(days.a)), fitted.summary(standardised=True)
    width = table["standardised_upper"] - table["standardised_lower"]
    table = table.assign(estimate=table["standardised"], std_error=width / 3.92)
    within = {
        "a~lag(a)": persons.inertia * deviation / a,
        "a~lag(b)": -0.3 * b / a,
        "a~within(x)": 0.5 / a,
        "a~place[work]": 0.8 * 0.5 / a,
        "a~day": days.trend.std() / a,
        "b~within(partner(a))": 0.3 * deviation[:, ::-1] / b,
        "b~within(a):within(x)": 0.2 * deviation / b,
        "sigma(b)~within(x)": 0.25,
    }
    assert_near(table, {name: np.mean(x) for name, x in within.items()}, 0.04)
    between = {"a~z": 0.6, "b~between(a)": 0.5 / np.hypot(0.5, 0.6)}
    assert_near(table, between | {"sigma(a)~z": 0.2 / np.hypot(0.2, 0.25)}, 0.14)
    assert_near(table, {"a~lag(a):z": np.sqrt(0.5)}, 0.3)
    assert table.loc[table["kind"] != "coef", "standardised"].isna().all()


def test_shares_of_variance_are_the_worlds(fitted, population):
    (persons, days), found = population, pd.concat([fitted.r2(), fitted.icc()])
    before = np.roll(days.b, 2, axis=0)[2:]
    left = days.of_b.var() + 0.3**2 * before.var()
    of_b = {
        "r2(within)": np.mean(1 - variance(days.of_b) / variance(days.b)),
        "r2(between)": 0.25 / 0.61,
        "r2(marginal)": 1 - (0.36 + days.of_b.var()) / (persons.b + days.b).var(),
        "r2(conditional)": 1 - days.of_b.var() / (persons.b + days.b).var(),
        "icc(person)": 0.36 / (0.36 + left),
    }
    carried = (persons.inertia * days.a + 0.15 * days.a[..., ::-1]).var()
    of_a = {
        "r2(within)": np.mean(1 - variance(days.of_a) / variance(days.a + days.trend)),
        "r2(conditional)": 1 - days.of_a.var() / (persons.a + days.trend + days.a).var(),
        "icc(person)": 0.64 / (0.64 + days.of_a.var() + carried),
    }
    assert_near(found.loc["a"], of_a, 0.13)
    assert_near(found.loc["b"], of_b, 0.13)
    # With one predictor between persons, it is the square of the standardised slope.
    squares = fitted._results.each[0].standardiser.coefficients()["a~z[M]"] ** 2
    assert found.loc[("a", "r2(between)[M]"), "estimate"] == pytest.approx(squares.mean(), rel=0.02)


def test_the_apim_shows_the_summarys_standardised_values(fitted):
    columns = ["standardised", "standardised_lower", "standardised_upper"]
    apim, table = fitted.apim()[columns], fitted.summary(standardised=True)[columns]
    for outcome, row, name in (
        ("a", "actor: lag(a)[F]", "a~lag(a)[F]"),
        ("b", "partner: within(a)[M]", "b~within(partner(a))[M]"),
    ):
        assert list(apim.loc[outcome, row]) == list(table.loc[name])


def test_questions_take_the_names_of_several_outcomes(fitted):
    estimate = fitted.summary()["estimate"]
    pairs = [
        ("a~lag(b)[F]", "b~lag(b, 2)[M]"),
        ("sigma(a)~z[F]", "sd(a~lag(a)[M] | person)"),
        ("rho(a)", "rho(b)"),
    ]
    found = fitted.hypothesis([f"{left} > {right}" for left, right in pairs])["estimate"]
    assert list(found) == pytest.approx([estimate[left] - estimate[right] for left, right in pairs])
    with pytest.raises(dm.FormulaError, match=r"a~lag\(b\)\[F\]"):
        fitted.hypothesis("lag(b)[F] > 0")

    differences = fitted.partner_differences()["estimate"]
    for name in ("a~lag(b)", "b~between(a)", "sigma(b)~within(x)"):
        expected = estimate[f"{name}[F]"] - estimate[f"{name}[M]"]
        assert differences[f"{name}[F] - {name}[M]"] == pytest.approx(expected)


def test_slopes_are_those_of_every_outcome_or_of_one(fitted):
    estimate, at = fitted.summary()["estimate"], {"within(a)": 2}
    every, own = (fitted.slopes("within(x)", at, outcome=x)["estimate"] for x in (None, "b"))
    assert list(every.index) == ["a~within(x)[F]", "a~within(x)[M]", *own.index]
    expected = estimate["b~within(x)[M]"] + 2 * estimate["b~within(a):within(x)[M]"]
    assert own["b~within(x)[M] at within(a) = 2"] == pytest.approx(expected)
    with pytest.raises(dm.FormulaError, match='no outcome "c"'):
        fitted.slopes("within(x)", outcome="c")
