"""Each estimate's table, section and row, and the rows and columns that they make."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import isfinite, isnan, nan
from typing import Any

import pandas as pd

from dyadmelsm.analysis.binary import odds_ratios
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.parts import is_measurement, kind_of
from dyadmelsm.output.plots.wording import PART_NAMES
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.record import (
    Cell,
    Row,
    decimals_for,
    df_cell,
    interval_cell,
    number_cell,
    p_cell,
)
from dyadmelsm.output.tables.wording import LOG_VARIANCE, TableWords, rescaled
from dyadmelsm.probability.parameters import Parameter

_NUMBERS = ("estimate", "std_error", "lower", "upper", "df", "p_value", "standardised", "null")
_APIM_ROWS = {
    "actor": "Actor effect",
    "partner": "Partner effect",
    "a + p": "Actor + partner",
    "a - p": "Actor − partner",
    "k": "k (partner / actor)",
}

FIXED_AT_ZERO, UNDEFINED, PRIOR_ONLY = "—", "n/a", "†"
LAST_RANK = len(PART_NAMES)
type Grid = tuple[list[Row], list[Row]]


@dataclass(frozen=True)
class Entry:
    """`key` tells rows apart whatever their labels, and is the same for both roles and all models."""

    table: str
    rank: int  # of its section
    section: str
    label: str
    key: tuple[object, ...]
    role: str | None
    signed: bool = False  # whether it is a finding that the interval excludes `null`
    estimate: float = nan
    std_error: float = nan
    lower: float = nan
    upper: float = nan
    df: float = nan
    p_value: float = nan
    standardised: float = nan
    null: float = 0.0
    prior_only: bool = False
    text: str = ""  # in place of numbers

    @property
    def is_clear(self) -> bool:
        return self.signed and (self.lower > self.null or self.upper < self.null)

    def with_numbers(self, row: Mapping[str, Any]) -> "Entry":
        numbers: dict[str, Any] = {name: float(row[name]) for name in _NUMBERS if name in row}
        return replace(self, **numbers)


def parameter_entries(wording: TableWords) -> dict[str, Entry]:
    """One for each row of the summary, by its name."""
    table = rescaled(wording.fitted, wording.scale)
    rows = _in_order(table, wording.fitted.design).to_dict("index")
    parameters = {parameter.name: parameter for parameter in wording.fitted.design.parameters}
    entries = {name: _placed(parameters[name], wording).with_numbers(rows[name]) for name in rows}
    return entries | {
        n: replace(entries[n], prior_only=True) for n in wording.fitted.results.prior_only
    }


def correlation_entries(fitted: Reported) -> dict[str, Entry]:
    """The numbers of each correlation by its name, without words."""
    rows = pd.DataFrame(fitted.summary).query("kind == 'cor'").to_dict("index")
    return {
        name: Entry(
            "between",
            0,
            "",
            name,
            (name,),
            None,
            True,
            prior_only=name in fitted.results.prior_only,
        ).with_numbers(row)
        for name, row in rows.items()
    }


def _in_order(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The summary has the middle threshold first, and the intercepts of tau after its slopes."""
    slopes = table.index[table["part"].str.startswith("tau_") & (table["term"] != "Intercept")]
    cuts = dict.fromkeys(design.names[place] for own in design.family.rising for place in own)
    later = [*slopes, *cuts]
    return pd.concat([table.drop(later), table.loc[later]])


def _placed(parameter: Parameter, wording: TableWords) -> Entry:
    p, rank = parameter, list(PART_NAMES).index(kind_of(parameter.part).removeprefix("tau_"))
    if is_measurement(p.part) and p.kind != "cor":
        return _of_measurement(p, rank, wording)
    key, term, slope = (p.term, p.part2, p.term2), wording.term(p.term), p.term != "Intercept"
    if p.kind == "other":
        label = wording.words.own_term(p.term)
        section = "Thresholds" if p.link in ("gap", "negative") else "Other parameters"
        rank = len(PART_NAMES) + (section != "Thresholds")
        return Entry(
            "coefficients", rank, section, label, key, p.partner, p.link in ("atanh", "logit")
        )
    if p.group == "residual" and p.part == "rho":
        label = "Partners' residual correlation"
        return Entry("coefficients", rank, PART_NAMES["rho"], label, key, None, True)
    if p.group == "residual" and wording.scale != LOG_VARIANCE:
        label = "Residual scale" if wording.words.family.sigma else "Residual SD"
        return Entry("coefficients", rank, PART_NAMES["sigma"], label, key, p.partner)
    if p.part.startswith("tau_"):
        section = f"{wording.effect(str(p.part2), str(p.term2))}, by {wording.group(p.group)}"
        return Entry("tau", rank, section, term, key, p.partner, slope)
    if p.kind == "coef" or p.group == "residual":
        signed = slope or p.part == "rho"
        return Entry("coefficients", rank, wording.part(p.part), term, key, p.partner, signed)
    if p.kind == "sd":
        section = f"{wording.part(p.part, random=True)}, by {wording.group(p.group)}"
        return Entry("sds", rank, section, term, key, p.partner)
    return _correlation(p, wording)


def loading_entry(item: str, role: str | None, text: str = "") -> Entry:
    return Entry("measurement", 0, "Loadings", item, (item,), role, text=text)


def _of_measurement(p: Parameter, rank: int, wording: TableWords) -> Entry:
    """The items share a section, in which each has a row."""
    item, kind, slope = wording.words.item_of(p.part), kind_of(p.part), p.term != "Intercept"
    if p.kind == "other":
        return loading_entry(item, p.partner)
    key, is_constant = (p.part, p.term), p.kind == "sd" and p.group == "residual"
    label = f"{item}: {wording.term(p.term)}" if item else wording.term(p.term)
    if is_constant and wording.scale != LOG_VARIANCE:
        label = item or wording.outcome
        return Entry("measurement", rank, "SD of measurement error", label, key, p.partner)
    if p.kind == "coef" or is_constant:
        return Entry("measurement", rank, wording.part(kind), label, key, p.partner, slope)
    section = f"{wording.part(kind, random=True)}, by {wording.group(p.group)}"
    return Entry("sds", rank, section, label, key, p.partner)


def _correlation(p: Parameter, wording: TableWords) -> Entry:
    def whose(role: str | None) -> str:
        return wording.role(role) if role and wording.fitted.design.roles else role or ""

    ends = ((p.part, p.term, p.partner), (str(p.part2), str(p.term2), p.partner2))
    label = " with ".join(wording.effect(part, term, whose(role)) for part, term, role in ends)
    return Entry("correlations", 0, f"By {wording.group(p.group)}", label, ends, None, True)


def odds_entries(wording: TableWords) -> Iterator[Entry]:
    fitted = wording.fitted
    # Where the latent scale varies, a coefficient has no one odds ratio.
    if fitted.design.family.link != "logit" or "sigma" in fitted.results.spec.formula.parts:
        return
    for row in odds_ratios(fitted.design, fitted.summary, False)[0].to_dict("records"):
        term, slope = row["term"], row["term"] != "Intercept"
        label = wording.term(term) + (" (odds)" if not slope else "")
        entry = Entry("odds", 0, "", label, (term,), _role(row), slope, null=float(slope))
        yield entry.with_numbers(row)


def apim_entries(wording: TableWords) -> tuple[list[Entry], list[str]]:
    """With the table's notes. There are none unless a term stands beside its partner's."""
    try:
        table = wording.fitted.results.apim(wording.fitted.prob)
    except FormulaError:
        return [], []
    entries = []
    for row in table.to_dict("records"):
        effect, section = row["effect"], wording.term(row["term"])
        entry = Entry("apim", 0, section, _APIM_ROWS[effect], (row["term"], effect), _role(row))
        entries.append(replace(entry, signed=effect != "k").with_numbers(row))
        if effect == "k":
            entries.append(replace(entry, label="Pattern", key=(row["term"],), text=row["pattern"]))
    return entries, table.attrs["notes"]


def _role(row: Mapping[str, Any]) -> str | None:
    return None if pd.isna(row["partner"]) else row["partner"]


@dataclass(frozen=True)
class ColumnGroup:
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


def side_by_side(blocks: Sequence[ColumnGroup], digits: int, stub: str = "Parameter") -> Grid:
    spanners = Row("", [Cell(block.heading, span=len(block.columns)) for block in blocks])
    names = Row(stub, [Cell(name) for block in blocks for name in block.columns.values()])
    by_row = [{(e.section, e.key): e for e in block.entries} for block in blocks]
    rows = {(e.section, e.key): e for block in blocks for e in block.entries}.values()
    order = list(dict.fromkeys(e.section for e in sorted(rows, key=lambda e: e.rank)))
    body = []
    for section, inside in groupby(
        sorted(rows, key=lambda e: order.index(e.section)), lambda e: e.section
    ):
        body += [Row(section)] if section else []
        for row in inside:
            across = [each.get((section, row.key)) for each in by_row]
            decimals = decimals_for(digits, (e.std_error for e in across if e))
            cells = (_cells(e, b, decimals, digits) for e, b in zip(across, blocks, strict=True))
            body.append(Row(row.label, [cell for each in cells for cell in each]))
    return ([spanners] if any(block.heading for block in blocks) else []) + [names], body


def _cells(entry: Entry | None, block: ColumnGroup, decimals: int, digits: int) -> list[Cell]:
    if entry is None:
        return [Cell()] * len(block.columns)
    if entry.text:
        return [Cell(entry.text, span=len(block.columns))]
    cells = {
        "estimate": estimate_cell(entry, decimals),
        "std_error": number_cell(entry.std_error, decimals),
        "lower": interval_cell(entry.lower, entry.upper, decimals, entry.null),
        "df": df_cell(entry.df),
        "p_value": p_cell(entry.p_value),
        "standardised": number_cell(entry.standardised, digits),
    }
    return [cells[name] for name in block.columns]


def estimate_cell(entry: Entry, decimals: int) -> Cell:
    if isnan(entry.estimate):
        return Cell(UNDEFINED)
    cell = number_cell(entry.estimate, decimals, entry.null, entry.is_clear)
    return replace(cell, text=cell.text + PRIOR_ONLY * entry.prior_only)


def matrix(
    grouping: Grouping, entries: Mapping[str, Entry], wording: TableWords, digits: int
) -> Grid:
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
        return estimate_cell(entry, decimals)

    def body() -> Iterator[Row]:
        for section, inside in groupby(shown, lambda i: _section(effects[i], wording)):
            yield Row(section)
            for i in inside:
                label = f"{shown.index(i) + 1}. {wording.term(effects[i].column.label)}"
                yield Row(label, [cell(i, j) for j in shown])

    return [Row("Random effect", [Cell(str(n + 1)) for n in range(len(shown))])], list(body())


def _section(effect: Effect, wording: TableWords) -> str:
    return f"{wording.part(effect.part, random=True)}, {wording.whose(effect)}"
