"""The likelihood with the random effects integrated out, and its gradient.

With C = [missed answers, Z, X, y], W the residuals' precision and Λ the random effects' root, one
Cholesky factor of Λ'C'WCΛ + I holds both determinants, the penalised sum of squares and the
coefficients (Bates, Mächler, Bolker & Walker, 2015). Nothing has the size of rows × rows.
"""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood import sparse as kernels
from dyadmelsm.engines.likelihood.columns import Fixed, Random
from dyadmelsm.engines.likelihood.residual import Residual

_LOG_TWO_PI = np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Factored:
    """The model at one point: the entries of W, C'WC, Λ and the Cholesky factor."""

    psi: Floats
    log_scale: float
    precision: Floats
    log_determinant: float
    products: Floats
    spread: Floats
    root: Floats


class Marginal:
    """The deviance as a function of a point, whose coordinates all have a curvature near 1.

    A point holds asinh(theta) for each grouping, relative to the residual scale, and then `psi`.
    """

    def __init__(self, design: Design, reml: bool) -> None:
        self.design, self.reml = design, reml
        self.fixed, self.residual = Fixed.of(design, "mu"), Residual(design)
        # Eliminating the groupings with the most levels first keeps the factor sparse.
        groupings = sorted((g for g in design.groupings if g.effects), key=lambda g: -len(g.levels))
        self.randoms = [Random.of(design, grouping) for grouping in groupings]
        self.n, self.p = self.fixed.matrix.shape
        widths = [self.residual.cells - self.n, *(r.levels * len(r.basis) for r in self.randoms)]
        self.starts = np.cumsum(widths)  # of each grouping's columns, and then of X
        self.q = int(self.starts[-1])
        self._theta_starts = np.cumsum([0, *(len(random.diagonal) for random in self.randoms)])
        self.n_theta = int(self._theta_starts[-1])
        curvature = [np.full(len(random.diagonal), 8.0 * random.levels) for random in self.randoms]
        self.units = np.concatenate([*curvature, np.full(self.residual.size, 3.0 * self.n)]) ** -0.5
        self._lay_out_columns()
        self._lay_out_spread()
        self._lay_out_factor()
        self._set_response(design.outcome.values)

    def _columns_of(self, number: int, level: Integers) -> Integers:
        size = len(self.randoms[number].basis)
        return self.starts[number] + size * level[:, None] + np.arange(size)

    def _lay_out_columns(self) -> None:
        n, missed, width = self.n, int(self.starts[0]), self.q + self.p + 1
        where = [self._columns_of(k, r.grouping.level) for k, r in enumerate(self.randoms)]
        columns = np.hstack([*where, np.broadcast_to(np.arange(self.q, width), (n, self.p + 1))])
        values = np.hstack([*(r.matrix for r in self.randoms), self.fixed.matrix, np.ones((n, 1))])
        kept = values != 0
        pointers = np.concatenate([[0], kept.sum(axis=1), np.ones(missed, np.intp)]).cumsum()
        self.columns = kernels.pattern_of(
            pointers, np.append(columns[kept], np.arange(missed)), width
        )
        self.data = np.append(values[kept], np.ones(missed))
        self._response_places = pointers[1 : n + 1] - 1

    def _lay_out_spread(self) -> None:
        """Λ: each level's root, and 1 for every other column. Theta gets a last entry of 1."""
        width = self.q + self.p + 1
        alone = np.r_[: self.starts[0], self.q : width]
        parts = [(alone, alone, np.full(len(alone), self.n_theta), np.ones(len(alone)))]
        self._node = np.arange(width)  # the first column of each column's level
        for k, random in enumerate(self.randoms):
            at, (i, j) = self._columns_of(k, np.arange(random.levels)), np.nonzero(random.weight)
            source = np.tile(random.source[i, j] + self._theta_starts[k], random.levels)
            weight = np.tile(random.weight[i, j], random.levels)
            parts.append((at[:, i].ravel(), at[:, j].ravel(), source, weight))
            self._node[at] = at[:, :1]
        rows, columns, source, weight = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        pointers = np.searchsorted(rows[order], np.arange(width + 1))
        self.spread = kernels.pattern_of(pointers, columns[order], width)
        self._source, self._weight = source[order], weight[order]

    def _lay_out_factor(self) -> None:
        width = len(self._node)
        to_node = sparse.csr_array(
            (np.ones(width), self._node, np.arange(width + 1)), (width, width)
        )
        touched = kernels.as_matrix(self.columns, np.ones(len(self.data))) @ to_node
        linked = kernels.as_matrix(self.residual.pattern, np.ones(len(self.residual.pattern[1])))
        # The last columns are kept whole, so that their block of the factor is a full triangle.
        last = sparse.csr_array(1.0 * (np.arange(width) >= self.q)[None])
        nodes = touched.T @ (linked @ touched) + last.T @ last + sparse.eye_array(width)
        whole = sparse.csr_array(to_node @ nodes @ to_node.T)
        whole.sort_indices()
        self.products = kernels.pattern_of(whole.indptr, whole.indices, width)
        self.upper, self._places = kernels.factor_pattern(self.products)
        self._pivots, self._dense = self.upper[0][:-1], kernels.dense_from(self.upper)
        self._ridge = 1.0 * ((np.arange(width) >= self.starts[0]) & (np.arange(width) < self.q))
        self._counted = 1.0 * (np.arange(width) < self.q + self.p * self.reml)
        self._df = self.n - self.p * self.reml
        # The restricted likelihood is that of the columns as the user wrote them.
        self._constant = self._df * _LOG_TWO_PI
        self._constant -= 2 * self.reml * np.log(np.diag(self.fixed.basis)).sum()

    def _set_response(self, y: Floats) -> None:
        """Least squares is taken out first, so that a large mean costs no digits."""
        y = y - self.design.offset()
        self._least_squares = y @ self.fixed.matrix / self.n
        left = y - self.fixed.matrix @ self._least_squares
        self.residual_sd = float(np.sqrt(left @ left / self.n))
        self.data = self.data.copy()
        self.data[self._response_places] = left
        if self.residual.plain:
            ones = np.ones(self.n)
            self._constant_products = ones, 0.0, self._cross_products(ones)

    def with_response(self, y: Floats) -> Self:
        other = copy(self)
        other._set_response(y)
        return other

    def _cross_products(self, precision: Floats) -> Floats:
        pattern = self.residual.pattern
        return kernels.sandwich(self.columns, self.data, pattern, precision, self.products)

    def factor(self, point: Floats) -> Factored:
        natural = point * self.units
        psi, theta = natural[self.n_theta :], np.ones(self.n_theta + 1)
        theta[:-1] = np.sinh(natural[: self.n_theta])
        if self.residual.plain:
            precision, log_determinant, products = self._constant_products
        else:
            precision, log_determinant = self.residual.precision(psi)
            products = self._cross_products(precision)
        spread = self._weight * theta[self._source]
        matrix = kernels.sandwich(self.spread, spread, self.products, products, self.products)
        root = kernels.cholesky(self.upper, self._dense, self._places, matrix, self._ridge)
        log_scale = self.residual.log_scale @ psi
        return Factored(psi, log_scale, precision, log_determinant, products, spread, root)

    def deviance(self, point: Floats, at: Factored | None = None) -> tuple[float, Floats]:
        """Minus twice the log likelihood, restricted under REML, and its gradient."""
        at = at or self.factor(point)
        squares = (at.root[-1] * np.exp(-at.log_scale)) ** 2
        deviance = 2 * (self._counted @ np.log(at.root[self._pivots]) + self._df * at.log_scale)
        deviance += squares - at.log_determinant + self._constant

        weights = self._counted.copy()
        weights[-1] = squares
        by_matrix = kernels.selected_inverse(self.upper, self._dense, at.root, weights)[
            self._places
        ]
        by_spread, by_products = kernels.sandwich_slopes(
            self.spread, at.spread, self.products, at.products, self.products, by_matrix
        )
        by_theta = np.bincount(self._source, by_spread * self._weight)[:-1]
        by_theta *= np.cosh((point * self.units)[: self.n_theta])
        by_psi = 2 * (self._df - squares) * self.residual.log_scale
        if not self.residual.plain:
            by_psi += self._through_precision(at, by_products)
        return deviance, np.concatenate([by_theta, by_psi]) * self.units

    def _through_precision(self, at: Factored, by_products: Floats) -> Floats:
        by_precision = kernels.sandwich_slopes(
            self.columns, self.data, self.residual.pattern, at.precision, self.products, by_products
        )[1]
        return self.residual.gradient(at.psi, at.precision, by_precision)

    def start(self, ratio: float = 0.5, carry: float = 0.0) -> Floats:
        """Independent effects whose SDs are `ratio` times the residual's; `carry` is ar(1)."""
        theta = [np.arcsinh(ratio) * random.diagonal for random in self.randoms]
        psi = self.residual.start(self.residual_sd / np.hypot(1, ratio * bool(theta)), carry)
        return np.concatenate([*theta, psi]) / self.units

    def thetas(self, point: Floats) -> list[Floats]:
        """Each grouping's numbers, relative to the residual scale."""
        theta = np.sinh((point * self.units)[: self.n_theta])
        return np.split(theta, self._theta_starts[1:])[:-1]

    def variance_values(self, point: Floats) -> Floats:
        """The reported parameters, with zeros for the mean's coefficients."""
        psi, values = (point * self.units)[self.n_theta :], np.zeros(len(self.design.parameters))
        values[self.residual.places] = self.residual.values(psi)
        for random, theta in zip(self.randoms, self.thetas(point), strict=True):
            random.put_values(theta * np.exp(self.residual.log_scale @ psi), values)
        return values

    def point_of(self, values: Floats) -> Floats:
        psi = self.residual.working(values)
        scale = np.exp(self.residual.log_scale @ psi)
        theta = [np.arcsinh(random.working(values) / scale) for random in self.randoms]
        return np.concatenate([*theta, psi]) / self.units

    def solution(self, point: Floats, at: Factored) -> tuple[Floats, tuple[Floats, ...]]:
        """Every reported parameter, and each grouping's conditional modes."""
        last = np.zeros((len(self._pivots), 1))
        last[-1] = -at.root[-1]
        coefficients, effects = self.reported(at, last)
        values = self.variance_values(point)
        values[self.fixed.places] = coefficients[0] + self.fixed.basis @ self._least_squares
        return values, tuple(each[0] for each in effects)

    def reported(self, at: Factored, standard: Floats) -> tuple[Floats, list[Floats]]:
        """ΛU⁻¹ times each column: as coefficients, and as each grouping's (levels, effects)."""
        found = kernels.solve(self.upper, at.root, standard, False)
        found = (kernels.as_matrix(self.spread, at.spread) @ found).T
        effects = {
            r.grouping: found[:, a:b].reshape(len(found), r.levels, len(r.basis)) @ r.basis.T
            for r, a, b in zip(self.randoms, self.starts, self.starts[1:], strict=False)
        }
        return found[:, self.q : -1] @ self.fixed.basis.T, [
            effects.get(g, np.empty((len(found), len(g.levels), 0))) for g in self.design.groupings
        ]

    def _last_block(self, at: Factored) -> Floats:
        block = np.zeros((self.p + 1, self.p + 1))
        block[np.triu_indices(self.p + 1)] = at.root[self._pivots[self.q] :]
        return block

    def working_covariance(self, at: Factored) -> Floats:
        """That of the working coefficients, were the variance parameters known."""
        inverse = np.linalg.inv(self._last_block(at)[:-1, :-1]) * np.exp(at.log_scale)
        return inverse @ inverse.T

    def residual_weights(self, at: Factored, mean: Floats) -> Floats:
        """The weights on CΛ that leave the residuals around a mean, in units of the scale."""
        working = (mean - self.design.offset()) @ self.fixed.matrix / self.n
        right = np.zeros((len(self._pivots), 1))
        right[self.q :, 0] = self._last_block(at) @ np.append(self._least_squares - working, 1)
        return kernels.solve(self.upper, at.root, right, False)[:, 0] * np.exp(-at.log_scale)

    def mean_of(self, values: Floats) -> Floats:
        """Of each row, without the random effects."""
        working = np.linalg.solve(self.fixed.basis, values[self.fixed.places])
        return self.fixed.matrix @ working + self.design.offset()

    def simulate(self, point: Floats, mean: Floats, rng: np.random.Generator) -> Floats:
        """A new outcome around a mean, with new random effects and residuals."""
        psi = (point * self.units)[self.n_theta :]
        y, scale = mean + self.residual.draw(psi, rng), np.exp(self.residual.log_scale @ psi)
        for random, theta in zip(self.randoms, self.thetas(point), strict=True):
            effects = rng.standard_normal((random.levels, len(random.basis))) @ random.root(theta).T
            y += scale * np.einsum("ij,ij->i", random.matrix, effects[random.grouping.level])
        return y
