"""The models of spread as log SDs, as SDs and their ratios, or as log variances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws
from dyadmelsm.errors import suggestion
from dyadmelsm.output.reported import Reported
from dyadmelsm.probability.parameters import Parameter

LOG_SD, SD_RATIO, LOG_VARIANCE = SCALES = ("log-sd", "sd-ratio", "log-variance")


@dataclass(frozen=True)
class _Change:
    """An increasing function, so that the ends of an interval stay its ends."""

    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats | float]


_EXP = _Change(np.exp, np.exp)
_DOUBLE = _Change(lambda x: 2 * x, lambda _: 2.0)
_LOG_OF_SQUARE = _Change(lambda x: 2 * np.log(x), lambda x: 2 / x)
# An effect on the log variance is twice that on the log SD, so its variance is four times as large.
_DOUBLE_OF_DOUBLED = _Change(lambda x: 2 * x + np.log(4), lambda _: 2.0)


def check_scale(scale: str) -> None:
    if scale not in SCALES:
        raise ValueError(f'There is no scale "{scale}". {suggestion(scale, SCALES)}')


def _change(parameter: Parameter, scale: str) -> _Change | None:
    of_spread = parameter.kind == "coef" and parameter.part in ("sigma", "tau_mu", "tau_sigma")
    if scale == SD_RATIO and of_spread:
        return _EXP
    if scale != LOG_VARIANCE:
        return None
    if of_spread:
        level = parameter.part == "tau_sigma" and parameter.term == "Intercept"
        return _DOUBLE_OF_DOUBLED if level else _DOUBLE
    if (parameter.kind, parameter.part) == ("sd", "sigma"):
        return _LOG_OF_SQUARE if parameter.group == "residual" else _DOUBLE
    return None


def rescaled(fitted: Reported, scale: str) -> pd.DataFrame:
    """The summary on that scale, with the `null` of each row. Tests stay as they are."""
    table = pd.DataFrame(fitted.summary).assign(null=0.0)
    for place, parameter in enumerate(fitted.design.parameters):
        name, change = parameter.name, _change(parameter, scale)
        if change is None or name not in table.index:
            continue
        with np.errstate(all="ignore"):
            if not fitted.results.is_bayesian:
                found = _by_delta_method(table.loc[[name]], change)
            else:
                # The mean of a function is not the function of the mean.
                draws = fitted.results.draws.values[:, [place]]
                found = describe_draws(change.value(draws), fitted.prob)
        for column, values in found.items():
            table.loc[name, column] = values[0]
        table.loc[name, "null"] = float(change is _EXP and parameter.term != "Intercept")
    return table


def _by_delta_method(row: pd.DataFrame, change: _Change) -> dict[str, Floats]:
    found = {name: change.value(row[name].to_numpy()) for name in ("estimate", "lower", "upper")}
    slope = change.slope(row["estimate"].to_numpy())
    return found | {"std_error": row["std_error"].to_numpy() * slope}
