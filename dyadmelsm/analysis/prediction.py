"""Means, SDs and new answers, for the fitted rows or others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import Feed
from dyadmelsm.design.new_data import NewRows, following_days, new_rows
from dyadmelsm.design.other_rows import Part, in_chunks
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, counted, suggestion
from dyadmelsm.io.readers import Source

KINDS = ("mean", "sd", "response", "latent")
_CELLS = 3_000_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """The rows to predict. `labels` has one for each, in the order asked."""

    rows: NewRows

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
        return cls(rows)

    @property
    def labels(self) -> pd.DataFrame:
        return self.rows.labels

    @property
    def notes(self) -> list[str]:
        left = len(self.labels) - int((self.rows.asked >= 0).sum())
        return (
            ([f"{counted(left, 'row')} without a predictor's value could not be predicted."])
            if left
            else []
        )

    def chunks(
        self, kind: str, draws: PooledDraws, rng: np.random.Generator | None
    ) -> Iterator[tuple[Integers, Floats]]:
        """Positions in `labels`, and (draws, positions) predictions.

        With `rng`, a new level's effects are drawn from the population; without, they are 0.
        """
        if kind not in KINDS:
            raise ValueError(f"kind cannot be {kind!r}. {suggestion(kind, KINDS)}")
        whole, new = self.rows.part, self.rows
        if kind == "sd" and not whole.design.family.has_scale:
            raise ValueError(
                f'A {whole.design.family.name} model has no SD of its own. Use kind="response".'
            )
        values, draws = draws.values, draws.on(whole, rng)
        for part in in_chunks(whole.design, len(values), _CELLS):
            feeds = [_within(feed, whole.design, part) for feed in new.feeds]
            # Only a linear model's later means follow from the earlier means alone.
            linear = kind in ("mean", "latent") and whole.design.family.is_continuous
            with_noise = kind == "response" or (not linear and bool(feeds or part.design.joint))
            answered = new.answered[part.rows]
            series = draws.on(part).simulated(
                part.design, feeds, rng, answered, kind == "mean", with_noise
            )
            predicted = getattr(series, "scale" if kind == "sd" else kind)
            if kind == "sd" and whole.design.family.is_numeric:
                predicted = predicted * whole.design.family.residual_sd(values)
            asked = new.asked[part.rows]
            yield asked[asked >= 0], predicted[:, asked >= 0]

    def draws(self, kind: str, draws: PooledDraws, rng: np.random.Generator | None) -> Floats:
        """(draws, rows asked), with NaN for a row that lacks a predictor."""
        by_row = np.full((len(draws), len(self.labels)), np.nan)
        for positions, predicted in self.chunks(kind, draws, rng):
            by_row[:, positions] = predicted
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


def _within(feed: Feed, whole: Design, part: Part) -> Feed:
    source = feed.source[part.rows]
    columns = zip(whole.columns(feed.part), part.design.columns(feed.part), strict=True)
    slopes = {
        own: feed.slopes[column][part.rows] for column, own in columns if column in feed.slopes
    }
    return replace(feed, source=np.where(source < 0, -1, source - part.rows[0]), slopes=slopes)
