"""A baseline score whose copies differ in their last digits is still one value for each person."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import parse
from dyadmelsm.formula.transforms import evaluate

EXACT = diary(4, couples=20, days=6, missing=0.3)
_NOISE = 1 + 1e-15 * np.random.default_rng(4).integers(-2, 3, len(EXACT))
NOISY = EXACT.assign(w=EXACT["w"] * _NOISE, c=EXACT["c"] * _NOISE)


def centred(frame, rules):
    scope = Scope.of(couples(frame), {"rules": rules})
    return (scope.look_up(parse("w")).data - evaluate(scope, parse("center(w)")).data)[scope.slots]


def test_it_is_centred_over_persons_and_in_format_1_over_rows():
    over_persons = EXACT.groupby(["dyad", "role"])["w"].first().mean()
    assert centred(NOISY, 2) == pytest.approx(over_persons)
    assert centred(NOISY, 1) == pytest.approx(EXACT["w"].mean())


def test_a_small_real_change_is_kept():
    frame = EXACT.assign(w=EXACT["w"] + 1e-6 * EXACT["day"])
    assert centred(frame, 2) == pytest.approx(frame["w"].mean())


@pytest.mark.parametrize(
    "ask",
    [
        lambda data: model(data, "y ~ partner(w) + scale(c) + (1 | person)").fit_reml().summary(),
        lambda data: data.descriptives(["y", "w", "c"]).statistics,
        lambda data: data.correlations(["y", "w", "c"]),
        lambda data: data.pairwise(),
    ],
)
def test_results_are_those_of_exact_copies(ask):
    pd.testing.assert_frame_equal(ask(couples(NOISY)), ask(couples(EXACT)), atol=1e-6, rtol=1e-4)
