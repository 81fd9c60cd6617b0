"""The bivariate probit: partners' answers come from latent values with the correlation rho."""

import numpy as np
from scipy.special import log_ndtr

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.families.bernoulli import log_normal_density
from dyadmelsm.probability.intervals import FAR, Ends, log_density


def bivariate_probit(
    index: Index, y: Floats, eta: Floats, fisher_z: Floats
) -> tuple[float, Floats, Floats]:
    """The log likelihood, and its gradient in each row's predictor and Fisher z."""
    partner, paired, sign = index.partner_row, index.partner_row >= 0, 2 * y - 1
    own, rho = sign * eta, sign * sign[partner] * np.tanh(fisher_z) * paired
    ends = Ends(np.full(len(y), -FAR), own, np.zeros(len(y), bool))
    by_row = log_density(index, ends, rho, "probit", index.member == 1, np)
    both, sd = by_row + by_row[partner] * paired, np.sqrt(1 - rho**2)
    other, edge = (own[partner] - rho * own) / sd, log_normal_density(own) - both
    of_eta = sign * np.exp(edge + log_ndtr(other) * paired)
    # Each of a pair's rows takes half of the pair's slope.
    of_z = paired * sign * sign[partner] * sd * np.exp(edge + log_normal_density(other)) / 2
    return float(by_row.sum()), of_eta, of_z
