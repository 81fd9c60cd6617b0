"""Studies that are too long for the tests. Each takes a few minutes.

python benchmarks/recovery.py second-stage [--replicates N]
python benchmarks/recovery.py real-diaries

The second reads public data from DYADMELSM_DATA, and exits with 1 if a fit fails its checks.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from generators import correlated, with_later_outcome

# Each formula's true slope on the log SD. Partners' log SDs correlate at .3.
LATER = {
    "later ~ mu + sigma": -1,
    "change ~ sigma + baseline": -1,
    "crossed ~ sigma": 0.6,
    "apart ~ sigma": 3,
}
LAGS = "lag(vigor) + lag(partner(vigor))"
# Some persons never vary their satisfaction or sadness.
REAL_DIARIES = {
    "satisfaction": (
        "kashy",
        "dyad",
        ["satisfaction ~ conflict + (1 | person)", "sigma ~ conflict + (1 | person)"],
    ),
    "sadness": (
        "barkalifa",
        "couple",
        ["sadness ~ anxiety + (1 | person)", "sigma ~ anxiety + (1 | person)"],
    ),
    "vigor": (
        "barkalifa",
        "couple",
        [f"vigor ~ {LAGS} + (1 + {LAGS} | person)", "sigma ~ (1 | person)", "rho ~ (1 | dyad)"],
    ),
}


def fit(frame, seed, *formulas):
    data = dm.DyadData(frame, dyad="dyad", partner="role", day="day")
    model = dm.Model(dm.Formula(*formulas), data, distinguishable=False)
    return model.fit(random_seed=seed, progressbar=False)


def later_outcomes(seed):
    """Adds an outcome that follows only the partner's log SD, and a binary one of the couple."""
    frame, rng = with_later_outcome(seed, 100), np.random.default_rng([seed, 2])
    persons = frame.groupby(["dyad", "role"])[["log_sd"]].first()
    log_sd = persons.pop("log_sd").to_numpy().reshape(-1, 2) + 0.5
    persons["crossed"] = (2 * log_sd[:, ::-1] + 0.5 * correlated(rng, 0.6, 100)).ravel()
    persons["apart"] = np.repeat(3 * log_sd.mean(axis=1) + rng.standard_normal(100) > 0.5, 2)
    return frame.join(persons, on=["dyad", "role"])


def second_stage(replicates):
    """Slopes on the log SD, whose own SD is 0.25, in 100 couples and 14 days."""
    rows = []
    for seed in range(replicates):
        frame = later_outcomes(seed)
        fitted = fit(frame, seed, "y ~ (1 | person)", "sigma ~ (1 | person)")
        persons = frame.groupby(["dyad", "role"], as_index=False).agg(
            later=("later", "first"), mean=("y", "mean"), sd=("y", "std")
        )
        observed = dm.Model(
            "later ~ mean + log(sd)", dm.DyadData(persons, "dyad", "role"), distinguishable=False
        )
        results = {"observed SDs": (observed.fit_reml().summary().loc["log(sd)"], -1)}
        for formula, truth in LATER.items():
            results[formula] = fitted.second_stage(formula, progressbar=False).loc["sigma"], truth
        rows += [
            (name, truth, row["estimate"], row["std_error"], row["lower"] < truth < row["upper"])
            for name, (row, truth) in results.items()
        ]
    found = pd.DataFrame(rows, columns=["method", "truth", "estimate", "std_error", "covered"])
    return found.groupby(["method", "truth"]).agg(
        mean=("estimate", "mean"),
        sd=("estimate", "std"),
        std_error=("std_error", "mean"),
        covered=("covered", "sum"),
    )


def real_diaries():
    """Whether each default fit converges, and a censored one reproduces the shares at the ends."""
    passed = {}
    for outcome, (name, dyad, formulas) in REAL_DIARIES.items():
        data = dm.DyadData(dm.load_data(name), dyad=dyad, partner="role", day="day")
        fitted = dm.Model(dm.Formula(*formulas), data).fit(random_seed=1)
        passed[outcome, "converged"] = fitted.diagnostics.ok
        if fitted._design.family.is_coarse:
            ends = fitted.ppc().table.loc[["share at floor", "share at ceiling"], "flagged"]
            passed[outcome, "ends reproduced"] = not ends.any()
    return pd.Series(passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["second-stage", "real-diaries"])
    parser.add_argument("--replicates", type=int, default=60)
    args = parser.parse_args()
    if args.study == "second-stage":
        print(second_stage(args.replicates).round(3).to_string())
    else:
        checks = real_diaries()
        print(checks.to_string())
        sys.exit(int(not checks.all()))
