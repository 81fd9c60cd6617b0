"""What several test files need."""

import os
import warnings
from pathlib import Path

import pytest

import dyadmelsm as dm

TESTS = Path(__file__).parent
REFERENCE = TESTS / "reference"


def public_data(name):
    """A public data set. The test is skipped where it cannot be had, but never in CI."""
    try:
        return dm.load_data(name)
    except dm.DataError as error:
        if os.environ.get("DYADMELSM_REQUIRE_DATA"):
            raise
        pytest.skip(str(error))


def couples(frame, **keys):
    return dm.DyadData(frame, **{"dyad": "dyad", "partner": "role", "day": "day", **keys})


def model(data, *formulas, **options):
    return dm.Model(dm.Formula(*formulas), data, **options)


def fit(data, *formulas, seed=1, **options):
    return model(data, *formulas, **options).fit(random_seed=seed, progressbar=False)


def short_fit(built):
    """A fifth of the default's work, for tests that judge in posterior SDs.

    Its Monte Carlo error is about a tenth of one, which widens their distances by under 1%.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dm.ConvergenceWarning)
        fitted = built.fit(300, 200, chains=2, target_accept=0.9, random_seed=1, progressbar=False)
    assert fitted.summary()["r_hat"].max() < 1.2
    return fitted


def tiny_fit(built, draws=60, **options):
    """For tests of what is done with draws, whether or not they have mixed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dm.ConvergenceWarning)
        options = {"target_accept": 0.8, "random_seed": 1, "progressbar": False, **options}
        return built.fit(draws, 100, chains=2, cores=1, **options)


def assert_converged(fitted):
    table = fitted.summary()
    assert fitted.diagnostics.ok
    assert fitted.diagnostics.divergences == 0
    assert table["r_hat"].max() <= 1.01
    assert table["ess_bulk"].min() >= 400


def assert_recovers(fitted, truth):
    """Within 3.5 posterior SDs, of a posterior that is narrow enough to tell the truth from 0."""
    table = fitted.summary()
    for name, value in truth.items():
        estimate, sd = table.loc[name, ["estimate", "std_error"]]
        assert abs(estimate - value) < 3.5 * sd, (name, estimate, sd)
        assert value == 0 or sd < abs(value) / 3.5, (name, sd)


def monte_carlo_error(table):
    return table["std_error"] / table["ess_bulk"] ** 0.5


def assert_same_posterior(one, other):
    """Means within 4.5 Monte Carlo standard errors, which a hundred honest ones all are."""
    error = (monte_carlo_error(one) ** 2 + monte_carlo_error(other) ** 2) ** 0.5
    distance = ((one["estimate"] - other["estimate"]) / error).abs()
    assert distance.notna().all()
    assert distance.max() < 4.5, distance.sort_values().tail()
