"""Empty cells and nested factors, against lme4 and least squares."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import REFERENCE, couples, model

import dyadmelsm as dm

FRAME = pd.read_csv(REFERENCE / "aliased.csv")
LME4 = json.loads((REFERENCE / "aliased.json").read_text())["aliased"]
TESTED = {"x + place * company": ["x", "place:company"], "arm + clinic": ["clinic"]}


@pytest.mark.parametrize("terms", LME4)
def test_the_same_columns_are_left_out_as_in_lme4(terms):
    built, theirs = model(FRAME, f"y ~ {terms} + (1 | id)"), LME4[terms]
    fitted = built.fit_reml()
    ours = fitted.summary().query("kind == 'coef'")["estimate"]
    named_as_in_r = {re.sub(r"[][]", "", name): value for name, value in ours.items()}
    expected = {name.strip("()"): value for name, value in theirs["coef"].items()}
    assert fitted.deviance == pytest.approx(theirs["deviance"], abs=1e-5)
    assert named_as_in_r == pytest.approx(expected, abs=1e-5)
    assert "Left out of mu" in repr(built)
    tests = fitted.anova(ddf="satterthwaite")["statistic"].to_dict()
    assert tests == pytest.approx({term: theirs["f"][term] for term in tests}, rel=1e-4)
    assert list(tests) == TESTED.get(terms, list(theirs["f"])[-1:])


def test_predictions_are_the_cell_means_and_an_empty_cell_has_none():
    fitted = model(FRAME, "y ~ place * company").fit_reml()
    cells = FRAME.groupby(["place", "company"], as_index=False)["y"].mean()
    assert fitted.predict(cells.drop(columns="y"))["estimate"].tolist() == pytest.approx(cells["y"])
    for place, company in [("work", "family"), ("home", "friends")]:
        with pytest.raises(dm.DataError, match=f'place "{place}" and company "{company}"'):
            fitted.predict(pd.DataFrame({"place": [place], "company": [company]}))


def test_slopes_are_given_only_between_cells_that_have_rows():
    fitted = model(FRAME, "y ~ place * company").fit_reml()
    means = FRAME.pivot_table("y", "place", "company")
    expected = {
        f"place[{place}] at company = {company}": difference
        for (place, company), difference in (means - means.loc["home"]).stack().dropna().items()
        if place != "home"
    }
    assert fitted.slopes("place")["estimate"].to_dict() == pytest.approx(expected)
    with pytest.raises(dm.FormulaError, match="no estimate"):
        fitted.slopes("place", at={"company": "friends"})
    with pytest.raises(dm.FormulaError, match="no estimate"):
        model(FRAME, "y ~ arm + clinic").fit_reml().slopes("arm")


@pytest.mark.parametrize(
    "terms", ["x + twice", "place * (x + twice)", "place + again", "clinic + arm"]
)
def test_a_predictor_that_adds_nothing_is_refused(terms):
    with pytest.raises(dm.DataError, match="collinear"):
        model(FRAME.assign(twice=2 * FRAME["x"], again=FRAME["place"]), f"y ~ {terms}")


@pytest.mark.parametrize("seed", range(5))
def test_any_pattern_of_empty_cells_fits_each_roles_cell_means(seed):
    rng, frame = np.random.default_rng(seed), diary(seed, couples=20, days=10)
    cells = rng.permutation(12)[:9]
    a, b = np.divmod(rng.choice(cells, len(frame)), 3)
    frame = frame.assign(a=a, b=b)
    fitted = model(couples(frame), "y ~ C(a) * C(b, Sum)", "rho ~ 0").fit_ml()
    means = frame.groupby(["role", "a", "b"])["y"].transform("mean")
    assert fitted.predict(frame)["estimate"].tolist() == pytest.approx(means.tolist())


def test_a_shared_coefficient_does_not_stand_in_for_two():
    frame = diary(0, couples=12, days=4).eval("clinic = dyad % 4").eval("arm = clinic // 2")
    with pytest.raises(dm.DataError, match="collinear"):
        model(couples(frame), "y ~ shared(C(arm)) + C(clinic)")
