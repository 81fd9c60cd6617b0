"""The model as an ordinary PyMC model, with non-centred effects. The fast path is held equal to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCorrTransform

from dyadmelsm.density.covariance import (
    correlation_root,
    level_scales,
    reported,
    root_from_partials,
)
from dyadmelsm.density.predictors import log_density, observed, predicted
from dyadmelsm.density.process import Process, completed
from dyadmelsm.density.simulation import walk
from dyadmelsm.design.design import CorrelationFactor, Design, Outcome
from dyadmelsm.design.other_rows import equations
from dyadmelsm.design.priors.joint import system_of
from dyadmelsm.design.priors.resolve import Priors, huang_wand_matrices, separate_priors
from dyadmelsm.design.variables import answer_grid, identifier, variables
from dyadmelsm.engines.pymc.replication import replication, unseen_values
from dyadmelsm.families.base import Predicted
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.probability.huang_wand import HuangWand
from dyadmelsm.probability.intervals import into_interval
from dyadmelsm.probability.links import link


class _CholeskyCorr(CholeskyCorrTransform):
    # PyMC cuts a transform's name at its underscore, and compute_log_likelihood then fails.
    name = "choleskycorr"


def build_pymc_model(design: Design, priors: Priors) -> pm.Model:
    labelled, public = variables(design), design
    design, priors = system_of(public, priors)
    with pm.Model(coords=labelled.coords) as model:
        theta = _theta(model, design, priors)
        roots = _roots(design, priors, theta)
        values = reported(design, priors, theta, roots.__getitem__, pt)
        effects = [
            _effects(model, design, priors, n, theta, values, roots)
            for n in range(len(design.groupings))
        ]
        process = _unseen(design, values, effects) if public.joint else None
        answers = [x for x in _answers(public, process, values, effects) if not x[0].outcome.items]
        if process:
            values = values[public.places_in_joint]
            effects = [effects[0][:, public.effects_in_joint], *effects[1:]]
            # The observed nodes below hold the answers' share of the density of a completed series.
            shares = [log_density(*each).sum() for each in answers if design.fills_answers]
            pm.Potential("process", process.log_density() - sum(shares))
        for variable in labelled.each:
            source = values if variable.grouping is None else effects[variable.grouping].ravel()
            pm.Deterministic(variable.name, source[variable.take], dims=variable.dims)
        if public.dyadic:
            dims, grid = answer_grid(public, np.zeros(public.n_rows))
            pm.Data("answered", ~np.isnan(grid), dims=dims)
        new = replication(public, process) if process and design.completes_responses else {}
        if process:
            _observe_items(model, process, new)
        for own, rows in answers:
            name, dim = own.outcome.name, row_dim(own)
            model.add_coord(dim, np.arange(own.n_rows))
            _observe(_free_name(model, name), dim, own, rows, new.get(name))
    return model


def _free_name(model: pm.Model, column: str) -> str:
    name = identifier(column)
    return f"{name}_observed" if name in model.named_vars or name in model.coords else name


def row_dim(design: Design) -> str:
    return f"{identifier(design.outcome.name)}_row" if design.qualified else "row"


def _answers(
    public: Design, process: Process | None, values: Any, effects: list[Any]
) -> list[tuple[Design, Predicted]]:
    """Each outcome's own design, and the linear predictors of its rows."""
    if process is None:
        return [(public, predicted(public, values, effects, pt))]
    if public.has_several_outcomes:
        found = []
        for k, own in enumerate(equations(public)):
            assert own.joint is not None and own.joint.steps is not None
            rows = process.predicted(k).take(np.flatnonzero(own.joint.steps.is_row))
            found.append((own, replace(rows, values=values[own.places_in_joint])))
        return found
    rows = replace(process.answers(), values=values[public.places_in_joint])
    if isinstance(public.family, LaggedCounts):
        latent = process.moving_mean(0) + process.deviations[0]
        rows = replace(rows, parts={"mu": latent[np.flatnonzero(process.steps.is_row)]})
        public = replace(public, outcomes=(replace(public.outcome, family=public.family.plain),))
    # Where latent values carry over, the rows are their forecasts already.
    return [(replace(public, ar=()) if process.design.fills_answers else public, rows)]


def _unseen(design: Design, values: Any, effects: list[Any]) -> Process:
    """One free number for each value that was not seen: its deviation, or its place in an interval."""
    cells = design.sampled
    flat = unseen_values if design.completes_responses else pm.Flat
    free = flat("unseen", shape=int(cells.sum())) if cells.any() else pt.zeros(0)
    process = completed(design, values, effects, free, pt)
    for k in coarse_outcomes(design):
        outcome, unit = design.outcomes[k], deviation_unit(design.outcomes[k])
        at = np.flatnonzero(cells[:, k] & ~np.isnan(outcome.values))
        parts = {"mu": process.moving_mean(k)[at], "sigma": np.full(len(at), np.log(unit))}
        rows = Predicted(parts, values, design.index.member[at], xp=pt)
        ends = outcome.family.ends(rows, outcome.values[at])
        placed, log_jacobian = into_interval(process.deviations[k][at], ends, pt)
        process.complete(k, process.deviations[k][at].set(unit * placed))
        pm.Potential(identifier(design.part_of("intervals", k)), log_jacobian.sum())
    return process


def coarse_outcomes(design: Design) -> list[int]:
    return [k for k in design.order if design.outcomes[k].family.is_coarse]


def deviation_unit(outcome: Outcome) -> float:
    return outcome.family.unit(outcome.values[~np.isnan(outcome.values)])


def prior_groups(design: Design, priors: Priors) -> dict[str, list[int]]:
    """The places in theta of each free variable; the correlation matrices' are left out."""
    partials = {place for whole in matrix_names(design, priors) for place in whole}
    groups: dict[str, list[int]] = {}
    for place, distribution in separate_priors(design, priors).items():
        if place not in partials:
            parameter, link_name = design.parameters[place], priors.each[place].link
            name = f"{parameter.part}_{parameter.kind}_{link_name}_{distribution.name}"
            groups.setdefault(identifier(name).replace("_identity", "").lower(), []).append(place)
    return groups


def matrix_names(design: Design, priors: Priors) -> dict[tuple[int, ...], str]:
    """The free variable of each correlation matrix, by its partials; exchangeable members share.

    An LKJ matrix with partial correlations fixed at 0 has none, but a Beta for each other one.
    """
    slopes = huang_wand_matrices(design, priors)
    every = dict.fromkeys(factor.partials for g in design.groupings for factor in g.factors)
    distinct = [x for x in every if x in slopes or min(x, default=-1) >= 0]
    return {
        partials: f"cor_{'slopes' if partials in slopes else 'root'}_{n}"
        for n, partials in enumerate(distinct, start=1)
    }


def _theta(model: pm.Model, design: Design, priors: Priors) -> Any:
    combined, shapes = pt.zeros(design.n_free), separate_priors(design, priors)
    for name, places in prior_groups(design, priors).items():
        each = [priors.each[place] for place in places]
        kind, dim = shapes[places[0]].name, f"{name}_name"
        args = {
            key: np.array([shapes[place].args[key] for place in places])
            for key in shapes[places[0]].args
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


def _roots(design: Design, priors: Priors, theta: Any) -> dict[CorrelationFactor, Any]:
    names, slopes = matrix_names(design, priors), huang_wand_matrices(design, priors)
    drawn: dict[tuple[int, ...], Any] = {(): np.ones((1, 1))}
    factors = [factor for grouping in design.groupings for factor in grouping.factors]
    for factor in factors:
        if factor.partials in drawn:
            continue
        if prior := slopes.get(factor.partials):
            root = prior.root(_huang_wand(names[factor.partials], prior), pt)
        elif factor.partials in names:
            # The last partial correlation has the matrix's own shape.
            eta = separate_priors(design, priors)[factor.partials[-1]].args["eta"]
            transform = _CholeskyCorr(n=factor.size)
            root = pm.LKJCorr(
                names[factor.partials], n=factor.size, eta=eta, default_transform=transform
            )
        else:
            root = root_from_partials(theta, factor, pt)
        drawn[factor.partials] = root
    return {factor: drawn[factor.partials] for factor in factors}


def _huang_wand(name: str, prior: HuangWand) -> Any:
    """The zeros stand among its parameters only to give it a shape."""
    return pm.CustomDist(
        name,
        np.zeros(len(prior.rows)),
        logp=lambda numbers, _: prior.log_density(numbers, pt),
        random=lambda _, rng, size: prior.draw(tuple(size or ()), rng),
        support_point=lambda numbers, size, zeros: zeros,
        signature="(n)->(n)",
    )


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


def _observe_items(model: pm.Model, process: Process, new: dict[str, Any]) -> None:
    for k in (k for k in process.design.responses if process.design.outcomes[k].items):
        outcome, latent = process.design.outcomes[k], process.moving_mean(k) + process.deviations[k]
        for (item, y), (intercept, loading, log_sd) in zip(
            outcome.by_item, process.items(k), strict=True
        ):
            seen, mean = np.flatnonzero(~np.isnan(y)), intercept + loading * latent
            model.add_coord(dim := f"{identifier(item.name)}_row", np.arange(len(seen)))
            pm.CustomDist(
                _free_name(model, item.name),
                mean[seen],
                pt.exp(log_sd)[seen],
                new[item.name],
                logp=lambda y, mean, sd, _: pm.logp(pm.Normal.dist(mean, sd), y),
                random=lambda mean, sd, drawn, rng, size: drawn,
                signature="(n),(n),(n)->(n)",
                observed=y[seen],
                dims=dim,
            )


def _observe(name: str, dim: str, design: Design, rows: Predicted, new: Any = None) -> None:
    """`new` holds its draws, if the rows cannot give them."""
    family, shared = design.family, {"observed": design.outcome.values, "dims": dim}
    if new is None and rows.rho is None and not design.ar and family.in_pymc(name, rows, **shared):
        return

    def rows_at(values: Any, *parts: Any, xp: Any) -> Predicted:
        return replace(rows, parts=dict(zip(rows.parts, parts, strict=False)), values=values, xp=xp)

    def logp(y: Any, values: Any, *parts: Any) -> Any:
        # Which interval an answer stands for is looked up ahead, from the real answers.
        answers = observed(design, values)
        answers = answers if family.is_coarse else replace(answers, y=y)
        return family.log_density(rows_at(values, *parts, xp=pt), answers)

    def random(*parameters: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        if new is not None:
            return parameters[-1]
        return walk(design, rows_at(*parameters, xp=np), rng).response

    # Joint over the rows in its draws. Its density is by row, each given those before it.
    parameters = (rows.values, *rows.parts.values(), *([] if new is None else [new]))
    signature = f"(p){',(n)' * (len(parameters) - 1)}->(n)"
    pm.CustomDist(name, *parameters, logp=logp, random=random, signature=signature, **shared)
