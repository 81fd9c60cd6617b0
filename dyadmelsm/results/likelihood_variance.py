"""The test of a binary or count model's one parameter of dependence."""

import numpy as np
import pandas as pd

from dyadmelsm.likelihood.estimate import Estimate
from dyadmelsm.likelihood.generalised import independent_deviance
from dyadmelsm.likelihood.integrated import Integrated
from dyadmelsm.likelihood.nesting import Nesting
from dyadmelsm.likelihood.optimum import Objective
from dyadmelsm.results.likelihood_intervals import profile_table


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
    found = row[["estimate", "lower", "upper"]].astype(float)
    error = np.sqrt(estimate.covariance[place, place])
    if model.randoms:
        name, error, found = f"var{name.removeprefix('sd')}", 2 * found.iloc[0] * error, found**2
    null, statistic = (
        Nesting(1, len(model.randoms)),
        independent_deviance(design) - estimate.deviance,
    )
    columns = {
        "estimate": found["estimate"],
        "std_error": error,
        "lower": found["lower"],
        "upper": found["upper"],
        "statistic": max(statistic, 0.0),
        "p_value": null.p_value(statistic),
        "distribution": null.distribution,
    }
    return pd.DataFrame(columns, pd.Index([name], name="name"))
