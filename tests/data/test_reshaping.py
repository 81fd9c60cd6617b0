"""Wide data, second tables, new columns, other layouts and descriptions."""

import io

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm

KEYS = ["dyad", "role", "day"]
ROLES = {"F": "F_{var}", "M": "M_{var}"}


@pytest.fixture
def frame():
    return diary(0, couples=8, days=6, missing=0.2)[[*KEYS, "y", "x", "w"]].dropna()


def assert_can_be_rebuilt(data):
    stored = io.BytesIO()
    data.frame.to_feather(stored)
    again = data._with_rows(pd.read_feather(stored))
    pd.testing.assert_frame_equal(again.frame, data.frame)
    for name in ("dyad", "member", "clock", "dyads", "members", "roles"):
        assert np.array_equal(getattr(again.index, name), getattr(data.index, name))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("pattern", ["{role}_{var}", "{var}.{role}", "{role}{var}{day}"])
def test_wide_and_back_is_the_long_table(seed, pattern):
    long = diary(seed, couples=5, days=11, missing=0.2)[[*KEYS, "y", "x"]].dropna()
    waves = "{day}" in pattern
    wide = long.set_index(KEYS).unstack(["role", "day"] if waves else "role")
    wide.columns = [pattern.format(var=c[0], role=c[1], day=c[-1]) for c in wide.columns]
    wide = (
        wide.reset_index()
        .sample(frac=1, random_state=seed)
        .sample(frac=1, axis=1, random_state=seed)
    )
    partners = {role: pattern.replace("{role}", role) for role in "MF"}
    data = dm.DyadData.from_wide(wide, partners, dyad="dyad", day="day")
    back = data.frame.rename(columns={"partner": "role"}).dropna()[long.columns]
    assert back.to_numpy().tolist() == couples(long).frame.to_numpy().tolist()
    assert_can_be_rebuilt(data)


def test_wide_reports_what_it_paired_and_left():
    wide = pd.DataFrame({"a.1_1": [1, 2], "a.2_1": [3, -9], "b.1_1": [5, 6], "years": [7, 8]})
    data = dm.DyadData.from_wide(wide, persons=["{var}.1_{item}", "{var}.2_{item}"], missing=-9)
    np.testing.assert_array_equal(data.frame["a_1"], [1, 3, 2, np.nan])
    assert data.frame["years"].tolist() == [7, 7, 8, 8]
    assert data.index.roles == ()
    assert "Paired: a_1.\nLeft as they are, the same for both members: b.1_1 and years." in repr(
        data
    )
    assert "b.1_1 fit a pattern but lack a counterpart" in repr(data)


def test_bad_wide_data_are_refused():
    wide = pd.DataFrame({"id": [1, 1], "F_y": [1, 2], "M_y": [3, 4]})
    cases = [
        (wide, {"partners": {"F": "W_{var}", "M": "M_{var}"}}, "No columns pair up"),
        (wide, {"partners": {"F": "F_y", "M": "M_y"}}, "lacks {var}"),
        (wide, {}, "two members"),
        (wide, {"persons": ["F_{var}", "f_{var}"]}, "fits two patterns"),
        (wide.assign(y=1), {"partners": ROLES}, '"y" is a column already'),
        (wide.assign(f_Y=1), {"partners": ROLES}, '"F_y" and "f_Y" both hold'),
        (wide, {"partners": ROLES, "dyad": "id"}, r"rows 0 \(F\) and 1 \(F\)"),
        (wide, {"partners": ROLES, "day": "id"}, "pass dyad="),
    ]
    for source, options, message in cases:
        with pytest.raises(dm.DataError, match=message):
            dm.DyadData.from_wide(source, **options)


def test_join_matches_keys_however_spelled_and_reports_the_rest(frame):
    baseline = pd.DataFrame(
        [(f"{n:03}", role, 10 * n + (role == "m")) for n in range(2, 10) for role in ("F ", "m")],
        columns=["Dyad", "role", "age"],
    )
    data = couples(frame).join(baseline)
    table = data.frame
    expected = (10 * table["dyad"] + (table["role"] == "M")).mask(table["dyad"] == 1)
    np.testing.assert_array_equal(table["age"], expected)
    assert len(table) == len(frame)
    assert "(couple 1)" in repr(data)
    assert "Not used: 2 rows" in repr(data)
    assert_can_be_rebuilt(data)
    cases = [
        (baseline.drop(columns="role"), "several rows for dyad = 2"),
        (baseline.assign(x=1), 'Both tables have a column "x"'),
        (baseline.assign(role=[1, 2] * 8), "No row matches"),
        (baseline.rename(columns={"Dyad": "id"}), "Say what to match"),
    ]
    for other, message in cases:
        with pytest.raises(dm.DataError, match=message):
            couples(frame).join(other)


def test_assign_and_query_return_new_data(frame):
    data, last = couples(frame), 3
    changed = data.assign(twice=lambda d: 2 * d["x"]).query("day <= @last")
    assert changed.frame["twice"].sum() == pytest.approx(2 * frame["x"][frame["day"] <= last].sum())
    assert f"{(frame['day'] > last).sum()} rows" in changed.notes[-1]
    assert data.frame.shape == frame.shape
    for condition, message in {"dya > 1": "dya", "day > 9": "No rows", "day": "true or"}.items():
        with pytest.raises(dm.DataError, match=message):
            data.query(condition)
    with pytest.raises(dm.DataError, match="have no row"):
        data.assign(k=pd.Series([1, 2]))


def test_a_query_moves_no_day_and_closes_no_gap():
    frame = diary(0, couples=4, days=6).rename(columns={"day": "n"})
    start = pd.Timestamp("2024-01-01")
    dated = couples(frame.assign(day=start + pd.to_timedelta(frame["n"], "D")))
    timed = frame.assign(at=start + pd.to_timedelta(frame["n"], "h"))
    for data in (dated, couples(timed, day=None, time="at")):
        kept = data.query("n not in [1, 4]")
        assert np.array_equal(kept.index.clock, data.index.clock[~data.frame["n"].isin([1, 4])])
        rows = model(kept, "y ~ lag(x)", predictors="observed")._design.rows
        assert set(kept.frame["n"].iloc[rows]) == {3, 6}
        assert_can_be_rebuilt(kept)


def test_score():
    items = {"dyad": [1, 1, 2, 2], "a": [1, 7, 4, None], "b": [7, 2, None, None]}
    data = dm.DyadData(pd.DataFrame(items), dyad="dyad")
    scored = data.score("s", ["a", "b"], reverse=["b"])
    np.testing.assert_array_equal(scored.frame["s"], [1, 6.5, 4, np.nan])
    assert "b reversed on a scale from 1 to 7; in 1 row, of only some" in repr(scored)
    strict = data.score("s", ["a", "b"], reverse=["b"], scale=(1, 9), min_items=2)
    np.testing.assert_array_equal(strict.frame["s"], [2, 7.5, np.nan, np.nan])
    cases = [
        ({"items": ["b"], "reverse": ["b"]}, "from 2 to 7, which may not be the ends"),
        ({"items": ["a"], "reverse": ["b"]}, "not among the items"),
        ({"items": ["a"], "scale": (1, 5)}, '"7" in row 1, outside'),
    ]
    for options, message in cases:
        with pytest.raises(dm.DataError, match=message):
            data.score("s", **options)


def test_pairwise_and_xarray_put_each_value_in_its_place(frame):
    data = couples(frame)
    table, arrays = data.pairwise(), data.to_xarray()
    swapped = frame.assign(role=frame["role"].map({"F": "M", "M": "F"}))
    np.testing.assert_array_equal(table["y_partner"], table[KEYS].merge(swapped, how="left")["y"])
    assert table["y_partner"].hasnans
    assert not table["w_partner"].hasnans
    assert arrays["y"].dims == ("dyad", "partner", "day")
    assert arrays["y"].to_series().dropna().to_dict() == frame.set_index(KEYS)["y"].to_dict()
    assert arrays["person"].sel(dyad=3, partner="M") == "3:M"
    with pytest.raises(dm.DataError, match="another suffix"):
        data.assign(y_partner=0.0).pairwise()


def test_describe_counts_what_can_be_counted_by_hand():
    table = pd.DataFrame(
        {
            "dyad": [1] * 6 + [2] * 5,
            "role": list("FFFMMMFFFFF"),
            "id": [1, 1, 1, 2, 2, 2, 1, 1, 1, 2, 2],
            "day": [1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 3],
            "<b>y": [7, 7, 7, 1, None, 3, 2, 4, 7, 5, 6],
        }
    ).assign(years=lambda d: d["dyad"], age=lambda d: d["id"], week=lambda d: d["day"] % 2)
    found = couples(table, person="id").describe()
    assert (found.couples, found.persons, found.days, found.both_answered) == (2, 4, 3, 4)
    assert found.compliance == pytest.approx(10 / 12)
    assert found.compositions.to_dict() == {"F–M": 1, "F–F": 1}
    assert found.variables["level"].tolist() == ["occasion", "couple", "person", "occasion"]
    assert found.variables.loc["<b>y", ["floor", "ceiling"]].tolist() == [0.1, 0.4]
    assert found.never_vary["<b>y"] == ["1:1"]
    assert "<b>" not in found._repr_html_()
    assert found.plot().images[0].get_array().tolist() == [[3, 1, 3], [3, 1, 3]]


def test_describe_equals_textbook_formulas():
    frame = diary(1, couples=40, days=10, rho=0.4)
    found = couples(frame).describe(["y"]).variables.loc["y"]
    y = frame.pivot(index=["role", "dyad"], columns="day", values="y").to_numpy().reshape(2, 40, 10)
    means = y.mean(axis=2)
    between, within = 10 * means.var(axis=1, ddof=1).mean(), y.var(axis=2, ddof=1).mean()
    assert found["icc"] == pytest.approx((between - within) / (between + 9 * within))
    assert found["r_between"] == pytest.approx(np.corrcoef(means)[0, 1])
    deviations = (y - means[..., None]).reshape(2, -1)
    assert found["r_within"] == pytest.approx(np.corrcoef(deviations)[0, 1])


def test_without_roles_describe_ignores_who_comes_first():
    frame = diary(2, couples=20, days=5, rho=0.4).assign(id=lambda d: d["role"] == "F")
    swapped = frame.assign(id=frame["id"] ^ (frame["dyad"] % 2 == 0))
    one, other = (couples(f, partner=None, person="id").describe(["y"]) for f in (frame, swapped))
    pd.testing.assert_frame_equal(one.variables, other.variables)
