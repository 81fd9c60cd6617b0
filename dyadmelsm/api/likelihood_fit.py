"""A fit by maximum likelihood, restricted or not, or by estimating equations."""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import contrasts
from dyadmelsm.analysis.distinguishability import by_likelihood_ratio
from dyadmelsm.analysis.likelihood.diagnostics import criteria
from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.moderation.slopes import slopes_table
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.api.titles import with_title
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.io.readers import Source
from dyadmelsm.output.plots.fit_plots import Plots
from dyadmelsm.output.text import printed_summary


@checks_arguments
class LikelihoodFit[M](BaseFit[M]):
    """An estimate, from :meth:`Model.fit_reml`, :meth:`Model.fit_ml` or :meth:`Model.fit_gee`.

    Wherever a method takes ``ddf``, it is ``"kenward-roger"``, the default after REML, or
    ``"satterthwaite"``, the default after ML. Binary outcomes and counts take neither.

    Attributes
    ----------
    model
        The :class:`Model` that was fitted.
    method
        ``"REML"``, ``"ML"`` or ``"GEE"``.
    points
        The quadrature points for each random effect, or 0 if none were needed.
    diagnostics
        ``.ok``, each problem in words with its remedy, and which terms make the fit ``.singular``.
    log_likelihood, deviance
        The log likelihood and -2 times it; restricted after REML.
    aic, aicc, bic
        They count every parameter. BIC counts couples for :class:`DyadData`, and otherwise rows.
    """

    _results: LikelihoodResults

    def __init__(self, model: M, results: LikelihoodResults) -> None:
        super().__init__(model, results)
        estimate, self.diagnostics = results.estimate, results.diagnostics
        self.method, self.points = estimate.method, estimate.points
        self.log_likelihood, self.deviance = estimate.log_likelihood, estimate.deviance
        self.aic, self.aicc, self.bic = itemgetter("aic", "aicc", "bic")(
            criteria(results.design, estimate)
        )

    def model_based(self) -> "LikelihoodFit[M]":
        """This fit with the normal model's own errors and tests, as nlme, SAS and SPSS give them.

        They hold only if all persons of a role have the same SD, which in a diary they never do.
        """
        return LikelihoodFit(self.model, self._results.model_based())

    @with_title
    def summary(
        self, prob: float = 0.95, ddf: str | None = None, standardised: bool = False
    ) -> pd.DataFrame:
        """One row for each parameter: estimate, standard error, interval and test, unrounded.

        Intervals of SDs and correlations are Wald intervals of their logs and Fisher z's, which are
        rough with few groups; :meth:`profile` gives better ones. In a diary the residuals'
        parameters have errors that are robust by couple. Others outside the mean get z tests, shown
        as infinite ``df``. `standardised` adds each slope in SDs, as in :meth:`Fit.summary`.
        """
        return printed_summary(self._results.tested_by(ddf), prob, standardised)

    @with_title
    def anova(
        self, hypotheses: str | Sequence[str] | None = None, ddf: str | None = None
    ) -> pd.DataFrame:
        """Type III F tests, one for each term of the mean and each role; or one of ``hypotheses``.

        Categorical predictors that a term interacts with are averaged over their levels, and
        numeric ones held at zero. ``hypotheses``, as in ``"x = 0; z = 1"``, are tested jointly.
        ``df`` is the denominator's.
        """
        return self._results.tested_by(ddf).anova(hypotheses)

    @with_title
    def hypothesis(
        self, text: contrasts.Statements, prob: float = 0.95, ddf: str | None = None
    ) -> pd.DataFrame:
        """Tests statements about the names in :meth:`summary`, such as ``"Intercept = 8848"``.

        ``estimate`` is the left side minus the right. With ``<`` or ``>`` the p value is one-sided,
        and small if the statement holds. A dict names the rows, as in ``{"Sum": "x + z"}``.
        """
        return self._results.tested_by(ddf).contrasts(
            contrasts.hypotheses(self._design, text), prob
        )

    @with_title
    def partner_differences(self, prob: float = 0.95, ddf: str | None = None) -> pd.DataFrame:
        """The first role's parameter minus the second's, for each that both have."""
        return self._results.tested_by(ddf).contrasts(
            contrasts.partner_differences(self._design), prob
        )

    def slopes(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        ddf: str | None = None,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """The slope of ``x`` at values of its moderators: by default each level, or mean ± 1 SD."""
        return slopes_table(self._results.tested_by(ddf), x, at, outcome, prob)

    @with_title
    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Each grouping's share of the variance that the fixed effects leave.

        For a binary outcome it is that of the latent value, whose residual variance is π²/3 with
        the logit link and 1 with the probit.
        """
        return self._results.icc(prob)

    @with_title
    def r2(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of variance explained by the fixed effects, and by all effects together."""
        return self._results.r2(prob)

    @with_title
    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """The exponentials of a logit model's coefficients, and of their limits."""
        return self._results.odds_ratios(prob)

    @with_title
    def probabilities(
        self, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """A binary outcome's probability for a typical couple, and averaged over couples.

        ``at`` maps terms, as written, to values. Other numbers are held at their means, and other
        categories take each level.
        """
        return self._results.probabilities(at, prob)

    @with_title
    def variance_test(self, prob: float = 0.95) -> pd.DataFrame:
        """A binary or count model's one variance, or rho: likelihood-ratio test and profile interval."""
        return self._results.variance_test(prob)

    @with_title
    def apim(self, prob: float = 0.95, ddf: str | None = None) -> pd.DataFrame:
        """Actor and partner effects, their sum and difference, their ratio k, and its pattern."""
        return self._results.tested_by(ddf).apim(prob)

    @with_title
    def distinguishability(self) -> pd.DataFrame:
        """Whether the roles differ, overall and by block, by likelihood ratio of ML fits.

        In a diary, the tests that involve the residuals are score tests that are robust by couple.
        """
        results = self._results
        results.require_likelihood("likelihood ratio")
        return by_likelihood_ratio(
            results.model, self.points if results.estimate.is_rough else None, results.is_robust
        )

    @with_title
    def predict(
        self,
        data: Source | DyadData | None = None,
        kind: str = "mean",
        prob: float = 0.95,
        days: int | None = None,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The ``"mean"``, residual ``"sd"`` or a new ``"response"`` of the fitted rows or others.

        Known levels get their predicted effects. A new level gets the population's mean, and an
        interval that includes the spread between levels. ``days`` forecasts so many days ahead.
        Intervals of means and responses take the SDs and correlations as known. Where answers
        carry over, their width is simulated, with ``random_seed``. A binary outcome's mean is the
        probability, which for a new level is a typical one's; ``"latent"`` is on the link's scale.
        """
        return self._results.predict(data, kind, days, prob, random_seed)

    @property
    def plot(self) -> Plots:
        """Figures, such as ``fit.plot.lines("x")`` and ``fit.plot.shrinkage()``."""
        return Plots(self._results)

    @with_title
    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each person's or group's own coefficients, with intervals.

        ``estimate`` is the whole coefficient, and ``std_error`` includes the fixed effects'
        uncertainty. ``deviation`` is the random effect alone (the BLUP), and ``conditional_sd`` its
        SD given the fixed effects, as in lme4. Both take the SDs and correlations as known.
        """
        return self._results.effects(prob)

    @with_title
    def shrinkage(self) -> pd.DataFrame:
        """Each level's coefficients under no, partial and complete pooling.

        ``no_pooling`` is least squares on the level's own rows, with terms that have no random effect as
        fitted, and is missing where those rows are too few. ``complete_pooling`` is least squares
        without random effects. The two deviations are from ``fixed``.
        """
        return self._results.shrinkage()

    @with_title
    def profile(self, names: str | Iterable[str] | None = None, prob: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals for the named SDs and correlations, or for all of them.

        After REML it is the restricted likelihood that is profiled.
        """
        return self._results.profile(names, prob)

    @with_title
    def bootstrap(
        self,
        replicates: int = 1000,
        prob: float = 0.95,
        random_seed: Seed = None,
        cores: int | None = None,
        progressbar: bool = True,
    ) -> pd.DataFrame:
        """Parametric bootstrap standard errors and percentile intervals for every parameter.

        The same seed gives the same result on any number of cores. For a bootstrap test of one
        model against another, pass ``bootstrap=`` to :func:`compare`.
        """
        return self._results.bootstrap(replicates, prob, random_seed, cores, progressbar)
