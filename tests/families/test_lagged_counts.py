"""Counts whose log mean carries over: the integral of a residual, and a fit to the world."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import assert_recovers, couples, model
from world import World

import dyadmelsm as dm
from dyadmelsm.families.base import Observed, Predicted

LAGS = "y ~ lag(y) + lag(partner(y)) + (1 | person)"
WORLD = World(couples=48, days=12, inertia=0.5, cross_lag=0.0, within=0.0, trend=0.0, rho=0.3)


@pytest.fixture(scope="module")
def counts():
    frame = WORLD.diary(1)
    rates = np.exp(0.5 * (frame["y"] + 3))
    return couples(frame.assign(y=np.random.default_rng(1).poisson(rates)))


@pytest.mark.parametrize("family", ["poisson", "negativebinomial"])
def test_a_count_given_the_partners_equals_a_sum_over_a_fine_grid(counts, family):
    design, rng = model(counts, LAGS, family=family)._design, np.random.default_rng(2)
    index = design.index.take(np.flatnonzero(design.index.paired)[:24])
    mu, sigma, rho = rng.uniform(-3, 4, 24), rng.uniform(0.2, 1.2, 24), 0.5
    y = rng.poisson(np.exp(mu + sigma * rng.standard_normal(24))).astype(float)
    parts = {"mu": mu, "sigma": np.log(sigma), "rho": np.full(24, np.arctanh(rho))}
    rows = Predicted(parts, np.full(len(design.names), 3.0), index.member)
    found = design.family.log_density(rows, Observed(y, index, index.member == 1))

    z = np.linspace(-7, 7, 701)
    mean = np.exp(mu[:, None] + sigma[:, None] * z)
    each = stats.poisson(mean) if family == "poisson" else stats.nbinom(3, 3 / (3 + mean))
    chance, first, second = each.pmf(y[:, None]), index.member == 0, index.member == 1
    prior = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).pdf(np.dstack(np.meshgrid(z, z)))
    alone = chance[first] @ stats.norm.pdf(z) * 0.02
    both = np.einsum("ri,ij,rj->r", chance[first], prior, chance[second]) * 0.02**2
    assert found[first] == pytest.approx(np.log(alone), abs=2e-3)
    assert found[second] == pytest.approx(np.log(both / alone), abs=2e-3)


@pytest.fixture(scope="module")
def fit(counts):
    built = model(counts, LAGS, family="poisson", distinguishable=False)
    return built.fit(random_seed=1, progressbar=False)


def test_the_latent_process_is_recovered(fit):
    truth = {"Intercept": 3, "lag(y)": 0.5, "lag(partner(y))": 0, "sigma": 0.5, "rho": 0.3}
    assert_recovers(fit, truth | {"sd(Intercept | person)": 0.5})


def test_forecasts_match_the_counts_and_survive_saving(fit, counts, tmp_path):
    rows = counts.frame[counts.frame["dyad"] < 4]
    forecast = fit.predict(rows, random_seed=1)["estimate"]
    errors = (rows["y"].to_numpy() - forecast) / forecast
    assert abs(errors.mean()) < 4 * stats.sem(errors) < 0.35
    fit.save(tmp_path / "fit.nc")
    assert dm.load(tmp_path / "fit.nc").predict(rows, random_seed=1)["estimate"].equals(forecast)


def test_a_cross_lag_of_categories_does_not_take_up_what_partners_share():
    frame = replace(WORLD, couples=4).diary(1)
    data = couples(frame.assign(y=frame["y"] > 3))
    built = model(data, LAGS, family="bernoulli")
    assert "rho" in built._design.names
    assert "probit link" in str(built)
    with pytest.raises(dm.FormulaError, match="share on one occasion"):
        model(data, LAGS, family="bernoulli", link="logit")
    assert model(data, LAGS, "rho ~ 0", family="bernoulli")._design.family.link == "logit"
