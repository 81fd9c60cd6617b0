"""The features of a diary that a location scale model should reproduce."""

import numpy as np
import pandas as pd
from scipy import sparse

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.families.gaussian import usual_step

_LEAST_ROWS_FOR_AN_SD = 3


def statistics(design: Design, series: Floats) -> pd.DataFrame:
    """For (draws, rows) answers, one row of statistics each. Those that the data lack are left out."""
    y, index = series.T, design.index
    persons, person, size = np.unique(index.person, return_inverse=True, return_counts=True)
    long = size >= _LEAST_ROWS_FOR_AN_SD
    has_persons = (design.dyadic or bool(design.groupings[0].effects)) and long.sum() > 2
    cells = person if has_persons else index.member * bool(design.roles)
    means = _means(y, cells)
    deviation = y - means[cells]
    squares = deviation**2
    found = {"mean": y.mean(axis=0), "SD": y.std(axis=0)}
    # A conditional model holds the partner's answers fixed.
    other = design.outcome.values[:, None] if design.conditional else y
    other_means = _means(other, cells) if design.conditional else means

    if has_persons:
        sds = np.sqrt(_means(squares, person)[long] * (size / np.maximum(size - 1, 1))[long, None])
        found = {
            "mean of person means": means.mean(axis=0),
            "SD of person means": means.std(axis=0),
            "mean of person SDs": sds.mean(axis=0),
            "SD of person SDs": sds.std(axis=0),
            "correlation of person means and SDs": _correlation(means[long], sds),
        }
        first = np.flatnonzero((np.diff(persons) == 1) & (persons[:-1] % 2 == 0))
        if len(first) > 2:
            found["partner correlation of means"] = _correlation(
                means[first], other_means[first + 1]
            )
    paired = np.flatnonzero((index.partner_row >= 0) & (design.conditional | (index.member == 0)))
    if len(paired) > 2:
        theirs = other - other_means[cells] if design.conditional else deviation
        found["partner correlation"] = _correlation(
            deviation[paired], theirs[index.partner_row[paired]]
        )
    earlier = index.earlier_row(1)
    if index.has_days and (earlier >= 0).sum() > 2:
        found["lag-1 correlation"] = _correlation(
            deviation[earlier >= 0], deviation[earlier[earlier >= 0]]
        )
    found["skew"] = _dot(squares, deviation) / len(y) / squares.mean(axis=0) ** 1.5
    half_step = usual_step(design.outcome.values) / 2
    found["share at floor"] = (y < design.outcome.values.min() + half_step).mean(axis=0)
    found["share at ceiling"] = (y > design.outcome.values.max() - half_step).mean(axis=0)
    return pd.DataFrame(found)


def _means(y: Floats, cells: Integers) -> Floats:
    weights = 1 / np.bincount(cells)[cells]
    return sparse.csr_array((weights, (cells, np.arange(len(cells))))) @ y


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", *np.broadcast_arrays(a, b))


def _correlation(a: Floats, b: Floats) -> Floats:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b))
