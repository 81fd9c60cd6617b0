"""Correlations between the residuals of different outcomes.

A pair's standardised residuals are z = G w, where w is their sum and their difference, each scaled to
a variance of 1, and G follows from the pair's own rho. The w of all outcomes correlate by one matrix
C. So any rho on any occasion gives a possible distribution, whichever member or outcome comes first.
The correlations that are reported are those of z, G C G', at each outcome's average rho.
"""

from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Coupling, Design
from dyadmelsm.probability.links import Array, link

_SIGNS = np.array([[1.0, 1.0], [1.0, -1.0]])
_LEAST_EIGENVALUE = 0.05


def pair_scales(rho: Array, xp: Any) -> tuple[Array, Array]:
    """Each member's weight on the sum, and the first's on the difference."""
    return xp.sqrt((1 + rho) / 2), xp.sqrt((1 - rho) / 2)


def pair_loadings(rho: Array, outcomes: int, members: int, xp: Any) -> Array:
    """G, from each series' rho along the last axis."""
    if members == 1:
        return np.eye(outcomes)
    scales = xp.sqrt((1 + np.tile(_SIGNS[1], outcomes) * rho) * 0.5)
    return np.kron(np.eye(outcomes), _SIGNS) * scales[..., None, :]


def of_residuals(covariance: Array, outcomes: int, members: int, xp: Any) -> tuple[Array, ...]:
    """Each series' log SD and Fisher z, and C."""
    own = np.arange(outcomes * members)
    sd = xp.sqrt(covariance[..., own, own])
    cor = covariance / (sd[..., None] * sd[..., None, :])
    if members == 1:
        return xp.log(sd), 0 * sd, cor
    rho = cor[..., own, own ^ 1]
    scales = xp.sqrt((1 + np.tile(_SIGNS[1], outcomes) * rho) * 2)
    signs = np.kron(np.eye(outcomes), _SIGNS)
    coupling = signs @ cor @ signs / (scales[..., None] * scales[..., None, :])
    return xp.log(sd), xp.arctanh(rho), coupling


def _scales(coupling: Coupling, fisher_z: Any, xp: Any) -> Array:
    """Of each sum and difference at the average rho. `fisher_z` gives a parameter by its place."""
    zero = 0 * fisher_z(int(coupling.cor.max()))
    averages = [sum((w * fisher_z(place) for place, w in terms), zero) for terms in coupling.rho]
    return xp.stack([x for z in averages for x in pair_scales(xp.tanh(z), xp)], axis=-1)


def _signs(coupling: Coupling) -> Floats:
    return np.kron(np.eye(len(coupling.rho)), _SIGNS)


def sampled_matrix(coupling: Coupling, theta: Array, xp: Any) -> Array:
    places = coupling.whitened
    return xp.tanh(theta[..., places]) * (places >= 0) + np.eye(len(places))


def reported_matrix(coupling: Coupling, theta: Array, xp: Any) -> Array:
    matrix = sampled_matrix(coupling, theta, xp)
    if coupling.members == 1:
        return matrix
    G = _signs(coupling) * _scales(coupling, lambda place: theta[..., place], xp)[..., None, :]
    return G @ matrix @ xp.swapaxes(G, -1, -2)


def whitened(design: Design, values: Array, xp: Any) -> Array:
    """C, from the reported parameters."""
    coupling = design.coupling
    if coupling is None:
        return np.eye(sum(map(design.members, design.responses)))
    between = values[..., coupling.cor] * (coupling.cor >= 0)
    if coupling.members == 2:

        def fisher_z(place: int) -> Array:
            return link(design.parameters[place].link, values[..., place], xp)

        back = _signs(coupling) / (2 * _scales(coupling, fisher_z, xp)[..., None])
        between = back @ between @ xp.swapaxes(back, -1, -2)
    return between + np.eye(len(coupling.cor))


def shrink_until_possible(coupling: Coupling, theta: Floats) -> None:
    """Draws of each correlation alone need not make a matrix. This scales those down that do not."""
    least = np.linalg.eigvalsh(sampled_matrix(coupling, theta, np))[:, :1]
    places = np.unique(coupling.whitened[coupling.whitened >= 0])
    share = np.where(least > 0, 1, (1 - _LEAST_EIGENVALUE) / (1 - least))
    theta[:, places] = np.arctanh(share * np.tanh(theta[:, places]))
