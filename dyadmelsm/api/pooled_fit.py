"""Fits to imputed data sets, as one."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis import contrasts
from dyadmelsm.analysis.imputations import PooledEstimates, PooledPosterior
from dyadmelsm.analysis.moderation.slopes import slopes_table
from dyadmelsm.analysis.posterior_results import Rope, with_rope
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.api.titles import with_title
from dyadmelsm.output.plots.fit_plots import Plots
from dyadmelsm.output.text import printed_summary


@checks_arguments
class PooledFit[M](BaseFit[M]):
    """What :func:`pool` returns. Its methods are those of :class:`Fit` and :class:`LikelihoodFit`.

    ``ddf`` is for likelihood fits, and ``rope`` for Bayesian ones.

    Attributes
    ----------
    fits
        The fits that were pooled.
    diagnostics
        ``.ok`` if all have converged, and each problem with its fit's number.
    """

    def __init__(self, fits: Sequence[BaseFit]) -> None:
        each = [fit._results for fit in fits]
        results = (PooledPosterior if each[0].is_bayesian else PooledEstimates)(each)
        super().__init__(fits[0].model, results)
        self.fits, self.diagnostics = list(fits), results.diagnostics

    @with_title
    def summary(
        self, prob: float = 0.95, ddf: str | None = None, standardised: bool = False
    ) -> pd.DataFrame:
        """One row for each parameter. By Rubin's rules, ``fmi`` is the fraction of missing information."""
        return printed_summary(self._results.tested_by(ddf), prob, standardised)

    @with_title
    def hypothesis(
        self,
        text: contrasts.Statements,
        prob: float = 0.95,
        ddf: str | None = None,
        rope: Rope = None,
    ) -> pd.DataFrame:
        """Statements about parameters by name, such as ``"x[woman] > x[man]"``."""
        asked = contrasts.hypotheses(self._design, text)
        return self._results.tested_by(ddf).contrasts(asked, prob, **with_rope(self._results, rope))

    @with_title
    def anova(
        self, hypotheses: str | Sequence[str] | None = None, ddf: str | None = None
    ) -> pd.DataFrame:
        """The F tests of :meth:`LikelihoodFit.anova`, pooled as mice's ``D1`` pools them."""
        results = self._results.tested_by(ddf)
        if not isinstance(results, PooledEstimates):
            raise ValueError("F tests are for likelihood fits. Use hypothesis().")
        return results.anova(hypotheses)

    @with_title
    def partner_differences(
        self, prob: float = 0.95, ddf: str | None = None, rope: Rope = None
    ) -> pd.DataFrame:
        """The first role's parameter minus the second's, for each that both have."""
        asked = contrasts.partner_differences(self._design)
        return self._results.tested_by(ddf).contrasts(asked, prob, **with_rope(self._results, rope))

    def slopes(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        ddf: str | None = None,
        rope: Rope = None,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """The slope of `x` at values of its moderators, whose means and SDs are over all data sets."""
        return slopes_table(
            self._results.tested_by(ddf), x, at, outcome, prob, **with_rope(self._results, rope)
        )

    @with_title
    def apim(self, prob: float = 0.95, ddf: str | None = None) -> pd.DataFrame:
        """Actor and partner effects, their sum and difference, their ratio k, and its pattern."""
        return self._results.tested_by(ddf).apim(prob)

    @with_title
    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """The exponentials of a logit model's pooled coefficients, and of their limits."""
        return self._results.odds_ratios(prob)

    @property
    def plot(self) -> Plots:
        """The figures of the coefficients. Those of persons and rows are each fit's own."""
        return Plots(self._results)

    def save(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: save each of ``fits``, and pool them again after loading."""
        raise ValueError("Save each of pooled.fits. Pooling them again after dm.load is quick.")

    def report(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: a report describes one data set. :meth:`table` writes the pooled results."""
        raise ValueError(
            "A report describes one data set and checks its fit. Use pooled.table() for the pooled "
            "results, and pooled.fits[0].report() for the checks."
        )
