"""A test of nested models that holds where persons differ in their SD.

Under the smaller model, a couple's score for what the larger one adds is about as likely to have
either sign; for roles that can be swapped, exactly so. The reference is the statistic's distribution
over all flips of these signs. Its mean and variance have closed forms, so nothing is simulated.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import one_thread
from dyadmelsm.engines.likelihood.by_couple import LEAST_COUPLES
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.scores import added_scores


def can_be_robust(marginal: Marginal) -> bool:
    """Whether there is more than one residual SD to test, and persons have an SD of their own."""
    design = marginal.design
    repeated = design.n_rows > design.index.n_persons
    grouped = design.dyadic or bool(design.groupings[0].effects)
    enough = len(design.index.dyads) >= LEAST_COUPLES
    return repeated and grouped and enough and not marginal.residual.plain


class RobustTest(NamedTuple):
    statistic: float
    p_value: float
    distribution: str


@one_thread()
def score_test(smaller: Marginal, estimate: Estimate, larger: Marginal) -> RobustTest | None:
    """From the smaller model's estimate alone."""
    if (scores := added_scores(smaller, estimate, larger)) is None:
        return None
    if not (scores.is_crossed and scores.of_others.size):
        return sign_flip_test(np.hstack([scores.of_residuals, scores.of_others]))
    # Couples who share a random effect are not independent in their means, so the model judges those.
    robust, others = scores.of_residuals.shape[1], scores.of_others.sum(axis=0)
    p_value = max(sign_flip_test(scores.of_residuals).p_value, np.finfo(float).tiny)
    statistic, df = float(chdtri(robust, p_value) + others @ others), robust + len(others)
    return RobustTest(statistic, float(chdtrc(df, statistic)), f"robust chi2({df})")


def sign_flip_test(scores: Floats) -> RobustTest:
    """Whether the rows have a mean of zero. Under the model the columns' sums have variance 1.

    The statistic's share of its upper bound is taken to be a beta variable, and is given as an F.
    """
    couples, size = scores.shape
    # The model's variance counts as one couple for each column, which keeps many columns testable.
    spread = scores.T @ scores + size / couples * np.eye(size)
    standard = np.linalg.solve(np.linalg.cholesky(spread), scores.T).T
    standard /= np.sqrt(couples) * np.linalg.norm(standard, 2)
    share, own = (standard.sum(axis=0) ** 2).sum(), (standard**2).sum(axis=1)
    mean, variance = own.sum(), 2 * (((standard.T @ standard) ** 2).sum() - own @ own)
    total = 2 * (mean * (1 - mean) / np.maximum(variance, 1e-12) - 1)
    above, below = mean * total, (1 - mean) * total
    f = float(share / np.maximum(1 - share, 1e-12) * below / above)
    return RobustTest(f, float(fdtrc(above, below, f)), f"robust F({above:.2f}, {below:.1f})")
