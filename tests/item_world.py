"""Diaries of items and of correlated variables, whose true coefficients are known."""

import numpy as np
import pandas as pd

import dyadmelsm as dm

ITEMS = ["a", "b", "c", "d"]
KEYS = {"dyad": "dyad", "day": "day", "partner": "role"}
WITHIN, BETWEEN = np.array([1.1, 0.8, 0.5, 0.4]), np.array([0.5, 0.9, 0.7, 0.6])
OWN_LEVEL, OF_DAYS = np.array([0.4, 0.3, 0.5, 0.4]), 0.5
ERROR = {"f": np.array([0.6, 0.7, 0.8, 0.6]), "m": np.array([1.0, 1.2, 0.9, 1.1])}


def table(values, names):
    """From an array of (couples, days, 2, columns)."""
    index = pd.MultiIndex.from_product([*map(range, values.shape[:2]), ERROR], names=KEYS.values())
    return pd.DataFrame(values.reshape(-1, len(names)), index, names).reset_index()


def with_gaps(frame, names, rng, items=0.1):
    """Persons answer from 40% to all of the days, and miss single items too."""
    person = 2 * frame["dyad"] + (frame["role"] == "m")
    answered = rng.random(len(frame)) < rng.uniform(0.4, 1, person.max() + 1)[person]
    frame = frame.assign(**frame[names].mask(rng.random((len(frame), len(names))) < items))
    return frame[answered]


def partners(rng, *shape):
    """Standard normal values that correlate at .4 between partners."""
    return 0.4**0.5 * rng.normal(size=(*shape, 1, 1)) + 0.6**0.5 * rng.normal(size=(*shape, 2, 1))


def item_diary(rng, couples, days):
    calendar = rng.normal(size=days)
    calendar = (calendar - calendar.mean()) / (calendar.std(ddof=1) if days > 1 else 1)
    state = partners(rng, couples, days) + OF_DAYS * calendar[:, None, None]
    level = BETWEEN * partners(rng, couples, 1) + OWN_LEVEL * rng.normal(size=(couples, 1, 2, 4))
    error = np.array([*ERROR.values()]) * rng.normal(size=(couples, days, 2, 4))
    return table([3, 3.5, 2.5, 3] + level + WITHIN * state + error, ITEMS)


def true_reliability(role, k):
    error, pairs = ERROR[role] ** 2, ~np.eye(4, dtype=bool)
    level = (BETWEEN.sum() ** 2 + OWN_LEVEL @ OWN_LEVEL) / 16
    change = np.outer(WITHIN, WITHIN)[pairs].mean()
    noise = (np.mean(WITHIN**2 + error) - change) / 4
    common = (1 + OF_DAYS**2) * WITHIN.sum() ** 2
    return {
        "omega_within": common / (common + error.sum()),
        "omega_between": BETWEEN.sum() ** 2 / 16 / level,
        "Rc": change / (change + noise),
        "RkF": level / (level + noise / k),
        "R1R": level / (level + (1 + OF_DAYS**2) * change + noise),
        "RkR": level / (level + ((1 + OF_DAYS**2) * change + noise) / k),
    }


def reliability_study(rng, couples, days):
    frame = with_gaps(item_diary(rng, couples, days), ITEMS, rng)
    counts = frame.dropna(subset=ITEMS, how="all").groupby(["role", "dyad"]).size()
    truth = {
        f"{name}[{role}]": value
        for role in ERROR
        for name, value in true_reliability(role, 1 / (1 / counts[role]).mean()).items()
    }
    found = dm.DyadData(frame, **KEYS).reliability(ITEMS)
    return found.assign(truth=pd.Series(truth)).dropna(subset="truth")


# In the order x[f], y[f], x[m], y[m]. The levels and the deviations correlate in opposite ways.
LEVELS = np.array([[1, 0.5, 0.4, 0], [0.5, 1, 0.2, 0.3], [0.4, 0.2, 1, 0.3], [0, 0.3, 0.3, 1]])
STATES = np.array([[1, -0.5, 0, 0], [-0.5, 1, -0.2, 0.4], [0, -0.2, 1, -0.6], [0, 0.4, -0.6, 1]])
SERIES = ["x[f]", "y[f]", "x[m]", "y[m]"]
TRUE_CORRELATIONS = {
    f"{level}({SERIES[a]}, {SERIES[b]})": matrix[a, b]
    for level, matrix in (("within", STATES), ("between", LEVELS))
    for a, b in zip(*np.triu_indices(4, 1), strict=True)
}


def correlated_diary(rng, couples, days, inertia=0.4):
    states = rng.multivariate_normal(np.zeros(4), STATES, (couples, days))
    for day in range(1, days):
        states[:, day] = inertia * states[:, day - 1] + (1 - inertia**2) ** 0.5 * states[:, day]
    levels = 0.8 * rng.multivariate_normal(np.arange(4), LEVELS, (couples, 1))
    return table((levels + states).reshape(couples, days, 2, 2), ["x", "y"])


def correlation_study(rng, couples, days):
    frame = with_gaps(correlated_diary(rng, couples, days), ["x", "y"], rng)
    found = dm.DyadData(frame, **KEYS).correlations(["x", "y"])
    return found.assign(truth=pd.Series(TRUE_CORRELATIONS))
