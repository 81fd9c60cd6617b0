"""Random effects where someone belongs to several dyads, such as a therapist with five clients.

With one such member a dyad, this is the one-with-many model. Each
focal person has two correlated effects, one on their own answers and one on their partners'. Any
other overlap gets the actor and partner effects of the social relations model.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import nests
from dyadmelsm.data.index import Index
from dyadmelsm.design.brackets import Placed, alike
from dyadmelsm.design.real_persons import ACTOR, FOCAL, PARTNER
from dyadmelsm.errors import FormulaError
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.algebra import INTERCEPT, Bracket, Term
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Levels, Scope
from dyadmelsm.formula.syntax import Node

IN_DYAD = "person:dyad"
# With less overlap than this, a person's effect cannot be told from their effect in one dyad.
_FEWEST_REPEATS, _LEAST_OVERLAP = 3, 0.1
RARE_OVERLAP = (
    "Too few persons are in several dyads to estimate their effects across dyads, so they count "
    "once in each."
)


def overlap_matters(index: Index) -> bool:
    """Ignoring the overlap understates a variance by at most 1 + overlap (Kish's design effect)."""
    dyads_of = np.bincount(index.real_person[index.person_rows])
    repeats = np.maximum(dyads_of - 1, 0)
    overlap = dyads_of @ repeats / len(index.dyads)
    return bool(repeats.sum() >= _FEWEST_REPEATS and overlap > _LEAST_OVERLAP)


class OneWithMany:
    """Adds what spans dyads to the brackets of a model."""

    def __init__(
        self,
        index: Index,
        roles: tuple[str, ...],
        groups: Mapping[Term, Levels],
        scope: Scope,
    ) -> None:
        self.index, self.roles, self.groups, self.scope = index, roles, groups, scope
        self.has_focal = FOCAL in groups
        terms = [FOCAL] if self.has_focal else [ACTOR, PARTNER]
        # One therapist's effect is the intercept.
        self.terms = [term for term in terms if len(groups[term].labels) > 1]
        self.is_repeated = bool(np.bincount(index.person).max() > 1)

    def brackets(self, placed: list[Placed], intercept: Column) -> list[Placed]:
        found = [self._as_stated(item) for item in placed]
        personal = [item for item in found if item.group == "person"]
        in_mean = Bracket((INTERCEPT,), FOCAL, True, None, "(1 | person)")
        least = Placed("mu", in_mean, "", self.groups[ACTOR], (intercept,), True, False)
        for term in self.terms:
            self._check_name_is_free(term, found)
            for item in [*personal, least]:
                found += self._spanning(item, term, found)
        return [new for item in found for new in self._within_dyads(item)]

    def _check_name_is_free(self, term: Term, placed: list[Placed]) -> None:
        levels = self.groups[term].codes
        if any(x.group == str(term) and not alike(x.levels.codes, levels) for x in placed):
            raise FormulaError(
                f'Where persons are in several dyads, "{term}" names effects that the model adds. '
                "Give that column another name."
            )

    def _as_stated(self, item: Placed) -> Placed:
        """A column that names each dyad's focal person gives each role its own effect."""
        if self.has_focal and self._is_by(item, FOCAL) and not self._has_role(item):
            return self._by(FOCAL, item, item.columns)
        return item

    def _is_by(self, item: Placed, term: Term) -> bool:
        own = not (item.of_unit or PARTS[kind_of(item.part)].of_couple)
        return own and alike(item.levels.codes, self.groups[term].codes)

    def _has_role(self, item: Placed) -> bool:
        nodes = (n for term in item.bracket.terms for f in term.factors for n in f.walk())
        return any(node.is_name and self.scope.key_word(node) == "partner" for node in nodes)

    def _spanning(self, item: Placed, term: Term, present: list[Placed]) -> Iterator[Placed]:
        stated = [other for other in present if other.part == item.part]
        stated = [other for other in stated if self._is_by(other, term)]
        if PARTS[kind_of(item.part)].of_couple or any(map(self._has_role, stated)):
            return
        labels = {column.label for other in stated for column in other.columns}
        if columns := tuple(column for column in item.columns if column.label not in labels):
            yield self._by(term, item, columns)

    def _by(self, term: Term, item: Placed, columns: tuple[Column, ...]) -> Placed:
        levels, name = self.groups[term], item.bracket.id
        per_member = term == FOCAL or (bool(self.roles) and nests(levels.codes, self.index.member))
        bracket = replace(item.bracket, group=term, id=name and f"{name} of {term}")
        return Placed(
            item.part, bracket, str(term), levels, columns, per_member, False, term == FOCAL
        )

    def _within_dyads(self, item: Placed) -> Iterator[Placed]:
        """What is left of a person's bracket: the effects that one dyad's occasions can show."""
        if item.group != "person" or PARTS[kind_of(item.part)].of_couple:
            yield item
        elif self.is_repeated:
            columns = item.columns
            if INTERCEPT in item.bracket.terms and self.terms:
                columns = tuple(c for c in columns if c.term == INTERCEPT or self._varies(c))
            yield replace(item, columns=columns, label=IN_DYAD)

    def _varies(self, column: Column) -> bool:
        return not nests(self.index.person, column.observed)

    def notes(self, placed: list[Placed], factors: list[Node]) -> Iterator[str]:
        groups = {item.label or item.group for item in placed}
        if str(FOCAL) in groups:
            roles = self.index.roles
            who = f' ("{roles[self.index.shared_members[0]]}")' if roles else ""
            yield (
                f'One with many: a "focal" person{who} is in several dyads, and has one effect on '
                "all their own answers and one on all their partners'."
            )
        if groups & {str(ACTOR), str(PARTNER)}:
            yield (
                "Some persons are in several dyads. Each has one effect on all their own answers "
                '("actor"), and an independent one on all their partners\' ("partner").'
            )
        if not self.terms:
            yield "All dyads share one person, so the results hold for that person alone."
        if IN_DYAD in groups:
            yield f'"{IN_DYAD}" holds what each member adds to that in one dyad.'
        if any(node.is_call("within", "between", "lag") for f in factors for node in f.walk()):
            yield "A person's means and lags are computed separately in each of their dyads."
