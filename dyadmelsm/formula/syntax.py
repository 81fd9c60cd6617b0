"""A strict parser: every character of a formula ends up in the tree, or in an error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dyadmelsm.errors import FormulaError

MAX_TOKENS = 2000
MAX_DEPTH = 40


@dataclass(frozen=True)
class Node:
    """A piece of a formula. Pieces are equal if they mean the same, however they were spaced.

    `kind` is name, column (a name in backticks), number, string, list, call, keyword or operator.
    """

    kind: str
    value: str
    args: tuple["Node", ...] = ()
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.text

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "operator" and self.value in symbols

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "column")

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()


_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<name>[^\W\d][\w.]*)
    | `(?P<column>[^`]+)`
    | (?P<string>"[^"]*"|'[^']*')
    | (?P<symbol>\|\||\*\*|[=!<>]=|[-+*/:^|~=<>(){}\[\],])
    | (?P<other>\S)
    )""",
    re.VERBOSE,
)

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINDING = {"~": 1, "|": 2, "||": 2, **dict.fromkeys(COMPARISONS, 3), "+": 4, "-": 4}
_BINDING |= {"*": 5, "/": 5, ":": 6, "**": 8, "^": 8}
_SIGN_BINDING = 7


@dataclass(frozen=True)
class _Token:
    kind: str
    value: str
    start: int
    end: int


def parse(text: str) -> Node:
    return _Parser(text).whole()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            _Token(kind, match[kind], match.end() - len(match[0].lstrip()), match.end())
            for match in _TOKEN.finditer(text)
            if (kind := match.lastgroup)
        ]
        if len(self.tokens) > MAX_TOKENS:
            raise FormulaError(f"A formula may have {MAX_TOKENS} names and signs. Shorten it.")
        self.tokens.append(_Token("end", "", len(text), len(text)))
        self.at = 0
        self.depth = 0

    def whole(self) -> Node:
        node = self._expression(0)
        if self.tokens[self.at].kind != "end":
            raise self._unexpected("an operator such as +")
        return node

    def _unexpected(self, expected: str) -> FormulaError:
        token = self.tokens[self.at]
        found = "the end" if token.kind == "end" else f'"{self.text[token.start : token.end]}"'
        return FormulaError(
            f'In "{self.text}", expected {expected} but found {found} at character '
            f"{token.start + 1}. Put a column's name in `backticks` if it has spaces or signs."
        )

    def _symbol(self, ahead: int = 0) -> str:
        token = self.tokens[min(self.at + ahead, len(self.tokens) - 1)]
        return token.value if token.kind == "symbol" else ""

    def _accept(self, symbol: str) -> bool:
        found = self._symbol() == symbol
        self.at += found
        return found

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self._unexpected(f'"{symbol}"')

    def _node(self, start: int, kind: str, value: str, *args: Node) -> Node:
        text = self.text[self.tokens[start].start : self.tokens[self.at - 1].end]
        return Node(kind, value, args, " ".join(text.split()))

    def _expression(self, floor: int) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise FormulaError(f"A formula may nest {MAX_DEPTH} deep. Simplify it.")
        start = self.at
        left = self._operand()
        while (binding := _BINDING.get(symbol := self._symbol(), 0)) > floor:
            self.at += 1
            is_power = symbol in ("**", "^")
            right = self._expression(binding - is_power)
            left = self._node(start, "operator", "**" if is_power else symbol, left, right)
        self.depth -= 1
        return left

    def _operand(self) -> Node:
        start, token = self.at, self.tokens[self.at]
        if self._accept("-") or self._accept("+"):
            return self._node(start, "operator", token.value, self._expression(_SIGN_BINDING))
        if self._accept("("):
            inner = self._expression(0)
            self._expect(")")
            return self._node(start, "operator", "()", inner)
        if self._accept("{"):
            return self._node(start, "call", "I", *self._arguments("}"))
        if self._accept("["):
            return self._node(start, "list", "", *self._arguments("]"))
        if token.kind not in ("name", "column", "number", "string"):
            raise self._unexpected("a term")
        self.at += 1
        if token.kind == "name" and self._accept("("):
            name = token.value.removeprefix("np.")
            return self._node(start, "call", name, *self._arguments(")"))
        value = token.value[1:-1] if token.kind == "string" else token.value
        return self._node(start, token.kind, value)

    def _arguments(self, closing: str) -> list[Node]:
        args: list[Node] = []
        while not self._accept(closing):
            if args and not self._accept(","):
                raise self._unexpected(f'"," or "{closing}"')
            start, token = self.at, self.tokens[self.at]
            if token.kind == "name" and self._symbol(ahead=1) == "=":
                self.at += 2
                args.append(self._node(start, "keyword", token.value, self._expression(0)))
            else:
                args.append(self._expression(0))
        return args
