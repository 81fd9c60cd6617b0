"""PyMC's predictive sampling of answers that follow from each other."""

import numpy as np
import pytest
from dense_system import blank_diary
from support import couples, model

import dyadmelsm as dm


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize("others", [[], ["b ~ within(a)"]])
def test_prior_predictive_answers_follow_their_own_past_and_each_other(others):
    import pymc as pm
    from pytensor.compile.mode import Mode

    frame = blank_diary(1, 150, 4)
    frame.loc[0, "a"] = np.nan
    near = {"Intercept": 0, "lag(a)": 0.7} | ({"within(a)": -2} if others else {})
    priors = {name: dm.Prior("Normal", mu=mu, sigma=0.01) for name, mu in near.items()}
    priors["sigma"] = dm.Prior("LogNormal", mu=0, sigma=0.01)
    built = model(couples(frame), "a ~ lag(a)", *others, priors=priors, distinguishable=False)
    drawn = pm.sample_prior_predictive(
        2, built.pymc_model, random_seed=1, compile_kwargs={"mode": Mode("py", None)}
    )["prior_predictive"]
    assert not np.allclose(*drawn["a"][0])
    a = np.r_[0, drawn["a"][0, 0]].reshape(150, 4, 2)
    assert np.corrcoef(a[:, 1:].ravel(), a[:, :-1].ravel())[0, 1] == pytest.approx(0.7, abs=0.12)
    if others:
        assert np.polyfit(a.ravel(), drawn["b"][0, 0], 1)[0] == pytest.approx(-2, abs=0.15)
