"""The residual correlation: each couple's, and the same-day partner slope that it implies."""

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import subset
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.probability.links import link
from dyadmelsm.probability.parameters import with_partner
from dyadmelsm.probability.residuals import lasting_share


def implied_slopes(design: Design, values: Floats) -> pd.DataFrame:
    """Draws of rho × own SD / partner's SD, for a couple at the average of every predictor."""
    if "rho" not in design.predictors:
        raise ValueError("The model has no rho, so it implies no partner slope.")
    rho = np.tanh(typical(design, "rho", None, values))
    if design.ar:
        first, second = values[:, design.ar].T
        rho = rho * lasting_share(first, second, design.index, np)
    name = f"partner({design.outcome.name})"
    if not design.roles:
        return pd.DataFrame({name: rho})
    log_ratio = typical(design, "sigma", 0, values) - typical(design, "sigma", 1, values)
    ratios = zip(design.roles, np.exp([log_ratio, -log_ratio]), strict=True)
    return pd.DataFrame({with_partner(name, role): rho * ratio for role, ratio in ratios})


def average_rho(fit: Results, prob: float) -> pd.Series:
    """With its interval, for a couple at the average of every predictor."""

    def fisher_z(values: Floats) -> Floats:
        return typical(fit.design, "rho", None, values)[:, None]

    lower, upper = fit.interval(fisher_z, lambda _, z: np.tanh(z), prob)[:, 0]
    estimate = np.tanh(fisher_z(fit.draws.values)).mean()
    return pd.Series({"estimate": estimate, "lower": lower, "upper": upper})


def typical(design: Design, part: str, member: int | None, values: Floats) -> Floats:
    if part not in design.predictors:  # A binary outcome's latent SD is 1.
        return np.zeros(len(values))
    predictor = design.predictors[part]
    rows = predictor.used & design.rows_of(member)
    total = np.zeros(len(values))
    for column, coef in zip(predictor.columns, predictor.coef[:, member or 0], strict=True):
        if RUN_START not in column.term.factors:
            linked = link(design.parameters[coef].link, values[:, coef], np)
            total += linked * column.observed[rows].mean()
    return total


def rho_by_couple(fit: Results, prob: float) -> pd.DataFrame:
    """Each couple's rho, at the mean Fisher z of the occasions that both answered."""
    design = fit.estimated_design
    if "rho" not in design.predictors:
        raise NotApplicable(
            'The model has no rho. Synchrony needs DyadData and "rho ~ 1 + (1 | dyad)", without '
            "the partner's outcome as a predictor."
        )
    paired = np.flatnonzero(design.predictors["rho"].used)
    couples, first, couple = np.unique(
        design.index.dyad[paired], return_index=True, return_inverse=True
    )
    one_each = subset(design, paired[first], keep_levels=True).design
    means = {
        own: np.bincount(couple, column.observed[paired]) / np.bincount(couple)
        for own, column in zip(one_each.columns("rho"), design.columns("rho"), strict=True)
    }

    def fisher_z(values: Floats) -> Floats:
        effects = [
            np.broadcast_to(each, (len(values), *each.shape[1:])) for each in fit.draws.effects
        ]
        return Coefficients(one_each, values, effects, np).total("rho", means.get, steady_only=True)

    estimate = np.tanh(fisher_z(fit.draws.values)).mean(axis=0)
    if np.ptp(estimate) < 1e-12 or not fit.has_effects:
        raise NotApplicable(
            "All couples have the same rho, which fit.summary() shows. Let it differ with "
            '"rho ~ 1 + (1 | dyad)", or with a predictor.'
        )
    lower, upper = fit.interval(fisher_z, lambda _, z: np.tanh(z), prob)
    ends = {"estimate": estimate, "lower": lower, "upper": upper}
    return pd.DataFrame(ends, design.index.dyads[couples])
