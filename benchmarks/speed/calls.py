"""Every public call but `fit`, with libraries loaded, and as a share of the fit that it follows."""

import sys
import warnings
from copy import copy
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import SIZES, couples, diary
from runner import timed

import dyadmelsm as dm

_MEAN = "y ~ (x + partner(x)) * log(years) + (1 + x | person)"
_OBSERVED = {"predictors": "observed"}
_MELSM = (_MEAN, "sigma ~ x + (1 | person)", "rho ~ (1 | dyad)", "tau_sigma ~ log(years)")
_MODERATED = "y ~ x * partner(x) + I(x**2) + I(partner(x)**2) + C(day) + (1 | person)"
_SCALE, _SLOPE = "sigma ~ (1 | person)", "within({0}) + (1 + within({0}) | person)"
_LAGS = "y ~ lag(y) + lag(partner(y)) + (1 + lag(y) | person)"
_SEVEN_STEPS = {"bounds": (1, 7), "step": 1}
_QUIET = {"random_seed": 1, "progressbar": False}
# The Bayesian fits, by their formulas and options. Most calls follow the first.
_FITS = {
    "MELSM": (_MELSM, _OBSERVED),
    "Simpler": ([_MEAN], _OBSERVED),
    "Lags": ([_LAGS, _SCALE], {}),
    "Mediation": ([f"y ~ {_SLOPE.format('x')}", f"next ~ within(x) + {_SLOPE.format('y')}"], {}),
    "Latent x": (["y ~ within(x) + partner(x) + (1 | person)", _SCALE], {}),
    "Ratings": (["rating ~ x + (1 | person)", _SCALE], _SEVEN_STEPS),
    "Lagged ratings": (["rating ~ lag(rating) + x + (1 | person)", _SCALE], _SEVEN_STEPS),
    "Two outcomes": ([f"{y} ~ lag(y) + lag(next) + (1 | person)" for y in ("y", "next")], {}),
    "Items": (["f ~ lag(f) + (1 | person)", "f =~ first + second + third"], {}),
}
_KINDS = list(_FITS)[2:]  # each has a column, at the usual size


class Given:
    """What a call starts from. Each is made before the clock starts."""

    def __init__(self, folder, kind="MELSM"):
        self.folder, self.kind = Path(folder), kind
        self.csv, self.sav = self.folder / "diary.csv", self.folder / "diary.sav"

    def model_of(self, kind):
        formulas, options = _FITS[kind]
        return dm.Model(dm.Formula(*formulas), self.data, **options)

    def loaded(self, kind):
        return dm.load(self.folder / f"{kind}.nc")

    def _of_events(self, terms):
        return dm.Model(f"event ~ x + partner(x) + {terms}", self.data, "bernoulli", **_OBSERVED)

    data = cached_property(lambda self: couples(self.csv))
    wide = cached_property(lambda self: pd.read_csv(self.folder / "wide.csv"))
    model = cached_property(lambda self: self.model_of("MELSM"))
    linear = cached_property(lambda self: self.model_of("Simpler"))
    binary = cached_property(lambda self: self._of_events("(1 | person)"))
    once = cached_property(lambda self: self.data.query("day == 1"))
    fit = cached_property(lambda self: self.loaded(self.kind))
    fits = cached_property(lambda self: {"a": self.loaded("Simpler"), "b": self.fit})
    fit_and_csv = cached_property(lambda self: (self.fit, self.csv))
    lagged = cached_property(lambda self: self.loaded("Lags"))
    mediated = cached_property(lambda self: self.loaded("Mediation"))
    reml = cached_property(lambda self: self.linear.fit_reml())
    moderated = cached_property(
        lambda self: dm.Model(_MODERATED, self.data, **_OBSERVED).fit_reml()
    )
    imputed = cached_property(lambda self: [_completed(self.data, seed) for seed in range(5)])
    ml = cached_property(lambda self: self._of_events("(1 | dyad)").fit_ml())
    timed = cached_property(lambda self: _in_real_time(self.data).fit_reml())
    size = cached_property(lambda self: self.data.frame[["couple", "day"]].nunique().tolist())


def _drawn(axes):
    from matplotlib import pyplot

    np.ravel(axes)[0].figure.savefig("figure.png")
    pyplot.close("all")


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


def _in_real_time(data):
    """The diary's days as five prompts a day, at random times."""
    frame = data.frame
    day, prompt = np.divmod(frame.pop("day"), 5)
    late = np.random.default_rng(0).uniform(0, 1.5, len(frame))[data.index.occasion]
    sent = pd.Timestamp("2024-05-06 09:00") + pd.to_timedelta(24 * day + 2 * prompt + late, "h")
    keys = {word: name for word, name in data.keys.declared.items() if word != "day"}
    stamped = dm.DyadData(frame.assign(sent=sent), time="sent", **keys)
    return dm.Model("y ~ x + ar(1) + (1 | person)", stamped)


def _power(size, method, replicates, cores=None):
    formula = dm.Formula("y ~ x + (1 | person)", *["sigma ~ x + (1 | person)"] * (not method))
    return dm.power(
        formula, *size, {"x": 0.1}, method=method, replicates=replicates, cores=cores, **_QUIET
    )


# What each needs of `Given`, and the call.
CALLS = {
    "`DyadData`, CSV": ("csv", couples),
    "`DyadData`, SPSS": ("sav", couples),
    "`read_table`, `load_data`": ("csv", lambda csv: (dm.read_table(csv), dm.load_data("diary"))),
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
    "`join`": (
        "data",
        lambda data: data.join(data.frame.groupby("couple")["x"].mean().rename("z").reset_index()),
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
    "`update`, `on_rows_of`": ("model", lambda model: model.update(_MEAN).on_rows_of(model)),
    "`informed_by`": ("fit", lambda fit: fit.model.informed_by(fit)),
    "`maximal_model`": ("linear", lambda model: dm.maximal_model(model)),
    "`to_bambi`": (
        "data",
        lambda data: dm.Model(
            dm.Formula("y ~ x + (1 | dyad)", "rho ~ 0"), data, distinguishable=False
        ).to_bambi(),
    ),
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
        lambda fit: fit.model.fit_from(fit.idata),
    ),
    "`effects`": ("fit", lambda fit: fit.effects()),
    "`hypothesis`, `partner_differences`, `slopes`": (
        "fit",
        lambda fit: (fit.hypothesis("x[woman] > 0"), fit.partner_differences(), fit.slopes("x")),
    ),
    "`marginal_means`, Bayesian": ("fit", lambda fit: fit.marginal_means("partner").pairs()),
    "`johnson_neyman`, Bayesian": ("fit", lambda fit: fit.johnson_neyman("x", "log(years)")),
    "`apim`, `implied_slopes`": ("fit", lambda fit: (fit.apim(), fit.implied_slopes())),
    "`mediation`": ("mediated", lambda fit: fit.mediation("x", "y", "next")),
    "`icc`, `r2`": ("fit", lambda fit: (fit.icc(), fit.r2())),
    "`predict`": ("fit", lambda fit: fit.predict()),
    "`predict`, responses": ("fit", lambda fit: fit.predict(kind="response", random_seed=1)),
    "`ppc`": ("fit", lambda fit: fit.ppc()),
    "`prior_sensitivity`": ("fit", lambda fit: fit.prior_sensitivity()),
    "`loo`": ("fit", lambda fit: fit.loo()),
    '`loo("dyad")`': ("fit", lambda fit: fit.loo("dyad")),
    "`loo(refit=True)`": ("fit", lambda fit: fit.loo("dyad", refit=True, progressbar=False)),
    "`kfold`, 5 folds": ("fit", lambda fit: fit.kfold(5, progressbar=False)),
    "`distinguishability`, by LOO": ("fit", lambda fit: fit.distinguishability(progressbar=False)),
    "`compare`": ("fits", lambda fits: dm.compare(fits)),
    "`second_stage`": (
        "fit_and_csv",
        lambda given: given[0].second_stage("later ~ mu + sigma", data=given[1], **_QUIET),
    ),
    "`plot.lines`": ("fit", lambda fit: _drawn(fit.plot.lines("x"))),
    "`plot.diary`": ("fit", lambda fit: _drawn(fit.plot.diary())),
    "`plot.network`": ("lagged", lambda fit: _drawn(fit.plot.network())),
    "`plot.coefficients`": (
        "fit",
        lambda fit: _drawn(fit.plot.labelled({"y": "Mood"}).coefficients()),
    ),
    "`plot.correlations`": ("fit", lambda fit: _drawn(fit.plot.correlations())),
    "`plot.tau`": ("fit", lambda fit: _drawn(fit.plot.tau("years"))),
    "`plot.synchrony`": ("fit", lambda fit: _drawn(fit.plot.synchrony())),
    "`plot.apim`": ("fit", lambda fit: _drawn(fit.plot.apim())),
    "`plot.ppc`": ("fit", lambda fit: _drawn(fit.plot.ppc())),
    "`plot.mediation`": ("mediated", lambda fit: _drawn(fit.plot.mediation("x", "y", "next"))),
    "`table`, Excel": ("fit", lambda fit: fit.table("table.xlsx")),
    "`table`, LaTeX": ("fit", lambda fit: fit.table("table.tex")),
    "`table`, HTML": ("fit", lambda fit: fit.table("table.html")),
    "`table`, Markdown": ("fit", lambda fit: fit.table().save("table.md")),
    "`dm.table`, two fits": ("fits", lambda fits: dm.table(fits, "fits.docx")),
    "`table`, Word": ("fit", lambda fit: fit.table("table.docx")),
    "`dm.table`, results": (
        "fit",
        lambda fit: dm.table([fit.partner_differences(), fit.effects()], "results.docx"),
    ),
    "`report`": ("fit", lambda fit: fit.report("report.html")),
    "`save`": ("fit", lambda fit: fit.save("saved.nc")),
    "`load`": ("folder", lambda folder: dm.load(folder / "MELSM.nc")),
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
    "`model_based`": ("reml", lambda fit: fit.model_based().summary()),
    "`shrinkage`": ("reml", lambda fit: fit.shrinkage()),
    "`plot.shrinkage`": ("reml", lambda fit: _drawn(fit.plot.shrinkage())),
    "`profile`, one SD": ("reml", lambda fit: fit.profile("sd(x[woman] | person)")),
    "`bootstrap`, 100 replicates": ("reml", lambda fit: fit.bootstrap(100, **_QUIET)),
    "`distinguishability`": ("linear", lambda model: model.distinguishability()),
    "`simplify_random_effects`": ("linear", lambda model: dm.simplify_random_effects(model)),
    "`fit_ml`, quadrature in two dimensions": ("binary", lambda model: model.fit_ml()),
    "`carry_over`, after REML": ("timed", lambda fit: fit.carry_over()),
    "`plot.carry_over`": ("timed", lambda fit: _drawn(fit.plot.carry_over())),
    "`mediation`, the APIMeM by REML": ("once", _mediation),
    "`fit_gee`": ("binary", lambda model: model.fit_gee()),
    "`odds_ratios`, `probabilities`": ("ml", lambda fit: (fit.odds_ratios(), fit.probabilities())),
    "`variance_test`": ("ml", lambda fit: fit.variance_test()),
    "`power`, 100 REML fits": ("size", lambda size: _power(size, "reml", 100)),
    "`power`, 10 Bayesian fits": ("size", lambda size: _power(size, None, 10)),
}
# The fit that a call follows, by what the call needs.
_LIKELIHOOD = ("reml", "ml", "timed", "moderated")
_FOLLOWS = {"lagged": "Lags", "mediated": "Mediation"} | {name: name for name in _LIKELIHOOD}
_AFTER_EACH_KIND = (
    "`summary`, standardised",
    "`icc`, `r2`",
    "`predict`",
    "`ppc`",
    "`loo`",
    '`loo("dyad")`',
    "`report`",
)
# These only repeat a fit, and are timed at the small size alone.
_MANY_FITS = (
    "`MELSMSequence",
    "`bootstrap",
    "`power",
    "`kfold",
    "`loo(refit",
    "`distinguishability`,",
)
_THE_FIT, _LARGE = "The fit", "ten times the couples"
_NOTICED, _LONG = 0.25, 3  # seconds


def _with_further_answers(frame, seed):
    """Three items of `y`, and a second outcome that follows from it."""
    rng = np.random.default_rng(seed)
    person = frame.groupby(["couple", "role"]).ngroup().to_numpy()
    noise = rng.normal(size=(4, len(frame)))
    items = frame["y"].to_numpy() * [[1], [0.9], [0.8]] + 0.6 * noise[:3]
    level, slope = rng.normal([0, 0.4], [1, 0.15], (person.max() + 1, 2))[person].T
    following = level + slope * (frame["y"] - 5) + noise[3]
    return frame.assign(first=items[0], second=items[1], third=items[2], next=following).round(3)


def prepare(folder, size, seed):
    """Writes the files, and gives the seconds of each fit."""
    import pyreadstat

    warnings.simplefilter("ignore")
    given, frame = Given(folder), _with_further_answers(diary(*SIZES[size], seed), seed)
    given.folder.mkdir(exist_ok=True)
    frame.to_csv(given.csv, index=False)
    pyreadstat.write_sav(frame, given.sav)
    wide = frame.pivot(index=["couple", "day"], columns="role")
    wide.set_axis(wide.columns.map("_".join), axis=1).to_csv(given.folder / "wide.csv")
    few, seconds = given.data.query("couple < 20 and day < 8"), {}
    for kind in list(_FITS)[: {"usual": None, _LARGE: 3}.get(size, 4)]:
        model = given.model_of(kind)
        # This loads the kernels, or compiles them on a new machine.
        model.update(data=few).fit(draws=100, **_QUIET)
        seconds[kind], fit = timed(partial(model.fit, **_QUIET))
        fit.save(given.folder / f"{kind}.nc")
    dm.Model("y ~ ar(1) + (1 | person)", few).fit_reml().summary()
    dm.Model("event ~ (1 | dyad)", few, "bernoulli").fit_ml()
    return seconds | {name: timed(partial(getattr, given, name))[0] for name in _LIKELIHOOD}


def time_calls(folder, kind, names):
    """A call that had to import anything is timed again, unless that is lost in its own time."""
    warnings.simplefilter("ignore")
    found, kept = {}, Given(folder)
    for name in names:
        needs, call = CALLS[name]
        for _ in range(2):
            # A likelihood fit is not made again. What it has worked out since is left behind.
            given = _as_new(getattr(kept, needs)) if needs in _LIKELIHOOD else None
            given, modules = given or getattr(Given(folder, kind), needs), len(sys.modules)
            try:
                found[name] = timed(partial(call, given))[0]
            except dm.FormulaError:
                # Some kinds of fit refuse to leave out a whole couple.
                if name != '`loo("dyad")`' or kind == "MELSM":
                    raise
                break
            if len(sys.modules) == modules or found[name] > _LONG:
                break
    return found


def _as_new(fit):
    fit = copy(fit)
    fit._results = copy(fit._results)
    return fit


def power_on(cores, replicates):
    return {"seconds": timed(lambda: _power((50, 14), None, replicates, cores))[0]}


def _column(runner, size, kind, seed):
    """Each call's seconds, with those of its fit if it follows one; and the peak memory."""
    folder = runner.folder / size
    fits = runner.ours(f"ours: preparing {size}", prepare, folder, size, seed)
    names = [
        name
        for name, (needs, _) in CALLS.items()
        if (kind == "MELSM" or name in _AFTER_EACH_KIND)
        and (size == "small" or not name.startswith(_MANY_FITS))
        and _FOLLOWS.get(needs, kind) in fits
    ]
    found = runner.ours(f"ours: calls, {size}, {kind}", time_calls, folder, kind, names)
    follows = _FOLLOWS | dict.fromkeys(("fit", "fits", "fit_and_csv"), kind)
    cells = {x: (found[x], fits.get(follows.get(CALLS[x][0]))) for x in names if x in found}
    return {_THE_FIT: (fits[kind], None)} | cells, found["peak"]


def _cell(seconds, of_fit):
    return f"{seconds:.2f} s" if of_fit is None else f"{seconds / of_fit:.0%}"


def _calls(runner, seed):
    """Calls that nobody waits for share one row."""
    found = {size.capitalize(): _column(runner, size, "MELSM", seed) for size in SIZES}
    found |= {kind: _column(runner, "usual", kind, seed) for kind in _KINDS}
    columns, quick = {title: cells for title, (cells, _) in found.items()}, []
    for name in (_THE_FIT, *CALLS):
        own = {title: cells[name] for title, cells in columns.items() if name in cells}
        if max(seconds for seconds, _ in own.values()) < _NOTICED:
            quick.append(name)
        else:
            yield {"Call": name} | {x: _cell(*own[x]) if x in own else "" for x in columns}
    slowest = {
        title: max((cells[name][0] for name in quick if name in cells), default=None)
        for title, cells in columns.items()
    }
    yield {"Call": f"The slowest of {len(quick)} others"} | {
        title: "" if seconds is None else _cell(seconds, None) for title, seconds in slowest.items()
    }
    yield {"Call": "Peak MB"} | {title: peak for title, (_, peak) in found.items()}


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
            runner.command(f"ours: {code}, {n}", [sys.executable, "-c", code]) for n in range(3)
        ]
        yield {"In a new process": f"`{code}`", "Seconds": min(run["total"] for run in runs)}


def tables(runner, seed):
    yield "Importing", list(_imports(runner))
    yield "Calls, as a share of the fit that they follow or in seconds", list(_calls(runner, seed))
    yield "The command line", list(_commands(runner, {"usual": runner.folder / "usual"}))
    yield "Power", [_workers(runner, 100)]
