"""Likelihood fits side by side with R and with Python peers.

    python benchmarks/likelihood.py fit kenward-roger bootstrap nlme memory peers

DYADMELSM_DATA names the folder of public data. RSCRIPT is the command that runs R (Rscript), which
needs lme4, pbkrtest and nlme; PEERS is a Python that has mixedlm and statsmodels. Each time is the
median of up to 15 runs, from the data frame to the answer, with the libraries already loaded. The
last columns hold a number from each side, to show that both did the same work.
"""

import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dyadmelsm as dm
from dyadmelsm.workflow.likelihood_ratio import compare_likelihood_fits

HERE = Path(__file__).parent
R = [*shlex.split(os.environ.get("RSCRIPT", "Rscript")), HERE / "likelihood.R"]
PEERS = [os.environ.get("PEERS", sys.executable), HERE / "likelihood_peers.py"]
# We use one BLAS thread too. On a busy machine, more would slow the peers down.
ONE_THREAD = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def book():
    labs = dm.load_data("anchoring").assign(x=lambda d: np.where(d["anchor"] == "high", 0.5, -0.5))
    abroad = labs.query("us_or_international == 'International' and referrer != 'lse'")
    metres = abroad[["everest_meters", "x", "referrer"]].dropna()
    dates = dm.load_data("speeddate")
    dates[["A", "B"]] = dates[["other_attr", "other_intel"]].transform(lambda x: x - x.mean())
    return {
        "low anchor": ("everest_meters ~ 1 + (1 | referrer)", metres.query("x < 0")),
        "abroad": ("everest_meters ~ x + (x || referrer)", metres),
        "anchoring": (
            "everest_feet ~ x + (x | referrer)",
            labs[["everest_feet", "x", "referrer"]].dropna(),
        ),
        "speed dating": (
            "other_like ~ A*B + (A*B | iid) + (A*B | pid)",
            dates[["other_like", "A", "B", "iid", "pid"]].dropna(),
        ),
    }


def diary():
    """274 simulated couples on 92 days, with 3% of the answers missed."""
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([range(274), range(92), ["man", "woman"]])
    frame = cells.to_frame(index=False, name=["dyad", "day", "role"]).sample(49_000, random_state=0)
    frame["id"], frame["x"] = 2 * frame["dyad"] + (frame["role"] == "man"), rng.normal(size=49_000)
    own, shared = rng.normal(size=(2, 548))[:, frame["id"]], rng.normal(size=274)[frame["dyad"]]
    daily = 0.3 * rng.normal(size=92)[frame["day"]]
    return frame.assign(
        y=own[0] + 0.4 * own[1] * frame["x"] + shared + daily + rng.normal(size=49_000)
    )


def ratings():
    """3,000 simulated raters, crossed at random with 600 items."""
    rng = np.random.default_rng(0)
    rater, item, x = (
        rng.integers(3000, size=49_000),
        rng.integers(600, size=49_000),
        rng.normal(size=49_000),
    )
    y = x + rng.normal(size=3000)[rater] + rng.normal(size=600)[item] + rng.normal(size=49_000)
    return pd.DataFrame({"rater": rater, "item": item, "x": x, "y": y})


def timed(run):
    seconds = []
    while len(seconds) < 15 and sum(seconds) < 4:
        began = time.perf_counter()
        value = run()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), value


def side_by_side(label, run, command, frame, *formulas):
    ours, value = timed(run)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "data.csv", index=False)
        printed = subprocess.run(
            [*command, path, *formulas], stdout=subprocess.PIPE, env=ONE_THREAD, check=True
        )
    theirs, check = map(float, printed.stdout.split()[-2:])
    line = f"{label:34}{ours:9.4f} s{theirs:9.4f} s{theirs / ours:8.1f}×{value:14.4f}{check:14.4f}"
    print(line, flush=True)


def deviance(formula, data):
    return dm.Model(formula, data).fit_reml().deviance


def first_df(formula, data):
    return dm.Model(formula, data).fit_reml().summary()["df"].iloc[0]


def plain_fits():
    large = {
        "49,000 rows, slopes": ("y ~ x + (x | id)", diary()),
        "49,000 rows, nested": ("y ~ x + (1 | dyad/id)", diary()),
        "49,000 rows, crossed": ("y ~ x + (1 | rater) + (1 | item)", ratings()),
    }
    for name, (formula, frame) in (book() | large).items():
        side_by_side(
            f"lme4, {name}", partial(deviance, formula, frame), [*R, "fit"], frame, formula
        )


def kenward_roger():
    for name in ("anchoring", "speed dating"):
        formula, frame = book()[name]
        run = partial(first_df, formula, frame)
        side_by_side(f"pbkrtest, {name}", run, [*R, "kenward-roger"], frame, formula)


def bootstrap():
    large, frame = book()["abroad"]
    formulas = {"large": large, "small": "everest_meters ~ x + (1 | referrer)"}

    def run():
        fits = {name: dm.Model(formula, frame).fit_ml() for name, formula in formulas.items()}
        table = compare_likelihood_fits(fits, bootstrap=1000, random_seed=1, progressbar=False)
        return table.loc["large", "statistic"]

    side_by_side("PBmodcomp on 2 cores, abroad", run, [*R, "bootstrap"], frame, *formulas.values())


def couples(frame):
    return dm.DyadData(frame, dyad="dyad", partner="role", day="day")


def nlme():
    frame, formula = dm.load_data("kashy"), "satisfaction ~ time + (1 + time | person)"
    side_by_side("nlme, Kashy", lambda: deviance(formula, couples(frame)), [*R, "nlme"], frame)


def memory():
    """Run this task alone: the peak is that of the whole process so far."""
    cases = [
        ("y ~ x + (1 + x | person)", couples(diary())),
        ("y ~ x + ar(1) + (1 + x | person)", couples(diary())),
        ("y ~ x + (1 | rater) + (1 | item)", ratings()),
    ]
    for formula, data in cases:
        seconds = timed(partial(first_df, formula, data))[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{formula:34}{seconds:9.2f} s with Kenward–Roger, peak {peak:.0f} MB", flush=True)


def peers():
    for name, (formula, frame) in book().items():
        run = partial(deviance, formula, frame)
        for peer in ["mixedlm"] + ["statsmodels"] * (formula.count("|") == 1):
            side_by_side(f"{peer}, {name}", run, [*PEERS, peer], frame, formula)


TASKS = {
    "fit": plain_fits,
    "kenward-roger": kenward_roger,
    "bootstrap": bootstrap,
    "nlme": nlme,
    "memory": memory,
    "peers": peers,
}

if __name__ == "__main__":
    first_df(*book()["low anchor"])
    print(f"{'':34}{'ours':>11}{'theirs':>11}{'ratio':>9}{'our check':>14}{'theirs':>14}")
    for task in sys.argv[1:] or TASKS:
        TASKS[task]()
