"""How often likelihood fits' tests of the residuals reject a true null, in real diaries.

python benchmarks/variance_tests.py [--nulls N]

Each null swaps the roles of a random half of the couples, and adds a predictor that is noise.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import dyadmelsm as dm

DIARIES = {"barkalifa": ("couple", "vigor"), "kashy": ("dyad", "satisfaction")}
FEW_COUPLES = 20


def true_null(frame, couple, outcome, couples, rng):
    kept = rng.permutation(frame[couple].unique())[:couples]
    frame = frame[frame[couple].isin(kept)]
    number, member = pd.factorize(frame[couple])[0], pd.factorize(frame["role"])[0]
    columns = {"dyad": number, "day": frame["day"].to_numpy(), "y": frame[outcome].to_numpy()}
    columns["role"] = np.array(["a", "b"])[member ^ rng.integers(2, size=len(kept))[number]]
    columns["z"] = rng.standard_normal(len(kept))[number]
    return dm.DyadData(pd.DataFrame(columns), dyad="dyad", partner="role", day="day")


def p_values(data):
    def fit(*others, **options):
        options = {"distinguishable": False} | options
        return dm.Model(dm.Formula("y ~ (1 | person)", *others), data, **options).fit_ml()

    fits = {"plain": fit(), "sigma": fit("sigma ~ z"), "rho": fit("rho ~ z")}
    fits["roles"] = fit(distinguishable=True)
    for errors in ("robust", "model-based"):
        own = {name: x if errors == "robust" else x.model_based() for name, x in fits.items()}
        for name in ("sigma", "rho"):
            yield errors, f"{name} ~ z", own[name].summary().loc[f"{name}~z", "p_value"]
        yield (
            errors,
            "sigma by role",
            own["roles"].hypothesis("sigma[a] = sigma[b]")["p_value"].item(),
        )
        for name in ("sigma", "rho", "roles"):
            table = dm.compare({"plain": own["plain"], name: own[name]})
            yield errors, f"compare {name}", table.loc[name, "p_value"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nulls", type=int, default=500)
    nulls, rng, rows = parser.parse_args().nulls, np.random.default_rng(1), []
    warnings.simplefilter("ignore")
    for null in range(nulls):
        name, couples = list(DIARIES)[null % 2], (FEW_COUPLES, None)[null // 2 % 2]
        data = true_null(dm.load_data(name), *DIARIES[name], couples, rng)
        rows += [(couples or "all", *row) for row in p_values(data)]
    results = pd.DataFrame(rows, columns=["couples", "errors", "test", "p"])
    rejected = results.assign(p=results["p"] < 0.05)
    print(rejected.pivot_table("p", "test", ["errors", "couples"], sort=False).round(3))
