"""A latent outcome's items: `na =~ sad + angry + by_role(tense)`."""

from collections.abc import Iterator

from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.syntax import Node, parse

MAX_ITEMS = 12


def is_scale(text: object) -> bool:
    return isinstance(text, str) and text.partition("~")[0].endswith("=")


def measured(text: str) -> str:
    name = parse(text.partition("=~")[0])
    if not name.is_name:
        raise FormulaError(f'In "{text}", give the latent outcome a plain name.')
    return str(name)


def with_shared_loadings(text: str) -> str:
    """Any formula, without the by_role() of its items."""
    if not is_scale(text):
        return text
    return f"{measured(text)} =~ {' + '.join(map(str, read_items(text)[0]))}"


def _summands(node: Node) -> Iterator[Node]:
    if node.is_operator("+"):
        for arg in node.args:
            yield from _summands(arg)
    else:
        yield node


def read_items(text: str) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """All of them, and those whose loading differs by role."""
    written = list(_summands(parse(text.partition("=~")[2])))
    by_role = [x.args[0] for x in written if x.is_call("by_role") and len(x.args) == 1]
    items = [x.args[0] if x.is_call("by_role") and len(x.args) == 1 else x for x in written]
    for item in items:
        if not (item.is_name or item.is_call("I", "log", "sqrt")):
            raise FormulaError(
                f'"{item}" is no item. List columns, as in "na =~ sad + angry + tense".'
            )
        if items.count(item) > 1 or measured(text) in (str(x) for x in item.walk()):
            raise FormulaError(f'"{item}" stands twice in "{text}". Give each a name of its own.')
    if not 2 <= len(items) <= MAX_ITEMS:
        raise FormulaError(
            f'"{text}" must have 2 to {MAX_ITEMS} items. For one, model that column itself, with its '
            'lag and "error ~ 1".'
        )
    if items[0] in by_role:
        raise FormulaError(
            f'The first item, "{items[0]}", has a loading of 1 for both roles. Put another first.'
        )
    return tuple(items), tuple(by_role)
