"""Random additions to a PyMC model, and the check that the fast density follows them."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import compile as compile_graph

from dyadmelsm.engines.nuts.added import ExtendedPosterior
from dyadmelsm.engines.nuts.pilot import run_pilot
from dyadmelsm.engines.pymc.added_terms import Graphs
from dyadmelsm.engines.pymc.free_values import free_parameters, standard_effects, unseen_values
from dyadmelsm.kernels.density import GRADIENT

_DOUBLES = ctypes.POINTER(ctypes.c_double)
_TERMS = ctypes.CFUNCTYPE(ctypes.c_double, _DOUBLES, _DOUBLES)


def uncompiled(point, density, gradient):
    """The terms behind a C pointer, without the wait for numba."""
    function = compile_graph([point], [density, gradient], mode="FAST_COMPILE")

    @_TERMS
    def terms(x, out):
        x, out = (np.ctypeslib.as_array(each, point.type.shape) for each in (x, out))
        with np.errstate(all="ignore"):
            value, out[:] = function(x.copy())
        return value

    return SimpleNamespace(address=ctypes.cast(terms, ctypes.c_void_p).value, held=terms)


def extend_at_random(built, seed, reads=None):
    """A term on each of the variables `reads`, or on three of all that the model has."""
    rng = np.random.default_rng(seed)
    with built.pymc_model as m:
        own = [x.name for x in (*m.free_RVs, *m.deterministics) if x.name != "unseen"]
        for n, name in enumerate(reads or rng.choice(own, 3, replace=False)):
            flat = m[name].ravel()
            weights = rng.normal(size=(60, m[name].eval(mode="FAST_COMPILE").size))
            _KINDS[(seed + n) % len(_KINDS)](f"new{n}", pt.arcsinh(weights @ flat), rng)


def _potential(name, x, rng):
    pm.Potential(name, -0.01 * x**2)


def _regression(name, x, rng):
    slope = pm.Normal(f"{name}_slope", 0, 2, shape=2)
    sd = pm.HalfNormal(f"{name}_sd")
    pm.Normal(name, slope[0] + 0.1 * slope[1] * x, sd, observed=rng.normal(size=60))


def _latent(name, x, rng):
    """Too many to be whitened, and with a bound that another variable sets."""
    top = pm.Gamma(f"{name}_top", 5, 1)
    rate = pm.TruncatedNormal(f"{name}_rate", 0.1 * x, lower=0, upper=top, shape=60)
    pm.Poisson(name, rate * pm.Data(f"{name}_time", rng.random(60)), observed=rng.poisson(1, 60))


def _mixture(name, x, rng):
    shares = pm.Dirichlet(f"{name}_shares", np.ones(3))
    means = pm.Deterministic(f"{name}_means", 0.2 * x[:3])
    pm.NormalMixture(name, shares, means, 1, observed=rng.normal(size=9))


_KINDS = (_potential, _regression, _latent, _mixture)


class Compared:
    """The fast density of a model as it stands, and PyMC's point at each of the sampler's."""

    def __init__(self, built, compiler=uncompiled):
        editable = built._pymc.opened()
        self.model, self.additions = editable.model, editable.additions()
        self.graphs = Graphs(editable.design, editable.priors, self.model, self.additions)
        self.fast = ExtendedPosterior(editable.design, editable.priors, self.graphs.terms(compiler))
        self._own = [x for x in self.model.free_RVs if x not in self.graphs.free]
        inputs = [x.type() for x in self._own]
        outputs = [
            transform.forward(value, *rv.owner.inputs) if transform else value
            for rv, value in zip(self._own, inputs, strict=True)
            for transform in [self.model.rvs_to_transforms[rv]]
        ]
        self._unconstrain = compile_graph(inputs, outputs, mode="FAST_COMPILE")

    def point(self, x):
        fast, unknowns = self.fast, self.graphs.unknowns
        sampled = fast.sampled(x)
        theta, (values, effects) = sampled[: fast.design.n_free], fast.as_reported(sampled)
        free = free_parameters(unknowns, theta)
        for number, noise in unknowns.noise.items():
            free[noise.name] = standard_effects(unknowns, number, theta, effects[number])
        if unknowns.n_unseen:
            free["unseen"] = unseen_values(unknowns, values, effects, fast.deviations(x))
        own = self._unconstrain(*(free[rv.name] for rv in self._own))
        point = {self.model.rvs_to_values[rv].name: y for rv, y in zip(self._own, own, strict=True)}
        new = fast.new_variables(sampled)
        for value, start in self.graphs.start.items():
            point[value.name], new = new[: start.size].reshape(start.shape), new[start.size :]
        return point

    def points(self, seed):
        """The last with the mean's effects integrated out, if they can be."""
        rng, shear = np.random.default_rng(seed), self.fast.model.shear
        shear += rng.normal(0, 0.1, shear.shape)
        for integrated in (False, False, True)[: 2 + self.fast.can_integrate]:
            if integrated:
                self.fast.integrate()
            x = rng.normal(0, 0.15 if self.fast.design.coupling else 0.4, self.fast.size)
            gradient, ways = self.fast.log_density(x)[1], rng.normal(0, 1e-6, (4, self.fast.size))
            rises = [
                self.fast.log_density(x + e)[0] - self.fast.log_density(x - e)[0] for e in ways
            ]
            assert ways @ gradient == pytest.approx(np.divide(rises, 2), rel=1e-5, abs=1e-10)
            yield x

    def assert_adds_pymcs_terms(self, seed):
        """To the plain kernel's density, which other tests hold equal to the plain model's."""
        added, fast = self.additions, self.fast
        nodes = [*added.free, *added.observed, *added.potentials]
        theirs = self.model.compile_logp(nodes, mode="FAST_COMPILE")
        for x in self.points(seed):
            ours, plain, out = fast.log_density(x)[0], fast.layout.model, np.empty(fast.size)
            evaluate = type(fast._evaluate)(plain.evaluate)
            ours -= evaluate(plain.address, fast.model.x.ctypes.data, out.ctypes.data, GRADIENT)
            assert ours == pytest.approx(theirs(self.point(x)), rel=1e-8, abs=1e-7)

    def assert_equals_pymc(self, seed, pilot=False):
        """The whole density, but for a constant, with the Jacobian by finite differences."""
        theirs, differences = self.model.compile_logp(mode="FAST_COMPILE", sum=False), []
        if pilot:
            run_pilot(self.fast)
            self.fast.fit_shear()

        def flat(x):
            return np.concatenate(list(self.point(x).values()), axis=None)

        for x in self.points(seed):
            jacobian = [(flat(x + e) - flat(x - e)) / 2e-5 for e in 1e-5 * np.eye(len(x))]
            whole = sum(map(np.sum, theirs(self.point(x)))) + np.linalg.slogdet(jacobian)[1]
            differences.append(self.fast.log_density(x)[0] - whole)
        assert np.ptp(differences) < 1e-5
        return np.ptp(differences)
