"""The residuals' precision matrix, which is sparse where their covariance is not.

Under ar(1) a couple's residuals are a Markov chain as long as both members have one at every
occasion. So an answer that one member missed gets a cell of its own, which is integrated out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.density.simulation import walk
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.columns import Fixed
from dyadmelsm.engines.likelihood.sparse import COMPLEX_STEP, pattern_of
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability import residuals
from dyadmelsm.probability.links import inverse_link, link

_QUICKEST = 0.05  # a decay's shortest time constant, in usual gaps


def usual_gap(index: Index) -> float:
    """Between a couple's occasions, in intervals."""
    gaps = residuals.Timeline.of(index).gap
    return float(np.median(gaps[gaps > 0]))


@dataclass(frozen=True)
class _Carry:
    """ar(1) from its working value, which in whole steps is its atanh.

    In continuous time the time constant grows as a square from its least value. So an optimum at
    that end is an ordinary one, as that of an SD of 0 is.
    """

    gap: float | None  # the usual one, in continuous time

    def value(self, working: Floats) -> Floats:
        if self.gap is None:
            return np.tanh(working)
        return np.exp(-1 / (self.gap * (_QUICKEST + np.sinh(working) ** 2)))

    def working(self, value: Floats) -> Floats:
        if self.gap is None:
            return np.arctanh(value)
        constant = -1 / (self.gap * np.log(np.maximum(value, 1e-300)))
        return np.arcsinh(np.sqrt(np.maximum(constant - _QUICKEST, 0)))

    def start(self, value: float) -> float:
        """`value` lies between -1 and 1, and in continuous time stands for a like place in its range."""
        return np.arctanh(value) if self.gap is None else 0.75 + value


class Residual:
    """A function of `psi`: the working coefficients of sigma and of rho, then those of ar(1).

    The precision is relative to the scale, which is the geometric mean of the rows' SDs.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.sigma, self.rho = Fixed.of(design, "sigma"), Fixed.of(design, "rho")
        carry, self._carry_of_member = np.unique(np.array(design.ar, np.intp), return_inverse=True)
        self.places = np.concatenate([self.sigma.places, self.rho.places, carry])
        self._ends = np.cumsum([len(self.sigma.places), len(self.rho.places)])
        self.size = len(self.places)
        self._ar = _Carry(usual_gap(design.index) if design.index.interval else None)
        self.log_scale = np.zeros(self.size)  # the scale's log is this times psi
        self.log_scale[: self._ends[0]] = self.sigma.matrix.mean(axis=0)
        self.plain = self.size == 1 and np.ptp(self.sigma.matrix) == 0
        self.cells, self.couple_of_cell = design.n_rows, design.index.dyad
        if self.plain:
            self.pattern = pattern_of(np.arange(self.cells + 1), np.arange(self.cells), self.cells)
        else:
            self._lay_out()

    def _lay_out(self) -> None:
        index = self.design.index
        cell = np.full((index.occasion[-1] + 1, 2), -1)
        cell[index.occasion, index.member] = np.arange(len(index))
        row = cell.max(axis=1)
        self._row_of_occasion = row
        self._rho_matrix, self._gap = self.rho.matrix[row], np.zeros(len(row))
        if self.design.ar:
            line = residuals.Timeline.of(index)
            self._gap = line.gap[line.turn[row], index.dyad[row]]
            if len(self.rho.places) or index.member.any():
                self.cells = cell.size
                missed = index.dyad[row[np.nonzero(cell < 0)[0]]]
                self.couple_of_cell = np.append(index.dyad, missed)
                cell[cell < 0] = np.arange(len(index), self.cells)
            before = np.where(self._gap[:, None] > 0, np.roll(cell, 1, axis=0), -1)
            cell = np.hstack([cell, before])
        self._whole, cell = (cell[:, :2] >= 0).all(axis=1), cell.T
        i, j = np.broadcast_arrays(cell[:, None], cell)
        kept = np.flatnonzero((i >= 0) & (j >= 0))
        keys, entry = np.unique((i * self.cells + j).ravel()[kept], return_inverse=True)
        self._collect = sparse.csr_array((np.ones(len(kept)), (entry, kept)), (len(keys), i.size))
        self._cells_of_entry = np.divmod(keys, self.cells)
        pointers = np.searchsorted(keys, np.arange(self.cells + 1) * self.cells)
        self.pattern = pattern_of(pointers, self._cells_of_entry[1], self.cells)

    @property
    def carry(self) -> Floats:
        """(rows, carry-over parameters): 1 for the one that a row follows."""
        count = self.size - self._ends[1]
        if not count:
            return np.empty((self.design.n_rows, 0))
        return np.eye(count)[self._carry_of_member[self.design.index.member]]

    def _parts(self, psi: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's log SD, rho's working coefficients, and each member's carry-over."""
        sigma, rho, carry = np.split(psi, self._ends)
        phi = self._ar.value(carry)[self._carry_of_member] if len(carry) else np.zeros(2)
        return self.sigma.matrix @ sigma, rho, phi

    def precision(self, psi: Floats) -> tuple[Floats, float]:
        """Its entries on `pattern`, and its log determinant."""
        if self.plain:
            return np.ones(self.cells), 0.0
        log_sd, coefficients, phi = self._parts(psi)
        blocks, determinant = self._by_occasion(self._rho_matrix @ coefficients, phi)
        entries = self._collect @ blocks.ravel() * self._scales(psi, log_sd)
        return entries, -np.log(determinant).sum()

    def log_variances(self, psi: Floats) -> Floats:
        """By row. A couple's sum is the log determinant of its residuals' covariance."""
        log_sd, coefficients, phi = self._parts(psi)
        logs = 2 * log_sd
        if not self.plain:
            determinant = self._by_occasion(self._rho_matrix @ coefficients, phi)[1]
            logs[self._row_of_occasion] += np.log(determinant)
        return logs

    def _scales(self, psi: Floats, log_sd: Floats) -> Floats:
        """What turns each entry of the standardised residuals' precision into the residuals' own."""
        inverse_sd = np.ones(self.cells, psi.dtype)
        inverse_sd[: len(log_sd)] = np.exp(self.log_scale @ psi - log_sd)
        return inverse_sd[self._cells_of_entry[0]] * inverse_sd[self._cells_of_entry[1]]

    def _by_occasion(self, fisher_z: Floats, phi: Floats) -> tuple[Floats, Floats]:
        """Of the standardised residuals: what each occasion adds to the precision of its cells and
        those before, as (cells, cells, occasions); and the determinant of its covariance."""
        rho = np.tanh(fisher_z) * self._whole
        var1, var2, cov = 1 + 0 * rho, 1 + 0 * rho, rho
        if self.design.ar:
            *keep, var1, var2, cov = residuals.predict_step(
                (1, 1, 0, 0), self._gap, rho, phi, self.design.index, np
            )
            var2 = np.where(self._whole, var2, 1)
        determinant, size = var1 * var2 - cov**2, 4 if self.design.ar else 2
        blocks = np.empty((size, size, len(rho)), determinant.dtype)
        blocks[:2, :2] = np.array([[var2, -cov], [-cov, var1]]) * (1 / determinant)
        if self.design.ar:
            back = -np.array(keep)
            np.multiply(blocks[:2, :2], back, out=blocks[:2, 2:])
            np.multiply(blocks[:2], back[:, None], out=blocks[2:])
        return blocks, determinant

    def gradient(self, psi: Floats, entries: Floats, by_entries: Floats) -> Floats:
        """Of a function with these slopes in the precision's entries, less its log determinant."""
        log_sd, coefficients, phi = self._parts(psi)
        by_cell = 2 * np.bincount(self._cells_of_entry[0], by_entries * entries)[: len(log_sd)]
        found = by_cell.sum() * self.log_scale
        found[: self._ends[0]] -= by_cell @ self.sigma.matrix
        fisher_z, step = self._rho_matrix @ coefficients, 1j * COMPLEX_STEP
        by_blocks = self._collect.T @ (by_entries * self._scales(psi, log_sd))
        by_blocks = by_blocks.reshape(-1, len(fisher_z))

        def by_occasion(fisher_z: Floats, phi: Floats) -> Floats:
            blocks, determinant = self._by_occasion(fisher_z, phi)
            change = np.einsum("ij,ij->j", by_blocks, blocks.imag.reshape(by_blocks.shape))
            return (change + determinant.imag / determinant.real) / COMPLEX_STEP

        if len(coefficients):
            found[slice(*self._ends)] = by_occasion(fisher_z + step, phi) @ self._rho_matrix
        for j, moved in enumerate(psi[self._ends[1] :] + step * np.eye(self.size - self._ends[1])):
            moved_phi = self._ar.value(moved)[self._carry_of_member]
            found[self._ends[1] + j] = by_occasion(fisher_z, moved_phi).sum()
        return found

    def absolute_slope(self, psi: Floats, j: int) -> Floats:
        """The derivative of the entries in `psi[j]`, with the change of scale left in."""
        entries = self.precision(psi + 1j * COMPLEX_STEP * (np.arange(self.size) == j))[0]
        return entries.imag / COMPLEX_STEP - 2 * self.log_scale[j] * entries.real

    def start(self, sd: float, carry: float) -> Floats:
        """The columns are orthonormal, so this is the nearest to a constant SD."""
        psi = self.log_scale * np.log(sd)
        psi[self._ends[1] :] = self._ar.start(carry)
        return psi

    def values(self, psi: Floats) -> Floats:
        """The reported parameters at `places`."""
        sigma, rho, carry = np.split(psi, self._ends)
        linked = np.concatenate([self.sigma.basis @ sigma, self.rho.basis @ rho])
        links = (self.design.parameters[place].link for place in self.places)
        values = [inverse_link(name, x, np) for name, x in zip(links, linked, strict=False)]
        return np.concatenate([values, self._ar.value(carry)])

    def working(self, values: Floats) -> Floats:
        """`psi`, from all of the model's parameters."""
        scales, carry = np.split(self.places, self._ends[1:])
        linked = [link(self.design.parameters[p].link, values[p], np) for p in scales]
        sigma, rho = np.split(np.array(linked), self._ends[:1])
        solved = np.linalg.solve(self.sigma.basis, sigma), np.linalg.solve(self.rho.basis, rho)
        return np.concatenate([*solved, self._ar.working(values[carry])])

    def draw(self, psi: Floats, rng: np.random.Generator) -> Floats:
        if self.plain:
            return np.exp(self.log_scale @ psi) * rng.standard_normal(self.cells)
        log_sd, coefficients, phi = self._parts(psi)
        rho = np.tanh(self.rho.matrix @ coefficients)
        values = np.zeros(len(self.design.parameters))
        if self.design.ar:
            values[list(self.design.ar)] = phi
        parts = {"mu": 0 * rho, "sigma": log_sd, "rho": np.arctanh(rho)}
        return walk(self.design, Predicted(parts, values, self.design.index.member), rng).response
