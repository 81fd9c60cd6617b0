"""Latent lags and predictors: the kernel against PyMC, and the model against dense algebra."""

import numpy as np
import pytest
from generators import diary
from real_time_world import SYSTEM, timed, world
from support import couples, model
from test_density import assert_equals_pymc

import dyadmelsm as dm
from dyadmelsm.engines.nuts import rows_layout

MODELS = {
    "lags": (
        "y ~ lag(y) + lag(partner(y)) + day + (1 + lag(y) | person); sigma ~ (1 | person)",
        {},
    ),
    "two lags": ("y ~ lag(y) * w + lag(y, 2) + (1 | person) + (1 | day); rho ~ c", {"family": "t"}),
    "levels": ("y ~ within(x) + between(x) + between(partner(x)) + (x0 || person)", {}),
    "own level": (
        "y ~ within(x) + between(x) + (1 + within(x) | person)",
        {"distinguishable": False},
    ),
    "everywhere": (
        "y ~ lag(y) * between(x) + x * partner(z) + lag(z) + (1 | person);"
        "sigma ~ within(partner(x)) + between(y); rho ~ dyad_mean(z)",
        {},
    ),
    "baseline": ("y ~ lag(y) + base * x + couple_base + (1 | dyad); sigma ~ partner(base)", {}),
    "ar": ("y ~ within(x) + partner(z) + ar(1) + (1 | person); rho ~ v", {}),
    "rating": ("rating ~ lag(rating) + x + (1 | person); sigma ~ z", {"bounds": (2, 4)}),
    "censored": ("clipped ~ lag(clipped) + (1 | person)", {"bounds": (2.3, 3.5)}),
    "rating with ar": ("rating ~ ar(1) + x + (1 | person); sigma ~ z", {"bounds": (2, 4)}),
    "censored t with ar": ("clipped ~ ar(1); rho ~ v", {"bounds": (2.3, 3.5), "family": "t"}),
    "two outcomes": (
        "y ~ lag(y) + lag(partner(z)) + day + (1 + lag(y) | person); z ~ lag(y) + x + (1 | person);"
        "rho(y) ~ v + (1 | dyad); sigma(z) ~ within(y) + between(z) + (1 | person)",
        {},
    ),
    "a path": (
        "y ~ within(z) * w + lag(y) + lag(partner(z)) * x + (1 | day); z ~ lag(z) + (1 | person);"
        "clipped ~ lag(clipped) + lag(y); sigma(z) ~ x; rho(y) ~ v",
        {"bounds": False},
    ),
    "a chain": (
        "y ~ within(z) * w + between(z) + between(partner(z)) + lag(y) + (1 | person);"
        "z ~ between(x) + (1 | person); x ~ lag(y) + (1 | person)",
        {"distinguishable": False},
    ),
    "outcomes of three kinds": (
        "high ~ lag(rating) + (1 | person); rating ~ z + (1 | dyad); z ~ lag(high) + base",
        {"family": {"high": "bernoulli", "rating": "cumulative"}},
    ),
    "error": ("y ~ lag(y) + day + (1 | person); error ~ within(x) + (1 | person)", {}),
    "items beside an outcome": (
        "pa =~ z + by_role(x) + clipped; pa ~ w + (1 | person); y ~ lag(pa) + within(pa) + lag(y);"
        "error(y) ~ 1",
        {},
    ),
    "binary": (
        "high ~ lag(high) + lag(partner(high)) + (1 | person); rho ~ 0",
        {"family": "bernoulli"},
    ),
    "ordinal": ("rating ~ lag(rating) + (1 | person); rho ~ 1", {"family": "cumulative"}),
    "lagged count": (
        "count ~ lag(count) + lag(partner(count)) + x + (1 | person)",
        {"family": "poisson"},
    ),
    "lagged overdispersed count": (
        "count ~ lag(count) + (1 | person); sigma ~ w",
        {"family": "negativebinomial"},
    ),
    "count": ("count ~ within(x) + partner(z) + (1 | person)", {"family": "poisson"}),
}
# These are checked with their unseen values sampled, and again with them integrated out.
FILTERED = {
    "lags",
    "everywhere",
    "baseline",
    "a path",
    "a chain",
    "error",
    "items beside an outcome",
}


def gappy(seed=1):
    rng = np.random.default_rng(seed)
    frame = diary(seed, couples=7, days=5, rho=0.3, missing=0.2)
    frame = frame[(frame["dyad"] != 2) | (frame["role"] == "F")]
    y, n = frame["y"], len(frame)
    return frame.assign(
        x0=frame["day"] - 3,
        x=(2 + frame["x"] + frame["w"]).mask(rng.random(n) < 0.1),
        z=(rng.standard_normal(n) + frame["x"]).mask(rng.random(n) < 0.1),
        base=(frame["level"] + frame["w"]).mask(frame["dyad"] == 3),
        couple_base=frame["c"].mask(frame["dyad"] == 4),
        high=y > 3,
        rating=y.round().clip(2, 4),
        clipped=y.clip(2.3, 3.5),
        count=np.exp(y - 2).round(),
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_kernel_equals_pymc(name, monkeypatch):
    formulas, options = MODELS[name]
    built = model(couples(gappy()), *formulas.split(";"), **options)
    assert built._design.joint is not None
    monkeypatch.setattr(rows_layout, "_UNSEEN_FOR_FILTER", 2)
    assert_equals_pymc(built, 1)
    monkeypatch.setattr(rows_layout, "_UNSEEN_FOR_FILTER", 0)
    assert rows_layout.has_filter(built._design.joint) == (name in FILTERED)
    if name in FILTERED:
        assert_equals_pymc(built, 1)


IN_REAL_TIME = {
    "ar": ("y ~ x + ar(1) + (1 | person)", "random", {}),
    "rating with ar": ("rating ~ ar(1)", "apart", {"bounds": (2, 4)}),
    "lags": (
        "y ~ lag(y) * w + lag(partner(y)) + (1 + lag(y) | person); sigma ~ (1 | person)",
        "random",
        {},
    ),
    "lags that vary": (
        "y ~ lag(y) * within(x) + lag(partner(y)) * date + (1 | person) + (1 | person:day);"
        "sigma ~ x",
        "random",
        {"family": "t"},
    ),
    "partners apart": ("y ~ lag(y) + lag(partner(y)) + x + partner(x); error ~ 1", "apart", {}),
    "individuals": ("y ~ lag(y) + x + (1 + lag(y) | person)", "alone", {}),
    "binary": (
        "high ~ lag(high) + lag(partner(high)); rho ~ 0",
        "random",
        {"family": "bernoulli", "link": "probit"},
    ),
}


@pytest.mark.parametrize("name", IN_REAL_TIME)
def test_the_kernel_equals_pymc_in_continuous_time(name):
    formulas, times, options = IN_REAL_TIME[name]
    frame = world(1, couples=4, days=2, prompts=3, times=times, missed=0.15)
    frame = frame.assign(high=frame["y"] > 3, rating=frame["y"].round().clip(2, 4))
    alone = dm.DyadData(frame[frame["role"] == "F"], person="dyad", time="when")
    built = model(alone if times == "alone" else timed(frame), *formulas.split(";"), **options)
    assert built._design.index.interval
    assert_equals_pymc(built, 1)


SEVERAL_IN_REAL_TIME = {
    "filtered: apart, a path, long gaps": (
        "y ~ lag(y) + lag(partner(z)) + within(z); z ~ lag(z) + lag(y) + x + (0 + lag(z) | dyad);"
        "sigma(z) ~ x; error(y) ~ 1",
        "apart",
        {"interval": "1h"},
    ),
    "sampled: binary, moderated": (
        "z ~ lag(z) + lag(partner(high)); high ~ lag(high) + lag(z) * x",
        "random",
        {"family": {"high": "bernoulli"}, "predictors": "observed"},
    ),
}


@pytest.mark.parametrize("name", SEVERAL_IN_REAL_TIME)
def test_the_kernel_equals_pymc_for_several_outcomes_in_continuous_time(name):
    formulas, times, options = SEVERAL_IN_REAL_TIME[name]
    frame = world(1, couples=3, days=2, prompts=3, times=times, missed=0.15, drift=SYSTEM)
    data = timed(frame.assign(high=frame["y"] > 3))
    built = model(data, *formulas.split(";"), distinguishable=False, **options)
    assert built._design.has_timed_lags
    assert_equals_pymc(built, 1)
