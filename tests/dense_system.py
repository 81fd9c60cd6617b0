"""Three outcomes of a couple as one multivariate normal: a predicts b, and b predicts c."""

import numpy as np
import pandas as pd
from dense_diaries import stationary
from generators import ROLES
from support import couples, model

OUTCOMES = ["a", "b", "c"]
FORMULAS = (
    "c ~ lag(c) + within(b)",
    "a ~ lag(a) + lag(partner(c)) + day",
    "b ~ lag(a, 2) + within(a) + within(partner(a))",
)
# The series are a[F], a[M], b[F], b[M], c[F] and c[M].
MEAN, TREND = np.array([3, 2.5, 1, 1.5, 0.3, -0.2]), np.array([0.1, 0.1, 0, 0, 0, 0])
SD = np.array([0.6, 0.9, 0.5, 0.7, 1, 1])
COR = np.eye(6)
for (i, j), r in {
    (0, 1): 0.4, (2, 3): -0.2, (4, 5): 0.3, (0, 4): 0.45, (0, 5): 0.1, (1, 4): -0.1, (1, 5): 0.3,
}.items():  # fmt: skip
    COR[i, j] = COR[j, i] = r
PATHS, LAG1, LAG2 = np.zeros((3, 6, 6))
PATHS[2:4, :2], PATHS[4:, 2:4] = [[0.5, 0.2], [-0.3, 0.4]], 0.6 * np.eye(2)
LAG1[:2, :2], LAG1[4:, 4:], LAG1[0, 5] = np.diag([0.4, 0.2]), 0.3 * np.eye(2), 0.25
LAG2[2:4, :2] = -0.2 * np.eye(2)
VALUES = {"a~day": 0.1, "c~within(b)": 0.6, "c~lag(c)": 0.3, "b~lag(a, 2)": -0.2}
VALUES |= {"a~lag(partner(c))[F]": 0.25, "rho(a)": 0.4, "rho(b)": -0.2, "rho(c)": 0.3}
for i, role in enumerate(ROLES):
    VALUES |= {f"a~lag(a)[{role}]": LAG1[i, i], f"b~within(a)[{role}]": PATHS[2 + i, i]}
    VALUES |= {f"b~within(partner(a))[{role}]": PATHS[2 + i, 1 - i]}
    VALUES |= {f"cor(c[{x}], a[{role}] | residual)": COR[i, 4 + j] for j, x in enumerate(ROLES)}
    for k, name in enumerate(OUTCOMES):
        VALUES |= {f"{name}~Intercept[{role}]": MEAN[2 * k + i]}
        VALUES |= {f"sigma({name})[{role}]": SD[2 * k + i]}


def blank_diary(seed, dyads, days, missing=0.0):
    """With answers that mean nothing. Whole rows are missed, and outcomes apart."""
    rng = np.random.default_rng(seed)
    keys = [range(1, dyads + 1), range(1, days + 1), ROLES]
    frame = pd.MultiIndex.from_product(keys, names=["dyad", "day", "role"]).to_frame(index=False)
    answers = rng.normal(MEAN[::2], 1, (len(frame), 3))
    answers[rng.random(answers.shape) < missing] = np.nan
    frame[OUTCOMES] = answers
    frame = frame[rng.random(len(frame)) >= missing].dropna(how="all", subset=OUTCOMES)
    return frame.reset_index(drop=True)


def system(frame, *more, bracket="", **options):
    return model(couples(frame), *(text + bracket for text in FORMULAS), *more, **options)


def cells(frame, answered=True):
    """One row for each answer, in `y`."""
    long = frame.melt(["dyad", "day", "role"], OUTCOMES, "outcome", "y")
    return long.dropna() if answered else long


def series(rows):
    first = 2 * np.searchsorted(OUTCOMES, rows["outcome"].astype(str))
    return first + np.searchsorted(ROLES, rows["role"].astype(str))


def moments(rows):
    """The mean and covariance of one couple's cells."""
    at, solved = series(rows), np.linalg.inv(np.eye(6) - PATHS)
    noise = solved @ (COR * np.outer(SD, SD)) @ solved.T
    cov = stationary(rows, [solved @ LAG1, solved @ LAG2], noise, at - at % 2)
    return MEAN[at] + TREND[at] * rows["day"].to_numpy(), cov
