"""What the user said of a column holds in each later step."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm

FRAME = diary(0, couples=12, days=6)
LEVEL = "y ~ x + (1 | person)"
ROLES = {"F": "F_{var}", "M": "M_{var}"}


def with_999(frame, name="x"):
    return frame.assign(**{name: frame[name].mask(np.arange(len(frame)) == 3, 999)})


def wide(frame):
    table = frame.pivot(index=["dyad", "day"], columns="role", values=["x", "y"])
    return table.set_axis([f"{role}_{name}" for name, role in table.columns], axis=1).reset_index()


@pytest.mark.parametrize("names", [["x"], ["F_x", "M_x"]])
def test_wide_data_take_codes_by_the_long_or_the_wide_name(names):
    def read(codes):
        missing = dict.fromkeys(names, codes)
        return dm.DyadData.from_wide(wide(with_999(FRAME)), ROLES, "dyad", "day", missing)

    assert read([999]).frame["x"].sum() == pytest.approx(FRAME["x"].sum() - FRAME["x"].iloc[3])
    assert read([]).describe(["x"]).variables.loc["x", "max"] == 999


def test_wide_data_refuse_codes_for_an_unknown_column():
    with pytest.raises(dm.DataError, match='no column "z"'):
        dm.DyadData.from_wide(wide(FRAME), ROLES, "dyad", "day", {"z": [9]})


def test_kept_values_stay_kept_on_both_sides_of_a_join():
    other = with_999(FRAME[["dyad", "role", "day"]].assign(z=FRAME["x"] ** 2), "z")
    data = couples(with_999(FRAME), missing={"x": []})
    joined = data.join(other, missing={"z": []})
    assert joined.describe(["x", "z"]).variables["max"].tolist() == [999, 999]
    with pytest.raises(dm.DataError, match='"z" holds "999"'):
        data.join(other).describe(["x", "z"])


@pytest.mark.parametrize("read", [couples, dm.read_table])
def test_a_kept_value_can_be_predicted_and_is_still_kept_after_a_load(read, tmp_path):
    frame = with_999(FRAME).assign(diagnosis=1)
    frame.attrs["interviewer"] = "private"
    data = read(frame, missing={"x": [], "diagnosis": []})
    fit = model(data, "y ~ x + (1 | dyad)").fit_reml()
    fit.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    expected = fit.predict()["estimate"].sort_index()
    for each in (fit, loaded):
        np.testing.assert_allclose(each.predict(frame)["estimate"], expected)
    np.testing.assert_allclose(
        loaded.model.update().fit_reml().summary()["estimate"], fit.summary()["estimate"]
    )
    content = (tmp_path / "fit.nc").read_bytes()
    assert [word for word in (b"diagnosis", b"interviewer", b"private") if word in content] == []


def test_a_code_in_new_rows_is_still_refused():
    with pytest.raises(dm.DataError, match='"x" holds "999"'):
        model(couples(FRAME), LEVEL).fit_reml().predict(with_999(FRAME))


def test_a_plain_files_groups_stay_as_written(tmp_path):
    ids = {n: f"{k + 1}.10" for k, n in enumerate(FRAME["dyad"].unique())}
    FRAME.assign(dyad=FRAME["dyad"].map(ids)).to_csv(tmp_path / "diary.csv", index=False)
    fit = model(tmp_path / "diary.csv", "y ~ x + (1 | dyad)").fit_reml()
    assert set(fit.effects()["level"]) == set(ids.values())


def test_a_column_of_lists_is_not_described():
    description = couples(FRAME.assign(ticked=[[1, 2]] * len(FRAME))).describe()
    assert {"x", "ticked"} & set(description.variables.index) == {"x"}


def test_an_arrow_column_gives_the_same_levels():
    levels = pd.Series(np.arange(len(FRAME)) % 3, FRAME.index, float)
    plain, arrow = (
        model(couples(FRAME.assign(x=x)), "y ~ C(x)").fit_reml().summary()
        for x in (levels, levels.astype("double[pyarrow]"))
    )
    pd.testing.assert_frame_equal(plain, arrow)
