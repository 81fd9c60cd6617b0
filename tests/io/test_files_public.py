"""Real files, as their owners saved them, against their clean twins."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, couples, model, public_data

import dyadmelsm as dm
from dyadmelsm.io.readers import read_table

DOCS = TESTS.parent / "docs"


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    folder = Path(os.environ.get("DYADMELSM_DATA", "")).resolve() / "as-saved"
    if not folder.is_dir() and not os.environ.get("DYADMELSM_REQUIRE_DATA"):
        pytest.skip("The folder of DYADMELSM_DATA holds no as-saved files.")
    monkeypatch.chdir(folder)


def assert_same_fit(data, formula, twin, twin_formula):
    ours, theirs = (
        model(*pair).fit_reml().summary()[["estimate", "std_error"]].to_numpy()
        for pair in ((data, formula), (twin, twin_formula))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("file", "keys", "formula"),
    [
        ("kashy.sas7bdat", ("DYADID", "Person"), "ASATISF ~ AConflict"),
        ("kashy_workshop_original.csv", ("dyadid", "person"), "satisf_A ~ conflict_A"),
    ],
)
def test_kashy(file, keys, formula):
    data, twin = dm.DyadData(file, *keys, day="Day"), couples(public_data("kashy"))
    bracket = " + (1 | person)"
    assert_same_fit(data, formula + bracket, twin, "satisfaction ~ conflict" + bracket)


def test_kashy_from_spss_which_lacks_some_answers():
    data = dm.DyadData("kash.sav", dyad="DYADID", partner="AGENDER", day="Day")
    present = data.frame.dropna(subset="AConflict")[["DYADID", "AGENDER", "Day"]]
    twin = couples(public_data("kashy").merge(present.set_axis(["dyad", "role", "day"], axis=1)))
    assert data.index.roles == ("man", "woman")
    formula = "{} ~ {} + (1 | person)".format
    assert_same_fit(
        data, formula("ASATISF", "AConflict"), twin, formula("satisfaction", "conflict")
    )


def test_acitelli():
    data = dm.DyadData("acitelli.sas7bdat", dyad="CoupleID", partner="Gender_A")
    twin = dm.DyadData(public_data("acitelli"), dyad="cuplid", partner="gender")
    assert_same_fit(data, "Satisfaction_A ~ Tension_P", twin, "satisfaction ~ partner(tension)")


def test_barkalifa_from_two_wide_files():
    roles = {"woman": "W_{var}", "man": "M_{var}"}
    baseline = dm.DyadData.from_wide("barkalifa_satisfaction.csv", roles, dyad="ID")
    data = dm.DyadData.from_wide("barkalifa_wide.csv", roles, dyad="ID", day="DIARYDAY")
    twin = couples(public_data("barkalifa"), dyad="couple")
    formula = "{} ~ within(partner({})) + center({}) + (1 | person)".format
    ours, theirs = formula("Vig.", "Anx.", "pre_D_csi"), formula("vigor", "anxiety", "csi_pre")
    assert_same_fit(data.join(baseline), ours, twin, theirs)


def test_the_small_files_are_twins():
    wide = dm.DyadData.from_wide("small_dyad_wide.sav", persons=["{var}_S", "{var}_E"], dyad="dyad")
    long, items = dm.DyadData("small_individual.sav", "dyad", "gender"), ["self1", "self2", "self4"]
    assert wide.frame[items].to_numpy().tolist() == long.frame[items].to_numpy().tolist()


def test_what_is_known_of_kashy():
    found = couples(public_data("kashy")).describe().variables.loc["satisfaction"]
    assert (round(found["ceiling"], 2), found["never_vary"]) == (0.43, 18)


def test_the_undeclared_code_in_marital_quality_is_found():
    data = dm.DyadData.from_wide("marital_quality.csv", {"h": "H{var}{day}", "w": "W{var}{day}"})
    with pytest.raises(dm.DataError, match=r'missing=\{"QUAL": \[-9\]\}'):
        model(data, "QUAL ~ day")


def test_format_samples():
    np.testing.assert_array_equal(
        read_table("labelled-num-na.sav", codes="VAR00002").iloc[:, 0], [1, np.nan]
    )
    np.testing.assert_array_equal(
        read_table("tagged-na-double.dta")["x"], [1, 2, 3, 4, 5, *[np.nan] * 3]
    )
    assert read_table("umlauts.sav")["var1"].tolist() == [f"the {u} umlaut" for u in "äüäö"]


@pytest.mark.parametrize("page", ["data.md", "files.md"])
def test_the_manual_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    names = {}
    for block in blocks:
        exec(block, names)
        if "fit" in names:
            assert np.isfinite(names.pop("fit").summary()["estimate"]).all()
            assert len(block.splitlines()) <= 5
    assert isinstance(names["data"], dm.DyadData)


def test_frames_made_in_r():
    folder = Path("..", "made-in-r")
    long = read_table(folder / "integer64.rds")
    assert (long["couple"].min(), long["ms"].isna().sum()) == (31612345601, 1)
    for name in ("labelled_text", "list_column", "matrix_column", "posixlt"):
        assert read_table(folder / f"{name}.rds")["v"].tolist() == [1.5, 2, 3]
    assert read_table(folder / "labelled_text.rds")["z"].tolist() == ["Female", "Male", "Female"]
    assert read_table(folder / "posixlt.rds")["z"].dt.day.tolist()[:2] == [1, 2]
    local = read_table(folder / "local_times.rds")["when"].dt.tz_convert("America/New_York")
    assert set(local.dt.strftime("%H:%M")) == {"18:30", "21:00"}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_missing_values_of_r_raise_no_warning():
    table = read_table("rties_dial.rda").select_dtypes(float)
    assert np.isnan(table.to_numpy() + 1).sum() == table.isna().sum().sum() > 0
