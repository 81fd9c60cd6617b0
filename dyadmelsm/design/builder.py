"""From one outcome's formulas and data to a Design, step by step."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import EVERY, Floats
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design import measurement, outcome_rules, real_time
from dyadmelsm.design.aliasing import note_on_aliases, without_aliased
from dyadmelsm.design.brackets import Placed
from dyadmelsm.design.checks import check, check_outcome_varies
from dyadmelsm.design.design import Design, Predictor
from dyadmelsm.design.groupings import GroupingBuilder
from dyadmelsm.design.joint import joint_design
from dyadmelsm.design.latent import outcome_uses
from dyadmelsm.design.measurement import is_measured
from dyadmelsm.design.other_rows import coder
from dyadmelsm.design.outcome_periods import levels_under_lags
from dyadmelsm.design.partner_rules import (
    PartnerRules,
    asks_for_rho,
    check_needs_pairs,
    has_partners,
)
from dyadmelsm.design.placement import Placement
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.design.rows import Rows, model_rows
from dyadmelsm.design.zero_spread import check_groups_vary
from dyadmelsm.errors import DataError, listing
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula import one_sided
from dyadmelsm.formula.algebra import INTERCEPT, RightSide, Term
from dyadmelsm.formula.coding import RUN_START, Coder, Column, Latent
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import RULES, Scope, Value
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
        self.notes: list[str] = []
        self.table = ParameterTable()
        check_needs_pairs(formula, data)
        kind = outcome_rules.kind_of_family(family.name, formula)
        outcome_rules.check_parts(kind, formula)
        if is_measured(formula):
            measurement.check_measurement(formula, family, self.scope is not None)
            family = replace(family, reads_scale=False)
        self.rows = given or model_rows(
            formula, data, rows_of, kind, rules=rules, predictors=predictors
        )
        self.partners = PartnerRules(
            formula, self.rows, has_partners(data), self.is_one_of_several, self.notes
        )
        if self.scope and self.scope.index and not given:
            with_rho = asks_for_rho(formula) or self.partners.cross_lag_needs_rho
            timing = real_time.Timing(formula, self.scope.index, interval)
            hours, notes = timing.settled(kind, outcome_rules.link_of(kind, family, with_rho))
            self.rows = replace(self.rows, index=replace(self.rows.index, interval=hours))
            self.notes += notes
        self.index = self.rows.index
        self.partners = replace(self.partners, rows=self.rows)
        self.roles = self.partners.roles(distinguishable)
        check_outcome_varies(self.rows, self.roles)
        self.outcome = outcome_rules.read_outcome(
            kind, family, self.rows, asks_for_rho(formula), self.partners.cross_lag_needs_rho
        )
        self.family, self.options = self.outcome.family, family
        self.paired = self.index.correlated
        self._of_rows, self._of_pairs = coder(self.rows, "mu"), coder(self.rows, "rho")
        self.placement = Placement(self.rows, self.scope, rules, self._coder, self.notes)
        self.sides = {part: _CONSTANT for part in kind.parts if part != "rho"} | formula.parts
        outcome_rules.check_terms(
            self.family, formula, self.rows, self.partners.partner_outcomes("mu")
        )

    def design(self) -> Design:
        if is_measured(self.formula):
            self.sides.pop("error", None)
            self.sides |= measurement.item_sides(self.formula, self._placed("mu"))
        placed = [item for part in self._parts for item in self._placed(part)]
        self.placed = placed = self.placement.across_dyads(placed, self.formula, self.roles)
        self.partners.check_conditional(placed)
        if self.partners.has_rho(placed, self.family):
            self.sides.setdefault("rho", _CONSTANT)
        else:
            self.sides.pop("rho", None)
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
            conditional=bool(self.partners.conditional),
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
        if groups := levels_under_lags(design):
            note = f"A lag is centred on the latent level of each {listing(groups)} too."
            design = replace(design, notes=(*design.notes, note))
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

    def _coder(self, part: str) -> Coder:
        if part == "rho" and not self.paired.any():
            raise DataError("rho needs occasions that both partners answered. Write rho ~ 0.")
        return self._of_pairs if part == "rho" else self._of_rows

    def _placed(self, part: str) -> list[Placed]:
        return self.placement.of_part(part, self.sides.get(part, _CONSTANT))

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
        placement = self.placement
        by_name = placement.by_grouping(placed)
        self.tau = placement.tau(by_name[placement.unit], self.sides)
        latent_scale = any(use.mean for use in outcome_uses(self.formula).values())
        blocks, self.notes_on_blocks = placement.blocks(
            by_name, "mu" in self.partners.conditional, latent_scale
        )
        self.blocks = blocks[placement.unit]
        return [placement.grouping(builder, name, own, self.tau) for name, own in blocks.items()]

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
