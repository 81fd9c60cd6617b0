"""Any DataFrame as a table, in the order of its rows. One of ours brings its title and notes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, nan
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm.display.about import NO_ROWS, About
from dyadmelsm.output.plots.wording import PART_NAMES, Words
from dyadmelsm.output.tables import notes
from dyadmelsm.output.tables.later_words import LaterWords
from dyadmelsm.output.tables.phrases import Phrases
from dyadmelsm.output.tables.record import (
    MINUS,
    Cell,
    Row,
    Sheet,
    decimals_for,
    df_cell,
    interval_cell,
    number_cell,
    p_cell,
)

_HEADINGS = {
    "name": "Effect",
    "interval": "Interval",
    "replicated": "Expected",
    "partner": "Role",
    "partner2": "Role",
    "variable2": "With",
    "n": "n",
    "sd": "SD",
    "min": "Min.",
    "max": "Max.",
    "icc": "ICC",
    "df": "df",
    "num_df": "Numerator df",
    "p_value": "p",
    "p_bootstrap": "Bootstrap p",
    "p_direction": "P(direction)",
    "p_rope": "P(ROPE)",
    "standardised": "Std.",
    "distribution": "Reference",
    "fmi": "FMI",
    "aic": "AIC",
    "bic": "BIC",
    "elpd": "elpd",
    "elpd_diff": "Δelpd",
    "se": "SE",
    "dse": "SE of Δ",
    "high_k": "High k",
    "r_hat": "R-hat",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "conditional_sd": "Conditional SD",
}
_MEANINGS = {
    "p_direction": "P(direction) is the posterior probability of the more probable sign.",
    "probability": "Probability is the posterior probability that the statement holds.",
    "p_rope": "P(ROPE) is the posterior probability of the region of practical equivalence.",
}
_OF_TERMS = {
    "name",
    "term",
    "term2",
    "outcome",
    "outcome2",
    "mediator",
    "moderator",
    "contrast",
    "statistic",
}
_OF_ROLES = ("partner", "partner2")
_FOR_THE_ANALYST = ("r_hat", "ess_bulk", "ess_tail", "log_likelihood")
_DECIMALS = {"r_hat": 3, "ess_bulk": 0, "ess_tail": 0}
_DECIMALS |= dict.fromkeys(("deviance", "aic", "bic", "elpd", "elpd_diff", "se", "dse"), 1)
_CODED = re.compile(r"^[a-z]+_[a-z_]+$|^dse$|^icc$")
_IN_THE_ESTIMATES_UNIT = ("estimate", "std_error", "lower", "upper")


def words_of(frame: pd.DataFrame, labels: Mapping[str, str]) -> Words | None:
    model = About.of(frame).model
    kind = LaterWords if About.of(frame).get("later") else Words
    return kind(*model, labels) if model else None


def frame_sheet(frame: pd.DataFrame, digits: int, labels: Mapping[str, str]) -> Sheet:
    if frame.empty and (none := About.of(frame).get("wording", {}).get(NO_ROWS)):
        frame = frame.iloc[:, :0].reset_index(drop=True).assign(Result=[none])
    if frame.empty:
        raise ValueError("A table has no rows or no columns. Check what you selected from it.")
    return _Frame(frame, digits, Phrases(words_of(frame, labels), labels)).sheet()


@dataclass(frozen=True, eq=False)
class _Frame:
    given: pd.DataFrame
    digits: int
    phrases: Phrases

    @cached_property
    def about(self) -> About:
        return About.of(self.given)

    @cached_property
    def _is_result(self) -> bool:
        """Results that were joined have no `about`. The text of any other frame stays as it is."""
        return bool(self.about) or bool({"estimate", "p_value"} & set(self.columns))

    @cached_property
    def _index(self) -> dict[str, pd.Series]:
        """Its levels, unless they only count the rows."""
        index = self.given.index
        levels = (index.get_level_values(k) for k in range(index.nlevels))
        return {
            str(level.name) if level.name else " " * (k + 1): pd.Series(level)
            for k, level in enumerate(levels)
            if level.name or index.nlevels > 1 or not types.is_integer_dtype(level)
        }

    @cached_property
    def columns(self) -> dict[str, pd.Series]:
        """With the index first. Spaces keep two of one name apart."""
        found = dict(self._index)
        for place, name in enumerate(self.given.columns):
            key = ", ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
            values = self.given.iloc[:, place].reset_index(drop=True)
            while key in found and not found[key].equals(values):
                key += " "
            found[key] = values
        return found

    @cached_property
    def _shown(self) -> tuple[list[str], list[str]]:
        """The columns that name the rows, and the others.

        What repeats the rows' names is left out, until the user selects columns.
        """
        columns, about = self.columns, self.about
        own = [name for name in about.get("index", []) if name in columns]
        hidden = list(self.given.attrs.get("hidden", []))
        is_whole = {*hidden, *about.get("index", [])} <= set(columns)
        naming = list(dict.fromkeys([*self._index, *own]))
        left_out = {*(hidden if is_whole else ()), *(["warning"] if self._failures else ())}
        if about and set(self.given.attrs.get("columns", [None])) <= set(columns):
            left_out |= {*_FOR_THE_ANALYST}
        if (rows := about.get("rows")) and set(rows) <= set(columns):
            left_out |= {"name"} - set(rows)
            outcome = {"outcome"} & set(columns)
            naming = [
                name
                for name in dict.fromkeys([*naming, *outcome, *rows])
                if name != "name" or name in rows
            ]
        filled = [name for name, values in columns.items() if not about or _is_filled(values)]
        naming = [name for name in naming if name in filled]
        others = [name for name in filled if name not in {*naming, *left_out}]
        if not naming and others[1:] and not _is_numbers(columns[others[0]]):
            return others[:1], others[1:]
        return (naming, others) if others else (naming[:-1], naming[-1:])

    def sheet(self) -> Sheet:
        naming, others = self._shown
        has_sections = naming[:1] == ["outcome"] and len(naming) > 1
        names = [each for name in naming for each in self._naming(name)]
        sections = names.pop(0)[1] if has_sections else [Cell()] * len(self.given)
        stub, labels = names.pop(0) if names else ("", [Cell()] * len(self.given))
        uppers = {f"{name[:-5]}upper" for name in others if self._upper_of(name) is not None}
        shown = _aligned([*names, *(self._column(name) for name in others if name not in uppers)])
        body, section = [], ""
        for n, label in enumerate(labels):
            if sections[n].text != section:
                body.append(Row(section := sections[n].text))
            body.append(Row(label.text, [cells[n] for _, cells in shown]))
        head = [Cell(heading, left=all(c.left for c in cells)) for heading, cells in shown]
        said = list(self._notes([cell for _, cells in shown for cell in cells]))
        title = self.about.get("title", "")
        title = title.format(*map(self.phrases.name, self.about.get("names", [])))
        return Sheet(title or "Table", title, [Row(stub, head)], body, said, self._warning)

    @cached_property
    def _failures(self) -> list[str]:
        """The column `warning` outlasts `pd.concat`, which drops the attributes."""
        said = map(str, self.columns["warning"].unique()) if "warning" in self.columns else ()
        return [text for text in said if text.startswith("NOT CONVERGED")]

    @property
    def _warning(self) -> str:
        warning = str(self.given.attrs.get("warning", ""))
        is_plain = "diagnostics says why" in warning or (self._failures and not warning)
        return notes.NOT_CONVERGED if is_plain else warning

    def _heading(self, name: str) -> str:
        about, name = self.about, name.strip()
        if not self._is_result:
            return self.phrases.labels.get(name, name)
        if name in about.get("wording", {}):
            return about["wording"][name]
        words = self.phrases.words
        if words and name in words.glossary and name in about.get("rows", []):
            return self.phrases.name(name)  # a moderator
        if name == "std_error":
            return "Post. SD" if about.get("bayesian") else "SE"
        at_first = set(self.given.attrs.get("columns", self.columns))
        if name == "statistic" and "num_df" in at_first:
            return "F"
        if name == "statistic" and {"estimate", "df"} <= at_first:
            df = self._numbers("df")
            return "z" if np.isinf(df).any() and not np.isfinite(df).any() else "t"
        if name in _HEADINGS:
            return _HEADINGS[name]
        is_ours = name in {*at_first, *about.get("index", [])}
        if (worded := self.phrases.name(name)) != name or not is_ours:
            return worded
        return name[:1].upper() + name[1:].replace("_", " ")

    def _naming(self, name: str) -> Iterator[tuple[str, list[Cell]]]:
        """A role that stands in the rows' names gets a column of its own."""
        values = self.columns[name]
        has_roles = "partner" in (*self._shown[0], *self._shown[1])
        if name != "name" or has_roles or not self._is_result:
            yield self._column(name)
            return
        pairs = {value: self.phrases.name_and_role(_text(value)) for value in values.unique()}
        pairs |= {value: (value, "") for value in self.about.get("verbatim", [])}
        for k, heading in enumerate((self._heading(name), _HEADINGS["partner"])):
            if not k or any(role for _, role in pairs.values()):
                yield heading, [Cell(pairs[value][k], left=True) for value in values]

    def _upper_of(self, name: str) -> pd.Series | None:
        upper = f"{name[:-5]}upper"
        is_pair = (name == "lower" or name.endswith("_lower")) and upper in self._shown[1]
        if is_pair and all(_is_numbers(self.columns[end]) for end in (name, upper)):
            return self.columns[upper]
        return None

    def _column(self, name: str) -> tuple[str, list[Cell]]:
        values = self.columns[name]
        if not _is_numbers(values) or name in _OF_ROLES:
            return self._heading(name), [self._any_cell(name, value) for value in values]
        numbers, size = _floats(values), len(values)
        decimals = [_DECIMALS.get(name, self.digits)] * size
        if name in _IN_THE_ESTIMATES_UNIT:
            decimals = self._decimals
        elif not (numbers[np.isfinite(numbers)] % 1).any() and self._counts(name):
            decimals = [0] * size
        if (upper := self._upper_of(name)) is not None:
            ends = zip(numbers, _floats(upper), decimals, strict=True)
            return self._interval_heading(name), [interval_cell(*x, self._null) for x in ends]
        if self._is_probability(name):
            cells = [p_cell(p) if 0 <= p <= 1 else number_cell(p, self.digits) for p in numbers]
        elif name in ("df", "num_df"):
            cells = list(map(df_cell, numbers))
        elif name == "estimate":
            rows = zip(numbers, decimals, self._clear, strict=True)
            cells = [number_cell(x, places, self._null, bold) for x, places, bold in rows]
        else:
            cells = [number_cell(x, places) for x, places in zip(numbers, decimals, strict=True)]
        return self._heading(name), cells

    def _is_probability(self, name: str) -> bool:
        """A predictive check has too few replicates to say that p < .001."""
        if name == "p_value":
            return not self.about.get("bayesian")
        return bool(self.about) and (name in _MEANINGS or name.startswith("p_"))

    def _counts(self, name: str) -> bool:
        """Whether whole numbers in this column can do without decimals. A power of 1 cannot."""
        is_whole = types.is_integer_dtype(self.columns[name]) or name in self._shown[0]
        return is_whole or name in ("n", "parameters", "high_k", "never_vary", "replicates")

    def _any_cell(self, name: str, value: object) -> Cell:
        if isinstance(value, bool | np.bool_):
            return Cell("yes" if value else "no", left=True)
        if isinstance(value, Real) and name not in _OF_ROLES and isfinite(value):
            return number_cell(float(value), self.digits if float(value) % 1 else 0)
        text = _text(value)
        if name in _OF_ROLES and text:
            text = self.phrases.role(text)
        elif text in self.about.get("wording", {}) and name not in _OF_TERMS:
            text = self.about["wording"][text]
        elif name in _OF_TERMS and self._is_result:
            text = self.phrases.name(text)
        elif name in ("part", "part2") and self.about:
            text = PART_NAMES.get(text, text)
        else:
            text = self.phrases.labels.get(text, text)
        return Cell(text, left=True)

    def _numbers(self, name: str) -> np.ndarray:
        values = self.columns.get(name)
        is_known = values is not None and _is_numbers(values)
        return _floats(values) if is_known else np.full(len(self.given), nan)

    @cached_property
    def _decimals(self) -> list[int]:
        """As in a fit's tables, each row shows a digit of its standard error."""
        return [decimals_for(self.digits, [error]) for error in self._numbers("std_error")]

    @property
    def _null(self) -> float:
        return self.about.get("null") or 0.0

    @cached_property
    def _clear(self) -> np.ndarray:
        """Nothing is bold once the user has rounded or transformed the intervals."""
        lower, upper = self._numbers("lower"), self._numbers("upper")
        is_ours = bool(self.about.limits) and set(lower[~np.isnan(lower)]) <= self.about.limits
        return ((lower > self._null) | (upper < self._null)) & is_ours

    def _interval_heading(self, name: str) -> str:
        prob, of = self.about.get("prob"), name.removesuffix("lower").removesuffix("_")
        kind = "CrI" if self.about.get("bayesian") else "CI"
        interval = f"{100 * prob:g}% {kind}" if prob else self._heading("interval")
        follows = of and list(self.columns)[list(self.columns).index(name) - 1] == of
        return interval if follows or not of else f"{self._heading(of)}, {interval}"

    def _literal(self, name: str) -> str:
        """A heading, as `re.sub` takes it."""
        return self._heading(name).replace("\\", "\\\\")

    def _notes(self, cells: list[Cell]) -> Iterator[str]:
        about, shown = self.about, self._shown[1]
        own = notes.for_readers(map(str, self.given.attrs.get("notes", [])))
        if about.get("bayesian") and about.get("prob") and {"lower", "upper"} <= set(shown):
            if "std_error" in shown and not any("osterior mean" in note for note in own):
                yield "Estimates are posterior means."
            own.insert(0, f"CrI is the equal-tailed {100 * about['prob']:g}% credible interval.")
        # The notes that were written for the screen name columns as pandas does.
        coded = [name for name in (*self.columns, *about.get("wording", ())) if _CODED.search(name)]
        for note in map(self.phrases.prose, own):
            for name in coded:
                note = re.sub(rf"\b{re.escape(name)}\b(?![(=])", self._literal(name), note)
            yield notes.with_headings(note) + "." * (note[-1:] not in ".?!")
        if about:
            yield from (meaning for name, meaning in _MEANINGS.items() if name in shown)
        if any(cell.bold for cell in cells):
            null = f"{self._null:g}".replace("-", MINUS)
            yield f"Bold marks estimates whose interval excludes {null}."


def _aligned(columns: list[tuple[str, list[Cell]]]) -> list[tuple[str, list[Cell]]]:
    """Words that follow numbers are flush right too, or the two would touch."""
    aligned, left = [], True
    for heading, cells in columns:
        left = left and all(cell.left for cell in cells)
        aligned.append((heading, [replace(cell, left=left) for cell in cells]))
    return aligned


def _is_numbers(values: pd.Series) -> bool:
    return types.is_any_real_numeric_dtype(values)


def _is_filled(values: pd.Series) -> bool:
    return bool((values.notna() & (values.astype(object) != "")).any())


def _floats(values: pd.Series) -> np.ndarray:
    return values.to_numpy(float, na_value=nan)


def _text(value: object) -> str:
    return "" if types.is_scalar(value) and pd.isna(value) else str(value)
