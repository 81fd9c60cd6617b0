"""What the uncertainty of the predicted levels' shrinkage adds to that of the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.day_levels import DayLevels
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import parameter_matrix
from dyadmelsm.design.specification import Specification
from dyadmelsm.design.true_means import Remembering, is_centred, true_means_of
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.scope import Scope, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import PREDICTED_LEVELS, evaluate


def level_shifts(spec: Specification, design: Design, values: Floats) -> Floats:
    """(groups, parameters): S, where S'S is the jackknife covariance that the levels cause.

    Other levels move each linear predictor, and the coefficients move so as to undo that. The move
    lies almost in the span of the columns, so least squares finds them, whatever the engine.
    """
    means, days = true_means_of(design), DayLevels.among(design.learned)
    if not any(x and x.jackknife for x in (means, days)) or not isinstance(spec.data, DyadData):
        return np.zeros((0, len(values)))
    scope = Remembering.like(Scope.of(spec.data, design.learned))
    jackknives: list[list[dict[object, object]]] = []
    if means and means.jackknife:
        jackknives.append([{PREDICTED_LEVELS: x} for x in means.levels(scope, means.jackknife)])
    if days and days.jackknife:
        jackknives.append([days.as_learned(scope, model) for model in days.jackknife])
    return np.vstack([_shifts(design, values, scope, each) for each in jackknives])


def _shifts(
    design: Design, values: Floats, scope: Scope, jackknife: list[dict[object, object]]
) -> Floats:
    parts = {
        part: predictor
        for part, predictor in design.predictors.items()
        if any(is_centred(f) for column in predictor.columns for f in column.term.factors)
    }
    factors = {p.factor for each in parts.values() for c in each.columns for p in c.pieces}
    kept = {k: v for k, v in design.learned.items() if not (isinstance(k, Node) and _is_mean(k))}
    moved = []
    for levels in jackknife:
        other = replace(scope, learned=kept | levels)
        moved.append(
            {
                factor: evaluate(other, factor).take(scope.slots).take(design.rows)
                for factor in filter(is_centred, factors)
            }
        )
    shifts, values = np.zeros((len(moved), len(values))), np.nan_to_num(values)
    for part, predictor in parts.items():
        coefficients = values[predictor.coef[:, design.index.member]]
        own = list(zip(predictor.columns, coefficients, strict=True))
        changes = np.column_stack([sum(b * _change(c, each) for c, b in own) for each in moved])
        (places, matrix), used = parameter_matrix(design, part), predictor.used
        matrix = _weighted(matrix[used], design.index.person[used])
        size = np.linalg.norm(matrix, axis=0)
        changes = _weighted(changes[used], design.index.person[used])
        shifts[:, places] = -np.linalg.lstsq(matrix / size, changes)[0].T / size
    return (shifts - shifts.mean(axis=0)) * np.sqrt(1 - 1 / len(shifts))


def with_level_error(estimate: Estimate, shifts: Floats) -> Estimate:
    return replace(estimate, covariance=estimate.covariance + shifts.T @ shifts)


@dataclass(frozen=True, eq=False)
class _Widened(Reference):
    added: Floats | float = 0.0

    @property
    def for_errors(self) -> Floats:
        return super().for_errors + self.added


def widened(reference: Reference, design: Design, estimate: Estimate) -> Reference:
    """For tests: with all that the estimate's covariance holds beyond the engine's own."""
    if not (true_means_of(design) or DayLevels.among(design.learned)):
        return reference
    own, back = estimate.reference, np.linalg.inv(reference.basis)
    added = estimate.covariance[np.ix_(own.places, own.places)]
    added = added - own.basis @ own.for_errors @ own.basis.T
    return _Widened(**vars(reference), added=np.nan_to_num(back @ added @ back.T))


def _is_mean(node: Node) -> bool:
    return node.is_call("within", "between")


def _change(column: Column, moved: Mapping[Node, Value]) -> Floats | float:
    if not any(piece.factor in moved for piece in column.pieces):
        return 0.0
    each = [p.read(moved[p.factor]) if p.factor in moved else p.fitted for p in column.pieces]
    return np.nan_to_num(np.prod(each, axis=0) - column.observed)


def _weighted(matrix: Floats, person: np.ndarray) -> Floats:
    """As under a random intercept that is as large as the residual."""
    counts = np.bincount(person)
    share = (1 - 1 / np.sqrt(1 + counts)) / counts.clip(1)
    return matrix - np.column_stack([share * np.bincount(person, x) for x in matrix.T])[person]
