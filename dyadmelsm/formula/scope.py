"""What the names in a formula stand for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import EVERY, Floats, Integers, Mask, Selection, renumbered
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import Index
from dyadmelsm.data.keys import Keys
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.syntax import Node
from dyadmelsm.io.columns import categories, column, is_numbers, numbers
from dyadmelsm.io.missing import (
    ends,
    refuse_codes_among_levels,
    refuse_misspelled_levels,
    refuse_undeclared_codes,
)

# The version of what formulas mean. It is kept among what a scope has learned, so that new rows are
# read as the fitted ones were.
RULES = 2
COUPLES_OUTCOME = "outcome of the couple"  # whether it is, among what a scope has learned
ONCE_A_DAY = "once a day"  # the key there of the columns that hold for all prompts of a day


@dataclass(frozen=True)
class Value:
    """A variable on every slot of a scope, with NaN for missing.

    Categories are held as their positions in `levels`. Means are taken over `counts`, which leaves
    out what a lag carried onto an occasion without an answer: blank rows then change nothing.
    """

    data: Floats
    counts: Mask
    levels: tuple[str, ...] | None = None
    contrast: tuple[str, str | None] = ("Treatment", None)
    scores: tuple[float, ...] | None = None  # of a key's levels, where these are numbers

    @classmethod
    def of_numbers(cls, data: Floats) -> "Value":
        return cls(data, ~np.isnan(data))

    @classmethod
    def of_categories(cls, found: pd.Categorical) -> "Value":
        codes = np.where(found.codes < 0, np.nan, found.codes)
        return replace(cls.of_numbers(codes), levels=tuple(map(str, found.categories.tolist())))

    @property
    def missing(self) -> Mask:
        gaps = np.isnan(self.data)
        return gaps if gaps.ndim == 1 else gaps.any(axis=1)

    @cached_property
    def codes(self) -> Integers:
        """Of categories: each slot's position in `levels`, or -1."""
        return np.fmax(self.data, -1).astype(np.intp)

    @property
    def pairs(self) -> tuple[Floats, Floats]:
        """The two members' values, on the occasions that have both."""
        both = ~(self.missing[::2] | self.missing[1::2])
        return self.data[::2][both], self.data[1::2][both]

    @property
    def partners_agree(self) -> bool:
        first, second = self.pairs
        return bool(len(first)) and np.allclose(first, second, 0, 1e-12 * np.abs(first).max())

    def scored(self) -> "Value":
        """A key's codes as the numbers that they are, for arithmetic. Anything else as it is."""
        if self.scores is None:
            return self
        return Value(np.take([*self.scores, np.nan], self.codes), self.counts)

    def take(self, slots: Selection) -> "Value":
        """The values at these slots; missing at -1."""
        if isinstance(slots, slice):
            return replace(self, data=self.data[slots], counts=self.counts[slots])
        data, counts = self.data.take(slots, axis=0), self.counts.take(slots)
        absent = np.flatnonzero(slots < 0)
        data[absent], counts[absent] = np.nan, False
        return replace(self, data=data, counts=counts)


@dataclass(frozen=True, eq=False)
class Levels:
    """A grouping's level in each row, or -1."""

    codes: Integers
    labels: pd.Index

    def take(self, rows: Selection) -> "Levels":
        kept, codes = renumbered(self.codes[rows])
        return Levels(codes, self.labels[kept])


@dataclass(frozen=True, eq=False)
class Scope:
    """A table, seen through slots.

    For pairs there is a slot for both members on each of a couple's occasions, so that a transform
    can reach a partner's value through a day without a row. For a plain table the slots are its
    rows, and `sole_group` is the grouping that plays the person.
    """

    frame: pd.DataFrame
    keys: Keys | None = None
    index: Index | None = None
    sole_group: Levels | None = None
    learned: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: DyadData, learned: Mapping[object, Any] | None = None) -> "Scope":
        return cls(data.frame, data.keys, data.index, learned=dict(learned or {}))

    def learn[T](self, key: object, compute: Callable[[], T]) -> T:
        """What the fitted data gave, such as a mean, so that new data are treated the same way."""
        if key not in self.learned:
            self.learned[key] = compute()
        return self.learned[key]

    @property
    def rules(self) -> int:
        return self.learned.get("rules", RULES)

    @property
    def n_slots(self) -> int:
        return len(self.frame) if self.index is None else self.index.n_slots

    @cached_property
    def slots(self) -> Selection:
        """Each row's slot."""
        return self.index.slot if self.index and self.n_slots > len(self.index) else EVERY

    @cached_property
    def rows(self) -> Integers:
        """Each slot's row, or -1."""
        rows = np.full(self.n_slots, -1)
        rows[self.slots] = np.arange(len(self.frame))
        return rows

    def grid(self, node: Node) -> Index:
        if self.index is None:
            raise FormulaError(
                f'"{node}" needs to know couples and days. Pass dm.DyadData(frame, dyad=..., '
                "partner=..., day=...) in place of the DataFrame; for individuals, "
                "dm.DyadData(frame, person=..., day=...)."
            )
        return self.index.grid

    def pairs(self, node: Node) -> Index:
        if self.grid(node).individuals:
            raise FormulaError(
                f'"{node}" is about partners, and these data are of individuals. Remove it, or '
                "pass dyad= to DyadData."
            )
        return self.grid(node)

    def persons(self, node: Node) -> Integers:
        return self.grid(node).person if self.sole_group is None else self.sole_group.codes

    def by_person(self, values: Floats) -> pd.DataFrame:
        """One value for each person, in rows that are named by the couple or the sole group."""
        if self.index is not None:
            return pd.DataFrame(values.reshape(-1, 2), self.index.dyads)
        return pd.DataFrame(values, self.sole_group.labels if self.sole_group else None)

    def column_name(self, node: Node) -> str:
        """The column behind a name: the words for the keys stand for the declared columns."""
        declared = self.keys.declared if self.keys and node.kind == "name" else {}
        return declared.get(node.value, node.value)

    def key_word(self, node: Node) -> str | None:
        """Which of dyad, partner, person, day and beep a name stands for, if any."""
        if self.keys is None:
            return None
        words = {name: word for word, name in self.keys.declared.items() if word != "time"}
        name = self.column_name(node)
        if node.kind == "name" and node.value == "person":
            return "person"  # Even where the column of roles has that name.
        if name in words:
            return words[name]
        derived = ("day", "beep") if self.keys.time else ()
        return node.value if node.kind == "name" and node.value in derived else None

    def unit_word(self, group: Term) -> str | None:
        """Whether a grouping is named as the "person" or the "dyad"."""
        words = {self.key_word(name) for name in group.factors}
        return words.pop() if words in ({"person"}, {"dyad"}) else None

    def variable(self, node: Node, as_categories: bool = False) -> Value:
        """A predictor or an outcome. Unlike a grouping's ids, its levels can be implausible."""
        value = self.look_up(node, as_categories)
        is_answer = node.value in self.frame.columns and not self.key_word(node)
        if value.levels and is_answer and self.rules > 1:
            self.learn(("checked", node), lambda: _check_levels(self.frame[node.value]))
        return value

    def look_up(self, node: Node, as_categories: bool = False) -> Value:
        value = self._as_stored(node, as_categories)
        if self.index and self.column_name(node) in self.learned.get(ONCE_A_DAY, ()):
            days = self.index.grid.days_of(self.index.grid.person)
            of_day = pd.Series(value.data).groupby(days).transform("first").to_numpy()
            value = replace(value, data=np.where(value.missing, of_day, value.data))
        once = self.learned.get(COUPLES_OUTCOME)
        if once and self.learn(("shared", node), lambda: value.partners_agree):
            data = np.repeat(np.fmax(value.data[::2], value.data[1::2]), 2)
            return replace(value, data=data, counts=~np.isnan(data))
        lent = self.learned.get(("one-sided", self.column_name(node)))
        if lent is None:
            return value
        data = lent.for_both(value.data, self.grid(node))
        return replace(value, data=data, counts=~np.isnan(data))

    def _as_stored(self, node: Node, as_categories: bool) -> Value:
        values = self._from_index(node)
        if values is None:
            values = column(self.frame, self.column_name(node))
        numbered = not as_categories and self.learn(("numbers", node), lambda: is_numbers(values))
        # Roles and ids are names, even where they are stored as numbers.
        is_id = self.key_word(node) in ("partner", "dyad") and self.rules > 1
        if numbered and not is_id:
            return Value.of_numbers(self._numbers(node, values)).take(self.rows)
        found = categories(values).rename_categories(str)
        levels = self.learn(("levels", node), lambda: found.categories)
        found = found.set_categories(levels.append(found.categories.difference(levels, sort=False)))
        value = Value.of_categories(found).take(self.rows)
        if not numbered:
            return value
        digits = pd.Series(value.levels).replace({"False": "0", "True": "1"})
        scores = pd.to_numeric(digits, errors="coerce")
        return value if scores.hasnans else replace(value, scores=tuple(scores))

    def _numbers(self, node: Node, values: pd.Series) -> Floats:
        floats = numbers(values)
        if self.key_word(node) in (None, "partner") and self.rules > 1:
            # A few new rows say little about the scale, so the fitted rows' ends count too.
            own, fitted = ends(floats), self.learned.get(("ends", node), ())
            if not (fitted and fitted[0] <= own[0] and own[1] <= fitted[1]):
                refuse_undeclared_codes(values, floats, fitted)
            self.learn(("ends", node), lambda: own)
            if self.index is not None:
                return self.index.steadied(floats)
        return floats

    def _from_index(self, node: Node) -> pd.Series | None:
        index, word = self.index, self.key_word(node)
        if index is not None and word in ("day", "beep"):
            return pd.Series(getattr(index, word))
        if index is not None and word == "person":
            persons, codes = renumbered(index.person)
            labels = index.person_labels(persons)
            return pd.Series(pd.Categorical.from_codes(codes, labels))
        if self.keys and node.value == "composition" and node.value not in self.frame.columns:
            return self._composition(node)
        return None

    def _composition(self, node: Node) -> pd.Series:
        if self.keys is None or self.index is None or self.keys.partner is None:
            raise FormulaError(f'"{node}" is computed from the roles. Pass partner= to DyadData.')
        roles = categories(self.frame[self.keys.partner])
        kinds = self.index.compositions(roles)
        return pd.Series(kinds[self.index.dyad])


def _check_levels(values: pd.Series) -> None:
    if pd.api.types.is_numeric_dtype(values):
        refuse_undeclared_codes(values, numbers(values))
    else:
        refuse_codes_among_levels(values)
        refuse_misspelled_levels(values)
