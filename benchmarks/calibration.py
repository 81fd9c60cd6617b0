"""Simulation-based calibration of the sampler.

python benchmarks/calibration.py [study ...] [--replicates 200] [--folder DIR] [--plots DIR]

Exits with 1 if a sound study leaves its band, or the one with a wrong Jacobian stays inside.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm._util.replicates import Folder, run_replicates
from dyadmelsm.output.style import BLUE, GREY, RED, axes
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.workflow.calibration import LEAST_ESS, POINTS, Calibration, Replicate, rank_counts

WRONG = "wrong-jacobian"
# Up to six sound studies share one 5% chance of a false alarm.
ALPHA = 0.05 / 6


def diary(couples, days, outcome=lambda noise: noise):
    """Predictors and gaps that all replicates share. The outcome only scales default priors."""
    rng = np.random.default_rng(0)
    keys = {"dyad": range(couples), "day": range(days), "role": ["a", "b"]}
    frame = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    frame["x"] = rng.normal(0.5, 1, len(frame))
    frame["z"] = rng.normal(0.5, 1, couples)[frame["dyad"]]
    frame["y"] = outcome(rng.normal(size=len(frame)))
    if days > 1:
        absent = (frame["dyad"] == 0) & (frame["role"] == "b")
        frame = frame[(rng.random(len(frame)) < 0.9) & ~absent]
    return dm.DyadData(frame, dyad="dyad", partner="role", day="day" if days > 1 else None)


def normal(sd, mean=0):
    return dm.Prior("Normal", mu=mean, sigma=sd)


def sd_around(mean):
    return dm.Prior("Gamma", alpha=2, beta=2 / mean)


def part(level, slopes, spread, centre=0):
    return {
        "Intercept": normal(level, centre),
        "common": normal(slopes),
        "group_specific": sd_around(spread),
    }


def melsm_3():
    formula = dm.Formula(
        "y ~ x + z + (1 + x | person)", "sigma ~ x + (1 + x | person)", "tau_sigma ~ z"
    )
    priors = {"mu": part(1, 0.5, 0.5), "sigma": part(0.5, 0.2, 0.2)}
    return dm.Model(formula, diary(20, 14), priors=priors)


def rho():
    formula = dm.Formula("y ~ x + (1 | person)", "sigma ~ (1 | person)", "rho ~ z + (1 | dyad)")
    scale = {"Intercept": normal(0.5), "group_specific": sd_around(0.3)}
    priors = {"mu": part(1, 0.5, 0.7), "sigma": scale, "rho": part(0.4, 0.2, 0.25)}
    return dm.Model(formula, diary(16, 12), priors=priors)


def exchangeable():
    formula = dm.Formula("y ~ x + (1 + x | person)", "sigma ~ (1 | person)")
    return dm.Model(formula, diary(16, 16), distinguishable=False)


def censored():
    formula = dm.Formula("y ~ x + (1 | person)", "sigma ~ (1 | person)")
    scale = {"Intercept": normal(0.3), "group_specific": sd_around(0.3)}
    data = diary(12, 8, lambda noise: np.round(4 + noise).clip(1, 5))
    priors = {"mu": part(0.5, 0.3, 0.7, centre=4), "sigma": scale}
    return dm.Model(formula, data, priors=priors, bounds=(1, 5), step=1)


def binary_apim():
    data = diary(60, 1, lambda noise: (noise > 0).astype(int))
    priors = {"mu": part(0.7, 0.5, 1.2)}
    return dm.Model("y ~ x + partner(x) + (1 | dyad)", data, family="bernoulli", priors=priors)


def without_jacobian(priors):
    """Sampling log(SD) under a Gamma(a, b) prior and forgetting the Jacobian gives Gamma(a - 1, b)."""

    def lacking(prior):
        if prior.distribution.name != "Gamma":
            return prior
        args = prior.distribution.args
        wrong = Distribution.of("Gamma", alpha=args["alpha"] - 1, beta=args["beta"])
        return replace(prior, distribution=wrong)

    return replace(priors, each=tuple(map(lacking, priors.each)))


STUDIES = {
    "melsm-3": melsm_3,
    "rho": rho,
    "exchangeable": exchangeable,
    "censored": censored,
    "binary-apim": binary_apim,
    WRONG: rho,
}


def run(study, options):
    model = STUDIES[study]()
    task = Replicate.of(model, without_jacobian(model._priors) if study == WRONG else None)
    folder = options.folder and Folder(options.folder / study, f"{model.formula}\n{model.priors}")
    results = run_replicates(
        task, options.replicates, options.seed, options.cores, True, study, folder
    )
    return Calibration(model._design.names, np.array(results), ALPHA)


def account(found):
    table = found.table
    covered = (found.column("lower") <= found.column("truth")) & (
        found.column("truth") <= found.column("upper")
    )
    return {
        "fitted": len(covered),
        "refused": found.refused,
        "parameters": len(table),
        "outside": int((~table["inside"]).sum()),
        "coverage": covered.mean(),
        "mc_error": covered.mean(axis=1).std(ddof=1) / np.sqrt(len(covered)),
        "lowest": table["coverage"].min(),
        "highest": table["coverage"].max(),
        "learnt": table["learnt"].median(),
        "diverged": int((found.column("divergences")[:, 0] > 0).sum()),
        "low_ess": int((found.column("ess").min(axis=1) < LEAST_ESS).sum()),
    }


def plot(study, found, folder):
    ranks, ax = found.column("rank"), axes(size=(3.6, 2.6))

    def excess(counts):
        return np.pad(counts / len(ranks) - POINTS, 1)

    points = np.r_[0, POINTS, 1]
    ax.fill_between(points, *map(excess, found.band), color=GREY, alpha=0.3, linewidth=0)
    for counts, inside in zip(rank_counts(ranks).T, found.table["inside"], strict=True):
        style = {"color": BLUE, "alpha": 0.5, "linewidth": 0.7} if inside else {"color": RED}
        ax.plot(points, excess(counts), **style)
    ax.set(title=study, xlabel="Rank of the truth, as a share", ylabel="Excess over uniform")
    ax.figure.savefig(folder / f"calibration-{study}.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(STUDIES))
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--folder", type=Path, help="keeps replicates, to resume from")
    parser.add_argument("--plots", type=Path)
    options, rows = parser.parse_args(), {}
    for study in options.studies or STUDIES:
        found = run(study, options)
        rows[study] = account(found)
        if rows[study]["outside"]:
            print(f"Outside the band in {study}:\n{found.table.query('not inside')}")
        if options.plots:
            plot(study, found, options.plots)
    print(pd.DataFrame.from_dict(rows, "index").round(3).to_string())
    return any(bool(row["outside"]) != (study == WRONG) for study, row in rows.items())


if __name__ == "__main__":
    sys.exit(int(main()))
