"""Type III F tests of the mean's terms.

A term is tested with the categorical predictors that it interacts with averaged over their levels,
so that no test depends on a reference level, and with numeric ones at zero.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.likelihood.wald import Wald
from dyadmelsm.design.aliasing import untestable
from dyadmelsm.formula.algebra import INTERCEPT, Term
from dyadmelsm.formula.coding import Column
from dyadmelsm.probability.parameters import with_partner


def anova_table(wald: Wald) -> pd.DataFrame:
    design, values = wald.design, np.nan_to_num(wald.estimate.values)
    predictor, found = design.predictors["mu"], {}
    skipped = [INTERCEPT, *untestable(predictor)]
    for term in dict.fromkeys(c.term for c in predictor.columns if c.term not in skipped):
        by_column = _hypothesis(term, predictor.columns)
        by_member = [by_column @ np.eye(len(values))[coef] for coef in predictor.coef.T]
        tests: dict[str | None, Floats] = {None: np.mean(by_member, axis=0)}
        if design.roles and not term.shared:
            tests = dict(zip(design.roles, by_member, strict=True))
        for role, weights in tests.items():
            labels = {"term": str(term), "partner": role}
            found[with_partner(str(term), role)] = labels | wald.f_test(weights, weights @ values)
    if not found:
        raise ValueError("The mean has no predictors to test. summary() tests the intercept.")
    return pd.DataFrame.from_dict(found, "index").rename_axis("name")


def _hypothesis(term: Term, columns: tuple[Column, ...]) -> Floats:
    """Weights on all columns: what each, once averaged, adds to each of the term's own."""
    own = np.array([column.term == term for column in columns])
    within = np.array([column.term.identity <= term.identity for column in columns])
    containing = np.array([column.term.identity >= term.identity for column in columns])
    averaged = np.column_stack(
        [_averaged(c, [columns[j] for j in np.flatnonzero(own)]) for c in columns]
    )
    weights = np.linalg.lstsq(averaged[:, within], averaged)[0][own[within]]
    return weights * containing


def _averaged(column: Column, own: list[Column]) -> Floats:
    """A column on the grid of the tested term's factors, averaged over its other factors.

    A categorical factor's axis holds its levels; a numeric one's holds the multiples of 1 and of
    each of its columns.
    """
    pieces = {piece.factor: piece for piece in column.pieces}
    axes = []
    for k, like in enumerate(own[0].pieces):
        piece = pieces.pop(like.factor, None)
        if isinstance(like.coding, Mapping):
            coding = piece.coding if piece and isinstance(piece.coding, Mapping) else {}
            axes.append([coding.get(level, 1.0) for level in like.coding])
        else:
            labels = dict.fromkeys([None, *(each.pieces[k].label for each in own)])
            axes.append([float(label == (piece and piece.label)) for label in labels])
    for piece in pieces.values():
        axes.append(
            [np.mean([*piece.coding.values()]) if isinstance(piece.coding, Mapping) else 0.0]
        )
    return np.prod(list(product(*axes)), axis=1)
