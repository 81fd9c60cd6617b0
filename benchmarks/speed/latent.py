"""Latent lags and predictors, beside the same model with observed means and complete rows,
and the tutorial's model beside PyMC."""

import re
from functools import partial

from inputs import SIZES, couples, diary
from samplers import by_dyadmelsm, by_nutpie, rate

import dyadmelsm as dm

_SCALE, _LAGS = "sigma ~ (1 | person)", "lag({0}) + lag(partner({0}))"
_DYNAMICS = [f"y ~ {_LAGS.format('y')} + (1 + lag(y) | person)", _SCALE]
_TUTORIAL = [
    "pa ~ lag(pa) + within(partner(stress)) + center(relsat) + (1 | person)",
    "sigma ~ within(partner(na)) + (1 | person)",
]
_USUAL, _PAPERS = SIZES["usual"], (274, 67)
# The formulas, the family, and the couples and days of a simulated diary.
MODELS = {
    "A partner's missed `x`": (["y ~ x + partner(x) + (1 | person)", _SCALE], "gaussian", _USUAL),
    "True means": (["y ~ within(x) + between(x) + (1 | person)", _SCALE], "gaussian", _USUAL),
    "Random inertia, cross-lags": (_DYNAMICS, "gaussian", _USUAL),
    "The same with `x`, 33,000 rows": (
        [f"{_DYNAMICS[0]} + within(x)", _SCALE],
        "gaussian",
        _PAPERS,
    ),
    "The tutorial's": (_TUTORIAL, "gaussian", None),
    "Binary lag": (["event ~ lag(event) + (1 | person)"], "bernoulli", _USUAL),
    "Count lag": (["count ~ lag(count) + (1 | person)"], "poisson", _USUAL),
}


def ours(name, latent, seed):
    formulas, family, size = MODELS[name]
    if size:
        data = couples(diary(*size, seed))
    else:
        data = dm.DyadData(dm.load_data("diary"), dyad="couple", partner="gender", day="day")
    if not latent:
        formulas = [re.sub(r"lag\((\w+|partner\(\w+\))\)", r"I(\g<0>)", text) for text in formulas]
    predictors = "latent" if latent else "observed"
    return by_dyadmelsm(dm.Model(dm.Formula(*formulas), data, family, predictors=predictors), seed)


def pymc(seed, draws):
    import pymc_tutorial

    build = partial(pymc_tutorial.build, dm.load_data("diary"))
    return by_nutpie(build, pymc_tutorial.REPORTED, seed, draws=draws)


def _beside_pymc(runner, seed):
    name = "The tutorial's"
    runs = {
        "dyadmelsm": (mine := runner.ours(f"ours: {name}, latent", ours, name, True, seed)),
        "PyMC": runner.peer(f"PyMC: {name}", pymc, seed, 2000),
    }
    for program, run in runs.items():
        yield {
            "Program": program,
            "Seconds": run["seconds"],
            "Least ESS": run["ess"],
            "ESS/s": rate(run),
            "Ours / theirs": rate(mine) / rate(run),
        }


def _row(runner, name, seed):
    latent, observed = (
        runner.ours(f"ours: {name}, {word}", ours, name, word == "latent", seed)
        for word in ("latent", "observed")
    )
    return {
        "Model": name + "*" * (latent["runs"] > 1) + "†" * (not latent["ok"]),
        "Seconds": latent["seconds"],
        "Least ESS": latent["ess"],
        "Peak MB": latent["peak"],
        "Observed: seconds": observed["seconds"],
        "Time for the same ESS": rate(observed) / rate(latent),
    }


def tables(runner, seed):
    yield "Latent values (* ran again, † not converged)", [_row(runner, x, seed) for x in MODELS]
    yield "The tutorial's model beside PyMC, tuned by hand", list(_beside_pymc(runner, seed))
