"""The PyMC model's unknowns: their names, dims and places. PyMC itself is not needed for these.

A variable of the docs, such as `sigma`, is free itself if its prior speaks of it as it is reported.
Otherwise it follows from free ones whose names begin with its own, such as `mu_coef_centred`.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.covariance import reported, roots_at
from dyadmelsm.density.process import Process
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.joint import system_of
from dyadmelsm.design.priors.resolve import Priors, huang_wand_matrices, separate_priors
from dyadmelsm.design.random_effects import CorrelationFactor
from dyadmelsm.design.variables import Variable, answer_grid, identifier, variables
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.intervals import Ends
from dyadmelsm.probability.links import inverse_link

UNSEEN = "unseen"
NOT_KEPT = "not_kept"  # its dim in the draws of a fit that lacks it, where it is one NaN


@dataclass(frozen=True, eq=False)
class Matrix:
    """A free correlation matrix: Huang and Wand's slopes, or else LKJ's Cholesky factor."""

    name: str
    dims: tuple[str, ...]
    factor: CorrelationFactor
    has_slopes: bool


@dataclass(frozen=True, eq=False)
class Answered:
    """An observed node: the answers of an outcome, or of one of its items."""

    name: str
    node: str  # differs where the name is left to the variable that pm.do sets
    dim: str
    outcome: int
    item: int | None
    rows: Integers  # among the public design's
    values: Floats


class Unknowns:
    """`design` and `priors` are those that are sampled, the joint ones if there are any.

    Attributes
    ----------
    reported
        The variables of the docs, as the public design has them.
    parameters, effects
        The same and `of_predictors`, those of the predictors' own models. A `take` is of the
        sampled design's parameters or effects.
    separate
        The free variables whose numbers each have a prior. A `take` is of the priors.
    matrices
        The free correlation matrices of three effects or more, by their partials.
    noise
        By grouping, the standard normal variable behind its effects.
    is_plain
        For each parameter, whether it is the very number that its prior speaks of.
    """

    def __init__(self, public: Design, priors: Priors) -> None:
        self.public = public
        self.design, self.priors = system_of(public, priors) if public.joint else (public, priors)
        labelled = variables(public)
        self.coords, self.reported = labelled.coords, labelled.each
        own = [self._in_joint(variable) for variable in labelled.each]
        self.of_predictors = self._of_predictors()
        self.parameters = [x for x in own if x.grouping is None] + self.of_predictors
        self.effects = [x for x in own if x.grouping is not None]
        self.noise = {n: self._noise(n) for n, g in enumerate(self.design.groupings) if g.effects}
        levels = self._levels_of_predictors()
        self.effects, self.of_predictors = self.effects + levels, self.of_predictors + levels
        self.is_plain = self._plain()
        self.shapes = separate_priors(self.design, self.priors)
        self.matrices = self._matrices()
        self.separate = [free for variable in self.parameters for free in self._behind(variable)]
        self.n_unseen = int(self.design.sampled.sum()) if public.joint else 0
        free: list[Variable | Matrix] = [*self.separate, *self.matrices.values()]
        self.free_dims = {x.name: x.dims for x in (*free, *self.noise.values())}
        if self.n_unseen:
            self.free_dims[UNSEEN] = (self._dim(f"{UNSEEN}_value", list(range(self.n_unseen))),)
        self.data = {}
        if public.dyadic:
            dims, grid = answer_grid(public, np.zeros(public.n_rows))
            self.data["answered"] = (dims, ~np.isnan(grid))
        self.answers = list(self._answers())

    @property
    def size(self) -> int:
        """How many numbers one draw of all variables has."""
        every = {x.name: x.dims for x in (*self.parameters, *self.effects)} | self.free_dims
        return sum(prod(len(self.coords[dim]) for dim in dims) for dims in every.values())

    def _dim(self, name: str, labels: list[object]) -> str:
        self.coords[name] = labels
        return name

    def _answers(self) -> Iterator[Answered]:
        taken = {*self.coords, *self.data, *self.free_dims, UNSEEN, "row", "chain", "draw"}
        taken |= {x.name for x in (*self.parameters, *self.effects)}
        for k, outcome in enumerate(self.public.outcomes):
            for item, (label, values) in enumerate(outcome.as_answered):
                name, rows = identifier(label), np.flatnonzero(~np.isnan(values))
                alone = not (outcome.items or self.public.has_several_outcomes)
                own = f"{name}_observed" if name in taken else name
                yield Answered(
                    own,
                    own if alone or outcome.items else f"{own}_observed",
                    self._dim("row" if alone else f"{name}_row", list(range(len(rows)))),
                    k,
                    item if outcome.items else None,
                    rows,
                    values[rows],
                )

    def _in_joint(self, variable: Variable) -> Variable:
        public = self.public
        if public.joint is None or variable.grouping:
            return variable
        if variable.grouping is None:
            return replace(variable, take=np.array(public.places_in_joint)[variable.take])
        level, effect = np.divmod(variable.take, len(public.effects_in_joint))
        width = len(public.joint.groupings[0].effects)
        return replace(variable, take=level * width + np.array(public.effects_in_joint)[effect])

    def _of_predictors(self) -> list[Variable]:
        """The parameters of the predictors' own models, which no summary has."""
        by_name: dict[str, list[int]] = {}
        listed = set(self.public.places_in(self.design))
        for place, parameter in enumerate(self.design.parameters):
            if place not in listed:
                by_name.setdefault(f"predictor_{parameter.kind}", []).append(place)
        return [
            Variable(name, (self._names(name, places),), np.array(places))
            for name, places in by_name.items()
        ]

    def _names(self, name: str, places: list[int]) -> str:
        return self._dim(f"{name}_name", [self.design.names[place] for place in places])

    def _levels_of_predictors(self) -> list[Variable]:
        if not (self.public.joint and (own := self.public.levels_in_joint)):
            return []
        effects = self.design.groupings[0].effects
        dim = self._dim("predictor_level", [effects[e].name for e in own])
        noise = self.noise[0]
        return [Variable("predictor_levels", (noise.dims[0], dim), noise.take[:, own], 0)]

    def _noise(self, number: int) -> Variable:
        public, grouping = self.public, self.design.groupings[number]
        if public.dyadic and number == 0:
            name = levels = "dyad" if public.has_partners else "person"
        else:
            name = identifier(grouping.name)
            levels = next(x.dims[0] for x in self.effects if x.grouping == number)
            if any(x.name == f"{name}_z" for x in self._noise_before(number)):
                name = f"{name}_{number}"
        dim = self._dim(f"{name}_z_effect", [effect.name for effect in grouping.effects])
        shape = (len(grouping.levels), len(grouping.effects))
        return Variable(
            f"{name}_z", (levels, dim), np.arange(np.prod(shape)).reshape(shape), number
        )

    def _noise_before(self, number: int) -> list[Variable]:
        return [self._noise(n) for n in range(number) if self.design.groupings[n].effects]

    def _plain(self) -> Mask:
        """Found by trial, since many rules decide it."""
        design, priors = self.design, self.priors
        theta = np.random.default_rng(0).uniform(0.1, 0.5, (2, design.n_free))
        values, combined = (
            reported(design, priors, theta, roots_at(design, priors, theta), np),
            theta @ priors.weights.T,
        )
        found = np.zeros(len(design.parameters), bool)
        for place, prior in enumerate(priors.each):
            with np.errstate(over="ignore"):
                own = inverse_link(prior.link, combined[:, place], np)
            found[place] = np.allclose(own, values[:, place], rtol=1e-11, atol=0)
        return found

    def _matrices(self) -> dict[tuple[int, ...], Matrix]:
        """Exchangeable members share one. LKJ with zeros has none, but a Beta for each partial."""
        slopes, found = huang_wand_matrices(self.design, self.priors), {}
        count: Counter[str] = Counter()
        for factor in (x for grouping in self.design.groupings for x in grouping.factors):
            has_slopes = factor.partials in slopes
            is_whole = factor.size > 2 and min(factor.partials) >= 0
            if factor.partials in found or not (has_slopes or is_whole):
                continue
            name = "cor_slopes" if has_slopes else "cor_root"
            count[name] += 1
            name = name if count[name] == 1 else f"{name}_{count[name]}"
            dims = (
                (self._names(name, factor.free),)
                if has_slopes
                else tuple(
                    self._dim(f"{name}_{side}", list(range(factor.size)))
                    for side in ("row", "column")
                )
            )
            found[factor.partials] = Matrix(name, dims, factor, has_slopes)
            self.is_plain[factor.free] = False
        return found

    def _behind(self, variable: Variable) -> list[Variable]:
        """One free variable for each kind of prior among its parameters."""
        in_matrices = {place for partials in self.matrices for place in partials}
        kinds: dict[tuple[str, str], list[int]] = {}
        for place in dict.fromkeys(variable.take.ravel().tolist()):
            if place < self.design.n_free and place not in in_matrices:
                key = (self._kind(self.shapes[place]), self.priors.each[place].link)
                kinds.setdefault(key, []).append(place)
        found = []
        for (kind, link), places in kinds.items():
            is_whole = len(places) == variable.take.size
            if is_whole and self.is_plain[places].all():
                return [variable]
            same = [key for key in kinds if key[0] == kind]
            ending = self._ending(np.array(places)) if len(kinds) == 1 else kind
            name = "_".join([variable.name, ending, *([link] if len(same) > 1 else [])])
            if is_whole:
                found.append(replace(variable, name=name))
            else:
                dim = self._dim(f"{name}_name", [self.priors.each[p].name for p in places])
                found.append(Variable(name, (dim,), np.array(places)))
        return found

    def _kind(self, shape: Distribution) -> str:
        """Priors that are truncated, or that only PyMC has, share a variable only if they are equal."""
        if shape.is_usual:
            return shape.name.lower()
        alike = [x for x in self.shapes.values() if x.name == shape.name and not x.is_usual]
        distinct = [x for n, x in enumerate(alike) if x not in alike[:n]]
        return f"{shape.name.lower()}{distinct.index(shape) + 1}"

    def _ending(self, places: Integers) -> str:
        if self.is_plain[places].all():
            return "free"
        parameter = self.design.parameters[places[0]]
        if parameter.kind == "cor":
            return "partial"
        return "gaps" if any(self.design.parameters[p].link == "gap" for p in places) else "centred"


def intervals(process: Process) -> Iterator[tuple[int, Integers, float, Ends]]:
    """For each coarse outcome: its number, its answers' rows, and in a unit their deviations' ends."""
    design = process.design
    for k in (k for k in design.order if design.outcomes[k].family.is_coarse):
        outcome = design.outcomes[k]
        answered = ~np.isnan(outcome.values)
        at = np.flatnonzero(design.sampled[:, k] & answered)
        unit = outcome.family.unit(outcome.values[answered])
        parts = {"mu": process.moving_mean(k)[..., at], "sigma": np.full(len(at), np.log(unit))}
        rows = Predicted(parts, process.values, design.index.member[at], xp=process.xp)
        yield k, at, unit, outcome.family.ends(rows, outcome.values[at])
