"""The interactions that a model has, and the lines that show each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm.analysis.moderation.grid import EQUAL, Grid, Setting, combined, rows_at
from dyadmelsm.analysis.moderation.means import LINK, Means, check_options, node_of, parts_behind
from dyadmelsm.analysis.moderation.variables import ROLE, At, NoSuchTerm, Variable, checked_at
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.parts import is_measurement
from dyadmelsm.formula.syntax import Node

_POINTS = 25
_MOST_LINES, _MOST_PANELS = 8, 12


class _Parallel(NoSuchTerm):
    """A part has both terms, and they do not interact. That says more than a part that lacks one."""


def _parts(fit: Results) -> list[str]:
    return [part for part in fit.design.predictors if not is_measurement(part)]


@dataclass(frozen=True, eq=False)
class Interaction:
    """A highest-order one of one outcome. `x` is what changes, and the others moderate it."""

    part: str
    x: Node
    moderators: Sequence[Node]


def interactions(fit: Results) -> Iterator[Interaction]:
    """Of one outcome, part by part. One that a higher one contains is not listed, nor one whose
    variables cannot be set apart from the other terms.
    """
    for part in _parts(fit):
        for x, *others in _highest(Grid(fit.design, fit.imputations, [part])):
            with suppress(FormulaError):
                Lines.of(fit, str(x), str(others[0]), None, part, LINK)
                yield Interaction(part, x.node, [other.node for other in others])


def _highest(grid: Grid) -> Iterator[list[Variable]]:
    """First what changes within persons or is a number; then categories, which make good lines."""
    try:
        found = [own for own in map(grid.reads, grid.columns) if own[1:] and grid.interact(*own)]
    except FormulaError:
        return
    for own in {frozenset(own): own for own in found}.values():
        if not any(set(own) < set(other) for other in found):
            x, *others = sorted(own, key=lambda x: (x.is_steady, x.is_discrete, -len(x.levels)))
            yield [x, *sorted(others, key=lambda other: not other.is_discrete)]


@dataclass(frozen=True, eq=False)
class Line:
    """At one value of the moderator. `table` has the estimate and its interval at each of `x`."""

    by: Any
    x: Sequence[Any]
    table: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Lines:
    """A panel for each role, and for each value of a further moderator."""

    means: Means
    x: Variable
    by: Variable
    values: Mapping[Variable, list[Any]]
    given: Mapping[Node, Any]

    @classmethod
    def of(cls, fit: Results, x: str, by: str, at: At, part: str | None, scale: str) -> "Lines":
        """Without `part`, the first in which the two interact."""
        check_options(scale)
        errors = []
        for own in _parts(fit) if part is None else [part]:
            try:
                return cls._of_part(fit, (x, by), checked_at(at), own, scale)
            except NoSuchTerm as error:
                errors.append(error)
        raise next((error for error in errors if isinstance(error, _Parallel)), errors[0])

    @classmethod
    def _of_part(
        cls, fit: Results, names: tuple[str, str], at: Mapping[str, Any], part: str, scale: str
    ) -> "Lines":
        parts = parts_behind(fit, part, scale)
        nodes = [node_of(fit, name, [part]) for name in names]
        if nodes[0] == nodes[1]:
            raise FormulaError(
                f'x and by are both "{nodes[0]}". fit.plot.lines() draws one predictor.'
            )
        given = {node_of(fit, name, parts, True): values for name, values in at.items()}
        means = Means.of(fit, parts, [*nodes, *given], scale, EQUAL)
        own = Means.of(fit, [part], [*nodes, *given], LINK, EQUAL).grid
        pair = [each for node in nodes if node != ROLE and (each := own.variable(node))]
        if len(pair) == 2 and not own.interact(*pair):
            raise _Parallel(
                f'"{nodes[0]}" has no interaction with "{nodes[1]}", so the model can only draw '
                f"parallel lines. Add {nodes[0]}:{nodes[1]} to the formula."
            )
        further = [w.node for w in own.variables if w not in pair and own.interact(*pair, w)]
        role = [ROLE] if means.grid.role else []
        every = list(dict.fromkeys([*nodes, *further, *given, *role]))
        first, second = map(means.variable, nodes)
        return cls(means, first, second, means.values(every, given), given)

    @property
    def panels(self) -> list[Setting]:
        """The role changes fastest."""
        own = {w: values for w, values in self.values.items() if w not in (self.x, self.by)}
        if len(found := combined(own)) > _MOST_PANELS or len(self.values[self.by]) > _MOST_LINES:
            raise NotApplicable(
                f"That is over {_MOST_LINES} lines or {_MOST_PANELS} panels. Choose values of "
                f"{listing([self.by, *own])} with at=."
            )
        return found

    def _along(self, setting: Setting) -> list[Any]:
        """A line covers only the values that its role and categories have."""
        x = self.x
        if x.is_discrete:
            return self.values[x]
        seen = np.array(self.values[x]) if x.node in self.given else x.seen(rows_at(setting))
        if not np.ptp(seen):
            raise FormulaError(f'For "{x}", at= takes both ends of the axis, as in [1, 7].')
        return np.linspace(seen.min(), seen.max(), _POINTS).tolist()

    def lines(self, panel: Setting, prob: float) -> list[Line]:
        found = []
        for value in self.values[self.by]:
            setting = {**panel, self.by: value}
            along = self._along(setting)
            rows = self.means.rows([{**setting, self.x: x} for x in along])
            found.append(Line(value, along, self.means.described(rows, [""] * len(rows), prob)))
        return found
