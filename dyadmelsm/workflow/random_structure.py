"""Choosing the random effects: start from the maximal structure, and simplify while it is singular.

The maximal structure is that of Barr, Levy, Scheepers & Tily (2013). The order of simplification
follows Speekenbrink's "Statistics: Data analysis and modelling", section 11.8.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.api.likelihood_fit import LikelihoodFit
from dyadmelsm.api.model import Model
from dyadmelsm.design.brackets import alike
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.display.about import of_model, titled
from dyadmelsm.display.sections import printable
from dyadmelsm.display.tables import ResultTable, wrapped
from dyadmelsm.engines.likelihood.optimum import ZERO
from dyadmelsm.errors import ConvergenceWarning, FormulaError, warn
from dyadmelsm.formula.algebra import INTERCEPT, Bracket, Term, written
from dyadmelsm.formula.formula import Formula

_EACH_ALONE = "Choose the random effects of each outcome alone"


@checks_arguments
def maximal_model(model: Model) -> Model:
    """The model with, for each of its groupings, every random slope that the design can show.

    A fixed term gets a slope where it varies within levels, beyond what the terms before it do, and
    rows are left over to tell its variance from the residual's. All slopes of a grouping are
    correlated. Name the groupings by their intercepts, as in ``y ~ a + (1 | g) + (1 | item)``.
    """
    model._pymc.check_plain("The maximal structure")
    model._design.check_one_outcome("The maximal structure", _EACH_ALONE)
    design, brackets = model._design, {}
    for bracket in _brackets(model):
        if bracket.group not in brackets:
            level = _effects(model, bracket)[1]
            written = [t for b in _brackets(model) if b.group == bracket.group for t in b.terms]
            terms = _estimable(design, level, [*model.formula.parts["mu"].terms], written)
            brackets[bracket.group] = replace(bracket, terms=terms, correlated=True)
    return _with_brackets(model, list(brackets.values()))


@dataclass(frozen=True, eq=False)
class Simplification:
    """The steps from a model to a simpler one.

    Attributes
    ----------
    fits
        The REML fit of each step; ``fit`` is the last.
    steps
        What each step changed, its formula and its fit.
    fixed_effects
        Each coefficient's estimate and test at each step, with its ``shift`` from the first step in
        that step's standard errors.
    """

    fits: tuple[LikelihoodFit, ...]
    steps: pd.DataFrame
    fixed_effects: pd.DataFrame

    @property
    def fit(self) -> LikelihoodFit:
        return self.fits[-1]

    def _exported(self) -> list[pd.DataFrame]:
        return [self.steps, self.fixed_effects]

    def __repr__(self) -> str:
        lines = wrapped(f"{s.Index}. {s.change}: {s.formula}" for s in self.steps.itertuples())
        fitted = ResultTable.of(self.steps.drop(columns=["change", "formula"]))
        return printable("\n".join([*lines, "", repr(fitted), "", repr(self.fixed_effects)]))


@checks_arguments
def simplify_random_effects(model: Model, ddf: str | None = None) -> Simplification:
    """Fits by REML, and simplifies the random effects step by step while the fit is singular.

    A singular term first loses its correlations. Then slopes whose SD is zero go, those of the
    highest order first. Intercepts stay, as does a slope that is part of a remaining interaction.
    A slope that varies is never removed for singularity, since that would inflate Type I errors.
    """
    model._design.check_one_outcome("Simplifying random effects", _EACH_ALONE)
    fits, changes = [_quiet_fit(model)], ["As given"]
    while step := _next_step(fits[-1]):
        fits.append(_quiet_fit(_with_brackets(model, step[1])))
        changes.append(step[0])
    last = fits[-1].diagnostics
    if not last.ok:
        warn(repr(last), ConvergenceWarning)
    notes = ["shift is the change since step 0, in that step's standard errors."]
    if last.singular:
        notes.append(f"Still singular, and no safe step is left. {' '.join(last.singular)}")
    moves = ResultTable.of(_fixed_effects(fits, ddf), last.warning, notes)
    moves = of_model(moves, model._resolved.spec, model._design, bayesian=False)
    steps = titled(ResultTable.of(_steps(fits, changes)), "Simplification of the random effects")
    return Simplification(tuple(fits), steps, titled(moves, "Fixed effects at each step"))


def _brackets(model: Model) -> list[Bracket]:
    brackets = list(model.formula.parts["mu"].brackets)
    if not brackets:
        raise FormulaError(
            "The model has no grouping. Name each in the formula, as in (1 | person)."
        )
    if any(bracket.id for bracket in brackets):
        raise FormulaError(
            "Random-effects terms with IDs cannot be rewritten. Remove the IDs first."
        )
    return brackets


def _effects(model: Model, bracket: Bracket) -> tuple[list[Effect], Integers]:
    """A bracket's effects, matched by rows since names may differ, and each row's level."""
    design, spec = model._design, model._spec
    codes = spec.rows().groups[bracket.group].codes
    own = [
        effect
        for grouping in design.groupings
        for effect in grouping.effects
        if effect.part == "mu" and effect.column.term in bracket.terms
        for level in [2 * grouping.level + (effect.member is not None) * design.index.member]
        if alike(level, codes)
    ]
    return own, codes


def _estimable(
    design: Design, level: Integers, fixed: list[Term], written: list[Term]
) -> tuple[Term, ...]:
    groups = list(pd.Series(level).groupby(level).indices.values())

    def ranks(matrix: Floats) -> Integers:
        scaled = matrix / np.linalg.norm(matrix, axis=0)
        return np.array([np.linalg.matrix_rank(scaled[rows], rtol=1e-9) for rows in groups])

    kept, matrix = [INTERCEPT], np.ones((len(level), 1))
    for term in (term for term in fixed if term != INTERCEPT):
        own = [c.observed for c in design.predictors["mu"].columns if c.term == term]
        wider = np.column_stack([matrix, *own])
        after = ranks(wider)
        if (after > ranks(matrix)).sum() >= 2 and after.sum() < len(level):
            kept, matrix = [*kept, term], wider
    return tuple(dict.fromkeys([*kept, *written]))


def _with_brackets(model: Model, brackets: list[Bracket]) -> Model:
    side = replace(model.formula.parts["mu"], brackets=tuple(replace(b, id=None) for b in brackets))
    main = f"{model.formula.left} ~ {written(side)}"
    formula, spec = Formula(main, *model.formula.texts[1:]), model._spec
    return Model._built(replace(spec, formula=formula, rows_of=spec.rows_of or spec.formula))


def _quiet_fit(model: Model) -> LikelihoodFit:
    """A step that fails is shown as such, and simplified further."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit_reml()


def _next_step(fit: LikelihoodFit) -> tuple[str, list[Bracket]] | None:
    design, brackets, failed = fit._design, _brackets(fit.model), not fit.diagnostics.ok
    slopes, tiny = [], ZERO * fit._results.linear("simplify_random_effects").residual_sd
    for i, bracket in enumerate(brackets):
        effects = _effects(fit.model, bracket)[0]
        singular = {design.names[effect.sd] for effect in effects} & {
            *fit.diagnostics.singular_terms
        }
        if (singular or failed) and bracket.correlated and len({e.column for e in effects}) > 1:
            brackets[i] = replace(bracket, correlated=False)
            return f"No correlations for {bracket.group}", brackets
        beside = [
            term for other in brackets if other.group == bracket.group for term in other.terms
        ]
        for term in (term for term in bracket.terms if term != INTERCEPT):
            size = max(_size(fit, effect) for effect in effects if effect.column.term == term)
            if (failed or (singular and size < tiny)) and not any(
                term.identity < t.identity for t in beside
            ):
                slopes.append((-len(term.factors), size, i, term))
    if not slopes:
        return None
    *_, i, term = min(slopes, key=lambda slope: slope[:3])
    left = replace(brackets[i], terms=tuple(t for t in brackets[i].terms if t != term))
    brackets[i : i + 1] = [left] if left.terms else []
    return (f"No slope of {term} for {left.group}", brackets) if brackets else None


def _size(fit: LikelihoodFit, effect: Effect) -> float:
    """What an effect adds to the outcome's SD, whatever the predictor's unit."""
    return float(
        fit._results.estimate.values[effect.sd] * np.sqrt(np.mean(effect.column.values**2))
    )


def _steps(fits: list[LikelihoodFit], changes: list[str]) -> pd.DataFrame:
    rows = [
        {
            "change": change,
            "formula": fit.model.formula.texts[0],
            "parameters": fit._design.n_free,
            "deviance": fit.deviance,
            "aic": fit.aic,
            "singular": bool(fit.diagnostics.singular),
            "converged": fit.diagnostics.ok,
        }
        for fit, change in zip(fits, changes, strict=True)
    ]
    return pd.DataFrame(rows).rename_axis("step")


def _fixed_effects(fits: list[LikelihoodFit], ddf: str | None) -> pd.DataFrame:
    columns = ["estimate", "std_error", "df", "p_value"]
    summaries = (fit.summary(ddf=ddf if fit.diagnostics.ok else None) for fit in fits)
    tables = [pd.DataFrame(s.query("kind == 'coef' and part == 'mu'"))[columns] for s in summaries]
    first = tables[0]
    tables = [
        t.assign(shift=(t["estimate"] - first["estimate"]) / first["std_error"]) for t in tables
    ]
    return pd.concat(dict(enumerate(tables)), names=["step"]).swaplevel().loc[first.index]
