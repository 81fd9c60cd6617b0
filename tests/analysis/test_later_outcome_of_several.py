"""A later outcome that follows the effects of two outcomes, against the regression on the true ones."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support import couples, model, short_fit
from world import pair

import dyadmelsm as dm

COUPLES, DAYS, BEFORE = 90, 30, 10
SLOPES = {"mu(pa)": 0.5, "mu(na)": -0.8, "sigma(na)": -1.5, "rho(na)": 1.0, "mu(na, lag(pa))": 2.0}


@pytest.fixture(scope="module")
def study():
    rng, shape = np.random.default_rng(1), (BEFORE + DAYS, COUPLES)
    own = rng.standard_normal((4, COUPLES, 2)) * np.array([1, 1, 0.4, 0.35])[:, None, None]
    (of_pa, of_na, log_sd, slope), z = own, 0.3 + 0.5 * rng.standard_normal(COUPLES)
    pa, na = pair(rng, shape, 0.2), np.exp(log_sd) * pair(rng, shape, np.tanh(z))
    na[1:] += slope * pa[:-1]
    true = np.stack([of_pa, of_na, log_sd, z[:, None] + 0 * slope, slope], axis=-1)
    later = true @ list(SLOPES.values()) + 0.7 * pair(rng, (COUPLES,), 0.3)
    day, dyad, member = np.indices((DAYS, COUPLES, 2))
    columns = {"dyad": dyad, "role": np.array(["F", "M"])[member], "day": day, "later": later}
    columns |= {"pa": of_pa + pa[BEFORE:], "na": of_na + na[BEFORE:]}
    frame = pd.DataFrame({k: np.broadcast_to(x, day.shape).ravel() for k, x in columns.items()})
    formulas = (
        "pa ~ (1 | person)",
        "na ~ lag(pa) + (1 + lag(pa) | person)",
        "sigma(na) ~ (1 | person)",
        "rho(na) ~ (1 | dyad)",
    )
    return short_fit(model(couples(frame), *formulas))


def second_stage(fitted, formula):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dm.ConvergenceWarning)
        return fitted.second_stage(formula, progressbar=False)


def test_any_outcomes_level_slope_sd_or_synchrony_predicts_it(study):
    later = second_stage(study, "later ~ " + " + ".join(f"shared({word})" for word in SLOPES))
    for word, value in SLOPES.items():
        estimate, sd = later.loc[word, ["estimate", "std_error"]]
        assert abs(estimate - value) < 3.5 * sd < abs(value), word
    found = later.hypothesis("mu(na, lag(pa)) > mu(na)")["estimate"].item()
    assert found == pytest.approx(
        later["estimate"]["mu(na, lag(pa))"] - later["estimate"]["mu(na)"]
    )
    assert later.slopes("sigma(na)")["estimate"].item() == pytest.approx(
        later["estimate"]["sigma(na)"]
    )
    assert "mu(na, lag(pa)) is the slope of na on lag(pa)" in " ".join(later.attrs["notes"])
    assert "synchrony (Fisher z) in na" in repr(later.table())
    assert "slope of na on pa (lag 1)" in repr(later.table())


def test_an_effect_needs_its_outcomes_name(study):
    with pytest.raises(dm.FormulaError, match=r"sigma\(na\)"):
        second_stage(study, "later ~ sigma")
