"""Errors and tests of the residuals' parameters that hold where persons differ in their SD.

They rest on how much couples differ in what they add to the deviance, and not on the normal model.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from dyadmelsm._util.arrays import Floats, Integers, nests
from dyadmelsm._util.threads import one_thread
from dyadmelsm.engines.likelihood import sparse as kernels
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.marginal import Factored, Marginal
from dyadmelsm.engines.likelihood.optimum import slopes

_LEAST_COUPLES = 5
_MOST_LEVERAGE = 0.999


def can_be_robust(marginal: Marginal) -> bool:
    """Whether there is more than one residual SD to test, and persons have an SD of their own."""
    design = marginal.design
    repeated = design.n_rows > design.index.n_persons
    grouped = design.dyadic or bool(design.groupings[0].effects)
    enough = len(design.index.dyads) >= _LEAST_COUPLES
    return repeated and grouped and enough and not marginal.residual.plain


class ByCouple:
    """Effects of groupings that cross the couples are taken as known."""

    def __init__(self, marginal: Marginal) -> None:
        self.marginal, index = marginal, marginal.design.index
        self.couples, self.of_cell = len(index.dyads), marginal.residual.couple_of_cell
        # One spare couple takes the columns that belong to none.
        owners = [self.of_cell[marginal.n :]]
        for random in marginal.randoms:
            level, owner = random.grouping.level, np.full(random.levels, self.couples)
            if nests(level, index.dyad):
                owner[level] = index.dyad
            owners.append(np.repeat(owner, len(random.basis)))
        self.of_column = np.concatenate(owners)

    def _sums(self, couple: Integers, values: Floats) -> Floats:
        return np.bincount(couple, values, self.couples + 1)[:-1]

    def squares(self, at: Factored) -> tuple[Floats, Floats]:
        """What the residual of each cell adds to the deviance, and what each column's effect does."""
        marginal = self.marginal
        last = np.zeros((marginal.q + marginal.p + 1, 1))
        last[-1] = at.root[-1] * np.exp(-at.log_scale)
        standard = kernels.solve(marginal.upper, at.root, last, False)[:, 0]
        effects = kernels.as_matrix(marginal.spread, at.spread) @ standard
        left = kernels.as_matrix(marginal.columns, marginal.data) @ effects
        weighted = kernels.as_matrix(marginal.residual.pattern, at.precision) @ left
        return left * weighted, standard[marginal.starts[0] : marginal.q] ** 2

    def deviances(self, point: Floats) -> Floats:
        """By ML, and without the constant."""
        marginal, at = self.marginal, self.marginal.factor(point)
        squares, of_effects = self.squares(at)
        by_column = 2 * np.log(at.root[marginal.upper[0][: marginal.q]])
        by_column[marginal.starts[0] :] += of_effects
        by_row = marginal.residual.log_variances(at.psi)
        total = self._sums(self.of_cell, squares) + self._sums(self.of_column, by_column)
        return total + self._sums(self.of_cell[: marginal.n], by_row)


@one_thread()
def robust_covariance(marginal: Marginal, estimate: Estimate) -> Floats:
    """Of the parameters at `residual.places`: a jackknife by couple, each by one Newton step."""
    residual, dyad = marginal.residual, marginal.design.index.dyad
    point = marginal.point_of(estimate.values)
    by_couple = ByCouple(marginal)
    scores = slopes(by_couple.deviances, point)
    scores -= scores.mean(axis=1, keepdims=True)
    moves = (scores.T @ estimate.reference.uncertainty / 2 * marginal.units)[:, marginal.n_theta :]
    # Those who vary much weigh more in these coefficients, which move further without them.
    first, squares = 0, by_couple.squares(marginal.factor(point))[0][: marginal.n].clip(1e-6)
    for x in (residual.sigma.matrix, residual.rho.matrix):
        own, size = slice(first, first + x.shape[1]), x.shape[1]
        products = np.zeros((len(moves), size, size))
        np.add.at(products, dyad, (squares[:, None] * x)[:, :, None] * x[:, None, :])
        leverage = np.linalg.solve(products.sum(axis=0), products)
        kept = np.eye(size) - _MOST_LEVERAGE * leverage
        moves[:, own], first = np.linalg.solve(kept, moves[:, own, None])[..., 0], own.stop
    psi = (point * marginal.units)[marginal.n_theta :]
    moves = (moves - moves.mean(axis=0)) @ slopes(residual.values, psi)
    return moves.T @ moves * (1 - 1 / len(moves))


class RobustTest(NamedTuple):
    statistic: float
    p_value: float
    distribution: str


@one_thread()
def robust_ratio(*nested: tuple[Marginal, Estimate]) -> RobustTest:
    """A likelihood ratio, over the factor by which couples scatter more than the model expects."""
    (few, smaller), (many, larger) = nested
    ratio, df = max(smaller.deviance - larger.deviance, 0.0), many.design.n_free - few.design.n_free
    losses, own = (ByCouple(m).deviances(m.point_of(e.values)) for m, e in nested)
    couples = len(own)
    scatter = couples * ((losses - own) / 2).var(ddof=1)
    f = ratio**2 / scatter / df if scatter > 0 else 0.0
    return RobustTest(f, float(fdtrc(df, couples - 1, f)), f"robust F({df}, {couples - 1})")
