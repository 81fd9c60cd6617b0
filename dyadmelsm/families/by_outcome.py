"""The arguments that speak of the outcome, each for all outcomes or as a dict by outcome."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.families import FAMILIES, family_options
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula.formula import Formula

_DEFAULTS = {"family": FamilyOptions.name, "link": None, "bounds": None, "step": None}


def options_by_outcome(formula: Formula, **arguments: Any) -> FamilyOptions:
    """An outcome that a dict leaves out has the default."""
    names = [str(each.outcome) for each in formula.each]
    for argument, given in arguments.items():
        for name in given if isinstance(given, Mapping) else ():
            if name not in names:
                raise FormulaError(
                    f'{argument}= speaks of "{name}", which is no outcome. {suggestion(name, names)}'
                )

    def of(name: str, argument: str) -> Any:
        given = arguments[argument]
        return given.get(name, _DEFAULTS[argument]) if isinstance(given, Mapping) else given

    first, *further = (family_options(*(of(name, x) for x in _DEFAULTS)) for name in names)
    return replace(first, further=tuple(further))


def kept_arguments(
    formula: Formula, options: FamilyOptions, new: Formula, family: str | Mapping[str, str] | None
) -> dict[str, Any]:
    """Those of a model, for one with a new formula or family. A link belongs to its family."""
    before = {str(each.outcome): x for each, x in zip(formula.each, options.each, strict=True)}
    kept: dict[str, dict[str, Any]] = {argument: {} for argument in _DEFAULTS}
    for name in (str(each.outcome) for each in new.each):
        # A sole outcome that is written another way is still that outcome.
        own = before.get(name, FamilyOptions() if formula.equations or new.equations else options)
        asked = family.get(name, FamilyOptions.name) if isinstance(family, Mapping) else family
        kept["family"][name] = kind = family_options(asked or own.name).name
        if kind == own.name:
            kept["link"][name] = own.link
        if FAMILIES[kind].has_rating_scale:
            kept["bounds"][name], kept["step"][name] = own.bounds, own.step
    return kept
