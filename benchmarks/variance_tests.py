"""How often likelihood fits' tests of the residuals reject a true null, in real diaries.

python benchmarks/variance_tests.py [--nulls N] [--couples N] [--rare]

Each null swaps the roles of a random half of the couples, and adds a predictor that is noise.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import dyadmelsm as dm

DIARIES = {"barkalifa": ("couple", "vigor"), "kashy": ("dyad", "satisfaction")}
DAYS = 14
RARE_SHARE = 0.2


def first_days(name):
    frame, (couple, outcome) = dm.load_data(name), DIARIES[name]
    frame = frame[frame["day"] < frame.groupby(couple)["day"].transform("min") + DAYS]
    return frame.assign(dyad=frame[couple], y=frame[outcome])[["dyad", "role", "day", "y"]].dropna()


def true_null(frame, couples, rare, rng):
    kept = rng.permutation(frame["dyad"].unique())[:couples]
    frame = frame[frame["dyad"].isin(kept)]
    number, member = pd.factorize(frame["dyad"])[0], pd.factorize(frame["role"])[0]
    role = np.array(["a", "b"])[member ^ rng.integers(2, size=len(kept))[number]]
    z = rng.standard_normal(len(kept))
    z = 1.0 * (z < np.quantile(z, RARE_SHARE)) if rare else z
    return dm.DyadData(frame.assign(role=role, z=z[number]), dyad="dyad", partner="role", day="day")


def p_values(data):
    def fit(*others, distinguishable=False):
        formula = dm.Formula("y ~ (1 | person)", *others)
        return dm.Model(formula, data, distinguishable=distinguishable).fit_ml()

    fits = {"plain": fit(), "sigma": fit("sigma ~ z"), "rho": fit("rho ~ z")}
    fits["roles"] = fit(distinguishable=True)
    if not all(each.diagnostics.ok for each in fits.values()):
        return
    for errors in ("robust", "model-based"):
        own = {name: x if errors == "robust" else x.model_based() for name, x in fits.items()}
        for name in ("sigma", "rho"):
            yield errors, f"summary {name}", own[name].summary().loc[f"{name}~z", "p_value"]
        by_role = own["roles"].hypothesis("sigma[a] = sigma[b]")
        yield errors, "hypothesis sigma by role", by_role["p_value"].item()
        for name in ("sigma", "rho", "roles"):
            table = dm.compare({"plain": own["plain"], name: own[name]})
            yield errors, f"compare {name}", table.loc[name, "p_value"]
    for block, p_value in fits["roles"].distinguishability()["p_value"].items():
        yield "robust", f"distinguishability {block}", p_value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nulls", type=int, default=500, help="for each diary")
    parser.add_argument("--couples", type=int, help="how many to draw; by default all")
    parser.add_argument("--rare", action="store_true", help="z is 1 in a fifth of couples, else 0")
    asked, rng, rows = parser.parse_args(), np.random.default_rng(1), []
    warnings.simplefilter("ignore")
    for name in DIARIES:
        frame = first_days(name)
        for _ in range(asked.nulls):
            data = true_null(frame, asked.couples, asked.rare, rng)
            rows += [(name, *row) for row in p_values(data)]
    results = pd.DataFrame(rows, columns=["diary", "errors", "test", "p"])
    rejected = results.assign(p=results["p"] < 0.05)
    print(rejected.pivot_table("p", "test", ["errors", "diary"], sort=False).round(3).to_string())
    print("Nulls with a p value:", results.groupby(["diary", "errors", "test"])["p"].count().min())
