"""The functions that a formula may call. Nothing else can be reached from a formula."""

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, selection
from dyadmelsm.errors import DataError, FormulaError, listing, suggestion
from dyadmelsm.formula.linear import LinearForm, Reading
from dyadmelsm.formula.scope import Scope, Value
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.io.columns import categories

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
KEY_WORDS = ("dyad", "partner", "person", "day", "beep")
MAX_COLUMNS = 500
# Among what a scope has learned: for some variables, the persons' levels to use in place of means.
PREDICTED_LEVELS = "predicted levels"
PREDICTED_DAYS = "predicted days"  # the same for each slot's day, around the person's level
_BLOCK = 32768
ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")


def evaluate(scope: Scope, node: Node) -> Value:
    if node.is_name:
        return scope.variable(node)
    if node.kind == "number":
        return Value.of_numbers(np.full(scope.n_slots, float(node.value)))
    if node.is_operator("()"):
        return evaluate(scope, node.args[0])
    if node.is_operator("==", "!=") and any(arg.kind == "string" for arg in node.args):
        return _is_level(scope, node)
    if node.is_operator("+", "-") and len(node.args) == 1:
        return _elementwise(partial(_OPERATORS[node.value], 0.0), scope, node, *node.args)
    if node.is_operator(*_OPERATORS):
        return _elementwise(_OPERATORS[node.value], scope, node, *node.args)
    if node.kind != "call":
        raise FormulaError(f'"{node}" cannot be computed. Use columns, numbers and + - * / **.')
    given = arguments(node)
    return _FUNCTIONS[node.value].evaluate(scope, node, **given)


def arguments(call: Node) -> dict[str, Node]:
    """A call's arguments by name, checked against its function."""
    if call.value not in _FUNCTIONS:
        raise FormulaError(
            f'"{call}" calls "{call.value}", which is not available here. '
            f"{suggestion(call.value, _FUNCTIONS)}"
        )
    signature = _signature(call.value)
    positional = [arg for arg in call.args if arg.kind != "keyword"]
    named = {arg.value: arg.args[0] for arg in call.args if arg.kind == "keyword"}
    try:
        if len(positional) + len(named) < len(call.args):
            raise TypeError("an argument is given twice")
        return dict(signature.bind(*positional, **named).arguments)
    except TypeError as error:
        raise FormulaError(
            f'In "{call}": {error}. {call.value}() takes {listing(signature.parameters, most=9)}.'
        ) from None


@cache
def _signature(function: str) -> inspect.Signature:
    return inspect.signature(partial(_FUNCTIONS[function].evaluate, None, None))


def numeric(scope: Scope, node: Node) -> Value:
    value = evaluate(scope, node).scored()
    if value.levels is not None:
        raise DataError(
            f'"{node}" holds categories ({listing(value.levels, 3)}) where numbers are needed. '
            f'Recode it, or test for one category, as in I({node} == "{value.levels[0]}").'
            if value.levels
            else f'"{node}" is missing in every row. Check the column.'
        )
    if value.data.ndim > 1:
        raise FormulaError(f'"{node}" has several columns. Make it the outermost function.')
    return value


def group_means(value: Value, groups: Integers) -> Floats:
    """Each group's mean, or NaN. A group's constant value comes back exactly."""
    # What does not count goes to a group of its own, after the others.
    counted, spare = value.counts & (groups >= 0), groups.max() + 1
    if not counted.all():
        groups = np.where(counted, groups, spare)
    anchor = np.full(spare + 1, np.nan)
    anchor[groups] = value.data
    offsets = anchor.take(groups)
    offsets -= value.data
    totals = np.bincount(groups, offsets, len(anchor))
    return (anchor - totals / np.maximum(np.bincount(groups, minlength=len(anchor)), 1))[:-1]


def steady_values(value: Value, groups: Integers) -> Floats | None:
    """Each group's one value, or NaN; or None if the value changes within a group."""
    known = np.full(groups.max() + 1, np.nan)
    # In blocks, since most values that change do so in the first.
    for start in range(0, len(groups), _BLOCK):
        block = slice(start, start + _BLOCK)
        counted = selection(value.counts[block] & (groups[block] >= 0))
        data, own = value.data[block][counted], groups[block][counted]
        before = known.take(own)
        known[own] = data
        if ((data < before) | (data > before) | (data != known.take(own))).any():
            return None
    return known


def is_steady(value: Value, groups: Integers) -> bool:
    return steady_values(value, groups) is not None


def lag_steps(call: Node) -> int:
    given = arguments(call).get("steps")
    steps = 1 if given is None else _literal(given)
    if not isinstance(steps, int) or not 1 <= steps <= 10_000:
        raise FormulaError(f'"{call}" needs a whole number of occasions, as in lag(x, 2).')
    return steps


def _literal(node: Node) -> Any:
    if node.kind == "number":
        return int(node.value) if node.value.isdigit() else float(node.value)
    if node.is_operator("-") and len(node.args) == 1 and node.args[0].kind == "number":
        return -_literal(node.args[0])
    if node.kind == "string":
        return node.value
    if node.kind == "list":
        return [_literal(arg) for arg in node.args]
    if node.kind == "name" and node.value in ("True", "False"):
        return node.value == "True"
    raise FormulaError(f'"{node}" must be written out: a number, a "text" or a [list] of them.')


def _elementwise(function: Callable[..., Any], scope: Scope, call: Node, *args: Node) -> Value:
    values = [numeric(scope, arg) for arg in args]
    missing = np.any([value.missing for value in values], axis=0)
    with np.errstate(all="ignore"):
        data = function(*(value.data for value in values)).astype(float, copy=False)
    unknown = missing | ~np.isfinite(data)
    for slot in (slot for slot in np.flatnonzero(unknown & ~missing) if scope.rows[slot] >= 0):
        inputs = [f"{arg} is {v.data[slot]:g}" for arg, v in zip(args, values, strict=True)]
        raise DataError(
            f'"{call}" has no finite value in row {scope.frame.index[scope.rows[slot]]}, where '
            f"{listing(inputs)}. Correct the value, or choose another transform."
        )
    data[unknown] = np.nan
    return Value(data, np.all([value.counts for value in values], axis=0) & ~unknown)


def _of_each(name: str) -> Callable[..., Value]:
    return lambda scope, call, x: _elementwise(getattr(np, name), scope, call, x)


def _is_level(scope: Scope, node: Node) -> Value:
    variable, level = sorted(node.args, key=lambda arg: arg.kind == "string")
    value = _categories(scope, node, variable)
    position = _position(node, value, level.value)
    matches = _OPERATORS[node.value](value.data, position)
    return Value(np.where(value.missing, np.nan, matches), value.counts)


def _position(call: Node, value: Value, level: object) -> int:
    levels = value.levels or ()
    if str(level) not in levels:
        raise DataError(f'In "{call}", no row has "{level}". {suggestion(level, levels)}')
    return levels.index(str(level))


def _identity(scope: Scope, call: Node, x: Node) -> Value:
    return evaluate(scope, x).scored()


def _partner(scope: Scope, call: Node, x: Node) -> Value:
    value, grid = evaluate(scope, x), scope.pairs(call)
    person = grid.person
    if scope.learn(call, lambda: value.data.ndim == 1 and is_steady(value, person)):
        # What never changes is known on the partner's missed days too.
        steady = Value.of_numbers(group_means(value, person)[person])
        value = replace(value, data=steady.data, counts=steady.counts)
    elif grid.due is not None:
        return value.take(np.where(grid.due, grid.latest_row(0, True, ~value.missing), -1))
    return replace(value, data=_swapped(value.data), counts=_swapped(value.counts))


def _swapped(by_slot: np.ndarray) -> np.ndarray:
    swapped = np.empty_like(by_slot)
    swapped[::2], swapped[1::2] = by_slot[1::2], by_slot[::2]
    return swapped


def _lag(scope: Scope, call: Node, x: Node, steps: Node | None = None) -> Value:
    grid = scope.grid(call)
    if not grid.has_days:
        raise FormulaError(
            f'"{call}" needs to know the order of the occasions. Pass day= or time= to DyadData.'
        )
    now = evaluate(scope, x)
    if grid.due is not None:
        return now.take(np.where(grid.due, grid.latest_row(lag_steps(call), False, grid.due), -1))
    earlier = now.take(grid.earlier_row(lag_steps(call)))
    return replace(earlier, counts=earlier.counts & now.counts)


def _person_means(scope: Scope, call: Node, x: Node) -> tuple[Value, Floats, Floats]:
    value, person = numeric(scope, x), scope.persons(call)
    means = scope.by_person(_levels(scope, x, group_means(value, person)))
    fitted = scope.learn(call, lambda: means)
    if fitted is not means:
        # New data may hold the same ids as text.
        means = means.rename(index=str)
        means = fitted.rename(index=str).reindex(means.index).fillna(means)
    known = fitted.to_numpy().ravel()
    return value, np.append(means, np.nan).take(person), known[~np.isnan(known)]


def _levels(scope: Scope, x: Node, observed: Floats) -> Floats:
    """Predicted levels, if all the variables of x have them."""
    levels = scope.learned.get(PREDICTED_LEVELS)
    if not levels:
        return observed
    form = linear_form(x, scope.learned).level()
    if not form.weights or any(reading.variable not in levels for reading in form.weights):
        return observed
    total = np.where(np.isnan(observed), np.nan, form.constant)
    for reading, weight in form.weights.items():
        own = levels[reading.variable]
        total += weight * (_swapped(own) if reading.of_partner else own)
    return np.where(np.isnan(total), observed, total)


def _within(scope: Scope, call: Node, x: Node, by: Node | None = None) -> Value:
    if by is not None:
        return _by_day(scope, call, x, by, _around_day)
    value, own_mean, _ = _person_means(scope, call, x)
    return replace(value, data=np.subtract(value.data, own_mean, out=own_mean))


def _between(scope: Scope, call: Node, x: Node, by: Node | None = None) -> Value:
    if by is not None:
        return _by_day(scope, call, x, by, _days_level)
    _, own_mean, means = _person_means(scope, call, x)
    return Value.of_numbers(own_mean - _present(call, means).mean())


def is_by_day(node: Node) -> bool:
    return node.is_call("within", "between") and len(node.args) > 1


def around_person(scope: Scope, variable: Node) -> Value:
    return _within(scope, parse(f"between({variable})"), variable)


def _days_level(scope: Scope, variable: Node) -> Value:
    """As a deviation from the person's."""
    if variable in (predicted := scope.learned.get(PREDICTED_DAYS, {})):
        return Value.of_numbers(predicted[variable])
    grid = scope.grid(variable)
    days = grid.days_of(grid.person)
    return Value.of_numbers(group_means(around_person(scope, variable), days)[days])


def _around_day(scope: Scope, variable: Node) -> Value:
    value = around_person(scope, variable)
    return replace(value, data=value.data - _days_level(scope, variable).data)


def _by_day(
    scope: Scope, call: Node, x: Node, by: Node, part: Callable[[Scope, Node], Value]
) -> Value:
    """That part of each variable in x, so that partner() and lag() may stand inside or outside."""
    grid = scope.grid(call)
    if scope.key_word(by) != "day":
        raise FormulaError(f'In "{call}", the second argument can only be day. Write day, or none.')
    if not grid.has_beeps:
        raise FormulaError(
            f'"{call}" needs several prompts a day. Pass beep= or time= to DyadData, or write '
            f"{call.value}({x})."
        )
    numeric(scope, x)
    total = np.zeros(scope.n_slots)
    for reading, weight in linear_form(x, scope.learned).weights.items():
        if not reading.level:
            lag = reading.lag * (part is _around_day)
            value = part(scope, reading.variable)
            data = value.take(grid.earlier_row(lag)).data if lag else value.data
            total += weight * (_swapped(data) if reading.of_partner else data)
    return Value.of_numbers(total)


def _form_by_day(call: Node, x: LinearForm) -> LinearForm:
    """Each variable's part is a variable of its own."""
    each = (
        LinearForm({replace(reading, variable=parse(f"{call.value}({reading.variable}, day)")): w})
        for reading, w in x.weights.items()
        if not reading.level
    )
    return sum(each, LinearForm({}))


def _dyad_mean(scope: Scope, call: Node, x: Node) -> Value:
    own, other = numeric(scope, x), _partner(scope, call, x).scored()
    return Value((own.data + other.data) / 2, own.counts & other.counts)


def _present(call: Node, values: Floats) -> Floats:
    if not len(values):
        raise DataError(
            f'"{call}" is missing in every row, so no rows are left. Check its columns.'
        )
    return values


def _at_own_level(scope: Scope, call: Node, value: Value) -> Floats:
    """One value for each couple, person or row, whichever the variable belongs to."""
    if scope.index is not None:
        for groups in (scope.index.grid.dyad, scope.index.grid.person):
            if (each := steady_values(value, groups)) is not None:
                return _present(call, each[~np.isnan(each)])
    return _present(call, value.data[value.counts])


def _center(scope: Scope, call: Node, x: Node) -> Value:
    value = numeric(scope, x)
    return replace(
        value, data=value.data - scope.learn(call, lambda: _at_own_level(scope, call, value).mean())
    )


def _scale(scope: Scope, call: Node, x: Node) -> Value:
    value = numeric(scope, x)
    units = scope.learn(call, lambda: _at_own_level(scope, call, value))
    if np.ptp(units) == 0:
        raise DataError(f'"{x}" is constant, so "{call}" has no SD to divide by. Remove the term.')
    return replace(value, data=(value.data - units.mean()) / units.std(ddof=1))


def _categories(
    scope: Scope, call: Node, x: Node, contrast: Node | None = None, levels: Node | None = None
) -> Value:
    value = scope.variable(x, as_categories=True) if x.is_name else evaluate(scope, x)
    if value.levels is None:
        found = Value.of_categories(categories(pd.Series(numeric(scope, x).data)))
        value = replace(found, counts=value.counts)
    if levels is not None:
        value = _reordered(call, value, _literal(levels))
    if contrast is None:
        return value
    if contrast.value not in ("Treatment", "Sum") or len(contrast.args) > 1:
        raise FormulaError(f'In "{call}", the contrast is Treatment, Treatment("level") or Sum.')
    given = [arg.args[0] if arg.kind == "keyword" else arg for arg in contrast.args]
    level = str(_literal(given[0])) if given else None
    if level is not None:
        _position(call, value, level)
    return replace(value, contrast=(contrast.value, level))


def _reordered(call: Node, value: Value, order: object) -> Value:
    listed = [str(level) for level in order] if isinstance(order, list) else []
    if sorted(listed) != sorted(value.levels or ()):
        raise DataError(f'"{call}" must list each level once: {listing(value.levels or (), 12)}.')
    moved = np.array([listed.index(level) for level in value.levels or ()] + [np.nan])
    return replace(value, data=moved[value.codes], levels=tuple(listed), scores=None)


def _basis(transform: str, scope: Scope, call: Node, x: Node, **options: Node | None) -> Value:
    from formulae import transforms

    value = numeric(scope, x)
    settings = {name: _literal(node) for name, node in options.items() if node is not None}
    _check_size(call, settings)
    # formulae's bases learn their knots from the first values that they see.
    basis = scope.learn(call, getattr(transforms, transform))
    try:
        basis(_present(call, value.data[value.counts]), **settings)
    except (ValueError, TypeError) as error:
        raise FormulaError(f'In "{call}": {error}.') from error
    data = basis(np.nan_to_num(value.data), **settings)
    data[value.missing] = np.nan
    return replace(value, data=data)


def _check_size(call: Node, settings: Mapping[str, Any]) -> None:
    """A basis is rows by columns, so one that is too wide is refused before it is made."""
    knots = settings.get("knots")
    sizes = [settings.get("df"), settings.get("degree"), isinstance(knots, list) and len(knots)]
    size = max(size for size in sizes if isinstance(size, int | float))
    if size > MAX_COLUMNS:
        raise FormulaError(
            f'"{call}" would have over {MAX_COLUMNS} columns, the most that a formula may have. '
            "Lower the degree or df: 3 to 5 follow most curves."
        )


def _spline(
    scope: Scope,
    call: Node,
    x: Node,
    df: Node | None = None,
    knots: Node | None = None,
    degree: Node | None = None,
    intercept: Node | None = None,
    lower_bound: Node | None = None,
    upper_bound: Node | None = None,
) -> Value:
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
    options = {"df": df, "knots": knots, "degree": degree, "intercept": intercept, **bounds}
    return _basis("BSpline", scope, call, x, **options)


def _polynomial(
    scope: Scope, call: Node, x: Node, degree: Node | None = None, raw: Node | None = None
) -> Value:
    return _basis("Polynomial", scope, call, x, degree=degree, raw=raw)


@dataclass(frozen=True)
class _Transform:
    """`linear` gives the result's form from the argument's, the call, and what the call learned.

    It is None for a transform that is not linear.
    """

    evaluate: Callable[..., Value]
    linear: Callable[[LinearForm, Node, Any], LinearForm] | None


_FUNCTIONS = {
    "partner": _Transform(_partner, lambda x, *_: x.of_partner()),
    "lag": _Transform(_lag, lambda x, call, _: x.lagged(lag_steps(call))),
    "within": _Transform(_within, lambda x, *_: x - x.level()),
    "between": _Transform(_between, lambda x, _, means: x.level().shifted(-np.nanmean(means))),
    "center": _Transform(_center, lambda x, _, mean: x.shifted(-mean)),
    "scale": _Transform(
        _scale, lambda x, _, each: x.shifted(-each.mean()) * (1 / each.std(ddof=1))
    ),
    "dyad_mean": _Transform(_dyad_mean, lambda x, *_: (x + x.of_partner()) * 0.5),
    "I": _Transform(_identity, lambda x, *_: x),
    "offset": _Transform(lambda scope, call, x: numeric(scope, x), lambda x, *_: x),
    "C": _Transform(_categories, None),
    "bs": _Transform(_spline, None),
    "poly": _Transform(_polynomial, None),
    **{name: _Transform(_of_each(name), None) for name in ELEMENTWISE},
}


def linear_form(node: Node, learned: Mapping[object, Any]) -> LinearForm:
    """Of a factor that has been evaluated. What is not linear counts as a variable of its own."""
    if node.kind == "number":
        return LinearForm({}, float(node.value))
    if is_by_day(node):
        return _form_by_day(node, linear_form(arguments(node)["x"], learned))
    if node.kind == "call" and (rule := _FUNCTIONS[node.value].linear):
        return rule(linear_form(arguments(node)["x"], learned), node, learned.get(node))
    if node.is_operator("()", "+", "-", "*", "/"):
        *others, last = (linear_form(arg, learned) for arg in node.args)
        first = others[0] if others else LinearForm({})
        if node.value in ("()", "+", "-"):
            return first - last if node.value == "-" else first + last
        if not last.weights:
            return first * (last.constant if node.value == "*" else 1 / last.constant)
        if not first.weights and node.value == "*":
            return last * first.constant
    return LinearForm({_as_variable(node): 1.0})


def _as_variable(node: Node) -> Reading:
    """log(partner(x)) is the partner's log(x), and log(lag(x)) is yesterday's."""
    if node.is_name:
        # Backticks change nothing, unless the name is also a word for a key.
        plain = node.value.isidentifier() and node.value not in KEY_WORDS
        return Reading(parse(node.value) if plain else node)
    if node.is_call("partner", "lag", *ELEMENTWISE):
        inner = _as_variable(arguments(node)["x"])
        if node.is_call("partner"):
            return replace(inner, of_partner=not inner.of_partner)
        if node.is_call("lag"):
            return replace(inner, lag=inner.lag + lag_steps(node))
        return replace(inner, variable=parse(f"{node.value}({inner.variable})"))
    return Reading(node)
