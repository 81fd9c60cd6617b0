"""What turns a coefficient of the mean into SDs of the outcome for one SD of its predictor."""

from functools import cached_property

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.effect_sizes import explained, row_variances
from dyadmelsm.design.calendar_terms import person_means
from dyadmelsm.design.design import Design
from dyadmelsm.formula.coding import Column


def is_within(column: Column) -> bool:
    """Whether it holds deviations from the person's level, and no differences between persons."""
    nodes = (node for factor in column.term.factors for node in factor.walk())
    return bool(column.lags) or any(node.is_call("within") for node in nodes)


class Standardiser:
    """`design` has draws of its latent factors, and `values` is one row of parameters."""

    def __init__(self, design: Design, values: Floats) -> None:
        self.design, self.values = design, values[None]

    def unit(self, column: Column) -> float:
        if not self.design.family.has_latent_sd:
            return float(column.observed.std())
        return float(column.observed.std() / (self._within if is_within(column) else self._total))

    @cached_property
    def _rows(self) -> dict[str, Floats]:
        return row_variances(self.design, self.values)

    @cached_property
    def _total(self) -> float:
        if self.design.family.is_continuous:
            return float(self.design.outcome.values.std())
        rows = self._rows
        return float(np.sqrt(rows["fixed"].var() + (rows["random"] + rows["residual"]).mean()))

    @cached_property
    def _within(self) -> float:
        index = self.design.index

        def deviations(column: Column) -> Floats:
            x = column.observed
            return x if is_within(column) else x - person_means(x, index)[index.person]

        variance = explained(self.design, self.values, deviations) + self._rows["residual"]
        return float(np.sqrt(variance.mean()))
