"""One power analysis on one worker and on two, side by side.

python benchmarks/power_workers.py [replicates]
"""

import sys
import time

import dyadmelsm as dm
from dyadmelsm.workflow.power import power

FORMULA = dm.Formula("y ~ x + (1 | person)", "sigma ~ x + (1 | person)")
STUDY = {"dyads": 50, "days": 14, "effects": {"sigma~x": 0.1}, "progressbar": False}


def timed(cores, replicates):
    start = time.perf_counter()
    found = power(FORMULA, **STUDY, replicates=replicates, random_seed=1, cores=cores)
    return time.perf_counter() - start, found.estimates


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if sys.argv[1:] else 200
    timed(1, 1)
    runs = {"one worker": 1, "two, which have to start": 2, "two, already started": 2}
    results = {label: timed(cores, replicates) for label, cores in runs.items()}
    alone, expected = results["one worker"]
    for label, (seconds, estimates) in results.items():
        same = "the same" if estimates.equals(expected) else "OTHER"
        print(f"{label}: {seconds:.1f} s, {alone / seconds:.2f}× as fast, {same} results")
