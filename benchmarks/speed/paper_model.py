"""MELSM 2 beside the hand-tuned peers, and how long a user waits before and after sampling."""

import os
import runpy
import shlex
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
from likelihood import RSCRIPT
from runner import HERE, Result, timed
from samplers import PEER_CHAINS, by_dyadmelsm, by_nutpie, by_stan, rate

import dyadmelsm as dm

PEERS = Path(os.environ.get("DYADMELSM_PEERS", "")).resolve()
_MEAN = (
    "pa ~ (pa_lag + pa_partner) * (relsat + pa_partner_mean) + (1 + pa_lag + pa_partner | person)"
)
_SCALE = "sigma ~ na_partner * (relsat + na_partner_mean) + (1 + na_partner | person)"
MODELS = {
    "MELSM 2": (_MEAN, _SCALE, "rho ~ 0"),
    "MELSM 3": (_MEAN, _SCALE, "rho ~ 0", "tau_sigma ~ log_years"),
    "Another predictor": (f"{_MEAN} + day", _SCALE, "rho ~ 0"),
    "Another random slope": (_MEAN.replace("(1 +", "(1 + na_partner +"), _SCALE, "rho ~ 0"),
}
_FORMS = ("centred", "non-centred")
_ENOUGH_ESS, _SEEDS = 400, 3
# A long run suits the peers: the least of 85 rough estimates of ESS is too low.
_SHORT, _USUAL, _LONG = 400, 1000, 6000


def model_of(file, name):
    data = dm.DyadData(file, dyad="dyad", partner="role", day="day")
    # The peers take answers as exact.
    return dm.Model(dm.Formula(*MODELS[name]), data, priors="rast-ferrer", bounds=False)


def ours(file, name, seed, options=()):
    return by_dyadmelsm(model_of(file, name), seed, **dict(options))


def pymc(file, form, seed, draws):
    peer, diary = runpy.run_path(str(PEERS / "pymc_melsm2.py")), pd.read_csv(file)
    build = partial(peer["build"], diary, form == "centred")
    return by_nutpie(build, peer["REPORTED"], seed, draws=draws)


def stan(file, seed):
    reference = runpy.run_path(str(HERE.parents[1] / "tests/reference/make_stan_reference.py"))
    program = Path("melsm2.stan")
    correlations = "generated quantities { matrix[10, 10] cor = multiply_lower_tri_self_transpose(chol_corr); }"
    program.write_text((PEERS / program).read_text() + correlations)
    data, names = (
        reference["stan_data"](pd.read_csv(file)),
        ["location", "scale", "sd_effect", "cor"],
    )
    return by_stan(program, data, names, seed, inits=0.5, iter_warmup=500)


def brms(file, seed):
    rscript = shlex.split(os.environ.get("BRMS_RSCRIPT", "")) or RSCRIPT
    subprocess.run([*rscript, HERE / "brms.R", file], check=True)
    names = ["b", "b_sigma", "sd_1", "cor_1"]
    return by_stan("brms.stan", "brms.json", names, seed, inits=0.5, iter_warmup=500)


def simulated(runner, seed, couples=274, days=90):
    file = runner.folder / f"diary-{couples}-{days}-{seed}.csv"
    options = ["--dyads", couples, "--days", days, "--seed", seed]
    runner.command(file.name, [sys.executable, PEERS / "make_diary.py", file, *options])
    return file


def _median(runner, file, name, seed, **options):
    label = f"ours: {name}, {file.stem}, {options}"
    runs = [
        runner.ours(f"{label}, {n}", ours, file, name, seed + n, options) for n in range(_SEEDS)
    ]
    found = Result({key: statistics.median(run[key] for run in runs) for key in runs[0]})
    return Result(found, converged=sum(run["ok"] for run in runs))


def _pymc(runner, file, form, seed, draws):
    return runner.peer(f"PyMC: {form}, {file.stem}, {draws}", pymc, file, form, seed, draws)


def _to_enough_ess(peer):
    """It warms up once, and draws just until its least ESS is enough."""
    drawing = (1 - peer["warm_up"]) * _ENOUGH_ESS / peer["ess"]
    return peer["to_sampling"] + peer["seconds"] * (peer["warm_up"] + drawing)


def _rates(runner, file, seed, with_brms):
    for draws in (_USUAL, _LONG):
        options = {} if draws == _USUAL else {"draws": draws, "chains": PEER_CHAINS}
        mine = _median(runner, file, "MELSM 2", seed, **options)
        found = {f"PyMC, {form}": _pymc(runner, file, form, seed, draws) for form in _FORMS}
        if draws == _USUAL:
            found["Stan"] = runner.peer(f"Stan: {file.stem}", stan, file, seed)
        if draws == _USUAL and with_brms:
            found["brms"] = runner.peer(f"brms: {file.stem}", brms, file, seed)
        for name, result in {"dyadmelsm": mine, **found}.items():
            yield {
                "Draws a chain": draws,
                "Program": name,
                "Seconds": result["seconds"],
                "Least ESS": result["ess"],
                "ESS/s": rate(result),
                "Ours / theirs": "" if result is mine else rate(mine) / rate(result),
                "Peak MB": result["peak"],
            }


def _to_table(runner, file, seed):
    peer = min(_to_enough_ess(_pymc(runner, file, form, seed, _LONG)) for form in _FORMS)
    for name, options in {"`fit()`": {}, f"`fit(draws={_SHORT})`": {"draws": _SHORT}}.items():
        mine = _median(runner, file, "MELSM 2", seed, **options)
        yield {
            "Call": name,
            "Seconds": mine["to_table"],
            "Least ESS": mine["ess"],
            "Converged": f"{mine['converged']} of {_SEEDS}",
            "PyMC to an ESS of 400": peer,
            "Theirs / ours": peer / mine["to_table"],
        }


def _costs(runner, seed):
    full = simulated(runner, seed)
    base = _median(runner, full, "MELSM 2", seed)
    others = {
        "MELSM 2": base,
        "On one core": _median(runner, full, "MELSM 2", seed, cores=1),
        "MELSM 3": _median(runner, full, "MELSM 3", seed),
    }
    for name, size in {"couples": (2740, 90), "days": (274, 900)}.items():
        file = simulated(runner, seed, *size)
        label = f"Ten times the {name}"
        others[label] = runner.ours(f"ours: MELSM 2, {label}", ours, file, "MELSM 2", seed)
    return [
        {
            "At full size": name,
            "Seconds": found["seconds"],
            "Least ESS": found["ess"],
            "Time / MELSM 2's": found["seconds"] / base["seconds"],
            "For the same ESS": rate(base) / rate(found),
            "Peak MB": found["peak"],
        }
        for name, found in others.items()
    ]


def after_the_fit(file, seed):
    """Each call's seconds over the fit's, in a process that has fitted."""
    fitting, fit = timed(lambda: model_of(file, "MELSM 2").fit(random_seed=seed, progressbar=False))
    calls = {
        "`ppc()`": fit.ppc,
        "`loo()`": fit.loo,
        '`loo("dyad")`': lambda: fit.loo("dyad"),
        "`predict()`": fit.predict,
        "`report()`": lambda: fit.report("report.html"),
    }
    shares = {name: timed(call)[0] / fitting for name, call in calls.items()}
    return {**shares, "Report, MB": Path("report.html").stat().st_size / 1e6}


def first_fit(function, *args):
    """Without any compiler's cache. The caller points them into this folder."""
    shutil.rmtree("cache", ignore_errors=True)
    return {"ours": ours, "pymc": pymc}[function](*args)


def _waits(runner, seed):
    full, short = simulated(runner, seed), simulated(runner, seed, 40, 40)
    cache = runner.folder / "cache"
    empty = {"NUMBA_CACHE_DIR": cache / "numba", "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    warm = _pymc(runner, full, "centred", seed, _LONG)
    cold = runner.peer("PyMC: first fit", first_fit, "pymc", short, "centred", seed, 10, **empty)
    waits = {
        "The first fit on a machine": (
            runner.ours("ours: first fit", first_fit, "ours", short, "MELSM 2", seed, **empty),
            cold,
        ),
        "The same formula, new data": (_median(runner, full, "MELSM 2", seed), warm),
    }
    for name in ("Another predictor", "Another random slope"):
        waits[name] = (runner.ours(f"ours: {name}", ours, full, name, seed), warm)
    return [
        {
            "Before sampling starts": name,
            "Seconds from launch": mine["to_sampling"],
            "PyMC: compiling alone": theirs["compile"],
            "Ours / theirs": mine["to_sampling"] / theirs["compile"],
        }
        for name, (mine, theirs) in waits.items()
    ]


def tables(runner, seed):
    if not (PEERS / "make_diary.py").exists():
        print("paper_model: not run, as DYADMELSM_PEERS is not set", file=sys.stderr)
        return
    other, real = simulated(runner, seed + 1, 40, 40), runner.folder / "real.csv"
    runner.command(real.name, [sys.executable, PEERS / "real_diary.py", real])
    runner.ours("ours: filling the cache", ours, other, "MELSM 2", seed)
    for form in _FORMS:
        runner.peer(f"PyMC: filling the cache, {form}", pymc, other, form, seed, 10)
    yield "MELSM 2 at full size", list(_rates(runner, simulated(runner, seed), seed, False))
    yield "MELSM 2 on the real diary", list(_rates(runner, real, seed, True))
    yield "From the shell to a table", list(_to_table(runner, simulated(runner, seed), seed))
    yield "Larger models and data", _costs(runner, seed)
    after = runner.ours("ours: after the fit", after_the_fit, simulated(runner, seed), seed)
    del after["total"]
    after["Peak MB"] = after.pop("peak")
    yield "Over the fit's time, at full size", [after]
    yield "Waiting", _waits(runner, seed)
