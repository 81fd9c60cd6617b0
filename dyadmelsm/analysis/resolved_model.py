"""A model with everything settled that a fit needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors, Stated, resolve_priors
from dyadmelsm.design.priors.stated import carried
from dyadmelsm.design.separation import separation
from dyadmelsm.design.specification import PREDICTED, Specification


@dataclass(frozen=True, eq=False)
class ResolvedModel:
    """What the user asked for, the design that follows from it, and every parameter's prior."""

    spec: Specification
    design: Design
    priors: Priors

    @classmethod
    def of(cls, spec: Specification) -> "ResolvedModel":
        """Stated priors are kept for the parameters that the design has."""
        design = spec.design()
        return cls.with_priors(spec, design, carried(spec.stated, design))

    @classmethod
    def with_priors(
        cls, spec: Specification, design: Design, stated: Mapping[str, Stated]
    ) -> "ResolvedModel":
        return cls(replace(spec, stated=stated), design, resolve_priors(design, stated))

    def for_likelihood(self) -> "ResolvedModel":
        """On complete rows, with each person's best predicted level in place of a latent one."""
        if self.design.joint is None or self.design.has_latent_mean:
            return self
        return ResolvedModel.of(replace(self.spec, predictors=PREDICTED))

    def for_sampling(self) -> "ResolvedModel":
        if self.spec.predictors != PREDICTED:
            return self
        return ResolvedModel.of(replace(self.spec, predictors="latent"))

    @cached_property
    def separation(self) -> str:
        return separation(self.design)

    @cached_property
    def remarks(self) -> list[str]:
        """What the data hold that this model cannot do justice to."""
        from dyadmelsm.analysis.interdependence import negative_dependence

        return [text for text in (self.separation, negative_dependence(self.design)) if text]
