"""A paper's first table: each variable's statistics, and beside them the matrix of correlations."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import pandas as pd

from dyadmelsm.data.descriptives import RELIABILITIES, Descriptives, Series
from dyadmelsm.output.tables.phrases import Phrases
from dyadmelsm.output.tables.record import (
    Cell,
    Row,
    Sheet,
    correlation_cell,
    decimals_for,
    number_cell,
)

_HEADINGS = {"n": "n", "mean": "M", "sd": "SD", "icc": "ICC"}
_GREEK = {"omega_within": "ω within", "omega_between": "ω between", "alpha": "α", "omega": "ω"}
_HEADINGS |= {name: _GREEK.get(name, name) for name in RELIABILITIES}
_DIAGONAL = Cell("—")


def descriptives_sheet(found: Descriptives, digits: int, labels: Mapping[str, str]) -> Sheet:
    phrases, series, statistics = Phrases(None, labels), found._series, found.statistics
    shown = [name for name in _HEADINGS if name in statistics and statistics[name].notna().any()]
    by_series = {
        Series(row["variable"], None if pd.isna(row["partner"]) else row["partner"]): row
        for row in statistics.to_dict("records")
    }
    cells = {(i, j): _correlation(row, digits) for i, j, row in found._cells()}
    columns = sorted({j for _, j in cells})
    # The partner's values add nothing but their correlations.
    rows = [i for i, x in enumerate(series) if not x.of_partner or any(i in at for at in cells)]
    body, headings = [], [_section(each, found, phrases) for each in series]
    for heading, inside in groupby(rows, headings.__getitem__):
        body += [Row(heading)] if len(set(headings)) > 1 else []
        for i in inside:
            own = by_series.get(series[i])
            numbers = [_statistic(own, name, digits) if own else Cell() for name in shown]
            matrix = [_DIAGONAL if i == j else cells.get((i, j), Cell()) for j in columns]
            label = f"{i + 1}. " * bool(cells) + phrases.name(series[i].variable)
            body.append(Row(label, [*numbers, *matrix]))
    names = [*(_HEADINGS[name] for name in shown), *(str(j + 1) for j in columns)]
    said = list(_notes(found, cells, phrases))
    title = "Descriptive statistics" + " and correlations" * bool(cells)
    return Sheet("Descriptives", title, [Row("Variable", list(map(Cell, names)))], body, said)


def _section(series: Series, found: Descriptives, phrases: Phrases) -> str:
    if series.role:
        return phrases.role(series.role)
    if any(each.role for each in found._series):
        return "Couple"
    return "Partner's values" if series.of_partner else "Own values"


def _statistic(row: Mapping[str, Any], name: str, digits: int) -> Cell:
    if name in ("n", "mean", "sd"):
        return number_cell(row[name], 0 if name == "n" else decimals_for(digits, [row["sd"]]))
    return correlation_cell(row[name], digits)


def _correlation(row: Mapping[str, Any], digits: int) -> Cell:
    return correlation_cell(row["estimate"], digits, row["lower"] > 0 or row["upper"] < 0)


def _notes(
    found: Descriptives, cells: Mapping[tuple[int, int], Cell], phrases: Phrases
) -> Iterator[str]:
    for note in map(phrases.prose, found.statistics.attrs["notes"]):
        yield re.sub(rf"\b({'|'.join(_GREEK)})(?= is )", lambda name: _GREEK[name[0]], note)
    if found._has_within:
        yield (
            "Correlations within persons, of deviations on the same occasion, are below the "
            "diagonal. Those between persons are above it, and are corrected for the noise in "
            "observed means."
        )
    elif cells and (found.statistics["level"] == "occasion").any():
        yield "Correlations are between persons, and are corrected for the noise in observed means."
    if cells and any(each.of_partner for each in found._series):
        yield "Members are exchangeable, so each pair enters in both orders."
    own = found.correlations.attrs.get("notes", [])
    yield from (phrases.prose(note) for note in own if note.startswith(("Too few", "A blank")))
    if any(cell.bold for cell in cells.values()):
        unit = "persons" if found._individuals else "couples"
        yield (
            f"Bold marks correlations whose {100 * found._prob:g}% interval, from a jackknife over "
            f"{unit}, excludes 0."
        )
