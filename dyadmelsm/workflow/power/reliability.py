"""The items of a planned study, and the errors that give their mean a stated reliability."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.replicates import check_count
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.kalman import Kalman
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.parts import own_part

type Items = int | Mapping[str, int] | None


def with_items(formula: Formula, items: Items) -> Formula:
    """So many for every outcome, or for those named. One item is the outcome itself, with error."""
    if items is None:
        return formula
    each, texts = {str(own.outcome): own for own in formula.each}, list(formula.texts)
    for name, count in (
        items if isinstance(items, Mapping) else dict.fromkeys(each, items)
    ).items():
        if name not in each:
            raise FormulaError(f'There is no outcome "{name}". {suggestion(name, each)}')
        check_count("items", count)
        if each[name].items:
            raise FormulaError(f'The formula lists the items of "{name}" already. Remove items=.')
        if count > 1:
            texts.append(f"{name} =~ {' + '.join(f'{name}_{n + 1}' for n in range(count))}")
        elif "error" not in each[name].parts:
            texts.append(f"{own_part('error', name) if formula.equations else 'error'} ~ 1")
    return Formula(*texts)


def errors_for(design: Design, values: Floats, reliability: float) -> dict[str, float]:
    """Equal errors, at which the items' omega within a typical person is the `reliability`."""
    if not isinstance(reliability, Real) or not 0 < reliability < 1:
        raise ValueError(f"reliability lies between 0 and 1, not at {reliability!r}.")
    measured = [(k, outcome) for k, outcome in enumerate(design.outcomes) if outcome.items]
    found = {}
    for k, outcome in measured:
        loadings = [
            np.abs(values[list(x.loading)]).mean() if x.loading else 1 for x in outcome.items
        ]
        true = sum(loadings) ** 2 * _variance_within(design, values, k)
        sd = float(np.sqrt(true * (1 - reliability) / reliability / len(loadings)))
        for p in design.parameters[: design.n_free]:
            if p.part in [item.error for item in outcome.items] and p.term == "Intercept":
                if p.kind == "coef":
                    found[p.name] = float(np.log(sd))
                elif (p.kind, p.group) == ("sd", "residual"):
                    found[p.name] = sd
    return found


def _variance_within(design: Design, values: Floats, k: int) -> float:
    """What the predictors leave of the state, with all that carries over: a forecast from no answers."""
    draws = PooledDraws.of_new_persons(design, values[None], np.random.default_rng(0))
    assert design.joint is not None and draws.joint is not None
    joint = replace(draws.joint, effects=0 * draws.joint.effects)
    typical = PooledDraws(draws.values, [0 * each for each in draws.effects], joint)
    forecast = Kalman(typical.process(design.joint), answered=False).forecasts()[k]
    return float(np.mean(forecast.rows.sigma**2))
