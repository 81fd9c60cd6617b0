"""A rough score of a latent outcome's items. It stands in for the outcome in rules, priors and figures."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.transforms import numeric

_LEAST_PAIRS = 5


def rough_loadings(values: Floats) -> Floats:
    """Each item's SD over the first's, with the sign of their correlation."""
    table = pd.DataFrame(values)
    signs = np.where(table.corr().iloc[0].to_numpy() < 0, -1.0, 1.0)
    return signs * table.std().to_numpy() / table[0].std()


def score(values: Floats, centres: Floats, loadings: Floats) -> Floats:
    """In the first item's units, from those that were answered. Items are along the last axis."""
    scaled, counts = (values - centres) / loadings, (~np.isnan(values)).sum(axis=-1)
    return centres[0] + np.nansum(scaled, axis=-1) / np.where(counts > 0, counts, np.nan)


def item_values(scope: Scope, formula: Formula) -> Floats | None:
    """(rows of the table, items)."""
    columns = [numeric(scope, item).take(scope.slots).data for item in formula.items]
    return np.column_stack(columns) if columns else None


def with_scores(scope: Scope, formula: Formula) -> Scope:
    """Each latent outcome gets a column, which hides any of that name."""
    names = [str(node) for each in formula.each for node in (each.outcome, *each.items)]
    for each in (each for each in formula.each if each.items):
        read = {piece for factor in formula.factors for piece in factor.walk()}
        for item in (x for x in each.items if names.count(str(x)) > 1 or x in read):
            raise FormulaError(
                f'"{item}" is an item of {each.outcome}, so it can have no other place in the model. '
                f"Use {each.outcome} there, or take it out of the items."
            )
        values = item_values(scope, each)
        assert values is not None
        learned = scope.learn(("items", each.outcome), lambda: _described(each, values))  # noqa: B023
        scope = replace(
            scope, frame=scope.frame.assign(**{each.outcome.value: score(values, *learned)})
        )
    return scope


def data_with_scores(data: DyadData | pd.DataFrame, formula: Formula) -> DyadData | pd.DataFrame:
    """For a formula that reads a latent outcome, and does not hold its items."""
    if not (isinstance(data, DyadData) and any(each.items for each in formula.each)):
        return data
    return DyadData._restored(with_scores(Scope.of(data), formula).frame, data.keys, data.index)


def _described(formula: Formula, values: Floats) -> tuple[Floats, Floats]:
    seen = ~np.isnan(values)
    for item, own, with_others in zip(
        formula.items, values.T, (seen & (seen.sum(1) > 1)[:, None]).T, strict=True
    ):
        if with_others.sum() < _LEAST_PAIRS or not np.ptp(own[with_others]):
            raise DataError(
                f'The item "{item}" never varies, or is hardly ever answered with another. Take it out '
                f"of {formula.outcome}."
            )
    return np.nanmean(values, axis=0), rough_loadings(values)
