"""What to know of the data before any model: who answered when, and how each variable varies."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.data.keys import Keys
from dyadmelsm.data.layouts import named_once
from dyadmelsm.display.about import titled
from dyadmelsm.display.canvas import BLUE, GREY, ORANGE, PALE, Canvas, Target, plain
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import counted, listing
from dyadmelsm.io.columns import categories, column, spelled_as, without_blanks
from dyadmelsm.io.missing import answers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ["level", "n", "mean", "sd", "min", "max", "icc", "r_within", "r_between"]
_COLUMNS += ["floor", "ceiling", "never_vary"]
_OF_PARTNERS = ["r_within", "r_between"]
_ICC = "icc: the share of variance between persons."
_CORRELATIONS = (
    "r_within, r_between: the partners' correlation of daily deviations, and of person means."
)
_ENDS = (
    "floor, ceiling: the shares at the lowest and highest value seen. never_vary: persons whose "
    "answers are all alike."
)
_HEADINGS = {"r_within": "r within", "r_between": "r between", "never_vary": "Never vary"}
_MOST_TICKS = 20
_FORMATS = {
    "float_format": "{:.2f}".format,
    "formatters": {"never_vary": "{:.0f}".format},
    "na_rep": "",
}


@checks_arguments
@dataclass(frozen=True, eq=False, repr=False)
class Description(Displayed):
    """The result of `DyadData.describe()`.

    `occasions` counts each couple's occasions from its first to its last. `compliance` is the share
    of them that a person answered, and `both_answered` the number that both members did.
    """

    couples: int
    persons: int
    days: int
    rows: int
    occasions: int
    compliance: float
    both_answered: int
    compositions: pd.Series
    variables: pd.DataFrame
    never_vary: Mapping[Hashable, list[str]]
    not_described: list[Hashable]
    _answered: Index

    def _sections(self) -> list[Section]:
        table = Section(table=self.variables, formats=_FORMATS)
        return [Section(lines=self._overview()), table, Section(lines=self._remarks())]

    def _exported(self) -> pd.DataFrame:
        table = ResultTable.of(self.variables.rename_axis("variable"))
        table.attrs["notes"] = [f"{line.removesuffix('.')}." for line in self._overview()]
        table.attrs["notes"] += self._remarks()[-2:]
        return titled(table, "Descriptive statistics", wording=_HEADINGS)

    def _overview(self) -> list[str]:
        sizes = {"couple": self.couples, "person": self.persons, "day": self.days, "row": self.rows}
        compliance = f"Compliance: {self.compliance:.1%}"
        if self._answered.individuals:
            del sizes["couple"]
            compliance += f" of {counted(self.occasions, 'occasion')}."
        elif not self._answered.together:
            compliance = "Partners answer at times of their own, so compliance is not known."
        else:
            compliance += (
                f". Both answered on {self.both_answered:,} of the couples' "
                f"{counted(self.occasions, 'occasion')}."
            )
        lines = [", ".join(counted(n, noun) for noun, n in sizes.items()), compliance]
        if kinds := [f"{n:,} {kind}" for kind, n in self.compositions.items()]:
            lines.append(f"Compositions: {listing(kinds, most=12)}.")
        return lines

    def _remarks(self) -> list[str]:
        lines = [f"Never vary in {name}: {listing(who)}." for name, who in self.never_vary.items()]
        if self.not_described:
            lines.append(f"Not described: {listing(self.not_described, most=12)}.")
        return [*lines, _ICC if self._answered.individuals else f"{_ICC} {_CORRELATIONS}", _ENDS]

    def plot(self, ax: Target = None) -> "Axes":
        """Who answered when: a line for each couple, and a cell for each occasion."""
        from matplotlib import colors, patches, ticker

        index = self._answered
        place, start = _places(index)
        cells = np.zeros((len(index.dyads), place.max(initial=0) + 1), np.int8)
        np.add.at(cells, (index.dyad, place), 1 + index.member)
        canvas = Canvas.of(ax, (6.4, 4.8))
        ax = canvas.panels[0]
        shades = ["white", BLUE, ORANGE, PALE]
        extent = (start - 0.5, start + cells.shape[1] - 0.5, len(cells) - 0.5, -0.5)
        palette = colors.ListedColormap(shades)
        ax.imshow(
            cells, palette, vmin=0, vmax=3, aspect="auto", extent=extent, interpolation="none"
        )
        ticks = np.arange(0, len(cells), -(-len(cells) // _MOST_TICKS))
        ax.set_yticks(ticks, [plain(name) for name in index.dyads[ticks]])
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        unit = "Prompt of the study" if index.has_beeps else "Day" if index.has_days else "Occasion"
        ax.set(xlabel=unit, ylabel="Person" if index.individuals else "Couple")
        alone = (f"Only {member}" for member in index.roles or ("the first", "the second"))
        keys = zip(["Neither", *alone, "Both answered"], shades, strict=True)
        if index.individuals:
            keys = zip(["Missed", "Answered"], shades[:2], strict=True)
        canvas.legend({name: patches.Patch(fc=shade, ec=GREY) for name, shade in [*keys][::-1]})
        return ax


def _places(index: Index) -> tuple[Integers, int]:
    """Each row's column in the plot, and the number of the first."""
    if index.has_beeps or not len(index):
        return np.unique(index.clock, return_inverse=True)[1], 1
    return index.clock - index.clock.min(), int(index.clock.min()) + (not index.has_days)


def spans_in_words(index: Index) -> str | None:
    """How many days lie from each couple's first row to its last, naming those that stand out."""
    if not index.has_days:
        return None
    days = pd.Series(index.day).groupby(index.dyad)
    spans = days.max() - days.min() + 1
    noun = "person" if index.individuals else "couple"
    if spans.nunique() == 1:
        return f"Each {noun} spans {counted(spans.max(), 'day')}."
    usual = spans.quantile(0.5, interpolation="higher")
    text = f"A {noun} spans {spans.min():,} to {spans.max():,} days (median {usual:,})."
    ratio = np.maximum(spans / usual, usual / spans).sort_values(ascending=False, kind="stable")
    odd = [f"{index.dyads[n]} ({counted(spans[n], 'day')})" for n in ratio.index[ratio > 2]]
    return f"{text} Far from that: {noun} {listing(odd)}." if odd else text


def describe(
    frame: pd.DataFrame, keys: Keys, index: Index, columns: Sequence[str] | None
) -> Description:
    others = [name for name in frame.columns.unique() if name not in keys.declared.values()]
    names = [name for name in others if name in named_once(frame) and _is_numeric(frame[name])]
    if columns is not None:
        listed = [columns] if isinstance(columns, str) else columns
        others = names = [spelled_as(name, frame.columns) for name in listed]
    values = {name: index.steadied(answers(column(frame, name))) for name in names}
    levels = {name: level_of(values[name], index) for name in names}
    repeated = {name: values[name] for name in names if levels[name] == "occasion"}
    flat = {name: _never_varying(each, index) for name, each in repeated.items()}
    rows = [
        {"level": level, **statistics_of(values[name], index, level)}
        for name, level in levels.items()
    ]
    table = pd.DataFrame(rows, names, _COLUMNS)
    table["never_vary"] = pd.Series({name: len(who) for name, who in flat.items()}, dtype=float)
    if index.individuals:
        table = table.drop(columns=_OF_PARTNERS)
    answered = index.take(_answered(list((repeated or values).values()), index))
    occasions = _occasions(
        index, own_schedule=keys.time is not None and index.has_beeps and keys.schedule is None
    )
    present = pd.notna(index.members).sum(axis=1)
    return Description(
        couples=0 if index.individuals else len(index.dyads),
        persons=index.n_persons,
        days=len(np.unique(index.day)),
        rows=len(index),
        occasions=int(occasions.sum()),
        compliance=len(answered) / (occasions @ present) if index.together else np.nan,
        both_answered=len(answered) - len(np.unique(answered.occasion)),
        compositions=_compositions(frame, keys, index),
        variables=table,
        never_vary={name: who for name, who in flat.items() if who},
        not_described=[name for name in others if name not in names],
        _answered=answered,
    )


def _is_numeric(values: pd.Series) -> bool:
    if types.is_string_dtype(values.dtype):
        if values.dtype == object and values.map(types.is_list_like).any():
            return False
        distinct = without_blanks(pd.Series(values.unique())).dropna()
        return bool(len(distinct) and pd.to_numeric(distinct, errors="coerce").notna().all())
    return types.is_numeric_dtype(values) and bool(values.notna().any())


def _answered(columns: list[Floats], index: Index) -> Mask:
    """Rows with any answer. What partners always share, such as the weekday, is nobody's answer."""
    paired = index.partner_row >= 0
    own = [
        values
        for values in columns
        if not np.array_equal(values[paired], values[index.partner_row[paired]], equal_nan=True)
    ]
    if not columns:
        return np.ones(len(index), bool)
    return ~np.isnan(own or columns).all(axis=0)


def _occasions(index: Index, own_schedule: bool) -> Integers:
    """For each couple, the study's occasions from its first row to its last."""
    if own_schedule:
        return np.bincount(index.grid.dyad) // 2
    place = pd.Series(np.unique(index.clock, return_inverse=True)[1]).groupby(index.dyad)
    return (place.max() - place.min() + 1).to_numpy()


def _compositions(frame: pd.DataFrame, keys: Keys, index: Index) -> pd.Series:
    if keys.partner is None:
        return pd.Series(dtype=int, name="couples")
    return (
        pd.Series(index.compositions(categories(frame[keys.partner])))
        .value_counts()
        .rename("couples")
    )


def level_of(values: Floats, index: Index) -> str:
    """The largest unit within which the variable never changes."""
    for level, groups in _units(index).items():
        if pd.Series(values).groupby(groups).nunique().max() <= 1:
            return level
    return "occasion"


def _units(index: Index) -> dict[str, Integers]:
    """A "member" is a person within one couple, which differs only for someone in several."""
    if index.individuals:
        return {"person": index.person}
    if index.identity is None:
        return {"couple": index.dyad, "person": index.person}
    return {"couple": index.dyad, "person": index.real_person, "member": index.person}


def _never_varying(values: Floats, index: Index) -> list[str]:
    """The persons who gave two or more answers, all alike."""
    persons = pd.Series(values).groupby(index.real_person).agg(["count", "min", "max"])
    flat = persons.index[(persons["count"] > 1) & (persons["min"] == persons["max"])]
    return index.real_person_labels(flat.to_numpy())


def statistics_of(values: Floats, index: Index, level: str) -> dict[str, float]:
    """Counts, means and shares are over the variable's own units: couples, persons or rows."""
    series = pd.Series(values)
    groups = _units(index).get(level)
    units = (series if groups is None else series.groupby(groups).first()).dropna()
    found = {
        "n": len(units),
        "mean": units.mean(),
        "sd": units.std(),
        "min": units.min(),
        "max": units.max(),
        "floor": (units == units.min()).mean(),
        "ceiling": (units == units.max()).mean(),
    }
    means = series.groupby(index.person).mean().reindex(range(index.members.size)).to_numpy()
    if level != "couple":
        found["r_between"] = _correlation(means[::2], means[1::2], bool(index.roles))
    if level in ("member", "occasion"):
        found["icc"] = _icc(series, index)
    if level == "occasion":
        deviation = values - means[index.person]
        first = (index.member == 0) & (index.partner_row >= 0)
        pairs = deviation[first], deviation[index.partner_row[first]]
        found["r_within"] = _correlation(*pairs, bool(index.roles))
    return found


def _correlation(first: Floats, second: Floats, has_roles: bool) -> float:
    """Pearson's; without roles each pair enters in both orders (Griffin & Gonzalez, 1995)."""
    both = ~np.isnan(first + second)
    if both.sum() < 3:
        return np.nan
    first, second = first[both], second[both]
    if not has_roles:
        first, second = np.r_[first, second], np.r_[second, first]
    return np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else np.nan


def _icc(values: pd.Series, index: Index) -> float:
    """The one-way ANOVA estimate for unequal groups, with any difference between roles removed."""
    known = values.notna().to_numpy()
    values, person = values[known], index.real_person[known]
    role = index.member[known] if index.roles else np.zeros_like(person)
    own, of_role = (values.groupby(groups).transform("mean") for groups in ([role, person], role))
    sizes = values.groupby([role, person]).size()
    df_between = len(sizes) - len(set(role))
    if df_between < 1 or len(values) == len(sizes):
        return np.nan
    within = ((values - own) ** 2).sum() / (len(values) - len(sizes))
    between = ((own - of_role) ** 2).sum() / df_between
    crowding = ((sizes**2).groupby(level=0).sum() / sizes.groupby(level=0).sum()).sum()
    variance = (between - within) * df_between / (len(values) - crowding)
    return variance / (variance + within)
