"""Binary fits side by side with lme4 and Bambi.

    python benchmarks/binary.py glmer distinct bambi converges

DYADMELSM_DATA names the folder of public data, and RSCRIPT the command that runs R with lme4.
`glmer` times all of twinstut, from the data frame to the estimates; `distinct` times us on the
same data with every age made unique, so that no two couples are alike. `bambi` compares the least
bulk ESS a second, with the same priors; `converges` runs fit() on all of twinstut.
"""

import sys
import time
from functools import partial

import numpy as np
from likelihood import HERE, R, side_by_side, timed

import dyadmelsm as dm

TWINS = "stutter ~ sex + center(age)"
SAMPLED_PAIRS = 2000


def twins(frame):
    data = dm.DyadData(frame, dyad="tvparnr", person="nr")
    return dm.Model(f"{TWINS} + (1 | dyad)", data, family="bernoulli")


def acitelli():
    data = dm.DyadData(dm.load_data("acitelli"), dyad="cuplid", partner="gender")
    formula = "I(simhob == 1) ~ center(other_pos)"
    return dm.APIM(formula, data, family="bernoulli", distinguishable=False)


def deviance(frame, points):
    return twins(frame).fit_ml(points).deviance


def glmer():
    frame = dm.load_data("twinstut")
    formula = "stutter ~ sex + I(age - mean(age)) + (1 | tvparnr)"
    command = [*R[:-1], HERE / "binary.R"]
    side_by_side("glmer, 50 points", partial(deviance, frame, None), command, frame, formula)
    print(f"With points=50 we take {timed(partial(deviance, frame, 50))[0]:.3f} s.")


def distinct():
    frame = dm.load_data("twinstut")
    frame["age"] += np.random.default_rng(0).random(len(frame))
    print(f"With no two couples alike we take {timed(partial(deviance, frame, None))[0]:.3f} s.")


def _ours(model):
    fit = model.fit(random_seed=1, progressbar=False)
    return fit.summary()["ess_bulk"].min()


def _theirs(model):
    import arviz

    found = model.to_bambi().fit(
        chains=4, inference_method="nutpie", random_seed=1, progressbar=False
    )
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
    _ours(models["acitelli"]), _theirs(models["acitelli"])
    for name, model in models.items():
        rates = []
        for side, run in (("dyadmelsm", _ours), ("Bambi", _theirs)):
            began = time.perf_counter()
            ess = run(model)
            seconds = time.perf_counter() - began
            rates.append(ess / seconds)
            print(f"{name:26}{side:10}{seconds:7.1f} s{ess:8.0f} ESS{rates[-1]:9.1f} a second")
        print(f"{name:26}{rates[0] / rates[1]:.1f}×", flush=True)


def converges():
    fit = twins(dm.load_data("twinstut")).fit(random_seed=1, progressbar=False)
    print(fit.summary(), fit.diagnostics, fit.sampling, sep="\n")


if __name__ == "__main__":
    for task in sys.argv[1:]:
        {"glmer": glmer, "distinct": distinct, "bambi": bambi, "converges": converges}[task]()
