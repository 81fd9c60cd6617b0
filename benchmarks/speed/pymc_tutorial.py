"""The tutorial's model as a practised PyMC user would write it, with its predictors' models.

Missed answers and predictors are parameters. Persons' effects are centred, since 35 days tell them
well, and sampled as distances from rough estimates. Day 1 gets an SD of its own, which is cheaper
than the stationary start.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

REPORTED = ["means", "on_relsat", "pa_slopes", "sigma_slope", "own_sd", "own_cor", "pa_rho"]
_SERIES = ("pa", "stress", "na")


def build(diary):
    """Arrays are (role, couple, day)."""
    grid = diary.set_index(["gender", "couple", "day"]).to_xarray()
    y = {name: grid[name].to_numpy() for name in _SERIES}
    relsat = grid["relsat"].mean("day").to_numpy()
    relsat, (_, couples, days) = relsat - relsat.mean(), y["pa"].shape
    # Of pa's level and log SD, and of the predictors' levels.
    rough = [np.nanmean(y["pa"], 2), np.log(np.nanstd(y["pa"], 2))]
    rough = np.array([*rough, *(np.nanmean(y[name], 2) for name in _SERIES[1:])])

    def slopes(name, count):
        return pm.Normal(name, 0, 1, shape=(count, 2))[..., None, None]

    def deviations(name, level):
        holes, means = np.flatnonzero(np.isnan(y[name])), np.nanmean(y[name], 2, keepdims=True)
        guessed = np.where(np.isnan(y[name]), means, y[name]).ravel()
        filled = pt.as_tensor(guessed)[holes].inc(pm.Flat(f"missed_{name}", shape=len(holes)))
        today = filled.reshape(y[name].shape) - level[..., None]
        return today, pt.concatenate([pt.zeros((2, couples, 1)), today[..., :-1]], axis=2)

    def pairs(name, error, log_sd):
        rho = pm.Uniform(f"{name}_rho", -1, 1)
        first = pm.Normal(f"{name}_first", 0, 0.5, shape=(2, 1, 1))
        log_sd = log_sd + first * (np.arange(days) == 0)
        z = error * pt.exp(-log_sd)
        squares = ((z**2).sum() - 2 * rho * (z[0] * z[1]).sum()) / (1 - rho**2)
        scales = log_sd.mean() * error.size + couples * days * pt.log1p(-(rho**2)) / 2
        pm.Potential(name, -squares / 2 - scales)

    with pm.Model() as model:
        means = pm.Normal("means", rough[:2].mean(axis=2), 2)
        means = pt.concatenate([means, pm.Normal("predictors_means", rough[2:].mean(axis=2), 2)])
        on_relsat = pm.Normal("on_relsat", 0, 2.5, shape=2)
        of_predictors = pm.Normal("predictors_on_relsat", 0, 2, shape=(2, 2))
        weights = pt.concatenate([on_relsat[None], pt.zeros((1, 2)), of_predictors])
        sd = pm.HalfStudentT("sd", nu=4, sigma=1, shape=8)
        chol = pm.LKJCorr("chol", n=8, eta=2)
        pm.Deterministic("own_sd", sd[:4])
        pm.Deterministic("own_cor", (chol @ chol.T)[np.tril_indices(4, -1)])

        effects = rough + 0.1 * pm.Flat("effects", shape=rough.shape)
        left = (effects - means[..., None] - weights[..., None] * relsat).reshape((8, couples))
        white = pt.linalg.solve_triangular(chol, left / sd[:, None], lower=True)
        pm.Potential("persons", -(white**2).sum() / 2 - couples * pt.log(sd * pt.diag(chol)).sum())

        pa, pa_before = deviations("pa", effects[0])
        stress, stress_before = deviations("stress", effects[2])
        na, na_before = deviations("na", effects[3])
        log_sds = pm.Normal("log_sds", -0.5, 1, shape=(2, 2))[..., None, None]
        pairs("stress", stress - slopes("stress_slopes", 1)[0] * stress_before, log_sds[0])
        b = slopes("na_slopes", 3)
        pairs("na", na - b[0] * na_before - b[1] * stress - b[2] * stress[::-1], log_sds[1])
        b, log_sd = slopes("pa_slopes", 2), slopes("sigma_slope", 1)[0] * na[::-1]
        pairs("pa", pa - b[0] * pa_before - b[1] * stress[::-1], effects[1][..., None] + log_sd)
    return model
