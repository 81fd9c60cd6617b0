"""A fit at the probability that its tables and report were asked for."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design


@dataclass(frozen=True, eq=False)
class Reported:
    results: Results
    prob: float
    summary: pd.DataFrame

    @classmethod
    def of(cls, results: Results, prob: float, ddf: str | None) -> "Reported":
        results = results.tested_by(ddf)
        return cls(results, prob, results.summary(prob))

    @cached_property
    def each(self) -> list["Reported"]:
        """For each outcome, as if it were the only one."""
        if not self.design.has_several_outcomes:
            return [self]
        return [Reported(own, self.prob, own.summary(self.prob)) for own in self.results.each]

    @property
    def is_fitted_apart(self) -> bool:
        """A likelihood fit takes several outcomes one at a time, each on its own complete rows."""
        return self.design.has_several_outcomes and not self.results.is_bayesian

    @property
    def design(self) -> Design:
        return self.results.design

    @property
    def level(self) -> str:
        return f"{100 * self.prob:g}%"
