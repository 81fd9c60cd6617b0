"""The true values that a planned study is simulated from: given, a pilot's, or defaults."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from dyadmelsm.density.parameter_values import named_values, whole_values
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError
from dyadmelsm.families.continuous import scale_middle
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.probability.parameters import Parameter
from dyadmelsm.workflow.power.reliability import errors_for

GIVEN, DEFAULT, PILOT, RELIABILITY = "given", "default", "pilot", "reliability"
_ICC, _RHO, _PARTNERS, USUAL_RELIABILITY = 0.4, 0.3, 0.3, 0.7
_INTERCEPT_SDS = {"mu": 0.5, "sigma": 0.3, "zero": 0.5, "rho": 0.2, "item": 0.3, "error": 0.3}
_SLOPE_SD = 0.1


def assumed_values(
    design: Design,
    effects: Mapping[str, float],
    icc: float | None,
    rho: float | None,
    pilot: Mapping[str, float] | None,
    reliability: float | None = None,
) -> pd.DataFrame:
    """The `value` of each free parameter, and its `source`."""
    free = design.parameters[: design.n_free]
    if pilot is None:
        layers = [(DEFAULT, {p.name: 0.0 for p in free} | _of_each(design, _defaults))]
    elif icc is not None:
        raise ValueError(
            'A pilot has its own scale. In place of icc, give effects={"1|person": SD}.'
        )
    else:
        layers = [(PILOT, dict(pilot))]
    if icc is not None:
        if not 0 <= icc < 1:
            raise ValueError(f"icc lies from 0 to below 1, not at {icc!r}.")
        layers.append(
            (
                "icc",
                _needed(
                    "icc",
                    "random intercept in the mean",
                    _of_each(design, partial(_from_icc, icc=icc)),
                ),
            )
        )
    if rho is not None:
        if not abs(rho) < 1:
            raise ValueError(f"rho lies between -1 and 1, not at {rho!r}.")
        layers.append(
            (
                "rho",
                _needed(
                    "rho", "residual correlation", _of_each(design, partial(_from_rho, rho=rho))
                ),
            )
        )
    layers.append((GIVEN, _given(design, effects)))
    if wrong := sorted(set(layers[-1][1]) - {p.name for p in free}):
        raise FormulaError(f'"{wrong[0]}" follows from an SD and its slopes. Give that SD instead.')
    rows = {name: (value, source) for source, layer in layers for name, value in layer.items()}
    values = whole_values(design, {name: value for name, (value, _) in rows.items()})
    if reliability is not None or pilot is None:
        errors = errors_for(
            design, values, USUAL_RELIABILITY if reliability is None else reliability
        )
        errors = {name: x for name, x in errors.items() if name not in layers[-1][1]}
        if reliability is not None and not errors:
            raise FormulaError(
                "reliability= would change nothing: the model has no error that it could set. Pass "
                "items= too, and leave the errors out of effects=."
            )
        rows |= {name: (value, RELIABILITY) for name, value in errors.items()}
    if wrong := [p.name for p in free if p.name not in rows]:
        raise FormulaError(f'The pilot has no "{wrong[0]}". Give it in effects=.')
    index = pd.Index([p.name for p in free], name="name")
    return pd.DataFrame([rows[name] for name in index], index, ["value", "source"])


def _given(design: Design, effects: Mapping[str, float]) -> dict[str, float]:
    try:
        return named_values(design, effects)
    except FormulaError as error:
        if design.roles or not any("[" in str(name) for name in effects):
            raise
        raise FormulaError(f'{error} For each role\'s own, pass roles=("woman", "man").') from None


def _needed(argument: str, what: str, values: dict[str, float]) -> dict[str, float]:
    if not values:
        raise FormulaError(
            f"{argument}= would change nothing: this model has no {what} that it could set. Change "
            "the formula, or give values in effects=."
        )
    return values


def _of_each(design: Design, values: Callable[[Design], dict[str, float]]) -> dict[str, float]:
    """Each outcome's values, under their names in the whole."""
    return {
        (own.qualified or own.names)[own.names.index(name)]: value
        for own in design.equations or [design]
        for name, value in values(own).items()
    }


def _defaults(design: Design) -> dict[str, float]:
    usual = {p.name: _usual(design, p) for p in design.parameters[: design.n_free]}
    usual |= {design.names[place]: x for place, x in design.family.usual_values().items()}
    return usual | _from_icc(design, _ICC) | _from_rho(design, _RHO)


def _usual(design: Design, parameter: Parameter) -> float:
    intercept = parameter.term == "Intercept"
    if (parameter.kind == "sd" and parameter.group == "residual") or parameter.term == "loading":
        return 1.0
    if parameter.kind == "sd":
        return _INTERCEPT_SDS[kind_of(parameter.part)] if intercept else _SLOPE_SD
    if parameter.kind == "cor":
        same = (parameter.part, parameter.term) == (parameter.part2, parameter.term2)
        return _PARTNERS * (same and intercept)
    if (parameter.kind, parameter.part) == ("coef", "mu") and intercept:
        return scale_middle(design.family.bounds)
    return 0.0


def _from_icc(design: Design, icc: float) -> dict[str, float]:
    """The mean's random intercepts share `icc` equally. With the residual they have variance 1."""
    family = design.family
    intercepts = [p for p in design.parameters if (p.term, p.part2) == ("Intercept", None)]
    levels = [p for p in intercepts if (p.kind, p.part) == ("sd", "mu")]
    if not levels or not family.has_residual:
        return {}
    total = 1.0 if family.is_numeric else float(family.residual_sd()) ** 2 / (1 - icc)
    each = np.sqrt(icc * total / len({p.group for p in levels}))
    sds = {p.name: float(each) for p in levels}
    for parameter in (p for p in intercepts if p.part == "sigma"):
        if parameter.group == "residual":
            sds[parameter.name] = float(np.sqrt(1 - icc))
        elif parameter.kind == "coef":
            sds[parameter.name] = float(np.log(1 - icc) / 2)
    return sds


def _from_rho(design: Design, rho: float) -> dict[str, float]:
    values = {"rho": rho, "rho~Intercept": float(np.arctanh(rho))}
    return {name: value for name, value in values.items() if name in design.names}
