"""Coverage and bias of every parameter of two moods in couples, with a fifth of the days missed.

python benchmarks/system_coverage.py [--studies N]

The diaries come from make_system.py, in the folder that DYADMELSM_PEERS names.
"""

import argparse
import os
import runpy
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.engines.nuts.retries import short_run

WORLD = runpy.run_path(str(Path(os.environ["DYADMELSM_PEERS"], "make_system.py")))
LAGS = "lag(pa) + lag(partner(pa)) + lag(na) + lag(partner(na))"
FORMULA = dm.Formula(
    f"pa ~ {LAGS} + (1 + lag(pa) | person)",
    f"na ~ {LAGS} + (1 + lag(na) | person)",
    "sigma ~ (1 | person)",
)
EFFECTS = ("level", "inertia", "log SD")


def truth(row):
    """The kind of a parameter, and its value."""
    series, correlations = WORLD["SERIES"].index, WORLD["RESIDUAL_COR"]
    if row.part == "rho":
        return "rho", correlations[series((row.outcome, "F")), series((row.outcome, "M"))]
    own, effect = series((row.outcome, row.partner)), effect_of(row.part, row.term)
    if row.kind == "cor":
        value = correlations[own, series((row.outcome2, row.partner2))]
        if row.group == "residual":
            return "residual correlations", value
        if effect != effect_of(row.part2, row.term2):
            return "other correlations (0)", 0.0
        return f"correlations of {effect}s", value
    if row.kind == "sd":
        return f"SD of {effect}s", WORLD["EFFECT_SD"][EFFECTS.index(effect)]
    if row.term == "Intercept":
        return f"mean {effect}", WORLD["LEVEL" if effect == "level" else "LOG_SD"][own]
    whose = {"F": "M", "M": "F"}[row.partner] if "partner" in row.term else row.partner
    source = series((row.term.rstrip(")")[-2:], whose))
    return "inertia" if source == own else "cross-lags", WORLD["LAGS"][own, source]


def effect_of(part, term):
    return "log SD" if part == "sigma" else "level" if term == "Intercept" else "inertia"


def study(seed):
    data = dm.DyadData(WORLD["simulate"](seed=seed), dyad="dyad", partner="role", day="day")
    model = dm.Model(FORMULA, data)
    run = short_run(model._design, model._priors, np.random.default_rng(seed), 1, 500, 20)
    kinds, values = zip(*map(truth, model._design.table().itertuples()), strict=True)
    lower, upper = run.interval(0.95)
    bias = (run.draws.mean(axis=0) - values) / run.draws.std(axis=0)
    return pd.DataFrame({"coverage": (lower <= values) & (values <= upper), "bias": bias}, kinds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=50)
    results = pd.concat(map(study, range(parser.parse_args().studies))).groupby(level=0)
    print(results.mean().round(2).assign(intervals=results.size()).to_string())
