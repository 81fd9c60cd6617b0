"""Unbalanced simulated designs against R's stored answers, which reference/lmm_grid.R made."""

import json

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, couples, model

ANSWERS = json.loads((REFERENCE / "lmm_grid.json").read_text())
GROUPS, DIARY = (pd.read_csv(REFERENCE / f"lmm_{name}.csv") for name in ("groups", "couples"))
AS_IN_NLME = {
    "intercepts": (["y ~ x + (1 | person)"], True),
    "slopes": (["y ~ x + (1 + x | person)"], True),
    "exchangeable": (["y ~ x + (1 | person)"], False),
    "sigma": (["y ~ x + (1 | person)", "sigma ~ x"], True),
    "ar": (["y ~ x + ar(1) + (1 | dyad) + (1 | person)", "rho ~ 0"], False),
    "no_effects": (["y ~ x"], True),
}


@pytest.fixture(scope="module", params=ANSWERS["lme4"], ids=lambda r: f"{r['set']}: {r['formula']}")
def pair(request):
    r = request.param
    return model(GROUPS[GROUPS["set"] == r["set"]], r["formula"]).fit_reml(), r


def test_estimates_equal_lme4(pair):
    fit, r = pair
    table = fit.summary()
    assert fit.diagnostics.ok
    assert bool(fit.diagnostics.singular) == r["singular"]
    assert fit.deviance == pytest.approx(r["deviance"], abs=1e-6)
    assert list(table.query("kind == 'coef'")["estimate"]) == pytest.approx(
        r["coefficients"], abs=1e-5
    )
    assert sorted(table.query("kind != 'coef'")["estimate"]) == pytest.approx(
        r["sd_and_cor"], abs=1e-5
    )
    assert list(fit.predict()["estimate"][:10]) == pytest.approx(r["fitted"], abs=1e-5)
    if "blups" in r:
        effects = fit.effects().query("group == 'g'")
        assert list(effects["deviation"]) == pytest.approx(r["blups"], abs=1e-5)
        assert list(effects["conditional_sd"]) == pytest.approx(r["conditional_sd"], abs=1e-5)


@pytest.mark.parametrize("ddf", ["kenward-roger", "satterthwaite"])
def test_t_and_f_equal_lmertest_and_pbkrtest(pair, ddf):
    fit, r = pair[0], pair[1][ddf]
    fixed, anova = fit.summary(ddf=ddf).query("kind == 'coef'"), fit.anova(ddf=ddf)
    for column in ("std_error", "df"):
        assert list(fixed[column]) == pytest.approx(r[column], rel=1e-4)
    assert list(fixed["p_value"]) == pytest.approx(r["p_value"], abs=1e-5)
    assert list(anova.index) == r["terms"]
    assert list(anova["statistic"]) == pytest.approx(r["f"], rel=1e-4)
    assert list(anova["df"]) == pytest.approx(r["f_df"], rel=1e-4)


def test_ml_and_its_profile_equal_lme4(pair):
    fit, r = pair[0].model.fit_ml(), pair[1]
    expected = [r["ml_deviance"], r["ml_aic"], r["ml_bic"]]
    assert [fit.deviance, fit.aic, fit.bic] == pytest.approx(expected, abs=1e-6)
    assert list(fit.summary()["df"].dropna()) == pytest.approx(r["ml_df"], rel=1e-4)
    if "profile" in r:
        ends = fit.profile()
        for end in ("lower", "upper"):
            assert sorted(ends[end]) == pytest.approx(r["profile"][end], abs=1e-3)


@pytest.mark.parametrize(
    "r", ANSWERS["nlme"], ids=lambda r: f"{r['set']} {r['method']} {r['model']}"
)
def test_dyadic_models_equal_nlme(r):
    formulas, roles = AS_IN_NLME[r["model"]]
    built = model(couples(DIARY[DIARY["set"] == r["set"]]), *formulas, distinguishable=roles)
    fit = built.fit_reml() if r["method"] == "REML" else built.fit_ml()
    table = fit.summary(ddf="satterthwaite")
    fixed = table.query("kind == 'coef' and part == 'mu'").sort_values("term", kind="stable")
    # Under ML, gls inflates its standard errors as REML would; lme does not.
    n = (DIARY["set"] == r["set"]).sum()
    inflated = (r["method"], r["model"]) == ("ML", "no_effects")
    errors = fixed["std_error"] * np.sqrt(n / (n - len(fixed) * inflated))
    assert fit.deviance == pytest.approx(r["deviance"], abs=1e-5)
    assert list(fixed["estimate"]) == pytest.approx(r["coefficients"], abs=1e-4)
    assert list(errors) == pytest.approx(r["std_error"], rel=1e-3)
    name = "ar(1)" if r["model"] == "ar" else "rho"
    assert table.loc[name, "estimate"] == pytest.approx(r["correlation"], abs=1e-4)
