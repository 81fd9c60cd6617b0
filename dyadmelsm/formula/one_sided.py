"""Columns that only one role answered, such as the patient's pain. They are the couple's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.steady import changes_within
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import Index
from dyadmelsm.formula.formula import Formula
from dyadmelsm.io.columns import column, without_blanks


@dataclass(frozen=True)
class OneSided:
    name: str
    role: str
    member: int
    steady: bool

    def for_both(self, by_slot: Floats, grid: Index) -> Floats:
        """The values of the grid's slots, with the other member's filled in."""
        answers = by_slot[self.member :: 2]
        if self.steady:
            # What never changes is known on the days that this member missed too.
            answers = pd.Series(answers).groupby(grid.dyad[::2]).transform("first").to_numpy()
        both = by_slot.copy()
        both[1 - self.member :: 2] = answers
        return both

    def __str__(self) -> str:
        return (
            f'Only "{self.role}" answered {self.name}, so it is the couple\'s: the other member '
            "has the same value."
        )


def one_sided(formulas: Iterable[Formula], data: DyadData) -> dict[object, OneSided]:
    """Entries for what a scope has learned. An outcome is never lent."""
    index, frame, found = data.index, data.frame, dict[object, OneSided]()
    formulas = list(formulas)
    lefts = [x for each in formulas for own in each.each for x in (own.left, *own.items)]
    outcomes = {node.value for left in lefts for node in left.walk() if node.is_name}
    names = [name for each in formulas for name in each.names if name not in outcomes]
    for name in dict.fromkeys(names if index.roles else []):
        if name not in frame.columns or not (values := without_blanks(column(frame, name))).hasnans:
            continue
        answered = values.notna().to_numpy()
        members = np.flatnonzero(np.bincount(index.member[answered], minlength=2))
        if len(members) == 1:
            member = int(members[0])
            steady = not changes_within(values, index.dyad)
            found["one-sided", name] = OneSided(name, index.roles[member], member, steady)
    return found


def among(learned: Mapping[object, object]) -> list[OneSided]:
    return [entry for entry in learned.values() if isinstance(entry, OneSided)]
