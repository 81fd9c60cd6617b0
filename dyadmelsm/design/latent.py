"""Which factors are latent, and which predictors therefore get a model of their own.

A lag of the outcome is always latent. A numeric predictor gets a model if it is parted into a level and
deviations, if an answer lacks it, or if lags carry it through occasions on which it was not seen.
One that the calendar fixes gets none, nor does one that is asked once a day among several prompts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask, nests
from dyadmelsm.data.index import Index
from dyadmelsm.design.calendar_terms import calendar_rule, filled, person_means
from dyadmelsm.design.day_levels import days_levels
from dyadmelsm.design.outcome_factors import outcome_factors, unknowns_of, uses_any
from dyadmelsm.design.periods import is_once_a_day
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.coding import Latent, Unknown
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.linear import LinearForm, Reading
from dyadmelsm.formula.outcome import Use, latent_use, uses
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Levels, Scope, Value
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import (
    PREDICTED_DAYS,
    PREDICTED_LEVELS,
    evaluate,
    is_steady,
    linear_form,
)


@dataclass(frozen=True)
class Modelled:
    """A predictor with a model of its own."""

    node: Node
    steady: bool  # whether it never changes within a person
    of_couple: bool  # whether it is always the same for both members
    centred: bool = False  # whether a term parts it into its level and the deviations from that

    @property
    def name(self) -> str:
        return str(self.node)


@dataclass(frozen=True, eq=False)
class LatentPlan:
    """What the fitted data decided, which holds for new rows too."""

    factors: Mapping[Node, Latent]
    modelled: tuple[Modelled, ...]  # in the order in which each follows from those before it
    left_observed: tuple[Node, ...]  # factors that would be latent, but for their brackets


def outcome_uses(formula: Formula) -> dict[Node, Use]:
    """The factors that are centred on a latent mean. Refuses an outcome that predicts itself."""
    y, latent_uses = formula.outcome, {}
    for part, side in formula.parts.items():
        for factor in side.factors:
            latent = latent_use(factor, y)
            if latent and part == ("sigma" if latent.mean else "mu"):
                latent_uses[factor] = latent
            elif latent and not latent.mean:
                raise FormulaError(
                    f'"{factor}" is centred on the latent mean, which only the mean\'s formula can '
                    f"do. In {part}, write center({factor}) or I({factor}) for the earlier answer itself."
                )
            elif any(not use.of_partner and (use.mean or not use.lag) for use in uses(factor, y)):
                raise FormulaError(
                    f'"{factor}" in {part} is computed from the outcome itself, which would then '
                    f"predict itself. Remove it. (sigma ~ between({y}) uses the latent mean.)"
                )
    return latent_uses


def is_conditional(formula: Formula) -> bool:
    every = (use for each in formula.each for f in each.factors for use in uses(f, each.outcome))
    return any(use.of_partner and (use.mean or not use.lag) for use in every)


class Planner:
    """Looks at the factors of one formula on all rows of the data."""

    def __init__(
        self,
        scope: Scope,
        formula: Formula,
        factors: Mapping[Node, Value],
        groups: Mapping[Term, Levels],
        models_predictors: bool,
    ) -> None:
        self.scope, self.formula, self.factors = scope, formula, factors
        self.uses = {} if formula.equations else outcome_uses(formula)
        self.of_outcomes = outcome_factors(formula, scope.learned)
        self.forms: dict[Node, LinearForm] = {}
        self.variables: dict[Node, Modelled] = {}
        self.barred: dict[Node, LinearForm] = {}
        if models_predictors and scope.index is not None and not is_conditional(formula):
            self.index: Index = scope.index
            self._find_forms(groups)

    @property
    def never_missing(self) -> set[Node]:
        """The factors for lack of which no row is dropped."""
        return {*self.uses, *self.of_outcomes, *self.forms}

    def _find_forms(self, groups: Mapping[Term, Levels]) -> None:
        sides = {part: side for part, side in self.formula.parts.items() if "tau_" not in part}
        for factor in dict.fromkeys(f for side in sides.values() for f in side.factors):
            if form := self._form(factor):
                self.forms[factor] = form
        # The sampler cannot scale a latent slope by occasion, nor give it to a crossed grouping.
        in_brackets = set()
        for part, side in sides.items():
            tau = self.formula.parts.get(f"tau_{part}")
            by_occasion = tau and not all(self._never_changes(f) for f in tau.factors)
            for bracket in side.brackets:
                levels = groups.get(bracket.group)
                if by_occasion or (levels and not nests(self.index.person, levels.codes)):
                    in_brackets |= {factor for term in bracket.terms for factor in term.factors}
        barred = {_variable(self.forms[factor]) for factor in in_brackets & set(self.forms)}
        self.barred = {f: form for f, form in self.forms.items() if _variable(form) in barred}
        self.forms = {f: form for f, form in self.forms.items() if f not in self.barred}

    def _never_changes(self, factor: Node) -> bool:
        value = self.factors[factor]
        return value.data.ndim == 1 and is_steady(value, self.index.person)

    def _form(self, factor: Node) -> LinearForm | None:
        """The factor in terms of one variable that could have a model."""
        value = self.factors[factor]
        if value.levels is not None or value.data.ndim > 1 or value.missing.all():
            return None
        if factor.is_call("offset") or uses_any(factor, self.formula) or days_levels([factor]):
            return None
        form = linear_form(factor, self.scope.learned)
        learned = self.scope.learned
        predicted = {*learned.get(PREDICTED_DAYS, ()), *learned.get(PREDICTED_LEVELS, ())}
        is_known = any(x.level and x.variable in predicted for x in form.weights)
        is_of_one = len({reading.variable for reading in form.weights}) == 1
        if is_known and is_of_one and not form.level().weights:
            form = _around_known_level(form)
        elif is_known or not is_of_one:
            form = LinearForm({Reading(factor): 1.0})
        node = _variable(form)
        if node not in self.variables:
            value, grid = evaluate(self.scope, node), self.index.grid
            steady = is_steady(value, grid.person)
            if not steady and (is_once_a_day(value.data, grid) or calendar_rule(value.data, grid)):
                return None
            pairs = (person_means(value.data, grid) if steady else value.data).reshape(-1, 2)
            gaps = np.abs(pairs[:, 0] - pairs[:, 1])
            shared = np.isfinite(gaps).any() and np.nanmax(gaps) <= 1e-12 * np.nanmax(np.abs(pairs))
            self.variables[node] = Modelled(
                node, steady, bool(shared) or not self.index.member.any()
            )
        elsewhere = any((x.lag or x.of_partner) and not x.level for x in form.weights)
        # Where partners answer apart, those are earlier answers, which are taken as they were given.
        if elsewhere and not (self.index.together or self.variables[node].steady):
            return None
        return form

    def plan(self, outcomes: Mapping[str, Floats], kept: Mask, paired: Mask) -> LatentPlan:
        """`kept` are the rows of the model, and `paired` those whose partner's row is one too."""
        index, y = self.scope.index, outcomes[str(self.formula.outcome)]
        if index is None:
            return LatentPlan(self._of_outcome(y), (), ())
        of_outcome = self._of_outcome(np.where(kept, y, np.nan)) | {
            factor: _with_average(latent, outcomes, index)
            for factor, latent in self.of_outcomes.items()
        }
        has_lags = any(u.lag for latent in of_outcome.values() for u, _ in latent.weights)
        outside_rho = {
            f for p, side in self.formula.parts.items() if kind_of(p) != "rho" for f in side.factors
        }

        def needs_model(factor: Node, form: LinearForm) -> bool:
            variable, values = self.variables[_variable(form)], self.factors[factor].data
            if variable.steady:
                values = person_means(values, index)[index.person]
            elif (has_lags and index.together) or any(reading.level for reading in form.weights):
                return True
            return bool((np.isnan(values) & (kept if factor in outside_rho else paired)).any())

        needed = {_variable(form) for f, form in self.forms.items() if needs_model(f, form)}
        forms = {f: form for f, form in self.forms.items() if _variable(form) in needed}
        centred = {r.variable for form in forms.values() for r in form.weights if r.level}
        modelled = [
            replace(variable, centred=node in centred and not variable.steady)
            for node, variable in self.variables.items()
            if node in needed
        ]
        modelled.sort(key=lambda variable: (not variable.steady, not variable.centred))
        latents = {f: self._of_predictor(f, form, kept) for f, form in forms.items()}
        barred = tuple(f for f, form in self.barred.items() if needs_model(f, form))
        return LatentPlan(of_outcome | latents, tuple(modelled), barred)

    def _of_outcome(self, y: Floats) -> dict[Node, Latent]:
        latents, name = {}, str(self.formula.outcome)
        for node, use in self.uses.items():
            means = _person_means(self.scope, node, y)
            centre = -float(np.nanmean(means)) if use.mean else 0.0
            unknown = Unknown(name, use.of_partner, None if use.mean else use.lag)
            latents[node] = Latent(str(node), ((unknown, 1.0),), centre, is_lag=not use.mean)
        return latents

    def _of_predictor(self, factor: Node, form: LinearForm, kept: Mask) -> Latent:
        variable = self.variables[_variable(form)]
        weights = unknowns_of(form, variable.name, variable.steady, variable.of_couple)
        average: tuple[float, ...] = (0.0, 0.0)
        if any(unknown.lag is None for unknown in weights):
            values = filled(self.factors[factor].data, self.index)
            first, second = (
                float(values[kept & own if (kept & own).any() else kept].mean())
                for own in self.index.member_masks
            )
            average = (first, second, float(values[kept].mean()))
        return Latent(str(factor), tuple(weights.items()), form.constant, average)


def _variable(form: LinearForm) -> Node:
    return next(iter(form.weights)).variable


def deviation_of(variable: Node) -> Node:
    """What is modelled of a predictor whose level is predicted."""
    return parse(f"within({variable})")


def _around_known_level(form: LinearForm) -> LinearForm:
    """Deviations from a predicted level are one variable, whoever's they are and of when."""
    variable = deviation_of(_variable(form))
    weights = {replace(x, variable=variable): w for x, w in form.weights.items() if not x.level}
    return LinearForm(weights, form.constant)


def _person_means(scope: Scope, node: Node, y: Floats) -> Floats:
    if scope.index is not None:
        return person_means(y, scope.index)
    person, known = scope.persons(node), ~np.isnan(y)
    counts = np.bincount(person[known & (person >= 0)], minlength=person.max() + 1)
    totals = np.bincount(person[known & (person >= 0)], y[known & (person >= 0)], len(counts))
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _with_average(latent: Latent, outcomes: Mapping[str, Floats], index: Index) -> Latent:
    """For a factor of one of several outcomes."""
    y = outcomes[latent.weights[0][0].variable]
    known = ~np.isnan(y)
    if not known.any():
        return latent
    means = [y[known & own if (known & own).any() else known].mean() for own in index.member_masks]
    levels = [(unknown.of_partner, w) for unknown, w in latent.weights if unknown.lag is None]
    each = [sum(w * means[member ^ of_partner] for of_partner, w in levels) for member in (0, 1)]
    each.append(sum(w for _, w in levels) * y[known].mean())
    return replace(latent, average=tuple(float(latent.constant + x) for x in each))


def with_stand_in(
    latent: Latent, value: Value, outcomes: Mapping[str, Floats], index: Index
) -> Latent:
    """The factor with `observed` values in these rows: those seen, and averages in the gaps."""
    (unknown, _), *_ = latent.weights
    if (y := outcomes.get(unknown.variable)) is None:
        return replace(latent, observed=filled(value.data, index))
    means = person_means(y, index)
    if len(outcomes) == 1:
        own = means[index.person ^ unknown.of_partner]
        observed = value.data - own if latent.is_lag else own + latent.constant
        return replace(latent, observed=np.nan_to_num(observed))
    deviations = np.append(np.nan_to_num(y - means[index.person]), 0.0)
    means = np.where(np.isnan(means), np.nanmean(y) if np.isfinite(y).any() else 0.0, means)
    observed = np.full(len(y), latent.constant)
    for unknown, weight in latent.weights:
        if unknown.lag is None:
            observed += weight * means[index.person ^ unknown.of_partner]
        else:
            observed += weight * deviations[index.earlier_row(unknown.lag, unknown.of_partner)]
    return replace(latent, observed=observed)
