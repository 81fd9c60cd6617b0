"""Bias, coverage and false positives of between(x) after REML, in diaries as the world makes them.

python benchmarks/true_means.py [replicates]

x runs before day 1 and through missed days. In every other replicate both between effects are 0.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from level_world import TERMS, LevelWorld

FORMULA = "y ~ within(x) + within(partner(x)) + between(x) + between(partner(x)) + (1 | person)"
SETTINGS = [
    LevelWorld(100, 7, icc=0.2, inertia=0.0, missed=0.0),
    LevelWorld(100, 7, icc=0.3, inertia=0.5, missed=0.2),
    LevelWorld(300, 7, icc=0.2, inertia=0.3, missed=0.4),
    LevelWorld(30, 7, icc=0.1, inertia=0.3, missed=0.2),
    LevelWorld(30, 14, icc=0.4, inertia=0.3, missed=0.4),
    LevelWorld(50, 30, icc=0.1, inertia=0.5, missed=0.2),
    LevelWorld(100, 7, icc=0.6, inertia=0.3, missed=0.2),
    LevelWorld(100, 14, icc=0.3, inertia=0.3, missed=0.2, shape="skewed"),
    LevelWorld(100, 14, icc=0.3, inertia=0.3, missed=0.2, shape="0/1"),
    LevelWorld(50, 7, icc=0.2, inertia=0.3, missed=0.3, prompts=4),
]


def replicate(world: LevelWorld, seed: int) -> pd.DataFrame:
    truth = np.array([0.0, 0.0] if seed % 2 else [0.8, -0.2])
    data = dm.DyadData(world.diary(seed, truth), **world.keys)
    with warnings.catch_warnings(action="ignore"):
        fit = dm.Model(FORMULA, data, distinguishable=False).fit_reml()
    table, estimate = pd.DataFrame(fit.summary()).loc[TERMS], fit._results.estimate
    reference = estimate.reference
    own = np.diag(reference.basis @ reference.covariance @ reference.basis.T)
    added = np.diag(estimate.covariance)[reference.places] - own
    places = [list(reference.places).index(fit._design.names.index(term)) for term in TERMS]
    columns = {
        "error": table["estimate"] - truth,
        "covers": (table["lower"] < truth) & (truth < table["upper"]),
        "is_null": truth == 0,
        "jackknife": added[places] / table["std_error"] ** 2,
        "warned": any("daily noise" in remark for remark in fit.diagnostics.remarks),
    }
    return pd.DataFrame(columns)


def study(world: LevelWorld, seeds: range) -> dict[str, object]:
    found = pd.concat(replicate(world, seed) for seed in seeds)
    null, effect = found[found["is_null"]], found[~found["is_null"]]
    return {
        "design": f"{world.couples} × {world.days}"
        + (f" × {world.prompts}" if world.prompts > 1 else ""),
        "x": f"{world.shape}, {world.icc:g}, {world.inertia:g}",
        "missed": world.missed,
        "bias at 0, 0": null["error"].groupby(level=0, sort=False).mean().round(2).tolist(),
        "at .8, -.2": effect["error"].groupby(level=0, sort=False).mean().round(2).tolist(),
        "SD": null["error"].std(),
        "coverage": found["covers"].mean(),
        "rejected": 1 - null["covers"].mean(),
        "jackknife": null["jackknife"].mean(),
        "warned": found["warned"].mean(),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 160
    rows = [study(world, range(k * count, (k + 1) * count)) for k, world in enumerate(SETTINGS)]
    print(pd.DataFrame(rows).round(3).to_string(index=False))
