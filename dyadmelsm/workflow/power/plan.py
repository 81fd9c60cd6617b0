"""Planning a study by simulating it."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments, passed_on
from dyadmelsm._util.replicates import Folder, check_count, run_tasks
from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm.analysis.contrasts import Statements
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.simulation import Attendance, DataSimulator
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.density.parameter_values import whole_values
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import resolve_priors
from dyadmelsm.design.priors.stated import stated_priors
from dyadmelsm.design.real_time import in_words
from dyadmelsm.display.about import of_model
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import ArgumentError, FormulaError, counted, listing, under_outcomes
from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import Family
from dyadmelsm.families.by_outcome import options_by_outcome
from dyadmelsm.families.continuous import all_different
from dyadmelsm.families.cumulative import MAX_CATEGORIES
from dyadmelsm.formula.formula import Formula, as_formula
from dyadmelsm.formula.outcome import latent_use, outcome_column, uses
from dyadmelsm.workflow.power.reliability import Items, with_items
from dyadmelsm.workflow.power.result import Power, measures
from dyadmelsm.workflow.power.samples import Sampling
from dyadmelsm.workflow.power.study import METHODS, MONTE_CARLO_DRAWS, Plan, Study, chosen_method
from dyadmelsm.workflow.power.targets import Targets
from dyadmelsm.workflow.power.true_values import RELIABILITY, USUAL_RELIABILITY, assumed_values

type Size = tuple[int, int]

_HIDDEN = [f"{m}_{end}" for m in ("bias", "coverage", "width") for end in ("lower", "upper")]

_LARGE_SAMPLE = 20_000  # couples' occasions


@checks_arguments
def power(
    formula: Any,
    dyads: int | Sequence[int],
    days: int | Sequence[int] | None = 1,
    effects: Mapping[str, float] | None = None,
    *,
    beeps: int | None = None,
    items: Items = None,
    reliability: float | None = None,
    icc: float | None = None,
    rho: float | None = None,
    predictors: Mapping[str, Mapping[str, Any]] | None = None,
    compliance: float = 1.0,
    dropout: float = 0.0,
    absent: float = 0.0,
    test: Statements | None = None,
    mediation: Sequence[Any] | None = None,
    alpha: float = 0.05,
    target: float = 0.8,
    method: str | None = None,
    priors: dict[str, Any] | str | None = None,
    replicates: int = 500,
    random_seed: Seed = None,
    cores: int | None = None,
    cluster: Any = None,
    folder: str | os.PathLike[str] | None = None,
    progressbar: bool = True,
    **model: Any,
) -> Power:
    """Power, bias, coverage and interval width of each design, by simulation.

    Parameters
    ----------
    formula
        A formula; or the fit to a pilot, whose model, estimates and predictors are then used.
    dyads, days
        The numbers of couples and of days. Every combination is tried. With a pilot of
        individuals, `dyads` counts persons.
    effects
        True values, by the names of ``summary()`` or the keys of ``priors``. Without a pilot,
        predictors have SD 1, and so has the part of the outcome that they do not explain.
    beeps
        Prompts a day: by default one, or as many as the pilot has.
    items
        How many items measure each outcome, or a dict by outcome; or list them in the formula.
        With 1, the outcome is one item with error.
    reliability
        Of the items' mean within persons (0.7). It sets their errors.
    icc, rho
        The random intercepts' share of that variance (0.4), and the residual correlation (0.3).
    predictors
        For each predictor a dict with any of ``level`` (``"occasion"``, ``"day"``, ``"person"`` or
        ``"dyad"``), ``icc``, ``partner_cor``, ``mean``, ``sd`` and, for a binary one, ``share``.
    compliance, dropout, absent
        As in :meth:`Model.simulate`.
    test
        The parameters to report. By default those in ``effects``, or else all slopes. It takes
        hypotheses too, as :meth:`Fit.hypothesis` does: ``"x = partner(x)"``, the one-sided
        ``"x > partner(x)"``, or a dict that names them. So it does the rows of `mediation`.
    mediation
        ``(x, m, y)`` or ``(x, m, y, at)``, as in :meth:`Fit.mediation`. The indirect effects are
        then what is tested by default.
    alpha, target
        The level of the tests, and the power to reach.
    method, priors
        ``"reml"``, ``"ml"`` or ``"nuts"``, by default the fastest that applies; priors for NUTS.
    replicates, random_seed
        Simulated studies of each design. The same seed gives the same result on any workers.
    cores, cluster
        How many processes to use (all cores), or a ``dask.distributed.Client``.
    folder
        Where to keep finished replicates. The same call then resumes, or adds more.
    **model
        ``family``, ``link``, ``bounds``, ``step`` and ``distinguishable`` as in :class:`Model`;
        ``roles``, two names, for members who can be told apart; ``categories`` (5) if ordinal.
    """
    sizes = list(product(_counts("dyads", dyads), _counts("days", 1 if days is None else days)))
    check_count("replicates", replicates)
    for name, share in {"alpha": alpha, "target": target}.items():
        if not 0 < share < 1:
            raise ValueError(f"{name} must lie between 0 and 1, not at {share!r}.")
    attendance, effects = Attendance(compliance, dropout, absent), dict(effects or {})
    fit = formula._results if isinstance(formula, BaseFit) else None
    pilot = fit.values_to_simulate() if fit else None
    if beeps is not None:
        check_count("beeps", beeps)
    if fit:
        model |= {} if items is None else {"items": items}
        plan = _from_pilot(fit, predictors or {}, beeps, model)
    else:
        planned = passed_on(_planned, "power")
        plan = planned(with_items(as_formula(formula), items), predictors or {}, beeps, **model)
    source = _checked_source(plan, sizes, attendance)
    design = source.design
    assumed = assumed_values(design, effects, icc, rho, pilot, reliability)

    stated = fit.spec.stated if fit and priors is None else stated_priors(design, priors)
    method = chosen_method(ResolvedModel.of(source.spec), method or ("nuts" if priors else None))
    targets = Targets.of(design, source.spec.data, effects, test, mediation)
    study = Study(plan, assumed["value"].to_dict(), attendance, stated, method, targets, 1 - alpha)
    if alpha >= 0.5 and _is_any_one_sided(study, design):
        raise ValueError(f"A one-sided test needs an alpha under 0.5, not {alpha!r}.")
    lines = _assumptions(study, design, sizes)
    if (assumed["source"] == RELIABILITY).any():
        stated_share = USUAL_RELIABILITY if reliability is None else reliability
        lines.append(f"The items' mean has a reliability of {stated_share:g} within persons.")

    kept = Folder(Path(folder), _about(study, lines, sizes)) if folder else None
    seed = kept.seed(random_seed) if kept else whole_seed(random_seed)
    # Replicate by replicate, so that a folder can be extended with more of them.
    tasks = [partial(study.replicate, *size) for size in sizes] * replicates
    records = np.array(run_tasks(tasks, seed, cores, progressbar, "Power", kept, cluster))
    by_size = {size: records[i :: len(sizes)] for i, size in enumerate(sizes)}
    lines.append(f"{counted(replicates, 'replicate')} of each design, with random_seed={seed}.")
    table, estimates = _table(study, design, by_size), _estimates(study.tested, by_size)
    for each in (table, assumed):
        of_model(each, source.spec, design, bayesian=False)
    failures, units = _failures(by_size), f"{design.unit_noun}s"
    return Power(table, assumed, tuple(lines), failures, estimates, method, target, seed, units)


def _counts(name: str, given: Any) -> list[int]:
    counts = list(given) if isinstance(given, Iterable) else [given]
    for count in counts or [given]:
        check_count(f"Each number of {name}", count)
    return sorted(set(map(int, counts)))


def _planned(
    formula: Formula,
    predictors: Mapping[str, Any],
    beeps: int | None,
    family: Any = "gaussian",
    link: Any = None,
    bounds: Any = None,
    step: Any = None,
    distinguishable: bool | None = None,
    roles: Sequence[str] | None = None,
    categories: int | None = None,
    **unknown: Any,
) -> Plan:
    if wrong := list(unknown):
        raise ArgumentError(f'power() has no argument "{wrong[0]}". See help(dm.power).')
    if distinguishable and not roles:
        raise ValueError('Distinguishable members need names: pass roles=("woman", "man").')
    options = options_by_outcome(formula, family=family, link=link, bounds=bounds, step=step)
    answers = [pd.Series(FAMILIES[own.name].examples(own)) for own in options.each]
    if categories is not None:
        ordinal = [FAMILIES[own.name].needs_order for own in options.each]
        if not any(ordinal) or categories not in range(2, MAX_CATEGORIES + 1):
            raise ValueError(f'categories is from 2 to {MAX_CATEGORIES}, with family="cumulative".')
        ranks = pd.Series(range(1, categories + 1))
        answers = [ranks if ordered else own for own, ordered in zip(answers, ordinal, strict=True)]
    sampling = Sampling.planned(formula, roles, predictors, beeps or 1)
    return Plan(formula, options, distinguishable, sampling, answers)


def _from_pilot(
    fit: Results, predictors: Mapping[str, Any], beeps: int | None, model: Mapping[str, Any]
) -> Plan:
    if wrong := list(model):
        raise ValueError(f"A fit brings its own model. Remove {wrong[0]}=, or pass a formula.")
    spec, design = fit.spec, fit.design
    DataSimulator.of(spec, design)
    interval = design.index.interval
    sampling = Sampling.from_pilot(spec.formula, spec.data, predictors, beeps, bool(interval))
    first, *further = (own.spec.family.fixed_to(own.design.family) for own in fit.each)
    options = replace(first, further=tuple(further))
    answers = [_answers_like(own) for own in fit.each]
    return Plan(
        spec.formula, options, bool(design.roles), sampling, answers, spec.predictors, interval
    )


def _answers_like(fit: Results) -> pd.Series:
    spec, design, y = fit.spec, fit.design, fit.design.outcome.values
    if design.family.is_numeric:
        return pd.Series(all_different(y.mean(), y.std(), design.family.bounds))
    if design.family.has_trials:
        return pd.Series(design.family.examples(spec.family))
    examples = design.rows[np.unique(y, return_index=True)[1]]
    return spec.data.frame[outcome_column(spec.formula.outcome)].iloc[examples]


def _observed_lags(formula: Formula) -> list[Any]:
    """Several outcomes have none."""
    y, factors = formula.outcome, [] if formula.equations else formula.factors
    return [f for f in factors if any(uses(f, y)) and not latent_use(f, y)]


def _checked_source(plan: Plan, sizes: list[Size], attendance: Attendance) -> DataSimulator:
    """Builds every design once, so that a fault is an error now and not a run of failures."""
    rng = np.random.default_rng(0)
    sources = [plan.source(*size, rng) for size in reversed(sizes)]
    attendance.thinned(sources[-1].spec.data, rng)
    y = plan.formula.outcome
    for factor in _observed_lags(plan.formula):
        if any(piece.is_call("within", "center", "scale") for piece in factor.walk()):
            raise FormulaError(
                f'"{factor}" is centred on answers that do not exist until they are simulated. '
                f"Write lag({y}), or I(lag({y})) for a binary outcome or a count."
            )
    for source in sources:
        if wrong := sorted(set(source.design.names) ^ set(sources[0].design.names)):
            raise FormulaError(
                f'Only some of these designs have "{wrong[0]}". Run them one by one.'
            )
    return sources[0]


def _family_words(family: Family) -> str:
    words = f"Family {family.name}, {family.link} link"
    if family.is_numeric and family.is_coarse:
        words += f", with ends {family.bounds} and step {family.step:g}"
    return f"{words}."


def _assumptions(study: Study, design: Design, sizes: list[Size]) -> list[str]:
    plan, attendance = study.plan, study.attendance
    members = " and ".join(design.roles) or "exchangeable"
    families = under_outcomes({own.name: [_family_words(own.family)] for own in design.outcomes})
    lines = [
        *plan.formula.texts,
        " ".join(
            [
                *families,
                f"Members are {members}." if design.has_partners else "dyads counts individuals.",
            ]
        ),
        *plan.sampling.describe(diary=sizes[-1][1] * plan.sampling.beeps > 1),
        f"Compliance {attendance.compliance:g}, dropout {attendance.dropout:g}, absent partners "
        f"{attendance.absent:g}; all completely at random.",
    ]
    if plan.interval:
        lines.append(f"Carry-over runs in continuous time, by {in_words(plan.interval)}.")
    if plan.predictors == "observed":
        lines.append("Predictors' means are the observed ones, as in the pilot.")
    if _observed_lags(plan.formula):
        lines.append("The first answers, which only start the lags, are unrelated to the person.")
    lines.append(f"Fitted by {METHODS[study.method]}.")
    is_derived = study.targets.effects or study.targets.statements
    if is_derived and design.has_several_outcomes and study.method != "nuts":
        lines.append(
            f"Products of paths get Monte Carlo intervals, of {MONTE_CARLO_DRAWS:,} draws."
        )
    if study.method == "nuts":
        stated = [f"{name} ~ {prior.distribution}" for name, prior in study.stated.items()]
        lines.append(
            f"Priors: {'; '.join([*stated, 'the defaults' + (' elsewhere' if stated else '')])}."
        )
    lines += [f"{name}: {text}" for name, text in study.targets.statements.items() if name != text]
    lines.append(f"An effect is detected if its {100 * study.prob:g}% interval leaves out 0.")
    if _is_any_one_sided(study, design):
        lines.append(
            "A hypothesis with < or > is one-sided. Its detection, coverage and width are those of "
            f"the {100 * (2 * study.prob - 1):g}% interval, which must lie on the stated side of 0."
        )
    return lines


def _is_any_one_sided(study: Study, design: Design) -> bool:
    return any(contrast.relation != "=" for contrast in study.targets.stated(design))


def _relations(study: Study, design: Design) -> dict[str, str | None]:
    """How each row is tested against 0. What cannot be negative, such as an SD, has no such test."""
    positive = {p.name for p in design.parameters if p.link in ("log", "logit")}
    if study.method == "nuts":
        priors = zip(design.names, resolve_priors(design, study.stated).each, strict=False)
        positive |= {name for name, prior in priors if prior.support[0] >= 0}
    relations: dict[str, str | None] = dict.fromkeys(study.tested, "=")
    relations |= {contrast.name: contrast.relation for contrast in study.targets.stated(design)}
    for name in relations:
        if (
            re.sub(r"\s*[<>=]+\s*0$", "", study.targets.statements.get(name, name).strip())
            in positive
        ):
            relations[name] = None
    return relations


def _about(study: Study, lines: list[str], sizes: list[Size]) -> str:
    pilot, digest = study.plan.sampling.pilot, ""
    if pilot:
        digest = hashlib.sha256(pilot.frame.to_csv().encode()).hexdigest()
    if schedule := study.plan.sampling.schedule:
        digest += hashlib.sha256(schedule.answers.to_csv().encode()).hexdigest()
    values = {name: f"{value:.9g}" for name, value in study.values.items()}
    return " ".join([*lines, f"Designs {sizes}, values {values}, tests {study.tested}.", digest])


def _truth(study: Study, design: Design, days: int) -> list[float]:
    targets, data = study.targets, None
    if targets.mediation:
        # An average over moderators depends on their spread, so it is taken in a large sample.
        dyads = max(_LARGE_SAMPLE // (days * study.plan.sampling.beeps), 1000)
        source = study.plan.source(dyads, days, np.random.default_rng(0))
        design, data = source.design, source.spec.data
    values = whole_values(design, study.values)[None]
    derived = (contrast.function(values)[0] for contrast in targets.derived(design, data))
    # A difference that is 0 but for rounding is no effect to find a design for.
    return [*(study.values[name] for name in targets.parameters), *(round(x, 14) for x in derived)]


def _table(study: Study, design: Design, by_size: Mapping[Size, np.ndarray]) -> pd.DataFrame:
    truth = _truth(study, design, max(days for _, days in by_size))
    relations = _relations(study, design)
    tables = {size: measures(records, relations, truth) for size, records in by_size.items()}
    table = pd.concat(tables, names=["dyads", "days", None]).reset_index(["dyads", "days"])
    notes = {
        "failed": "A failed replicate counts as not detected, and stays out of the other measures.",
        "singular": "Singular fits, with a variance or correlation at its limit, stay in.",
        "no_interval": "A fit with no interval neither detects nor covers, and has no width.",
    }
    said = [note for column, note in notes.items() if table[column].any()]
    if untested := [name for name, relation in relations.items() if relation is None]:
        said.append(
            f"No power is given for {listing(untested)}, whose interval can never hold 0. Test "
            'against a smallest size instead, as in test="sigma > 0.5".'
        )
    unseen = [column for column in ("singular", "no_interval") if not table[column].any()]
    first = "power_lower and power_upper are a 95% Monte Carlo interval; .table has the others'."
    return ResultTable.of(table.reset_index(drop=True), "", [first, *said], [*_HIDDEN, *unseen])


def _failures(by_size: Mapping[Size, np.ndarray]) -> pd.DataFrame:
    rows = [
        (*size, int(count), str(reason))
        for size, records in by_size.items()
        for reason, count in zip(*np.unique(records["problem"], return_counts=True), strict=True)
        if reason
    ]
    return pd.DataFrame(rows, columns=["dyads", "days", "replicates", "reason"])


def _estimates(tested: list[str], by_size: Mapping[Size, np.ndarray]) -> pd.DataFrame:
    keys = [
        (*size, number, name)
        for size, records in by_size.items()
        for number in range(len(records))
        for name in tested
    ]
    index = pd.MultiIndex.from_tuples(keys, names=["dyads", "days", "replicate", "name"])
    intervals = np.concatenate([records["found"].reshape(-1, 3) for records in by_size.values()])
    return pd.DataFrame(intervals, index, ["estimate", "lower", "upper"]).reset_index()
