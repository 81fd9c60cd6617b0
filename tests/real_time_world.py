"""Couples whose feelings follow an Ornstein–Uhlenbeck process, and who are asked at random times."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import expm, solve_continuous_lyapunov

import dyadmelsm as dm

DRIFT = np.array([[-0.6, 0.35], [0.0, -0.45]])  # by the hour: the man moves the woman
DIFFUSION = np.array([[1.0, 0.3], [0.3, 0.8]])

# Two outcomes, y and z, of the woman and the man. Her y raises his z, and each one's z lowers their y.
SYSTEM = np.array(
    [[-0.6, 0.2, -0.3, 0], [0, -0.5, 0, -0.3], [0, 0, -0.45, 0], [0.4, 0, 0, -0.7]],
)
SHOCKS = np.array(
    [[1, 0.3, -0.3, 0], [0.3, 0.8, -0.1, -0.2], [-0.3, -0.1, 0.9, 0.25], [0, -0.2, 0.25, 1.1]]
)


def step_over(hours, drift=DRIFT, diffusion=DIFFUSION):
    """The slopes, and the covariance of what is new."""
    slopes, stationary = expm(drift * hours), solve_continuous_lyapunov(drift, -diffusion)
    return slopes, stationary - slopes @ stationary @ slopes.T


def truth(hours=1.0, drift=DRIFT, diffusion=DIFFUSION):
    slopes, new = step_over(hours, drift, diffusion)
    sd = np.sqrt(np.diag(new))
    return {
        "lag(y)[F]": slopes[0, 0],
        "lag(y)[M]": slopes[1, 1],
        "lag(partner(y))[F]": slopes[0, 1],
        "lag(partner(y))[M]": slopes[1, 0],
        "sigma[F]": sd[0],
        "sigma[M]": sd[1],
        "rho": new[0, 1] / sd.prod(),
    }


def system_truth(slopes, new, roles="FM"):
    """The parameters of a step whose series are y's members, and then z's."""
    series, sd = [(y, role) for y in "yz" for role in roles], np.sqrt(np.diag(new))
    values = {}
    for (i, (y, role)), (j, (source, whose)) in product(enumerate(series), repeat=2):
        term = source if whose == role else f"partner({source})"
        values[f"{y}~lag({term})[{role}]"] = slopes[i, j]
        if i == j:
            values[f"sigma({y})[{role}]"] = sd[i]
        elif i < j:
            name = f"cor({y}[{role}], {source}[{whose}] | residual)"
            values[f"rho({y})" if y == source else name] = new[i, j] / (sd[i] * sd[j])
    return values


def world(seed, couples=20, days=3, prompts=6, times="random", missed=0.0, drift=DRIFT):
    """`times` is "random" for both at once, "even", or "apart" for partners who take turns.

    `drift` may be a function of the generator, which gives each couple's. One of four series adds
    the outcome z. The process runs through the night, which is long enough to forget.
    """
    rng, rows = np.random.default_rng(seed), []
    for couple in range(couples):
        own = drift(rng) if callable(drift) else drift
        size, shocks = len(own), DIFFUSION if len(own) == 2 else SHOCKS
        level, state, before = 3 + 0.7 * rng.standard_normal(size), np.zeros(size), -100.0
        for day in range(days):
            n = prompts * (1 + (times == "apart"))
            blocks = np.arange(n) + (times != "even") * rng.uniform(0.1, 0.9, n)
            for turn, hour in enumerate(24 * day + 9 + np.round(blocks * 720 / n) / 60):
                slopes, new = step_over(hour - before, own, shocks)
                state = slopes @ state + np.linalg.cholesky(new) @ rng.normal(size=size)
                before = hour
                for m in [(turn + day) % 2] if times == "apart" else (0, 1):
                    rows.append((couple, "FM"[m], day, hour, *(level + state)[m::2]))
    frame = pd.DataFrame(rows, columns=["dyad", "role", "date", "hour", *"yz"[: size // 2]])
    frame["when"] = pd.Timestamp("2024-05-06") + pd.to_timedelta(frame["hour"], "h").dt.round("s")
    frame["x"] = rng.standard_normal(len(frame))
    frame["w"] = rng.standard_normal(2 * couples)[2 * frame["dyad"] + (frame["role"] == "M")]
    return frame[rng.random(len(frame)) >= missed].reset_index(drop=True)


def timed(frame):
    return dm.DyadData(frame, dyad="dyad", partner="role", time="when")
