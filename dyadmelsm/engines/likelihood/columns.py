"""Fixed and random columns, made orthonormal so that no unit or origin troubles the fit.

A grouping's covariance matrix is a square root that is linear in free numbers. Every real value of
those numbers gives a valid matrix, and a singular one is an ordinary point.
"""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import Reduced, parameter_matrix, reduced_effects, reduced_fixed
from dyadmelsm.design.random_effects import CorrelationFactor, Grouping


@dataclass(frozen=True, eq=False)
class Fixed:
    """`matrix @ working` is the part's predictor, whose coefficients are `basis @ working`."""

    places: Integers
    matrix: Floats
    basis: Floats

    @classmethod
    def of(cls, design: Design, part: str) -> "Fixed":
        n, predictor = design.n_rows, design.predictors.get(part)
        if predictor is None or not predictor.columns:
            return cls(np.empty(0, np.intp), np.empty((n, 0)), np.empty((0, 0)))
        reduced = reduced_fixed(design, part)
        places, matrix = parameter_matrix(design, part)
        basis = orthonormal(reduced) * np.sqrt(predictor.used.sum())
        return cls(places, matrix @ basis, basis)


def rough_mean(design: Design, fixed: Fixed) -> Floats:
    """Working coefficients that put every row's predictor near a typical answer."""
    typical = design.family.typical(design.outcome.answers)["mu"]
    return (typical - design.offset()) @ fixed.matrix / design.n_rows


def orthonormal(reduced: Reduced) -> Floats:
    """An upper triangular matrix that makes the columns orthonormal."""
    root = np.linalg.qr(reduced.matrix, mode="r")
    # Columns of different members are orthogonal; rounding must not link them.
    root[np.abs(root) < 1e-13 * np.linalg.norm(root, axis=0)] = 0
    return np.linalg.inv(root * np.sign(np.diag(root))[:, None])


@dataclass(frozen=True, eq=False)
class Random:
    """Working effects have the covariance `root @ root.T`; reported ones are `basis` times them.

    Entry (i, j) of the root is `weight[i, j] * theta[source[i, j]]`.
    """

    grouping: Grouping
    matrix: Floats  # (rows, effects)
    basis: Floats
    source: Integers
    weight: Floats
    diagonal: Floats  # 1 for each number of theta that is on a triangle's diagonal, else 0

    @classmethod
    def of(cls, design: Design, grouping: Grouping) -> "Random":
        effects, basis = grouping.effects, _basis(design, grouping)
        matrix = np.column_stack([e.column.values * design.rows_of(e.member) for e in effects])
        source, weight = np.zeros(basis.shape, np.intp), np.zeros(basis.shape)
        # Exchangeable members whose effects are independent have two factors with one key.
        numbers: dict[tuple[object, int, int], int] = {}
        first = 0
        for factor in grouping.factors:
            key = _key(grouping, factor)
            for loading in factor.loadings:
                for column in range(loading.position + 1):
                    at = loading.effect, first + column
                    source[at] = numbers.setdefault((key, loading.position, column), len(numbers))
                    weight[at] = loading.sign * (1 if loading.share is None else np.sqrt(0.5))
            first += factor.size
        diagonal = np.array([float(row == column) for _, row, column in numbers])
        return cls(grouping, matrix @ basis, basis, source, weight, diagonal)

    @property
    def levels(self) -> int:
        return len(self.grouping.levels)

    def root(self, theta: Floats) -> Floats:
        return self.weight * theta[self.source]

    def put_values(self, theta: Floats, values: Floats) -> None:
        """Writes the SDs and correlations. An effect that does not vary has no correlations."""
        root, cor = self.basis @ self.root(theta), self.grouping.cor
        sd = np.linalg.norm(root, axis=1)
        values[[effect.sd for effect in self.grouping.effects]] = sd
        unit = root / np.where(sd > 0, sd, np.nan)[:, None]
        values[cor[cor >= 0]] = np.clip(unit @ unit.T, -1, 1)[cor >= 0]

    def working(self, values: Floats) -> Floats:
        """`theta`, from all of the model's parameters."""
        cor = self.grouping.cor
        sd = values[[effect.sd for effect in self.grouping.effects]]
        correlations = np.where(cor >= 0, np.nan_to_num(values[cor]), np.eye(len(sd)))
        mix = np.linalg.inv(self.basis) * sd
        return self.theta_of(mix @ correlations @ mix.T)

    def theta_of(self, covariance: Floats) -> Floats:
        """From the working effects' covariance matrix."""
        # Each row of the triangles that the factors fill, as an orthogonal mix of the effects.
        on_diagonal = self.weight * self.diagonal[self.source]
        root = on_diagonal @ _semidefinite_root(on_diagonal.T @ covariance @ on_diagonal)
        theta, used = np.zeros(len(self.diagonal)), self.weight != 0
        theta[self.source[used]] = root[used] / self.weight[used]
        return theta

    def directions(self) -> list[Floats]:
        """A basis of the changes that the structure allows to the working covariance matrix."""
        places = self.grouping.cor.copy()
        np.fill_diagonal(places, [effect.sd for effect in self.grouping.effects])
        return [1.0 * (places == place) for place in np.unique(places[places >= 0])]


def _key(grouping: Grouping, factor: CorrelationFactor) -> object:
    return tuple((grouping.effects[each.effect].sd, each.side) for each in factor.loadings)


def _basis(design: Design, grouping: Grouping) -> Floats:
    """Mixes only effects whose covariance is free, and both members' alike: the model stays."""
    effects = grouping.effects
    basis = np.zeros((len(effects), len(effects)))
    for key in dict.fromkeys((effect.block, effect.group) for effect in effects):
        inside = [i for i, effect in enumerate(effects) if (effect.block, effect.group) == key]
        reduced = reduced_effects(design, [effects[i] for i in inside])
        at = [reduced.parameters.index(effects[i].sd) for i in inside]
        same = [[effects[i].member == effects[j].member for j in inside] for i in inside]
        own = orthonormal(reduced) * np.sqrt(reduced.rows)
        basis[np.ix_(inside, inside)] = own[np.ix_(at, at)] * same
    return basis


def _semidefinite_root(matrix: Floats) -> Floats:
    root, left = np.zeros_like(matrix), matrix.copy()
    for j in range(len(matrix)):
        if left[j, j] > 1e-13 * matrix[j, j]:
            root[j:, j] = left[j:, j] / np.sqrt(left[j, j])
            left -= np.outer(root[:, j], root[:, j])
    return root
