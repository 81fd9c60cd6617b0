"""What carries over in continuous time: each effect against the interval, and the half-life."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import thinned
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.analysis.synchrony import typical
from dyadmelsm.density.coupling import whitened
from dyadmelsm.density.one_interval import OneInterval, typical_slopes, typical_terms
from dyadmelsm.design.design import Design, Series
from dyadmelsm.design.real_time import has_paths, hours_in, in_words
from dyadmelsm.display.tables import number
from dyadmelsm.probability.drift import LEAST_INERTIA, Drift, settled, step
from dyadmelsm.probability.parameters import with_partner
from dyadmelsm.probability.system_drift import GapWeights, SystemDrift

HALF_LIFE = "half-life"
_USUAL = (0.5, 1, 2, 4)  # in intervals
_SEARCHED = np.geomspace(1e-3, 1e3, 121)  # for a half-life
_NEGLIGIBLE = 0.05
_CELLS = 2_000_000
_DRAWS_FOR_NOTES = 1000


@dataclass(frozen=True)
class Effect:
    """The slope of one series in another's earlier deviation, by their places in the drift."""

    outcome: str
    term: str
    role: str | None
    row: int
    column: int


def lag_terms(outcome: str) -> tuple[str, str]:
    return f"lag({outcome})", f"lag(partner({outcome}))"


class CarryOver:
    """Of a typical couple: without random effects, and at the average of any moderator.

    It has the effects on one `outcome`, or on all.
    """

    def __init__(self, design: Design, outcome: str | None = None) -> None:
        if not design.index.interval:
            raise NotApplicable(
                "This needs lag(y) or ar(1) in continuous time, and with several outcomes the lag "
                "of each. Pass time= to DyadData; and interval= to Model, if the gaps are equal."
            )
        self.design, self.interval = design, design.index.interval
        self.members = 1 + bool(design.index.member.any())
        self.series = [Series(k, m) for k in design.responses for m in range(self.members)]
        self.effects = [x for x in self._effects() if outcome in (None, x.outcome)]
        self.inertias = [effect for effect in self.effects if effect.row == effect.column]

    def _effects(self) -> Iterator[Effect]:
        """Those that a chain of terms leads to."""
        design, n = self.design, len(self.series)
        linked = np.eye(n, dtype=bool)
        for _, row, column, _, _ in typical_terms(design):
            linked[row, column] = True
        linked = np.linalg.matrix_power(linked, n)
        outcomes, roles = sorted(design.responses), list(enumerate(design.roles or [None]))
        for k, source, of_partner, (member, role) in product(
            outcomes, outcomes, range(self.members), roles
        ):
            row = self.series.index(Series(k, member))
            column = self.series.index(Series(source, member ^ of_partner))
            term = "ar(1)" if design.ar else lag_terms(design.outcomes[source].name)[of_partner]
            if linked[row, column]:
                yield Effect(design.outcomes[k].name, term, role, row, column)

    def one_interval(self, values: Floats) -> OneInterval:
        design, n = self.design, len(self.series)
        paths, lags = typical_slopes(design, lambda place: values[:, place, None, None])

        def scales(kind: str) -> Floats:
            by_role = kind == "sigma" and bool(design.roles)
            parts = ((design.part_of(kind, x.outcome), x.member) for x in self.series)
            return np.column_stack(
                [typical(design, part, m if by_role else None, values) for part, m in parts]
            )

        coupling = whitened(design, values, np) if design.coupling else np.eye(n)
        size = len(design.responses), self.members
        return OneInterval(lags, paths, scales("sigma"), scales("rho"), coupling, *size, np)

    def _over(self, values: Floats, gaps: Floats, effects: Sequence[Effect]) -> Floats:
        """(draws, effects, gaps)"""
        design, n = self.design, len(self.series)
        rows, columns = np.array([(x.row, x.column) for x in effects]).T
        if design.ar:
            return values[:, np.array(design.ar)[rows], None] ** gaps
        slopes = self.one_interval(values).slopes
        if not design.has_several_outcomes:
            return np.stack(_pair_drift(slopes).over(gaps, np), axis=1)[:, 2 * rows + columns]
        chunks = np.array_split(slopes, 1 + len(values) * len(gaps) * n**2 // _CELLS)
        each = (SystemDrift.of(own, n, np).over(gaps)[..., rows, columns] for own in chunks)
        return np.concatenate(list(each)).mT

    def over(self, values: Floats, hours: Floats) -> Floats:
        """(draws, effects × hours)"""
        return self._over(values, hours / self.interval, self.effects).reshape(len(values), -1)

    def half_lives(self, values: Floats) -> Floats:
        """(draws, inertias): the hours until half of a person's own deviation is first gone."""
        with np.errstate(all="ignore"):
            slopes = self._over(values, _SEARCHED, self.inertias)
            gone = slopes <= 0.5
            after = gone.argmax(axis=-1, keepdims=True).clip(1)
            around = np.concatenate([after - 1, after], axis=-1)
            # A pure decay is a line in the logarithm.
            high, low = np.log(2 * np.take_along_axis(slopes, around, -1)).T
            early, late = _SEARCHED[around].T
            exact = np.nan_to_num(early + (late - early) * high / (high - low)).clip(0)
            never = np.where(np.isnan(high), np.nan, np.inf)
        return self.interval * np.where(gone.any(axis=-1), exact.T, never.T)

    def labels(self, effects: Sequence[Effect]) -> pd.DataFrame:
        rows = [(x.outcome, x.term, x.role) for x in effects]
        table = pd.DataFrame(rows, columns=["outcome", "term", "partner"])
        return table if self.design.has_several_outcomes else table.drop(columns="outcome")


def _pair_drift(slopes: Floats) -> Drift:
    """Of (draws, members, members), with a spare axis for gaps."""
    pair = slopes * np.eye(2) if slopes.shape[-1] == 1 else slopes
    a, b, c, d = pair.reshape(-1, 4).T[..., None]
    return Drift.of((a, b, c, d), np)


def _ends(
    fit: Results, quantities: Callable[[Floats], Floats], found: Floats, prob: float
) -> Floats:
    """`found` are the quantities at the fit's draws."""
    if fit.is_bayesian:
        return fit.interval(lambda _: found, lambda _, x: x, prob)
    # Each quantity rises with its own ar(1), and so has its ends where that has.
    places, ends = list(fit.design.ar), np.repeat(fit.draws.values, 2, axis=0)
    ends[:, places] = (
        fit.summary(prob).loc[[fit.design.names[p] for p in places], ["lower", "upper"]].T
    )
    return quantities(ends)


def effects_over(
    fit: Results, hours: Floats, prob: float, outcome: str | None = None
) -> pd.DataFrame:
    carry = CarryOver(fit.design, outcome)
    found = carry.over(fit.draws.values, hours)
    lower, upper = _ends(fit, lambda x: carry.over(x, hours), found, prob)
    table = carry.labels([effect for effect in carry.effects for _ in hours])
    hours = np.tile(hours, len(carry.effects))
    return table.assign(hours=hours, estimate=found.mean(axis=0), lower=lower, upper=upper)


def half_lives(fit: Results, prob: float) -> pd.DataFrame:
    carry = CarryOver(fit.design)
    found = carry.half_lives(fit.draws.values)
    lower, upper = _ends(fit, carry.half_lives, found, prob)
    return carry.labels(carry.inertias).assign(
        term=HALF_LIFE, hours=np.nan, estimate=np.median(found, axis=0), lower=lower, upper=upper
    )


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
        (f"{row['outcome']}~" if "outcome" in row else "")
        + with_partner(row["term"], None if pd.isna(row["partner"]) else row["partner"])
        + ("" if row["term"] == HALF_LIFE else f" over {in_words(row['hours'])}")
        for row in table.to_dict("records")
    ]
    median = ", and is a posterior median" * fit.is_bayesian
    notes = [
        f"Without random effects, and at the average of any moderator, with {100 * prob:g}% "
        f"intervals. The half-life is in hours{median}."
    ]
    if fit.design.has_several_outcomes:
        paths = ", the paths on one occasion included" * has_paths(fit.design)
        notes.append(f"Each effect holds all routes through the other series{paths}.")
    hidden = [label for label in ("outcome", "term", "partner", "hours") if label in table]
    return fit.table(table.set_axis(pd.Index(names, name="name")), notes, hidden)


def half_life_notes(design: Design, values: Floats) -> list[str]:
    """One of several outcomes has none: its half-life depends on all."""
    if not design.index.interval or design.qualified:
        return []
    carry = CarryOver(design)
    hours = np.median(carry.half_lives(values), axis=0)
    by_outcome: dict[str, list[str]] = {}
    for effect, own in zip(carry.inertias, hours, strict=True):
        whose = f" for {effect.role}" if effect.role else ""
        by_outcome.setdefault(effect.outcome, []).append(f"{number(own)} h{whose}")
    each = [
        f" in {name}" * design.has_several_outcomes + f" is {' and '.join(own)}"
        for name, own in by_outcome.items()
    ]
    return [f"The half-life of a deviation{'; that'.join(each)}."]


def _step_taken(given: OneInterval) -> tuple[Floats, Floats]:
    """The slopes and the covariance of what is new, once they are those of a continuous process."""
    if given.outcomes > 1:
        weights = GapWeights.of(np.ones(1)).noise[0]
        terms = islice(given.drift.noise_terms(given.shocks), len(weights))
        return given.drift.over(np.ones(1))[:, 0], np.tensordot(weights, list(terms), 1)
    drift, n = _pair_drift(given.slopes), given.size
    scales = given.log_sd[:, :1], given.log_sd[:, -1:], given.fisher_z[:, :1]
    *slopes, log_sd1, log_sd2, fisher_z = step(drift, settled(drift, *scales, np), 1.0, np)
    between = np.tanh(fisher_z) * np.exp(log_sd1 + log_sd2)
    new = np.exp(2 * log_sd1), between, between, np.exp(2 * log_sd2)
    taken, covariance = (np.hstack(x).reshape(-1, 2, 2)[:, :n, :n] for x in (slopes, new))
    return taken, covariance


def bent_step_notes(design: Design, values: Floats) -> list[str]:
    """Where a typical couple's parameters may be the step of no continuous process."""
    if not design.has_timed_lags or design.qualified:
        return []
    carry, notes = CarryOver(design), []
    given = carry.one_interval(values[thinned(len(values), _DRAWS_FOR_NOTES)])
    slopes, new = _step_taken(given)
    sd, taken_sd = (np.sqrt(np.einsum("dii->di", x))[..., None] for x in (given.new, new))
    # In the same units, since a slope between outcomes has those of both.
    units = sd.mT / sd if design.has_several_outcomes else 1
    of_scales = new / (taken_sd * taken_sd.mT) - given.new / (sd * sd.mT)
    of_scales += np.log(taken_sd / sd) * np.eye(given.size)

    def is_bent(change: Floats) -> bool:
        return float((np.abs(change) > LEAST_INERTIA).any(axis=(1, 2)).mean()) > _NEGLIGIBLE

    if is_bent((slopes - given.slopes) * units):
        notes.append(
            f"Little may be left after {in_words(carry.interval)}. No continuous process has a "
            "negative inertia, so lags that would imply one stand for a quick decay. "
            "fit.carry_over() gives the effects themselves."
        )
    if is_bent(of_scales):
        notes.append(
            "With these lags, hardly any continuous process has this residual SD and correlation, "
            "so read those with care. A shorter interval, or a model of measurement error, can help."
        )
    return notes
