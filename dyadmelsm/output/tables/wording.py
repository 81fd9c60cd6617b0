"""The scales on which a table can give the models of spread, and its words for each row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.errors import listing, suggestion
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.formula import MAX_OUTCOMES
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.output.plots.wording import Words
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.phrases import Phrases
from dyadmelsm.probability.parameters import Parameter

LOG_SD, SD_RATIO, LOG_VARIANCE = SCALES = ("log-sd", "sd-ratio", "log-variance")

_LINK_UNITS = {"logit": "log odds", "probit": "probit", "log": "log mean"}
_SPREAD_UNITS = {LOG_SD: "log SD", SD_RATIO: "SD and SD ratios", LOG_VARIANCE: "log variance"}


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
    is_sd = kind_of(parameter.part) in ("sigma", "error")
    of_spread = parameter.kind == "coef" and (is_sd or parameter.part.startswith("tau_"))
    if scale == SD_RATIO and of_spread:
        return _EXP
    if scale != LOG_VARIANCE:
        return None
    if of_spread:
        level = parameter.part == "tau_sigma" and parameter.term == "Intercept"
        return _DOUBLE_OF_DOUBLED if level else _DOUBLE
    if parameter.kind == "sd" and is_sd:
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
                changed = _by_delta_method(table.loc[[name]], change)
            else:
                # The mean of a function is not the function of the mean.
                draws = fitted.results.draws.values[:, [place]]
                changed = describe_draws(change.value(draws), fitted.prob)
        for column, values in changed.items():
            table.loc[name, column] = values[0]
        table.loc[name, "null"] = float(change is _EXP and parameter.term != "Intercept")
    return table


def _by_delta_method(row: pd.DataFrame, change: _Change) -> dict[str, Floats]:
    changed = {name: change.value(row[name].to_numpy()) for name in ("estimate", "lower", "upper")}
    slope = change.slope(row["estimate"].to_numpy())
    return changed | {"std_error": row["std_error"].to_numpy() * slope}


@dataclass(frozen=True, eq=False)
class TableWords:
    """The figures' words, and the units of the table's `scale`."""

    fitted: Reported
    scale: str = LOG_SD
    labels: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def words(self) -> Words:
        results = self.fitted.results
        return Words(results.spec, results.design, self.labels, results.added_names)

    @cached_property
    def _terms(self) -> dict[str, str]:
        return {**self.labels, **self.words.terms}

    @property
    def outcome(self) -> str:
        """Or all of several."""
        return listing(map(self.named, self.words.outcome_names), MAX_OUTCOMES)

    def named(self, outcome: str) -> str:
        return self.words.named(outcome)

    @cached_property
    def each(self) -> list["TableWords"]:
        return [
            self if own is self.fitted else replace(self, fitted=own) for own in self.fitted.each
        ]

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.words, self.labels)

    def term(self, label: str) -> str:
        return self._terms.get(label, label)

    def role(self, role: str) -> str:
        return self.words.role(role)

    def group(self, name: str | None) -> str:
        return self.words.level(name)

    def part(self, part: str, random: bool = False) -> str:
        """With its unit. Random effects add to the log SD, also where coefficients are ratios."""
        spread = _SPREAD_UNITS[LOG_SD if random and self.scale == SD_RATIO else self.scale]
        link = _LINK_UNITS.get(self.fitted.design.family.link)
        unit = {"mu": link, "sigma": spread, "error": spread}.get(
            kind := kind_of(part), PARTS[kind].scale
        )
        return f"{self.words.part(part)} ({unit})" if unit else self.words.part(part)

    def whose(self, effect: Effect) -> str:
        if effect.member is None or not self.fitted.design.dyadic:
            return f"by {self.group(effect.group)}"
        return self.words.member(effect.member)

    def effect(self, part: str, term: str, whose: str = "") -> str:
        return f"{self.words.part(part)}: {self.term(term)}" + (f" ({whose})" if whose else "")
