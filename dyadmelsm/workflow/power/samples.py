"""The couples of a planned study: their keys and predictors, drawn anew or from a pilot's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import Index
from dyadmelsm.design.rows import used_columns
from dyadmelsm.errors import ArgumentError, DataError, FormulaError, counted, listing, suggestion
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import outcome_column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.workflow.power.schedule import Schedule, prompts_a_day

_HOURS = "<hours>"
_LEVELS = ("occasion", "day", "person", "dyad")
_NO_COLUMNS = ("dyad", "partner", "person", "day", "beep", "composition", "Sum", "Treatment")


@dataclass(frozen=True)
class PlannedPredictor:
    """A normal predictor; with `share`, one that is 1 for the highest such share and else 0."""

    level: str = "occasion"
    icc: float = 0.5
    partner_cor: float = 0.3
    mean: float = 0.0
    sd: float = 1.0
    share: float | None = None

    @classmethod
    def checked(cls, name: str, given: Any, level: str) -> "PlannedPredictor":
        known = [field.name for field in fields(cls)]
        if not isinstance(given, Mapping):
            raise ValueError(f'Describe "{name}" with a dict, such as {{"level": "person"}}.')
        if wrong := sorted(set(given) - set(known)):
            key = wrong[0]
            raise ValueError(f'The predictor "{name}" has no "{key}". {suggestion(key, known)}')
        for key, value in given.items():
            if key != "level" and not isinstance(value, Real | None):
                raise ArgumentError(f'The {key} of "{name}" must be a number, not {value!r}.')
        variable = cls(**{"level": level, **given})
        rules = {
            f"level is one of {listing(_LEVELS)}": variable.level in _LEVELS,
            "icc lies from 0 to 1": 0 <= variable.icc <= 1,
            "partner_cor lies from -1 to 1": abs(variable.partner_cor) <= 1,
            "sd is positive": variable.sd > 0,
            "share lies between 0 and 1": variable.share is None or 0 < variable.share < 1,
            "share takes no mean or sd": variable.share is None or not {"mean", "sd"} & set(given),
            'icc goes with level "occasion" or "day"': variable.varies or "icc" not in given,
            'level "dyad" takes no partner_cor': variable.level != "dyad"
            or "partner_cor" not in given,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(f'Correct the predictor "{name}", {dict(given)}: {broken[0]}.')
        return variable

    @property
    def varies(self) -> bool:
        return self.level in ("occasion", "day")

    def draw(self, dyads: int, days: int, beeps: int, rng: np.random.Generator) -> Floats:
        """(dyads, occasions, members)."""
        repeats = beeps if self.level == "day" else 1
        cor = 1.0 if self.level == "dyad" else self.partner_cor
        stable_share = self.icc if self.varies else 1.0
        z = np.sqrt(stable_share) * rng.standard_normal((dyads, 1, 2))
        z = z + np.sqrt(1 - stable_share) * rng.standard_normal((dyads, days * beeps // repeats, 2))
        z[..., 1] = cor * z[..., 0] + np.sqrt(1 - cor**2) * z[..., 1]
        values = self.mean + self.sd * z if self.share is None else 1.0 * (z > -ndtri(self.share))
        return np.repeat(values, repeats, axis=1)

    def describe(self, diary: bool, has_beeps: bool) -> str:
        shape = f"normal with mean {self.mean:g} and SD {self.sd:g}"
        if self.share is not None:
            shape = f"1 for the top {100 * self.share:g}% of a normal variable, else 0"
        if self.level == "dyad":
            return f"{shape}; one value for each couple"
        unit = "prompt" if has_beeps and self.level == "occasion" else "day"
        varies = f"varies by {unit}, with ICC {self.icc:g}"
        level = varies if diary and self.varies else "one value for each person"
        return f"{shape}; {level}; partners correlate {self.partner_cor:g}"


@dataclass(frozen=True, eq=False)
class Pilot:
    """The occasions on which both members have every predictor, couple by couple."""

    frame: pd.DataFrame
    pairs: Integers  # (occasions, members) rows of the frame
    counts: Integers  # of each couple's days
    prompts: Integers  # of each day's occasions

    @classmethod
    def of(cls, data: DyadData, columns: list[str]) -> "Pilot":
        frame, index = data.frame[columns].reset_index(drop=True), data.index
        whole = frame.notna().all(axis=1).to_numpy()
        other = index.partner_row if index.together else _in_the_same_turn(index, whole)
        paired = (index.member == 0) & (other >= 0) & whole[other]
        first = np.flatnonzero(whole & (paired | index.individuals))
        if not len(first):
            whose = "" if index.individuals else " of both partners"
            raise DataError(
                f"The pilot has no occasion with all predictors{whose}. Pass its formula and "
                "effects= in place of the fit."
            )
        rows = [first] if index.individuals else [first, other[first]]
        day = index.day if index.has_beeps else index.clock
        days, prompts = np.unique([index.dyad[first], day[first]], axis=1, return_counts=True)
        return cls(frame, np.column_stack(rows), np.unique(days[0], return_counts=True)[1], prompts)

    def draw(self, dyads: int, days: int, beeps: int, rng: np.random.Generator) -> pd.DataFrame:
        chosen = rng.integers(len(self.counts), size=(dyads, 1))
        for counts, wanted in ((self.counts, days), (self.prompts, beeps)):
            chosen = chosen.reshape(-1, 1)
            chosen = (np.cumsum(counts) - counts)[chosen] + np.arange(wanted) % counts[chosen]
        return self.frame.iloc[self.pairs[chosen].ravel()].reset_index(drop=True)


def _in_the_same_turn(index: Index, among: Mask) -> Integers:
    """For partners who answer apart: the other's row that is as far into their own day, or -1."""
    rows = np.flatnonzero(among)
    person, day = index.person[rows], index.day[rows]
    turn = pd.Series(rows).groupby([person, day]).cumcount()
    own, sought = (pd.MultiIndex.from_arrays([x, day, turn]) for x in (person, person ^ 1))
    other = np.full(len(index), -1)
    other[rows] = np.append(rows, -1)[own.get_indexer(sought)]
    return other


@dataclass(frozen=True, eq=False)
class Sampling:
    """`keys` are the arguments of DyadData."""

    keys: Mapping[str, str]
    roles: tuple[str, ...]
    variables: Mapping[str, PlannedPredictor]
    pilot: Pilot | None = None
    first_day: int = 0
    beeps: int = 1
    first_beep: int = 1
    schedule: Schedule | None = None

    @classmethod
    def planned(
        cls, formula: Formula, roles: Sequence[str] | None, given: Mapping[str, Any], beeps: int
    ) -> "Sampling":
        if roles is not None and (isinstance(roles, str) or not len(roles) == len(set(roles)) == 2):
            raise ValueError(f'roles is two names, such as ("woman", "man"), not {roles!r}.')
        names = [n for n in _names(formula.factors) if n not in (*_NO_COLUMNS, *_outcomes(formula))]
        keys = {word: word for word in ("dyad", "partner" if roles else "person", "day")}
        variables = _variables(formula, names, {name: {} for name in names} | dict(given))
        keys |= {"beep": "beep"} if beeps > 1 else {}
        return cls(keys, tuple(roles or ()), variables, beeps=beeps)

    @classmethod
    def from_pilot(
        cls,
        formula: Formula,
        data: Any,
        given: Mapping[str, Any],
        beeps: int | None,
        in_real_time: bool,
    ) -> "Sampling":
        if not isinstance(data, DyadData):
            raise DataError(
                "Power starts from a fit to DyadData. Otherwise pass the formula and effects=."
            )
        index = data.index
        if not index.has_beeps and (beeps or 1) > 1:
            raise DataError(
                "The pilot has one answer a day, so it says nothing of prompts. Remove beeps=, or "
                "pass the formula and effects=."
            )
        keys = {"day": "day", **({"beep": "beep"} if index.has_beeps else {}), **data.keys.declared}
        names = [n for n in used_columns(formula, data) if n not in keys.values()]
        keys.pop("time", None)
        names = [name for name in names if name not in _outcomes(formula)]
        variables = _variables(formula, names, given)
        taken = [name for name in names if name not in variables]
        taken += [keys["partner"]] if "partner" in keys else []
        first_day = int(index.day.min()) if index.has_days else 0
        first = {"day": first_day, "beep": int(index.beep.min())}
        # Beside time=, a formula reads the table's own column of such a name.
        for word in (
            first.keys() & set(data.frame.select_dtypes("number")) if data.keys.time else ()
        ):
            first[word] = int(data.frame[word].min())
        schedule = Schedule.of(index) if in_real_time or not index.together else None
        pilot, beeps = Pilot.of(data, taken), beeps or prompts_a_day(index)
        return cls(keys, (), variables, pilot, first["day"], beeps, first["beep"], schedule)

    def draw(self, dyads: int, days: int, rng: np.random.Generator) -> pd.DataFrame:
        members = self.pilot.pairs.shape[1] if self.pilot else 2
        dyad, day, beep, member = np.indices((dyads, days, self.beeps, members)).reshape(4, -1)
        frame = self.pilot.draw(dyads, days, self.beeps, rng) if self.pilot else pd.DataFrame()
        keys, person = self.keys, member if members == 2 else dyad
        numbered = {
            "dyad": dyad + 1,
            "day": day + self.first_day,
            "person": person + 1,
            "beep": beep + self.first_beep,
        }
        times = {}
        if self.schedule:
            times[_HOURS] = self.schedule.draw(dyads, days, self.beeps, rng)[..., :members].ravel()
            # Partners who answer apart have their answers numbered in one order.
            rank = pd.Series(times[_HOURS]).groupby([dyad, day]).rank("dense").to_numpy(int)
            numbered["beep"] = rank - 1 + self.first_beep
        columns = {keys[word]: x for word, x in numbered.items() if word in keys} | times
        if self.roles:
            columns["partner"] = pd.Categorical.from_codes(member, list(self.roles))
        drawn = {
            name: each.draw(dyads, days, self.beeps, rng)[..., :members].ravel()
            for name, each in self.variables.items()
        }
        return frame.assign(**columns, **drawn)

    def data(self, frame: pd.DataFrame, days: int) -> DyadData:
        """From a frame that was drawn."""
        is_diary = days > 1 or "beep" in self.keys
        keys: dict[str, Any] = {w: name for w, name in self.keys.items() if w != "day" or is_diary}
        data = DyadData(frame, **keys)
        return self.schedule.timed(data, data.frame[_HOURS].to_numpy()) if self.schedule else data

    def describe(self, diary: bool) -> list[str]:
        lines = [
            f"{name}: {each.describe(diary, self.beeps > 1)}."
            for name, each in self.variables.items()
        ]
        if len(self.variables) > 1:
            lines.append("These predictors are independent of each other.")
        if self.schedule:
            lines.append(self.schedule.describe(self.beeps))
        elif self.beeps > 1:
            lines.append(f"There are {self.beeps} prompts a day, at equal intervals.")
        if self.pilot:
            unit = "couple" if self.pilot.pairs.shape[1] == 2 else "person"
            lines.append(
                f"Other predictors: those of the pilot's {counted(len(self.pilot.counts), unit)} "
                "with complete occasions, drawn with replacement; their days repeat as needed."
            )
        return lines + ([f"Days count from {self.first_day}."] if diary else [])


def _outcomes(formula: Formula) -> list[str]:
    """With their items."""
    nodes = [node for each in formula.each for node in (each.outcome, *each.items)]
    for outcome in (node for node in nodes if outcome_column(node) is None):
        raise FormulaError(f'The outcome "{outcome}" is computed. Give it a plain name.')
    return [str(outcome_column(node)) for node in nodes]


def _names(factors: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(piece.value for f in factors for piece in f.walk() if piece.is_name))


def _variables(
    formula: Formula, names: list[str], given: Mapping[str, Any]
) -> dict[str, PlannedPredictor]:
    if wrong := sorted(set(given) - set(names)):
        name = wrong[0]
        raise FormulaError(f'The formula has no predictor "{name}". {suggestion(name, names)}')
    of_couples = _names(
        [
            factor
            for part, side in formula.parts.items()
            for factor in side.factors
            if kind_of(part) not in ("mu", "sigma", "zero", "error")
            and not any(p.is_call("dyad_mean") for p in factor.walk())
        ]
    )
    return {
        name: PlannedPredictor.checked(name, each, "dyad" if name in of_couples else "occasion")
        for name, each in given.items()
    }
