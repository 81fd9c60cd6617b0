"""Files as people save them give the same data as the clean table, or say why not."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from generators import diary
from support import TESTS, couples, model

import dyadmelsm as dm
from dyadmelsm.io import readers
from dyadmelsm.io.columns import respelled
from dyadmelsm.io.readers import read_table

FILES = TESTS / "files"


@pytest.fixture
def frame():
    table = diary(0, couples=8, days=5)[["dyad", "role", "day", "y", "x"]].round(2)
    return table.assign(x=table["x"].mask(table.index == 3), rating=table.index % 7 + 1)


def assert_same(data, clean):
    ours, theirs = (x.frame.astype({"role": str}).reset_index(drop=True) for x in (data, clean))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    assert data.index.roles == clean.index.roles
    assert np.array_equal(data.index.clock, clean.index.clock)


WRITERS = {
    "csv": lambda f, p: f.to_csv(p, index=False),
    "tsv": lambda f, p: f.to_csv(p, index=False, sep="\t"),
    "xlsx": lambda f, p: f.to_excel(p, index=False),
    "sav": pyreadstat.write_sav,
    "dta": lambda f, p: f.to_stata(p, write_index=False),
    "xpt": pyreadstat.write_xport,
    "parquet": lambda f, p: f.set_index("dyad").to_parquet(p),
    "feather": lambda f, p: f.to_feather(p),
    "txt": lambda f, p: f.to_csv(p, sep=" ", quoting=csv.QUOTE_NONNUMERIC, index_label=False),
    "rds": lambda f, p: rdata.write_rds(p, f.astype({"role": "category"})),
    "RData": lambda f, p: rdata.write_rda(p, {"diary": f.astype({"role": "category"})}),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_data_and_refuses_damage(frame, tmp_path, ending):
    path = tmp_path / f"diary.{ending}"
    WRITERS[ending](frame, path)
    assert_same(couples(path), couples(frame))
    path.write_bytes(b"\x00\x01 no table")
    with pytest.raises(dm.DataError, match=path.name):
        couples(path)


def test_a_portable_spss_file(frame, tmp_path):
    pyreadstat.write_por(frame, tmp_path / "diary.por")
    # The format knows only capitals in names.
    table = read_table(tmp_path / "diary.por").rename(columns=str.lower)
    assert_same(couples(table), couples(frame))


@pytest.mark.parametrize("name", ["diary.ods", "diary.xls", "diary.rds"])
def test_files_of_libreoffice_and_r(name):
    clean = pd.read_csv(FILES / "diary.csv", parse_dates=["day"])
    data = couples(read_table(FILES / name)[clean.columns])
    assert_same(data, couples(clean))
    assert couples(FILES / name).index.day.tolist() == [0, 0, 1, 1, 0, 0, 2, 2]


def test_the_column_types_of_r_and_haven():
    table = read_table(FILES / "diary.rds")
    first = table.head(4).astype(object).where(table.notna(), None).to_dict("list")
    assert first["sleep"] == ["poor", "good", None, "fair"]
    assert table["sleep"].dtype == pd.CategoricalDtype(["poor", "fair", "good"], ordered=True)
    assert first["work"] == ["away", "home", None, "home"]
    assert list(table["work"].cat.categories) == ["home", "away"]
    assert first["hours"] == [8, 6, None, 7]
    assert first["ill"] == [1, 0, None, 0]
    assert first["note"] == ["café", None] * 2
    assert first["met"] == [pd.Timestamp("1969-12-31"), None] * 2
    assert str(first["sent"][0]) == "2024-01-31 23:30:00+01:00"
    assert np.allclose(table["z"], (np.arange(8) - 3.5) / np.sqrt(6))
    pd.testing.assert_frame_equal(read_table(FILES / "study.RData", sheet="diary"), table)
    with pytest.raises(dm.DataError, match="diary and couples"):
        read_table(FILES / "study.RData")


@pytest.mark.parametrize("rows", [3000, 300_000])
def test_a_windows_accent_in_the_last_row(tmp_path, rows):
    (tmp_path / "notes.csv").write_bytes(b"id,note\n" + b"1,nothing\n" * rows + b"2,caf\xe9\n")
    assert read_table(tmp_path / "notes.csv")["note"].iloc[-1] == "café"


def test_polars_frames(frame):
    polars = pytest.importorskip("polars")
    for source in (polars.from_pandas(frame), polars.from_pandas(frame).lazy()):
        assert_same(couples(source), couples(frame))


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_habits_gives_the_clean_data(frame, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    clean = frame.assign(role=frame["role"].map({"F": "mère", "M": "père"}))
    saved = clean.assign(
        dyad=[pick("{}", "{:03}", "{}.0").format(n) for n in clean["dyad"]],
        role=clean["role"].mask(clean.index % 9 == 0, clean["role"].str.upper() + " "),
    ).rename(columns={"dyad": pick("dyad", " Dyad ", "DYAD"), "y": pick("y", " y")})
    separator, decimal = pick((",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."))
    text = saved.sample(frac=1, random_state=seed).to_csv(
        index=False, sep=separator, decimal=decimal, na_rep=pick("", "NA", ".")
    )
    before, after = pick("", separator), pick("", 2 * separator)
    lines = [before + line + after for line in text.splitlines()]
    lines.insert(9, pick("", 5 * separator))
    lines[:0] = pick([], ["Diary study, wave 1", ""], [f"sep={separator}"])
    path = tmp_path / "diary.csv"
    path.write_bytes(pick("\n", "\r\n").join(lines).encode(pick("utf-8-sig", "cp1252", "utf-16")))
    assert_same(couples(path), couples(clean))


def test_ambiguous_text_is_refused_and_can_be_settled(tmp_path):
    path = tmp_path / "diary.csv"
    cases = {
        "dyad;y;income\n1;2,5;1.200\n1;3;900\n": '"1.200" may have a decimal point',
        "dyad,y\n1,2\n1,3,5\n": "Row 3 has more values",
        "dyad,y\n" + "1,2\n" * 600 + "1,3,5\n": "line 602",
        "dyad,y\n1,1,2\n2,1,3\n": "Row 2 ",
        '"dyad","y"\n"1",1,\n"2",3,\n': "row name or ends with a separator",
        "dyad x y\n1 2 3\n1  4\n2 1 5\n2 3 1\n": "Row 3 has fewer values",
        "1,2.5,3\n1,2,3\n": "where column names belong",
        "dyad\n1\n": "single column",
    }
    for text, message in cases.items():
        path.write_text(text)
        with pytest.raises(dm.DataError, match=message):
            dm.DyadData(path, dyad="dyad")
    path.write_text(next(iter(cases)))
    assert read_table(path, decimal=",").to_numpy().tolist() == [[1, 2.5, 1200], [1, 3, 900]]
    path.write_text('dyad,income\n1,"1,200"\n1,900\n')
    assert read_table(path)["income"].tolist() == ["1,200", "900"]
    assert read_table(path, decimal=".")["income"].tolist() == [1200, 900]


@pytest.mark.parametrize("before", [0, 600])
def test_a_point_is_judged_alike_however_late_it_comes(before, tmp_path):
    path = tmp_path / "diary.csv"

    def incomes(usual, *others, **options):
        path.write_text("\n".join(["dyad;y;income", *[usual] * before, *others, usual]))
        return read_table(path, **options)["income"].tolist()[before:]

    for usual in ("1;2,5;900", "1;2;900", "1;2,5;"):
        for late in ("2;3;1.200", "2;3;2.000"):
            with pytest.raises(dm.DataError, match=f'"{late[4:]}" may have a decimal point'):
                incomes(usual, late)
    assert incomes("1;2,5;900", "2;3;1.200", decimal=",") == [1200, 900]
    assert incomes("1;2,5;900", "2;3;1.200,5") == ["1.200,5", "900"]
    with pytest.raises(dm.DataError, match=r'"1\.200,5" in row .*decimal='):
        dm.Model("y ~ income", read_table(path))
    assert incomes("1;2;900", "2;3;1.200", "2;3;0.25") == [1.2, 0.25, 900]


def test_roles_in_a_file_are_text_in_their_commonest_spelling(tmp_path):
    path = tmp_path / "diary.csv"
    path.write_text("dyad,Role,y\n1,m,1\n1,F,2\n2,m ,3\n2,f,4\n3,f,5\n,  ,\n")
    data = dm.DyadData(path, dyad="dyad", partner="role")
    assert data.index.roles == ("f", "m")
    pd.testing.assert_series_equal(
        data.frame["role"], pd.Series(list("fmfmf"), [3, 2, 5, 4, 6], name="role")
    )


def test_a_workbook_with_a_title_and_a_codebook(frame, tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"name": ["dyad"], "means": ["couple"]}).to_excel(book, sheet_name="codes")
        frame.to_excel(book, sheet_name="diary", index=False, startrow=2, startcol=1)
        book.sheets["diary"]["A1"] = "Diary study"
    assert_same(couples(path), couples(frame))
    assert couples(path).frame.index.min() == 4
    with pytest.raises(dm.DataError, match="sheets codes and diary"):
        read_table(path)
    assert len(read_table(path, sheet="diary")) == len(frame)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_column_may_be_named_na(tmp_path, ending):
    path = tmp_path / f"affect.{ending}"
    WRITERS[ending](pd.DataFrame({"PA": [1, 2, 3], "NA": [4.5, "NA", "."]}), path)
    expected = pd.DataFrame({"PA": [1, 2, 3], "NA": [4.5, np.nan, np.nan]}, range(2, 5))
    pd.testing.assert_frame_equal(read_table(path), expected)


def test_value_labels_and_declared_codes(frame, tmp_path):
    path = tmp_path / "diary.sav"
    coded = frame.assign(
        role=frame["role"].map({"F": 2, "M": 1}),
        rating=frame["rating"].mask(frame.index == 0, 9),
        ends=frame["rating"].mask(frame.index == 0, -99),
        home=frame["dyad"] % 3,
        work=frame["dyad"] % 5,
    )
    labels = {
        "role": {1: "M", 2: "F"},
        "day": dict(enumerate(["pre", "mid", "post", "late", "last"], start=1)),
        "rating": {**dict(enumerate("abcdefg", start=1)), 9: "refused"},
        "ends": {1: "low", 7: "high", -99: "skipped"},
        "home": {0: "town", 1: "city", 2: "farm"},
        "work": dict(enumerate("vwxyz")),
    }
    about = {"missing_ranges": {"rating": [9]}, "variable_measure": {"work": "nominal"}}
    pyreadstat.write_sav(coded, path, variable_value_labels=labels, **about)
    data, clean = couples(path, missing=[-99]), couples(frame).frame
    assert data.index.roles == ("F", "M")
    for name in ("rating", "ends"):
        np.testing.assert_array_equal(data.frame[name], clean["rating"].mask(clean.index == 0))
    assert list(data.frame["home"].cat.categories) == ["town", "city", "farm"]
    assert set(data.frame["work"]) == set("vwxyz")
    assert "kept as numbers: rating and ends" in repr(data)
    told = read_table(path, labels=["rating"], codes=["home"])
    assert (set(told["rating"].dropna()), set(told["home"])) == (set("abcdefg"), {0, 1, 2})
    with pytest.raises(dm.DataError, match='"ends" holds "-99" in row 1'):
        model(couples(path), "y ~ ends")


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%Y-%m-%dT%H:%M:%S+01:00",
    ],
)
def test_dates_in_other_spellings(frame, tmp_path, spelling):
    dates = pd.Timestamp("2024-02-26 21:30") + pd.to_timedelta(frame["day"], "D")
    frame.assign(day=dates.dt.strftime(spelling)).to_csv(tmp_path / "diary.csv", index=False)
    assert np.array_equal(couples(tmp_path / "diary.csv").index.day, couples(frame).index.day - 1)


def test_dates_that_could_be_two_are_refused(frame):
    for text in ("0{}/02/2024", "24-02-0{}", "March {}"):
        with pytest.raises(dm.DataError, match="year first"):
            couples(frame.assign(day=frame["day"].map(text.format)))


def test_names_match_across_case_spaces_and_dots_unless_two_do():
    table = pd.DataFrame(columns=["Pos Affect", "Anx.", "humeur_e\u0301", "a.b", "A b", "Y"])
    renamed = respelled(table, ["pos_affect", "anx", "Humeur_é", "a_b", "y", "Y"])
    assert list(renamed) == ["pos_affect", "anx", "Humeur_é", "a.b", "A b", "Y"]


def test_too_many_rows_are_refused(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_ROWS", len(frame) - 1)
    for ending in ("csv", "sav", "parquet", "feather"):
        WRITERS[ending](frame, tmp_path / f"diary.{ending}")
    for source in (frame, *tmp_path.iterdir()):
        with pytest.raises(dm.DataError, match="more than 79 rows"):
            couples(source)


def test_readers_and_matplotlib_are_imported_when_first_needed():
    script = (
        "import sys, dyadmelsm as dm; dm.DyadData(dm.load_data(), 'couple', 'gender', day='day')"
        ".describe(); print({'matplotlib', 'pyreadstat', 'rdata', 'xarray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
