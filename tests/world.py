"""Diaries as the world makes them: the process runs before day 1 and through missed days, and answers
are removed, rounded or censored afterwards. Nothing here uses the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

BEFORE_DAY_1 = 100
INERTIA_OF_X = 0.4


def pair(rng, shape, r):
    first, second = rng.standard_normal((2, *shape))
    return np.stack([first, r * first + np.sqrt(1 - r**2) * second], axis=-1)


@dataclass(frozen=True)
class World:
    """y is 3 + trend * day + between * (level of x) + a person's effect + what carries over."""

    couples: int = 60
    days: int = 14
    prompts: int = 1  # a night lets the process start anew
    inertia: float = 0.3
    cross_lag: float = 0.1
    missed: float = 0.2
    missed_by: str = "chance"  # or "role", "yesterday" or "partner"
    x: str = "normal"  # or "skewed" or "binary"
    icc_of_x: float = 0.3
    within: float = 0.4
    between: float = 0.0
    trend: float = 0.03
    rho: float = 0.4
    level_sd: float = 1.0
    level_cor: float = 0.0
    scale_sd: float = 0.0
    inertia_sd: float = 0.0

    def predictor(self, rng, runs, steps):
        """(couples, runs, steps, 2) with unit variance, and each person's long-run mean of it."""
        level = np.sqrt(self.icc_of_x) * pair(rng, (self.couples, 1, 1), 0.3)
        sd, normal = np.sqrt(1 - self.icc_of_x), pair(rng, (self.couples, runs, steps), 0.3)
        for t in range(1, steps):
            normal[:, :, t] = (
                INERTIA_OF_X * normal[:, :, t - 1] + np.sqrt(1 - INERTIA_OF_X**2) * normal[:, :, t]
            )
        normal = level + sd * normal
        if self.x == "binary":
            return 2.0 * (normal > 0.3), 2 * ndtr((level - 0.3) / sd)
        if self.x == "skewed":
            return np.exp(0.7 * normal), np.exp(0.7 * level + 0.245 * sd**2)
        return normal, level

    def latent(self, rng):
        """x and y as (couples, occasions, 2), and the mean of x's levels that y is centred on."""
        runs, kept = (self.days, self.prompts) if self.prompts > 1 else (1, self.days)
        x, level = self.predictor(rng, runs, BEFORE_DAY_1 + kept)
        persons = (self.couples, 1)
        sd = np.exp(self.scale_sd * pair(rng, persons, 0.3))
        inertia = self.inertia + self.inertia_sd * pair(rng, persons, 0.0)
        carried = self.within * (x - level) + sd[:, :, None] * pair(rng, x.shape[:-1], self.rho)
        for t in range(1, x.shape[2]):
            before = carried[:, :, t - 1]
            carried[:, :, t] += inertia * before + self.cross_lag * before[..., ::-1]
        x, carried = (each[:, :, -kept:].reshape(self.couples, -1, 2) for each in (x, carried))
        day = np.arange(x.shape[1])[:, None] // self.prompts
        mean = 3 + self.trend * day + self.between * level[:, 0]
        return x, mean + self.level_sd * pair(rng, persons, self.level_cor) + carried

    def answered(self, rng, y):
        """Each way of missing depends only on what was seen."""
        chance, z = rng.random(y.shape), (y - y.mean()) / y.std()
        odds = np.log(max(self.missed, 1e-9) / (1 - self.missed))
        if self.missed_by == "role":
            return chance > self.missed * np.array([0.25, 1.75])
        if self.missed_by == "partner":
            return (chance > expit(odds + 1 - z[..., :1])) | np.array([True, False])
        seen = chance > self.missed
        for t in range(1, y.shape[1]) if self.missed_by == "yesterday" else ():
            seen[:, t] = chance[:, t] > expit(odds - np.where(seen[:, t - 1], z[:, t - 1], 0))
        return seen

    def diary(self, seed):
        rng = np.random.default_rng(seed)
        x, y = self.latent(rng)
        couple, occasion, member = np.indices(y.shape)
        columns = {"dyad": couple, "role": np.array(["F", "M"])[member], "x": x, "y": y}
        columns |= {"day": occasion // self.prompts, "beep": occasion % self.prompts + 1}
        seen = self.answered(rng, y)
        return pd.DataFrame({name: values[seen] for name, values in columns.items()})

    @property
    def keys(self):
        return {"dyad": "dyad", "partner": "role", "day": "day"} | (
            {"beep": "beep"} if self.prompts > 1 else {}
        )

    @property
    def formulas(self):
        effects = "(1 + lag(y) | person)" if self.inertia_sd else "(1 | person)"
        mean = f"y ~ lag(y) + lag(partner(y)) + day + within(x) + between(x) + {effects}"
        return [mean, *(["sigma ~ (1 | person)"] if self.scale_sd else [])]

    def truth(self, names, frame):
        """For the names of a summary, with or without roles. `between` is centred on the sample."""
        centre = frame.groupby(["dyad", "role"])["x"].mean().mean()
        values = {
            "Intercept": 3 + self.between * centre,
            "lag(y)": self.inertia,
            "lag(partner(y))": self.cross_lag,
            "day": self.trend,
            "within(x)": self.within,
            "between(x)": self.between,
            "sigma": 1.0,
            "sigma~Intercept": 0.0,
            "rho": self.rho,
            "sd(Intercept | person)": self.level_sd,
            "sd(lag(y) | person)": self.inertia_sd,
            "sd(sigma~Intercept | person)": self.scale_sd,
            "cor(Intercept, Intercept | person)": self.level_cor,
            "cor(sigma~Intercept, sigma~Intercept | person)": 0.3,
        }
        plain = pd.Index(names).str.replace(r"\[\w+\]", "", regex=True)
        return pd.Series(
            [values.get(name, 0.0 if name[:4] == "cor(" else np.nan) for name in plain], names
        )
