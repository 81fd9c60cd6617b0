"""Naming parameters, and giving each its place in the table."""

from dataclasses import dataclass, field

from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.parts import kind_of, outcome_of


@dataclass(frozen=True)
class Parameter:
    """One row of the summary. `link` takes its value to the whole real line."""

    name: str
    kind: str
    part: str
    term: str
    partner: str | None = None
    part2: str | None = None
    term2: str | None = None
    partner2: str | None = None
    group: str | None = None
    link: str = "identity"


def coefficient_name(part: str, term: str, partner: str | None) -> str:
    """`x[woman]` in the mean, and `sigma~x[woman]` elsewhere. One of several outcomes, `na`, has
    `na~x[woman]` and `sigma(na)~x[woman]`.
    """
    left = outcome_of(part) if kind_of(part) == "mu" else part
    return with_partner(f"{left}~{term}" if left else term, partner)


def with_partner(name: str, partner: str | None) -> str:
    return name if partner is None else f"{name}[{partner}]"


@dataclass
class ParameterTable:
    """The parameters so far. Adding one twice gives the same place, which is how members share."""

    parameters: list[Parameter] = field(default_factory=list)
    _places: dict[str, int] = field(default_factory=dict)

    def add(self, parameter: Parameter) -> int:
        place = self._places.setdefault(parameter.name, len(self.parameters))
        if place == len(self.parameters):
            self.parameters.append(parameter)
        elif self.parameters[place] != parameter:
            raise FormulaError(
                f'Two parameters would be named "{parameter.name}". Rename a column.'
            )
        return place
