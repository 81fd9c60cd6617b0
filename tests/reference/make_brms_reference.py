"""Store brms's posterior for each family, which test_families.py holds our own against.

    PYTHONPATH=tests python tests/reference/make_brms_reference.py RSCRIPT [MODEL ...]

Needs R with brms, cmdstanpy and CmdStan. The data are simulated. If models are named, the others
keep their stored rows.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel
from generators import diary

HERE = Path(__file__).parent
# A chain. Every run of the test shares the error of these draws, so it should be the smaller part.
DRAWS = {"bernoulli": 10_000, "cumulative": 6000, "poisson": 10_000}


def simulated():
    frame = diary(1, couples=25, days=16, slope=0.3, scale_sd=0.35)
    y, rng = frame["y"], np.random.default_rng(1)
    columns = {
        "id": 2 * frame["dyad"] + (frame["role"] == "M"),
        "x": frame["x"],
        "clipped": y.clip(2, 3.5),
    }
    columns |= {
        "rating": y.round().clip(1, 4),
        "high": (y > 3.3) * 1,
        "count": rng.poisson(np.exp(y / 2)),
    }
    return pd.DataFrame(columns).round(2)


def named(name, fit):
    """Under our names. brms's discrimination is 1 / sigma."""
    draws = {key: x.reshape(4, -1, *x.shape[1:]) for key, x in fit.stan_variables().items()}
    found = {"x": draws["b"][..., -1], "sd(Intercept | id)": draws["sd_1"][..., 0]}
    if name == "cumulative":
        found |= {f"threshold({k + 1}|{k + 2})": draws["b_Intercept"][..., k] for k in range(3)}
        found["sigma~x"] = -draws["b_disc"][..., 0]
    else:
        found["Intercept"] = draws["b"][..., 0]
    if "b_sigma" in draws:
        found |= {"sigma~Intercept": draws["b_sigma"][..., 0], "sigma~x": draws["b_sigma"][..., 1]}
    if "cor_1" in draws:
        found["sd(sigma~Intercept | id)"] = draws["sd_1"][..., 1]
        found["cor(Intercept, sigma~Intercept | id)"] = draws["cor_1"][..., 0] * (
            -1 if name == "cumulative" else 1
        )
    if "shape" in draws:
        found["alpha"] = draws["shape"]
    return found


if __name__ == "__main__":
    simulated().to_csv(HERE / "brms_data.csv", index=False)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.argv[1], HERE / "brms_families.R", HERE / "brms_data.csv", folder], check=True
        )
        for program in sorted(Path(folder).glob("*.stan")):
            if sys.argv[2:] and program.stem not in sys.argv[2:]:
                continue
            options = {
                "chains": 4,
                "iter_sampling": DRAWS.get(program.stem, 1500),
                "iter_warmup": 500,
                "inits": 0.3,
                "seed": 1,
            }
            fit = CmdStanModel(stan_file=program).sample(
                str(program.with_suffix(".json")), show_progress=False, **options
            )
            print(program.stem, "divergences:", fit.divergences)
            for key, x in named(program.stem, fit).items():
                rows.append((program.stem, key, x.mean(), x.std(), float(az.ess(x))))
    table = pd.DataFrame(rows, columns=["model", "name", "estimate", "std_error", "ess_bulk"])
    if sys.argv[2:]:
        stored = pd.read_csv(HERE / "brms_families.csv")
        table = pd.concat([stored[~stored["model"].isin(table["model"])], table])
    table = table.sort_values("model", kind="stable")
    table.to_csv(HERE / "brms_families.csv", index=False, float_format="%.6g")
