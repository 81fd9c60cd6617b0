"""A part's fitted value at settings of the predictors, on the link's scale or the answers'."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.analysis.contrasts import Contrast, Function
from dyadmelsm.analysis.curves import parts_of_mean, through_link
from dyadmelsm.analysis.moderation import answers
from dyadmelsm.analysis.moderation.grid import (
    EQUAL,
    PROPORTIONAL,
    Grid,
    Setting,
    as_points,
    fixed_factors,
)
from dyadmelsm.analysis.moderation.variables import ROLE, NoSuchTerm, Variable, named, names_role
from dyadmelsm.analysis.results import Results
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.syntax import Node

LINK, RESPONSE = "link", "response"
_INVERSE_LINKS = {"sigma": np.exp, "rho": np.tanh, "zero": expit}


def check_options(scale: str, weights: str = EQUAL) -> None:
    if scale not in (LINK, RESPONSE):
        raise ValueError(f'scale is "{LINK}" or "{RESPONSE}", not {scale!r}.')
    if weights not in (EQUAL, PROPORTIONAL):
        raise ValueError(f'weights is "equal" or "proportional", not {weights!r}.')


def parts_behind(fit: Results, part: str, scale: str) -> list[str]:
    answers.checked_part(fit.design, part)
    return parts_of_mean(fit.design) if (part, scale) == ("mu", RESPONSE) else [part]


def node_of(fit: Results, name: object, parts: Sequence[str], has_values: bool = False) -> Node:
    """A term, or the role."""
    try:
        return named(name, fixed_factors(fit.design, parts), has_values)
    except NoSuchTerm:
        if names_role(name, fit) and parts != ["rho"]:
            return ROLE
        raise


@dataclass(frozen=True, eq=False)
class Means:
    """Averages are taken on the link's scale, and then through the link."""

    fit: Results
    grid: Grid
    scale: str

    @classmethod
    def of(
        cls, fit: Results, parts: Sequence[str], nodes: Sequence[Node], scale: str, weights: str
    ) -> "Means":
        terms = [node for node in nodes if node != ROLE]
        grid = Grid(fit.design, fit.imputations, parts, terms, None, weights)
        is_linked = bool(answers.linked_unit(fit.design, parts[0]))
        return cls(fit, grid, scale if is_linked else LINK)

    @property
    def part(self) -> str:
        return self.grid.parts[0]

    def variable(self, node: Node) -> Variable:
        if (found := self.grid.variable(node)) is None:
            raise FormulaError(f'"{node}" cannot be set alone. Name one of its variables.')
        return found

    def values(self, nodes: Sequence[Node], at: Mapping[Node, Any]) -> dict[Variable, list[Any]]:
        each = map(self.variable, nodes)
        return {x: x.checked(at[x.node]) if x.node in at else x.usual for x in each}

    def rows(self, settings: Sequence[Setting]) -> Floats:
        return self.grid.rows(as_points(settings))

    @cached_property
    def _first_rows(self) -> Integers:
        """Of each member, whose thresholds apply."""
        return np.unique(self.fit.design.index.member, return_index=True)[1]

    def _back(self, values: Floats, row: Floats, linked: Floats) -> Floats:
        if self.part != "mu":
            return _INVERSE_LINKS[self.part](linked)
        design, parts = self.fit.design, self.grid.parts
        linear = [linked, *(self.grid.function(row, part)(values) for part in parts[1:])]
        linear = [x[:, None] for x in linear]
        each = [
            through_link(design, values, first[None], parts, linear)[:, 0]
            for first in self._first_rows
            if row[design.index.member[first]].any() or not row.any()
        ]
        return np.mean(each, axis=0)

    def function(self, row: Floats) -> Function:
        linked = self.grid.function(row)
        if self.scale == LINK:
            return linked
        return lambda values: self._back(values, row, linked(values))

    def described(self, rows: Floats, names: Sequence[str], prob: float) -> pd.DataFrame:
        """Blank where a mean has no estimate. A likelihood fit's interval is that of the link."""
        fit, pairs = self.fit, list(zip(names, rows, strict=True))
        table = fit.contrasts([Contrast(name, self.function(row)) for name, row in pairs], prob)
        if self.scale == RESPONSE and not fit.is_bayesian:
            linked = fit.contrasts([Contrast(k, self.grid.function(x)) for k, x in pairs], prob)
            ends, centre = ["estimate", "lower", "upper"], np.tile(fit.draws.values, (3, 1))
            each = zip(rows, linked[ends].to_numpy(), strict=True)
            table[ends] = np.array([self._back(centre, row, own) for row, own in each])
            table["df"] = linked["df"].to_numpy()
        kept = [name for name in ("estimate", "std_error", "lower", "upper", "df") if name in table]
        table = table[kept]
        table.loc[[not self.grid.is_estimable(row) for row in rows]] = np.nan
        return table

    def notes(self, given: Sequence[Variable]) -> Iterator[str]:
        """What was done with all that was not `given`."""
        grid = self.grid
        others = [x for x in (*grid.variables, grid.role) if x and x not in given]
        if averaged := ["the roles" if x.node == ROLE else x for x in others if x.is_discrete]:
            how = "with equal weights" if grid.weights == EQUAL else "in proportion to their rows"
            yield f"Averaged over {listing(averaged, 20)}, {how}."
        if held := [f"{x} = {x.short(x.mean)}" for x in others if not x.is_discrete]:
            yield f"Held at their means: {listing(held, 20)}."
        if involved := [x for x in others if any(grid.interact(x, own) for own in given)]:
            yield f"The differences depend on {listing(involved)}, through an interaction."

    def scale_notes(self) -> Iterator[str]:
        grid, design = self.grid, self.fit.design
        effects = (effect for grouping in design.groupings for effect in grouping.effects)
        if self.scale == LINK:
            yield answers.scale_note(design, [self.part], "Estimates")
            if self.part == "mu" and len(design.family.labels) > 2:
                yield "A mean of 0 is at the middle threshold."
        elif self.fit.has_effects and any(e.part in grid.parts for e in effects):
            yield "These are typical values, at random effects of 0, and not averages over them."
