"""Long tables are worked through in blocks, which must change nothing."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model
from threadpoolctl import threadpool_limits

import dyadmelsm as dm
from dyadmelsm.design.matrices import parameter_matrix, reduced_fixed
from dyadmelsm.formula import transforms
from dyadmelsm.formula.scope import Value

MELSM = (
    "y ~ (lag(y) + within(partner(x))) * center(w) + (1 + lag(y) | person)",
    "sigma ~ v + (1 + x | person)",
    "tau_sigma ~ c",
)


@pytest.fixture(scope="module")
def frame():
    found = diary(4, couples=3000, days=24, missing=0.1, scale_sd=0.2)
    return found.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def file(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "diary.parquet"
    frame.to_parquet(path, index=False)
    return path


def columns(design):
    return {column.label: column for column in design.predictors["mu"].columns}


def test_transforms_agree_with_pandas(frame, file):
    formula = "y ~ lag(x) + within(partner(x)) + center(w)"
    design = model(couples(file), formula, predictors="observed")._design
    keys = ["dyad", "day", "role"]
    table = frame.set_index(keys).sort_index()
    swapped = frame.assign(role=frame["role"].map({"F": "M", "M": "F"})).set_index(keys)["x"]
    expected = pd.DataFrame(
        {
            "lag(x)": frame.assign(day=frame["day"] + 1).set_index(keys)["x"],
            "within(partner(x))": swapped - swapped.groupby(["dyad", "role"]).transform("mean"),
            "center(w)": table["w"] - table["w"].groupby(["dyad", "role"]).first().mean(),
            "y": table["y"],
        }
    )
    expected = expected.dropna().sort_index()
    np.testing.assert_array_equal(design.outcome.values, expected.pop("y"))
    for label, values in expected.items():
        np.testing.assert_allclose(columns(design)[label].values, values, atol=1e-12)


@pytest.mark.parametrize("shift", [0, 30, 1e4, 1e6])
def test_a_design_is_reduced_without_losing_digits(frame, shift):
    design = model(couples(frame.assign(x=frame["x"] + shift)), "y ~ x * w")._design
    reduced = reduced_fixed(design, "mu")
    ours = np.linalg.qr(reduced.matrix, mode="r")
    places, matrix = parameter_matrix(design, "mu")
    whole = np.linalg.qr(matrix[:, [list(places).index(p) for p in reduced.parameters]], mode="r")
    np.testing.assert_allclose(np.abs(np.diag(ours)), np.abs(np.diag(whole)), rtol=1e-9)


@pytest.mark.parametrize("unit", [1, 1e9, 1e12])
def test_collinear_terms_are_refused(frame, unit):
    data = couples(frame.assign(z=frame["x"] / 3 - frame["v"], w=unit * frame["w"]))
    with pytest.raises(dm.DataError, match='"z" in mu is collinear with "x" and "v"'):
        model(data, "y ~ x + w + v + z")


@pytest.mark.parametrize("seed", range(40))
def test_a_change_within_a_group_is_seen_across_blocks(seed, monkeypatch):
    monkeypatch.setattr(transforms, "_BLOCK", 3)
    rng = np.random.default_rng(seed)
    groups = rng.integers(-1, 6, 20)
    data = np.where(rng.random(20) < 0.2, np.nan, groups + rng.choice([0] * 15 + [-1, 1], 20))
    by_group = pd.Series(data).groupby(groups).agg(["nunique", "first"]).drop(-1, errors="ignore")
    found = transforms.steady_values(Value.of_numbers(data), groups)
    if by_group["nunique"].max() > 1:
        assert found is None
    else:
        np.testing.assert_array_equal(found[by_group.index], by_group["first"])


def test_neither_cores_nor_the_order_of_rows_change_a_digit(frame, file):
    def numbers(table):
        built = model(couples(table), *MELSM)
        observed = [column.observed for column in built._design.columns("mu")]
        return [*observed, built._priors.axes, built._priors.weights, *built._priors.bases]

    many = numbers(file)
    with threadpool_limits(1):
        one = numbers(frame.sort_index())
    for a, b in zip(many, one, strict=True):
        np.testing.assert_array_equal(a, b)


def test_the_first_fault_in_the_formula_is_reported_with_its_row(frame, file):
    row = 1 + frame["x"].argmin()
    with pytest.raises(dm.DataError, match=f"no finite value in row {row},"):
        model(couples(file), f"y ~ log(within(v) * 0 + x + {-frame['x'].min() - 1e-9}) + absent")


def test_a_later_change_to_the_users_array_does_not_reach_the_data(frame):
    y = frame["y"].to_numpy(copy=True)
    data = couples(pd.DataFrame({**frame, "y": y}, copy=False))
    y[:] = 0
    pd.testing.assert_frame_equal(data.frame, couples(frame).frame)
