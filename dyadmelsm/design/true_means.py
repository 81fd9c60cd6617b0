"""Regression calibration: what stands for the true level behind `between(x)` in a likelihood fit."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index
from dyadmelsm.data.level_moments import LevelModel, Moments, ratio
from dyadmelsm.design.calendar_terms import calendar_rule, person_means
from dyadmelsm.design.design import Design
from dyadmelsm.errors import listing
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.linear import LinearForm
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.scope import Scope, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import arguments, evaluate, is_steady, linear_form, numeric

# What `predictors="latent"` becomes in a likelihood fit: predicted for both members alike, or not.
ALIKE, BY_ROLE = PREDICTED = ("predicted", "predicted by role")
TRUE_MEANS = "true means"  # its key among what a design has learned
_JACKKNIFE_GROUPS = 20
_LEAST_CHANGE = 0.1  # of the variance, within persons

type Product = tuple[Node, ...]
type Levels = dict[Node, Floats]  # for each of the couples' members


@dataclass(frozen=True, eq=False)
class Remembering(Scope):
    """Reads and checks each column once, for terms that are evaluated many times."""

    read: dict[tuple[Node, bool], Value] = field(default_factory=dict)

    @classmethod
    def like(cls, scope: Scope) -> "Remembering":
        """What it learns stays its own."""
        return cls(scope.frame, scope.keys, scope.index, learned=dict(scope.learned))

    def variable(self, node: Node, as_categories: bool = False) -> Value:
        if (node, as_categories) not in self.read:
            self.read[node, as_categories] = super().variable(node, as_categories)
        return self.read[node, as_categories]


@dataclass(frozen=True, eq=False)
class Inputs:
    """What levels are predicted from, and how any table is read for it."""

    variables: tuple[Node, ...]  # first those that are `predicted`, then other changing predictors
    predicted: tuple[Node, ...]
    places: Integers  # (variables, 2): each member's series. A couple's variable has one.
    steady: tuple[Product, ...]
    calendar: tuple[Product, ...]
    categories: Mapping[Node, tuple[str, ...]]
    # The series whose means in a person's other couples are covariates, each with that member.
    across: tuple[tuple[int, int], ...] = ()
    trends: Floats | None = None  # (calendar columns, series)
    # The centre and the SD of the columns, in the fitted data.
    of_calendar: Floats | None = None
    of_steady: Floats | None = None
    levels: tuple[LinearForm, ...] = ()  # what each `between` of the model stands for

    @property
    def other(self) -> Integers:
        """For each series, the partner's."""
        other = np.empty(self.places.max() + 1, np.intp)
        other[self.places] = self.places[:, ::-1]
        return other

    def weights(self, form: LinearForm, member: int) -> Floats:
        """Of each series' predicted level, in this member's value of a factor."""
        weights = np.zeros(self.places.max() + 1)
        for reading, weight in form.weights.items():
            if reading.level and reading.variable in self.predicted:
                places = self.places[self.predicted.index(reading.variable)]
                weights[places[member ^ reading.of_partner]] += weight
        return weights

    def columns(self, scope: Scope, products: Sequence[Product]) -> Floats:
        """(slots, columns), with NaN."""

        def coded(factor: Node) -> Floats:
            value = evaluate(scope, factor)
            if factor not in self.categories:
                return value.data.reshape(scope.n_slots, -1)
            own = np.array(value.levels)[:, None] == np.array(self.categories[factor][1:], str)
            return np.vstack([own, np.full(own.shape[1], np.nan)])[value.codes]

        def times(a: Floats, b: Floats) -> Floats:
            return (a[:, :, None] * b[:, None]).reshape(len(a), -1)

        each = (reduce(times, map(coded, product)) for product in products)
        return np.column_stack([np.empty((scope.n_slots, 0)), *each])

    def values(self, scope: Scope) -> Floats:
        """(occasions, series)."""
        values = np.full((scope.n_slots // 2, self.places.max() + 1), np.nan)
        for variable, places in zip(self.variables, self.places, strict=True):
            for own, place in zip(_counted(scope, variable).reshape(-1, 2).T, places, strict=True):
                values[:, place] = np.fmax(values[:, place], own)
        return values

    def calendar_of_series(self, scope: Scope) -> Floats:
        """(occasions, series, columns): each series' own member's, or else the partner's."""
        pairs = self.columns(scope, self.calendar).reshape(scope.n_slots // 2, 2, -1)
        pairs = np.where(np.isnan(pairs), pairs[:, ::-1], pairs)
        member = (self.other < np.arange(len(self.other))).astype(int)
        return _standardised(pairs[:, member], self.of_calendar)

    def of_persons(self, scope: Scope) -> Floats:
        """(persons, columns) of the steady covariates, with NaN."""
        grid = _grid(scope)
        each = [person_means(column, grid) for column in self.columns(scope, self.steady).T]
        return np.reshape(each, (len(each), grid.members.size)).T

    def moments(self, scope: Scope) -> Moments:
        grid, values = _grid(scope), self.values(scope)
        if self.trends is not None:
            values -= np.einsum("tac,ca->ta", self.calendar_of_series(scope), self.trends)
        dyad, clock = grid.dyad[::2], grid.clock[::2]
        if grid.has_beeps and np.ptp(grid.day):
            # A day's mean holds the day's own level and whatever carries over between its prompts.
            days = pd.DataFrame(values).groupby([dyad, grid.day[::2]]).mean()
            values, (dyad, clock) = days.to_numpy(), days.index.to_frame().to_numpy().T
        return Moments.of(values, dyad, clock)

    def covariates(self, scope: Scope, moments: Moments, swapped: bool = False) -> Floats:
        """(couples, columns): 1, both members' steady covariates, and the means `across`."""
        grid = _grid(scope)
        couples = len(grid.dyads)
        own = _standardised(self.of_persons(scope), self.of_steady).reshape(couples, 2, -1)
        columns = [np.ones(couples), own[:, int(swapped)], own[:, 1 - swapped]]
        for series, member in self.across:
            place = self.other[series] if swapped else series
            columns.append(_in_other_couples(grid, moments, place, member ^ swapped))
        return np.column_stack(columns)

    def by_variable(self, levels: Floats, grid: Index) -> Levels:
        present = np.where(pd.isna(grid.members), np.nan, 0.0)
        own = zip(self.predicted, self.places, strict=False)
        return {variable: (levels[:, places] + present).ravel() for variable, places in own}


@dataclass(frozen=True, eq=False)
class TrueMeans:
    inputs: Inputs
    model: LevelModel
    jackknife: tuple[LevelModel, ...]  # each without one group of couples
    for_sampler: bool = False  # which takes the levels as known, and has no diagnostics of them

    def as_learned(self) -> dict[object, object]:
        return {TRUE_MEANS: self}

    @classmethod
    def among(cls, learned: Mapping[object, Any]) -> "TrueMeans | None":
        return learned.get(TRUE_MEANS)

    def levels(self, scope: Scope, models: Sequence[LevelModel]) -> list[Levels]:
        """By each of these models, for the fitted persons or for others."""
        inputs, moments = self.inputs, self.inputs.moments(scope)
        covariates = inputs.covariates(scope, moments)
        return [inputs.by_variable(m.levels(moments, covariates), _grid(scope)) for m in models]

    @property
    def note(self) -> str:
        note = (
            f"For {listing(self.inputs.predicted, 100)}, a person's level is the latent person mean "
            "as the diary predicts it, and not the observed mean."
        )
        return f"{note} {self.warning}".rstrip() if self.for_sampler else note

    @property
    def warning(self) -> str:
        sums = {variable: self._sums_in_model(variable) for variable in self.inputs.predicted}
        is_weak = self.model.is_weak
        alike = [x for x in sums if any(is_weak(one[None]) for own in sums[x] for one in own)]
        in_couples = [x for x in sums if x not in alike and any(map(is_weak, sums[x]))]
        causes = []
        if alike:
            causes.append(f"Persons' means of {listing(alike)} differ")
        if in_couples:
            causes.append(
                f"Beyond what they have in common, partners' means of {listing(in_couples)} differ"
            )
        if not causes:
            return ""
        return (
            "".join(f"{cause} little more than daily noise would make them. " for cause in causes)
            + "The between() coefficients are then only partly corrected, and can lean towards "
            "the within() ones. Do not interpret them"
            + ("." if self.for_sampler else ", or use fit().")
        )

    def _sums_in_model(self, variable: Node) -> list[Floats]:
        """For each member's answers, the sums of this variable's levels that have a coefficient."""
        inputs = self.inputs
        forms = [f for f in inputs.levels if any(x.variable == variable for x in f.weights)]
        members = (0, 1) if forms else ()
        return [np.array([inputs.weights(form, member) for form in forms]) for member in members]

    def missed_variance(self, form: LinearForm) -> float:
        """What a factor's variance lacks, since predicted levels stand in for the true ones."""
        each = (self.inputs.weights(form, member) for member in (0, 1))
        return float(np.mean([weights @ self.model.missed @ weights for weights in each]))


def true_means_of(design: Design) -> TrueMeans | None:
    return TrueMeans.among(design.learned)


def true_means(
    formulas: Sequence[Formula], scope: Scope, by_role: bool, only: Container[Node] | None = None
) -> TrueMeans | None:
    """From the terms of all these formulas. None if no `between` has a level to predict.

    With `only`, the levels of other variables are left to the sampler.
    """
    # The observed means that are learned on the way must not be kept.
    scope = Remembering.like(scope)
    inputs = _inputs(formulas, scope, only)
    if inputs is None:
        return None
    grid, other = _grid(scope), inputs.other
    exchangeable = not by_role and not grid.individuals
    inputs = replace(inputs, of_steady=_centre_and_sd(inputs.of_persons(scope)))
    inputs = _with_trends(inputs, scope, exchangeable)
    inputs = replace(inputs, across=_across(inputs, scope, exchangeable))
    moments = inputs.moments(scope)
    covariates, group = inputs.covariates(scope, moments), _groups(grid, moments)
    answered = moments.counts.any(axis=1)
    copies = 2 if exchangeable else 1
    if exchangeable:
        covariates = np.vstack([covariates, inputs.covariates(scope, moments, swapped=True)])
        moments = moments.with_swapped(other)

    def without(left_out: int) -> LevelModel:
        kept = answered & (group != left_out)
        return LevelModel.of(moments, covariates, np.tile(kept, copies), int(answered.sum()))

    groups = np.unique(group[answered])
    jackknife = tuple(map(without, groups if len(groups) > 1 else ()))
    return TrueMeans(inputs, without(-1), jackknife, only is not None)


def has_between(formula: Formula) -> bool:
    return any(piece.is_call("between") for f in formula.factors for piece in f.walk())


def is_centred(factor: Node) -> bool:
    return any(piece.is_call("within", "between") for piece in factor.walk())


def _grid(scope: Scope) -> Index:
    assert scope.index is not None
    return scope.index.grid


def _counted(scope: Scope, variable: Node) -> Floats:
    value = numeric(scope, variable)
    return np.where(value.counts, value.data, np.nan)


def with_levels(formulas: Sequence[Formula], scope: Scope) -> dict[Node, None]:
    """The variables that have a level to predict."""
    return _changing(_under_between(_factors(formulas, scope)), scope)


def _factors(formulas: Sequence[Formula], scope: Scope) -> dict[Node, Value]:
    return {
        f: evaluate(scope, f)
        for formula in formulas
        for f in formula.factors
        if not any(uses(f, formula.outcome))
    }


def _under_between(factors: Iterable[Node]) -> list[Node]:
    return [arguments(node)["x"] for f in factors for node in f.walk() if node.is_call("between")]


def _changing(nodes: Sequence[Node], scope: Scope) -> dict[Node, None]:
    """The variables that enter with their levels, and have noise around those."""
    forms = (linear_form(node, scope.learned).level() for node in nodes)
    found = dict.fromkeys(reading.variable for form in forms for reading in form.weights)
    plain = (variable for variable in found if not is_centred(variable))
    return dict.fromkeys(x for x in plain if _kind(numeric(scope, x), _grid(scope)) == "changing")


def _inputs(
    formulas: Sequence[Formula], scope: Scope, only: Container[Node] | None
) -> Inputs | None:
    grid, every = _grid(scope), _factors(formulas, scope)
    levelled = _changing(_under_between(every), scope)
    predicted = dict.fromkeys(x for x in levelled if only is None or x in only)
    if not predicted:
        return None
    values = {factor: value for factor, value in every.items() if not is_centred(factor)}
    kinds = {factor: _kind(value, grid) for factor, value in values.items()}
    numbers = [f for f, value in values.items() if value.levels is None and value.data.ndim == 1]
    variables = (
        predicted | levelled | _changing([f for f in numbers if kinds[f] == "changing"], scope)
    )
    of_couple = [_is_of_couple(_counted(scope, variable), grid) for variable in variables]
    last = np.cumsum([1 if shared else 2 for shared in of_couple]) - 1
    terms = [term for each in formulas for side in each.parts.values() for term in side.terms]

    def products(kind: str) -> tuple[Product, ...]:
        each = (tuple(f for f in term.factors if kinds.get(f) == kind) for term in terms)
        return tuple(filter(None, dict.fromkeys(each)))

    # The level of what never changes is itself.
    fixed = _under_between(every)
    fixed = [x for x in fixed if not is_centred(x) and _kind(numeric(scope, x), grid) == "steady"]
    return Inputs(
        tuple(variables),
        tuple(predicted),
        np.column_stack([last - np.logical_not(of_couple), last]),
        (*products("steady"), *((x,) for x in fixed)),
        products("calendar"),
        {factor: value.levels for factor, value in values.items() if value.levels},
        levels=tuple(form for f in every for form in _levels_in(f, scope)),
    )


def _levels_in(node: Node, scope: Scope) -> list[LinearForm]:
    """What each `between` in a factor stands for."""
    if node.is_call("between"):
        return [linear_form(node, scope.learned)]
    forms = [form for arg in node.args for form in _levels_in(arg, scope)]
    return [form.of_partner() for form in forms] if node.is_call("partner") else forms


def _kind(value: Value, grid: Index) -> str:
    data = value.data if value.data.ndim == 1 else value.data[:, 0]
    if is_steady(replace(value, data=data), grid.person):
        return "steady"
    if not calendar_rule(data, grid):
        return "changing"
    # A trend in what hardly changes, such as age or a number with rounding errors, could be anything.
    within = np.nanvar(data - person_means(data, grid)[grid.person])
    return "calendar" if within > _LEAST_CHANGE * np.nanvar(data) else "steady"


def _is_of_couple(values: Floats, grid: Index) -> bool:
    gaps = np.abs(values[::2] - values[1::2])
    if not np.isfinite(gaps).any():
        return grid.individuals
    return bool(np.nanmax(gaps) <= 1e-12 * np.nanmax(np.abs(values)))


def _centre_and_sd(columns: Floats) -> Floats:
    table = pd.DataFrame(columns)
    return np.nan_to_num([table.mean(), table.std()])


def _standardised(columns: Floats, by: Floats | None) -> Floats:
    """What is missing stands at the centre."""
    return columns if by is None else np.nan_to_num(ratio(columns - by[0], by[1]))


def _with_trends(inputs: Inputs, scope: Scope, exchangeable: bool) -> Inputs:
    """A trend or a cycle that the model allows for is no noise in a person's mean."""
    if not inputs.calendar:
        return inputs
    inputs = replace(inputs, of_calendar=_centre_and_sd(inputs.columns(scope, inputs.calendar)))
    values, calendar = inputs.values(scope), inputs.calendar_of_series(scope)
    dyad, sums = _grid(scope).dyad[::2], []
    for a, seen in enumerate(~np.isnan(values.T)):
        table = pd.DataFrame(np.column_stack([values[seen, a], calendar[seen, a]]))
        deviations = (table - table.groupby(dyad[seen]).transform("mean")).to_numpy()
        sums.append(deviations.T @ deviations)
    pooled = np.array(sums) + (np.array(sums)[inputs.other] if exchangeable else 0)
    trends = [np.linalg.lstsq(each[1:, 1:], each[1:, 0], rcond=1e-10)[0] for each in pooled]
    return replace(inputs, trends=np.transpose(trends))


def _across(inputs: Inputs, scope: Scope, exchangeable: bool) -> tuple[tuple[int, int], ...]:
    """Not where a person gives one answer for all their couples, whose noise is then the same."""
    grid, values, found = _grid(scope), inputs.values(scope), []
    if grid.identity is None:
        return ()
    for member in grid.shared_members:
        occasions = pd.DataFrame(values).groupby(
            [grid.identity[grid.dyad[::2], member], grid.clock[::2]]
        )
        copied = (occasions.count().max() > 1) & (occasions.nunique().max() == 1)
        found += [(int(series), member) for series in np.flatnonzero(~copied)]
    mirrored = [(int(inputs.other[series]), 1 - member) for series, member in found]
    return tuple(dict.fromkeys(found + mirrored if exchangeable else found))


def _in_other_couples(grid: Index, moments: Moments, series: int, member: int) -> Floats:
    """Whether this member has other couples, and the series' mean in those."""
    if grid.identity is None:
        return np.zeros((len(grid.dyads), 2))
    person = grid.identity[:, member]
    seen = (moments.counts[:, series] > 0) & (person >= 0)
    totals, counts = (
        (np.bincount(person + 1, own)[person + 1] - own) * (person >= 0)
        for own in (moments.means[:, series] * seen, seen.astype(float))
    )
    return np.column_stack([counts > 0, ratio(totals, counts)])


def _groups(grid: Index, moments: Moments) -> Integers:
    """The jackknife's group of each couple. It follows from their values, and not from their ids."""
    spread = np.einsum("iaa->ia", moments.products)
    keys = [(each / (each.max() or 1)).sum(axis=1).round(9) for each in (moments.steps, spread)]
    rank = np.argsort(np.lexsort([moments.counts.sum(axis=1), *keys]))
    if grid.identity is not None:
        # Couples that share a person are left out together, if that leaves enough groups.
        person = grid.identity[:, grid.shared_members[0] if grid.shared_members else 0]
        together = pd.Series(rank).groupby(person).transform("min").to_numpy()
        if len(np.unique(together)) >= _JACKKNIFE_GROUPS / 2:
            rank = np.unique(together, return_inverse=True)[1]
    # Shuffled, since groups that were dealt in order would be more alike than chance makes them.
    return np.random.default_rng(0).permutation(rank.max() + 1)[rank] % _JACKKNIFE_GROUPS
