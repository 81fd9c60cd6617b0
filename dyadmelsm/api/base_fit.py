"""What both kinds of fit offer their users."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis.carry_over import carry_over_table
from dyadmelsm.analysis.mediation import At, Mediation, mediation_table
from dyadmelsm.analysis.moderation.johnson_neyman import boundary_table
from dyadmelsm.analysis.moderation.marginal_means import Comparisons
from dyadmelsm.analysis.moderation.surface import surface_table
from dyadmelsm.analysis.results import Results
from dyadmelsm.api.marginal_means import MarginalMeans
from dyadmelsm.api.titles import with_title
from dyadmelsm.display.about import titled
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.output.files import PathLike, checked_target
from dyadmelsm.output.plots.fit_plots import Plots
from dyadmelsm.output.plots.wording import Words
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.storage.kept_columns import Keep
from dyadmelsm.output.tables.build import Options, sheets_of
from dyadmelsm.output.tables.collection import Tables, checked_table_target
from dyadmelsm.output.tables.parts import parts_of
from dyadmelsm.output.text import fit_sections


@checks_arguments
class BaseFit[M](Displayed):
    """`M` is the class of the model, which makes its fits and hands itself to them."""

    _saved_by = ""  # the version, for a fit that was loaded

    def __init__(self, model: M, results: Results) -> None:
        self.model, self._results, self._design = model, results, results.design

    def _sections(self) -> list[Section]:
        return fit_sections(self._results)

    def save(self, path: PathLike, keep: Keep = None) -> None:
        """Writes the fit as one netCDF file (``.nc``), which :func:`load` reads.

        Of the data it holds the keys and the columns that the model uses. `keep` names others.
        """
        from dyadmelsm.output.storage.fit_files import write_fit
        from dyadmelsm.output.storage.saved_fit import SavedFit

        write_fit(path, SavedFit.of(self._results, getattr(self.model, "_written", None)), keep)

    @with_title
    def carry_over(
        self, intervals: str | Sequence[str] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """In :doc:`continuous time <continuous-time>`: the half-life, and the inertia and cross-lags
        over any `intervals`, such as ``["30min", "6h"]``.
        """
        return carry_over_table(self._results, intervals, prob)

    def johnson_neyman(
        self,
        x: str,
        moderator: str,
        at: Mapping[str, Any] | None = None,
        part: str | None = None,
        prob: float = 0.95,
        ddf: str | None = None,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """The values of `moderator` at which the interval of the slope of `x` ends at 0.

        Each ``boundary`` has a row, for each role. ``in_range`` says whether the data reach it, and
        ``below`` and ``above`` what the slope is on either side. A slope without a boundary has no
        row; the notes say what it is. `at` sets further moderators. `part` keeps
        to one of those in which the two interact, such as ``"sigma"``. See :doc:`moderation`.
        """
        return boundary_table(self._results.tested_by(ddf), x, moderator, at, part, outcome, prob)

    def marginal_means(
        self,
        terms: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        part: str = "mu",
        scale: str = "link",
        weights: str = "equal",
        by_role: bool = True,
        prob: float = 0.95,
        ddf: str | None = None,
        outcome: str | None = None,
    ) -> MarginalMeans:
        """The fitted mean at each level of `terms`, as emmeans gives it. ``.pairs()`` compares them.

        Other numbers are held at their means, and other categories averaged over.

        Parameters
        ----------
        terms
            One or several, whose combinations are compared. ``"partner"`` is the role.
        by
            Terms within whose levels the means are compared.
        at
            Values of terms, in their own units. A number in `terms` or `by` otherwise takes its
            mean and one SD to either side.
        part
            ``"mu"``, ``"sigma"``, ``"rho"`` or ``"zero"``.
        scale
            ``"link"``, or ``"response"`` for probabilities, counts, ratings, SDs and correlations.
        weights
            Of the categories that are averaged over: ``"equal"``, or ``"proportional"`` to their rows.
        by_role
            Whether each role has its own means. If not, the roles are averaged over.
        """
        results = self._results.tested_by(ddf)
        options = part, scale, weights, by_role, outcome, prob
        return MarginalMeans._of(Comparisons.of(results, terms, by, at, *options))

    def surface(
        self,
        x: str,
        z: str,
        at: Mapping[str, Any] | None = None,
        part: str = "mu",
        centre: float | None = None,
        prob: float = 0.95,
        ddf: str | None = None,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """The parameters a1 to a5 of the response surface in `x` and `z`, for each role.

        The formula needs both, their squares and their product. `centre` is the value of both at
        which the slopes a1 and a3 are taken: by default where the formula's own terms are 0. `at`
        sets moderators of the surface. See :doc:`moderation`.
        """
        return surface_table(self._results.tested_by(ddf), x, z, at, part, centre, outcome, prob)

    def mediation(
        self,
        x: str,
        m: str | Sequence[str],
        y: str,
        at: At = None,
        prob: float = 0.95,
        summed: bool = False,
    ) -> pd.DataFrame:
        """The indirect, direct and total effects of `x` on `y`, by level, route and lag.

        An indirect effect is the average over persons of the product of its paths, and so includes
        the covariance of their random slopes. A likelihood fit gives it a Monte Carlo interval.

        Parameters
        ----------
        x, m, y
            The cause; the mediator, or a list of them; and the outcome. Name the variables, not
            their terms. The mediators and the outcome each need a formula.
        at
            Values of moderators, by their terms as written, as in ``{"center(age)": [-10, 10]}``.
            A term alone takes its mean and one SD to either side, or each level. Effects are
            averages over the other moderators.
        summed
            Whether to add up the indirect effects that belong to one total.
        """
        results = self._results
        table = mediation_table(results, Mediation.of_fit(results, x, m, y), at, summed, prob)
        return titled(table, "Mediation of the effect of {} on {}", x, y, prob=prob, null=0)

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

        Each of several outcomes has its own, and the correlations between outcomes follow them.

        Parameters
        ----------
        path
            A ``.docx``, ``.xlsx``, ``.tex``, ``.html`` or ``.md`` file to write them to.
        which
            One or more of ``"coefficients"``, ``"random"``, ``"tau"``, ``"apim"``,
            ``"measurement"`` and ``"added"``. By default all that apply, which hold every parameter.
        prob
            The probability of the intervals.
        scale
            How to give the models of spread: ``"log-sd"``, ``"sd-ratio"``, or Hedeker's
            ``"log-variance"``.
        digits
            Decimals. A small number gets more, so that it never shows as zero.
        labels
            Your own words for columns, terms and roles, such as ``{"pa": "Positive affect"}``.
        ddf
            For a linear model's likelihood fit, as in its ``summary``.
        """
        options = Options(which, scale, digits, labels or {})
        if path is not None:
            checked_table_target(path)
        Words(self._results.spec, self._design, options.labels, self._results.added_names).checked()
        return Tables(sheets_of(Reported.of(self._results, prob, ddf), options))._written(path)

    def report(
        self,
        path: PathLike,
        prob: float = 0.95,
        scale: str = "log-sd",
        digits: int = 2,
        labels: Mapping[str, str] | None = None,
        ddf: str | None = None,
        results: Any = None,
    ) -> None:
        """Writes the whole analysis as one ``.html`` page, which needs no other file.

        The tables and figures come first. A draft of the methods follows, and then the sample, the
        equations, priors, diagnostics, checks, versions and seed.

        `results` adds whatever :func:`table` takes, such as ``[fit.slopes("x"), fit.plot.lines("x")]``,
        or a dict of these by title. `labels` reach those tables too, but a figure stays as it was
        drawn: draw it from ``fit.plot.labelled(labels)``. The other arguments are those of :meth:`table`.
        """
        from dyadmelsm.output.report import page

        options = Options(None, scale, digits, labels or {})
        checked_target(path, page.ENDINGS)
        reported = Reported.of(self._results, prob, ddf)
        words = Words(self._results.spec, self._design)
        further = [] if results is None else parts_of(results, options, beside=words)
        gallery = Plots(self._results).labelled(options.labels)._gallery(prob)
        page.write_report(path, reported, options, further, gallery, self._saved_by)
