"""How far fits differ on the two sides of each rule that switches a rating scale on.

    python benchmarks/rating_thresholds.py

Each row fits the same answers in two ways, and gives the largest difference between their
estimates, in posterior SDs. Monte Carlo error alone makes about 0.1.
"""

import numpy as np
import pandas as pd

import dyadmelsm as dm

COUPLES, DAYS = 60, 21
FORMULA = dm.Formula("y ~ x + (1 | person)", "sigma ~ x + (1 | person)")


def diary() -> pd.DataFrame:
    """The usual residual SD is 1, and persons' log SDs have an SD of 0.3."""
    rng, shape = np.random.default_rng(1), (COUPLES, DAYS, 2)
    level, log_sd = rng.standard_normal((2, COUPLES, 1, 2))
    x, noise = rng.standard_normal((2, *shape))
    y = 0.7 * level + 0.3 * x + np.exp(0.3 * log_sd) * noise
    dyad, day, role = np.indices(shape).reshape(3, -1)
    return pd.DataFrame({"dyad": dyad, "day": day, "role": role, "x": x.ravel(), "y": y.ravel()})


def difference(frame: pd.DataFrame, y: pd.Series, off: dict, on: dict) -> dict[str, object]:
    data = dm.DyadData(frame.assign(y=y), dyad="dyad", partner="role", day="day")
    default, *models = (dm.Model(FORMULA, data, distinguishable=False, **o) for o in ({}, off, on))
    a, b = (
        model.fit(draws=600, cores=1, random_seed=1, progressbar=False).summary()
        for model in models
    )
    moved = ((a["estimate"] - b["estimate"]) / b["std_error"]).abs()
    family = default._design.family
    return {
        "censored by default": bool(np.isfinite(family.bounds).any()),
        "steps by default": bool(family.step),
        "largest": round(float(moved.max()), 2),
        "in": moved.idxmax(),
    }


def main() -> None:
    frame, exact = diary(), {"bounds": False}
    y, cases = frame["y"], {}
    for share in (0.004, 0.02, 0.1):
        floor = y.quantile(share)
        cases[f"{share:.1%} at the floor"] = y.clip(floor), exact, {"bounds": (floor, None)}
    for steps in (4, 2, 1):
        cases[f"an SD of {steps} steps"] = (steps * y).round(), exact, {**exact, "step": 1}
    for steps, share in ((20, 0.1), (5, 0.3)):
        answers = (steps * y).round()
        ends = {"bounds": (answers.quantile(share, "lower"), None)}
        cases[f"{steps} steps, {share:.0%} censored"] = (
            answers.clip(ends["bounds"][0]),
            {**ends, "step": 0},
            {**ends, "step": 1},
        )
    for name, case in cases.items():
        print(name, difference(frame, *case), flush=True)


if __name__ == "__main__":
    main()
