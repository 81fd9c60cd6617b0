"""From formulas and data to a Design: the rules for roles, rho and the conditional model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import EVERY, Floats, nests
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design import brackets, measurement, outcome_rules, real_time
from dyadmelsm.design.aliasing import note_on_aliases, without_aliased
from dyadmelsm.design.brackets import Placed, alike
from dyadmelsm.design.checks import check, check_outcome_varies
from dyadmelsm.design.design import Design, Grouping, Predictor
from dyadmelsm.design.groupings import GroupingBuilder
from dyadmelsm.design.joint import joint_design
from dyadmelsm.design.latent import outcome_uses
from dyadmelsm.design.measurement import is_measured
from dyadmelsm.design.one_with_many import RARE_OVERLAP, OneWithMany, overlap_matters
from dyadmelsm.design.other_rows import coder
from dyadmelsm.design.rows import Rows, model_rows
from dyadmelsm.design.zero_spread import check_groups_vary
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula import one_sided
from dyadmelsm.formula.algebra import INTERCEPT, RightSide, Term
from dyadmelsm.formula.coding import RUN_START, Coder, Column, Latent
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import COUPLES_OUTCOME, RULES, Levels, Scope, Value
from dyadmelsm.probability.parameters import (
    Parameter,
    ParameterTable,
    coefficient_name,
    with_partner,
)

_CONSTANT = RightSide((INTERCEPT,))
# Without predictors, these parts are reported on their own scale: the kind and link of each.
_AS_THEY_ARE = {"sigma": ("sd", "log"), "error": ("sd", "log"), "rho": ("cor", "atanh")}


def build_design(
    formula: Formula,
    data: DyadData | pd.DataFrame,
    family: FamilyOptions,
    distinguishable: bool | None,
    rows_of: Formula | None = None,
    rules: int = RULES,
    predictors: str = "latent",
    interval: real_time.Interval = None,
) -> Design:
    arguments = (distinguishable, rows_of or formula, rules, predictors)
    return Builder(formula, data, family, *arguments, interval=interval).design()


class Builder:
    """Of one outcome's design. One of several is `given` its rows, and gets no joint design."""

    def __init__(
        self,
        formula: Formula,
        data: DyadData | pd.DataFrame,
        family: FamilyOptions,
        distinguishable: bool | None,
        rows_of: Formula,
        rules: int,
        predictors: str,
        given: Rows | None = None,
        interval: real_time.Interval = None,
    ) -> None:
        self.is_one_of_several = given is not None
        self.formula, self.rules = formula, rules
        self.scope = Scope.of(data) if isinstance(data, DyadData) else None
        self.individuals = isinstance(data, DyadData) and data.index.individuals
        self.notes: list[str] = []
        self.table = ParameterTable()
        self._check_needs_pairs()
        kind = outcome_rules.kind_of_family(family.name, formula)
        outcome_rules.check_parts(kind, formula)
        if is_measured(formula):
            measurement.check_measurement(formula, family, self.scope is not None)
            family = replace(family, reads_scale=False)
        self.rows = given or model_rows(
            formula, data, rows_of, kind, rules=rules, predictors=predictors
        )
        if self.scope and self.scope.index and not given:
            with_rho = self._asks_for_rho() or self._cross_lag_needs_rho
            timing = real_time.Timing(formula, self.scope.index, interval)
            hours, notes = timing.settled(kind, outcome_rules.link_of(kind, family, with_rho))
            self.rows = replace(self.rows, index=replace(self.rows.index, interval=hours))
            self.notes += notes
        self.index = self.rows.index
        self.roles = self._roles(distinguishable)
        check_outcome_varies(self.rows, self.roles)
        self.outcome = outcome_rules.read_outcome(
            kind, family, self.rows, self._asks_for_rho(), self._cross_lag_needs_rho
        )
        self.family, self.options = self.outcome.family, family
        self.paired = self.index.correlated
        self._of_rows, self._of_pairs = coder(self.rows, "mu"), coder(self.rows, "rho")
        self.conditional = [part for part in formula.parts if self._partner_outcomes(part)]
        self.sides = {part: _CONSTANT for part in kind.parts if part != "rho"} | formula.parts
        outcome_rules.check_terms(self.family, formula, self.rows, self._partner_outcomes("mu"))

    def design(self) -> Design:
        if is_measured(self.formula):
            self.sides.pop("error", None)
            self.sides |= measurement.item_sides(self.formula, self._placed("mu"))
        placed = [item for part in self._parts for item in self._placed(part)]
        self.placed = placed = self._across_dyads(placed)
        self._check_conditional(placed)
        self._settle_rho(placed)
        predictors = {part: self._predictor(part) for part in self._parts}
        ar, intercepts = self._ar(), predictors["mu"].coef[:1].ravel().tolist()
        family = self.family.with_parameters(self.table, self.roles or (None, None), intercepts)
        if is_measured(self.formula):
            given = (self.formula, self.rows.answers.items, self.table, self.roles)
            self.outcome = measurement.with_items(self.outcome, *given)
            random = {item.part for item in placed}
            measurement.check_errors_vary(self.outcome, self.index.person, random)
            self.notes += measurement.notes_on_items(self.outcome)
        self.outside_groupings = tuple(self.table.parameters)
        builder = GroupingBuilder(self.index, self.roles, self.table)
        groupings = self._groupings(placed, builder)
        n_free = len(self.table.parameters)
        groupings[0] = builder.with_tau_intercepts(groupings[0])
        self._note_terms()
        design = Design(
            outcomes=(replace(self.outcome, family=family),),
            index=self.index,
            rows=self.rows.positions,
            dyadic=self.scope is not None,
            roles=self.roles,
            conditional=bool(self.conditional),
            predictors=predictors,
            groupings=tuple(groupings),
            parameters=tuple(self.table.parameters),
            n_free=n_free,
            ar=ar,
            averages=self._averages(predictors, groupings),
            learned=self.rows.learned,
            dropped=self.rows.dropped,
            dropped_dyads=self._dropped_dyads(),
            notes=tuple(dict.fromkeys(self.notes)),
        )
        design = outcome_rules.with_rating_scale(design, self.options)
        check(design, self.rows.names)
        has_lags = any(latent.is_lag for latent in design.latents)
        needs_joint = has_lags or self.rows.modelled or design.has_inseparable_answers
        if self.rules > 1 and needs_joint and not self.is_one_of_several:
            design = replace(design, joint=joint_design(design, self.rows, self.blocks, self.tau))
        if self.rules > 1:
            check_groups_vary(design, self.rows)
        return design

    @property
    def _parts(self) -> list[str]:
        return [part for kind in PARTS for part in self.sides if kind_of(part) == kind]

    def _averages(
        self, predictors: dict[str, Predictor], groupings: list[Grouping]
    ) -> dict[frozenset[str], Floats]:
        columns = [column for predictor in predictors.values() for column in predictor.columns]
        columns += predictors["mu"].offsets
        columns += [effect.column for grouping in groupings for effect in grouping.effects]
        rows = list(map(np.flatnonzero, self.index.member_masks)) if self.roles else [EVERY] * 2
        varying = {column.key: column.varying for column in columns}

        def average(key: frozenset[str]) -> Floats:
            return np.array([varying[key][own].mean() if key else 1.0 for own in rows])

        return {key: average(key) for key in varying}

    def _dropped_dyads(self) -> pd.Index:
        before = self.scope.index if self.scope and self.scope.index else self.index
        return before.dyads.difference(self.index.dyads)

    def _check_needs_pairs(self) -> None:
        parts = self.formula.parts
        if parts["mu"].ar and not (self.scope and self.scope.index and self.scope.index.has_days):
            raise FormulaError("ar(1) counts by the calendar. Pass dm.DyadData(..., day=...).")
        shared = any(term.shared for side in parts.values() for term in side.terms)
        if (self.scope is None or self.individuals) and (shared or self._asks_for_rho()):
            raise FormulaError(
                f"{'shared(...)' if shared else 'rho'} is about partners, and these data name none. "
                "Remove it, or pass dm.DyadData(frame, dyad=..., partner=...)."
            )

    def _asks_for_rho(self) -> bool:
        side = self.formula.parts.get("rho")
        return side is not None and bool(side.terms or side.brackets)

    @property
    def _cross_lag_needs_rho(self) -> bool:
        """Without it, a cross-lag or another outcome would take up what partners share on one occasion."""
        index = self.rows.index
        unsaid = "rho" not in self.formula.parts and (index.paired.any() or not index.together)
        return bool(unsaid) and (
            self.is_one_of_several or outcome_rules.has_cross_lag(self.formula)
        )

    def _roles(self, distinguishable: bool | None) -> tuple[str, ...]:
        roles = self.index.roles
        if distinguishable not in (None, True, False):
            raise FormulaError(f"distinguishable is True, False or None, not {distinguishable!r}.")
        if self.rows.learned.get(COUPLES_OUTCOME):
            return self._without_members(distinguishable)
        if distinguishable and not roles:
            raise DataError(
                "distinguishable=True needs two roles, one for each member of every couple. Pass "
                "partner= to DyadData; if some couples share a role, use it as a predictor."
            )
        if roles and distinguishable is not False:
            for member in (m for m, rows in enumerate(self.index.member_masks) if not rows.any()):
                raise DataError(
                    f'No complete row is left for "{roles[member]}". Check the columns that are '
                    f"missing ({listing(self.rows.dropped)}), or pass distinguishable=False."
                )
            self.notes.append(f"Each coefficient and SD is estimated for {listing(roles)} apart.")
            return roles
        if self.scope is not None and not self.individuals:
            why = "as asked" if roles else "since no two roles tell them apart in every couple"
            self.notes.append(f"Members are exchangeable, {why}: they share all parameters.")
        return ()

    def _without_members(self, distinguishable: bool | None) -> tuple[()]:
        said = f'"{self.formula.outcome}" is the same for both members, so it counts once'
        if distinguishable or self._asks_for_rho() or outcome_rules.has_cross_lag(self.formula):
            raise FormulaError(
                f"{said}. Remove rho, the partner's outcome and distinguishable=True."
            )
        self.notes.append(f"{said}.")
        if roles := self.index.roles:
            self.notes.append(
                f"Where they differ, a predictor is {roles[0]}'s, and partner() {roles[1]}'s."
            )
        return ()

    def _partner_outcomes(self, part: str) -> list[str]:
        """The factors of a part that hold the partner's outcome of the same occasion, or its mean."""
        return [
            str(factor)
            for factor in self.formula.parts[part].factors
            for use in uses(factor, self.formula.outcome)
            if use.of_partner and (use.mean or not use.lag)
        ]

    def _coder(self, part: str) -> Coder:
        if part == "rho" and not self.paired.any():
            raise DataError("rho needs occasions that both partners answered. Write rho ~ 0.")
        return self._of_pairs if part == "rho" else self._of_rows

    def _placed(self, part: str) -> list[Placed]:
        return [
            brackets.place(
                part,
                bracket,
                self._coder(part).columns(bracket.terms),
                self.rows,
                self._word(bracket.group),
            )
            for bracket in self.sides.get(part, _CONSTANT).brackets
        ]

    def _across_dyads(self, placed: list[Placed]) -> list[Placed]:
        scope = self.scope
        if scope is None or self.index.identity is None or self.rules < 2:
            return placed
        if not overlap_matters(self.index):
            self.notes.append(RARE_OVERLAP)
            return placed
        many = OneWithMany(self.index, self.roles, self.rows.groups, scope)
        placed = many.brackets(placed, self._of_rows.columns([INTERCEPT])[0])
        self.notes += many.notes(placed, self.formula.factors)
        return placed

    def _word(self, group: Term) -> str | None:
        """Whether a grouping is the person or the dyad, whatever the column that it goes by."""
        if self.scope is None:
            return None
        if named := self.scope.unit_word(group):
            return named
        codes = self.rows.groups[group].codes
        for word in ("person", "dyad"):
            if alike(codes, getattr(self.index, word)):
                self.notes.append(f'The levels of "{group}" are the {word}s.')
                return word
        if (
            self.rules > 1
            and self.index.identity is not None
            and alike(codes, self.index.real_person)
        ):
            return "person"
        if {self.scope.key_word(name) for name in group.factors} == {"partner"}:
            raise FormulaError(
                f'"{group}" is the role. For each person\'s effects, group by person.'
            )
        return ""

    def _check_conditional(self, placed: list[Placed]) -> None:
        if not self.conditional:
            return
        terms = listing(
            dict.fromkeys(t for p in self.conditional for t in self._partner_outcomes(p))
        )
        self.notes.append(
            f"This is a conditional model, not a joint distribution of the couple, since it holds "
            f"the partner's outcome ({terms})."
        )
        for item in placed:
            shared = item.group == "dyad" or (item.part == "mu" and self._is_occasion(item))
            if shared and "mu" in self.conditional:
                raise FormulaError(
                    f'"{item.bracket.text}" and {terms} both express the dependence between '
                    "partners. Group by person, or remove the partner's outcome."
                )

    def _is_occasion(self, item: Placed) -> bool:
        """Whether a bracket's levels are the couples' occasions."""
        return not item.per_member and alike(item.levels.codes, self.index.occasion)

    def _settle_rho(self, placed: list[Placed]) -> None:
        rivals = self._partner_outcomes("mu")
        rivals += [
            item.bracket.text
            for item in placed
            if item.part == "mu" and INTERCEPT in item.bracket.terms and self._is_occasion(item)
        ]
        if self._asks_for_rho():
            if rivals:
                raise FormulaError(
                    f'rho and "{rivals[0]}" both express how partners move together on one occasion, '
                    "so one covariance would be specified twice. Keep one of them."
                )
        elif "rho" in self.sides:
            del self.sides["rho"]
        elif not (self.family.has_free_scale or self._cross_lag_needs_rho):
            pass
        elif rivals and self.paired.any():
            self.notes.append(f'rho is off, since "{rivals[0]}" takes its place.')
        elif self.family.link == "logit":
            raise FormulaError(
                "With the logit link partners' residuals cannot correlate, so the lag of the partner "
                'would take up what they share on one occasion. Use link="probit", add '
                '(1 | dyad:day), or write "rho ~ 0" if they share nothing.'
            )
        elif self.paired.any():
            self.sides["rho"] = _CONSTANT
            self.notes.append(
                "rho ~ 1 is added: partners' residuals on one occasion may correlate."
                + " That needs the probit link." * (self.family.link == "probit")
            )
        elif self.scope and not (self.individuals or self.rows.learned.get(COUPLES_OUTCOME)):
            self.notes.append("rho is off, since no occasion has answers from both partners.")

    def _predictor(self, part: str) -> Predictor:
        side, coding = self.sides[part], self._coder(part)
        columns = coding.columns(side.terms)
        if part == "sigma" and not self.family.has_free_scale:
            # A latent scale has no units, so its typical SD is fixed at 1.
            columns = columns[1:]
        if part == "sigma" and self._has_run_starts:
            columns += coding.columns([Term.of(RUN_START)])
        by_role = bool(self.roles) and not PARTS[kind_of(part)].of_couple
        columns, aliases = without_aliased(columns, self.index, coding.used, by_role)
        coef = np.empty((len(columns), 2), np.intp)
        for member in (0, 1):
            for j, column in enumerate(columns):
                own = by_role and not column.term.shared
                role = self.roles[member] if own else None
                constant = (
                    side.is_constant and kind_of(part) in _AS_THEY_ARE and column.term == INTERCEPT
                )
                parameter = _coefficient(part, column, role, constant)
                if (part, column.term) == ("mu", INTERCEPT):
                    parameter = self.family.intercept(role) or parameter
                coef[j, member] = self.table.add(parameter)
        offsets = coding.columns(map(Term.of, side.offsets))
        predictor = Predictor(columns, coef, coding.used, offsets, aliases)
        if aliases:
            self.notes.append(note_on_aliases(part, predictor))
        return predictor

    @property
    def _has_run_starts(self) -> bool:
        starts = self.rows.factors.get(RUN_START)
        return isinstance(starts, Value) and bool(starts.data.any())

    def _ar(self) -> tuple[int, ...]:
        if not self.sides["mu"].ar:
            return ()
        link = "logit" if self.index.interval else "atanh"
        return tuple(
            self.table.add(
                Parameter(with_partner("ar(1)", role), "other", "mu", "ar(1)", role, link=link)
            )
            for role in self.roles or (None, None)
        )

    def _groupings(self, placed: list[Placed], builder: GroupingBuilder) -> list[Grouping]:
        apart = None
        if "mu" in self.conditional:
            apart = "the partner's outcome already links them"
        elif nests(self.index.dyad, self.index.member) and not self.individuals:
            apart = "no couple has both members"
        latent_scale = any(use.mean for use in outcome_uses(self.formula).values())
        unit = "dyad" if self.scope else str(self.rows.unit or "")
        by_name: dict[str, list[Placed]] = {unit: []}
        for item in placed:
            by_name.setdefault(unit if item.of_unit else item.group, []).append(item)
        brackets.check_groupings_differ(by_name)
        self.tau = self._tau(by_name[unit])
        of_pairs = {unit, *(item.group for item in placed if item.of_both)}
        self.notes_on_blocks: list[str] = []
        blocks = {
            name: brackets.blocks(
                items,
                (apart or brackets.held_in_common(items, placed)) if name in of_pairs else None,
                latent_scale,
                self.notes_on_blocks,
            )
            for name, items in by_name.items()
        }
        self.blocks = blocks[unit]
        self.notes += self.notes_on_blocks
        if self.rules > 1 and self.index.member.any() and self.index.identity is None:
            self.notes += [
                f"No level of {item.group} holds both members, so their effects are independent."
                for item in placed
                if item.group not in of_pairs
                and not item.of_unit
                and nests(item.levels.codes, self.index.person)
            ]
        return [
            builder.build(
                name,
                items[0].bracket.group if items and not (self.scope and name == unit) else None,
                items[0].levels if items else Levels(self.index.dyad, self.index.dyads),
                blocks[name],
                self.tau,
            )
            for name, items in by_name.items()
        ]

    def _tau(self, of_unit: list[Placed]) -> dict[Placed, tuple[Column, ...]]:
        """The predictors of the SDs, for the brackets that they apply to."""
        found: dict[Placed, tuple[Column, ...]] = {}
        for part in ("mu", "sigma"):
            side = self.sides.get(f"tau_{part}")
            if side is None:
                continue
            items = [item for item in of_unit if item.part == part]
            items = [item for item in items if item.per_member] or items
            if not items and self.scope and np.bincount(self.index.person).max() == 1:
                raise FormulaError(
                    f"tau_{part} explains the SD of a person's random effects, which one occasion "
                    f"cannot show. Remove tau_{part}; sigma ~ ... explains the residual SD."
                )
            if not items:
                group = "person" if self.scope else self.rows.unit or "group"
                raise FormulaError(
                    f"tau_{part} explains the SD of random effects, and {part} has none by {group}. "
                    f"Add (1 | {group}) to it, or remove tau_{part}."
                )
            columns = replace(self._coder(part), factors=self.rows.as_observed, _coded={}).columns(
                side.terms
            )[1:]
            found |= dict.fromkeys(items, columns)
            if columns:
                self.notes.append(
                    f"tau_{part} applies to the {items[0].name} effects, whose SDs are reported at "
                    "the average of its predictors."
                )
            for column in (column for column in columns if column.key):
                self.notes.append(f'"{column.label}" scales those effects anew on each occasion.')
        return found

    def _note_terms(self) -> None:
        self.notes += map(str, one_sided.among(self.rows.learned))
        for part, side in self.sides.items():
            for factor in side.factors:
                value = self.rows.factors[factor]
                if isinstance(value, Latent) and value.is_lag:
                    self.notes.append(f"{factor} is centred on the latent person mean.")
                elif isinstance(value, Latent) and factor in self.rows.of_outcome:
                    self.notes.append(
                        f"{factor} is the latent person mean, so the random effects of sigma are "
                        "independent of the mean's."
                    )
                elif level := self._coder(part).reference_level(factor):
                    self.notes.append(f'The reference level of {factor} is "{level}".')
        if self._has_run_starts:
            self.notes.append(
                "The rows that start a run stay in, without lags and with their own addition to the "
                f"log SD ({RUN_START})."
            )
        if self.rows.left_observed:
            self.notes.append(
                f"Taken as observed: {listing(self.rows.left_observed)}. A slope that varies by a "
                "crossed grouping, or whose SD changes by occasion, cannot be latent."
            )


def _coefficient(part: str, column: Column, role: str | None, constant: bool) -> Parameter:
    """A constant residual SD or correlation is reported as such, the rest on the link scale."""
    if not constant:
        return Parameter(
            coefficient_name(part, column.label, role), "coef", part, column.label, role
        )
    kind, link = _AS_THEY_ARE[kind_of(part)]
    return Parameter(
        with_partner(part, role), kind, part, "Intercept", role, group="residual", link=link
    )
