"""Each estimate with its place: the table, the section, the row, and whose it is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import pandas as pd

from dyadmelsm.analysis.binary import odds_ratios
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError
from dyadmelsm.output.plots.wording import PART_NAMES
from dyadmelsm.output.tables.scales import LOG_VARIANCE, rescaled
from dyadmelsm.output.tables.wording import Wording
from dyadmelsm.probability.parameters import Parameter

_NUMBERS = ("estimate", "std_error", "lower", "upper", "df", "p_value", "standardised", "null")
_APIM_ROWS = {
    "actor": "Actor effect",
    "partner": "Partner effect",
    "a + p": "Actor + partner",
    "a - p": "Actor − partner",
    "k": "k (partner / actor)",
}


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


def parameter_entries(wording: Wording) -> dict[str, Entry]:
    """One for each row of the summary, by its name."""
    table = rescaled(wording.fitted, wording.scale)
    rows = _in_order(table, wording.fitted.design).to_dict("index")
    parameters = {parameter.name: parameter for parameter in wording.fitted.design.parameters}
    entries = {name: _placed(parameters[name], wording).with_numbers(rows[name]) for name in rows}
    return entries | {
        n: replace(entries[n], prior_only=True) for n in wording.fitted.results.prior_only
    }


def _in_order(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The summary has the middle threshold first, and the intercepts of tau after its slopes."""
    slopes = table.index[table["part"].str.startswith("tau_") & (table["term"] != "Intercept")]
    cuts = dict.fromkeys(design.names[place] for own in design.family.rising for place in own)
    later = [*slopes, *cuts]
    return pd.concat([table.drop(later), table.loc[later]])


def _placed(parameter: Parameter, wording: Wording) -> Entry:
    p, rank = parameter, list(PART_NAMES).index(parameter.part.removeprefix("tau_"))
    key, term, slope = (p.term, p.part2, p.term2), wording.term(p.term), p.term != "Intercept"
    if p.kind == "other":
        label = wording.words.own_term(p.term)
        section = "Thresholds" if p.link in ("gap", "negative") else "Other parameters"
        rank = len(PART_NAMES) + (section != "Thresholds")
        return Entry("coefficients", rank, section, label, key, p.partner, p.link == "atanh")
    if p.group == "residual" and p.part == "rho":
        label = "Partners' residual correlation"
        return Entry("coefficients", rank, PART_NAMES["rho"], label, key, None, True)
    if p.group == "residual" and wording.scale != LOG_VARIANCE:
        label = "Residual scale" if wording.words.family.sigma else "Residual SD"
        return Entry("coefficients", rank, PART_NAMES["sigma"], label, key, p.partner)
    if p.part.startswith("tau_"):
        section = f"{wording.effect(str(p.part2), str(p.term2))}, by {p.group}"
        return Entry("tau", rank, section, term, key, p.partner, slope)
    if p.kind == "coef" or p.group == "residual":
        signed = slope or p.part == "rho"
        return Entry("coefficients", rank, wording.part(p.part), term, key, p.partner, signed)
    if p.kind == "sd":
        section = f"{wording.part(p.part, random=True)}, by {p.group}"
        return Entry("sds", rank, section, term, key, p.partner)
    return _correlation(p, wording)


def _correlation(p: Parameter, wording: Wording) -> Entry:
    def whose(role: str | None) -> str:
        return wording.role(role) if role and wording.fitted.design.roles else role or ""

    ends = ((p.part, p.term, p.partner), (str(p.part2), str(p.term2), p.partner2))
    label = " with ".join(wording.effect(part, term, whose(role)) for part, term, role in ends)
    return Entry("correlations", 0, f"By {p.group}", label, ends, None, True)


def odds_entries(wording: Wording) -> Iterator[Entry]:
    fitted = wording.fitted
    # Where the latent scale varies, a coefficient has no one odds ratio.
    if fitted.design.family.link != "logit" or "sigma" in fitted.results.spec.formula.parts:
        return
    for row in odds_ratios(fitted.design, fitted.summary, False)[0].to_dict("records"):
        term, slope = row["term"], row["term"] != "Intercept"
        label = wording.term(term) + " (odds)" * (not slope)
        entry = Entry("odds", 0, "", label, (term,), _role(row), slope, null=float(slope))
        yield entry.with_numbers(row)


def apim_entries(wording: Wording) -> tuple[list[Entry], list[str]]:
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
