"""Response surfaces: a1 to a4 of Edwards and Parry (1993), and a5 of Schönbrodt et al. (2018)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.moderation import answers
from dyadmelsm.analysis.moderation.answers import Answer, Question
from dyadmelsm.analysis.moderation.expressions import degree, unscaled, variables
from dyadmelsm.analysis.moderation.grid import (
    EQUAL,
    Setting,
    as_points,
    combined,
    fixed_factors,
    rows_at,
)
from dyadmelsm.analysis.moderation.means import LINK, Means
from dyadmelsm.analysis.moderation.variables import At, NoSuchTerm, Variable, checked_at, named
from dyadmelsm.analysis.results import Results
from dyadmelsm.display.about import titled
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.syntax import Node
from dyadmelsm.probability.parameters import coefficient_name

# Weights on b1 to b5, the coefficients of x, z, x², xz and z².
_PARAMETERS = {
    "a1": (1, 1, 0, 0, 0),
    "a2": (0, 0, 1, 1, 1),
    "a3": (1, -1, 0, 0, 0),
    "a4": (0, 0, 1, -1, 1),
    "a5": (0, 0, 1, 0, -1),
}
_STEPS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1)], float)
_MEANING = (
    "a1 is the slope and a2 the curvature along the line of congruence, where the two are equal. a3 "
    "and a4 are those along the line of incongruence, towards a higher {x}. a5 is 0 if the ridge "
    "runs parallel to the line of congruence."
)


@dataclass(frozen=True, eq=False)
class Surface:
    """One outcome's polynomial in `x` and `z`, around the point where both are `centre`."""

    means: Means
    x: Variable
    z: Variable
    centre: float
    at: Mapping[Node, Any]

    @classmethod
    def of(cls, fit: Results, x: str, z: str, at: At, part: str, centre: float | None) -> "Surface":
        factors = fixed_factors(fit.design, [answers.checked_part(fit.design, part)])
        nodes = [named(name, factors) for name in (x, z)]
        given = {named(name, factors, True): v for name, v in checked_at(at).items()}
        if len({*nodes, *given}) < 2 + len(given):
            raise FormulaError("A surface needs two different predictors, and neither in at=.")
        if not (centre is None or (isinstance(centre, Real) and np.isfinite(centre))):
            raise ValueError(f"centre is a number, such as the scale's midpoint, not {centre!r}.")
        means = Means.of(fit, [part], [*nodes, *given], LINK, EQUAL)
        first, second = map(means.variable, nodes)
        if discrete := [own for own in (first, second) if own.is_discrete]:
            raise FormulaError(f"A surface needs numbers, and {discrete[0]} has only categories.")
        if centre is None:
            centre = float(np.mean([_zero(means, own, factors) for own in (first, second)]))
        surface = cls(means, first, second, centre, given)
        surface._check()
        return surface

    def _check(self) -> None:
        grid, x, z = self.means.grid, self.x, self.z
        if higher := [c.term for c in grid.columns if grid.degree(c, [x, z]) > 2]:
            raise FormulaError(
                f"a1 to a5 describe a polynomial of the second degree, which {higher[0]} is no part "
                "of. Remove it."
            )
        terms = f"I({x}**2)", f"{x}:{z}", f"I({z}**2)"
        each = [self._coefficients(setting)[2:] for setting in self.settings]
        if lacking := [term for k, term in enumerate(terms) if not any(b[k].any() for b in each)]:
            raise NoSuchTerm(
                f"A response surface needs both squares and the product. Add {listing(lacking)} to "
                "the formula."
            )
        if idle := [str(node) for node in self.at if node not in (x.node for x in self.moderators)]:
            raise FormulaError(
                f"The surface does not depend on {listing(idle)}. Remove it from at=."
            )

    @cached_property
    def moderators(self) -> dict[Variable, list[Any]]:
        grid, own = self.means.grid, (self.x, self.z)
        others = (w for w in grid.variables if w not in own)
        moderating = [w.node for w in others if any(grid.interact(x, w) for x in own)]
        return self.means.values(moderating, self.at)

    @cached_property
    def settings(self) -> list[Setting]:
        role = self.means.grid.role
        return combined(self.moderators | ({role: role.usual} if role else {}))

    def points(self, setting: Setting) -> Floats:
        """(rows, 2): the data of a setting's role and categories."""
        both = np.column_stack([self.x.rows.data, self.z.rows.data])
        known = ~np.isnan(both).any(axis=1)
        own = known & rows_at(setting)
        return both[own if own.sum() > 2 else known]

    def rows(self, setting: Setting, x: Floats, z: Floats) -> Floats:
        held = {own: np.repeat(v, len(x)) for own, v in as_points([setting]).items()}
        return self.means.grid.rows({**held, self.x: x, self.z: z})

    def heights(self, setting: Setting, x: Floats, z: Floats) -> Floats:
        """At the estimates."""
        grid, values = self.means.grid, self.means.fit.draws.values.mean(axis=0, keepdims=True)
        middle = self.rows(setting, *np.full((2, 1), self.centre))
        b = [grid.function(row)(values)[0] for row in (*middle, *self._coefficients(setting))]
        x, z = x - self.centre, z - self.centre
        return b[0] + b[1] * x + b[2] * z + b[3] * x**2 + b[4] * x * z + b[5] * z**2

    def _coefficients(self, setting: Setting) -> Floats:
        """b1 to b5, from differences that are exact for such a polynomial."""
        step = float(2.0 ** np.round(np.log2(self.x.values.std())))
        rows = self.rows(setting, *(self.centre + step * _STEPS.T))
        middle, right, left, up, down, both = rows
        first = np.array([right - left, up - down]) / 2
        second = [(right + left) / 2 - middle, both - right - up + middle, (up + down) / 2 - middle]
        found = np.array([*first, *second])
        found[np.abs(found) < 1e-12 * np.abs(rows).max(axis=0)] = 0
        return found / step ** np.array([1, 1, 2, 2, 2])[:, None, None]

    def _role_number(self, setting: Setting) -> float:
        role = self.means.grid.role
        return role.levels[setting[role]] if role else 0

    def questions(self, part_name: str) -> Iterator[Question]:
        grid = self.means.grid
        for setting in sorted(self.settings, key=self._role_number):
            b, role = self._coefficients(setting), setting[grid.role] if grid.role else None
            for name, weights in _PARAMETERS.items():
                row = np.tensordot(weights, b, 1)
                text = answers.at_setting(coefficient_name(part_name, name, role), setting)
                labels = {"parameter": name, "partner": None} | answers.as_labels(setting)
                if grid.is_estimable(row):
                    yield Question(labels, Contrast(text, grid.function(row)))

    def notes(self) -> Iterator[str]:
        x, z, centre = self.x, self.z, self.x.short(self.centre)
        yield _MEANING.format(x=x)
        yield f"The lines cross where {x} and {z} are both {centre}."
        if x.is_outside(self.centre) or z.is_outside(self.centre):
            yield "That is outside the data, so a1 and a3 are extrapolations. Choose a centre."
        (a, per_a), (b, per_b) = (_rescaling(self.means, own) for own in (x, z))
        if abs(a - b) > 0.02 * x.values.std() * per_a or abs(per_a / per_b - 1) > 0.02:
            yield (
                "The two are centred or scaled differently, so congruence does not mean equal "
                "answers. "
                f'For that, name "{unscaled(x.node)}" and "{unscaled(z.node)}".'
            )
        yield answers.scale_note(self.means.fit.design, [self.means.part], "Slopes")
        yield from answers.outside_notes(self.moderators)


def _zero(means: Means, x: Variable, factors: list[Node]) -> float:
    """Where its own linear term is 0: at its mean, if the formula centres it."""
    own = [f for f in factors if degree(f, [x.base]) == 1 and len(variables(f)) == 1]
    if not own or x.node in factors:
        return 0.0
    at_zero, at_one = means.grid.computed(own[0], {x: np.arange(2.0)})
    return float(at_zero / (at_zero - at_one))


def _rescaling(means: Means, x: Variable) -> tuple[float, float]:
    """The answer at which it is 0, and how many of the answer's units make one of its own."""
    grid = replace(means.grid, named=[unscaled(x.node)])
    raw = grid.variable(unscaled(x.node))
    if raw is None or raw.node == x.node:
        return 0.0, 1.0
    at_zero, at_one = grid.computed(x.node, {raw: np.arange(2.0)})
    return float(at_zero / (at_zero - at_one)), float(1 / (at_one - at_zero))


def surface_table(
    fit: Results,
    x: str,
    z: str,
    at: At,
    part: str,
    centre: float | None,
    outcome: str | None,
    prob: float,
) -> pd.DataFrame:
    def answer(own: Results, surface: Surface) -> Answer:
        questions = list(surface.questions(answers.part_name(fit, own, part)))
        described = own.contrasts([each.contrast for each in questions], prob)
        note = " ".join(filter(None, surface.notes()))
        return Answer.of(own, [each.labels for each in questions], described, note)

    asked = answers.for_each_outcome(
        fit, outcome, lambda own: Surface.of(own, x, z, at, part, centre)
    )
    table = answers.gathered(fit, [(own, answer(own, surface)) for own, surface in asked])
    first = asked[0][1]
    title = f"Response surface{'' if part == 'mu' else f' of {part}'} in {{}} and {{}}"
    return titled(table, title, first.x, first.z, prob=prob, null=0, rows=answers.telling(table))
