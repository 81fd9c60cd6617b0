"""Contrasts and predictions, summarised over the draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws, p_direction
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.prediction import Prediction


def named_draws_table(draws: pd.DataFrame, prob: float) -> pd.DataFrame:
    return pd.DataFrame(describe_draws(draws.to_numpy(), prob), draws.columns.rename("name"))


def contrast_table(
    contrasts: list[Contrast], values: Floats, prob: float, rope: float | tuple[float, float] | None
) -> pd.DataFrame:
    draws = np.column_stack([contrast.function(values) for contrast in contrasts])
    table = named_draws_table(pd.DataFrame(draws, columns=[c.name for c in contrasts]), prob)
    table["p_direction"] = p_direction(draws)
    signs = np.array([{">": 1, "<": -1}.get(contrast.relation, 0) for contrast in contrasts])
    if signs.any():
        table["probability"] = np.where(signs != 0, (draws * signs > 0).mean(axis=0), np.nan)
    if rope is not None:
        low, high = (-rope, rope) if isinstance(rope, int | float) else rope
        if not low < high:
            raise ValueError(f"rope is a half-width above 0, or (lower, upper), not {rope!r}.")
        table["p_rope"] = ((low <= draws) & (draws <= high)).mean(axis=0)
    return table


def prediction_table(
    prediction: Prediction,
    kind: str,
    values: Floats,
    effects: Sequence[Floats],
    rng: np.random.Generator,
    prob: float,
) -> pd.DataFrame:
    columns: dict[str, Floats] = {}
    for positions, draws in prediction.chunks(kind, values, effects, rng):
        for name, summary in describe_draws(draws, prob).items():
            columns.setdefault(name, np.full(len(prediction.labels), np.nan))[positions] = summary
    return prediction.labels.assign(**columns)
