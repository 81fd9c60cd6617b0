"""A sandwich covariance that holds with few clusters.

Residuals are smaller than errors, most of all in clusters of high leverage; Mancl and DeRouen (2001)
undo that. A contrast's df is the effective number of clusters that inform it, by Satterthwaite's rule.
"""

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.engines.likelihood.estimate import Reference

_WHOLE = 1 - 1e-7


def corrected_sandwich(
    places: Integers, basis: Floats, scores: Floats, information: Floats
) -> Reference:
    """From each cluster's scores, (clusters, p), and information, (clusters, p, p)."""
    # In these coordinates the information sums to I, and each cluster's is its leverage.
    root = np.linalg.inv(np.linalg.cholesky(information.sum(axis=0))).T
    leverage, axes = np.linalg.eigh(root.T @ information @ root)
    alone = leverage > _WHOLE
    inflation = 1 / np.where(alone, np.inf, 1 - leverage)
    shifts = np.einsum("iab,ib->ia", axes, inflation * np.einsum("iab,ia->ib", axes, scores @ root))
    expected = (axes * (leverage * inflation)[:, None]) @ axes.swapaxes(1, 2)
    # Only sums of products over clusters matter, and a triangular factor has the same in fewer rows.
    size = len(root)
    slopes = np.linalg.qr(expected.reshape(-1, size**2), mode="r").reshape(-1, size, size)
    return Reference(
        places,
        basis @ root,
        expected.sum(axis=0),
        slopes,
        2 * np.eye(len(slopes)),
        adjusted=shifts.T @ shifts,
        of_one_cluster=axes.swapaxes(1, 2)[alone],
    )
