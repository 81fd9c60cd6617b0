"""The linear algebra of a part's columns: what is redundant, and how to centre the rest."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm.data.columns import Floats, Integers, Mask
from dyadmelsm.design.design import Design, Effect
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import Column

_TOLERANCE = 1e-9
_BLOCK = 8192


@dataclass(frozen=True, eq=False)
class Reduced:
    """A small matrix with the cross-products of a design matrix: one column for each parameter."""

    parameters: list[int]
    columns: list[Column]
    matrix: Floats
    rows: Floats  # how many rows each parameter bears on

    @classmethod
    def of(
        cls, columns: tuple[Column, ...], coef: Integers, member: Integers, used: Mask
    ) -> "Reduced":
        """`coef[j, member]` is column j's parameter in that member's rows, or -1."""
        owner = {int(p): column for column, ps in zip(columns, coef, strict=True) for p in ps}
        owner.pop(-1, None)
        places = {parameter: place for place, parameter in enumerate(owner)}
        pieces, rows = [], np.zeros(len(places))
        for m in (0, 1):
            own = used & (member == m)
            if not own.any():
                continue
            scatter = np.zeros((len(columns), len(places)))
            for j in np.flatnonzero(coef[:, m] >= 0):
                scatter[j, places[coef[j, m]]] = 1
            pieces.append(_triangle(columns, own) @ scatter)
            rows += np.count_nonzero(own) * scatter.sum(axis=0)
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
        redundant = np.abs(np.diag(np.linalg.qr(padded, mode="r"))) <= _TOLERANCE * norms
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
                if other.term.identity < column.term.identity and other.latent is column.latent
            ]
            weights, length = self._regress(j, lower)
            basis[lower, j] = -weights
            spread[j] = length / np.sqrt(self.rows[j])
        # Columns of different members are orthogonal; rounding must not link them.
        size = np.linalg.norm(self.matrix, axis=0)
        basis[np.abs(basis) * size[:, None] < 1e-12 * size] = 0
        return basis, spread


def _triangle(columns: tuple[Column, ...], rows: Mask) -> Floats:
    """R of the QR decomposition, from blocks of rows that are small enough to stay in the cache."""
    triangles = []
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        values = np.array([column.observed_in(block) for column in columns])
        triangles.append(np.linalg.qr(values.compress(rows[block], axis=1).T, mode="r"))
    return np.linalg.qr(np.vstack(triangles), mode="r")


def reduced_fixed(design: Design, part: str) -> Reduced:
    predictor = design.predictors[part]
    return Reduced.of(predictor.columns, predictor.coef, design.index.member, predictor.used)


def reduced_effects(design: Design, effects: list[Effect]) -> Reduced:
    """The columns of one part's random effects, each under the parameter of its SD."""
    entries = [(effect.column, effect.member, effect.sd) for effect in effects]
    return _reduced(design, entries, design.predictors[effects[0].part].used)


def reduced_tau(design: Design, like: Effect) -> Reduced:
    """The `tau` formula of one term's effects, with the SD in the intercept's place."""
    twins = [effect for effect in design.groupings[0].effects if effect.column is like.column]
    ones = np.ones(len(design.y))
    intercept = Column("Intercept", INTERCEPT, ones, ones)
    entries = [(intercept, effect.member, effect.sd) for effect in twins]
    entries += [(s.column, effect.member, s.slope) for effect in twins for s in effect.spreads]
    return _reduced(design, entries, design.rows_of(None))


def _reduced(design: Design, entries: list[tuple[Column, int | None, int]], used: Mask) -> Reduced:
    columns = tuple(dict.fromkeys(column for column, _, _ in entries))
    coef = np.full((len(columns), 2), -1)
    for column, member, parameter in entries:
        coef[columns.index(column), slice(None) if member is None else member] = parameter
    return Reduced.of(columns, coef, design.index.member, used)
