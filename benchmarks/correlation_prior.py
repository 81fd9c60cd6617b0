"""How the estimate of one correlation depends on how many other random effects there are.

python benchmarks/correlation_prior.py [--studies N]

Twenty couples answer on 14 days. Partners' levels correlate at .6, and nothing else correlates.
"""

import argparse

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.engines.nuts.retries import short_run

COUPLES, DAYS, CORRELATION = 20, 14, 0.6
NAME = "cor(Intercept[a], Intercept[b] | person)"
MODELS = {
    2: ["y ~ x + z + (1 | person)"],
    6: ["y ~ x + z + (1 + x + z | person)"],
    12: ["y ~ x + z + (1 + x + z | person)", "sigma ~ x + z + (1 + x + z | person)"],
}
PRIORS = {"LKJ(2)": {"cor": dm.Prior("LKJ", eta=2)}, "default": None}


def diary(rng):
    matrix = [[1, CORRELATION], [CORRELATION, 1]]
    levels = rng.multivariate_normal([0, 0], matrix, (COUPLES, 1))
    x, z, noise = rng.standard_normal((3, COUPLES, DAYS, 2))
    own = 0.15 * rng.standard_normal((5, COUPLES, 1, 2))
    y = levels + own[0] * x + own[1] * z + np.exp(own[2] + own[3] * x + own[4] * z) * noise
    index = pd.MultiIndex.from_product([range(COUPLES), range(DAYS), ["a", "b"]])
    frame = pd.DataFrame({"y": y.ravel(), "x": x.ravel(), "z": z.ravel()}, index)
    keys = {"dyad": "couple", "day": "day", "partner": "role"}
    return dm.DyadData(frame.rename_axis(list(keys.values())).reset_index(), **keys)


def study(seed):
    data = diary(np.random.default_rng(seed))
    for effects, formulas in MODELS.items():
        for prior, priors in PRIORS.items():
            model = dm.Model(dm.Formula(*formulas), data, priors=priors)
            run = short_run(model._design, model._priors, np.random.default_rng(seed), 1, 400, 20)
            place = model._design.names.index(NAME)
            lower, upper = run.interval(0.95)[:, place]
            yield effects, prior, run.draws[:, place].mean(), lower <= CORRELATION <= upper


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=40)
    rows = [row for seed in range(parser.parse_args().studies) for row in study(seed)]
    results = pd.DataFrame(rows, columns=["effects", "prior", "estimate", "coverage"])
    print(results.groupby(["effects", "prior"]).mean().unstack().round(2).to_string())
