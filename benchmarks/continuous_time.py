"""The CPU time of one gradient in continuous time, beside that of the same model in whole steps.

python benchmarks/continuous_time.py
"""

import sys
import timeit
import warnings
from pathlib import Path
from time import process_time

import numpy as np

import dyadmelsm as dm
from dyadmelsm.engines.nuts.posterior import Posterior

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from real_time_world import SYSTEM, timed, world

# The outcomes, what each mean adds to its lags, and the predictors of sigma.
MODELS = {
    "One outcome": ("y", "", "1"),
    "One, with `sigma ~ x`": ("y", "", "x"),
    "Two outcomes": ("yz", "", "1"),
    "Two, with `sigma ~ x`": ("yz", "", "x"),
    "Two, with `lag(y):x`": ("yz", "+ lag(y):x", "1"),
    "Four outcomes": ("yzuv", "", "1"),
}


def microseconds(formula, data, interval):
    model = dm.Model(formula, data, interval=interval, predictors="observed")
    posterior = Posterior(model._design, model._priors)
    x = np.random.default_rng(0).normal(0, 0.05, posterior.size)
    runs = timeit.repeat(lambda: posterior.log_density(x), timer=process_time, number=10, repeat=15)
    return 1e5 * min(runs)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    frame = world(1, couples=48, days=7, prompts=8, missed=0.15, drift=SYSTEM)
    frame[["u", "v"]] = np.random.default_rng(1).normal(size=(len(frame), 2))
    data = timed(frame)
    print("| Model | Whole steps, µs | Continuous time, µs | Ratio |\n|---|---|---|---|")
    for name, (outcomes, added, scale) in MODELS.items():
        lags = " + ".join(f"lag({y}) + lag(partner({y}))" for y in outcomes)
        means = (f"{y} ~ {lags} {added} + (1 + lag({y}) | person)" for y in outcomes)
        formula = dm.Formula(*means, f"sigma ~ {scale} + (1 | person)")
        steps, continuous = (microseconds(formula, data, interval) for interval in (False, None))
        print(f"| {name} | {steps:,.0f} | {continuous:,.0f} | {continuous / steps:.1f} |")
