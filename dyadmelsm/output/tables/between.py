"""The correlations between different outcomes, as blocks that fit a page.

An outcome's columns meet the rows of the outcomes after it, so no correlation stands twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from dyadmelsm.analysis.network import residual_correlations
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.formula.parts import is_measurement, kind_of
from dyadmelsm.output.plots.wording import PART_NAMES
from dyadmelsm.output.tables.grids import FIXED_AT_ZERO, Entry, Grid, estimate_cell
from dyadmelsm.output.tables.record import Cell, Row, decimals_for, interval_cell
from dyadmelsm.output.tables.wording import TableWords

_MOST_COLUMNS = 6


@dataclass(frozen=True)
class _End:
    """A residual or a random effect. `number` keeps two apart that read alike."""

    number: int
    outcome: str
    heading: str
    label: str


@dataclass(frozen=True, eq=False)
class Between:
    """`pairs` has each parameter's column and row. `free` also has its mirror images."""

    ends: Sequence[_End]
    pairs: Mapping[tuple[_End, _End], str]
    free: frozenset[tuple[_End, _End]]
    wording: TableWords

    @classmethod
    def of(
        cls, ends: Sequence[_End], names: Mapping[tuple[int, int], str], wording: TableWords
    ) -> "Between":
        order = wording.words.outcome_names.index
        ends = sorted(ends, key=lambda end: order(end.outcome))
        free = {
            (a, b): names[a.number, b.number]
            for a in ends
            for b in ends
            if order(a.outcome) < order(b.outcome) and (a.number, b.number) in names
        }
        first = {name: pair for pair, name in reversed(free.items())}
        pairs = {pair: name for pair, name in free.items() if first[name] == pair}
        return cls(ends, pairs, frozenset(free), wording)

    def entries(self, numbers: Mapping[str, Entry]) -> Iterator[tuple[str, str, Entry]]:
        """As a list: each one's two ends in words."""
        for (a, b), name in self.pairs.items():
            yield f"{a.heading}: {a.label}", f"{b.heading}: {b.label}", numbers[name]

    def grids(self, numbers: Mapping[str, Entry], digits: int) -> Iterator[tuple[list[str], Grid]]:
        """Each block, after the outcomes that it holds."""
        shown = [end for end in self.ends if any(end == a for a, _ in self.pairs)]
        blocks: list[list[_End]] = []
        for _, run in groupby(shown, lambda end: end.outcome):
            own = list(run)
            if blocks and len(blocks[-1]) + len(own) <= _MOST_COLUMNS:
                blocks[-1] += own
            else:
                blocks.append(own)
        for columns in blocks:
            outcomes = list(dict.fromkeys(end.outcome for end in columns))
            yield outcomes, (_head(columns), list(self._body(columns, numbers, digits)))

    def _body(
        self, columns: list[_End], numbers: Mapping[str, Entry], digits: int
    ) -> Iterator[Row]:
        rows = [end for end in self.ends if any((a, end) in self.pairs for a in columns)]
        for heading, inside in groupby(rows, lambda end: end.heading):
            yield Row(heading)
            for row in inside:
                cells = [self._cells(column, row, numbers, digits) for column in columns]
                yield Row(row.label, [estimate for estimate, _ in cells])
                yield Row("", [interval for _, interval in cells])

    def _cells(
        self, column: _End, row: _End, numbers: Mapping[str, Entry], digits: int
    ) -> tuple[Cell, Cell]:
        if (column, row) in self.pairs:
            entry = numbers[self.pairs[column, row]]
            decimals = decimals_for(digits, [entry.std_error])
            return estimate_cell(entry, decimals), interval_cell(entry.lower, entry.upper, decimals)
        order = self.wording.words.outcome_names.index
        is_zero = order(column.outcome) < order(row.outcome) and (column, row) not in self.free
        return Cell(FIXED_AT_ZERO if is_zero else ""), Cell()


def _head(columns: list[_End]) -> list[Row]:
    spans = groupby(columns, lambda end: end.heading)
    return [
        Row("", [Cell(heading, span=len(list(inside))) for heading, inside in spans]),
        Row("With", [Cell(end.label) for end in columns]),
    ]


def of_residuals(wording: TableWords) -> Between:
    design, words = wording.fitted.design, wording.words
    members = range(2 if design.has_partners else 1)
    series = [(name, member) for name in words.outcome_names for member in members]
    ends = [
        _End(n, name, wording.named(name), words.member(m) if design.has_partners else "Residual")
        for n, (name, m) in enumerate(series)
    ]
    names = {
        (series.index(a), series.index(b)): name
        for (a, b), name in residual_correlations(design).items()
    }
    return Between.of(ends, names, wording)


def of_effects(grouping: Grouping, wording: TableWords) -> Between:
    design = wording.fitted.design

    def end(number: int, effect: Effect) -> _End:
        outcome, part = design.outcome_of(effect.part), PART_NAMES[kind_of(effect.part)]
        if len(design.outcomes[design.predictors[effect.part].outcome].items) > 1:
            part = wording.words.part(effect.part) if is_measurement(effect.part) else part
        part = part[0].lower() + part[1:]
        whose = [wording.whose(effect)] if design.has_partners else []
        heading = ", ".join([wording.named(outcome), part, *whose])
        return _End(number, outcome, heading, wording.term(effect.column.label))

    places = ((i, j, p) for i, row in enumerate(grouping.cor) for j, p in enumerate(row))
    names = {(i, j): design.names[place] for i, j, place in places if place >= 0}
    return Between.of([end(*each) for each in enumerate(grouping.effects)], names, wording)
