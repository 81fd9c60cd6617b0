"""Naming parameters, and giving each its place in the table."""

from dataclasses import dataclass, field

from dyadmelsm.design.design import Parameter
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.coding import Column


def coefficient_name(part: str, term: str, partner: str | None) -> str:
    """`x[woman]` in the mean, and `sigma~x[woman]` elsewhere."""
    return with_partner(term if part == "mu" else f"{part}~{term}", partner)


def with_partner(name: str, partner: str | None) -> str:
    return name if partner is None else f"{name}[{partner}]"


def coefficient(part: str, column: Column, role: str | None, constant: bool) -> Parameter:
    """A constant residual SD or correlation is reported as such, the rest on the link scale."""
    if not constant:
        return Parameter(
            coefficient_name(part, column.label, role), "coef", part, column.label, role
        )
    kind, link = ("sd", "log") if part == "sigma" else ("cor", "atanh")
    return Parameter(
        with_partner(part, role), kind, part, "Intercept", role, group="residual", link=link
    )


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
