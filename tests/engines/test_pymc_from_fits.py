"""PyMC's own functions on `fit.idata`, and fits from PyMC's draws."""

import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from generators import diary
from pytensor.compile.mode import Mode
from scipy import stats
from support import couples, model, tiny_fit

import dyadmelsm as dm
from dyadmelsm._util import pytensor_notices
from dyadmelsm.engines.nuts import settings

UNCOMPILED = {"compile_kwargs": {"mode": Mode("py", None)}, "progressbar": False}
FRAME = diary(0, couples=12, days=6, slope=0.8, rho=0.4, scale_sd=0.2, missing=0.1)
FRAME = FRAME.assign(x=FRAME["x"] + 3).sort_values(["dyad", "day", "role"])

pytestmark = pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")


@pytest.fixture(scope="module")
def melsm():
    return tiny_fit(model(couples(FRAME), "y ~ x + (x | person)", "sigma ~ (1 | person)"))


@pytest.fixture(scope="module")
def latent():
    """With so many draws, its unseen values are kept at every second."""
    built = model(couples(FRAME), "y ~ within(x) + between(x) + (1 | person)", "rho ~ 0")
    return tiny_fit(built, draws=1000)


def first(idata, draws):
    return idata.isel(chain=[0], draw=slice(draws), missing_dims="ignore")


def replicates(idata, plain, **options):
    drawn = pm.sample_posterior_predictive(idata, plain, random_seed=1, **options, **UNCOMPILED)
    return drawn["posterior_predictive"]


def means_and_sds(posterior):
    """(draws, rows), from the variables of the docs alone."""
    own, role = posterior.isel(chain=0), (FRAME["role"] == "M").to_numpy(int)
    person = np.unique(2 * FRAME["dyad"] + role, return_inverse=True)[1]
    effects = own["person_effects"].to_numpy()[:, person]
    intercept, slope = np.moveaxis(own["mu_coef"].to_numpy()[..., role], 1, 0)
    mu = intercept + effects[..., 0] + (slope + effects[..., 1]) * FRAME["x"].to_numpy()
    return mu, np.exp(own["sigma_coef"].to_numpy()[:, 0, role] + effects[..., 2])


def test_the_variables_have_the_docs_names(melsm):
    plain = melsm.model.pymc_model
    assert {rv.name for rv in plain.free_RVs} == {
        *("mu_coef_centred", "sigma_coef", "rho", "sd_centred", "cor_slopes", "dyad_z")
    }
    assert plain.named_vars_to_dims["person_effects"] == ("person", "person_effect")
    assert {"dyad", "partner", "person", "day"} <= set(plain.coords)
    parents = pm.model_graph.ModelGraph(plain).make_compute_graph()
    assert parents["y"] == {"mu_coef", "sigma_coef", "rho", "person_effects"}
    assert parents["mu_coef"] == {"mu_coef_centred"}


def test_the_log_likelihood_is_the_bivariate_normal(melsm):
    idata = first(melsm.idata, 3)
    found = pm.compute_log_likelihood(idata, model=melsm.model.pymc_model, **UNCOMPILED)
    (mu, sd), rho = means_and_sds(idata.posterior), idata.posterior["rho"].to_numpy()[0, 2]
    y, by_row = FRAME["y"].to_numpy(), found["log_likelihood"]["y"].to_numpy()[0, 2]
    for at in FRAME.groupby(["dyad", "day"]).indices.values():
        cov = np.outer(sd[2, at], sd[2, at]) * np.where(np.eye(len(at)), 1, rho)
        assert by_row[at].sum() == pytest.approx(
            stats.multivariate_normal.logpdf(y[at], mu[2, at], cov)
        )


def test_replicates_are_of_the_posterior_and_follow_interventions(melsm):
    idata, plain = first(melsm.idata, 20), melsm.model.pymc_model
    mu, sd = means_and_sds(idata.posterior)
    z = (replicates(idata, plain)["y"].to_numpy()[0] - mu) / sd
    assert [z.mean(), z.std()] == pytest.approx([0, 1], abs=0.1)

    none = np.zeros(idata.posterior["person_effects"].shape[2:])
    fixed = {"mu_coef": [[50.0, 50], [0, 0]], "sigma_coef": [[-9.0, -9]], "person_effects": none}
    assert replicates(idata, pm.do(plain, fixed))["y"].to_numpy() == pytest.approx(50, abs=0.01)


def test_effects_follow_an_intervention_on_their_sds_and_correlations(melsm):
    plain, names = melsm.model.pymc_model, melsm.idata.posterior["cor_name"].to_numpy()
    cor = np.where(names == "cor(Intercept[F], x[F] | person)", 0.9, 0)
    changed = pm.do(plain, {"sd": np.full(6, 2.0), "cor": cor})
    drawn = pm.draw(changed["person_effects"], 100, random_seed=1, mode=Mode("py", None))
    expected = 4 * np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
    assert np.cov(drawn[:, ::2].reshape(-1, 3).T) == pytest.approx(expected, abs=0.7)


def test_a_loaded_fit_with_latent_levels_has_right_replicates_at_every_draw(latent, tmp_path):
    latent.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    assert loaded.idata.identical(latent.idata)
    assert not loaded.model.pymc_model.potentials
    new = replicates(first(loaded.idata, 30), loaded.model.pymc_model)["y"].to_numpy()[0]
    expected = latent.predict()["estimate"].to_numpy()
    assert np.corrcoef(new.mean(axis=0), expected)[0, 1] > 0.97
    assert np.abs(new.mean(axis=0) - expected).mean() < 0.2


def test_the_log_likelihood_of_a_latent_model_is_had_at_every_draw(monkeypatch):
    built = model(couples(FRAME), "y ~ lag(y)", "rho ~ 0")
    whole = tiny_fit(built)
    monkeypatch.setattr(settings, "_DRAWS_OF_UNSEEN", 30)
    thinned = tiny_fit(built)
    assert len(thinned._draws.joint.draws) < len(whole._draws.joint.draws) / 2
    assert thinned.idata["posterior"].equals(whole.idata["posterior"])
    few = first(thinned.idata, 2)
    pm.compute_log_likelihood(few, model=built.pymc_model, **UNCOMPILED)
    assert np.isfinite(few["log_likelihood"]["y"]).all()

    monkeypatch.setattr(settings, "_MOST_UNSEEN_NUMBERS", 100)
    large = tiny_fit(built)
    assert np.array_equal(large._draws.joint.deviations, thinned._draws.joint.deviations)
    assert large._draws.joint.between is None


def test_what_a_fit_did_not_keep_is_never_drawn_from_the_prior(latent):
    plain, draws, results = latent.model.pymc_model, latent._draws, latent._results
    too_many = replace(draws, joint=replace(draws.joint, between=None))
    large = dm.Fit(latent.model, type(results)(results.model, too_many, results.diagnostics))
    with pytest.raises(ValueError, match=r"Pass fit\.to_arviz"):
        pm.compute_log_likelihood(first(large.idata, 2), model=plain, **UNCOMPILED)
    assert np.isfinite(replicates(first(large.idata, 2), plain)["y"]).all()
    kept = first(latent.to_arviz(), 2)
    ours = kept["log_likelihood"]["y"].to_numpy()
    theirs = pm.compute_log_likelihood(kept, model=plain, extend_inferencedata=False, **UNCOMPILED)
    assert theirs["y"].to_numpy() == pytest.approx(ours, abs=1e-4)

    as_once_saved = replace(draws, joint=replace(draws.joint, of_predictors=None))
    earlier = dm.Fit(latent.model, type(results)(results.model, as_once_saved, results.diagnostics))
    tree = earlier.to_arviz()
    assert np.array_equal(first(tree, 2)["log_likelihood"]["y"], ours)
    for idata in (earlier.idata, tree):
        with pytest.raises(ValueError, match="lack the predictors' own parameters"):
            replicates(first(idata, 2), plain)


def test_the_nodes_of_several_outcomes_hold_their_whole_density():
    frame = diary(1, couples=8, days=4, slope=0.8, rho=0.4).sort_values(["dyad", "day", "role"])
    fitted = tiny_fit(model(couples(frame), "x ~ 1", "y ~ 1"))
    plain, idata = fitted.model.pymc_model, first(fitted.idata, 1)
    assert not plain.potentials
    found = pm.compute_log_likelihood(idata, model=plain, **UNCOMPILED)["log_likelihood"]
    at = dict(zip(fitted._design.names, fitted._draws.values[0, 0], strict=True))
    series = [(name, role) for name in "xy" for role in "FM"]
    cor = np.kron(np.diag([at["rho(x)"], at["rho(y)"]]), 1 - np.eye(2)) + np.eye(4)
    for name, row in fitted.summary().query("outcome != outcome2 and outcome2.notna()").iterrows():
        i, j = (series.index((row[f"outcome{n}"], row[f"partner{n}"])) for n in ("", "2"))
        cor[i, j] = cor[j, i] = at[name]
    mean, sd = ([at[f.format(*x)] for x in series] for f in ("{}~Intercept[{}]", "sigma({})[{}]"))
    answers = np.hstack([frame[name].to_numpy().reshape(-1, 2) for name in "xy"])
    expected = stats.multivariate_normal.logpdf(answers, mean, cor * np.outer(sd, sd))
    by_occasion = sum(found[f"{x}_observed"].to_numpy().reshape(-1, 2).sum(axis=1) for x in "xy")
    assert by_occasion == pytest.approx(expected)
    changed = pm.do(plain, {"x": np.zeros(len(frame))})
    assert not replicates(idata, changed)["x_observed"].any()
    with pytest.raises(ValueError, match="no likelihood once"):
        pm.compute_log_likelihood(idata, model=changed, **UNCOMPILED)


@pytest.mark.filterwarnings("ignore:y. Persons differ")
@pytest.mark.parametrize("predictors", ["latent", "observed"])
def test_outcomes_that_feed_each_other_follow_an_intervention_on_either(predictors):
    frame = diary(1, couples=8, days=4)
    formulas = ("x ~ lag(y)", "y ~ x + lag(partner(x))")
    plain = model(
        couples(frame), *formulas, distinguishable=False, predictors=predictors
    ).pymc_model
    quiet = {
        "mu_x_coef": [1.0, 0.5],
        "mu_y_coef": [2.0, 0.3, 0.2],
        "sigma_x": 1e-6,
        "sigma_y": 1e-6,
    }
    quiet = {name: np.reshape(value, plain[name].type.shape) for name, value in quiet.items()}
    given = np.random.default_rng(0).normal(size=plain["x"].type.shape).reshape(8, -1, 2)

    def drawn(name, fixed):
        node = pm.do(plain, quiet | {fixed: given.ravel()})[f"{name}_observed"]
        return pm.draw(node, random_seed=1, mode=Mode("py", None)).reshape(given.shape)[:, 1:]

    # Lags are of deviations from the series' own means. That of y has x at its average.
    expected = 2 + 0.3 * given[:, 1:] + 0.2 * (given[:, :-1, ::-1] - 1)
    assert drawn("y", fixed="x") == pytest.approx(expected, abs=1e-4)
    assert drawn("x", fixed="y") == pytest.approx(
        1 + 0.5 * (given[:, :-1] - 2 - 0.3 * frame["x"].mean()), abs=1e-4
    )


def test_an_answer_that_leaves_its_latent_value_open_cannot_be_set():
    frame = diary(1, couples=8, days=4).eval("high = y > 3")
    plain = model(couples(frame), "high ~ 1", "x ~ high", family={"high": "bernoulli"}).pymc_model
    with pytest.raises(ValueError, match="cannot set high"):
        pm.draw(pm.do(plain, {"high": np.ones(len(frame))})["x_observed"], mode=Mode("py", None))


def test_a_fit_from_draws_has_their_parameters_effects_and_latent_values(tmp_path):
    frame = FRAME.assign(rating=FRAME["y"].round().clip(2, 4))
    formulas = ("rating ~ lag(rating) + within(x) + (within(x) | person)", "tau_mu ~ w")
    built = model(couples(frame), *formulas, bounds=(2, 4), priors={"cor": dm.Prior("LKJ", eta=2)})
    fitted = tiny_fit(built, max_treedepth=5)
    built.fit_from(fitted.idata).save(tmp_path / "fit.nc")
    again = dm.load(tmp_path / "fit.nc")
    assert again._draws.values == pytest.approx(fitted._draws.values)
    assert again._draws.joint.effects == pytest.approx(fitted._draws.joint.effects)
    assert again._draws.joint.deviations == pytest.approx(fitted._draws.joint.deviations, abs=1e-5)
    assert again.diagnostics.divergences == fitted.diagnostics.divergences


def test_a_run_of_another_model_is_refused(melsm):
    built, idata = melsm.model, melsm.idata
    others = {
        "lacks sigma": built.update("y ~ x + (1 | person)"),
        "other labels along dyad": built.update(data=couples(FRAME.assign(dyad=FRAME["dyad"] + 1))),
        "answers to y": built.update(data=couples(FRAME.assign(y=FRAME["y"] + 1))),
        "does not follow": built.update(data=couples(FRAME.assign(x=FRAME["x"] + 1))),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            other.fit_from(idata)
    broken = idata.copy(deep=True)
    broken["posterior"]["rho"][0, -1] = np.nan
    with pytest.raises(ValueError, match="interrupted"):
        built.fit_from(broken)


def test_a_fit_from_an_extended_model_lists_the_new_variables(melsm, tmp_path):
    built, idata = melsm.model.update(), melsm.idata.copy(deep=True)
    with built.pymc_model as plain:
        pm.Bernoulli(
            "left",
            logit_p=pm.Normal("slope") * plain["person_effects"][:, 0],
            observed=np.arange(24) % 2,
        )
    with pytest.raises(ValueError, match="lacks slope"):
        built.fit_from(idata)
    idata["posterior"]["slope"] = 2 * idata["posterior"]["rho"]
    with pytest.raises(ValueError, match="has slope, which this one lacks"):
        melsm.model.fit_from(idata)
    idata["observed_data"]["left"] = xr.DataArray(np.ones(24))
    with pytest.raises(ValueError, match="values of left"):
        built.fit_from(idata)
    idata["observed_data"]["left"] = xr.DataArray(np.arange(24) % 2)
    built.fit_from(idata).save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    estimates = loaded.summary()["estimate"]
    assert estimates["slope"] == pytest.approx(2 * estimates["rho"])
    assert {"log_likelihood", "log_prior"} & set(loaded.to_arviz().children) == {"log_likelihood"}
    with pytest.raises(ValueError, match="added in PyMC"):
        loaded.to_arviz("dyad")


def test_pytensor_says_nothing_of_blas(melsm, monkeypatch):
    setting = vars(type(pytensor.config))["blas__ldflags"]
    monkeypatch.delattr(setting, "val", raising=False)
    pytensor_notices._look_for_blas.cache_clear()
    with warnings.catch_warnings(action="error"):
        assert melsm.model.update().pymc_model is not None
        assert isinstance(pytensor.config.blas__ldflags, str)
