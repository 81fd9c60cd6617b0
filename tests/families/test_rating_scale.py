"""Steps and ends: what they mean, and how they are read from the answers."""

from math import inf

import numpy as np
import pytest
from scipy import stats

from dyadmelsm.families.base import Predicted
from dyadmelsm.families.gaussian import Gaussian
from dyadmelsm.families.rating_scale import RatingScale
from dyadmelsm.families.student import Student

LOGS = tuple(np.log(np.arange(1, 8)))
SCALES = {
    "exact": RatingScale(),
    "floor": RatingScale((1, inf)),
    "ceiling": RatingScale((-inf, 2)),
    "ends": RatingScale((1, 2)),
    "steps": RatingScale(step=1, origin=0.25),
    "steps from a floor": RatingScale((1, inf), 1, 1),
    "steps to a ceiling": RatingScale((-inf, 2), 1, 2),
    "item": RatingScale((1, 5), 1, 1),
    "fine": RatingScale((0, 2), 0.001),
    "logs": RatingScale((0, LOGS[-1]), 0.4, 0, LOGS),
}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
@pytest.mark.parametrize("nu", [None, 3.0])
def test_the_mean_is_that_of_the_answers(scale, nu):
    family = Gaussian(link="identity") if nu is None else Student(link="identity", nu=0)
    family, mu, sd = family.on(scale), np.array([0.3, 1.2, 2.4]), np.array([0.5, 0.2, 1.0])
    rows = Predicted({"mu": mu, "sigma": np.log(sd)}, np.array([nu or 0]), np.zeros(3, int))
    quantiles = (np.arange(50_000) + 0.5) / 50_000
    residuals = (stats.norm if nu is None else stats.t(nu)).ppf(quantiles)
    answers = family.draw(rows, residuals[:, None], np.random.default_rng(0))
    assert family.mean(rows) == pytest.approx(answers.mean(axis=0), abs=1e-3)


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_a_latent_value_lies_in_the_interval_of_its_answer(scale):
    latent = np.random.default_rng(0).normal(1, 2, 2000)
    low, high = scale.interval(scale.answer(latent))
    assert ((low <= latent) & (latent <= high)).all()


def test_the_cuts_of_a_logged_item_are_near_the_logs_of_its_own():
    cuts = SCALES["logs"].interval(np.array(LOGS))[1][:-1]
    assert np.exp(cuts) == pytest.approx(np.arange(1.5, 7), abs=0.03)
