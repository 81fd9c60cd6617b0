"""Every public call but `fit`: the first in a new process, a later one, and the process's peak memory."""

import sys
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import SIZES, couples, diary
from runner import timed

import dyadmelsm as dm

_MEAN = "y ~ (x + partner(x)) * log(years) + (1 + x | person)"
_OBSERVED = {"predictors": "observed"}
_MELSM = (_MEAN, "sigma ~ x + (1 | person)", "rho ~ (1 | dyad)", "tau_sigma ~ log(years)")
_LAGS = "y ~ lag(y) + lag(partner(y)) + (1 | person)"
_MODERATED = "y ~ x * partner(x) + I(x**2) + I(partner(x)**2) + C(day) + (1 | person)"
_QUIET = {"random_seed": 1, "progressbar": False}


class Given:
    """What a call starts from. Each is made before the clock starts."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.csv, self.sav = self.folder / "diary.csv", self.folder / "diary.sav"

    data = cached_property(lambda self: couples(self.csv))
    wide = cached_property(lambda self: pd.read_csv(self.folder / "wide.csv"))
    model = cached_property(lambda self: dm.Model(dm.Formula(*_MELSM), self.data, **_OBSERVED))
    linear = cached_property(lambda self: dm.Model(_MEAN, self.data, **_OBSERVED))
    binary = cached_property(
        lambda self: dm.Model(
            "event ~ x + partner(x) + (1 | person)", self.data, "bernoulli", **_OBSERVED
        )
    )
    once = cached_property(lambda self: self.data.query("day == 1"))
    fit = cached_property(lambda self: dm.load(self.folder / "fit.nc"))
    fits = cached_property(lambda self: {"a": dm.load(self.folder / "simpler.nc"), "b": self.fit})
    fit_and_csv = cached_property(lambda self: (self.fit, self.csv))
    lagged = cached_property(lambda self: dm.load(self.folder / "lagged.nc"))
    reml = cached_property(lambda self: self.linear.fit_reml())
    moderated = cached_property(
        lambda self: dm.Model(_MODERATED, self.data, **_OBSERVED).fit_reml()
    )
    imputed = cached_property(lambda self: [_completed(self.data, seed) for seed in range(5)])
    ml = cached_property(lambda self: self.binary.fit_ml())
    size = cached_property(lambda self: self.data.frame[["couple", "day"]].nunique().tolist())


def _drawn(axes):
    np.ravel(axes)[0].figure.savefig("figure.png")


def _completed(data, seed):
    x = data.frame["x"] + np.random.default_rng(seed).normal(0, 0.3, len(data.frame))
    return dm.Model(_MEAN, data.assign(x=x), **_OBSERVED).fit_reml()


def _mediation(data):
    formula = dm.Formula("y ~ x + partner(x)", "later ~ x + partner(x) + y + partner(y)")
    return dm.Model(formula, data).fit_reml().mediation("x", "y", "later")


def _replace_outcome(data):
    import pymc as pm

    model = dm.Model(dm.Formula(*_MELSM[:2], "rho ~ 0"), data, **_OBSERVED)
    model.replace_outcome(lambda mu, sigma: pm.Laplace.dist(mu, sigma))


def _carry_over(data):
    """The diary's days as five prompts a day, at random times."""
    frame = data.frame
    day, prompt = np.divmod(frame.pop("day"), 5)
    late = np.random.default_rng(0).uniform(0, 1.5, len(frame))[data.index.occasion]
    sent = pd.Timestamp("2024-05-06 09:00") + pd.to_timedelta(24 * day + 2 * prompt + late, "h")
    keys = {word: name for word, name in data.keys.declared.items() if word != "day"}
    timed = dm.DyadData(frame.assign(sent=sent), time="sent", **keys)
    return dm.Model("y ~ x + ar(1) + (1 | person)", timed).fit_reml().carry_over()


def _power(size, method, replicates, cores=None):
    formula = dm.Formula("y ~ x + (1 | person)", *["sigma ~ x + (1 | person)"] * (not method))
    return dm.power(
        formula, *size, {"x": 0.1}, method=method, replicates=replicates, cores=cores, **_QUIET
    )


# What each needs of `Given`, and the call.
CALLS = {
    "`DyadData`, CSV": ("csv", couples),
    "`DyadData`, SPSS": ("sav", couples),
    "`from_wide`": (
        "wide",
        lambda wide: dm.DyadData.from_wide(
            wide, {"w": "{var}_woman", "m": "{var}_man"}, "couple", "day"
        ),
    ),
    "`describe`": ("data", lambda data: repr(data.describe())),
    "`query`, `assign`, `score`": (
        "data",
        lambda data: data.query("day > 1").assign(z=1).score("both", ["y", "capped"]),
    ),
    "`reliability`": ("data", lambda data: data.reliability(["y", "capped", "x"])),
    "`descriptives`": ("data", lambda data: data.descriptives(["y", "x"])),
    "`correlations`": ("data", lambda data: data.correlations(["y", "x"])),
    "`pairwise`, `to_xarray`": ("data", lambda data: (data.pairwise(), data.to_xarray())),
    "`interdependence`": ("once", lambda data: dm.interdependence(data, "y")),
    "`Model`, printed": (
        "data",
        lambda data: repr(dm.Model(dm.Formula(*_MELSM), data, **_OBSERVED)),
    ),
    "`APIM`": ("data", lambda data: dm.APIM("y ~ x", data, **_OBSERVED)),
    "`pymc_model`": ("model", lambda model: model.pymc_model),
    "`levels`": ("model", lambda model: model.levels("person")),
    "`replace_outcome`": ("data", _replace_outcome),
    "`prior_predictive`": ("model", lambda model: model.prior_predictive(random_seed=1)),
    "`simulate`": ("fit", lambda fit: fit.model.simulate(fit, random_seed=1)),
    "`MELSMSequence.fit`": ("model", lambda model: dm.MELSMSequence(model).fit(**_QUIET)),
    "`summary`": ("fit", lambda fit: repr(fit.summary())),
    "`summary`, standardised": ("fit", lambda fit: fit.summary(standardised=True)),
    "`idata`": ("fit", lambda fit: fit.idata),
    "`to_arviz()`": ("fit", lambda fit: fit.to_arviz()),
    "`fit_from()`": (
        "fit",
        lambda fit: fit.model.fit_from(fit.to_arviz() if fit._design.joint else fit.idata),
    ),
    "`effects`": ("fit", lambda fit: fit.effects()),
    "`hypothesis`, `partner_differences`, `slopes`": (
        "fit",
        lambda fit: (fit.hypothesis("x[woman] > 0"), fit.partner_differences(), fit.slopes("x")),
    ),
    "`icc`, `r2`": ("fit", lambda fit: (fit.icc(), fit.r2())),
    "`predict`": ("fit", lambda fit: fit.predict()),
    "`predict`, responses": ("fit", lambda fit: fit.predict(kind="response", random_seed=1)),
    "`ppc`": ("fit", lambda fit: fit.ppc()),
    "`prior_sensitivity`": ("fit", lambda fit: fit.prior_sensitivity()),
    "`loo`": ("fit", lambda fit: fit.loo()),
    '`loo("dyad")`': ("fit", lambda fit: fit.loo("dyad")),
    "`compare`": ("fits", lambda fits: dm.compare(fits)),
    "`second_stage`": (
        "fit_and_csv",
        lambda given: given[0].second_stage("later ~ mu + sigma", data=given[1], **_QUIET),
    ),
    "`plot.lines`": ("fit", lambda fit: _drawn(fit.plot.lines("x"))),
    "`plot.diary`": ("fit", lambda fit: _drawn(fit.plot.diary())),
    "`plot.network`": ("lagged", lambda fit: _drawn(fit.plot.network())),
    "`table`, Word": ("fit", lambda fit: fit.table("table.docx")),
    "`dm.table`, results": (
        "fit",
        lambda fit: dm.table([fit.partner_differences(), fit.effects()], "results.docx"),
    ),
    "`report`": ("fit", lambda fit: fit.report("report.html")),
    "`save`": ("fit", lambda fit: fit.save("saved.nc")),
    "`load`": ("folder", lambda folder: dm.load(folder / "fit.nc")),
    "`fit_reml`": ("linear", lambda model: model.fit_reml()),
    "`summary`, Kenward–Roger": ("reml", lambda fit: fit.summary()),
    "`anova`": ("reml", lambda fit: fit.anova()),
    "`marginal_means`, `pairs`": (
        "moderated",
        lambda fit: fit.marginal_means("day").pairs(),
    ),
    "`johnson_neyman`": ("moderated", lambda fit: fit.johnson_neyman("x", "partner(x)")),
    "`surface`": ("moderated", lambda fit: fit.surface("x", "partner(x)")),
    "`plot.interaction`": (
        "moderated",
        lambda fit: _drawn(fit.plot.interaction("x", "partner(x)")),
    ),
    "`plot.johnson_neyman`": (
        "moderated",
        lambda fit: _drawn(fit.plot.johnson_neyman("x", "partner(x)", at={"x": 0})),
    ),
    "`plot.surface`": ("moderated", lambda fit: _drawn(fit.plot.surface("x", "partner(x)"))),
    "`pool`, `summary` of five REML fits": ("imputed", lambda fits: dm.pool(fits).summary()),
    "`effects`, `predict` after REML": ("reml", lambda fit: (fit.effects(), fit.predict())),
    "`profile`, one SD": ("reml", lambda fit: fit.profile("sd(x[woman] | person)")),
    "`bootstrap`, 100 replicates": ("reml", lambda fit: fit.bootstrap(100, **_QUIET)),
    "`distinguishability`": ("linear", lambda model: model.distinguishability()),
    "`simplify_random_effects`": ("linear", lambda model: dm.simplify_random_effects(model)),
    "`fit_ml`, quadrature in two dimensions": ("binary", lambda model: model.fit_ml()),
    "`carry_over`, after `ar(1)` in continuous time by REML": ("data", _carry_over),
    "`mediation`, the APIMeM by REML": ("once", _mediation),
    "`fit_gee`": ("binary", lambda model: model.fit_gee()),
    "`odds_ratios`, `probabilities`": ("ml", lambda fit: (fit.odds_ratios(), fit.probabilities())),
    "`power`, 100 REML fits": ("size", lambda size: _power(size, "reml", 100)),
    "`power`, 10 Bayesian fits": ("size", lambda size: _power(size, None, 10)),
}
# A call that takes longer is not timed again: what only the first call pays is then lost in noise.
_LONG = 3
# These repeat a fit that is timed at every size.
_MANY_FITS = ("`MELSMSequence", "`bootstrap", "`power")


def prepare(folder, size, seed):
    import pyreadstat

    given, frame = Given(folder), diary(*SIZES[size], seed)
    given.folder.mkdir(exist_ok=True)
    frame.to_csv(given.csv, index=False)
    pyreadstat.write_sav(frame, given.sav)
    wide = frame.pivot(index=["couple", "day"], columns="role")
    wide.set_axis(wide.columns.map("_".join), axis=1).to_csv(given.folder / "wide.csv")
    given.model.fit(**_QUIET).save(given.folder / "fit.nc")
    given.linear.fit(**_QUIET).save(given.folder / "simpler.nc")
    dm.Model(_LAGS, given.data).fit(**_QUIET).save(given.folder / "lagged.nc")
    # These compile on a new machine.
    given.fit.loo("dyad"), given.reml.summary(), given.ml.summary()


def cold_and_warm(name, folder):
    warnings.simplefilter("ignore")
    needs, call = CALLS[name]

    def seconds():
        given = getattr(Given(folder), needs)
        return timed(lambda: call(given))[0]

    cold = seconds()
    return {"cold": cold, "warm": seconds() if cold < _LONG else cold}


def power_on(cores, replicates):
    return {"seconds": timed(lambda: _power((50, 14), None, replicates, cores))[0]}


def _calls(runner, folders):
    for name in CALLS:
        row = {"Call": name}
        for size, folder in folders.items():
            if name.startswith(_MANY_FITS) and size.startswith("ten times"):
                row[size.capitalize()] = ""
                continue
            found = runner.ours(f"ours: {name}, {size}", cold_and_warm, name, folder)
            row[size.capitalize()] = "{cold:.2f} / {warm:.2f} s, {peak:,.0f} MB".format_map(found)
        yield row


def _workers(runner, replicates):
    one, two = (
        runner.ours(f"ours: power, {replicates} on {n}", power_on, n, replicates)["seconds"]
        for n in (1, 2)
    )
    return {"Bayesian fits": replicates, "One worker, s": one, "Two": two, "Ratio": one / two}


def _commands(runner, folders):
    keys = ["--dyad", "couple", "--partner", "role", "--day", "day"]
    fit = [
        *keys,
        "--seed",
        1,
        "--predictors",
        "observed",
        *(word for text in _MELSM for word in ("--formula", text)),
    ]
    commands = {
        "`dyadmelsm describe`": ("describe", keys),
        "`dyadmelsm fit`": ("fit", fit),
        "`dyadmelsm fit --report --table`": (
            "fit",
            [*fit, "--report", "r.html", "--table", "t.docx"],
        ),
    }
    for name, (verb, options) in commands.items():
        row = {"Command": name}
        for size, folder in folders.items():
            command = [sys.executable, "-m", "dyadmelsm", verb, Given(folder).csv, *options]
            found = runner.command(f"ours: {name}, {size}", command)
            row[size.capitalize()] = "{total:.1f} s, {peak:,.0f} MB".format_map(found)
        yield row


def _imports(runner):
    for code in ("import pandas", "import dyadmelsm", "from dyadmelsm import DyadData, Model"):
        runs = [
            runner.command(f"ours: {code}, {n}", [sys.executable, "-c", code]) for n in range(5)
        ]
        yield {"In a new process": f"`{code}`", "Seconds": min(run["total"] for run in runs)}


def tables(runner, seed):
    folders = {size: runner.folder / size for size in SIZES}
    for size, folder in folders.items():
        runner.ours(f"ours: preparing {size}", prepare, folder, size, seed)
    yield "Importing", list(_imports(runner))
    yield "Calls: first / later", list(_calls(runner, folders))
    yield "The command line", list(_commands(runner, folders))
    yield "Power", [_workers(runner, replicates) for replicates in (200, 500)]
