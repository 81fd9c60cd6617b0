"""From a design to the estimate of a linear mixed model."""

from collections.abc import Iterator

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import one_thread
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import (
    AT_ONE,
    ZERO,
    Optimum,
    find_optimum,
    singular_blocks,
    slopes,
)
from dyadmelsm.engines.likelihood.residual import usual_gap
from dyadmelsm.errors import DataError, FormulaError, counted, listing
from dyadmelsm.families import FAMILIES


@one_thread()
def linear_marginal(design: Design, reml: bool) -> Marginal:
    for reason, remedy in _not_linear(design):
        raise FormulaError(f"This method cannot fit a model with {reason}. Use fit(), or {remedy}.")
    marginal = Marginal(design, reml)
    if marginal.residual_sd <= 1e-12 * np.abs(design.outcome.values).max():
        raise DataError(
            f'The {counted(marginal.p, "coefficient")} of the mean reproduce "{design.outcome.name}" '
            f"exactly in all {marginal.n:,} rows, so no variance is left to estimate. Remove the "
            "terms that restate it."
        )
    return marginal


def _not_linear(design: Design) -> Iterator[tuple[str, str]]:
    if design.family.engine == "generalised":
        yield f'family "{design.family.name}", which has no restricted likelihood', "fit_ml()"
    if design.family.engine != "linear":
        fitted = [f'"{name}"' for name, kind in FAMILIES.items() if kind.engine]
        yield f'family "{design.family.name}"', f"choose among {listing(fitted)}"
    if design.family.is_coarse:
        yield "censored or rounded answers", "leave out bounds= and step="
    yield from beyond_the_mean(design)


def beyond_the_mean(design: Design) -> Iterator[tuple[str, str]]:
    """What only the sampler can fit, each with its remedy."""
    for effect in (effect for grouping in design.groupings for effect in grouping.effects):
        if effect.part != "mu":
            yield (
                f"random effects in {effect.part}",
                f"remove the random effects from {effect.part}",
            )
        if effect.spreads:
            yield "predictors of a random effect's SD", "remove tau_mu"
    if design.has_latent_terms:
        yield (
            "a term that is centred on a latent person mean",
            "write ar(1) for carry-over in place of lag(y)",
        )


@one_thread()
def estimate_linear(marginal: Marginal) -> Estimate:
    optimum = find_optimum(marginal)
    point, uncertainty = optimum.point, 2 * optimum.inverse_hessian
    with np.errstate(all="ignore"):
        at = marginal.factor(point)
        values, effects = marginal.solution(point, at)
        changes = slopes(lambda x: marginal.working_covariance(marginal.factor(x)), point)
        jacobian = slopes(marginal.variance_values, point)
    basis, places = marginal.fixed.basis, marginal.fixed.places
    reference = Reference(places, basis, marginal.working_covariance(at), changes, uncertainty)
    bound = on_boundary(marginal.design, values)
    jacobian[:, bound] = 0
    covariance = jacobian.T @ uncertainty @ jacobian
    covariance[np.ix_(places, places)] = basis @ reference.covariance @ basis.T
    covariance[bound], covariance[:, bound] = np.nan, np.nan
    singular = dict(singular_blocks(marginal, point))
    return Estimate(
        "REML" if marginal.reml else "ML",
        values,
        covariance,
        -float(optimum.deviance) / 2,
        effects,
        reference,
        tuple(_problems(marginal, optimum, values, jacobian)),
        tuple(singular),
        tuple(dict.fromkeys(name for names in singular.values() for name in names)),
    )


def on_boundary(design: Design, values: Floats) -> np.ndarray:
    links = np.array([parameter.link for parameter in design.parameters])
    vanished = (links == "log") & (values == 0)
    if design.index.interval:
        vanished[list(design.ar)] = values[list(design.ar)] ** usual_gap(design.index) < ZERO
    return vanished | ((links == "atanh") & ~(np.abs(values) < AT_ONE))


def _problems(
    marginal: Marginal, optimum: Optimum, values: Floats, jacobian: Floats
) -> Iterator[str]:
    design = marginal.design
    extreme = [
        design.names[p] for p in marginal.residual.places if _is_extreme(marginal, values, p)
    ]
    if extreme:
        yield (
            f"{listing(extreme)} ran to the end of its range, where the likelihood has no proper "
            "maximum. Check whether answers are copies of each other or never vary within a "
            "group, or simplify the residuals."
        )
    elif not optimum.converged:
        yield (
            "The optimiser stopped where the likelihood still rises. Check that the outcome varies "
            "within groups, simplify the random effects, or use fit()."
        )
    elif optimum.flat_directions.size:
        total = np.linalg.norm(jacobian, axis=0)
        moved = np.linalg.norm(optimum.flat_directions.T @ jacobian, axis=0) > 0.01 * total
        if moved.any():
            yield (
                f"The data cannot tell {listing(np.array(design.names)[moved])} apart: other "
                "values fit equally well. Remove a random effect, such as a slope with two rows a "
                "level or a grouping that is also a fixed factor."
            )


def _is_extreme(marginal: Marginal, values: Floats, place: int) -> bool:
    link = marginal.design.parameters[place].link
    if link == "log":
        return bool(values[place] < 1e-6 * marginal.residual_sd)
    return link in ("atanh", "logit") and bool(abs(values[place]) > 1 - 1e-5)
