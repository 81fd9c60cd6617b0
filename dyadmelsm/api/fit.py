"""A Bayesian fit."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import pandas as pd
import xarray as xr

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import contrasts
from dyadmelsm.analysis.additions import check_not_extended
from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.distinguishability import by_cross_validation
from dyadmelsm.analysis.inference_data import inference_data
from dyadmelsm.analysis.loo.cross_validation import CrossValidation
from dyadmelsm.analysis.moderation.slopes import slopes_table
from dyadmelsm.analysis.posterior_results import PosteriorResults, Rope
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.api.second_stage_fit import SecondStageFit
from dyadmelsm.api.titles import with_title
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.engines.pymc.unknowns import Unknowns
from dyadmelsm.io.readers import Source
from dyadmelsm.output import checks
from dyadmelsm.output.plots.fit_plots import Plots
from dyadmelsm.output.text import printed_summary, title


@checks_arguments
class Fit[M](BaseFit[M]):
    """The posterior of a model, from :meth:`Model.fit` or :func:`load`.

    Attributes
    ----------
    model
        The :class:`Model` that was fitted.
    diagnostics
        ``.ok``, and each problem in words with its remedy.
    """

    _results: PosteriorResults

    def __init__(self, model: M, results: PosteriorResults) -> None:
        super().__init__(model, results)
        self.diagnostics, self._draws = results.diagnostics, results.chains

    @property
    def sampling(self) -> dict[str, Any]:
        """The settings of the run that was kept, its ``seed``, and the ``seconds`` of all runs."""
        return self._results.sampling

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, the sampler's statistics and the outcome, for :doc:`ArviZ and PyMC <arviz>`."""
        unknowns = Unknowns(self._design, self._results.priors)
        return inference_data(unknowns, self._draws, self._status)

    @property
    def _status(self) -> str:
        return f"{title(self._design)}. {self.diagnostics.verdict}"

    def to_arviz(
        self, unit: str | None = None, megabytes: float = 1000, random_seed: Seed = None
    ) -> xr.DataTree:
        """:attr:`idata` with ``log_likelihood``, ``log_prior`` and ``posterior_predictive``.

        Parameters
        ----------
        unit
            What one point of the log likelihood is, as in :meth:`loo`.
        megabytes
            The most that its draws may take. Replicates are thinned first.
        random_seed
            Of the replicates; by default the fit's.
        """
        from dyadmelsm.analysis.arviz_groups import with_groups

        return with_groups(self._results, self._status, unit, megabytes, random_seed)

    @with_title
    def summary(self, prob: float = 0.95, standardised: bool = False) -> pd.DataFrame:
        """One row for each parameter: posterior mean, SD and equal-tailed interval, unrounded.

        `standardised` adds each slope in SDs, with its interval. Terms within persons are in each
        person's own SDs, averaged, and terms between persons in the SDs between them. With items
        these are the true state's, and loadings are standardised too.
        """
        return printed_summary(self._results, prob, standardised)

    @with_title
    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each person's or group's own coefficients, with intervals.

        ``estimate`` is the whole coefficient: the fixed effect, what the person's time-invariant predictors
        add to it, and the random effect. ``deviation`` is the random effect alone.
        """
        return self._results.effects(prob)

    @with_title
    def implied_slopes(self, prob: float = 0.95) -> pd.DataFrame:
        """The slope on the partner's same-day outcome that ``rho`` implies, with no influence at all.

        It is rho × own SD / partner's SD, for a couple at the average of every predictor.
        """
        return self._results.implied_slopes(prob)

    @with_title
    def hypothesis(
        self, text: contrasts.Statements, prob: float = 0.95, rope: Rope = None
    ) -> pd.DataFrame:
        """Statements about parameters by name, such as ``"x[woman] > x[man]"``.

        The estimate is the left side minus the right. ``probability`` is that of an inequality, and
        ``p_rope`` that of a difference within `rope`, a half-width or ``(lower, upper)``. A dict
        names the rows, as in ``{"Women react more": "x[woman] > x[man]"}``.
        """
        return self._results.hypotheses(text, prob, rope)

    @with_title
    def partner_differences(self, prob: float = 0.95, rope: Rope = None) -> pd.DataFrame:
        """The first role's parameter minus the second's, for each that both have."""
        return self._results.contrasts(contrasts.partner_differences(self._design), prob, rope)

    def slopes(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        rope: Rope = None,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """The slope of term `x` at values of the terms that it interacts with.

        `at` maps such a term, as written, to values in its own units. By default they are its mean
        and one SD to either side, or each of its levels. `outcome` keeps to one of several.
        The role and each moderator are columns. See :doc:`moderation`.
        """
        return slopes_table(self._results, x, at, outcome, prob, rope=rope)

    @with_title
    def icc(self, by: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """The share of the unexplained variance that lies between persons, or other groups.

        With ``by="person"``, each person's own, from their own variance within.
        """
        return self._results.icc(prob, by)

    @with_title
    def r2(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of variance that fixed effects explain (marginal), and with random ones.

        In a diary, also the share that is explained within persons, and between them.
        """
        return self._results.r2(prob)

    @with_title
    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """The exponentials of a logit model's posterior means, and of their intervals."""
        return self._results.odds_ratios(prob)

    @with_title
    def probabilities(
        self, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """A binary outcome's probability for a typical couple, and averaged over couples.

        `at` maps terms, as written, to values. Other numbers are held at their means, and other
        categories take each level.
        """
        return self._results.probabilities(at, prob)

    @with_title
    def apim(self, prob: float = 0.95) -> pd.DataFrame:
        """Actor and partner effects, their sum and difference, their ratio k, and its pattern."""
        return self._results.apim(prob)

    @with_title
    def distinguishability(self, progressbar: bool = True) -> pd.DataFrame:
        """Whether the roles differ, overall and by block, by LOO. It fits up to four more models."""
        check_not_extended(self._results.extension, "distinguishability()", "Fit a plain model")
        refit = partial(
            type(self._results).sample, seed=self.sampling["seed"], progressbar=progressbar
        )
        return by_cross_validation(self._results, refit)

    @property
    def plot(self) -> Plots:
        """Figures, such as ``fit.plot.lines("x")`` and ``fit.plot.coefficients()``."""
        return Plots(self._results)

    @with_title
    def predict(
        self,
        data: Source | DyadData | None = None,
        kind: str = "mean",
        days: int | None = None,
        prob: float = 0.95,
        random_seed: Seed = None,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        """Predictions with intervals, one for each row.

        Parameters
        ----------
        data
            Rows of known or new couples; by default the fitted ones. A new couple's random effects
            are drawn from the population. Columns that are left out are taken from the same fitted
            row or, if they never change, from the same person.
        kind
            The ``"mean"``, the within-person ``"sd"``, a new ``"response"``, or the ``"latent"``
            mean: on the link's scale, and before a rating scale's steps and ends.
        days
            In place of `data`: so many days after each couple's last, each feeding on those before.
        outcome
            One of several outcomes. By default each has a row, under a column ``outcome``.
        """
        return self._results.predict(data, kind, days, prob, random_seed, outcome)

    def ppc(self, draws: int = 400, random_seed: Seed = None) -> Check:
        """Diaries replicated from the posterior, beside the real one; and LOO-PIT.

        Without a seed it takes the fit's, so the verdict is the same each time.
        """
        return checks.posterior_check(self._results, draws, random_seed)

    def prior_sensitivity(self) -> Check:
        """How much each posterior moves when priors or likelihood are slightly power-scaled."""
        return checks.sensitivity_check(self._results)

    def loo(
        self, unit: str | None = None, refit: bool = False, progressbar: bool = True
    ) -> CrossValidation:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Parameters
        ----------
        unit
            What to leave out: an ``"occasion"`` of a couple (the default with ``rho`` or several
            outcomes, which are left out together), one
            ``"observation"`` (otherwise), or a whole ``"dyad"`` (the default for one occasion).
            For individuals, a whole ``"person"``.
        refit
            Whether to fit again without each unit whose Pareto k is too high.
        """
        return self._results.loo(unit, refit, progressbar)

    def kfold(self, k: int = 10, progressbar: bool = True) -> CrossValidation:
        """Cross-validation by fitting again without each of `k` folds of whole couples."""
        return self._results.kfold(k, progressbar)

    def second_stage(
        self,
        formula: str,
        prob: float = 0.95,
        random_seed: Seed = None,
        progressbar: bool = True,
        data: Source | DyadData | None = None,
    ) -> SecondStageFit:
        """A later outcome, regressed on each person's own effects with their uncertainty.

        In the formula ``mu``, ``sigma`` and ``rho`` are the person's level, log SD and Fisher z;
        ``mu(x)`` is their slope on x, and ``partner(sigma)`` the partner's log SD. For example,
        ``"later ~ mu + sigma + baseline"``. Interactions and ``shared(...)`` work as elsewhere. An
        outcome with two values gets a probit model, and one that partners share counts once.

        `data` holds columns that the fit lacks, as after :func:`load`. It has the columns that name
        the couple or the person, and one row or many for each.
        """
        from dyadmelsm.analysis.second_stage.two_stages import second_stage

        check_probability(prob)
        remedy = "Add the regression to pymc_model too"
        check_not_extended(self._results.extension, "second_stage()", remedy)
        results = second_stage(self._results, formula, random_seed, progressbar, data)
        return SecondStageFit._from_results(results, prob)
