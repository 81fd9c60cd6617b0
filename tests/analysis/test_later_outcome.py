"""A later outcome that also follows an effect that is not among its predictors."""

import numpy as np
import pandas as pd
from support import couples, fit
from world import pair


def test_a_slope_on_the_sd_takes_nothing_from_the_level():
    """The level and the log SD correlate at .6, and their two paths cancel exactly."""
    rng, count, days = np.random.default_rng(1), 480, 10
    level = pair(rng, (count, 1), 0)
    log_sd = 0.3 * (0.6 * level + 0.8 * pair(rng, (count, 1), 0))
    later = 0.6 * level - 1.2 * log_sd + 0.7 * pair(rng, (count, 1), 0.3)
    y = level + np.exp(log_sd) * pair(rng, (count, days), 0.3)
    dyad, day, role = np.indices(y.shape)
    columns = {"dyad": dyad, "day": day, "role": role, "y": y, "later": later + 0 * y}
    data = couples(pd.DataFrame({name: values.ravel() for name, values in columns.items()}))
    diary = fit(data, "y ~ (1 | person)", "sigma ~ (1 | person)", distinguishable=False)
    slope = diary.second_stage("later ~ sigma", random_seed=1).loc["sigma"]
    assert abs(slope["estimate"]) < 3.5 * slope["std_error"] < 0.55
