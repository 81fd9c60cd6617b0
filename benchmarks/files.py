"""From a CSV file to a Design, beside pandas reading the same file.

python benchmarks/files.py [rows ...]
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.design.response import Family
from dyadmelsm.design.specification import Specification

DAYS, ROUNDS = 50, 3
GAUSSIAN = Family.checked("gaussian", None, None, None)
MODELS = {
    "mixed": ["pa ~ within(stress) + (1 | person)"],
    "MELSM": [
        "pa ~ (lag(pa) + within(partner(stress))) * center(relsat) + (1 + lag(pa) | person)",
        "sigma ~ within(partner(na)) + (1 + within(partner(na)) | person)",
        "tau_sigma ~ log(years)",
    ],
}


def diary(rows: int) -> pd.DataFrame:
    """Only columns that the MELSM uses, to two decimals: a wider file would flatter the ratio."""
    rng, row = np.random.default_rng(0), np.arange(rows)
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


def steps(path: Path) -> dict[str, Callable[[], object]]:
    def data() -> dm.DyadData:
        return dm.DyadData(path, dyad="couple", partner="gender", day="day")

    def design(formulas: list[str]) -> Callable[[], object]:
        return lambda: Specification(dm.Formula(*formulas), data(), GAUSSIAN, None, {}).design()

    designs = {f"Design, {name}": design(formulas) for name, formulas in MODELS.items()}
    return {"pandas.read_csv": lambda: pd.read_csv(path), "DyadData": data, **designs}


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def megabytes(step: Callable[[], object]) -> float:
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(rows: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "diary.csv"
        diary(rows).to_csv(path, index=False)
        each = steps(path)
        rounds = [{name: seconds(step) for name, step in each.items()} for _ in range(ROUNDS)]
        best = pd.DataFrame(rounds).min()
        memory = {name: megabytes(step) for name, step in each.items()}
    return pd.DataFrame({"seconds": best, "ratio": best / best.iloc[0], "peak MB": memory})


if __name__ == "__main__":
    sizes = [int(text) for text in sys.argv[1:]] or [250_000, 1_000_000]
    print(pd.concat({rows: measure(rows) for rows in sizes}).round(2).to_string())
