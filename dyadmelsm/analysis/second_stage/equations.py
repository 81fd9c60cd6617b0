"""The regression that the user wrote, and the larger ones under which the effects are drawn.

A variable tells of every effect that it goes with, named or not. So the later outcome is regressed
on all effects of both members, on both members' covariates, and on what the diary's model expects
of them. Each covariate is regressed on the effects in turn, if the diary's model shrank any of
those without knowing it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.analysis.second_stage.diary_effects import DiaryEffects
from dyadmelsm.analysis.second_stage.later_formula import LaterFormula, Named
from dyadmelsm.analysis.second_stage.persons import Persons, by_member
from dyadmelsm.analysis.second_stage.regressors import Factor, Layout, Product, Regressors
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.coding import Coder, Column, Piece
from dyadmelsm.formula.scope import Value
from dyadmelsm.probability.parameters import with_partner

# Prior SDs of slopes, in SDs of the predictor and of the outcome (or of a probit's residual).
_WIDE, _WIDE_PROBIT = 2.5, 1.0
_OF_ONE_UNNAMED, _OF_ALL_UNNAMED = 0.5, 1.5
_COLLINEAR = 1e-7
_LEAST_COUPLES = 5


@dataclass(frozen=True, eq=False)
class Equation:
    y: Floats  # (rows, couples), standardised or 0/1, with NaN for missing
    regressors: Regressors
    prior_precision: Floats  # of each coefficient
    exchangeable: bool
    is_binary: bool = False


@dataclass(frozen=True, eq=False)
class Written:
    """The user's regression."""

    formula: LaterFormula
    persons: Persons
    diary: DiaryEffects
    layout: Layout

    @cached_property
    def coder(self) -> Coder:
        effects = {node: self._stand_in(named) for node, named in self.formula.effects.items()}
        used = self.persons.used.T.ravel()
        return Coder(self.persons.covariates | effects, np.arange(len(used)), used)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.coder.columns(self.formula.terms)

    @cached_property
    def products(self) -> list[Product]:
        return [
            Product(
                np.nan_to_num(self.known(column), nan=np.nanmean(self.known(column))),
                [self.factor(named) for named in self.effects_in(column)],
                column.term.shared,
            )
            for column in self.columns
        ]

    @cached_property
    def regressors(self) -> Regressors:
        return Regressors.of(self.products, self.layout)

    @property
    def names(self) -> list[str]:
        return [with_partner(self.columns[j].label, role) for j, role in self.regressors.labels]

    @property
    def seen(self) -> Mask:
        return self.persons.used[: self.layout.rows]

    def effects_in(self, column: Column) -> list[Named]:
        effects = self.formula.effects
        return [effects[piece.factor] for piece in column.pieces if piece.factor in effects]

    def covariates_in(self, column: Column) -> list[Piece]:
        return [piece for piece in column.pieces if piece.factor not in self.formula.effects]

    def read(self, piece: Piece) -> Floats:
        return by_member(piece.read(self.persons.covariates[piece.factor]))

    def known(self, column: Column) -> Floats:
        """The product of a column's covariates, with NaN for missing."""
        return prod(map(self.read, self.covariates_in(column)), start=np.ones(self.persons.y.shape))

    def factor(self, named: Named) -> Factor:
        slots = self.diary.slots_of(named)
        average = self.diary.mean[slots][self.persons.used].mean()
        return Factor(slots, np.full((1, 1), average if named.centred else 0.0))

    def matrix(self, effects: Floats) -> Floats:
        """(draws, complete rows, coefficients)."""
        return np.moveaxis(self.regressors.at(effects), 2, 3)[:, self.seen]

    def _stand_in(self, named: Named) -> Value:
        """With the true effects' mean and SD, which their estimates understate."""
        drawn, used = self.factor(named).at(self.diary.draws), self.persons.used
        average, spread = drawn[:, used].mean(), np.sqrt(drawn[:, used].var(axis=1).mean())
        standard = (drawn[0] - drawn[0][used].mean()) / drawn[0][used].std()
        return Value.of_numbers((average + spread * standard).T.ravel())

    def check(self) -> None:
        for term in self.formula.terms:
            if term.shared and self.layout.members == 1:
                raise FormulaError(
                    "shared(...) is about partners, and these data name none. Remove it."
                )
            named = [self.formula.effects.get(factor) for factor in term.factors]
            if self.layout.of_couple and named and all(x and x.of_partner for x in named):
                raise FormulaError(
                    f'"{self.formula.outcome}" belongs to the couple, so each term stands for '
                    f'both members already. Remove partner() from "{term}".'
                )
        x = self.matrix(self.diary.draws[:1])[0]
        if len(x) < x.shape[1] + 2 or len(self.persons.couples) < _LEAST_COUPLES:
            raise DataError(
                f"{len(x)} complete rows are too few for {x.shape[1]} coefficients and their "
                "errors. Remove terms, or add data."
            )
        for j, name in enumerate(self.names):
            if _is_spanned(x[:, j], x[:, :j]):
                raise DataError(
                    f'"{name}" is constant, or collinear with the terms before it: the data '
                    "cannot tell their effects apart. Remove one of these terms."
                )


def equations(written: Written) -> list[Equation]:
    """Those of the covariates, and last that of the later outcome."""
    diary, layout, persons = written.diary, written.layout, written.persons
    covariates = {
        ":".join(piece.label for piece in pieces): written.known(column)
        for column in written.columns
        if (pieces := written.covariates_in(column))
    }
    # A latent level's stand-in has errors that the diary's model has allowed for already.
    given = [each.values for each in diary.expected if each.is_latent]
    found = []
    for values in [*(x.values for x in diary.expected if not x.is_latent), *covariates.values()]:
        if not _follows(values, given, layout):
            if not _is_known_to_diary(written, values):
                found.append(_of_covariate(written, values, given))
            given.append(values)
    terms = _Terms(written, layout)
    terms.add_written(_WIDE if persons.event is None else _WIDE_PROBIT)
    terms.add_effects({})
    terms.add_known(given, None)
    return [*found, terms.equation(persons.y, persons.event is not None)]


def _is_known_to_diary(written: Written, values: Floats) -> bool:
    """Whether both members' values predict every effect there, and so can tell nothing new."""
    known = {x.key: x.predictors for x in written.diary.expected if not x.is_latent}
    return all(
        _follows(own, known.get(key, []), written.layout, partners=False)
        for key in written.diary.slots
        for own in (values, values[::-1])[: written.layout.members]
    )


def _of_covariate(written: Written, values: Floats, given: list[Floats]) -> Equation:
    layout, (first, second) = written.layout, values
    both = ~np.isnan(first + second)
    of_couple = bool(layout.members == 2 and both.any() and (first == second)[both].all())
    terms = _Terms(written, replace(layout, of_couple=of_couple))
    terms.add_effects({x.key: x.values for x in written.diary.expected if not x.is_latent})
    terms.add_known(given, _WIDE)
    return terms.equation(np.fmax(values, values[::-1]) if of_couple else values)


class _Terms:
    """The centred terms of an equation. One without a width shares that of the unnamed ones."""

    def __init__(self, written: Written, layout: Layout) -> None:
        self.written, self.layout = written, layout
        self.ones = np.ones(written.persons.y.shape)
        self.terms: dict[object, tuple[Product, float | None]] = {
            "Intercept": (Product(self.ones), np.inf)
        }

    def add_written(self, width: float) -> None:
        """With the terms that each holds, so that centring changes nothing."""
        for column in self.written.columns:
            label = tuple(piece.label for piece in self.written.covariates_in(column))
            known: dict[tuple[str, ...], Floats] = {(): self.ones}
            if label:
                known[label] = self.layout.centred(self.written.known(column))
            for effects in _subsets(self.written.effects_in(column)):
                for name, values in known.items():
                    if name or effects:
                        self._add(name, values, [self._factor(x, 0.0) for x in effects], width)

    def add_effects(self, expected: dict[tuple[str, str], Floats]) -> None:
        named = {self._key(self._factor(x, 0.0)) for x in self.written.formula.effects.values()}
        for key in self.written.diary.slots:
            shift = self.layout.centred(expected[key]) if key in expected else 0 * self.ones
            for of_partner in (False, True)[: self.layout.rows]:
                factor = self._factor(Named(key, of_partner), shift[:: -1 if of_partner else 1])
                self._add((), self.ones, [factor], _WIDE if self._key(factor) in named else None)

    def add_known(self, given: list[Floats], width: float | None) -> None:
        for j, values in enumerate(map(self.layout.centred, given)):
            for side, own in enumerate((values, values[::-1])[: self.layout.rows]):
                there = [p.known for p, _ in self.terms.values() if not p.factors]
                if not _follows(own, there, self.layout, partners=False):
                    self._add((j, side), own, [], width)

    def equation(self, y: Floats, is_binary: bool = False) -> Equation:
        products, widths = zip(*self.terms.values(), strict=True)
        unnamed = min(_OF_ONE_UNNAMED, _OF_ALL_UNNAMED / np.sqrt(widths.count(None) or 1))
        regressors, y = Regressors.of(products, self.layout), y[: self.layout.rows]
        x = regressors.at(self.written.diary.draws[::10])
        squares, cells = (x**2).sum(axis=(0, 1, 3)), (x != 0).sum(axis=(0, 1, 3))
        mean_square = np.where(cells > 0, squares / np.maximum(cells, 1), 1)
        width = np.array([widths[j] or unnamed for j, _ in regressors.labels])
        if not is_binary:
            y = (y - np.nanmean(y)) / np.nanstd(y)
        return Equation(y, regressors, mean_square / width**2, not self.layout.roles, is_binary)

    def _factor(self, named: Named, shift: Floats | float) -> Factor:
        slots = self.written.diary.slots_of(named)
        return Factor(slots, shift + self.layout.centre(self.written.diary.mean[slots]))

    def _key(self, factor: Factor) -> tuple[int, ...]:
        return tuple(factor.slots[: self.layout.members])

    def _add(self, name: object, known: Floats, factors: list[Factor], width: float | None) -> None:
        key = name, tuple(sorted(map(self._key, factors)))
        self.terms.setdefault(key, (Product(known, factors), width))


def _subsets[T](items: list[T]) -> Iterator[tuple[T, ...]]:
    return (each for size in range(len(items) + 1) for each in combinations(items, size))


def _follows(values: Floats, others: list[Floats], layout: Layout, partners: bool = True) -> bool:
    """Whether each member's values are a linear function of the others, or of the partner's."""
    both = [*others, *(each[::-1] for each in others if partners and layout.members == 2)]
    x = np.stack([np.ones(values.shape), *both, values], axis=-1)[: layout.members]
    groups = x if layout.roles else [np.concatenate(x)]
    complete = (np.nan_to_num(rows[~np.isnan(rows[:, -1])]) for rows in groups)
    return all(_is_spanned(rows[:, -1], rows[:, :-1]) for rows in complete)


def _is_spanned(column: Floats, others: Floats) -> bool:
    norms = np.linalg.norm(others, axis=0)
    others = others[:, norms > 0] / norms[norms > 0]
    left = column - others @ np.linalg.lstsq(others, column)[0]
    return bool(np.linalg.norm(left) <= _COLLINEAR * np.linalg.norm(column))
