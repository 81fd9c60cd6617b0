"""A second stage's draws, and the tables that are made of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws, p_direction
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.moderation.answers import labels_of
from dyadmelsm.analysis.moderation.slopes import Slopes, check_moderating, titled_slopes
from dyadmelsm.analysis.moderation.variables import At, checked_at
from dyadmelsm.analysis.posterior_results import Rope, contrast_table
from dyadmelsm.design.design import Design
from dyadmelsm.design.specification import Specification
from dyadmelsm.display.about import of_model
from dyadmelsm.display.sections import Section
from dyadmelsm.display.tables import ResultTable, Verdict
from dyadmelsm.engines.nuts.diagnostics import MAX_R_HAT, MIN_ESS, Diagnostics
from dyadmelsm.errors import listing

# Under this, a slope needs over 2.5 times the sample that exact effects would.
MIN_RELIABILITY = 0.4
_LABELS = ["kind", "term", "partner"]


def unmixed(table: pd.DataFrame) -> pd.Index:
    enough = table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False) >= MIN_ESS
    return table.index[~(enough & (table["r_hat"] <= MAX_R_HAT))]


@dataclass(frozen=True, eq=False, repr=False)
class SecondStageDiagnostics(Verdict):
    """The health of both stages.

    Attributes
    ----------
    table
        R-hat and the bulk and tail ESS of each parameter of the second stage.
    first_stage
        The diagnostics of the diary's fit. If it has not converged, nor has the second stage.
    reliability
        For each effect in the formula, the share of its variance that the diary reveals, beyond
        the other predictors.
    """

    table: pd.DataFrame
    first_stage: Diagnostics
    reliability: pd.Series

    @property
    def problems(self) -> tuple[str, ...]:  # type: ignore[override]
        """Each reason not to trust the draws, with its remedy."""
        found = [f"In the diary's fit: {problem}" for problem in self.first_stage.problems]
        if len(names := unmixed(self.table)):
            found.append(
                f"The second stage's R-hat is above {MAX_R_HAT}, or its ESS under {MIN_ESS}, for "
                f"{listing(names, 3)}. The data can hardly tell these apart: use fewer terms."
            )
        return tuple(found)

    @property
    def poorly_measured(self) -> tuple[str, ...]:
        """The effects whose reliability is under 0.4. They do not affect `ok`."""
        return tuple(self.reliability.index[self.reliability < MIN_RELIABILITY])

    @property
    def warning(self) -> str:
        return (
            "" if self.ok else "NOT CONVERGED. Do not report these numbers; .diagnostics says why."
        )

    @property
    def verdict(self) -> str:
        return self.warning or (
            f"Converged: R-hat at most {self.table['r_hat'].max():.3f}, bulk ESS at least "
            f"{self.table['ess_bulk'].min():,.0f}."
        )

    @property
    def notes(self) -> list[str]:
        poor = [f"{x} (reliability {self.reliability[x]:.2f})" for x in self.poorly_measured]
        if not poor:
            return []
        return [
            f"Measured too poorly to predict anything: {listing(poor, 99)}. The diary hardly tells "
            "the persons apart in this, so an interval that holds 0 is no evidence of no effect."
        ]

    def _sections(self) -> list[Section]:
        first = self.verdict if self.ok else "NOT CONVERGED. Do not report this fit."
        diary = [f"The diary's fit: {self.first_stage.verdict}"] if self.first_stage.ok else []
        return [Section(lines=[first, *(f"- {p}" for p in self.problems), *diary, *self.notes])]


@dataclass(frozen=True, eq=False)
class SecondStageResults:
    spec: Specification  # the diary's
    design: Design  # only its roles, parameters and predictors are the second stage's
    outcome: str
    values: Floats  # (draws, parameters)
    units: Floats  # what standardises each parameter, or NaN
    is_binary: bool
    of_couples: bool
    diagnostics: SecondStageDiagnostics
    own_notes: list[str]

    @property
    def notes(self) -> list[str]:
        return [*self.diagnostics.notes, *self.own_notes]

    @property
    def standardised_note(self) -> str:
        outcome = "the latent value behind the outcome" if self.is_binary else "the outcome"
        return (
            f"is in SDs of {outcome} for one SD of each predictor in the term, over all rows. "
            "An effect's SD is that of the true values."
        )

    def summary(self, prob: float, standardised: bool = False) -> ResultTable:
        labels = self.design.table()[_LABELS]
        table = labels.assign(
            term=labels["term"].where(labels["kind"] == "coef"),
            **describe_draws(self.values, prob),
            p_direction=np.where(labels["kind"] == "sd", np.nan, p_direction(self.values)),
        ).join(self.diagnostics.table)
        table["reliability"] = self.diagnostics.reliability
        notes = [f"Posterior means and SDs, with {100 * prob:g}% intervals."]
        if standardised:
            table["standardised"] = table["estimate"] * self.units
            notes.append(f"standardised {self.standardised_note}")
        return self._table(table, notes, _LABELS)

    def contrasts(self, contrasts: list[Contrast], prob: float, rope: Rope) -> ResultTable:
        return self._table(contrast_table(contrasts, self.values, prob, rope))

    def slopes(self, x: str, at: At, prob: float, rope: Rope) -> pd.DataFrame:
        """One for each role, unless the roles share every coefficient in it."""
        design, given = self.design, checked_at(at)
        asked, mean = Slopes.of(design, (), x, given), design.predictors["mu"]
        own = [column in asked.each[0].grid.columns for column in mean.columns]
        if (mean.coef[own, 0] == mean.coef[own, 1]).all():
            asked = Slopes.of(replace(design, roles=()), (), x, given)
        check_moderating([asked], given, design)
        questions = asked.questions()
        numbers = contrast_table([each.contrast for each in questions], self.values, prob, rope)
        labels = labels_of([each.labels for each in questions]).set_axis(numbers.index)
        table = self._table(pd.concat([labels, numbers], axis=1), hidden=labels.columns)
        return titled_slopes(table, asked, prob)

    def _table(
        self, frame: pd.DataFrame, notes: Iterable[str] = (), hidden: Iterable[str] = ()
    ) -> ResultTable:
        table = ResultTable.of(frame, self.diagnostics.warning, [*notes, *self.notes], hidden)
        return of_model(table, self.spec, self.design, bayesian=True, later=True)
