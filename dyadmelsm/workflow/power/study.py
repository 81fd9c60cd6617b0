"""One replicate of a planned study: draw couples, simulate their answers, lose some, and fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.separate_fits import SeparateFits, separate_models
from dyadmelsm.analysis.simulation import Attendance, DataSimulator
from dyadmelsm.api.model import Model
from dyadmelsm.density.parameter_values import whole_values
from dyadmelsm.design.measurement import check_exact
from dyadmelsm.design.priors.resolve import Stated
from dyadmelsm.design.specification import Specification
from dyadmelsm.design.true_means import has_between
from dyadmelsm.engines.likelihood.generalised import integrated
from dyadmelsm.engines.likelihood.linear import linear_marginal
from dyadmelsm.engines.nuts.retries import short_run
from dyadmelsm.errors import DataError, FormulaError, suggestion
from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import outcome_column
from dyadmelsm.workflow.power.samples import Sampling
from dyadmelsm.workflow.power.targets import Targets

CHAINS, DRAWS, LEAST_ESS = 2, 300, 100
MONTE_CARLO_DRAWS = 5000  # for the interval of a product, in each replicate
METHODS = {
    "reml": "REML, with Kenward–Roger tests of the mean's coefficients and Wald intervals elsewhere",
    "ml": "maximum likelihood (by quadrature where needed), with Wald intervals",
    "nuts": f"NUTS, with {CHAINS} chains of {DRAWS} draws, and more until ESS is {LEAST_ESS}",
}


@dataclass(frozen=True, eq=False)
class Plan:
    """A model without data. `answers` stand in each outcome's column until it is simulated."""

    formula: Formula
    family: FamilyOptions
    distinguishable: bool | None
    sampling: Sampling
    answers: Sequence[pd.Series]
    predictors: str = "latent"
    interval: float | None = None  # in hours, if carry-over runs in continuous time

    def source(self, dyads: int, days: int, rng: np.random.Generator) -> DataSimulator:
        frame = self.sampling.draw(dyads, days, rng)
        for own, family, answers in zip(
            self.formula.each, self.family.each, self.answers, strict=True
        ):
            for column in own.items or [own.outcome]:
                order = rng.permutation(len(frame))
                stand_ins = answers.array.take(order % len(answers))
                if FAMILIES[family.name].is_numeric:
                    # Answers that repeat could be read as a rating scale.
                    stand_ins = stand_ins + (answers.mean() - stand_ins) * order / (
                        100 * len(frame)
                    )
                frame[str(outcome_column(column))] = stand_ins
        data = self.sampling.data(frame, days)
        spec = Specification(self.formula, data, self.family, self.distinguishable, {})
        spec = replace(spec, predictors=self.predictors, interval=self.interval)
        model = ResolvedModel.of(spec)
        if model.design.has_several_outcomes or model.design.outcome.items:
            return DataSimulator.of(spec, model.design)
        # The true levels are those that the whole diary predicts, before any answer is lost.
        predicted = model.for_likelihood().design if has_between(self.formula) else model.design
        whole = predicted.n_rows == model.design.n_rows
        return DataSimulator.of(spec, predicted if whole else model.design)


@dataclass(frozen=True, eq=False)
class Study:
    plan: Plan
    values: Mapping[str, float]
    attendance: Attendance
    stated: Mapping[str, Stated]
    method: str
    targets: Targets
    prob: float

    @property
    def tested(self) -> list[str]:
        return self.targets.names

    def replicate(self, dyads: int, days: int, rng: np.random.Generator) -> np.ndarray:
        """A record: each tested parameter's estimate and interval, or why there are none."""
        fields: Any = [("found", float, (len(self.tested), 3)), ("problem", "U120"), ("edge", bool)]
        record = np.array((np.nan, "", False), fields)
        try:
            with warnings.catch_warnings(action="ignore"):
                table, problem, record["edge"] = self._fit(self._model(dyads, days, rng), rng)
        except (DataError, FormulaError, np.linalg.LinAlgError) as error:
            record["problem"] = str(error).partition(". ")[0] or type(error).__name__
            return record
        for name in (name for name in self.tested if name not in table.index):
            problem = f'The simulated data say nothing of "{name}"'
        record["problem"] = problem.partition(". ")[0]
        if not problem:
            record["found"] = table.loc[self.tested, ["estimate", "lower", "upper"]].to_numpy()
        return record

    def _model(self, dyads: int, days: int, rng: np.random.Generator) -> Model:
        source = self.plan.source(dyads, days, rng)
        if lacking := set(self.values) ^ set(source.design.names[: source.design.n_free]):
            raise DataError(f'The predictors drawn leave "{min(lacking)}" undefined')
        whole = source.draw(whole_values(source.design, self.values), rng)
        data = self.attendance.thinned(whole, rng)
        return Model._built(replace(source.spec, data=data, stated=self.stated))

    def prob_for(self, contrast: Contrast) -> float:
        """A one-sided test reads one end of an interval that leaves out twice as much."""
        return self.prob if contrast.relation == "=" else 2 * self.prob - 1

    def _fit(self, model: Model, rng: np.random.Generator) -> tuple[pd.DataFrame, str, bool]:
        """What is tested, with its interval; any problem; and whether the fit is singular."""
        if self.method == "nuts":
            return *self._sampled(model, rng), False
        results = (model.fit_reml() if self.method == "reml" else model.fit_ml())._results
        tables = [results.summary(self.prob)] if self.targets.parameters else []
        each = [own.design for own in results.each]
        derived = self.targets.derived(results.design, model.data, each)
        for prob in dict.fromkeys(map(self.prob_for, derived)):
            own = [contrast for contrast in derived if self.prob_for(contrast) == prob]
            tables.append(
                results.separate_contrasts().table(own, prob, MONTE_CARLO_DRAWS)[0]
                if isinstance(results, SeparateFits)
                else results.contrasts(own, prob)
            )
        if not tables:
            raise DataError(f'The simulated data say nothing of "{self.tested[0]}"')
        problem = "".join(results.diagnostics.problems[:1])
        return pd.concat(map(pd.DataFrame, tables)), problem, bool(results.diagnostics.singular)

    def _sampled(self, model: Model, rng: np.random.Generator) -> tuple[pd.DataFrame, str]:
        design = model._design
        run = short_run(design, model._priors, rng, CHAINS, DRAWS, LEAST_ESS)
        asked = {name: (x, self.prob) for name, x in zip(design.names, run.draws.T, strict=True)}
        for contrast in self.targets.derived(design, model.data):
            asked[contrast.name] = contrast.function(run.draws), self.prob_for(contrast)
        rows = {
            name: [draws.mean(), *replace(run, draws=draws).interval(prob)]
            for name, (draws, prob) in asked.items()
            if name in self.tested
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["estimate", "lower", "upper"])
        problem = "" if run.ess.min() >= LEAST_ESS else "The chains did not mix"
        return table, "The sampler diverged" if run.divergences else problem


def chosen_method(model: ResolvedModel, asked: str | None) -> str:
    """The fastest method that can fit the model."""
    if asked is not None and asked not in METHODS:
        raise ValueError(f"There is no method {asked!r}. {suggestion(asked, METHODS)}")
    generalised = any(own.design.family.engine == "generalised" for own in model.each)
    method = asked or ("ml" if generalised else "reml")
    if method == "nuts":
        return method
    try:
        check_exact(model.design, f'method="{method}"', "Leave out method=")
        each = separate_models(model, method) if model.design.has_several_outcomes else [model]
        for design in (own.for_likelihood().design for own in each):
            if method == "ml" and design.family.engine == "generalised":
                integrated(design, None)
            else:
                linear_marginal(design, method == "reml")
    except FormulaError:
        if asked:
            raise
        return "nuts"
    return method
