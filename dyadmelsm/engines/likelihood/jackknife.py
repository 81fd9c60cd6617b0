"""Errors of the residuals' parameters from a jackknife by couple, each by one Newton step.

Its scale and degrees of freedom are Satterthwaite's, for couples that differ only in their
predictors and numbers of answers. So a coefficient that rests on few couples has few df.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.threads import one_thread
from dyadmelsm.design.true_means import true_means_of
from dyadmelsm.engines.likelihood.by_couple import ByCouple, clusters_of
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import Optimum, slopes

_STEP = 0.01  # of a standard error
_LEAST_LEFT = 1e-6  # of the information, once a couple is left out


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Its methods take a row of weights on the parameters at `places` for each contrast."""

    places: Integers
    moves: Floats  # (couples, parameters): how far the estimates go without each couple
    added: Floats  # the covariance that predicted levels add
    leverages: Floats  # (couples, size, size), which the design gives; they add up to the identity
    to_design: Floats  # takes a contrast to the leverages' coordinates

    def errors(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each contrast's variance and df; NaN if one couple alone decides it."""
        left = np.eye(len(self.places)) - self.leverages
        inverse = _of_eigenvalues(left, lambda x: 1 / x.clip(_LEAST_LEFT))
        found = [self._moments(inverse, row) for row in weights @ self.to_design]
        excess, df = np.reshape(found, (-1, 2)).T
        variance = ((weights @ self.moves.T) ** 2).sum(axis=1) / excess
        return variance + np.einsum("ij,jk,ik->i", weights, self.added, weights), df

    def _moments(self, inverse: Floats, contrast: Floats) -> tuple[float, float]:
        """The factor by which the sum of squared moves is too large on average, and its df."""
        pulls = inverse @ contrast / np.linalg.norm(contrast)
        if np.abs(pulls).max() > _LEAST_LEFT**-0.5:
            return np.nan, np.nan
        shared = np.einsum("iab,ib->ia", self.leverages, pulls)
        lost = (shared**2).sum(axis=1)
        variances = (pulls * shared).sum(axis=1) - lost
        squares = variances @ variances + ((shared.T @ shared) ** 2).sum() - lost @ lost
        return variances.sum(), variances.sum() ** 2 / squares


@one_thread()
def jackknife(marginal: Marginal, estimate: Estimate) -> Jackknife:
    residual, own = marginal.residual, slice(marginal.n_theta, None)
    point = marginal.point_of(estimate.values)
    # The fit's own curvature may belong to a root of the random effects with other signs.
    uncertainty = 2 * Optimum.at(marginal, point).inverse_hessian
    # Steps of one standard error, which the random effects' covariance follows.
    axes = uncertainty[:, own] @ _inverse_root(uncertainty[own, own])
    by_couple = ByCouple(marginal, marginal.mean_of(estimate.values))
    scores, curvatures = _derivatives(
        lambda x: by_couple.deviances(point + axes @ x) / 2, axes.shape[1]
    )
    # A couple whose deviance curves downward weighs in the estimate too.
    weights = _of_eigenvalues(curvatures, np.abs)
    left = np.eye(residual.size) - _shares(weights)[0]
    inverse = _of_eigenvalues(left, lambda x: 1 / x.clip(_LEAST_LEFT))
    by_psi = slopes(residual.values, (point * marginal.units)[own])
    by_axis = (axes.T * marginal.units)[:, own] @ by_psi
    moves = np.einsum("iab,ib->ia", inverse, scores) @ by_axis
    added = estimate.covariance[np.ix_(residual.places, residual.places)] - by_axis.T @ by_axis
    if true_means_of(marginal.design) is None:
        added[:] = 0
    leverages, whitening = _shares(_design_information(marginal))
    return Jackknife(residual.places, moves, added, leverages, by_psi.T @ whitening)


def _derivatives(function: Callable[[Floats], Floats], size: int) -> tuple[Floats, Floats]:
    """Each couple's gradient and Hessian at zero."""
    steps, centre = _STEP * np.eye(size), function(np.zeros(size))
    up, down = (np.column_stack([function(sign * h) for h in steps]) for sign in (1, -1))
    second = np.eye(size) * (up + down - 2 * centre[:, None])[:, None]
    for i, j in combinations(range(size), 2):
        both = function(steps[i] + steps[j]) - up[:, i] - up[:, j] + centre
        second[:, i, j] = second[:, j, i] = both
    return (up - down) / (2 * _STEP), second / _STEP**2


def _design_information(marginal: Marginal) -> Floats:
    """Each couple's, about `psi`, were the residuals independent."""
    residual, index = marginal.residual, marginal.design.index
    couple = clusters_of(marginal.design)
    found, first = np.zeros((couple.max() + 1, residual.size, residual.size)), 0
    paired = index.correlated[:, None]
    blocks = 2**0.5 * residual.sigma.matrix, paired * residual.rho.matrix / 2**0.5, residual.carry
    for x in blocks:
        for j, column in enumerate(x.T, first):
            np.add.at(found[:, j, first : first + x.shape[1]], couple, column[:, None] * x)
        first += x.shape[1]
    return found


def _shares(information: Floats) -> tuple[Floats, Floats]:
    """Each couple's matrix in coordinates where all add up to the identity, and the way there."""
    whitening = _inverse_root(information.sum(axis=0))
    return whitening @ information @ whitening, whitening


def _inverse_root(matrix: Floats) -> Floats:
    return _of_eigenvalues(matrix, lambda x: x**-0.5)


def _of_eigenvalues(matrices: Floats, function: Callable[[Floats], Floats]) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.swapaxes(-1, -2)
