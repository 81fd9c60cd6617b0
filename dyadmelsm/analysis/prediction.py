"""Means, SDs and new answers, for the fitted rows or others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.threads import on_all_cores, one_thread
from dyadmelsm.analysis.chunks import best_cells, feeds_within
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.new_data import NewRows, following_days, new_rows
from dyadmelsm.design.other_rows import Part, in_chunks
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, counted, suggestion
from dyadmelsm.io.readers import Source

KINDS = ("mean", "sd", "response", "latent")


@dataclass(frozen=True, eq=False)
class Prediction:
    """The rows to predict. `labels` has one for each, in the order asked."""

    rows: NewRows
    outcomes: tuple[int, ...] = (0,)  # those asked for; several stand one below the other
    is_named: bool = False  # whether the user named the outcome
    kind: str = "mean"

    @classmethod
    def of(
        cls,
        spec: Specification,
        design: Design,
        data: Source | DyadData | None,
        days: int | None = None,
    ) -> "Prediction":
        if days is not None:
            if data is not None:
                raise ValueError("Pass data= or days=, not both.")
            data = following_days(spec.data, design, days)
        rows = _fitted_rows(spec, design) if data is None else new_rows(spec, design, data)
        if not (rows.asked >= 0).any():
            raise DataError(
                "No row can be predicted: each lacks a predictor. Pass data= with the values of "
                "those that change from day to day."
            )
        return cls(rows, tuple(range(len(design.outcomes))))

    def of_kind(self, kind: str, outcome: str | None = None) -> "Prediction":
        """For this outcome, or for all that have such a prediction."""
        if kind not in KINDS:
            raise ValueError(f"kind cannot be {kind!r}. {suggestion(kind, KINDS)}")
        every = self.rows.part.design.outcomes
        names = [every[k].name for k in self.outcomes]
        if outcome is not None and outcome not in names:
            raise ValueError(f'There is no outcome "{outcome}". {suggestion(outcome, names)}')
        asked = [k for k in self.outcomes if outcome in (None, every[k].name)]
        if not (kept := tuple(k for k in asked if kind != "sd" or every[k].family.has_scale)):
            raise ValueError(
                f'A {every[asked[0]].family.name} model has no SD of its own. Use kind="response".'
            )
        return replace(self, outcomes=kept, is_named=outcome is not None, kind=kind)

    @cached_property
    def labels(self) -> pd.DataFrame:
        every, keys = self.rows.part.design.outcomes, self.rows.labels
        if self.is_named or len(every) == 1:
            return keys
        stacked = pd.concat([keys] * len(self.outcomes))
        stacked.insert(0, "outcome", np.repeat([every[k].name for k in self.outcomes], len(keys)))
        return stacked

    @property
    def notes(self) -> list[str]:
        left = len(self.rows.labels) - int((self.rows.asked >= 0).sum())
        notes = []
        if left:
            notes.append(
                f"{counted(left, 'row')} without a predictor's value could not be predicted."
            )
        for own in (x for k in self.outcomes if (x := self.rows.part.design.outcomes[k]).items):
            notes.append(
                f"A response is a new answer to {own.items[0].name}, with its measurement error."
                if self.kind == "response"
                else f"These are of the true state of {own.name}, without measurement error."
            )
        return notes

    def in_chunks(
        self,
        kind: str,
        draws: PooledDraws,
        rng: np.random.Generator | None,
        take: Callable[[Integers, Floats], None],
    ) -> None:
        """Hands to `take`, in threads, positions in `labels` and (draws, positions) predictions.

        With `rng`, a new level's effects are drawn from the population; without, they are 0.
        """
        whole, new = self.rows.part, self.rows
        values, draws, every = draws.values, draws.on(whole, rng), whole.design.outcomes
        # Only a linear model's later means follow from the earlier means alone.
        linear = kind in ("mean", "latent") and all(x.family.is_continuous for x in every)

        def predict(part: Part, rng: np.random.Generator | None) -> None:
            feeds = feeds_within(new.feeds, whole.design, part)
            with_noise = kind == "response" or (not linear and bool(feeds or part.design.joint))
            answered, asked = new.answered[part.rows], new.asked[part.rows]
            series = draws.on(part).simulated(
                part.design, feeds, rng, answered, kind == "mean", with_noise
            )
            for turn, k in enumerate(self.outcomes):
                predicted = getattr(series[k], "scale" if kind == "sd" else kind)
                if kind == "sd" and every[k].family.is_numeric:
                    predicted = predicted * every[k].family.residual_sd(values)
                take(turn * len(new.labels) + asked[asked >= 0], predicted[:, asked >= 0])

        parts = list(in_chunks(whole.design, len(values), best_cells(whole.design) // len(every)))
        rngs = [rng, *rng.spawn(len(parts) - 1)] if rng else [None] * len(parts)
        with one_thread():
            on_all_cores(predict, parts, rngs)

    def draws(self, kind: str, draws: PooledDraws, rng: np.random.Generator | None) -> Floats:
        """(draws, rows asked), with NaN for a row that lacks a predictor."""
        by_row = np.full((len(draws), len(self.labels)), np.nan)

        def keep(positions: Integers, predicted: Floats) -> None:
            by_row[:, positions] = predicted

        self.in_chunks(kind, draws, rng, keep)
        return by_row


def _fitted_rows(spec: Specification, design: Design) -> NewRows:
    data, n = spec.data, design.n_rows
    if isinstance(data, DyadData):
        labels = data.frame[list(dict.fromkeys(data.keys.declared.values()))]
    else:
        names = [factor.value for g in design.groupings if g.term for factor in g.term.factors]
        labels = data[list(dict.fromkeys(names))]
    levels = tuple(np.arange(len(grouping.levels)) for grouping in design.groupings)
    order = np.argsort(design.rows)
    part = Part(design, np.arange(n), levels)
    return NewRows(part, np.argsort(order), np.ones(n, bool), [], labels.iloc[design.rows[order]])
