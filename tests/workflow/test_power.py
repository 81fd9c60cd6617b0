"""Power against analytic values, and what becomes of failures and bad input."""

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from scipy import stats

import dyadmelsm as dm
from dyadmelsm.workflow.power.plan import power

QUIET = {"random_seed": 1, "cores": 1, "progressbar": False}


def assert_share(found, expected, replicates):
    assert abs(found - expected) < 3.5 * np.sqrt(expected * (1 - expected) / replicates)


def test_the_one_occasion_apim_has_its_analytic_power_and_size():
    dyads, rho, r, replicates = 60, 0.5, 0.6, 400
    found = power(
        "y ~ x + partner(x)",
        dyads,
        effects={"x": 0, "partner(x)": 0.2},
        rho=rho,
        predictors={"x": {"partner_cor": r}},
        replicates=replicates,
        **QUIET,
    )
    # The couples' sums estimate actor + partner, and their differences actor - partner.
    error = np.sqrt(((1 + rho) / (1 + r) / (dyads - 3) + (1 - rho) / (1 - r) / (dyads - 2)) / 4)
    df = 2 * dyads - 3
    critical = stats.t.ppf(0.975, df)
    null, partner = found.table.to_dict("records")
    assert_share(partner["power"], stats.nct.sf(critical, df, 0.2 / error), replicates)
    assert_share(null["power"], 0.05, replicates)
    assert_share(partner["coverage"], 0.95, replicates)
    assert abs(partner["bias"]) < 3.5 * error / np.sqrt(replicates)
    assert partner["width"] == pytest.approx(2 * critical * error, rel=0.03)
    exact = stats.binomtest(round(partner["power"] * replicates), replicates).proportion_ci()
    assert (partner["power_lower"], partner["power_upper"]) == pytest.approx(tuple(exact))


def test_the_smallest_design_the_curves_and_all_that_was_assumed():
    found = power(
        "y ~ within(x) + (1 | person)",
        [6, 30],
        [2, 10],
        {"within(x)": 0.3},
        icc=0.36,
        compliance=0.9,
        replicates=8,
        **QUIET,
    )
    assert found.method == "reml"
    assert found.assumed.loc["sd(Intercept | person)"].tolist() == [0.6, "icc"]
    assert found.assumed.loc["sigma", "value"] == 0.8
    assert all(text in repr(found) for text in [*found.assumed.index, "Compliance 0.9", "ICC 0.5"])
    assert len(found.plot().containers) == 2
    table = found.table.assign(power=[0.2, 0.85, 0.8, 1.0])
    known = type(found)(**{**vars(found), "table": table})
    assert known.smallest().iloc[0, :2].tolist() == [6, 10]
    assert known.smallest(0.9).iloc[0, :2].tolist() == [30, 10]


def test_failures_are_shown_and_count_against_power():
    rare = {"x": {"level": "dyad", "share": 0.12}}
    found = power("y ~ x", [12], effects={"x": 20}, predictors=rare, replicates=30, **QUIET)
    row = found.table.iloc[0]
    assert 0 < row["failed"] == found.failures["replicates"].sum()
    assert row["failed"] == found.estimates["estimate"].isna().sum()
    assert row["power"] == 1 - row["failed"] / 30
    assert found.failures["reason"][0] in repr(found)


def test_scale_effects_go_to_nuts_which_never_compiles_again():
    formula = dm.Formula("y ~ lag(y) + (1 | person)", "sigma ~ x + (1 | person)")
    effects = {"sigma~x": 0.3, "lag(y)": 0.3}
    power(formula, 10, 8, effects, replicates=1, **QUIET)
    with event.install_recorder("numba:compile") as compiled:
        found = power(formula, 30, 20, effects, roles=["w", "m"], replicates=3, **QUIET)
    assert not compiled.buffer
    assert found.method == "nuts"
    assert found.table["power"].tolist() == [1] * 4
    assert (found.table["bias"].abs() < found.table["width"] / 2).all()


def test_a_binary_outcome_goes_to_quadrature_with_a_latent_icc():
    found = power(
        "y ~ x + (1 | dyad)", 400, 1, {"x": 0.8}, family="bernoulli", icc=0.5, replicates=4, **QUIET
    )
    assert found.method == "ml"
    assert found.assumed.loc["sd(Intercept | dyad)", "value"] == pytest.approx(np.pi / np.sqrt(3))
    assert abs(found.table["bias"][0]) < found.table["width"][0] / 2


def test_a_study_like_its_pilot_has_the_pilots_standard_errors():
    diary = dm.load_data("diary").query("day <= 10").dropna()
    diary = diary[diary.groupby("couple")["day"].transform("size") >= 18]
    data = dm.DyadData(diary, dyad="couple", partner="gender", day="day")
    pilot = dm.Model("pa ~ within(stress) + (1 | person)", data).fit_reml()
    couples = 4 * diary["couple"].nunique()
    found = power(pilot, couples, 10, replicates=4, **QUIET).table.set_index("name")
    known = pilot.summary().loc[found.index]
    assert found["value"].tolist() == known["estimate"].tolist()
    expected = (known["upper"] - known["lower"]) / 2 * np.sqrt(len(diary) / (5 * couples))
    np.testing.assert_allclose(found["width"], expected, rtol=0.08)


def test_a_folder_is_extended_and_refuses_another_study(tmp_path):
    study = {"formula": "y ~ x", "dyads": [10, 20], "effects": {"x": 0.3}, **QUIET}
    power(**study, replicates=2, folder=tmp_path)
    resumed = power(**study | {"random_seed": None}, replicates=3, folder=tmp_path)
    pd.testing.assert_frame_equal(resumed.estimates, power(**study, replicates=3).estimates)
    with pytest.raises(ValueError, match="other arguments"):
        power(**study, rho=0.1, replicates=3, folder=tmp_path)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"effects": {"z": 1}}, 'no parameter "z"'),
        ({"effects": {"x[woman]": 1}}, "pass roles="),
        ({"dyads": []}, "whole number"),
        ({"icc": 0.3}, "would change nothing"),
        ({"compliance": 80}, "share from 0 to 1"),
        ({"dropout": 0.1}, "one occasion"),
        ({"predictors": {"x": {"levl": "dyad"}}}, 'Did you mean "level"'),
        ({"predictors": {"z": {}}}, 'no predictor "z"'),
        ({"formula": "y ~ x + partner(y)"}, "conditional"),
        ({"formula": "y ~ x + within(lag(y))", "days": 5}, "do not exist"),
        ({"family": "t", "method": "reml"}, "cannot fit"),
    ],
)
def test_bad_input_is_refused_before_any_replicate(changed, message):
    with pytest.raises(ValueError, match=message):
        power(**{"formula": "y ~ x", "dyads": 20, "effects": {"x": 0.3}, **QUIET, **changed})
