"""Adaptive Gauss–Hermite quadrature over each level's random effects (Pinheiro & Bates, 1995).

A row's predictor is `eta + a @ u`, where its level's u is standard normal. The gradient is that of
the rule itself, whose nodes move with the parameters, so it is exact for one point as for many.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise, product

import numpy as np
from scipy import sparse
from scipy.special import roots_hermitenorm

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.families.base import Responses

_NEWTON_STEPS, _HALVINGS = 300, 60
# Rows times nodes in one block, whose arrays then stay in the processor's cache.
_CELLS = 30_000


@cache
def rule(points: int, dimensions: int) -> tuple[Floats, Floats]:
    """Nodes, and the logs of their weights over the normal kernel at each."""
    z, weight = roots_hermitenorm(points)
    z, weight = z[weight > 1e-300], weight[weight > 1e-300]
    grid = np.array(list(product(range(len(z)), repeat=dimensions)))
    return z[grid], (np.log(weight / weight.sum()) + z**2 / 2)[grid].sum(axis=1)


@dataclass(frozen=True, eq=False)
class Peak:
    """Each level's mode and the root of its inverse curvature, with each row's derivatives there."""

    mode: Floats
    root: Floats
    slope: Floats
    weight: Floats
    weight_slope: Floats

    def solve(self, vectors: Floats) -> Floats:
        return np.einsum("jab,jcb,jc->ja", self.root, self.root, vectors)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Rows with their levels, which are numbered from 0."""

    responses: Responses
    level: Integers
    _split: dict[int, list[tuple[slice, slice, "Clusters"]]] = field(default_factory=dict)

    @cached_property
    def _adder(self) -> sparse.csr_array:
        n = len(self.level)
        return sparse.csr_array((np.ones(n), (self.level, np.arange(n))))

    def total(self, by_row: Floats) -> Floats:
        return (self._adder @ by_row.reshape(len(by_row), -1)).reshape(-1, *by_row.shape[1:])

    def peak(self, eta: Floats, a: Floats) -> Peak:
        """By Newton's steps, halved for the levels where they overshoot."""

        def height(u: Floats) -> tuple[Floats, Floats, Floats]:
            at = eta + np.einsum("ia,ia->i", a, u[self.level])
            value, slope = self.responses.log_probability(at)
            return self.total(value) - (u**2).sum(axis=1) / 2, at, slope

        mode, outer = np.zeros((self._adder.shape[0], a.shape[1])), a[:, :, None] * a[:, None, :]
        top, at, slope = height(mode)
        for _ in range(_NEWTON_STEPS):
            weight, weight_slope = self.responses.curvature(at, slope)
            hessian = np.eye(a.shape[1]) + self.total(weight[:, None, None] * outer)
            peak = Peak(mode, _inverse_root(hessian), slope, weight, weight_slope)
            step = peak.solve(self.total(slope[:, None] * a) - mode)
            if not np.abs(step).max() > 1e-11:
                break
            for _ in range(_HALVINGS):
                higher, at, slope = height(mode + step)
                if not (fell := ~(higher > top - 1e-9 * (1 + np.abs(top)))).any():
                    break
                step[fell] /= 2
            mode, top = mode + step, higher
        return peak

    def integrate(self, eta: Floats, a: Floats, points: int) -> tuple[Floats, Floats, Floats]:
        """Each level's log likelihood, and its gradient in each row's `eta` and `a`."""
        peak, (z, log_weight) = self.peak(eta, a), rule(points, a.shape[1])
        level, mode, root = self.level, peak.mode, peak.root
        # A row's predictor, and a level's log prior, are sums over these functions of the node.
        powers = np.column_stack(
            [np.ones(len(z)), z, (z[:, :, None] * z[:, None]).reshape(len(z), -1)]
        )
        of_row = [
            eta + np.einsum("ia,ia->i", a, mode[level]),
            np.einsum("ia,iab->ib", a, root[level]),
        ]
        of_level = [
            -(mode**2).sum(axis=1) / 2,
            -np.einsum("ja,jab->jb", mode, root),
            -(root.mT @ root).reshape(len(mode), -1) / 2,
        ]
        found, slopes, moments = self._over_nodes(
            np.column_stack(of_row), np.column_stack(of_level), powers, log_weight
        )
        found += np.log(np.einsum("jaa->ja", root)).sum(axis=1)

        of_eta, moment = slopes[:, 0], slopes[:, 1:]
        mean_z, mean_zz = moments[:, 1 : 1 + z.shape[1]], moments[:, 1 + z.shape[1] :]
        of_a = of_eta[:, None] * mode[level] + np.einsum("iab,ib->ia", root[level], moment)
        of_mode = self.total(of_eta[:, None] * a) - mode - np.einsum("jab,jb->ja", root, mean_z)
        of_root = self.total(a[:, :, None] * moment[:, None, :])
        of_root -= mode[:, :, None] * mean_z[:, None, :] + root @ mean_zz.reshape(root.shape)
        via_eta, via_a = self._through_peak(peak, a, of_mode, of_root)
        return found, of_eta + via_eta, of_a + via_a

    def _over_nodes(
        self, of_row: Floats, of_level: Floats, powers: Floats, log_weight: Floats
    ) -> tuple[Floats, ...]:
        """The log of each level's sum; the posterior means of slope × power, and of each power."""
        found, linear = [], powers[:, : of_row.shape[1]]
        for rows, levels, block in self._blocks(len(powers)):
            value, slope = block.responses.log_probability(of_row[rows] @ linear.T)
            terms = block.total(value) + of_level[levels] @ powers.T + log_weight
            top = terms.max(axis=1, keepdims=True)
            share = np.exp(terms - top)
            mass = share.sum(axis=1, keepdims=True)
            slope *= share[block.level]
            found.append(
                (
                    (top + np.log(mass))[:, 0],
                    slope @ linear / mass[block.level],
                    share @ powers / mass,
                )
            )
        return tuple(np.concatenate(each) for each in zip(*found, strict=True))

    def _blocks(self, nodes: int) -> list[tuple[slice, slice, "Clusters"]]:
        """Runs of whole levels, whose rows must stand in their order. Answers come as a column."""
        if nodes not in self._split:
            starts = np.flatnonzero(np.diff(self.level, prepend=-1))
            firsts = np.flatnonzero(np.diff(starts * nodes // _CELLS, prepend=-1))
            edges = zip([*starts[firsts], len(self.level)], [*firsts, len(starts)], strict=True)
            self._split[nodes] = [
                (slice(i, k), slice(j, m), Clusters(self.responses[i:k, None], self.level[i:k] - j))
                for (i, j), (k, m) in pairwise(edges)
            ]
        return self._split[nodes]

    def _through_peak(
        self, peak: Peak, a: Floats, of_mode: Floats, of_root: Floats
    ) -> tuple[Floats, Floats]:
        """Carries gradients in the nodes' centre and scale back to the rows."""
        level, root, eye = self.level, peak.root, np.eye(a.shape[1])
        lower = np.tril(of_root.mT @ root + eye) * (1 - eye / 2)
        of_hessian = -root @ (lower + lower.mT) @ root.mT / 2
        pulled = np.einsum("iab,ib->ia", of_hessian[level], a)
        of_eta = np.einsum("ia,ia->i", pulled, a) * peak.weight_slope
        moved = peak.solve(of_mode + self.total(of_eta[:, None] * a))[level]
        of_eta -= peak.weight * np.einsum("ia,ia->i", moved, a)
        of_a = 2 * peak.weight[:, None] * pulled + peak.slope[:, None] * moved
        return of_eta, of_a + of_eta[:, None] * peak.mode[level]


def _inverse_root(hessian: Floats) -> Floats:
    if hessian.shape[-1] == 1:
        return hessian**-0.5
    return np.linalg.inv(np.linalg.cholesky(hessian)).mT
