"""Power for hypotheses against analytic values, and from pilots in continuous time."""

import numpy as np
import pytest
from real_time_world import timed, world
from scipy import stats
from test_power import QUIET, assert_share

import dyadmelsm as dm
from dyadmelsm.design.real_time import own_gaps
from dyadmelsm.workflow.power.plan import _from_pilot

APIM = {"formula": "y ~ x + partner(x)", "effects": {"x": 0.4, "partner(x)": 0.15}, **QUIET}
TESTS = {"differ": "x = partner(x)", "larger": "x > partner(x)", "smaller": "x < partner(x)"}


def test_the_contrast_of_actor_and_partner_has_its_analytic_power():
    dyads, rho, r, replicates = 50, 0.3, 0.3, 80
    table = dm.power(dyads=dyads, test=TESTS, replicates=replicates, **APIM).table.set_index("name")
    # The difference is the slope of the couples' differences in y on theirs in x.
    error, df = np.sqrt((1 - rho) / (1 - r) / (dyads - 2)), dyads - 1
    assert table["value"].tolist() == pytest.approx([0.25] * 3)
    for name, tail in (("differ", 0.025), ("larger", 0.05)):
        critical = stats.t.isf(tail, df)
        assert_share(table.loc[name, "power"], stats.nct.sf(critical, df, 0.25 / error), replicates)
        assert table.loc[name, "width"] == pytest.approx(2 * critical * error, rel=0.05)
    assert table.loc["smaller", "power"] < 0.03


def test_a_posterior_tests_the_same_contrasts():
    by_method = (
        dm.power(dyads=100, test=TESTS, method=method, replicates=1, **APIM).estimates
        for method in ("reml", "nuts")
    )
    reml, nuts = (each[["estimate", "lower", "upper"]].to_numpy() for each in by_method)
    assert nuts == pytest.approx(reml, abs=0.6 * np.sqrt(1 / 98))


@pytest.mark.parametrize(
    ("test", "message"),
    [("x > z", '"z" is not a parameter'), ({"a": "x; x"}, "one statement")],
)
def test_a_wrong_hypothesis_is_refused(test, message):
    with pytest.raises(dm.FormulaError, match=message):
        dm.power(dyads=20, test=test, **APIM)


def pilot(times, formula="y ~ x + ar(1) + (1 | person)"):
    frame = world(1, couples=12, times=times)
    return dm.Model(formula, timed(frame), distinguishable=False).fit_reml()


def test_a_study_like_its_timed_pilot_has_the_pilots_standard_errors():
    fit = pilot("random")
    found = dm.power(fit, 48, 3, test=["x", "ar(1)"], replicates=3, **QUIET)
    table, known = found.table.set_index("name"), fit.summary()
    halved = (known["upper"] - known["lower"])[table.index] / 2
    np.testing.assert_allclose(table["width"], halved, rtol=0.2)
    assert table["power"].isna().tolist() == [False, True]  # ar(1) cannot be negative here
    assert (table["bias"].abs() < table["width"] / 2).all()


@pytest.mark.parametrize("times", ["random", "apart"])
def test_a_plan_has_its_pilots_gaps_and_more_prompts_shorten_them(times):
    fit = pilot(times, "y ~ partner(x) + ar(1)")
    real, rng = fit.model.data.index, np.random.default_rng(0)
    for beeps, shorter in ((None, 1), (11, 2)):
        index = _from_pilot(fit._results, {}, beeps, {}).source(20, 5, rng).spec.data.index
        assert index.together == real.together
        assert len(index) == 20 * 5 * 2 * (beeps or 6)
        quartiles = (np.quantile(own_gaps(x), [0.25, 0.5, 0.75]) for x in (index, real))
        assert shorter * next(quartiles) == pytest.approx(next(quartiles), rel=0.1)
