"""From a design to the maximum-likelihood estimate for a binary outcome or a count."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.replicates import check_count
from dyadmelsm._util.threads import one_thread
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.estimate import ROUGH, Estimate, Reference
from dyadmelsm.engines.likelihood.integrated import Integrated
from dyadmelsm.engines.likelihood.linear import beyond_the_mean, on_boundary
from dyadmelsm.engines.likelihood.optimum import (
    Optimum,
    approach,
    descend,
    find_optimum,
    guarded,
    polish,
    singular_blocks,
    slopes,
)
from dyadmelsm.errors import DataError, FormulaError, counted, listing

_POINTS = (5, 9, 15, 25, 41, 67, 109, 177, 287, 465, 753)
_MOST_NODES = 20_000
# A change in the deviance that ends the search for points.
_SETTLED = 2e-7


@one_thread()
def integrated(design: Design, points: int | None) -> Integrated:
    for reason, remedy in _not_integrable(design):
        raise FormulaError(f"fit_ml() cannot fit a model with {reason}. Use fit(), or {remedy}.")
    found = Integrated(design)
    if points is not None:
        check_count("points", points)
    needed = points or _POINTS[1]
    if needed > _POINTS[-1] or needed**found.dimensions > _MOST_NODES:
        raise FormulaError(
            f"{needed:,} points for each of {counted(found.dimensions, 'random effect')} are too "
            "many. Use fit(), or fewer points; points=1 is the Laplace approximation."
        )
    return found.with_points(points or _POINTS[0])


def _not_integrable(design: Design) -> Iterator[tuple[str, str]]:
    yield from beyond_the_mean(design)
    groups = [grouping.name for grouping in design.groupings if grouping.effects]
    if len(groups) > 1:
        yield f"a {design.family.name} outcome and random effects of {listing(groups)}", "keep one"
    if groups and "rho" in design.predictors:
        yield "a binary outcome and both rho and random effects", "keep one of them"


@one_thread()
@np.errstate(all="ignore")
def estimate_generalised(model: Integrated, add_points: bool) -> Estimate:
    """With `add_points`, quadrature points are added until the deviance stops moving."""
    _check_levels_vary(model)
    if add_points and model.randoms:
        model, optimum, error = _with_enough_points(model)
    else:
        optimum = find_optimum(model)
        error = abs(optimum.deviance - _settled(model, optimum.point)[1]) if model.randoms else 0.0
    design, point, first = model.design, optimum.point, model.n_dependence
    values, jacobian = model.variance_values(point), slopes(model.variance_values, point)
    bound, uncertainty = on_boundary(design, values), 2 * optimum.inverse_hessian
    jacobian[:, bound] = 0
    covariance = jacobian.T @ uncertainty @ jacobian
    covariance[bound], covariance[:, bound] = np.nan, np.nan
    fixed, singular = model.fixed, dict(singular_blocks(model, point))
    return Estimate(
        "ML",
        values,
        covariance,
        -float(optimum.deviance) / 2,
        model.modes(point),
        Reference.with_df(fixed.places, fixed.basis, uncertainty[first:, first:], _df(model)),
        tuple(_problems(model, optimum, error * add_points)),
        tuple(singular),
        tuple(dict.fromkeys(name for names in singular.values() for name in names)),
        model.points if model.randoms else 0,
        float(error),
        tuple(_notes(model, add_points, error)),
    )


def _check_levels_vary(model: Integrated) -> None:
    design = model.design
    extremes = design.family.extremes(design.outcome.answers)
    if extremes is None:
        return
    for random in model.randoms:
        level = random.grouping.level
        if (np.abs(np.bincount(level, extremes)) == np.bincount(level)).all():
            same = "the same" if design.outcome.trials is None else "always none or always all"
            raise DataError(
                f'"{design.outcome.name}" is {same} in all rows of each {random.grouping.name}, so the '
                "SD between them has no finite estimate. Analyse one row of each."
            )


def _settled(model: Integrated, point: Floats) -> tuple[Integrated, float, float]:
    """The fewest points that more do not improve on; the best deviance; and its possible error."""
    more = [k for k in _POINTS if k > model.points and k**model.dimensions <= _MOST_NODES]
    if not more:
        deviance, fewer = guarded(point, model)[0], model.with_points(max(4 * model.points // 5, 1))
        return model, deviance, abs(deviance - guarded(point, fewer)[0])
    rules = (model.with_points(points) for points in (model.points, *more))
    for (coarse, rough), (fine, better) in pairwise((r, guarded(point, r)[0]) for r in rules):
        found = fine, better, abs(better - rough)
        if found[2] < _SETTLED:
            return coarse, better, found[2]
    return found


def _with_enough_points(model: Integrated) -> tuple[Integrated, Optimum, float]:
    rough = Optimum.at(model, descend(model, model.start(), 1e-3)[0])
    model = _settled(model, rough.point)[0]
    optimum = find_optimum(model, approach(model, rough))
    while True:
        better, _, error = _settled(model, optimum.point)
        if better.points == model.points:
            return model, optimum, error
        model, optimum = better, polish(better, approach(better, optimum))


def finer(model: Integrated) -> Integrated:
    """For profiles, which reach larger SDs than the points were chosen for."""
    wanted = {1: max(3 * model.points, 41), 2: 15}.get(model.dimensions, 1)
    return model.with_points(max(model.points, min(wanted, _POINTS[-1])))


def _df(model: Integrated) -> float:
    """For couples NLMIXED's: levels less random effects. For a plain table, z tests as in lme4."""
    if not (model.design.dyadic and model.n_dependence):
        return np.inf
    levels = model.randoms[0].levels if model.randoms else len(model.design.index.dyads)
    return float(max(levels - max(model.dimensions, 1), 1))


def _notes(model: Integrated, add_points: bool, error: float) -> Iterator[str]:
    if not model.randoms:
        return
    rule = f"Adaptive Gauss–Hermite quadrature with {counted(model.points, 'point')}"
    if add_points:
        yield f"{rule}, which gives the deviance to within {max(error, _SETTLED):.1g}."
    else:
        yield f"{'The Laplace approximation' if model.points == 1 else rule}, as asked."
    if not add_points and error > ROUGH:
        yield (
            f"That is too few points: more move the deviance by {error:.2g}, and the estimates "
            "with it. Leave out points=."
        )


def _problems(model: Integrated, optimum: Optimum, error: float) -> Iterator[str]:
    if _rho_runs_away(model, optimum):
        yield (
            "rho runs to the end of its range, where the likelihood has no proper maximum. Check "
            "whether some pair of answers never occurs in a couple, or use fit()."
        )
    elif error > ROUGH:
        yield (
            f"With {model.points} quadrature points the deviance still moves by {error:.2g}. The "
            "random effects are too large or too many to integrate: simplify them, or use fit()."
        )
    elif not optimum.converged:
        yield (
            "The optimiser stopped where the likelihood still rises. Simplify the random effects, "
            "or use fit()."
        )
    elif np.abs(optimum.flat_directions[model.n_dependence :]).max(initial=0) > 0.01:
        yield (
            "Other values of the coefficients and SDs fit equally well. Simplify the random "
            "effects, or use fit()."
        )


def _rho_runs_away(model: Integrated, optimum: Optimum) -> bool:
    """Whether it is all but ±1, or a far stronger one fits as well."""
    further, of_rho = optimum.point.copy(), slice(model.n_theta, model.n_dependence)
    fisher_z = np.abs(model.rho.matrix @ further[of_rho]).max()
    further[of_rho] *= 1.5
    return fisher_z > 4.5 or (
        fisher_z > 0.3 and guarded(further, model)[0] < optimum.deviance + 1e-3
    )


@one_thread()
def independent_deviance(design: Design) -> float:
    """Of the same mean, without random effects or rho."""
    alone = replace(design, groupings=(), predictors={"mu": design.predictors["mu"]})
    model = Integrated(alone)
    return float(find_optimum(model).deviance if model.p else model.deviance(np.empty(0))[0])
