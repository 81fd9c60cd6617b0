"""Text that holds terms, parameters and roles as they were written, put into the figures' words."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.syntax import parse
from dyadmelsm.output.plots.wording import Words, factor_words
from dyadmelsm.output.tables.record import MINUS, as_power
from dyadmelsm.probability.parameters import coefficient_name

_OWN = {"icc(": "ICC (", "r2(": "R² ("}
_ARGUMENTS = r"\([^()\[\]]*\)"
for _ in range(4):
    _ARGUMENTS = rf"\((?:[^()\[\]]|{_ARGUMENTS})*\)"
_CALL = rf"(?<![\w.])(?:within|between|partner|lag|center|scale|dyad_mean)(?!\(\)){_ARGUMENTS}"
# A column may be called "day" or "time", as words of our own sentences are. These surround a name.
_BEFORE = re.compile(
    r'(?:^|["(]|[.,:;] |\b(?:[Ff]or|[Ii]n|[Oo]n|of|and|or|with|without|through|over|by|is|are|whose'
    r"|behind|towards|reaches|outcomes?) )$"
)
_AFTER = re.compile(
    r'$|[.,:;)"]| (?:[=(]|(?:is|are|was|were|has|have|and|or|on|in|at|it|through|for|to|from|where|also'
    r"|compare|serves|runs?|differs?)\b)"
)
_TO_TYPESET = re.compile(r'"[^"]*"|(?<=[ (])-(?=\d)|(?<![\w.])\d(?:\.\d+)?e[-+]\d\d\b')
_MAYBE_OURS = re.compile(r"[A-Z]?[a-z]+|[A-Z]{1,4}")
_ALWAYS_OURS = ("couple", "dyad", "person", "partner")


@dataclass(frozen=True, eq=False)
class Phrases:
    """Without a model's `words`, only calls such as within(x) and labelled names are known."""

    words: Words | None
    labels: Mapping[str, str] = field(default_factory=dict)

    def role(self, role: str) -> str:
        return self.words.role(role) if self.words else self.labels.get(role, role)

    @cached_property
    def _terms(self) -> dict[str, str]:
        if self.words is None:
            return dict(self.labels)
        return {**self.labels, **self.words.glossary}

    @cached_property
    def _names(self) -> dict[str, tuple[str, str | None]]:
        """Each piece of a row's name, with its words and the role that it speaks of."""
        found: dict[str, tuple[str, str | None]] = {
            written: (words, None) for written, words in (_OWN | self._terms).items()
        }
        if (words := self.words) is None:
            return found
        for part in words.design.predictors:
            if prefix := coefficient_name(part, "", None):
                found[prefix] = f"{words.part(part)}: ", None
        for p in words.design.parameters:
            if p.kind != "coef" or p.part.startswith("tau_"):
                role = p.partner if p.partner in words.design.roles else None
                if role and p.partner2 in (None, role):
                    found[p.name] = words.parameter(replace(p, partner=None, partner2=None)), role
                else:
                    found[p.name] = words.parameter(p), None
        return {f"[{role}]": ("", role) for role in words.design.roles} | found

    @cached_property
    def _in_names(self) -> re.Pattern[str]:
        return _any_of(self._names)

    @cached_property
    def _in_prose(self) -> re.Pattern[str]:
        return _any_of(self._in_notes)

    @cached_property
    def _in_notes(self) -> dict[str, str]:
        """The names sigma and rho stay, since notes explain them."""
        coded = (name for name in self._names if name[-1] in ")]")
        return {name: self.name(name) for name in coded} | self._terms

    def _call(self, written: str) -> str:
        try:
            return factor_words(parse(written), labels=self.labels)
        except FormulaError:
            return written

    def _pieces(self, name: str) -> Iterator[tuple[str, str | None]]:
        for place, piece in enumerate(self._in_names.split(name)):
            if place % 2:
                yield self._names.get(piece) or (self._call(piece), None)
            else:
                yield piece.replace(" - ", f" {MINUS} "), None

    def name(self, name: str) -> str:
        """A row's name, such as a hypothesis."""
        if name in self.labels:
            return self.labels[name]
        return "".join(
            words + (f" [{self.role(role)}]" if role else "") for words, role in self._pieces(name)
        )

    def name_and_role(self, name: str) -> tuple[str, str]:
        """Apart, if it speaks of one role, or of the difference between the roles in one thing."""
        pieces = [] if name in self.labels else list(self._pieces(name))
        roles = [self.role(role) for _, role in pieces if role]
        bare = "".join(words for words, _ in pieces)
        if len(roles) == 1:
            return bare, roles[0]
        half = bare[: len(bare) // 2 - 1]
        if len(roles) == 2 and bare == f"{half} {MINUS} {half}":
            return half, f" {MINUS} ".join(roles)
        return self.name(name), ""

    def prose(self, text: str) -> str:
        """A note. A bare word in it is taken for a name only where a name would stand."""

        def worded(found: re.Match[str]) -> str:
            written = found[0]
            is_placed = _BEFORE.search(text[: found.start()]) and _AFTER.match(text, found.end())
            if written in _ALWAYS_OURS or (_MAYBE_OURS.fullmatch(written) and not is_placed):
                return written
            return self._in_notes.get(written) or self._call(written)

        said, end = "", 0
        for found in self._in_prose.finditer(text):
            said += _typeset(text[end : found.start()]) + worded(found)
            end = found.end()
        said += _typeset(text[end:])
        return re.sub(r"(^|\. )partner's", r"\1Partner's", said)


def _typeset(text: str) -> str:
    """Our own numbers. What stands in quotes is the user's."""

    def signed(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else MINUS if found[0] == "-" else as_power(found[0])

    return _TO_TYPESET.sub(signed, text)


def _any_of(written: Mapping[str, object]) -> re.Pattern[str]:
    """The longest first, and never a part of a longer word or call."""

    def whole(text: str) -> str:
        before = r"(?<![\w.])" if re.match(r"\w", text) else ""
        after = r"(?![\w(]|\.\w)" if re.search(r"\w$", text) else ""
        return before + re.escape(text) + after

    known = map(whole, sorted(filter(None, written), key=len, reverse=True))
    return re.compile(f"({'|'.join([*known, _CALL])})")
