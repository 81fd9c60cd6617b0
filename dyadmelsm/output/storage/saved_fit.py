"""All that a file holds of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics
from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.separate_fits import SeparateFits
from dyadmelsm.analysis.system_results import posterior_kind
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.design.real_time import Timing
from dyadmelsm.design.specification import Specification
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.engines.nuts.draws import Draws


@dataclass(frozen=True, eq=False)
class SavedFit:
    """Format 1 recorded no diagnostics, separation or remarks, so there they are None."""

    spec: Specification
    design: Design
    priors: Priors
    result: Draws | Estimate
    diagnostics: Diagnostics | LikelihoodDiagnostics | None = None
    separation: str | None = None
    remarks: tuple[str, ...] | None = None
    apim: tuple[Mapping[str, str], tuple[str, ...]] | None = None  # an APIM's variables and notes
    version: str = ""  # of the package that wrote the file
    sources: tuple[str, ...] = ()  # the marks of the files that data came from
    # The user's own design and priors, where a likelihood fit took others.
    as_written: tuple[Design, Priors] | None = None
    each: tuple["SavedFit", ...] = ()  # of a likelihood fit of several outcomes

    @classmethod
    def of(cls, results: Results, apim: Any = None) -> Self:
        written = results.model.for_sampling()
        return replace(
            cls._as_fitted(results),
            apim=apim,
            as_written=None if written is results.model else (written.design, written.priors),
            each=tuple(
                map(cls._as_fitted, results.each if isinstance(results, SeparateFits) else ())
            ),
        )

    @classmethod
    def _as_fitted(cls, results: Results) -> Self:
        model, fitted = results.model, cast(PosteriorResults | LikelihoodResults, results)
        return cls(
            model.spec,
            model.design,
            model.priors,
            fitted.chains if isinstance(fitted, PosteriorResults) else fitted.estimate,
            results.diagnostics,
            model.separation,
            tuple(model.remarks),
        )

    def restored(self) -> tuple[ResolvedModel, PosteriorResults | LikelihoodResults]:
        """The model as the user wrote it, and the results."""
        results = self._results()
        if self.as_written is None:
            return results.model, results
        spec = replace(self.spec, predictors="latent")
        return self._checked(ResolvedModel(spec, *self.as_written)), results

    def _checked(self, model: ResolvedModel) -> ResolvedModel:
        if self.remarks is not None:
            # These fill the cached properties, so that the data are not checked again.
            vars(model).update(separation=self.separation, remarks=list(self.remarks))
        return model

    def _spec(self) -> Specification:
        """Several outcomes' lags once counted prompts unasked. Their refits go on doing so."""
        spec, design = self.spec, self.design
        unasked = spec.interval is None and not design.index.interval
        has_times = isinstance(spec.data, DyadData) and design.index.hours is not None
        if not (unasked and has_times and spec.formula.equations):
            return spec
        latents = {latent.label: latent for latent in design.latents}
        factors = {factor: latents.get(str(factor)) for factor in spec.formula.factors}
        today, _ = Timing(spec.formula, cast(DyadData, spec.data).index, None).of_several(factors)
        return replace(spec, interval=False) if today else spec

    def _results(self) -> PosteriorResults | LikelihoodResults:
        model = self._checked(ResolvedModel(self._spec(), self.design, self.priors))
        diagnostics: Any = self.diagnostics
        if isinstance(self.result, Draws):
            return posterior_kind(model.design)(model, self.result, diagnostics)
        if self.each:
            return SeparateFits(model, [cast(LikelihoodResults, x._results()) for x in self.each])
        return LikelihoodResults(model, self.result, diagnostics)
