"""Each family and structure of `fit`: beside plain PyMC at the usual size, and alone at the others."""

from inputs import SIZES, couples, diary
from samplers import by_dyadmelsm, by_nutpie, rate

import dyadmelsm as dm

_MEAN, _SCALE = "x + partner(x) + (1 + x | person)", "sigma ~ x + (1 | person)"
_LEVEL = "x + partner(x) + (1 | person)"
STRUCTURES = {
    "Mixed model": ([f"y ~ {_MEAN}"], {}),
    "MELSM": ([f"y ~ {_MEAN}", _SCALE], {}),
    "Exchangeable": ([f"y ~ {_MEAN}", _SCALE], {"distinguishable": False}),
    "Conditional": (["y ~ x + within(partner(y)) + (1 + x | person)", _SCALE], {}),
    "`tau`, by couple": ([f"y ~ {_MEAN}", _SCALE, "tau_sigma ~ log(years)"], {}),
    "`tau`, by occasion": ([f"y ~ {_LEVEL}", _SCALE, "tau_mu ~ x"], {}),
    "Random synchrony": ([f"y ~ {_MEAN}", _SCALE, "rho ~ log(years) + (1 | dyad)"], {}),
    "`ar(1)`": ([f"y ~ ar(1) + {_MEAN}", _SCALE], {}),
    "Nested and crossed": ([f"y ~ {_MEAN} + (1 | site) + (1 | day)", _SCALE], {}),
    "One person": (["y ~ x + (1 + x | couple)", "sigma ~ x + (1 | couple)"], {}),
    "t": ([f"stray ~ {_MEAN}", _SCALE], {"family": "t"}),
    "Exact, `rho`": ([f"y ~ {_LEVEL}", _SCALE], {}),
    "Censored, `rho`": ([f"capped ~ {_LEVEL}", _SCALE], {"bounds": (None, 6), "step": 0}),
    "Rounded, `rho`": ([f"rating ~ {_LEVEL}", _SCALE], {"bounds": (1, 7), "step": 1}),
    "Ordinal": ([f"rating ~ {_LEVEL}", _SCALE], {"family": "cumulative"}),
    "Binary": ([f"event ~ {_LEVEL}"], {"family": "bernoulli"}),
    "Binary, `rho`": ([f"event ~ {_LEVEL}", "rho ~ 1"], {"family": "bernoulli"}),
    "Poisson": ([f"count ~ {_LEVEL}"], {"family": "poisson"}),
    "Negative binomial": ([f"count ~ {_LEVEL}"], {"family": "negativebinomial"}),
    "APIM, one occasion": (["y ~ x + partner(x)"], {}),
    "Binary APIM, one occasion": (["event ~ x + partner(x) + (1 | dyad)"], {"family": "bernoulli"}),
}


_DAYS = {"partner": "role", "day": "day"}
# The example, the arguments of DyadData if it has couples, the formulas and the options.
REAL = {
    "kashy: ratings at a ceiling": (
        {"dyad": "dyad", **_DAYS},
        ["satisfaction ~ conflict + (1 | person)", "sigma ~ conflict + (1 | person)"],
        {},
    ),
    "barkalifa: 65% zeros": (
        {"dyad": "couple", **_DAYS},
        ["sadness ~ anxiety + (1 | person)", "sigma ~ anxiety + (1 | person)"],
        {},
    ),
    "ifit: one person, 6 effects": (
        None,
        [
            "`PA.std` ~ PA_lag * `steps.pm` + (1 + PA_lag + NA_lag | id)",
            "sigma ~ (1 + PA_lag + NA_lag | id)",
        ],
        {},
    ),
    "posmood: `tau`": (
        None,
        ["posmood ~ alone + genderf + (1 | id)", "sigma ~ alone + (1 | id)", "tau_mu ~ alone"],
        {"bounds": False},
    ),
    "riesby: six weeks": (
        None,
        ["hamdep ~ week * endog + (1 + week | id)", "sigma ~ week + (1 | id)"],
        {"bounds": False},
    ),
    "saeb: schools": (
        None,
        [
            "math_proficiency ~ student_ses + (1 | school_id)",
            "sigma ~ student_ses + (1 | school_id)",
        ],
        {},
    ),
    "bwvi: pairs of eyes": (
        {"dyad": "id", "person": "variable"},
        ["value ~ black + (1 | dyad)"],
        {"family": "bernoulli"},
    ),
}


def model_of(name, size, seed):
    if name in REAL:
        keys, formulas, options = REAL[name]
        frame = dm.load_data(name.partition(":")[0])
        data = dm.DyadData(frame, **keys) if keys else frame
        return dm.Model(dm.Formula(*formulas), data, predictors="observed", **options)
    formulas, options = STRUCTURES[name]
    n, days = SIZES[size]
    if name.endswith("one occasion"):
        # Such a study can afford more couples than a diary.
        data = dm.DyadData(diary(3 * n, 1, seed), dyad="couple", partner="role")
    elif name == "One person":
        data = diary(n, days, seed).query("role == 'woman'")
    else:
        data = couples(diary(n, days, seed))
    return dm.Model(dm.Formula(*formulas), data, predictors="observed", **options)


def ours(name, size, seed):
    return by_dyadmelsm(model_of(name, size, seed), seed)


def plain_pymc(name, size, seed):
    from dyadmelsm.design.variables import variables

    model = model_of(name, size, seed)
    names = [each.name for each in variables(model._design).each if each.grouping is None]
    return by_nutpie(lambda: model.pymc_model, names, seed)


def _beside_pymc(runner, name, seed):
    mine = runner.ours(f"ours: {name}, usual", ours, name, "usual", seed)
    theirs = runner.peer(f"PyMC: {name}", plain_pymc, name, "usual", seed)
    return {
        "Model": name,
        "Seconds": mine["seconds"],
        "ESS/s": rate(mine),
        "PyMC: seconds": theirs["seconds"],
        "PyMC: ESS/s": rate(theirs),
        "Ratio": rate(mine) / rate(theirs),
    }


def _by_size(runner, name, seed):
    found = {size: runner.ours(f"ours: {name}, {size}", ours, name, size, seed) for size in SIZES}
    return {"Model": name} | {size.capitalize(): _cost(each) for size, each in found.items()}


def _cost(found):
    marks = "*" * (found["runs"] > 1) + "†" * (not found["ok"])
    return f"{found['seconds']:.1f} s{marks}, {found['peak']:,.0f} MB"


def _on_real_file(runner, name, seed):
    found = runner.ours(f"ours: {name}", ours, name, None, seed)
    return {"Public data": name, "Sampling": _cost(found), "Least ESS": found["ess"]}


def tables(runner, seed):
    runner.ours("ours: filling the cache", ours, "MELSM", "small", seed + 1)
    yield "Beside plain PyMC", [_beside_pymc(runner, name, seed) for name in STRUCTURES]
    yield "By size (* ran again, † not converged)", [_by_size(runner, n, seed) for n in STRUCTURES]
    yield "Real files", [_on_real_file(runner, name, seed) for name in REAL]
