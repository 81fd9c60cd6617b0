"""The PyMC model's priors, parameters and non-centred effects.

The likelihood reads the variables that the docs name, so that `pm.do` on any of them has its effect.
"""

from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCorrTransform, Interval

from dyadmelsm._util.arrays import Integers
from dyadmelsm.density.covariance import (
    correlation_root,
    covariance_root,
    derived,
    level_scales,
    root_from_partials,
    shift_to_centre,
)
from dyadmelsm.design.priors.resolve import huang_wand_matrices
from dyadmelsm.design.random_effects import CorrelationFactor, Grouping
from dyadmelsm.design.variables import Variable
from dyadmelsm.engines.pymc.pieces import Combined, Pieces, by_kind
from dyadmelsm.engines.pymc.unknowns import Matrix, Unknowns
from dyadmelsm.probability import pymc_priors
from dyadmelsm.probability.huang_wand import HuangWand
from dyadmelsm.probability.links import Array, inverse_link, link


class _CholeskyCorr(CholeskyCorrTransform):
    # PyMC cuts a transform's name at its underscore, and compute_log_likelihood then fails.
    name = "choleskycorr"


class Parameters:
    """Adds them to the open model. `values` and `effects` are then what `density/` takes."""

    def __init__(self, unknowns: Unknowns) -> None:
        self.unknowns, self.design, self.priors = unknowns, unknowns.design, unknowns.priors
        self._free, linked = Pieces(self.design.n_free), Pieces(self.design.n_free)
        self._drawn = {free.name: self._prior(free) for free in unknowns.separate}
        for free in unknowns.separate:
            drawn, own = self._drawn[free.name], self.priors.each[free.take.flat[0]]
            self._free.add(free.take, drawn)
            linked.add(free.take, link(own.link, drawn, pt))
        self._theta = Combined(np.linalg.inv(self.priors.weights), linked)
        self._roots = {key: self._matrix(matrix) for key, matrix in unknowns.matrices.items()}
        self._derived = Pieces(len(self.design.parameters))
        for places, values in derived(self.design, self.priors, self._theta, self._root, pt):
            self._derived.add(places, values)
        self.values = Pieces(len(self.design.parameters))
        self._followers: list[tuple[Integers, Array, Array]] = []
        # The intercept of a `tau` formula follows from `sd`.
        for variable in sorted(unknowns.parameters, key=lambda x: x.name != "sd"):
            self.values.add(variable.take, self._reported(variable))
        self.effects = [self._effects(number) for number in range(len(self.design.groupings))]

    def _prior(self, free: Variable) -> Array:
        each = [self.unknowns.shapes[place] for place in free.take.ravel().tolist()]
        name, shape = each[0].name, {"dims": free.dims, "shape": free.take.shape}
        if not each[0].is_usual:
            return pymc_priors.variable(free.name, each[0], **shape)
        args = {
            key: np.reshape([x.args[key] for x in each], free.take.shape) for key in each[0].args
        }
        if name == "LKJ":
            return _correlation(free.name, args["eta"], **shape)
        # An absent bound must be None, or PyMC's transform would be NaN.
        given = {key: _finite(values, args.get("sigma", 1)) for key, values in args.items()}
        return getattr(pm, name)(free.name, **given, **shape)

    def _matrix(self, matrix: Matrix) -> Array:
        factor = matrix.factor
        if matrix.has_slopes:
            prior = huang_wand_matrices(self.design, self.priors)[factor.partials]
            return prior.root(_huang_wand(matrix, prior), pt)
        # The last partial correlation has the matrix's own shape.
        eta = self.unknowns.shapes[factor.partials[-1]].args["eta"]
        transform = _CholeskyCorr(n=factor.size)
        return pm.LKJCorr(
            matrix.name, n=factor.size, eta=eta, default_transform=transform, dims=matrix.dims
        )

    def _root(self, factor: CorrelationFactor) -> Array:
        if factor.partials in self._roots:
            return self._roots[factor.partials]
        return root_from_partials(self._theta, factor, pt) if factor.free else np.eye(factor.size)

    def _reported(self, variable: Variable) -> Array:
        if variable.name in self._drawn:
            return self._drawn[variable.name]
        own, take = Pieces(self.values.size), variable.take
        for effect in self.design.groupings[0].effects:
            if effect.log_sd_at_zero is not None and effect.log_sd_at_zero in take:
                log_sd = pt.log(self.values[[effect.sd]])
                own.add([effect.log_sd_at_zero], log_sd - shift_to_centre(effect, self._theta))
        if len(plain := take[self.unknowns.is_plain[take]]):
            own.add(plain, self._free[plain])
        own.places += self._derived.places
        own.tensors += self._derived.tensors
        rest = np.setdiff1d(take, np.concatenate([[], *own.places])).astype(int)
        for name, places in by_kind(rest, lambda p: self.design.parameters[p].link).items():
            own.add(places, inverse_link(name, self._theta[places], pt))
        computed = own[take]
        named = pm.Deterministic(variable.name, computed, dims=variable.dims)
        self._followers.append((take, named, computed))
        return named

    def _effects(self, number: int) -> Array:
        """(levels, effects)."""
        grouping = self.design.groupings[number]
        if not grouping.effects:
            return pt.zeros((len(grouping.levels), 0))
        noise = self.unknowns.noise[number]
        z = pm.Normal(noise.name, dims=noise.dims, shape=noise.take.shape)
        scaled = z @ (self._sds(grouping)[:, None] * self._correlation_root(number)).T
        if any(effect.spreads for effect in grouping.effects):
            scaled *= level_scales(self.design, grouping, self.values, pt)
        drawn, named = Pieces(noise.take.size), Pieces(noise.take.size)
        drawn.add(noise.take, scaled)
        for own in (x for x in self.unknowns.effects if x.grouping == number):
            named.add(own.take, pm.Deterministic(own.name, drawn[own.take], dims=own.dims))
        if self.design.steps:
            # A member who never answered has no label, but has latent values.
            named.add(noise.take, scaled)
        return named[noise.take]

    def _sds(self, grouping: Grouping) -> Array:
        own = Pieces(self.values.size)
        for effect in (effect for effect in grouping.effects if effect.spreads):
            log_sd = self.values[[effect.log_sd_at_zero]] + shift_to_centre(effect, self.values)
            own.add([effect.sd], pt.exp(log_sd))
        places = [effect.sd for effect in grouping.effects]
        own.add(places, self.values[places])
        return own[places]

    def _correlation_root(self, number: int) -> Array:
        grouping, basis = self.design.groupings[number], self.priors.bases[number]
        if np.array_equal(basis, np.eye(len(basis))):
            root = correlation_root(grouping, self._theta, self._root, pt)
        else:
            root = covariance_root(grouping, basis, self._theta, self._root, pt)
            root /= pt.sqrt((root**2).sum(-1))[:, None]
        places = grouping.cor[grouping.cor >= 0]
        own = [(a, b) for take, a, b in self._followers if np.isin(take, places).any()]
        if not own:
            return root
        # The root comes from the free variables, and follows `cor` only if pm.do has set that.
        # Otherwise the test is of a variable against itself, and compiling removes all this.
        is_set = reduce(pt.or_, (pt.neq(_digest(a), _digest(b)) for a, b in own))
        wanted = pt.linalg.cholesky(self.values[grouping.cor] + np.eye(len(basis)))
        turn = pt.linalg.solve_triangular(pt.linalg.cholesky(root @ root.T), root, lower=True)
        return pt.switch(is_set, pt.specify_shape(wanted @ turn, basis.shape), root)


def _digest(variable: Array) -> Array:
    """One number that changes with any of the variable's."""
    return variable.ravel() @ np.sqrt(2 + np.arange(np.prod(variable.type.shape)))


def _finite(values: np.ndarray, sigma: Any) -> np.ndarray | None:
    if np.isinf(values).all():
        return None
    return np.where(np.isinf(values), np.sign(values) * 1e4 * sigma, values)


def _correlation(name: str, eta: np.ndarray, **shape: Any) -> Array:
    """LKJ for a single correlation: a symmetric beta on (-1, 1)."""
    if (eta == 1).all():
        return pm.Uniform(name, -1, 1, **shape)
    return pm.CustomDist(
        name,
        eta,
        dist=lambda eta, size: 2 * pm.Beta.dist(eta, eta, size=size) - 1,
        logp=lambda r, eta: pm.logp(pm.Beta.dist(eta, eta), (r + 1) / 2) - np.log(2),
        support_point=lambda r, size, eta: pt.zeros_like(r),
        default_transform=Interval(-1, 1),
        class_name="LKJ",
        **shape,
    )


def _huang_wand(matrix: Matrix, prior: HuangWand) -> Array:
    """The zeros stand among its parameters only to give it a shape."""
    return pm.CustomDist(
        matrix.name,
        np.zeros(len(prior.rows)),
        logp=lambda numbers, _: prior.log_density(numbers, pt),
        random=lambda _, rng, size: prior.draw(tuple(size or ()), rng),
        support_point=lambda numbers, size, zeros: zeros,
        signature="(n)->(n)",
        class_name="HuangWand",
        dims=matrix.dims,
    )
