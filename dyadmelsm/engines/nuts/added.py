"""The kernel's density with terms that PyTensor has compiled, in the same fast coordinates.

The terms read theta, the effects and the unseen values as the kernel makes them, and their slopes
pass back through its change of variables. Small new variables join theta, and are whitened with it.
The others lie apart, between the effects and the sampled cells.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import types

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.draws import AddedVariable, Extension
from dyadmelsm.engines.nuts.hyper_layout import axes, hyper_record
from dyadmelsm.engines.nuts.posterior import Posterior
from dyadmelsm.kernels import fields
from dyadmelsm.kernels.compiling import entry, kernel
from dyadmelsm.kernels.density import ALL_VALUES, GRADIENT, LIKELIHOOD, VALUES
from dyadmelsm.kernels.hyper import constrain, constrain_backward
from dyadmelsm.kernels.lanes import lanes
from dyadmelsm.kernels.records import Floats1, Floats2, Int, Ints1, Scratch, call, flat
from dyadmelsm.kernels.rows import finished
from dyadmelsm.kernels.triangular import clear_all

POINTER = types.CPointer(types.float64)
_SHEAR_STEP = 0.1  # posterior SDs
_TERMS = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)


@dataclass(frozen=True, eq=False)
class AddedTerms:
    """`function` takes a point, writes its gradient, and returns the terms' log density.

    A point holds theta, the new variables, the sampled effects of `groupings`, and any unseen values.
    """

    function: Any  # with an `address`; None if the density stays as it is
    theta_start: Floats
    start: Floats  # of the new variables, unconstrained
    widths: Floats  # of their priors
    n_whitened: int  # the first of them join theta
    groupings: tuple[int, ...]
    reads_unseen: bool
    # From the draws of theta, the new variables and every grouping's sampled effects.
    variables: Callable[[Floats, Floats, Sequence[Floats]], tuple[AddedVariable, ...]]
    extension: Extension | None  # None if priors alone need the terms

    @property
    def replaces_outcome(self) -> bool:
        return bool(self.extension and self.extension.replaced)

    @property
    def needs_care(self) -> bool:
        """Whether the pilot misses much of the posterior's shape."""
        return self.replaces_outcome or self.n_whitened < len(self.start)


class ExtendedRecord(fields.ModelRecord):
    """Its own fields come last, so that any kernel can take it for a ModelRecord."""

    plain: Int  # the address of density.evaluate
    family: Int  # of the family's kernel
    terms: Int  # of the added terms
    forward: Int  # the mode in which `plain` gives what they read, or -1 if theta is enough
    replaces_outcome: Int
    apart_at: Int
    apart_start: Floats1
    apart_widths: Floats1
    # theta and the effects, the variables that lie apart, and the cells' deviations.
    values: Floats1
    values_bar: Floats1
    source: Ints1  # of each number of the terms' point, in `values`
    point: Floats1
    point_bar: Floats1
    x: Floats1  # the sampler's point without the variables that lie apart
    x_bar: Floats1
    # The unit's noise moves by `shear` for each unit that a whitened new variable lies from `origin`.
    shear: Floats2
    origin: Floats1


@entry(types.float64(ExtendedRecord.kind, types.int64))
def _likelihood(model: ExtendedRecord, batch: int) -> float:
    """Stands in for the family's kernel, which a process calls between its way out and its way back."""
    if model.forward == ALL_VALUES:
        p, cells_at = model.process[0], model.apart_at + len(model.apart_start)
        deviation_bar = flat(p.deviation_bar)
        for i in range(p.cell_starts[batch], p.cell_starts[batch + 1]):
            deviation_bar[p.cells[i]] += model.values_bar[cells_at + i]
    if model.replaces_outcome:
        clear_all(model.rows.latent_terms_bar)
        return finished(model.rows, lanes(0.0))
    return call(model.family, (model, batch))


@kernel
def _set_apart(model: ExtendedRecord, x: Any, out: Any) -> None:
    for i in range(len(model.apart_start)):
        at = model.apart_at + i
        out[at] = model.apart_start[i] + model.apart_widths[i] * x[at]


@kernel
def _shear(model: ExtendedRecord) -> None:
    """Also sets theta. The Jacobian is 1, since the noise does not move the new variables."""
    theta, n = model.hyper.theta, len(model.shear)
    constrain(model.hyper, model.x)
    for j in range(n):
        row, away = model.shear[j], theta[len(theta) - n + j] - model.origin[j]
        for i in range(len(row)):
            model.x[model.apart_at - len(row) + i] += away * row[i]


@kernel
def _shear_backward(model: ExtendedRecord) -> None:
    theta_bar, n = model.hyper.theta_bar, len(model.shear)
    for j in range(n):
        row, flow = model.shear[j], 0.0
        for i in range(len(row)):
            flow += row[i] * model.x_bar[model.apart_at - len(row) + i]
        theta_bar[len(theta_bar) - n + j] += flow


@kernel
def _added_density(model: ExtendedRecord, x: Any) -> float:
    """Also sets `values_bar`, and from it the groupings' `u_bar`."""
    h, values = model.hyper, model.values
    if model.forward < 0:
        for j in range(len(h.theta)):
            values[j] = h.theta[j]
    else:
        call(model.plain, (model, model.x, values, model.forward))
    _set_apart(model, x, values)
    for i in range(len(model.deviation) if model.forward == ALL_VALUES else 0):
        values[model.apart_at + len(model.apart_start) + i] = model.deviation[i]
    for i in range(len(model.source)):
        model.point[i] = values[model.source[i]]
    result = call(model.terms, (model.point, model.point_bar))
    for i in range(len(model.source)):
        model.values_bar[model.source[i]] = model.point_bar[i]
    at = model.apart_at
    for number in range(len(model.groupings)):
        g = model.groupings[number]
        at -= len(g.place)
        effects_bar = flat(g.u_bar)
        for i in range(len(g.place) if len(g.u_bar) else 0):
            effects_bar[g.place[i]] = model.values_bar[at + i]
    return result


@entry(types.float64(ExtendedRecord.kind, POINTER, POINTER, types.int64))
def _evaluate(model: ExtendedRecord, x: Any, out: Any, mode: int) -> float:
    """As `density.evaluate`."""
    if mode == LIKELIHOOD:
        return call(model.plain, (model, x, out, mode))
    h, at, apart = model.hyper, model.apart_at, len(model.apart_start)
    for i in range(len(model.x)):
        model.x[i] = x[i if i < at else i + apart]
    _shear(model)
    if mode != GRADIENT:
        _set_apart(model, x, out)
        return call(model.plain, (model, model.x, out, mode))

    result = _added_density(model, x)
    result += call(model.plain, (model, model.x, model.x_bar, mode))
    # This adds to the point's gradient, and takes the sum to the sampler's axes again.
    for j in range(len(h.theta)):
        h.theta_bar[j] = model.values_bar[j]
    _shear_backward(model)
    constrain_backward(h, model.x_bar)
    for i in range(len(model.x)):
        out[i if i < at else i + apart] = model.x_bar[i]
    for i in range(apart):
        out[at + i] = model.apart_widths[i] * model.values_bar[at + i]
    return result


class ExtendedPosterior(Posterior):
    model: ExtendedRecord

    def __init__(self, design: Design, priors: Priors, terms: AddedTerms) -> None:
        super().__init__(design, priors)
        self.terms, plain, n = terms, self.model, terms.n_whitened
        self._apart = slice(self.kept + n, self.kept + len(terms.start))
        self.kept, self.size = self._apart.stop, self.size + len(terms.start)
        whitened_effects = len(plain.hyper.whitening) - len(plain.hyper.theta)
        priors = replace(self.priors, start=terms.theta_start)
        hyper = hyper_record(
            self.design, priors, whitened_effects, terms.start[:n], terms.widths[:n]
        )
        self.layout = replace(
            self.layout, model=fields.ModelRecord(**plain.given | {"hyper": hyper})
        )
        self.model = self._record(self.layout.model)
        self._evaluate = type(self._evaluate)(self.model.evaluate)
        self._added = _TERMS(self.model.terms)
        self._latest: Floats = np.zeros(self.size)
        self._state: tuple[Floats, Floats] | None = None

    @property
    def can_integrate(self) -> bool:
        """Terms on the unit's effects, or another likelihood, are not normal in them."""
        return super().can_integrate and not (
            0 in self.terms.groupings or self.terms.replaces_outcome
        )

    def _new(self) -> Integers:
        n = self.design.n_free
        return np.r_[n : n + self.terms.n_whitened, self._apart]

    def _record(self, plain: fields.ModelRecord) -> ExtendedRecord:
        terms, n = self.terms, self.terms.n_whitened
        cells = self.kept + self.layout.cell_order if terms.reads_unseen else np.empty(0, int)
        source = np.r_[: self.design.n_free, self._new(), *map(self.noise, terms.groupings), cells]
        groupings = [
            fields.GroupingRecord(**g.given | {"u_bar": Scratch(g.u.shape[:2])})
            if number in terms.groupings
            else g
            for number, g in enumerate(plain.groupings)
        ]
        rows = plain.rows.given
        if terms.replaces_outcome or terms.reads_unseen:
            rows["density"] = _likelihood().address
        if terms.replaces_outcome:
            rows["gamma_parameters"] = []
        changed = {"groupings": groupings, "rows": fields.RowsRecord(**rows)}
        return ExtendedRecord(
            **plain.given | changed | {"evaluate": _evaluate().address},
            plain=plain.evaluate,
            family=plain.rows.density,
            terms=terms.function.address,
            forward=ALL_VALUES if terms.reads_unseen else VALUES if terms.groupings else -1,
            replaces_outcome=terms.replaces_outcome,
            apart_at=self._apart.start,
            apart_start=terms.start[n:],
            apart_widths=terms.widths[n:],
            source=source,
            shear=np.zeros((n, len(plain.groupings[0].place) * (0 in terms.groupings))),
            origin=np.zeros(n),
            **dict.fromkeys(("values", "values_bar"), Scratch(self.size)),
            **dict.fromkeys(("point", "point_bar"), Scratch(len(source))),
            **dict.fromkeys(("x", "x_bar"), Scratch(self.size - len(terms.start) + n)),
        )

    def _run(self, x: Floats, mode: int) -> tuple[float, Floats]:
        self._latest, self._state = x, None
        return super()._run(x, mode)

    def likelihood_gradient(self, coef: Floats) -> Floats:
        """With that of the added terms, so that the pilot learns what they say of each couple too.

        They read the effects, which here move as far as they can account for the coefficients' move.
        """
        if 0 not in self.terms.groupings:
            return super().likelihood_gradient(coef)
        if self._state is None:
            values = self._run(self._latest, ALL_VALUES)[1]
            values[self.kept :] = self.model.deviation
            self._state = values, self.model.groupings[0].coef.copy()
        values, batches, source = self._state[0].copy(), self.layout.batches[0], self.model.source
        moves = batches.unpack(coef - self._state[1])
        values[self.noise(0)] += np.einsum("lec,lc->le", self._effects_of_coef, moves).ravel()
        point, slopes = values[source], np.empty(len(source))
        is_finite = np.isfinite(self._added(point.ctypes.data, slopes.ctypes.data))
        values[source] = slopes if is_finite else 0
        of_effects = values[self.noise(0)].reshape(len(moves), -1)
        added = batches.pack(np.einsum("lec,le->lc", self._effects_of_coef, of_effects))
        return super().likelihood_gradient(coef) + added

    @cached_property
    def _effects_of_coef(self) -> Floats:
        """For each couple, the pseudoinverse of the map from its effects to its coefficients."""
        unit, batches = self.model.groupings[0], self.layout.batches[0]
        weights, direct = np.zeros((len(batches.seat), len(unit.d), len(unit.z))), unit.B_slope < 0
        effect, column = unit.B_at[direct].T
        weights[:, column, effect] = batches.unpack(unit.B_weights)[:, direct]
        return np.linalg.pinv(weights)

    def fit_shear(self) -> bool:
        """Lets the unit's noise follow the new variables, as its conditional mean does.

        A slope on effects that are poorly measured would otherwise lie on a long ridge with them.
        Returns whether there is anything to follow.
        """
        model, n = self.model, self.design.n_free
        if not model.shear.size:
            return False
        whitening, x = axes(model.hyper), np.zeros(self.size)
        origin, slopes = self.sampled(x)[n : n + len(model.shear)], []
        for j in range(n, n + len(origin)):
            step = _SHEAR_STEP * np.linalg.norm(whitening[j])
            x[: len(whitening)] = step * np.linalg.solve(whitening, np.arange(len(whitening)) == j)
            change = self.log_density(x)[1] - self.log_density(-x)[1]
            slopes.append(change[self.noise(0)] / (2 * step))
        model.origin[:], model.shear[:] = origin, np.nan_to_num(slopes, posinf=0, neginf=0)
        return True

    def new_variables(self, sampled: Floats) -> Floats:
        return sampled[..., self._new()]


def posterior_of(design: Design, priors: Priors, terms: AddedTerms | None) -> Posterior:
    if terms is None or terms.function is None:
        return Posterior(design, priors)
    return ExtendedPosterior(design, priors, terms)


def added_variables(
    posterior: Posterior, terms: AddedTerms, sampled: Floats
) -> tuple[AddedVariable, ...]:
    new = sampled[..., :0]
    if isinstance(posterior, ExtendedPosterior):
        new = posterior.new_variables(sampled)
    effects = [
        sampled[..., posterior.noise(n)].reshape(*sampled.shape[:-1], len(g.levels), len(g.effects))
        for n, g in enumerate(posterior.design.groupings)
    ]
    return terms.variables(sampled[..., : posterior.design.n_free], new, effects)
