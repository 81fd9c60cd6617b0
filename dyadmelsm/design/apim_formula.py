"""Writing the APIM: what kind each variable is (Kashy & Kenny, 2000), and the terms that follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.calendar_terms import calendar_rule
from dyadmelsm.design.couples_outcome import is_couples_outcome
from dyadmelsm.design.item_scores import with_scores
from dyadmelsm.errors import DataError, FormulaError, counted, listing
from dyadmelsm.formula.algebra import Bracket, Term, right_side, written
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.one_sided import one_sided
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.partners import is_of_partner, of_partner, without_partner
from dyadmelsm.formula.scope import Scope, Value
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import arguments, evaluate, group_means, is_steady, linear_form
from dyadmelsm.io.missing import ends

BETWEEN, WITHIN, MIXED = "between-dyad", "within-dyad", "mixed"
# Agreement beyond chance, and a correlation, that two people's own traits hardly reach.
_KAPPA, _CORRELATION = 0.8, 0.97
_LEVELS = ("within", "between")


@dataclass(frozen=True)
class Written:
    formula: Formula
    kinds: dict[str, str]
    notes: tuple[str, ...]
    doubts: tuple[str, ...]  # about variables that look like the couple's, and are not quite
    uses_role: bool


def write_apim(formula: Formula, data: DyadData, continuous: bool) -> Written:
    if formula.equations:
        raise FormulaError(
            "dm.APIM writes the formula of one outcome. For several, write their partner terms "
            "and random effects yourself, and use dm.Model."
        )
    return _Writer(formula, data).write(continuous)


class _Writer:
    def __init__(self, formula: Formula, data: DyadData) -> None:
        names = [n.value for f in formula.factors for n in f.walk() if n.is_name]
        data = data._respelled([*names, *(formula.names if formula.items else ())])
        self.formula, self.mean, self.index = formula, formula.parts["mu"], data.index
        if data.index.individuals:
            raise DataError("The APIM is about partners. Pass dyad= to DyadData, or use dm.Model.")
        if not (data.index.partner_row >= 0).any():
            raise DataError(
                "No couple has answers from both members on one occasion, so there are no partner "
                "effects. Check the dyad column, or use dm.Model."
            )
        self.scope = with_scores(Scope.of(data, one_sided([formula], data)), formula)
        self.is_diary = bool(np.bincount(data.index.person).max() > 1)
        self.predictors = [f for f in self.mean.factors if f not in self.mean.offsets]
        self.values = {factor: evaluate(self.scope, factor) for factor in self.predictors}
        self.kinds = {factor: _kind(value) for factor, value in self.values.items()}
        self.split = [factor for factor in self.predictors if self._is_split(factor)]

    def write(self, continuous: bool) -> Written:
        terms = list(dict.fromkeys(part for term in self.mean.terms for part in self._parted(term)))
        brackets = map(self._slopes, self.mean.brackets)
        added, others, note = self._dependence(continuous)
        of_days = self._days_bracket()
        notes = [*self._notes(), note]
        notes += [
            f"{b.text} is added. Without it, differences between days would be taken for carry-over."
            for b in of_days
        ]
        mean = replace(
            self.mean,
            terms=tuple(self._with_partners(terms)),
            brackets=(*brackets, *added, *of_days),
        )
        main = f"{self.formula.left} ~ {written(mean)}"
        return Written(
            Formula(main, *self.formula.texts[1:], *others),
            {str(factor): self.kinds[factor] for factor in self.predictors},
            tuple(filter(None, notes)),
            tuple(self._doubts()),
            any(map(self._is_role, self.mean.factors)),
        )

    def _is_role(self, factor: Node) -> bool:
        return any(n.is_name and self.scope.key_word(n) == "partner" for n in factor.walk())

    def _is_split(self, factor: Node) -> bool:
        """Whether it is to be parted into a person's mean and the deviations from it."""
        value, grid = self.values[factor], self.index.grid
        return (
            value.data.ndim == 1
            and not any(node.is_call("within", "between") for node in factor.walk())
            and not list(uses(factor, self.formula.outcome))
            and not is_steady(value, grid.person)
            and not calendar_rule(value.data, grid)
            and (value.levels is None or self._has_indicators(factor))
            and all(map(self._has_both_parts, self._numbers(factor)))
        )

    def _has_both_parts(self, number: str) -> bool:
        """A condition that is balanced within persons has nothing between them."""
        value, person = evaluate(self.scope, parse(number)), self.index.grid.person
        low, high = ends(group_means(value, person))
        return not is_steady(value, person) and bool(high - low > 1e-9 * np.nanstd(value.data))

    def _has_indicators(self, factor: Node) -> bool:
        """Whether its columns each stand for one level, and so can be written with I(...)."""
        value = self.values[factor]
        is_treatment = value.contrast[0] == "Treatment"
        can_be_quoted = not any('"' in level for level in value.levels or ())
        has_reference = all(
            {f for f in term.factors if f != factor} in [set(other.factors) for other in terms]
            for terms in (self.mean.terms, *(bracket.terms for bracket in self.mean.brackets))
            for term in terms
            if factor in term.factors
        )
        return is_treatment and can_be_quoted and has_reference

    def _numbers(self, factor: Node) -> list[str]:
        """The factor itself, or an indicator for each of its levels but the reference."""
        value = self.values[factor]
        if value.levels is None:
            return [str(factor)]
        present = [value.levels[code] for code in np.unique(value.codes[~value.missing])]
        reference = value.contrast[1] or present[0]
        column = arguments(factor)["x"] if factor.is_call("C") else factor
        return [f'I({column} == "{level}")' for level in present if level != reference]

    def _parted(self, term: Term, levels: tuple[str, ...] = _LEVELS) -> list[Term]:
        """The term with each factor that is split within persons, and between them."""
        if not set(term.factors) & set(self.split):
            return [term]
        each = product(*(self._parts(factor, levels) for factor in term.factors))
        return [_like(term, list(factors)) for factors in each]

    def _parts(self, factor: Node, levels: tuple[str, ...]) -> list[Node]:
        if factor not in self.split:
            return [factor]
        source = {"within": factor, "between": self._first_with_level_of(factor)}
        parts = [parse(f"{level}({x})") for level in levels for x in self._numbers(source[level])]
        for part in parts:
            self.kinds.setdefault(part, self.kinds[factor])
        return parts

    def _first_with_level_of(self, factor: Node) -> Node:
        """x and lag(x) have one level, which can enter only once."""
        levels = {x: linear_form(x, self.scope.learned).level().weights for x in self.split}
        return next(other for other in self.split if levels[other] == levels[factor])

    def _slopes(self, bracket: Bracket) -> Bracket:
        terms = (part for term in bracket.terms for part in self._parted(term, ("within",)))
        return replace(bracket, terms=tuple(terms))

    def _with_partners(self, terms: list[Term]) -> Iterator[Term]:
        present = {_meaning(term) for term in terms}
        for term in terms:
            yield term
            if any(is_of_partner(factor) for factor in term.factors):
                continue
            whose = [
                [f, of_partner(f)] if self._has_partner_version(f) else [f] for f in term.factors
            ]
            for factors in product(*whose):
                if _meaning(mirrored := _like(term, list(factors))) not in present:
                    present.add(_meaning(mirrored))
                    yield mirrored

    def _has_partner_version(self, factor: Node) -> bool:
        of_today = any(use.mean or not use.lag for use in uses(factor, self.formula.outcome))
        return self.kinds[factor] == MIXED and is_of_partner(factor) is False and not of_today

    def _dependence(self, continuous: bool) -> tuple[tuple[Bracket, ...], list[str], str]:
        """Brackets and formulas to add, unless the user has written the dependence."""
        groups = [{self.scope.key_word(f) for f in b.group.factors} for b in self.mean.brackets]
        grouped = any(words & {"dyad", "person"} for words in groups)
        rho = self.formula.parts.get("rho")
        outcomes = [use for f in self.mean.factors for use in uses(f, self.formula.outcome)]
        if grouped or any(use.of_partner and (use.mean or not use.lag) for use in outcomes):
            return (), [], ""
        if is_couples_outcome(evaluate(self.scope, self.formula.outcome)):
            brackets = right_side(parse("(1 | dyad)")).brackets * self.is_diary
            return brackets, [], "(1 | dyad) is added for the couple's level." * self.is_diary
        others = ["rho ~ 1"] * (continuous and rho is None)
        if self.is_diary:
            note = "(1 | person) is added, with partners' effects correlated."
            if not continuous and rho is None:
                note += " Beyond it, partners' answers of one occasion are taken as independent."
            return right_side(parse("(1 | person)")).brackets, others, note
        if continuous or (rho and rho.terms):
            return (
                (),
                others,
                "rho ~ 1 is added for the dependence between partners." * bool(others),
            )
        note = "(1 | dyad) is added for the dependence between partners."
        return right_side(parse("(1 | dyad)")).brackets, [], note

    def _days_bracket(self) -> tuple[Bracket, ...]:
        """With carry-over between prompts, if a day has enough of them to tell the two apart."""
        index, outcome = self.index, self.formula.outcome
        lags = [use.lag for f in self.mean.factors for use in uses(f, outcome) if not use.mean]
        order = max([int(self.mean.ar), *lags])
        words = {self.scope.key_word(f) for b in self.mean.brackets for f in b.group.factors}
        if not (index.has_beeps and order) or "day" in words or np.ptp(index.beep) <= order:
            return ()
        if index.days_of(index.person).max() < len(index.person_rows):
            return ()
        group = "dyad" if is_couples_outcome(evaluate(self.scope, outcome)) else "person"
        return right_side(parse(f"(1 | {group}:day)")).brackets

    def _notes(self) -> Iterator[str]:
        if self.split:
            yield f"Split into effects within and between persons: {listing(self.split, 20)}."
        means = (n for f in self.mean.factors for n in f.walk() if n.is_call("dyad_mean"))
        for call in dict.fromkeys(means):
            first, second = evaluate(self.scope, arguments(call)["x"]).pairs
            if differing := int((first != second).sum()):
                yield (
                    f'Partners disagree on "{arguments(call)["x"]}" in {differing:,} of '
                    f"{counted(len(first), 'pair')}, by {np.abs(first - second).mean():.3g} on "
                    f"average. {call} takes no account of that error."
                )

    def _doubts(self) -> Iterator[str]:
        for factor, value in self.values.items():
            if self.kinds[factor] == MIXED and value.data.ndim == 1 and _nearly_shared(value):
                first, second = (value.data[member::2] for member in (0, 1))
                differs = np.abs(first - second) > 0
                couples = self.index.dyads[np.unique(self.index.grid.dyad[::2][differs])]
                remedy = "correct them" if value.levels else f"write dyad_mean({factor})"
                yield (
                    f'"{factor}" looks like a variable of the couple, but partners disagree on it '
                    f"in {counted(len(couples), 'couple')} ({listing(couples)}). It is treated as "
                    f"mixed, so its effects rest on those disagreements. If it is the couple's, {remedy}."
                )


def _like(term: Term, factors: list[Node]) -> Term:
    return replace(Term.of(*factors), shared=term.shared)


def _meaning(term: Term) -> frozenset[tuple[Node, bool | None]]:
    """The same for center(partner(x)) and partner(center(x))."""
    return frozenset((without_partner(f), is_of_partner(f)) for f in term.factors)


def _kind(value: Value) -> str:
    first, second = value.pairs
    if not len(first):
        return MIXED
    rounding = 1e-9 * np.ptp(np.concatenate([first, second]))
    if np.abs(first - second).max() <= rounding:
        return BETWEEN
    if value.levels is not None:
        two = len(np.unique([first, second])) == 2
        return WITHIN if two and (first != second).all() else MIXED
    return WITHIN if np.ptp(first + second, axis=0).max() <= rounding else MIXED


def _nearly_shared(value: Value) -> bool:
    first, second = value.pairs
    if not len(first):
        return False
    both = np.concatenate([first, second])
    chance = ((np.unique(both, return_counts=True)[1] / len(both)) ** 2).sum()
    if np.mean(first == second) - chance >= _KAPPA * (1 - chance):
        return True
    return (
        value.levels is None
        and np.mean((first - second) ** 2) < 2 * (1 - _CORRELATION) * both.var()
    )
