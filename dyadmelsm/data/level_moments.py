"""The best linear prediction of true levels from observed means, by the method of moments.

A series is one member's values of one variable: a level, plus deviations that follow an AR(1) by the
calendar. A couple's series correlate in their levels and in their deviations.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import orth
from scipy.linalg.lapack import dtbtrs

from dyadmelsm._util.arrays import Floats, Integers, Mask

# Expectations are tabulated at these inertias, so that no estimate passes over the rows again.
_INERTIAS = np.linspace(-0.4, 0.9, 14)
_INTERPOLATION = CubicSpline(_INERTIAS, np.eye(len(_INERTIAS)))
_TINY = 1e-10


@dataclass(frozen=True, eq=False)
class Moments:
    """Each couple's sums. What is `expected` is for a unit variance, with the inertias in front."""

    counts: Floats  # (couples, series)
    means: Floats  # 0 without a value
    steps: Floats  # squared differences between successive values
    products: Floats  # (couples, series, series): of deviations, on the occasions that both have
    expected_steps: Floats
    expected_products: Floats
    expected_noise: Floats  # the covariance of two means around their levels

    @classmethod
    def of(cls, values: Floats, dyad: Integers, clock: Integers) -> Self:
        """`values` are (occasions, series) with NaN, in order of couple and time."""
        seen, starts = ~np.isnan(values), np.flatnonzero(np.diff(dyad, prepend=-1))
        shape = (len(_INERTIAS), len(starts), values.shape[1])

        def total(each: Floats) -> Floats:
            return np.add.reduceat(each, starts, dtype=float)

        counts = total(seen)
        means = ratio(total(np.nan_to_num(values)), counts)
        centred = np.nan_to_num(values - means[dyad])
        steps, expected_steps = np.empty(shape[1:]), np.empty(shape)
        products = np.empty((*shape[1:], shape[2]))
        expected_products, expected_noise = np.empty((2, *shape, shape[2]))
        for a, own in enumerate(seen.T):
            same = np.diff(dyad[own]) == 0
            couple, gaps = dyad[own][1:][same], np.diff(clock[own])[same]
            steps[:, a] = np.bincount(couple, np.diff(centred[own, a])[same] ** 2, len(starts))
            both = seen & own[:, None]
            shared, first, second = total(both), centred[:, [a]] * both, centred * both
            products[:, a] = total(first * second) - ratio(total(first) * total(second), shared)
            for k, inertia in enumerate(_INERTIAS):
                expected_steps[k, :, a] = np.bincount(couple, 2 - 2 * inertia**gaps, len(starts))
                past = _carried(np.column_stack([both, seen]), inertia, dyad, clock)
                of_both, of_each = np.hsplit(past, 2)
                expected_products[k, :, a] = shared - ratio(total(both * (2 * of_both - 1)), shared)
                pairs = total(own[:, None] * of_each + seen * of_each[:, [a]]) - shared
                expected_noise[k, :, a] = ratio(pairs, counts[:, [a]] * counts)
        return cls(
            counts, means, steps, products, expected_steps, expected_products, expected_noise
        )

    def with_swapped(self, other: Integers) -> "Moments":
        """Each couple twice, the second time with each series in the place of its `other`."""

        def twice(each: Floats, series_axes: int) -> Floats:
            swapped = each[..., other] if series_axes == 1 else each[..., other, :][..., other]
            return np.concatenate([each, swapped], axis=-1 - series_axes)

        return Moments(
            twice(self.counts, 1),
            twice(self.means, 1),
            twice(self.steps, 1),
            twice(self.products, 2),
            twice(self.expected_steps, 1),
            twice(self.expected_products, 2),
            twice(self.expected_noise, 2),
        )


def ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)


def _carried(seen: Mask, inertia: float, dyad: Integers, clock: Integers) -> Floats:
    """For each occasion, the sum of inertia ** distance over the couple's values up to it."""
    same = np.diff(dyad) == 0
    bands = np.ones((2, len(dyad)))
    bands[1, :-1] = np.where(same, -(inertia ** np.where(same, np.diff(clock), 1)), 0)
    return dtbtrs(bands, seen.astype(float, "F"), uplo="L", diag="U", overwrite_b=True)[0]


def _at(inertia: Floats, expected: Floats) -> Floats:
    """For a pair of series, the average of what each one's inertia gives."""
    own = np.einsum("ak,k...ab->...ab", _INTERPOLATION(inertia), expected)
    return (own + own.swapaxes(-1, -2)) / 2


@dataclass(frozen=True, eq=False)
class LevelModel:
    inertia: Floats
    within: Floats  # the covariance of the deviations on one occasion
    between: Floats  # that of the levels, given the covariates
    slopes: Floats  # (covariates, series)
    doubt: float  # the standard error of a ratio of level to noise variance near zero
    signal: Floats  # `between` as the moments give it, which can be negative
    noise: Floats  # the average covariance of the means around the levels

    @classmethod
    def of(cls, moments: Moments, covariates: Floats, kept: Mask, couples: int) -> Self:
        """From the `kept` rows of `moments`, which are so many different couples."""
        weights = kept.astype(float)
        products = np.tensordot(weights, moments.products, 1)
        expected = np.einsum("i,kiab->kab", weights, moments.expected_products)
        found = ratio(weights @ moments.steps, np.diag(products))
        curves = ratio(weights @ moments.expected_steps, np.einsum("kaa->ka", expected))
        inertia = np.array([_inertia(*each) for each in zip(found, curves.T, strict=True)])
        within = ratio(products, _at(inertia, expected))
        noise = within * _at(inertia, moments.expected_noise)

        # The second pass gives less weight to the means of few occasions.
        seen = (moments.counts > 0) & kept[:, None]
        _, signal, _ = _levels(moments.means, covariates, noise, seen.astype(float))
        precision = ratio(seen.astype(float), np.diag(signal).clip(0) + np.einsum("iaa->ia", noise))
        slopes, signal, average = _levels(moments.means, covariates, noise, precision)
        # Few occasions leave the inertia, and so the noise, uncertain too.
        doubt = float(np.sqrt(2 / couples * (1 + 5 / moments.counts[seen].mean())))
        between = _positive(signal, average, doubt)
        return cls(inertia, within, between, slopes, doubt, signal, average)

    def levels(self, moments: Moments, covariates: Floats) -> Floats:
        """(couples, series), with NaN for a series without a value."""
        seen, expected = moments.counts > 0, covariates @ self.slopes
        noise = self.within * _at(self.inertia, moments.expected_noise)
        ridge = np.diag(_TINY * np.diag(self.between + self.noise))
        total = (self.between + noise + ridge) * (seen[:, :, None] & seen[:, None])
        total += np.eye(len(ridge)) * (np.einsum("iaa->ia", total) == 0)[:, None]
        gaps = np.linalg.solve(total, (seen * (moments.means - expected))[..., None])
        return np.where(seen, expected + gaps[..., 0] @ self.between, np.nan)

    @property
    def missed(self) -> Floats:
        """The covariance of the true levels around the predicted ones, for a typical couple."""
        ratios, directions = _relative(self.between, self.noise)
        return directions * (ratios / (1 + ratios)) @ directions.T

    def is_weak(self, sums: Floats) -> bool:
        """Whether these sums of levels, or a contrast of them, vary by under two standard errors.

        Each row of `sums` holds a weight for each series.
        """
        basis = orth(sums.T)
        signal, noise = (basis.T @ each @ basis for each in (self.signal, self.noise))
        return bool(basis.size and _relative(signal, noise)[0].min() < 2 * self.doubt)


def _inertia(found: float, curve: Floats) -> float:
    """Steps shrink against deviations as inertia grows. Two occasions cannot show that."""
    if not found or np.ptp(curve) < 1e-6:
        return 0.0
    return float(np.interp(-found, np.maximum.accumulate(-curve), _INERTIAS))


def _levels(
    means: Floats, covariates: Floats, noise: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The covariates' slopes; the covariance that is left less the noise; and the noise."""
    slopes, residuals = np.empty((covariates.shape[1], means.shape[1])), np.empty_like(means)
    for a, root in enumerate(np.sqrt(weights.T)):
        fit = np.linalg.lstsq(covariates * root[:, None], means[:, a] * root, rcond=1e-8)
        slopes[:, a], count = fit[0], np.count_nonzero(root)
        residuals[:, a] = (means[:, a] - covariates @ fit[0]) * np.sqrt(
            count / max(count - fit[2], 1)
        )
    pairs, weighted = weights.T @ weights, weights * residuals
    average = ratio(np.einsum("ia,ib,iab->ab", weights, weights, noise), pairs)
    return slopes, ratio(weighted.T @ weighted, pairs) - average, average


def _relative(signal: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Ratios r and directions D, with signal = D diag(r) D' and noise = D D'."""
    scale = np.sqrt(np.abs(np.diag(signal)) + np.diag(noise))
    scale[scale == 0] = 1
    sizes, axes = np.linalg.eigh(noise / np.outer(scale, scale))
    root = scale[:, None] * axes * np.sqrt(sizes.clip(_TINY))
    ratios, turn = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, signal).T))
    return ratios, root @ turn


def _positive(signal: Floats, noise: Floats, doubt: float) -> Floats:
    """Coefficients divide by the ratios, so these are kept off zero.

    A ratio r well above `doubt` becomes r + doubt² / r, which offsets the bias of 1 / r.
    """
    ratios, directions = _relative(signal, noise)
    return directions * (ratios + np.hypot(ratios, 2 * doubt)) / 2 @ directions.T
