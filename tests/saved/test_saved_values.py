"""Columns of every dtype, and the objects of a design, come back as they were."""

import datetime as dt
import io
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.data.keys import Keys
from dyadmelsm.formula.coding import Column, Latent, is_ones, ones
from dyadmelsm.output.storage import format1
from dyadmelsm.output.storage.graph import decode, encode

_SIZES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NULLABLE = [name.title().replace("Ui", "UI") for name in _SIZES]


def distinct_values():
    """Three values of each dtype: those that a formula reads as numbers or levels, and the rest."""
    numbers, words = pd.Series([1, 2, 4]), pd.Series(["a", "wörd 😀", "c\0d"])
    days = pd.Series(
        pd.to_datetime(["2024-01-01", "2024-03-31 04:00", "2025-01-01"], format="ISO8601")
    )
    usable = {
        name: numbers.astype(name)
        for name in [
            *_SIZES,
            *_NULLABLE,
            *("float32", "float64", "Float32", "Float64", "object", "category"),
            *("int32[pyarrow]", "double[pyarrow]"),
        ]
    }
    usable |= {name: (numbers > 1).astype(name) for name in ("bool", "boolean", "bool[pyarrow]")}
    texts = [
        "str",
        "string[python]",
        "string[pyarrow]",
        "object",
        "category",
        pd.ArrowDtype(pa.string()),
    ]
    usable |= {f"text {name}": words.astype(name) for name in texts}
    usable |= {
        "ordered": words.astype(pd.CategoricalDtype(words[::-1], ordered=True)),
        "cut": pd.cut(numbers, [0, 1, 3, 5]),
        "cut dates": pd.cut(days, 30).cat.remove_unused_categories(),
        "interval": pd.Series(pd.IntervalIndex.from_breaks([0.0, 1, 2, 3], "left")),
        "period": days.dt.to_period("M"),
        "period category": days.dt.to_period("W").astype("category"),
        "mixed": pd.Series([7, "7b", 2.5], dtype=object),
        "dates": days.dt.date,
        "decimal": numbers.map(Decimal),
        "sparse": numbers.astype(pd.SparseDtype(float, 1.0)),
        "seconds": days.astype("datetime64[s]"),
        "nanoseconds": days.astype("datetime64[ns]"),
        "zoned": days.dt.tz_localize("Europe/Berlin"),
        "utc": days.dt.tz_localize("UTC"),
        "offset": days.dt.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
        "duration": days - days[0],
    }
    others = {
        "float16": numbers.astype("float16"),
        "complex": numbers + 1j,
        "huge": pd.Series([10**21, -(10**30), 3], dtype=object),
        "bytes": pd.Series([b"a", b"\xff", b""]),
        "nested": pd.Series([[1, "a"], {"k": (2.5, None)}, {3}]),
        "moments": pd.Series([dt.time(9), dt.datetime(2024, 1, 1, 9), dt.timedelta(1, 2, 3)]),
        "blanks": pd.Series([pd.NA, pd.NaT, None], dtype=object),
        "sparse whole": numbers.astype("Sparse[int64]"),
        "arrow dates": days.dt.date.astype("date32[pyarrow]"),
        "arrow stamps": days.astype("timestamp[us][pyarrow]"),
        "arrow lists": pd.Series([[1], [], [2, 3]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
        "arrow levels": words.astype(pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    }
    return usable, others


@pytest.mark.parametrize("seed", range(4))
def test_fits_of_frames_with_every_dtype_come_back(seed, tmp_path):
    rng, (usable, others) = np.random.default_rng(seed), distinct_values()
    frame = diary(seed, couples=30, days=6).reset_index(drop=True)
    used = list(usable)[seed::4]
    for name, values in (usable | others).items():
        values = values.take(rng.integers(3, size=len(frame))).reset_index(drop=True)
        has_gaps = seed % 2 and name != "sparse whole" and rng.random() < 0.7
        kept = frame.index.drop(rng.integers(len(frame), size=2))
        can_be_missing = not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "iub")
        frame[name] = values[kept] if has_gaps and can_be_missing else values
    terms = " + ".join(
        f"`{name}`" if name.startswith("double") else f"C(`{name}`)" for name in used
    )
    data = couples(frame) if seed < 2 else frame
    built = model(data, f"y ~ {terms} + (1 | dyad)").fit_reml()
    whole = data.frame if seed < 2 else data

    for keep in (None, list(whole)):
        built.save(tmp_path / "fit.nc", keep)
        loaded = dm.load(tmp_path / "fit.nc")
        found = loaded.model.data.frame if seed < 2 else loaded.model.data
        assert set(found) & set(usable | others) == set(usable | others if keep else used)
        pd.testing.assert_frame_equal(found, whole[list(found)], check_exact=True)
        pd.testing.assert_frame_equal(loaded.summary(), built.summary(), check_exact=True)
        pd.testing.assert_frame_equal(loaded.predict(), built.predict(), check_exact=True)


def test_format_1_s_table_is_read_whatever_it_could_be_written_with():
    usable, others = distinct_values()
    written = 0
    for name, values in (usable | others).items():
        frame, buffer = pd.DataFrame({"y": [1.0, 2.0, 3.0], "unused": values}), io.BytesIO()
        try:
            frame.set_axis([5, 3, 4]).to_feather(buffer)
        except (pa.ArrowException, TypeError, OverflowError):
            continue
        written += 1
        found = format1.stored_frame(buffer.getvalue())
        assert found["y"].to_dict() == {5: 1, 3: 2, 4: 3}, name
        if name in usable:
            assert list(map(str, found["unused"])) == list(map(str, values)), name
    assert written > 45


def again(value):
    nodes, arrays = encode(value)
    return decode(json.loads(json.dumps(nodes, allow_nan=False)), [a.copy() for a in arrays])


def test_a_cell_of_an_unknown_class_becomes_its_text():
    token = uuid.UUID(int=5)
    assert again(pd.Series([token, 1], dtype=object)).tolist() == [str(token), 1]


def test_an_unknown_object_elsewhere_is_refused():
    with pytest.raises(TypeError, match="cannot be saved"):
        encode({"learned": uuid.UUID(int=5)})


def test_unused_levels_of_an_arrow_column_stay_behind():
    levels = pd.Series(["secret", "b"], dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())))
    assert not any(b"secret" in array.tobytes() for array in encode(levels[1:])[1])


def test_shared_objects_are_shared_again_and_equal_arrays_are_stored_once():
    values = np.arange(1000.0)
    latent = Latent("lag(y)", (), observed=values.copy())
    columns = [Column(name, None, ones(10**6), values, latents=(latent,)) for name in "ab"]
    assert sum(array.size for array in encode(columns)[1]) == 1001
    first, second = again(columns)
    assert first.latents[0] is second.latents[0]
    assert first.varying is second.varying
    assert not np.shares_memory(first.varying, first.latents[0].observed)
    assert is_ones(first.steady)
    assert len(first.steady) == 10**6


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(12).reshape(3, 4)[::-1, ::2],
        np.broadcast_to(np.arange(3.0), (2, 3)),
        np.empty((2, 0, 3)),
        np.array(2.5),
        np.array([0.0, -0.0, np.nan, np.inf]),
        np.array(["a", "bc"]),
    ],
)
def test_arrays_of_any_layout_come_back(array):
    found = again(array)
    assert (found.dtype, found.shape, found.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )


def test_a_field_that_a_file_lacks_takes_its_default():
    assert decode([["Keys", {"dyad": "couple"}]], []) == Keys("couple")
