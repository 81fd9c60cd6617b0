"""Questions about the parameters, each as a function of their values."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.aliasing import is_estimable
from dyadmelsm.design.design import Design, Predictor
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.formula.coding import RUN_START, Column, Piece
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.probability.parameters import coefficient_name

type Function = Callable[[Floats], Floats]
type Statements = str | Sequence[str] | Mapping[str, str]

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
_CALLS = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh, "abs": np.abs}


@dataclass(frozen=True)
class Contrast:
    """`function` takes (n, parameters) to (n,). The claim is that it stands in `relation` to 0."""

    name: str
    function: Function
    relation: str = "="


def hypotheses(design: Design, text: Statements) -> list[Contrast]:
    """From statements such as "x[woman] > x[man]": by name, in a list, or parted by semicolons."""
    example = f"{design.names[0]} > 0"
    if isinstance(text, str):
        text = text.split(";")
    given = list(text.values() if isinstance(text, Mapping) else text) if np.iterable(text) else []
    if not all(isinstance(s, str) for s in given) or not any(s.strip() for s in given):
        raise FormulaError(
            f'State a hypothesis as text, such as "{example}", or name it, as in '
            f'{{"my question": "{example}"}}.'
        )
    if not isinstance(text, Mapping):
        return [_hypothesis(design, s.strip()) for s in given if s.strip()]
    if wrong := [name for name, s in text.items() if ";" in s or not s.strip()]:
        raise FormulaError(f'"{wrong[0]}" must name one statement. Give each a name of its own.')
    return [replace(_hypothesis(design, s.strip()), name=str(name)) for name, s in text.items()]


def _hypothesis(design: Design, text: str) -> Contrast:
    # Names hold any sign, so they are found first, the longest first, and the rest is arithmetic.
    places = {"".join(name.split()): place for place, name in enumerate(design.names)}
    spaced = (r"\s*".join(map(re.escape, name)) for name in sorted(places, key=len, reverse=True))
    pattern = rf"(?<![\w.~:])(?:{'|'.join(spaced)})(?![\w.\[:~(])"
    marked = re.sub(pattern, lambda m: f"`{places[''.join(m[0].split())]}`", text.replace("`", ""))
    marked = re.sub(r"(?<![<>=!])=(?!=)", "==", marked)
    try:
        tree = parse(marked)
        relation = tree.value[0] if tree.is_operator("==", "<", "<=", ">", ">=") else None
        sides = [_function(side) for side in (tree.args if relation else [tree])]
        if "`" not in marked:
            raise FormulaError("no parameter")
    except FormulaError:
        unknown = re.sub(r"`\d+`|[<>=]+|\s[-+*/]\s|(?<!\w)[\d.]+", "\0", marked).split("\0")
        name = max((piece.strip() for piece in unknown), key=len) or text
        raise FormulaError(
            f'In "{text}", "{name}" is not a parameter. Use the names of summary(), numbers, '
            f"+ - * / ** and one of = < >. {suggestion(name, design.names)}"
        ) from None
    if relation is None:
        return Contrast(text, sides[0])
    return Contrast(text, lambda values: sides[0](values) - sides[1](values), relation)


def _function(node: Node) -> Function:
    if node.kind == "column":
        return lambda values: values[:, int(node.value)]
    if node.kind == "number":
        return lambda values: np.full(len(values), float(node.value))
    args = [_function(arg) for arg in node.args]
    if node.is_operator("()"):
        return args[0]
    if node.is_operator("+", "-") and len(args) == 1:
        return lambda values: _ARITHMETIC[node.value](0, args[0](values))
    if node.is_operator(*_ARITHMETIC):
        return lambda values: _ARITHMETIC[node.value](args[0](values), args[1](values))
    if node.is_call(*_CALLS) and len(args) == 1:
        return lambda values: _CALLS[node.value](args[0](values))
    raise FormulaError(str(node))


def _linear(name: str, weights: Mapping[int, float]) -> Contrast:
    return Contrast(
        name, lambda values: values[:, list(weights)] @ np.array(list(weights.values()))
    )


def partner_differences(design: Design) -> list[Contrast]:
    """The first role's parameter minus the second's, for each that both have."""
    if not design.roles:
        raise FormulaError("Members have no roles to compare here: they share all parameters.")
    first, second = design.roles
    differences = []
    for place, parameter in enumerate(design.parameters):
        twin = parameter.name.replace(f"[{first}]", f"[{second}]")
        if (
            parameter.partner == first
            and parameter.partner2 in (None, first)
            and twin in design.names
        ):
            differences.append(
                _linear(f"{parameter.name} - {twin}", {place: 1, design.names.index(twin): -1})
            )
    return differences


def slopes(
    spec: Specification,
    design: Design,
    x: str,
    at: Mapping[str, Any] | None = None,
    outcome: str | None = None,
    imputed: Sequence[Design] = (),
) -> list[Contrast]:
    """The slope of a term at values of the terms that it interacts with, in each part that has it.

    `imputed` is as in `with_true_spread`.
    """
    predictors = _predictors_of(design, outcome)
    pieces = [p for predictor in predictors.values() for c in predictor.columns for p in c.pieces]
    factors = list(dict.fromkeys(piece.factor for piece in pieces if piece.factor != RUN_START))
    focus = named_factor(x, factors, by_column=True)
    for other in factors:
        curved = other.is_call("bs", "poly") or (
            other != focus and other.is_call("I", "log", "exp", "sqrt")
        )
        if curved and (other == focus or focus in other.walk()):
            raise FormulaError(
                f'"{other}" makes a curve of the effect of "{x}", so it has no one slope. Use '
                "predict()."
            )
    asked = {
        named_factor(name, factors, by_column=False): np.atleast_1d(v)
        for name, v in (at or {}).items()
    }

    contrasts, moderating = [], set()
    for part, predictor in predictors.items():
        own = [j for j, column in enumerate(predictor.columns) if focus in column.term.factors]
        left_out = [a.column for a in predictor.aliases if focus in a.column.term.factors]
        with_focus = [*(predictor.columns[j] for j in own), *left_out]
        moderators = {p.factor: p for c in with_focus for p in c.pieces if p.factor != focus}
        moderators = {f: with_true_spread(piece, imputed) for f, piece in moderators.items()}
        moderating |= set(moderators)
        grid = [asked[f] if f in asked else usual_values(piece) for f, piece in moderators.items()]
        labels = dict.fromkeys(
            p.label for j in own for p in predictor.columns[j].pieces if p.factor == focus
        )
        roles = design.roles if design.roles and kind_of(part) != "rho" else (None,)
        for label, (member, role), point in product(labels, enumerate(roles), product(*grid)):
            setting = dict(zip(moderators, point, strict=True))
            by_column = {column: column_at(column, label, setting) for column in with_focus}
            if not is_estimable(predictor, by_column, member):
                continue
            weights = {int(predictor.coef[j, member]): by_column[predictor.columns[j]] for j in own}
            shown = [
                f"{f} = {v}" if isinstance(v, str) else f"{f} = {v:.4g}" for f, v in setting.items()
            ]
            name = (
                coefficient_name(part, label, role) + (" at " if shown else "") + ", ".join(shown)
            )
            contrasts.append(_linear(name, weights))
    if idle := set(asked) - moderating:
        raise FormulaError(
            f'"{focus}" has no interaction with {listing(idle)}. Remove it from at=.'
        )
    if not contrasts and any(predictor.aliases for predictor in predictors.values()):
        raise FormulaError(
            f'The slope of "{focus}" has no estimate here, since the cells that it compares are '
            "empty. Use predict() on cells that have rows."
        )
    return contrasts


def _predictors_of(design: Design, outcome: str | None) -> Mapping[str, Predictor]:
    if outcome is None:
        return design.predictors
    names = [each.name for each in design.outcomes]
    if outcome not in names:
        raise FormulaError(f'There is no outcome "{outcome}". {suggestion(outcome, names)}')
    return {part: x for part, x in design.predictors.items() if names[x.outcome] == outcome}


def named_factor(name: str, factors: list[Node], by_column: bool) -> Node:
    """By its text. A moderator's values are in its term's units, so its column's name will not do."""
    matches = [f for f in factors if "".join(f.text.split()) == "".join(name.split())]
    holders = [
        f for f in factors if any(piece.is_name and piece.value == name for piece in f.walk())
    ]
    matches = matches or (holders if by_column else [])
    if len(matches) != 1:
        raise FormulaError(
            f'"{name}" is not a term of the model, as written. {suggestion(name, holders or factors)}'
        )
    return matches[0]


def with_true_spread(piece: Piece, imputed: Sequence[Design]) -> Piece:
    """If it reads a true state, whose stand-in holds error too.

    `imputed` has each outcome's design, with a draw of its latent factors.
    """
    measured = {own.outcome.name for own in imputed if own.outcome.items}
    for latent in (x for own in imputed for x in own.latents if x.label == piece.label):
        if latent.weights[0][0].variable in measured:
            return replace(piece, fitted=piece.mean + latent.observed - latent.observed.mean())
    return piece


def usual_values(piece: Piece) -> list[Any]:
    if isinstance(piece.coding, Mapping):
        return list(piece.coding)
    if piece.coding is not None:
        raise FormulaError(
            f'A slope cannot be taken at one value of "{piece.factor}". Use predict().'
        )
    mean = 0.0 if abs(piece.mean) < 1e-12 * piece.sd else piece.mean
    return list(dict.fromkeys([mean - piece.sd, mean, mean + piece.sd]))


def column_at(column: Column, label: str, setting: Mapping[Node, Any]) -> float:
    weight = 1.0
    for piece in column.pieces:
        value = setting.get(piece.factor)
        if value is None:
            weight *= piece.label == label
        elif not isinstance(piece.coding, Mapping):
            weight *= float(value)
        elif str(value) in piece.coding:
            weight *= piece.coding[str(value)]
        else:
            raise FormulaError(
                f'{piece.factor} has no level "{value}". {suggestion(value, piece.coding)}'
            )
    return weight
