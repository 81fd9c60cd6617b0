"""From what a sampler moves to the parameters that are reported."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.coupling import reported_matrix
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors, huang_wand_matrices
from dyadmelsm.design.random_effects import CorrelationFactor, Effect, Grouping
from dyadmelsm.probability.links import Array, inverse_link

type FactorRoots = Callable[[CorrelationFactor], Array]


def root_from_partials(theta: Array, factor: CorrelationFactor, xp: Any = np) -> Array:
    """The Cholesky factor of a matrix, from its partial correlations' places in theta."""
    places = np.full((factor.size, factor.size), -1)
    places[np.tril_indices(factor.size, -1)] = factor.partials
    partials = xp.tanh(theta[..., places]) * (places >= 0)
    before = np.triu(np.ones(places.shape), 1)
    return (partials + np.eye(factor.size)) * xp.exp(0.5 * xp.log1p(-(partials**2)) @ before)


def roots_at(design: Design, priors: Priors, theta: Array, xp: Any = np) -> FactorRoots:
    """Each matrix's Cholesky factor, from the numbers that its prior is sampled in."""
    matrices = huang_wand_matrices(design, priors)

    def root(factor: CorrelationFactor) -> Array:
        if prior := matrices.get(factor.partials):
            return prior.root(theta[..., factor.free], xp)
        return root_from_partials(theta, factor, xp)

    return root


def correlation_root(grouping: Grouping, theta: Array, roots: FactorRoots, xp: Any) -> Array:
    """A square F such that F F' is the correlation matrix of the sampled effects."""
    pieces = []
    for factor in grouping.factors:
        loadings = np.zeros((len(grouping.effects), factor.size))
        shares, sides = np.full(factor.size, -1), np.zeros(factor.size, int)
        for loading in factor.loadings:
            loadings[loading.effect, loading.position] = loading.sign
            if loading.share is not None:
                shares[loading.position], sides[loading.position] = loading.share, loading.side
        weights = xp.sqrt((1 + sides * xp.tanh(theta[..., shares])) / (1 + np.abs(sides)))
        pieces.append((loadings * weights[..., None, :]) @ roots(factor))
    root = xp.concatenate(pieces, axis=-1)
    if not grouping.predicted:
        return root
    rows = [root[..., effect, :] for effect in range(len(grouping.effects))]
    for effect, *levels in grouping.predicted:
        own, theirs = rows[effect][..., None], root[..., levels, :]
        across = xp.swapaxes(theirs, -1, -2)
        left = (own - across @ xp.linalg.solve(theirs @ across, theirs @ own))[..., 0]
        rows[effect] = left / xp.sqrt((left**2).sum(axis=-1, keepdims=True))
    return xp.stack(rows, axis=-2)


def covariance_root(
    grouping: Grouping, basis: Floats, theta: Array, roots: FactorRoots, xp: Any
) -> Array:
    """A square F such that F F' is the covariance matrix of the reported effects."""
    sd = xp.exp(theta[..., [effect.sd for effect in grouping.effects]])
    return basis @ (sd[..., None] * correlation_root(grouping, theta, roots, xp))


def derived(
    design: Design, priors: Priors, theta: Array, roots: FactorRoots, xp: Any
) -> Iterator[tuple[Any, Array]]:
    """Places and values of the parameters that are more than the inverse link of their own theta."""
    for grouping, basis in zip(design.groupings, priors.bases, strict=True):
        if not grouping.effects:
            continue
        root = covariance_root(grouping, basis, theta, roots, xp)
        sd = xp.sqrt((root**2).sum(-1))
        yield [effect.sd for effect in grouping.effects], sd
        i, j = np.nonzero(np.tril(grouping.cor >= 0))
        cov = root @ xp.swapaxes(root, -1, -2)
        yield grouping.cor[i, j], cov[..., i, j] / (sd[..., i] * sd[..., j])
    for effect in design.groupings[0].effects:
        if effect.spreads:
            yield [effect.log_sd_at_zero], theta[..., [effect.sd]] - shift_to_centre(effect, theta)
    for k in design.responses:
        yield from design.outcomes[k].family.reported(theta, xp)
    if coupling := design.coupling:
        i, j = np.nonzero(np.tril(coupling.cor >= 0))
        yield coupling.cor[i, j], reported_matrix(coupling, theta, xp)[..., i, j]


def shift_to_centre(effect: Effect, values: Array) -> Array:
    """An effect's log SD at the average of its `tau` predictors, less that at 0."""
    return sum(spread.centre * values[..., [spread.slope]] for spread in effect.spreads)


def reported(design: Design, priors: Priors, theta: Array, roots: FactorRoots, xp: Any) -> Array:
    """Every parameter of the summary, along the last axis."""
    pieces = list(derived(design, priors, theta, roots, xp))
    rest = sorted(set(range(design.n_free)).difference(*(places for places, _ in pieces)))
    for name in ("identity", "log", "atanh", "logit"):
        if same := [place for place in rest if design.parameters[place].link == name]:
            pieces.append((same, inverse_link(name, theta[..., same], xp)))
    order = np.unique([place for places, _ in pieces for place in places], return_index=True)[1]
    return xp.concatenate([values for _, values in pieces], axis=-1)[..., order]


def covariance(grouping: Grouping, values: Floats, standardised: bool = False) -> Floats:
    """The effects' covariance or correlation matrix, at the average of any `tau` predictors."""
    matrix = np.where(grouping.cor >= 0, values[..., grouping.cor], np.eye(len(grouping.cor)))
    sd = values[..., [effect.sd for effect in grouping.effects]]
    return matrix if standardised else matrix * sd[..., None] * sd[..., None, :]


def level_scales(design: Design, grouping: Grouping, values: Array, xp: Any) -> Array:
    """By what factor the steady `tau` predictors multiply each level's SDs: (levels, effects)."""
    logs = []
    for effect in grouping.effects:
        total = values[..., :1] * np.zeros(len(grouping.levels))
        for spread in (spread for spread in effect.spreads if not spread.by_occasion):
            centred = design.by_level(grouping, effect.member, spread.column.values - spread.centre)
            total = total + values[..., [spread.slope]] * centred
        logs.append(total)
    return xp.exp(xp.stack(logs, axis=-1))
