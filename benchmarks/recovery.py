"""Studies that are too long for the tests. Each takes a few minutes.

python benchmarks/recovery.py second-stage [--replicates N]
python benchmarks/recovery.py real-ratings

The second reads public data from DYADMELSM_DATA, and exits with 1 if a fit fails its checks.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from generators import with_later_outcome

# The couple's column, the outcome and a predictor.
REAL_RATINGS = {
    "kashy": ("dyad", "satisfaction", "conflict"),
    "barkalifa": ("couple", "sadness", "anxiety"),
}


def fit(frame, seed, *formulas):
    data = dm.DyadData(frame, dyad="dyad", partner="role", day="day")
    model = dm.Model(dm.Formula(*formulas), data, distinguishable=False)
    return model.fit(random_seed=seed, progressbar=False)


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


def real_ratings():
    """Default fits of real ratings, which some persons never vary."""
    rows = {}
    for name, (dyad, y, x) in REAL_RATINGS.items():
        data = dm.DyadData(dm.load_data(name), dyad=dyad, partner="role", day="day")
        formula = dm.Formula(f"{y} ~ {x} + (1 | person)", f"sigma ~ {x} + (1 | person)")
        fitted = dm.Model(formula, data).fit(random_seed=1)
        ends = fitted.ppc().table.loc[["share at floor", "share at ceiling"], "flagged"]
        rows[name] = {"converged": fitted.diagnostics.ok, "ends reproduced": not ends.any()}
    return pd.DataFrame.from_dict(rows, "index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["second-stage", "real-ratings"])
    parser.add_argument("--replicates", type=int, default=60)
    args = parser.parse_args()
    if args.study == "second-stage":
        print(second_stage(args.replicates).round(3).to_string())
    else:
        checks = real_ratings()
        print(checks.to_string())
        sys.exit(int(not checks.all(axis=None)))
