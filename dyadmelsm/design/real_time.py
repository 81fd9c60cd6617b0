"""Whether a model's carry-over runs in continuous time, for which interval, and how that is said."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from math import prod
from typing import Literal

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.design.design import Design
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.families import WITH_LAGS
from dyadmelsm.families.base import Family
from dyadmelsm.formula.coding import Column, Latent, Unknown
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import Use, latent_use, uses
from dyadmelsm.formula.partners import is_of_partner
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.syntax import Node

type Interval = float | Literal[False] | None  # in hours; False for whole steps; None if unsaid

# Gaps are equal if all but this share of them lie within this share of their median.
_EVEN = 0.05
# In median gaps. Beyond these, all inertias lie near 1 or 0, where priors and random slopes do not fit.
_SHORTEST, _LONGEST = 1 / 12, 4


def hours_in(given: object, argument: str) -> float:
    hours = np.nan
    has_unit = isinstance(given, str) and any(letter.isalpha() for letter in given)
    if has_unit or isinstance(given, timedelta | np.timedelta64):
        with suppress(ValueError):
            hours = pd.Timedelta(given).total_seconds() / 3600
    if not hours > 0:
        raise FormulaError(
            f'{argument} takes a positive time with its unit, such as "90min" or "1h", not {given!r}.'
        )
    return hours


def as_interval(given: object) -> Interval:
    return given if given is None or given is False else hours_in(given, "interval=")


def in_words(hours: float) -> str:
    """Exact to the millisecond, as `interval=` takes it."""
    millis = max(round(3_600_000 * hours), 1)
    for unit, size in (("h", 3_600_000), ("min", 60_000)):
        if not millis % size:
            return f"{millis // size} {unit}"
    return f"{millis / 1000:.15g} s"


def own_gaps(index: Index) -> Floats:
    """The hours from each prompt to the next, where no night lies between them."""
    if index.hours is None:
        return np.empty(0)
    rows = np.argsort(index.person, kind="stable")
    run = index.days_of(index.person) if index.has_beeps else index.person
    within = np.diff(run[rows]) == 0
    gaps = np.diff(index.hours[rows])[within]
    return gaps / np.diff(index.clock[rows])[within] if index.together else gaps


def has_unequal_gaps(index: Index) -> bool:
    """A diary with one answer a day counts days, whenever they were answered."""
    if not (index.has_beeps and len(gaps := own_gaps(index))):
        return False
    usual = np.median(gaps)
    return not index.together or bool((np.abs(gaps - usual) > _EVEN * usual).mean() > _EVEN)


@dataclass(frozen=True, eq=False)
class Timing:
    """`index` is that of all the data, so that models of the same data share their interval."""

    formula: Formula
    index: Index
    asked: Interval

    def settled(self, kind: type[Family], link: str) -> tuple[float | None, list[str]]:
        """The interval, or None for whole steps; and why, if these are not what the gaps call for."""
        if not self.index.together:
            for factor in self._as_given():
                raise FormulaError(
                    f'Partners answer at times of their own, so "{factor}" has no fixed distance in '
                    f"time. Write lag({self.formula.outcome}) and "
                    f"lag(partner({self.formula.outcome})), which run in continuous time."
                )
        if not (self.formula.parts["mu"].ar or self._lags()):
            return None, []
        return self._unless(next(self._obstacles(kind, link), None))

    def of_several(self, factors: Mapping[Node, object]) -> tuple[float | None, list[str]]:
        """The same for several outcomes, whose `factors` say what they read of each other."""
        names = [str(each.outcome) for each in self.formula.each]
        read = {
            factor: [x for x, _ in own.weights if x.variable in names and x.lag is not None]
            for factor, own in factors.items()
            if isinstance(own, Latent) and factor in self.formula.factors
        }
        if any(x.lag for own in read.values() for x in own):
            return self._unless(next(_obstacles_of_several(self.formula, read), None))
        if not self.index.together:
            raise FormulaError(
                "Partners answer at times of their own, so only what carries over shows how several "
                f"outcomes correlate. Give each its lag, as in lag({names[0]}), or fit one at a time."
            )
        return None, []

    def _unless(self, obstacle: str | None) -> tuple[float | None, list[str]]:
        if obstacle:
            return None, self.in_steps(obstacle)
        if self.asked is False:
            return None, self.in_steps("interval=False asks for that")
        if not (self.asked or has_unequal_gaps(self.index)):
            return None, []
        interval = self._interval()
        median = "" if self.asked else ", the median gap. interval= takes another"
        return interval, [f"Carry-over runs in continuous time, by {in_words(interval)}{median}."]

    def in_steps(self, why: str) -> list[str]:
        if self.asked:
            raise FormulaError(f"These lags must count prompts, since {why}. Remove interval=.")
        if not self.index.together:
            raise FormulaError(
                f"Partners answer at times of their own, which needs continuous time. These lags "
                f"would count prompts, since {why}. Change that, or pass day= and beep= to DyadData."
            )
        return [f"Lags count prompts, since {why}."] if has_unequal_gaps(self.index) else []

    def _interval(self) -> float:
        if self.index.hours is None:
            raise DataError("interval= needs the times of the answers. Pass time= to DyadData.")
        if not len(gaps := own_gaps(self.index)):
            raise DataError("Carry-over needs two answers of one person, with no night between.")
        usual = float(np.median(gaps))
        unit = 60 if usual > 1 / 6 else 3600
        usual = max(round(usual * unit), 1) / unit
        if self.asked and not _SHORTEST <= self.asked / usual <= _LONGEST:
            raise FormulaError(
                f"interval= is {in_words(self.asked)}, too far from the median gap of "
                f"{in_words(usual)} to fit by. Choose a nearer one; fit.carry_over() then gives "
                "the effects over any interval."
            )
        return self.asked or usual

    def _lags(self) -> dict[Node, Use]:
        found = {x: latent_use(x, self.formula.outcome) for x in self.formula.parts["mu"].factors}
        return {factor: use for factor, use in found.items() if use and use.lag}

    def _as_given(self) -> list[Node]:
        """The factors that read an earlier answer or the partner's as it was given."""
        lags, outcome = self._lags(), self.formula.outcome
        return [
            factor
            for factor in self.formula.factors
            if factor not in lags and any(x.lag or x.of_partner for x in uses(factor, outcome))
        ]

    def _obstacles(self, kind: type[Family], link: str) -> Iterator[str]:
        if not (lags := self._lags()):
            return
        if kind in WITH_LAGS.values():
            yield "the outcome is a count"
        if link == "logit":
            yield 'the link is "logit", not "probit"'
        for factor in (factor for factor, use in lags.items() if use.lag > 1):
            yield f"{factor} reaches beyond the last one"
        if all(use.of_partner for use in lags.values()):
            yield f"the model lacks lag({self.formula.outcome})"
        for factor in self._as_given():
            yield f"{factor} takes an answer as it was given"


def _obstacles_of_several(formula: Formula, read: Mapping[Node, list[Unknown]]) -> Iterator[str]:
    """`read` has the outcomes' deviations in each factor."""
    for each in formula.each:
        for part, side in each.parts.items():
            for term in (
                *side.terms,
                *(term for bracket in side.brackets for term in bracket.terms),
            ):
                factors = [factor for factor in term.factors if read.get(factor)]
                if factors and part != "mu":
                    yield f"{part} of {each.outcome} follows {factors[0]}"
                if len(factors) > 1:
                    yield f"{term} multiplies outcomes"
                for factor in (f for f in factors if any((x.lag or 0) > 1 for x in read[f])):
                    yield f"{factor} reaches beyond the last one"
        own = Unknown(str(each.outcome), lag=1)
        if not any(own in read.get(factor, ()) for factor in each.parts["mu"].factors):
            yield f"the formula of {each.outcome} lacks lag({each.outcome})"


def deviations_in(design: Design, latent: Latent) -> list[Unknown]:
    """Those of the responses that a factor reads."""
    names = [design.outcomes[k].name for k in design.responses]
    return [x for x, _ in latent.weights if x.lag is not None and x.variable in names]


def has_paths(design: Design) -> bool:
    """Whether one outcome follows another on the same occasion."""
    return any(x.lag == 0 for latent in design.latents for x in deviations_in(design, latent))


def moderator(column: Column, slope_of: Latent) -> Floats:
    """What multiplies one factor in a column, with stand-ins for what is latent."""
    return prod((x.observed for x in column.latents if x is not slope_of), start=column.values)


def time_notes(design: Design) -> list[str]:
    """What time means in a model whose gaps are unequal. They go with every table."""
    index, notes = design.index, []
    if not (index.interval or has_unequal_gaps(index)):
        return []
    columns = [column for part in design.predictors for column in design.columns(part)]
    factors = dict.fromkeys(factor for column in columns for factor in column.term.factors)
    counted = [str(x) for x in factors if any(piece.is_call("lag") for piece in x.walk())]
    if index.interval:
        whole = design.joint or design  # it knows the other outcomes
        timed = list(dict.fromkeys(x.label for x in design.latents if deviations_in(whole, x)))
        counted = [label for label in counted if label not in timed]
        has_rho = any(kind_of(part) == "rho" for part in design.predictors)
        scales = ["the residual SD", *["the residual correlation"] * has_rho]
        said = f"{listing([*timed, *scales], 100)} are" if timed else "ar(1) is"
        if whole.has_several_outcomes:
            paths = ", the paths on one occasion" * has_paths(whole)
            said = f"the outcomes' lags{paths} and the residual SDs and correlations are"
        notes.append(f"Continuous time: {said} for an interval of {in_words(index.interval)}.")
    elif design.ar:
        counted.append("ar(1)")
    if counted:
        steps = "prompts" if index.together else "the person's answers"
        notes.append(f"Gaps are unequal, but {steps} are the steps of {listing(counted, 6)}.")
    of_partner = (
        piece.factor for column in columns for piece in column.pieces if piece.label in column.key
    )
    if not index.together and any(is_of_partner(x) is not False for x in of_partner):
        notes.append("A partner's predictor is their latest answer of that day.")
    return notes


def check_same_interval(design: Design, other: Design) -> None:
    """Before one model takes the other's estimates."""
    ours, theirs = design.index.interval, other.index.interval
    if ours and theirs and abs(ours / theirs - 1) > _EVEN:
        raise FormulaError(
            f"That fit's carry-over is for {in_words(theirs)}, and this model's for "
            f'{in_words(ours)}. Pass interval="{in_words(theirs)}" to this one.'
        )


def time_sentences(design: Design) -> Iterator[str]:
    """For a methods paragraph."""
    if design.has_timed_lags:
        yield (
            "The lags were those of an Ornstein–Uhlenbeck process in continuous time, at the "
            "actual times of the answers."
        )
    notes = time_notes(design)
    if design.index.interval and (design.joint or design).has_several_outcomes:
        notes[0] = (
            f"The effects of outcomes and the residuals were those over {in_words(design.index.interval)}, "
            "and a prior kept the average lags to those that such a process can have."
        )
    yield from notes
