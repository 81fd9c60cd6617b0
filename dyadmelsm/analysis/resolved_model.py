"""A model with everything settled that a fit needs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyadmelsm.design.design import Design
from dyadmelsm.design.item_scores import data_with_scores
from dyadmelsm.design.kept_scales import read_alike
from dyadmelsm.design.other_rows import equations
from dyadmelsm.design.priors.resolve import Priors, Stated, resolve_priors
from dyadmelsm.design.priors.stated import carried
from dyadmelsm.design.separation import separation
from dyadmelsm.design.specification import Specification
from dyadmelsm.design.true_means import (
    ALIKE,
    BY_ROLE,
    PREDICTED,
    has_between,
    is_centred,
    true_means_of,
)
from dyadmelsm.errors import FormulaError, under_outcomes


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

    @cached_property
    def each(self) -> list["ResolvedModel"]:
        """For each outcome. One of several is for reading results alone: it cannot be fitted."""
        if not self.design.has_several_outcomes:
            return [self]
        whole = replace(self.spec, data=data_with_scores(self.spec.data, self.spec.formula))
        return [
            ResolvedModel(spec, design, self.priors.of_equation(self.design, design))
            for spec, design in zip(whole.each, equations(self.design), strict=True)
        ]

    def for_likelihood(self) -> "ResolvedModel":
        """On complete rows, with each person's best predicted level in place of a latent one.

        Answers are exact, unless steps or ends were asked for.
        """
        return self._with_predicted_levels().with_exact_answers()

    def with_exact_answers(self) -> "ResolvedModel":
        spec, family = self.spec, self.design.family
        if not (family.is_numeric and family.is_coarse) or spec.family.bounds or spec.family.step:
            return self
        return ResolvedModel.of(replace(spec, family=replace(spec.family, for_likelihood=True)))

    def _with_predicted_levels(self) -> "ResolvedModel":
        spec, design = self.spec, self.design
        if not self._can_predict_levels or spec.predictors in PREDICTED:
            return self
        # The larger model may keep rows for fit() that a likelihood fit of it drops.
        if design.joint is None and not spec.rows_of and not has_between(spec.formula):
            return self
        return ResolvedModel.of(replace(spec, predictors=BY_ROLE if design.roles else ALIKE))

    def with_levels_of(self, larger: "ResolvedModel") -> "ResolvedModel":
        """Predicted levels depend on the whole model, so one nests in another only with its levels."""
        spec, theirs = self.spec, larger.spec
        centred = any(map(is_centred, spec.formula.factors))
        if not (centred and self._can_predict_levels and true_means_of(larger.design)):
            return self
        rows_of = theirs.rows_of or theirs.formula
        if (spec.rows_of or spec.formula, spec.predictors) == (rows_of, theirs.predictors):
            return self
        other = ResolvedModel.of(replace(spec, rows_of=rows_of, predictors=theirs.predictors))
        return other if np.array_equal(other.design.rows, self.design.rows) else self

    @property
    def _can_predict_levels(self) -> bool:
        spec, design = self.spec, self.design
        if spec.predictors == "observed" or spec.rules == 1 or not design.dyadic:
            return False
        return not (design.conditional or design.has_latent_mean)

    def for_sampling(self) -> "ResolvedModel":
        spec = self.spec
        if spec.predictors not in PREDICTED and not spec.family.for_likelihood:
            return self
        predictors = "latent" if spec.predictors in PREDICTED else spec.predictors
        family = replace(spec.family, for_likelihood=False)
        return ResolvedModel.of(replace(spec, family=family, predictors=predictors))

    def with_scale_of(self, other: "ResolvedModel") -> "ResolvedModel":
        """Reading the answers as another model does, unless steps or ends were given for this one."""
        other = other.for_sampling() if other.spec.family.for_likelihood else other
        if self.design.has_several_outcomes or other.design.has_several_outcomes:
            alike = read_alike(self.spec, self.design, other.spec, other.design)
            return ResolvedModel.of(replace(self.spec, family=alike))
        ours, theirs = self.spec.family, other.spec.family
        own, family = self.design.family, other.design.family
        if not (own.has_rating_scale and family.has_rating_scale):
            return self
        asked_alike = (ours.bounds, ours.step) == (theirs.bounds, theirs.step)
        same_outcome = self.design.outcome.name == other.design.outcome.name
        if not (same_outcome and (ours.leaves_scale_open or asked_alike)):
            return self
        reads = ours.reads_scale or other.spec.reads_scale
        options = replace(ours, bounds=theirs.bounds, step=theirs.step, reads_scale=reads)
        spec = replace(self.spec, family=options)
        if (own.bounds, own.steps) == (family.bounds, family.steps):
            return replace(self, spec=spec)
        # What cannot have steps stays as it is, and compare names the remedy.
        with suppress(FormulaError):
            model = ResolvedModel.of(spec)
            if model.design.family.step or not family.step or ours.for_likelihood:
                return model
            # Only the other's brackets show somebody who never varies, or it is of format 1.
            is_old = 1 in (spec.rules, other.spec.rules)
            fixed = options.fixed_to(family) if is_old else replace(options, step=family.steps)
            return ResolvedModel.of(replace(spec, family=fixed))
        return self

    @cached_property
    def separation(self) -> str:
        return " ".join(filter(None, map(separation, equations(self.design))))

    @cached_property
    def unmodelled(self) -> list[str]:
        """Variation in the data that the model has no term for, each with its remedy."""
        from dyadmelsm.analysis.unmodelled import unmodelled_variation

        if self.design.has_several_outcomes:
            return under_outcomes({own.design.outcome.name: own.unmodelled for own in self.each})
        return unmodelled_variation(self.design) if self.spec.rules > 1 else []

    @cached_property
    def remarks(self) -> list[str]:
        """What the data hold that this model cannot do justice to."""
        from dyadmelsm.analysis.interdependence import negative_dependence

        if self.design.has_several_outcomes:
            return under_outcomes({own.design.outcome.name: own.remarks for own in self.each})

        found = (self.separation, negative_dependence(self.design), *self.unmodelled)
        return [text for text in found if text]
