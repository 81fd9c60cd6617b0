"""The compiled log posterior, as Python sees it."""

import ctypes
from copy import copy

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.covariance import reported, roots_at
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.joint import system_of
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.layout import lay_out
from dyadmelsm.kernels import density, integrate

_EVALUATE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3, ctypes.c_int64)
_BY_COUPLE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)


class Posterior:
    """The density over the sampler's coordinates. It is right, if slow to sample, before a pilot."""

    def __init__(self, design: Design, priors: Priors) -> None:
        self.design, self.priors = system_of(design, priors)
        self.layout = lay_out(design, self.design, self.priors)
        self.model, self.kept = self.layout.model, self.layout.size
        self.size = self.kept + len(self.model.epsilon)
        self._evaluate = _EVALUATE(self.model.evaluate)

    @property
    def can_integrate(self) -> bool:
        """Whether the likelihood is normal in the unit's effects on the mean."""
        design, unit = self.design, self.model.groupings[0]
        linear = not (design.ar or design.has_latent_terms or len(self.model.rows.modulated))
        one_normal = design.steps is None and design.family.is_normal
        return one_normal and linear and unit.n_location > 0

    def integrate(self) -> None:
        """From now on takes those effects from their exact conditional posterior."""
        self.model.groupings[0].integrator[0] = integrate.exact_quadratic().address

    def _run(self, x: Floats, mode: int) -> tuple[float, Floats]:
        x, out = np.ascontiguousarray(x, float).reshape(self.size), np.empty(self.size)
        return self._evaluate(self.model.address, x.ctypes.data, out.ctypes.data, mode), out

    def log_density(self, x: Floats) -> tuple[float, Floats]:
        """The log density up to a constant, and its gradient."""
        return self._run(x, density.GRADIENT)

    def sampled(self, x: Floats) -> Floats:
        """theta and the sampled effects, in the order of x."""
        return self._run(x, density.VALUES)[1][: self.kept]

    def deviations(self, x: Floats) -> Floats:
        """Of the joint design's sampled cells."""
        self._run(x, density.ALL_VALUES)
        return self.model.deviation[self.layout.cell_order]

    def likelihood_gradient(self, coef: Floats) -> Floats:
        """By the couples' coefficients, packed in batches, at the latest point's other values."""
        unit = self.model.groupings[0]
        unit.coef[:] = coef
        self._evaluate(self.model.address, None, None, density.LIKELIHOOD)
        return unit.coef_bar.copy()

    def by_couple(self, x: Floats) -> Floats:
        """The log density of each couple's noise and answers; see `density.by_couple` for x."""
        common = _BY_COUPLE(density.by_couple().address)(self.model.address, x.ctypes.data)
        return self.model.groupings[0].log_density.reshape(-1)[self.layout.batches[0].seat] + common

    def for_another_thread(self) -> "Posterior":
        twin = copy(self)
        twin.model = self.model.copy()
        return twin

    def noise(self, number: int) -> slice:
        """Where a grouping's numbers lie in x, level by level."""
        end = self.layout.size - sum(len(g.place) for g in self.model.groupings[:number])
        return slice(end - len(self.model.groupings[number].place), end)

    def as_reported(self, sampled: Floats, in_place: bool = False) -> tuple[Floats, list[Floats]]:
        """The parameters of the summary, and each grouping's effects as (..., levels, effects).

        `in_place` puts the effects where the sampled ones were: they are most of a fit's memory.
        """
        sampled = sampled if in_place else sampled.copy()
        theta = sampled[..., : self.design.n_free]
        values = reported(
            self.design, self.priors, theta, roots_at(self.design, self.priors, theta), np
        )
        effects = []
        for number, (grouping, basis) in enumerate(
            zip(self.design.groupings, self.priors.bases, strict=True)
        ):
            shape = (*theta.shape[:-1], len(grouping.levels), len(basis))
            effects.append(sampled[..., self.noise(number)].reshape(shape))
            if not np.array_equal(basis, np.eye(len(basis))):
                for draw in np.ndindex(theta.shape[:-1]):
                    effects[-1][draw] = effects[-1][draw] @ basis.T
        return values, effects
