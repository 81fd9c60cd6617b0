"""A second stage's formula, and the effects that its words stand for."""

from dataclasses import dataclass

from dyadmelsm.design.design import Design, kind_of
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.algebra import INTERCEPT, Term
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.parts import outcome_of
from dyadmelsm.formula.syntax import Node

type EffectKey = tuple[str, str]  # its part, and its column's label


def key_of(effect: Effect) -> EffectKey:
    return effect.part, effect.column.label


@dataclass(frozen=True)
class Named:
    """A random effect as a predictor."""

    key: EffectKey
    of_partner: bool = False
    centred: bool = False


@dataclass(frozen=True, eq=False)
class LaterFormula:
    text: str
    outcome: Node
    terms: list[Term]  # those without an effect first
    effects: dict[Node, Named]
    covariates: list[Node]

    @classmethod
    def of(cls, text: str, design: Design) -> "LaterFormula":
        if design.index.identity is not None and len(design.groupings) > 1:
            raise FormulaError(
                "A second stage takes couples as independent, and here persons are in several. "
                "Put the later outcome in the model as a predictor."
            )
        formula = Formula(text)
        side = formula.parts["mu"]
        if side.brackets or side.ar or side.offsets or INTERCEPT not in side.terms:
            raise FormulaError(
                "A second stage has an intercept, and no random effects, offset or ar(1), as in "
                '"later ~ mu + sigma". Partners\' residuals correlate by themselves.'
            )
        if formula.trials is not None:
            raise FormulaError(
                f'A second stage takes no trials. Write I(k / n) for "{formula.left}".'
            )
        effects = {node: _named(node, design) for node in side.factors if _holds_effect(node)}
        if not effects:
            raise FormulaError(
                f'"{text}" names no effect. Add mu (the level), sigma (the log SD) or rho.'
            )
        terms = sorted(side.terms, key=lambda term: not term.identity.isdisjoint(effects))
        covariates = [node for node in side.factors if node not in effects]
        return cls(" ".join(text.split()), formula.outcome, terms, effects, covariates)

    @property
    def names(self) -> list[str]:
        """Every name that may stand for a column, the outcome's first."""
        nodes = [self.outcome, *self.covariates]
        return list(dict.fromkeys(p.value for node in nodes for p in node.walk() if p.is_name))


def effect_called(word: Node, design: Design) -> EffectKey:
    """The effect behind `sigma` or `mu(x)`; or, with its outcome, `sigma(na)` or `mu(na, x)`."""
    offered: dict[str, EffectKey] = {}
    for effect in design.groupings[0].effects:
        kind = kind_of(effect.part)
        outcome = outcome_of(effect.part) or design.outcome_of(effect.part)  # or an item
        slope = [] if effect.column.term == INTERCEPT else [effect.column.label]
        spellings = [slope, [outcome, *slope]] if effect.part == kind else [[outcome, *slope]]
        for args in spellings:
            offered.setdefault(f"{kind}({', '.join(args)})" if args else kind, key_of(effect))
    for spelling, key in offered.items():
        if _bare(spelling) == _bare(str(word)):
            return key
    if not offered:
        raise FormulaError("The fit has no random effects. Add a term such as (1 | person).")
    shortest = {key: spelling for spelling, key in reversed(offered.items())}
    raise FormulaError(
        f'The fit has no random effect "{word}". {suggestion(word, reversed(shortest.values()))}'
    )


def _bare(text: str) -> str:
    return "".join(text.replace("`", "").split())


def _is_effect(node: Node) -> bool:
    return node.value in PARTS and node.kind in ("name", "call")


def _holds_effect(node: Node) -> bool:
    return any(map(_is_effect, node.walk()))


def _named(factor: Node, design: Design) -> Named:
    word, around = factor, []
    while word.is_call("partner", "center") and len(word.args) == 1 and word.value not in around:
        around.append(word.value)
        word = word.args[0]
    if not _is_effect(word):
        raise FormulaError(
            f'"{factor}" transforms an effect. Write each as it is, or inside partner() or '
            "center(): sigma, mu(x), partner(mu), center(mu)."
        )
    key = effect_called(word, design)
    if "partner" in around and not design.has_partners:
        raise FormulaError(f'"{factor}" is about partners, and these data name none. Remove it.')
    members = {effect.member for effect in design.groupings[0].effects if key_of(effect) == key}
    if "partner" in around and 1 not in members:
        raise FormulaError(
            f'In "{factor}", the effect is the same for both partners. Write {word}.'
        )
    return Named(key, "partner" in around, "center" in around)
