"""Coverage and bias of every reported parameter, in diaries simulated from the world.

python benchmarks/coverage.py results.csv [--first N] [--studies N]

Each study draws its own design. Results are added to the file, so a run can be continued.
"""

import argparse
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.engines.nuts.retries import short_run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from world import World

CHAINS, DRAWS, LEAST_ESS = 2, 300, 60
FACTORS = ["length", "inertia", "cross_lag", "missed", "missed_by", "x", "icc_of_x"]


def world_of(seed):
    rng = np.random.default_rng([seed, 1])

    def one_of(*options):
        return options[rng.integers(len(options))]

    days, prompts = one_of((7, 1), (14, 1), (30, 1), (4, 5))
    inertia, missed = one_of(0.0, 0.3, 0.5, 0.7), one_of(0.0, 0.2, 0.4, 0.4)
    return World(
        couples=96 if days == 7 else 64,
        days=days,
        prompts=prompts,
        inertia=inertia,
        cross_lag=one_of(0.0, 0.1, 0.25),
        missed=missed,
        missed_by=one_of("chance", "role", "yesterday", "partner") if missed else "chance",
        x=one_of("normal", "skewed", "binary"),
        icc_of_x=one_of(0.1, 0.3, 0.6),
        between=one_of(0.0, 0.5),
        level_cor=one_of(0.0, 0.4),
        scale_sd=one_of(0.0, 0.3),
        inertia_sd=one_of(0.0, 0.15) if inertia <= 0.3 else 0.0,
    )


def study(seed):
    world, start = world_of(seed), time.process_time()
    frame = world.diary(seed)
    data = dm.DyadData(frame, **world.keys)
    model = dm.Model(dm.Formula(*world.formulas), data, distinguishable=bool(seed % 2))
    run = short_run(
        model._design, model._priors, np.random.default_rng(seed), CHAINS, DRAWS, LEAST_ESS
    )
    truth, (lower, upper) = world.truth(model._design.names, frame), run.interval(0.95)
    return pd.DataFrame(
        {
            "seed": seed,
            **asdict(world),
            "parameter": truth.index.str.replace(r"\[\w+\]", "", regex=True),
            "error": run.draws.mean(axis=0) - truth.to_numpy(),
            "posterior_sd": run.draws.std(axis=0),
            "covered": (lower <= truth.to_numpy()) & (truth.to_numpy() <= upper),
            "ess": run.ess,
            "divergences": run.divergences,
            "seconds": time.process_time() - start,
        }
    )


def summarised(results, by):
    """Bias is the mean error, in units of each study's posterior SD."""
    groups = results.assign(z=results["error"] / results["posterior_sd"]).groupby(by)
    return groups.agg(studies=("seed", "nunique"), coverage=("covered", "mean"), bias=("z", "mean"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--studies", type=int, default=300)
    args = parser.parse_args()
    for seed in range(args.first, args.first + args.studies):
        study(seed).to_csv(args.file, mode="a", header=not args.file.exists(), index=False)
    results = pd.read_csv(args.file)
    results["length"] = results["days"].astype(str) + " x " + results["prompts"].astype(str)
    print(summarised(results, "parameter").round(2).to_string())
    for factor in FACTORS:
        print(summarised(results, factor).round(3).to_string())
