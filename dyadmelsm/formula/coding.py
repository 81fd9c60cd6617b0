"""Terms as numeric columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from dyadmelsm.data.columns import Floats, Integers, Mask
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import group_means, is_steady

MAX_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Latent:
    """A factor worth `weight * (reference - m)`, where m is the model's own mean of a person.

    `observed` is the same factor with the person's observed mean for m; it sets scales only.
    """

    label: str
    of_partner: bool
    lag: int
    weight: Floats
    reference: Floats
    observed: Floats


@dataclass(frozen=True, eq=False)
class Column:
    """A predictor as `steady * varying`, times its latent factor if it has one.

    `steady` never changes within a person, so an engine can fold it into that person's coefficients.
    Columns of equal `key` have the same `varying`; an empty key means that it is 1.
    """

    label: str
    term: Term
    steady: Floats
    varying: Floats
    key: frozenset[str] = frozenset()
    latent: Latent | None = None

    @property
    def values(self) -> Floats:
        return self.steady * self.varying

    @property
    def observed(self) -> Floats:
        return self.values if self.latent is None else self.values * self.latent.observed

    def times(self, other: "Column") -> "Column":
        if self.latent and other.latent:
            raise FormulaError(
                f'"{self.term}" multiplies two terms that are centred on a latent mean. Use the '
                "observed version of one, such as within(lag(y))."
            )
        return Column(
            ":".join(filter(None, [self.label, other.label])),
            self.term,
            self.steady * other.steady,
            self.varying * other.varying,
            self.key | other.key,
            self.latent or other.latent,
        )


@dataclass(frozen=True, eq=False)
class Coder:
    """Codes terms from their factors' values on a model's rows.

    Only the rows in `used` decide levels and steadiness. A gap elsewhere is filled with the mean.
    """

    factors: Mapping[Node, Value | Latent]
    person: Integers
    used: Mask

    def columns(self, terms: Iterable[Term]) -> tuple[Column, ...]:
        ones = np.ones(len(self.person))
        spanned: set[frozenset[Node]] = set()
        found: list[Column] = []
        for term in terms:
            pieces = []
            for factor in term.factors:
                # As in R: categories lose their reference level where the rest of the term is there.
                rest = term.identity - {factor}
                pieces.append(self._pieces(factor, term, contrasts=rest in spanned))
                if self._levels(factor):
                    spanned.add(rest)
            spanned.add(term.identity)
            if len(found) + np.prod([len(options) for options in pieces]) > MAX_COLUMNS:
                raise _too_many(term)
            for combination in product(*pieces):
                column = Column("" if combination else "Intercept", term, ones, ones)
                for piece in combination:
                    column = column.times(piece)
                found.append(column)
        return tuple(found)

    def reference_level(self, factor: Node) -> str | None:
        value, levels = self.factors[factor], self._levels(factor)
        if not levels or not isinstance(value, Value) or value.contrast[0] != "Treatment":
            return None
        return value.contrast[1] or next(iter(levels))

    def _levels(self, factor: Node) -> dict[str, int]:
        value = self.factors[factor]
        if isinstance(value, Latent) or value.levels is None:
            return {}
        return {value.levels[code]: code for code in np.unique(value.data[self.used]).astype(int)}

    def _pieces(self, factor: Node, term: Term, contrasts: bool) -> list[Column]:
        value, ones = self.factors[factor], np.ones(len(self.person))
        if isinstance(value, Latent):
            return [Column(str(factor), term, ones, ones, latent=value)]
        if value.levels is not None:
            named = self._dummies(factor, value, term, contrasts)
        elif value.data.ndim == 2:
            named = {f"{factor}[{i}]": data for i, data in enumerate(value.data.T)}
        else:
            named = {str(factor): value.data}
        return [self._piece(label, data, term) for label, data in named.items()]

    def _piece(self, label: str, data: Floats, term: Term) -> Column:
        ones, value = np.ones(len(data)), Value(data, self.used)
        steady = is_steady(value, self.person)
        if steady:
            data = np.where(np.isnan(data), group_means(value, self.person)[self.person], data)
            steady = is_steady(Value.of_numbers(data), self.person)
        data = np.where(np.isnan(data), data[self.used].mean(), data)
        if steady:
            return Column(label, term, data, ones)
        return Column(label, term, ones, data, frozenset([label]))

    def _dummies(
        self, factor: Node, value: Value, term: Term, contrasts: bool
    ) -> dict[str, Floats]:
        from formulae import categorical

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
        encoding = getattr(categorical, kind)(special)
        code = encoding.code_without_intercept if contrasts else encoding.code_with_intercept
        coded = code(list(levels))
        table = np.full((len(value.levels or ()) + 1, coded.matrix.shape[1]), np.nan)
        table[list(levels.values())] = coded.matrix
        rows = table[np.nan_to_num(value.data, nan=-1).astype(int)]
        return {f"{factor}[{label}]": rows[:, i] for i, label in enumerate(coded.labels)}


def _too_many(term: Term) -> FormulaError:
    return FormulaError(
        f'With "{term}" the formula has over {MAX_COLUMNS} columns. If it holds ids, put it in a '
        "bracket, as in (1 | id); if it holds numbers, correct the text among them."
    )


def indicator(label: str, rows: Mask) -> Column:
    """A column that the model adds by itself."""
    term = Term.of(Node("added", label, text=label))
    return Column(label, term, np.ones(len(rows)), rows.astype(float), frozenset([label]))
