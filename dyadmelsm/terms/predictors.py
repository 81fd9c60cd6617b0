"""Each row's mean, log SD and Fisher z of rho, given the parameters and the random effects."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dyadmelsm.design.design import Design
from dyadmelsm.formula.coding import Column
from dyadmelsm.terms.links import Array, link


def linear_predictors(
    design: Design, values: Array, effects: Sequence[Array], xp: Any
) -> dict[str, Array]:
    """`values` holds the reported parameters, and `effects` each grouping's (levels, effects)."""
    mean = latent_mean(design, values, effects, xp) if design.has_latent_terms else None
    # Any row of the partner has the partner's mean; without one, the lag's weight is 0.
    row_of = np.zeros(2 * len(design.index.dyads), int)
    row_of[design.index.person] = np.arange(len(design.y))

    def value(column: Column) -> Array:
        latent = column.latent
        if latent is None or mean is None:
            return column.values
        centre = mean[..., row_of[design.index.person ^ latent.of_partner]]
        return column.values * latent.weight * (latent.reference - centre)

    return {
        part: _total(design, values, _products(design, part, values, effects, xp), value)
        for part in design.predictors
    }


def latent_mean(design: Design, values: Array, effects: Sequence[Array], xp: Any) -> Array:
    """For each row, the person's mean: what never changes, and the rest at its average."""
    products = _products(design, "mu", values, effects, xp, steady_only=True)
    observed = ((column, coef) for column, coef in products if column.latent is None)
    return _total(design, values, observed, lambda column: column.steady * design.average(column))


def _total(
    design: Design,
    values: Array,
    products: Iterator[tuple[Column, Array]],
    value: Callable[[Column], Array],
) -> Array:
    nothing = values[..., :1] * np.zeros(len(design.y))
    return sum((coef * value(column) for column, coef in products), start=nothing)


def _products(
    design: Design,
    part: str,
    values: Array,
    effects: Sequence[Array],
    xp: Any,
    steady_only: bool = False,
) -> Iterator[tuple[Column, Array]]:
    """Each column of a part with its coefficient in each row."""
    predictor = design.predictors[part]
    for column, coef in zip(predictor.columns, predictor.coef, strict=True):
        linked = link(design.parameters[coef[0]].link, values[..., coef], xp)
        yield column, linked[..., design.index.member]
    for grouping, drawn in zip(design.groupings, effects, strict=True):
        for e, effect in enumerate(grouping.effects):
            if effect.part != part or (steady_only and not grouping.steady):
                continue
            coef = drawn[..., e][..., grouping.level] * design.rows_of(effect.member)
            for spread in (spread for spread in effect.spreads if spread.by_occasion):
                centred = spread.column.values - spread.centre
                coef = coef * xp.exp(values[..., [spread.slope]] * centred)
            yield effect.column, coef
