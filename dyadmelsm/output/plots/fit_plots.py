"""``fit.plot``, and which of its figures a report shows, with their captions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.curves import KINDS, has_own_lines, tau_factors
from dyadmelsm.analysis.focus import factors_of, variables_of
from dyadmelsm.analysis.imputations import NOT_POOLED
from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.moderation.interactions import Lines, interactions
from dyadmelsm.analysis.moderation.johnson_neyman import checked_regions
from dyadmelsm.analysis.moderation.means import RESPONSE
from dyadmelsm.analysis.moderation.surface import Surface
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.design.design import Design
from dyadmelsm.display.canvas import Canvas, Target, plain
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.syntax import Node
from dyadmelsm.output.checks import posterior_check
from dyadmelsm.output.plots.apim import draw_apim
from dyadmelsm.output.plots.carry_over import draw_carry_over
from dyadmelsm.output.plots.curves import centre_words, draw_lines, draw_tau
from dyadmelsm.output.plots.diary import draw_diary
from dyadmelsm.output.plots.estimates import (
    correlated_groupings,
    draw_coefficients,
    draw_correlations,
    draw_shrinkage,
    draw_synchrony,
)
from dyadmelsm.output.plots.mediation import draw_mediation
from dyadmelsm.output.plots.moderation import (
    draw_interaction,
    draw_regions,
    draw_surface,
    what_is_fitted,
)
from dyadmelsm.output.plots.network import SAME_OCCASION, TEMPORAL, draw_network
from dyadmelsm.output.plots.wording import Words, interval_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Entry = tuple[str, str, dict[str, Any]]
_MOST_OF_A_KIND = 3


@checks_arguments
@dataclass(frozen=True, eq=False, repr=False)
class Plots:
    """The figures of a fit, as ``fit.plot``.

    Each method returns the axes that it drew on: one, or an array for several panels. ``ax`` takes
    your own: one for each panel, or a single one for all. With several outcomes, ``outcome`` names
    one; :meth:`coefficients`, :meth:`correlations`, :meth:`network` and :meth:`carry_over` show
    all without it.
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
        fit = self._fit
        checked = Words(fit.spec, fit.design, {**self._labels, **labels}, fit.added_names).checked()
        return replace(self, _labels=checked.labels)

    def _of(self, outcome: str | None, or_all: bool = False) -> tuple[Results, Words]:
        fit = self._fit if or_all and outcome is None else self._fit.of_outcome(outcome)
        return fit, Words(fit.spec, fit.design, self._labels)

    def _check_not_pooled(self) -> None:
        if len(self._fit.imputations) > 1:
            raise NotApplicable(NOT_POOLED)

    def _finish(self, canvas: Canvas, outcome: str | None = None) -> Any:
        design = self._fit.design
        heading = "Conditional model" if design.conditional else ""
        if outcome and design.has_several_outcomes:
            heading = plain(f"Outcome: {self._words.named(outcome)}")
        return canvas.finish(self._fit.diagnostics.warning, heading)

    def lines(
        self,
        x: str,
        kind: str = "mean",
        partner: str | int | None = None,
        prob: float = 0.95,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """Each person's ``"mean"`` or ``"sd"`` over their own range of `x`, and the average.

        These are Figures 1 and 2 of Rast & Ferrer (2018). `x` is a term as written, or a column
        that only one term reads. Other predictors stay at the person's own average.
        """
        return self._finish(draw_lines(*self._of(outcome), x, kind, partner, prob, ax))

    def interaction(
        self,
        x: str,
        by: str,
        at: Mapping[str, Any] | None = None,
        part: str | None = None,
        scale: str = "response",
        prob: float = 0.95,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """The fitted mean against `x`, with a line for each value of `by` and a panel for each role.

        The lines are marginal means. `by` takes its levels, or its mean and one SD to either side,
        unless `at` gives values; ``"partner"`` gives each role a line. A third term that interacts
        with both gets panels. `part` is ``"mu"``, ``"sigma"``, ``"rho"`` or ``"zero"``: by default
        the first in which the two interact. ``scale="link"`` shows log odds, log SDs and the like.
        """
        fit, words = self._of(outcome)
        lines = Lines.of(fit, x, by, at, part, scale)
        return self._finish(draw_interaction(words, lines, prob, ax), outcome)

    def johnson_neyman(
        self,
        x: str,
        moderator: str,
        at: Mapping[str, Any] | None = None,
        part: str | None = None,
        prob: float = 0.95,
        ddf: str | None = None,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """The slope of `x` over the range of `moderator`, and where its interval excludes 0.

        The arguments are those of :meth:`Fit.johnson_neyman`. Without `part` it shows the first.
        """
        fit, words = self._of(outcome)
        found = checked_regions(fit.tested_by(ddf), x, moderator, at, part, prob)
        return self._finish(draw_regions(words, found, ax), outcome)

    def surface(
        self,
        x: str,
        z: str,
        at: Mapping[str, Any] | None = None,
        part: str = "mu",
        centre: float | None = None,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """The contours of :meth:`Fit.surface` where there are data, with its two lines."""
        fit, words = self._of(outcome)
        surface = Surface.of(fit, x, z, at, part, centre)
        return self._finish(draw_surface(words, surface, ax), outcome)

    def coefficients(
        self,
        part: str | None = None,
        intercepts: bool = False,
        prob: float = 0.95,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """The coefficients of each partner, with a panel for each `part`, such as ``"sigma"``."""
        fit, words = self._of(outcome, or_all=True)
        canvas = draw_coefficients(words, fit.summary(prob), part, intercepts, prob, ax)
        return self._finish(canvas, outcome)

    def network(
        self,
        kind: str = TEMPORAL,
        lag: int = 1,
        standardised: bool = True,
        only_clear: bool = False,
        prob: float = 0.95,
        ax: Target = None,
    ) -> Any:
        """Each partner's outcomes as nodes, joined by lines whose width shows their size.

        The ``"temporal"`` network has the effects over `lag` occasions. The ``"same-occasion"``
        one has the paths and the residual correlations. A line whose interval holds 0 is grey and
        dashed, and `only_clear` leaves it out. Arrows are in SDs, unless `standardised` is False.
        """
        asked = kind, lag, standardised, only_clear, prob
        return self._finish(draw_network(self._fit, self._words, *asked, ax))

    def correlations(
        self,
        group: str | None = None,
        prob: float = 0.95,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """The correlations of one grouping's random effects, with their SDs on the diagonal."""
        fit, words = self._of(outcome, or_all=True)
        canvas = draw_correlations(fit, words, fit.summary(prob), group, prob, ax)
        return self._finish(canvas, outcome)

    def diary(
        self,
        dyad: object = None,
        partner: str | int | None = None,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """One couple's answers, with each occasion's fitted mean ± 1 SD.

        By default it is the couple with the median number of answers.
        """
        return self._finish(draw_diary(*self._of(outcome), dyad, partner, ax))

    def tau(
        self,
        x: str | None = None,
        term: str | None = None,
        prob: float = 0.95,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """Between-person SDs against a predictor of a ``tau`` formula, by default the first.

        Each random effect has a panel. `term` chooses one, such as ``"sigma~Intercept"``; a single
        axes otherwise gets the first.
        """
        return self._finish(draw_tau(*self._of(outcome), x, term, prob, ax), outcome)

    def synchrony(self, prob: float = 0.95, ax: Target = None, outcome: str | None = None) -> Any:
        """Each couple's ``rho`` with its interval, in order of size."""
        return self._finish(draw_synchrony(self._fit.of_outcome(outcome), prob, ax), outcome)

    def carry_over(self, prob: float = 0.95, ax: Target = None, outcome: str | None = None) -> Any:
        """In :doc:`continuous time <continuous-time>`, the inertia and cross-lags by interval."""
        return self._finish(draw_carry_over(self._fit, self._words, prob, ax, outcome))

    def ppc(self, draws: int = 400, random_seed: Seed = None, ax: Target = None) -> Any:
        """The figure of :meth:`Fit.ppc`."""
        self._check_not_pooled()
        if not isinstance(self._fit, PosteriorResults):
            raise NotApplicable("A posterior predictive check needs a posterior. Use model.fit().")
        return posterior_check(self._fit, draws, random_seed).labelled(self._labels)._panels(ax)

    def apim(
        self,
        term: str | None = None,
        standardised: bool = False,
        prob: float = 0.95,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """The path diagram of one predictor, by default the first.

        Each arrow has its estimate and interval, and is dashed if that holds zero.
        """
        fit, words = self._of(outcome)
        tables = fit.apim(prob), fit.summary(prob)
        return self._finish(draw_apim(words, *tables, term, standardised, prob, ax))

    def mediation(
        self,
        x: str,
        m: str,
        y: str,
        level: str | None = None,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        ax: Target = None,
    ) -> Any:
        """The paths of :meth:`Fit.mediation`, with the indirect effects below them.

        Each `level`, ``"within"`` and ``"between"``, has a panel. An arrow is dashed if its interval
        holds zero. `at` takes one value of each moderator.
        """
        return self._finish(draw_mediation(self._fit, self._words, (x, m, y), level, at, prob, ax))

    def shrinkage(
        self,
        term: str | None = None,
        group: str | None = None,
        ax: Target = None,
        outcome: str | None = None,
    ) -> Any:
        """Each level's coefficient under no, partial and complete pooling, in order of size.

        ``term`` and ``group`` choose the random effect; by default the first.
        """
        self._check_not_pooled()
        fit, words = self._of(outcome)
        if not (isinstance(fit, LikelihoodResults) and fit.design.family.is_numeric):
            raise NotApplicable(
                "Shrinkage is for a linear mixed model from fit_reml() or fit_ml(). Here "
                "fit.plot.lines(x) and fit.effects() show each person's estimates."
            )
        return self._finish(draw_shrinkage(words, fit.shrinkage(), term, group, ax), outcome)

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


def contents(fit: Results, words: Words, prob: float) -> Iterator[Entry]:
    """Each caption, with the method of ``fit.plot`` and its arguments. Some may not apply."""
    at = {"prob": prob}
    yield f"The coefficients, with {interval_words(prob)}s.", "coefficients", at
    if not fit.design.has_several_outcomes:
        yield from _of_outcome(fit, words, prob, _MOST_OF_A_KIND)
        return
    yield "The temporal network: what predicts the next occasion.", "network", at
    caption = "The same-occasion network: paths and residual correlations."
    yield caption, "network", {"kind": SAME_OCCASION, **at}
    yield from _correlations(fit, prob)
    for own in fit.each:
        own_words, name = Words(own.spec, own.design, words.labels), own.design.outcome.name
        for caption, method, arguments in _of_outcome(own, own_words, prob, 1):
            if method != "correlations":
                yield f"{own_words.outcome}: {caption}", method, {**arguments, "outcome": name}


def _correlations(fit: Results, prob: float) -> Iterator[Entry]:
    for grouping, name in {g: name for name, g in correlated_groupings(fit).items()}.items():
        groups = " and ".join(dict.fromkeys(effect.group for effect in grouping.effects))
        caption = f"Correlations of the random effects by {groups}, with their SDs on the diagonal."
        yield caption, "correlations", {"group": name, "prob": prob}


def _of_outcome(fit: Results, words: Words, prob: float, most: int) -> Iterator[Entry]:
    """With at most this many of a kind."""
    design, interval, at = fit.design, interval_words(prob), {"prob": prob}
    with suppress(FormulaError):
        for term in fit.apim(prob)["term"].unique()[:most]:
            caption = f"Actor and partner effects of {words.terms[term]}."
            yield (
                f"{caption} An arrow is dashed if its interval holds 0.",
                "apim",
                {"term": term, **at},
            )
    yield from interaction_figures(fit, words, prob)
    for kind in KINDS:
        for x in _predictors(design, KINDS[kind])[:most]:
            yield _lines(fit, words, x, kind, prob)
    yield from _correlations(fit, prob)
    for x in variables_of(tau_factors(design))[:most]:
        caption = f"The SDs of the random effects against {words.factor(x)}, with {interval}s."
        yield caption, "tau", {"x": str(x), **at}
    if design.index.interval:
        yield f"What carries over against the time that passes, with {interval}s.", "carry_over", at
    yield f"Each couple's residual correlation, with its {interval}.", "synchrony", at
    if not design.has_retired_lags:
        whose = f"the {design.unit_noun} with the median number of answers"
        gaps = "A gap is an occasion that was missed, or lacks a predictor."
        yield f"The answers and fitted values of {whose}. {gaps}", "diary", {}
    if any(grouping.effects for grouping in design.groupings):
        yield "The first random effect under no, partial and complete pooling.", "shrinkage", {}


def interaction_figures(fit: Results, words: Words, prob: float) -> Iterator[Entry]:
    """One for each of an outcome's interactions."""
    for own in interactions(fit):
        by = own.moderators[0]
        fitted = what_is_fitted(words, own.part, RESPONSE)
        caption = (
            f"{fitted} against {words.factor(own.x)}, by {listing(map(words.factor, own.moderators))}, "
            f"with {interval_words(prob)}s. Other predictors are held at their means, or averaged "
            "over their categories."
        )
        yield (
            caption,
            "interaction",
            {"x": str(own.x), "by": str(by), "part": own.part, "prob": prob},
        )


def _predictors(design: Design, part: str) -> list[Node]:
    """Those with random slopes; or else those that change within a person; or else any."""
    if part not in design.predictors:
        return []
    random = [e.column for g in design.groupings if g.steady for e in g.effects if e.part == part]
    fixed = design.predictors[part].columns
    changing = [
        c for c in fixed if len(c.pieces) == 1 and (c.key or any(not x.steady for x in c.latents))
    ]
    factors = factors_of(random) or factors_of(changing) or factors_of(fixed)
    return variables_of(factors)


def _lines(fit: Results, words: Words, x: Node, kind: str, prob: float) -> Entry:
    own = f"each {words.unit}'s values and " if has_own_lines(fit, KINDS[kind]) else ""
    caption = (
        f"{words.answer(kind)} against {words.factor(x)}: {own}the {centre_words(fit, kind)} one, "
        f"with its {interval_words(prob)}. Other predictors are held at their averages."
    )
    return caption, "lines", {"x": str(x), "kind": kind, "prob": prob}
