"""New data from a model: its own rows and predictors, with new random effects and answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import Results
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import Index
from dyadmelsm.density.parameter_values import draw_parameters, named_values, whole_values
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import Feed, own_feeds
from dyadmelsm.design.other_rows import equations
from dyadmelsm.design.real_time import check_same_interval
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.outcome import outcome_column

type Parameters = Mapping[str, float] | pd.Series | Results | str

# Prior draws come as a grid of quantiles, from which one is taken.
_PRIOR_GRID = 2000


@dataclass(frozen=True)
class Attendance:
    """Who answers when. Nothing depends on the answers: they are missing completely at random."""

    compliance: float = 1.0  # the chance that a person answers an occasion
    dropout: float = 0.0  # the chance that a couple stops early, on any day after its first
    absent: float = 0.0  # the chance that one member of a couple never takes part

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if not isinstance(share, Real) or not 0 <= float(share) <= 1:
                raise ValueError(f"{name} is a share from 0 to 1, such as 0.8, not {share!r}.")
        if not self.compliance:
            raise ValueError("With compliance 0 nobody answers. Give a share such as 0.8.")

    def thinned(self, data: Any, rng: np.random.Generator) -> Any:
        if self == Attendance():
            return data
        if not isinstance(data, DyadData):
            if self.dropout or self.absent:
                raise DataError("dropout and absent are about couples. Pass dm.DyadData.")
            return data[rng.random(len(data)) < self.compliance]
        if self.absent and data.index.individuals:
            raise DataError("absent is about couples, and these are individuals. Remove it.")
        if self.dropout and not data.index.has_days:
            raise DataError("Nobody can drop out of one occasion. Use compliance or absent.")
        # query() keeps the calendar where a couple's first day or a prompt is lost.
        mark = "answered"
        while mark in data.frame.columns:
            mark += "_"
        kept = data.assign(**{mark: self._answers(data.index, rng)}).query(mark)
        return kept._with_values(kept.frame.drop(columns=mark))

    def _answers(self, index: Index, rng: np.random.Generator) -> Mask:
        couples = len(index.dyads)
        answers = rng.random(len(index)) < self.compliance
        away = np.where(rng.random(couples) < self.absent, rng.integers(2, size=couples), -1)
        answers &= index.member != away[index.dyad]
        if self.dropout:
            first, last = pd.Series(index.day).groupby(index.dyad).agg(["min", "max"]).to_numpy().T
            stop = rng.integers(first + 1, np.maximum(last, first + 1), endpoint=True)
            answers &= (rng.random(couples) >= self.dropout)[index.dyad] | (
                index.day < stop[index.dyad]
            )
        return answers


@dataclass(frozen=True, eq=False)
class DataSimulator:
    """A model that can be simulated from."""

    spec: Specification
    design: Design
    feeds: list[Feed]

    @classmethod
    def of(cls, spec: Specification, design: Design) -> "DataSimulator":
        if design.conditional:
            raise FormulaError(
                "A conditional model is no joint distribution of the couple, so nothing can be "
                f"simulated from it. Replace partner({spec.formula.outcome}) with rho."
            )
        for outcome in (x for each in spec.formula.each for x in each.items or [each.outcome]):
            if not (outcome.is_name or (outcome.is_call("C") and outcome_column(outcome))):
                raise FormulaError(
                    f'"{outcome}" is computed, and simulated answers need a column to go into. Make '
                    "it one with assign(), and model that."
                )
        feeds, held = own_feeds(spec, design)
        if held:
            raise FormulaError(
                f'"{held[0]}" cannot follow simulated answers. Use lags that are linear in one '
                "earlier answer, outside tau, of an outcome that is coded in numbers (0 and 1 if "
                "binary)."
            )
        return cls(spec, design, feeds)

    def draw(self, values: Floats, rng: np.random.Generator) -> DyadData | pd.DataFrame:
        design = self.design
        with np.errstate(over="ignore", invalid="ignore"):
            draws = PooledDraws.of_new_persons(design, values[None], rng)
            answers = [own[0] for own in draws.new_answers(design, self.feeds, rng)]
        columns = [
            (str(outcome_column(node)), own, y, ~np.isnan(real))
            for each, own, drawn in zip(
                self.spec.formula.each, equations(design), answers, strict=True
            )
            for node, y, (_, real) in zip(
                each.items or [each.outcome],
                np.atleast_2d(drawn.T),
                own.outcome.as_answered,
                strict=True,
            )
        ]
        if not all(np.isfinite(y[seen]).all() for _, _, y, seen in columns):
            raise DataError(
                "The simulated answers overflow. Choose smaller lags and scale effects."
            )
        data = self.spec.data
        frame = data.frame if isinstance(data, DyadData) else data
        for name, own, drawn, _ in columns:
            frame = frame.assign(**{name: self._column(own, frame[name], drawn)})
        return data._with_values(frame) if isinstance(data, DyadData) else frame

    def _column(self, design: Design, real: pd.Series, answers: Floats) -> Any:
        """Rows outside the model are blank, unless lags need them to start from."""
        family = design.family
        if family.labels:
            examples = design.rows[np.unique(design.outcome.values, return_index=True)[1]]
            rows = np.arange(len(real)) if self.feeds else np.full(len(real), -1)
            rows[design.rows] = examples[np.searchsorted(family.codes, answers)]
            return real.array.take(rows, allow_fill=bool((rows < 0).any()))
        column = np.full(len(real), np.nan)
        if self.feeds:
            column[:] = real.to_numpy(float, na_value=np.nan)
        column[design.rows] = answers
        return column


def simulate(
    model: ResolvedModel, parameters: Parameters, attendance: Attendance, seed: Seed
) -> tuple[DyadData | pd.DataFrame, pd.Series]:
    """The data, and the values of the free parameters that they were drawn from."""
    design, rng = model.design, np.random.default_rng(seed)
    simulator = DataSimulator.of(model.spec, design)
    values = _values(model, parameters, rng)
    data = attendance.thinned(simulator.draw(values, rng), rng)
    names = pd.Index(design.names, name="name")
    return data, pd.Series(values, names, name="value").iloc[: design.n_free]


def prior_draw(model: ResolvedModel, rng: np.random.Generator) -> Floats:
    return draw_parameters(model.design, model.priors, _PRIOR_GRID, rng)[0]


def _values(model: ResolvedModel, parameters: Parameters, rng: np.random.Generator) -> Floats:
    design = model.design
    if isinstance(parameters, str) and parameters == "prior":
        return prior_draw(model, rng)
    if isinstance(parameters, Results):
        check_same_interval(design, parameters.design)
        parameters = parameters.values_to_simulate(rng)
        if lacking := [name for name in design.names[: design.n_free] if name not in parameters]:
            raise FormulaError(
                f'That fit has no "{lacking[0]}". Pass a fit of this model, or a dict.'
            )
    if not isinstance(parameters, Mapping | pd.Series):
        raise ValueError(
            'parameters is a dict of names and values, a fit, or "prior", not '
            f"{type(parameters).__name__}."
        )
    return whole_values(design, named_values(design, dict(parameters)))
