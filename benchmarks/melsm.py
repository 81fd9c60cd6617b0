"""MELSM 2 beside the hand-tuned PyMC peer, each in a process of its own, one after the other.

    python benchmarks/melsm.py PEERS [--data full|real] [--seed 1] [--forms centred noncentred]

PEERS is the folder of make_diary.py, real_diary.py and pymc_melsm2.py. Run it on an idle machine.
The measure is the least bulk ESS of the 85 parameters for each second of warm-up and sampling, our
pilot included. Compiling is timed apart, with warm caches on data that neither has seen.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODELS = {
    "MELSM 2": (
        "pa ~ (pa_lag + pa_partner) * (relsat + pa_partner_mean) + (1 + pa_lag + pa_partner | person)",
        "sigma ~ na_partner * (relsat + na_partner_mean) + (1 + na_partner | person)",
        "rho ~ 0",
    ),
    "joint dynamics": (
        "pa ~ lag(pa) + lag(partner(pa)) + relsat + (1 + lag(pa) + lag(partner(pa)) | person)",
        "sigma ~ (1 | person)",
        "rho ~ (1 | dyad)",
    ),
}


def time_ours(diary, name, launched, cores, workflow):
    """Runs in a new process, so that its start-up counts from the launch, imports included."""
    import resource

    import dyadmelsm as dm
    from dyadmelsm.bayes import nuts

    run_chains, started = nuts.run_chains, []
    nuts.run_chains = lambda *args: started.append(time.time()) or run_chains(*args)
    data = dm.DyadData(diary, dyad="dyad", partner="role", day="day")
    model = dm.Model(
        dm.Formula(*MODELS[name]), data, priors="rast-ferrer" if name == "MELSM 2" else None
    )
    begun = time.time()
    fit = model.fit(random_seed=1, cores=cores, progressbar=False)
    least, seconds = fit.summary()["ess_bulk"].min(), fit.sampling["seconds"]
    result = {
        "to_sampling_s": started[0] - launched,
        "to_table_s": time.time() - launched,
        "fit_s": time.time() - begun,
        "sampling_s": seconds,
        "min_ess": least,
        "min_ess_per_s": least / seconds,
        "divergences": fit.diagnostics.divergences,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    if workflow:
        calls = {"loo": fit.loo, "ppc": fit.ppc, "loo_dyad": lambda: fit.loo(unit="dyad")}
        for label, call in calls.items():
            begun = time.time()
            call()
            result[f"{label}_over_fit"] = (time.time() - begun) / result["fit_s"]
        result["workflow_peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps(result))


def run(label, *arguments):
    command = [sys.executable, *map(str, arguments)]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    result = json.loads(printed.splitlines()[-1]) if label else {}
    if label:
        print(
            f"{label}:",
            ", ".join(f"{key} {value:.4g}" for key, value in result.items()),
            flush=True,
        )
    return result


def ours(label, diary, name="MELSM 2", cores=None, workflow=False):
    given = (str(diary), name, time.time(), cores, workflow)
    return run(label, "-c", f"import runpy; runpy.run_path({__file__!r})['time_ours']{given!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--data", choices=["full", "real"], default="full")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--forms", nargs="*", default=["centred", "noncentred"])
    args = parser.parse_args()
    peer = args.peers / "pymc_melsm2.py"
    with tempfile.TemporaryDirectory() as folder:
        diary, other = Path(folder) / "diary.csv", Path(folder) / "other.csv"
        run("", args.peers / "make_diary.py", other, "--dyads", 40, "--days", 40, "--seed", 99)
        if args.data == "full":
            run("", args.peers / "make_diary.py", diary, "--seed", args.seed)
        else:
            run("", args.peers / "real_diary.py", diary)
        ours("", other)
        mine = ours("dyadmelsm", diary, workflow=True)
        one_core = ours("dyadmelsm, one core", diary, cores=1)
        joint = ours("dyadmelsm, joint dynamics", diary, "joint dynamics")
        print(f"All cores over one: {one_core['sampling_s'] / mine['sampling_s']:.2f}")
        print(
            f"Joint dynamics over MELSM 2, for the same ESS: {mine['min_ess_per_s'] / joint['min_ess_per_s']:.2f}"
        )
        theirs = []
        for form in args.forms:
            run("", peer, other, "--form", form, "--draws", 10, "--chains", 1)
            theirs.append(run(f"PyMC, {form}", peer, diary, "--form", form))
    if theirs:
        best = max(theirs, key=lambda result: result["min_ess_per_s"])
        print(
            f"Least ESS a second over the better peer's: {mine['min_ess_per_s'] / best['min_ess_per_s']:.0f}"
        )
        print(
            f"Launch to sampling over its compile time: {mine['to_sampling_s'] / best['compile_s']:.2f}"
        )


if __name__ == "__main__":
    main()
