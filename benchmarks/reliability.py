"""The bias of reliability() and correlations() in gappy diaries, and their intervals' coverage.

python benchmarks/reliability.py [--studies N] [--couples N] [--days N]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from item_world import correlation_study, reliability_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"studies": 200, "couples": 50, "days": 14}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    for study, kind in ((reliability_study, "coefficient"), (correlation_study, "level")):
        rngs = map(np.random.default_rng, range(args.studies))
        rows = pd.concat(pd.DataFrame(study(rng, args.couples, args.days)) for rng in rngs)
        rows["bias"] = (rows["estimate"] - rows["truth"]) * np.where(rows["truth"] < 0, -1, 1)
        rows["coverage"] = rows["truth"].between(rows["lower"], rows["upper"])
        print(rows.groupby(kind)[["bias", "coverage"]].mean().round(3))
