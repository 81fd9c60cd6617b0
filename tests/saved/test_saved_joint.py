"""A fit with latent values comes back whole, and takes no other column along."""

import numpy as np
import pytest
from saved_models import SHORT, answers, couples, diary

import dyadmelsm as dm


@pytest.mark.filterwarnings("ignore::dyadmelsm.ConvergenceWarning")
def test_a_joint_design_is_saved_without_unused_columns(tmp_path):
    frame = diary().assign(income=12345.678)
    frame = frame.assign(x=frame["x"].mask(frame.index % 9 == 0))
    formula = "y ~ lag(y) + within(x) + between(x) + (1 | person)"
    fit = dm.Model(formula, couples(frame)()).fit(**SHORT | {"draws": 50})
    fit.save(tmp_path / "fit.nc")
    fit.save(tmp_path / "more.nc", keep=["income", "email"])
    for trace in (b"income", np.float64(12345.678).tobytes(), b"example.org"):
        assert trace not in (tmp_path / "fit.nc").read_bytes()
        assert trace in (tmp_path / "more.nc").read_bytes()
    loaded = dm.load(tmp_path / "fit.nc")
    assert "Predictors' own models" in str(loaded.model)
    np.testing.assert_equal(answers(loaded), answers(fit))
    assert loaded.loo().elpd == fit.loo().elpd
