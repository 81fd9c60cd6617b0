"""The items' covariances within and between persons, by the method of moments.

In a complete diary they give the variance components of a three-way ANOVA. Each pair of items uses
every occasion that has both. All are built from sums by person, so a resample is a set of weights.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from dyadmelsm._util.arrays import Floats, Integers, Mask, renumbered
from dyadmelsm.data.level_moments import ratio


class Covariances(NamedTuple):
    """With the resamples in front."""

    within: Floats  # (items, items), around each person's means
    of_times: Floats  # the part of `within` that all persons share
    of_means: Floats  # between the persons' observed means
    between: Floats  # between their true levels, with times crossed
    nested: Floats  # the same with times nested in persons
    scatter: Floats  # the variance of one occasion's answers, over the items


@dataclass(frozen=True, eq=False)
class ItemSums:
    """Each person's sums, as (persons, items, items) unless noted."""

    occasions: Integers  # (persons,)
    means: Floats  # (persons, items), and 0 without an answer
    products: Floats  # of deviations, on the occasions that have both items
    df: Floats
    noise: Floats  # the covariance of two means, for a unit covariance within
    weights: Floats  # of the means
    with_others: Floats  # products with the other persons' deviations at the same time
    others_df: Floats
    overlap: float  # the covariance of two persons' means, for a unit variance of times
    scatter: Floats  # (persons, 2): a sum of squares over items, and its df

    @classmethod
    def of(cls, table: Floats, person: Integers, clock: Integers) -> Self:
        """`table` is (rows, items), with an answer in each row. Persons are numbered from 0."""
        seen, time = ~np.isnan(table), renumbered(clock)[1]
        by_person, by_time = _indicator(person), _indicator(time)

        def crossed(first: Floats | Mask, second: Floats | Mask) -> Floats:
            return np.stack([by_person @ (1.0 * x[:, None] * second) for x in first.T], axis=1)

        table = table - np.nanmean(table)
        counts, occasions = by_person @ (1.0 * seen), np.bincount(person)
        means = ratio(by_person @ np.nan_to_num(table), counts)
        # Rounding must not make a constant answer seem to vary.
        deviations = np.nan_to_num(table - means[person])
        deviations[np.abs(deviations) < 1e-12 * np.nanmax(np.abs(table))] = 0
        shared, sums = crossed(seen, seen), crossed(deviations, seen)
        products = crossed(deviations, deviations) - ratio(sums * sums.swapaxes(1, 2), shared)

        def others(each: Floats) -> Floats:
            return (by_time @ each)[time] - each

        kept, overlap = _left_by_centring(by_person @ by_time.T, occasions)
        pairs = crossed(seen, others(1.0 * seen))
        squares = np.nansum((table - np.nanmean(table, axis=1, keepdims=True)) ** 2, axis=1)
        answered = counts > 0
        return cls(
            occasions,
            means,
            products,
            (shared - 1).clip(0),
            ratio(shared, counts[:, :, None] * counts[:, None]),
            _precision(np.nanmean(table, axis=1), person)[:, None, None]
            * (answered[:, :, None] & answered[:, None]),
            crossed(deviations, others(deviations)),
            kept[:, None, None] * pairs,
            overlap,
            by_person @ np.column_stack([squares, seen.sum(axis=1) - 1]),
        )

    def covariances(self, copies: Floats) -> Covariances:
        """`copies` is (resamples, persons): how often each person counts. NaN is what is unknown."""

        def total(each: Floats) -> Floats:
            return np.tensordot(copies, each, 1)

        within = total(self.products) / total(self.df)
        # A resampled person stands on both sides of a product with others, and so counts twice.
        whole = ratio(self.with_others.sum(axis=0), self.others_df.sum(axis=0))
        of_times = 2 * ratio(total(self.with_others), total(self.others_df)) - whole
        weights, first, second = self.weights, self.means[:, :, None], self.means[:, None]
        size = total(weights)
        centre, free = total(weights * first) / size, size - total(weights**2) / size
        spread = total(weights * first * second) - size * centre * centre.swapaxes(1, 2)
        of_means = spread / np.where(free > 1e-9 * size, free, np.nan)
        nested = of_means - within * total(weights * self.noise) / size
        squares, df = total(self.scatter).T
        between = nested + self.overlap * of_times
        return Covariances(within, of_times, of_means, between, nested, squares / df)


def _indicator(group: Integers) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))


def _left_by_centring(answered: sparse.csr_array, occasions: Integers) -> tuple[Floats, float]:
    """The share of the times' variance that a person's product with another's deviation keeps, on
    average; and how far two persons' means share their times. `answered` is (persons, times)."""
    own, n = 1 / occasions, len(occasions)
    shares = sparse.diags_array(own) @ answered
    at_time, share_at_time = answered.sum(axis=0), shares.sum(axis=0)
    pairs = answered @ at_time - occasions
    squared = (answered @ (answered.T @ shares) * answered).sum(axis=1) - occasions
    expected = pairs * (1 - own) - (answered @ share_at_time - 1) + own * squared
    overlap = (share_at_time @ share_at_time - own.sum()) / max(n * (n - 1), 1)
    return ratio(expected.round(9), pairs), float(overlap)


def _precision(scores: Floats, person: Integers) -> Floats:
    """A rough weight for each person's mean, so that those of few occasions count less."""
    counts = np.bincount(person)
    means = np.bincount(person, scores) / counts
    noise = ((scores - means[person]) ** 2).sum() / max(len(scores) - len(counts), 1) / counts
    if not noise.any():
        return np.ones(len(counts))
    variance = max(means.var() - noise.mean(), 0) + noise
    return variance.min() / variance
