"""Rubin's (1987) rules, for one quantity and for a test of several."""

import numpy as np
from scipy.special import chdtrc, fdtrc

from dyadmelsm._util.arrays import Floats


def _observed_df(complete: Floats) -> Floats:
    return complete * (1 - 2 / (complete + 3))


def rubin(estimates: Floats, errors: Floats, dfs: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """From (imputations, quantities): the estimate, its error, the df of Barnard and Rubin (1999),
    and the fraction of missing information. `dfs` are those of complete data.
    """
    m, complete = len(estimates), np.where(np.isnan(dfs), np.inf, dfs).mean(axis=0)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = (errors**2).mean(axis=0) + between
    share = between / total
    with np.errstate(divide="ignore"):
        df = 1 / (share**2 / (m - 1) + 1 / (_observed_df(complete) * (1 - share)))
    return estimates.mean(axis=0), np.sqrt(total), df, share + (1 - share) * 2 / (df + 3)


def joint_test(estimates: Floats, covariance: Floats, complete_df: float) -> dict[str, float]:
    """D1 of Li, Raghunathan and Rubin (1991), from (imputations, quantities) and their mean covariance."""
    m, k = estimates.shape
    if np.isnan(covariance).any():
        return {"num_df": k, "df": np.nan, "statistic": np.nan, "p_value": np.nan}
    mean, between = estimates.mean(axis=0), np.atleast_2d(np.cov(estimates.T))
    increase = (1 + 1 / m) * np.trace(np.linalg.solve(covariance, between)) / k
    statistic = mean @ np.linalg.solve(covariance, mean) / (k * (1 + increase))
    if k == 1:  # The square of the coefficient's own t test.
        df = rubin(estimates, np.sqrt(covariance), np.full((1, 1), complete_df))[2].item()
    else:
        df = _joint_df(k, k * (m - 1), increase, _observed_df(np.array(complete_df)).item())
    p_value = chdtrc(k, k * statistic) if np.isinf(df) else fdtrc(k, df, statistic)
    return {"num_df": k, "df": df, "statistic": float(statistic), "p_value": float(p_value)}


def _joint_df(k: int, t: int, increase: float, observed: float) -> float:
    """Reiter's (2007); where that is undefined, the lesser of Li's and those of the observed data."""
    with np.errstate(divide="ignore"):
        inverse = 1 / np.float64(increase)
    if t <= 4:
        return min(t * (1 + 1 / k) * (1 + inverse) ** 2 / 2, observed / (1 + increase))
    a = increase * t / (t - 2)
    two, four = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if np.isinf(observed) or four <= 0:
        return min(4 + (t - 4) * (1 + (1 - 2 / t) * inverse) ** 2, observed / (1 + increase))
    terms = (
        two / (1 + a) ** 2
        + (8 * two / four + 4) / (1 + a)
        + 4 / two
        + 16 * two / four**2
        + 8 / four
    )
    return 4 + four / (1 + a**2 * terms / (t - 4))
