"""The regression of a later outcome on a diary's effects."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis import contrasts
from dyadmelsm.analysis.posterior_results import Rope
from dyadmelsm.analysis.second_stage.results import SecondStageDiagnostics, SecondStageResults
from dyadmelsm.api.titles import with_title
from dyadmelsm.display.about import titled
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import FormulaError
from dyadmelsm.output.files import PathLike
from dyadmelsm.output.tables.build import Options
from dyadmelsm.output.tables.collection import Tables
from dyadmelsm.output.tables.second_stage import later_words, second_stage_sheet


@checks_arguments
class SecondStageFit(ResultTable):
    """What :meth:`Fit.second_stage` returns: its summary as a DataFrame, with a fit's methods.

    Whatever pandas makes of it, such as a selection of rows, is only a table. Each method's `prob`
    is by default the one that was given to ``second_stage``.
    """

    _metadata: ClassVar[list[str]] = ["_results", "_prob"]  # which pickling keeps
    _results: SecondStageResults
    _prob: float

    @classmethod
    def _from_results(cls, results: SecondStageResults, prob: float) -> Self:
        summary = titled(results.summary(prob), "Regression of {}", results.outcome, prob=prob)
        fit = cls(summary)
        fit.attrs, fit._results, fit._prob = summary.attrs, results, prob
        return fit

    def _or_own(self, prob: float | None) -> float:
        return self._prob if prob is None else prob

    @property
    def diagnostics(self) -> SecondStageDiagnostics:
        """``.ok`` for both stages, each problem in words, and the effects' reliabilities."""
        return self._results.diagnostics

    @with_title
    def summary(self, prob: float | None = None, standardised: bool = False) -> pd.DataFrame:
        """One row for each parameter: posterior mean, SD and equal-tailed interval, unrounded.

        `standardised` adds a column of that name, in SDs of the outcome and of the true effects.
        """
        return self._results.summary(self._or_own(prob), standardised)

    @with_title
    def hypothesis(
        self, text: contrasts.Statements, prob: float | None = None, rope: Rope = None
    ) -> pd.DataFrame:
        """Statements such as ``"sigma[woman] < sigma[man]"``, as in :meth:`Fit.hypothesis`."""
        asked = contrasts.hypotheses(self._results.design, text)
        return self._results.contrasts(asked, self._or_own(prob), rope)

    @with_title
    def partner_differences(self, prob: float | None = None, rope: Rope = None) -> pd.DataFrame:
        """The first role's parameter minus the second's, for each that both have."""
        asked = contrasts.partner_differences(self._results.design)
        if not asked:
            raise FormulaError("The roles share every parameter here. Remove shared(...).")
        return self._results.contrasts(asked, self._or_own(prob), rope)

    def slopes(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        prob: float | None = None,
        rope: Rope = None,
    ) -> pd.DataFrame:
        """The slope of `x` at values of the terms that it interacts with, as in :meth:`Fit.slopes`."""
        return self._results.slopes(x, at, self._or_own(prob), rope)

    def table(
        self,
        path: PathLike | None = None,
        prob: float | None = None,
        digits: int = 2,
        labels: Mapping[str, str] | None = None,
    ) -> Tables:
        """A table for a paper, with partners side by side. The arguments are :meth:`Fit.table`'s."""
        options = Options(digits=digits, labels=labels or {})
        own = {k: v for k, v in options.labels.items() if k != self._results.outcome}
        later_words(self._results, own).checked()
        sheet = second_stage_sheet(self._results, self._or_own(prob), options)
        return Tables([sheet])._written(path)
