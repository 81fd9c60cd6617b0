"""Models that are extended in PyMC.

density   the fast density and gradient beside PyMC's, over random models and extensions
recovery  the two extensions of docs/pymc.md, on new data for each seed
"""

import argparse
import re
import sys
import warnings
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests/engines/nuts")]


def density(seeds):
    from extensions import Compared, extend_at_random
    from support import couples, model
    from test_density import random_model
    from test_process import MODELS, gappy

    processes = list(MODELS.values())
    for seed in seeds:
        formulas, options = processes[seed // 2 % len(processes)]
        built = (
            model(couples(gappy()), *formulas.split(";"), **options)
            if seed % 2
            else random_model(seed // 2)
        )
        extend_at_random(built, seed)
        gap = Compared(built).assert_equals_pymc(seed, pilot=True)
        print(f"{seed}: within {gap:.0e} for {'; '.join(built.formula.texts)}", flush=True)


def recovery(seeds):
    page = (ROOT / "docs/pymc.md").read_text("utf-8")
    cells = re.findall(
        r"^```\{code-cell\}\n(?::tags:.*?\n)?(.*?)^```", page, re.DOTALL | re.MULTILINE
    )
    code, tables = "\n".join(cells).partition("\nfor fit, truth in")[0], []
    for seed in seeds:
        found = {}
        exec(code.replace("default_rng(1)", f"default_rng({seed})"), found)
        truths = {**found["truths"], found["naive"]: found["truths"][found["corrected"]]}
        for name in ("skipping", "corrected", "naive"):
            fit = found[name]
            truth = pd.Series(truths[fit])
            table = pd.DataFrame(fit.summary()).loc[truth.index]
            covered = truth.between(table["lower"], table["upper"])
            table = table[["estimate", "std_error"]].assign(covered=covered)
            tables.append(table.assign(fit=name, truth=truth, converged=fit.diagnostics.ok))
    every = pd.concat(tables).rename_axis("name").groupby(["fit", "name"], sort=False)
    print(every.mean().assign(sd_of_estimates=every["estimate"].std()).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        None, None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=["density", "recovery"])
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--replicates", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    {"density": density, "recovery": recovery}[args.study](
        range(args.first, args.first + args.replicates)
    )
