"""Fits that earlier versions saved give the answers that they gave then."""

import json
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from saved_models import SHORT, answers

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
# Their lags began anew after each gap, and that likelihood is gone.
RETIRED = [
    f"format1-{n}" for n in ("beeps", "bounds", "latent_lags", "second_lag", "seconds_apart")
]


def opened(name, folder):
    (folder / "fit.nc").write_bytes(archived()[f"{name}.nc"])
    return dm.load(folder / "fit.nc")


def assert_answers(fit, name):
    then, now = json.loads(archived()[f"{name}.json"]), answers(fit, predicts=name not in RETIRED)
    if name in RETIRED:
        del then["predict"]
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


def test_new_rows_keep_the_prompts_that_stamps_seconds_apart_were_given(tmp_path):
    data = opened("format1-seconds_apart", tmp_path).model.data
    again = data._with_rows(data.frame.sample(frac=1, random_state=0))
    np.testing.assert_array_equal(again.index.clock, data.index.clock)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.ppc(),
        lambda fit: fit.loo(),
        lambda fit: fit.kfold(2),
        lambda fit: fit.model.simulate(),
        lambda fit: fit.model.pymc_model,
        lambda fit: fit.model.fit(),
    ],
)
def test_what_needs_a_retired_likelihood_names_the_call_that_fits_again(call, tmp_path):
    with pytest.raises(ValueError, match=r"fit\.model\.update\(\)\.fit\(\)"):
        call(opened("format1-latent_lags", tmp_path))


@pytest.mark.filterwarnings("ignore::dyadmelsm.ConvergenceWarning")
@pytest.mark.parametrize("name", RETIRED)
def test_a_retired_fit_says_how_it_was_fitted_and_can_be_fitted_again(name, tmp_path):
    fit, said = opened(name, tmp_path), "lags that began anew after each missed occasion"
    again = fit.model.update().fit(**SHORT)
    for shown in (lambda f: f, lambda f: f.summary(), lambda f: f.table()):
        assert said in " ".join(str(shown(fit)).split())
        assert said not in " ".join(str(shown(again)).split())
    fit.report(tmp_path / "report.html")
    assert said in (tmp_path / "report.html").read_text("utf-8")
    assert np.isfinite(again.predict(random_seed=1)["estimate"]).all()
