"""Likelihood fits beside R and the Python peers, and the binary APIM beside Bambi.

A time runs from the data frame to the answer, with the libraries loaded. Each side also gives a
number, to show that both did the same work.
"""

import os
import re
import shlex
import warnings

import inputs
import numpy as np
import pandas as pd
from runner import HERE, median_time, timed
from samplers import least_ess, rate

import dyadmelsm as dm

RSCRIPT = shlex.split(os.environ.get("RSCRIPT", "Rscript"))
_GROWTH = "satisfaction ~ time + (1 + time | person)"
_LARGE = (
    "y ~ x + (1 + x | person)",
    "y ~ x + ar(1) + (1 + x | person)",
    "y ~ x + (1 | rater) + (1 | item)",
)
_TWINS = "stutter ~ sex + age + (1 | tvparnr)"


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


def diary(seed):
    """274 simulated couples on 92 days, with 3% of the answers missed."""
    rng = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product([range(274), range(92), ["man", "woman"]])
    frame = cells.to_frame(index=False, name=["dyad", "day", "role"]).sample(
        49_000, random_state=rng
    )
    frame["id"], frame["x"] = 2 * frame["dyad"] + (frame["role"] == "man"), rng.normal(size=49_000)
    own, shared = rng.normal(size=(2, 548))[:, frame["id"]], rng.normal(size=274)[frame["dyad"]]
    daily = 0.3 * rng.normal(size=92)[frame["day"]]
    return frame.assign(
        y=own[0] + 0.4 * own[1] * frame["x"] + shared + daily + rng.normal(size=49_000)
    )


def ratings(seed):
    """3,000 simulated raters, crossed at random with 600 items."""
    rng = np.random.default_rng(seed)
    rater, item, x = (
        rng.integers(3000, size=49_000),
        rng.integers(600, size=49_000),
        rng.normal(size=49_000),
    )
    y = x + rng.normal(size=3000)[rater] + rng.normal(size=600)[item] + rng.normal(size=49_000)
    return pd.DataFrame({"rater": rater, "item": item, "x": x, "y": y})


def cases(seed):
    """The peer, the task and its name, the formulas and the data."""
    plain = book() | {
        "49,000 rows, slopes": ("y ~ x + (x | id)", diary(seed)),
        "49,000 rows, nested": ("y ~ x + (1 | dyad/id)", diary(seed)),
        "49,000 rows, crossed": ("y ~ x + (1 | rater) + (1 | item)", ratings(seed)),
    }
    for name in ("anchoring", "speed dating"):
        yield "pbkrtest", "kenward-roger", name, plain[name][:1], plain[name][1]
    larger, abroad = plain["abroad"]
    yield "pbkrtest", "bootstrap", "abroad", [larger, "everest_meters ~ x + (1 | referrer)"], abroad
    yield "nlme", "growth", "kashy", [_GROWTH], dm.load_data("kashy")
    twins = dm.load_data("twinstut").assign(age=lambda d: d["age"] - d["age"].mean())
    unique = twins.assign(age=twins["age"] + np.random.default_rng(seed).random(len(twins)))
    yield "lme4", "quadrature", "twins", [_TWINS], twins
    yield "lme4", "quadrature", "twins, no two ages alike", [_TWINS], unique
    for peer in ("lme4", "mixedlm", "statsmodels"):
        for name, (formula, frame) in plain.items():
            if peer != "statsmodels" or re.fullmatch(_ONE_GROUPING, formula):
                yield peer, "fit", name, [formula], frame


def _bootstrap(frame, *formulas):
    fits = {formula: dm.Model(formula, frame).fit_ml() for formula in formulas}
    return dm.compare(fits, bootstrap=1000, random_seed=1, progressbar=False)["statistic"].max()


def _growth(frame, formula):
    data = dm.DyadData(frame, dyad="dyad", partner="role", day="day")
    return dm.Model(formula, data).fit_reml().deviance


def _by_mixedlm(frame, formula):
    import mixedlm

    return mixedlm.lmer(formula, frame).deviance


_ONE_GROUPING = r"([^|]*) \+ \(([^|]*) \| (\w+)\)"


def _by_statsmodels(frame, formula):
    from statsmodels.formula.api import mixedlm

    fixed, random, group = re.fullmatch(_ONE_GROUPING, formula).groups()
    return -2 * mixedlm(fixed, frame, re_formula=random, groups=group).fit().llf


_IN_PYTHON = {
    "fit": lambda frame, formula: dm.Model(formula, frame).fit_reml().deviance,
    "kenward-roger": lambda frame, formula: (
        dm.Model(formula, frame).fit_reml().summary()["df"].iloc[0]
    ),
    "bootstrap": _bootstrap,
    "growth": _growth,
    "quadrature": lambda frame, formula: dm.Model(formula, frame, "bernoulli").fit_ml().deviance,
    "mixedlm": _by_mixedlm,
    "statsmodels": _by_statsmodels,
}
_TASK_NAMES = {
    "fit": "REML",
    "kenward-roger": "REML and Kenward–Roger",
    "bootstrap": "1,000 bootstrap replicates",
    "growth": "Dyadic growth curve",
    "quadrature": "Quadrature",
}


def in_python(task, file, *formulas):
    warnings.simplefilter("ignore")
    frame = pd.read_csv(file)
    first, _ = timed(lambda: _IN_PYTHON[task](frame, *formulas))
    seconds, check = median_time(lambda: _IN_PYTHON[task](frame, *formulas))
    return {"seconds": min(first, seconds), "check": check}


def _row(runner, peer, task, name, formulas, frame):
    label, file = f"{_TASK_NAMES[task]}: {name}", runner.folder / "rows.csv"
    frame.to_csv(file, index=False)
    mine = runner.ours(f"ours: {label}", in_python, task, file, *formulas)
    if peer in _IN_PYTHON:
        theirs = runner.peer(f"{peer}: {label}", in_python, peer, file, *formulas)
    else:
        command = [*RSCRIPT, HERE / "lme4.R", task, file, *formulas]
        theirs = runner.command(f"{peer}: {label}", command, is_peer=True)
    return {
        "Task": label,
        "Rows": len(frame),
        "Peer": peer,
        "Ours, s": mine["seconds"],
        "Theirs, s": theirs["seconds"],
        "Theirs / ours": theirs["seconds"] / mine["seconds"],
        "Answers differ by": f"{abs(mine['check'] - theirs['check']):.0e}" if theirs else "",
    }


def large_kenward_roger(formula, seed):
    data = dm.DyadData(diary(seed), dyad="dyad", partner="role", day="day")
    rows = data if "person" in formula else ratings(seed)
    return {"seconds": timed(lambda: _IN_PYTHON["kenward-roger"](rows, formula))[0]}


def _large(runner, formula, seed):
    found = runner.ours(f"ours: Kenward–Roger, {formula}", large_kenward_roger, formula, seed)
    return {"Formula": f"`{formula}`", "Seconds": found["seconds"], "Peak MB": found["peak"]}


def long_series(couples, occasions, in_real_time, seed):
    """Of REML, and of Kenward–Roger with the robust errors. A tenth of the answers is missed."""
    warnings.simplefilter("ignore")

    def model(occasions):
        frame, keys = inputs.diary(couples, occasions, seed), {"day": "day"}
        if in_real_time:
            late = np.random.default_rng(seed).uniform(0, 0.5, (couples, occasions + 1))
            day, prompt = np.divmod(frame["day"], 8)
            hours = 24 * day + 1.5 * prompt + late[frame["couple"], frame.pop("day")]
            frame["sent"] = pd.Timestamp("2024-05-06 09:00") + pd.to_timedelta(hours, "h")
            keys = {"time": "sent"}
        data = dm.DyadData(frame, dyad="couple", partner="role", **keys)
        return dm.Model("y ~ x + ar(1) + (1 | person)", data)

    model(16).fit_reml().summary()
    fitting, fit = timed(model(occasions).fit_reml)
    return {"fit": fitting, "tests": timed(fit.summary)[0]}


def _long(runner, occasions, in_real_time, seed):
    name = f"{occasions:,}" + (", in continuous time" if in_real_time else "")
    found = runner.ours(f"ours: series of {name}", long_series, 30, occasions, in_real_time, seed)
    return {
        "Occasions": name,
        "REML, s": found["fit"],
        "Kenward–Roger, s": found["tests"],
        "Peak MB": found["peak"],
    }


def _binary_apim(name):
    if name == "acitelli":
        data = dm.DyadData(dm.load_data(name), dyad="cuplid", partner="gender")
        formula = "I(simhob == 1) ~ center(other_pos)"
        return dm.APIM(formula, data, family="bernoulli", distinguishable=False)
    # Bambi takes minutes for all of them.
    twins = dm.load_data("twinstut")
    twins = twins[twins.groupby("tvparnr").ngroup() % 10 == 0]
    data = dm.DyadData(twins, dyad="tvparnr", person="nr")
    return dm.Model("stutter ~ sex + center(age) + (1 | dyad)", data, family="bernoulli")


def _by_fit(model, seed):
    return model.fit(random_seed=seed, progressbar=False).summary()["ess_bulk"].min()


def _by_bambi(model, seed):
    """The formula that a user of Bambi would write, with our columns and priors."""
    from bambi import Model, Prior

    design, each = model._design, (prior.distribution for prior in model._priors.each)
    *coefficients, sd = (Prior(prior.name, **dict(prior.args)) for prior in each)
    columns = {f"x{j}": c.values for j, c in enumerate(design.predictors["mu"].columns) if j}
    priors = dict(zip(["Intercept", *columns], coefficients, strict=True))
    priors["1|dyad"] = Prior("Normal", mu=0, sigma=sd)
    frame = pd.DataFrame({"y": design.outcome.values, "dyad": design.index.dyad, **columns})
    built = Model(f"y ~ {' + '.join(columns)} + (1|dyad)", frame, "bernoulli", priors)
    found = built.fit(chains=4, inference_method="nutpie", random_seed=seed, progressbar=False)
    draws = found["posterior"].to_dataset()
    return least_ess(draws[[name for name in draws if draws[name].ndim == 2]])


def sampled(by, name, seed):
    run, model = {"fit": _by_fit, "bambi": _by_bambi}[by], _binary_apim(name)
    # A first run loads the libraries and fills the compilers' caches.
    run(_binary_apim("acitelli"), seed)
    seconds, ess = timed(lambda: run(model, seed))
    return {"seconds": seconds, "ess": ess}


def _beside_bambi(runner, name, seed):
    mine = runner.ours(f"ours: fit, {name}", sampled, "fit", name, seed)
    theirs = runner.peer(f"Bambi: {name}", sampled, "bambi", name, seed)
    return {
        "Binary APIM": name,
        "Seconds": mine["seconds"],
        "ESS/s": rate(mine),
        "Bambi: seconds": theirs["seconds"],
        "Bambi: ESS/s": rate(theirs),
        "Ratio": rate(mine) / rate(theirs),
    }


def tables(runner, seed):
    yield "Likelihood fits", [_row(runner, *case) for case in cases(seed)]
    yield "REML and Kenward–Roger at 49,000 rows", [_large(runner, each, seed) for each in _LARGE]
    long = [_long(runner, n, real, seed) for real in (False, True) for n in (100, 1000)]
    yield "Long series of 30 couples, with `ar(1)`", long
    yield (
        "Beside Bambi",
        [_beside_bambi(runner, name, seed) for name in ("acitelli", "a tenth of twinstut")],
    )
