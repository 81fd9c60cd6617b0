"""Fits that earlier versions saved give the answers that they gave then."""

import json
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from saved_models import answers

import dyadmelsm as dm


@cache
def archived():
    files = {}
    for path in sorted(Path(__file__).parent.glob("format*.tar.xz")):
        with tarfile.open(path) as archive:
            for entry in archive:
                files[f"{path.name.split('.')[0]}-{entry.name}"] = archive.extractfile(entry).read()
    return files


NAMES = [name.removesuffix(".nc") for name in archived() if name.endswith(".nc")]


def opened(name, folder):
    (folder / "fit.nc").write_bytes(archived()[f"{name}.nc"])
    return dm.load(folder / "fit.nc")


def assert_answers(fit, name):
    then, now = json.loads(archived()[f"{name}.json"]), answers(fit)
    for table, expected in then.items():
        assert now[table]["labels"] == expected["labels"], table
        np.testing.assert_allclose(
            now[table]["numbers"], expected["numbers"], rtol=1e-6, atol=1e-7, err_msg=table
        )


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_fit_gives_its_answers_again_and_after_saving_anew(name, tmp_path):
    fit = opened(name, tmp_path)
    assert_answers(fit, name)
    fit.save(tmp_path / "again.nc")
    again = dm.load(tmp_path / "again.nc")
    assert_answers(again, name)
    assert repr(again) == repr(fit)
    assert b"example.org" not in (tmp_path / "again.nc").read_bytes()
