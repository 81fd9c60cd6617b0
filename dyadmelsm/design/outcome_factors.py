"""How the formulas of several outcomes read each other: by their levels and deviations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.couples_outcome import is_couples_outcome
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.coding import Latent, Unknown
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.linear import LinearForm
from dyadmelsm.formula.outcome import latent_use, uses
from dyadmelsm.formula.scope import Scope, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import arguments, is_by_day, is_steady, linear_form


def uses_any(factor: Node, formula: Formula) -> bool:
    return any(any(uses(factor, each.outcome)) for each in formula.each)


def standardised(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    return (values - known.mean()) / (known.std() or 1.0) if len(known) else values


def check_outcomes(formula: Formula, outcomes: Sequence[Value], scope: Scope) -> None:
    """Each must be a person's answer on each occasion. The values are those of the whole grid."""
    assert scope.index is not None
    grid = scope.index.grid
    for each, value in zip(formula.each, outcomes, strict=True):
        if is_couples_outcome(value):
            raise DataError(
                f'"{each.outcome}" is the same for both members, and each of several outcomes needs '
                "their own answers. Remove its formula; it can still be a predictor."
            )
        answers = np.bincount(grid.person[~value.missing])
        if (answers > 1).any() and is_steady(value, grid.person):
            raise DataError(
                f'"{each.outcome}" never changes within a person, so it is no outcome of the diary. '
                "Remove its formula. It can be a predictor, or the outcome of fit.second_stage()."
            )


def unknowns_of(form: LinearForm, name: str, steady: bool, of_couple: bool) -> dict[Unknown, float]:
    """A value is its level plus a deviation, or its level alone if it never changes."""
    weights: dict[Unknown, float] = {}
    for reading, weight in form.weights.items():
        level = Unknown(name, reading.of_partner and not of_couple)
        changes = not (reading.level or steady)
        for unknown in (level, replace(level, lag=reading.lag)) if changes else (level,):
            weights[unknown] = weights.get(unknown, 0.0) + weight
    return {unknown: weight for unknown, weight in weights.items() if weight}


def outcome_factors(formula: Formula, learned: Mapping[object, object]) -> dict[Node, Latent]:
    """Each factor that is made of an outcome, without its average or stand-in."""
    found = {}
    for each in formula.equations:
        for part, side in each.parts.items():
            for factor in (f for f in side.factors if uses_any(f, formula)):
                if part.startswith(("tau_", "error")) or factor.is_call("offset"):
                    raise FormulaError(
                        f'"{factor}" is computed from an outcome, which '
                        f"{'an offset' if part == 'mu' else part} cannot be. Remove it."
                    )
                found[factor] = latent = _latent(factor, formula, learned)
                _check_own(factor, latent, str(each.outcome), part)
    return found


def _latent(factor: Node, formula: Formula, learned: Mapping[object, object]) -> Latent:
    for each in formula.equations:
        name = str(each.outcome)
        if (use := latent_use(factor, each.outcome)) and not use.mean:
            return Latent(
                str(factor), ((Unknown(name, use.of_partner, use.lag), 1.0),), is_lag=True
            )
    form = _around_moving_mean(linear_form(factor, learned), learned)
    for each in formula.equations:
        outcome = linear_form(each.outcome, learned)
        (own, *others) = outcome.weights
        if not others and {reading.variable for reading in form.weights} == {own.variable}:
            # In the outcome's units, which center() or scale() may have changed.
            scaled = {r: w / outcome.weights[own] for r, w in form.weights.items()}
            form = LinearForm(scaled, form.constant - outcome.constant * sum(scaled.values()))
            weights = unknowns_of(form, str(each.outcome), False, False)
            is_lag = all(unknown.lag for unknown in weights)
            return Latent(str(factor), tuple(weights.items()), form.constant, is_lag=is_lag)
    name = next(str(each.outcome) for each in formula.equations if any(uses(factor, each.outcome)))
    raise FormulaError(
        f'"{factor}" is not linear in one outcome. With several outcomes, write {name} inside '
        "lag(), within(), between(), partner(), center() or dyad_mean(), and products with a colon."
    )


def _around_moving_mean(form: LinearForm, learned: Mapping[object, object]) -> LinearForm:
    """With within(x, day) as within(x), since an outcome's moving mean holds the day's level."""
    total = LinearForm({}, form.constant)
    for reading, weight in form.weights.items():
        own = LinearForm({reading: weight})
        if is_by_day(reading.variable) and reading.variable.is_call("within"):
            (inner,) = linear_form(arguments(reading.variable)["x"], learned).weights
            own = LinearForm({replace(reading, variable=inner.variable): weight})
            own -= own.level()
        total += own
    return total


def _check_own(factor: Node, latent: Latent, outcome: str, part: str) -> None:
    if latent.weights[0][0].variable != outcome or (latent.is_lag and part == "mu"):
        return
    if not (latent.steady and part == "sigma"):
        raise FormulaError(
            f'"{factor}" cannot stand in a formula of {outcome} itself. With several outcomes, its '
            f"mean takes lag({outcome}) and lag(partner({outcome})), its sigma between({outcome}), and "
            "rho holds what partners share on one occasion."
        )
