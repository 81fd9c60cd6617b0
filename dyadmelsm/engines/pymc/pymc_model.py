"""The model as an ordinary PyMC model, with non-centred effects. The fast path is held equal to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCorrTransform

from dyadmelsm.density.covariance import correlation_root, level_scales, reported
from dyadmelsm.density.predictors import observed, predicted
from dyadmelsm.density.simulation import walk
from dyadmelsm.design.design import CorrelationFactor, Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.design.variables import answer_grid, identifier, variables
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.links import link


class _CholeskyCorr(CholeskyCorrTransform):
    # PyMC cuts a transform's name at its underscore, and compute_log_likelihood then fails.
    name = "choleskycorr"


def build_pymc_model(design: Design, priors: Priors) -> pm.Model:
    labelled = variables(design)
    with pm.Model(coords={**labelled.coords, "row": np.arange(design.n_rows)}) as model:
        theta = _theta(model, design, priors)
        roots = _roots(design, priors)
        values = reported(design, priors, theta, roots.__getitem__, pt)
        effects = [
            _effects(model, design, priors, n, theta, values, roots)
            for n in range(len(design.groupings))
        ]
        for variable in labelled.each:
            source = values if variable.grouping is None else effects[variable.grouping].ravel()
            pm.Deterministic(variable.name, source[variable.take], dims=variable.dims)
        if design.dyadic:
            dims, grid = answer_grid(design)
            pm.Data("answered", ~np.isnan(grid), dims=dims)
        name = identifier(design.outcome.name)
        taken = name in model.named_vars or name in model.coords
        _observe(
            f"{name}_observed" if taken else name,
            design,
            predicted(design, values, effects, pt),
        )
    return model


def prior_groups(design: Design, priors: Priors) -> dict[str, list[int]]:
    """The places in theta of each free variable; the correlation matrices' are left out."""
    partials = {
        place for g in design.groupings for factor in g.factors for place in factor.partials
    }
    groups: dict[str, list[int]] = {}
    for place, prior in enumerate(priors.each):
        if place not in partials:
            parameter = design.parameters[place]
            name = f"{parameter.part}_{parameter.kind}_{prior.link}_{prior.distribution.name}"
            groups.setdefault(name.replace("_identity", "").lower(), []).append(place)
    return groups


def matrix_names(design: Design) -> dict[tuple[int, ...], str]:
    """The free variable of each correlation matrix, by its partials; exchangeable members share."""
    factors = [factor for g in design.groupings for factor in g.factors if factor.partials]
    distinct = dict.fromkeys(factor.partials for factor in factors)
    return {partials: f"cor_root_{n}" for n, partials in enumerate(distinct, start=1)}


def _theta(model: pm.Model, design: Design, priors: Priors) -> Any:
    combined = pt.zeros(design.n_free)
    for name, places in prior_groups(design, priors).items():
        each = [priors.each[place] for place in places]
        kind, dim = each[0].distribution.name, f"{name}_name"
        args = {
            key: np.array([p.distribution.args[key] for p in each])
            for key in each[0].distribution.args
        }
        model.add_coord(dim, [prior.name for prior in each])
        if kind == "LKJ":
            value = 2 * pm.Beta(name, args["eta"], args["eta"], dims=dim) - 1
        else:
            # An absent bound must be None, or PyMC's transform would be NaN.
            given = {key: _finite(values, args.get("sigma", 1)) for key, values in args.items()}
            value = getattr(pm, kind)(name, **given, dims=dim)
        combined = combined[places].set(link(each[0].link, value, pt))
    return np.linalg.inv(priors.weights) @ combined


def _finite(values: np.ndarray, sigma: Any) -> np.ndarray | None:
    return (
        None
        if np.isinf(values).all()
        else np.where(np.isinf(values), np.sign(values) * 1e4 * sigma, values)
    )


def _roots(design: Design, priors: Priors) -> dict[CorrelationFactor, Any]:
    names = matrix_names(design)
    drawn: dict[tuple[int, ...], Any] = {(): np.ones((1, 1))}
    factors = [factor for grouping in design.groupings for factor in grouping.factors]
    for factor in factors:
        if factor.partials not in drawn:
            eta = priors.each[factor.partials[0]].distribution.args["eta"]
            drawn[factor.partials] = pm.LKJCorr(
                names[factor.partials],
                n=factor.size,
                eta=eta,
                default_transform=_CholeskyCorr(n=factor.size),
            )
    return {factor: drawn[factor.partials] for factor in factors}


def _effects(
    model: pm.Model,
    design: Design,
    priors: Priors,
    number: int,
    theta: Any,
    values: Any,
    roots: dict[CorrelationFactor, Any],
) -> Any:
    grouping = design.groupings[number]
    if not grouping.effects:
        return pt.zeros((len(grouping.levels), 0))
    name = f"{identifier(grouping.name)}_z"
    dims = ("dyad" if design.dyadic and number == 0 else f"{name}_level", f"{name}_dim")
    if dims[0] not in model.coords:
        model.add_coord(dims[0], list(grouping.levels))
    model.add_coord(dims[1], np.arange(len(grouping.effects)))
    correlated = (
        pm.Normal(name, dims=dims) @ correlation_root(grouping, theta, roots.__getitem__, pt).T
    )
    sd = pt.exp(theta[[effect.sd for effect in grouping.effects]])
    return (correlated * sd * level_scales(design, grouping, values, pt)) @ priors.bases[number].T


def _observe(name: str, design: Design, rows: Predicted) -> None:
    family, shared = design.family, {"observed": design.outcome.values, "dims": "row"}
    if rows.rho is None and not design.ar and family.in_pymc(name, rows, **shared):
        return

    def rows_at(values: Any, *parts: Any, xp: Any) -> Predicted:
        return replace(rows, parts=dict(zip(rows.parts, parts, strict=True)), values=values, xp=xp)

    def logp(y: Any, values: Any, *parts: Any) -> Any:
        # Which interval an answer stands for is looked up ahead, from the real answers.
        answers = observed(design, values)
        answers = answers if family.is_coarse else replace(answers, y=y)
        return family.log_density(rows_at(values, *parts, xp=pt), answers)

    def random(*parameters: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        return walk(design, rows_at(*parameters, xp=np), rng).response

    # Joint over the rows in its draws. Its density is by row, each given those before it.
    signature = f"(p){',(n)' * len(rows.parts)}->(n)"
    parameters = (rows.values, *rows.parts.values())
    pm.CustomDist(name, *parameters, logp=logp, random=random, signature=signature, **shared)
