"""Running a second stage."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import pooled
from dyadmelsm._util.progress import progress
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.second_stage.diary_effects import DiaryEffects
from dyadmelsm.analysis.second_stage.equations import Written, equations
from dyadmelsm.analysis.second_stage.gibbs import Sampler
from dyadmelsm.analysis.second_stage.later_columns import with_later_columns
from dyadmelsm.analysis.second_stage.later_formula import EffectKey, LaterFormula
from dyadmelsm.analysis.second_stage.persons import Persons
from dyadmelsm.analysis.second_stage.projection import parameters, projected
from dyadmelsm.analysis.second_stage.regressors import Layout
from dyadmelsm.analysis.second_stage.results import (
    SecondStageDiagnostics,
    SecondStageResults,
    unmixed,
)
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design, Predictor
from dyadmelsm.engines.nuts.diagnostics import mixing_table
from dyadmelsm.errors import ConvergenceWarning, listing, warn
from dyadmelsm.formula.parts import kind_of, outcome_of
from dyadmelsm.io.readers import Source

_WARM_UP, _BLOCKS = 8, 100
_THINNINGS = (1, 2, 4, 8)  # of each round, until the chains have mixed
_MEANINGS = {
    "mu": "the person's level",
    "sigma": "the log of the person's SD",
    "item": "the person's own level",
    "error": "the log of the person's SD of measurement error",
    "zero": "the person's log odds of a zero",
    "rho": "the Fisher z of the couple's residual correlation",
}


def second_stage(
    fit: PosteriorResults,
    text: str,
    seed: Seed,
    progressbar: bool,
    data: Source | DyadData | None = None,
) -> SecondStageResults:
    formula = LaterFormula.of(text, fit.design)
    spec, joined = with_later_columns(fit.spec, fit.design, formula.names, data)
    persons = Persons.of(formula, spec, fit.design)
    diary = DiaryEffects.of(fit.design, fit.draws_for_effects, persons.couples)
    layout = Layout(fit.design.roles, 1 + fit.design.has_partners, persons.of_couples)
    written = Written(formula, persons, diary, layout)
    written.check()

    design = _for_contrasts(fit.design, written)
    sampler = Sampler(equations(written), diary, np.random.default_rng(fit.seed_or_own(seed)))
    draws, mixing = _sample(written, sampler, design, progressbar)
    diagnostics = SecondStageDiagnostics(mixing, fit.diagnostics, _reliability(written))
    if len(unmixed(mixing)):
        warn(repr(diagnostics), ConvergenceWarning)
    units = np.full(len(design.names), np.nan)
    units[: len(written.names)] = _predictors_sds(written) / draws[:, -1].mean()
    notes = [*_notes(written), *persons.notes, *joined]
    return SecondStageResults(
        spec,
        design,
        str(formula.outcome),
        draws[:, :-1],
        units,
        persons.event is not None,
        persons.of_couples,
        diagnostics,
        notes,
    )


def _for_contrasts(diary: Design, written: Written) -> Design:
    mean = Predictor(written.columns, written.regressors.places, written.coder.used)
    own = tuple(parameters(written))
    return replace(
        diary,
        predictors={"mu": mean},
        parameters=own,
        n_free=len(own),
        groupings=(),
        joint=None,
        responses=(0,),
        focus=0,
        coupling=None,
        equations=(),
    )


def _sample(
    written: Written, sampler: Sampler, design: Design, progressbar: bool
) -> tuple[Floats, pd.DataFrame]:
    kept: list[Floats] = []
    for thinning in _THINNINGS:
        label = "Second stage" if thinning == 1 else "Second stage, for longer"
        warm_up = 0 if kept else _WARM_UP
        with progress(label if progressbar else None, warm_up + _BLOCKS) as report:
            for block in range(warm_up + _BLOCKS):
                kept += [
                    projected(written, sampler) for _ in sampler.block(thinning) if block >= warm_up
                ]
                report(block + 1)
        draws = np.stack(kept, axis=1)
        mixing = mixing_table(design.names, draws[..., :-1])
        if not len(unmixed(mixing)):
            break
    return pooled(draws), mixing


def _reliability(written: Written) -> pd.Series:
    """The variance of the estimates over that of the true values, given the other predictors."""
    columns = [written.columns[j] for j, _ in written.regressors.labels]
    alone = {x for c in columns if len(c.pieces) == 1 for x in written.effects_in(c)}
    # A product of effects that are there by themselves says nothing more of their measurement.
    is_known = np.array([not written.effects_in(column) for column in columns])
    judged = np.array(
        [len(c.pieces) == 1 or not alone.issuperset(written.effects_in(c)) for c in columns]
    )
    kept = is_known | judged
    x = written.matrix(written.diary.draws)[..., kept]

    def own_squares(x: Floats) -> Floats:
        """Of each column's residuals, when it is regressed on the others."""
        return 1 / (np.linalg.inv(np.linalg.qr(x, "r")) ** 2).sum(axis=-1)

    shares = own_squares(x.mean(axis=0)) / own_squares(x).mean(axis=0)
    names = pd.Index(written.names, name="name")[kept]
    return pd.Series(shares, names, name="reliability")[~is_known[kept]]


def _predictors_sds(written: Written) -> Floats:
    """For each coefficient, the product of its factors' SDs."""
    used, found = written.persons.used, []
    for j, role in written.regressors.labels:
        factors = [factor.at(written.diary.draws) for factor in written.products[j].factors]
        factors += [written.read(x)[None] for x in written.covariates_in(written.columns[j])]
        if written.layout.of_couple and role is None and len(factors) == 1:
            factors = [(x + x[:, ::-1]) / 2 for x in factors]
        variances = [x[:, used].var(axis=1).mean() for x in factors]
        found.append(np.sqrt(prod(variances)) if factors else np.nan)
    return np.array(found)


def _meaning(key: EffectKey) -> str:
    part, label = key
    kind, outcome = kind_of(part), outcome_of(part)
    if label == "Intercept":
        return f"{part} is {_MEANINGS[kind]}" + (f" in {outcome}" if outcome else "")
    if not outcome:
        return f"{kind}({label}) is the slope of {kind} on {label}"
    return (
        f"{kind}({outcome}, {label}) is the slope of {outcome if kind == 'mu' else part} on {label}"
    )


def _notes(written: Written) -> Iterator[str]:
    formula, persons, layout = written.formula, written.persons, written.layout
    keys = [named.key for named in formula.effects.values()]
    yield f"In the diary's model, {listing(dict.fromkeys(map(_meaning, keys)), 99)}."
    if persons.event is not None:
        events = int(np.nansum(persons.y[: layout.rows]))
        yield (
            f"The event is {formula.outcome} = {persons.event} ({events:,} of "
            f"{written.seen.sum():,}). Coefficients are on the probit scale."
        )
    if layout.of_couple:
        averaged = [
            written.columns[j].label
            for j, role in written.regressors.labels
            if role is None and not written.products[j].is_couples
        ]
        if averaged:
            yield f"The mean of both members' values is taken for {listing(averaged, 99)}."
    for node in formula.covariates:
        if level := written.coder.reference_level(node):
            yield f'The reference level of {node} is "{level}".'
