"""Questions about the parameters, each as a function of their values."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.coding import Column, Piece
from dyadmelsm.formula.syntax import Node, parse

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


def hypotheses(design: Design, text: Statements, added: Sequence[str] = ()) -> list[Contrast]:
    """From statements such as "x[woman] > x[man]": by name, in a list, or parted by semicolons."""
    names, example = [*design.names, *added], f"{design.names[0]} > 0"
    if isinstance(text, str):
        text = text.split(";")
    given = list(text.values() if isinstance(text, Mapping) else text) if np.iterable(text) else []
    if not all(isinstance(s, str) for s in given) or not any(s.strip() for s in given):
        raise FormulaError(
            f'State a hypothesis as text, such as "{example}", or name it, as in '
            f'{{"my question": "{example}"}}.'
        )
    if not isinstance(text, Mapping):
        return [_hypothesis(names, s.strip()) for s in given if s.strip()]
    if wrong := [name for name, s in text.items() if ";" in s or not s.strip()]:
        raise FormulaError(f'"{wrong[0]}" must name one statement. Give each a name of its own.')
    return [replace(_hypothesis(names, s.strip()), name=str(name)) for name, s in text.items()]


def _hypothesis(names: Sequence[str], text: str) -> Contrast:
    # Names hold any sign, so they are found first, the longest first, and the rest is arithmetic.
    places = {"".join(name.split()): place for place, name in enumerate(names)}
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
            f"+ - * / ** and one of = < >. {suggestion(name, names)}"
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


def parameter(place: int) -> Contrast:
    return _linear("", {place: 1})


def partner_differences(design: Design) -> list[Contrast]:
    """The first role's parameter minus the second's, for each that both have."""
    if not design.roles:
        raise FormulaError("Members have no roles to compare here: they share all parameters.")
    first, second = design.roles
    differences = []
    for place, own in enumerate(design.parameters):
        twin = own.name.replace(f"[{first}]", f"[{second}]")
        if own.partner == first and own.partner2 in (None, first) and twin in design.names:
            differences.append(
                _linear(f"{own.name} - {twin}", {place: 1, design.names.index(twin): -1})
            )
    return differences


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
    return usual_numbers(piece.fitted)


def usual_numbers(values: Floats) -> list[float]:
    """The mean and one SD to either side; or both values, of a code such as 0 and 1."""
    if has_two_values(values):
        return np.unique(values).tolist()
    mean, sd = mean_of(values), float(values.std())
    return [mean - sd, mean, mean + sd]


def has_two_values(values: Floats) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def mean_of(values: Floats) -> float:
    """Exactly 0 for a centred variable."""
    mean = float(values.mean())
    return 0.0 if abs(mean) < 1e-12 * values.std() else mean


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
