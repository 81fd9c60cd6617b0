"""Binary fits side by side with lme4 and Bambi.

    python benchmarks/binary.py glmer bambi converges

DYADMELSM_DATA names the folder of public data, and RSCRIPT the command that runs R with lme4.
`glmer` times all of twinstut, from the data frame to the estimates, and us again with every age
made unique, so that no two couples are alike. `bambi` compares the least
bulk ESS a second, with the same priors; `converges` runs fit() on all of twinstut.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from likelihood import HERE, ONE_THREAD, R

import dyadmelsm as dm

TWINS = "stutter ~ sex + center(age)"
SAMPLED_PAIRS = 1000


def twins(frame):
    data = dm.DyadData(frame, dyad="tvparnr", person="nr")
    return dm.Model(f"{TWINS} + (1 | dyad)", data, family="bernoulli")


def acitelli():
    data = dm.DyadData(dm.load_data("acitelli"), dyad="cuplid", partner="gender")
    formula = "I(simhob == 1) ~ center(other_pos)"
    return dm.APIM(formula, data, family="bernoulli", distinguishable=False)


def deviance(frame, points):
    return twins(frame).fit_ml(points).deviance


def timed(run, times=1):
    """The median seconds on the clock and of the processor, and the result."""
    seconds = []
    for _ in range(times):
        began = np.array([time.perf_counter(), time.process_time()])
        value = run()
        seconds.append(np.array([time.perf_counter(), time.process_time()]) - began)
    return np.median(seconds, axis=0), value


def show(label, numbers, unit="s"):
    print(f"{label:64}{numbers[0]:9.2f} {unit} clock{numbers[1]:9.2f} {unit} processor", flush=True)


def glmer():
    frame = dm.load_data("twinstut")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "data.csv", index=False)
        formula = "stutter ~ sex + I(age - mean(age)) + (1 | tvparnr)"
        command = [*R[:-1], HERE / "binary.R", path, formula]
        printed = subprocess.run(command, stdout=subprocess.PIPE, env=ONE_THREAD, check=True)
    *theirs, check = map(float, printed.stdout.split()[-3:])
    show(f"glmer, 50 points, deviance {check:.4f}", theirs)
    unique = frame.assign(age=frame["age"] + np.random.default_rng(0).random(len(frame)))
    cases = {"fit_ml()": (frame, None), "50 points": (frame, 50), "no two alike": (unique, None)}
    for label, arguments in cases.items():
        ours, value = timed(partial(deviance, *arguments), times=3)
        show(f"{label}, deviance {value:.4f}", ours)
        show("  ratio", theirs / ours, "×")


def _ours(model):
    fit = model.fit(random_seed=1, progressbar=False)
    return fit.summary()["ess_bulk"].min()


def _theirs(model):
    """The formula that a user of Bambi would write, with our columns and priors."""
    import arviz
    from bambi import Model, Prior

    design, each = model._design, (prior.distribution for prior in model._priors.each)
    *coefficients, sd = (Prior(prior.name, **dict(prior.args)) for prior in each)
    columns = {f"x{j}": c.values for j, c in enumerate(design.predictors["mu"].columns) if j}
    priors = dict(zip(["Intercept", *columns], coefficients, strict=True))
    priors["1|dyad"] = Prior("Normal", mu=0, sigma=sd)
    frame = pd.DataFrame({"y": design.y, "dyad": design.index.dyad, **columns})
    built = Model(f"y ~ {' + '.join(columns)} + (1|dyad)", frame, "bernoulli", priors)
    found = built.fit(chains=4, inference_method="nutpie", random_seed=1, progressbar=False)
    population = [name for name, draws in found["posterior"].items() if draws.ndim == 2]
    return min(float(each) for each in arviz.ess(found, var_names=population).data_vars.values())


def bambi():
    frame = dm.load_data("twinstut")
    pairs = np.random.default_rng(0).choice(frame["tvparnr"].unique(), SAMPLED_PAIRS, replace=False)
    models = {
        "acitelli": acitelli(),
        f"twinstut, {SAMPLED_PAIRS:,} couples": twins(frame[frame["tvparnr"].isin(pairs)]),
    }
    # A first run on each side loads the libraries and fills the compilers' caches.
    _theirs(models["acitelli"]), _ours(models["acitelli"])
    for name, model in models.items():
        rates = []
        for side, run in (("dyadmelsm", _ours), ("Bambi", _theirs)):
            seconds, ess = timed(partial(run, model))
            rates.append(ess / seconds)
            show(f"{name}: {side}, least ESS {ess:.0f}", seconds)
        show("  ratio of ESS a second", rates[0] / rates[1], "×")


def converges():
    fit = twins(dm.load_data("twinstut")).fit(random_seed=1, progressbar=False)
    print(fit.summary(), fit.diagnostics, fit.sampling, sep="\n")


if __name__ == "__main__":
    for task in sys.argv[1:]:
        {"glmer": glmer, "bambi": bambi, "converges": converges}[task]()
