"""Each row's linear predictors, given the parameters and the random effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.families.base import Observed, Predicted
from dyadmelsm.formula.coding import Column, Latent, Unknown
from dyadmelsm.probability.links import Array, link

# A column's values in some sum, or None to leave it out.
type Reading = Callable[[Column], Floats | None]


@dataclass(frozen=True, eq=False)
class Coefficients:
    """`values` holds the reported parameters, and `effects` each grouping's (levels, effects)."""

    design: Design
    values: Array
    effects: Sequence[Array]
    xp: Any
    latent: Callable[[Latent], Array] | None = None  # each row's value of a latent factor

    def predictor(self, part: str) -> Array:
        return self._sum(part, lambda column: column.values, self._value)

    def level(self, part: str) -> Array:
        """For each row, the person's mean: what never changes, and the rest at its average."""

        def at_average(latent: Latent) -> Array:
            return self._value(latent) if latent.steady else self.design.latent_average(latent)

        return self._sum(part, lambda c: c.steady * self.design.average(c), at_average, True)

    def moving_mean(self, part: str) -> Array:
        """The level, with the terms that the calendar fixes and the occasion's own effects."""
        design, mean = self.design, self.level(part)
        if not design.explains(part):
            return mean

        def on_calendar(column: Column) -> Floats | None:
            if not design.moves_mean(column.key, column.latents):
                return None
            return column.values - column.steady * design.average(column)

        mean = mean + self._sum(part, on_calendar, self._value, True)
        for grouping, drawn in zip(design.groupings, self.effects, strict=True):
            if not grouping.steady:
                mean = self._with_random(mean, part, lambda c: c.values, grouping, drawn)
        return mean

    def slopes(self, part: str, variable: str | None = None) -> dict[Unknown, Array]:
        """Of a part in each deviation that it reads, or one variable's, at the latent factors' present values."""
        slopes: dict[Unknown, Array] = {}
        for latents in self._products(part):
            read = [u for x in latents for u, _ in x.weights if u.lag is not None]
            if not any(variable in (None, unknown.variable) for unknown in read):
                continue
            coefficient = self._of_product(part, lambda column: column.values, latents, False)
            for latent in latents:
                rest = prod((self._value(x) for x in latents if x is not latent), start=coefficient)
                for unknown, weight in latent.weights:
                    if unknown in read and variable in (None, unknown.variable):
                        slopes[unknown] = slopes.get(unknown, 0.0) + weight * rest
        return slopes

    def by_product(self, part: str) -> dict[tuple[Latent, ...], Array]:
        """What multiplies each product of latent factors, the empty one first."""
        return {
            latents: self._of_product(part, lambda column: column.values, latents, False)
            for latents in self._products(part)
        }

    def _value(self, latent: Latent) -> Array:
        """Without a process only the outcome's own level is known, and stand-ins serve for the rest."""
        if self.latent:
            return self.latent(latent)
        if latent.weights == ((Unknown(self.design.outcome.name), 1.0),):
            return self.level("mu") + latent.constant
        return latent.observed

    def _products(self, part: str) -> list[tuple[Latent, ...]]:
        return list(dict.fromkeys([(), *(c.latents for c in self.design.columns(part))]))

    def _of_product(
        self, part: str, read: Reading, latents: tuple[Latent, ...], steady_only: bool
    ) -> Array:
        return self.total(part, lambda c: read(c) if c.latents == latents else None, steady_only)

    def _sum(
        self, part: str, read: Reading, value: Callable[[Latent], Array], steady_only: bool = False
    ) -> Array:
        """As `total`, with each column times the `value` of its latent factors."""
        columns, total = self.design.columns(part), self._of_product(part, read, (), steady_only)
        for latents in self._products(part)[1:]:
            if all(read(c) is None for c in columns if c.latents == latents):
                continue
            factor = prod(map(value, latents))
            if not (isinstance(factor, float | np.ndarray) and not np.any(factor)):
                total = total + self._of_product(part, read, latents, steady_only) * factor
        return total

    def total(self, part: str, read: Reading, steady_only: bool = False) -> Array:
        """The sum over a part's columns, fixed and random, of coefficient times reading."""
        total = self.fixed(part, read)
        for grouping, drawn in zip(self.design.groupings, self.effects, strict=True):
            if grouping.steady or not steady_only:
                total = self._with_random(total, part, read, grouping, drawn)
        return total

    def fixed(self, part: str, read: Reading) -> Array:
        design, xp = self.design, self.xp
        predictor, member = design.predictors[part], design.index.member
        coefs, columns = [self.values[..., :1]], [np.zeros(len(member))]
        for column, coef in zip(predictor.columns, predictor.coef, strict=True):
            if (x := read(column)) is not None:
                coefs.append(link(design.parameters[coef[0]].link, self.values[..., coef], xp))
                columns += [x * (member == 0), x * (member == 1)]
        # Rows first in memory, as the random effects' sums come.
        total = (np.column_stack(columns) @ xp.concatenate(coefs, axis=-1).T).T
        return sum((x for x in map(read, predictor.offsets) if x is not None), total)

    def _with_random(
        self, total: Array, part: str, read: Reading, grouping: Grouping, drawn: Array
    ) -> Array:
        plain = {}
        for e, effect in enumerate(grouping.effects):
            if effect.part != part or (x := read(effect.column)) is None:
                continue
            x = x * self.design.rows_of(effect.member)
            stretches = [
                self.values[..., [spread.slope]] * (spread.column.values - spread.centre)
                for spread in effect.spreads
                if spread.by_occasion
            ]
            if stretches:
                total = total + drawn[..., e][..., grouping.level] * x * self.xp.exp(sum(stretches))
            else:
                plain[e] = x
        if not plain:
            return total
        weights = np.column_stack(list(plain.values()))
        if self.xp is not np:
            return total + (drawn[:, list(plain)][grouping.level] * weights).sum(axis=-1)
        from scipy import sparse

        rows, columns = np.nonzero(weights)
        places = grouping.level[rows] * len(grouping.effects) + np.array(list(plain))[columns]
        flat = drawn.reshape(*drawn.shape[:-2], -1)
        matrix = sparse.csr_array(
            (weights[rows, columns], (rows, places)), (len(weights), flat.shape[-1])
        )
        return total + (matrix @ flat.T).T


def predicted(design: Design, values: Array, effects: Sequence[Array], xp: Any = np) -> Predicted:
    design.check_not_retired()
    coefficients = Coefficients(design, values, effects, xp)
    parts = {part: coefficients.predictor(part) for part in design.predictors}
    return Predicted(parts, values, design.index.member, design.outcome.trials, xp)


def observed(design: Design, values: Array, given: Mask | None = None) -> Observed:
    """By default the second member is given the first, so that rows sum to the joint density."""
    phi = values[..., list(design.ar)] if design.ar else None
    given = design.index.member == 1 if given is None else given
    return Observed(design.outcome.values, design.index, given, phi)


def log_density(design: Design, rows: Predicted, given: Mask | None = None) -> Array:
    """Of each answer, given the past and, in the rows `given`, the partner's on that occasion."""
    return design.family.log_density(rows, observed(design, rows.values, given))
