"""Correlations within and between persons, of a person's own variables and with the partner's."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dyadmelsm._util.arrays import Floats, Integers, Mask, nests, renumbered
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.threads import one_thread
from dyadmelsm.data.index import Index
from dyadmelsm.data.level_moments import LevelModel, Moments
from dyadmelsm.data.resampling import LEAST_CLUSTERS, clusters, clusters_in_words
from dyadmelsm.display.about import titled
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import DataError, listing

_MOST_GROUPS, _LEAST_PAIRS, _LEAST_DAYS, _EDGE = 100, 3, 2, 0.95
_LABELS = ["level", "variable", "partner", "variable2", "partner2", "across"]
_WITHOUT_ROLES = ["level", "variable", "variable2", "across"]
_CORRECTED = (
    "Between persons: of true levels, corrected for the noise in observed means. Within persons: "
    "of deviations from them on the same occasion."
)


class NoCorrelations(DataError):
    """No two of the variables can be correlated."""


@one_thread()
@np.errstate(all="ignore")
def correlations(table: Floats, names: Sequence[str], index: Index, prob: float) -> ResultTable:
    """`table` is (rows, variables)."""
    check_probability(prob)
    pairs = list(_pairs(len(names), index))
    if len(set(names)) < len(names) or not pairs:
        raise NoCorrelations("List each variable once, and at least two of them for individuals.")
    series = _Series(table, index)
    group = clusters(index) % _MOST_GROUPS
    groups = np.unique(group[series.answered])
    estimates = series.correlations(series.answered)
    enough = len(groups) >= LEAST_CLUSTERS
    without = [series.correlations(series.answered & (group != g)) for g in groups if enough]
    lower, upper = _intervals(estimates, np.array(without), prob)
    rows = {}
    for (k, level), (a, b) in product(enumerate(("within", "between")), pairs):
        if series.exist[k, a, b]:
            name, labels = _labelled(level, a, b, names, index)
            rows[name] = [*labels, estimates[k, a, b].clip(-1, 1), lower[k, a, b], upper[k, a, b]]
    if not rows:
        raise NoCorrelations(
            f"{listing(names)} cannot be correlated. That needs values that vary, with at least "
            f"{_LEAST_PAIRS} pairs of them."
        )
    result = pd.DataFrame.from_dict(rows, "index", columns=[*_LABELS, "estimate", "lower", "upper"])
    notes = [_CORRECTED] if series.exist[0].any() else []
    if unused := [x for x in names if x not in {*result["variable"], *result["variable2"]}]:
        notes.append(f"Too few values, or none that vary: {listing(unused)}.")
    if result["estimate"].isna().any():
        notes.append("A blank correlation is of levels that differ no more than their noise does.")
    if result["lower"].notna().any():
        notes.append(f"{100 * prob:g}% intervals from a jackknife over {clusters_in_words(index)}.")
    result = ResultTable.of(result.rename_axis("name"), notes=notes, hidden=_LABELS)
    naming = _LABELS[:-1] if index.roles or index.individuals else _WITHOUT_ROLES
    wording = {"estimate": "r", "across": "Across partners"}
    return titled(result, "Correlations", prob=prob, null=0, rows=naming, wording=wording)


class _Series:
    """Each member's values of each variable: the first member's variables, then the second's."""

    def __init__(self, table: Floats, index: Index) -> None:
        grid, size = index.grid, table.shape[1]
        values = np.full((index.n_slots, size), np.nan)
        values[index.slot] = table - pd.DataFrame(table).mean().to_numpy()
        values = values.reshape(-1, 2 * size)[:, : size if index.individuals else None]
        dyad, clock = grid.dyad[::2], grid.clock[::2]
        for each in values.T:
            _keep_first_if_steady(each, dyad)
        self.copies = 1 if index.roles or index.individuals else 2
        self.moments = self.for_levels = moments = self._moments(values, dyad, clock)
        if index.has_beeps:
            # Prompts share their day's level, so the noise in a mean shows in the days' means.
            days = pd.DataFrame(values).groupby([dyad, grid.day[::2]]).mean()
            if len(days) >= _LEAST_DAYS * len(grid.dyads):
                keys = days.index.to_frame().to_numpy().T
                self.for_levels = self._moments(days.to_numpy(), *keys)
        self.answered = moments.counts[: len(grid.dyads)].any(axis=1)
        seen = moments.counts > 0
        changes = np.einsum("iaa->a", moments.products) > 0
        differs = changes | (pd.DataFrame(moments.means).where(seen).nunique().to_numpy() > 1)
        # At any inertia, two series have an expected product once they share two occasions.
        repeated = moments.expected_products[0].sum(axis=0) > 1e-9
        together = 1.0 * seen.T @ seen >= _LEAST_PAIRS * self.copies
        self.exist = np.array(
            [np.outer(changes, changes) & repeated, np.outer(differs, differs) & together]
        )

    def _moments(self, values: Floats, dyad: Integers, clock: Integers) -> Moments:
        moments, size = Moments.of(values, dyad, clock), values.shape[1]
        swapped = np.roll(np.arange(size), size // 2)
        return moments if self.copies == 1 else moments.with_swapped(swapped)

    def correlations(self, kept: Mask) -> Floats:
        """(2, series, series): within and between persons, in these couples."""
        rows = np.tile(kept, self.copies)
        fitted = partial(
            LevelModel.of, covariates=np.ones((len(rows), 1)), kept=rows, couples=int(kept.sum())
        )
        model = fitted(self.moments)
        levels = model if self.for_levels is self.moments else fitted(self.for_levels)
        covariances = np.array([model.within, levels.signal])
        sd = np.sqrt(np.einsum("kaa->ka", covariances))
        found = covariances / (sd[:, :, None] * sd[:, None])
        # Values without noise get Pearson's r itself, whose SDs are those of the complete pairs.
        if (exact := np.flatnonzero(np.diag(model.within) == 0)).size:
            means = pd.DataFrame(self.moments.means).where(self.moments.counts > 0)
            found[1][np.ix_(exact, exact)] = means.iloc[rows, exact].corr()
        return np.where(np.isfinite(found), found, np.nan)


def _keep_first_if_steady(values: Floats, dyad: Integers) -> None:
    """A value that was only copied to a person's other rows counts once."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) and nests(renumbered(dyad[rows])[1], values[rows]):
        values[rows[1:][np.diff(dyad[rows]) == 0]] = np.nan


def _intervals(estimates: Floats, without: Floats, prob: float) -> tuple[Floats, Floats]:
    """On Fisher's z. A corrected correlation can pass 1, so near the ends the scale is straight."""
    if not (n := len(without)):
        return np.full_like(estimates, np.nan), np.full_like(estimates, np.nan)
    slope, edge = 1 / (1 - _EDGE**2), np.arctanh(_EDGE)

    def z(r: Floats) -> Floats:
        return np.arctanh(inner := r.clip(-_EDGE, _EDGE)) + slope * (r - inner)

    def back(value: Floats) -> Floats:
        return (np.tanh(inner := value.clip(-edge, edge)) + (value - inner) / slope).clip(-1, 1)

    half = stdtrit(n - 1, (1 + prob) / 2) * np.sqrt((n - 1) * z(without).var(axis=0))
    # Where one group decides whether levels differ at all, any correlation is possible.
    half[np.isnan(half)] = np.inf
    centre = z(estimates.clip(-1, 1))
    return back(centre - half), back(centre + half)


def _pairs(size: int, index: Index) -> Iterator[tuple[int, int]]:
    """The pairs of series that differ: each role's own, then those across partners."""
    first, second = range(size), range(size, 2 * size)
    yield from combinations(first, 2)
    if index.roles:
        yield from combinations(second, 2)
        yield from product(first, second)
    elif not index.individuals:
        yield from ((a, b + size) for a, b in combinations_with_replacement(first, 2))


def _labelled(
    level: str, a: int, b: int, names: Sequence[str], index: Index
) -> tuple[str, list[object]]:
    (member, first), (member2, second) = (divmod(each, len(names)) for each in (a, b))
    x, y, across = names[first], names[second], member != member2
    if not index.roles:
        other = f"partner({y})" if across else y
        return f"{level}({x}, {other})", [level, x, None, y, None, across]
    role, role2 = index.roles[member], index.roles[member2]
    return f"{level}({x}[{role}], {y}[{role2}])", [level, x, role, y, role2, across]
