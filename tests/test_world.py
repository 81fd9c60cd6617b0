"""A quick part of benchmarks/coverage.py: large diaries, in which a bias would stand out."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import model
from world import World

import dyadmelsm as dm
from dyadmelsm.engines.nuts.retries import short_run

WORLDS = {
    "first days": World(320, 7, inertia=0.5, cross_lag=0.25, missed=0.2, missed_by="yesterday"),
    "prompts": World(64, 4, 5, missed=0.3, missed_by="role", x="skewed", scale_sd=0.3),
    "partner skips": World(160, 10, missed_by="partner", x="binary", icc_of_x=0.6, between=0.5),
}


def draws_of(built):
    run = short_run(built._design, built._priors, np.random.default_rng(1), 2, 200, 30)
    return run.draws


@pytest.mark.parametrize("name", WORLDS)
def test_every_parameter_is_recovered(name):
    world = WORLDS[name]
    frame = world.diary(1)
    built = model(dm.DyadData(frame, **world.keys), *world.formulas, distinguishable=False)
    draws, truth = draws_of(built), world.truth(built._design.names, frame)
    errors = (draws.mean(axis=0) - truth) / draws.std(axis=0)
    assert (errors.abs() < 3.5).all(), errors
    assert draws[:, built._design.names.index("lag(y)")].std() < 0.04


def test_mcneish_and_hamakers_first_model_equals_blimp():
    """Blimp's priors and first days differ: half a posterior SD for a slope, one for a variance."""
    file = Path(os.environ.get("DYADMELSM_DATA", "")) / "dynamic" / "mcneish.csv"
    if not file.exists():
        pytest.skip("McNeish and Hamaker's (2020) data are not in DYADMELSM_DATA.")
    data = dm.DyadData(file, person="person", day="time")
    built = model(data, "urge ~ lag(urge) + within(dep) + (1 + lag(urge) + within(dep) || person)")
    draws = dict(zip(built._design.names, draws_of(built).T, strict=True))
    for name, blimp in {"lag(urge)": 0.211, "within(dep)": 0.791}.items():
        assert abs(draws[name].mean() - blimp) < 0.5 * draws[name].std(), name
    variances = {"sigma": 1.137, "sd(Intercept | person)": 0.6, "sd(lag(urge) | person)": 0.019}
    for name, blimp in (variances | {"sd(within(dep) | person)": 0.779}).items():
        assert abs(np.median(draws[name] ** 2) - blimp) < (draws[name] ** 2).std(), name
