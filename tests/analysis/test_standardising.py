"""Standardised actor and partner effects, against the SDs of the world that made the data."""

import numpy as np
import pandas as pd
import pytest
from level_world import LevelWorld
from support import couples
from world import World, pair

import dyadmelsm as dm


def test_an_inertia_is_its_own_standardised_value_whatever_the_levels():
    frame = World(64, 20, within=0, trend=0, level_sd=2).diary(1)
    built = dm.APIM("y ~ lag(y)", couples(frame), distinguishable=False)
    actor = built.fit(random_seed=1, progressbar=False).apim().iloc[0]
    assert actor["standardised"] == pytest.approx(actor["estimate"], rel=0.03)


def test_a_slope_within_persons_is_in_their_own_sds():
    world = World(300, 30, inertia=0, cross_lag=0, trend=0, level_sd=2, icc_of_x=0.6, within=1)
    table = dm.APIM("y ~ x", couples(world.diary(1)), distinguishable=False).fit_reml().apim()
    assert table["standardised"].iloc[0] == pytest.approx(np.sqrt(0.4 / 1.4), abs=0.025)


@pytest.mark.parametrize("days", [3, 7])
def test_levels_and_deviations_are_in_their_true_sds_in_a_short_diary(days):
    frame = LevelWorld(3000, days, icc=0.2, inertia=0, missed=0).diary(1, between=(0.8, 0))
    within_y = np.sqrt(0.84**2 + 0.8 * (0.4**2 + 0.2**2 + 2 * 0.3 * 0.4 * 0.2))
    between_y = np.sqrt(0.55**2 + 0.2 * 0.8**2)
    units = {"within(x)": np.sqrt(0.8) / within_y, "between(x)": np.sqrt(0.2) / between_y}
    for formula, terms in (("x", units), ("within(x)", ["within(x)"])):
        table = dm.APIM(f"y ~ {formula}", couples(frame), distinguishable=False).fit_reml().apim()
        for term in terms:
            row = table.loc[f"actor: {term}"]
            assert row["standardised"] / row["estimate"] == pytest.approx(units[term], rel=0.07)


def test_what_a_day_adds_to_both_members_is_variation_within_persons():
    frame = LevelWorld(150, 10, inertia=0, missed=0).diary(1)
    frame["y"] += np.random.default_rng(1).normal(size=1500).repeat(2)
    formulas = "y ~ within(x) + (1 | person)", "y ~ within(x) + (1 | person) + (1 | dyad:day)"
    by_rho, by_day = (
        dm.APIM(formula, couples(frame), distinguishable=False).fit_reml().apim()["standardised"]
        for formula in formulas
    )
    assert by_day.iloc[0] == pytest.approx(by_rho.iloc[0], rel=0.01)


def test_a_binary_outcome_is_in_the_sd_of_its_latent_value():
    rng = np.random.default_rng(1)
    x = 3 * pair(rng, (4000,), 0.0)
    latent = 0.3 * x + pair(rng, (4000,), 0.4)
    columns = {"dyad": np.arange(8000) // 2, "role": ["F", "M"] * 4000, "x": x.ravel()}
    data = couples(pd.DataFrame(columns | {"y": latent.ravel() > 0}), day=None)
    options = {"family": "bernoulli", "link": "probit", "distinguishable": False}
    table = dm.APIM("y ~ x", data, **options).fit_ml().apim()
    assert table["standardised"].iloc[0] == pytest.approx(0.9 / latent.std(), abs=0.03)


@pytest.mark.parametrize("days", [3, 10])
def test_r2_within_and_between_persons_are_those_of_the_true_levels(days):
    frame = LevelWorld(2000, days, icc=0.2, inertia=0, missed=0.1).diary(2, between=(0.8, 0))
    table = dm.APIM("y ~ x", couples(frame), distinguishable=False).fit_reml().r2()
    within, between = 0.8 * (0.4**2 + 0.2**2 + 2 * 0.3 * 0.4 * 0.2), 0.2 * 0.8**2
    truth = {
        "r2(within)": within / (within + 0.84**2),
        "r2(between)": between / (between + 0.55**2),
    }
    for name, value in truth.items():
        estimate, error = table.loc[name, ["estimate", "std_error"]]
        assert abs(estimate - value) < 3.5 * error < value / 2


def test_a_likelihood_fit_averages_over_the_spread_of_its_random_slopes():
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(2, 150, 6))
    z, own, level = rng.normal(size=(3, 150, 1))
    y = level + (0.8 + 0.3 * z + 0.7 * own) * x + noise
    person, day = np.indices(x.shape)
    columns = {"person": person, "day": day, "x": x, "y": y, "z": z + 5 + 0 * x}
    frame = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    data = dm.DyadData(frame, person="person", day="day")
    fit = dm.Model("y ~ within(x) * z + (1 + within(x) | person)", data).fit_reml()
    table = fit.summary(standardised=True)
    b, sd = table["estimate"], np.sqrt(x.var(axis=1, ddof=1).mean())
    moderated, spread = b["within(x):z"] * (z + 5), b["sd(within(x) | person)"]
    slopes = sd * (b["within(x)"] + moderated + spread * rng.normal(size=(150, 5000)))
    each = slopes / np.hypot(slopes, b["sigma"])
    assert table.loc["within(x)", "standardised"] == pytest.approx(each.mean(), abs=0.005)
    assert fit.r2().loc["r2(within)", "estimate"] == pytest.approx((each**2).mean(), abs=0.005)
    expected = moderated.std() / np.hypot(moderated.std(), spread)
    assert table.loc["within(x):z", "standardised"] == pytest.approx(expected)
    assert "standardised_lower" not in table


def test_on_one_occasion_it_is_the_fit_to_standardised_columns():
    rng = np.random.default_rng(1)
    x, z = 3 + 2 * rng.normal(size=(2, 200))
    frame = pd.DataFrame({"x": x, "z": z, "y": x + 0.3 * x * z + 5 * rng.normal(size=200)})
    keys = {"dyad": np.arange(200) // 2, "role": ["F", "M"] * 100}
    raw, scaled = (
        dm.Model(
            "y ~ x * z", couples(own.assign(**keys), day=None), distinguishable=False
        ).fit_reml()
        for own in (frame, (frame - frame.mean()) / frame.std(ddof=0))
    )
    found = raw.summary(standardised=True)["standardised"].dropna()
    assert dict(found) == pytest.approx(
        dict(scaled.summary()["estimate"][["x", "z", "x:z"]]), abs=1e-4
    )
    assert list(raw.r2().index) == ["r2(marginal)", "r2(conditional)"]


def test_an_age_that_passes_a_birthday_is_no_term_within_persons():
    rng, frame = np.random.default_rng(1), World(40, 10, missed=0).diary(1)
    frame["age"] = rng.integers(20, 60, 40)[frame["dyad"]] + (frame["day"] > frame["dyad"])
    fit = dm.Model("y ~ age + (1 | person)", couples(frame), distinguishable=False).fit_reml()
    row = fit.summary(standardised=True).loc["age"]
    assert row["standardised"] == pytest.approx(
        row["estimate"] * frame["age"].std() / frame["y"].std()
    )
