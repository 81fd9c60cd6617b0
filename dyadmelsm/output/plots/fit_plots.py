"""``fit.plot``."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.display.canvas import Canvas, Target
from dyadmelsm.output.checks import posterior_check
from dyadmelsm.output.plots.apim import draw_apim
from dyadmelsm.output.plots.coefficients import draw_coefficients
from dyadmelsm.output.plots.correlations import draw_correlations
from dyadmelsm.output.plots.curves import draw_lines, draw_tau
from dyadmelsm.output.plots.diary import draw_diary
from dyadmelsm.output.plots.gallery import contents
from dyadmelsm.output.plots.shrinkage import draw_shrinkage
from dyadmelsm.output.plots.synchrony import draw_synchrony
from dyadmelsm.output.plots.wording import Words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Plots:
    """The figures of a fit, as ``fit.plot``.

    Each method returns the axes that it drew on: one, or an array for several panels. ``ax`` takes
    your own: one for each panel, or a single one for all.
    """

    _fit: Results
    _labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def _words(self) -> Words:
        return Words(self._fit.spec, self._fit.design, self._labels)

    def labelled(self, labels: Mapping[str, str]) -> "Plots":
        """The same figures with your own words for columns, terms, roles and the outcome.

        As in ``fit.plot.labelled({"pa": "positive affect", "F": "Women"}).coefficients()``.
        """
        checked = Words(self._fit.spec, self._fit.design, {**self._labels, **labels}).checked()
        return replace(self, _labels=checked.labels)

    def _finish(self, canvas: Canvas) -> Any:
        return canvas.finish(
            self._fit.diagnostics.warning, "Conditional model" * self._fit.design.conditional
        )

    def lines(
        self,
        x: str,
        kind: str = "mean",
        partner: str | None = None,
        prob: float = 0.95,
        ax: Target = None,
    ) -> Any:
        """Each person's ``"mean"`` or ``"sd"`` over their own range of `x`, and the average.

        These are Figures 1 and 2 of Rast & Ferrer (2018). `x` is a term as written, or a column
        that only one term reads. Other predictors stay at the person's own average.
        """
        return self._finish(draw_lines(self._fit, self._words, x, kind, partner, prob, ax))

    def coefficients(
        self,
        part: str | None = None,
        intercepts: bool = False,
        prob: float = 0.95,
        ax: Target = None,
    ) -> Any:
        """The coefficients of each partner, with a panel for each `part`, such as ``"sigma"``."""
        words, summary = self._words, self._fit.summary(prob)
        return self._finish(draw_coefficients(words, summary, part, intercepts, prob, ax))

    def correlations(self, group: str | None = None, prob: float = 0.95, ax: Target = None) -> Any:
        """The correlations of one grouping's random effects, with their SDs on the diagonal."""
        summary = self._fit.summary(prob)
        return self._finish(draw_correlations(self._fit, self._words, summary, group, prob, ax))

    def diary(self, dyad: object = None, partner: str | None = None, ax: Target = None) -> Any:
        """One couple's answers, with each occasion's fitted mean ± 1 SD.

        By default it is the couple with the median number of answers.
        """
        return self._finish(draw_diary(self._fit, self._words, dyad, partner, ax))

    def tau(
        self, x: str | None = None, term: str | None = None, prob: float = 0.95, ax: Target = None
    ) -> Any:
        """Between-person SDs against a predictor of a ``tau`` formula, by default the first.

        Each random effect has a panel. `term` chooses one, such as ``"sigma~Intercept"``; a single
        axes otherwise gets the first.
        """
        return self._finish(draw_tau(self._fit, self._words, x, term, prob, ax))

    def synchrony(self, prob: float = 0.95, ax: Target = None) -> Any:
        """Each couple's ``rho`` with its interval, in order of size."""
        return self._finish(draw_synchrony(self._fit, prob, ax))

    def ppc(self, draws: int = 400, random_seed: Seed = None, ax: Target = None) -> Any:
        """The figure of :meth:`Fit.ppc`."""
        if not isinstance(self._fit, PosteriorResults):
            raise NotApplicable("A posterior predictive check needs a posterior. Use model.fit().")
        return posterior_check(self._fit, draws, random_seed)._panels(ax)

    def apim(
        self,
        term: str | None = None,
        standardised: bool = False,
        prob: float = 0.95,
        ax: Target = None,
    ) -> Any:
        """The path diagram of one predictor, by default the first.

        Each arrow has its estimate and interval, and is dashed if that holds zero.
        """
        tables = self._fit.apim(prob), self._fit.summary(prob)
        return self._finish(draw_apim(self._words, *tables, term, standardised, prob, ax))

    def shrinkage(
        self, term: str | None = None, group: str | None = None, ax: Target = None
    ) -> Any:
        """Each level's coefficient under no, partial and complete pooling, in order of size.

        ``term`` and ``group`` choose the random effect; by default the first.
        """
        if not (isinstance(self._fit, LikelihoodResults) and self._fit.design.family.is_numeric):
            raise NotApplicable(
                "Shrinkage is for a linear mixed model from fit_reml() or fit_ml(). Here "
                "fit.plot.lines(x) and fit.effects() show each person's estimates."
            )
        return self._finish(draw_shrinkage(self._words, self._fit.shrinkage(), term, group, ax))

    def _gallery(self, prob: float = 0.95) -> Iterator[tuple[str, "Figure"]]:
        """Each figure that applies, checks apart, with its caption. Pyplot knows none of them."""
        from matplotlib.figure import Figure

        for caption, method, arguments in contents(self._fit, self._words, prob):
            with suppress(NotApplicable):
                figure = Figure()
                getattr(self, method)(**arguments, ax=figure)
                yield caption, figure

    def __repr__(self) -> str:
        names = [name for name in vars(Plots) if name[0] != "_" and name != "labelled"]
        return f"The figures of a fit. Call one of: {', '.join(f'{name}()' for name in names)}."
