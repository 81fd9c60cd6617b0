"""An outcome that both members' rows share gives what one row for the couple gives."""

import numpy as np
import pytest
from generators import diary
from support import assert_same_posterior, couples, fit, model

import dyadmelsm as dm

COLUMNS = ["estimate", "std_error"]


@pytest.fixture(scope="module")
def frame():
    rows = diary(1, couples=25, days=6, missing=0.25)
    return rows.assign(**rows.groupby(["dyad", "day"])[["y", "v"]].transform("mean"))


def test_it_equals_one_row_an_occasion_whoever_gave_it(frame):
    once = frame.drop_duplicates(["dyad", "day"])
    built = model(couples(frame), "y ~ v + c + (1 | dyad)")
    ours, plain = built.fit_reml(), dm.Model("y ~ v + c + (1 | dyad)", once).fit_reml()
    assert ours.summary()[COLUMNS].to_numpy() == pytest.approx(
        plain.summary()[COLUMNS].to_numpy(), rel=1e-4
    )
    assert not built._design.dropped
    assert f"25 couples, {len(once)} rows: the members' outcome counts once" in str(ours.summary())


def test_each_role_has_its_own_slope(frame):
    day = frame[frame["day"] == 1].groupby("dyad").filter(lambda rows: len(rows) == 2)
    wide = day.pivot(index=["dyad", "y"], columns="role", values="x").reset_index()
    x = np.column_stack([np.ones(len(wide)), wide["F"], wide["M"]])
    estimates, squares = np.linalg.lstsq(x, wide["y"])[:2]
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (len(x) - 3))
    table = dm.APIM("y ~ x", couples(day, day=None)).fit_reml().summary()
    found = table.loc[["Intercept", "x", "partner(x)"], COLUMNS].to_numpy()
    assert found == pytest.approx(np.column_stack([estimates, errors]), rel=1e-4)


def test_what_needs_two_outcomes_or_a_first_member_is_refused(frame):
    with pytest.raises(dm.FormulaError, match=r"write dyad_mean\(x\)"):
        model(couples(frame, partner=None, person="role"), "y ~ x + (1 | dyad)")
    with pytest.raises(dm.FormulaError, match="counts once"):
        model(couples(frame), "y ~ (1 | dyad)", "rho ~ 1")


def test_lags_and_true_means_are_those_of_the_couples_series(frame):
    terms = "y ~ lag(y) + within(v) + (1 | {})"
    series = dm.DyadData(frame.drop_duplicates(["dyad", "day"]), person="dyad", day="day")
    ours = fit(couples(frame), terms.format("dyad"))
    theirs = fit(series, terms.format("person"), seed=2).summary()
    assert_same_posterior(ours.summary().set_axis(theirs.index), theirs)
    assert len(ours.predict()) == len(series.frame)
