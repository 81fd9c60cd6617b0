"""Two outcomes of individuals, against Mplus 8.8 (Hamaker, 2022) and Blimp (McNeish & Hamaker, 2020).

Those print medians and log variances, and do not start a series in its stationary distribution. So
coefficients agree within half a posterior SD, and variances within one, apart from Monte Carlo error.
"""

import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import model

import dyadmelsm as dm

# Mplus's name of each random effect, and ours.
EFFECTS = {
    "CL": "CL~Intercept",
    "TE": "TE~Intercept",
    "PHICL": "CL~lag(CL)",
    "BETACL": "CL~within(TE)",
    "PHITE": "TE~lag(TE)",
    "BETATE": "TE~lag(CL)",
    "LOGVCL": "sigma(CL)~Intercept",
    "LOGVTE": "sigma(TE)~Intercept",
}
SLOPES = {"CL": "lag(CL) + within(TE)", "TE": "lag(TE) + lag(CL)"}
MODELS = {
    "1": ["{y} ~ {x} + (1 | person)"],
    "2": ["{y} ~ {x} + (1 + {x} | person)"],
    "3": ["{y} ~ {x} + (1 + {x} | person)", "sigma({y}) ~ (1 | person)"],
    "5_rescov": ["{y} ~ ({x}) * N + (1 + {x} | person)", "sigma({y}) ~ N + (1 | person)"],
    "6": ["{y} ~ ({x}) * N + (1 + {x} || person)", "sigma({y}) ~ N + (1 || person)"],
}
CORRELATED = {"1": 2, "2": 6, "3": 8, "5_rescov": 8}
ROUNDING = 0.0005


def public_table(name):
    path = Path(os.environ.get("DYADMELSM_DATA", "")) / "dynamic" / f"{name}.csv"
    if not (path.is_file() or os.environ.get("DYADMELSM_REQUIRE_DATA")):
        pytest.skip(f"The folder in DYADMELSM_DATA has no dynamic/{name}.csv.")
    return pd.read_csv(path)


def quick_fit(frame, formulas, priors=None):
    built = model(dm.DyadData(frame, person="person", day="time"), *formulas, priors=priors)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dm.ConvergenceWarning)
        fitted = built.fit(250, 150, chains=1, random_seed=1, progressbar=False)
    assert fitted.summary()["ess_bulk"].median() > 40
    return fitted


def flat_covariances(effects):
    """Mplus's prior for p correlated effects: uniform correlations, and a density of SD ** p."""
    rising = dm.Prior("Gamma", alpha=len(effects) + 1, beta=0.01)
    return {"cor": dm.Prior("LKJ", eta=1)} | {f"sd({name} | person)": rising for name in effects}


@cache
def hamaker(name):
    frame = public_table("hamaker")
    frame["N"] -= frame.groupby("person")["N"].first().mean()
    formulas = [each.format(y=y, x=x) for y, x in SLOPES.items() for each in MODELS[name]]
    correlated = list(EFFECTS.values())[: CORRELATED.get(name, 0)]
    return quick_fit(frame, formulas, flat_covariances(correlated) if correlated else None)


def draws_of(fitted):
    return pd.DataFrame(fitted._results.draws.values, columns=fitted._design.names)


def distance(ours, error, theirs, sd):
    """In the reference's posterior SDs, beyond its rounding and three Monte Carlo errors."""
    return (abs(ours - theirs) - ROUNDING - 3 * error) / (sd + ROUNDING)


def reference(name, scale):
    table = public_table("hamaker_mplus").query("model == @name and scale == @scale")
    return table[~(table["block"] + table["name"]).str.contains("RS")]


def slope_name(row):
    outcome = row.block.split()[-2]
    return f"{outcome}~" + (f"lag({row.name[:2]})" if "&" in row.name else f"within({row.name})")


def by_n(effect):
    return (
        EFFECTS[effect].replace("Intercept", "N")
        if "Intercept" in EFFECTS[effect]
        else f"{EFFECTS[effect]}:N"
    )


def correlation_name(draws, row):
    first, second = EFFECTS[row.block.split()[0]], EFFECTS[row.name]
    names = (f"cor({first}, {second} | person)", f"cor({second}, {first} | person)")
    return next(name for name in names if name in draws)


def as_in_mplus(draws, row):
    """The parameter that the row rests on, and draws of the row's quantity."""

    def scaled(effect, name):
        return draws[name] * (2 if effect.startswith("LOGV") else 1)

    def sd(effect):
        return scaled(effect, f"sd({EFFECTS[effect]} | person)")

    first = row.block.split()[0]
    if row.level == "within":
        name = slope_name(row) if row.block.endswith("ON") else f"sigma({row.name})"
        return name, draws[name] ** (1 if row.block.endswith("ON") else 2)
    if row.block.endswith("ON"):
        return by_n(first), scaled(first, by_n(first))
    if row.block.endswith("WITH"):
        name = correlation_name(draws, row)
        return name, draws[name] * sd(first) * sd(row.name)
    if row.block.endswith("Variances"):
        return f"sd({EFFECTS[row.name]} | person)", sd(row.name) ** 2
    return EFFECTS[row.name], scaled(row.name, EFFECTS[row.name])


@pytest.mark.parametrize("name", MODELS)
def test_hamakers_parameters(name):
    fitted = hamaker(name)
    draws, ess = draws_of(fitted), fitted.summary()["ess_bulk"]
    rows, widths = list(reference(name, "raw").itertuples()), []
    assert len(rows) == len(draws.columns)
    for row in rows:
        parameter, ours = as_in_mplus(draws, row)
        error = 1.25 * ours.std() / np.sqrt(ess[parameter])
        allowed = 1 if row.block.endswith(("Variances", "WITH")) else 0.5
        assert distance(ours.median(), error, row.median, row.sd) < allowed, row
        widths.append(ours.std() / row.sd)
    assert np.median(widths) == pytest.approx(1, abs=0.15)


def with_whole_variance(correlation):
    """Mplus's output standardises with half of N's variance, as the next test shows."""
    return correlation * np.sqrt(2 / (1 + correlation**2))


@pytest.mark.parametrize("name", ["5_rescov", "6"])
def test_the_references_standardised_slopes_take_half_the_variance_of_n(name):
    raw, scaled = (
        reference(name, x).set_index(["block", "name"])["median"] for x in ("raw", "stdyx")
    )
    variance = public_table("hamaker").groupby("person")["N"].first().var()
    for level in ("CL", "TE"):
        slope, r = raw[f"{level} ON", "N"], scaled[f"{level} ON", "N"]
        implied = r**2 / (1 - r**2) * raw["Residual Variances", level] / slope**2
        assert implied == pytest.approx(variance / 2, rel=0.03)


@pytest.mark.parametrize("name", MODELS)
def test_hamakers_standardised_values(name):
    fitted = hamaker(name)
    table, r2, draws = fitted.summary(standardised=True), fitted.r2()["estimate"], draws_of(fitted)
    checked = 0
    for row in reference(name, "stdyx").itertuples():
        theirs, sd, allowed = row.median, row.sd, 0.5
        if row.block.endswith("WITH"):
            parameter, allowed = correlation_name(draws, row), 1
            ours = draws[parameter].median()
        elif row.level == "within" and row.block.endswith("ON"):
            parameter = slope_name(row)
            ours = table.loc[parameter, "standardised"]
        elif row.level == "within":
            parameter, allowed = f"{row.name}~lag({row.name})", 1
            ours = 1 - r2[row.name, "r2(within)"]
        elif row.block.endswith("ON"):
            parameter = by_n(row.block.split()[0])
            ours, theirs = table.loc[parameter, "standardised"], with_whole_variance(theirs)
            sd = (with_whole_variance(row.upper) - with_whole_variance(row.lower)) / 3.92
        elif row.block == "Residual Variances" and row.name in SLOPES:
            parameter, allowed = by_n(row.name), 1
            ours = r2[row.name, "r2(between)"]
            theirs, low, high = (
                with_whole_variance(np.sqrt(1 - np.array([theirs, row.upper, row.lower]))) ** 2
            )
            sd = (high - low) / 3.92
        else:
            continue
        checked += 1
        error = 1.25 * sd / np.sqrt(table.loc[parameter, "ess_bulk"])
        assert distance(ours, error, theirs, sd) < allowed, row
    assert checked >= 7


def test_hamakers_later_outcome():
    """Mplus fits both stages at once. Here the later outcome is a second stage."""
    words = {"N": "N"} | {
        "CL": "mu(CL)",
        "TE": "mu(TE)",
        "PHICL": "mu(CL, lag(CL))",
        "BETACL": "mu(CL, within(TE))",
        "PHITE": "mu(TE, lag(TE))",
        "BETATE": "mu(TE, lag(CL))",
        "LOGVCL": "sigma(CL)",
        "LOGVTE": "sigma(TE)",
    }
    fitted, formula = hamaker("6"), f"RS ~ {' + '.join(words.values())}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dm.ConvergenceWarning)
        later = fitted.second_stage(formula, progressbar=False).summary(standardised=True)
    rows = public_table("hamaker_mplus").query("model == '6' and block == 'RS ON'")
    assert len(rows) == 2 * len(words)
    ess = fitted.summary()["ess_bulk"].median()  # the first stage has the fewer draws
    on_n, widths = reference("6", "stdyx").query("name == 'N'").set_index("block")["median"], []
    for row in rows.itertuples():
        own, unit = later.loc[words[row.name]], 0.5 if "LOGV" in row.name else 1
        if row.scale == "stdyx":
            # The reference's SDs hold half of N's variance.
            wider = np.sqrt(1 + on_n.get(f"{row.name} ON", 1) ** 2)
            unit = own["standardised"] / own["estimate"] / wider
        ours, sd = own[["estimate", "std_error"]] * unit
        assert distance(ours, sd / np.sqrt(ess), row.median, row.sd) < 0.5, row
        widths.append(sd / row.sd)
    assert np.median(widths) == pytest.approx(1, abs=0.25)
    assert max(widths) < 2
    assert later.loc["residual SD", "estimate"] ** 2 == pytest.approx(0.66, abs=0.107)


def test_mcneishs_two_outcomes_on_both_lags():
    lags = "lag(urge) + lag(dep)"
    formulas = [f"{y} ~ {lags} + (1 + {lags} | person)" for y in ("urge", "dep")]
    table = quick_fit(public_table("mcneish"), [*formulas, "sigma ~ (1 | person)"]).summary()
    blimp = {
        "urge~lag(urge)": (0.171, 0.021),
        "dep~lag(dep)": (0.007, 0.018),
        "urge~lag(dep)": (0.037, 0.023),
        "dep~lag(urge)": (-0.019, 0.011),
        "cor(urge, dep | residual)": (0.536, 0.012),
    }
    for name, (median, sd) in blimp.items():
        estimate, ours, ess = table.loc[name, ["estimate", "std_error", "ess_bulk"]]
        assert distance(estimate, ours / np.sqrt(ess), median, sd) < 0.5, name
        assert ours == pytest.approx(sd, rel=0.3)
