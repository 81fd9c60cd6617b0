"""Several outcomes beside the hand-tuned peers, and items beside the plain model of their mean."""

import os
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import paper_model
from inputs import SIZES, couples
from jags import by_jags
from runner import HERE
from samplers import PEER_CHAINS, by_dyadmelsm, by_nutpie, least_ess, rate

import dyadmelsm as dm

_DYNAMIC = Path(os.environ.get("DYADMELSM_DATA", "")).resolve() / "dynamic"
_SCALE = "sigma ~ (1 | person)"
_MOODS = ("anxiety", "sadness", "vigor", "contentment")


def _each_on_all_lags(outcomes):
    lags = " + ".join(f"lag({y}) + lag(partner({y}))" for y in outcomes)
    return dm.Formula(*(f"{y} ~ {lags} + (1 + lag({y}) | person)" for y in outcomes), _SCALE)


def _world():
    return runpy.run_path(str(paper_model.PEERS / "make_system.py"))


def _two_moods(seed):
    return _world()["simulate"](seed=seed)


def two_moods(seed):
    data = dm.DyadData(_two_moods(seed), dyad="dyad", partner="role", day="day")
    return by_dyadmelsm(dm.Model(_each_on_all_lags(["pa", "na"]), data), seed)


def pymc(seed):
    """Its mixed form, which is ten times as good as the non-centred one."""
    peer = runpy.run_path(str(paper_model.PEERS / "pymc_system.py"))
    return by_nutpie(partial(peer["build"], _two_moods(seed), "mixed"), peer["REPORTED"], seed)


def gibbs(seed, warm_up=200, draws=700, chains=PEER_CHAINS):
    """JAGS stands in for Mplus. `worst_z` says how far a level or lag lies from the truth, in SDs."""
    import xarray as xr

    grid = _two_moods(seed).set_index(["dyad", "day", "role"]).to_xarray()
    y, others = np.concatenate([grid["pa"], grid["na"]], axis=2), ~np.eye(4, dtype=bool)
    data = {"y": y, "couples": len(y), "days": y.shape[1], "unit": np.eye(4)}
    data |= {"other": np.nonzero(others)[1].reshape(4, 3) + 1, "guess": np.array([0.5, 0.1, 0.3])}
    levels, log_sds = np.nanmean(y, axis=1), np.log(np.nanstd(y, axis=1))
    starts = {"own_level": levels, "own_log_sd": log_sds, "inertia": np.full(levels.shape, 0.3)}
    starts |= {"level": levels.mean(axis=0), "mean_inertia": np.full(4, 0.3)}
    starts["precision"] = np.eye(4) / data["guess"][:, None, None] ** 2
    starts["y"] = np.where(np.isnan(y), levels[:, None], np.nan)
    names = ["level", "mean_inertia", "cross", "log_sd", "covariance", "links"]
    found, seconds = by_jags(
        HERE / "two_moods.jags", data, starts, names, seed, warm_up, draws, chains
    )

    covariance = found.pop("covariance").reshape(chains, draws, 4, 4, 3)
    sd, (i, j) = np.sqrt(covariance[:, :, range(4), range(4)]), np.tril_indices(4, -1)
    found |= {"sd": sd, "cor": covariance[:, :, i, j] / (sd[:, :, i] * sd[:, :, j])}
    reported = np.concatenate([x.reshape(chains, draws, -1) for x in found.values()], axis=2)
    world = _world()
    cross = world["LAGS"][others].reshape(4, 3).ravel("F")
    truth = np.concatenate([world["LEVEL"], np.diag(world["LAGS"]), cross])
    known = reported[..., : len(truth)]
    return {
        "ess": least_ess(xr.Dataset({"x": (("chain", "draw", "parameter"), reported)})),
        "seconds": seconds,
        "worst_z": np.abs((known.mean(axis=(0, 1)) - truth) / known.std(axis=(0, 1))).max(),
    }


def four_moods(seed):
    data = dm.DyadData(dm.load_data("barkalifa"), dyad="couple", partner="role", day="day")
    return by_dyadmelsm(dm.Model(_each_on_all_lags(_MOODS), data), seed)


def hamaker(seed):
    slopes = {"CL": "lag(CL) + within(TE)", "TE": "lag(TE) + lag(CL)"}
    formula = dm.Formula(*(f"{y} ~ {x} + (1 + {x} | person)" for y, x in slopes.items()), _SCALE)
    data = dm.DyadData(_DYNAMIC / "hamaker.csv", person="person", day="time")
    return by_dyadmelsm(dm.Model(formula, data), seed)


def _geschwind(seed):
    frame, items = pd.read_csv(_DYNAMIC / "geschwind.csv"), ["worry", "fear", "sad"]
    frame = frame.assign(y=frame[items].mean(axis=1))
    return dm.DyadData(frame, person="subjn", day="time")


def _sema(seed):
    keys = {"person": "PARTICIPANT_ID", "time": "SCHEDULED_TS", "duplicates": "first"}
    file = _DYNAMIC.parent / "as-saved" / "sema3_export.csv"
    return dm.DyadData(file, **keys, missing=["<no-response>", "<not-shown>"]).score("y", _IMPULSES)


def _with_error(inertia, seed):
    """A state of variance 1 at a reliability of .6, with a tenth of the answers missed."""
    rng, (n, days) = np.random.default_rng(seed), SIZES["usual"]
    state = rng.normal(size=(n, 2, days))
    for day in range(1, days):
        state[..., day] = inertia * state[..., day - 1] + np.sqrt(1 - inertia**2) * state[..., day]
    y = state + rng.normal(0, 0.8, (n, 2, 1)) + rng.normal(0, np.sqrt(0.4 / 0.6), state.shape)
    keys = [range(n), ["woman", "man"], range(1, days + 1)]
    index = pd.MultiIndex.from_product(keys, names=["couple", "role", "day"])
    return couples(pd.DataFrame({"y": y.ravel()}, index)[rng.random(y.size) > 0.1].reset_index())


_PLAIN = "y ~ lag(y) + (1 | person)"
_IMPULSES = ["SPUR_OF_MOMENT", "SAID_WOUT_THINK", "SPENT_MORE", "FELT_IMPATIENT"]
# The data, and the formulas that are timed beside the plain one in whole steps.
MEASURED = {
    "Three items: geschwind": (_geschwind, [_PLAIN, "y =~ worry + fear + sad"]),
    "Continuous time: sema3": (_sema, [_PLAIN]),
    "Continuous time and four items": (_sema, [_PLAIN, f"y =~ {' + '.join(_IMPULSES)}"]),
    "Continuous time and a level for each day": (_sema, [f"{_PLAIN} + (1 | person:day)"]),
    "One item with error, inertia .6": (partial(_with_error, 0.6), [_PLAIN, "error ~ 1"]),
    "One item with error, inertia .25": (partial(_with_error, 0.25), [_PLAIN, "error ~ 1"]),
}


def measured(name, latent, seed):
    data, formulas = MEASURED[name]
    formulas, interval = (formulas, None) if latent else ([_PLAIN], False)
    return by_dyadmelsm(dm.Model(dm.Formula(*formulas), data(seed), interval=interval), seed)


def _row(name, result):
    marks = "*" * (result["runs"] > 1) + "†" * (result["ok"] is False)
    return {
        "Model": name + marks,
        "Seconds": result["seconds"],
        "Least ESS": result["ess"],
        "Peak MB": result["peak"],
    }


def tables(runner, seed):
    ours = runner.ours("ours: two moods", two_moods, seed)
    theirs = runner.peer("PyMC: two moods", pymc, seed)
    full_size = paper_model.simulated(runner, seed)
    melsm = runner.ours(
        "ours: MELSM 2, beside systems", paper_model.ours, full_size, "MELSM 2", seed
    )
    runs = {
        "Two moods": ours,
        "Two moods, by PyMC": theirs,
        "Two moods, by JAGS": runner.peer("JAGS: two moods", gibbs, seed),
        "Hamaker's model 3": runner.ours("ours: Hamaker", hamaker, seed),
        "Bar-Kalifa's four moods": runner.ours("ours: four moods", four_moods, seed),
        "MELSM 2 at full size": melsm,
    }
    rows = [_row(name, run) | {"ESS/s": rate(run)} for name, run in runs.items()]
    yield "Several outcomes (* ran again, † not converged)", rows
    rows = []
    for name in MEASURED:
        latent, plain = (runner.ours(f"ours: {name}, {x}", measured, name, x, seed) for x in (1, 0))
        ratio = {
            "Plain: seconds": plain["seconds"],
            "Time for the same ESS": rate(plain) / rate(latent),
        }
        rows.append(_row(name, latent) | ratio)
    yield "Items, error and real time", rows
