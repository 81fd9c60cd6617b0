"""Intervals and tests that do not rest on a standard error: profiles and the parametric bootstrap."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm._util.replicates import run_replicates
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.summary import in_reading_order
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.bootstrap import Simulator, replicate_values
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.generalised import independent_deviance
from dyadmelsm.engines.likelihood.integrated import Integrated
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.nesting import Nesting
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.engines.likelihood.profile import profile_intervals
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import uses


def profile_table(
    marginal: Objective, estimate: Estimate, names: str | Iterable[str] | None, prob: float
) -> pd.DataFrame:
    check_probability(prob)
    design = marginal.design
    table = in_reading_order(design.table().assign(estimate=estimate.values))
    known = list(table.index[(table["kind"] != "coef") | (table["part"] != "mu")])
    wanted = known if names is None else [names] if isinstance(names, str) else list(names)
    if wrong := [name for name in wanted if name not in known]:
        name = wrong[0]
        raise ValueError(
            f'"{name}" is not a parameter of the covariance; the mean\'s coefficients have their '
            f"intervals in summary(). {suggestion(name, known)}"
        )
    places = [design.names.index(name) for name in wanted]
    lower, upper = profile_intervals(marginal, estimate.values, places, prob).reshape(-1, 2).T
    return table.loc[wanted].assign(lower=lower, upper=upper)


def check_simulable(formula: Formula) -> None:
    """The bootstrap holds the predictors fixed, which is wrong for those made of the outcome."""
    for factor in (factor for side in formula.parts.values() for factor in side.factors):
        if list(uses(factor, formula.outcome)):
            raise FormulaError(
                f'"{factor}" is computed from the outcome, so it would change with each simulated '
                "data set. To bootstrap, write ar(1) for carry-over and rho for the partner's outcome."
            )


def bootstrap_values(
    marginal: Marginal, estimate: Estimate, count: int, seed: Seed, cores: int | None, bar: bool
) -> Floats:
    task = partial(replicate_values, Simulator.of(marginal, estimate.values))
    return np.array(run_replicates(task, count, seed, cores, bar, "Bootstrap"))


def bootstrap_table(
    design: Design, estimate: Estimate, values: Floats, prob: float
) -> pd.DataFrame:
    """`replicates` leaves out failed fits and, for a correlation, those where an SD is zero."""
    draws = pd.DataFrame(values, columns=design.names)
    table = design.table().assign(
        estimate=estimate.values,
        std_error=draws.std(),
        lower=draws.quantile((1 - prob) / 2),
        upper=draws.quantile((1 + prob) / 2),
        bias=draws.mean() - estimate.values,
        replicates=draws.count(),
    )
    return in_reading_order(table)


def variance_table(model: Objective, estimate: Estimate, prob: float) -> pd.DataFrame:
    """An SD is given as its variance, as NLMIXED prints it."""
    if not isinstance(model, Integrated) or model.n_dependence != 1:
        raise ValueError(
            "variance_test() is for a binary or count model with one variance, or one rho. Here "
            "use fit.profile() for intervals, and dm.compare with a smaller model for tests."
        )
    design = model.design
    row = profile_table(model, estimate, None, prob).iloc[0]
    place, name = design.names.index(row.name), str(row.name)
    interval = row[["estimate", "lower", "upper"]].astype(float)
    error = np.sqrt(estimate.covariance[place, place])
    if model.randoms:
        name, error, interval = (
            f"var{name.removeprefix('sd')}",
            2 * interval.iloc[0] * error,
            interval**2,
        )
    null, statistic = (
        Nesting(1, len(model.randoms)),
        independent_deviance(design) - estimate.deviance,
    )
    columns = {
        "estimate": interval["estimate"],
        "std_error": error,
        "lower": interval["lower"],
        "upper": interval["upper"],
        "statistic": max(statistic, 0.0),
        "p_value": null.p_value(statistic),
        "distribution": null.distribution,
    }
    return pd.DataFrame(columns, pd.Index([name], name="name"))
