"""How often true nulls are rejected where 12 therapists have 2 to 7 clients each."""

import warnings

import numpy as np
import pandas as pd

import dyadmelsm as dm

THERAPISTS, DAYS, ROLES = 12, 4, ["therapist", "client"]
TESTED = [f"{term}[{role}]" for term in ("trained", "severity") for role in ROLES]


def study(rng: np.random.Generator) -> pd.DataFrame:
    therapist = np.repeat(np.arange(THERAPISTS), rng.integers(2, 8, THERAPISTS))
    dyads = len(therapist)

    def pairs(*shape: int) -> np.ndarray:
        return rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], shape)

    y = pairs(THERAPISTS, 1)[therapist] + 0.5 * pairs(dyads, 1) + pairs(dyads, DAYS)
    keys = pd.MultiIndex.from_product([range(dyads), range(DAYS), ROLES])
    frame = keys.to_frame(index=False, name=["dyad", "day", "role"])
    dyad = frame["dyad"].to_numpy()
    return frame.assign(
        y=y.ravel(),
        therapist=therapist[dyad],
        trained=therapist[dyad] % 2,
        severity=rng.normal(size=dyads)[dyad],
    )


def rejection_rates(studies: int, **keys: str) -> pd.Series:
    rng, p_values = np.random.default_rng(0), []
    for _ in range(studies):
        data = dm.DyadData(study(rng), dyad="dyad", partner="role", day="day", **keys)
        fit = dm.Model("y ~ trained + severity + (1 | person)", data).fit_reml()
        p_values.append(fit.summary().loc[TESTED, "p_value"])
    return (pd.DataFrame(p_values) < 0.05).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rates = {
        "therapists named": rejection_rates(1000, person="therapist", shared="therapist"),
        "dyads apart": rejection_rates(200),
    }
    print(pd.DataFrame(rates))
