"""Diaries in which a predictor's true level has effects of its own. Nothing here uses the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr
from world import pair

TERMS = ["between(x)", "between(partner(x))"]
WITHIN = (0.4, 0.2)


@dataclass(frozen=True)
class LevelWorld:
    """x is made from a normal process, which is stationary from the start and never pauses."""

    couples: int
    days: int
    icc: float = 0.2
    inertia: float = 0.3
    missed: float = 0.2
    shape: str = "normal"  # or "skewed" or "0/1"
    prompts: int = 1  # with several, half of the changing variance is the day's

    def _process(self, rng, runs, steps):
        z = pair(rng, (self.couples, runs, steps), 0.3)
        for t in range(1, steps):
            z[:, :, t] = self.inertia * z[:, :, t - 1] + np.sqrt(1 - self.inertia**2) * z[:, :, t]
        return z.reshape(self.couples, -1, 2)

    def predictor(self, rng):
        """(couples, occasions, 2) with an SD near 1, and each person's long-run mean of it."""
        level, sd = np.sqrt(self.icc) * pair(rng, (self.couples, 1), 0.3), np.sqrt(1 - self.icc)
        z = self._process(rng, 1, self.days).repeat(self.prompts, axis=1)
        if self.prompts > 1:
            z = (z + self._process(rng, self.days, self.prompts)) / np.sqrt(2)
        z = level + sd * z
        if self.shape == "0/1":
            return 2.0 * (z > 0.3), 2 * ndtr((level - 0.3) / sd)
        if self.shape == "skewed":
            return np.exp(0.7 * z), np.exp(0.7 * level + 0.245 * sd**2)
        return z, level

    def diary(self, seed, between=(0.0, 0.0)):
        rng = np.random.default_rng(seed)
        x, level = self.predictor(rng)
        y = 0.55 * pair(rng, (self.couples, 1), 0.3) + 0.84 * pair(rng, x.shape[:2], 0.3)
        for values, (actor, partner) in ((x - level, WITHIN), (level, between)):
            y += actor * values + partner * values[..., ::-1]
        couple, occasion, member = np.indices(y.shape)
        columns = {"dyad": couple, "role": np.array(["F", "M"])[member], "x": x, "y": y}
        columns |= {"day": occasion // self.prompts, "beep": occasion % self.prompts + 1}
        columns["level"] = np.broadcast_to(level, y.shape)
        seen = rng.random(y.shape) >= self.missed
        return pd.DataFrame({name: values[seen] for name, values in columns.items()})

    @property
    def keys(self):
        keys = {"dyad": "dyad", "partner": "role", "day": "day"}
        return keys | {"beep": "beep"} if self.prompts > 1 else keys
