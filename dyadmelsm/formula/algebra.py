"""The right-hand side of a formula, multiplied out into terms and brackets."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.syntax import Node

MAX_TERMS = 500


@dataclass(frozen=True)
class Term:
    """A product of factors. The intercept has none."""

    identity: frozenset[Node]
    factors: tuple[Node, ...] = field(compare=False)
    shared: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, *factors: Node) -> "Term":
        return cls(frozenset(factors), tuple(dict.fromkeys(factors)))

    def __str__(self) -> str:
        return ":".join(map(str, self.factors)) or "Intercept"


INTERCEPT = Term.of()


@dataclass(frozen=True)
class Bracket:
    """Random effects of `terms` for each level of `group`."""

    terms: tuple[Term, ...]
    group: Term
    correlated: bool
    id: str | None
    text: str


@dataclass(frozen=True)
class RightSide:
    terms: tuple[Term, ...]
    brackets: tuple[Bracket, ...] = ()
    ar: bool = False
    offsets: tuple[Node, ...] = ()  # what is added with a coefficient of 1

    @property
    def factors(self) -> list[Node]:
        terms = [*self.terms, *(term for bracket in self.brackets for term in bracket.terms)]
        return list(dict.fromkeys([*(f for term in terms for f in term.factors), *self.offsets]))

    @property
    def is_constant(self) -> bool:
        return self.terms == (INTERCEPT,) and not self.brackets


def right_side(node: Node) -> RightSide:
    brackets: list[Bracket] = []
    ar = False
    plain, offsets = [], []
    for added, piece in _summands(node):
        if added and piece.is_operator("()") and piece.args[0].is_operator("|", "||"):
            brackets += _brackets(piece)
        elif added and piece.is_call("ar"):
            if [(arg.kind, arg.value) for arg in piece.args] != [("number", "1")]:
                raise FormulaError(f'"{piece}" is not available. Write ar(1).')
            ar = True
        elif added and piece.is_call("offset"):
            offsets.append(piece)
        else:
            plain.append((added, piece))
    return RightSide(_with_intercept(plain), tuple(brackets), ar, tuple(dict.fromkeys(offsets)))


def _summands(node: Node) -> list[tuple[bool, Node]]:
    """The pieces of a sum, each with whether it is added or taken away."""
    pieces = []
    while node.is_operator("+", "-"):
        pieces.append((node.value == "+", node.args[-1]))
        if len(node.args) == 1:
            return pieces[::-1]
        node = node.args[0]
    return [(True, node), *pieces[::-1]]


def _with_intercept(summands: list[tuple[bool, Node]]) -> tuple[Term, ...]:
    terms = _sum(summands, start=[INTERCEPT])
    return tuple(sorted(terms, key=lambda term: len(term.factors)))


def _sum(summands: list[tuple[bool, Node]], start: list[Term]) -> list[Term]:
    terms = start
    for added, piece in summands:
        # Adding 0 and taking away 1 both remove the intercept.
        if piece.kind == "number" and piece.value == ("0" if added else "1") and start:
            terms = [term for term in terms if term != INTERCEPT]
        elif added:
            terms = _union(terms, _terms(piece))
        else:
            removed = _terms(piece)
            for term in removed:
                if term not in terms:
                    raise FormulaError(
                        f'"- {term}" takes away a term that is not there. Remove it.'
                    )
            terms = [term for term in terms if term not in removed]
    return terms


def _union(*lists: Iterable[Term]) -> list[Term]:
    found: dict[Term, Term] = {}
    for term in (term for terms in lists for term in terms):
        first = found.get(term, term)
        found[term] = replace(first, shared=first.shared or term.shared)
    if len(found) > MAX_TERMS:
        raise FormulaError(f"A formula may have {MAX_TERMS} terms. Ask for fewer interactions.")
    return list(found.values())


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    if any(term.shared for term in [*left, *right]):
        raise FormulaError(
            "shared(...) cannot be part of an interaction. Put the interaction inside it, as in "
            "shared(x * z), or add it on its own, as in x * z + shared(x)."
        )
    return _union(Term.of(*a.factors, *b.factors) for a in left for b in right)


def _terms(node: Node) -> list[Term]:
    if node.is_call("shared") and len(node.args) == 1:
        return [replace(term, shared=True) for term in _terms(node.args[0])]
    if node.is_name or (node.kind == "call" and not node.is_call("ar", "shared", "offset")):
        return [Term.of(node)]
    if (node.kind, node.value) == ("number", "1"):
        return [INTERCEPT]
    if node.is_operator("()"):
        return _terms(node.args[0])
    if node.is_operator("+", "-"):
        return _sum(_summands(node), start=[])
    if node.is_operator("**"):
        return _power(node)
    if node.is_operator(":", "*", "/"):
        left, right = map(_terms, node.args)
        if node.value == "/":
            everything = Term.of(*(factor for term in left for factor in term.factors))
            return _union(left, _products([everything], right))
        products = _products(left, right)
        if node.value == "*" and (INTERCEPT in left or INTERCEPT in right):
            raise FormulaError(f'"{node}" multiplies by 1. Remove the 1, or write I({node}).')
        if left == right and len(left) == 1:
            raise FormulaError(f'"{node}" would be just "{left[0]}". For a square write I(x**2).')
        return products if node.value == ":" else _union(left, right, products)
    raise _misplaced(node)


def _misplaced(node: Node) -> FormulaError:
    if node.is_operator("|", "||") or node.is_call("ar", "offset"):
        return FormulaError(
            f'"{node}" is out of place. Add each random-effects term, offset and ar(1) on its own '
            "with +, as in y ~ x + (1 + x | person) + ar(1)."
        )
    return FormulaError(f'"{node}" is not a term. Write arithmetic and comparisons inside I(...).')


def _power(node: Node) -> list[Term]:
    base, exponent = _terms(node.args[0]), node.args[1]
    if len(base) < 2 or exponent.kind != "number" or not exponent.value.isdigit():
        raise FormulaError(f'"{node}" is not a set of interactions. For a power write I({node}).')
    if int(exponent.value) < 1:
        raise FormulaError(f'"{node}" needs a power of at least 1.')
    terms = base
    for _ in range(min(int(exponent.value), len(base)) - 1):
        terms = _union(terms, _products(terms, base))
    return terms


def _brackets(node: Node) -> list[Bracket]:
    bar = node.args[0]
    effects, groups = bar.args
    label = None
    if effects.is_operator("|", "||"):
        bars = (effects.value, bar.value)
        effects, tag = effects.args
        if (
            bars != ("|", "|")
            or effects.is_operator("|", "||")
            or tag.kind not in ("name", "number")
        ):
            raise FormulaError(
                f'"{node}" is not a random-effects term. With an ID, write (1 + x | ID | group).'
            )
        label = tag.value
    terms = _with_intercept(_summands(effects))
    if not terms:
        raise FormulaError(f'"{node}" has no effects. Give it a term, or remove it.')
    if any(term.shared for term in terms):
        raise FormulaError(f'"{node}" holds shared(...). For a common effect, group by dyad.')
    found = _terms(groups)
    if not found or any(not g.factors or not all(f.is_name for f in g.factors) for g in found):
        raise FormulaError(
            f'"{node}" must group by columns, as in (1 | g), (1 | a:b) or (1 | a/b).'
        )
    return [Bracket(terms, group, bar.value == "|", label, node.text) for group in found]


def written(side: RightSide) -> str:
    terms = [_term(term) for term in side.terms if term != INTERCEPT or term.shared]
    terms = ["0"] * (INTERCEPT not in side.terms) + terms
    terms += map(str, side.offsets)
    return " + ".join([*terms, *map(_bracket, side.brackets), *["ar(1)"] * side.ar]) or "1"


def _term(term: Term) -> str:
    text = "1" if term == INTERCEPT else str(term)
    return f"shared({text})" if term.shared else text


def _effects(terms: Iterable[Term]) -> str:
    texts = ["1" if term == INTERCEPT else str(term) for term in terms]
    return " + ".join(["0"] * ("1" not in texts) + texts)


def _bracket(bracket: Bracket) -> str:
    bar = f"| {bracket.id} |" if bracket.id else "|" if bracket.correlated else "||"
    return f"({_effects(bracket.terms)} {bar} {bracket.group})"
