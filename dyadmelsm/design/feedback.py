"""How earlier answers feed into later rows, so that a simulated series can feed on its own past."""

from collections.abc import Mapping
from dataclasses import dataclass

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import coder
from dyadmelsm.design.rows import Rows
from dyadmelsm.design.specification import Specification
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.outcome import Use, latent_use, outcome_column, uses
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import linear_form
from dyadmelsm.io.columns import is_numbers


@dataclass(frozen=True, eq=False)
class Feed:
    """A change of 1 in the answer of row `source` changes each of a part's columns by its slope."""

    part: str
    source: Integers  # for each row, or -1 where that answer is not in the model
    slopes: Mapping[Column, Floats]


def lag_factors(
    spec: Specification, design: Design
) -> tuple[dict[Node, tuple[Use, float]], list[Node]]:
    """The factors that move in step with one earlier answer, and by how much; then any others."""
    formula, data = spec.formula, spec.data
    if design.has_several_outcomes or design.qualified:
        return {}, []  # all that they read of each other is latent
    found = {
        factor: set(uses(factor, formula.outcome))
        for factor in formula.factors
        if not latent_use(factor, formula.outcome)
    }
    lagging = {f: used for f, used in found.items() if any(u.lag and not u.mean for u in used)}
    name = outcome_column(formula.outcome)
    if not lagging or not isinstance(data, DyadData) or name is None:
        return {}, list(lagging)

    if not is_numbers(data.frame[name]) or (
        design.family.is_binary and design.family.labels not in ((), ("0", "1"))
    ):
        return {}, list(lagging)
    linear = {}
    for factor in lagging:
        if how := _one_earlier_answer(factor, formula.outcome, design):
            linear[factor] = how
    products = [
        c.term.identity & set(lagging) for part in design.predictors for c in design.columns(part)
    ]
    multiplied = {factor for factors in products if len(factors) > 1 for factor in factors}
    in_tau = {
        f for part, side in formula.parts.items() if part.startswith("tau_") for f in side.factors
    }
    linear = {factor: how for factor, how in linear.items() if factor not in multiplied | in_tau}
    return linear, [factor for factor in lagging if factor not in linear]


def _one_earlier_answer(factor: Node, outcome: Node, design: Design) -> tuple[Use, float] | None:
    """Persons' means are held as they were learned, so only single answers count."""
    own = linear_form(outcome, design.learned).weights
    answers = {
        reading: weight
        for reading, weight in linear_form(factor, design.learned).weights.items()
        if not reading.level and any(uses(reading.variable, outcome))
    }
    if len(answers) != 1 or len(own) != 1:
        return None
    ((reading, weight),), ((itself, unit),) = answers.items(), own.items()
    if reading.variable != itself.variable:
        return None
    return Use(reading.of_partner, reading.lag), weight / unit


def feeds(design: Design, rows: Rows, linear: Mapping[Node, tuple[Use, float]]) -> list[Feed]:
    """`rows` are the design's own."""
    found = []
    for factor, (use, slope) in linear.items():
        value = rows.factors[factor]
        assert isinstance(value, Value)
        weight = slope * ~value.missing
        source = design.index.earlier_row(use.lag, use.of_partner)
        for part in design.predictors:
            columns = [column for column in design.columns(part) if factor in column.term.factors]
            rest = {column: coder(rows, part).again(column, without=factor) for column in columns}
            if columns:
                found.append(Feed(part, source, {c: x.observed * weight for c, x in rest.items()}))
    return found


def own_feeds(spec: Specification, design: Design) -> tuple[list[Feed], list[Node]]:
    """The fitted rows' feeds, and the lags that can only be held at their observed values."""
    linear, held = lag_factors(spec, design)
    if not linear:
        return [], held
    rows = spec.rows()
    return feeds(design, rows, linear), held
