"""The priors in force: defaults that scale with the data, the paper's, and the user's.

A sampler moves `theta`, which has one entry in each free parameter's place: a coefficient as it is,
the log of an SD, the Fisher z of a partial correlation or one of `HuangWand`'s numbers.
Prior j is a distribution for
`inverse_link(weights[j] @ theta)`. The defaults speak of centred predictors, through `weights` for
coefficients and `bases` for random effects, so shifting or rescaling a variable changes only units.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.design.item_scores import rough_loadings
from dyadmelsm.design.matrices import reduced_effects, reduced_fixed, reduced_tau
from dyadmelsm.design.other_rows import equations
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.design.real_time import moderator
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import RUN_START, Column, Unknown
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.parts import is_location, kind_of
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import parse
from dyadmelsm.formula.transforms import group_means
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.huang_wand import HuangWand

RANGE_OF_LINK = {
    "identity": (-inf, inf),
    "log": (0.0, inf),
    "atanh": (-1.0, 1.0),
    "logit": (0.0, 1.0),
}
DEFAULT = "default"
_USUAL_INERTIA = 0.3
_ERROR_SHARE = 0.6  # of an item's SD within persons, where the prior of its error is centred
_UNIFORM = Distribution.of("LKJ", eta=1)


@dataclass(frozen=True)
class Stated:
    """A prior that somebody chose, for a parameter exactly as it is reported."""

    distribution: Distribution
    source: str


@dataclass(frozen=True)
class Prior:
    distribution: Distribution
    source: str
    link: str
    name: str  # of the parameter that it is listed under

    @property
    def support(self) -> tuple[float, float]:
        (low, high), (lowest, highest) = self.distribution.support, RANGE_OF_LINK[self.link]
        return max(low, lowest), min(high, highest)


@dataclass(frozen=True, eq=False)
class Priors:
    each: tuple[Prior, ...]
    weights: Floats
    bases: tuple[Floats, ...]  # for each grouping: reported effects = basis @ sampled effects
    start: Floats  # a plausible theta
    axes: Floats  # and, in its columns, plausible changes to it

    def of_equation(self, design: Design, equation: Design) -> "Priors":
        """One of several outcomes' share, under its own names."""
        places = equation.places_in(design)[: equation.n_free]
        names, block = (
            dict(zip(equation.qualified, equation.names, strict=True)),
            np.ix_(places, places),
        )
        each = tuple(replace(self.each[p], name=names[self.each[p].name]) for p in places)
        effects = (equation.effects_in(design, n) for n in range(len(self.bases)))
        bases = tuple(basis[np.ix_(at, at)] for basis, at in zip(self.bases, effects, strict=True))
        return Priors(each, self.weights[block], bases, self.start[places], self.axes[block])

    def table(self, design: Design) -> pd.DataFrame:
        centred = (self.weights != np.eye(len(self.each))).any(axis=1)
        for grouping, basis in zip(design.groupings, self.bases, strict=True):
            for i in np.flatnonzero((basis != np.eye(len(basis))).any(axis=1)):
                centred[[grouping.effects[i].sd, *grouping.cor[i][grouping.cor[i] >= 0]]] = True
        rows = {
            prior.name: (str(prior.distribution), prior.source, shifted and prior.source == DEFAULT)
            for prior, shifted in zip(self.each, centred.tolist(), strict=True)
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["prior", "source", "centred"])
        return table.rename_axis("name")


def resolve_priors(design: Design, stated: Mapping[str, Stated]) -> Priors:
    if design.equations:
        return _of_several_outcomes(design, stated)
    resolver = _Resolver(design, stated)
    for part, predictor in design.predictors.items():
        if predictor.columns:
            resolver.coefficients(part)
    bases = tuple(resolver.effects(grouping) for grouping in design.groupings)
    resolver.others()
    if design.has_timed_lags:
        resolver.timed_inertia()
    resolver.put_stated()
    each = tuple(resolver.each[j] for j in range(design.n_free))
    return Priors(each, resolver.weights, bases, resolver.start, resolver.axes)


def _of_several_outcomes(design: Design, stated: Mapping[str, Stated]) -> Priors:
    """Each outcome's parameters have the priors that they would have alone."""
    each = []
    for parameter in design.parameters[: design.n_free]:
        default = _UNIFORM if parameter.group == "residual" else matrix_prior(design)
        own = stated.get(parameter.name, Stated(default, DEFAULT))
        each.append(Prior(own.distribution, own.source, parameter.link, parameter.name))
    weights, axes, start = np.eye(len(each)), np.eye(len(each)), np.zeros(len(each))
    bases = tuple(np.eye(len(grouping.effects)) for grouping in design.groupings)
    for equation in equations(design):
        qualified = dict(zip(equation.names, equation.qualified, strict=True))
        own_stated = {name: stated[full] for name, full in qualified.items() if full in stated}
        priors = resolve_priors(equation, own_stated)
        places = equation.places_in(design)[: equation.n_free]
        for place, prior in zip(places, priors.each, strict=True):
            each[place] = replace(prior, name=qualified[prior.name])
        block = np.ix_(places, places)
        weights[block], axes[block], start[places] = priors.weights, priors.axes, priors.start
        for n, basis in enumerate(priors.bases):
            effects = equation.effects_in(design, n)
            bases[n][np.ix_(effects, effects)] = basis
    return Priors(tuple(each), weights, bases, start, axes)


def matrix_prior(design: Design) -> Distribution:
    """The default for correlations among effects. For two effects both are the same."""
    if design.learned.get("rules") == 1:
        return Distribution.of("LKJ", eta=2)
    return Distribution.of("HuangWand", nu=4)


def huang_wand_matrices(design: Design, priors: Priors) -> dict[tuple[int, ...], HuangWand]:
    """Those of three effects or more that have this prior, by their `CorrelationFactor.partials`."""
    found = {}
    for factor in (factor for grouping in design.groupings for factor in grouping.factors):
        if factor.size > 2 and factor.free:
            prior, is_free = (
                priors.each[factor.free[0]].distribution,
                np.array(factor.partials) >= 0,
            )
            if prior.name == "HuangWand":
                rows, columns = (x[is_free] for x in np.tril_indices(factor.size, -1))
                found[factor.partials] = HuangWand(prior.args["nu"], factor.size, rows, columns)
    return found


def separate_priors(design: Design, priors: Priors) -> dict[int, Distribution]:
    """By place, those of a single number: all but `huang_wand_matrices`.

    LKJ is a symmetric beta on each partial correlation.
    """
    single = [
        Distribution.of("LKJ", eta=own.args["nu"] / 2) if own.name == "HuangWand" else own
        for own in (prior.distribution for prior in priors.each)
    ]
    found, matrices = dict(enumerate(single)), huang_wand_matrices(design, priors)
    for factor in (factor for grouping in design.groupings for factor in grouping.factors):
        columns = np.tril_indices(factor.size, -1)[1]
        for place, column in zip(factor.partials, columns, strict=True):
            if factor.partials in matrices:
                found.pop(place, None)
            elif place >= 0:
                eta = single[place].args["eta"] + (factor.size - 2 - column) / 2
                found[place] = Distribution.of("LKJ", eta=eta)
    return found


class _Resolver:
    def __init__(self, design: Design, stated: Mapping[str, Stated]) -> None:
        self.design, self.stated = design, stated
        self.each: dict[int, Prior] = {}
        self.weights, self.axes = np.eye(design.n_free), np.eye(design.n_free)
        self.start = np.zeros(design.n_free)
        family, y = design.family, design.outcome.values
        self.unit = {part: PARTS[kind_of(part)].unit for part in design.predictors}
        self.unit["mu"] = family.unit(y)
        self.items: dict[str, Floats] = {}  # the answers of each part's item
        for item, values in design.outcome.by_item:
            self.items[item.error] = values
            if item.mean:
                self.items[item.mean], self.unit[item.mean] = values, float(np.nanstd(values))
        self.y_sd = float(y.std())

    def _centre(self, part: str) -> float:
        design = self.design
        if (values := self.items.get(part)) is not None:
            share = _ERROR_SHARE * self._within_sd / self.y_sd
            return float(
                np.nanmean(values) if is_location(part) else np.log(share * np.nanstd(values))
            )
        if part == "sigma" and design.family.is_numeric:
            return float(np.log(self._within_sd))
        typical = design.family.typical(design.outcome.answers).get(part, 0.0)
        return typical - float(design.offset().mean()) if part == "mu" else typical

    def _default(self, place: int, name: str, **args: float) -> None:
        self._put(place, Distribution.of(name, **args))

    def _put(self, place: int, distribution: Distribution) -> None:
        parameter = self.design.parameters[place]
        link = {"negative": "identity", "gap": "log"}.get(parameter.link, parameter.link)
        self.each[place] = Prior(distribution, DEFAULT, link, parameter.name)

    @cached_property
    def _within_sd(self) -> float:
        y, person = self.design.outcome.values, self.design.index.person
        left = y - group_means(Value.of_numbers(y), person)[person]
        df = len(y) - len(self.design.index.person_rows)
        return float(np.sqrt(left @ left / df)) if left.any() and df >= 10 else self.y_sd

    def _inertia_of_one(self, part: str, column: Column) -> float | None:
        """For a lag of an outcome: what one SD of it would add to the mean at an inertia of 1.

        Beyond 1 a series explodes, so these terms get narrower priors than the rest.
        """
        outcome = parse(self.design.outcome.name)
        lags = [f for f in column.term.factors if any(use.lag for use in uses(f, outcome))]
        family = self.design.family
        if part == "mu" and column.lags and not lags:
            return self._within_sd if family.is_numeric else 1.0
        if part != "mu" or not lags or not (family.is_numeric or column.lags):
            return None
        within = column.lags or any(piece.is_call("within") for piece in lags[0].walk())
        return self._within_sd if within else self.y_sd

    def _has_latent_level(self, column: Column) -> bool:
        levels = self.design.predicting_levels
        return any(x.steady and x.weights[0][0].variable in levels for x in column.latents)

    def coefficients(self, part: str) -> None:
        reduced = reduced_fixed(self.design, part)
        basis, spread = reduced.centring()
        places = reduced.parameters
        centre, unit = self._centre(part), self.unit[part] if is_location(part) else 1.0
        own = PARTS[kind_of(part)]
        width, slope = (x * unit for x in (own.intercept_sd, own.slope_sd))
        has_intercept = reduced.columns[0].term == INTERCEPT
        if not has_intercept:
            slope = float(np.hypot(width, 2.5 * centre))
        self.weights[np.ix_(places, places)] = _inverse(basis)
        self.axes[np.ix_(places, places)] = basis * self.unit[part] / spread
        for place, column, rms in zip(places, reduced.columns, spread, strict=True):
            kind = self.design.parameters[place].kind
            if kind == "coef" and column.term == INTERCEPT:
                self._default(place, "Normal", mu=centre, sigma=width)
            elif RUN_START in column.term.factors:
                self._default(place, "Normal", sigma=0.5)
            elif kind == "coef":
                inertia = self._inertia_of_one(part, column)
                sd = 0.5 * inertia if inertia else slope
                if self._has_latent_level(column):
                    # A level is known only roughly, and a slope beyond this could pass for any effect.
                    sd = min(sd, self.unit[part])
                self._default(place, "Normal", sigma=sd / rms)
            elif kind == "sd":
                size = np.nanstd(self.items[part]) if part in self.items else self.unit["mu"]
                self._default(place, "HalfStudentT", nu=4, sigma=2.5 * size)
                self.weights[place] = np.arange(len(self.weights)) == place
            elif kind == "cor":
                self._put(place, _UNIFORM)
            else:
                self._default(place, "Normal", sigma=np.hypot(2 * width, centre))
        predictor = self.design.predictors[part]
        start = centre * (np.arange(len(predictor.columns)) == 0)
        if not has_intercept:
            x = np.column_stack([column.observed for column in predictor.columns])
            start = np.linalg.lstsq(x, np.full(len(x), centre))[0]
        for coef, value in zip(predictor.coef, start, strict=True):
            self.start[coef] = value

    def timed_inertia(self) -> None:
        """In continuous time all inertias far below 0 mean the same, so the prior keeps them out."""
        mean = self.design.predictors["mu"]
        inertia = ((Unknown(self.design.outcome.name, lag=1), 1.0),)
        own = [c for c in mean.columns if c.lags and c.lags[0].weights == inertia]
        moderators = (
            moderator(column, column.lags[0]) for column in own if len(column.term.factors) > 1
        )
        reaches_zero = all(x.min() <= 0 <= x.max() for x in moderators)
        for column in (column for column in own if len(column.term.factors) == 1):
            for place in np.unique(mean.coef[mean.columns.index(column)]):
                self.start[place] = _USUAL_INERTIA
                if reaches_zero:
                    sigma = self.each[place].distribution.args["sigma"]
                    self._default(place, "HalfNormal", sigma=sigma)
                    self.weights[place] = np.arange(len(self.weights)) == place
                else:
                    # The coefficient is nobody's inertia, and the centred one cannot have an end.
                    self._default(place, "Normal", mu=0.4, sigma=0.2)

    def effects(self, grouping: Grouping) -> Floats:
        effects = grouping.effects
        own = [*(effect.sd for effect in effects), *grouping.cor[grouping.cor >= 0]]
        as_written = any(self.design.names[place] in self.stated for place in own)
        bases = np.eye(len(effects))
        for key in dict.fromkeys((e.block, e.part, e.group) for e in effects):
            inside = [i for i, e in enumerate(effects) if (e.block, e.part, e.group) == key]
            first = effects[inside[0]]
            reduced = reduced_effects(self.design, [effects[i] for i in inside])
            basis, spread = reduced.centring()
            inertias = [self._inertia_of_one(first.part, column) for column in reduced.columns]
            scales = np.array([0.25 * x if x else self.unit[first.part] for x in inertias]) / spread
            if self._is_on_probability_scale(first.part):
                scales *= 2.5
            # A `tau` formula, like a stated prior, speaks of the effects as they were written.
            if as_written or first.spreads:
                basis, scales = np.eye(len(basis)), np.linalg.norm(basis * scales, axis=1)
            at = [reduced.parameters.index(effects[i].sd) for i in inside]
            same = np.array(
                [[effects[i].member == effects[j].member for j in inside] for i in inside]
            )
            bases[np.ix_(inside, inside)] = basis[np.ix_(at, at)] * same
            for place, column, scale in zip(
                reduced.parameters, reduced.columns, scales, strict=True
            ):
                self._default(place, "HalfStudentT", nu=4, sigma=scale)
                self.start[place] = np.log((0.4 if column.term == INTERCEPT else 0.12) * scale)
        for place in np.unique(grouping.cor[grouping.cor >= 0]):
            self._put(place, matrix_prior(self.design))
        for effect in effects:
            if effect.spreads:
                self._tau(effect)
        return bases

    def _is_on_probability_scale(self, part: str) -> bool:
        return part == "zero" or (part == "mu" and self.design.family.link in ("logit", "probit"))

    def _tau(self, effect: Effect) -> None:
        reduced = reduced_tau(self.design, effect)
        basis, spread = reduced.centring()
        slopes = [j for j, column in enumerate(reduced.columns) if column.term != INTERCEPT]
        places = [reduced.parameters[j] for j in slopes]
        basis = basis[np.ix_(slopes, slopes)]
        self.weights[np.ix_(places, places)] = _inverse(basis)
        self.axes[np.ix_(places, places)] = basis / spread[slopes]
        for place, rms in zip(places, spread[slopes], strict=True):
            self._default(place, "Normal", sigma=0.5 / rms)

    def others(self) -> None:
        if (values := self.design.outcome.item_values) is not None:
            for item, rough in zip(self.design.outcome.items, rough_loadings(values), strict=True):
                for place in item.loading:
                    self._default(place, "Normal", sigma=2.5 * abs(rough))
                    self.start[place], self.axes[place, place] = rough, abs(rough)
        for place in self.design.ar:
            self._default(place, "Uniform", lower=0 if self.design.index.interval else -1, upper=1)
        for place, distribution, start in self.design.family.default_priors(
            self.design.outcome.values
        ):
            self._put(place, distribution)
            self.start[place] = start

    def put_stated(self) -> None:
        for place, prior in self.each.items():
            if stated := self.stated.get(prior.name):
                self.each[place] = replace(prior, **vars(stated))
                self.weights[place] = np.arange(len(self.weights)) == place
        for effect in self.design.groupings[0].effects:
            name = "" if effect.log_sd_at_zero is None else self.design.names[effect.log_sd_at_zero]
            if stated := self.stated.get(name):
                self.each[effect.sd] = Prior(stated.distribution, stated.source, "identity", name)
                for spread in effect.spreads:
                    self.weights[effect.sd, spread.slope] = -spread.centre


def _inverse(basis: Floats) -> Floats:
    """The inverse of I + N for nilpotent N, by its finite series, which keeps zeros exact."""
    step = np.eye(len(basis)) - basis
    total = power = np.eye(len(basis))
    while (power := power @ step).any():
        total = total + power
    return total
