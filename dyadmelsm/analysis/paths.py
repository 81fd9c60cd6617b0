"""The paths between the variables of several outcomes, and the average of their product.

A person's slope is a sum of coefficients and random effects, each times its moderators. The average
of a product of slopes therefore holds the covariances of their random effects and of their moderators.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import Function, column_at
from dyadmelsm.analysis.standardising import share
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.calendar_terms import person_means
from dyadmelsm.design.design import Design
from dyadmelsm.design.outcome_factors import unknowns_of
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.coding import Column, Piece, Unknown
from dyadmelsm.formula.linear import LinearForm, Reading
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import arguments, evaluate, is_by_day, is_steady, linear_form

type Setting = Mapping[Node, Any]  # values of moderators


@dataclass(frozen=True)
class Variable:
    """A predictor, or the `outcome` with this number."""

    name: str
    node: Node  # without centring and scaling
    unit: float = 1.0  # of `name`, for one of `node`
    outcome: int | None = None
    steady: bool = False
    of_couple: bool = False
    change: tuple[str, str] | None = None  # of categories: to which level, and from which


@dataclass(frozen=True)
class Step:
    """From the level of `cause`, or its deviation `lag` occasions ago, to an outcome's mean."""

    cause: Variable
    effect: Variable
    of_partner: bool
    lag: int | None


@dataclass(frozen=True, eq=False)
class _Summand:
    """A coefficient's place or a random effect's number, times `mean`; or times `by_row`."""

    number: int
    is_random: bool
    mean: float
    by_row: Floats | None  # in the rows of the data, if moderators make it vary
    stretches: tuple[tuple[int, Floats], ...] = ()  # each tau slope, and its centred predictor


@dataclass(frozen=True, eq=False)
class Paths:
    """`each` has the outcomes' own designs, with estimates of their latent factors."""

    system: Design
    each: Sequence[Design]
    data: DyadData

    def variable(self, name: str) -> Variable:
        node = parse(f"`{name}`" if name in self.data.frame and not name.isidentifier() else name)
        # A latent outcome has no column, and only its name is needed.
        latent = {own.outcome.name: 0.0 for own in self.each if len(own.outcome.items) > 1}
        scope = Scope.of(self.data, self.system.learned)
        scope = replace(scope, frame=scope.frame.assign(**latent))
        value = evaluate(scope, node)
        (reading, unit), *others = _form(node, scope.learned).weights.items() or [(None, 0.0)]
        if others or reading is None or reading != Reading(reading.variable):
            raise FormulaError(
                f'Name the variable itself in place of "{name}". The table has its paths within '
                "and between persons, at each lag, and for both partners."
            )
        for k, own in enumerate(self.each):
            outcome = _form(parse(own.outcome.name), scope.learned).weights
            if list(outcome) == [reading]:
                return Variable(own.outcome.name, reading.variable, outcome[reading], k)
        steady = value.data.ndim == 1 and is_steady(value, self.data.index.grid.person)
        return Variable(name, reading.variable, unit, None, steady, value.partners_agree)

    def readers(self, cause: Variable, effect: Variable) -> list[tuple[Column, Piece]]:
        """The columns of an outcome's mean that read a variable, each with the piece that does."""
        own = self._own(effect)
        return [
            (column, piece)
            for column in own.columns("mu")
            for piece in column.pieces
            if _weights(own, column, piece, cause)
        ]

    def reads(self, cause: Variable, effect: Variable) -> bool:
        """Whether the variable stands anywhere in the outcome's mean, in whatever form."""
        pieces = (piece for column in self._own(effect).columns("mu") for piece in column.pieces)
        return any(_mentions(piece.factor, cause) for piece in pieces)

    def columns(self, step: Step) -> list[Column]:
        """Those that make its slope."""
        readers = self.readers(step.cause, step.effect)
        return [column for column, piece in readers if self._weight(step, column, piece)]

    def steps(self, cause: Variable, effect: Variable) -> list[Step]:
        own = self._own(effect)
        read = {u for c, p in self.readers(cause, effect) for u in _weights(own, c, p, cause)}
        ordered = sorted(read, key=lambda u: (u.lag is None, u.lag, u.of_partner))
        return [Step(cause, effect, u.of_partner, u.lag) for u in ordered]

    def moves_deviation(self, step: Step) -> bool:
        """Whether a step from a level goes through a term that varies, as a plain `x` does."""
        readers = self.readers(step.cause, step.effect)
        return any(self._weight(step, c, piece) and not piece.steady for c, piece in readers)

    def has_one_slope(self, cause: Variable, effect: Variable) -> bool:
        """Whether a lasting deviation does what as much of the level does."""
        own = self._own(effect)
        return all(
            np.isclose(sum(w if u.lag is None else -w for u, w in weights.items()), 0)
            for c, p in self.readers(cause, effect)
            for weights in [_weights(own, c, p, cause)]
        )

    def moderators(self, step: Step) -> list[Piece]:
        """Of the slope, and of the SD of its random effects."""
        used = [
            (c, p) for c, p in self.readers(step.cause, step.effect) if self._weight(step, c, p)
        ]
        effects = self._own(step.effect).groupings[0].effects
        spreads = [s for e in effects if any(e.column is c for c, _ in used) for s in e.spreads]
        beside = [other for column, piece in used for other in column.pieces if other is not piece]
        return [*beside, *(piece for spread in spreads for piece in spread.column.pieces)]

    def average_product(self, chain: Sequence[Step], member: int, setting: Setting) -> Function:
        """Of the slopes along a chain that ends in this member, over persons and occasions."""
        index, grouping = self.data.index, self.system.groupings[0]
        ends = index.member == member if self.system.roles else np.ones(len(index), bool)
        each, of_partner, lag = [], False, 0
        for step in reversed(chain):
            summands = list(self._summands(step, member ^ of_partner, setting))
            if any(s.by_row is not None or s.stretches for s in summands):
                rows = index.earlier_row(lag, of_partner)[ends]
                summands = [_in_rows(summand, rows) for summand in summands]
            each.append(summands)
            of_partner, lag = of_partner ^ step.of_partner, lag + (step.lag or 0)
        terms = []
        for chosen in product(*each):
            fixed = [s.number for s in chosen if not s.is_random]
            random = [s.number for s in chosen if s.is_random]
            for pairs in _pairings(random):
                cors = [int(grouping.cor[pair]) for pair in pairs]
                if min(cors, default=0) >= 0:
                    sds = [grouping.effects[e].sd for e in random]
                    terms.append(([*fixed, *sds, *cors], _average_weight(chosen)))
        return lambda values: sum(
            (values[:, places].prod(axis=1) * weight(values) for places, weight in terms),
            np.zeros(len(values)),
        )

    def _own(self, outcome: Variable) -> Design:
        assert outcome.outcome is not None
        return self.each[outcome.outcome]

    def _weight(self, step: Step, column: Column, piece: Piece) -> float:
        weights = _weights(self._own(step.effect), column, piece, step.cause)
        return weights.get(Unknown(step.cause.name, step.of_partner, step.lag), 0.0)

    def _summands(self, step: Step, member: int, setting: Setting) -> Iterator[_Summand]:
        own, system, k = self._own(step.effect), self.system, step.effect.outcome
        assert k is not None
        qualified = dict(zip(system.equations[k].names, system.equations[k].qualified, strict=True))
        places = [system.names.index(qualified[name]) for name in own.names]
        mean, effects = own.predictors["mu"], system.groupings[0].effects

        def summands(column: Column, number: int, is_random: bool) -> Iterator[_Summand]:
            for piece in column.pieces:
                if weight := self._weight(step, column, piece):
                    rest = [other for other in column.pieces if other is not piece]
                    free = [other for other in rest if other.factor not in setting]
                    weight *= _at(column, rest, setting)
                    average = share(column, [piece], [piece, *free])
                    by_row = weight * self._by_row(step, column, free) if free else None
                    yield _Summand(number, is_random, weight * average, by_row)

        for column, coef in zip(mean.columns, mean.coef[:, member], strict=True):
            yield from summands(column, places[coef], False)
        for effect in own.groupings[0].effects:
            if effect.part != "mu" or effect.member not in (None, member):
                continue
            key = (places[effect.sd], effect.member)
            number = [(other.sd, other.member) for other in effects].index(key)
            stretches = tuple(
                (places[s.slope], self._spread(step, s.column, setting) - s.centre)
                for s in effect.spreads
            )
            for summand in summands(effect.column, number, True):
                yield replace(summand, stretches=stretches)

    def _spread(self, step: Step, column: Column, setting: Setting) -> Floats:
        free = [piece for piece in column.pieces if piece.factor not in setting]
        return _at(column, column.pieces, setting) * self._by_row(step, column, free)

    def _by_row(self, step: Step, column: Column, pieces: Sequence[Piece]) -> Floats:
        """Their product in the rows of the data, or NaN. Between persons, each person's mean."""
        latent, index = {x.label: x.observed for x in column.latents}, self.data.index
        values = np.full(len(index), np.nan)
        values[self._own(step.effect).rows] = prod(latent.get(p.label, p.fitted) for p in pieces)
        return person_means(values, index)[index.person] if step.lag is None else values


def _form(node: Node, learned: Mapping[object, object]) -> LinearForm:
    """With C(x) as x."""
    form = linear_form(node, learned)
    reading = next(iter(form.weights), None)
    if reading is None or not reading.variable.is_call("C"):
        return form
    inner = _form(arguments(reading.variable)["x"], learned).lagged(reading.lag)
    return inner.of_partner() if reading.of_partner else inner


def _mentions(node: Node, variable: Variable) -> bool:
    names = [{piece.value for piece in x.walk() if piece.is_name} for x in (node, variable.node)]
    return bool(names[0] & names[1])


def _weights(own: Design, column: Column, piece: Piece, cause: Variable) -> dict[Unknown, float]:
    """How much of each of a variable's levels and deviations one piece holds."""
    if not _mentions(piece.factor, cause):
        return {}
    latent = next((x for x in column.latents if x.label == piece.label), None)
    if latent and cause.outcome is not None:
        return dict(latent.weights)
    form = _form(piece.factor, own.learned)
    readings = {r: w for r, w in form.weights.items() if r.variable == cause.node}
    others = [r for r in form.weights if r not in readings and _mentions(r.variable, cause)]
    if is_by_day(cause.node):
        others = [r for r in others if not (r.level or is_by_day(r.variable))]
    elif any(is_by_day(r.variable) for r in others):
        raise FormulaError(
            f'"{cause.name}" is split by day. Name the part "within({cause.name}, day)".'
        )
    if others:
        raise FormulaError(
            f'In the formula of {own.outcome.name}, "{piece.factor}" is not linear in "{cause.name}", '
            "which therefore has no one slope. Write the same function of it everywhere and name "
            "that, and write products with a colon."
        )
    size = 1 / cause.unit
    if cause.change:
        if not isinstance(piece.coding, Mapping) or not set(cause.change) <= set(piece.coding):
            raise FormulaError(
                f'"{cause.name}" does not have the same categories in every formula. Write it as '
                f"C({cause.name}) in all, and leave out a category that one outcome lacks."
            )
        size = piece.coding[cause.change[0]] - piece.coding[cause.change[1]]
    weights = unknowns_of(LinearForm(readings) * size, cause.name, cause.steady, cause.of_couple)
    # A part by day lies around the person's level, and has none of its own.
    return {u: w for u, w in weights.items() if u.lag is not None or not is_by_day(cause.node)}


def _at(column: Column, pieces: Sequence[Piece], setting: Setting) -> float:
    """The product of those pieces that are set."""
    given = tuple(piece for piece in pieces if piece.factor in setting)
    return column_at(replace(column, pieces=given), "", setting)


def _in_rows(summand: _Summand, rows: np.ndarray) -> _Summand:
    def taken(values: Floats) -> Floats:
        return np.append(values, np.nan)[rows]

    return replace(
        summand,
        by_row=None if summand.by_row is None else taken(summand.by_row),
        stretches=tuple((slope, taken(values)) for slope, values in summand.stretches),
    )


def _pairings(effects: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
    """The mean of a product of centred normals sums over these (Isserlis's theorem)."""
    if not effects:
        yield []
    for n in range(1, len(effects)):
        for rest in _pairings([*effects[1:n], *effects[n + 1 :]]):
            yield [(effects[0], effects[n]), *rest]


def _average_weight(summands: Sequence[_Summand]) -> Function:
    """Of the summands' product. Rows give the moderators' spread, and `mean` their centre."""
    varying = [(s.by_row, s.mean) for s in summands if s.by_row is not None]
    stretches = [stretch for summand in summands for stretch in summand.stretches]
    arrays = [*(x for x, _ in varying), *(x for _, x in stretches)]
    known = np.isfinite(arrays).all(axis=0)
    if not arrays or not known.any():
        constant = prod(summand.mean for summand in summands)
        return lambda values: np.full(1, constant)
    weights = np.full(known.sum(), prod(s.mean for s in summands if s.by_row is None) / known.sum())
    for x, mean in varying:
        weights = weights * (x[known] - x[known].mean() + mean)
    if not stretches:
        total = weights.sum(keepdims=True)
        return lambda values: total
    kinds, kind = np.unique([x[known] for _, x in stretches], axis=1, return_inverse=True)
    slopes, totals = [slope for slope, _ in stretches], np.bincount(kind.ravel(), weights)
    return lambda values: np.exp(values[:, slopes] @ kinds) @ totals
