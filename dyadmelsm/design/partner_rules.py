"""How a model takes the two partners: whether they have roles, and what holds their dependence."""

from dataclasses import dataclass

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.brackets import Placed, alike
from dyadmelsm.design.outcome_rules import has_cross_lag
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.families.base import Family
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.scope import COUPLES_OUTCOME


def asks_for_rho(formula: Formula) -> bool:
    side = formula.parts.get("rho")
    return side is not None and bool(side.terms or side.brackets)


def has_partners(data: object) -> bool:
    return isinstance(data, DyadData) and not data.index.individuals


def check_needs_pairs(formula: Formula, data: object) -> None:
    parts = formula.parts
    if parts["mu"].ar and not (isinstance(data, DyadData) and data.index.has_days):
        raise FormulaError(
            "ar(1) needs to know the order of the occasions. Pass dm.DyadData(..., day=...)."
        )
    shared = any(term.shared for side in parts.values() for term in side.terms)
    if not has_partners(data) and (shared or asks_for_rho(formula)):
        raise FormulaError(
            f"{'shared(...)' if shared else 'rho'} is about partners, and these data name none. "
            "Remove it, or pass dm.DyadData(frame, dyad=..., partner=...)."
        )


@dataclass(frozen=True, eq=False)
class PartnerRules:
    """For one outcome. Each rule that applies adds to `notes`."""

    formula: Formula
    rows: Rows
    has_partners: bool
    is_one_of_several: bool
    notes: list[str]

    @property
    def cross_lag_needs_rho(self) -> bool:
        """Without it, a cross-lag or another outcome would take up what partners share on one occasion."""
        index = self.rows.index
        unsaid = "rho" not in self.formula.parts and (index.paired.any() or not index.together)
        return bool(unsaid) and (self.is_one_of_several or has_cross_lag(self.formula))

    @property
    def conditional(self) -> list[str]:
        """The parts that hold the partner's outcome."""
        return [part for part in self.formula.parts if self.partner_outcomes(part)]

    def partner_outcomes(self, part: str) -> list[str]:
        """The factors of a part that hold the partner's outcome of the same occasion, or its mean."""
        return [
            str(factor)
            for factor in self.formula.parts[part].factors
            for use in uses(factor, self.formula.outcome)
            if use.of_partner and (use.mean or not use.lag)
        ]

    def roles(self, distinguishable: bool | None) -> tuple[str, ...]:
        index = self.rows.index
        roles = index.roles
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
            for member in (m for m, rows in enumerate(index.member_masks) if not rows.any()):
                raise DataError(
                    f'No complete row is left for "{roles[member]}". Check the columns that are '
                    f"missing ({listing(self.rows.dropped)}), or pass distinguishable=False."
                )
            self.notes.append(
                f"Each coefficient and SD is estimated separately for {listing(roles)}."
            )
            return roles
        if self.has_partners:
            why = "as asked" if roles else "since no two roles tell them apart in every couple"
            self.notes.append(f"Members are exchangeable, {why}: they share all parameters.")
        return ()

    def _without_members(self, distinguishable: bool | None) -> tuple[()]:
        said = f'"{self.formula.outcome}" is the same for both members, so it counts once'
        if distinguishable or asks_for_rho(self.formula) or has_cross_lag(self.formula):
            raise FormulaError(
                f"{said}. Remove rho, the partner's outcome and distinguishable=True."
            )
        self.notes.append(f"{said}.")
        if roles := self.rows.index.roles:
            self.notes.append(
                f"Where they differ, a predictor is {roles[0]}'s, and partner() {roles[1]}'s."
            )
        return ()

    def check_conditional(self, placed: list[Placed]) -> None:
        conditional = self.conditional
        if not conditional:
            return
        terms = listing(dict.fromkeys(t for p in conditional for t in self.partner_outcomes(p)))
        self.notes.append(
            f"This is a conditional model, not a joint distribution of the couple, since it holds "
            f"the partner's outcome ({terms})."
        )
        for item in placed:
            shared = item.group == "dyad" or (item.part == "mu" and self._is_occasion(item))
            if shared and "mu" in conditional:
                raise FormulaError(
                    f'"{item.bracket.text}" and {terms} both express the dependence between '
                    "partners. Group by person, or remove the partner's outcome."
                )

    def _is_occasion(self, item: Placed) -> bool:
        """Whether a bracket's levels are the couples' occasions."""
        return not item.per_member and alike(item.levels.codes, self.rows.index.occasion)

    def has_rho(self, placed: list[Placed], family: Family) -> bool:
        """Whether partners' residuals correlate: as the formula says, or else by default."""
        rivals = self.partner_outcomes("mu")
        rivals += [
            item.bracket.text
            for item in placed
            if item.part == "mu" and INTERCEPT in item.bracket.terms and self._is_occasion(item)
        ]
        if asks_for_rho(self.formula):
            if rivals:
                raise FormulaError(
                    f'rho and "{rivals[0]}" both express how partners move together on one occasion, '
                    "so one covariance would be specified twice. Keep one of them."
                )
            return True
        if "rho" in self.formula.parts or not (family.has_free_scale or self.cross_lag_needs_rho):
            return False
        both_answer = self.rows.index.correlated.any()
        if rivals and both_answer:
            self.notes.append(f'rho is off, since "{rivals[0]}" takes its place.')
            return False
        if family.link == "logit":
            raise FormulaError(
                "With the logit link partners' residuals cannot correlate, so the lag of the partner "
                'would pick up what they share on one occasion. Use link="probit", add '
                '(1 | dyad:day), or write "rho ~ 0" if they share nothing.'
            )
        if both_answer:
            why = " That needs the probit link." if family.link == "probit" else ""
            self.notes.append(
                f"rho ~ 1 is added: partners' residuals on one occasion may correlate.{why}"
            )
        elif self.has_partners and not self.rows.learned.get(COUPLES_OUTCOME):
            self.notes.append("rho is off, since no occasion has answers from both partners.")
        return bool(both_answer)
