"""MELSM 2 with a regression on persons' effects added in PyMC, beside nutpie on that very model."""

import sys

import numpy as np
import pandas as pd
from paper_model import MODELS, PEERS, ours, simulated
from samplers import by_dyadmelsm, by_nutpie, rate

import dyadmelsm as dm

_REPORTED = ["mu_coef", "sigma_coef", "sd", "cor", "later_mean", "later_slopes", "later_sd"]


def extended(file, seed):
    """A later outcome follows each person's mean and SD, and is regressed on all five effects."""
    import pymc as pm

    diary = pd.read_csv(file)
    own = diary.groupby(["dyad", "role"])["pa"]
    noise = np.random.default_rng(seed).normal(0, 0.5, own.ngroups)[own.ngroup()]
    diary["later"] = own.transform("mean") - np.log(own.transform("std")) + noise
    data = dm.DyadData(diary, dyad="dyad", partner="role", day="day")
    model = dm.Model(dm.Formula(*MODELS["MELSM 2"]), data, priors="rast-ferrer", bounds=False)
    with model.pymc_model as m:
        slopes = pm.Normal("later_slopes", 0, 2, dims="person_effect")
        mean = pm.Normal("later_mean", 0, 10) + m["person_effects"] @ slopes
        pm.Normal("later", mean, pm.HalfNormal("later_sd"), observed=model.levels()["later"])
    return model


def ours_extended(file, seed):
    return by_dyadmelsm(extended(file, seed), seed)


def pymc(file, seed):
    return by_nutpie(lambda: extended(file, seed).pymc_model, _REPORTED, seed)


def tables(runner, seed):
    if not (PEERS / "make_diary.py").exists():
        print("extensions: not run, as DYADMELSM_PEERS is not set", file=sys.stderr)
        return
    file = simulated(runner, seed)
    found = {
        "`fit()`": (mine := runner.ours("ours: extended", ours_extended, file, seed)),
        "`fit()`, without the regression": runner.ours("ours: plain", ours, file, "MELSM 2", seed),
        "nutpie on `pymc_model`": (peer := runner.peer("PyMC: extended", pymc, file, seed)),
    }
    rows = [
        {
            "Program": name,
            "Seconds before sampling": result["to_sampling"],
            "Seconds": result["seconds"],
            "Least ESS": result["ess"],
            "ESS/s": rate(result),
            "Ours / theirs": rate(mine) / rate(peer) if result is peer else "",
        }
        for name, result in found.items()
    ]
    yield "MELSM 2 with an added regression, at full size", rows
