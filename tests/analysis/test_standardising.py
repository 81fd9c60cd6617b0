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
    units = {"within(x)": np.sqrt(0.8) / within_y, "between(x)": np.sqrt(0.2) / frame["y"].std()}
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
