"""The terms of a later outcome's regression, in words."""

from collections.abc import Iterator
from functools import cached_property

from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.syntax import Node
from dyadmelsm.output.plots.wording import Words, factor_words
from dyadmelsm.probability.parameters import Parameter

_EFFECTS = {"mu": "level of", "sigma": "log SD of", "rho": "synchrony (Fisher z) in"}
_RESIDUAL = {"sd": "Residual SD", "cor": "Partners' residual correlation"}


class LaterWords(Words):
    """Here `mu`, `sigma(na)` and `mu(x)` stand for a person's own effects in the diary."""

    def factor(self, node: Node, *more: str) -> str:
        return factor_words(node, *more, labels={**dict(self._effects(node)), **self.labels})

    def _effects(self, factor: Node) -> Iterator[tuple[str, str]]:
        outcomes = self.design.outcomes
        names = [*self.outcome_names, *(item.name for own in outcomes for item in own.items)]
        for node in factor.walk():
            if node.value in PARTS and node.kind in ("name", "call"):
                args = list(node.args)
                is_named = bool(args) and str(args[0]) in names
                whose = self._term(args.pop(0)) if is_named else self.outcome
                effect = (
                    f"{_EFFECTS.get(node.value, f'{PARTS[node.value].title.lower()} of')} {whose}"
                )
                sloped = whose if node.value == "mu" else f"the {effect}"
                yield node.text, f"slope of {sloped} on {self._term(args[0])}" if args else effect

    def _term(self, node: Node) -> str:
        if node.is_operator(":"):
            return " × ".join(map(self._term, node.args))
        return factor_words(node, labels=self.labels)

    def parameter(self, p: Parameter) -> str:
        return _RESIDUAL[p.kind] + self._whose(p.partner)

    @cached_property
    def known(self) -> list[str]:
        nodes = (node for c in self._columns for factor in c.term.factors for node in factor.walk())
        return [*super().known, *(node.text for node in nodes)]
