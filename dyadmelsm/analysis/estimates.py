"""What a figure needs of either kind of fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm.analysis.contrasts import Contrast, Function
from dyadmelsm.design.design import Design
from dyadmelsm.design.specification import Specification


class NotApplicable(ValueError):
    """The model has nothing for this figure to show."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """Draws along the first axis; a likelihood fit has one, and its `tests` give the intervals."""

    spec: Specification
    design: Design
    values: Floats
    effects: Sequence[Floats]
    tests: Callable[[list[Contrast], float], pd.DataFrame] | None = None
    has_effects: bool = True  # GEE has none, whatever the brackets say

    @cached_property
    def centre(self) -> tuple[Floats, list[Floats]]:
        """The parameters and the effects at their estimates."""
        return self.values.mean(axis=0), [each.mean(axis=0) for each in self.effects]

    def interval(
        self, linked: Function, back: Callable[[Floats, Floats], Floats], prob: float
    ) -> Floats:
        """Both ends for each column of `back(values, linked(values))`, which rises with `linked`."""
        check_probability(prob)
        found = linked(self.values)
        if self.tests is None:
            # Without interpolation, since a t distribution's SD is infinite in some draws.
            ends = [(1 - prob) / 2, (1 + prob) / 2]
            return np.quantile(back(self.values, found), ends, axis=0, method="inverted_cdf")
        columns = [Contrast(str(k), partial(_column, linked, k)) for k in range(found.shape[1])]
        return back(self.values, self.tests(columns, prob)[["lower", "upper"]].to_numpy().T)


def _column(function: Function, k: int, values: Floats) -> Floats:
    return function(values)[:, k]
