"""The classes that a file may hold, under names that never change.

To save a new dataclass, add it here. A new field needs a default that gives earlier files their
meaning. tests/saved/test_saved_schema.py notices any other change.
"""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics
from dyadmelsm.data.derived import Items
from dyadmelsm.data.index import Index
from dyadmelsm.data.keys import Keys
from dyadmelsm.data.level_moments import LevelModel
from dyadmelsm.data.scores import Score
from dyadmelsm.design import day_levels, design, random_effects, true_means
from dyadmelsm.design.latent import LatentPlan, Modelled
from dyadmelsm.design.priors.resolve import Prior, Priors, Stated
from dyadmelsm.design.specification import Specification
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.engines.nuts.draws import AddedVariable, Draws, Extension, JointDraws
from dyadmelsm.families import FAMILIES, WITH_LAGS
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula import algebra, coding
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.linear import LinearForm, Reading
from dyadmelsm.formula.one_sided import OneSided
from dyadmelsm.formula.syntax import Node
from dyadmelsm.output.storage.saved_fit import SavedFit
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.parameters import Parameter

RECORDS: dict[str, type] = {
    "SavedFit": SavedFit,
    "Specification": Specification,
    "Keys": Keys,
    "Index": Index,
    "Items": Items,
    "Score": Score,
    "Formula": Formula,
    "Node": Node,
    "Term": algebra.Term,
    "Bracket": algebra.Bracket,
    "RightSide": algebra.RightSide,
    "Latent": coding.Latent,
    "Unknown": coding.Unknown,
    "LatentPlan": LatentPlan,
    "Modelled": Modelled,
    "OneSided": OneSided,
    "Alias": design.Alias,
    "Steps": design.Steps,
    "Item": design.Item,
    "Coupling": design.Coupling,
    "JointDraws": JointDraws,
    "Piece": coding.Piece,
    "Column": coding.Column,
    "Design": design.Design,
    "Outcome": design.Outcome,
    "Predictor": design.Predictor,
    "Spread": random_effects.Spread,
    "Effect": random_effects.Effect,
    "Loading": random_effects.Loading,
    "CorrelationFactor": random_effects.CorrelationFactor,
    "Grouping": random_effects.Grouping,
    "Parameter": Parameter,
    "FamilyOptions": FamilyOptions,
    **{f"Family:{name}": family for name, family in FAMILIES.items()},
    **{f"Family:{name} with lags": family for name, family in WITH_LAGS.items()},
    "TrueMeans": true_means.TrueMeans,
    "TrueMeansInputs": true_means.Inputs,
    "DayLevels": day_levels.DayLevels,
    "DayModel": day_levels.DayModel,
    "LinearForm": LinearForm,
    "Reading": Reading,
    "LevelModel": LevelModel,
    "Distribution": Distribution,
    "Stated": Stated,
    "Prior": Prior,
    "Priors": Priors,
    "Draws": Draws,
    "AddedVariable": AddedVariable,
    "Extension": Extension,
    "Diagnostics": Diagnostics,
    "Estimate": Estimate,
    "Reference": Reference,
    "LikelihoodDiagnostics": LikelihoodDiagnostics,
}
# The attributes of the classes that are no dataclasses. The last two are formulae's.
_ATTRIBUTES = {
    "Formula": ("left", "outcome", "trials", "texts", "parts", "equations", "items", "by_role"),
    "BSpline": ("params_set", "_intercept", "_degree", "_knots"),
    "Polynomial": ("params_set", "degree", "raw", "alpha", "norms2"),
}
NAMES = tuple(dict.fromkeys([*RECORDS, *_ATTRIBUTES]))
_NAME_OF = {kind: name for name, kind in RECORDS.items()}


class UnknownRecordError(Exception):
    """A file holds a record or a field that only a later version knows."""


def record_name(value: object) -> str | None:
    kind = type(value)
    if kind.__module__ == "formulae.transforms" and kind.__name__ in _ATTRIBUTES:
        return kind.__name__
    return _NAME_OF.get(kind)


@cache
def field_names(name: str) -> tuple[str, ...]:
    return _ATTRIBUTES.get(name) or tuple(field.name for field in fields(RECORDS[name]))


def defaults(name: str) -> dict[str, Any]:
    if name in _ATTRIBUTES:
        of_class = vars(RECORDS[name]) if name in RECORDS else {}
        return {key: of_class[key] for key in _ATTRIBUTES[name] if key in of_class}
    found = {}
    for field in fields(RECORDS[name]):
        if field.default is not MISSING:
            found[field.name] = field.default
        elif field.default_factory is not MISSING:
            found[field.name] = field.default_factory()
    return found


def fields_of(name: str, record: object) -> dict[str, Any]:
    if not is_dataclass(record):
        kind = type(record)
        held = {
            key for key in vars(record) if not isinstance(getattr(kind, key, 0), cached_property)
        }
        if held != set(field_names(name)):
            raise TypeError(f"{name} has the attributes {sorted(held)}. List them in records.py.")
    return {key: getattr(record, key) for key in field_names(name)}


def restored(name: str, given: Mapping[str, Any]) -> object:
    """The record as it was. No constructor runs, so nothing is parsed or checked again."""
    if name not in NAMES or not set(given) <= set(field_names(name)):
        raise UnknownRecordError(name)
    record: object = object.__new__(_class(name))
    values = given if len(given) == len(field_names(name)) else {**defaults(name), **given}
    for key in field_names(name):
        object.__setattr__(record, key, values[key])
    return record


def _class(name: str) -> type:
    if name in RECORDS:
        return RECORDS[name]
    # Slow to import, and few models need it.
    from formulae.transforms import BSpline, Polynomial

    return {"BSpline": BSpline, "Polynomial": Polynomial}[name]
