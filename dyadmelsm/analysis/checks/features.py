"""The features of a diary by which its replicates are judged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.design.item_scores import rough_loadings, score
from dyadmelsm.design.other_rows import equations
from dyadmelsm.families.scale_reading import usual_step

_LEAST_ROWS_FOR_AN_SD = 3

WITH, ITEMS = "correlation with ", "item correlation of "


def real_answers(design: Design) -> list[Floats]:
    """In the shape of one replication."""
    outcomes = (own.outcome for own in equations(design))
    return [(x.values if x.item_values is None else x.item_values)[None] for x in outcomes]


def all_statistics(design: Design, answers: Sequence[Floats]) -> pd.DataFrame:
    """As `statistics`, of each outcome's answers. Several have columns by outcome and statistic."""
    each = list(zip(equations(design), answers, strict=True))
    if len(each) == 1:
        return _of_outcome(*each[0])
    series = [_Series.of(design, k, _scored(*own)) for k, own in enumerate(each)]
    earlier_row = cache(design.index.earlier_row)
    tables = {
        own.outcome.name: _of_outcome(own, y).assign(
            **dict(_across(design, series, k, earlier_row))
        )
        for k, (own, y) in enumerate(each)
    }
    return pd.concat(tables, axis=1)


def _scored(design: Design, answers: Floats) -> Floats:
    """Replicated items get the weights of the real ones."""
    if (real := design.outcome.item_values) is None:
        return answers
    if real.shape[1] == 1:
        return answers[..., 0]
    return score(answers, np.nanmean(real, axis=0), rough_loadings(real))


def _of_outcome(design: Design, answers: Floats) -> pd.DataFrame:
    if (real := design.outcome.item_values) is None:
        return statistics(design, answers)
    scored = replace(design, outcomes=(replace(design.outcome, values=_scored(design, real)),))
    table = statistics(scored, _scored(design, answers))
    return table.assign(**dict(_between_items(design, answers.T)))


def _between_items(design: Design, answers: Floats) -> Iterator[tuple[str, Floats]]:
    """Within persons; on one occasion, within roles. `answers` is (items, rows, draws)."""
    index = design.index
    has_persons = _has_persons(design, np.bincount(index.person))
    cells = index.person if has_persons else index.member * bool(design.roles)
    for (i, (one, a)), (j, (other, b)) in combinations(enumerate(design.outcome.by_item), 2):
        if (both := ~np.isnan(a + b)).sum() > 2:
            pair = (y - _means(y, cells[both])[cells[both]] for y in answers[[i, j]][:, both])
            yield f"{ITEMS}{one.name} and {other.name}", _correlation(*pair)


@dataclass(frozen=True, eq=False)
class _Series:
    """One of several outcomes, with draws along the last axis."""

    row: Integers  # where each of the model's rows stands in `deviations`, or -1; then -1 for none
    deviations: Floats  # from the person's mean; in one occasion, from the role's
    person: Integers  # where each person stands in `means`, or -1
    means: Floats

    @classmethod
    def of(cls, design: Design, k: int, series: Floats) -> "_Series":
        answered, y = ~np.isnan(design.outcomes[k].values), series.T
        index, place = design.index.take(answered), np.full(design.index.members.size, -1)
        persons, person, size = np.unique(index.person, return_inverse=True, return_counts=True)
        if has_persons := _has_persons(design, size):
            place[persons] = np.arange(len(persons))
        cells = person if has_persons else index.member * bool(design.roles)
        means, row = _means(y, cells), np.where(answered, np.cumsum(answered) - 1, -1)
        return cls(np.append(row, -1), y - means[cells], place, means)


def _across(
    design: Design, series: Sequence[_Series], k: int, earlier_row: Callable[[int, bool], Integers]
) -> Iterator[tuple[str, Floats]]:
    """An outcome's correlations with the others, each named by the term that would hold it."""
    own, index = series[k], design.index
    for j, other in enumerate(series):
        for of_partner in (False, True) if design.has_partners else (False,):
            name = ("partner({})" if of_partner else "{}").format(design.outcomes[j].name)
            pairs = {}
            if j < k:
                persons = other.person[np.arange(len(own.person)) ^ of_partner]
                pairs[f"between({name})"] = (own.means, own.person, other.means, persons)
            steps = {f"within({name})" if own.person.max() >= 0 else name: 0} if j < k else {}
            steps |= {f"lag({name})": 1} if index.has_days and (j != k or of_partner) else {}
            for term, lag in steps.items():
                rows = other.row[earlier_row(lag, of_partner)]
                pairs[term] = (own.deviations, own.row[:-1], other.deviations, rows)
            for term, (ours, at, theirs, their_at) in pairs.items():
                if (both := (at >= 0) & (their_at >= 0)).sum() > 2:
                    yield WITH + term, _correlation(ours[at[both]], theirs[their_at[both]])


def _has_persons(design: Design, answers: Integers) -> bool:
    """Whether enough of them have enough `answers` for means and SDs of their own."""
    are_known = design.dyadic or bool(design.groupings[0].effects)
    return are_known and bool((answers >= _LEAST_ROWS_FOR_AN_SD).sum() > 2)


def statistics(design: Design, series: Floats) -> pd.DataFrame:
    """For (draws, rows) answers, one row of statistics each. Those that the data lack are left out."""
    y, index = series.T, design.index
    persons, person, size = np.unique(index.person, return_inverse=True, return_counts=True)
    long = size >= _LEAST_ROWS_FOR_AN_SD
    has_persons = _has_persons(design, size)
    cells = person if has_persons else index.member * bool(design.roles)
    means = _means(y, cells)
    deviation = y - means[cells]
    squares = deviation**2
    features = {"mean": y.mean(axis=0), "SD": y.std(axis=0)}
    # A conditional model holds the partner's answers fixed.
    other = design.outcome.values[:, None] if design.conditional else y
    other_means = _means(other, cells) if design.conditional else means

    if has_persons:
        sds = np.sqrt(_means(squares, person)[long] * (size / np.maximum(size - 1, 1))[long, None])
        features = {
            "mean of person means": means.mean(axis=0),
            "SD of person means": means.std(axis=0),
            "mean of person SDs": sds.mean(axis=0),
            "SD of person SDs": sds.std(axis=0),
            "correlation of person means and SDs": _correlation(means[long], sds),
        }
        first = np.flatnonzero((np.diff(persons) == 1) & (persons[:-1] % 2 == 0))
        if len(first) > 2:
            features["partner correlation of means"] = _correlation(
                means[first], other_means[first + 1]
            )
    paired = np.flatnonzero((index.partner_row >= 0) & (design.conditional | (index.member == 0)))
    if len(paired) > 2:
        theirs = other - other_means[cells] if design.conditional else deviation
        features["partner correlation"] = _correlation(
            deviation[paired], theirs[index.partner_row[paired]]
        )
    earlier = index.earlier_row(1)
    if index.has_days and (earlier >= 0).sum() > 2:
        features["lag-1 correlation"] = _correlation(
            deviation[earlier >= 0], deviation[earlier[earlier >= 0]]
        )
    features["skew"] = _dot(squares, deviation) / len(y) / squares.mean(axis=0) ** 1.5
    half_step = usual_step(design.outcome.values) / 2
    if "zero" in design.predictors:
        features["share of zeros"] = (y == 0).mean(axis=0)
    else:
        floor = max(design.outcome.values.min(), design.family.bounds[0])
        features["share at floor"] = (y < floor + half_step).mean(axis=0)
    trials = design.outcome.trials
    highest = min(design.outcome.values.max(), design.family.bounds[1])
    ceiling = highest if trials is None else trials[:, None]
    features["share at ceiling"] = (y > ceiling - half_step).mean(axis=0)
    return pd.DataFrame(features)


def _means(y: Floats, cells: Integers) -> Floats:
    weights = 1 / np.bincount(cells)[cells]
    return sparse.csr_array((weights, (cells, np.arange(len(cells))))) @ y


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", *np.broadcast_arrays(a, b))


def _correlation(a: Floats, b: Floats) -> Floats:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b))
