"""What the data remember of a scored column: its items, and how reliable it is."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.derived import Items, column_names
from dyadmelsm.data.index import Index
from dyadmelsm.data.reliability import Answers, contrary_note
from dyadmelsm.errors import DataError

# The coefficients that are quoted, and their names in prose, under what they are of.
_QUOTED = {
    "": {"alpha": "alpha", "omega": "omega"},
    "within persons ": {"omega_within": "omega", "Rc": "Rc"},
    "between persons ": {"omega_between": "omega", "RkF": "RkF", "RkR": "RkR"},
}


@dataclass(frozen=True, eq=False)
class Score:
    """It holds no answers, so a saved fit can keep it without the items."""

    items: Items
    coefficients: Mapping[str | None, Mapping[str, float]]  # by role; only those that are known
    incomplete: bool  # whether some rows have only some of the items
    doubt: str

    @classmethod
    def of(cls, items: Items, frame: pd.DataFrame, name: str, index: Index) -> "Score":
        groups = list(Answers.by_role(answers_behind(items, frame, name), items.names, index))
        found = {own.role: own.estimates().dropna().to_dict() for own in groups}
        known = {role: each for role, each in found.items() if each}
        return cls(items, known, any(own.incomplete for own in groups), contrary_note(groups))

    def in_words(self, role: str | None) -> str:
        own, phrases = self.coefficients[role], []
        for level, names in _QUOTED.items():
            if quoted := [f"{word} = {own[key]:.2f}" for key, word in names.items() if key in own]:
                phrases.append(level + ", ".join(quoted))
        return "; ".join(phrases)

    def lines(self, name: str) -> list[str]:
        lines = [
            f'Reliability of "{name}"{f" ({role})" if role else ""}: {self.in_words(role)}.'
            for role in self.coefficients
        ]
        return [*lines, f'In "{name}", {self.doubt}'] if self.doubt else lines


def answers_behind(items: Items, frame: pd.DataFrame, name: str) -> Floats:
    """The items' answers in the rows that have the score `name`."""
    if all(item in frame.columns for item in column_names(frame, items.names)):
        score = frame[name].to_numpy(float)
        table = np.where(np.isnan(score)[:, None], np.nan, items.answers(frame))
        if np.allclose(pd.DataFrame(table).mean(axis=1), score, equal_nan=True):
            return table
    raise DataError(
        f'The items of "{name}" are gone or have changed. Use the data that score() gave.'
    )


def for_rows(scores: Mapping[str, Score], frame: pd.DataFrame, index: Index) -> dict[str, Score]:
    """For other rows or keys. A score whose items are gone has no known reliability there."""
    found = {}
    for name, score in scores.items():
        with suppress(DataError):
            found[name] = Score.of(score.items, frame, name, index)
    return found
