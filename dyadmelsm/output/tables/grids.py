"""Entries as rows and columns: blocks side by side, and correlations as a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import isfinite, isnan

from dyadmelsm.design.design import Effect, Grouping
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.entries import Entry
from dyadmelsm.output.tables.record import Cell, Row
from dyadmelsm.output.tables.rounding import (
    decimals_for,
    df_cell,
    interval_cell,
    number_cell,
    p_cell,
)
from dyadmelsm.output.tables.wording import Wording

FIXED_AT_ZERO, UNDEFINED, PRIOR_ONLY = "—", "n/a", "†"

type Grid = tuple[list[Row], list[Row]]


@dataclass(frozen=True)
class Block:
    """The entries of one role or one model, under one heading."""

    heading: str
    entries: Sequence[Entry]
    columns: Mapping[str, str]  # each one's field of `Entry`, and its heading


def columns_for(fitted: Reported, entries: Sequence[Entry], brief: bool = False) -> dict[str, str]:
    """The columns that hold anything. Brief ones leave room for several models."""
    bayesian = fitted.results.is_bayesian
    headings = {
        "estimate": "Estimate",
        "std_error": "Post. SD" if bayesian else "SE",
        "lower": f"{fitted.level} {'CrI' if bayesian else 'CI'}",
        "df": "df",
        "p_value": "p",
        "standardised": "Std.",
    }
    left_out = {"standardised", "std_error" if bayesian else "df"} if brief else set()
    return {
        name: heading
        for name, heading in headings.items()
        if name == "estimate"
        or (name not in left_out and any(isfinite(getattr(e, name)) for e in entries))
    }


def side_by_side(blocks: Sequence[Block], digits: int, stub: str = "Parameter") -> Grid:
    spanners = Row("", [Cell(block.heading, span=len(block.columns)) for block in blocks])
    names = Row(stub, [Cell(name) for block in blocks for name in block.columns.values()])
    found = [{(e.section, e.key): e for e in block.entries} for block in blocks]
    rows = {(e.section, e.key): e for block in blocks for e in block.entries}.values()
    order = list(dict.fromkeys(e.section for e in sorted(rows, key=lambda e: e.rank)))
    body = []
    for section, inside in groupby(
        sorted(rows, key=lambda e: order.index(e.section)), lambda e: e.section
    ):
        body += [Row(section)] * bool(section)
        for row in inside:
            across = [each.get((section, row.key)) for each in found]
            decimals = decimals_for(digits, (e.std_error for e in across if e))
            cells = (_cells(e, b, decimals, digits) for e, b in zip(across, blocks, strict=True))
            body.append(Row(row.label, [cell for each in cells for cell in each]))
    return [spanners] * any(block.heading for block in blocks) + [names], body


def _cells(entry: Entry | None, block: Block, decimals: int, digits: int) -> list[Cell]:
    if entry is None:
        return [Cell()] * len(block.columns)
    if entry.text:
        return [Cell(entry.text, span=len(block.columns))]
    cells = {
        "estimate": _estimate(entry, decimals),
        "std_error": number_cell(entry.std_error, decimals),
        "lower": interval_cell(entry.lower, entry.upper, decimals, entry.null),
        "df": df_cell(entry.df),
        "p_value": p_cell(entry.p_value),
        "standardised": number_cell(entry.standardised, digits),
    }
    return [cells[name] for name in block.columns]


def _estimate(entry: Entry, decimals: int) -> Cell:
    if isnan(entry.estimate):
        return Cell(UNDEFINED)
    cell = number_cell(entry.estimate, decimals, entry.null, entry.is_clear)
    return replace(cell, text=cell.text + PRIOR_ONLY * entry.prior_only)


def matrix(grouping: Grouping, entries: Mapping[str, Entry], wording: Wording, digits: int) -> Grid:
    """SDs on the diagonal, correlations below it, and their intervals above."""
    names, effects = wording.fitted.design.names, grouping.effects
    shown = [i for i in range(len(effects)) if (grouping.cor[i] >= 0).any()]

    def cell(i: int, j: int) -> Cell:
        place = effects[i].sd if i == j else grouping.cor[i, j]
        if place < 0:
            return Cell(FIXED_AT_ZERO)
        entry = entries[names[place]]
        decimals = decimals_for(digits, [entry.std_error])
        if i < j:
            return interval_cell(entry.lower, entry.upper, decimals)
        return _estimate(entry, decimals)

    def body() -> Iterator[Row]:
        for section, inside in groupby(shown, lambda i: _section(effects[i], wording)):
            yield Row(section)
            for i in inside:
                label = f"{shown.index(i) + 1}. {wording.term(effects[i].column.label)}"
                yield Row(label, [cell(i, j) for j in shown])

    return [Row("Random effect", [Cell(str(n + 1)) for n in range(len(shown))])], list(body())


def _section(effect: Effect, wording: Wording) -> str:
    return f"{wording.part(effect.part, random=True)}, {wording.whose(effect)}"
