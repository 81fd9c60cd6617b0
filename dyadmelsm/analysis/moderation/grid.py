"""The fixed effects at chosen values of some predictors, averaged over the others.

This is the reference grid of Searle, Speed and Milliken (1980), as emmeans has it: other numbers
stand at their means, and other categories are averaged over. Random effects are 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.analysis.contrasts import Function
from dyadmelsm.analysis.curves import weighted
from dyadmelsm.analysis.focus import factors_of, readings
from dyadmelsm.analysis.moderation import expressions
from dyadmelsm.analysis.moderation.variables import ROLE, Variable, in_rows, latent_of, of_piece
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.design.aliasing import is_estimable
from dyadmelsm.design.design import Design
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START, Column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import COMPARISONS, Node

type Setting = Mapping[Variable, Any]  # numbers, and categories as text
type Points = Mapping[Variable, Floats]

EQUAL, PROPORTIONAL = "equal", "proportional"
_MOST_SETTINGS = 2000


def fixed_columns(design: Design, part: str) -> list[Column]:
    """With those that empty cells leave out."""
    own = design.predictors[part]
    return [*own.columns, *own.offsets, *(alias.column for alias in own.aliases)]


def fixed_factors(design: Design, parts: Sequence[str]) -> list[Node]:
    return factors_of([column for part in parts for column in fixed_columns(design, part)])


def combined(values: Mapping[Variable, Sequence[Any]]) -> list[Setting]:
    """Every combination; the last variable changes fastest."""
    if np.prod([len(own) for own in values.values()], dtype=float) > _MOST_SETTINGS:
        raise FormulaError(
            f"{listing(values)} give over {_MOST_SETTINGS:,} combinations. Choose fewer with at=."
        )
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


def as_points(settings: Sequence[Setting]) -> dict[Variable, Floats]:
    return {x: x.coded([setting[x] for setting in settings]) for x in settings[0]}


def rows_at(setting: Setting) -> Mask:
    """The rows of a setting's role and categories."""
    each = (x.rows.data == x.coded([value]) for x, value in setting.items() if x.is_discrete)
    return reduce(np.logical_and, each, np.ones(1, bool))


@dataclass(frozen=True, eq=False)
class Grid:
    """`rows` gives each column's value at some points, and `function` what the parameters make of it.

    Parameters
    ----------
    fits
        The fit, or those that were pooled. Without one, only the factors themselves can be set.
    named
        What the user asked about, in whose units values are given.
    around
        Keeps to the columns that this reads, which are all that its slope needs.
    weights
        For means: how the categories that are not set are averaged over.
    """

    design: Design
    fits: Sequence[Results]
    parts: Sequence[str]
    named: Sequence[Node] = ()
    around: Node | None = None
    weights: str | None = None

    @cached_property
    def _whole(self) -> list[Node]:
        """A named function of several variables, such as a difference, is a variable itself."""
        return [node for node in self.named if len(expressions.variables(node)) > 1]

    def _read_by(self, node: Node) -> set[Node]:
        return set(expressions.variables(node, self._whole))

    @cached_property
    def columns(self) -> list[Column]:
        every = [column for part in self.parts for column in fixed_columns(self.design, part)]
        if self.around is None:
            return every
        own = self._read_by(self.around)
        return [c for c in every if any(own & self._read_by(f) for f in factors_of([c]))]

    @cached_property
    def _bases(self) -> list[Node]:
        factors = factors_of(self.columns)
        if self.weights:
            # The mean of x stands in log(x), as in emmeans.
            factors = [x for factor in factors for x in _opened(factor, self.named)]
        read = set().union(*map(self._read_by, factors))
        named = (node for node in self.named if self._read_by(node) <= read)
        return expressions.independent([*factors, *named], self._whole)

    @cached_property
    def variables(self) -> list[Variable]:
        """All that the columns depend on, the role apart."""
        found = []
        for base in self._bases:
            own = list(
                dict.fromkeys(x for x in self.named if self._read_by(x) & self._read_by(base))
            )
            if len(own) > 1:
                raise FormulaError(f"{listing(own)} are one variable. Name it in one way.")
            self._check_apart(base, bool(own))
            variable = self._variable(base)
            found.append(self._rescaled(variable, own[0]) if own and own != [base] else variable)
        return found

    def variable(self, node: Node) -> Variable | None:
        return (
            self.role if node == ROLE else next((x for x in self.variables if x.node == node), None)
        )

    @cached_property
    def role(self) -> Variable | None:
        """None where the members share the coefficients."""
        if not self.design.roles or PARTS[kind_of(self.parts[0])].of_couple:
            return None
        member = np.concatenate([fit.design.index.member for fit in self.fits] or [np.arange(2)])
        rows = replace(Value.of_numbers(member.astype(float)), levels=self.design.roles)
        return Variable(ROLE, ROLE, rows, True)

    def _variable(self, base: Node) -> Variable:
        pieces = [p for c in self.columns for p in c.pieces if base in expressions.steps(p.factor)]
        is_steady = any(piece.steady for piece in pieces)
        if not self.fits:
            own = next((piece for piece in pieces if piece.factor == base), None)
            if own is None:
                raise FormulaError(f'"{base}" cannot be set here. Name {pieces[0].factor}.')
            return Variable(base, base, of_piece(own), is_steady)
        part = next(
            part
            for part in self.parts
            if any(base in expressions.steps(f) for f in fixed_factors(self.design, [part]))
        )
        each = [in_rows(fit, part, base) for fit in self.fits]
        rows = replace(
            each[0],
            data=np.concatenate([own.data for own in each]),
            counts=np.concatenate([own.counts for own in each]),
        )
        latent = latent_of(self.design, base)
        return Variable(base, base, rows, is_steady, bool(latent and latent.is_lag))

    def _rescaled(self, variable: Variable, node: Node) -> Variable:
        if variable.levels or expressions.degree(node, [variable.base]) != 1:
            raise FormulaError(
                f'"{node}" cannot change alone, since "{variable.base}" enters the model in another '
                f'way too. Name "{variable.base}".'
            )
        shift, at_one = self.computed(node, {variable: np.arange(2.0)})
        rows = Value.of_numbers(shift + (at_one - shift) * variable.rows.data)
        return replace(variable, node=node, rows=rows, shift=shift, stretch=at_one - shift)

    def _check_apart(self, base: Node, is_named: bool) -> None:
        """Refuses factors that would change with a variable, and cannot be computed from it."""
        latent, tied = latent_of(self.design, base), []
        is_moderator = self.around is not None and not self._read_by(base) & self._read_by(
            self.around
        )
        factors = (
            factors_of(self.columns) if is_moderator else fixed_factors(self.design, self.parts)
        )
        for factor in factors if self.fits else ():
            if latent and latent.is_lag and base in list(expressions.steps(factor))[1:]:
                tied.append(factor)
            beside = self._read_by(factor) - self._read_by(base)
            is_linear = all(map(expressions.is_linear_in_columns, (base, factor)))
            if is_named and not is_linear and any(readings(x) & readings(base) for x in beside):
                tied.append(factor)
        if tied:
            raise FormulaError(
                f'{listing(dict.fromkeys(tied))} cannot be held constant while "{base}" changes. '
                "Write both from the same term, as in within(x) + I(within(x)**2), or use predict()."
            )

    def reads(self, column: Column) -> list[Variable]:
        read = set().union(*map(self._read_by, factors_of([column])))
        return [x for x in self.variables if self._read_by(x.base) & read]

    def degree(self, column: Column, among: Sequence[Variable]) -> float:
        bases = [variable.base for variable in among]
        return sum(expressions.degree(factor, bases) for factor in factors_of([column]))

    def interact(self, *among: Variable) -> bool:
        """Whether a column holds them all, as more than a sum."""
        return any(
            set(among) <= set(self.reads(column)) and self.degree(column, among) >= len(among)
            for column in self.columns
        )

    def computed(self, node: Node, points: Points) -> Floats:
        """A number that follows from these variables."""
        return np.mean([value.data for value in self._values(node, points)], axis=0)

    def _values(self, node: Node, points: Points) -> Iterator[Value]:
        """Imputed data sets each have their own means to centre on."""
        known = {variable.base: variable.stated(values) for variable, values in points.items()}
        fits = self.fits[:1] if node in known else self.fits
        for learned in [fit.design.learned for fit in fits] or [{}]:
            try:
                yield expressions.computed(node, known, learned)
            except DataError as error:
                raise NotApplicable(
                    f'"{node}" has no value there. Choose other values with at=.'
                ) from error

    def _averaged_over(self, free: Sequence[Variable]) -> tuple[Points, Floats]:
        """Points of these variables, and the weight of each."""
        discrete = [x for x in free if x.is_discrete]
        if discrete and self.weights == PROPORTIONAL:
            counted = pd.DataFrame(dict(enumerate(x.rows.data for x in discrete))).value_counts()
            cells, counts = counted.index.to_frame().to_numpy(), counted.to_numpy()
        else:
            cells = np.array(list(product(*(x.distinct for x in discrete))))
            counts = np.ones(len(cells), np.intp)
        points = {x: np.full(len(cells), x.mean) for x in free if not x.is_discrete}
        return points | dict(zip(discrete, cells.T, strict=True)), counts / counts.sum()

    def rows(self, points: Points) -> Floats:
        """(points, members, columns): what multiplies each member's coefficients."""
        size = max(map(len, points.values()), default=1)
        found = np.zeros((size, 2, len(self.columns)))
        for j, column in enumerate(self.columns):
            if any(piece.factor == RUN_START for piece in column.pieces):
                continue
            needed = [*self.reads(column), *filter(None, [self.role])]
            others, weights = self._averaged_over([x for x in needed if x not in points])
            at = {x: np.repeat(points[x], len(weights)) for x in needed if x in points}
            at |= {x: np.tile(values, size) for x, values in others.items()}
            values = np.ones(size * len(weights))
            for piece in column.pieces:
                values *= np.mean([piece.read(x) for x in self._values(piece.factor, at)], axis=0)
            member = at[self.role] if self.role else np.zeros(len(values))
            for m in (0, 1):
                found[:, m, j] = (values * (member == m)).reshape(size, -1) @ weights
        return found

    def is_estimable(self, row: Floats) -> bool:
        """False if it would depend on a cell that is empty."""
        return not np.isnan(row).any() and all(
            is_estimable(predictor, dict(zip(self.columns, own, strict=True)), member)
            for predictor in (self.design.predictors[part] for part in self.parts)
            for member, own in enumerate(row)
            if predictor.aliases
        )

    @cached_property
    def _places(self) -> dict[str, tuple[Integers, Mask]]:
        """For each part: which (member, column) feeds which parameter, and which are offsets."""
        found = {}
        for part in self.parts:
            own = self.design.predictors[part]
            places = np.full((2, len(self.columns)), -1)
            for column, coef in zip(own.columns, own.coef, strict=True):
                if column in self.columns:
                    places[:, self.columns.index(column)] = coef
            found[part] = places, np.array([column in own.offsets for column in self.columns])
        return found

    def function(self, row: Floats, part: str | None = None) -> Function:
        """The linear predictor at one of `rows`, or at a sum of them."""
        places, is_offset = self._places[part or self.parts[0]]
        used = (places >= 0) & (row != 0)
        weights = np.append(row[used], row[:, is_offset].sum())
        return lambda values: weighted(self.design, places[used], weights, values)


def _opened(node: Node, named: Sequence[Node]) -> list[Node]:
    """The variables in a node, unless it only rescales one, or is a comparison."""
    core = expressions.unscaled(node)
    if node in named or not expressions.operands(core) or core.is_operator(*COMPARISONS):
        return [node]
    inner = (x for x in expressions.operands(node) if expressions.variables(x))
    return [x for operand in inner for x in _opened(operand, named)]
