"""Several outcomes as one Design.

Each outcome's formulas first pass the rules and checks of a model of their own. Their random effects
then join, grouping by grouping, and their residuals join one matrix.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
import pandas as pd

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.brackets import Block, Placed, alike
from dyadmelsm.design.builder import Builder
from dyadmelsm.design.design import Coupling, Design, Predictor
from dyadmelsm.design.groupings import GroupingBuilder, Predicts, level_predicts
from dyadmelsm.design.joint import joint_design
from dyadmelsm.design.measurement import qualified_items
from dyadmelsm.design.other_rows import coder, on_rows
from dyadmelsm.design.outcome_periods import check_readings
from dyadmelsm.design.placement import Placement, Tau
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.design.real_time import Interval, Timing
from dyadmelsm.design.rows import Rows, model_rows
from dyadmelsm.errors import DataError, FormulaError, listing, under_outcomes
from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import Family, FamilyOptions
from dyadmelsm.families.cumulative import Cumulative
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import Unknown
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.parts import own_part, qualified, unqualified
from dyadmelsm.formula.scope import Levels
from dyadmelsm.probability.parameters import Parameter, ParameterTable, with_partner


def system_design(
    formula: Formula,
    data: DyadData | pd.DataFrame,
    options: Sequence[FamilyOptions],
    distinguishable: bool | None,
    rows_of: Formula,
    rules: int,
    predictors: str,
    interval: Interval,
) -> Design:
    if not isinstance(data, DyadData):
        raise DataError(
            "Several outcomes need to know who answered when. Pass dm.DyadData(frame, ...), with "
            "person= and without dyad= for individuals."
        )
    families = [_checked(*each) for each in zip(formula.equations, options, strict=True)]
    kinds = [FAMILIES[family.name] for family in families]
    rows = model_rows(formula, data, rows_of, kinds, rules=rules, predictors=predictors)
    hours, notes = Timing(formula, data.index, interval).of_several(rows.factors)
    rows = replace(rows, index=replace(rows.index, interval=hours))
    builders = [
        Builder(
            own,
            data,
            family,
            distinguishable,
            own,
            rules,
            predictors,
            rows.with_answer(k, own.outcome),
        )
        for k, (own, family) in enumerate(zip(formula.equations, families, strict=True))
    ]
    design = _System(rows, builders, data).design()
    return replace(design, notes=(*design.notes, *notes))


def _checked(formula: Formula, options: FamilyOptions) -> FamilyOptions:
    """With the link whose residuals are normal."""
    kind, name = FAMILIES[options.name], formula.outcome
    if not kind.has_normal_residual or options.link == "logit":
        fitting = listing(f'"{x.name}"' for x in FAMILIES.values() if x.has_normal_residual)
        asked = "the logit link" if kind.has_normal_residual else f'"{kind.name}"'
        raise FormulaError(
            f'With {asked}, "{name}" has no normal residual to correlate with the other outcomes. '
            f"Use {fitting}, with the probit link for categories, or fit it alone."
        )
    if formula.parts["mu"].ar:
        raise FormulaError(f"ar(1) is for one outcome. With several, write lag({name}).")
    return replace(options, link="probit") if "probit" in kind.links else options


class _System:
    def __init__(self, rows: Rows, builders: Sequence[Builder], data: DyadData) -> None:
        self.rows, self.builders, self.data = rows, builders, data
        self.alone = [builder.design() for builder in builders]
        for design in self.alone:
            _check_groupings(design)
        self.moved = [
            on_rows(design, replace(rows, answers=answers, further_answers=())).design
            for design, answers in zip(self.alone, rows.all_answers, strict=True)
        ]
        self.names = [design.outcome.name for design in self.alone]
        self.roles, self.table = self.alone[0].roles, ParameterTable()
        self.levels = Levels(rows.index.dyad, rows.index.dyads)
        self.notes: list[str] = []
        self.placement = Placement(
            rows, builders[0].scope, builders[0].rules, partial(coder, rows), self.notes
        )

    def design(self) -> Design:
        predictors: dict[str, Predictor] = {}
        outcomes, firsts = [], []
        for k, (name, moved) in enumerate(zip(self.names, self.moved, strict=True)):
            firsts.append(first := len(self.table.parameters))
            for parameter in self.builders[k].outside_groupings:
                self.table.add(_qualified(parameter, name))
            parts = {part: qualified(part, name) for part in moved.predictors}
            outcome = qualified_items(moved.outcome, parts, first)
            outcomes.append(replace(outcome, family=_shifted(moved.family, first)))
            answered = ~np.isnan(moved.outcome.values)
            predictors |= {
                parts[part]: replace(own, coef=own.coef + first, used=answered, outcome=k)
                for part, own in moved.predictors.items()
            }
        self.predictors = predictors
        self.predicts = level_predicts(predictors, {own_part("mu", x): x for x in self.names})
        order = self._order()
        coupling = self._coupling(order, firsts)
        blocks, tau = self._blocks()
        groupings, n_free = self._groupings(self.table, blocks, tau, self.predicts)
        design = replace(
            self.moved[0],
            outcomes=tuple(outcomes),
            predictors=predictors,
            groupings=groupings,
            parameters=tuple(self.table.parameters),
            n_free=n_free,
            averages={key: x for moved in self.moved for key, x in moved.averages.items()},
            dropped_dyads=self.data.index.dyads.difference(self.rows.index.dyads),
            notes=tuple(self._notes()),
            responses=order,
            coupling=coupling,
            focus=None,
        )
        equations = [self._equation(k, design, firsts[k], blocks, tau) for k in range(len(order))]
        check_readings(design)
        joint = joint_design(design, self.rows, blocks[self.placement.unit], tau)
        _check_levels(joint)
        return replace(design, equations=tuple(equations), joint=joint)

    def _reads(self, k: int) -> Iterator[tuple[str, int, Unknown]]:
        """Each other outcome's level or deviation in an outcome's formulas, with the part."""
        own = self.moved[k]
        for part in own.predictors:
            for latent in (latent for column in own.columns(part) for latent in column.latents):
                for unknown, _ in latent.weights:
                    if unknown.variable in self.names and unknown.variable != self.names[k]:
                        yield part, self.names.index(unknown.variable), unknown

    def _order(self) -> tuple[int, ...]:
        earlier = {
            k: {
                j for part, j, x in self._reads(k) if x.lag == 0 or (x.lag is None and part == "mu")
            }
            for k in range(len(self.names))
        }
        try:
            return tuple(TopologicalSorter(earlier).static_order())
        except CycleError as error:
            cycle = " predicts ".join(self.names[k] for k in error.args[1])
            raise FormulaError(
                f"The outcomes predict each other in a circle ({cycle}), on one occasion or by their "
                "levels, and the data cannot tell which way it runs. Remove one path, or use its lag."
            ) from None

    def _coupling(self, order: tuple[int, ...], firsts: list[int]) -> Coupling | None:
        members = 1 + bool(self.rows.index.member.any())
        cor = np.full((len(order) * members,) * 2, -1)
        whitened, joined = cor.copy(), []
        for a, b in combinations(range(len(order)), 2):
            paths = {
                (k, j)
                for k in (a, b)
                for part, j, x in self._reads(k)
                if (part, x.lag) == ("mu", 0)
            }
            if paths & {(a, b), (b, a)}:
                joined.append(f"{self.names[a]} and {self.names[b]}")
                continue
            block = np.array(
                [[self._correlation(a, i, b, j) for j in range(members)] for i in range(members)]
            )
            at = np.ix_(*(members * order.index(k) + np.arange(members) for k in (a, b)))
            cor[at] = block
            # Exchangeable members' sums are uncorrelated with their differences.
            whitened[at] = block if self.roles else np.where(np.eye(members), block[0], -1)
        if joined:
            self.notes.append(
                f"A path on the same occasion joins {listing(joined, 30)}, so those residuals are "
                "uncorrelated."
            )
        if cor.max() < 0:
            return None
        rho = tuple(tuple(self._average_rho(k, firsts[k])) for k in order)
        return Coupling(members, np.maximum(cor, cor.T), np.maximum(whitened, whitened.T), rho)

    def _correlation(self, a: int, i: int, b: int, j: int) -> int:
        """Of member i's residual of outcome a, and member j's of b."""
        first, second = (
            (self.roles[i], self.roles[j]) if self.roles else (None, "partner" if i != j else None)
        )
        name = f"cor({with_partner(self.names[a], first)}, {with_partner(self.names[b], second)} | residual)"
        ends = (
            own_part("mu", self.names[a]),
            "residual",
            first,
            own_part("mu", self.names[b]),
            "residual",
            second,
        )
        return self.table.add(Parameter(name, "cor", *ends, "residual", link="atanh"))

    def _average_rho(self, k: int, first: int) -> Iterator[tuple[int, float]]:
        if rho := self.alone[k].predictors.get("rho"):
            for column, coef in zip(rho.columns, rho.coef, strict=True):
                yield int(coef[0]) + first, float(column.observed[rho.used].mean())

    def _blocks(self) -> tuple[dict[str, list[Block]], Tau]:
        """Each grouping's, over all outcomes."""
        placed, tau = [], {}
        for name, builder in zip(self.names, self.builders, strict=True):
            for item in builder.placed:
                coding = coder(self.rows, item.part)
                columns = tuple(map(coding.again, item.columns))
                levels = self.levels if item.of_unit else self.rows.groups[item.bracket.group]
                placed.append(
                    replace(item, part=qualified(item.part, name), levels=levels, columns=columns)
                )
                observed = replace(coding, factors=self.rows.as_observed)
                tau[placed[-1]] = tuple(map(observed.again, builder.tau.get(item, ())))
        by_name = self.placement.by_grouping(placed)
        _check_spellings(by_name)
        return self.placement.blocks(by_name, conditional=False, latent_scale=False)[0], tau

    def _groupings(
        self,
        table: ParameterTable,
        blocks: Mapping[str, list[Block]],
        tau: Tau,
        predicts: Predicts,
    ) -> tuple[tuple[Grouping, ...], int]:
        """With the number of free parameters. Only the unit's effects are levels that can predict."""
        builder = GroupingBuilder(self.rows.index, self.roles, table)
        unit = builder.build("dyad", None, self.levels, blocks[self.placement.unit], tau, predicts)
        others = [
            self.placement.grouping(builder, name, own, tau)
            for name, own in blocks.items()
            if name != self.placement.unit
        ]
        n_free = len(table.parameters)
        return (builder.with_tau_intercepts(unit), *others), n_free

    def _equation(
        self, k: int, system: Design, first: int, blocks: Mapping[str, list[Block]], tau: Tau
    ) -> Design:
        """One outcome's share of the system, under the names that it would have alone.

        It has all of the system's groupings, those in which it has no effects too.
        """
        name, table = self.names[k], ParameterTable()
        places = {table.add(x): first + n for n, x in enumerate(self.builders[k].outside_groupings)}
        own = {
            item: replace(item, part=unqualified(item.part, name))
            for item in tau
            if system.outcome_of(item.part) == name
        }
        blocks = {
            group: [
                replace(block, entries=entries)
                for block in each
                if (entries := tuple((own[item], c) for item, c in block.entries if item in own))
            ]
            for group, each in blocks.items()
        }
        unit = system.groupings[0]
        position = {(x.part, x.column, x.member): e for e, x in enumerate(unit.effects)}

        def predicts(level: Effect, effect: Effect) -> bool:
            i, j = (position[qualified(x.part, name), x.column, x.member] for x in (effect, level))
            return any(line[0] == i and j in line[1:] for line in unit.predicted)

        built, n_free = self._groupings(table, blocks, {own[x]: tau[x] for x in own}, predicts)
        groupings = []
        for part, whole in zip(built, system.groupings, strict=True):
            at = [e for e, x in enumerate(whole.effects) if system.outcome_of(x.part) == name]
            for effect, e in zip(part.effects, at, strict=True):
                places |= zip(_places(effect), _places(whole.effects[e]), strict=True)
            cor = whole.cor[np.ix_(at, at)]
            places |= zip(part.cor.ravel().tolist(), cor.ravel().tolist(), strict=True)
            levels = {key: getattr(whole, key) for key in ("term", "levels", "level", "steady")}
            groupings.append(replace(part, **levels))
        return replace(
            self.moved[k],
            groupings=tuple(groupings),
            parameters=tuple(table.parameters),
            n_free=n_free,
            averages=system.averages,
            qualified=tuple(system.names[places[n]] for n in range(len(table.parameters))),
        )

    def _notes(self) -> list[str]:
        own = {
            name: [note for note in design.notes if note not in builder.notes_on_blocks]
            for name, design, builder in zip(self.names, self.alone, self.builders, strict=True)
        }
        return [*under_outcomes(own), *self.notes]


def _places(effect: Effect) -> list[int]:
    at_zero = [] if effect.log_sd_at_zero is None else [effect.log_sd_at_zero]
    return [effect.sd, *(spread.slope for spread in effect.spreads), *at_zero]


def _qualified(parameter: Parameter, outcome: str) -> Parameter:
    if (part := qualified(parameter.part, outcome)) == parameter.part:
        return parameter
    name = (
        f"{outcome}~{parameter.name}"
        if parameter.part == "mu"
        else part + parameter.name.removeprefix(parameter.part)
    )
    return replace(parameter, name=name, part=part)


def _shifted(family: Family, first: int) -> Family:
    """With its own parameters' places counted from `first`."""
    if not isinstance(family, Cumulative):
        return family
    return replace(
        family, thresholds=tuple(tuple(p + first for p in own) for own in family.thresholds)
    )


def _check_groupings(design: Design) -> None:
    name = design.outcome.name
    for grouping in design.groupings[1:]:
        group = grouping.effects[0].group
        if grouping.steady:
            raise FormulaError(
                "With several outcomes, random effects are by person, by dyad or by occasions such as "
                f"person:day, and {name} has some by {group}. Remove those, or fit {name} alone."
            )
    for spread in (s for effect in design.groupings[0].effects for s in effect.spreads):
        if spread.by_occasion:
            raise FormulaError(
                f'With several outcomes a tau predictor must not change within a person, and "{spread.column.label}" '
                f"does. Use between({spread.column.term})."
            )


def _check_spellings(by_name: Mapping[str, list[Placed]]) -> None:
    """Under two names, one grouping's effects would not correlate across outcomes."""
    firsts = [items[0] for items in by_name.values() if items and not items[0].of_unit]
    for a, b in combinations(firsts, 2):
        if a.per_member == b.per_member and alike(a.levels.codes, b.levels.codes):
            raise FormulaError(
                f'"{a.group}" and "{b.group}" are the same grouping. Write "{a.group}" in all '
                "formulas, so that the outcomes' effects correlate."
            )


def _check_levels(joint: Design) -> None:
    """Refuses a factor whose outcome has no level of the kind that it reads."""
    effects = joint.groupings[0].effects
    for k in joint.responses:
        name, mean = joint.outcomes[k].name, joint.part_of("mu", k)
        has_level = any(e.part == mean and e.column.term == INTERCEPT for e in effects)
        trends = [c.label for c in joint.columns(mean) if joint.moves_mean(c.key, c.latents)]
        for latent in joint.latents:
            if not any(x.variable == name and x.lag is None for x, _ in latent.weights):
                continue
            if latent.steady and not has_level:
                raise FormulaError(
                    f'"{latent.label}" is a person\'s level of {name}, whose formula has no random '
                    f"intercept. Add (1 | person) to it; on one occasion, write {name} itself."
                )
            if trends and not latent.steady:
                raise FormulaError(
                    f'"{latent.label}" would hold the trend of {name} in {trends[0]}. Write '
                    f"within({name}), the deviation from that trend, and between({name}) in its place."
                )
