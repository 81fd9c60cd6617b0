"""Simulated couples, after Tables 1 and 3 of McMahon, Pouget & Tortu (2006). Nobody here is real.

The tables give the means and the model. The spread of each predictor, and how alike partners are
in it, are our own choices.
"""

import numpy as np
import pandas as pd

FORMULA = "hcv ~ gender + idu + center(partner(age)) + center(dyad_mean(sex)) + (1 | dyad)"
# Table 3. Gender is 1 for women, as in the paper's section 6.
COEFFICIENTS = {
    "Intercept": -2.3458,
    "woman": -0.2187,
    "idu": 4.0416,
    "age": 0.06592,
    "sex": 0.02031,
}
VARIANCE = 2.0291
# Table 1, with the man first.
_INJECTED, _AGE, _ACTS = np.array([0.653, 0.615]), np.array([40.3, 39.1]), 14.7


def simulated_hcv(seed: int = 2006, couples: int = 265) -> pd.DataFrame:
    """Hepatitis C antibodies, injection drug use, age, and each one's count of the couple's sex acts."""
    # NumPy promises never to change this generator's stream.
    rng = np.random.RandomState(seed)
    shape = (couples, 2)
    copied = rng.random_sample((couples, 1)) < 0.4
    idu = np.where(copied, rng.random_sample((couples, 1)), rng.random_sample(shape)) < _INJECTED
    age = (_AGE + rng.normal(0, 5.5, (couples, 1)) + rng.normal(0, 4.5, shape)).round().clip(18)
    sex = rng.poisson(rng.gamma(0.7, _ACTS / 0.7, (couples, 1)), shape)
    acts = sex.mean(axis=1, keepdims=True)
    predictors = {
        "Intercept": 1,
        "woman": np.array([0, 1]),
        "idu": idu,
        "age": age[:, ::-1] - age.mean(),
        "sex": acts - acts.mean(),
    }
    log_odds = sum(COEFFICIENTS[name] * values for name, values in predictors.items())
    log_odds = log_odds + rng.normal(0, np.sqrt(VARIANCE), (couples, 1))
    numbers = {"hcv": rng.logistic(size=shape) < log_odds, "idu": idu, "age": age, "sex": sex}
    return pd.DataFrame(
        {
            "couple": np.arange(1, couples + 1).repeat(2),
            "gender": np.tile(["man", "woman"], couples),
            **{name: values.ravel().astype(int) for name, values in numbers.items()},
        }
    )
