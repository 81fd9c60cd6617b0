"""Bias and coverage of between(x), whose true effect is 0, with several prompts a day.

python benchmarks/day_predictors.py [studies by REML] [studies by fit()]
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

import dyadmelsm as dm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from day_world import DayWorld

TERMS = "within(x) + between(x) + (1 | person) + (1 | person:day)"
WORLDS = {
    "once a day": DayWorld(60, of_prompts=0),
    "days differ": DayWorld(60),
    "days do not differ": DayWorld(60, of_days=0),
}


def replicate(world: DayWorld, seed: int, sampled: bool) -> dict[str, float]:
    """For fit(), y carries over too."""
    frame = replace(world, inertia=0.3 * sampled).diary(seed)
    data = dm.DyadData(frame, dyad="dyad", partner="role", day="day", beep="beep")
    model = dm.Model(f"y ~ {'lag(y) + ' * sampled}{TERMS}", data, distinguishable=False)
    with warnings.catch_warnings(action="ignore"):
        options = {"chains": 1, "cores": 1, "random_seed": seed, "progressbar": False}
        fit = model.fit(300, 150, **options) if sampled else model.fit_reml()
    row = fit.summary().loc["between(x)"]
    return {
        "bias": row["estimate"],
        "SE": row["std_error"],
        "coverage": row["lower"] < 0 < row["upper"],
        "predicted": any("as the diary predicts" in note for note in fit._design.notes),
    }


if __name__ == "__main__":
    counts = [int(count) for count in sys.argv[1:]] or [100, 40]
    for name, world in WORLDS.items():
        for sampled, count in enumerate(counts):
            found = pd.DataFrame(replicate(world, seed, bool(sampled)) for seed in range(count))
            results = found.mean().round(3).to_dict() | {"SD": round(float(found["bias"].std()), 3)}
            print(name, "fit()" if sampled else "REML", results, flush=True)
