"""What several test files need."""

import os
from pathlib import Path

import pytest

import dyadmelsm as dm

REFERENCE = Path(__file__).parent / "reference"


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
