"""What both kinds of fit offer for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from dyadmelsm.output.files import PathLike, checked_target
from dyadmelsm.output.fitted import Fitted
from dyadmelsm.output.tables.build import Options, sheets_of
from dyadmelsm.output.tables.collection import ENDINGS, Tables

if TYPE_CHECKING:
    from dyadmelsm.output.report.checks import Checked


class Publishable:
    """A fit's tables and report."""

    _saved_by = ""  # the version, for a fit that was loaded

    def table(
        self,
        path: PathLike | None = None,
        which: str | Sequence[str] | None = None,
        prob: float = 0.95,
        scale: str = "log-sd",
        digits: int = 2,
        labels: Mapping[str, str] | None = None,
        ddf: str | None = None,
    ) -> Tables:
        """Tables for a paper, with partners side by side.

        Parameters
        ----------
        path
            A ``.docx``, ``.xlsx``, ``.tex``, ``.html`` or ``.md`` file to write them to.
        which
            One or more of ``"coefficients"``, ``"random"``, ``"tau"`` and ``"apim"``. By default
            all that apply, which hold every parameter.
        prob
            The probability of the intervals.
        scale
            How to give the models of spread: ``"log-sd"``, ``"sd-ratio"``, or Hedeker's
            ``"log-variance"``.
        digits
            Decimals. A small number gets more, so that it never shows as zero.
        labels
            Your own words for columns, terms and roles, such as ``{"pa": "Positive affect"}``.
            All terms are then put in words, as in the figures.
        ddf
            For a linear model's likelihood fit, as in its ``summary``.
        """
        options = Options(which, scale, digits, labels or {})
        if path is not None:
            checked_target(path, ENDINGS)
        tables = Tables(sheets_of(fitted_record(self, prob, ddf), options))
        if path is not None:
            tables.save(path)
        return tables

    def report(
        self,
        path: PathLike,
        prob: float = 0.95,
        scale: str = "log-sd",
        digits: int = 2,
        labels: Mapping[str, str] | None = None,
        ddf: str | None = None,
    ) -> None:
        """Writes the whole analysis as one ``.html`` page, which needs no other file.

        It holds the sample, the equations, priors, diagnostics, tables, figures, checks, a draft
        methods paragraph, the versions and the seed. The other arguments are those of :meth:`table`.
        """
        from dyadmelsm.output.report import page

        options = Options(None, scale, digits, labels or {})
        checked_target(path, page.ENDINGS)
        fit: Any = self
        fitted = fitted_record(fit, prob, ddf)
        gallery = fit.plot.labelled(options.labels)._gallery(prob)
        page.write_report(
            path, fitted, options, gallery, _checks(fit, fitted, digits), self._saved_by
        )


def _checks(fit: Any, fitted: Fitted, digits: int) -> Iterator["Checked"]:
    from dyadmelsm.output.report.checks import checked, residuals

    if fitted.estimate is None:
        yield checked("Posterior predictive check", fit.ppc, digits)
        yield checked("Prior sensitivity", fit.prior_sensitivity, digits)
    elif fitted.design.family.is_numeric and fitted.converged:
        yield residuals(fitted, partial(fit.predict, random_seed=0))


def fitted_record(fit: Any, prob: float, ddf: str | None) -> Fitted:
    model, notes = fit.model, fit._table(pd.DataFrame()).attrs["notes"]
    record = partial(Fitted, model._spec, fit._design, model._priors, fit.diagnostics, notes, prob)
    if hasattr(fit, "_estimate"):
        summary, apim = fit.summary(prob, ddf), partial(fit.apim, prob, ddf)
        return record(summary, apim, estimate=fit._estimate, tests=fit._wald(ddf)[1])
    if ddf is not None:
        raise ValueError("ddf is for likelihood fits. Leave it out.")
    return record(fit.summary(prob), partial(fit.apim, prob), fit._values, fit.sampling)
