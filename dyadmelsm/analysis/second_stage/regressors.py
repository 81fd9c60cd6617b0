"""Regressors that are products of known values and of effects that are not known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Factor:
    """Member m's value is the effect in `slots[m]`, less `shift[m]`."""

    slots: list[int]
    shift: Floats  # (2, couples), or broadcast to it

    def at(self, effects: Floats) -> Floats:
        return effects[..., self.slots, :] - self.shift


@dataclass(frozen=True, eq=False)
class Product:
    """One term's value for each member."""

    known: Floats  # (2, couples)
    factors: Sequence[Factor] = ()
    shared: bool = False

    @property
    def is_couples(self) -> bool:
        first, second = (sorted(factor.slots[m] for factor in self.factors) for m in (0, 1))
        return (
            first == second and np.ptp(self.known, axis=0).max() <= 1e-12 * np.abs(self.known).max()
        )


@dataclass(frozen=True)
class Layout:
    """The rows that a couple has in a regression: one for each member, or one for both."""

    roles: tuple[str, ...]
    members: int
    of_couple: bool = False

    @property
    def rows(self) -> int:
        return 1 if self.of_couple else self.members

    def roles_of(self, product: Product) -> tuple[str | None, str | None]:
        """Whose coefficient each member's value has."""
        if not self.roles or product.shared or (self.of_couple and product.is_couples):
            return None, None
        return self.roles[0], self.roles[1]

    def centre(self, values: Floats) -> Floats:
        """The mean of each role, or of all."""
        own = values[: self.members]
        by_role = self.roles and not np.isnan(own).all(axis=1).any()
        return np.nanmean(own, axis=1 if by_role else None, keepdims=True)

    def centred(self, values: Floats) -> Floats:
        return np.nan_to_num(values - self.centre(values))


@dataclass(frozen=True, eq=False)
class Regressors:
    """Entry k adds `known[k]` times its factors to one row of one coefficient's column.

    In a couple's row, a coefficient without a role multiplies the mean of both members' values.
    """

    labels: list[tuple[int, str | None]]  # each coefficient's product and role
    places: Integers  # (products, 2): each member's coefficient
    rows: int
    row: Integers
    place: Integers
    known: Floats  # (entries, couples)
    slots: Integers  # (factors, entries), with -1 for a factor of 1
    shifts: Floats  # (factors, entries, couples)

    @classmethod
    def of(cls, products: Sequence[Product], layout: Layout) -> "Regressors":
        roles = [layout.roles_of(product) for product in products]
        pairs = [(m, j) for m in range(layout.members) for j in range(len(products))]
        labels = list(dict.fromkeys((j, roles[j][m]) for m, j in pairs))
        places = np.array([[labels.index((j, x)) for x in own] for j, own in enumerate(roles)])
        depth, couples = max(len(p.factors) for p in products), products[0].known.shape[1]
        known = np.empty((len(pairs), couples))
        slots, shifts = np.full((depth, len(pairs)), -1), np.zeros((depth, *known.shape))
        for k, (m, j) in enumerate(pairs):
            known[k] = products[j].known[m] / (2 if layout.of_couple and not roles[j][m] else 1)
            for d, factor in enumerate(products[j].factors):
                slots[d, k] = factor.slots[m]
                shifts[d, k] = np.broadcast_to(factor.shift, (2, couples))[m]
        member, product = np.transpose(pairs)
        row, place = member % layout.rows, places[product, member]
        return cls(labels, places, layout.rows, row, place, known, slots, shifts)

    @property
    def is_linear(self) -> bool:
        return len(self.slots) == 1

    @cached_property
    def row_of_coefficients(self) -> Integers:
        """The first in which each stands."""
        return self.row[np.unique(self.place, return_index=True)[1]]

    def at(self, effects: Floats) -> Floats:
        """From (chains, slots, couples) to (chains, rows, coefficients, couples)."""
        entries = self.known * self._factors(effects).prod(axis=1)
        return (self._to_columns @ entries).reshape(len(effects), self.rows, len(self.labels), -1)

    def fitted(self, coef: Floats, effects: Floats) -> Floats:
        entries = self.known * self._factors(effects).prod(axis=1)
        return (self._to_rows * coef[:, None, self.place]) @ entries

    def slopes(self, coef: Floats, effects: Floats) -> Floats:
        """The derivative of `fitted`: (chains, rows, slots, couples)."""
        chains, size, couples = effects.shape
        factors = None if self.is_linear else self._factors(effects)
        total = np.zeros((chains, self.rows * size, couples))
        for d, slots in enumerate(self.slots):
            others = 1 if factors is None else np.delete(factors, d, axis=1).prod(axis=1)
            feeds = (np.arange(self.rows * size)[:, None] == self.row * size + slots) & (slots >= 0)
            total += (feeds * coef[:, None, self.place]) @ (self.known * others)
        return total.reshape(chains, self.rows, size, couples)

    def _factors(self, effects: Floats) -> Floats:
        with_one = np.concatenate([effects, np.ones_like(effects[:, :1])], axis=1)
        return with_one[:, self.slots] - self.shifts

    @cached_property
    def _to_rows(self) -> Floats:
        return np.eye(self.rows)[:, self.row]

    @cached_property
    def _to_columns(self) -> Floats:
        size = len(self.labels)
        return np.eye(self.rows * size)[:, self.row * size + self.place]
