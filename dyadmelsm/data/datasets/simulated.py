"""The built-in diary. It is simulated, with effects of about the size that Rast & Ferrer report."""

import numpy as np
import pandas as pd

_COUPLES, _DAYS = 100, 35


def simulated_diary() -> pd.DataFrame:
    """Partners share part of each day's mood, but neither's positive affect moves the other's."""
    # NumPy promises never to change this generator's stream.
    rng = np.random.RandomState(2018)
    shape = (_COUPLES, 2)

    def pairs(correlation: float) -> np.ndarray:
        first, second = rng.standard_normal((2, _COUPLES))
        return np.column_stack([first, correlation * first + np.sqrt(1 - correlation**2) * second])

    years = np.exp(rng.normal(0.8, 0.9, _COUPLES)).round(1).clip(0.1)
    relsat, level, usual_na = pairs(0.5), pairs(0.4), 0.3 * pairs(0.3)
    mean = np.array([3.45, 3.55]) + 0.2 * relsat + 0.45 * level
    inertia = 0.25 + 0.12 * rng.standard_normal(shape)
    spread = 0.3 * years[:, None] ** 0.15 * (0.95 * pairs(0.3) - 0.3 * level)
    log_sd = np.array([-0.83, -0.91]) - 0.06 * relsat + spread
    reactivity = 0.2 + 0.2 * rng.standard_normal(shape)

    days, deviation = [], np.zeros(shape)
    for day in range(-5, _DAYS + 1):
        na, stress = rng.gamma(2.0, 0.25, shape) - 0.5, pairs(0.2)
        sd = np.exp(log_sd + reactivity * na[:, ::-1])
        deviation = inertia * deviation - 0.06 * stress[:, ::-1] + sd * pairs(0.33)
        columns = {
            "couple": np.arange(1, _COUPLES + 1)[:, None],
            "gender": np.array(["woman", "man"]),
            "day": day,
            "pa": mean + deviation,
            "na": 2 + usual_na + na,
            "stress": 4 + stress,
            "relsat": 5.5 + 0.7 * relsat,
            "years": years[:, None],
        }
        answered = (rng.random_sample(shape) > 0.07) & (day >= 1)
        days.append(
            pd.DataFrame({k: np.broadcast_to(v, shape)[answered] for k, v in columns.items()})
        )
    return pd.concat(days).sort_values(["couple", "gender", "day"], ignore_index=True).round(2)
