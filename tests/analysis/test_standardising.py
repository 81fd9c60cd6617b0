"""Standardised actor and partner effects, against the SDs of the world that made the data."""

import numpy as np
import pandas as pd
import pytest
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


def test_a_binary_outcome_is_in_the_sd_of_its_latent_value():
    rng = np.random.default_rng(1)
    x = 3 * pair(rng, (4000,), 0.0)
    latent = 0.3 * x + pair(rng, (4000,), 0.4)
    columns = {"dyad": np.arange(8000) // 2, "role": ["F", "M"] * 4000, "x": x.ravel()}
    data = couples(pd.DataFrame(columns | {"y": latent.ravel() > 0}), day=None)
    options = {"family": "bernoulli", "link": "probit", "distinguishable": False}
    table = dm.APIM("y ~ x", data, **options).fit_ml().apim()
    assert table["standardised"].iloc[0] == pytest.approx(0.9 / latent.std(), abs=0.03)
