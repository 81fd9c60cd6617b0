"""The same-day partner slope that a residual correlation implies."""

import numpy as np
import pandas as pd

from dyadmelsm.data.columns import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.design.parameters import with_partner
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.terms.links import link


def implied_slopes(design: Design, values: Floats) -> pd.DataFrame:
    """Draws of rho × own SD / partner's SD, for a couple at the average of every predictor."""
    if "rho" not in design.predictors:
        raise ValueError("The model has no rho, so it implies no partner slope.")
    rho = np.tanh(_typical(design, "rho", None, values))
    if design.ar:
        first, second = values[:, design.ar].T
        rho = rho * np.sqrt((1 - first**2) * (1 - second**2)) / (1 - first * second)
    name = f"partner({design.outcome})"
    if not design.roles:
        return pd.DataFrame({name: rho})
    log_ratio = _typical(design, "sigma", 0, values) - _typical(design, "sigma", 1, values)
    ratios = zip(design.roles, np.exp([log_ratio, -log_ratio]), strict=True)
    return pd.DataFrame({with_partner(name, role): rho * ratio for role, ratio in ratios})


def _typical(design: Design, part: str, member: int | None, values: Floats) -> Floats:
    predictor = design.predictors[part]
    rows = predictor.used & design.rows_of(member)
    total = np.zeros(len(values))
    for column, coef in zip(predictor.columns, predictor.coef[:, member or 0], strict=True):
        if RUN_START not in column.term.factors:
            linked = link(design.parameters[coef].link, values[:, coef], np)
            total += linked * column.observed[rows].mean()
    return total
