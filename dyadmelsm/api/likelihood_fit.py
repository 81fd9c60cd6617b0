"""A fit by maximum likelihood, restricted or not, or by estimating equations."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import apim, binary, contrasts, effect_sizes
from dyadmelsm.analysis.estimates import Estimates
from dyadmelsm.analysis.interdependence import LIBERAL_ALPHA, negative_dependence
from dyadmelsm.analysis.likelihood.anova import anova_table
from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics, criteria, criteria_line
from dyadmelsm.analysis.likelihood.effects import blup_table, shrinkage_table
from dyadmelsm.analysis.likelihood.intervals import (
    bootstrap_table,
    bootstrap_values,
    check_simulable,
    profile_table,
    variance_table,
)
from dyadmelsm.analysis.likelihood.prediction import prediction_table
from dyadmelsm.analysis.likelihood.wald import Wald
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.summary import scale_notes, standing_notes
from dyadmelsm.api.model import Model
from dyadmelsm.api.publishing import Publishable
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import LABELS
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.kenward_roger import kenward_roger
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.methods import estimate_by, objective_of
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.errors import ConvergenceWarning, DataError, suggestion
from dyadmelsm.io.readers import Source
from dyadmelsm.output import storage
from dyadmelsm.output.likelihood_storage import estimate_group, load_estimate
from dyadmelsm.output.plots.fit_plots import Plots
from dyadmelsm.output.text import equations, title

KENWARD_ROGER, SATTERTHWAITE = "kenward-roger", "satterthwaite"
_DDF_NAMES = {KENWARD_ROGER: "Kenward–Roger", SATTERTHWAITE: "Satterthwaite"}
_PRIORS_UNUSED = "The model's stated priors play no part in a likelihood fit; fit() uses them."
_COUNTED_TWICE = (
    "With the partner's outcome as a predictor the dependence between partners counts twice, so "
    "its tests can be too bold. The joint model with rho has no such fault."
)


def fit_likelihood(
    model: Model, method: str, points: int | None = None, correlation: str = ""
) -> "LikelihoodFit":
    if model._separation:
        raise DataError(model._separation)
    estimate, marginal = estimate_by(model._design, method, points, correlation)
    if model._spec.stated:
        warnings.warn(_PRIORS_UNUSED, stacklevel=3)
    fit = LikelihoodFit(model, estimate)
    if marginal is not None:
        fit._marginal = marginal
    if not fit.diagnostics.ok:
        warnings.warn(repr(fit.diagnostics), ConvergenceWarning, stacklevel=3)
    for remark in fit.diagnostics.remarks:
        warnings.warn(remark, stacklevel=3)
    return fit


class LikelihoodFit(Publishable, Displayed):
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

    def __init__(self, model: Model, estimate: Estimate) -> None:
        self.model, self._design, self._estimate = model, model._design, estimate
        self.method, self.points = estimate.method, estimate.points
        # Where a variance has gone to zero, any negative correlation is the likely cause.
        alpha = 1.0 if estimate.singular else LIBERAL_ALPHA
        negative = "" if self.method == "GEE" else negative_dependence(self._design, alpha)
        self.diagnostics = LikelihoodDiagnostics(
            estimate.problems,
            estimate.singular,
            estimate.singular_terms,
            (negative,) * bool(negative),
        )
        self.log_likelihood, self.deviance = estimate.log_likelihood, estimate.deviance
        found = criteria(self._design, estimate)
        self.aic, self.aicc, self.bic = found["aic"], found["aicc"], found["bic"]

    @classmethod
    def _from_groups(cls, model: Model, groups: dict[str, xr.Dataset]) -> Self:
        return cls(model, load_estimate(model._design, groups["/estimate"]))

    @cached_property
    def _marginal(self) -> Objective:
        return objective_of(self._design, self._estimate)

    def _linear(self, purpose: str) -> Marginal:
        if not isinstance(self._marginal, Marginal):
            raise ValueError(f'{purpose} is for family="gaussian". Here use profile(), or fit().')
        return self._marginal

    def _require_likelihood(self, purpose: str) -> None:
        if self.method == "GEE":
            raise ValueError(
                f"GEE estimates no random effects, so it has no {purpose}. Use fit_ml()."
            )

    @cached_property
    def _kenward_roger(self) -> Wald:
        marginal = self._linear("Kenward–Roger")
        point = marginal.point_of(self._estimate.values)
        return Wald(self._design, self._estimate, kenward_roger(marginal, point))

    @property
    def _plain_wald(self) -> Wald:
        return Wald(self._design, self._estimate, self._estimate.reference)

    def _wald(self, ddf: str | None) -> tuple[Wald, str]:
        """The tests, and a sentence that says which they are."""
        if (df := self._estimate.reference.stated_df) is not None:
            if ddf is not None:
                raise ValueError('ddf is for family="gaussian". Leave it out.')
            tests = "z tests" if np.isinf(df) else f"t tests on {df:,.0f} df, as in SAS's NLMIXED"
            return self._plain_wald, f"{self.method} estimates; {tests}."
        # Kenward–Roger needs a proper optimum, and a failed fit must still print.
        usual = (
            KENWARD_ROGER if self._estimate.restricted and self.diagnostics.ok else SATTERTHWAITE
        )
        key = usual if ddf is None else str(ddf).lower()
        if key not in _DDF_NAMES:
            raise ValueError(f'There is no ddf "{ddf}". {suggestion(ddf, _DDF_NAMES)}')
        if key == KENWARD_ROGER and usual != key:
            raise ValueError(
                "Kenward–Roger is defined for a converged REML fit. Use fit_reml(), or pass "
                f'ddf="{SATTERTHWAITE}".'
            )
        note = f"{self.method} estimates; tests of the mean's coefficients by {_DDF_NAMES[key]}."
        if key == KENWARD_ROGER:
            return self._kenward_roger, note
        return self._plain_wald, note

    def _notes(self) -> list[str]:
        priors = [_PRIORS_UNUSED] * bool(self.model._spec.stated)
        twice = [_COUNTED_TWICE] * self._design.conditional
        found = [*self._estimate.notes, *self.diagnostics.notes]
        return [*found, *priors, *twice, *standing_notes(self._design)]

    def _table(
        self, frame: pd.DataFrame, notes: Iterable[str] = (), hidden: Iterable[str] = ()
    ) -> pd.DataFrame:
        return ResultTable.of(frame, self.diagnostics.warning, [*notes, *self._notes()], hidden)

    def summary(self, prob: float = 0.95, ddf: str | None = None) -> pd.DataFrame:
        """One row for each parameter: estimate, standard error, interval and test, unrounded.

        Intervals of SDs and correlations are Wald intervals of their logs and Fisher z's, which are
        rough with few groups; :meth:`profile` gives better ones. Other parameters outside the mean
        get z tests, shown as infinite ``df``.
        """
        wald, note = self._wald(ddf)
        intervals = (
            f"{100 * prob:g}% intervals; for SDs and correlations fit.profile() is more exact."
        )
        table = wald.summary(prob)
        if self.method == "GEE":
            table, intervals = table.dropna(subset="estimate"), f"{100 * prob:g}% intervals."
        notes = [" ".join([note, intervals, *scale_notes(self._design)])]
        return self._table(table, [*notes, criteria_line(self._design, self._estimate)], LABELS)

    def anova(
        self, hypotheses: str | Sequence[str] | None = None, ddf: str | None = None
    ) -> pd.DataFrame:
        """Type III F tests, one for each term of the mean and each role; or one of ``hypotheses``.

        Categorical predictors that a term interacts with are averaged over their levels, and
        numeric ones held at zero. ``hypotheses``, as in ``"x = 0; z = 1"``, are tested jointly.
        ``df`` is the denominator's.
        """
        wald, note = self._wald(ddf)
        if hypotheses is not None:
            return self._table(wald.joint(contrasts.hypotheses(self._design, hypotheses)), [note])
        return self._table(anova_table(wald), [f"Type III F tests. {note}"], ["term", "partner"])

    def hypothesis(
        self, text: str | Sequence[str], prob: float = 0.95, ddf: str | None = None
    ) -> pd.DataFrame:
        """Tests statements about the names in :meth:`summary`, such as ``"Intercept = 8848"``.

        ``estimate`` is the left side minus the right. With ``<`` or ``>`` the p value is one-sided,
        and small if the statement holds.
        """
        return self._contrasts(contrasts.hypotheses(self._design, text), prob, ddf)

    def partner_differences(self, prob: float = 0.95, ddf: str | None = None) -> pd.DataFrame:
        """The first role's parameter minus the second's, for each that both have."""
        return self._contrasts(contrasts.partner_differences(self._design), prob, ddf)

    def slopes(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        ddf: str | None = None,
    ) -> pd.DataFrame:
        """The slope of ``x`` at values of its moderators: by default each level, or mean ± 1 SD."""
        return self._contrasts(contrasts.slopes(self.model._spec, self._design, x, at), prob, ddf)

    def _contrasts(
        self, found: list[contrasts.Contrast], prob: float, ddf: str | None
    ) -> pd.DataFrame:
        wald, note = self._wald(ddf)
        table, notes = wald.contrasts(found, prob), [note]
        if np.isinf(table["df"]).any() and self._estimate.reference.stated_df != np.inf:
            notes.append("Infinite df mark z tests by the delta method; dm.compare is more exact.")
        if any(each.relation != "=" for each in found):
            notes.append("The p value of a statement with < or > is one-sided.")
        return self._table(table, [" ".join(notes)])

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Each grouping's share of the variance that the fixed effects leave.

        For a binary outcome it is that of the latent value, whose residual variance is π²/3 with
        the logit link and 1 with the probit.
        """
        return self._shares(effect_sizes.icc, prob)

    def r2(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of variance explained by the fixed effects, and by all effects together."""
        return self._shares(effect_sizes.r2, prob)

    def _shares(self, function: Callable[..., pd.DataFrame], prob: float) -> pd.DataFrame:
        self._require_likelihood("shares of variance")
        latent = ["Shares of the latent value's variance."] * (not self._design.family.is_numeric)
        return self._between_0_and_1(partial(function, self._design), prob, latent)

    def _between_0_and_1(
        self, function: Callable[..., pd.DataFrame], prob: float, notes: Iterable[str]
    ) -> pd.DataFrame:
        note = f"Approximate {100 * prob:g}% intervals, by the delta method."
        return self._table(self._plain_wald.shares(function, prob), [note, *notes])

    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """The exponentials of a logit model's coefficients, and of their limits."""
        table, note = binary.odds_ratios(self._design, self.summary(prob), self.points > 0)
        return self._table(table, [note], ["term", "partner"])

    def probabilities(
        self, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """A binary outcome's probability for a typical couple, and averaged over couples.

        ``at`` maps terms, as written, to values. Other numbers are held at their means, and other
        categories take each level.
        """
        asked = binary.Probabilities.of(self._design, at, self.points > 0)
        return self._between_0_and_1(asked, prob, asked.notes)

    def variance_test(self, prob: float = 0.95) -> pd.DataFrame:
        """A binary or count model's one variance, or rho: likelihood-ratio test and profile interval."""
        self._require_likelihood("variance")
        self._require_convergence("test")
        note = f"Likelihood-ratio test against independence; {100 * prob:g}% profile interval."
        return self._table(variance_table(self._marginal, self._estimate, prob), [note])

    def apim(self, prob: float = 0.95, ddf: str | None = None) -> pd.DataFrame:
        """Actor and partner effects, their sum and difference, their ratio k, and its pattern."""
        wald, note = self._wald(ddf)
        table, notes = apim.apim_table(self._design, partial(wald.contrasts, prob=prob), prob)
        return self._table(table, [note, *notes], apim.LABELS)

    def distinguishability(self) -> pd.DataFrame:
        """Whether the roles differ, overall and by block, by likelihood ratio of ML fits."""
        self._require_likelihood("likelihood ratio")
        return self.model.distinguishability(
            points=self.points if self._estimate.is_rough else None
        )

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
        asked = Prediction.of(self.model._spec, self._design, data, days)
        table = prediction_table(self._marginal, self._estimate, asked, kind, prob, random_seed)
        return self._table(table, asked.notes)

    @property
    def plot(self) -> Plots:
        """Figures, such as ``fit.plot.lines("x")`` and ``fit.plot.shrinkage()``."""
        found = Estimates(
            self.model._spec,
            self._design,
            np.nan_to_num(self._estimate.values)[None],
            [effects[None] for effects in self._estimate.effects],
            lambda asked, prob: self._wald(None)[0].contrasts(asked, prob),
            has_effects=self.method != "GEE",
        )
        is_linear = self._design.family.is_numeric
        shrinkage = self.shrinkage if is_linear else None
        return Plots(found, self.diagnostics.warning, self.summary, self.apim, shrinkage)

    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each person's or group's own coefficients, with intervals.

        ``estimate`` is the whole coefficient, and ``std_error`` includes the fixed effects'
        uncertainty. ``deviation`` is the random effect alone (the BLUP), and ``conditional_sd`` its
        SD given the fixed effects, as in lme4. Both take the SDs and correlations as known.
        """
        self._require_likelihood("effects")
        table = blup_table(self._marginal, self._estimate, prob)
        return self._table(table, hidden=["dyad", "person"])

    def shrinkage(self) -> pd.DataFrame:
        """Each level's coefficients under no, partial and complete pooling.

        ``no_pooling`` is least squares on the level's own rows, with terms outside its bracket as
        fitted, and is missing where those rows are too few. ``complete_pooling`` is least squares
        without random effects. The two deviations are from ``fixed``.
        """
        table = shrinkage_table(self._linear("shrinkage()"), self._estimate)
        return self._table(table, hidden=["dyad", "person", "part"])

    def profile(self, names: str | Iterable[str] | None = None, prob: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals for the named SDs and correlations, or for all of them.

        After REML it is the restricted likelihood that is profiled.
        """
        self._require_likelihood("profile")
        self._require_convergence("profile")
        table = profile_table(self._marginal, self._estimate, names, prob)
        notes = [f"{100 * prob:g}% intervals from the profile of the {self.method} deviance."]
        if table[["lower", "upper"]].isna().any(axis=None):
            notes.append("A blank end was not found. Use fit.bootstrap() for it.")
        return self._table(table, notes, LABELS)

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
        check_probability(prob)
        self._require_bootstrap()
        values = bootstrap_values(
            self._linear("bootstrap"), self._estimate, replicates, random_seed, cores, progressbar
        )
        note = (
            f"{100 * prob:g}% percentile intervals from {replicates:,} parametric bootstrap "
            f"replicates, of which {np.isnan(values).all(axis=1).sum():,} did not converge."
        )
        return self._table(
            bootstrap_table(self._design, self._estimate, values, prob), [note], LABELS
        )

    def _require_convergence(self, purpose: str) -> None:
        if not self.diagnostics.ok:
            raise ValueError(f"There is no optimum to {purpose}. {self.diagnostics.problems[0]}")

    def _require_bootstrap(self) -> None:
        self._require_convergence("bootstrap")
        check_simulable(self.model.formula)

    def save(self, path: storage.PathLike) -> None:
        """Writes one netCDF file, which holds the data too. :func:`load` reads it."""
        groups = {
            "model": storage.model_group(self.model._spec, self._design, self.model._priors),
            "estimate": estimate_group(self._design, self._estimate),
        }
        storage.write_groups(path, groups, self.diagnostics.verdict)

    def _sections(self) -> list[Section]:
        fitted = criteria_line(self._design, self._estimate)
        lines = [*self._notes(), fitted, self.diagnostics.verdict]
        return [Section(title(self._design), lines, equations(self.model.formula, self._design))]
