"""From a CSV file to DyadData and to a Model, beside pandas reading the same file."""

import numpy as np
import pandas as pd
from runner import timed

import dyadmelsm as dm

DAYS, ROUNDS = 50, 3
MELSM = dm.Formula(
    "pa ~ (lag(pa) + within(partner(stress))) * center(relsat) + (1 + lag(pa) | person)",
    "sigma ~ within(partner(na)) + (1 + within(partner(na)) | person)",
    "tau_sigma ~ log(years)",
)


def diary(rows, seed):
    rng, row = np.random.default_rng(seed), np.arange(rows)
    person = row // DAYS
    columns = {
        "couple": person // 2 + 1,
        "gender": np.array(["woman", "man"])[person % 2],
        "day": row % DAYS + 1,
        **{name: rng.normal(4, 1, rows) for name in ("pa", "na", "stress")},
        "relsat": rng.normal(5, 1, rows)[person],
        "years": rng.uniform(1, 20, rows)[person // 2],
    }
    return pd.DataFrame(columns).round(2)


def write(path, rows, seed):
    diary(rows, seed).to_csv(path, index=False)


def best_of_rounds(path):
    def data():
        return dm.DyadData(path, dyad="couple", partner="gender", day="day")

    steps = {
        "pandas, seconds": lambda: pd.read_csv(path),
        "DyadData, seconds": data,
        "Model, seconds": lambda: dm.Model(MELSM, data()),
    }
    return {name: min(timed(step)[0] for _ in range(ROUNDS)) for name, step in steps.items()}


def _row(runner, rows, seed):
    path = runner.folder / f"{rows} rows.csv"
    runner.ours(f"ours: writing {rows} rows", write, path, rows, seed)
    found = runner.ours(f"ours: reading {rows} rows", best_of_rounds, path)
    seconds = {name: value for name, value in found.items() if name.endswith("seconds")}
    return {"Rows": rows, **seconds, "MB": found["peak"]}


def tables(runner, seed):
    yield "Reading", [_row(runner, rows, seed) for rows in (33_000, 1_000_000)]
