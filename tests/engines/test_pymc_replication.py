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
    drawn = {name.removesuffix("_observed"): values for name, values in drawn.items()}
    assert not np.allclose(*drawn["a"][0])
    a = np.r_[0, drawn["a"][0, 0]].reshape(150, 4, 2)
    assert np.corrcoef(a[:, 1:].ravel(), a[:, :-1].ravel())[0, 1] == pytest.approx(0.7, abs=0.12)
    if others:
        assert np.polyfit(a.ravel(), drawn["b"][0, 0], 1)[0] == pytest.approx(-2, abs=0.15)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_prior_predictive_items_share_one_state():
    import pymc as pm
    from pytensor.compile.mode import Mode

    frame = blank_diary(1, 150, 4)
    frame.loc[0, "b"] = np.nan
    near = {"lag(s)": 0.6, "loading(b)": -2, "loading(c)": 1}
    priors = {name: dm.Prior("Normal", mu=mu, sigma=0.01) for name, mu in near.items()}
    priors |= {name: dm.Prior("LogNormal", mu=0, sigma=0.01) for name in ("sigma", "error")}
    priors["rho"] = dm.Prior("Uniform", lower=-0.01, upper=0.01)
    formulas = ["s =~ a + b + c", "s ~ lag(s)"]
    built = model(couples(frame), *formulas, priors=priors, distinguishable=False)
    drawn = pm.sample_prior_predictive(
        1, built.pymc_model, random_seed=1, compile_kwargs={"mode": Mode("py", None)}
    )["prior_predictive"]
    a, b, c = (drawn[item][0, 0].to_numpy() for item in "abc")
    cov = np.outer([1, -2, 1], [1, -2, 1]) / (1 - 0.6**2) + np.eye(3)
    np.testing.assert_allclose(np.cov([a[1:], b, c[1:]]), cov, rtol=0.25)
