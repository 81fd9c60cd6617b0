"""Store Stan's posterior for MELSM 2, which test_reference.py holds our own against.

    python make_stan_reference.py melsm2.stan DIARY.csv OUT.csv [DRAWS]

Needs cmdstanpy and CmdStan. `melsm2.stan` is the hand-tuned peer of the benchmarks.
`stan_diary.csv.gz` is simulated: `make_diary.py` at full size, rounded to two decimals.
"""

import sys
from itertools import combinations, product

import arviz as az
import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel

ROLES = ["F", "M"]
WITHIN = {"location": ["", "pa_lag", "pa_partner"], "scale": ["", "na_partner"]}
BETWEEN = {
    "location": ["", "relsat", "pa_partner_mean"],
    "scale": ["", "relsat", "na_partner_mean"],
}
PREFIX = {"location": "", "scale": "sigma~"}


def stan_data(diary):
    diary = diary.sort_values(["role", "dyad", "day"], ignore_index=True).assign(**{"": 1.0})
    persons = pd.MultiIndex.from_product([ROLES, sorted(diary["dyad"].unique())])
    by_person = diary.groupby(["role", "dyad"])
    count = by_person.size().reindex(persons, fill_value=0).to_numpy()
    level_two = by_person.first().reindex(persons, fill_value=0)
    return {
        "N": len(diary),
        "J": len(persons) // 2,
        "count": count.reshape(2, -1),
        "first": (np.cumsum(count) - count + 1).reshape(2, -1),
        "y": diary["pa"].to_numpy(),
        "x": diary[WITHIN["location"]].to_numpy(),
        "w": diary[WITHIN["scale"]].to_numpy(),
        **{f"between_{p}": level_two[c].to_numpy().reshape(2, -1, 3) for p, c in BETWEEN.items()},
    }


def name(part, role, *factors):
    return f"{PREFIX[part]}{':'.join(filter(None, factors)) or 'Intercept'}[{role}]"


def named_draws(posterior):
    draws = {}
    for part, (k, role) in product(WITHIN, enumerate(ROLES)):
        for (i, between), (j, within) in product(enumerate(BETWEEN[part]), enumerate(WITHIN[part])):
            draws[name(part, role, within, between)] = posterior[part].values[:, :, k, i, j]
    effects = [name(part, role, x) for part in WITHIN for role in ROLES for x in WITHIN[part]]
    for i, effect in enumerate(effects):
        draws[f"sd({effect} | person)"] = posterior["sd_effect"].values[:, :, i]
    chol = posterior["chol_corr"].values
    for (i, a), (j, b) in combinations(enumerate(effects), 2):
        draws[f"cor({a}, {b} | person)"] = (chol[:, :, i] * chol[:, :, j]).sum(-1)
    return draws


if __name__ == "__main__":
    program, diary, out, *draws = sys.argv[1:]
    fit = CmdStanModel(stan_file=program).sample(
        stan_data(pd.read_csv(diary)),
        chains=4,
        iter_sampling=int(draws[0]) if draws else 4000,
        inits=0.5,
        adapt_delta=0.9,
        seed=1,
        show_progress=False,
    )
    print("divergences:", fit.divergences)
    posterior = fit.draws_xr(["location", "scale", "sd_effect", "chol_corr"])
    rows = {
        key: {
            "mean": x.mean(),
            "sd": x.std(),
            "mcse_mean": float(az.mcse(x)),
            "mcse_sd": float(az.mcse(x, method="sd")),
            "r_hat": float(az.rhat(x)),
        }
        for key, x in named_draws(posterior).items()
    }
    pd.DataFrame(rows).T.to_csv(out, index_label="name", float_format="%.6g")
