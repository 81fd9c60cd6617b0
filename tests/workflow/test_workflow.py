"""The sequence of models, informed priors, and the way to Bambi."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import assert_same_posterior, couples, fit, model, public_data

import dyadmelsm as dm

FRAME = diary(0, couples=40, days=25, slope=0.3, rho=0.3, scale_sd=0.3, missing=0.1)
FINAL = ("y ~ x + (1 | person)", "sigma ~ lag(x) + (1 | person)", "tau_sigma ~ c")
QUIET = {"random_seed": 1, "progressbar": False}
# Enough to rank models whose elpd differs by many standard errors.
SHORT = {"draws": 150, "tune": 150, "chains": 2, **QUIET}


def observed_sequence(frame, *formulas):
    """Its lag of x drops rows, which the earlier steps must then drop too."""
    return dm.MELSMSequence(model(couples(frame), *formulas, predictors="observed"))


def test_the_sequence_keeps_its_fits_and_refits_only_what_changed(tmp_path):
    sequence = observed_sequence(FRAME, *FINAL)
    first = sequence.fit(tmp_path, **QUIET)
    assert list(first) == ["empty", "mixed", "MELSM 1", "MELSM 2", "MELSM 3"]
    assert len({fitted._design.n_rows for fitted in first.values()}) == 1
    assert first.table["elpd_diff"].tolist()[1:] == pytest.approx(np.diff(first.table["elpd"]))
    assert first.table["deviance"].tolist() == pytest.approx(
        [-2 * f.loo("dyad").elpd for f in first.values()]
    )
    assert first["MELSM 3"].model.priors.loc["x[F]", "source"] == "earlier fit, same data"

    again = sequence.fit(tmp_path, **QUIET)
    assert again.reused == tuple(first)
    pd.testing.assert_frame_equal(again.table, first.table)
    edited = observed_sequence(FRAME, *FINAL[:2], "tau_sigma ~ w")
    assert edited.fit(tmp_path, **QUIET).reused == tuple(first)[:4]
    other_x = FRAME.assign(x=FRAME["x"].mask(FRAME.index == 200, 3))
    assert observed_sequence(other_x, *FINAL).fit(tmp_path, **QUIET).reused == ("empty",)


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
def test_the_papers_example_ranks_the_models_as_its_table_1():
    final = model(
        public_data("rast_ferrer"),
        "y ~ (pa_lag + pa_partner) * (relsat + pa_partner_mean) + (1 + pa_lag + pa_partner | person)",
        "sigma ~ na_partner * (relsat + na_partner_mean) + (1 + na_partner | person)",
        priors="rast-ferrer",
        bounds=False,
    )
    elpd = dm.MELSMSequence(final).fit(**SHORT).table["elpd"]
    assert elpd["mixed"] < elpd["MELSM 1"] < elpd["MELSM 2"]


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
def test_the_conditional_sequence_runs_on_the_real_diary():
    final = model(
        couples(public_data("barkalifa"), dyad="couple"),
        "vigor ~ within(lag(vigor)) + within(partner(vigor)) + (1 + within(partner(vigor)) | person)",
        "sigma ~ within(partner(anxiety)) + (1 | person)",
        "tau_sigma ~ csi_pre",
    )
    table = dm.MELSMSequence(final).fit(**SHORT).table
    assert table["elpd"].iloc[:3].is_monotonic_increasing
    assert "conditional" in repr(table)


def prior_sd(built, name):
    return built._spec.stated[name].distribution.args["sigma"]


def test_informed_priors_do_not_count_the_same_data_twice():
    earlier = fit(couples(FRAME), FINAL[0])
    sd = earlier.summary().loc["x[F]", "std_error"]
    relabelled = FRAME.query("day > 3").assign(dyad=lambda d: d["dyad"] + 500)
    for frame, width in ((FRAME, 10), (relabelled, 10), (diary(1), 1)):
        informed = earlier.model.update(data=couples(frame)).informed_by(earlier)
        assert prior_sd(informed, "x[F]") == pytest.approx(width * sd, rel=1e-3)
    assert prior_sd(earlier.model.informed_by(earlier, sd=0.001), "x[F]") == pytest.approx(
        10 * sd, rel=1e-3
    )
    uncentred = earlier.model.update("y ~ x + I(w + 100) + (1 | person)").informed_by(earlier)
    assert prior_sd(uncentred, "Intercept[F]") > 50


def test_update_keeps_stated_priors_and_leaves_the_original():
    priors = {"x": dm.Prior("Normal", mu=1, sigma=2), "cor": dm.Prior("LKJ", eta=5)}
    original = model(couples(FRAME), FINAL[0], priors=priors)
    printed = repr(original)
    updated = original.update("y ~ x + w + (x | person)", family="t")
    assert updated.priors.loc["x[M]", "prior"] == "Normal(mu=1, sigma=2)"
    assert set(
        updated.priors.filter(like="| person)", axis=0).filter(like="cor", axis=0)["prior"]
    ) == {"LKJ(eta=5)"}
    assert "nu" in updated.priors.index
    assert repr(original) == printed


def test_bambi_gives_the_same_posterior():
    import arviz as az

    frame = diary(4, couples=20, days=8, slope=0.3, scale_sd=0.3)
    fitted = fit(couples(frame), "y ~ x + (1 | dyad)", "rho ~ 0")
    theirs = (
        fitted.model.to_bambi().fit(chains=4, cores=1, random_seed=1, progressbar=False).posterior
    )
    pairs = {
        "x[F]": theirs["x[F]"],
        "Intercept[M]": theirs["Intercept[M]"],
        "sigma[M]": np.exp(theirs["sigma_Intercept[M]"]),
        "sd(Intercept | dyad)": theirs["1|dyad_sigma"],
    }
    table = {
        name: [x.mean().item(), x.std().item(), az.ess(x.to_numpy().reshape(4, -1)).item()]
        for name, x in pairs.items()
    }
    assert_same_posterior(
        fitted.summary().loc[list(pairs)],
        pd.DataFrame(table, ["estimate", "std_error", "ess_bulk"]).T,
    )
    with pytest.raises(dm.FormulaError, match=r"rho ~ 0\) and correlated random effects"):
        model(couples(frame), "y ~ (1 | person)").to_bambi()


@pytest.mark.parametrize(
    "options", [{}, {"family": "t"}, {"family": "bernoulli"}, {"family": "negativebinomial"}]
)
def test_bambi_builds_each_family_with_our_priors(options):
    frame = diary(5, couples=10, days=5).assign(y=lambda d: (d["y"] > 3) * 1.0)
    built = model(
        frame, "y ~ x + (x || dyad)", priors={"x": dm.Prior("Normal", mu=1, sigma=2)}, **options
    )
    theirs = built.to_bambi()
    theirs.build()
    assert "x ~ Normal(mu: 1.0, sigma: 2.0)" in str(theirs)
    assert len([rv for rv in theirs.backend.model.free_RVs if "offset" not in rv.name]) == len(
        built.priors
    )
