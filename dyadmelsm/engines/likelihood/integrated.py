"""The deviance of a binary outcome or a count, with its random effects integrated out."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.index import Index
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.columns import Fixed, Random, rough_mean
from dyadmelsm.engines.likelihood.quadrature import Clusters, Peak
from dyadmelsm.families.base import Responses
from dyadmelsm.families.bernoulli import log_normal_density
from dyadmelsm.probability.intervals import FAR, Ends, log_density
from dyadmelsm.probability.links import inverse_link, link

_MOST_ROWS_ALIKE = 8


@dataclass(frozen=True, eq=False)
class _Distinct:
    """One level of each set with equal rows."""

    clusters: Clusters
    x: Floats
    z: Floats
    offset: Floats
    count: Floats  # how many levels each stands for


class Integrated:
    """A point holds the numbers of the random effects' root, then rho's and the mean's coefficients.

    There is at most one grouping with effects, and none beside rho.
    """

    def __init__(self, design: Design, with_effects: bool = True) -> None:
        self.design, self.points = design, 1
        self.responses, self.offset = responses_of(design), design.offset()
        self.fixed, self.rho = Fixed.of(design, "mu"), Fixed.of(design, "rho")
        self.randoms = [
            Random.of(design, g) for g in design.groupings if g.effects and with_effects
        ]
        self.n, self.p = self.fixed.matrix.shape
        self.n_theta = sum(len(random.diagonal) for random in self.randoms)
        self.n_dependence = self.n_theta + len(self.rho.places)
        self.dimensions = sum(len(random.basis) for random in self.randoms)
        self.units = np.ones(self.n_dependence + self.p)
        self._constant = self.responses.constant()
        self._distinct = [_distinct_levels(design, self.fixed.matrix, r) for r in self.randoms]

    def with_points(self, points: int) -> "Integrated":
        other = copy(self)
        other.points = points
        return other

    def thetas(self, point: Floats) -> list[Floats]:
        return [point[: self.n_theta] for _ in self.randoms]

    def start(self, ratio: float = 1.0, carry: float = 0.0) -> Floats:
        theta = [ratio * random.diagonal for random in self.randoms]
        mean = rough_mean(self.design, self.fixed)
        return np.concatenate([*theta, np.zeros(len(self.rho.places)), mean])

    def deviance(self, point: Floats) -> tuple[float, Floats]:
        """With its gradient."""
        theta, of_rho, beta = np.split(point, [self.n_theta, self.n_dependence])
        x, y = self.fixed.matrix, self.responses.y
        if self.randoms:
            value, gradient = self._by_quadrature(theta, beta)
        elif len(of_rho):
            z, eta = self.rho.matrix, x @ beta + self.offset
            value, of_eta, of_z = bivariate_probit(self.design.index, y, eta, z @ of_rho)
            gradient = np.concatenate([of_z @ z, of_eta @ x])
        else:
            by_row, of_eta = self.responses.log_probability(x @ beta + self.offset)
            value, gradient = by_row.sum(), of_eta @ x
        return -2 * (value + self._constant), -2 * gradient

    def _by_quadrature(self, theta: Floats, beta: Floats) -> tuple[float, Floats]:
        random, rows = self.randoms[0], self._distinct[0]
        try:
            found, of_eta, of_a = rows.clusters.integrate(
                rows.x @ beta + rows.offset, rows.z @ random.root(theta), self.points
            )
        except np.linalg.LinAlgError:
            return np.nan, np.concatenate([theta, beta])
        count = rows.count[rows.clusters.level]
        of_root = rows.z.T @ (count[:, None] * of_a)
        of_theta = np.bincount(random.source.ravel(), (of_root * random.weight).ravel(), len(theta))
        return float(found @ rows.count), np.concatenate([of_theta, (count * of_eta) @ rows.x])

    def variance_values(self, point: Floats) -> Floats:
        """Every parameter, as it is reported."""
        theta, of_rho, beta = np.split(point, [self.n_theta, self.n_dependence])
        values = np.zeros(len(self.design.parameters))
        for random in self.randoms:
            random.put_values(theta, values)
        values[self.rho.places] = inverse_link(self._rho_link, self.rho.basis @ of_rho, np)
        values[self.fixed.places] = self.fixed.basis @ beta
        return values

    def point_of(self, values: Floats) -> Floats:
        of_rho = link(self._rho_link, values[self.rho.places], np)
        return np.concatenate(
            [
                *(random.working(values) for random in self.randoms),
                np.linalg.solve(self.rho.basis, of_rho),
                np.linalg.solve(self.fixed.basis, values[self.fixed.places]),
            ]
        )

    @property
    def _rho_link(self) -> str:
        return next((self.design.parameters[place].link for place in self.rho.places), "identity")

    def peak(self, point: Floats) -> tuple[Peak, Floats]:
        """Of every level, with the matrix that turns its standard effects into reported ones."""
        random = self.randoms[0]
        root = random.root(point[: self.n_theta])
        clusters = Clusters(self.responses, random.grouping.level)
        eta = self.fixed.matrix @ point[self.n_dependence :] + self.offset
        return clusters.peak(eta, random.matrix @ root), random.basis @ root

    def by_grouping(self, effects: Floats) -> tuple[Floats, ...]:
        """(..., levels, effects) of the one grouping that is fitted, among the others' zeros."""
        own = [random.grouping for random in self.randoms]
        return tuple(
            effects if g in own else np.zeros((*effects.shape[:-2], len(g.levels), len(g.effects)))
            for g in self.design.groupings
        )

    def modes(self, point: Floats) -> tuple[Floats, ...]:
        if not self.randoms:
            return self.by_grouping(np.empty((0, 0)))
        peak, to_reported = self.peak(point)
        return self.by_grouping(peak.mode @ to_reported.T)


def responses_of(design: Design) -> Responses:
    outcome = design.outcome
    return outcome.family.responses(outcome.family.link, outcome.values, outcome.trials)


def _distinct_levels(design: Design, x: Floats, random: Random) -> _Distinct:
    responses, offset, level = responses_of(design), design.offset(), random.grouping.level
    order, sizes = np.argsort(level, kind="stable"), np.bincount(level)
    kind = np.arange(len(sizes))
    if sizes.max() <= _MOST_ROWS_ALIKE:
        kinds = np.full((len(sizes), sizes.max()), -1)
        place = np.arange(len(level)) - (np.cumsum(sizes) - sizes)[level[order]]
        known = [responses.y, offset, x, random.matrix]
        if responses.trials is not None:
            known.append(responses.trials)
        kinds[level[order], place] = _row_codes(np.column_stack(known))[order]
        kind = _row_codes(np.sort(kinds))
    _, first, count = np.unique(kind, return_index=True, return_counts=True)
    rows = order[np.isin(level[order], first)]
    clusters = Clusters(responses[rows], kind[level[rows]])
    return _Distinct(clusters, x[rows], random.matrix[rows], offset[rows], count.astype(float))


def _row_codes(matrix: np.ndarray) -> Integers:
    """Equal rows get equal numbers, in order of first appearance."""
    codes = np.zeros(len(matrix), np.intp)
    for column in matrix.T:
        codes = pd.factorize(codes * len(matrix) + pd.factorize(column)[0])[0]
    return codes


def bivariate_probit(
    index: Index, y: Floats, eta: Floats, fisher_z: Floats
) -> tuple[float, Floats, Floats]:
    """The log likelihood, and its gradient in each row's predictor and Fisher z."""
    partner, paired, sign = index.partner_row, index.partner_row >= 0, 2 * y - 1
    own, rho = sign * eta, sign * sign[partner] * np.tanh(fisher_z) * paired
    ends = Ends(np.full(len(y), -FAR), own, np.zeros(len(y), bool))
    by_row = log_density(index, ends, rho, "probit", index.member == 1, np)
    both, sd = by_row + by_row[partner] * paired, np.sqrt(1 - rho**2)
    other, edge = (own[partner] - rho * own) / sd, log_normal_density(own) - both
    of_eta = sign * np.exp(edge + log_ndtr(other) * paired)
    # Each of a pair's rows takes half of the pair's slope.
    of_z = paired * sign * sign[partner] * sd * np.exp(edge + log_normal_density(other)) / 2
    return float(by_row.sum()), of_eta, of_z
