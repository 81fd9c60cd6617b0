"""A binary outcome's coefficients as odds ratios and as probabilities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import column_at, named_factor
from dyadmelsm.density.covariance import covariance
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.coding import Column, Piece
from dyadmelsm.formula.syntax import Node
from dyadmelsm.probability.parameters import with_partner

# The trapezoid rule, which for this smooth integrand is exact to 1e-9 up to an SD of 20.
_NODES = np.linspace(-7.5, 7.5, 301)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_MOST_SETTINGS = 200

type _Setting = Mapping[Node, Any]


def odds_ratios(design: Design, summary: pd.DataFrame, within: bool) -> tuple[pd.DataFrame, str]:
    """From a fit's summary. They hold `within` a level of the random effects, or on average."""
    if design.family.link != "logit":
        raise ValueError(
            f"Odds ratios need the logit link, and this model has the {design.family.link} link. "
            "For a binary outcome use fit.probabilities()."
        )
    rows = pd.DataFrame(summary[(summary["kind"] == "coef") & (summary["part"] == "mu")])
    kept = ["term", "partner", "estimate", "lower", "upper", "p_value", "p_direction"]
    table = rows[[name for name in kept if name in rows]]
    table = table.assign(**{name: np.exp(table[name]) for name in ("estimate", "lower", "upper")})
    compared = "answers" if design.index.individuals else "people"
    scope = (
        f"They compare {compared} of the same {_unit(design)}, or with equal random effects, and "
        "are further from 1 than averages over the population."
        if within
        else "They are averages over the population."
    )
    return table, f"Odds ratios; for an intercept, the odds. {scope}"


def _unit(design: Design) -> str:
    return design.unit_noun if design.dyadic else "group"


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The event's probability at settings of the predictors, as a function of the parameters."""

    design: Design
    within: bool  # whether the coefficients hold at given random effects
    settings: list[_Setting]
    shown: list[Node]

    @classmethod
    def of(cls, design: Design, at: Mapping[str, Any] | None, within: bool) -> "Probabilities":
        if not design.family.is_binary:
            raise ValueError(
                "Probabilities are for binary and binomial outcomes. Use fit.predict()."
            )
        if any(effect.spreads for g in design.groupings for effect in g.effects):
            raise ValueError("With tau_mu each couple has its own spread. Use fit.predict().")
        pieces = {piece.factor: piece for c in design.columns("mu") for piece in c.pieces}
        asked = {
            named_factor(name, list(pieces), by_column=False): list(np.atleast_1d(values))
            for name, values in (at or {}).items()
        }
        grid = {factor: asked.get(factor, usual) for factor, usual in _usual(pieces).items()}
        if np.prod([len(values) for values in grid.values()], dtype=float) > _MOST_SETTINGS:
            raise ValueError(f"That is over {_MOST_SETTINGS} settings. Choose levels with at=.")
        settings: list[_Setting] = [
            dict(zip(grid, x, strict=True)) for x in product(*grid.values())
        ]
        return cls(design, within, settings, [f for f in grid if f in asked or len(grid[f]) > 1])

    def __call__(self, values: Floats) -> pd.DataFrame:
        design, unit, probabilities = self.design, _unit(self.design), {}
        link: Callable[[Floats], Floats] = expit if design.family.link == "logit" else ndtr
        for setting, (member, role) in product(self.settings, enumerate(design.roles or (None,))):
            where = (" at " if self.shown else "") + _described(setting, self.shown)
            mean = design.predictors["mu"]
            eta = values[:, mean.coef[:, member]] @ [_value(c, setting) for c in mean.columns]
            eta += sum(_value(column, setting) for column in mean.offsets)
            average = link(eta)
            if self.within:
                probabilities[with_partner(f"typical {unit}", role) + where] = average
                sd = np.sqrt(self._variance(values, setting, member))
                average = link(eta[:, None] + sd[:, None] * _NODES) @ _WEIGHTS
            probabilities[with_partner(f"averaged over {unit}s", role) + where] = average
        return pd.DataFrame(probabilities)

    def _variance(self, values: Floats, setting: _Setting, member: int) -> Floats:
        total = np.zeros(len(values))
        for grouping in (grouping for grouping in self.design.groupings if grouping.effects):
            z = np.array(
                [
                    _value(e.column, setting)
                    if e.part == "mu" and e.member in (None, member)
                    else 0
                    for e in grouping.effects
                ]
            )
            total += covariance(grouping, values) @ z @ z
        return np.maximum(total, 0)

    @property
    def notes(self) -> list[str]:
        unit, first = _unit(self.design), self.settings[0]
        held = _described(first, [factor for factor in first if factor not in self.shown])
        kinds = (
            f"A typical {unit} has random effects of zero. The average over {unit}s is the share "
            "of such people with the event, and lies nearer to one half."
        )
        return [
            *([kinds] if self.within else []),
            *([f"Held at their means: {held}."] if held else []),
        ]


def _usual(pieces: Mapping[Node, Piece]) -> dict[Node, list[Any]]:
    usual: dict[Node, list[Any]] = {}
    for factor, piece in pieces.items():
        if isinstance(piece.coding, int):
            raise FormulaError(f'"{factor}" has no one value to set. Use fit.predict().')
        usual[factor] = list(piece.coding or [piece.mean * (abs(piece.mean) > 1e-12 * piece.sd)])
    return usual


def _value(column: Column, setting: _Setting) -> float:
    return column_at(column, "", setting)


def _described(setting: _Setting, factors: list[Node]) -> str:
    values = (setting[factor] for factor in factors)
    texts = (value if isinstance(value, str) else f"{value + 0.0:.4g}" for value in values)
    return ", ".join(f"{factor} = {text}" for factor, text in zip(factors, texts, strict=True))
