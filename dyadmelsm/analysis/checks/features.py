"""The features of a diary by which its replicates are judged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.analysis.checks.moments import Moments, correlation, mean, sd, skew
from dyadmelsm.data.index import Index
from dyadmelsm.design.design import Design, Outcome
from dyadmelsm.design.item_scores import rough_loadings, score
from dyadmelsm.design.other_rows import equations
from dyadmelsm.families.scale_reading import usual_step

_LEAST_ROWS_FOR_AN_SD = 3

WITH, ITEMS = "correlation with ", "item correlation of "

type Tally = dict[tuple[str, str], Moments]  # by outcome and statistic
type Named = Iterator[tuple[str, Moments]]


class Features:
    """Answers are given for each outcome as (draws, rows that have it), with any items last."""

    def __init__(self, design: Design) -> None:
        self.design, self._each = design, [_OfOutcome(own) for own in equations(design)]
        # Without persons, answers deviate from a mean of all couples.
        self.can_be_split = all(own.has_persons for own in self._each)

    def observed(self) -> pd.Series:
        """Those that the data lack are left out."""
        real = [_answers(own.design.outcome)[None] for own in self._each]
        return self.table([self.tally(self.design, real)]).iloc[0].dropna()

    def tally(self, part: Design, answers: Sequence[Floats]) -> Tally:
        """`part` is the whole design or, if it `can_be_split`, some of its couples."""
        each = zip(self._each, part.outcomes, answers, strict=True)
        series = [own.series(part.index, outcome, y) for own, outcome, y in each]
        present = {k: own for k, own in enumerate(series) if own}
        tally: Tally = {}
        for k, own in present.items():
            named = [*self._each[k].statistics(own, answers[k]), *self._across(part, present, k)]
            tally |= {(own.outcome.name, name): moments for name, moments in named}
        return tally

    def table(self, parts: Iterable[Tally]) -> pd.DataFrame:
        """A row for each draw. Several outcomes have columns by outcome and statistic."""
        total: Tally = {}
        for tally in parts:
            total |= {key: total[key] + x if key in total else x for key, x in tally.items()}
        table = pd.DataFrame({key: moments.statistic for key, moments in total.items()})
        return table if len(self._each) > 1 else table.droplevel(0, axis=1)

    def _across(self, part: Design, series: dict[int, "_Series"], k: int) -> Named:
        """An outcome's correlations with the others, each named by the term that would hold it."""
        if len(self._each) == 1:
            return
        own, earlier_row = series[k], cache(part.index.earlier_row)
        for j, other in series.items():
            for of_partner in (False, True) if self.design.has_partners else (False,):
                name = ("partner({})" if of_partner else "{}").format(other.outcome.name)
                pairs = {}
                if j < k:
                    persons = other.person[np.arange(len(own.person)) ^ of_partner]
                    pairs[f"between({name})"] = (own.means, own.person, other.means, persons)
                steps = {f"within({name})" if own.person.max() >= 0 else name: 0} if j < k else {}
                if part.index.has_days and (j != k or of_partner):
                    steps[f"lag({name})"] = 1
                for term, lag in steps.items():
                    rows = other.row[earlier_row(lag, of_partner)]
                    pairs[term] = (own.deviations, own.row[:-1], other.deviations, rows)
                for term, (ours, at, theirs, their_at) in pairs.items():
                    both = (at >= 0) & (their_at >= 0)
                    yield WITH + term, correlation(ours[at[both]], theirs[their_at[both]])


def _answers(outcome: Outcome) -> Floats:
    return outcome.values if outcome.item_values is None else outcome.item_values


@dataclass(frozen=True, eq=False)
class _Series:
    """One outcome in the rows that have it, with draws along the last axis."""

    outcome: Outcome
    index: Index
    y: Floats
    cells: Integers  # each row's person; in one occasion, its role
    means: Floats  # of each cell
    deviations: Floats
    row: Integers  # where each of the model's rows stands among these, or -1; then -1 for none
    person: Integers  # where each person stands in `means`, or -1


class _OfOutcome:
    """What all the real answers to one outcome decide, and its statistics in any of its rows."""

    def __init__(self, design: Design) -> None:
        self.design, items = design, design.outcome.item_values
        are_known = design.dyadic or bool(design.groupings[0].effects)
        long = np.bincount(design.index.person) >= _LEAST_ROWS_FOR_AN_SD
        self.has_persons = are_known and bool(long.sum() > 2)
        if items is not None and items.shape[1] > 1:
            self._weights = np.nanmean(items, axis=0), rough_loadings(items)
        real, (low, high) = self._scored(_answers(design.outcome)), design.family.bounds
        self._half_step = usual_step(real) / 2
        self._floor, self._highest = max(real.min(), low), min(real.max(), high)

    def _scored(self, answers: Floats) -> Floats:
        """Replicated items get the weights of the real ones."""
        if self.design.outcome.item_values is None:
            return answers
        return answers[..., 0] if answers.shape[-1] == 1 else score(answers, *self._weights)

    def series(self, index: Index, outcome: Outcome, answers: Floats) -> _Series | None:
        if not len(rows := np.flatnonzero(~np.isnan(outcome.values))):
            return None
        row, place = np.full(len(index) + 1, -1), np.full(index.members.size, -1)
        row[rows] = np.arange(len(rows))
        index, y = index.take(rows), self._scored(answers).T
        cells = index.member * bool(self.design.roles)
        if self.has_persons:
            persons, cells = np.unique(index.person, return_inverse=True)
            place[persons] = np.arange(len(persons))
        means = _means(y, cells)
        return _Series(outcome.take(rows), index, y, cells, means, y - means[cells], row, place)

    def statistics(self, own: _Series, answers: Floats) -> Named:
        index, deviations, is_conditional = own.index, own.deviations, self.design.conditional
        their_means, theirs = own.means, deviations
        if is_conditional:
            # It holds the partner's answers fixed.
            real = own.outcome.values[:, None]
            their_means = _means(real, own.cells)
            theirs = real - their_means[own.cells]
        if self.has_persons:
            yield from _of_persons(own, their_means)
        else:
            yield from {"mean": mean(own.y), "SD": sd(own.y)}.items()
        paired = np.flatnonzero((index.partner_row >= 0) & (is_conditional | (index.member == 0)))
        partner = index.partner_row[paired]
        yield "partner correlation", correlation(deviations[paired], theirs[partner])
        if index.has_days:
            later = np.flatnonzero((earlier := index.earlier_row(1)) >= 0)
            yield "lag-1 correlation", correlation(deviations[later], deviations[earlier[later]])
        yield "skew", skew(deviations)
        if "zero" in self.design.predictors:
            yield "share of zeros", mean(own.y == 0)
        else:
            yield "share at floor", mean(own.y < self._floor + self._half_step)
        ceiling = self._highest if own.outcome.trials is None else own.outcome.trials[:, None]
        yield "share at ceiling", mean(own.y > ceiling - self._half_step)
        if own.outcome.item_values is not None:
            yield from _between_items(own, answers.T)


def _of_persons(own: _Series, their_means: Floats) -> Named:
    size = np.bincount(own.cells)[:, None]
    long = size[:, 0] >= _LEAST_ROWS_FOR_AN_SD
    sds = np.sqrt((_means(own.deviations**2, own.cells) * size / np.maximum(size - 1, 1))[long])
    yield "mean of person means", mean(own.means)
    yield "SD of person means", sd(own.means)
    yield "mean of person SDs", mean(sds)
    yield "SD of person SDs", sd(sds)
    yield "correlation of person means and SDs", correlation(own.means[long], sds)
    pairs = own.person.reshape(-1, 2)
    first, second = pairs[(pairs >= 0).all(axis=1)].T
    yield "partner correlation of means", correlation(own.means[first], their_means[second])


def _between_items(own: _Series, answers: Floats) -> Named:
    """Within persons; on one occasion, within roles. `answers` is (items, rows, draws)."""
    for (i, (one, a)), (j, (other, b)) in combinations(enumerate(own.outcome.by_item), 2):
        if (both := ~np.isnan(a + b)).any():
            cells = own.cells[both]
            pair = (y - _means(y, cells)[cells] for y in answers[[i, j]][:, both])
            yield f"{ITEMS}{one.name} and {other.name}", correlation(*pair)


def _means(y: Floats, cells: Integers) -> Floats:
    weights = 1 / np.bincount(cells)[cells]
    return sparse.csr_array((weights, (cells, np.arange(len(cells))))) @ y
