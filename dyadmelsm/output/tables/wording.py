"""What parts, terms and roles are called in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dyadmelsm.design.design import Effect
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.output.plots.wording import PART_NAMES, Words
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.scales import LOG_SD, LOG_VARIANCE, SD_RATIO

_LINK_UNITS = {"logit": "log odds", "probit": "probit", "log": "log mean"}
_SPREAD_UNITS = {LOG_SD: "log SD", SD_RATIO: "SD and SD ratios", LOG_VARIANCE: "log variance"}


@dataclass(frozen=True, eq=False)
class Wording:
    """Terms stand as they were written; with the user's `labels`, in the figures' words."""

    fitted: Reported
    scale: str = LOG_SD
    labels: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def words(self) -> Words:
        return Words(self.fitted.results.spec, self.fitted.design, self.labels)

    @cached_property
    def _terms(self) -> dict[str, str]:
        if self.labels:
            return {**self.words.terms, **self.labels}
        written = (c for c in self.words._columns if c.pieces and RUN_START not in c.term.factors)
        return self.words.terms | {c.label: " × ".join(p.label for p in c.pieces) for c in written}

    @property
    def outcome(self) -> str:
        return self.words.outcome if self.labels else self.fitted.design.outcome.name

    def term(self, label: str) -> str:
        return self._terms.get(label, label)

    def role(self, role: str) -> str:
        return self.words.role(role)

    def part(self, part: str, random: bool = False) -> str:
        """With its unit. Random effects add to the log SD, also where coefficients are ratios."""
        spread = _SPREAD_UNITS[LOG_SD if random and self.scale == SD_RATIO else self.scale]
        link = _LINK_UNITS.get(self.fitted.design.family.link)
        unit = {"mu": link, "sigma": spread}.get(part, PARTS[part].scale)
        return f"{PART_NAMES[part]} ({unit})" if unit else PART_NAMES[part]

    def whose(self, effect: Effect) -> str:
        if effect.member is None or not self.fitted.design.dyadic:
            return f"by {effect.group}"
        return self.words.member(effect.member)

    def effect(self, part: str, term: str, whose: str = "") -> str:
        return f"{PART_NAMES[part]}: {self.term(term)}" + f" ({whose})" * bool(whose)


def check_labels(labels: Mapping[str, str], wordings: Sequence[Wording]) -> None:
    """Each label must be of use to at least one of the models."""
    for name, label in labels.items():
        for wording in wordings:
            try:
                replace(wording.words, labels={name: label}).checked()
                break
            except ValueError:
                if wording is wordings[-1]:
                    raise
