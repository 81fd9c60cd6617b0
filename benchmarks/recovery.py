"""Bias and coverage over repeated simulated diaries. Each study takes a few minutes.

python benchmarks/recovery.py lags|second-stage [--replicates N]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from generators import diary, with_later_outcome


def fit(frame, seed, *formulas):
    data = dm.DyadData(frame, dyad="dyad", partner="role", day="day")
    model = dm.Model(dm.Formula(*formulas), data, distinguishable=False)
    return model.fit(random_seed=seed, progressbar=False)


def lags(replicates):
    """Inertia .30 and cross-lag .10, with rho .3, in 200 couples; short diaries more often."""
    forms = {
        "latent": ["lag(y)", "lag(partner(y))"],
        "observed": ["within(lag(y))", "within(lag(partner(y)))"],
    }
    rows = []
    for days in (7, 14, 30):
        for missing in (0, 0.2):
            for seed in range(replicates * {7: 5, 14: 2, 30: 1}[days]):
                frame = diary(
                    [seed, days], 200, days, inertia=0.3, cross_lag=0.1, rho=0.3, missing=missing
                )
                for form, terms in forms.items():
                    table = fit(frame, seed, f"y ~ {' + '.join(terms)} + (1 | person)").summary()
                    rows.append((form, days, missing, *table.loc[terms, "estimate"]))
    found = pd.DataFrame(rows, columns=["form", "days", "missing", "inertia", "cross-lag"])
    return found.groupby(["form", "days", "missing"]).agg(["mean", "sem"])


def second_stage(replicates):
    """A later outcome that falls by 1 for each unit of log SD, in 150 couples and 14 days."""
    rows = []
    for seed in range(replicates):
        frame = with_later_outcome(seed, 150)
        fitted = fit(frame, seed, "y ~ (1 | person)", "sigma ~ (1 | person)")
        persons = frame.groupby(["dyad", "role"], as_index=False).agg(
            later=("later", "first"), mean=("y", "mean"), sd=("y", "std")
        )
        observed = dm.Model(
            "later ~ mean + log(sd)", dm.DyadData(persons, "dyad", "role"), distinguishable=False
        )
        results = {
            "second_stage": fitted.second_stage("later ~ mu + sigma").loc["sigma"],
            "observed SDs": observed.fit_reml().summary().loc["log(sd)"],
        }
        rows += [
            (name, row["estimate"], row["lower"] < -1 < row["upper"])
            for name, row in results.items()
        ]
    found = pd.DataFrame(rows, columns=["method", "estimate", "covered"]).astype(
        {"covered": np.float64}
    )
    return found.groupby("method").agg(["mean", "sem"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["lags", "second-stage"])
    parser.add_argument("--replicates", type=int)
    args = parser.parse_args()
    study, usual = (lags, 8) if args.study == "lags" else (second_stage, 60)
    print(study(args.replicates or usual).round(3).to_string())
