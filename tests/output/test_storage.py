"""Saving and loading."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import h5py
import pandas as pd
import pytest
import xarray as xr
from generators import diary
from support import TESTS, couples, fit, model

import dyadmelsm as dm
from dyadmelsm.output.storage import same_model

SAVED = TESTS / "saved"


@pytest.fixture(scope="module")
def fitted():
    frame = diary(0, couples=30, days=12, slope=0.3, scale_sd=0.3, missing=0.1)
    frame = frame.assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["day"], "D"),
        role=pd.Categorical(frame["role"].map({"F": "wömen/1", "M": "men"}), ["wömen/1", "men"]),
        dyad=frame["dyad"].map("{:03}".format),
        group=pd.Categorical((frame["group"] == "a") * 5, [5, 0]),
        note=[1, "mixed", None][:2] * (len(frame) // 2) + [None] * (len(frame) % 2),
    )
    formulas = (
        "y ~ within(x) + group + lag(y) + (1 | person)",
        "sigma ~ (1 | person)",
        "tau_mu ~ scale(c)",
    )
    return fit(couples(frame), *formulas, priors={"group": dm.Prior("TruncatedNormal", lower=-1)})


def test_a_loaded_fit_is_the_saved_one_and_needs_no_pickle(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "fit.nc")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    loaded = dm.load(tmp_path / "fit.nc")
    monkeypatch.undo()
    pd.testing.assert_frame_equal(loaded.summary(), fitted.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.effects(), fitted.effects(), check_exact=True)
    new = fitted.model.data.frame.head(30).assign(dyad="new")
    pd.testing.assert_frame_equal(
        *(f.predict(new.drop_duplicates(["role", "day"]), random_seed=1) for f in (loaded, fitted))
    )
    assert loaded.idata.identical(fitted.idata)
    assert (repr(loaded), repr(loaded.model)) == (repr(fitted), repr(fitted.model))
    loaded.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


def test_a_failed_save_leaves_the_earlier_file_whole(fitted, tmp_path, monkeypatch):
    def fail_halfway(_, path, **__):
        Path(path).write_bytes(b"half")
        raise OSError("disk full")

    path = tmp_path / "fit.nc"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail_halfway)
    with pytest.raises(OSError, match="disk full"):
        fitted.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_files_that_are_not_this_fit_are_refused(fitted, tmp_path):
    path = tmp_path / "fit.nc"
    fitted.save(path)
    with h5py.File(path, "r+") as file:
        said = json.loads(file["model"].attrs["description"])
        said["formulas"][0] = said["formulas"][0].replace("within(x)", "within(v)")
        file["model"].attrs["description"] = json.dumps(said)
    with pytest.raises(dm.DataError, match="changed or damaged"):
        dm.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["dyadmelsm_format"] = 99
    with pytest.raises(dm.DataError, match="Upgrade"):
        dm.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(dm.DataError, match="not a saved fit"):
        dm.load(path)


def test_format_1_still_opens_whole():
    loaded = dm.load(SAVED / "format1.nc")
    for name, table in (
        ("summary", loaded.summary()),
        ("effects", loaded.effects()),
        ("predict", loaded.predict()),
    ):
        stored = pd.read_csv(SAVED / f"format1_{name}.csv")
        assert table[["estimate", "lower"]].to_numpy() == pytest.approx(
            stored[["estimate", "lower"]].to_numpy(), abs=1e-7
        )
    assert loaded.model.priors.loc["x[F]", "prior"] == "Laplace(mu=0, b=1)"


@pytest.mark.parametrize(("factor", "same"), [(1 + 1e-12, True), (1 + 1e-6, False)])
def test_a_model_is_the_same_though_its_priors_were_rounded_otherwise(factor, same):
    built = model(couples(diary(0, couples=6, days=5)), "y ~ x")
    design, priors = built._design, built._priors
    first, *others = priors.each
    args = {key: factor * value for key, value in first.distribution.args.items()}
    moved = replace(first, distribution=replace(first.distribution, args=args))
    assert same_model(design, priors, design, replace(priors, each=(moved, *others))) == same
