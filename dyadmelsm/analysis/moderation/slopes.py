"""Simple slopes: the effect of one predictor at values of those that it interacts with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.moderation import answers
from dyadmelsm.analysis.moderation.answers import Answer, Question
from dyadmelsm.analysis.moderation.expressions import steps, unscaled
from dyadmelsm.analysis.moderation.grid import (
    Grid,
    Points,
    Setting,
    as_points,
    combined,
    fixed_factors,
)
from dyadmelsm.analysis.moderation.variables import (
    At,
    NoSuchTerm,
    Variable,
    checked_at,
    named,
    named_term,
)
from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design
from dyadmelsm.display.about import titled
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.syntax import Node
from dyadmelsm.probability.parameters import coefficient_name

_STEP = 1e-4  # of a predictor's SD, for the slope of a curve


@dataclass(frozen=True, eq=False)
class Slope:
    """Of `x` in one part. For categories, it is `level` minus `reference`, or minus their average."""

    grid: Grid
    x: Variable
    level: str | None = None
    reference: str | None = None

    @classmethod
    def each(
        cls, design: Design, fits: Sequence[Results], x: Node, others: Sequence[Node]
    ) -> Iterator["Slope"]:
        """In each part that has `x`. `others` are named moderators."""
        for part in design.predictors:
            if not any(unscaled(x) in steps(f) for f in fixed_factors(design, [part])):
                continue
            grid = Grid(design, fits, [part], [x, *others], around=x)
            if variable := grid.variable(x):
                yield from (cls(grid, variable, *pair) for pair in _compared(grid, variable))

    @property
    def part(self) -> str:
        return self.grid.parts[0]

    @property
    def term(self) -> str:
        return f"{self.x}[{self.level}]" if self.level is not None else str(self.x)

    @cached_property
    def is_curved(self) -> bool:
        grid = self.grid
        return not self.x.is_discrete and any(grid.degree(c, [self.x]) > 1 for c in grid.columns)

    @cached_property
    def moderators(self) -> list[Variable]:
        """A curve's slope depends on `x` itself."""
        return [
            other
            for other in self.grid.variables
            if (self.is_curved if other is self.x else self.grid.interact(self.x, other))
        ]

    def values(self, at: Mapping[Node, Any]) -> dict[Variable, list[Any]]:
        return {x: x.checked(at[x.node]) if x.node in at else x.usual for x in self.moderators}

    def roles(self) -> list[Setting]:
        role = self.grid.role
        return combined({role: role.usual} if role else {})

    def rows(self, points: Points) -> Floats:
        x, size = self.x, max(map(len, points.values()), default=1)

        def at(values: Floats | float) -> Floats:
            return self.grid.rows({**points, x: np.broadcast_to(values, size)})

        if self.level is not None:
            others = x.levels if self.reference is None else [self.reference]
            return at(x.levels[self.level]) - np.mean([at(x.levels[k]) for k in others], axis=0)
        if not self.is_curved:
            low, high = (x.values.min(), x.values.max()) if x.is_discrete else (0.0, 1.0)
            return (at(high) - at(low)) / (high - low)
        sizes = _STEP * x.values.std() * np.array([1, 2])
        here = at(points[x])
        (up, far_up), (down, far_down) = (
            [(at(points[x] + h) - here) / h for h in sign * sizes] for sign in (1, -1)
        )
        near, far = (up + down) / 2, (far_up + far_down) / 2
        slack = 1e-6 * max(np.abs(up).max(), np.abs(down).max())
        if (jumps := ~np.isclose(near, far, 0.01, slack)).any():
            raise FormulaError(
                f'The slope of "{x}" jumps near {x.short(points[x][np.nonzero(jumps)[0][0]])}. '
                "Ask slopes() for values on either side, with at=."
            )
        # On a curve the two sides' slopes part as the step grows; at a corner they stay as far apart.
        is_corner = abs(2 * (up - down) - (far_up - far_down)) > 1e-3 * (abs(up) + abs(down))
        # Richardson's steps. The central one is exact for a quartic.
        return np.where(is_corner, 2 * up - far_up, (4 * near - far) / 3)

    def labels(self, setting: Setting) -> dict[str, Any]:
        return {"part": self.part, "term": self.term, "partner": None} | answers.as_labels(setting)

    def name(self, setting: Setting, part: str) -> str:
        role = setting[self.grid.role] if self.grid.role else None
        return answers.at_setting(coefficient_name(part, self.term, role), setting)

    def questions(self, at: Mapping[Node, Any], part: str) -> Iterator[Question]:
        """Those that have an estimate. `part` is its name in the whole fit."""
        settings = [{**role, **own} for role in self.roles() for own in combined(self.values(at))]
        for setting, row in zip(settings, self.rows(as_points(settings)), strict=True):
            if self.grid.is_estimable(row):
                contrast = Contrast(self.name(setting, part), self.grid.function(row))
                yield Question(self.labels(setting), contrast)


def _compared(grid: Grid, x: Variable) -> list[tuple[str | None, str | None]]:
    """Each level with its reference, as the formula codes them."""
    if not x.levels:
        return [(None, None)]
    own = [(c, p) for c in grid.columns for p in c.pieces if p.factor == x.node]
    term = min((column.term for column, _ in own), key=lambda t: len(t.factors), default=None)
    codings = [p.coding for c, p in own if c.term == term and isinstance(p.coding, Mapping)]
    if omitted := [level for coding in codings for level in coding if coding[level] < 0]:
        return [(level, None) for level in x.levels if level not in omitted]
    reference = min(x.levels, key=lambda level: any(coding.get(level) for coding in codings))
    return [(level, reference) for level in x.levels if level != reference]


@dataclass(frozen=True, eq=False)
class Slopes:
    """Those of one outcome, with the values that were asked for."""

    each: list[Slope]
    at: dict[Node, Any]
    moderating: set[str]  # the names in `at` that these slopes depend on

    @classmethod
    def of(
        cls,
        design: Design,
        fits: Sequence[Results],
        x: str,
        at: Mapping[str, Any],
        moderator: Node | None = None,
    ) -> "Slopes":
        factors, nodes = fixed_factors(design, list(design.predictors)), {}
        for name in at:
            with suppress(NoSuchTerm):  # It may be another outcome's.
                nodes[name] = named(name, factors, has_values=True)
        others = [*nodes.values(), *filter(None, [moderator])]
        each = list(Slope.each(design, fits, named_term(x, factors), others))
        used = {other.node for slope in each for other in slope.moderators}
        moderating = {name for name, node in nodes.items() if node in used}
        return cls(each, {nodes[name]: at[name] for name in nodes}, moderating)

    def questions(self, part_name: Callable[[str], str] = str) -> list[Question]:
        found = [x for own in self.each for x in own.questions(self.at, part_name(own.part))]
        if not found:
            raise FormulaError(
                f'The slope of "{self.each[0].x}" has no estimate here, since the cells that it '
                "compares are empty. Use predict() on cells that have rows."
            )
        return found

    @property
    def notes(self) -> list[str]:
        first, said = self.each[0], []
        said.append(answers.scale_note(first.grid.design, (x.part for x in self.each), "Slopes"))
        if first.level is not None:
            against = first.reference or "the average of all levels"
            said.append(f"Each level of {first.x} is compared with {against}.")
        for slope in self.each:
            values = slope.values(self.at)
            usual = [x for x in values if x.node not in self.at and not x.is_discrete]
            said += [f"{x} is at its mean and one SD to either side." for x in usual]
            said += answers.outside_notes(values)
        return [" ".join(dict.fromkeys(filter(None, said)))]


def check_moderating(asked: Sequence[Slopes], at: Mapping[str, Any], design: Design) -> None:
    """Each name in `at` must matter to at least one outcome."""
    idle = [name for name in at if not any(name in own.moderating for own in asked)]
    for name in idle:
        named(name, fixed_factors(design, list(design.predictors)), has_values=True)
    if idle:
        raise FormulaError(
            f'"{asked[0].each[0].x}" has no interaction with {listing(idle)}. Remove it from at=.'
        )


def slopes_table(
    fit: Results, x: str, at: At, outcome: str | None, prob: float, **options: Any
) -> pd.DataFrame:
    """`options` go to the fit's `contrasts`."""
    given = checked_at(at)
    asked = answers.for_each_outcome(
        fit, outcome, lambda own: Slopes.of(own.design, own.imputations, x, given)
    )
    check_moderating([slopes for _, slopes in asked], given, fit.design)

    def answer(own: Results, slopes: Slopes) -> Answer:
        questions = slopes.questions(partial(answers.part_name, fit, own))
        described = own.contrasts([x.contrast for x in questions], prob, **options)
        return Answer.of(own, [x.labels for x in questions], described, *slopes.notes)

    table = answers.gathered(fit, [(own, answer(own, slopes)) for own, slopes in asked])
    return titled_slopes(table, asked[0][1], prob)


def titled_slopes(table: pd.DataFrame, slopes: Slopes, prob: float) -> pd.DataFrame:
    x = slopes.each[0].x
    return titled(table, "Simple slopes of {}", x, prob=prob, null=0, rows=answers.telling(table))
