"""The results of several outcomes. What concerns one of them is its own results' table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from dyadmelsm._util.draws import pooled
from dyadmelsm.analysis.carry_over import half_life_notes
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.summary import posterior_summary, scale_notes
from dyadmelsm.design.design import LABELS, Design
from dyadmelsm.errors import under_outcomes


def posterior_kind(design: Design) -> type[PosteriorResults]:
    return SystemResults if design.equations else PosteriorResults


class SystemResults(PosteriorResults):
    @cached_property
    def each(self) -> Sequence[PosteriorResults]:
        return [self._of_equation(model) for model in self.model.each]

    def _of_equation(self, model: ResolvedModel) -> PosteriorResults:
        own, chains, diagnostics = model.design, self.chains, self.diagnostics
        places, names = own.places_in(self.design), dict(zip(own.qualified, own.names, strict=True))
        joint = chains.joint
        assert joint is not None
        others = tuple(pooled(each)[joint.draws] for each in chains.effects[1:])
        chains = replace(
            chains,
            values=chains.values[..., places],
            theta=chains.theta[..., places[: own.n_free]],
            effects=tuple(
                each[..., own.effects_in(self.design, n)] for n, each in enumerate(chains.effects)
            ),
            joint=replace(joint, others=others),
        )
        diagnostics = replace(
            diagnostics,
            table=diagnostics.table.loc[list(names)].rename(names),
            prior_only=tuple(names[name] for name in diagnostics.prior_only if name in names),
        )
        results = PosteriorResults(model, chains, diagnostics)
        results.persons = self.persons
        return results

    def summary(self, prob: float) -> pd.DataFrame:
        table = posterior_summary(self.design, self.chains.values, self.diagnostics.table, prob)
        scales = under_outcomes({x.design.outcome.name: scale_notes(x.design) for x in self.each})
        scales += half_life_notes(self.design, self.draws.values)
        notes = [" ".join([f"Posterior means and SDs, with {100 * prob:g}% intervals.", *scales])]
        return self.table(
            table,
            [*notes, *self.reliability_notes, *self.diagnostics.notes],
            [*LABELS, "outcome", "outcome2"],
        )

    @property
    def has_effects_in_mean(self) -> bool:
        return any(own.has_effects_in_mean for own in self.each)

    def implied_slopes(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.implied_slopes(prob))

    def apim(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.apim(prob))

    def effects(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.effects(prob))

    def icc(self, prob: float, by: str | None = None) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.icc(prob, by))

    def r2(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.r2(prob))

    def odds_ratios(self, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.odds_ratios(prob))

    def probabilities(self, at: Mapping[str, Any] | None, prob: float) -> pd.DataFrame:
        return self.by_outcome(lambda own: own.probabilities(at, prob))
