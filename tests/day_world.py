"""A predictor on several prompts a day, simulated without the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from prompts import diary, process, two

WITHIN = 0.5  # the effect of x within persons. That of their level is 0.


@dataclass(frozen=True)
class DayWorld:
    """x is a person's level with an SD of .6, plus the day's, plus the prompt's, which carries over."""

    couples: int
    days: int = 6
    prompts: int = 6
    of_days: float = 1.0  # SD
    of_prompts: float = 1.0  # SD of what is new
    inertia: float = 0.0  # of y, which each prompt's x pushes if x is not asked once a day
    missed: float = 0.15

    def diary(self, seed: int) -> pd.DataFrame:
        rng, shape = np.random.default_rng(seed), (self.couples, self.days, self.prompts)
        day = self.of_days * two(rng, (*shape[:2], 1), 0.2)
        prompt = self.of_prompts * process(rng, (*shape[:2], 30 + self.prompts), 0.2)
        if self.of_prompts:
            y = process(rng, shape, self.inertia, push=WITHIN * (day + prompt))
        else:
            y = process(rng, shape, self.inertia) + WITHIN * day
        y += 0.3 * two(rng, (*shape[:2], 1), 0.3) + 0.3 * two(rng, (self.couples, 1, 1), 0.3)
        x = 0.6 * two(rng, (self.couples, 1, 1), 0.3) + day + prompt[:, :, 30:]
        return diary(rng, self.missed, y=y, x=x)
