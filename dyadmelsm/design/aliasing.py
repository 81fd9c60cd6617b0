"""Columns that empty cells or nested factors make redundant. They are left out, as in lme4."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.design.design import Alias, Design, Predictor
from dyadmelsm.design.matrices import TOLERANCE, decomposed
from dyadmelsm.errors import listing
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.coding import Column


def without_aliased(
    columns: tuple[Column, ...], index: Index, used: Mask, by_role: bool
) -> tuple[tuple[Column, ...], tuple[Alias, ...]]:
    """Any other redundancy stays, such as that of numeric predictors, and is refused later."""
    factors = {p.factor for c in columns for p in c.pieces if isinstance(p.coding, Mapping)}
    if len(factors) < 2:
        return columns, ()
    ordered = _in_order_of_r(columns)
    roots = [root.matrix for root in decomposed(ordered, index, used)]
    # Each role has its own coefficients, so a column must be redundant in the rows of each.
    matrices = roots if by_role else [np.vstack(roots)]
    found = [_redundant(matrix) for matrix in matrices]
    aliases = []
    for j in sorted(set(found[0]).intersection(*found)):
        causes = sorted({i for each in found for i in each[j]})
        weights = np.array([[each[j].get(i, 0.0) for i in causes] for each in found])
        alias = Alias(ordered[j], tuple(ordered[i] for i in causes), weights[[0, -1]])
        if _comes_from_cells(alias) and not (by_role and _loses_a_role(alias)):
            aliases.append(alias)
    lost = {alias.column for alias in aliases}
    kept = tuple(column for column in columns if column not in lost)
    # A predictor that adds nothing at all is a mistake in the formula, not an empty cell.
    if any(len(term.factors) == 1 for term in {c.term for c in lost} - {c.term for c in kept}):
        return columns, ()
    return kept, tuple(aliases)


def _comes_from_cells(alias: Alias) -> bool:
    numeric = _numeric_part(alias.column)
    has_categories = len(numeric) < len(alias.column.pieces)
    return has_categories and all(_numeric_part(cause) == numeric for cause in alias.causes)


def _loses_a_role(alias: Alias) -> bool:
    """A coefficient that both roles share cannot stand in for one of each role."""
    shared = [cause.term.shared for cause in alias.causes]
    same_for_both = alias.column.term.shared and np.allclose(*alias.weights[:, shared])
    return any(shared) and not same_for_both


def _numeric_part(column: Column) -> set[str]:
    return {piece.label for piece in column.pieces if not isinstance(piece.coding, Mapping)}


def _in_order_of_r(columns: tuple[Column, ...]) -> list[Column]:
    """In R a term's first factor changes fastest. The order decides which columns go."""
    ordered: list[Column] = []
    for _, group in groupby(columns, lambda column: column.term):
        own = list(group)
        labels = dict.fromkeys(piece.label for column in own for piece in column.pieces)
        place = {label: n for n, label in enumerate(labels)}
        ordered += sorted(own, key=lambda c: [place[piece.label] for piece in c.pieces[::-1]])
    return ordered


def _redundant(matrix: Floats) -> dict[int, dict[int, float]]:
    """Each column that earlier ones determine, with its weights on them."""
    norms = np.linalg.norm(matrix, axis=0)
    basis, kept, redundant = np.empty((len(matrix), 0)), [], []
    for j, left in enumerate(matrix.T):
        for _ in range(2):  # Once leaves too much rounding.
            left = left - basis @ (basis.T @ left)
        if (length := np.linalg.norm(left)) > TOLERANCE * norms[j]:
            basis = np.column_stack([basis, left / length])
            kept.append(j)
        else:
            redundant.append(j)
    scaled = np.linalg.lstsq(matrix[:, kept] / norms[kept], matrix[:, redundant])[0]
    return {
        j: {i: w / norms[i] for i, w in zip(kept, own, strict=True) if abs(w) > 1e-6 * norms[j]}
        for j, own in zip(redundant, scaled.T, strict=True)
    }


def is_estimable(predictor: Predictor, weights: Mapping[Column, float], member: int) -> bool:
    """Whether this sum of coefficients is the same whichever columns are left out."""
    return all(
        np.isclose(
            weights.get(alias.column, 0.0),
            alias.weights[member] @ np.array([weights.get(cause, 0.0) for cause in alias.causes]),
        )
        for alias in predictor.aliases
    )


def untestable(predictor: Predictor) -> list[Term]:
    """The terms whose type III test would depend on which columns were left out."""
    terms = dict.fromkeys(column.term for column in predictor.columns if column.term.factors)
    found = set()
    for alias in predictor.aliases:
        lost = alias.column.term
        found |= {cause.term for cause in alias.causes if not cause.term.identity <= lost.identity}
        if lost in terms:
            found |= {term for term in terms if term.identity < lost.identity}
    return [term for term in terms if term in found]


def note_on_aliases(part: str, predictor: Predictor) -> str:
    labels = listing([alias.column.label for alias in predictor.aliases], most=20)
    note = f"Left out of {part}, since cells are empty or factors are nested: {labels}."
    if terms := untestable(predictor):
        note += (
            f" The coefficients of {listing(terms, most=20)} compare only some of the cells, and "
            "have no overall test."
        )
    return note


def notes_on_aliases(design: Design) -> list[str]:
    return [note_on_aliases(part, own) for part, own in design.predictors.items() if own.aliases]
