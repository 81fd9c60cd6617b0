"""What turns a coefficient of the mean into SDs of the outcome for one SD of its predictor."""

from functools import cached_property

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.effect_sizes import explained, row_variances
from dyadmelsm.design.calendar_terms import person_means
from dyadmelsm.design.design import Design
from dyadmelsm.design.true_means import is_centred, true_means_of
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.transforms import linear_form


def is_within(column: Column) -> bool:
    """Whether it holds deviations from the person's level, and no differences between persons."""
    nodes = (node for factor in column.term.factors for node in factor.walk())
    return bool(column.lags) or any(node.is_call("within") for node in nodes)


class Standardiser:
    """`design` has draws of its latent factors, and `values` is one row of parameters."""

    def __init__(self, design: Design, values: Floats) -> None:
        self.design, self.values = design, values[None]

    def unit(self, column: Column) -> float:
        if column.lags:
            # A lag and what it predicts are the same deviation, one occasion apart.
            return abs(sum(weight for _, weight in column.lags[0].weights))
        sd = float(column.observed.std()) * self._widening(column)
        if not self.design.family.has_latent_sd:
            return sd
        return sd / (self._within if is_within(column) else self._total)

    def _widening(self, column: Column) -> float:
        """The true SD over the column's. Estimated levels leave too little spread around them."""
        if column.latents or len(column.pieces) != 1 or not is_centred(column.pieces[0].factor):
            return 1.0
        form = linear_form(column.pieces[0].factor, self.design.learned)
        means = true_means_of(self.design)
        if means and (missed := means.missed_variance(form)):
            return float(np.sqrt(1 + missed / column.observed.var()))
        return self._for_own_means if is_within(column) else 1.0

    @cached_property
    def _for_own_means(self) -> float:
        """Each person's observed mean takes one degree of freedom from the deviations."""
        rows, persons = self.design.n_rows, len(np.unique(self.design.index.person))
        return float(np.sqrt(rows / max(rows - persons, 1)))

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
            if is_within(column):
                return x * self._widening(column)
            return (x - person_means(x, index)[index.person]) * self._for_own_means

        variance = explained(self.design, self.values, deviations, lambda column: column.observed)
        return float(np.sqrt((variance + self._rows["residual"]).mean()))
