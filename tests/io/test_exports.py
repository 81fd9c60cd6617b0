"""Exports of survey tools, R and SPSS, and the slips of hand-kept files."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from generators import diary
from support import TESTS, couples, model

import dyadmelsm as dm

FILES = TESTS / "files"


@pytest.fixture
def frame():
    return diary(0, couples=10, days=6)[["dyad", "role", "day", "y", "x"]].round(2)


def assert_same(table, clean):
    pd.testing.assert_frame_equal(table.reset_index(drop=True), clean, check_dtype=False)


@pytest.mark.parametrize(("separator", "position"), [(",", 0), (";", 3), ("\t", 5)])
@pytest.mark.parametrize(("last", "closing"), [(11, '5"'), (90, 'he said "no"'), (90, "ok")])
def test_a_stray_quote_is_refused_by_its_row(frame, tmp_path, separator, position, last, closing):
    frame.insert(position, "note", "ok")
    lines = frame.to_csv(index=False, sep=separator).splitlines()
    lines[last] = lines[last].replace("ok", closing)
    path = tmp_path / "diary.csv"
    for opening in ('"we argued', "we argued", '"""we argued"'):
        path.write_text("\n".join([*lines[:10], lines[10].replace("ok", opening), *lines[11:]]))
        if opening == '"we argued':
            with pytest.raises(dm.DataError, match="Row 11 opens a quote"):
                dm.read_table(path)
        else:
            assert_same(dm.read_table(path).drop(columns="note"), frame.drop(columns="note"))


@pytest.mark.parametrize("seed", range(12))
def test_prose_in_any_cell_is_read_as_written(frame, tmp_path, seed):
    rng = np.random.default_rng(seed)
    words = ["we", "ate,", "it's", "'fine'", '"no"', "late;", "a|b", "then\nslept,", "and", "2"]
    notes = [" ".join(["So", *rng.choice(words, rng.integers(15))]) for _ in frame.index]
    frame.insert(rng.integers(6), "note", notes)
    frame.to_csv(tmp_path / "diary.csv", index=False, sep=",;\t|"[seed % 4], lineterminator="\n")
    assert_same(dm.read_table(tmp_path / "diary.csv"), frame)


def survey(frame, label_rows):
    questions = ["Couple", "Your role", "Diary day", "1. Happy, today?", "Stressed?", "Who?"]
    imports = [f'{{"ImportId":"QID{n}"}}' for n in range(6)]
    labels = pd.DataFrame([questions, imports][:label_rows], columns=frame.columns)
    return pd.concat([labels, frame], ignore_index=True)


@pytest.mark.parametrize("label_rows", [1, 2])
@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_the_label_rows_of_qualtrics(frame, tmp_path, ending, label_rows):
    frame = frame.assign(y=frame["y"].round(), x=1, ticked=np.resize(["1,3", "2"], len(frame)))
    path, export = tmp_path / f"survey.{ending}", survey(frame, label_rows)
    if ending == "xlsx":
        export.to_excel(path, index=False)
    else:
        separator, encoding = {"csv": (",", "utf-8"), "tsv": ("\t", "utf-16")}[ending]
        export.to_csv(path, index=False, sep=separator, encoding=encoding)
    assert_same(dm.read_table(path), frame)
    assert dm.read_table(path).index[0] == 2 + label_rows
    assert "labels, not answers: row 2" in repr(couples(path))


@pytest.mark.parametrize("label_rows", [1, 2])
def test_label_rows_in_a_frame_are_refused_with_a_remedy(frame, label_rows):
    frame = frame.assign(ticked="2")
    export = survey(frame, label_rows).astype(str)
    with pytest.raises(dm.DataError, match=rf"frame.iloc\[{label_rows}:\]"):
        couples(export, missing=["Stressed?"])
    fits = [model(couples(f), "y ~ x").fit_ml() for f in (export.iloc[label_rows:], frame)]
    assert fits[0].deviance == pytest.approx(fits[1].deviance)


def test_a_first_row_without_answers_is_no_label_row(tmp_path):
    (tmp_path / "d.csv").write_text("id,a,b\np,skipped,declined\np,1,2\nq,3,4\nq,1,1\n")
    assert len(dm.read_table(tmp_path / "d.csv")) == 4


def test_write_table_of_r():
    clean = dm.read_table(FILES / "diary.csv").reset_index(drop=True)
    notes = ['we said "no more" twice', None] * 4
    assert_same(dm.read_table(FILES / "diary.txt"), clean.assign(note=notes))
    assert_same(dm.read_table(FILES / "diary_unquoted.txt")[::-1], clean)


def test_odd_columns_of_r_are_read_or_refused_only_when_used():
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        table = dm.read_table(FILES / "odd.rds")
        assert np.nansum(table["v"].to_numpy() + 1) == 11.5
    assert dm.Model("v ~ 1", table).fit_ml().summary()["estimate"].iloc[0] == pytest.approx(8.5 / 3)
    for name in ("lists", "matrix", "frame"):
        with pytest.raises(dm.DataError, match=f'"{name}" holds lists, a matrix'):
            dm.Model(f"v ~ {name}", table)
    with pytest.raises(dm.DataError, match='2 columns are named "twice"'):
        dm.Model("v ~ twice", table)

    def cells(values):
        return [None if pd.isna(cell) else str(cell) for cell in values.astype(object)]

    assert cells(table["long"]) == [str(7 * 2**32 + 1547574529), None, "-5", str(2**53 + 1)]
    assert cells(table["sex"]) == ["Female", "Male", None, "Female"]
    assert cells(table["gaps"]) == ["b", "a", None, "b"]
    assert cells(table["first"].dt.date) == ["1970-01-01", None, "1970-01-02", None]
    times = ["2024-11-03 00:30:00-04:00", "2024-07-01 21:00:00-04:00", None]
    assert cells(table["clock"])[:3] == times
    assert cells(table["local"].dt.tz_convert("America/New_York")) == cells(table["clock"])


def test_lists_in_a_feather_file_or_a_frame(frame, tmp_path):
    frame = frame.assign(tags=[[1, 2]] * len(frame))
    frame.to_feather(tmp_path / "diary.feather")
    for source in (frame, tmp_path / "diary.feather"):
        assert "120 rows" in repr(model(couples(source, missing=[-99]), "y ~ x"))
        with pytest.raises(dm.DataError, match='"tags" holds lists'):
            model(couples(source), "y ~ tags")


@pytest.mark.parametrize("kind", ["TIME8", "DTIME11", "workbook"])
def test_a_duration_keeps_its_days(tmp_path, kind):
    table = pd.DataFrame({"y": [1.0, 2, 4, 3], "awake": [25, 1.5, np.nan, 49]})
    if kind == "workbook":
        import openpyxl

        path, book = tmp_path / "diary.xlsx", openpyxl.Workbook()
        book.active.append(["y", "awake"])
        for y, hours in table.to_numpy():
            book.active.append([y, datetime.timedelta(hours=hours) if hours > 0 else None])
        book.save(path)
    else:
        path = tmp_path / "diary.sav"
        pyreadstat.write_sav(
            table.eval("awake = 3600 * awake"), path, variable_format={"awake": kind}
        )
    with pytest.raises(dm.DataError, match=r"total_seconds\(\) / 3600"):
        dm.Model("y ~ awake", path)
    hours = dm.read_table(path)["awake"].dt.total_seconds() / 3600
    np.testing.assert_allclose(hours, table["awake"])


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_ids_1_1_and_1_10_are_two(frame, tmp_path, ending):
    path = tmp_path / f"diary.{ending}"
    save = pd.DataFrame.to_csv if ending == "csv" else pd.DataFrame.to_excel
    dotted = frame.assign(dyad="1." + (frame["dyad"].rank(method="dense")).astype(int).astype(str))
    save(dotted, path, index=False)
    fits = [dm.Model("y ~ x + (1 | dyad)", source).fit_ml() for source in (path, frame)]
    assert fits[0].deviance == pytest.approx(fits[1].deviance)
    assert set(couples(path).frame["dyad"]) == set(dotted["dyad"])
    # Alone in a file, 1.10 must still not be taken for the 1.1 of another.
    save(dotted.query("dyad == '1.10'"), path, index=False)
    assert set(dm.read_table(path, ids=["dyad"])["dyad"]) == {"1.10"}
    assert set(couples(path).frame["dyad"]) == {"1.10"}


def test_measurements_with_trailing_zeros_are_numbers_and_long_ids_keep_their_digits(tmp_path):
    ids = ["9007199254740993", "9007199254740992", "", "1"]
    rows = zip(ids, ["2.50", "2.5", "3", "1.25"], ["2.50", "1.10", "3.75", "1.20"], strict=True)
    (tmp_path / "d.csv").write_text("\n".join(["id,a,b", *map(",".join, rows)]))
    table = dm.read_table(tmp_path / "d.csv")
    assert table["id"].fillna("").tolist() == ids
    assert table[["a", "b"]].to_numpy().T.tolist() == [[2.5, 2.5, 3, 1.25], [2.5, 1.1, 3.75, 1.2]]


def test_a_workbook_hands_on_dates_beside_text_as_they_are(tmp_path):
    cells = [datetime.datetime(2024, 12, 3), "13/03/2024"]
    pd.DataFrame({"day": cells, "y": [1, 2]}).to_excel(tmp_path / "d.xlsx", index=False)
    assert dm.read_table(tmp_path / "d.xlsx")["day"].tolist() == cells


@pytest.mark.parametrize("written", ["1.200,5", "1\u00a0200,5"])
def test_naming_the_decimal_mark_mends_a_workbook_and_a_frame(tmp_path, written):
    table = pd.DataFrame({"y": [1, 2, 4], "income": [1.234, written, "900"]})
    table.to_excel(tmp_path / "d.xlsx", index=False)
    for source in (table, tmp_path / "d.xlsx"):
        with pytest.raises(dm.DataError, match="decimal="):
            dm.Model("y ~ income", source)
        assert dm.read_table(source, decimal=",")["income"].tolist() == [1.234, 1200.5, 900]


def test_levels_that_look_the_same_are_one(frame):
    place = np.resize(["le café", "le cafe\u0301", "le\u00a0café", "home"], len(frame))
    fit = dm.Model("y ~ place", frame.assign(place=place)).fit_ml()
    assert sum("place" in name for name in fit.summary().index) == 1
