"""Pooling over imputed data sets, against stored results of mice."""

import numpy as np
import pandas as pd
import pytest
from moderation_support import FRAME, STORED, assert_stored, by_role
from support import REFERENCE, model

import dyadmelsm as dm

IMPUTED = [
    FRAME.assign(x=own["x"].to_numpy(), y=own["y"].to_numpy())
    for _, own in pd.read_csv(REFERENCE / "imputed.csv").groupby(".imp")
]
MICE = STORED["pooled"]


def pooled(formula):
    return dm.pool([model(frame, formula).fit_reml() for frame in IMPUTED])


@pytest.fixture(scope="module")
def plain():
    return pooled("y ~ place + x * w")


@pytest.fixture(scope="module")
def mixed():
    return pooled("y ~ place + x * w + (1 | id)")


def test_a_regression_equals_mice(plain):
    assert_stored(plain.summary().iloc[:6], {k: v for k, v in MICE["plain"].items() if k != "term"})


def test_a_mixed_model_equals_mice_with_each_coefficients_own_df(mixed):
    assert_stored(mixed.summary().iloc[:6], pd.DataFrame(MICE["mixed"]).T.to_dict("list"))


def test_means_pairs_and_slopes_equal_emmeans_of_mice(plain):
    means = plain.marginal_means("place")
    assert_stored(means, MICE["place"]["means"])
    assert_stored(means.pairs(), MICE["place"]["pairs"])
    assert_stored(plain.slopes("x", at={"w": [4, 6]}), MICE["slopes"])


def test_f_tests_equal_mices_d1(plain):
    expected = list(MICE["joint"].values())
    columns, terms = ["statistic", "num_df", "df", "p_value"], plain.anova()
    assert terms.loc["place", columns].tolist() == pytest.approx(expected, rel=1e-5)
    joint = plain.anova("place[out] - place[work] = 0; place[work] = 0")
    assert joint[columns].iloc[0].tolist() == pytest.approx(expected, rel=1e-5)
    assert terms.loc["x:w", "p_value"] == pytest.approx(MICE["plain"]["p_value"][-1], rel=1e-4)
    with pytest.raises(ValueError, match="follows from the others"):
        plain.anova("x = 0; 2 * x = 0")


def test_each_boundary_has_its_pooled_p_value(mixed):
    table = mixed.johnson_neyman("x", "w")
    tests = mixed.hypothesis([f"x + {boundary} * x:w" for boundary in table["boundary"]])
    assert tests["p_value"].tolist() == pytest.approx([0.05, 0.05])


def test_sds_are_pooled_as_logs(mixed):
    name = "sd(Intercept | id)"
    each = pd.DataFrame([fit.summary().loc[name, ["estimate", "std_error"]] for fit in mixed.fits])
    logs, errors = np.log(each["estimate"].astype(float)), each["std_error"] / each["estimate"]
    row = mixed.summary().loc[name]
    assert row["estimate"] == pytest.approx(np.exp(logs.mean()))
    assert (row["std_error"] / row["estimate"]) ** 2 == pytest.approx(
        (errors**2).mean() + 1.25 * logs.var()
    )
    assert row["lower"] * row["upper"] == pytest.approx(row["estimate"] ** 2)


def test_a_dyadic_fit_goes_into_a_paper(tmp_path):
    fits = [by_role("center(x) + center(partner(x))", frame) for frame in IMPUTED]
    forwards, backwards = dm.pool(fits), dm.pool(fits[::-1])
    columns = ["estimate", "lower", "standardised"]
    found = forwards.apim()[columns].astype(float)
    pd.testing.assert_frame_equal(found, backwards.apim()[columns].astype(float))
    each = np.mean([fit.summary(standardised=True)["standardised"] for fit in fits], axis=0)
    found = forwards.summary(standardised=True)["standardised"]
    assert found.to_numpy() == pytest.approx(each, nan_ok=True)
    dm.table([forwards, forwards.partner_differences()], tmp_path / "pooled.md")
    assert (tmp_path / "pooled.md").read_text(encoding="utf-8").count("Rubin's rules") >= 3


def test_what_belongs_to_one_data_set_is_refused(mixed, tmp_path):
    for ask in (
        lambda: mixed.plot.lines("x"),
        lambda: mixed.save(tmp_path / "fit.nc"),
        lambda: mixed.report(tmp_path / "fit.html"),
        lambda: dm.compare({"a": mixed, "b": mixed}),
    ):
        with pytest.raises(ValueError, match=r"pooled\.fits"):
            ask()


def test_only_fits_of_one_model_are_pooled(plain):
    first, second = plain.fits[:2]
    splines = [model(frame, "y ~ bs(x, df=4)").fit_reml() for frame in IMPUTED[:2]]
    for fits, message in (
        ([first], "two or more"),
        ([first, plain], "pooled already"),
        ([first, second.model.fit_ml()], "by REML and one by ML"),
        ([first, model(IMPUTED[1], "y ~ place + x + w").fit_reml()], 'only one has "x:w"'),
        ([first, model(IMPUTED[1], "hours ~ place + x * w").fit_reml()], "one of hours"),
        ([first, model(IMPUTED[1][5:], "y ~ place + x * w").fit_reml()], "same rows"),
        (splines, "another curve"),
    ):
        with pytest.raises(ValueError, match=message):
            dm.pool(fits)
    with pytest.warns(UserWarning, match="nothing was imputed"):
        same = dm.pool([first, first])
    assert same.summary()["std_error"].tolist() == pytest.approx(
        first.summary()["std_error"].tolist()
    )
