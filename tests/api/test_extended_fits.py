"""A model that is extended in PyMC: its fit, its file, and the calls that must refuse it."""

import subprocess
import sys
import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from extensions import uncompiled
from generators import diary
from support import assert_converged, assert_recovers, couples, model

import dyadmelsm as dm
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.engines.pymc import added_terms

FORMULAS = ("y ~ x + (1 | person)", "sigma ~ (1 | person)", "rho ~ 0")
FRAME = diary(1, couples=40, days=10, scale_sd=0.3).assign(
    later=lambda d: 2 * d["level"] + 0.5 * d["w"]
)
# In no order, and without one member, so that only `levels` can line the persons up.
DATA = couples(FRAME.query("dyad != 2 or role == 'M'").sample(frac=1, random_state=1))
FEW = couples(FRAME.query("dyad < 6 and day < 5").assign(high=lambda d: d["y"] > 3))


def extend(built):
    with built.pymc_model as m:
        slope, level = pm.Normal("slope", 0, 5), m["person_effects"][:, 0]
        pm.Normal(
            "later", pm.Normal("mean", 0, 50) + slope * level, 0.5, observed=built.levels()["later"]
        )
        pm.Deterministic("double", 2 * slope * m["mu_coef"][1], dims="partner")
        pm.Exponential("wait", 0.25, dims="person")
    return built


@pytest.fixture(scope="module")
def fitted():
    priors = {"x": dm.Prior("Gumbel", mu=dm.Prior("Normal", mu=0.2, sigma=0.001), beta=0.01)}
    return extend(model(DATA, *FORMULAS, priors=priors)).fit(
        1000, target_accept=0.9, random_seed=1, progressbar=False
    )


@pytest.fixture
def quick_fit(monkeypatch):
    monkeypatch.setattr(added_terms, "compiled", uncompiled)

    def fit(built):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return built.fit(4, 1, 1, max_treedepth=1, random_seed=1, progressbar=False)

    return fit


def test_the_fit_follows_added_terms_and_pymcs_priors(fitted):
    assert_converged(fitted)
    assert_recovers(fitted, {"slope": 2, "x_mu": 0.2})
    table, drawn = fitted.summary(), fitted.idata.posterior
    # The data alone put these near 0, and the prior has next to no mass below 0.16.
    assert (table.loc[["x[F]", "x[M]"], "lower"] > 0.15).all()
    assert drawn["wait"].mean() == pytest.approx(4, rel=0.03)
    expected = 2 * drawn["slope"] * drawn["mu_coef"].sel(term="x")
    assert np.allclose(drawn["double"], expected)
    assert list(table.query("kind == 'added'").index) == [
        "x_mu",
        "slope",
        "mean",
        "double[F]",
        "double[M]",
    ]
    assert {"slope", "mean"} <= set(fitted.diagnostics.table.index)
    assert fitted.hypothesis("slope - 1").iloc[0, 0] == pytest.approx(drawn["slope"].mean() - 1)
    shown = str(fitted.table(which="added", labels={"slope": "Level"}))
    assert f"{table.loc['slope', 'estimate']:.2f}" in shown.partition("Level")[2].splitlines()[0]


def test_a_saved_fit_has_the_new_variables_and_needs_no_pymc(fitted, tmp_path):
    fitted.save(path := tmp_path / "fit.nc", keep=["later"])
    loaded = dm.load(path)
    pd.testing.assert_frame_equal(loaded.summary(), fitted.summary())
    assert loaded.idata.posterior["wait"].equals(fitted.idata.posterior["wait"])
    code = (
        f"import sys, dyadmelsm as dm; print(dm.load({str(path)!r}).model, 'pymc' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Gumbel(beta=0.01, mu=Normal(mu=0.2, sigma=0.001))" in printed
    assert printed.endswith("False\n")
    with pytest.raises(
        ValueError, match="lacks what was added in PyMC: slope, mean, wait and later"
    ):
        loaded.model.fit()
    with pytest.raises(ValueError, match="would leave out"):
        loaded.model.update()
    with pytest.warns(UserWarning, match="holds no code"):
        extend(loaded.model)
    assert "lacks" not in repr(loaded.model)


def test_added_variables_are_pooled(fitted, quick_fit):
    other = copy(fitted)
    moved = tuple(replace(x, draws=x.draws + 1) for x in fitted._draws.added)
    other._results = PosteriorResults(
        fitted._results.model, replace(fitted._draws, added=moved), fitted.diagnostics
    )
    with pytest.warns(UserWarning, match="nothing was imputed"):
        both, own = dm.pool([fitted, other]).summary().loc["slope"], fitted.summary().loc["slope"]
    assert both["estimate"] == pytest.approx(own["estimate"] + 0.5)
    assert both["std_error"] == pytest.approx(np.hypot(own["std_error"], 0.5), rel=0.01)
    with pytest.raises(ValueError, match="different terms were added"):
        dm.pool([fitted, quick_fit(model(DATA, *FORMULAS))])


REFUSED = {
    "update": lambda fit: fit.model.update(),
    "informed_by": lambda fit: fit.model.informed_by(fit),
    "on_rows_of": lambda fit: fit.model.on_rows_of(fit.model),
    "prior_predictive": lambda fit: fit.model.prior_predictive(),
    "simulate": lambda fit: fit.model.simulate(),
    "simulate from it": lambda fit: model(DATA, *FORMULAS).simulate(fit),
    "fit_reml": lambda fit: fit.model.fit_reml(),
    "fit_ml": lambda fit: fit.model.fit_ml(),
    "fit_gee": lambda fit: fit.model.fit_gee(),
    "the model's distinguishability": lambda fit: fit.model.distinguishability(),
    "distinguishability": lambda fit: fit.distinguishability(),
    "to_arviz by couple": lambda fit: fit.to_arviz("dyad"),
    "kfold": lambda fit: fit.kfold(),
    "loo by couple": lambda fit: fit.loo("dyad"),
    "prior_sensitivity": lambda fit: fit.prior_sensitivity(),
    "second_stage": lambda fit: fit.second_stage("later ~ mu"),
    "power": lambda fit: dm.power(fit, dyads=20, days=5),
    "MELSMSequence": lambda fit: dm.MELSMSequence(fit.model),
    "maximal_model": lambda fit: dm.maximal_model(fit.model),
    "simplify_random_effects": lambda fit: dm.simplify_random_effects(fit.model),
}


@pytest.mark.parametrize("call", REFUSED)
def test_calls_that_know_only_the_formulas_say_so(fitted, call):
    with pytest.raises(ValueError, match="added in PyMC"):
        REFUSED[call](fitted)


def test_a_replaced_outcome_refuses_what_needs_its_distribution(quick_fit):
    built = model(FEW, "high ~ x + (1 | person)", "rho ~ 0", family="bernoulli")
    built.replace_outcome(lambda mu, data: pm.Bernoulli.dist(logit_p=mu * data["w"].to_numpy()))
    assert [x.name for x in built.pymc_model.observed_RVs] == ["high"]
    fit = quick_fit(built)
    for call in (fit.loo, fit.ppc, fit.predict, fit.to_arviz):
        with pytest.raises(ValueError, match="high, which was replaced"):
            call()
    assert "was replaced in PyMC" in " ".join(repr(fit.odds_ratios()).split())


def test_deterministics_alone_change_no_draw_and_refuse_nothing(quick_fit):
    built = model(FEW, *FORMULAS)
    plain = quick_fit(built)
    with built.pymc_model as m:
        pm.Deterministic("variance", m["sd"][0] ** 2)
    fit = quick_fit(built)
    assert np.array_equal(fit.idata.posterior["sd"], plain.idata.posterior["sd"])
    assert np.allclose(fit.idata.posterior["variance"], plain.idata.posterior["sd"][..., 0] ** 2)
    assert built.update().formula.texts == built.formula.texts


EDITS = {
    "answered changed": lambda m: pm.set_data({"answered": ~m["answered"].get_value()}),
    "y changed": lambda m: m.observed_RVs.clear(),
    "dyad_z changed": lambda m: m.set_initval(m["dyad_z"], np.ones((5, 4))),
    "sd.* changed": lambda m: m["sd"].owner.inputs.__setitem__(-1, 2 * m["sd"].owner.inputs[-1]),
    "k, which is discrete": lambda m: pm.Poisson("k", 1),
    "has x.F. already": lambda m: pm.Normal("x[F]"),
    "not in this pymc_model": lambda m: pm.Potential("p", pm.Normal.dist() * m["sd"]),
    "of p is not finite": lambda m: pm.Potential("p", np.nan * m["sd"]),
}


@pytest.mark.parametrize("message", EDITS)
def test_an_edit_that_cannot_be_followed_is_refused(message):
    built = model(FEW, *FORMULAS)
    with built.pymc_model as m:
        EDITS[message](m)
    with pytest.raises(dm.FormulaError, match=message):
        built.fit()


def test_another_model_cannot_take_its_place():
    with pytest.raises(AttributeError, match="cannot be set"):
        model(FEW, *FORMULAS).pymc_model = pm.Model()


@pytest.mark.parametrize(
    ("formula", "function", "message"),
    [
        ("y ~ x", lambda mu, sigma: pm.Normal.dist(mu, sigma), 'add "rho ~ 0"'),
        ("y ~ x", lambda mean: None, "but not mean"),
        ("y ~ x", lambda mu, sigma: pm.Normal("named", mu, sigma), "has no name"),
        ("y ~ lag(y)", lambda mu: None, "cannot be replaced row by row"),
    ],
)
def test_a_wrong_replacement_is_refused(formula, function, message):
    with pytest.raises(dm.FormulaError, match=message):
        model(FEW, f"{formula} + (1 | person)").replace_outcome(function)
