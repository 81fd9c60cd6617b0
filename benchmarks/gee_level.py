"""How often the tests after fit_gee() reject a true null at the 5% level.

python benchmarks/gee_level.py [--studies N]

Couples answer on 5 to 14 days. Couples and persons differ in level, and couples in their slope of a
daily predictor. No predictor has an effect on average.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import dyadmelsm as dm

DAYS = 14
TERMS = ["daily", "couples", "rare"]


def diary(rng, couples, family):
    shape = (couples, DAYS, 2)
    daily, of_couples = rng.standard_normal(shape), rng.standard_normal((couples, 1, 1))
    rare = 1.0 * (np.arange(couples) % 5 == 0)[:, None, None]
    level, slope = rng.standard_normal((2, couples, 1, 1))
    eta = 0.6 * level + 0.4 * rng.standard_normal((couples, 1, 2)) + 0.2 * slope * daily
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(1.5 * eta))
    columns = {"y": y, "daily": daily, "couples": of_couples, "rare": rare}
    index = pd.MultiIndex.from_product([range(couples), range(DAYS), ["a", "b"]])
    frame = pd.DataFrame({k: np.broadcast_to(x, shape).ravel() for k, x in columns.items()}, index)
    frame = frame.rename_axis(["couple", "day", "role"]).reset_index()
    return frame[frame["day"] < rng.integers(5, DAYS + 1, couples)[frame["couple"]]]


def study(seed, couples, family):
    frame = diary(np.random.default_rng(seed), couples, family)
    model = dm.Model(f"y ~ {' + '.join(TERMS)} + (1 | couple)", frame, family=family)
    for corrected in (False, True):
        fit = model.fit_gee(corrected=corrected)
        if fit.diagnostics.ok:
            p_values = fit.summary()["p_value"][TERMS].to_dict()
            p_values["all three"] = fit.anova([f"{x} = 0" for x in TERMS])["p_value"].item()
            labels = {"family": family, "clusters": couples, "corrected": corrected}
            yield labels | {name: p < 0.05 for name, p in p_values.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    studies = parser.parse_args().studies
    warnings.simplefilter("ignore")
    rows = [
        row
        for family in ("bernoulli", "poisson")
        for couples in (15, 30)
        for seed in range(studies)
        for row in study(seed, couples, family)
    ]
    cells = pd.DataFrame(rows).groupby(["family", "clusters", "corrected"])
    print(cells.mean().round(3).assign(converged=cells.size()))
