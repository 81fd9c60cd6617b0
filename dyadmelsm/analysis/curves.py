"""Means, SDs and between-person SDs along one predictor.

A line is the linear predictor, averaged over a person's own rows with that predictor set to each
value, and then taken through the link. The population's line averages over persons too, and has no
random effects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.analysis.contrasts import Function
from dyadmelsm.analysis.focus import Focus, factors_of, named_predictor
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.families.base import Predicted
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.syntax import Node
from dyadmelsm.probability.links import link

KINDS = {"mean": "mu", "sd": "sigma"}
# Closer at the ends, where a logarithm or an exponential bends most.
_SHARES = (1 - np.cos(np.linspace(0, np.pi, 25))) / 2


@dataclass(frozen=True, eq=False)
class Curve:
    """One role's line with its interval; and its persons', as (persons, points)."""

    role: str | None
    x: Floats
    estimate: Floats
    lower: Floats
    upper: Floats
    own_x: Floats
    own_y: Floats | None = None


@dataclass(frozen=True, eq=False)
class Sweep:
    """A predictor moved from its lowest value to its highest, or through its categories."""

    focus: Focus

    @cached_property
    def person(self) -> Integers:
        """Each row's person, from 0. In a plain table without groups each row is one."""
        design = self.focus.design
        if not (design.dyadic or design.groupings[0].effects):
            return np.arange(design.n_rows)
        return np.unique(design.index.person, return_inverse=True)[1]

    @cached_property
    def first_row(self) -> Integers:
        return np.unique(self.person, return_index=True)[1]

    @cached_property
    def role(self) -> Integers:
        """Each row's; exchangeable members share one."""
        design = self.focus.design
        return design.index.member * bool(design.roles)

    @cached_property
    def weights(self) -> Floats:
        """(roles, rows), for averages in which each person counts once."""
        shares = (self.role == np.unique(self.role)[:, None]) / np.bincount(self.person)[
            self.person
        ]
        return shares / shares.sum(axis=1, keepdims=True)

    @property
    def categories(self) -> dict[int, str]:
        observed = self.focus.observed
        if observed.levels is None:
            return {}
        return {code: observed.levels[code] for code in np.unique(observed.data).astype(int)}

    @cached_property
    def is_steady(self) -> bool:
        return bool((pd.Series(self.focus.observed.data).groupby(self.person).nunique() <= 1).all())

    def grid(self, groups: Integers) -> Floats:
        """(groups, points) over each group's own range; NaN for a group that has no value."""
        if self.categories:
            return np.tile(np.array(list(self.categories), float), (int(groups.max()) + 1, 1))
        values = pd.Series(self.focus.observed.data).groupby(groups)
        low, high = values.min().to_numpy()[:, None], values.max().to_numpy()[:, None]
        return np.clip(low + (high - low) * _SHARES, low, high)

    def along(self, grid: Floats, groups: Integers, read: Callable[[Design], Floats]) -> Floats:
        """What `read` finds at each point of the grid, along a new last axis."""
        straight = self.focus.is_linear and not self.categories and grid.shape[1] > 1
        points = np.nan_to_num(grid[:, [0, -1]] if straight else grid).T
        readings = np.stack([read(self.focus.at(point[groups])) for point in points], axis=-1)
        return readings @ [1 - _SHARES, _SHARES] if straight else readings

    def shown(self, grid: Floats) -> Floats:
        """Categories stand at 0, 1, 2."""
        if self.categories:
            return np.searchsorted(list(self.categories), grid).astype(float)
        return self.focus.on_axis(grid)

    def averages(self, columns: Callable[[Design], Sequence[Column]]) -> Floats:
        """(roles, columns, points) of the population."""

        def read(design: Design) -> Floats:
            means = [self.weights @ column.values for column in columns(design)]
            return np.reshape(means, (len(means), len(self.weights))).T

        return self.along(self.grid(self.role), self.role, read)


def _spread_columns(design: Design, parts: Sequence[str]) -> list[Column]:
    effects = [effect for effect in design.groupings[0].effects if effect.part in parts]
    return [spread.column for effect in effects for spread in effect.spreads]


def line_factors(design: Design, kind: str) -> list[Node]:
    return factors_of(design.columns(KINDS[kind]))


def tau_factors(design: Design) -> list[Node]:
    return factors_of(_spread_columns(design, list(KINDS.values())))


def has_own_lines(fit: Results, part: str) -> bool:
    effects = [effect for g in fit.design.groupings if g.steady for effect in g.effects]
    return fit.has_effects and any(effect.part == part for effect in effects)


def parts_of_mean(design: Design) -> list[str]:
    """The mean of a rating depends on the SD behind it too, and that of a hurdle on its zeros."""
    return ["mu"] if design.family.is_continuous else [x for x in design.predictors if x != "rho"]


def lines(fit: Results, x: str, kind: str, prob: float) -> tuple[Sweep, list[Curve]]:
    design = fit.design
    _check_kind(fit, kind)
    parts = parts_of_mean(design) if kind == "mean" else ["sigma"]
    where = "the mean" if kind == "mean" else "the SD (sigma)"
    axis = named_predictor(x, line_factors(design, kind), where)
    stretching = [column for column in _spread_columns(design, parts) if column.key]
    columns = [*(column for part in parts for column in design.columns(part)), *stretching]
    sweep = Sweep(Focus.of(fit, axis, columns))

    averages = sweep.averages(lambda moved: _fixed_columns(moved, parts))
    own_x, own_y = _own_lines(fit, sweep, parts)
    centre = fit.centre[0][None]

    def curve(member: int, role: str | None) -> Curve:
        main, *others = _linear_predictors(design, parts, member, averages[member])
        row, own = np.flatnonzero(sweep.role == member)[:1], sweep.role[sweep.first_row] == member

        def back(values: Floats, linked: Floats) -> Floats:
            return through_link(design, values, row, parts, [linked, *(f(values) for f in others)])

        persons = None if own_y is None else through_link(design, centre, row, parts, own_y[:, own])
        grid = sweep.shown(sweep.grid(sweep.role)[member])
        lower, upper = fit.interval(main, back, prob)
        return Curve(role, grid, back(centre, main(centre))[0], lower, upper, own_x[own], persons)

    return sweep, [curve(*each) for each in enumerate(design.roles or (None,))]


def _check_kind(fit: Results, kind: str) -> None:
    design = fit.design
    if kind not in KINDS:
        raise ValueError(f'kind is "mean" or "sd", not {kind!r}.')
    if kind == "sd" and not design.family.has_scale:
        raise NotApplicable(f'A {design.family.name} model has no SD of its own. Use kind="mean".')
    if kind == "sd" and np.isinf(design.family.residual_sd(fit.centre[0])).any():
        raise NotApplicable(
            'With nu under 2 the SD is infinite. fit.plot.coefficients("sigma") shows the scale.'
        )


def _fixed_columns(design: Design, parts: Sequence[str]) -> list[Column]:
    predictors = [design.predictors[part] for part in parts]
    return [column for each in predictors for column in (*each.columns, *each.offsets)]


def _linear_predictors(
    design: Design, parts: Sequence[str], member: int, averages: Floats
) -> list[Function]:
    sizes = [len(_fixed_columns(design, [part])) for part in parts]
    return [
        partial(weighted, design, design.predictors[part].coef[:, member], weights)
        for part, weights in zip(parts, np.split(averages, np.cumsum(sizes)[:-1]), strict=True)
    ]


def weighted(
    design: Design, places: Sequence[int] | Integers, weights: Floats, values: Floats
) -> Floats:
    """Weights beyond those of the parameters are offsets."""
    linked = [link(design.parameters[place].link, values[:, place], np) for place in places]
    of_parameters, offsets = np.split(weights, [len(places)])
    return np.reshape(linked, (len(places), len(values))).T @ of_parameters + offsets.sum(axis=0)


def _own_lines(fit: Results, sweep: Sweep, parts: Sequence[str]) -> tuple[Floats, Floats | None]:
    """Each person's points, and each part's linear predictor there."""
    person, observed = sweep.person, sweep.focus.observed.data
    grid = observed[sweep.first_row, None] if sweep.is_steady else sweep.grid(person)
    shown = sweep.shown(grid)
    if sweep.categories and not sweep.is_steady:
        shown[pd.crosstab(person, observed).to_numpy() == 0] = np.nan
    if not has_own_lines(fit, parts[0]):
        return shown, None

    def read(moved: Design) -> Floats:
        coefficients = Coefficients(moved, *fit.centre, np)
        totals = (coefficients.total(part, lambda c: c.values, steady_only=True) for part in parts)
        return np.array([np.bincount(person, total) for total in totals]) / np.bincount(person)

    return shown, sweep.along(grid, person, read)


def through_link(
    design: Design, values: Floats, row: Integers, parts: Sequence[str], linear: Any
) -> Floats:
    """The mean answer, of one trial if it has several; or the SD, if sigma is the only part.

    `row` is any row of the role, whose thresholds apply.
    """
    rows = Predicted(
        dict(zip(parts, linear, strict=True)), values, design.index.member[row], np.ones(1)
    )
    if "mu" in parts:
        return design.family.mean(rows)
    # An ordinal outcome's latent scale has no units, so that sigma is shown as it is.
    return np.exp(linear[0]) * (
        design.family.residual_sd(values) if design.family.is_numeric else 1
    )


def between_sds(fit: Results, x: str, prob: float) -> tuple[Sweep, list[tuple[Effect, Curve]]]:
    """The SD of each random effect that x predicts, with other `tau` predictors at their average."""
    design, both = fit.design, list(KINDS.values())
    axis = named_predictor(x, tau_factors(design), "the between-person SDs (tau)")
    columns = _spread_columns(design, both)
    sweep = Sweep(Focus.of(fit, axis, columns))
    averages = sweep.averages(lambda moved: _spread_columns(moved, both))
    rows = sweep.first_row if sweep.is_steady else np.arange(design.n_rows)
    own_x = sweep.shown(sweep.focus.observed.data[rows, None])
    by_effect = {}
    for effect in design.groupings[0].effects:
        own = [spread.column for spread in effect.spreads]
        if effect.sd in by_effect or not sweep.focus.moves(own):
            continue
        has_role = bool(design.roles) and effect.member is not None
        member = (effect.member or 0) * has_role
        grid = sweep.shown(sweep.grid(sweep.role)[member])
        places = [effect.log_sd_at_zero or 0, *(spread.slope for spread in effect.spreads)]
        weights = np.vstack([np.ones(len(grid)), averages[member, list(map(columns.index, own))]])
        log_sd = partial(weighted, design, places, weights)
        estimate = np.exp(log_sd(fit.centre[0][None]))[0]
        lower, upper = fit.interval(log_sd, lambda _, linked: np.exp(linked), prob)
        role = design.roles[member] if has_role else None
        seen = own_x[sweep.role[rows] == member]
        by_effect[effect.sd] = effect, Curve(role, grid, estimate, lower, upper, seen)
    return sweep, list(by_effect.values())
