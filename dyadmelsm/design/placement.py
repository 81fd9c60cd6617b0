"""Which grouping each bracket of one outcome belongs to, and the groupings that result."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import nests
from dyadmelsm.design import brackets
from dyadmelsm.design.brackets import Block, Placed, alike
from dyadmelsm.design.groupings import GroupingBuilder
from dyadmelsm.design.one_with_many import RARE_OVERLAP, OneWithMany, overlap_matters
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.algebra import INTERCEPT, RightSide, Term
from dyadmelsm.formula.coding import Coder, Column
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.scope import Levels, Scope

type Tau = Mapping[Placed, tuple[Column, ...]]  # the predictors of each bracket's SDs


class Placement:
    """`coder` gives a part's Coder. Each rule that applies adds to `notes`."""

    def __init__(
        self,
        rows: Rows,
        scope: Scope | None,
        rules: int,
        coder: Callable[[str], Coder],
        notes: list[str],
    ) -> None:
        self.rows, self.index, self.scope = rows, rows.index, scope
        self.rules, self.coder, self.notes = rules, coder, notes
        self.unit = "dyad" if scope else str(rows.unit or "")

    def of_part(self, part: str, side: RightSide) -> list[Placed]:
        return [
            brackets.place(
                part,
                bracket,
                self.coder(part).columns(bracket.terms),
                self.rows,
                self._word(bracket.group),
            )
            for bracket in side.brackets
        ]

    def across_dyads(
        self, placed: list[Placed], formula: Formula, roles: tuple[str, ...]
    ) -> list[Placed]:
        if self.scope is None or self.index.identity is None or self.rules < 2:
            return placed
        if not overlap_matters(self.index):
            self.notes.append(RARE_OVERLAP)
            return placed
        many = OneWithMany(self.index, roles, self.rows.groups, self.scope)
        placed = many.brackets(placed, self.coder("mu").columns([INTERCEPT])[0])
        self.notes += many.notes(placed, formula.factors)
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

    def by_grouping(self, placed: list[Placed]) -> dict[str, list[Placed]]:
        """The unit comes first, and may have none."""
        by_name: dict[str, list[Placed]] = {self.unit: []}
        for item in placed:
            by_name.setdefault(self.unit if item.of_unit else item.group, []).append(item)
        brackets.check_groupings_differ(by_name)
        return by_name

    def blocks(
        self, by_name: Mapping[str, list[Placed]], conditional: bool, latent_scale: bool
    ) -> tuple[dict[str, list[Block]], list[str]]:
        """Each grouping's, with the notes on them.

        They depend on whether the mean is `conditional` on the partner's outcome, and on whether
        sigma follows the latent mean.
        """
        index, apart = self.index, None
        if conditional:
            apart = "the partner's outcome already links them"
        elif nests(index.dyad, index.member) and not index.individuals:
            apart = "no couple has both members"
        placed = [item for items in by_name.values() for item in items]
        of_pairs = {self.unit, *(item.group for item in placed if item.of_both)}
        on_blocks: list[str] = []
        blocks = {
            name: brackets.blocks(
                items,
                (apart or brackets.held_in_common(items, placed)) if name in of_pairs else None,
                latent_scale,
                on_blocks,
            )
            for name, items in by_name.items()
        }
        if self.rules > 1 and index.member.any() and index.identity is None:
            on_blocks += [
                f"No level of {item.group} holds both members, so their effects are independent."
                for item in placed
                if item.group not in of_pairs
                and not item.of_unit
                and nests(item.levels.codes, index.person)
            ]
        self.notes += on_blocks
        return blocks, on_blocks

    def grouping(
        self, builder: GroupingBuilder, name: str, blocks: list[Block], tau: Tau
    ) -> Grouping:
        if not blocks:
            return builder.build(name, None, Levels(self.index.dyad, self.index.dyads), [], tau)
        first = blocks[0].entries[0][0]
        term = None if self.scope and name == self.unit else first.bracket.group
        return builder.build(name, term, first.levels, blocks, tau)

    def tau(self, of_unit: list[Placed], sides: Mapping[str, RightSide]) -> Tau:
        """The predictors of the SDs, for the brackets that they apply to."""
        found: dict[Placed, tuple[Column, ...]] = {}
        for part in ("mu", "sigma"):
            side = sides.get(f"tau_{part}")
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
            observed = replace(self.coder(part), factors=self.rows.as_observed, _coded={})
            columns = observed.columns(side.terms)[1:]
            found |= dict.fromkeys(items, columns)
            if columns:
                self.notes.append(
                    f"tau_{part} applies to the {items[0].name} effects, whose SDs are reported at "
                    "the average of its predictors."
                )
            for column in (column for column in columns if column.key):
                self.notes.append(
                    f'"{column.label}" changes the SD of those effects from occasion to occasion.'
                )
        return found
