"""A group whose answers never vary has an SD of 0, which a formula for the log SD cannot reach."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from dyadmelsm.design.design import Design
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, counted
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node

# Fewer equal answers than these may be chance, and do no harm unless they have their own mean.
_FEWEST_ROWS = 10


def check_groups_vary(design: Design, rows: Rows) -> None:
    if not design.family.is_numeric:
        return
    for term in dict.fromkeys(column.term for column in design.predictors["sigma"].columns):
        groups = {factor: _groups(rows.factors[factor]) for factor in term.factors}
        cells = {factor: found for factor, found in groups.items() if found is not None}
        if not cells or len(cells) < len(groups) or RUN_START in cells:
            continue
        if flat := next(_flat_cells(design, term, cells), None):
            raise DataError(
                f'"{design.outcome.name}" never varies {flat}. The SD there is 0, so sigma has no '
                f'estimate. Check these answers, or remove "{term}" from the formula of sigma.'
            )


def _groups(value: object) -> pd.Categorical | None:
    """Categories, or numbers that take two values."""
    if not isinstance(value, Value) or value.data.ndim > 1:
        return None
    if value.levels is not None:
        return pd.Categorical.from_codes(value.codes, list(value.levels))
    low, high = value.data.min(), value.data.max()
    is_high = value.data == high
    if low == high or not (is_high | (value.data == low)).all():
        return None
    return pd.Categorical.from_codes(is_high.astype(np.int8), [low, high])


def _flat_cells(design: Design, term: Term, cells: Mapping[Node, pd.Categorical]) -> Iterator[str]:
    index, y = design.index, pd.Series(design.outcome.values)
    keys = {str(factor): groups for factor, groups in cells.items()}
    if design.roles and not term.shared:
        keys["the role"] = pd.Categorical.from_codes(index.member, list(design.roles))
    by = list(keys.values())
    table = y.groupby(by, observed=True).agg(["min", "max", "size"])
    own_mean = any(term == column.term for column in design.predictors["mu"].columns)
    flat = (table["min"] == table["max"]) & (table["size"] >= (2 if own_mean else _FEWEST_ROWS))
    for cell, size in table["size"][flat].items():
        yield f"in the {counted(size, 'row')} {_where(keys, cell)}"

    # Where persons have their own levels, it is enough that nobody's answers change.
    unit = design.groupings[0]
    if any(e.part == "mu" and (e.member is not None or not design.dyadic) for e in unit.effects):
        own = y.groupby([*by, index.person], observed=True).agg(["min", "max", "size"])
        each = pd.DataFrame({"range": own["max"] - own["min"], "repeats": own["size"] - 1})
        totals = each.groupby(level=list(range(len(by))), observed=True).sum()
        for cell in totals.index[(totals["range"] == 0) & (totals["repeats"] >= _FEWEST_ROWS)]:
            yield f"within a person {_where(keys, cell)}"


def _where(keys: Mapping[str, object], cell: object) -> str:
    levels = cell if isinstance(cell, tuple) else (cell,)
    texts = [f'"{level}"' if isinstance(level, str) else f"{level:g}" for level in levels]
    return "where " + " and ".join(f"{k} is {text}" for k, text in zip(keys, texts, strict=True))
