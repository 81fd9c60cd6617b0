"""A part's columns, made orthonormal so that no unit or origin of a predictor troubles the fit."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import Reduced, parameter_matrix, reduced_fixed


@dataclass(frozen=True, eq=False)
class Fixed:
    """`matrix @ working` is the part's predictor, whose coefficients are `basis @ working`."""

    places: Integers
    matrix: Floats
    basis: Floats

    @classmethod
    def of(cls, design: Design, part: str) -> "Fixed":
        n, predictor = design.n_rows, design.predictors.get(part)
        if predictor is None or not predictor.columns:
            return cls(np.empty(0, np.intp), np.empty((n, 0)), np.empty((0, 0)))
        reduced = reduced_fixed(design, part)
        places, matrix = parameter_matrix(design, part)
        basis = orthonormal(reduced) * np.sqrt(predictor.used.sum())
        return cls(places, matrix @ basis, basis)


def rough_mean(design: Design, fixed: Fixed) -> Floats:
    """Working coefficients that put every row's predictor near a typical answer."""
    typical = design.family.typical(design.outcome.answers)["mu"]
    return (typical - design.offset()) @ fixed.matrix / design.n_rows


def orthonormal(reduced: Reduced) -> Floats:
    """An upper triangular matrix that makes the columns orthonormal."""
    root = np.linalg.qr(reduced.matrix, mode="r")
    # Columns of different members are orthogonal; rounding must not link them.
    root[np.abs(root) < 1e-13 * np.linalg.norm(root, axis=0)] = 0
    return np.linalg.inv(root * np.sign(np.diag(root))[:, None])
