"""A fit by maximum likelihood, restricted or not."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from dyadmelsm.api.model import Model
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.readers import Source
from dyadmelsm.design.design import LABELS
from dyadmelsm.errors import ConvergenceWarning, suggestion
from dyadmelsm.likelihood.estimate import Estimate
from dyadmelsm.likelihood.kenward_roger import kenward_roger
from dyadmelsm.likelihood.linear import estimate_linear, linear_marginal
from dyadmelsm.likelihood.marginal import Marginal
from dyadmelsm.likelihood.replicates import Seed
from dyadmelsm.output import storage
from dyadmelsm.output.likelihood_plots import LikelihoodPlots
from dyadmelsm.output.likelihood_storage import estimate_group, load_estimate
from dyadmelsm.output.text import equations, title
from dyadmelsm.results import contrasts, effect_sizes
from dyadmelsm.results.likelihood_anova import anova_table
from dyadmelsm.results.likelihood_diagnostics import LikelihoodDiagnostics, criteria, criteria_line
from dyadmelsm.results.likelihood_effects import blup_table, shrinkage_table
from dyadmelsm.results.likelihood_intervals import (
    bootstrap_table,
    bootstrap_values,
    check_simulable,
    profile_table,
)
from dyadmelsm.results.likelihood_prediction import prediction_table
from dyadmelsm.results.likelihood_tests import Wald
from dyadmelsm.results.prediction import Prediction
from dyadmelsm.results.summary import scale_notes, standing_notes
from dyadmelsm.results.tables import Table, check_probability, wrapped

KENWARD_ROGER, SATTERTHWAITE = "kenward-roger", "satterthwaite"
_DDF_NAMES = {KENWARD_ROGER: "Kenward–Roger", SATTERTHWAITE: "Satterthwaite"}
_PRIORS_UNUSED = "The model's stated priors play no part in a likelihood fit; fit() uses them."
_COUNTED_TWICE = (
    "With the partner's outcome as a predictor the dependence between partners counts twice, so "
    "its tests can be too bold. The joint model with rho has no such fault."
)


def fit_likelihood(model: Model, reml: bool) -> "LikelihoodFit":
    marginal = linear_marginal(model._design, reml)
    if model._spec.stated:
        warnings.warn(_PRIORS_UNUSED, stacklevel=3)
    fit = LikelihoodFit(model, estimate_linear(marginal))
    fit._marginal = marginal
    if not fit.diagnostics.ok:
        warnings.warn(repr(fit.diagnostics), ConvergenceWarning, stacklevel=3)
    return fit


class LikelihoodFit:
    """An estimate, from :meth:`Model.fit_reml`, :meth:`Model.fit_ml` or :func:`load`.

    Wherever a method takes ``ddf``, it is ``"kenward-roger"``, the default after REML, or
    ``"satterthwaite"``, the default after ML.

    Attributes
    ----------
    model
        The :class:`Model` that was fitted.
    method
        ``"REML"`` or ``"ML"``.
    diagnostics
        ``.ok``, each problem in words with its remedy, and which terms make the fit ``.singular``.
    log_likelihood, deviance
        The log likelihood and -2 times it; restricted after REML.
    aic, aicc, bic
        They count every parameter. BIC counts couples for :class:`DyadData`, and otherwise rows.
    """

    def __init__(self, model: Model, estimate: Estimate) -> None:
        self.model, self._design, self._estimate = model, model._design, estimate
        self.method = estimate.method
        self.diagnostics = LikelihoodDiagnostics(
            estimate.problems, estimate.singular, estimate.singular_terms
        )
        self.log_likelihood, self.deviance = estimate.log_likelihood, estimate.deviance
        found = criteria(self._design, estimate)
        self.aic, self.aicc, self.bic = found["aic"], found["aicc"], found["bic"]

    @classmethod
    def _from_groups(cls, model: Model, groups: dict[str, xr.Dataset]) -> Self:
        return cls(model, load_estimate(model._design, groups["/estimate"]))

    @cached_property
    def _marginal(self) -> Marginal:
        return linear_marginal(self._design, self._estimate.restricted)

    @cached_property
    def _kenward_roger(self) -> Wald:
        point = self._marginal.point_of(self._estimate.values)
        return Wald(self._design, self._estimate, kenward_roger(self._marginal, point))

    def _wald(self, ddf: str | None) -> tuple[Wald, str]:
        """The tests, and a sentence that says which they are."""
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
        return Wald(self._design, self._estimate, self._estimate.reference), note

    def _notes(self) -> list[str]:
        priors = [_PRIORS_UNUSED] * bool(self.model._spec.stated)
        twice = [_COUNTED_TWICE] * self._design.conditional
        return [*self.diagnostics.notes, *priors, *twice, *standing_notes(self._design)]

    def _table(
        self, frame: pd.DataFrame, notes: Iterable[str] = (), hidden: Iterable[str] = ()
    ) -> pd.DataFrame:
        return Table.of(frame, self.diagnostics.warning, [*notes, *self._notes()], hidden)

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
        notes = [" ".join([note, intervals, *scale_notes(self._design)])]
        return self._table(
            wald.summary(prob), [*notes, criteria_line(self._design, self._estimate)], LABELS
        )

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
        if np.isinf(table["df"]).any():
            notes.append("Infinite df mark z tests by the delta method; dm.compare is more exact.")
        if any(each.relation != "=" for each in found):
            notes.append("The p value of a statement with < or > is one-sided.")
        return self._table(table, [" ".join(notes)])

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Each grouping's share of the variance that the fixed effects leave."""
        return self._shares(effect_sizes.icc, prob)

    def r2(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of variance explained by the fixed effects, and by all effects together."""
        return self._shares(effect_sizes.r2, prob)

    def _shares(self, function: Callable[..., pd.DataFrame], prob: float) -> pd.DataFrame:
        table = self._wald(SATTERTHWAITE)[0].shares(partial(function, self._design), prob)
        return self._table(table, [f"Approximate {100 * prob:g}% intervals, by the delta method."])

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
        carry over, their width is simulated, with ``random_seed``.
        """
        asked = Prediction.of(self.model._spec, self._design, data, days)
        table = prediction_table(self._marginal, self._estimate, asked, kind, prob, random_seed)
        return self._table(table, asked.notes)

    @property
    def plot(self) -> LikelihoodPlots:
        """Figures, such as ``fit.plot.shrinkage()``."""
        return LikelihoodPlots(self.shrinkage)

    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each person's or group's own coefficients, with intervals.

        ``estimate`` is the whole coefficient, and ``std_error`` includes the fixed effects'
        uncertainty. ``deviation`` is the random effect alone (the BLUP), and ``conditional_sd`` its
        SD given the fixed effects, as in lme4. Both take the SDs and correlations as known.
        """
        table = blup_table(self._marginal, self._estimate, prob)
        return self._table(table, hidden=["dyad", "person"])

    def shrinkage(self) -> pd.DataFrame:
        """Each level's coefficients under no, partial and complete pooling.

        ``no_pooling`` is least squares on the level's own rows, with terms outside its bracket as
        fitted, and is missing where those rows are too few. ``complete_pooling`` is least squares
        without random effects. The two deviations are from ``fixed``.
        """
        table = shrinkage_table(self._marginal, self._estimate)
        return self._table(table, hidden=["dyad", "person", "part"])

    def profile(self, names: str | Iterable[str] | None = None, prob: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals for the named SDs and correlations, or for all of them.

        After REML it is the restricted likelihood that is profiled.
        """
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
            self._marginal, self._estimate, replicates, random_seed, cores, progressbar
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

    def __repr__(self) -> str:
        lines = [title(self._design), *wrapped(equations(self.model.formula, self._design), "  ")]
        fitted = criteria_line(self._design, self._estimate)
        return "\n".join(lines + wrapped([*self._notes(), fitted, self.diagnostics.verdict]))
