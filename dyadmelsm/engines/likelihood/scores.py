"""Each couple's score for what a larger model adds to a smaller one, at the smaller one's fit.

The coordinates are the mean's working coefficients, the weights of each grouping's directions, and
`psi`. In these the smaller model is a linear subspace, and a singular fit is an ordinary point.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.likelihood.by_couple import ByCouple
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.kenward_roger import expected_information
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.nesting import embedding, row_order

_STEP = 1e-6
_SAME_DEVIANCE = 1e-6  # for each row


@dataclass(frozen=True, eq=False)
class Scores:
    """Under the model each part's column sums are independent and standard normal."""

    of_residuals: Floats  # (couples, added parameters)
    of_others: Floats
    is_crossed: bool


def added_scores(smaller: Marginal, estimate: Estimate, larger: Marginal) -> Scores | None:
    """None if the larger model cannot restate the smaller one's fit, or is not identified there."""
    if larger.design.index.interval and not smaller.design.ar:
        return None
    order, inside = row_order(smaller.design, larger.design), embedding(smaller, larger)
    fitted, mean = smaller.point_of(estimate.values), smaller.mean_of(estimate.values)
    chart = _Chart(larger, inside @ _coordinates(smaller, fitted))
    by_couple, point = ByCouple(larger, mean[order]), chart.point(chart.centre)
    gap = by_couple.deviances(point).sum() - ByCouple(smaller, mean).deviances(fitted).sum()
    if not abs(gap) < _SAME_DEVIANCE * larger.n:
        return None
    at = larger.factor(point)
    scores = np.hstack([by_couple.mean_scores(at), chart.scores(by_couple)])
    information = block_diag(
        np.linalg.inv(larger.working_covariance(at)), expected_information(larger, point)
    )
    try:
        root = np.linalg.cholesky(information).T
    except np.linalg.LinAlgError:
        return None
    # Orthonormal in the information: the smaller model, the residuals' additions, and the rest.
    kept = block_diag(larger.fixed.matrix.T @ smaller.fixed.matrix[order] / larger.n, inside)
    basis, size = np.linalg.qr(root @ kept)[0], larger.residual.size
    residuals = _beyond(basis, root[:, -size:], size - smaller.residual.size)
    basis = np.hstack([basis, residuals])
    others = _beyond(basis, np.eye(len(root)), len(root) - basis.shape[1])
    whitened = np.linalg.solve(root.T, scores.T).T
    return Scores(whitened @ residuals, whitened @ others, by_couple.is_crossed)


def _beyond(basis: Floats, columns: Floats, count: int) -> Floats:
    """Orthonormal columns for what these add to an orthonormal basis."""
    return np.linalg.svd(columns - basis @ (basis.T @ columns))[0][:, :count]


def _coordinates(marginal: Marginal, point: Floats) -> Floats:
    weights = []
    for random, theta in zip(marginal.randoms, marginal.thetas(point), strict=True):
        covariance = random.root(theta) @ random.root(theta).T
        weights += [covariance[direction > 0].mean() for direction in random.directions()]
    return np.append(weights, (point * marginal.units)[marginal.n_theta :])


class _Chart:
    """The covariance's coordinates near a centre, whose residual scale the weights are relative to."""

    def __init__(self, marginal: Marginal, centre: Floats) -> None:
        self.marginal, self.centre = marginal, centre
        self._directions = [np.array(random.directions()) for random in marginal.randoms]
        self._ends = np.cumsum([len(each) for each in self._directions], dtype=int)

    def point(self, coordinates: Floats, ridge: float = 0.0) -> Floats:
        marginal, size = self.marginal, self.marginal.residual.size
        *weights, psi = np.split(coordinates, self._ends)
        shrink = np.exp(marginal.residual.log_scale @ (self.centre[-size:] - psi))
        thetas = []
        for random, own, directions in zip(
            marginal.randoms, weights, self._directions, strict=True
        ):
            count = len(random.basis)
            covariance = np.tensordot(own, directions, 1) + ridge * count * np.eye(count)
            thetas.append(np.arcsinh(shrink * random.theta_of(covariance)))
        return np.concatenate([*thetas, psi]) / marginal.units

    def scores(self, by_couple: ByCouple) -> Floats:
        """Central differences. The ridge keeps a singular covariance valid on both sides."""

        def deviances(step: Floats) -> Floats:
            return by_couple.deviances(self.point(self.centre + step, 2 * _STEP))

        steps = _STEP * np.eye(len(self.centre))
        return np.column_stack([deviances(-h) - deviances(h) for h in steps]) / (4 * _STEP)
