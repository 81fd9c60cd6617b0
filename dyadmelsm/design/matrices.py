"""The linear algebra of a part's columns: what is redundant, and how to centre the rest."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm._util.threads import one_thread
from dyadmelsm.data.index import Index
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import Column, is_ones, ones

TOLERANCE = 1e-9
_BLOCK_CELLS = 300_000
_TALL = 8192


class _Root(NamedTuple):
    """A few rows with the same cross-products as all of one member's."""

    member: int
    matrix: Floats
    rows: int


@dataclass(frozen=True, eq=False)
class Reduced:
    """A small matrix with the cross-products of a design matrix: one column for each parameter."""

    parameters: list[int]
    columns: list[Column]
    matrix: Floats
    rows: Floats  # how many rows each parameter bears on

    @classmethod
    def of(
        cls, design: Design, columns: tuple[Column, ...], coef: Integers, part: str
    ) -> "Reduced":
        """`coef[j, member]` is column j's parameter in that member's rows, or -1."""
        owner = {int(p): column for column, ps in zip(columns, coef, strict=True) for p in ps}
        owner.pop(-1, None)
        places = {parameter: place for place, parameter in enumerate(owner)}
        pieces, rows = [], np.zeros(len(places))
        for m, root, count in _roots(design, columns, part):
            scatter = np.zeros((len(columns), len(places)))
            for j in np.flatnonzero(coef[:, m] >= 0):
                scatter[j, places[coef[j, m]]] = 1
            pieces.append(root @ scatter)
            rows += count * scatter.sum(axis=0)
        return cls(list(owner), list(owner.values()), np.vstack(pieces), rows)

    def _regress(self, target: int, others: list[int]) -> tuple[Floats, float]:
        """Weights on the other columns, and the length of what they leave."""
        norms = np.linalg.norm(self.matrix[:, others], axis=0)
        weights = np.linalg.lstsq(self.matrix[:, others] / norms, self.matrix[:, target])[0] / norms
        left = self.matrix[:, target] - self.matrix[:, others] @ weights
        return weights, float(np.linalg.norm(left))

    def first_redundant(self) -> tuple[int, list[int]] | None:
        """The first column that earlier ones determine, and which ones."""
        norms = np.linalg.norm(self.matrix, axis=0)
        padded = np.vstack([self.matrix, np.zeros((len(norms), len(norms)))])
        redundant = np.abs(np.diag(np.linalg.qr(padded, mode="r"))) <= TOLERANCE * norms
        if not redundant.any():
            return None
        target = int(redundant.argmax())
        weights, _ = self._regress(target, list(range(target)))
        return target, list(np.flatnonzero(np.abs(weights) * norms[:target] > 1e-6 * norms[target]))

    def centring(self) -> tuple[Floats, Floats]:
        """A with X @ A centred, and the root mean square of each centred column.

        A column is centred by regressing it on the terms that it contains, so shifting a predictor
        changes no centred column, its interactions included.
        """
        basis, spread = np.eye(len(self.columns)), np.zeros(len(self.columns))
        for j, column in enumerate(self.columns):
            lower = [
                i
                for i, other in enumerate(self.columns)
                if other.term.identity < column.term.identity and other.lags == column.lags
            ]
            weights, length = self._regress(j, lower)
            basis[lower, j] = -weights
            spread[j] = length / np.sqrt(self.rows[j])
        # Columns of different members are orthogonal; rounding must not link them.
        size = np.linalg.norm(self.matrix, axis=0)
        basis[np.abs(basis) * size[:, None] < 1e-12 * size] = 0
        return basis, spread


def _roots(design: Design, columns: tuple[Column, ...], part: str) -> list[_Root]:
    """One decomposition of all a part's columns serves the checks, the priors and the engines."""
    if part not in design.kept:
        effects = [e for grouping in design.groupings for e in grouping.effects if e.part == part]
        spreads = [spread.column for effect in effects for spread in effect.spreads]
        every = [*design.columns(part), *([_intercept(design), *spreads] if spreads else [])]
        distinct = {column.pieces: column for column in every}
        used = design.predictors[part].used
        design.kept[part] = list(distinct), decomposed(distinct.values(), design.index, used)
    known, roots = design.kept[part]
    at = [known.index(column.pieces) for column in columns]
    return [root._replace(matrix=root.matrix[:, at]) for root in roots]


def decomposed(columns: Collection[Column], index: Index, used: Mask) -> list[_Root]:
    """R of the QR decomposition of each member's rows."""
    masks = {m: own for m, rows in enumerate(index.member_masks) if (own := used & rows).any()}
    counts = [int(np.count_nonzero(own)) for own in masks.values()]
    blocks = _block_triangles(columns, masks.values())
    return list(map(_Root, masks, (_triangle(np.vstack(own)) for own in blocks), counts))


def _triangle(matrix: Floats) -> Floats:
    return np.linalg.qr(matrix, mode="r")


def _block_triangles(
    columns: Collection[Column], masks: Collection[Mask]
) -> list[tuple[Floats, ...]]:
    """For each mask, R of its rows in each block, so that no whole matrix is made."""
    length, step = len(next(iter(masks))), max(_BLOCK_CELLS // len(columns), _TALL)

    def of_block(start: int) -> list[Floats]:
        block = slice(start, start + step)
        rows = [np.flatnonzero(own[block]) for own in masks]
        matrices = [np.empty((len(columns), len(own))) for own in rows]
        for j, column in enumerate(columns):
            values = column.observed_in(block)
            for own, matrix in zip(rows, matrices, strict=True):
                matrix[j] = 1.0 if is_ones(values) else values[own]
        return [_triangle(matrix.T) for matrix in matrices]

    with one_thread() if length > _TALL else nullcontext():
        return list(zip(*map(of_block, range(0, length, step)), strict=True))


def _intercept(design: Design) -> Column:
    return Column("Intercept", INTERCEPT, ones(design.n_rows), ones(design.n_rows))


def parameter_matrix(design: Design, part: str) -> tuple[Integers, Floats]:
    """A part's parameters, and the column that each multiplies."""
    predictor, rows = design.predictors[part], np.arange(design.n_rows)
    places = list(dict.fromkeys(predictor.coef.ravel().tolist()))
    matrix = np.zeros((len(rows), len(places)))
    for column, coef in zip(predictor.columns, predictor.coef, strict=True):
        at = np.array([places.index(place) for place in coef])
        matrix[rows, at[design.index.member]] = column.observed
    return np.array(places, np.intp), matrix


def reduced_fixed(design: Design, part: str) -> Reduced:
    predictor = design.predictors[part]
    return Reduced.of(design, predictor.columns, predictor.coef, part)


def reduced_effects(design: Design, effects: list[Effect]) -> Reduced:
    """The columns of one part's random effects, each under the parameter of its SD."""
    entries = [(effect.column, effect.member, effect.sd) for effect in effects]
    return _reduced(design, entries, effects[0].part)


def reduced_tau(design: Design, like: Effect) -> Reduced:
    """The `tau` formula of one term's effects, with the SD in the intercept's place."""
    twins = [effect for effect in design.groupings[0].effects if effect.column is like.column]
    intercept = _intercept(design)
    entries = [(intercept, effect.member, effect.sd) for effect in twins]
    entries += [(s.column, effect.member, s.slope) for effect in twins for s in effect.spreads]
    return _reduced(design, entries, like.part)


def _reduced(design: Design, entries: list[tuple[Column, int | None, int]], part: str) -> Reduced:
    columns = tuple(dict.fromkeys(column for column, _, _ in entries))
    coef = np.full((len(columns), 2), -1)
    for column, member, parameter in entries:
        coef[columns.index(column), slice(None) if member is None else member] = parameter
    return Reduced.of(design, columns, coef, part)
