"""A factor of the person's own, and the same factor of the partner's."""

from dataclasses import replace

from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import arguments

# These read best, and for a lag of the outcome must stand, outside partner(...).
_OUTER = ("within", "between", "center", "scale", "lag")


def of_partner(factor: Node) -> Node:
    if not factor.is_call(*_OUTER) or factor.args[0].kind == "keyword":
        return parse(f"partner({factor})")
    inner = [of_partner(factor.args[0]), *factor.args[1:]]
    return parse(f"{factor.value}({', '.join(map(str, inner))})")


def without_partner(factor: Node) -> Node:
    """For comparing only: its text is not updated."""
    if factor.is_call("partner"):
        return without_partner(arguments(factor)["x"])
    return replace(factor, args=tuple(map(without_partner, factor.args)))


def is_of_partner(factor: Node) -> bool | None:
    """Whether all its columns are the partner's; None if some are and some are not."""
    sides = _sides(factor, False)
    return None if len(sides) > 1 else sides == {True}


def _sides(node: Node, flipped: bool) -> set[bool]:
    if node.is_name:
        return {flipped}
    if node.is_call("dyad_mean"):
        return {False, True}
    args = [arguments(node)["x"]] if node.is_call("C", "bs", "poly", *_OUTER) else node.args
    return {side for arg in args for side in _sides(arg, flipped ^ node.is_call("partner"))}
