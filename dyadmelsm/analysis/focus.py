"""One predictor set to other values, with every term that is computed from it following."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.calendar_terms import filled
from dyadmelsm.design.design import Design
from dyadmelsm.design.item_scores import with_scores
from dyadmelsm.design.other_rows import on_rows
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, listing, suggestion
from dyadmelsm.formula.coding import RUN_START, Column, Latent
from dyadmelsm.formula.outcome import Use, uses
from dyadmelsm.formula.scope import Levels, Scope, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import arguments, evaluate

# These read other rows, or make categories. Any other function is arithmetic within one row.
_VARIABLES = ("partner", "lag", "within", "between", "dyad_mean", "C")


def factors_of(columns: Sequence[Column]) -> list[Node]:
    factors = dict.fromkeys(piece.factor for column in columns for piece in column.pieces)
    return [factor for factor in factors if factor != RUN_START]


def _operands(node: Node) -> Sequence[Node]:
    return [arguments(node)["x"]] if node.kind == "call" else node.args


def _is_variable(node: Node) -> bool:
    return node.is_name or node.is_call(*_VARIABLES) or node.is_operator("==", "!=")


def _steps(node: Node) -> Iterator[Node]:
    """A factor, and each step of its arithmetic down to the variables."""
    yield node
    if not _is_variable(node):
        for operand in _operands(node):
            yield from _steps(operand)


def variables_of(factors: Sequence[Node]) -> list[Node]:
    return list(dict.fromkeys(s for f in factors for s in _steps(f) if _is_variable(s)))


def _names(node: Node) -> list[Node]:
    return [node] if node.is_name else [name for each in _operands(node) for name in _names(each)]


def readings(node: Node) -> set[tuple[str, Use]]:
    """Whose value of which column a node reads, and of when."""
    return {(name.value, use) for name in _names(node) for use in uses(node, name)}


def _beside(node: Node, focus: Node) -> list[Node]:
    """The variables that a factor reads other than through the focus."""
    if node == focus:
        return []
    if _is_variable(node):
        return [node]
    return [other for operand in _operands(node) for other in _beside(operand, focus)]


def _tied(factors: Sequence[Node], focus: Node) -> list[Node]:
    """Factors that would change with the focus, and cannot be computed from it."""
    own = readings(focus)
    return [f for f in factors if any(own & readings(other) for other in _beside(f, focus))]


def named_predictor(x: str, factors: Sequence[Node], where: str) -> Node:
    """A term as written, a step of its arithmetic, or the one variable that reads a column."""
    variables, text = variables_of(factors), "".join(str(x).split())
    steps = [step for factor in factors for step in _steps(factor) if _names(step)]
    matches = [step for step in steps if "".join(step.text.split()) == text][:1]
    matches = matches or [v for v in variables if x in [name.value for name in _names(v)]]
    if len(matches) > 1:
        raise ValueError(f'"{x}" enters {where} as {listing(matches)}. Name one of these.')
    if not matches:
        advice = suggestion(x, variables) if variables else "It has none: add one to its formula."
        raise NotApplicable(f'"{x}" is not a predictor of {where}. {advice}')
    if matches[0].is_call("bs", "poly"):
        return _operands(matches[0])[0]
    return matches[0]


@dataclass(frozen=True, eq=False)
class _Stated(Scope):
    """A scope in which variables have the values given."""

    stated: Mapping[Node, Value] = field(default_factory=dict)

    def look_up(self, node: Node, as_categories: bool = False) -> Value:
        return self.stated[node.args[0]]


def _as_names(node: Node, known: Mapping[Node, Value]) -> Node:
    if node in known:
        return Node("column", "", (node,), node.text)
    return replace(node, args=tuple(_as_names(arg, known) for arg in node.args))


def evaluate_given(node: Node, known: Mapping[Node, Value], learned: Mapping[Any, object]) -> Value:
    """A node's arithmetic on these values, with the means and knots of the fitted data."""
    renamed: dict[object, object] = {
        _as_names(key, known): value for key, value in learned.items() if isinstance(key, Node)
    }
    frame = pd.DataFrame(index=pd.RangeIndex(len(next(iter(known.values())).data)))
    return evaluate(_Stated(frame, learned=renamed, stated=known), _as_names(node, known))


@dataclass(frozen=True, eq=False)
class Focus:
    """`variable` is what is set, and `axis` the function of it that the user named.

    Terms on a latent mean become plain numbers: lags are 0, the person's own level, and the mean
    itself is at its estimate. No row starts a run.
    """

    design: Design
    axis: Node
    variable: Node
    is_latent: bool
    is_linear: bool  # whether every linear predictor is a straight line in the variable
    _rows: Rows
    _moving: list[Node]
    _known: dict[Node, Value]

    @classmethod
    def of(cls, fit: Results, axis: Node, columns: Sequence[Column]) -> "Focus":
        """`columns` are all those that the result depends on."""
        spec, design, factors = fit.spec, fit.design, factors_of(columns)
        variable, inner = axis, variables_of([axis])
        if _tied(factors, axis) and len(inner) == 1:
            variable = inner[0]
        moving = [factor for factor in factors if variable in _steps(factor)]
        rows = spec.rows()
        latents = {
            f: v for f, v in rows.factors.items() if isinstance(v, Latent) and f in rows.of_outcome
        }
        is_latent = variable in latents and variable in factors
        if tied := _tied(factors, variable) + [f for f in moving if is_latent and f != variable]:
            raise NotApplicable(
                f'{listing(tied)} cannot be held constant while "{axis}" changes. Use '
                "fit.predict() on rows of your own."
            )

        estimated = {factor: _latent_values(fit, latent) for factor, latent in latents.items()}
        held = {
            f: 0 * design.outcome.values if latents[f].is_lag else v for f, v in estimated.items()
        }
        held[RUN_START] = 0 * design.outcome.values
        of_predictors = {
            f: v for f, v in rows.factors.items() if isinstance(v, Latent) and f not in held
        }
        held |= {f: _estimate(fit, v) if v.steady else v.observed for f, v in of_predictors.items()}
        plain = {factor: Value.of_numbers(values) for factor, values in held.items()}
        needed = [variable, *(other for f in moving for other in _beside(f, variable))]
        known = (
            {variable: Value.of_numbers(estimated[variable])}
            if is_latent
            else {node: _without_gaps(observed_value(fit, node), design) for node in needed}
        )
        # A person's effects go with their latent level, not with their observed mean.
        known |= {f: plain[f] for f, v in of_predictors.items() if v.steady and f in known}
        # One of several outcomes numbers its couples and days as all of them do.
        groups = {g.term: Levels(g.level, g.levels) for g in design.groupings if g.term}
        rows = replace(rows, index=design.index, groups=groups, factors={**rows.factors, **plain})
        design = replace(design, joint=None)
        is_linear = _is_linear(design, variable, moving, columns)
        return cls(design, axis, variable, is_latent, is_linear, rows, moving, known)

    @property
    def observed(self) -> Value:
        """The variable in each fitted row; NaN for a latent lag that is unknown."""
        return self._known[self.variable]

    def moves(self, columns: Sequence[Column]) -> bool:
        return any(factor in self._moving for factor in factors_of(columns))

    def _evaluate(self, node: Node, known: dict[Node, Value]) -> Value:
        return evaluate_given(node, known, self.design.learned)

    def at(self, values: Floats) -> Design:
        """The model with the variable at these values, one for each row."""
        stated = replace(self.observed, data=values, counts=np.ones(len(values), bool))
        known = {**self._known, self.variable: stated}
        try:
            moved = {factor: self._evaluate(factor, known) for factor in self._moving}
            rows = self._rows
            rows = replace(
                rows, factors={**rows.factors, **moved}, as_observed={**rows.as_observed, **moved}
            )
            return on_rows(self.design, rows).design
        except DataError as error:
            raise NotApplicable(
                f'{listing(self._moving)} has no value in some rows as "{self.axis}" runs through '
                "its range. Use fit.predict() on rows of your own."
            ) from error

    def on_axis(self, values: Floats) -> Floats:
        known = {self.variable: Value.of_numbers(values.ravel())}
        return self._evaluate(self.axis, known).data.reshape(values.shape)


def _is_linear(
    design: Design, variable: Node, moving: list[Node], columns: Sequence[Column]
) -> bool:
    def is_rescaled(node: Node) -> bool:
        wraps = node.is_call("center", "scale", "I")
        return node == variable or (wraps and is_rescaled(_operands(node)[0]))

    def degree(column: Column) -> int:
        return sum(piece.factor in moving for piece in column.pieces)

    stretching = [s.column for e in design.groupings[0].effects for s in e.spreads if s.by_occasion]
    return (
        all(map(is_rescaled, moving))
        and max(map(degree, columns)) == 1
        and not any(map(degree, stretching))
    )


def _estimate(fit: Results, latent: Latent) -> Floats:
    own = (x for x in fit.estimated_design.latents if x.label == latent.label)
    return next(own, latent).observed


def _latent_values(fit: Results, latent: Latent) -> Floats:
    """The person's estimated level; or an earlier answer's distance from it, where there is one."""
    design, ((unknown, _),) = fit.estimated_design, latent.weights
    level = Coefficients(design, *fit.centre, np).level("mu")
    if not latent.is_lag:
        return level + latent.constant
    if not design.family.is_numeric:
        return _estimate(fit, latent)
    deviations = np.append(design.outcome.values - level, np.nan)
    return deviations[design.index.earlier_row(unknown.lag or 0, unknown.of_partner)]


def _without_gaps(value: Value, design: Design) -> Value:
    """Rows that lack a latent predictor stay in the model, and are shown at the person's mean."""
    if design.joint is None or value.levels is not None:
        return value
    return Value.of_numbers(filled(value.data, design.index))


def observed_value(fit: Results, node: Node) -> Value:
    data, design = fit.spec.data, fit.design
    if isinstance(data, DyadData):
        scope = with_scores(Scope.of(data, design.learned), fit.spec.formula)
        return evaluate(scope, node).take(scope.slots).take(design.rows)
    unit = design.groupings[0]
    groups = Levels(unit.level, unit.levels)
    scope = Scope(data.iloc[design.rows], sole_group=groups, learned=dict(design.learned))
    return evaluate(scope, node)
