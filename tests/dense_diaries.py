"""A couple's diary as one multivariate normal, and models at parameters that a test sets."""

from dataclasses import replace

import numpy as np
from generators import ROLES
from scipy.linalg import solve_discrete_lyapunov

from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.parameter_values import named_values, whole_values


def pair(sd, rho):
    return np.outer(*[np.broadcast_to(sd, 2)] * 2) * [[1, rho], [rho, 1]]


def stationary(rows, lags, noise, first_series=0):
    """The covariance of these rows' deviations, in a vector autoregression with the matrices `lags`."""
    size = len(noise)
    step = np.eye(size * len(lags), k=-size)
    step[:size] = np.hstack(lags)
    at_once = solve_discrete_lyapunov(step, np.pad(noise, (0, len(step) - size)))
    day, member = rows["day"].to_numpy(), np.searchsorted(ROLES, rows["role"].astype(str))
    member = member + first_series
    apart = np.array([np.linalg.matrix_power(step, k) @ at_once for k in range(np.ptp(day) + 1)])
    gap = day[:, None] - day
    later = apart[np.abs(gap), member[:, None], member]
    return np.where(gap >= 0, later, later.T)


def by_role(rows, values):
    return np.asarray(values)[np.searchsorted(ROLES, rows["role"].astype(str))]


def between(rows, matrix):
    return by_role(rows, by_role(rows, matrix).T)


def given(mean, cov, values, known, wanted):
    """The mean and variance of one row, given the `known` ones."""
    weights = np.linalg.solve(cov[np.ix_(known, known)], cov[known, wanted])
    return (
        mean[wanted] + weights @ (values - mean)[known],
        cov[wanted, wanted] - weights @ cov[known, wanted],
    )


def draws_at(built, named, count, effects=None):
    """So many draws of these parameters, with new persons' effects or with all at `effects`."""
    design = built._design
    values = np.tile(whole_values(design, named_values(design, named)), (count, 1))
    draws = PooledDraws.of_new_persons(design, values, np.random.default_rng(0))
    if effects is None:
        return draws
    every = np.broadcast_to(effects, draws.joint.effects.shape).astype(float)
    return PooledDraws(
        values, [every[..., design.effects_in_joint]], replace(draws.joint, effects=every)
    )
