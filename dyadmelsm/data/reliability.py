"""How reliably a set of items measures persons and their changes, for each role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, nests, renumbered
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.seeds import Seed
from dyadmelsm._util.threads import one_thread
from dyadmelsm.data import coefficients
from dyadmelsm.data.index import Index
from dyadmelsm.data.item_moments import ItemSums
from dyadmelsm.data.resampling import LEAST_CLUSTERS, bca_interval, clusters, clusters_in_words
from dyadmelsm.display.about import titled
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import DataError, counted, listing

_RESAMPLES, _BATCHES, _LEAST_PERSONS = 2000, 8, 3
_WITHIN = ("omega_within", "Rc", "Rcn")
_MEANINGS = (
    "Rc, Rcn, omega_within: of a person's changes. R1R: of one occasion as a measure of the person. "
    "RkF, RkR, RkRn: of the person's mean, with times fixed, random or nested. omega_between: of "
    "the person's level, over infinitely many occasions. Rcn and RkRn count differences between "
    "the items' means as error."
)


@dataclass(frozen=True, eq=False)
class Answers:
    """One role's answers to the items, or everybody's where there are no roles."""

    role: str | None
    items: list[str]  # those that this role answered
    sums: ItemSums
    cluster: Integers  # of each person
    incomplete: int  # rows with only some of the items

    @classmethod
    def by_role(cls, table: Floats, items: Sequence[str], index: Index) -> Iterator[Self]:
        cluster = clusters(index)[index.dyad]
        for member, role in enumerate(index.roles or [None]):
            own = np.flatnonzero((index.member == member) | (role is None))
            rows = _once_each(table, own[~np.isnan(table[own]).all(axis=1)], index)
            asked = np.flatnonzero(~np.isnan(table[rows]).all(axis=0))
            if len(asked) < 2:
                continue
            answers = table[np.ix_(rows, asked)]
            _, first, person = np.unique(index.person[rows], True, True)
            yield cls(
                role,
                [items[k] for k in asked.tolist()],
                ItemSums.of(answers, person, index.clock[rows]),
                renumbered(cluster[rows[first]])[1],
                int(np.isnan(answers).any(axis=1).sum()),
            )

    @property
    def is_diary(self) -> bool:
        return bool(self.sums.occasions.max() > 1)

    @property
    def occasions(self) -> float:
        """The harmonic mean, since the noise in a mean goes with 1 / occasions."""
        return float(1 / np.mean(1 / self.sums.occasions))

    @one_thread()
    @np.errstate(all="ignore")
    def _coefficients(self, copies: Floats) -> pd.DataFrame:
        found = self.sums.covariances(copies)
        table = pd.DataFrame(
            coefficients.of_diary(found, self.occasions)
            if self.is_diary
            else coefficients.of_one_occasion(found.of_means)
        )
        if len(self.cluster) < _LEAST_PERSONS:
            table[table.columns.difference(_WITHIN)] = np.nan
        return table

    def estimates(self) -> pd.Series:
        return self._coefficients(np.ones((1, len(self.cluster)))).iloc[0]

    def intervals(self, prob: float, rng: np.random.Generator) -> pd.DataFrame:
        """From a bootstrap of the clusters."""
        n = int(self.cluster.max()) + 1
        if n < LEAST_CLUSTERS:
            return pd.DataFrame(columns=["lower", "upper"], dtype=float)
        copies = rng.multinomial(n, [1 / n] * n, _RESAMPLES).astype(np.float64)
        resamples = pd.concat(
            self._coefficients(some[:, self.cluster]) for some in np.split(copies, _BATCHES)
        )
        ends = {
            name: bca_interval(estimate, resamples[name].to_numpy(), copies, prob)
            for name, estimate in self.estimates().items()
        }
        return pd.DataFrame(ends, ["lower", "upper"]).T

    @np.errstate(all="ignore")
    def contrary(self) -> list[str]:
        """The items whose loading is clearly of the other sign than most."""
        found = self.sums.covariances(np.ones((1, len(self.cluster))))
        total = found.of_means + np.nan_to_num(found.within)
        standard = coefficients.loadings(total, total)[0] / np.sqrt(np.diag(total[0]))
        signs = np.sign(standard) * (np.abs(standard) > 0.2)
        usual = np.sign(np.nansum(signs)) or next((x for x in signs if abs(x) == 1), 1)
        return [item for item, sign in zip(self.items, signs, strict=True) if sign == -usual]


def _once_each(table: Floats, rows: Integers, index: Index) -> Integers:
    """One row for each person or day, if the answers were only copied to its other rows."""
    if len(rows):
        filled = np.nan_to_num(table[rows], nan=np.inf)
        for unit in (index.person, *([index.days_of(index.person)] if index.has_beeps else [])):
            if all(nests(unit[rows], answers) for answers in filled.T):
                return rows[np.unique(unit[rows], return_index=True)[1]]
    return rows


def reliability(
    table: Floats, items: Sequence[str], index: Index, prob: float, seed: Seed
) -> ResultTable:
    """`table` holds the answers as (rows, items), reversed where they need it."""
    check_probability(prob)
    if len(items) < 2:
        raise DataError("Reliability needs two items or more. List them, or name a score().")
    groups, rng, tables = (
        list(Answers.by_role(table, items, index)),
        np.random.default_rng(seed),
        [],
    )
    for own in groups:
        found = own.estimates().to_frame("estimate").join(own.intervals(prob, rng))
        names = found.index
        found.insert(0, "coefficient", names)
        found.insert(1, "level", np.where(names.isin(_WITHIN), "within", "between"))
        found.insert(2, "partner", own.role)
        tables.append(found.set_axis(names + (f"[{own.role}]" if own.role else "")))
    if all(each["estimate"].isna().all() for each in tables):
        raise DataError(
            f"The reliability of {listing(items)} is unknown. It needs answers that vary, from "
            f"{_LEAST_PERSONS} persons or more, and every two items answered together at times."
        )
    result = pd.concat(tables).rename_axis("name")
    notes = [*_notes(groups, items)]
    if result["estimate"].isna().any():
        notes.append("A blank coefficient has too few answers, or too few that vary.")
    if result["lower"].notna().any():
        notes.append(f"{100 * prob:g}% intervals from a bootstrap of {clusters_in_words(index)}.")
    result = ResultTable.of(result, notes=notes, hidden=["coefficient", "partner"])
    title, rows = f"Reliability of {listing(['{}'] * len(items), 99)}", ["coefficient", "partner"]
    wording = {"omega_within": "omega within", "omega_between": "omega between"}
    return titled(result, title, *items[:99], prob=prob, rows=rows, wording=wording)


def contrary_note(groups: Sequence[Answers]) -> str:
    if contrary := list(dict.fromkeys(item for own in groups for item in own.contrary())):
        verb = "runs" if len(contrary) == 1 else "run"
        return f"{listing(contrary, most=12)} {verb} against the other items. Check reverse=."
    return ""


def _notes(groups: Sequence[Answers], items: Sequence[str]) -> Iterator[str]:
    yield from filter(None, [contrary_note(groups)])
    for own in groups:
        sizes = f"{counted(len(own.items), 'item')}, {counted(len(own.cluster), 'person')}"
        if own.is_diary:
            sizes += f", k = {own.occasions:.1f} occasions each (the harmonic mean)"
        if never := [item for item in items if item not in own.items]:
            sizes += f"; no answers to {listing(never)}"
        yield f"{own.role}: {sizes}." if own.role else f"{sizes}."
    if incomplete := sum(own.incomplete for own in groups):
        yield (
            "The coefficients are for an answer to every item, and a score of fewer is less "
            f"reliable ({counted(incomplete, 'row')})."
        )
    if any(len(own.items) == 2 for own in groups):
        yield "With two items, omega takes their loadings to be equal."
    if any(own.is_diary for own in groups):
        yield _MEANINGS
