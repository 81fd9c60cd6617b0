"""Covariances between the prompts of one day, with the persons' levels taken out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import EVERY, Floats, Integers, Mask
from dyadmelsm.data.index import Index


def by_day(values: Floats, grid: Index) -> tuple[Floats, Integers]:
    """From (slots, variables) to (days, prompts, series), with each day's couple.

    A variable has a series for each member. Each is centred on the person's mean.
    """
    values = values - pd.DataFrame(values).groupby(grid.person).transform("mean").to_numpy()
    return laid_out(values, grid), grid.dyad[first_slots(grid)]


def laid_out(values: Floats, grid: Index) -> Floats:
    day, beep = grid.days_of(grid.dyad), grid.beep - grid.beep.min()
    days = np.full((day.max() + 1, beep.max() + 1, values.shape[1], 2), np.nan)
    days[day, beep, :, grid.member] = values
    return days.reshape(*days.shape[:2], -1)


def first_slots(grid: Index) -> Integers:
    """Of each of the couples' days."""
    return np.unique(grid.days_of(grid.dyad), return_index=True)[1]


@dataclass(frozen=True, eq=False)
class DayMoments:
    """(couples, lags, series, earlier series): sums of products, and how many they hold."""

    products: Floats
    counts: Floats

    @classmethod
    def of(cls, days: Floats, couple: Integers) -> "DayMoments":
        """Whatever is left of a person's level is in the products across days too, and so cancels."""
        first = np.flatnonzero(np.diff(couple, prepend=-1))
        prompts = days.shape[1]

        def sums(x: Floats) -> tuple[Floats, Floats]:
            within = [x[:, k:].transpose(0, 2, 1) @ x[:, : prompts - k] for k in range(prompts)]
            daily = x.sum(axis=1)
            whole = np.add.reduceat(daily, first)
            same_day = np.add.reduceat(daily[:, :, None] * daily[:, None], first)
            across = whole[:, :, None] * whole[:, None] - same_day
            return np.add.reduceat(np.stack(within, axis=1), first), across[:, None]

        (products, across), (counts, pairs) = sums(np.nan_to_num(days)), sums(1.0 * ~np.isnan(days))
        counts = counts * (pairs > 0)
        return cls((products - counts * across / pairs.clip(1)) * (pairs > 0), counts)

    def pooled(self, couples: Mask | slice = EVERY) -> tuple[Floats, Floats]:
        """(lags, series, earlier series): the covariances, and the counts behind them."""
        counts = self.counts[couples].sum(axis=0)
        return self.products[couples].sum(axis=0) / counts.clip(1), counts
