"""When a planned study's prompts fall, if its pilot's times matter to the model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import Index
from dyadmelsm.design.real_time import in_words


def prompts_a_day(index: Index) -> int:
    """For one person. Where partners answer apart, no missed prompt shows, so it is the median."""
    if index.together:
        return int(np.ptp(index.beep)) + 1
    return int(np.ceil(np.median(np.bincount(index.days_of(index.person)))))


@dataclass(frozen=True, eq=False)
class Schedule:
    """A day's first prompt, and each gap after it, are drawn from the pilot's at that prompt."""

    # For each of the pilot's answers: its `member` and `prompt`, its `hour` of the day, and the
    # `gap` since the prompt before. Partners who answer together all count as the first member.
    answers: pd.DataFrame
    prompts: int
    together: bool

    @classmethod
    def of(cls, index: Index) -> "Schedule":
        assert index.hours is not None
        days, hour = index.days_of(index.person), pd.Series(index.hours - 24 * index.day)
        prompt = index.beep - index.beep.min() if index.together else hour.groupby(days).cumcount()
        member = 0 if index.together else index.member
        table = pd.DataFrame({"hour": hour, "prompt": prompt, "member": member})
        steps = table.groupby(days).diff()
        # A gap that spans missed prompts is shared among them.
        table = table.assign(gap=steps["hour"] / steps["prompt"], adjacent=steps["prompt"] == 1)
        return cls(table, prompts_a_day(index), index.together)

    def draw(self, dyads: int, days: int, beeps: int, rng: np.random.Generator) -> Floats:
        """(dyads, days, beeps, members): the hours since the first day began."""
        each = []
        for _, own in self.answers.groupby("member"):
            steps = [rng.choice(self._steps(own, k, beeps), (dyads, days)) for k in range(beeps)]
            each.append(np.cumsum(np.stack(steps, axis=-1), axis=-1))
        return 24 * np.arange(days, dtype=float)[:, None, None] + np.stack(
            [each[0], each[-1]], axis=-1
        )

    def _steps(self, own: pd.DataFrame, prompt: int, beeps: int) -> Floats:
        """The pilot's hours from the prompt before, or from the start of the day, to this one."""
        if prompt == 0:
            return own["hour"][own["prompt"] == own["prompt"].min()].to_numpy()
        alike = own["gap"][own["adjacent"] & (own["prompt"] == prompt)]
        if beeps == self.prompts and len(alike):
            return alike.to_numpy()
        # Another number of prompts fills a day of the same length.
        return self.answers["gap"].dropna().to_numpy() * max(self.prompts - 1, 1) / (beeps - 1)

    def timed(self, data: DyadData, hours: Floats) -> DyadData:
        """Data with numbered prompts, at these `hours` of their rows."""
        index = replace(data.index, hours=hours, together=self.together)
        return DyadData._restored(data.frame, data.keys, index)

    def describe(self, beeps: int) -> str:
        if beeps == 1:
            return "The time of each day's answer is drawn from the pilot's."
        median = np.median(np.diff(self.draw(200, 1, beeps, np.random.default_rng(0)), axis=2))
        whose = "" if self.together else " for each partner, at times of their own"
        fitted = "" if beeps == self.prompts else ", and scaled to a day of the same length"
        return (
            f"There are {beeps} prompts a day{whose}. Their gaps are drawn from the pilot's{fitted}; "
            f"the median is {in_words(round(60 * median) / 60)}."
        )
