"""A paper's first table: each variable's mean, SD, ICC and reliability, and its correlations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm.data.correlations import NoCorrelations, correlations
from dyadmelsm.data.description import level_of, statistics_of
from dyadmelsm.data.index import Index
from dyadmelsm.data.scores import Score
from dyadmelsm.display.about import titled
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import DataError, counted, listing, suggestion

RELIABILITIES = {
    "omega_within": "the reliability of a person's changes",
    "omega_between": "the reliability of a person's level",
    "alpha": "Cronbach's coefficient",
    "omega": "McDonald's coefficient",
    "Rc": "the reliability of a person's changes",
    "Rcn": "the reliability of a person's changes, with occasions nested",
    "R1R": "the reliability of one occasion as a measure of the person",
    "RkF": "the reliability of a person's mean, with times fixed",
    "RkR": "the reliability of a person's mean, with times random",
    "RkRn": "the reliability of a person's mean, with times nested",
}
_USUAL = ("omega_within", "omega_between", "alpha", "omega")
_STATISTICS = ["n", "mean", "sd", "min", "max", "icc"]
_COUNTED = {"occasion": "answers", "member": "persons within couples"}


@dataclass(frozen=True)
class Series:
    """A row and a column of the matrix. Without roles, the partner's values are one of their own."""

    variable: str
    role: str | None = None
    of_partner: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Descriptives(Displayed):
    """The result of `DyadData.descriptives()`. :func:`dyadmelsm.table` sets it as one table.

    Attributes
    ----------
    statistics
        For each variable and role: ``n``, ``mean``, ``sd``, ``min``, ``max``, ``icc`` and a score's
        reliabilities. ``level`` says what ``n`` counts: occasions, persons or couples.
    correlations
        Those of `DyadData.correlations()`, with their intervals.
    """

    statistics: pd.DataFrame
    correlations: pd.DataFrame
    _series: Sequence[Series]
    _prob: float
    _individuals: bool

    @property
    def _has_within(self) -> bool:
        return bool((self.correlations["level"] == "within").any())

    def _cells(self) -> Iterator[tuple[int, int, Mapping[str, Any]]]:
        """Each correlation's row and column: within persons below the diagonal, between above.

        If all are between persons, they stand below.
        """
        has_roles, found = any(each.role for each in self._series), {}
        for row in self.correlations.to_dict("records"):
            first = Series(row["variable"], row["partner"] if has_roles else None)
            other = (row["partner2"], False) if has_roles else (None, row["across"])
            found[row["level"], first, Series(row["variable2"], *other)] = row
            if row["across"] and not has_roles:
                found[row["level"], Series(row["variable2"]), Series(first.variable, *other)] = row
        roles = list(dict.fromkeys(filter(None, [k[n].role for k in found for n in (1, 2)])))
        lower = "within" if self._has_within else "between"
        for i, a in enumerate(self._series):
            for j, b in enumerate(self._series):
                level = lower if i > j else "between" if i < j and lower == "within" else ""
                # What a couple shares is read in the rows of the role that it is correlated with.
                for role in [a.role or b.role] if a.role or b.role else roles or [None]:
                    x, y = (Series(z.variable, z.role or role, z.of_partner) for z in (a, b))
                    if row := found.get((level, x, y)) or found.get((level, y, x)):
                        yield i, j, row
                        break

    def _sections(self) -> list[Section]:
        names = [
            f"{n}. {'partner of ' * x.of_partner}{x.variable}{f'[{x.role}]' if x.role else ''}"
            for n, x in enumerate(self._series, 1)
        ]
        matrix = pd.DataFrame(np.nan, names, range(1, len(names) + 1))
        for i, j, row in self._cells():
            matrix.iloc[i, j] = row["estimate"]
        sections = [Section(table=self.statistics)]
        if len(self.correlations):
            where = ": within persons below the diagonal, between persons above" * self._has_within
            formats = {"float_format": "{:z.2f}".format, "na_rep": ""}
            shown = matrix.dropna(axis=1, how="all")
            sections.append(Section(f"Correlations{where}", table=shown, formats=formats))
        return sections


def descriptives(
    table: Floats,
    names: Sequence[str],
    index: Index,
    scores: Mapping[str, Score],
    reliability: str | Sequence[str] | None,
    prob: float,
) -> Descriptives:
    """`table` is (rows, variables)."""
    check_probability(prob)
    if not names or len(set(names)) < len(names):
        raise DataError('List each variable once, as in ["stress", "mood"].')
    if empty := [
        name for name, values in zip(names, table.T, strict=True) if np.isnan(values).all()
    ]:
        raise DataError(f"There are no values of {listing(empty)}. Leave it out.")
    rows = {
        Series(name, role): {"variable": name, "partner": role, **found}
        for name, values in zip(names, table.T, strict=True)
        for role, found in _by_role(values, index)
    }
    statistics = pd.DataFrame(rows.values()).reindex(
        columns=["variable", "partner", "level", *_STATISTICS]
    )
    for coefficient in _coefficients(reliability):
        known = [_reliabilities(scores, each).get(coefficient, np.nan) for each in rows]
        if not np.isnan(known).all():
            statistics[coefficient] = known
        elif reliability is not None:
            raise DataError(
                f'None of these variables has "{coefficient}". Make each scale with score(). Only '
                "scales of one occasion have alpha and omega, and they have no others."
            )
    statistics.index = pd.Index(
        [x.variable + f"[{x.role}]" * bool(x.role) for x in rows], name="name"
    )
    series = [each for role in (*index.roles, None) for each in rows if each.role == role]
    if not (index.roles or index.individuals):
        series += [Series(x.variable, None, True) for x in rows if rows[x]["level"] != "couple"]
    notes = [_sample(index, ~np.isnan(table).all(axis=1)), *_notes(statistics)]
    statistics = ResultTable.of(statistics, notes=notes, hidden=["variable", "partner", "level"])
    wording = {"mean": "M"}
    titled(statistics, "Descriptive statistics", rows=["variable", "partner"], wording=wording)
    try:
        correlated: pd.DataFrame = correlations(table, names, index, prob)
    except NoCorrelations:
        correlated = pd.DataFrame(columns=["level"])
    return Descriptives(statistics, correlated, series, prob, index.individuals)


def _coefficients(asked: str | Sequence[str] | None) -> Sequence[str]:
    listed = _USUAL if asked is None else [asked] if isinstance(asked, str) else asked
    for name in listed:
        if name not in RELIABILITIES:
            raise ValueError(f'There is no reliability "{name}". {suggestion(name, RELIABILITIES)}')
    return listed


def _reliabilities(scores: Mapping[str, Score], series: Series) -> Mapping[str, float]:
    """What a couple shares has the same answers for both roles."""
    by_role = scores[series.variable].coefficients if series.variable in scores else {}
    return by_role.get(series.role or next(iter(by_role), None), {})


def _by_role(values: Floats, index: Index) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """Once for what a couple shares, and not at all for a role that was never asked."""
    level, known = level_of(values, index), ~np.isnan(values)
    if level == "couple" and len(np.unique(index.member[known])) == 1:
        # With one role's values missing, nothing says that partners would agree.
        is_steady = pd.Series(values).groupby(index.real_person).nunique().max() <= 1
        level = "person" if is_steady else "member"
    for member, role in enumerate(index.roles if index.roles and level != "couple" else [None]):
        own = known & ((index.member == member) | (role is None))
        if own.any():
            yield (
                role,
                {"level": level, **statistics_of(np.where(own, values, np.nan), index, level)},
            )


def _sample(index: Index, answered: np.ndarray) -> str:
    kept = index.take(answered)
    sizes = [] if index.individuals else [counted(len(np.unique(kept.dyad)), "couple")]
    sizes.append(counted(len(np.unique(index.real_person[answered])), "person"))
    if len(kept) > len(np.unique(kept.person)):
        sizes.append(counted(len(kept), "row"))
    return f"{', '.join(sizes)}."


def _notes(statistics: pd.DataFrame) -> Iterator[str]:
    levels = statistics.groupby("level", sort=False)["variable"].unique()
    units = {level: _COUNTED.get(level, f"{level}s") for level in levels.index}
    first, *others = sorted(units, key=lambda level: -len(levels[level]))
    exceptions = "".join(f"; for {listing(levels[x], 99)}, over {units[x]}" for x in others)
    yield f"The count, mean and SD are over {units[first]}{exceptions}."
    if statistics["icc"].notna().any():
        yield "ICC is the share of variance between persons, from a one-way ANOVA."
    if own := [f"{name} is {what}" for name, what in RELIABILITIES.items() if name in statistics]:
        yield f"{'; '.join(own)}."
