"""How often 95% intervals hold the truth, over data sets simulated from McMahon et al.'s Table 3.

python benchmarks/hcv_coverage.py [data sets]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.data.simulated_hcv import COEFFICIENTS, FORMULA, VARIANCE, simulated_hcv

TRUTH = np.array(list(COEFFICIENTS.values()))


def intervals(seed):
    data = dm.DyadData(simulated_hcv(seed), dyad="couple", partner="gender")
    model = dm.Model(FORMULA, data, family="bernoulli", distinguishable=False)
    fit, laplace = model.fit_ml(), model.fit_ml(points=1)
    ends = ["estimate", "lower", "upper"]
    table, variance = pd.DataFrame(fit.summary()[ends]), fit.variance_test().iloc[0]
    half = np.array([0, -1, 1]) * 1.969 * variance["std_error"]  # t on 264 df
    variances = {
        "variance, profile": variance[ends].to_numpy(float),
        "variance, Wald on the log SD": table.iloc[-1].to_numpy() ** 2,
        "variance, Wald as in NLMIXED": variance["estimate"] + half,
        "variance, Laplace and profile": laplace.variance_test()[ends].to_numpy()[0],
    }
    found = pd.concat([table[:-1], pd.DataFrame(variances, ends).T])
    return found.assign(truth=[*TRUTH, *[VARIANCE] * len(variances)], ok=fit.diagnostics.ok)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        runs = pd.concat(map(intervals, range(count)))
    # A missing interval counts as a miss.
    runs["covers"] = (runs["lower"] <= runs["truth"]) & (runs["truth"] <= runs["upper"])
    by_name = runs.groupby(level=0, sort=False)
    print(by_name[["truth", "estimate", "covers", "ok"]].mean().round(4).to_string())
    print(
        f"{count} data sets; a coverage of 0.95 has the standard error {(0.0475 / count) ** 0.5:.3f}."
    )
