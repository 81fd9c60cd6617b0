"""The rows that a model was fitted to, in words and as a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dyadmelsm.analysis.summary import dropped_rows, sample_size
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.errors import counted, listing
from dyadmelsm.formula.scope import Scope
from dyadmelsm.io.columns import is_numbers, numbers
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.record import Cell, Row, Sheet
from dyadmelsm.output.tables.rounding import decimals_for, number_cell
from dyadmelsm.output.tables.wording import Wording

_STATISTICS = {"mean": "Mean", "std": "SD", "min": "Min.", "max": "Max."}


def sample_lines(fitted: Reported) -> Iterator[str]:
    design, data = fitted.design, fitted.results.spec.data
    yield f"{sample_size(design)}."
    if design.dyadic and design.index.has_days:
        rows = np.unique(design.index.person, return_counts=True)[1]
        yield f"Rows for each person: median {np.median(rows):g}, from {rows.min()} to {rows.max()}."
    yield from dropped_rows(design) or ["No rows dropped."]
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
    nodes = (piece for node in (formula.outcome, *formula.factors) for piece in node.walk())
    named = {node.value: node for node in nodes if node.is_name and node.value in frame.columns}
    found = frame[list(named)].iloc[fitted.design.rows]
    if isinstance(data, DyadData):
        for name, node in named.items():
            # The model counts days and prompts, where the table may hold dates.
            if (word := Scope.of(data).key_word(node)) in ("day", "beep"):
                found[name] = getattr(fitted.design.index, word)
    return found


def variables_sheet(wording: Wording, digits: int) -> Sheet:
    design = wording.fitted.design
    blocks = {role: design.rows_of(member) for member, role in enumerate(design.roles)}
    body = []
    for name, values in _variables(wording.fitted).items():
        if is_numbers(values):
            found = pd.Series(numbers(values))
            decimals = decimals_for(digits, [found.std()])
            each = (found[rows].agg(list(_STATISTICS)) for rows in blocks.values() or [slice(None)])
            cells = [number_cell(value, decimals) for statistics in each for value in statistics]
            body.append(Row(wording.term(str(name)), cells))
    spanners = Row("", [Cell(wording.role(role), span=len(_STATISTICS)) for role in blocks])
    names = Row("Variable", [Cell(name) for name in _STATISTICS.values()] * (len(blocks) or 1))
    note = "Over the rows of the model, before any centring or other transform."
    head = [spanners] * bool(blocks) + [names]
    return Sheet("Variables", "The model's numeric variables", head, body, [note])
