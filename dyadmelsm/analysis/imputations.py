"""Fits to imputed data sets as one: by Rubin's (1987) rules, or by pooling their draws."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws, p_direction, pooled, thinned
from dyadmelsm.analysis import apim
from dyadmelsm.analysis.additions import listed_draws
from dyadmelsm.analysis.contrasts import Contrast, Statements, hypotheses, parameter
from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics
from dyadmelsm.analysis.likelihood.rubin import joint_test, rubin
from dyadmelsm.analysis.likelihood.wald import (
    check_equalities,
    check_independent,
    covariance_of,
    link_slopes,
    parameter_tests,
    sided_tests,
    type_three_tests,
)
from dyadmelsm.analysis.measurement import Measurement
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.posterior_results import PosteriorResults, Rope, contrast_table
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.analysis.standardising import Standardiser
from dyadmelsm.analysis.summary import posterior_summary, scale_notes
from dyadmelsm.design.design import Design
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.errors import under_outcomes
from dyadmelsm.formula.coding import Column
from dyadmelsm.probability.links import inverse_link, link

_WORST = {"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"}
NOT_POOLED = (
    "That is not pooled: each imputed data set has its own. Ask one of the fits, as in "
    "pooled.fits[0]."
)
_FEW_FOR_DRAWS = 20


def _joined(each: Sequence[Floats], is_bayesian: bool) -> Floats:
    """Equally many draws of each; or, of estimates, their mean."""
    if not is_bayesian:
        return np.mean(each, axis=0)
    return np.concatenate([own[thinned(len(own), min(map(len, each)))] for own in each])


class _PooledStandardiser(Standardiser):
    """Each imputed data set has its own SDs."""

    def __init__(self, each: Sequence[Standardiser], is_bayesian: bool) -> None:
        self._each, self._is_bayesian = each, is_bayesian
        vars(self).update(vars(each[0]), values=_joined([x.values for x in each], is_bayesian))

    def effect(self, kind: str, column: Column, member: int | None) -> Floats:
        place = self.design.predictors[kind].columns.index(column)
        each = [
            x.effect(kind, x.design.predictors[kind].columns[place], member) for x in self._each
        ]
        return _joined(each, self._is_bayesian)


class PooledResults(Results):
    """The parameters are pooled. What belongs to a person or a row is not, and is refused."""

    def __init__(self, fits: Sequence[Results]) -> None:
        super().__init__(fits[0].model)
        self.fits, self.method = fits, fits[0].method
        self.extension, self.added_names = fits[0].extension, fits[0].added_names
        self.draws = PooledDraws(_joined([own.draws.values for own in fits], self.is_bayesian), [])
        self.diagnostics = self._diagnosed()

    @abstractmethod
    def _diagnosed(self) -> Diagnostics | LikelihoodDiagnostics: ...

    @property
    @abstractmethod
    def how(self) -> str:
        """How they were pooled, in a sentence."""

    def _of_each(self, field: str) -> tuple[str, ...]:
        """A field of the diagnostics, under the fits' numbers."""
        each = enumerate((getattr(own.diagnostics, field) for own in self.fits), 1)
        return tuple(f"Fit {k}: {text}" for k, texts in each for text in texts)

    @property
    def imputations(self) -> Sequence[Results]:
        return self.fits

    @cached_property
    def each(self) -> Sequence[Results]:
        if not self.design.has_several_outcomes:
            return [self]
        return [type(self)(own) for own in zip(*(x.each for x in self.fits), strict=True)]

    def tested_by(self, ddf: str | None) -> Self:
        return self if ddf is None else type(self)([own.tested_by(ddf) for own in self.fits])

    @property
    def has_effects_in_mean(self) -> bool:
        return self.fits[0].has_effects_in_mean

    @cached_property
    def notes(self) -> list[str]:
        """Those that differ only in their numbers are said once."""
        alike: dict[str, list[str]] = {}
        for note in (note for own in self.fits for note in dict.fromkeys(own.notes)):
            alike.setdefault(re.sub(r"-?[\d.,]*\d", "", note), []).append(note)
        said = [self.how]
        for first, *others in alike.values():
            if len(others) + 1 < len(self.fits):
                first += f" That holds for {len(others) + 1} of the {len(self.fits)} fits."
            elif set(others) != {first}:
                first += " Those numbers are of the first fit."
            said.append(first)
        return said

    @property
    def overview(self) -> list[str]:
        return [*self.notes, self.diagnostics.verdict]

    @cached_property
    def imputed(self) -> list[Design]:
        return self.fits[0].imputed

    @cached_property
    def standardiser(self) -> Standardiser:
        return _PooledStandardiser([own.standardiser for own in self.fits], self.is_bayesian)

    @cached_property
    def measurement(self) -> Measurement | None:
        if not (each := [own.measurement.draws for own in self.fits if own.measurement]):
            return None
        joined = Measurement(self.standardiser)
        joined.draws = {key: _joined([own[key] for own in each], True) for key in each[0]}
        return joined

    def _summary(
        self, numbers: pd.DataFrame, first_note: str, hidden: Iterable[str]
    ) -> pd.DataFrame:
        scales = under_outcomes({x.design.outcome.name: scale_notes(x.design) for x in self.each})
        return self.table(numbers, [" ".join([first_note, *scales])], hidden)

    def apim(self, prob: float) -> pd.DataFrame:
        if self.design.has_several_outcomes:
            return self.by_outcome(lambda own: own.apim(prob))

        def describe(contrasts: list[Contrast]) -> pd.DataFrame:
            table = pd.DataFrame(self.contrasts(contrasts, prob))
            return table.drop(columns="warning", errors="ignore")

        draws = self.draws.values if self.is_bayesian else None
        table, notes = apim.apim_table(self.standardiser, describe, prob, draws)
        return self.table(table, filter(None, [self.tests, *notes]), apim.LABELS)

    def odds_ratios(self, prob: float) -> pd.DataFrame:
        if self.design.has_several_outcomes:
            return self.by_outcome(lambda own: own.odds_ratios(prob))
        return super().odds_ratios(prob)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotApplicable(NOT_POOLED)

    effects = icc = r2 = interval = _proportions = _predicted = _refuse
    centre = draws_for_rows = persons = property(_refuse)


class PooledEstimates(PooledResults):
    is_bayesian = False

    def _diagnosed(self) -> LikelihoodDiagnostics:
        fields = ("problems", "singular", "singular_terms", "remarks")
        return LikelihoodDiagnostics(*map(self._of_each, fields))

    @property
    def how(self) -> str:
        return (
            f"Pooled over {len(self.fits)} imputed data sets by Rubin's rules, with Barnard–Rubin "
            "degrees of freedom."
        )

    @property
    def tests(self) -> str:
        return self.fits[0].tests

    def _each_fit(self, contrasts: list[Contrast], prob: float) -> Floats:
        """The estimates, errors and df, each as (imputations, contrasts)."""
        columns = ["estimate", "std_error", "df"]
        each = [own.contrasts(contrasts, prob)[columns].to_numpy() for own in self.fits]
        return np.moveaxis(np.array(each), -1, 0)

    def contrasts(self, contrasts: list[Contrast], prob: float) -> pd.DataFrame:
        estimates, errors, dfs = self._each_fit(contrasts, prob)
        estimate, error, df, fmi = rubin(estimates, errors, dfs)
        notes = [self.tests, "FMI is the fraction of missing information."]
        if np.isnan(dfs[np.isfinite(errors)]).any():
            notes.append(
                "Products of paths have errors by the delta method, and symmetric intervals."
            )
        if any(each.relation != "=" for each in contrasts):
            notes.append("The p value of a statement with < or > is one-sided.")
        table = sided_tests(contrasts, estimate, error, df, prob).assign(fmi=fmi)
        return self.table(table, [" ".join(notes)])

    def _joint_test(self, contrasts: Sequence[Contrast]) -> dict[str, float]:
        estimates, errors, dfs = self._each_fit(list(contrasts), 0.95)
        each = zip(self.fits, errors, strict=True)
        covariance = np.mean(
            [covariance_of(own.contrasts, contrasts, x) for own, x in each], axis=0
        )
        if np.isfinite(covariance).all():
            check_independent(covariance / np.outer(errors[0], errors[0]))
        return joint_test(
            estimates, covariance, np.where(np.isnan(dfs), np.inf, dfs).mean(axis=0).min()
        )

    def anova(self, statements: Statements | None) -> pd.DataFrame:
        note = "F tests are pooled as D1, with the df of Reiter (2007)."
        if statements is None and self.design.has_several_outcomes:
            return self.by_outcome(lambda own: own.anova(None))
        if statements is None:
            table = type_three_tests(
                self.design, lambda rows: self._joint_test(list(map(_sum, rows)))
            )
            return self.table(table, [f"Type III {note} {self.tests}"], ["term", "partner"])
        asked = hypotheses(self.design, statements)
        check_equalities(asked)
        name = pd.Index(["; ".join(each.name for each in asked)], name="name")
        return self.table(pd.DataFrame(self._joint_test(asked), name), [f"{note} {self.tests}"])

    def summary(self, prob: float) -> pd.DataFrame:
        """SDs and correlations are pooled as logs and Fisher z's, which are nearer to normal."""
        design = self.design
        each = list(map(parameter, range(len(design.parameters))))
        values, errors, dfs = self._each_fit(each, prob)
        links = [own.link for own in design.parameters]
        with np.errstate(all="ignore"):
            linked = np.column_stack(
                [link(x, own, np) for x, own in zip(links, values.T, strict=True)]
            )
            pooled, error, df, fmi = rubin(linked, errors / link_slopes(design, values), dfs)
            back = np.array(
                [inverse_link(x, own, np) for x, own in zip(links, pooled, strict=True)]
            )
        # An SD that is 0 in some fit has no log, and a correlation with it no value.
        estimate = np.where(np.isfinite(error), back, pd.DataFrame(values).mean())
        table = parameter_tests(design, estimate, error * link_slopes(design, estimate), df, prob)
        table = table.assign(fmi=pd.Series(fmi, design.names))
        note = (
            f"{self.tests} {100 * prob:g}% intervals. FMI is the fraction of missing information."
        )
        table = table.dropna(subset="estimate") if self.method == "GEE" else table
        return self._summary(table, note, design.table().columns)


def _sum(weights: Floats) -> Contrast:
    return Contrast("", lambda values: values @ weights)


class PooledPosterior(PooledResults):
    is_bayesian = True
    diagnostics: Diagnostics

    def _diagnosed(self) -> Diagnostics:
        """Each fit's chains are judged apart, since different data give different posteriors."""
        each = [own.diagnostics for own in self.fits if isinstance(own.diagnostics, Diagnostics)]
        by_name = pd.concat([own.table for own in each]).groupby("name", sort=False)
        return Diagnostics(
            self._of_each("problems"),
            tuple(dict.fromkeys(name for own in each for name in own.prior_only)),
            by_name.agg(_WORST),
            sum(own.divergences for own in each),
            sum(own.max_depth_hits for own in each),
            all(own.mixed for own in each),
            self._of_each("earlier_runs"),
        )

    @property
    def how(self) -> str:
        said = f"The draws of {len(self.fits)} fits to imputed data sets are pooled."
        few = f" Under {_FEW_FOR_DRAWS} can give intervals that are too narrow."
        return said + few if len(self.fits) < _FEW_FOR_DRAWS else said

    @property
    def prior_only(self) -> tuple[str, ...]:
        return self.diagnostics.prior_only

    def contrasts(self, contrasts: list[Contrast], prob: float, rope: Rope = None) -> pd.DataFrame:
        return self.table(contrast_table(contrasts, self.draws.values, prob, rope))

    def added_summary(self, prob: float) -> pd.DataFrame:
        first, *others = (own.added_summary(prob) for own in self.fits)
        if first.empty:
            return first
        each = (own.chains for own in self.fits if isinstance(own, PosteriorResults))
        draws = _joined([pooled(listed_draws(chains)[1]) for chains in each], True)
        return first.assign(
            **describe_draws(draws, prob),
            **pd.concat([first, *others]).groupby("name").agg(_WORST),
            p_direction=first["p_direction"].mask(first["p_direction"].notna(), p_direction(draws)),
        )

    def summary(self, prob: float) -> pd.DataFrame:
        table = posterior_summary(
            self.design, self.draws.values[None], self.diagnostics.table, prob
        )
        note = (
            f"Posterior means and SDs, with {100 * prob:g}% intervals. R-hat and ESS are the worst "
            "of any fit."
        )
        return self._summary(table, note, self.design.table().columns)
