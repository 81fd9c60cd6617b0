"""Reading long data, and what is refused."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model, public_data

import dyadmelsm as dm
from dyadmelsm.data.datasets import examples


@pytest.fixture
def frame():
    return diary(0, couples=6, days=5)


def changed(frame, row, **values):
    frame = frame.astype({name: object for name, value in values.items() if isinstance(value, str)})
    frame.loc[row, list(values)] = list(values.values())
    return frame


def test_bad_tables_are_refused_with_their_cause(frame):
    with_ids = frame.assign(id=frame["role"].map({"F": 1, "M": 2}))
    cases = [
        (frame, {"dyad": "dayd"}, 'no column "dayd". Did you mean "(dyad|day)"'),
        (
            pd.concat([frame, frame.loc[[14]]], ignore_index=True),
            {},
            'Couple 2 has 2 rows for "F" on day 2 \\(rows 14 and 60\\)',
        ),
        (changed(frame, 3, role="child"), {}, "Couple 2 has 3 members"),
        (changed(with_ids, 14, role="M"), {"person": "id"}, '"F", but "M" in row 14'),
        (
            changed(frame.assign(dyad="c" + frame["dyad"].astype(str)), 2, dyad="C2"),
            {},
            "letter case",
        ),
        (changed(frame, 5, role=" "), {}, '"role" is empty in row 5'),
        (changed(frame.astype({"day": float}), 5, day=1.5), {}, "not a whole number"),
        (frame.assign(day=20240129 + frame["day"]), {}, "too large"),
        (frame.assign(day="0" + frame["day"].astype(str) + "/02/2024"), {}, "year first"),
        (frame, {"day": None}, "pass day="),
        (frame, {"day": None, "beep": "day"}, "Pass day="),
        (frame.iloc[:0], {}, "no rows"),
        ("nowhere.csv", {}, "no file"),
    ]
    for source, keys, message in cases:
        with pytest.raises(dm.DataError, match=message):
            couples(source, **keys)


def test_bad_columns_are_refused_with_their_cause(frame):
    cases = [
        (frame, "y ~ levle", 'Did you mean "level"'),
        (changed(frame, 7, x="n/a"), "y ~ x", '"x" holds "n/a" in row 7'),
        (changed(frame, 7, y="3,5"), "y ~ x", '"y" holds "3,5" in row 7'),
        (changed(frame, 7, x=np.inf), "y ~ x", "row 7, which is infinite"),
        (changed(frame.assign(x=1.0), 7, x=0), "y ~ log(x)", "no finite value in row 7"),
        (frame, "group ~ x", "holds categories"),
        (frame.assign(k=5), "y ~ k", '"k" in mu is constant'),
        (frame, "y ~ role", "distinguishable=False"),
        (
            frame.assign(k=2 * frame["x"] - frame["w"]),
            "y ~ x + w + v + k",
            '"k" in mu is collinear with "x" and "w"',
        ),
        (frame, "y ~ within(w)", "constant"),
        (frame.assign(x=np.nan), "y ~ x", "No rows are left"),
        (frame.assign(day=frame["day"] * 7), "y ~ lag(y)", "no two answers are 1 apart"),
        (frame.assign(day=frame["day"] * 7), "y ~ ar(1)", "successive"),
        (frame.assign(y=4), "y ~ x", "nothing to explain"),
    ]
    for source, formula, message in cases:
        with pytest.raises(dm.DataError, match=message):
            model(couples(source), formula)


def test_a_lag_needs_days(frame):
    for data in (couples(frame.query("day == 1"), day=None), frame):
        with pytest.raises(dm.FormulaError, match="day="):
            model(data, "y ~ lag(x)")


def test_the_real_constant_persons_are_counted():
    data = couples(public_data("kashy"))
    built = model(data, "satisfaction ~ (1 | person)", "sigma ~ (1 | person)", bounds=(None, None))
    assert "never varies for 18 persons" in " ".join(repr(built).split())


def test_the_users_frame_and_the_model_do_not_touch_each_other(frame):
    original = frame.copy()
    data = couples(frame, missing=[frame.loc[0, "x"]])
    built = model(data, "y ~ x")
    pd.testing.assert_frame_equal(frame, original)
    frame["y"] = 0.0
    shown = data.frame
    shown["y"] = 0.0
    assert repr(model(data, "y ~ x")) == repr(built)


def test_a_csv_gives_the_same_model_and_cites_its_lines(frame, tmp_path):
    path = tmp_path / "diary.csv"
    frame.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    assert repr(model(couples(path), "y ~ x")) == repr(model(couples(frame), "y ~ x"))
    changed(frame, 7, x="?").to_csv(path, index=False)
    with pytest.raises(dm.DataError, match="row 9"):
        model(couples(path), "y ~ x")
    frame.rename(columns={"w": "x"}).to_csv(path, index=False)
    with pytest.raises(dm.DataError, match='2 columns are named "x"'):
        model(couples(path), "y ~ x")


def test_missing_codes_and_duplicates(frame):
    assert couples(changed(frame, 3, x=-99), missing=[-99]).frame["x"].isna().sum() == 1
    twice = pd.concat([frame, frame.assign(y=0.5)])
    assert couples(twice, duplicates="first").frame["y"].sum() == pytest.approx(frame["y"].sum())
    assert set(couples(twice, duplicates="last").frame["y"]) == {0.5}
    assert "60 duplicate rows" in repr(couples(twice, duplicates="last"))


def test_dropped_rows_and_couples_are_reported():
    frame = diary(1, couples=20, days=5)
    frame = frame.assign(
        c=frame["c"].mask(frame["dyad"].isin([4, 9])), x=frame["x"].mask(frame.index == 0)
    )
    printed = repr(model(couples(frame), "y ~ x", "sigma ~ c", predictors="observed"))
    assert "21 rows dropped: 1 without x and 20 without c." in printed
    assert "2 couples dropped whole: 4 and 9." in printed


def test_dates_are_counted_from_each_couples_first(frame):
    frame = frame.query("day != 3")
    dates = pd.Timestamp("2024-02-25") + pd.to_timedelta(frame["day"] + 9 * frame["dyad"], "D")
    for spelled in (dates, dates.dt.strftime("%Y-%m-%d"), dates.dt.date):
        assert np.array_equal(
            couples(frame.assign(day=spelled)).index.day, couples(frame).index.day - 1
        )


def test_days_may_be_categories_or_arrow_dates(frame):
    frame = frame.query("day != 2")
    dates = (pd.Timestamp("2024-02-27") + pd.to_timedelta(frame["day"], "D")).dt.date
    expected = couples(frame).index.day
    for days in (frame["day"], frame["day"].astype(str)):
        assert np.array_equal(
            couples(frame.assign(day=days.astype("category"))).index.day, expected
        )
    for kind in ("date32[pyarrow]", "date64[pyarrow]", "category"):
        assert np.array_equal(couples(frame.assign(day=dates.astype(kind))).index.day, expected - 1)


def test_lags_cross_neither_a_night_nor_a_missed_prompt():
    frame = diary(2, couples=6, days=12).rename(columns={"day": "prompt"})
    frame = frame.assign(day=(frame["prompt"] - 1) // 4, beep=(frame["prompt"] - 1) % 4).query(
        "prompt != 6"
    )
    stamps = pd.Timestamp("2024-03-30 09:00") + pd.to_timedelta(
        24 * frame["day"] + 3 * frame["beep"], "h"
    )
    timed = frame.assign(when=stamps.dt.tz_localize("Europe/Paris")).drop(columns=["day", "beep"])
    for data in (couples(frame, beep="beep"), couples(timed, day=None, time="when")):
        design = model(data, "y ~ lag(x)", predictors="observed")._design
        assert sorted(data.frame["prompt"].iloc[design.rows].unique()) == [2, 3, 4, 8, 10, 11, 12]


def test_the_built_in_diary_is_always_the_same():
    pd.testing.assert_frame_equal(dm.load_data(), dm.load_data("diary"))
    assert dm.load_data()["couple"].nunique() == 100
    with pytest.raises(dm.DataError, match='Did you mean "kashy"'):
        dm.load_data("kashi")


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """A cache that holds the upstream files already, and a network that is down."""
    import pooch

    upstream = Path(examples.os.environ.get(examples.FOLDER_VARIABLE, "")) / "upstream"
    if not upstream.is_dir():
        pytest.skip("The upstream files are not in the folder of DYADMELSM_DATA.")
    expected = {
        name: public_data(name) for name in ("barkalifa", "acitelli", "anchoring", "speeddate")
    }

    def no_network(*_, **__):
        raise OSError("no network")

    shutil.copytree(upstream, tmp_path / "cache", copy_function=shutil.copyfile)
    monkeypatch.delenv(examples.FOLDER_VARIABLE)
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", no_network)
    return tmp_path / "cache", expected


def test_downloads_equal_the_clean_files_and_are_checked(downloads):
    cache, expected = downloads
    for name, frame in expected.items():
        pd.testing.assert_frame_equal(dm.load_data(name), frame, check_dtype=False, atol=1e-7)
    (cache / "anchoring.rda").write_bytes(b"altered")
    with pytest.raises(dm.DataError, match="could not be downloaded"):
        dm.load_data("anchoring")


def test_a_formula_finds_a_header_in_another_case_also_for_new_rows():
    clean = diary(3, slope=0.5)
    shouted = clean.rename(columns={"x": "X "})
    fits = [model(couples(frame), "y ~ x").fit_reml() for frame in (clean, shouted)]
    expected = fits[0].predict(clean.head(4).assign(x=9.0))["estimate"]
    found = fits[1].predict(shouted.head(4).assign(**{"X ": 9.0}))["estimate"]
    assert found.tolist() == pytest.approx(expected.tolist())


def test_an_outcome_that_never_varies_for_one_role_is_refused(frame):
    data = couples(frame.assign(y=np.where((frame["role"] == "M") | (frame["x"] > 0), "yes", "no")))
    with pytest.raises(dm.DataError, match='never varies for "M": it is yes in every row'):
        model(data, "y ~ 1", family="bernoulli")


def test_a_formula_past_a_stated_limit_is_refused():
    frame = diary(0, couples=30, days=10)
    names = [f"x{n}" for n in range(31)]
    values = np.random.default_rng(0).normal(size=(len(names), len(frame)))
    data = couples(frame.assign(**dict(zip(names, values, strict=True)), id=frame.index))
    cases = {
        "*".join(names[:9]): "500 terms",
        "+".join(["x"] * 1001): "2000 names",
        "C(id)": "over 500 columns",
        f"({'+'.join(names[:30])} | person)": "62 random effects; the limit is 60",
    }
    for right, message in cases.items():
        with pytest.raises(dm.FormulaError, match=message):
            model(data, f"y ~ {right}")
