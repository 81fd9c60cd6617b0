"""What carries over in continuous time: each effect against the interval, and the half-life."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.analysis.synchrony import typical
from dyadmelsm.design.design import Design
from dyadmelsm.design.real_time import hours_in, in_words, moderator
from dyadmelsm.display.tables import number
from dyadmelsm.probability.drift import LEAST_INERTIA, Drift, Matrix, settled, step
from dyadmelsm.probability.parameters import with_partner

HALF_LIFE = "half-life"
_USUAL = (0.5, 1, 2, 4)  # in intervals
_SEARCHED = np.geomspace(1e-3, 1e3, 121)  # for a half-life
_NEGLIGIBLE = 0.05


class CarryOver:
    """Of a typical couple: without random effects, and at the average of any moderator."""

    def __init__(self, design: Design) -> None:
        if not design.index.interval:
            raise NotApplicable(
                "This needs lag(y) or ar(1) in continuous time. Pass time= to DyadData; and "
                "interval= to Model, if the gaps are equal."
            )
        self.design, self.interval = design, design.index.interval
        lags = {x.weights[0][0].of_partner: x.label for x in design.latents if x.is_lag}
        # Each effect's term and role, with its place among the four slopes.
        self.effects = [
            (term, role, 2 * member + (member ^ of_partner))
            for of_partner, term in sorted((lags or {False: "ar(1)"}).items())
            for member, role in enumerate(design.roles or [None])
        ]
        self.inertias = [effect for effect in self.effects if effect[2] in (0, 3)]

    def slopes(self, values: Floats) -> Matrix:
        """(draws, 1) each, over one interval."""
        design, slopes = self.design, np.zeros((4, len(values), 1))
        if design.ar:
            slopes[[0, 3], :, 0] = values[:, design.ar].T
        mean = design.predictors["mu"]
        for column, coef in zip(mean.columns, mean.coef, strict=True):
            for member in (0, 1) if column.lags else ():
                average = moderator(column)[design.rows_of(member if design.roles else None)].mean()
                place = 2 * member + (member ^ column.lags[0].weights[0][0].of_partner)
                slopes[place] += average * values[:, [coef[member]]]
        return slopes[0], slopes[1], slopes[2], slopes[3]

    def _over(self, values: Floats, gaps: Floats) -> Matrix:
        a, b, c, d = self.slopes(values)
        if self.design.ar:
            return a**gaps, b * gaps, c * gaps, d**gaps
        return Drift.of((a, b, c, d), np).over(gaps, np)

    def over(self, values: Floats, hours: Floats) -> Floats:
        """(draws, effects × hours)"""
        slopes = self._over(values, hours / self.interval)
        return np.hstack([slopes[place] for _, _, place in self.effects])

    def half_lives(self, values: Floats) -> Floats:
        """(draws, inertias): the hours until half of a person's own deviation is first gone."""
        with np.errstate(all="ignore"):
            slopes, found = self._over(values, _SEARCHED), []
            for _, _, place in self.inertias:
                gone = slopes[place] <= 0.5
                after = gone.argmax(axis=1, keepdims=True).clip(1)
                around = np.hstack([after - 1, after])
                # A pure decay is a line in the logarithm.
                high, low = np.log(2 * np.take_along_axis(slopes[place], around, 1)).T
                early, late = _SEARCHED[around].T
                exact = np.nan_to_num(early + (late - early) * high / (high - low)).clip(0)
                never = np.where(np.isnan(high), np.nan, np.inf)
                found.append(np.where(gone.any(axis=1), exact, never))
        return self.interval * np.column_stack(found)


def _ends(fit: Results, quantities: Callable[[Floats], Floats], prob: float) -> Floats:
    if fit.is_bayesian:
        return fit.interval(quantities, lambda _, x: x, prob)
    # Each quantity rises with its own ar(1), and so has its ends where that has.
    places, ends = list(fit.design.ar), np.repeat(fit.draws.values, 2, axis=0)
    ends[:, places] = (
        fit.summary(prob).loc[[fit.design.names[p] for p in places], ["lower", "upper"]].T
    )
    return quantities(ends)


def effects_over(fit: Results, hours: Floats, prob: float) -> pd.DataFrame:
    carry, values = CarryOver(fit.design), fit.draws.values
    lower, upper = _ends(fit, lambda x: carry.over(x, hours), prob)
    labels = [(term, role, each) for term, role, _ in carry.effects for each in hours]
    table = pd.DataFrame(labels, columns=["term", "partner", "hours"])
    return table.assign(estimate=carry.over(values, hours).mean(axis=0), lower=lower, upper=upper)


def half_lives(fit: Results, prob: float) -> pd.DataFrame:
    carry = CarryOver(fit.design)
    ends = _ends(fit, carry.half_lives, prob)
    estimate = np.median(carry.half_lives(fit.draws.values), axis=0)
    table = pd.DataFrame({"term": HALF_LIFE, "partner": [role for _, role, _ in carry.inertias]})
    return table.assign(hours=np.nan, estimate=estimate, lower=ends[0], upper=ends[1])


def carry_over_table(
    fit: Results, intervals: str | Sequence[str] | None, prob: float
) -> pd.DataFrame:
    if intervals is None:
        hours = CarryOver(fit.design).interval * np.array(_USUAL)
    else:
        given = intervals if pd.api.types.is_list_like(intervals) else [intervals]
        hours = np.array([hours_in(each, "carry_over()") for each in given])
    table = pd.concat([effects_over(fit, hours, prob), half_lives(fit, prob)])
    names = [
        with_partner(term, None if pd.isna(role) else role)
        + ("" if term == HALF_LIFE else f" over {in_words(each)}")
        for term, role, each in table[["term", "partner", "hours"]].to_numpy()
    ]
    median = ", and is a posterior median" * fit.is_bayesian
    note = (
        f"Without random effects, and at the average of any moderator, with {100 * prob:g}% "
        f"intervals. The half-life is in hours{median}."
    )
    return fit.table(
        table.set_axis(pd.Index(names, name="name")), [note], ["term", "partner", "hours"]
    )


def half_life_notes(design: Design, values: Floats) -> list[str]:
    if not design.index.interval:
        return []
    carry = CarryOver(design)
    hours = np.median(carry.half_lives(values), axis=0)
    each = [
        f"{number(own)} h" + (f" for {role}" if role else "")
        for (_, role, _), own in zip(carry.inertias, hours, strict=True)
    ]
    return [f"The half-life of a deviation is {' and '.join(each)}."]


def bent_step_notes(design: Design, values: Floats) -> list[str]:
    """Where a typical couple's parameters may be the step of no continuous process."""
    if not design.has_timed_lags:
        return []
    carry, notes = CarryOver(design), []
    slopes, members = carry.slopes(values), (0, 1) if design.roles else (None, None)
    log_sd1, log_sd2 = (typical(design, "sigma", m, values)[:, None] for m in members)
    fisher_z, drift = typical(design, "rho", None, values)[:, None], Drift.of(slopes, np)
    taken = step(drift, settled(drift, log_sd1, log_sd2, fisher_z, np), 1.0, np)
    stated = (*slopes, log_sd1, log_sd2, np.tanh(fisher_z))
    bent = np.abs(np.subtract(stated, (*taken[:-1], np.tanh(taken[-1])))) > LEAST_INERTIA
    if bent[:4].any(axis=0).mean() > _NEGLIGIBLE:
        notes.append(
            f"Little may be left after {in_words(carry.interval)}. No continuous process has a "
            "negative inertia, so lags that would imply one stand for a quick decay. "
            "fit.carry_over() gives the effects themselves."
        )
    if bent[4:].any(axis=0).mean() > _NEGLIGIBLE:
        notes.append(
            "With these lags, hardly any continuous process has this residual SD and correlation, "
            "so read those with care. A shorter interval, or a model of measurement error, can help."
        )
    return notes
