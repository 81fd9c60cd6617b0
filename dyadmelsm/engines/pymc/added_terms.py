"""The density of what was added to the PyMC model, and of the priors that only PyMC has.

The model's own variables are cut out of those graphs, and their stand-ins put in. What is left reads
only theta, the sampled effects, the unseen values and the new variables.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.added import POINTER, AddedTerms
from dyadmelsm.engines.nuts.draws import MOST_LISTED, AddedVariable
from dyadmelsm.engines.pymc.edits import Additions, Editable
from dyadmelsm.engines.pymc.stand_ins import StandIns
from dyadmelsm.engines.pymc.unknowns import UNSEEN, Unknowns
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.probability.links import Array, link
from dyadmelsm.probability.pymc_priors import UNCOMPILED, of_argument, prior_draws, unnamed

# From a point's graph and those of the density and gradient, to something with an `address`.
type Compiler = Callable[[Array, Array, Array], Any]

_MOST_WHITENED = 120
_WIDEST = 2.0**20
_DRAWS_AT_ONCE = 250
_LATEST: dict[str, Any] = {}


def terms_of_priors(design: Design, priors: Priors) -> AddedTerms:
    """Refits and simulations have the same priors, so they share the latest compiled function."""
    graphs = Graphs(design, priors, pm.Model(model=None), None)
    links, weights = [x.link for x in graphs.priors.each], graphs.priors.weights.tolist()
    each = [(j, own, links[j], weights[j]) for j, own in graphs.of_pymc.items()]

    def compiled_once(*graph: Array) -> Any:
        function = _LATEST.get(repr(each)) or compiled(*graph)
        _LATEST.clear()
        return _LATEST.setdefault(repr(each), function)

    return graphs.terms(compiled_once)


def terms_of_edits(editable: Editable) -> AddedTerms | None:
    """None if the model is as it was built."""
    if (additions := editable.additions()) is None:
        return None
    return Graphs(editable.design, editable.priors, editable.model, additions).terms(compiled)


def compiled(point: Array, density: Array, gradient: Array) -> Any:
    """As a C function, which chains can call from their threads."""
    print("PyTensor is compiling the terms that come from PyMC.", file=sys.stderr)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
        function = compile_graph([point], [density, gradient], mode="NUMBA").vm.jit_fn
        (size,) = point.type.shape

        @numba.cfunc(numba.float64(POINTER, POINTER))
        def terms(x: Any, out: Any) -> float:
            try:
                value, slopes = function(numba.carray(x, (size,)))
            except Exception:  # The sampler rejects the point, as where a matrix is singular.
                return np.nan
            for i in range(size):
                out[i] = slopes[i]
            return value.item()

    return terms


class Graphs:
    """`additions` are those of `model`. Without any, `model` is empty and takes the priors' arguments."""

    def __init__(
        self, design: Design, priors: Priors, model: pm.Model, additions: Additions | None
    ) -> None:
        self.model, self.additions = model, additions
        self.unknowns = Unknowns(design, priors)
        self.design, self.priors = self.unknowns.design, self.unknowns.priors
        self.own = StandIns(self.unknowns)
        self.of_pymc = {j: x for j, x in self.unknowns.shapes.items() if x.needs_pymc}
        added = additions or Additions([], [], [], [])
        with model:
            of_priors = [
                pm.logp(unnamed(prior, of_argument), self.own.of_prior(np.array(j)))
                for j, prior in self.of_pymc.items()
            ]
        arguments = {x.label: None for prior in self.of_pymc.values() for x in prior.of_arguments}
        self.free = [*map(model.__getitem__, arguments), *added.free]
        self.deterministics = added.deterministics
        self._check([*self.free, *self.deterministics], [*added.observed, *added.potentials])
        self.values = [model.rvs_to_values[x] for x in self.free]
        random = [*self.free, *added.observed]
        self.labels = [x.name for x in (*random, *added.potentials)]
        self.labels += [f"the prior of {self.priors.each[j].name}" for j in self.of_pymc]
        self._connect(random, [*added.potentials, *of_priors])

    def _check(self, kept: list[Array], others: list[Array]) -> None:
        if discrete := [x.name for x in self.free if not x.dtype.startswith("float")]:
            raise FormulaError(
                f"NUTS cannot sample {listing(discrete)}, which is discrete. Sum it out, as pm.Mixture "
                "does. If it stands for missing observations, leave those out."
            )
        if labelled := [x.name for x in kept + others if not isinstance(x.type, pt.TensorType)]:
            raise FormulaError(f"Write {listing(labelled)} with pymc, not with pymc.dims.")
        if taken := [x.name for x in kept if x.name in self.unknowns.public.names]:
            raise FormulaError(f"The summary has {listing(taken)} already. Choose another name.")

    def _connect(self, random: list[Array], potentials: list[Array]) -> None:
        """Sets each term's log density, and the variables that are kept, in terms of `values`."""
        model, graphs = self.model, [*random, *potentials, *self.deterministics]
        cut = self._cut(graphs)
        to_values = {new: model.rvs_to_values[x] for x, new in zip(random, cut, strict=False)}
        transforms = {new: model.rvs_to_transforms[x] for x, new in zip(random, cut, strict=False)}
        tables = {"rvs_to_values": to_values, "rvs_to_transforms": transforms}
        self._cut_free = cut[: len(self.free)]
        densities = transformed_conditional_logp(cut[: len(random)], **tables) if random else []
        rest = replace_rvs_by_values([*cut[len(random) :], *self._cut_free], **tables)
        both = _with_constants([*densities, *rest])
        self.densities = [x.sum() for x in both[: len(self.labels)]]
        self.kept = dict(
            zip([*self.deterministics, *self.free], both[len(self.labels) :], strict=True)
        )
        self._check_inputs()

    def _cut(self, graphs: list[Array]) -> list[Array]:
        model = self.model
        if self.additions is None:
            return graphs
        added = {*self.free, *self.additions.observed, *self.deterministics}
        known = {model[name]: x for name, x in self.own.by_name().items() if name in model}
        known |= {x: model.rvs_to_values[x] for x in model.observed_RVs}
        known = {x: new for x, new in known.items() if x not in added}
        read = {x: known[x] for x in ancestors(graphs, known) if x in known}
        return _substituted(graphs, read)

    def _check_inputs(self) -> None:
        for label, graph in zip(self.labels, self.densities, strict=True):
            _check_not_random(label, graph)
        for variable, graph in self.kept.items():
            _check_not_random(variable.name, graph)
            if self.own.unseen in set(ancestors([graph])):
                raise FormulaError(
                    f"{variable.name} depends on values that were not seen, of which a fit keeps "
                    "only some draws. Leave pm.Deterministic out there."
                )

    @cached_property
    def _read(self) -> set[Array]:
        return set(ancestors(self.densities))

    def _theta_start(self) -> Floats:
        """Within the bulk of PyMC's priors, whose tails can be too steep for the pilot."""
        priors, theta = self.priors, self.priors.start.copy()
        drawn = prior_draws(list(self.of_pymc.values()), 100, np.random.default_rng(0), _WIDEST)
        for j, own in zip(self.of_pymc, drawn, strict=True):
            bulk = link(priors.each[j].link, np.quantile(own, [0.05, 0.95]), np)
            combined = priors.weights[j] @ theta
            theta[j] += np.clip(combined, *bulk) - combined
        return theta

    @cached_property
    def _own_start(self) -> dict[Array, Floats]:
        """The effects are not all 0, since a term may divide by their spread."""
        theta, rng = self._theta_start(), np.random.default_rng(0)
        point = {self.own.theta: theta, self.own.unseen: np.zeros(self.unknowns.n_unseen)}
        for grouping, effects in zip(self.design.groupings, self.own.effects, strict=True):
            sds = np.exp(theta[[effect.sd for effect in grouping.effects]])
            point[effects] = rng.normal(0, sds, effects.type.shape)
        return point

    @cached_property
    def start(self) -> dict[Array, Floats]:
        """Of each new variable, unconstrained, the smallest first."""
        constants = {x: pt.constant(value) for x, value in self._own_start.items()}
        free = dict(zip(_substituted(self._cut_free, constants), self.free, strict=True))
        graphs = make_initial_point_expression(
            free_rvs=list(free),
            rvs_to_transforms={new: self.model.rvs_to_transforms[x] for new, x in free.items()},
            initval_strategies={
                new: self.model.rvs_to_initial_values[x] for new, x in free.items()
            },
            return_transformed=True,
        )
        found = _uncompiled([], graphs)()
        return dict(sorted(zip(self.values, found, strict=True), key=lambda pair: pair[1].size))

    def _widths(self) -> list[Floats]:
        """For each new variable, about how far its prior lets it move from its start."""
        point = self._own_start | self.start
        with np.errstate(all="ignore"):
            at_start = _uncompiled(point, self.densities)(*point.values())
        if broken := [
            x for x, own in zip(self.labels, at_start, strict=True) if not np.isfinite(own)
        ]:
            raise FormulaError(
                f"The log density of {listing(broken)} is not finite where sampling starts. Look for "
                "missing or impossible values in its data, and give new variables an initval=. To "
                "bound one of the model's own parameters, give its prior lower= or upper=."
            )
        priors = _uncompiled(point, self.densities[: len(self.free)])

        def fall(value: Array, step: float) -> float:
            number, moved = self.values.index(value), point[value]
            with np.errstate(all="ignore"):
                ends = [
                    priors(*(point | {value: moved + x}).values())[number] for x in (step, -step)
                ]
            return float(at_start[number] - np.mean(ends)) / max(moved.size, 1)

        widths = []
        for value, start in self.start.items():
            width = 1.0
            while width > 1 / _WIDEST and not fall(value, width) < 1:
                width /= 2
            while 1 <= width < _WIDEST and 0 < fall(value, width) < 0.25:
                width *= 2
            widths.append(np.full(start.size, width))
        return widths

    def _pieces(self, vector: Array, shapes: dict[Array, tuple[int, ...]]) -> dict[Array, Array]:
        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes.values())]).tolist()
        return {
            x: vector[first:end].reshape(shape).astype(x.dtype)
            for (x, shape), first, end in zip(shapes.items(), ends, ends[1:], strict=False)
        }

    def terms(self, compiler: Compiler) -> AddedTerms:
        groupings = tuple(n for n, effects in enumerate(self.own.effects) if effects in self._read)
        if (reads_unseen := self.own.unseen in self._read) and self.design.completes_responses:
            raise FormulaError(
                f"With lags of the outcome, items or several outcomes, added terms cannot read "
                f'"{UNSEEN}". They can read any parameter, and any random effect.'
            )
        widths, sizes = self._widths(), np.array([x.size for x in self.start.values()], int)
        inputs = [*(self.own.effects[n] for n in groupings), *[self.own.unseen] * reads_unseen]
        return AddedTerms(
            function=compiler(*self._graph(inputs)) if self.densities else None,
            theta_start=self._own_start[self.own.theta],
            start=np.concatenate([[], *self.start.values()], axis=None),
            widths=np.concatenate([[], *widths]),
            n_whitened=int(
                sizes[(sizes <= MOST_LISTED) & (sizes.cumsum() <= _MOST_WHITENED)].sum()
            ),
            groupings=groupings,
            reads_unseen=reads_unseen,
            variables=self._variables,
            extension=self.additions.named(bool(inputs)) if self.additions else None,
        )

    @property
    def _new_shapes(self) -> dict[Array, tuple[int, ...]]:
        return {value: start.shape for value, start in self.start.items()}

    def _graph(self, inputs: list[Array]) -> tuple[Array, Array, Array]:
        shapes = {self.own.theta: self.own.theta.type.shape} | self._new_shapes
        shapes |= {x: x.type.shape for x in inputs}
        point = pt.tensor("point", shape=(sum(int(np.prod(x)) for x in shapes.values()),))
        total = pt.add(*self.densities, np.zeros(()))
        total = rewrite_pregrad(_substituted([total], self._pieces(point, shapes))[0])
        try:
            return point, total, pt.grad(total, point, disconnected_inputs="ignore")
        except (NotImplementedError, TypeError) as error:
            raise FormulaError(f"NUTS needs the gradient of the added terms: {error}") from error

    def _variables(
        self, theta: Floats, new: Floats, effects: Sequence[Floats]
    ) -> tuple[AddedVariable, ...]:
        if not self.kept:
            return ()
        vector = pt.tensor(shape=new.shape[-1:])
        pieces = self._pieces(vector, self._new_shapes)
        graphs = _substituted(list(self.kept.values()), pieces)
        given = dict(
            zip([self.own.theta, vector, *self.own.effects], [theta, new, *effects], strict=True)
        )
        batches = {x: pt.tensor(shape=(None, *x.type.shape)) for x in given}
        function = _uncompiled(batches.values(), vectorize_graph(graphs, batches))
        chains, length = theta.shape[:2]
        found: list[np.ndarray] = []
        for chain in range(chains):
            for first in range(0, length, _DRAWS_AT_ONCE):
                at = (chain, slice(first, first + _DRAWS_AT_ONCE))
                results = function(*(x[at] for x in given.values()))
                found = found or [
                    np.empty((chains, length, *x.shape[x.ndim - graph.ndim :]), x.dtype)
                    for x, graph in zip(results, graphs, strict=True)
                ]
                for target, result in zip(found, results, strict=True):
                    target[at] = result
        each = dict(zip(self.kept, found, strict=True))
        return tuple(
            added_variable(self.model, x, each[x]) for x in (*self.free, *self.deterministics)
        )


def added_variable(model: pm.Model, variable: Array, draws: np.ndarray) -> AddedVariable:
    is_free, is_bounded = variable in model.free_RVs, model.rvs_to_transforms.get(variable)
    is_one_signed = bool(is_bounded and ((draws >= 0).all() or (draws <= 0).all()))
    coords = _coords(model, variable.name, draws.shape[2:])
    return AddedVariable(variable.name, coords, draws, is_free, is_one_signed)


def _coords(model: pm.Model, name: str, shape: tuple[int, ...]) -> dict[str, pd.Index]:
    dims, found = model.named_vars_to_dims.get(name) or [None] * len(shape), {}
    for axis, (dim, size) in enumerate(zip(dims, shape, strict=True)):
        labels = model.coords.get(dim)
        if labels is None or len(labels) != size or dim in found:
            is_usable = dim and labels is None and dim not in found
            dim, labels = dim if is_usable else f"{name}_dim_{axis}", range(size)
        index = pd.Index(labels, tupleize_cols=False)
        found[dim] = index.map(str) if index.dtype == object else index
    return found


def _uncompiled(inputs: Iterable[Array], outputs: list[Array]) -> Callable[..., list[Floats]]:
    return compile_graph(
        list(inputs), outputs, random_seed=0, mode=UNCOMPILED, on_unused_input="ignore"
    )


def _substituted(graphs: list[Array], given: dict[Array, Array]) -> list[Array]:
    """Copies each node once at most. `graph_replace` can make two of one random variable."""
    found = {old: old.type.filter_variable(new) for old, new in given.items()}
    for node in toposort(graphs, blockers=given):
        if any(x in found for x in node.inputs):
            copy = node.clone_with_new_inputs([found.get(x, x) for x in node.inputs])
            found.update(zip(node.outputs, copy.outputs, strict=True))
    return [found.get(x, x) for x in graphs]


def _with_constants(graphs: list[Array]) -> list[Array]:
    """pm.Data and the lengths of dims, as they stand."""
    shared = [
        x
        for x in ancestors(graphs)
        if isinstance(x, SharedVariable) and isinstance(x.type, pt.TensorType)
    ]
    return _substituted(graphs, {x: pt.constant(x.get_value()) for x in shared})


def _check_not_random(label: str, graph: Array) -> None:
    """Only generators are still shared. One that serves a shape alone goes when that is simplified."""

    def is_random(graph: Array) -> bool:
        return any(isinstance(x, SharedVariable) for x in ancestors([graph]))

    if is_random(graph) and is_random(rewrite_pregrad(graph.copy())):
        raise FormulaError(
            f"{label} depends on a random variable that is not in this pymc_model. Give that "
            "variable a name inside the same `with` block."
        )
