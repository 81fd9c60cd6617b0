"""The results of an optimiser: an estimate, and tests and intervals from its curvature."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import apim, effect_sizes
from dyadmelsm.analysis.carry_over import half_life_notes
from dyadmelsm.analysis.contrasts import Contrast, Function, hypotheses
from dyadmelsm.analysis.interdependence import LIBERAL_ALPHA, negative_dependence
from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics, criteria, criteria_line
from dyadmelsm.analysis.likelihood.intervals import (
    bootstrap_table,
    bootstrap_values,
    check_simulable,
    profile_table,
    variance_table,
)
from dyadmelsm.analysis.likelihood.level_error import level_shifts, widened, with_level_error
from dyadmelsm.analysis.likelihood.prediction import blup_table, prediction_table, shrinkage_table
from dyadmelsm.analysis.likelihood.wald import Wald, anova_table
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import InverseLink, Quantities, Results
from dyadmelsm.analysis.standardising import r2_at_estimates
from dyadmelsm.analysis.summary import scale_notes, standing_notes
from dyadmelsm.design.design import LABELS, Design
from dyadmelsm.design.measurement import check_exact
from dyadmelsm.design.true_means import true_means_of
from dyadmelsm.engines.likelihood.by_couple import outermost
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.likelihood.jackknife import Jackknife, jackknife
from dyadmelsm.engines.likelihood.kenward_roger import kenward_roger
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.methods import estimate_by, objective_of
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.engines.likelihood.robust import RobustTest, can_be_robust, score_test
from dyadmelsm.errors import ConvergenceWarning, DataError, listing, suggestion, warn

KENWARD_ROGER, SATTERTHWAITE = "kenward-roger", "satterthwaite"
_DDF_NAMES = {KENWARD_ROGER: "Kenward–Roger", SATTERTHWAITE: "Satterthwaite"}
_PRIORS_UNUSED = "The model's stated priors play no part in a likelihood fit; fit() uses them."
_COUNTED_TWICE = (
    "With the partner's outcome as a predictor the dependence between partners counts twice, so "
    "its p values can be too small. The joint model with rho has no such fault."
)


def check_likelihood(design: Design) -> None:
    check_exact(design, "A likelihood fit", "Use fit(), or model the answers or their score alone")


class LikelihoodResults(Results):
    """A fit by maximum likelihood, restricted or not, or by estimating equations."""

    is_bayesian = False
    diagnostics: LikelihoodDiagnostics
    is_robust = True

    def __init__(
        self,
        model: ResolvedModel,
        estimate: Estimate,
        diagnostics: LikelihoodDiagnostics | None = None,
    ) -> None:
        super().__init__(model)
        self.estimate, self.method = estimate, estimate.method
        # A correlation with an effect that does not vary is undefined, and makes no difference.
        values = np.nan_to_num(estimate.values)
        self.draws = PooledDraws(values[None], [each[None] for each in estimate.effects])
        self.diagnostics = diagnostics or self._diagnosed()

    def _diagnosed(self) -> LikelihoodDiagnostics:
        estimate = self.estimate
        # Where a variance has gone to zero, any negative correlation is the likely cause.
        alpha = 1.0 if estimate.singular else LIBERAL_ALPHA
        negative = "" if self.method == "GEE" else negative_dependence(self.design, alpha)
        means = true_means_of(self.design)
        weak = means.warning if means else ""
        return LikelihoodDiagnostics(
            estimate.problems,
            estimate.singular,
            estimate.singular_terms,
            tuple(filter(None, (negative, weak))),
        )

    @classmethod
    def optimise(
        cls, model: ResolvedModel, method: str, points: int | None = None, **of_gee: Any
    ) -> Self:
        check_likelihood(model.design)
        model = model.for_likelihood()
        if model.separation:
            raise DataError(model.separation)
        estimate, objective = estimate_by(model.design, method, points, **of_gee)
        estimate = with_level_error(
            estimate, level_shifts(model.spec, model.design, estimate.values)
        )
        if model.spec.stated:
            warn(_PRIORS_UNUSED)
        results = cls(model, estimate)
        if objective is not None:
            results.objective = objective
        if not results.diagnostics.ok:
            warn(repr(results.diagnostics), ConvergenceWarning)
        for remark in results.diagnostics.remarks:
            warn(remark)
        return results

    @cached_property
    def objective(self) -> Objective:
        return objective_of(self.design, self.estimate)

    def linear(self, purpose: str) -> Marginal:
        if not isinstance(self.objective, Marginal):
            raise ValueError(f'{purpose} is for family="gaussian". Here use profile(), or fit().')
        return self.objective

    def require_likelihood(self, purpose: str) -> None:
        if self.method == "GEE":
            raise ValueError(
                f"GEE estimates no random effects, so it has no {purpose}. Use fit_ml()."
            )

    def _require_convergence(self, purpose: str) -> None:
        if not self.diagnostics.ok:
            raise ValueError(f"There is no optimum to {purpose}. {self.diagnostics.problems[0]}")

    def require_bootstrap(self) -> None:
        self._require_convergence("bootstrap")
        check_simulable(self.spec.formula)

    @property
    def criteria(self) -> dict[str, float]:
        if self.method == "GEE":
            return {}
        return {"deviance": self.estimate.deviance, **criteria(self.design, self.estimate)}

    @property
    def notes(self) -> list[str]:
        notes = [*self.estimate.notes, *self.diagnostics.notes]
        if self.method != "GEE":
            notes += self.model.unmodelled
        if self.spec.stated:
            notes.append(_PRIORS_UNUSED)
        if means := true_means_of(self.design):
            notes.append(means.note)
        if self.design.conditional:
            notes.append(_COUNTED_TWICE)
        return [*notes, *standing_notes(self.design)]

    @property
    def overview(self) -> list[str]:
        return [*self.notes, criteria_line(self.design, self.estimate), self.diagnostics.verdict]

    @property
    def has_effects_in_mean(self) -> bool:
        return self.estimate.points > 0

    def tested_by(self, ddf: str | None) -> Self:
        if ddf is None:
            return self
        other = copy(self)
        other._tests = self._chosen_tests(ddf)
        return other

    def model_based(self) -> Self:
        other = copy(self)
        other.is_robust = False
        for cached in ("_tests", "_kenward_roger", "_jackknife"):
            vars(other).pop(cached, None)
        return other

    @property
    def _allows_robust(self) -> bool:
        """A fit that was saved in format 1 keeps its numbers."""
        is_linear = self.design.family.engine == "linear"
        return self.is_robust and self.spec.rules > 1 and is_linear and self.diagnostics.ok

    @cached_property
    def _jackknife(self) -> Jackknife | None:
        if self.design.index.interval and self._carry_over_vanished:
            return None
        if self._allows_robust and can_be_robust(marginal := self.linear("robust errors")):
            return jackknife(marginal, self.estimate)
        return None

    @property
    def _carry_over_vanished(self) -> bool:
        return bool(np.isnan(np.diag(self.estimate.covariance)[list(self.design.ar)]).any())

    @property
    def _unit(self) -> str:
        return self.design.unit_noun if self.design.dyadic else outermost(self.design).name

    def robust_test(self, larger: "LikelihoodResults") -> RobustTest | None:
        """Against a model that nests this one, if the two differ in their residuals."""
        if not (self._allows_robust and larger._allows_robust):
            return None
        few, many = self.linear("a robust test"), larger.linear("a robust test")
        if few.residual.size < many.residual.size and can_be_robust(many):
            return score_test(few, self.estimate, many)
        return None

    def robust_test_notes(self, distributions: Iterable[object]) -> list[str]:
        """For a table of tests against this model, with these reference distributions."""
        if not any(str(each).startswith("robust") for each in distributions):
            return []
        return [
            f"Robust tests are score tests by {self._unit}, which hold where persons differ in "
            "their SD. The deviances take no account of that."
        ]

    def _wald(self, reference: Reference) -> Wald:
        reference = widened(reference, self.design, self.estimate)
        return Wald(self.design, self.estimate, reference, self._jackknife)

    @property
    def tests(self) -> str:
        return self._tests[1]

    @cached_property
    def _tests(self) -> tuple[Wald, str]:
        return self._chosen_tests(None)

    def _chosen_tests(self, ddf: str | None) -> tuple[Wald, str]:
        """The tests, and a sentence that says which they are."""
        df = self.estimate.reference.stated_df
        if df is not None or self.method == "GEE":
            if ddf is not None:
                raise ValueError('ddf is for family="gaussian". Leave it out.')
            if df is None:
                tests = "t tests whose df are the effective number of clusters"
            else:
                tests = (
                    "z tests" if np.isinf(df) else f"t tests on {df:,.0f} df, as in SAS's NLMIXED"
                )
            return self._plain_wald, f"{self.method} estimates; {tests}."
        # Kenward–Roger needs a proper optimum, and a failed fit must still print.
        usual = KENWARD_ROGER if self.estimate.restricted and self.diagnostics.ok else SATTERTHWAITE
        key = usual if ddf is None else str(ddf).lower()
        if key not in _DDF_NAMES:
            raise ValueError(f'There is no ddf "{ddf}". {suggestion(ddf, _DDF_NAMES)}')
        if key == KENWARD_ROGER and usual != key:
            raise ValueError(
                "Kenward–Roger is defined for a converged REML fit. Use fit_reml(), or pass "
                f'ddf="{SATTERTHWAITE}".'
            )
        note = f"{self.method} estimates"
        if self._jackknife:
            note += f", with standard errors of the residuals' parameters that are robust by {self._unit}"
        note += f"; tests of the mean's coefficients by {_DDF_NAMES[key]}."
        if key == KENWARD_ROGER:
            return self._kenward_roger, note
        return self._plain_wald, note

    @cached_property
    def _kenward_roger(self) -> Wald:
        marginal = self.linear("Kenward–Roger")
        point = marginal.point_of(self.estimate.values)
        return self._wald(kenward_roger(marginal, point))

    @property
    def _plain_wald(self) -> Wald:
        return self._wald(self.estimate.reference)

    def summary(self, prob: float) -> pd.DataFrame:
        wald, note = self._tests
        intervals = (
            f"{100 * prob:g}% intervals; for SDs and correlations fit.profile() is more exact."
        )
        table = wald.summary(prob)
        if self.method == "GEE":
            table, intervals = table.dropna(subset="estimate"), f"{100 * prob:g}% intervals."
        notes = [" ".join([note, intervals, *scale_notes(self.design)])]
        notes += half_life_notes(self.design, self.draws.values)
        if self._jackknife:
            errors = table["std_error"][[self.design.names[p] for p in self._jackknife.places]]
            if alone := list(errors.index[errors.isna()]):
                notes.append(
                    f"No standard error for {listing(alone)}: it rests on one {self._unit}."
                )
        return self.table(table, [*notes, criteria_line(self.design, self.estimate)], LABELS)

    def anova(self, statements: str | Sequence[str] | None) -> pd.DataFrame:
        wald, note = self._tests
        if statements is not None:
            return self.table(wald.joint(hypotheses(self.design, statements)), [note])
        return self.table(anova_table(wald), [f"Type III F tests. {note}"], ["term", "partner"])

    def contrasts(self, contrasts: list[Contrast], prob: float) -> pd.DataFrame:
        wald, note = self._tests
        table, notes = wald.contrasts(contrasts, prob), [note]
        if np.isinf(table["df"]).any() and self.estimate.reference.stated_df != np.inf:
            notes.append(
                "Tests with infinite df are z tests by the delta method; dm.compare is more exact."
            )
        if any(each.relation != "=" for each in contrasts):
            notes.append("The p value of a statement with < or > is one-sided.")
        return self.table(table, [" ".join(notes)])

    def apim(self, prob: float) -> pd.DataFrame:
        wald, note = self._tests
        describe = partial(wald.contrasts, prob=prob)
        table, notes = apim.apim_table(self.standardiser, describe, prob)
        return self.table(table, [note, *notes], apim.LABELS)

    def effects(self, prob: float) -> pd.DataFrame:
        self.require_likelihood("effects")
        table = blup_table(self.objective, self.estimate, prob)
        return self.table(table, hidden=["dyad", "person"])

    def icc(self, prob: float) -> pd.DataFrame:
        return self._shares(effect_sizes.icc, prob)

    def r2(self, prob: float) -> pd.DataFrame:
        return self._shares(r2_at_estimates, prob)

    def _shares(
        self, function: Callable[[Design, Floats], pd.DataFrame], prob: float
    ) -> pd.DataFrame:
        self.require_likelihood("shares of variance")
        notes = [] if self.design.family.is_numeric else ["Shares of the latent value's variance."]
        return self._proportions(partial(function, self.design), prob, notes)

    def _proportions(self, function: Quantities, prob: float, notes: Iterable[str]) -> pd.DataFrame:
        note = f"Approximate {100 * prob:g}% intervals, by the delta method."
        return self.table(self._plain_wald.shares(function, prob), [note, *notes])

    def interval(self, linked: Function, back: InverseLink, prob: float) -> Floats:
        check_probability(prob)
        count = linked(self.draws.values).shape[1]
        columns = [Contrast(str(k), partial(_column, linked, k)) for k in range(count)]
        ends = self._tests[0].contrasts(columns, prob)[["lower", "upper"]]
        return back(self.draws.values, ends.to_numpy().T)

    def _predicted(self, asked: Prediction, kind: str, prob: float, seed: Seed) -> pd.DataFrame:
        return prediction_table(self.objective, self.estimate, asked, kind, prob, seed)

    def shrinkage(self) -> pd.DataFrame:
        table = shrinkage_table(self.linear("shrinkage()"), self.estimate)
        return self.table(table, hidden=["dyad", "person", "part"])

    def variance_test(self, prob: float) -> pd.DataFrame:
        self.require_likelihood("variance")
        self._require_convergence("test")
        note = f"Likelihood-ratio test against independence; {100 * prob:g}% profile interval."
        return self.table(variance_table(self.objective, self.estimate, prob), [note])

    def profile(self, names: str | Iterable[str] | None, prob: float) -> pd.DataFrame:
        self.require_likelihood("profile")
        self._require_convergence("profile")
        table = profile_table(self.objective, self.estimate, names, prob)
        notes = [f"{100 * prob:g}% intervals from the profile of the {self.method} deviance."]
        if table[["lower", "upper"]].isna().any(axis=None):
            notes.append("A blank end was not found. Use fit.bootstrap() for it.")
        return self.table(table, notes, LABELS)

    def bootstrap(
        self, replicates: int, prob: float, seed: Seed, cores: int | None, progressbar: bool
    ) -> pd.DataFrame:
        check_probability(prob)
        self.require_bootstrap()
        values = bootstrap_values(
            self.linear("bootstrap"), self.estimate, replicates, seed, cores, progressbar
        )
        # The replicates hold the predictors fixed, so the predicted levels' share is added.
        shifts = level_shifts(self.spec, self.design, self.estimate.values)
        if len(shifts):
            values += (
                np.random.default_rng(seed).standard_normal((len(values), len(shifts))) @ shifts
            )
        note = (
            f"{100 * prob:g}% percentile intervals from {replicates:,} parametric bootstrap "
            f"replicates, of which {np.isnan(values).all(axis=1).sum():,} did not converge."
        )
        return self.table(bootstrap_table(self.design, self.estimate, values, prob), [note], LABELS)


def _column(function: Function, k: int, values: Floats) -> Floats:
    return function(values)[:, k]
