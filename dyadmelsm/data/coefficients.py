"""Coefficients of reliability, from the items' covariance matrices with the resamples in front."""

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.item_moments import Covariances
from dyadmelsm.data.level_moments import ratio

_MOST_SWEEPS, _SETTLED = 300, 1e-7


def of_one_occasion(covariance: Floats) -> dict[str, Floats]:
    return {"alpha": _alpha(covariance), "omega": omega(covariance, covariance)}


def of_diary(found: Covariances, k: float) -> dict[str, Floats]:
    """Cranford et al. (2006) and Shrout and Lane (2012) for `k` occasions; Geldhof et al. (2014)."""
    m = found.within.shape[-1]
    change, error = _common_and_unique(found.within - found.of_times)
    time = _common_and_unique(found.of_times)[0]
    # The variance of persons, plus that of persons by items over m.
    level, error = found.between.mean(axis=(1, 2)).clip(0), error / m
    nested_error = found.scatter / m
    nested_change = (found.within.mean(axis=(1, 2)) - nested_error).clip(0)
    return {
        "omega_within": omega(found.within, found.within),
        "Rc": _share(change, error),
        "Rcn": _share(nested_change, nested_error),
        "omega_between": omega(found.nested, found.of_means),
        "RkF": _share(level, error / k),
        "R1R": _share(level, time + change + error),
        "RkR": _share(level, (time + change + error) / k),
        "RkRn": _share(found.nested.mean(axis=(1, 2)).clip(0), (nested_change + nested_error) / k),
    }


def omega(covariance: Floats, observed: Floats) -> Floats:
    """Of one factor. Two items cannot show their loadings, which are then taken to be equal."""
    if covariance.shape[-1] == 2:
        return _alpha(covariance).clip(0, 1)
    each = loadings(covariance, observed)
    unique = (_variances(covariance) - each**2).clip(0)
    return _share(each.sum(axis=1) ** 2, unique.sum(axis=1))


def loadings(covariance: Floats, observed: Floats) -> Floats:
    """By least squares (minres) in the SDs of `observed`, with no unique variance below zero."""
    sd = np.sqrt(_variances(observed).clip(0))
    standard = np.nan_to_num(ratio(covariance, sd[:, :, None] * sd[:, None]))
    most = np.sqrt(_variances(standard).clip(0))
    standard *= 1 - np.eye(sd.shape[1])
    sizes, axes = np.linalg.eigh(standard)
    found = axes[..., -1] * np.sqrt(sizes[:, -1:].clip(0))
    for _ in range(_MOST_SWEEPS):
        before = found.copy()
        for item, row in enumerate(standard.swapaxes(0, 1)):
            found[:, item] = 0
            best = ratio((row * found).sum(axis=1), (found**2).sum(axis=1))
            found[:, item] = best.clip(-most[:, item], most[:, item])
        if np.abs(found - before).max() < _SETTLED:
            break
    return np.where(np.isnan(covariance).any(axis=2), np.nan, found * sd)


def _variances(covariance: Floats) -> Floats:
    return np.einsum("raa->ra", covariance)


def _mean_covariance(covariance: Floats) -> Floats:
    m = covariance.shape[-1]
    return (covariance.sum(axis=(1, 2)) - _variances(covariance).sum(axis=1)) / (m * (m - 1))


def _common_and_unique(covariance: Floats) -> tuple[Floats, Floats]:
    """The variance that the items share, and that of each item's own. Neither is below zero."""
    common = _mean_covariance(covariance)
    return common.clip(0), (_variances(covariance).mean(axis=1) - common).clip(0)


def _alpha(covariance: Floats) -> Floats:
    of_mean = covariance.mean(axis=(1, 2))
    return _mean_covariance(covariance) / np.where(of_mean > 0, of_mean, np.nan)


def _share(signal: Floats, noise: Floats) -> Floats:
    return signal / (signal + noise)
