"""Long data of pairs, checked once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.seeds import Seed
from dyadmelsm.data import clock, dates, derived, joins, layouts
from dyadmelsm.data.description import Description, describe, spans_in_words
from dyadmelsm.data.index import Index
from dyadmelsm.data.keys import Keys, hour_of_day, with_combined_ids, with_plain_keys
from dyadmelsm.data.persons import index_of_persons, named_role, sharing_in_words
from dyadmelsm.data.wide import Patterns, lengthen
from dyadmelsm.display.sections import printable
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.io.columns import respellings
from dyadmelsm.io.readers import Codes, RawTable, Source, read_keyed

if TYPE_CHECKING:
    import xarray as xr

    from dyadmelsm.data.descriptives import Descriptives
    from dyadmelsm.data.scores import Score

_FORMULA_WORDS = ("dyad", "partner", "person", "day", "beep", "composition")


@checks_arguments
class DyadData:
    """Long data of pairs, or of individuals: one row for each person and occasion.

    Parameters
    ----------
    source
        A pandas or polars frame, which is never changed, or the path of a CSV, TSV, Excel, SPSS,
        Stata, SAS, Parquet or R data file.
    dyad
        The column that names the couple. One member present is fine; three is an error. A list of
        columns names it together. Leave it out for individuals.
    partner
        The column of the role that tells members apart, such as woman and man.
    person
        The column that names the member, where there is no role or a couple may share one.
        An id in several couples is one person, unless ids are codes such as 1 and 2.
    day
        The column of whole numbers, labels such as "Day 1", or dates. Leave it out for one occasion.
    beep
        The column that numbers the prompts within a day. Lags then never cross a night.
    time
        The column of the times when prompts were due, sent or answered, in place of `day` and
        `beep`. Partners' times that are close are one occasion. With unequal gaps, lags run in
        :doc:`continuous time <continuous-time>`.
    missing
        Codes that mean missing, such as ``[-99]``, or a dict of such lists by column.
    duplicates
        What to do with two rows of one person and occasion: ``"error"``, or keep the ``"first"``
        or the ``"last"``.
    tz
        The study's time zone, such as ``"America/New_York"``, for times in UTC or Unix time.
    day_starts
        When one day ends and the next begins, such as 4 or ``"04:30"``. By default the quietest
        hour of the night.
    shared
        Whether an id of `person` in several couples is one person: True, False, or the role for
        which it is. By default the ids decide.
    """

    _scores: Mapping[str, "Score"] = {}

    def __init__(
        self,
        source: Source,
        dyad: str | Sequence[str] | None = None,
        partner: str | None = None,
        person: str | None = None,
        day: str | None = None,
        beep: str | None = None,
        time: str | None = None,
        missing: Codes = None,
        duplicates: str = "error",
        tz: str | None = None,
        day_starts: float | str | None = None,
        shared: bool | str | int | None = None,
    ) -> None:
        if duplicates not in ("error", "first", "last"):
            raise DataError(f'duplicates must be "error", "first" or "last", not {duplicates!r}.')
        role = shared if isinstance(shared, bool | None) else str(shared)
        several = [*dyad] if isinstance(dyad, list | tuple) else []
        unit: Any = "/".join(map(str, several)) if several else dyad
        keys = Keys(unit, partner, person, day, beep, time, tz, hour_of_day(day_starts), role)
        table = _read(source, keys, missing, several)
        if len(several) > 1:
            table, name = with_combined_ids(table, several)
            keys = replace(keys, dyad=name)
        frame, merged = with_plain_keys(table, keys)
        if isinstance(keys.shared, str):
            keys = replace(keys, shared=named_role(frame, keys))
        index, keys = index_of_persons(frame, keys)
        index, self.keys, read_as = clock.with_clock(frame, keys, index)
        self._frame, self.index = clock.in_order(frame, self.keys, index, duplicates)
        self.duplicates_dropped = len(frame) - len(self._frame)
        self.notes = (*table.notes, *merged, *read_as)

    @classmethod
    def _restored(cls, frame: pd.DataFrame, keys: Keys, index: Index) -> Self:
        """Data that were checked and indexed before, such as those of a saved fit."""
        data = cls.__new__(cls)
        data._frame, data.keys, data.index = frame, keys, index
        data.duplicates_dropped, data.notes = 0, ()
        return data

    @classmethod
    def from_wide(
        cls,
        source: Source,
        partners: Mapping[str, Patterns] | None = None,
        dyad: str | None = None,
        day: str | None = None,
        missing: Codes = None,
        persons: Sequence[Patterns] | None = None,
        beep: str | None = None,
        time: str | None = None,
        duplicates: str = "error",
        tz: str | None = None,
        day_starts: float | str | None = None,
    ) -> Self:
        """Data with one row for each couple, or for each couple and occasion.

        `partners` gives each role the pattern of its columns, as in ``{"woman": "W_{var}", "man":
        "M_{var}"}``; `persons` lists two patterns for members without roles. ``{day}`` in a pattern
        marks waves that stand in columns. Without `dyad`, each row is a couple. Printing the
        result shows which columns were paired and which were left.
        """
        given = {"dyad": dyad, "day": day, "beep": beep, "time": time}
        declared = {word: name for word, name in given.items() if name is not None}
        table = read_keyed(source, list(declared.values()), missing=missing, is_wide=True)
        frame, keys, notes = lengthen(table.frame, partners, persons, declared)
        settings: dict[str, Any] = {"duplicates": duplicates, "tz": tz, "day_starts": day_starts}
        data = cls(frame, **keys, missing=table.other_codes, **settings)
        data.notes = (*table.notes, *notes, *data.notes)
        return data

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the long table, in order of couple, occasion and member."""
        return self._frame.copy(deep=False)

    def join(
        self,
        other: "Source | DyadData",
        on: str | Sequence[str] | Mapping[str, str] | None = None,
        missing: Codes = None,
    ) -> Self:
        """New data with the columns of another table, such as a baseline questionnaire.

        Rows are matched on the keys that the other table has too, or `on` these columns; a dict
        maps our names to its names. No row is added or lost.
        """
        if isinstance(other, DyadData):
            ours = self.keys.declared
            on = on or {ours[w]: name for w, name in other.keys.declared.items() if w in ours}
            other = other.frame
        frame, notes = joins.joined(self._frame, self.keys, other, on, missing)
        return self._with_values(frame, notes)

    def assign(self, **columns: Any) -> Self:
        """New data with columns added or replaced, as by `pandas.DataFrame.assign`."""
        frame, keys = derived.assigned(self._frame, columns), self.keys
        changed = {word for word, name in keys.declared.items() if name in columns}
        if not changed:
            return self._with_values(frame)
        # That nobody is in two couples may not hold for other ids.
        shared = keys.shared or None if changed & {"dyad", "person"} else keys.shared
        keys = replace(keys, shared=shared)
        frame, notes = with_plain_keys(_read(frame, keys), keys)
        if "partner" in changed and isinstance(shared, str):
            # The role may have a new name.
            old_role = self._frame[keys.partner].astype(str) == shared
            keys = replace(keys, shared=str(frame[keys.partner][old_role].mode().iloc[0]))
        if changed <= {"partner", "person"}:
            return self._with_clock(frame, keys, self.index, notes)
        index, keys = index_of_persons(frame, keys)
        index, keys, read_as = clock.with_clock(frame, keys, index)
        data = self._with_values(frame, [n for n in (*notes, *read_as) if n not in self.notes])
        data.keys = keys
        data._frame, data.index = clock.in_order(frame, keys, index, "error")
        return data._rescored()

    def query(self, condition: str) -> Self:
        """New data with the rows that meet a condition, as by `pandas.DataFrame.query`.

        The rows keep their days and prompts, so no lag reaches across those left out.
        """
        kept = derived.rows_where(self._frame, condition)
        note = f"Left out by {condition!r}: {counted(int((~kept).sum()), 'row')}."
        return self._with_clock(self._frame[kept], self.keys, self.index.take(kept), [note])

    def score(
        self,
        name: str,
        items: Sequence[str],
        reverse: Sequence[str] | None = None,
        scale: tuple[float, float] | None = None,
        min_items: int = 1,
    ) -> Self:
        """New data with the mean of the answered `items` as column `name`.

        Items in `reverse` are mirrored within `scale`, by default the lowest and highest answer to
        any item. A row with fewer than `min_items` answers gets no score. The printed data, and a
        report's methods, give the score's :meth:`reliability`.
        """
        from dyadmelsm.data.scores import Score

        if name in self._frame.columns:
            raise DataError(f'The data have a column "{name}" already. Choose another name.')
        chosen = derived.Items.of(self._frame, items, reverse or (), scale)
        values, note = derived.scored(self._frame, chosen, min_items)
        data = self._with_values(self._frame.assign(**{name: values}), [f'"{name}" is {note}'])
        data._scores = {**data._scores, name: Score.of(chosen, data._frame, name, self.index)}
        return data

    def reliability(
        self,
        items: str | Sequence[str],
        reverse: Sequence[str] | None = None,
        scale: tuple[float, float] | None = None,
        prob: float = 0.95,
        random_seed: Seed = 0,
    ) -> pd.DataFrame:
        """The reliability of the mean of `items` within and between persons, for each role.

        A diary gets omega at both levels and Cranford's coefficients; one occasion gets alpha and
        omega. `reverse` and `scale` are as in :meth:`score`, or `items` names a scored column. The
        intervals are from a bootstrap of couples, and are the same each time by default.
        """
        from dyadmelsm.data import reliability, scores

        frame, names = self._frame, derived.column_names(self._frame, items)
        if len(names) == 1 and names[0] in self._scores and not (reverse or scale):
            chosen = self._scores[names[0]].items
            table = scores.answers_behind(chosen, frame, names[0])
        else:
            chosen = derived.Items.of(frame, names, reverse or (), scale)
            table = chosen.answers(frame)
        return reliability.reliability(table, chosen.names, self.index, prob, random_seed)

    def correlations(self, names: str | Sequence[str], prob: float = 0.95) -> pd.DataFrame:
        """Correlations within and between persons, of each role's own values and across partners.

        Those between persons are of true levels: the noise in observed means is taken out. The
        intervals are from a jackknife over couples.
        """
        from dyadmelsm.data.correlations import correlations

        listed = derived.column_names(self._frame, names)
        return correlations(self._answers(listed), listed, self.index, prob)

    def descriptives(
        self,
        names: str | Sequence[str],
        reliability: str | Sequence[str] | None = None,
        prob: float = 0.95,
    ) -> "Descriptives":
        """A paper's Table 1: means, SDs, ICCs and reliabilities for each role, and the
        :meth:`correlations` within and between persons and partners.

        A column from :meth:`score` gets omega within and between persons, or on one occasion alpha
        and omega. `reliability` names other coefficients, such as ``["Rc", "RkR"]``.
        """
        from dyadmelsm.data.descriptives import descriptives

        listed = derived.column_names(self._frame, names)
        table = self._answers(listed)
        return descriptives(table, listed, self.index, self._scores, reliability, prob)

    def _answers(self, names: Sequence[str]) -> Floats:
        table = derived.answer_table(self._frame, names)
        for values in table.T:
            values[:] = self.index.steadied(values)
        return table

    def describe(self, columns: Sequence[str] | None = None) -> Description:
        """Who answered when, and how each numeric column (or each of `columns`) varies."""
        return describe(self._frame, self.keys, self.index, columns)

    def pairwise(self, suffix: str = "_partner") -> pd.DataFrame:
        """The APIM's table: each row with the partner's values of the same occasion beside it."""
        return layouts.pairwise(self._frame, self.keys, self.index, suffix)

    def to_xarray(self) -> "xr.Dataset":
        """The columns over `dyad`, `partner` and, where the data have them, `day` and `beep`."""
        return layouts.as_dataset(self._frame, self.keys, self.index)

    def _respelled(self, names: Iterable[Hashable]) -> Self:
        """The same data, with columns spelled as a formula spells them."""
        keys = self.keys.declared.values()
        asked = [*keys, *(name for name in names if name not in _FORMULA_WORDS)]
        renamed = respellings(self._frame.columns, asked)
        if not renamed:
            return self
        data = copy(self)
        data._frame = self._frame.rename(columns=renamed)
        data._scores = {str(renamed.get(name, name)): each for name, each in self._scores.items()}
        return data

    def _with_values(self, frame: pd.DataFrame, notes: Iterable[str] = ()) -> Self:
        """The same rows, in the same order and with the same keys, with other columns or values."""
        if not frame.index.equals(self._frame.index):
            raise ValueError("The frame must have the rows of data.frame, in their order.")
        data = copy(self)
        data._frame, data.notes = frame, (*self.notes, *notes)
        data._scores = {
            name: score
            for name, score in self._scores.items()
            if name in frame.columns and frame[name].equals(self._frame[name])
        }
        return data

    def _with_clock(
        self, frame: pd.DataFrame, keys: Keys, times: Index, notes: Iterable[str]
    ) -> Self:
        """Rows that keep their occasions. Members are placed anew, as the roles may be others."""
        data = self._with_values(self._frame, notes)
        index, data.keys = index_of_persons(frame, keys)
        data._frame, data.index = clock.in_order(frame, keys, index.at_times_of(times), "error")
        return data._rescored()

    def _rescored(self) -> Self:
        """For new data whose rows or keys have changed."""
        if self._scores:
            from dyadmelsm.data.scores import for_rows

            self._scores = for_rows(self._scores, self._frame, self.index)
        return self

    def _with_rows(self, source: Source, duplicates: str = "error") -> Self:
        """Other rows, read with these data's settings and set on these data's calendar."""
        table, day = _read(source, self.keys), self.keys.day
        frame, _ = with_plain_keys(table, self.keys)
        if day and dates.are_serial(self._frame[day]):
            frame[day] = table.frame[day]  # A fit of format 1 took them as day numbers.
        index, _ = index_of_persons(frame, self.keys)
        index = clock.with_clock_of(frame, self.keys, index, self._frame, self.index)
        ordered, index = clock.in_order(frame, self.keys, index, duplicates)
        return self._restored(ordered, self.keys, index)

    def __repr__(self) -> str:
        index = self.index
        sizes = [counted(index.n_persons, "person"), counted(len(index), "row")]
        if not index.individuals:
            sizes.insert(0, counted(len(index.dyads), "couple"))
        lines = [
            f"DyadData: {', '.join(sizes)}",
            "Keys: " + ", ".join(f"{word} = {name}" for word, name in self.keys.declared.items()),
            f"Roles: {listing(index.roles)}" if index.roles else None,
            f"Columns: {listing(self._frame.columns, most=20)}",
            sharing_in_words(index, self.keys),
            spans_in_words(index),
        ]
        if self.duplicates_dropped:
            lines.append(f"Dropped: {counted(self.duplicates_dropped, 'duplicate row')}")
        scores = [line for name, score in self._scores.items() for line in score.lines(name)]
        return printable("\n".join(filter(None, [*lines, *self.notes, *scores])))


def _read(
    source: Source, keys: Keys, missing: Codes = None, dyad_columns: Sequence[str] = ()
) -> RawTable:
    ids = [name for word, name in keys.declared.items() if word != "partner"]
    if dyad_columns:
        ids[:1] = dyad_columns
    table = read_keyed(source, ids, keys.partner, missing)
    if not len(table.frame):
        raise DataError("The data have no rows. Check the file, or the filter that made them.")
    return table
