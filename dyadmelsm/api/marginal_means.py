"""A table of marginal means, which can compare them."""

from typing import ClassVar, Self

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis.moderation.marginal_means import Comparisons
from dyadmelsm.analysis.posterior_results import Rope
from dyadmelsm.display.tables import ResultTable


@checks_arguments
class MarginalMeans(ResultTable):
    """What ``marginal_means`` returns: a DataFrame that also has :meth:`pairs`.

    Whatever pandas makes of it, such as a selection of rows, is only a table.
    """

    _internal_names_set: ClassVar[set[str]] = pd.DataFrame._internal_names_set | {"_comparisons"}
    _comparisons: Comparisons

    @classmethod
    def _of(cls, comparisons: Comparisons) -> Self:
        table = comparisons.table()
        means = cls(table)
        means.attrs, means._comparisons = table.attrs, comparisons
        return means

    def __reduce__(self) -> tuple[object, ...]:
        """The fit stays behind."""
        return ResultTable.copy, (self.copy(),)

    def pairs(
        self,
        adjust: str | None = None,
        reverse: bool = False,
        ratios: bool = False,
        prob: float | None = None,
        rope: Rope = None,
    ) -> pd.DataFrame:
        """The difference between every two means, on their scale: the earlier minus the later.

        Each role, and each value of ``by``, is a family of its own.

        Parameters
        ----------
        adjust
            For a likelihood fit's p values and intervals: ``"tukey"``, the default,
            ``"bonferroni"``, ``"holm"``, ``"sidak"``, ``"fdr"`` or ``"none"``.
        reverse
            The later minus the earlier.
        ratios
            With a log or logit link, ratios or odds ratios in place of differences.
        prob
            By default that of the means.
        rope
            For a Bayesian fit, as in :meth:`Fit.hypothesis`.
        """
        return self._comparisons.pairs(adjust, reverse, ratios, prob, rope)
