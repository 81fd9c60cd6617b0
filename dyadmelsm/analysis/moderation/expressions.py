"""Factors as arithmetic on variables, so that `x`, `center(x)` and `I(x**2)` move together.

A variable is what no arithmetic within one row gives: a column, `partner(x)`, `within(x)`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations
from math import inf
from typing import Any

from dyadmelsm.analysis.focus import evaluate_given
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.partners import of_partner
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import ELEMENTWISE, arguments

BASES = ("bs", "poly")
_RESCALING = ("I", "offset", "center", "scale")
_OF_OTHER_ROWS = ("partner", "lag", "within", "between", "dyad_mean")


def _operation(node: Node) -> Node:
    """The arithmetic itself, whoever's values it is done on, and of when."""
    return _operation(arguments(node)["x"]) if node.is_call("partner", "lag") else node


def _is_constant(node: Node) -> bool:
    return not any(piece.is_name for piece in node.walk())


def operands(node: Node) -> list[Node]:
    """None for a variable. `partner(log(x))` has the operand `partner(x)`."""
    if node.is_call("partner", "lag"):
        inner = arguments(node)["x"]
        if own := operands(inner):
            return [x if _is_constant(x) else _moved(node, x) for x in own]
        # partner(within(x)) is another way to write within(partner(x)).
        return [usual] if node.is_call("partner") and (usual := _moved(node, inner)) != node else []
    if node.is_call(*_RESCALING, *BASES, *ELEMENTWISE):
        return [arguments(node)["x"]]
    return list(node.args) if node.kind == "operator" else []


def _moved(call: Node, operand: Node) -> Node:
    if call.is_call("lag"):
        steps = arguments(call).get("steps")
        return parse(f"lag({operand}, {steps})" if steps else f"lag({operand})")
    if operand.is_call("partner"):
        return arguments(operand)["x"]
    return parse(f"partner({operand})") if operands(operand) else of_partner(operand)


def steps(node: Node, whole: Collection[Node] = ()) -> Iterator[Node]:
    """A node and each step of its arithmetic, down to the variables or to those taken `whole`."""
    if not _is_constant(node):
        yield node
        for operand in () if node in whole else operands(node):
            yield from steps(operand, whole)


def variables(node: Node, whole: Collection[Node] = ()) -> list[Node]:
    return list(dict.fromkeys(s for s in steps(node, whole) if s in whole or not operands(s)))


def unscaled(node: Node) -> Node:
    """Without the centring and scaling around it."""
    is_rescaled = is_alias(node) or _operation(node).is_call(*_RESCALING)
    return unscaled(operands(node)[0]) if is_rescaled else node


def is_alias(node: Node) -> bool:
    """Whether it is only another way to write a variable."""
    return bool(operands(node)) and not operands(_operation(node))


def independent(nodes: Iterable[Node], whole: Collection[Node] = ()) -> list[Node]:
    """The outermost steps that share no variable, and from which all the nodes follow."""
    found = list(dict.fromkeys(operands(x)[0] if is_basis(x) else x for x in nodes))
    while True:
        read = {node: set(variables(node, whole)) for node in found}
        pair = next(((a, b) for a, b in combinations(found, 2) if read[a] & read[b]), None)
        if pair is None:
            return found
        outer = max(pair, key=lambda node: len(list(steps(node, whole))))
        opened = (x for node in found for x in (operands(node) if node == outer else [node]))
        found = list(dict.fromkeys(x for x in opened if not _is_constant(x)))


def is_basis(node: Node) -> bool:
    return _operation(node).is_call(*BASES)


def degree(node: Node, among: Collection[Node]) -> float:
    """As a polynomial in these steps; infinite if it is none."""
    if node in among:
        return 1
    each, operation = [degree(x, among) for x in operands(node)], _operation(node)
    if not any(each):
        return 0
    if unscaled(node) != node or operation.is_operator("()", "+", "-"):
        return max(each)
    if operation.is_operator("*") or (operation.is_operator("/") and not each[1]):
        return sum(each)
    power = operation.args[1] if operation.is_operator("**") else None
    if operation.is_call("poly"):
        power = arguments(operation).get("degree", parse("1"))
    return each[0] * int(power.value) if power and power.value.isdigit() else inf


def is_linear_in_columns(node: Node) -> bool:
    """Whether it is a weighted sum of answers, whoever's they are and of when."""
    if node.is_call(*_OF_OTHER_ROWS, *_RESCALING):
        return is_linear_in_columns(arguments(node)["x"])
    if node.is_operator("*", "/"):
        first, second = node.args
        if not (_is_constant(second) or (node.value == "*" and _is_constant(first))):
            return False
    is_arithmetic = node.is_operator("()", "+", "-", "*", "/")
    return not node.args or (is_arithmetic and all(map(is_linear_in_columns, node.args)))


def computed(node: Node, known: Mapping[Node, Value], learned: Mapping[Any, object]) -> Value:
    if node in known:
        return known[node]
    operation = _operation(node)
    given = [computed(x, known, learned) for x in operands(node) if not _is_constant(x)]
    if is_alias(node):
        return given[0]
    if operation.is_call("center", "scale", *BASES) and operation not in learned:
        raise FormulaError(f'"{node}" cannot be set here. Write each term of it the same way.')
    inner = (x for x in operands(operation) if not _is_constant(x))
    return evaluate_given(operation, dict(zip(inner, given, strict=True)), learned)
