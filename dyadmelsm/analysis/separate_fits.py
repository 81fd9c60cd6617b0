"""Several outcomes by likelihood. Where it is a product over outcomes, each is fitted on its own."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics, criteria_line
from dyadmelsm.analysis.likelihood.results import LikelihoodResults, check_likelihood
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.separate_contrasts import SeparateContrasts
from dyadmelsm.analysis.summary import in_reading_order
from dyadmelsm.design.design import LABELS, Design
from dyadmelsm.design.outcome_periods import passing_levels, readings
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.errors import FormulaError, listing, suggestion, under_outcomes, warn
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.parts import outcome_of


def likelihood_kind(design: Design) -> type[LikelihoodResults]:
    check_likelihood(design)
    return SeparateFits if design.has_several_outcomes else LikelihoodResults


def separate_models(model: ResolvedModel, method: str) -> list[ResolvedModel]:
    """Each outcome as a model that can be fitted, with the others as plain predictors."""
    if method == "GEE":
        raise FormulaError("GEE is for one outcome. Use fit(), or fit each outcome alone.")
    for reason, remedy in _ties(model.design):
        raise FormulaError(
            f"A likelihood fit takes several outcomes one at a time, and here {reason}. Use "
            f"fit(){remedy and ', or '}{remedy}."
        )
    larger = {str(own.outcome): own for own in (model.spec.rows_of or model.spec.formula).each}
    models = []
    for spec, equation in zip(model.spec.each, model.design.equations, strict=True):
        name, family = equation.outcome.name, equation.family
        options = spec.family if family.is_numeric else replace(spec.family, link=family.link)
        if (
            not family.is_numeric
            and "rho" in equation.predictors.keys() - spec.formula.parts.keys()
        ):
            spec = replace(spec, formula=Formula(*spec.formula.texts, "rho ~ 1"))
        rows_of = larger.get(name) if spec.rows_of else None
        models.append(ResolvedModel.of(replace(spec, family=options, rows_of=rows_of, stated={})))
    return models


def _ties(design: Design) -> Iterator[tuple[str, str]]:
    """What keeps the likelihood from being a product, each with a remedy if there is one."""
    outcomes, joint = {outcome.name: outcome for outcome in design.outcomes}, design.joint
    assert joint is not None
    for latent in design.latents:
        name = latent.weights[0][0].variable
        if name not in outcomes:
            continue
        if any(unknown.lag for unknown, _ in latent.weights):
            yield f'"{latent.label}" is a latent lag', ""
        if not outcomes[name].family.is_numeric:
            yield f'"{latent.label}" is the latent value behind categories', ""
        mean = joint.columns(joint.part_of("mu", list(outcomes).index(name)))
        if not latent.steady and any(joint.moves_mean(c.key, c.latents) for c in mean):
            yield f'"{latent.label}" is a deviation from the trend of {name}', ""
    for parameter in design.parameters:
        ends = outcome_of(parameter.part), outcome_of(parameter.part2 or parameter.part)
        if parameter.kind == "cor" and ends[0] != ends[1] and parameter.group == "residual":
            remedy = "join every two outcomes by a path on the same occasion"
            yield f"the residuals of {listing(ends)} correlate", remedy
    for _, latent, name, by_day in readings(design):
        for grouping, _ in () if by_day else passing_levels(design, name):
            remedy = f"write within({name}, day)" if design.index.has_beeps else ""
            yield (
                f'"{latent.label}" is a deviation from the {grouping.name} level of {name}',
                remedy,
            )
    for grouping in design.groupings:
        for (i, a), (j, b) in combinations(enumerate(grouping.effects), 2):
            if grouping.cor[i, j] >= 0 and outcome_of(a.part) != outcome_of(b.part):
                remedy = (
                    "give each outcome's random effects an ID of their own, as in (1 | a | "
                    f"{a.group})"
                )
                yield f"the random effects {a.name} and {b.name} correlate", remedy


class SeparateFits(LikelihoodResults):
    """The estimates of different outcomes are independent, and `estimate` holds them all."""

    def __init__(self, model: ResolvedModel, each: Sequence[LikelihoodResults]) -> None:
        self._each = list(each)
        self._places = [_places(model.design, k, own.design) for k, own in enumerate(each)]
        super().__init__(model, _joined(model.design, each, self._places), _diagnostics(each))

    @classmethod
    def optimise(
        cls, model: ResolvedModel, method: str, points: int | None = None, **of_gee: Any
    ) -> Self:
        each = []
        for own in separate_models(model, method):
            with warnings.catch_warnings(record=True, action="always") as caught:
                each.append(LikelihoodResults.optimise(own, method, points))
            for said in caught:
                text = f"{own.design.outcome.name}: {said.message}"
                warn(text, said.category)
        if model.spec.stated:
            warn("Stated priors play no part in a likelihood fit.")
        return cls(model, each)

    @property
    def each(self) -> Sequence[LikelihoodResults]:
        return self._each

    def _with(self, each: Sequence[LikelihoodResults]) -> Self:
        other = copy(self)
        other._each = list(each)
        return other

    def tested_by(self, ddf: str | None) -> Self:
        return self._with([own.tested_by(ddf) for own in self.each])

    def model_based(self) -> Self:
        return self._with([own.model_based() for own in self.each])

    @property
    def objective(self) -> Objective:
        names = listing(own.design.outcome.name for own in self.each)
        raise FormulaError(
            f"That is for a likelihood fit of one outcome, and this one has several ({names}). Fit "
            "one of them alone, which gives the same estimates."
        )

    @property
    def notes(self) -> list[str]:
        return under_outcomes({own.design.outcome.name: own.notes for own in self.each})

    @property
    def tests(self) -> str:
        if len({own.tests for own in self.each}) == 1:
            return self.each[0].tests
        kinds = []
        for own in self.each:
            kind = own.tests.partition("; ")[2].removesuffix(".")
            named = f"{kind.partition(' by ')[2]} tests" if " by " in kind else kind
            kinds.append(f"for {own.design.outcome.name}, {named}")
        return f"{self.method} estimates; {'; '.join(kinds)}."

    def _gathered(self, tables: Mapping[int, pd.DataFrame], *notes: str) -> pd.DataFrame:
        """The tables of some outcomes' parameters as one, under their names in the whole."""
        pieces, said = [], {}
        for k, table in tables.items():
            own = self.each[k]
            names = dict(zip(own.design.names, self._qualified(k), strict=True))
            numbers = pd.DataFrame(table).drop(columns=[*LABELS, "warning"], errors="ignore")
            pieces.append(numbers.rename(index=names))
            known = (*own.standing, _criteria_line(own))
            said[own.design.outcome.name] = [x for x in table.attrs["notes"] if x not in known]
        joined = in_reading_order(self.design.table().join(pd.concat(pieces), how="inner"))
        return self.table(joined, [*under_outcomes(said), *notes], [*LABELS, "outcome", "outcome2"])

    def _qualified(self, k: int) -> list[str]:
        return [self.design.names[place] for place in self._places[k]]

    def summary(self, prob: float) -> pd.DataFrame:
        tables = {k: own.summary(prob) for k, own in enumerate(self.each)}
        return self._gathered(tables, _criteria_line(self))

    def standardised_summary(self, prob: float) -> pd.DataFrame:
        tables = {k: own.standardised_summary(prob) for k, own in enumerate(self.each)}
        return self._gathered(tables, _criteria_line(self))

    def profile(self, names: str | Iterable[str] | None, prob: float) -> pd.DataFrame:
        if names is None:
            return self._gathered({k: own.profile(None, prob) for k, own in enumerate(self.each)})
        wanted, tables = [names] if isinstance(names, str) else list(names), {}
        for name in (name for name in wanted or [""] if name not in self.design.names):
            raise ValueError(
                f'There is no parameter "{name}". {suggestion(name, self.design.names)}'
            )
        for k, own in enumerate(self.each):
            pairs = zip(own.design.names, self._qualified(k), strict=True)
            if plain := [name for name, qualified in pairs if qualified in wanted]:
                tables[k] = own.profile(plain, prob)
        return self._gathered(tables)

    def bootstrap(
        self, replicates: int, prob: float, seed: Seed, cores: int | None, progressbar: bool
    ) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        tables = (
            own.bootstrap(replicates, prob, whole_seed(rng), cores, progressbar)
            for own in self.each
        )
        return self._gathered(dict(enumerate(tables)))

    def contrasts(self, contrasts: list[Contrast], prob: float) -> pd.DataFrame:
        table, notes = self.separate_contrasts().table(contrasts, prob)
        return self.table(table, [" ".join([self.tests, *notes])])

    def separate_contrasts(self) -> SeparateContrasts:
        return SeparateContrasts(self.each, self._places, self.estimate)

    def anova(self, statements: str | Sequence[str] | None) -> pd.DataFrame:
        if statements is not None:
            raise FormulaError(
                "A joint test is for one outcome. Fit that outcome alone, or use hypothesis()."
            )
        return self.by_outcome(lambda own: own.anova(None))

    def apim(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.apim(prob))

    def effects(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.effects(prob))

    def icc(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.icc(prob))

    def r2(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.r2(prob))

    def shrinkage(self) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.shrinkage())

    def odds_ratios(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.odds_ratios(prob))

    def probabilities(self, at: Mapping[str, Any] | None, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.probabilities(at, prob))


def _criteria_line(results: LikelihoodResults) -> str:
    return criteria_line(results.design, results.estimate)


def _places(system: Design, k: int, own: Design) -> Integers:
    """Of one outcome's parameters, among those of all."""
    equation = system.equations[k]
    if different := sorted(set(own.names) ^ set(equation.names)):
        raise FormulaError(
            f'On the complete rows of {own.outcome.name}, the model differs in "{different[0]}". Use '
            "fit(), which drops no row for lack of a number."
        )
    places = dict(zip(equation.names, equation.places_in(system), strict=True))
    return np.array([places[name] for name in own.names])


def _joined(
    system: Design, each: Sequence[LikelihoodResults], places: Sequence[Integers]
) -> Estimate:
    estimates = [own.estimate for own in each]
    order = np.argsort(np.concatenate(places))
    covariance: Floats = block_diag(*(own.covariance for own in estimates))[np.ix_(order, order)]
    of_means = np.concatenate(
        [at[x.reference.places] for x, at in zip(estimates, places, strict=True)]
    )
    diagnostics = _diagnostics(each)
    return Estimate(
        estimates[0].method,
        np.concatenate([own.values for own in estimates])[order],
        covariance,
        sum(own.log_likelihood for own in estimates),
        tuple(_joined_effects(grouping, each, places) for grouping in system.groupings),
        Reference.with_df(
            of_means, np.eye(len(of_means)), covariance[np.ix_(of_means, of_means)], np.inf
        ),
        diagnostics.problems,
        diagnostics.singular,
        diagnostics.singular_terms,
        max(own.points for own in estimates),
        sum(own.error for own in estimates),
    )


def _joined_effects(
    grouping: Grouping, each: Sequence[LikelihoodResults], places: Sequence[Integers]
) -> Floats:
    effects = np.zeros((len(grouping.levels), len(grouping.effects)))
    keys = [(effect.sd, effect.member) for effect in grouping.effects]
    for own, at in zip(each, places, strict=True):
        for theirs, found in zip(own.design.groupings, own.estimate.effects, strict=True):
            if theirs.name == grouping.name:
                columns = np.array([keys.index((at[e.sd], e.member)) for e in theirs.effects], int)
                effects[np.ix_(grouping.levels.get_indexer(theirs.levels), columns)] = found
    return effects


def _diagnostics(each: Sequence[LikelihoodResults]) -> LikelihoodDiagnostics:
    def named(field: str) -> tuple[str, ...]:
        return tuple(
            f"{own.design.outcome.name}: {text}"
            for own in each
            for text in getattr(own.diagnostics, field)
        )

    return LikelihoodDiagnostics(*map(named, ("problems", "singular", "singular_terms", "remarks")))
