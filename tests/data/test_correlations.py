"""Correlations within and between persons, held to known truth and to pandas."""

import numpy as np
import pandas as pd
import pytest
from item_world import KEYS, TRUE_CORRELATIONS, correlated_diary, correlation_study, with_gaps

import dyadmelsm as dm

FRAME = correlated_diary(np.random.default_rng(1), 60, 10)
XY = ["x", "y"]


def assert_true(found, truth):
    error = (found["upper"] - found["lower"]) / 4
    assert error.max() < 0.06
    assert (abs(found["estimate"] - truth) < 4 * error).all()


def test_gappy_diaries_with_inertia_give_the_true_correlations_that_observed_means_miss():
    found = correlation_study(np.random.default_rng(2), 3000, 10)
    assert set(found.index) == set(TRUE_CORRELATIONS)
    assert_true(found, found["truth"])
    means = FRAME.query("role == 'f'").groupby("dyad")[XY].mean()
    assert means.corr().iloc[0, 1] < found.loc["between(x[f], y[f])", "lower"]


def test_a_level_of_the_day_is_noise_in_the_persons_mean():
    rng = np.random.default_rng(3)
    days = correlated_diary(rng, 2000, 5, inertia=0).query("role == 'f'")
    frame = days.merge(pd.DataFrame({"beep": range(1, 5)}), how="cross")
    frame[XY] += rng.normal(size=(len(frame), 2))
    found = dm.DyadData(frame, person="dyad", day="day", beep="beep").correlations(XY)
    assert list(found.index) == ["within(x, y)", "between(x, y)"]
    assert_true(found, [-0.25, 0.5])
    assert "couple" not in repr(found)


def test_one_occasion_gives_pearsons_r_of_the_complete_pairs():
    frame = with_gaps(FRAME.query("day == 0"), XY, np.random.default_rng(4))
    found = dm.DyadData(frame, dyad="dyad", partner="role").correlations(XY)
    expected = frame.pivot(index="dyad", columns="role", values=XY).corr()
    assert len(found) == 6
    for row in found.itertuples():
        pearson = expected.loc[(row.variable, row.partner), (row.variable2, row.partner2)]
        assert row.estimate == pytest.approx(pearson)


def test_exchangeable_members_can_be_swapped():
    swapped = FRAME["role"].mask(FRAME["dyad"] % 2 == 0, FRAME["role"].map({"f": "m", "m": "f"}))
    one, other = (
        dm.DyadData(frame, dyad="dyad", person="role", day="day").correlations(XY)
        for frame in (FRAME, FRAME.assign(role=swapped))
    )
    assert list(one.index[:4]) == [
        "within(x, y)",
        "within(x, partner(x))",
        "within(x, partner(y))",
        "within(y, partner(y))",
    ]
    pd.testing.assert_frame_equal(one, other)


def test_a_trait_correlates_only_between_persons_and_noise_alone_not_at_all():
    frame = FRAME.assign(trait=FRAME.groupby(["dyad", "role"])["y"].transform("first"))
    frame["centred"] = frame["y"] - frame.groupby(["dyad", "role"])["y"].transform("mean")
    found = dm.DyadData(frame, **KEYS).correlations(["x", "trait", "centred"])
    assert not found.index.str.contains(r"within.*trait").any()
    assert found.loc["between(x[f], trait[f])", ["estimate", "lower"]].notna().all()
    assert found.loc["between(x[f], centred[f])", ["estimate", "lower"]].isna().all()


def test_what_cannot_be_correlated_says_why():
    data = dm.DyadData(FRAME.query("role == 'f'").assign(flat=1.0), person="dyad", day="day")
    for names, words in [(["x"], "at least two"), (["x", "x"], "once"), (["x", "flat"], "vary")]:
        with pytest.raises(dm.DataError, match=words):
            data.correlations(names)
