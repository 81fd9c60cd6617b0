"""The bands against simulated uniform ranks, and a small study that tells right from wrong."""

import numpy as np
from generators import blank
from support import model

import dyadmelsm as dm
from dyadmelsm._util.replicates import run_replicates
from dyadmelsm.workflow.calibration import KEPT, Calibration, Replicate, band, rank_counts


def test_uniform_ranks_leave_the_band_as_often_as_it_says():
    studies, parameters = 8000, 5
    ranks = np.random.default_rng(1).integers(KEPT + 1, size=(100, studies * parameters))
    lower, upper = band(100, parameters)
    counts = rank_counts(ranks).T
    outside = ((counts < lower) | (counts > upper)).reshape(studies, -1).any(axis=1)
    # Counts are whole numbers, so the band errs a little on the safe side.
    assert 0.035 < outside.mean() < 0.05 + 3.5 * np.sqrt(0.05 * 0.95 / studies)


def test_the_sampler_passes_and_a_missing_jacobian_fails():
    # The noise hides the SD, so its posterior is mostly its prior.
    def with_shape(alpha):
        priors = {
            "1|dyad": dm.Prior("Gamma", alpha=alpha, beta=8),
            "sigma": dm.Prior("LogNormal", mu=0, sigma=0.2),
        }
        return model(blank(25, 1), "y ~ 1 + (1 | dyad)", priors=priors)

    def inside(fitted):
        ranks = run_replicates(Replicate.of(right, fitted._priors), 70, 1, 1, False)
        return Calibration(right._design.names, np.array(ranks), 0.01).table["inside"]

    right = with_shape(2)
    assert inside(right).all()
    # On the log scale, Gamma(2) without its Jacobian is Gamma(1) with it.
    assert not inside(with_shape(1))["sd(Intercept | dyad)"]
