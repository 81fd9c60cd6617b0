"""What a report holds beside a fit's tables: the sample, the checks, and embedded figures."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.summary import dropped_rows, sample_size
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.display.canvas import BLUE, GREY
from dyadmelsm.errors import counted, listing, under_outcomes
from dyadmelsm.formula.scope import Scope
from dyadmelsm.io.columns import is_numbers, numbers
from dyadmelsm.output.checks import posterior_check, sensitivity_check
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.style import axes
from dyadmelsm.output.tables.build import sheet_of_frame
from dyadmelsm.output.tables.record import Cell, Row, Sheet, decimals_for, number_cell
from dyadmelsm.output.tables.wording import TableWords

_STATISTICS = {"mean": "Mean", "std": "SD", "min": "Min.", "max": "Max."}

_DPI, _SCREEN_DPI = 150, 96
_HEADINGS = {
    "observed": "Observed",
    "replicated": "Expected",
    "lower": "2.5%",
    "upper": "97.5%",
    "prior": "Prior",
    "likelihood": "Likelihood",
    "flagged": "Flagged",
    "diagnosis": "Diagnosis",
}
_MOST_ROWS = 20
_RESIDUALS = (
    "Each answer minus its fitted mean, random effects included, over the residual SD. A funnel on "
    "the left calls for a model of sigma, and a bend on the right for another family."
)


def sample_lines(fitted: Reported) -> Iterator[str]:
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
    for name, values in _variables(fitted).items():
        if not is_numbers(values):
            counts = (f"{level} ({n:,})" for level, n in values.value_counts().items() if n)
            yield f"Rows by {name}: {listing(counts, most=12)}."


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
            body.append(Row(wording.term(str(name)), cells))
    spanners = Row("", [Cell(wording.role(role), span=len(_STATISTICS)) for role in blocks])
    names = Row("Variable", [Cell(name) for name in _STATISTICS.values()] * (len(blocks) or 1))
    note = "Over the rows of the model, before any centring or other transform."
    head = ([spanners] if blocks else []) + [names]
    return Sheet("Variables", "The model's numeric variables", head, body, [note])


if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Image:
    caption: str
    source: str
    width: int
    height: int

    @classmethod
    def of(cls, caption: str, figure: "Figure") -> "Image":
        from matplotlib import rc_context

        buffer = io.BytesIO()
        # The user's own settings could crop it to another size than the page expects.
        with rc_context({"savefig.bbox": "standard"}):
            figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": None})
        source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
        width, height = (round(_SCREEN_DPI * inches) for inches in figure.get_size_inches())
        return cls(caption, source, width, height)


@dataclass(frozen=True)
class Checked:
    title: str
    verdict: list[str]
    image: Image | None = None
    sheet: Sheet | None = None


def checks_of(results: Results, digits: int) -> list[Checked]:
    if isinstance(results, PosteriorResults):
        return [
            _checked("Posterior predictive check", partial(posterior_check, results), digits),
            _checked("Prior sensitivity", partial(sensitivity_check, results), digits),
        ]
    numeric = [own for own in results.each if own.design.family.is_numeric]
    several = results.design.has_several_outcomes
    return [
        _residuals(own, f"Residuals of {own.design.outcome.name}" if several else "Residuals")
        for own in numeric
        if results.diagnostics.ok
    ]


def _checked(title: str, make: Callable[[], Check], digits: int) -> Checked:
    """Of a long table only the flagged rows are shown."""
    try:
        check = make()
    except ValueError as error:
        return Checked(title, [f"This check could not be made. {error}"])
    table = check.table
    if len(table) > _MOST_ROWS:
        table, title = table[table["flagged"]], f"{title}: what is flagged"
    stub = "Parameter" if table.index.name == "name" else "Statistic"
    sheet = sheet_of_frame(table, title, stub, _HEADINGS, digits + 1) if len(table) else None
    verdict = [line.removeprefix("- ") for line in check.verdict.splitlines()]
    return Checked(check.title, verdict, Image.of(check.title, check.plot(ax=Figure())), sheet)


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
    return Checked(title, [_RESIDUALS], Image.of(title, figure))
