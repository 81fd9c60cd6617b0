"""The simulated diary of reference/moderation.R, and what R made of it."""

import json

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, couples, model

FRAME = pd.read_csv(REFERENCE / "moderation.csv")
STORED = json.loads((REFERENCE / "moderation.json").read_text())


def assert_stored(table, stored, columns=None, rel=2e-4):
    """Row by row. R's blanks are ours. The tolerance is that of the two optimisers."""
    for name in columns or [name for name in stored if name in table]:
        expected = np.atleast_1d(np.array(stored[name], float))
        assert table[name].to_numpy() == pytest.approx(expected, rel, rel / 5, nan_ok=True), name


def by_role(terms, frame=FRAME, **options):
    """The model that lme4 can fit too: one residual SD, and no rho."""
    formulas = f"y ~ {terms} + (1 | person)", "sigma ~ shared(1)", "rho ~ 0"
    return model(couples(frame), *formulas, predictors="observed", **options).fit_reml()
