"""Kenward and Roger's (1997) covariance of the coefficients, with no matrix of rows × rows.

V = ZGZ' + R is the outcome's covariance, and V⁻¹ = W − WZΣZ'W, where W = R⁻¹ and Σ is the random
effects' conditional covariance. A change in G acts through Z, and one in R through the sparse W, so
every product is taken among the effects or on a few columns of rows. Second derivatives of V are
left out: they are zero for variances and covariances, and without them the result does not depend
on how ar(1) or a predictor of sigma is parametrised.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import one_thread
from dyadmelsm.engines.likelihood import sparse as kernels
from dyadmelsm.engines.likelihood.estimate import Reference
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.perturbations import probes


@one_thread()
def kenward_roger(marginal: Marginal, point: Floats) -> Reference:
    parts = _Operators(marginal, point)
    variance = np.exp(2 * parts.at.log_scale)
    phi = marginal.working_covariance(parts.at) / variance
    first, second = parts.products_with_x()
    through = first @ phi
    information = parts.traces() - 2 * np.einsum("ijab,ab->ij", second, phi)
    information += np.einsum("iab,jba->ij", through, through)
    size = np.sqrt(np.abs(np.diag(information))) + 1e-100
    scaled = (information + information.T) / 2 / np.outer(size, size)
    uncertainty = 2 * np.linalg.pinv(scaled, 1e-10, hermitian=True) / np.outer(size, size)
    bias = np.tensordot(uncertainty, second, 2)
    bias -= (through @ np.tensordot(uncertainty, first, 1)).sum(axis=0)
    adjusted = phi + phi @ (bias + bias.T) @ phi
    fixed, slopes = marginal.fixed, variance * phi @ through
    return Reference(
        fixed.places, fixed.basis, variance * phi, slopes, uncertainty, variance * adjusted
    )


def expected_information(marginal: Marginal, point: Floats) -> Floats:
    """By ML, of each grouping's directions, relative to the residual scale, and then of `psi`."""
    return _Operators(marginal, point).traces() / 2


def _inner(left: list[Floats], right: list[Floats]) -> Floats:
    """The sum of the elementwise product of each pair."""
    return np.array([[np.vdot(a, b) for b in right] for a in left]).reshape(len(left), len(right))


class _Operators:
    """All relative to the residual scale. Z includes the columns of missed answers."""

    def __init__(self, marginal: Marginal, point: Floats) -> None:
        self.marginal, self.at = marginal, marginal.factor(point)
        q, residual = marginal.q, marginal.residual
        columns = kernels.as_matrix(marginal.columns, marginal.data)
        self.z, self.x = columns[:, :q], columns[:, q:-1].toarray()
        self.spread = kernels.as_matrix(marginal.spread, self.at.spread)[:q, :q]
        self.zwz = kernels.as_matrix(marginal.products, self.at.products)[:q, :q]
        self.w = kernels.as_matrix(residual.pattern, self.at.precision)
        self._lu = None if residual.plain else splu(self.w.tocsc(), "COLAMD", diag_pivot_thresh=0)
        # A change of R is R D R, for a D that is minus the change of W.
        self._d_entries = [-residual.absolute_slope(self.at.psi, j) for j in range(residual.size)]
        self.d = [kernels.as_matrix(residual.pattern, each) for each in self._d_entries]
        self.changes = [
            (slice(marginal.starts[k], marginal.starts[k + 1]), direction)
            for k, random in enumerate(marginal.randoms)
            for direction in random.directions()
        ]

    def r(self, right: Floats) -> Floats:
        return right if self._lu is None else np.ascontiguousarray(self._lu.solve(right))

    def whitened(self, right: Floats) -> Floats:
        """F' times columns of effects, where Σ = FF'. F is upper triangular."""
        spread = np.ascontiguousarray(self.spread.T @ right)
        return kernels.solve(self.marginal.upper, self.at.root, spread, True)

    def coloured(self, right: Floats) -> Floats:
        """F times columns of effects."""
        return self.spread @ kernels.solve(self.marginal.upper, self.at.root, right, False)

    def sigma(self, right: Floats) -> Floats:
        return self.coloured(self.whitened(right))

    def left_over(self, right: Floats) -> Floats:
        """R V⁻¹ times columns of rows: what the random effects do not absorb."""
        return right - self.z @ self.sigma(self.z.T @ (self.w @ right))

    def shrunk(self, right: Floats) -> Floats:
        """N times columns of effects, where V⁻¹Z = WZN."""
        return right - self.sigma(self.zwz @ right)

    def changed(self, right: Floats) -> list[Floats]:
        """Each change of G, times columns of effects."""
        found = [np.zeros_like(right) for _ in self.changes]
        for each, (span, direction) in zip(found, self.changes, strict=True):
            size = len(direction)
            by_level = right[span].reshape((span.stop - span.start) // size, size, right.shape[1])
            each[span] = (direction @ by_level).reshape(each[span].shape)
        return found

    def products_with_x(self) -> tuple[Floats, Floats]:
        """X'V⁻¹VᵢV⁻¹X for each change Vᵢ, and X'V⁻¹VᵢV⁻¹VⱼV⁻¹X for each pair."""
        left = self.left_over(self.x)
        weighted = self.w @ left
        by_effect = self.z.T @ weighted
        of_g, of_r = self.changed(by_effect), [self.r(d @ left) for d in self.d]
        first = [*(by_effect.T @ each for each in of_g), *(weighted.T @ each for each in of_r)]
        split = len(of_g)
        second = np.zeros((len(first), len(first), *first[0].shape))
        for j, each in enumerate(of_g):
            solved = self.zwz @ self.shrunk(each)
            second[:split, j] = [other.T @ solved for other in of_g]
        for j, each in enumerate(of_r, split):
            solved = self.w @ self.left_over(each)
            gathered = self.z.T @ solved
            second[:, j] = [*(g.T @ gathered for g in of_g), *(r.T @ solved for r in of_r)]
            second[j, :split] = second[:split, j].swapaxes(1, 2)
        return np.array(first), second

    def traces(self) -> Floats:
        """The trace of V⁻¹VᵢV⁻¹Vⱼ for each pair of changes."""
        marginal, split, cells = self.marginal, len(self.changes), self.w.shape[0]
        found = np.zeros((split + len(self.d), split + len(self.d)))
        g, r = slice(split), slice(split, None)
        found[r, r], missed = self._traces_without_effects(), marginal.starts[0]
        zdz = [sparse.csr_array(self.z.T @ (d @ self.z)) for d in self.d]
        cost = 3 * len(found) * marginal.q + 2 * len(self.d) * cells * (self._lu is not None)
        for unit in probes(marginal, cost):
            shrunk, coloured = self.shrunk(unit), self.coloured(unit)
            after = [self.shrunk(each) for each in self.changed(unit)]
            found[g, g] += _inner(self.changed(self.zwz @ shrunk), [self.zwz @ a for a in after])
            found[g, r] += _inner(after, [each @ shrunk for each in zdz])
            white = [self.whitened(each @ coloured) for each in zdz]
            # The products of a missed answer with an effect have no probe for their other order.
            of_missed = [each[:missed] for each in white]
            found[r, r] += _inner(white, white) + _inner(of_missed, of_missed)
            found[r, r] -= 2 * self._through_rows(coloured, zdz)
        found[r, g] = found[g, r].T
        return found

    def _through_rows(self, columns: Floats, zdz: list[sparse.csr_array]) -> Floats:
        """The sum of columns * (Z'DᵢRDⱼZ columns)."""
        if self._lu is None:
            return _inner([columns], [self.d[0][0, 0] * (zdz[0] @ columns)])
        changed = [d @ (self.z @ columns) for d in self.d]
        return _inner(changed, [self.r(each) for each in changed])

    def _traces_without_effects(self) -> Floats:
        """The trace of DᵢCDⱼC, where C is R less the missed cells' covariance given the answers.

        With those cells listed twice, both terms of C are blocks of one banded matrix's inverse.
        Only its entries on the band are needed, so the time is in proportion to the series' length.
        """
        pattern, cells = self.marginal.residual.pattern, self.w.shape[0]
        if self._lu is None:
            return np.array([[cells * self.d[0][0, 0] ** 2]])
        twice = np.r_[:cells, self.marginal.n : cells]
        places = kernels.as_matrix(pattern, np.arange(1, len(pattern[1]) + 1))
        order = reverse_cuthill_mckee(places[twice][:, twice], symmetric_mode=True)
        band, is_copy = places[twice[order]][:, twice[order]].sorted_indices(), order >= cells
        within = np.repeat(is_copy, np.diff(band.indptr)) == is_copy[band.indices]
        changes = np.array([each[band.data - 1] for each in self._d_entries])
        slopes = kernels.inverse_slopes(
            kernels.pattern_of(band.indptr, band.indices, len(twice)),
            self.at.precision[band.data - 1] * within,
            changes,
        )
        return slopes * np.where(within, -1, 1) @ changes.T
