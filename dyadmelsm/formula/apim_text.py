"""Terms and brackets, written out as a formula again."""

from collections.abc import Iterable

from dyadmelsm.formula.algebra import INTERCEPT, Bracket, RightSide, Term


def written(side: RightSide) -> str:
    terms = [_term(term) for term in side.terms if term != INTERCEPT or term.shared]
    terms = ["0"] * (INTERCEPT not in side.terms) + terms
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
