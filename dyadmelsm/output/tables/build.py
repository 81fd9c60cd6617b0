"""The tables of one fit, of several side by side, and of any of the package's DataFrames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np
import pandas as pd

from dyadmelsm.analysis.likelihood.diagnostics import bic_count
from dyadmelsm.errors import listing, suggestion
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables import grids, notes
from dyadmelsm.output.tables.grids import (
    ColumnGroup,
    Entry,
    Grid,
    apim_entries,
    columns_for,
    odds_entries,
    parameter_entries,
    side_by_side,
)
from dyadmelsm.output.tables.notes import for_readers
from dyadmelsm.output.tables.record import (
    MOST_DECIMALS,
    Cell,
    Row,
    Sheet,
    df_cell,
    number_cell,
    p_cell,
)
from dyadmelsm.output.tables.wording import LOG_SD, TableWords, check_labels, check_scale

KINDS = {
    "coefficients": ("coefficients", "odds"),
    "random": ("sds", "correlations"),
    "tau": ("tau",),
    "apim": ("apim",),
}
_NAMES = {
    "coefficients": ("Coefficients", "Coefficients"),
    "odds": ("Odds ratios", "Odds ratios"),
    "sds": ("Random effects", "Standard deviations of the random effects"),
    "correlations": ("Correlations", "Correlations of the random effects"),
    "tau": ("Spread of effects", "Predictors of the random effects' spread"),
    "apim": ("APIM", "Actor and partner effects"),
}
_ABSENT = {
    "coefficients": "the model has none",
    "random": "no random effects were estimated",
    "tau": "the model has no tau_mu or tau_sigma formula",
    "apim": "no term of the mean stands beside its partner(...) version",
}
_MOST_LISTED = 2

_COMPARISON = {
    "method": "Method",
    "parameters": "Parameters",
    "deviance": "Deviance",
    "aic": "AIC",
    "bic": "BIC",
    "against": "Against",
    "statistic": "χ²",
    "df": "df",
    "p_value": "p",
    "distribution": "Reference",
    "elpd": "elpd",
    "se": "SE",
    "p": "Effective parameters",
    "elpd_diff": "Δelpd",
    "dse": "SE of Δ",
    "high_k": "High k",
}
_IN_NOTES = {"elpd_diff": "Δelpd", " dse ": " SE of Δ ", "high_k": "High k", "deviance": "Deviance"}


@dataclass(frozen=True)
class Options:
    which: str | Sequence[str] | None = None
    scale: str = LOG_SD
    digits: int = 2
    labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_scale(self.scale)
        if not (isinstance(self.digits, int) and 0 <= self.digits <= MOST_DECIMALS):
            raise ValueError(
                f"digits is a whole number from 0 to {MOST_DECIMALS}, not {self.digits!r}."
            )

    def kinds(self, known: Iterable[str] = KINDS) -> list[str]:
        if self.which is None:
            return list(known)
        asked = [self.which] if isinstance(self.which, str) else list(dict.fromkeys(self.which))
        if wrong := [kind for kind in asked or [""] if kind not in known]:
            kind = wrong[0]
            raise ValueError(f'There is no table "{kind}". {suggestion(kind, known)}')
        return asked

    def checked(self, kind: str, sheets: Iterable[Sheet]) -> list[Sheet]:
        """A table that was asked for by name must exist."""
        made = list(sheets)
        if self.which is not None and not made:
            raise ValueError(f'There is no "{kind}" table: {_ABSENT[kind]}. Leave it out.')
        return made


@dataclass(frozen=True, eq=False)
class _Content:
    wording: TableWords

    @cached_property
    def parameters(self) -> dict[str, Entry]:
        return parameter_entries(self.wording)

    @cached_property
    def _apim(self) -> tuple[list[Entry], list[str]]:
        return apim_entries(self.wording)

    def entries(self, table: str) -> list[Entry]:
        if table == "apim":
            return self._apim[0]
        if table == "odds":
            return list(odds_entries(self.wording))
        return [entry for entry in self.parameters.values() if entry.table == table]

    def notes(self, table: str) -> list[str]:
        return notes.notes_of(table, self.wording, self._apim[1] if table == "apim" else ())


def _contents(fits: Iterable[Reported], options: Options) -> list[_Content]:
    wordings = [TableWords(fitted, options.scale, options.labels) for fitted in fits]
    check_labels(options.labels, wordings)
    return list(map(_Content, wordings))


def sheets_of(fitted: Reported, options: Options) -> list[Sheet]:
    (content,) = _contents([fitted], options)
    every_sheet = []
    for kind in options.kinds():
        sheets = (s for table in KINDS[kind] for s in _of_one(content, table, options.digits))
        every_sheet += options.checked(kind, sheets)
    return every_sheet


def _of_one(content: _Content, table: str, digits: int) -> Iterator[Sheet]:
    wording, entries = content.wording, content.entries(table)
    fitted, design = wording.fitted, wording.fitted.design
    if not entries:
        return

    def sheet(grid: Grid, own: list[str], group: str = "") -> Sheet:
        name, title = _NAMES[table]
        title += f" by {group}" if group else ""
        title += f" in the {'conditional ' if design.conditional else ''}model of {wording.outcome}"
        method, *others = content.notes(table)
        said = [method, *own, *others, *_legend(grid, entries)]
        return Sheet(
            name,
            title,
            *grid,
            said,
            notes.NOT_CONVERGED if not fitted.results.diagnostics.ok else "",
        )

    correlated = [g for g in design.groupings if (g.cor >= 0).any()]
    if table == "correlations" and any(len(g.effects) > _MOST_LISTED for g in correlated):
        for grouping in correlated:
            grid = grids.matrix(grouping, content.parameters, wording, digits)
            yield sheet(grid, [notes.MATRIX], grouping.name * (len(correlated) > 1))
        return
    head, body = side_by_side(_by_role(entries, wording), digits)
    shared = any(entry.role for entry in entries) and not all(entry.role for entry in entries)
    said = [notes.SHARED] if shared else []
    if table == "coefficients" and (statistics := _fit_statistics(fitted)):
        span = len(head[-1].cells)
        body += [
            Row("Fit"),
            *(Row(k, [number_cell(v, 1, span=span)]) for k, v in statistics.items()),
        ]
    yield sheet((head, body), said)


def _by_role(entries: list[Entry], wording: TableWords) -> list[ColumnGroup]:
    columns = columns_for(wording.fitted, entries)
    if not any(entry.role for entry in entries):
        return [ColumnGroup("", entries, columns)]
    marked = [e if e.role else replace(e, label=f"{e.label} (shared)") for e in entries]
    return [
        ColumnGroup(wording.role(role), [e for e in marked if e.role in (role, None)], columns)
        for role in wording.fitted.design.roles
    ]


def _fit_statistics(fitted: Reported) -> dict[str, float]:
    if not (criteria := fitted.results.criteria):
        return {}
    count, noun = bic_count(fitted.design)
    likelihood = (
        "restricted log likelihood" if fitted.results.method == "REML" else "log likelihood"
    )
    return {
        f"−2 {likelihood}": criteria["deviance"],
        "AIC": criteria["aic"],
        "AICC": criteria["aicc"],
        f"BIC (counting {count:,} {noun})": criteria["bic"],
    }


def _legend(grid: Grid, entries: Sequence[Entry]) -> Iterator[str]:
    cells = [cell for row in grid[1] for cell in row.cells]
    texts = {cell.text for cell in cells}
    if any(cell.bold for cell in cells):
        nulls = {entry.null for entry in entries if entry.signed}
        null = "0" if nulls == {0} else "1" if nulls == {1} else "0, or 1 for a ratio"
        yield f"Bold marks effects and correlations whose interval excludes {null}."
    if grids.FIXED_AT_ZERO in texts:
        yield "A dash marks a correlation that the model fixes at 0."
    if any(text.endswith(grids.PRIOR_ONLY) for text in texts):
        yield f"{grids.PRIOR_ONLY} The posterior is about the prior: do not interpret it."
    if "∞" in texts:
        yield "Infinite df mark z tests."
    if grids.UNDEFINED in texts:
        yield f"{grids.UNDEFINED}: the estimate is not defined."


def sheets_of_several(fits: Mapping[str, Reported], options: Options, kind: str) -> list[Sheet]:
    contents = dict(zip(fits, _contents(fits.values(), options), strict=True))
    sheets = (_of_several(contents, table, options.digits) for table in KINDS[kind])
    return options.checked(kind, filter(None, sheets))


def _of_several(contents: Mapping[str, _Content], table: str, digits: int) -> Sheet | None:
    blocks, said = [], {}
    for name, content in contents.items():
        wording = content.wording
        if entries := [_under_role(entry, wording) for entry in content.entries(table)]:
            blocks.append(
                ColumnGroup(name, entries, columns_for(wording.fitted, entries, brief=True))
            )
            said[name] = [f"The outcome is {wording.outcome}.", *content.notes(table)]
            said[name] = [note for note in said[name] if not note.startswith("Std. ")]
    if not blocks:
        return None
    grid = side_by_side(blocks, digits)
    legend = _legend(grid, [entry for block in blocks for entry in block.entries])
    failed = [name for name in said if not contents[name].wording.fitted.results.diagnostics.ok]
    warning = (
        f"NOT CONVERGED. Do not report the numbers of {listing(failed, 99)}." if failed else ""
    )
    name, title = _NAMES[table]
    return Sheet(name, f"{title}, by model", *grid, [*_merged(said), *legend], warning)


def _under_role(entry: Entry, wording: TableWords) -> Entry:
    role = wording.role(entry.role) if entry.role else ""
    section = ", ".join(filter(None, [entry.section, role]))
    return replace(entry, section=section, key=(*entry.key, entry.role))


def _merged(said: Mapping[str, list[str]]) -> Iterator[str]:
    """Each note once, after the names of its models unless it holds for all."""
    every = dict.fromkeys(note for each in said.values() for note in each)
    owners = {note: [name for name in said if note in said[name]] for note in every}
    for note, names in sorted(owners.items(), key=lambda item: len(item[1]) < len(said)):
        yield note if len(names) == len(said) else f"{listing(names, 99)}: {note}"


def sheet_of_frame(
    frame: pd.DataFrame, title: str, stub: str, headings: Mapping[str, str], digits: int
) -> Sheet:
    """The columns that have `headings`, in the frame's order."""
    columns = [name for name in frame.columns if name in headings]
    body = [
        Row(str(label), [_cell(name, row[name], digits) for name in columns])
        for label, row in zip(frame.index, frame.to_dict("records"), strict=True)
    ]
    head = [Row(stub, [Cell(headings[name]) for name in columns])]
    return Sheet(title, title, head, body, warning=frame.attrs.get("warning", ""))


def _cell(column: str, value: object, digits: int) -> Cell:
    if isinstance(value, bool | np.bool_):
        return Cell("yes" if value else "", bold=bool(value))
    if not isinstance(value, Real):
        return Cell("" if pd.isna(value) else str(value))
    if column in ("p_value", "df"):
        return (p_cell if column == "p_value" else df_cell)(float(value))
    return number_cell(float(value), 0 if isinstance(value, Integral) else digits)


def comparison_sheet(frame: pd.DataFrame) -> Sheet:
    sheet = sheet_of_frame(frame, "Comparison of the models", "Model", _COMPARISON, 1)
    notes = for_readers(frame.attrs["notes"])
    for name, heading in _IN_NOTES.items():
        notes = [note.replace(name, heading) for note in notes]
    return Sheet("Comparison", sheet.title, sheet.head, sheet.body, notes, sheet.warning)
