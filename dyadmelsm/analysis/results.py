"""The interface that both kinds of fit give to analysis and output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import binary
from dyadmelsm.analysis.additions import check_not_extended, check_not_replaced
from dyadmelsm.analysis.contrasts import Contrast, Function
from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics
from dyadmelsm.analysis.measurement import Measurement
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.standardising import Persons, Standardiser, describe_standardised
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.aliasing import notes_on_aliases
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import equations
from dyadmelsm.display.about import of_model
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.engines.nuts.draws import Extension
from dyadmelsm.errors import listing, suggestion, under_outcomes
from dyadmelsm.io.readers import Source

type Quantities = Callable[[Floats], pd.DataFrame]  # named functions of (draws, parameters)
type InverseLink = Callable[[Floats, Floats], Floats]  # of the parameters and the linked columns


class NotApplicable(ValueError):
    """The model has nothing for this figure to show."""


class Results(ABC):
    """A fitted model. `PosteriorResults` and `LikelihoodResults` implement it.

    Every table comes with the fit's warning and notes.
    """

    is_bayesian: ClassVar[bool]
    method: str  # "NUTS", "REML", "ML" or "GEE"
    diagnostics: Diagnostics | LikelihoodDiagnostics
    draws: PooledDraws  # a likelihood fit has one, its estimate
    extension: Extension | None = None  # what was added in PyMC
    added_names: Sequence[str] = ()  # of those variables, and of their rows in the summary

    def __init__(self, model: ResolvedModel) -> None:
        self.model, self.spec = model, model.spec
        self.design, self.priors = model.design, model.priors

    @property
    def each(self) -> Sequence["Results"]:
        """For each outcome, as if it were the only one."""
        return [self]

    @property
    def imputations(self) -> Sequence["Results"]:
        """The fits that were pooled, or this one alone."""
        return [self]

    def of_outcome(self, name: str | None) -> "Results":
        """A model of one outcome needs no name."""
        by_name = {own.design.outcome.name: own for own in self.each}
        if name is None and len(by_name) > 1:
            raise ValueError(f"Say which outcome: outcome= is one of {listing(by_name, 8)}.")
        if name is not None and name not in by_name:
            raise ValueError(f'There is no outcome "{name}". {suggestion(name, by_name)}')
        return self.each[0] if name is None else by_name[name]

    def by_outcome(self, table: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        """The tables of the outcomes that have one, under a first column `outcome`."""
        tables, errors = {}, []
        for own in self.each:
            try:
                tables[own.design.outcome.name] = table(own)
            except ValueError as error:
                errors.append(error)
        if not tables:
            raise errors[0]
        first = next(iter(tables.values()))
        joined = pd.concat(
            {name: pd.DataFrame(own) for name, own in tables.items()}, names=["outcome"]
        )
        is_numbered = isinstance(first.index, pd.RangeIndex)
        joined = joined.reset_index("outcome").reset_index(drop=True) if is_numbered else joined
        notes = {
            name: [x for x in own.attrs["notes"] if x not in self.of_outcome(name).standing]
            for name, own in tables.items()
        }
        return self.table(joined, under_outcomes(notes), first.attrs["hidden"])

    @property
    def has_effects(self) -> bool:
        """GEE estimates no random effects, whatever the formula says."""
        return self.method != "GEE"

    @cached_property
    def draws_for_rows(self) -> PooledDraws:
        """Those that hold all that a row's distribution depends on."""
        return self.draws

    @cached_property
    def centre(self) -> tuple[Floats, list[Floats]]:
        """The parameters and the effects at their estimates."""
        return self.draws.values.mean(axis=0), [each.mean(axis=0) for each in self.draws.effects]

    @cached_property
    def estimated_design(self) -> Design:
        """With each latent factor at its estimate, in place of an observed stand-in."""
        return self.draws_for_rows.averaged().imputed(self.design)

    @cached_property
    def imputed(self) -> list[Design]:
        """Each outcome's design, with one draw of its latent factors."""
        return [own.draws_for_rows.imputed(own.design) for own in self.each]

    @cached_property
    def persons(self) -> Persons:
        return Persons.of_population(self.design, self.draws.values)

    @cached_property
    def standardiser(self) -> Standardiser:
        return Standardiser(self.design, self.draws.values, self.persons, self.has_effects)

    @cached_property
    def measurement(self) -> Measurement | None:
        return Measurement(self.standardiser) if self.design.outcome.items else None

    @property
    def sampling(self) -> dict[str, Any]:
        """The sampler's settings, if there was one."""
        return {}

    @property
    def prior_only(self) -> tuple[str, ...]:
        """The parameters whose posterior is about their prior."""
        return ()

    def added_summary(self, prob: float) -> pd.DataFrame:
        """The rows of the variables that were added in PyMC, which `summary` leaves out."""
        return pd.DataFrame()

    @property
    def tests(self) -> str:
        """A sentence that says which tests the tables hold, if any."""
        return ""

    @property
    def criteria(self) -> dict[str, float]:
        """The deviance and the information criteria, if a likelihood was maximised."""
        return {}

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What goes with any of the fit's tables."""

    @property
    @abstractmethod
    def overview(self) -> list[str]:
        """What printing the fit says above its equations."""

    @property
    @abstractmethod
    def has_effects_in_mean(self) -> bool:
        """Whether the mean's coefficients are conditional on random effects."""

    @abstractmethod
    def tested_by(self, ddf: str | None) -> Self:
        """The same results with these denominator degrees of freedom; None for the default."""

    @abstractmethod
    def summary(self, prob: float) -> pd.DataFrame: ...

    @abstractmethod
    def contrasts(self, contrasts: list[Contrast], prob: float) -> pd.DataFrame: ...

    @abstractmethod
    def apim(self, prob: float) -> pd.DataFrame: ...

    @abstractmethod
    def effects(self, prob: float) -> pd.DataFrame:
        """Each level's own coefficients."""

    @abstractmethod
    def icc(self, prob: float) -> pd.DataFrame: ...

    @abstractmethod
    def r2(self, prob: float) -> pd.DataFrame: ...

    @abstractmethod
    def interval(self, linked: Function, back: InverseLink, prob: float) -> Floats:
        """Both ends for each column of `back(values, linked(values))`, which rises with `linked`."""

    @abstractmethod
    def _proportions(self, function: Quantities, prob: float, notes: Iterable[str]) -> pd.DataFrame:
        """The table of quantities that lie between 0 and 1."""

    @abstractmethod
    def _predicted(self, asked: Prediction, kind: str, prob: float, seed: Seed) -> pd.DataFrame: ...

    def table(
        self, frame: pd.DataFrame, notes: Iterable[str] = (), hidden: Iterable[str] = ()
    ) -> pd.DataFrame:
        table = ResultTable.of(frame, self.diagnostics.warning, [*notes, *self.standing], hidden)
        return of_model(table, self.spec, self.design, self.is_bayesian)

    @property
    def standing(self) -> list[str]:
        """The notes that `table` adds."""
        aliases = {own.outcome.name: notes_on_aliases(own) for own in equations(self.design)}
        return [*under_outcomes(aliases), *self.notes]

    def standardised_summary(self, prob: float) -> pd.DataFrame:
        table, drawn, said = self.summary(prob), [], {}
        for own in self.each:
            drawn.append(own.standardiser.coefficients())
            said[name := own.design.outcome.name] = own.standardiser.notes()
            if own.measurement:
                drawn[-1] = drawn[-1].join(own.measurement.standardised_loadings())
                said[name] += own.measurement.standardised_notes
        added = pd.concat([describe_standardised(own, prob) for own in drawn])
        notes = under_outcomes(said)
        first, *others = table.attrs["notes"]
        frame = pd.DataFrame(table).drop(columns="warning", errors="ignore").join(added)
        notes = [first, " ".join(notes), *others]
        table = ResultTable.of(frame, self.diagnostics.warning, notes, table.attrs["hidden"])
        return of_model(table, self.spec, self.design, self.is_bayesian)

    def odds_ratios(self, prob: float) -> pd.DataFrame:
        table, note = binary.odds_ratios(self.design, self.summary(prob), self.has_effects_in_mean)
        return self.table(table, [note], ["term", "partner"])

    def probabilities(self, at: Mapping[str, Any] | None, prob: float) -> pd.DataFrame:
        asked = binary.Probabilities.of(self.design, at, self.has_effects_in_mean)
        return self._proportions(asked, prob, asked.notes)

    def predict(
        self,
        data: Source | DyadData | None,
        kind: str,
        days: int | None,
        prob: float,
        seed: Seed,
        outcome: str | None = None,
    ) -> pd.DataFrame:
        if kind != "latent":
            remedy = 'Use pm.sample_posterior_predictive, or kind="latent"'
            check_not_replaced(self.extension, "A prediction", remedy)
        asked = Prediction.of(self.spec, self.design, data, days).of_kind(kind, outcome)
        return self.table(self._predicted(asked, kind, prob, seed), asked.notes)

    def values_to_simulate(self, rng: np.random.Generator | None = None) -> dict[str, float]:
        """The free parameters' estimates; or with `rng`, if there is a posterior, one draw."""
        check_not_extended(self.extension, "A simulation", "Use pm.sample_posterior_predictive")
        if not self.diagnostics.ok:
            raise ValueError(
                "That fit has not converged, so its values mean nothing. Fit it again."
            )
        if self.method == "GEE":
            raise ValueError("GEE describes no distribution to simulate from. Use fit_ml().")
        values = self.centre[0]
        if rng and self.is_bayesian:
            values = self.draws.values[rng.integers(len(self.draws))]
        return dict(zip(self.design.names[: self.design.n_free], values.tolist(), strict=False))
