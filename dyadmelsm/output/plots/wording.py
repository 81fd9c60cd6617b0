"""Terms, effects and roles in the words of a journal's figure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.families.base import Wording as FamilyWording
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START, Column, Piece
from dyadmelsm.formula.formula import MAX_OUTCOMES
from dyadmelsm.formula.parts import is_measurement, kind_of, outcome_of
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import arguments, is_by_day, lag_steps
from dyadmelsm.probability.parameters import Parameter

PART_NAMES = {name: part.title for name, part in PARTS.items()}
_OF_ITEM = {"item": "Own level", "error": "Error"}
_OWN_TERMS = {"ar(1)": "Lag-1 autocorrelation", "loading": "Loading"}
_QUALIFIERS = {
    "within": "within person",
    "between": "person mean",
    "center": "centred",
    "scale": "standardised",
    "dyad_mean": "couple mean",
}
_BY_DAY = {"within": "within day", "between": "day's level"}


def _parts(node: Node, labels: Mapping[str, str]) -> tuple[str, list[str]]:
    """What is measured, and what was done to it."""
    if node.text in labels:
        return labels[node.text], []
    if node == RUN_START:
        return "First answer of a run", []
    if node.is_name:
        return labels.get(node.value, node.value), []
    if node.kind != "call":
        return node.text.replace("`", "").replace("**", "^"), []
    stem, done = _parts(arguments(node)["x"], labels)
    if node.value == "partner":
        return f"partner's {stem}", done
    if node.value == "lag":
        return stem, [*done, f"lag {lag_steps(node)}"]
    if node.value in ("C", "I", "bs", "poly"):
        return stem, done
    if is_by_day(node):
        return stem, [*done, _BY_DAY[node.value]]
    return stem, [*done, _QUALIFIERS.get(node.value, node.value)]


def factor_words(node: Node, *more: str, labels: Mapping[str, str] | None = None) -> str:
    stem, done = _parts(node, labels or {})
    return f"{stem} ({', '.join([*done, *more])})" if done or more else stem


@dataclass(frozen=True, eq=False)
class Words:
    """`labels` are the user's own, as in tables; and for a column, in every term that reads it."""

    spec: Specification
    design: Design
    labels: Mapping[str, str] = field(default_factory=dict)
    added: Sequence[str] = ()  # the names of variables that were added in PyMC

    def checked(self) -> Self:
        check_labels(self.labels, [self])
        return self

    @cached_property
    def known(self) -> list[str]:
        """What a label may be given for. Any column will do, so that one dict serves a paper."""
        data, codings = self.spec.data, (p.coding for c in self._columns for p in c.pieces)
        levels = [level for coding in codings if isinstance(coding, Mapping) for level in coding]
        columns = (data.frame if isinstance(data, DyadData) else data).columns
        names = [*self.spec.formula.names, *map(str, columns)]
        return [*self.glossary, *self.design.roles, *levels, *names, *self.added]

    @cached_property
    def glossary(self) -> dict[str, str]:
        """Each outcome, term and factor as it is written, with its words."""
        found = {name: self.named(name) for name in self.outcome_names}
        left_out = (
            alias.column for own in self.design.predictors.values() for alias in own.aliases
        )
        for column in (*self._columns, *left_out):
            factors = column.term.factors
            found |= {str(factor): self.factor(factor) for factor in factors}
            found |= {str(column.term): " × ".join(map(self.factor, factors))}
            found |= {piece.label: self._piece(piece) for piece in column.pieces}
            found |= {column.label: self.column(column)}
        return found

    def role(self, role: str) -> str:
        """A bare code would not say what it is the code of."""
        data, is_code = self.spec.data, re.fullmatch(r"-?[\d.]+|True|False", role)
        if is_code and role not in self.labels and isinstance(data, DyadData):
            return f"{data.keys.partner} = {role}"
        return self.labels.get(role, role)

    def level(self, value: object) -> str:
        """A category, or a number at which a predictor is held."""
        text = f"{value:.4g}".replace("-", "−") if isinstance(value, float) else str(value)
        return self.labels.get(text, text)

    def member(self, member: int) -> str:
        roles = self.design.roles
        return self.role(roles[member]) if roles else f"member {'AB'[member]}"

    @property
    def outcome(self) -> str:
        """Or all of several."""
        return listing(map(self.named, self.outcome_names), MAX_OUTCOMES)

    @property
    def outcome_names(self) -> list[str]:
        return [outcome.name for outcome in self.design.outcomes]

    def named(self, outcome: str) -> str:
        return self.factor(self.spec.formula.each[self.outcome_names.index(outcome)].outcome)

    def part(self, part: str) -> str:
        """Such as "Scale", with several outcomes "Scale of na", or "Error of calm"."""
        return self._kind(part) + self._of(part)

    def item(self, name: str) -> str:
        return self.factor(parse(name))

    def item_of(self, part: str) -> str:
        """The item that has this part, if any."""
        name = outcome_of(part)
        return self.item(name) if is_measurement(part) and name else ""

    def _kind(self, part: str) -> str:
        return (_OF_ITEM if self.item_of(part) else PART_NAMES)[kind_of(part)]

    def _of(self, part: str | None) -> str:
        if not (part and (name := outcome_of(part))):
            return ""
        return f" of {self.item_of(part) or self.named(name)}"

    @property
    def unit(self) -> str:
        """Whom a line belongs to."""
        return "person" if self.design.dyadic else self.design.groupings[0].name

    def factor(self, node: Node, *more: str) -> str:
        return factor_words(node, *more, labels=self.labels)

    def _piece(self, piece: Piece) -> str:
        if piece.label in self.labels:
            return self.labels[piece.label]
        if isinstance(piece.coding, int):
            basis = "spline" if piece.factor.is_call("bs") else "degree"
            return self.factor(piece.factor, f"{basis} {piece.coding + 1}")
        level = piece.label.removeprefix(str(piece.factor))[1:-1]
        return self.factor(piece.factor) + (f": {self.level(level)}" if level else "")

    def column(self, column: Column) -> str:
        """Such as "partner's stress (within person) × relsat (centred)"."""
        written = " × ".join(map(self._piece, column.pieces)) or "Intercept"
        return self.labels.get(column.label, written)

    @property
    def _columns(self) -> list[Column]:
        design = self.design
        columns = [column for part in design.predictors for column in design.columns(part)]
        effects = (effect for grouping in design.groupings[:1] for effect in grouping.effects)
        return columns + [spread.column for effect in effects for spread in effect.spreads]

    @cached_property
    def terms(self) -> dict[str, str]:
        """For each term of the summary."""
        return {"Intercept": "Intercept"} | {c.label: self.column(c) for c in self._columns}

    @property
    def underlying(self) -> str:
        """The outcome, as what its coefficients and SDs are of."""
        if self.design.outcome.items:
            return f"true {self.outcome}"
        return f"latent {self.outcome}" if self.design.family.is_coarse else self.outcome

    def answer(self, kind: str) -> str:
        """The label of an axis that shows fitted means or SDs."""
        design = self.design
        if kind == "sd":
            within = "Within-person" if design.dyadic else "Residual"
            return f"{within} SD of {self.underlying}"
        return self.family.mean or f"Mean of {self.outcome}"

    @cached_property
    def family(self) -> FamilyWording:
        return self.design.family.wording(self.outcome)

    def own_term(self, term: str) -> str:
        """A family's or a structure's own parameter."""
        return {**_OWN_TERMS, **self.family.terms}.get(term, term)

    def of_part(self, part: str) -> "Words":
        """Those of the outcome that has this part."""
        if not self.design.has_several_outcomes:
            return self
        k = self.outcome_names.index(self.design.outcome_of(part))
        return Words(self.spec.each[k], self.design.equations[k], self.labels)

    def _whose(self, role: str | None) -> str:
        return f", {self.role(role)}" if role else ""

    def _effect(self, part: str | None, term: str | None, role: str | None) -> str:
        kind = self._kind(str(part)).lower()
        return f"{self.terms[str(term)]} ({kind}{self._of(part)}{self._whose(role)})"

    def parameter(self, p: Parameter) -> str:
        whose = self._of(p.part) + self._whose(p.partner)
        if p.group == "residual" and p.part2:
            other = self.named(outcome_of(p.part2)) + self._whose(p.partner2)
            return f"Residual correlation{whose}, with {other}"
        if p.group == "residual" and is_measurement(p.part):
            return f"SD of error{whose}"
        if p.group == "residual":
            return f"Residual {'SD' if p.kind == 'sd' else 'correlation'}{whose}"
        if p.kind == "other":
            return self.of_part(p.part).own_term(p.term) + whose
        if p.part.startswith("tau_"):
            return (
                f"{self.terms[p.term]}, on the SD of {self._effect(p.part2, p.term2, p.partner2)}"
            )
        own = self._effect(p.part, p.term, p.partner)
        if p.kind == "cor":
            return f"Correlation of {own} with {self._effect(p.part2, p.term2, p.partner2)}"
        return f"Between-{p.group} SD of {own}" if p.kind == "sd" else own


def check_labels(labels: Mapping[str, str], vocabularies: Sequence[Words] = ()) -> None:
    """Each label must be of use to at least one of the models."""
    if not isinstance(labels, Mapping):
        raise ValueError(f'labels is a dict, such as {{"pa": "positive affect"}}, not {labels!r}.')
    known = [name for words in vocabularies for name in words.known] if labels else []
    for name, label in labels.items():
        if not isinstance(name, str):
            raise ValueError(f'Each key of labels is text: write "{name}", not {name!r}.')
        if vocabularies and name not in known:
            raise ValueError(f'There is no term or role "{name}". {suggestion(name, known)}')
        if not isinstance(label, str):
            raise ValueError(f'The label of "{name}" must be text, not {label!r}.')


def interval_words(prob: float) -> str:
    return f"{100 * prob:g}% interval"


def entry_words(whose: str, what: str) -> str:
    """A line of a legend."""
    return f"{whose}: {what}" if whose else what[0].upper() + what[1:]


def name_words(name: str) -> str:
    """A coefficient's name where no model is at hand. Any other parameter's stays as it is."""
    part, term, brackets = re.findall(r"^(?:(sigma|rho)~)?(.+?)((?:\[[^\[\]]*\])*)$", name)[0]

    def words(node: Node) -> str:
        return " × ".join(map(words, node.args)) if node.is_operator(":") else factor_words(node)

    try:
        in_words = words(parse(term))
    except FormulaError:
        return name
    return (
        (f"{PART_NAMES.get(part)}: " if part else "")
        + in_words
        + re.sub(r"\[(.*?)\]", r", \1", brackets)
    )
