"""The tables of one fit, and of several side by side."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dyadmelsm.analysis.likelihood.diagnostics import bic_count
from dyadmelsm.errors import listing, suggestion
from dyadmelsm.output.plots.wording import check_labels
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables import between, grids, measurement, notes
from dyadmelsm.output.tables.added import added_entries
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
from dyadmelsm.output.tables.record import (
    MOST_DECIMALS,
    Row,
    Sheet,
    number_cell,
)
from dyadmelsm.output.tables.wording import LOG_SD, TableWords, check_scale

KINDS = {
    "coefficients": ("coefficients", "odds"),
    "random": ("sds", "correlations"),
    "tau": ("tau",),
    "apim": ("apim",),
    "measurement": ("measurement",),
    "added": (),
}
_BETWEEN_OUTCOMES = {"coefficients": "residuals", "random": "effects", "added": "added"}
_NAMES = {
    "coefficients": ("Coefficients", "Coefficients"),
    "odds": ("Odds ratios", "Odds ratios"),
    "sds": ("Random effects", "Standard deviations of the random effects"),
    "correlations": ("Correlations", "Correlations of the random effects"),
    "tau": ("Spread of effects", "Predictors of the random effects' spread"),
    "apim": ("APIM", "Actor and partner effects"),
    "measurement": ("Measurement", "Measurement of the true state"),
    "added": ("Added in PyMC", "Variables that were added in PyMC"),
    "residuals": ("Residuals of outcomes", "Correlations between the outcomes' residuals"),
    "effects": ("Effects of outcomes", "Correlations between the outcomes' random effects"),
}
_ABSENT = {
    "coefficients": "the model has none",
    "random": "no random effects were estimated",
    "tau": "the model has no tau_mu or tau_sigma formula",
    "apim": "no term of the mean stands beside its partner(...) version",
    "measurement": "the model has no items and no error formula",
    "added": "no variable was added in PyMC",
}
_MOST_LISTED = 2


@dataclass(frozen=True)
class Options:
    which: str | Sequence[str] | None = None
    scale: str = LOG_SD
    digits: int = 2
    labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_scale(self.scale)
        check_labels(self.labels)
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
        own = [entry for entry in self.parameters.values() if entry.table == table]
        if table == "measurement" and own:
            first = measurement.first_loading(self.wording)
            return [*first, *own, *measurement.implied_entries(self.wording)]
        return own

    def notes(self, table: str) -> list[str]:
        return notes.notes_of(table, self.wording, self._apim[1] if table == "apim" else ())


@dataclass(frozen=True, eq=False)
class _Shared:
    """What belongs to no one outcome: the correlations between them, and added variables."""

    wording: TableWords

    @cached_property
    def numbers(self) -> dict[str, Entry]:
        return grids.correlation_entries(self.wording.fitted)

    def blocks(self, table: str) -> list[between.Between]:
        design = self.wording.fitted.design
        if not design.has_several_outcomes:
            return []
        if table == "residuals":
            return [between.of_residuals(self.wording)]
        return [between.of_effects(grouping, self.wording) for grouping in design.groupings]

    def entries(self, table: str) -> list[Entry]:
        if table == "added":
            return added_entries(self.wording)
        listed = (each for block in self.blocks(table) for each in block.entries(self.numbers))
        return [replace(entry, section=a, label=f"with {b}", key=(b,)) for a, b, entry in listed]

    def notes(self, table: str) -> list[str]:
        if table == "added":
            return notes.notes_of(table, self.wording)
        return notes.notes_between(table, self.wording)


def _wordings(fits: Iterable[Reported], options: Options) -> list[TableWords]:
    return [TableWords(fitted, options.scale, options.labels) for fitted in fits]


def sheets_of(fitted: Reported, options: Options) -> list[Sheet]:
    """Outcome by outcome, and then what lies between them."""
    (wording,), digits = _wordings([fitted], options), options.digits
    contents = list(map(_Content, wording.each))
    groups: list[list[Sheet]] = [[] for _ in range(len(contents) + 1)]
    for kind in options.kinds():
        made = [
            [sheet for table in KINDS[kind] for sheet in _of_one(own, table, digits, wording)]
            for own in contents
        ]
        table = _BETWEEN_OUTCOMES.get(kind)
        made.append(list(_between_outcomes(_Shared(wording), table, digits)) if table else [])
        options.checked(kind, (sheet for sheets in made for sheet in sheets))
        for group, sheets in zip(groups, made, strict=True):
            group += sheets
    return [sheet for group in groups for sheet in group]


def _between_outcomes(shared: _Shared, table: str, digits: int) -> Iterator[Sheet]:
    wording, (name, title) = shared.wording, _NAMES[table]
    if table == "added":
        if entries := shared.entries(table):
            grid = side_by_side(_by_role(entries, wording), digits)
            said = [*shared.notes(table), *_legend(grid, entries)]
            yield Sheet(name, title, *grid, said, _warning(wording.fitted))
        return
    made = [each for block in shared.blocks(table) for each in block.grids(shared.numbers, digits)]
    for outcomes, grid in made:
        which = f": {listing(map(wording.named, outcomes), 8)} with the later outcomes"
        method, *others = shared.notes(table)
        legend = _legend(grid, list(shared.numbers.values()))
        said = [method, notes.INTERVALS_BELOW, *others, *legend]
        yield Sheet(name, title + which * (len(made) > 1), *grid, said, _warning(wording.fitted))


def _warning(fitted: Reported) -> str:
    return "" if fitted.results.diagnostics.ok else notes.NOT_CONVERGED


def _of_one(content: _Content, table: str, digits: int, whole: TableWords) -> Iterator[Sheet]:
    is_one_of_several = whole.fitted.design.has_several_outcomes
    wording, entries = content.wording, content.entries(table)
    design = wording.fitted.design
    if not entries:
        return

    def sheet(grid: Grid, own: list[str], group: str = "") -> Sheet:
        name, title = _NAMES[table]
        title += f" by {wording.group(group)}" if group else ""
        title += f" in the {'conditional ' if design.conditional else ''}model of {wording.outcome}"
        if is_one_of_several:
            name = f"{name}, {wording.outcome}"
            how = "one at a time" if whole.fitted.is_fitted_apart else "as one model"
            own = [*own, f"The outcomes {whole.outcome} were fitted {how}."]
        method, *others = content.notes(table)
        said = [method, *own, *others, *_legend(grid, entries)]
        return Sheet(name, title, *grid, said, _warning(whole.fitted))

    correlated = [g for g in design.groupings if (g.cor >= 0).any()]
    if table == "correlations" and any(len(g.effects) > _MOST_LISTED for g in correlated):
        for grouping in correlated:
            grid = grids.matrix(grouping, content.parameters, wording, digits)
            yield sheet(grid, [notes.MATRIX], grouping.name * (len(correlated) > 1))
        return
    head, body = side_by_side(_by_role(entries, wording), digits)
    shared = any(entry.role for entry in entries) and not all(entry.role for entry in entries)
    said = [notes.SHARED] if shared else []
    has_fit = table == "coefficients" and wording is whole.each[0]
    if has_fit and (statistics := _fit_statistics(whole.fitted)):
        span = len(head[-1].cells)
        body += [
            Row("Fit of all outcomes" if is_one_of_several else "Fit"),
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
        yield f"{grids.PRIOR_ONLY} The posterior is nearly the prior: do not interpret it."
    if "∞" in texts:
        yield "Infinite df mark z tests."
    if grids.UNDEFINED in texts:
        yield f"{grids.UNDEFINED}: the estimate is not defined."


def sheets_of_several(fits: Mapping[str, Reported], options: Options, kind: str) -> list[Sheet]:
    """If any fit has several outcomes, each outcome has tables of its own."""
    wordings = dict(zip(fits, _wordings(fits.values(), options), strict=True))
    several = any(fitted.design.has_several_outcomes for fitted in fits.values())
    by_outcome: dict[str, dict[str, _Content]] = {}
    for name, wording in wordings.items():
        for own in wording.each:
            by_outcome.setdefault(own.outcome if several else "", {})[name] = _Content(own)
    sheets = [
        _of_several(contents, table, options.digits, outcome)
        for outcome, contents in by_outcome.items()
        for table in KINDS[kind]
    ]
    if table := _BETWEEN_OUTCOMES.get(kind, ""):
        shared = {name: _Shared(wording) for name, wording in wordings.items()}
        sheets.append(_of_several(shared, table, options.digits))
    return options.checked(kind, filter(None, sheets))


def _of_several(
    contents: Mapping[str, _Content | _Shared], table: str, digits: int, outcome: str = ""
) -> Sheet | None:
    blocks, said = [], {}
    for name, content in contents.items():
        wording = content.wording
        if entries := [_under_role(entry, wording) for entry in content.entries(table)]:
            blocks.append(
                ColumnGroup(name, entries, columns_for(wording.fitted, entries, brief=True))
            )
            noun = "outcomes are" if wording.fitted.design.has_several_outcomes else "outcome is"
            said[name] = [f"The {noun} {wording.outcome}.", *content.notes(table)]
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
    if outcome:
        name, title = f"{name}, {outcome}", f"{title} in the model of {outcome}"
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
