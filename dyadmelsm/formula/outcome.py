"""How a predictor draws on the outcome: whose value, and of when."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import arguments, lag_steps


@dataclass(frozen=True)
class Use:
    """The outcome of the person or the partner, `lag` occasions ago, or its mean over all."""

    of_partner: bool = False
    lag: int = 0
    mean: bool = False


def uses(node: Node, outcome: Node, so_far: Use | None = None) -> Iterator[Use]:
    use = so_far or Use()
    if _is_outcome(node, outcome):
        yield use
    elif node.is_call("partner"):
        yield from uses(arguments(node)["x"], outcome, replace(use, of_partner=not use.of_partner))
    elif node.is_call("lag"):
        yield from uses(arguments(node)["x"], outcome, replace(use, lag=use.lag + lag_steps(node)))
    elif node.is_call("between"):
        yield from uses(arguments(node)["x"], outcome, replace(use, mean=True))
    else:
        if node.is_call("dyad_mean"):
            yield from uses(replace(node, value="partner"), outcome, use)
        for arg in node.args:
            yield from uses(arg, outcome, use)


def outcome_column(outcome: Node) -> str | None:
    """The column that the outcome is, or is a transform of; none for a change or a sum of columns."""
    names = [piece.value for piece in outcome.walk() if piece.is_name]
    moved = any(piece.is_call("lag", "partner") for piece in outcome.walk())
    return names[0] if len(names) == 1 and not moved else None


def _is_outcome(node: Node, outcome: Node) -> bool:
    name = outcome_column(outcome)
    return node == outcome if name is None else node.is_name and node.value == name


def latent_use(node: Node, outcome: Node) -> Use | None:
    """The use, if the factor is a bare lag of the outcome or the person's own mean of it."""
    if node.is_call("between") and _same(arguments(node)["x"], outcome):
        return Use(mean=True)
    inner = node
    while inner.is_call("lag", "partner") and not _same(inner, outcome):
        inner = arguments(inner)["x"]
    if not _same(inner, outcome):
        return None
    use = next(uses(node, outcome))
    return use if use.lag else None


def _same(a: Node, b: Node) -> bool:
    return a.value == b.value if a.is_name and b.is_name else a == b
