"""Each row's linear predictors, given the parameters and the random effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.design.design import Design, Grouping
from dyadmelsm.families.base import Observed, Predicted
from dyadmelsm.formula.coding import Column, Latent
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

    def predictor(self, part: str) -> Array:
        total = self.total(part, lambda column: None if column.latent else column.values)
        for latent in dict.fromkeys(c.latent for c in self.design.columns(part) if c.latent):
            total = total + self._latent_term(part, latent)
        return total

    @cached_property
    def latent_mean(self) -> Array:
        """For each row, the person's mean: what never changes, and the rest at its average."""

        def at_average(column: Column) -> Floats | None:
            return None if column.latent else column.steady * self.design.average(column)

        return self.total("mu", at_average, steady_only=True)

    def _latent_term(self, part: str, latent: Latent) -> Array:
        index, centre = self.design.index, self.latent_mean
        if latent.of_partner:
            # Any row of the partner has the partner's mean; without one, the weight is 0.
            row_of = np.zeros(2 * len(index.dyads), int)
            row_of[index.person] = np.arange(len(index))
            centre = centre[..., row_of[index.person ^ 1]]
        slope = self.total(part, lambda c: c.values * latent.weight if c.latent is latent else None)
        return slope * (latent.reference - centre)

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
