"""How often 95% intervals hold the truth, over data sets simulated from McMahon et al.'s Table 3.

python benchmarks/hcv_coverage.py [data sets] [--profile]

The variance's profile intervals take about a second for each data set, and so are on request.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.data.datasets.simulated_hcv import COEFFICIENTS, FORMULA, VARIANCE, simulated_hcv

TRUTH = np.array(list(COEFFICIENTS.values()))


def intervals(seed, profile):
    data = dm.DyadData(simulated_hcv(seed), dyad="couple", partner="gender")
    fit = dm.Model(FORMULA, data, family="bernoulli", distinguishable=False).fit_ml()
    ends = ["estimate", "lower", "upper"]
    table = pd.DataFrame(fit.summary()[ends])
    variances = {"variance, Wald on the log SD": table.iloc[-1].to_numpy() ** 2}
    if profile:
        variances["variance, profile"] = fit.variance_test()[ends].to_numpy(float)[0]
    found = pd.concat([table[:-1], pd.DataFrame(variances, ends).T])
    return found.assign(truth=[*TRUTH, *[VARIANCE] * len(variances)], ok=fit.diagnostics.ok)


if __name__ == "__main__":
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 500)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        runs = pd.concat(intervals(seed, "--profile" in sys.argv) for seed in range(count))
    # A missing interval counts as a miss.
    runs["covers"] = (runs["lower"] <= runs["truth"]) & (runs["truth"] <= runs["upper"])
    by_name = runs.groupby(level=0, sort=False)
    print(by_name[["truth", "estimate", "covers", "ok"]].mean().round(4).to_string())
    print(
        f"{count} data sets; a coverage of 0.95 has the standard error {(0.0475 / count) ** 0.5:.3f}."
    )
