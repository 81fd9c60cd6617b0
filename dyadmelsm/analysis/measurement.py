"""How well the items tell the true state, and how much that state varies.

Reliability is true variance over true plus error variance: McDonald's omega for the items' mean. In a
diary it is each person's own, from the variances that their model implies, averaged over persons
(Schuurman & Hamaker, 2019).
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.effect_sizes import average_squared_sd, total_variance
from dyadmelsm.analysis.standardising import Standardiser
from dyadmelsm.design.design import Item
from dyadmelsm.display.tables import number
from dyadmelsm.errors import listing

LOADING, RELIABILITY, TRUE_SD = "standardised loading", "reliability", "true SD"
SCORE, WITHIN, BETWEEN, TOTAL = "the items' mean", "within", "between", "total"

type Key = tuple[str, str, str | None]  # a quantity, what it is of, and the role


class Measurement:
    """Of one outcome that has items or error."""

    def __init__(self, standardiser: Standardiser) -> None:
        self.standardiser, self.design = standardiser, standardiser.design
        self.items, self.roles = self.design.outcome.items, self.design.roles or (None,)
        self.is_within = standardiser.has_two_levels

    @cached_property
    def draws(self) -> dict[Key, Floats]:
        """NaN in a draw in which nobody is stationary."""
        with np.errstate(invalid="ignore"):
            return {
                (quantity, of, role): values
                for member, role in enumerate(self.roles)
                for quantity, of, values in self._of_member(member)
            }

    def _of_member(self, member: int) -> Iterator[tuple[str, str, Floats]]:
        own, true = self.standardiser, self._variance(member)
        loadings = [self._loading(item, member) for item in self.items]
        errors = [self._variance(member, item) for item in self.items]

        def average(x: Floats) -> Floats:
            return own.persons.mean(x, own.among(member)) if self.is_within else x.ravel()

        if len(self.items) > 1:
            shared = sum(map(np.abs, loadings)) ** 2 * true
            yield RELIABILITY, SCORE, average(shared / (shared + sum(errors)))
        for item, loading, error in zip(self.items, loadings, errors, strict=True):
            share = loading**2 * true / (loading**2 * true + error)
            yield RELIABILITY, item.name, average(share)
            yield LOADING, item.name, average(np.sign(loading) * np.sqrt(share))
        yield TRUE_SD, WITHIN if self.is_within else TOTAL, average(np.sqrt(true))
        if (between := own.variance_of_levels(member)) is not None:
            yield TRUE_SD, BETWEEN, np.sqrt(between)

    def _loading(self, item: Item, member: int) -> Floats:
        values = self.standardiser.values[:, None, None]
        return values[..., item.loading[member]] if item.loading else np.ones(values.shape[:3])

    def _variance(self, member: int, item: Item | None = None) -> Floats:
        """(draws, couples, members): of the true state, or of an item's error."""
        own, role = self.standardiser, self.roles[member]
        if self.is_within:
            variances = own.persons.variances
            if item:
                return variances.errors[own.part(item.error)]
            return variances.total[self.design.outcome.name]
        if item:
            return average_squared_sd(self.design, own.values, item.error, member)[:, None, None]
        return total_variance(self.design, own.values, role)[:, None, None]

    def standardised_loadings(self) -> pd.DataFrame:
        """A column for each parameter, by its name among all outcomes. A shared one averages the roles."""
        names, found = self.design.qualified or self.design.names, {}
        for item in self.items:
            for place in item.loading:
                roles = (r for r, p in zip(self.roles, item.loading, strict=False) if p == place)
                each = [self.draws[LOADING, item.name, role] for role in roles]
                found[names[place]] = np.mean(each, axis=0)
        return pd.DataFrame(found, range(len(self.standardiser.values)))

    def in_words(self, quantity: str, of: str, named: Callable[[str], str] = str) -> str:
        """The posterior mean for each role."""
        means = {role: np.nanmean(self.draws[quantity, of, role]) for role in self.roles}
        return listing(
            f"{number(x)} ({named(role)})" if role else number(x) for role, x in means.items()
        )

    @property
    def score(self) -> str:
        """What the answers come to."""
        return SCORE if len(self.items) > 1 else self.items[0].name

    @property
    def reliability_note(self) -> str:
        where = " within persons" if self.is_within else ""
        return (
            f"The model implies a reliability{where} of {self.in_words(RELIABILITY, self.score)} "
            f"for {self.score}."
        )

    @property
    def standardised_notes(self) -> list[str]:
        sds = (
            f"{self.in_words(TRUE_SD, level)}{where}"
            for level, where in (
                (WITHIN, " within persons"),
                (BETWEEN, " between them"),
                (TOTAL, ""),
            )
            if (TRUE_SD, level, self.roles[0]) in self.draws
        )
        notes = [f"The true SD of {self.design.outcome.name} is {', and '.join(sds)}."]
        if len(self.items) > 1:
            first, where = self.items[0].name, " within persons" if self.is_within else ""
            notes.append(
                f"A standardised loading is the item's correlation with the state{where}; that of "
                f"{first} is {self.in_words(LOADING, first)}."
            )
        return notes
