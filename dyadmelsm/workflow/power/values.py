"""The true values of a planned study: those given, a pilot's, and defaults for the rest."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from dyadmelsm.density.parameter_values import named_values, whole_values
from dyadmelsm.design.design import Design, Parameter
from dyadmelsm.errors import FormulaError

GIVEN, DEFAULT, PILOT = "given", "default", "pilot"
_ICC, _RHO, _PARTNERS = 0.4, 0.3, 0.3
_INTERCEPT_SDS = {"mu": 0.5, "sigma": 0.3, "rho": 0.2}
_SLOPE_SD = 0.1
_OTHERS = {"nu": 7.0, "alpha": 2.0}


def assumed_values(
    design: Design,
    effects: Mapping[str, float],
    icc: float | None,
    rho: float | None,
    pilot: Mapping[str, float] | None,
) -> pd.DataFrame:
    """The `value` of each free parameter, and its `source`."""
    free = design.parameters[: design.n_free]
    if pilot is None:
        usual = {p.name: _usual(design, p) for p in free} | _thresholds(design)
        layers = [(DEFAULT, usual | _from_icc(design, _ICC) | _from_rho(design, _RHO))]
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
            ("icc", _needed("icc", "random intercept in the mean", _from_icc(design, icc)))
        )
    if rho is not None:
        if not abs(rho) < 1:
            raise ValueError(f"rho lies between -1 and 1, not at {rho!r}.")
        layers.append(("rho", _needed("rho", "residual correlation", _from_rho(design, rho))))
    layers.append((GIVEN, _given(design, effects)))
    for name in set(layers[-1][1]) - {p.name for p in free}:
        raise FormulaError(f'"{name}" follows from an SD and its slopes. Give that SD instead.')
    rows = {name: (value, source) for source, layer in layers for name, value in layer.items()}
    whole_values(design, {name: value for name, (value, _) in rows.items()})
    for name in (p.name for p in free if p.name not in rows):
        raise FormulaError(f'The pilot has no "{name}". Give it in effects=.')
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


def _usual(design: Design, parameter: Parameter) -> float:
    intercept = parameter.term == "Intercept"
    if parameter.kind == "sd" and parameter.group == "residual":
        return 1.0
    if parameter.kind == "sd":
        return _INTERCEPT_SDS[parameter.part] if intercept else _SLOPE_SD
    if parameter.kind == "cor":
        same = (parameter.part, parameter.term) == (parameter.part2, parameter.term2)
        return _PARTNERS * (same and intercept)
    if (parameter.kind, parameter.part) == ("coef", "mu") and intercept:
        return scale_middle(design.response.bounds)
    return _OTHERS.get(parameter.term, 0.0) if parameter.kind == "other" else 0.0


def scale_middle(bounds: tuple[float, float]) -> float:
    """Midway between a scale's ends, or 2 from its only one."""
    inside = [end + 2 * side for end, side in zip(bounds, (1, -1), strict=True) if np.isfinite(end)]
    return float(np.mean(inside)) if inside else 0.0


def _thresholds(design: Design) -> dict[str, float]:
    """Those that give a typical person each category equally often."""
    quantile = special.logit if design.response.link == "logit" else special.ndtri
    return {
        design.names[place]: float(quantile(k / (len(places) + 1)))
        for places in design.response.thresholds
        for k, place in enumerate(places, 1)
    }


def _from_icc(design: Design, icc: float) -> dict[str, float]:
    """The mean's random intercepts share `icc` equally. With the residual they have variance 1."""
    response = design.response
    intercepts = [p for p in design.parameters if (p.term, p.part2) == ("Intercept", None)]
    levels = [p for p in intercepts if (p.kind, p.part) == ("sd", "mu")]
    if not levels or response.link == "log":
        return {}
    total = 1.0 if response.is_numeric else response.latent_variance / (1 - icc)
    each = np.sqrt(icc * total / len({p.group for p in levels}))
    found = {p.name: float(each) for p in levels}
    for parameter in (p for p in intercepts if p.part == "sigma"):
        if parameter.group == "residual":
            found[parameter.name] = float(np.sqrt(1 - icc))
        elif parameter.kind == "coef":
            found[parameter.name] = float(np.log(1 - icc) / 2)
    return found


def _from_rho(design: Design, rho: float) -> dict[str, float]:
    values = {"rho": rho, "rho~Intercept": float(np.arctanh(rho))}
    return {name: value for name, value in values.items() if name in design.names}
