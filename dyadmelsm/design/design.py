"""The Design: a model as arrays and one table of parameters, with roles already resolved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.families.base import Answers, Family
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import Column, Latent, Unknown
from dyadmelsm.formula.parts import kind_of, outcome_of, own_part, qualified, unqualified
from dyadmelsm.probability.parameters import Parameter

LABELS = ("kind", "part", "term", "partner", "part2", "term2", "partner2", "group")


@dataclass(frozen=True)
class Item:
    """An answer is `mean + loading * (latent value - centre)` plus normal error.

    The first item has no mean or loading: it is the latent value itself plus error.
    """

    name: str
    error: str  # the part that is its log SD of error
    mean: str | None = None  # the part that is its own level
    loading: tuple[int, ...] = ()  # each member's parameter
    centre: float = 0.0


@dataclass(frozen=True, eq=False)
class Outcome:
    """A variable that the model explains. Categories stand in `values` as its family's codes."""

    name: str
    values: Floats
    family: Family
    trials: Floats | None = None
    # In a joint design, where `values` are NaN wherever they were not seen:
    depth: int = 0  # how many occasions back its deviations are needed
    steady: bool = False  # whether it never changes, and so stands on the first occasion only
    of_couple: bool = False  # whether the first member's value is that of both
    # If it is measured with error, `values` only stands in for it, and says which rows have an item.
    items: tuple[Item, ...] = ()
    item_values: Floats | None = None  # (rows, items)

    @property
    def answers(self) -> Answers:
        return Answers(self.name, self.values, trials=self.trials, items=self.item_values)

    def source_rows(self, unknown: Unknown) -> Integers:
        """For each row of a joint design, the one that holds this level or deviation."""
        rows = np.arange(len(self.values))
        rows = rows & ~1 if self.of_couple else rows ^ unknown.of_partner
        return np.maximum(rows - 2 * (unknown.lag or 0), 0)

    @property
    def by_item(self) -> list[tuple[Item, Floats]]:
        """Each with its answers."""
        return (
            []
            if self.item_values is None
            else list(zip(self.items, self.item_values.T, strict=True))
        )

    @property
    def as_answered(self) -> list[tuple[str, Floats]]:
        """The columns that the likelihood is of: its items, or itself."""
        return [(item.name, y) for item, y in self.by_item] or [(self.name, self.values)]

    def take(self, rows: Integers) -> "Outcome":
        return self.mapped(lambda values: values[rows])

    def mapped(self, function: Callable[[Floats], Floats]) -> "Outcome":
        """With this done to everything that it has for each row."""
        trials, items = (
            None if x is None else function(x) for x in (self.trials, self.item_values)
        )
        return replace(self, values=function(self.values), trials=trials, item_values=items)


@dataclass(frozen=True, eq=False)
class Steps:
    """What the rows of a joint design are. Both members have one on each occasion."""

    lead: int  # the occasions before each run, which hold its start
    is_start: Mask
    is_row: Mask  # whether it is one of the model's own rows
    paired: bool  # whether any couple has a second member
    fitted_rows: Integers | None = (
        None  # where each stands in the design that was fitted, if it does
    )

    @property
    def before_run(self) -> Mask:
        """The rows of each start's last occasion."""
        return self.is_start & ~np.roll(self.is_start, -2)


@dataclass(frozen=True)
class Series:
    """One member's values of one of the Design's outcomes."""

    outcome: int
    member: int


@dataclass(frozen=True)
class Slot:
    """One number that a part's linear predictor feeds on an occasion: a member's, or the couple's."""

    part: str
    member: int | None


@dataclass(frozen=True, eq=False)
class Alias:
    """A column that is left out: in the fitted rows it is its `causes` times `weights[member]`."""

    column: Column
    causes: tuple[Column, ...]
    weights: Floats


@dataclass(frozen=True, eq=False)
class Predictor:
    """A part's fixed effects: `coef[j, member]` is the parameter that multiplies column j."""

    columns: tuple[Column, ...]
    coef: Integers
    used: Mask  # the rows whose density depends on this part
    offsets: tuple[Column, ...] = ()  # added as they are
    aliases: tuple[Alias, ...] = ()
    outcome: int = 0


@dataclass(frozen=True, eq=False)
class Coupling:
    """The correlations between the residuals of different outcomes, member by member.

    Outcomes stand in the order of `Design.responses`. density/coupling.py has the model.
    """

    members: int
    cor: Integers  # the parameter of each pair of series, or -1
    # While sampling, the same places hold the correlations of each pair's sum and difference.
    whitened: Integers
    rho: tuple[tuple[tuple[int, float], ...], ...]  # the terms of each outcome's average Fisher z


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that an engine needs to know of a model, priors apart.

    The first grouping is the unit: the couple, or a plain table's largest grouping, which then
    stands in `index` as couples of one. It may have no effects.
    """

    outcomes: tuple[Outcome, ...]
    index: Index
    rows: Integers  # each row's position in the user's table
    dyadic: bool
    roles: tuple[str, ...]  # empty unless the members are distinguishable
    conditional: bool
    predictors: Mapping[str, Predictor]
    groupings: tuple[Grouping, ...]
    parameters: tuple[Parameter, ...]  # those that follow from others come last
    n_free: int
    ar: tuple[int, ...]  # each member's carry-over parameter, or none
    averages: Mapping[frozenset[str], Floats]  # of each varying factor, for each member
    learned: Mapping[object, object]  # the means and levels that transforms keep for new data
    dropped: Mapping[str, int]  # rows left out, by what they lack
    dropped_dyads: pd.Index  # the couples of which no row is left
    notes: tuple[str, ...]  # the rules that applied
    # With latent lags or predictors: this outcome and the predictors' models, on every occasion.
    joint: "Design | None" = None
    # In that design: its rows, and the varying predictors that are part of the moving mean.
    steps: Steps | None = None
    moving: frozenset[str] = frozenset()
    # The outcomes that have a formula, each after those that it follows on one occasion.
    responses: tuple[int, ...] = (0,)
    # With several, the rows are those with any answer, and parts have names such as "sigma(na)".
    coupling: Coupling | None = None
    equations: tuple["Design", ...] = ()  # each as if it were alone; see `other_rows.equation`
    qualified: tuple[str, ...] = ()  # in such an equation: its parameters' names in the whole
    focus: int | None = 0  # the response that `outcome` means, if any

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def kept(self) -> dict[object, Any]:
        """Costly results that follow from this design. A changed copy starts without them."""
        return {}

    @property
    def outcome(self) -> Outcome:
        """The one that the user's formula explains."""
        if self.focus is None:
            self.check_one_outcome("That")
        return self.outcomes[self.focus or 0]

    def check_one_outcome(self, what: str, remedy: str = "Fit one of them alone") -> None:
        if self.has_several_outcomes:
            names = listing(self.outcomes[k].name for k in sorted(self.responses))
            raise FormulaError(
                f"{what} is for a model of one outcome, and this one has several ({names}). {remedy}."
            )

    @property
    def has_several_outcomes(self) -> bool:
        return len(self.responses) > 1

    @property
    def modelled(self) -> range:
        """The outcomes of a joint design that are predictors with a model of their own."""
        return range(len(self.responses), len(self.outcomes))

    def own_parts(self, outcome: int) -> dict[str, str]:
        """By kind, those of an outcome's distribution: all but its items'."""
        parts = (part for part, own in self.predictors.items() if own.outcome == outcome)
        return {kind_of(part): part for part in parts if kind_of(part) not in ("item", "error")}

    def outcome_of(self, part: str) -> str:
        """The name of the one that a part belongs to, if there are several."""
        own = self.predictors.get(part)
        return self.outcomes[own.outcome].name if own else outcome_of(part)

    def explains(self, part: str) -> bool:
        """Whether the user's formulas hold this part, and not a predictor's own model."""
        return self.predictors[part].outcome in self.responses

    @property
    def family(self) -> Family:
        return self.outcome.family

    @property
    def n_rows(self) -> int:
        return len(self.index)

    @cached_property
    def series(self) -> tuple[Series, ...]:
        return tuple(Series(k, member) for k in range(len(self.outcomes)) for member in (0, 1))

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """Part by part, with the means first."""
        return tuple(
            Slot(part, member)
            for part in self.predictors
            for member in ((None,) if PARTS[kind_of(part)].of_couple else (0, 1))
        )

    def slots_of(self, part: str, member: int | None = None) -> list[Slot]:
        """Those that a part feeds in one member's rows, or in both's."""
        return [
            slot
            for slot in self.slots
            if slot.part == part and (member is None or slot.member in (None, member))
        ]

    def columns(self, part: str) -> list[Column]:
        """A part's columns: fixed, offset and random."""
        effects = [effect for grouping in self.groupings for effect in grouping.effects]
        predictor = self.predictors[part]
        return [
            *predictor.columns,
            *predictor.offsets,
            *(e.column for e in effects if e.part == part),
        ]

    @property
    def has_latent_terms(self) -> bool:
        return bool(self.latents)

    @property
    def latents(self) -> list[Latent]:
        columns = (column for part in self.predictors for column in self.columns(part))
        return list(dict.fromkeys(latent for column in columns for latent in column.latents))

    @property
    def has_partners(self) -> bool:
        return self.dyadic and not self.index.individuals

    @property
    def unit_noun(self) -> str:
        """What one unit of `DyadData` is called."""
        return "person" if self.index.individuals else "couple"

    @property
    def has_latent_mean(self) -> bool:
        """Whether a term is centred on the outcome's own latent mean."""
        return any(x.weights[0][0].variable == self.outcome.name for x in self.latents)

    @property
    def has_timed_lags(self) -> bool:
        """Whether its outcomes' latent lags run in continuous time."""
        return bool(self.index.interval) and not self.ar

    @cached_property
    def timed_series(self) -> list[Series]:
        """The rows of the drift matrix."""
        members = range(1 + bool(self.steps.paired if self.steps else self.index.member.any()))
        return [Series(k, m) for k in self.responses for m in members if self.has_timed_lags]

    @property
    def has_retired_lags(self) -> bool:
        """Whether it was saved in format 1, when lags began anew after each gap."""
        alone = self.joint is None and self.steps is None and not self.qualified
        return alone and any(x.is_lag for x in self.latents)

    def check_not_retired(self) -> None:
        if self.has_retired_lags:
            raise ValueError(
                "This was fitted with lags that began anew after each missed occasion, an "
                "approximation whose likelihood is retired. Fit it again with "
                "fit.model.update().fit()."
            )

    @property
    def predicting_levels(self) -> set[str]:
        """The predictors whose latent level has a coefficient of its own, as in between(x)."""
        outcomes = [self.joint.outcomes[k] for k in self.joint.modelled] if self.joint else []
        changing = {outcome.name for outcome in outcomes if not outcome.steady}
        return {
            latent.weights[0][0].variable for latent in self.latents if latent.steady
        } & changing

    def part_of(self, kind: str, outcome: int) -> str:
        named = outcome or self.has_several_outcomes
        return own_part(kind, self.outcomes[outcome].name) if named else kind

    def latent_average(self, latent: Latent) -> Floats:
        return np.take(
            latent.average, self.index.member if self.roles else np.full(self.n_rows, -1)
        )

    def moves_mean(self, key: frozenset[str], latents: tuple[Latent, ...]) -> bool:
        """Whether a column that varies is part of the moving mean, rather than a push from it."""
        return bool(key) and key <= self.moving and all(latent.steady for latent in latents)

    def places_in(self, larger: "Design") -> list[int]:
        """Where its parameters stand among those of its joint design, or of all outcomes."""
        places = {name: place for place, name in enumerate(larger.names)}
        return [places[name] for name in self.qualified or self.names]

    def effects_in(self, larger: "Design", grouping: int = 0) -> list[int]:
        """The same for one grouping's effects: by default the unit's."""
        theirs = larger.groupings[grouping].effects
        keys = [(e.part, e.column.label, e.group, e.member) for e in theirs]
        return [
            keys.index((part, e.column.label, e.group, e.member))
            for e in self.groupings[grouping].effects
            for part in [qualified(e.part, self.outcome.name) if self.qualified else e.part]
        ]

    @cached_property
    def places_in_joint(self) -> list[int]:
        assert self.joint is not None
        return self.places_in(self.joint)

    @cached_property
    def effects_in_joint(self) -> list[int]:
        assert self.joint is not None
        return self.effects_in(self.joint)

    @property
    def levels_in_joint(self) -> list[int]:
        """The unit's other effects there, which are the predictors' levels."""
        assert self.joint is not None
        return sorted({*range(len(self.joint.groupings[0].effects))} - {*self.effects_in_joint})

    @property
    def has_inseparable_answers(self) -> bool:
        """Whether only their latent values give answers a density: if they are measured with error,
        or coarse with ar(1) or a t.
        """
        if self.outcome.items:
            return True
        family, values = self.family, np.zeros(len(self.parameters))
        return family.is_coarse and (bool(self.ar) or family.degrees_of_freedom(values) is not None)

    @cached_property
    def completes_responses(self) -> bool:
        """Whether a joint design has the responses' values on every occasion."""
        return self.has_several_outcomes or self.outcome.depth > 0 or self.has_inseparable_answers

    @property
    def order(self) -> list[int]:
        """The outcomes of a joint design that are completed. Each follows from those before it."""
        return [*self.modelled, *(self.responses if self.completes_responses else ())]

    @property
    def fills_answers(self) -> bool:
        """Whether the responses' own series decide each answer, and so give their likelihood."""
        return self.completes_responses and self.outcomes[0].family.has_residual

    def members(self, outcome: int) -> int:
        assert self.steps is not None
        return 2 if self.steps.paired and not self.outcomes[outcome].of_couple else 1

    @cached_property
    def states(self) -> list[tuple[int, int, int]]:
        """What a run starts from: each one's outcome, member and lag."""
        return [
            (k, member, lag)
            for k in self.order
            for lag in range(self.outcomes[k].depth)
            for member in range(self.members(k))
        ]

    def follows(self, outcome: int) -> Mask:
        """The rows in which an outcome follows its own model."""
        assert self.steps is not None
        rows = ~self.steps.is_start if outcome in self.order else np.zeros(self.n_rows, bool)
        if self.outcomes[outcome].steady:
            rows = np.isin(np.arange(self.n_rows), self.index.first_rows)
        return rows & (self.index.member < self.members(outcome))

    def seen(self, outcome: int) -> Mask:
        """Where its value is known exactly."""
        own = self.outcomes[outcome]
        exact = own.family.has_density(own.values) & (own.family.has_residual and not own.items)
        return self.follows(outcome) & ~np.isnan(own.values) & exact

    @cached_property
    def sampled(self) -> Mask:
        """(rows, outcomes): the cells that are not known exactly."""
        assert self.steps is not None
        cells = np.column_stack(
            [self.follows(k) & ~self.seen(k) for k in range(len(self.outcomes))]
        )
        last = np.flatnonzero(self.steps.before_run)[::2]
        for k, member, lag in self.states:
            cells[last + member - 2 * lag, k] = True
        return cells

    def rows_of(self, member: int | None) -> Mask:
        return np.ones(self.n_rows, bool) if member is None else self.index.member == member

    def average(self, column: Column) -> Floats:
        """For each row, the mean of a column's varying factor among the rows of that role."""
        return self.averages[column.key][self.index.member]

    def offset(self) -> Floats:
        """What is added to each row's mean as it is."""
        offsets = self.predictors["mu"].offsets
        return sum((column.values for column in offsets), np.zeros(self.n_rows))

    def by_level(self, grouping: Grouping, member: int | None, values: Floats | Integers) -> Floats:
        """Values that never change within a level and member, one a level; 0 where absent."""
        rows, found = self.rows_of(member), np.zeros(len(grouping.levels))
        found[grouping.level[rows]] = values[rows]
        return found

    def table(self) -> pd.DataFrame:
        """The labels of each parameter."""
        rows = [[getattr(parameter, label) for label in LABELS] for parameter in self.parameters]
        table = pd.DataFrame(rows, pd.Index(self.names, name="name"), list(LABELS), dtype="str")
        for end in ("", "2") if self.has_several_outcomes else ():
            parts = table[f"part{end}"]
            outcomes = parts.map(self.outcome_of, na_action="ignore").astype("str")
            table.insert(list(table).index(f"part{end}"), f"outcome{end}", outcomes)
            table[f"part{end}"] = parts.map(
                lambda part: unqualified(part, self.outcome_of(part)), na_action="ignore"
            ).astype("str")
        return table
