"""Marginal means and their pairs, against stored results of emmeans."""

import pickle

import numpy as np
import pandas as pd
import pytest
from moderation_support import FRAME, STORED, assert_stored, by_role
from scipy.stats import studentized_range
from support import model

import dyadmelsm as dm
from dyadmelsm.analysis.moderation.multiplicity import studentised_range_p


@pytest.fixture(scope="module")
def linear():
    return model(FRAME, "y ~ place * arm + x * w + code + log(years) + (1 + x | id)").fit_reml()


def assert_both(means, stored):
    assert_stored(means, stored["means"])
    assert_stored(means.pairs(), stored["pairs"])


@pytest.mark.parametrize(
    ("case", "terms", "options"),
    [
        ("place", "place", {}),
        ("satterthwaite", "place", {"ddf": "satterthwaite"}),
        ("by", "place", {"by": "arm"}),
        ("cells", ["place", "arm"], {}),
        ("proportional", "place", {"weights": "proportional"}),
        ("numbers", "x", {"by": "w", "at": {"x": [2, 3, 5], "w": [4, 6]}}),
    ],
)
def test_means_and_tukey_pairs_equal_emmeans(linear, case, terms, options):
    assert_both(linear.marginal_means(terms, **options), STORED["linear"][case])


@pytest.mark.parametrize("adjust", list(STORED["linear"]["adjusted"]))
def test_other_adjustments_equal_emmeans(linear, adjust):
    assert_stored(
        linear.marginal_means("place").pairs(adjust), STORED["linear"]["adjusted"][adjust]
    )


def test_rows_say_what_they_are(linear):
    means = linear.marginal_means("place", by="arm")
    assert means.loc["out at arm = treated", ["place", "arm"]].tolist() == ["out", "treated"]
    pair = means.pairs(reverse=True).loc["work - home at arm = control"]
    work, home = means.loc[["work at arm = control", "home at arm = control"], "estimate"]
    assert pair["estimate"] == pytest.approx(work - home)
    assert "depend on arm" in repr(linear.marginal_means("place"))
    assert "extrapolations" in repr(linear.marginal_means("place", at={"w": 40}))
    pd.testing.assert_frame_equal(
        pd.DataFrame(pickle.loads(pickle.dumps(means))), pd.DataFrame(means)
    )


def test_roles_are_apart_averaged_or_compared():
    fitted, stored = by_role("place + x * w"), STORED["roles"]
    assert_both(fitted.marginal_means("place"), stored["place"])
    assert fitted.marginal_means("place")["partner"].tolist() == [*"FFFMMM"]
    assert_both(fitted.marginal_means("place", by_role=False), stored["averaged"])
    for name in ("partner", "role"):
        assert_both(fitted.marginal_means(name), stored["role"])
    assert_stored(fitted.slopes("x", at={"w": [4, 6]}), stored["slopes"])


def test_coding_and_centring_change_no_mean(linear):
    terms = (
        'C(place, Sum) * C(arm, Treatment("treated")) + scale(x) * center(w) + C(code) + log(years)'
    )
    recoded = model(FRAME, f"y ~ {terms} + (1 + x | id)").fit_reml()
    at = {"x": [2, 3, 5], "w": [4, 6]}
    assert_both(recoded.marginal_means("place"), STORED["linear"]["place"])
    assert_both(recoded.marginal_means("x", by="w", at=at), STORED["linear"]["numbers"])


def test_an_empty_cell_has_no_mean_and_is_no_part_of_the_family():
    rows = FRAME.query("place != 'out' or arm != 'treated'")
    fitted = model(rows, "y ~ place * arm + (1 | id)").fit_reml()
    assert_both(fitted.marginal_means(["place", "arm"]), STORED["empty"])
    assert fitted.marginal_means("place")["estimate"].isna().tolist() == [False, True, False]


def test_links_and_offsets_equal_emmeans():
    """emmeans has z tests here, where ours have the df of SAS's NLMIXED."""
    fitted = model(FRAME, "yes ~ place + arm + x + (1 | id)", family="bernoulli").fit_ml(25)
    link, response = (fitted.marginal_means("place", scale=x) for x in ("link", "response"))
    counts = model(FRAME, "count ~ place + offset(log(hours)) + (1 | id)", family="poisson")
    for table, stored in (
        (link, STORED["binary"]["link"]),
        (response, STORED["binary"]["response"]),
        (response.pairs(), STORED["binary"]["differences"]),
        (response.pairs(ratios=True), STORED["binary"]["ratios"]),
        (counts.fit_ml(25).marginal_means("place", scale="response"), STORED["counts"]),
    ):
        assert_stored(table, stored, ["estimate", "std_error"], rel=1e-3)
    ends = link[["lower", "upper"]].to_numpy()
    assert response[["lower", "upper"]].to_numpy() == pytest.approx(1 / (1 + np.exp(-ends)))


@pytest.mark.parametrize(("means", "df"), [(3, 1.5), (4, 11.3), (12, 60.0), (60, 3000.0)])
def test_the_studentised_range_equals_scipys(means, df):
    q = np.array([0.5, 3.0, 5.5, 8.0])
    expected = studentized_range.sf(q, means, df)
    assert studentised_range_p(q, means, np.full(4, df)) == pytest.approx(expected, 1e-6, 1e-10)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("plaec", {}, 'Did you mean "place"'),
        ([], {}, "Name the term"),
        ("place", {"by": "place"}, "twice"),
        ("place", {"at": {"arm": "placebo"}}, 'no level "placebo"'),
        ("place", {"at": {"w": "high"}}, 'values of "w"'),
        ("place", {"at": {"w": []}}, 'values of "w"'),
        ("place", {"at": {"years": -1}}, "has no value there"),
        ("place", {"part": "rho"}, 'no part "rho"'),
        ("place", {"scale": "logit"}, '"link" or "response"'),
        ("place", {"weights": "cells"}, '"equal" or "proportional"'),
        ("place", {"outcome": "z"}, 'no outcome "z"'),
    ],
)
def test_wrong_arguments(linear, terms, options, message):
    with pytest.raises(ValueError, match=message):
        linear.marginal_means(terms, **options)


def test_wrong_pairs(linear):
    means = linear.marginal_means("place")
    for options, message in (
        ({"adjust": "tuckey"}, 'Did you mean "tukey"'),
        ({"ratios": True}, "log or the logit link"),
        ({"rope": 0.1}, "Bayesian"),
    ):
        with pytest.raises(ValueError, match=message):
            means.pairs(**options)
    with pytest.raises(dm.FormulaError, match="two means"):
        linear.marginal_means("place", at={"place": "home"}).pairs()
