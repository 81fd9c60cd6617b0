"""What each couple adds to a linear model's deviance."""

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, nests
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.engines.likelihood import sparse as kernels
from dyadmelsm.engines.likelihood.marginal import Factored, Marginal

LEAST_COUPLES = 5


def outermost(design: Design) -> Grouping:
    """Of a plain table: the coarsest grouping around its units that has enough levels to resample.

    Days of one family share its members' SDs, so only the families are independent.
    """
    around = [
        grouping
        for grouping in design.groupings
        if len(grouping.levels) >= LEAST_COUPLES and nests(design.index.dyad, grouping.level)
    ]
    outer = [
        own
        for own in around
        if not any(len(x.levels) < len(own.levels) and nests(own.level, x.level) for x in around)
    ]
    return max(outer, key=lambda x: len(x.levels) * len(x.effects), default=design.groupings[0])


def clusters_of(design: Design) -> Integers:
    """Each row's couple, or what stands for it in a plain table."""
    return design.index.dyad if design.dyadic else outermost(design).level


class ByCouple:
    """The deviance around a fixed mean. What belongs to no couple is shared out equally: the
    effects of groupings that cross the couples, and REML's term for the coefficients."""

    def __init__(self, marginal: Marginal, mean: Floats) -> None:
        self.marginal, self.mean, self._of_row = marginal, mean, clusters_of(marginal.design)
        self.couples = self._of_row.max() + 1
        of_unit = np.empty(len(marginal.design.index.dyads), np.intp)
        of_unit[marginal.design.index.dyad] = self._of_row
        self._of_cell = of_unit[marginal.residual.couple_of_cell]
        owners = [self._of_cell[marginal.n :]]
        for random in marginal.randoms:
            level, owner = random.grouping.level, np.full(random.levels, self.couples)
            if nests(level, self._of_row):
                owner[level] = self._of_row
            owners.append(np.repeat(owner, len(random.basis)))
        self.is_crossed = any(self.couples in owner for owner in owners)
        self._of_column = np.concatenate([*owners, np.full(marginal.p, self.couples)])
        self._columns = kernels.as_matrix(marginal.columns, marginal.data)

    def _sums(self, couple: Integers, values: Floats) -> Floats:
        sums = np.bincount(couple, values, self.couples + 1)
        return sums[:-1] + sums[-1] / self.couples

    def _residuals(self, at: Factored) -> tuple[Floats, Floats, Floats]:
        """Each cell's residual, the same times the precision, and the standardised effects."""
        marginal = self.marginal
        weights = marginal.residual_weights(at, self.mean)
        left = self._columns @ (kernels.as_matrix(marginal.spread, at.spread) @ weights)
        weighted = kernels.as_matrix(marginal.residual.pattern, at.precision) @ left
        return left, weighted, weights[marginal.starts[0] : marginal.q]

    def deviances(self, point: Floats) -> Floats:
        """Without the constant."""
        marginal, at = self.marginal, self.marginal.factor(point)
        left, weighted, effects = self._residuals(at)
        by_column = 2 * np.log(at.root[marginal.upper[0][:-2]])
        by_column[marginal.starts[0] : marginal.q] += effects**2
        by_column[marginal.q :] = marginal.reml * (by_column[marginal.q :] - 2 * at.log_scale)
        by_cell = left * weighted
        by_cell[: marginal.n] += marginal.residual.log_variances(at.psi)
        return self._sums(self._of_cell, by_cell) + self._sums(self._of_column, by_column)

    def mean_scores(self, at: Factored) -> Floats:
        """(couples, working coefficients): the slopes of the log likelihood."""
        marginal = self.marginal
        weighted = self._residuals(at)[1][: marginal.n] * np.exp(-at.log_scale)
        scores = np.zeros((self.couples, marginal.p))
        np.add.at(scores, self._of_row, weighted[:, None] * marginal.fixed.matrix)
        return scores
