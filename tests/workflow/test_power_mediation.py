"""Power for an indirect effect."""

import numpy as np
import pytest
from mediation_support import APIMEM, mediated_frame
from scipy import stats
from support import couples, model

import dyadmelsm as dm

QUIET = {"random_seed": 1, "cores": 1, "progressbar": False}
NAMES = ("x", "m", "y")


def test_a_product_is_detected_as_often_as_its_weak_path():
    """With a first path that is always clear, the test of the product is that of the second."""
    dyads, replicates, effects = 40, 40, {"m~x": 2, "y~m": 0.22}
    formula = dm.Formula("m ~ x", "y ~ x + m", "rho ~ 0")
    tests = ["y~m", "m~x * y~m", "indirect: actor-actor"]
    found = dm.power(
        formula, dyads, 1, effects, mediation=NAMES, test=tests, replicates=replicates, **QUIET
    )
    table, df = found.table.set_index("name"), 2 * dyads - 3
    assert found.method == "reml"
    assert table["value"].tolist() == pytest.approx([0.22, 0.44, 0.44])
    expected = stats.nct.sf(stats.t.ppf(0.975, df), df, 0.22 * np.sqrt(df))
    assert table["power"].tolist() == pytest.approx(
        [expected] * 3, abs=3.5 * 0.5 / np.sqrt(replicates)
    )
    assert np.ptp(table["power"]) <= 3 / replicates
    assert table["coverage"].min() > 0.95 - 3.5 * np.sqrt(0.95 * 0.05 / replicates)


def test_a_diary_is_sampled_and_its_true_effect_holds_the_covariance():
    formula = dm.Formula("m ~ x + (0 + x | person)", "y ~ within(m) + (0 + within(m) | person)")
    effects = {"m~x": 0.5, "y~within(m)": 0.4, "sd(m~x | person)": 0.5}
    effects |= {"sd(y~within(m) | person)": 0.4, "cor(m~x, y~within(m) | person)": 0.6}
    found = dm.power(formula, 40, 8, effects, mediation=NAMES, replicates=1, **QUIET)
    row = found.table.iloc[0]
    assert (found.method, row["name"]) == ("nuts", "indirect: within, actor-actor")
    assert row["value"] == pytest.approx(0.5 * 0.4 + 0.5 * 0.4 * 0.6)
    assert abs(row["bias"]) < row["width"]


def test_a_pilot_gives_every_outcomes_values():
    pilot = model(couples(mediated_frame(30), day=None), *APIMEM).fit_reml()
    found = dm.power(pilot, 30, mediation=NAMES, replicates=2, **QUIET).table
    expected = pilot.mediation(*NAMES).query("effect == 'indirect'")["estimate"]
    assert dict(zip(found["name"], found["value"], strict=True)) == pytest.approx(dict(expected))
    assert not found["failed"].any()


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (APIMEM[1:], {"mediation": NAMES}, "formula for the mediator"),
        (APIMEM, {"mediation": "m"}, "three names"),
        (APIMEM, {"mediation": (*NAMES, "z")}, "moderators' values"),
        (APIMEM, {"mediation": NAMES, "test": "total: acter"}, 'Did you mean "total: actor"'),
        (APIMEM, {"test": "m~x * y~q"}, "not a parameter"),
        (("m ~ x", "y ~ x"), {"method": "reml"}, "residuals of m and y"),
    ],
)
def test_bad_plans_are_refused(formulas, options, message):
    with pytest.raises(ValueError, match=message):
        dm.power(dm.Formula(*formulas), 20, **options, **QUIET)
