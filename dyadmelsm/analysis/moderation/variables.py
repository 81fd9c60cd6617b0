"""The predictors that a user sets: how they are named, and which values the data have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log10
from numbers import Real
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.analysis.contrasts import has_two_values, mean_of, usual_numbers
from dyadmelsm.analysis.focus import observed_value
from dyadmelsm.analysis.moderation.expressions import is_alias, is_basis, operands, steps, variables
from dyadmelsm.analysis.own_models import missed_variance
from dyadmelsm.analysis.results import Results
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.formula.coding import Latent, Piece
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node

type At = Mapping[str, Any] | None

ROLE = Node("added", "partner", text="partner")
_LEVEL_DRAWS = 200


class NoSuchTerm(FormulaError):
    """This outcome's formulas lack what was asked about. Another's may have it."""


@dataclass(frozen=True, eq=False)
class Variable:
    """`node` is `shift + stretch * base`, and the model's factors are computed from `base`."""

    node: Node
    base: Node
    rows: Value  # in the fitted rows of every imputation, with NaN where it is not used
    is_steady: bool = False
    is_lag: bool = False  # of the outcome, as a deviation from the person's mean
    shift: float = 0.0
    stretch: float = 1.0

    def __str__(self) -> str:
        return str(self.node)

    @cached_property
    def values(self) -> Floats:
        return self.rows.data[~self.rows.missing]

    @cached_property
    def levels(self) -> dict[str, float]:
        """The categories that occur, each with its code. A number has none."""
        names = self.rows.levels
        return {names[int(code)]: code for code in self.distinct} if names else {}

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values)

    @cached_property
    def is_discrete(self) -> bool:
        """A number with two values counts as categories, as in emmeans."""
        return bool(self.levels) or has_two_values(self.values)

    @cached_property
    def mean(self) -> float:
        return 0.0 if self.is_lag else mean_of(self.values)

    @cached_property
    def usual(self) -> list[Any]:
        return list(self.levels) or usual_numbers(self.values)

    def seen(self, among: Mask) -> Floats:
        """Its values in these rows; or in all, if it does not vary there."""
        own = self.rows.data[among & ~self.rows.missing]
        return own if len(own) and np.ptp(own) else self.values

    def short(self, value: float) -> str:
        return f"{value:z.{self.decimals(value)}f}"

    def decimals(self, value: float) -> int:
        """None for a whole number; else two, or more to show two digits of the SD."""
        return 0 if value == round(value) else max(2, 1 - floor(log10(self.values.std() or 1)))

    def is_outside(self, value: Any) -> bool:
        slack = 1e-9 * np.ptp(self.values)
        return not (self.levels or self.values.min() - slack <= value <= self.values.max() + slack)

    def checked(self, given: Any) -> list[Any]:
        """The user's values, with categories as text."""
        values = np.ravel(np.array(list(given) if _is_several(given) else [given], object)).tolist()
        if self.levels and values:
            return list(dict.fromkeys(map(self._level, values)))
        if not values or not all(isinstance(x, Real) and np.isfinite(float(x)) for x in values):
            raise FormulaError(f'at= takes one or more values of "{self}", not {given!r}.')
        return list(dict.fromkeys(map(float, values)))

    def _level(self, value: object) -> str:
        for text in (str(value), f"{value:g}" if isinstance(value, float) else None):
            if text in self.levels:
                return text
        raise FormulaError(f'{self} has no level "{value}". {suggestion(value, self.levels)}')

    def coded(self, values: Sequence[Any]) -> Floats:
        return np.array([self.levels[x] for x in values] if self.levels else values, float)

    def stated(self, coded: Floats) -> Value:
        """The base at these values."""
        data = (coded - self.shift) / self.stretch
        return replace(self.rows, data=data, counts=np.ones(len(data), bool))


def _is_several(given: object) -> bool:
    return np.iterable(given) and not isinstance(given, str | Mapping)


def checked_at(at: At) -> Mapping[str, Any]:
    if not (at is None or isinstance(at, Mapping)):
        raise FormulaError(
            f'at= takes terms with their values, as in {{"age": [30, 50]}}, not {at!r}.'
        )
    return at or {}


def names_role(name: object, fit: Results) -> bool:
    """Whether it is "partner", or the column that holds the roles."""
    data = fit.spec.data
    column = data.keys.partner if isinstance(data, DyadData) else None
    return bool(fit.design.roles) and isinstance(name, str) and name in ("partner", column)


def _holders(name: str, nodes: Sequence[Node]) -> list[Node]:
    return [x for x in nodes if any(piece.is_name and piece.value == name for piece in x.walk())]


def named(name: object, factors: Sequence[Node], has_values: bool = False) -> Node:
    """A term as written, a step of its arithmetic, or the one variable that reads a column.

    Values are in the units of what is named, so with them `x` will not do for `within(x)`.
    """
    if not isinstance(name, str):
        raise FormulaError(f"Name a term as text, not {name!r}. {suggestion('', factors)}")
    every = [step for factor in factors for step in steps(factor)]
    for step in every:
        if "".join(step.text.split()) == "".join(name.split()) or (
            step.is_name and step.value == name
        ):
            written = next((own for own in every if is_alias(own) and step in operands(own)), step)
            return operands(step)[0] if is_basis(step) else written
    holders = _holders(name, list(dict.fromkeys(v for f in factors for v in variables(f))))
    if len(holders) == 1 and (holders[0].is_call("C") or not has_values):
        return holders[0]
    if len(holders) > 1:
        raise FormulaError(f'"{name}" enters the model as {listing(holders)}. Name one of these.')
    advice = suggestion(name, holders or factors) if factors else "It has no predictors."
    raise NoSuchTerm(f'"{name}" is not a term of the model, as written. {advice}')


def named_term(name: object, factors: Sequence[Node]) -> Node:
    """As `named`, but a column that only one term reads stands for that term, in its units."""
    holders = _holders(str(name), factors)
    if len(holders) == 1 and not is_basis(holders[0]):
        return holders[0]
    return named(name, factors)


def of_piece(piece: Piece) -> Value:
    """For a model whose data are not at hand."""
    if not isinstance(piece.coding, Mapping):
        return Value.of_numbers(piece.fitted)
    codes = np.arange(len(piece.coding), dtype=float)
    return replace(Value.of_numbers(codes), levels=tuple(piece.coding))


def in_rows(fit: Results, part: str, node: Node) -> Value:
    """A node in each row of the design; NaN where the part does not count."""
    design, used = fit.design, fit.design.predictors[part].used
    columns = design.predictors[part].columns
    piece = next((p for c in columns for p in c.pieces if p.factor == node), None)
    latent = latent_of(design, node)
    if piece is None or piece.coding is not None or (latent and _is_as_answered(design, latent)):
        value = observed_value(fit, node)
        data = np.where(used, value.data, np.nan)
        return replace(value, data=data, counts=~np.isnan(data))
    data = np.full(design.n_rows, np.nan)
    data[used] = _true_values(fit, piece, latent, used)
    return Value.of_numbers(data)


def latent_of(design: Design, node: Node) -> Latent | None:
    return next((latent for latent in design.latents if latent.label == str(node)), None)


def _is_as_answered(design: Design, latent: Latent) -> bool:
    """Whether it is latent only where it is missing. Its stand-in has averages there."""
    joint, name = design.joint, latent.weights[0][0].variable
    if joint is None or name not in (joint.outcomes[k].name for k in joint.modelled):
        return False
    return not any(call in latent.label for call in ("within(", "between("))


def _true_values(fit: Results, piece: Piece, latent: Latent | None, used: Mask) -> Floats:
    """Observed means and scores spread further than what they stand for, and predicted ones less."""
    design, draws = fit.design, fit.draws_for_rows
    if missed := missed_variance(design, piece):
        return piece.mean + (piece.fitted - piece.mean) * np.sqrt(1 + missed / piece.sd**2)
    if not (latent and design.joint and draws.joint):
        return piece.fitted
    of = next(x for x in design.joint.outcomes if x.name == latent.weights[0][0].variable)
    if latent.steady:
        persons = draws.thinned(_LEVEL_DRAWS).first_occasion(design.joint)
        levels = np.atleast_2d(persons.value(latent))[:, design.index.person[used]]
        values = levels.mean(axis=0)
        stretch = np.sqrt(levels.var(axis=1).mean() / values.var())
    elif of.items or not of.family.is_continuous:
        values, stretch = (
            (latent_of(draws.imputed(design), piece.factor) or latent).observed[used],
            1,
        )
    else:
        return piece.fitted
    # The latent value behind categories is in other units than their codes.
    centre = piece.mean if of.family.is_numeric else values.mean()
    return centre + stretch * (values - values.mean())
