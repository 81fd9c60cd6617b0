"""The paper's model: on a real diary, against known truth, and against Stan and PyMC."""

import importlib.util
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generators import PAPER_MODEL, diary, paper_diary
from scipy import stats
from support import (
    REFERENCE,
    assert_converged,
    assert_recovers,
    assert_same_posterior,
    couples,
    fit,
    monte_carlo_error,
    public_data,
)

import dyadmelsm as dm

MELSM_2 = (
    "pa ~ (pa_lag + pa_partner) * (relsat + pa_partner_mean) + (1 + pa_lag + pa_partner | person)",
    "sigma ~ na_partner * (relsat + na_partner_mean) + (1 + na_partner | person)",
    "rho ~ 0",
)


def real_fit(mood):
    return fit(
        couples(public_data("barkalifa"), dyad="couple"),
        f"vigor ~ (within(lag(vigor)) + within(partner({mood}))) * (center(csi_pre) + between(partner({mood})))"
        f" + (1 + within(lag(vigor)) + within(partner({mood})) | person)",
        "sigma ~ within(partner(anxiety)) * (center(csi_pre) + between(partner(anxiety)))"
        " + (1 + within(partner(anxiety)) | person)",
        "tau_sigma ~ csi_pre",
        predictors="observed",
        bounds=False,
    )


def test_the_conditional_model_on_the_real_diary_is_not_degenerate():
    fitted = real_fit("vigor")
    assert_converged(fitted)
    assert fitted.summary().query("term == 'between(partner(vigor))'")["estimate"].between(
        0.35, 0.55
    ).tolist() == [True, True]
    assert "Conditional" in repr(fitted)
    assert "Conditional" in repr(fitted.summary())


def test_the_joint_model_on_the_real_diary():
    fitted = real_fit("contentment")
    assert_converged(fitted)
    assert (fitted.summary()["kind"] == "cor").sum() == 46


def test_the_posterior_equals_stans():
    stan = pd.read_csv(REFERENCE / "stan_melsm2.csv", index_col="name")
    ours = fit(
        couples(pd.read_csv(REFERENCE / "stan_diary.csv.gz")), *MELSM_2, priors="rast-ferrer"
    ).summary()
    assert set(ours.index) == set(stan.index)
    distance = (ours["estimate"] - stan["mean"]) / np.hypot(
        monte_carlo_error(ours), stan["mcse_mean"]
    )
    # Of all these means and SDs, an honest one passes the limit once in 1,000 runs.
    limit = stats.norm.isf(0.001 / 2 / (2 * len(stan)))
    assert distance.abs().max() < limit
    assert (distance**2).mean() < 1.6
    error_of_sd = np.hypot(ours["std_error"] / np.sqrt(ours["ess_tail"]), stan["mcse_sd"])
    assert ((ours["std_error"] - stan["sd"]) / error_of_sd).abs().max() < limit


def assert_covers(table, truth):
    """95% intervals miss more than an eighth of some 90 parameters once in 500 data sets."""
    table = table.loc[truth.index]
    assert ((table["lower"] < truth) & (truth < table["upper"])).mean() > 0.87
    assert 0.7 < ((table["estimate"] - truth) / table["std_error"]).std() < 1.3


def test_intervals_cover_the_truth_at_full_size():
    frame, truth = paper_diary(1, couples=274, days=64)
    fitted = fit(couples(frame), *PAPER_MODEL)
    assert_converged(fitted)
    assert_covers(fitted.summary(), truth)


def test_the_benchmarks_diary_is_recovered():
    path = Path(os.environ.get("DYADMELSM_PEERS", "")) / "make_diary.py"
    if not path.is_file():
        pytest.skip("DYADMELSM_PEERS does not name the folder of the benchmark's peers.")
    spec = importlib.util.spec_from_file_location("make_diary", path)
    source = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(source)
    fitted = fit(couples(source.simulate()), *MELSM_2[:2], "tau_sigma ~ log_years")
    assert_converged(fitted)

    truth, effects = {"rho": 0}, []
    for prefix, coefs, slopes, mean in (
        ("", source.LOCATION, ["", "pa_lag", "pa_partner"], "pa_partner_mean"),
        ("sigma~", source.SCALE, ["", "na_partner"], "na_partner_mean"),
    ):
        for (role, i, j), value in np.ndenumerate(coefs):
            term = ":".join(filter(None, [slopes[i], ["", "relsat", mean][j]])) or "Intercept"
            truth[f"{prefix}{term}[{'FM'[role]}]"] = value
            effects += [f"{prefix}{term}[{'FM'[role]}]"] * (j == 0)
    for i, name in enumerate(effects):
        if i < 6:
            truth[f"sd({name} | person)"] = source.EFFECT_SD[i]
        else:
            truth[f"tau({name})~Intercept"] = np.log(source.EFFECT_SD[i])
            truth[f"tau({name})~log_years"] = source.EFFECT_SD_SLOPE[i]
        truth |= {
            f"cor({effects[j]}, {name} | person)": source.effect_correlation()[i, j]
            for j in range(i)
        }
    assert_covers(fitted.summary(), pd.Series(truth))


@pytest.mark.parametrize("seed", range(3))
def test_a_small_sparse_diary_converges(seed):
    frame, _ = paper_diary(seed, couples=30, days=7, missing=0.2)
    assert_converged(fit(couples(frame.query("dyad > 3 or role == 'F'")), *PAPER_MODEL))


def test_a_predictor_whose_levels_hardly_differ_comes_last_among_the_correlations():
    data = dm.DyadData(dm.load_data("diary"), dyad="couple", partner="gender", day="day")
    mean = "pa ~ lag(pa) + within(partner(stress)) + center(relsat) + (1 | person)"
    built = dm.Model(dm.Formula(mean, "sigma ~ within(partner(na)) + (1 | person)"), data)
    unit = built._design.joint.groupings[0]
    parts = [unit.effects[loading.effect].part for loading in unit.factors[0].loadings]
    assert ["stress" in part for part in parts] == [False] * 6 + [True] * 2


def test_units_and_origins_change_nothing_but_units():
    frame, _ = paper_diary(2, couples=60, days=20)
    plain = fit(couples(frame), *PAPER_MODEL).summary()
    wide = fit(couples(frame.assign(y=1000 * frame["y"])), *PAPER_MODEL)
    assert_converged(wide)
    rescaled = wide.summary()
    rescaled.loc[
        (rescaled["part"] == "mu") & (rescaled["kind"] != "cor"), ["estimate", "std_error"]
    ] /= 1000
    rescaled.loc[["sigma~Intercept[F]", "sigma~Intercept[M]"], "estimate"] -= np.log(1000)
    assert_same_posterior(plain, rescaled)

    shifted = fit(
        couples(frame.assign(x1=frame["x1"] + 50, w1=frame["w1"] + 100, c=frame["c"] + 2000)),
        *PAPER_MODEL,
    )
    assert_converged(shifted)
    # A shift changes what intercepts and moderated terms mean. The rest must stay.
    moved = plain["term"].isin(["Intercept", "x1", "x2", "x3", "w1", "w2"]) & (
        plain["kind"] == "coef"
    )
    moved |= (plain["part"] == "mu") & (plain["term"] == "Intercept") | (plain["part2"] == "mu") & (
        plain["term2"] == "Intercept"
    )
    assert_same_posterior(plain[~moved], shifted.summary()[~moved])
    draws = shifted.idata.posterior["mu_coef"].sel(partner="F")
    slope = draws.sel(term="x1") + 100 * draws.sel(term="x1:w1")
    assert (
        abs(slope.mean() - plain.loc["x1[F]", "estimate"]) < 6 * monte_carlo_error(plain)["x1[F]"]
    )


def test_pm_sample_runs_on_the_pymc_model_and_agrees():
    import arviz as az
    import pymc as pm

    fitted = fit(
        couples(diary(3, couples=25, days=8, slope=0.3, rho=0.4, scale_sd=0.3, missing=0.1)),
        "y ~ x + (1 | person)",
        "sigma ~ (1 | person)",
    )
    plain = fitted.model.pymc_model
    assert {"dyad", "partner", "person", "day", "term"} <= set(plain.coords)
    # Storing the deterministics would compile a second graph. `fit_from` computes them, and holds
    # PyMC's own equal to ours.
    free = [rv.name for rv in plain.free_RVs]
    trace = pm.sample(
        600,
        tune=500,
        model=plain,
        chains=2,
        cores=1,
        random_seed=1,
        var_names=free,
        progressbar=False,
    )
    with warnings.catch_warnings(action="ignore", category=dm.ConvergenceWarning):
        other = fitted.model.fit_from(trace)
    assert fitted.model.fit_from(fitted.idata).summary().index.equals(other.summary().index)
    assert "by nutpie" in str(other)
    for name in ("mu_coef", "sigma_coef", "rho", "sd", "cor", "person_effects"):
        ours, theirs = (each.idata.posterior[name] for each in (fitted, other))
        error = np.hypot(az.mcse(ours), az.mcse(theirs))
        assert (
            np.abs((ours.mean(["chain", "draw"]) - theirs.mean(["chain", "draw"])) / error).max()
            < 4.5
        )
    with pytest.raises(ValueError, match="log density differs"):
        fitted.model.update(priors={"rho": dm.Prior("LKJ", eta=3)}).fit_from(trace)


def test_a_random_effect_sd_that_doubles_along_a_covariate():
    frame = diary(4, couples=150, days=10, level_sd=0)
    own = np.random.default_rng(4).normal(size=(151, 2))[frame["dyad"], (frame["role"] == "M") * 1]
    frame["y"] += 0.5 * 2 ** frame["w"] * own
    fitted = fit(couples(frame), "y ~ (1 | person)", "tau_mu ~ w")
    assert_recovers(
        fitted, {"tau(Intercept[F])~w": np.log(2), "tau(Intercept[M])~Intercept": np.log(0.5)}
    )


def test_a_plain_table_with_crossed_and_nested_groupings():
    rng = np.random.default_rng(5)
    person, item = np.divmod(np.arange(200 * 30), 30)
    own = rng.multivariate_normal(np.zeros(3), [[1, 0.35, 0], [0.35, 0.25, 0], [0, 0, 0.09]], 200)[
        person
    ]
    x = rng.normal(size=len(person))
    y = (
        own[:, 0]
        + (0.4 + own[:, 1]) * x
        + rng.normal(0, 0.5, 30)[item]
        + rng.normal(0, 1.5, 40)[person // 5]
    )
    frame = pd.DataFrame(
        {
            "y": rng.normal(y, np.exp(own[:, 2])),
            "x": x,
            "id": person % 5,
            "site": person // 5,
            "item": item,
        }
    )
    fitted = fit(frame, "y ~ x + (x | site:id) + (1 | site) + (1 | item)", "sigma ~ (1 | site:id)")
    assert_converged(fitted)
    truth = {"x": 0.4, "cor(Intercept, x | site:id)": 0.7, "sd(sigma~Intercept | site:id)": 0.3}
    assert_recovers(fitted, truth | {"sd(Intercept | site)": 1.5, "sd(Intercept | item)": 0.5})


def test_stray_values_do_not_stall_the_sampler():
    frame, _ = paper_diary(6, couples=60, days=20)
    frame.loc[[10, 500, 900], "y"] = 85
    assert_converged(fit(couples(frame), *PAPER_MODEL[:2]))
