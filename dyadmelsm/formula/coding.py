"""Terms as numeric columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask, renumbered, selection
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import MAX_COLUMNS, group_means, is_steady


def ones(rows: int) -> Floats:
    """A column of ones that takes no memory."""
    return np.broadcast_to(1.0, rows)


def _times(a: Floats, b: Floats) -> Floats:
    """Multiplying by `ones` needs no new array."""
    return b if is_ones(a) else a if is_ones(b) else a * b


def is_ones(values: Floats) -> bool:
    return values.strides == (0,) and bool((values[:1] == 1).all())


@dataclass(frozen=True)
class Unknown:
    """A variable's level for the person or the partner; or, with a `lag` from 0, its deviation."""

    variable: str
    of_partner: bool = False
    lag: int | None = None


@dataclass(frozen=True, eq=False)
class Latent:
    """A factor that is a constant plus a weighted sum of unknowns.

    `observed` stands in for it wherever only its size and pattern matter, as for priors and figures.
    """

    label: str
    weights: tuple[tuple[Unknown, float], ...]
    constant: float = 0.0
    average: tuple[float, ...] = (0.0, 0.0)  # of each role, and last that of all rows
    observed: Floats = field(default_factory=lambda: np.empty(0))
    is_lag: bool = False  # of an outcome, around its moving mean
    in_formula: bool = True  # or else a term of a predictor's own model

    @property
    def steady(self) -> bool:
        return all(unknown.lag is None for unknown, _ in self.weights)


@dataclass(frozen=True, eq=False)
class Piece:
    """One factor's share in a column, with what it takes to code other rows the same way."""

    factor: Node
    label: str
    coding: Mapping[str, float] | int | None = None  # by level, or which of several columns
    steady: bool = False
    fitted: Floats = field(default_factory=lambda: np.zeros(1))  # its values in the model's rows

    @cached_property
    def mean(self) -> float:
        return self.fitted.mean()

    @cached_property
    def sd(self) -> float:
        return self.fitted.std()

    def read(self, value: Value) -> Floats:
        """NaN where the value is missing, or is a level that the model has not seen."""
        if not isinstance(self.coding, Mapping):
            return value.data if self.coding is None else value.data[:, self.coding]
        table = [*(self.coding.get(level, np.nan) for level in value.levels or ()), np.nan]
        return np.take(table, value.codes)


@dataclass(frozen=True, eq=False)
class Column:
    """A predictor as `steady * varying`, times its latent factors.

    `steady` never changes within a person, so an engine can fold it into their coefficients.
    Columns of equal `key` have the same `varying`; an empty key means that it is 1.
    """

    label: str
    term: Term
    steady: Floats
    varying: Floats
    key: frozenset[str] = frozenset()
    latents: tuple[Latent, ...] = ()
    pieces: tuple[Piece, ...] = ()

    @property
    def values(self) -> Floats:
        return self.steady * self.varying

    @property
    def observed(self) -> Floats:
        return self.observed_in(slice(None)).copy()

    @property
    def steady_observed(self) -> Floats:
        """What never changes within a person, with stand-ins for latent levels."""
        return reduce(_times, (x.observed for x in self.latents if x.steady), self.steady)

    @property
    def lags(self) -> tuple[Latent, ...]:
        return tuple(latent for latent in self.latents if latent.is_lag)

    def observed_in(self, rows: slice) -> Floats:
        """Not always a copy."""
        factors = (self.steady, self.varying, *(latent.observed for latent in self.latents))
        return reduce(_times, (factor[rows] for factor in factors))

    def times(self, other: "Column") -> "Column":
        if self.lags and other.lags:
            raise FormulaError(
                f'"{self.term}" multiplies two lags that are centred on a latent mean, which '
                "cannot be fitted. Remove that interaction."
            )
        return Column(
            ":".join(filter(None, [self.label, other.label])),
            self.term,
            _times(self.steady, other.steady),
            _times(self.varying, other.varying),
            self.key | other.key,
            tuple(sorted(self.latents + other.latents, key=lambda latent: latent.label)),
            self.pieces + other.pieces,
        )


@dataclass(frozen=True, eq=False)
class Coder:
    """Codes terms from their factors' values on a model's rows.

    Only the rows in `used` decide levels and steadiness. A gap elsewhere is filled with the mean.
    """

    factors: Mapping[Node, Value | Latent]
    person: Integers
    used: Mask
    _coded: dict[tuple[Node, bool], list[Column]] = field(default_factory=dict)
    _present: dict[Node, Integers] = field(default_factory=dict)

    @cached_property
    def _ones(self) -> Floats:
        return ones(len(self.person))

    def columns(self, terms: Iterable[Term]) -> tuple[Column, ...]:
        spanned: set[frozenset[Node]] = set()
        found: list[Column] = []
        for term in terms:
            pieces = []
            for factor in term.factors:
                # As in R: categories lose their reference level if the rest of the term is there.
                rest = term.identity - {factor}
                how = (factor, rest in spanned and bool(self._levels(factor)))
                if how not in self._coded:
                    self._coded[how] = self._pieces(factor, term, contrasts=how[1])
                pieces.append(self._coded[how])
                if self._levels(factor):
                    spanned.add(rest)
            spanned.add(term.identity)
            if len(found) + np.prod([len(options) for options in pieces]) > MAX_COLUMNS:
                raise _too_many(term)
            found += [self._product(term, combination) for combination in product(*pieces)]
        return tuple(found)

    def reference_level(self, factor: Node) -> str | None:
        """None unless some term coded so far has left a level out."""
        value, left_out = self.factors[factor], (factor, True) in self._coded
        if not left_out or not isinstance(value, Value) or value.contrast[0] != "Treatment":
            return None
        return value.contrast[1] or next(iter(self._levels(factor)))

    def _levels(self, factor: Node) -> dict[str, int]:
        value = self.factors[factor]
        if isinstance(value, Latent) or value.levels is None:
            return {}
        if factor not in self._present:
            self._present[factor] = renumbered(value.codes[selection(self.used)])[0]
        return {value.levels[code]: code for code in self._present[factor]}

    def _pieces(self, factor: Node, term: Term, contrasts: bool) -> list[Column]:
        value = self.factors[factor]
        if isinstance(value, Latent):
            fitted = value.observed[selection(self.used)]
            return [self._column(Piece(factor, str(factor), None, value.steady, fitted), term)]
        pieces = [Piece(factor, str(factor))]
        if value.levels is not None:
            pieces = self._dummies(factor, value, term, contrasts)
        elif value.data.ndim == 2:
            pieces = [Piece(factor, f"{factor}[{i}]", i) for i in range(value.data.shape[1])]
        return [self._column(self._described(piece, value), term) for piece in pieces]

    def _described(self, piece: Piece, value: Value) -> Piece:
        data = piece.read(value)
        steady = is_steady(Value.of_numbers(data), self.person)
        return replace(piece, steady=steady, fitted=data[selection(self.used)])

    def _column(self, piece: Piece, term: Term) -> Column:
        value, one = self.factors[piece.factor], self._ones
        if isinstance(value, Latent):
            return Column(piece.label, term, one, one, latents=(value,), pieces=(piece,))
        data = piece.read(value)
        gaps = np.isnan(data)
        if (gaps & self.used).any():
            unseen = (value.levels or ())[int(value.data[gaps & self.used][0])]
            raise DataError(
                f'The model was fitted without "{unseen}" in {piece.factor}. Recode it.'
            )
        if gaps.any():
            if piece.steady:
                known = group_means(Value.of_numbers(data), self.person)[self.person]
                data = np.where(gaps, known, data)
            data = np.where(np.isnan(data), piece.mean, data)
        if piece.steady:
            return Column(piece.label, term, data, one, pieces=(piece,))
        return Column(piece.label, term, one, data, frozenset([piece.label]), pieces=(piece,))

    def _product(self, term: Term, factors: Iterable[Column]) -> Column:
        label = "" if term.factors else "Intercept"
        first, *others = list(factors) or [Column(label, term, self._ones, self._ones)]
        # A column is known by its identity, so that of a single factor is made anew as well.
        return reduce(Column.times, others, replace(first, term=term))

    def again(self, column: Column, without: Node | None = None) -> Column:
        """A column of another table's model on these rows; or what multiplies one factor of it."""
        pieces = [piece for piece in column.pieces if piece.factor != without]
        return self._product(column.term, [self._column(piece, column.term) for piece in pieces])

    def _dummies(self, factor: Node, value: Value, term: Term, contrasts: bool) -> list[Piece]:
        levels = self._levels(factor)
        kind, special = value.contrast
        if len(levels) > MAX_COLUMNS:
            raise _too_many(term)
        if len(levels) < 2:
            raise DataError(
                f'"{factor}" is constant: it is "{next(iter(levels))}" in every row of the model. '
                "Remove the term."
            )
        if special is not None and special not in levels:
            raise DataError(f'In "{factor}", no complete row has "{special}". Name another level.')
        return [
            Piece(factor, f"{factor}[{label}]", dict(zip(levels, map(float, column), strict=True)))
            for label, column in _codes(list(levels), kind, special, contrasts)
        ]


def _codes(
    levels: list[str], kind: str, special: str | None, contrasts: bool
) -> list[tuple[str, Floats]]:
    """Each column's label and its value at each level, as R's contr.treatment and contr.sum."""
    indicators = dict(zip(levels, np.eye(len(levels)), strict=True))
    if kind == "Treatment":
        if contrasts:
            del indicators[levels[0] if special is None else special]
        return list(indicators.items())
    omitted = indicators.pop(levels[-1] if special is None else special)
    sums = [(level, indicator - omitted) for level, indicator in indicators.items()]
    return sums if contrasts else [("mean", np.ones(len(levels))), *sums]


def _too_many(term: Term) -> FormulaError:
    return FormulaError(
        f'With "{term}" the formula has over {MAX_COLUMNS} columns. If it holds ids, group by it, '
        "as in (1 | id); if it holds numbers, correct the text among them."
    )


# A factor that the model adds by itself: 1 in the rows that start a run of latent lags.
RUN_START = Node("added", "first_of_run", text="first_of_run")
