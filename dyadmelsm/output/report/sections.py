"""What a report holds beside a fit's tables: the sample and the checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.checks.sensitivity import verdict as sensitivity_verdict
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.summary import dropped_rows, sample_size
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.display.canvas import BLUE, GREY
from dyadmelsm.errors import counted, listing, under_outcomes
from dyadmelsm.formula.scope import Scope
from dyadmelsm.io.columns import is_numbers, numbers
from dyadmelsm.output.checks import posterior_check, sensitivity_check
from dyadmelsm.output.report.sentences import named
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.style import axes
from dyadmelsm.output.tables.frames import frame_sheet
from dyadmelsm.output.tables.pictures import Picture
from dyadmelsm.output.tables.record import Cell, Row, Sheet, decimals_for, number_cell
from dyadmelsm.output.tables.wording import TableWords

_STATISTICS = {"mean": "Mean", "std": "SD", "min": "Min.", "max": "Max."}

_PREDICTIVE, _SENSITIVITY = "Posterior predictive check", "Prior sensitivity"
_MOST_ROWS, _MOST_NAMED = 20, 8
_RESIDUALS = (
    "Each answer minus its fitted mean, random effects included, over the residual SD. A funnel on "
    "the left calls for a model of sigma, and a bend on the right for another family."
)


def sample_lines(wording: TableWords) -> Iterator[str]:
    yield from map(wording.phrases.prose, _counts(wording.fitted))
    for name, values in _variables(wording.fitted).items():
        if not is_numbers(values):
            counts = values.value_counts().items()
            levels = (f"{wording.labels.get(str(x), x)} ({n:,})" for x, n in counts if n)
            yield f"Rows by {named(str(name), wording)}: {listing(levels, most=12)}."


def _counts(fitted: Reported) -> Iterator[str]:
    design, data = fitted.design, fitted.results.spec.data
    yield f"{sample_size(design)}."
    if design.dyadic and design.index.has_days:
        rows = np.unique(design.index.person, return_counts=True)[1]
        yield f"Rows for each person: median {np.median(rows):g}, from {rows.min()} to {rows.max()}."
    dropped = {own.design.outcome.name: dropped_rows(own.design) for own in fitted.each}
    lines = under_outcomes(dropped) if fitted.is_fitted_apart else dropped_rows(design)
    yield from lines or ["No rows dropped."]
    if isinstance(data, DyadData):
        if data.duplicates_dropped:
            yield f"{counted(data.duplicates_dropped, 'duplicate row')} dropped."
        yield from data.notes


def _variables(fitted: Reported) -> pd.DataFrame:
    """The columns that the outcome and the terms are made of, on the model's rows."""
    data, formula = fitted.results.spec.data, fitted.results.spec.formula
    frame = data.frame if isinstance(data, DyadData) else data
    outcomes = [node for each in formula.each for node in each.items or [each.outcome]]
    hidden = [each.outcome for each in formula.each if each.items]
    nodes = (piece for node in (*outcomes, *formula.factors) for piece in node.walk())
    nodes = (node for node in nodes if node not in hidden)
    named = {node.value: node for node in nodes if node.is_name and node.value in frame.columns}
    used = frame[list(named)].iloc[fitted.design.rows]
    if isinstance(data, DyadData):
        for name, node in named.items():
            # The model counts days and prompts, where the table may hold dates.
            if (word := Scope.of(data).key_word(node)) in ("day", "beep"):
                used[name] = getattr(fitted.design.index, word)
    return used


def variables_sheet(wording: TableWords, digits: int) -> Sheet:
    design = wording.fitted.design
    blocks = {role: design.rows_of(member) for member, role in enumerate(design.roles)}
    body = []
    for name, values in _variables(wording.fitted).items():
        if is_numbers(values):
            numeric = pd.Series(numbers(values))
            decimals = decimals_for(digits, [numeric.std()])
            each = (
                numeric[rows].agg(list(_STATISTICS)) for rows in blocks.values() or [slice(None)]
            )
            cells = [number_cell(value, decimals) for statistics in each for value in statistics]
            body.append(Row(named(str(name), wording), cells))
    spanners = Row("", [Cell(wording.role(role), span=len(_STATISTICS)) for role in blocks])
    names = Row("Variable", [Cell(name) for name in _STATISTICS.values()] * (len(blocks) or 1))
    note = "Over the rows of the model, before any centring or other transform."
    head = ([spanners] if blocks else []) + [names]
    return Sheet("Variables", "The model's numeric variables", head, body, [note])


@dataclass(frozen=True)
class Checked:
    """`finding` is its sentence in the methods."""

    title: str
    verdict: list[str]
    picture: Picture | None = None
    sheet: Sheet | None = None
    finding: str = ""
    failed: bool = False


def checks_of(wording: TableWords, digits: int) -> list[Checked]:
    results = wording.fitted.results
    if isinstance(results, PosteriorResults):
        makers = {
            _PREDICTIVE: partial(posterior_check, results),
            _SENSITIVITY: partial(sensitivity_check, results),
        }
        return [_checked(title, make, wording, digits) for title, make in makers.items()]
    several = results.design.has_several_outcomes
    return [
        _residuals(own.fitted.results, f"Residuals of {own.outcome}" if several else "Residuals")
        for own in wording.each
        if own.fitted.design.family.is_numeric and results.diagnostics.ok
    ]


def _checked(title: str, make: Callable[[], Check], wording: TableWords, digits: int) -> Checked:
    """Of a long table only the flagged rows are shown."""
    try:
        check = make()
    except ValueError as error:
        finding = f"The {title.lower().removesuffix(' check')} check could not be made."
        return Checked(title, [f"This check could not be made. {error}"], finding=finding)
    table, is_of_priors = check.table, title == _SENSITIVITY
    flagged = table[table["flagged"]]
    finding = _finding(is_of_priors, [_row_name(key, wording) for key in flagged.index], len(table))
    if len(table) > _MOST_ROWS:
        table, title = flagged, f"{title}: what is flagged"
    sheet = None
    if len(table):
        sheet = replace(frame_sheet(table, digits + 1, wording.labels), title=title, notes=())
    verdict = [wording.phrases.prose(x.removeprefix("- ")) for x in check.verdict.splitlines()]
    if is_of_priors:
        verdict = [sensitivity_verdict(check.table.rename(index=wording.phrases.name))]
    picture = Picture(check.labelled(wording.labels).plot(ax=Figure()), check.title)
    return Checked(check.title, verdict, picture, sheet, finding, not check.ok)


def _row_name(key: str | tuple[str, str], wording: TableWords) -> str:
    """A parameter, a statistic, or one of several outcomes with its statistic."""
    if isinstance(key, str):
        return wording.phrases.name(key)
    return f"{wording.phrases.name(key[1])} ({wording.named(key[0])})"


def _finding(is_of_priors: bool, flagged: list[str], total: int) -> str:
    which = "; ".join(flagged[:_MOST_NAMED])
    which += f"; and {len(flagged) - _MOST_NAMED} more" if flagged[_MOST_NAMED:] else ""
    if is_of_priors:
        method = "Power-scaling (Kallioinen et al., 2024) found"
        if flagged:
            return (
                f"{method} {len(flagged)} of {total} parameters sensitive to the priors: {which}."
            )
        return f"{method} no parameter sensitive to the priors."
    method = "In a posterior predictive check the model"
    if flagged:
        return f"{method} failed to reproduce {len(flagged)} of {total} statistics: {which}."
    return f"{method} reproduced all {total} statistics of the data."


def _residuals(results: Results, title: str) -> Checked:
    # Predictions come in the order of the user's table.
    y = results.design.outcome.values[np.argsort(results.design.rows)]
    mean, sd = (
        results.predict(None, kind, None, 0.95, 0)["estimate"].to_numpy() for kind in ("mean", "sd")
    )
    residuals, normal = (y - mean) / sd, ndtri((np.arange(len(y)) + 0.5) / len(y))
    figure = Figure((8, 3.4), layout="constrained")
    left, right = map(axes, figure.subplots(1, 2))
    dots: dict = {"color": BLUE, "markersize": 3, "markeredgewidth": 0}
    left.plot(mean, residuals, "o", alpha=float(np.clip(15 / np.sqrt(len(y)), 0.1, 0.8)), **dots)
    left.axhline(0, color=GREY)
    left.set(xlabel="Fitted mean", ylabel="Standardised residual")
    right.axline((0, 0), slope=residuals.std(), color=GREY)
    right.plot(normal, np.sort(residuals), "o", **dots)
    right.set(xlabel="Normal quantile", ylabel="Standardised residual, sorted")
    return Checked(title, [_RESIDUALS], Picture(figure, title))
