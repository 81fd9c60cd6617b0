"""Value labels: a labelled rating stays a number, and a labelled category shows its labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dyadmelsm.io.missing import USUAL_CODES

_STEPS_OF_A_SCALE = 5
_DEGREE = re.compile(
    r"^\W*\d+\W*$|\b(not at all|never|rarely|seldom|sometimes|often|always|a little|slightly|"
    r"somewhat|moderately|quite|very|extremely|strongly|completely|(dis)?agree|neutral)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Labels:
    """What a file says of one column's codes. `measure` is SPSS's nominal, ordinal or scale."""

    by_code: Mapping[object, str] = field(default_factory=dict)
    measure: str = "unknown"

    def without(self, codes: list[object]) -> "Labels":
        return Labels({c: text for c, text in self.by_code.items() if c not in codes}, self.measure)

    def are_categories(self, values: pd.Series) -> bool:
        if any(isinstance(code, str) for code in self.by_code):
            return True
        steps = self.without(list(USUAL_CODES)).by_code
        if not steps or not values.dropna().isin([*self.by_code, *USUAL_CODES]).all():
            return False
        if len(steps) <= 2:
            # Two labels far apart are the ends of a scale, whatever the answers happen to be.
            return np.ptp(np.array(list(steps))) <= 2
        if sum(bool(_DEGREE.search(text)) for text in steps.values()) >= 2:
            return not _evenly_spaced(steps)
        # SPSS calls a column "scale" or "nominal" unasked, so those words settle little.
        is_long = len(steps) >= _STEPS_OF_A_SCALE and self.measure != "nominal"
        return not (_evenly_spaced(steps) and (is_long or self.measure == "ordinal"))

    def shown(self, values: pd.Series) -> pd.Series:
        """The labels, in the order of their codes. A code without one stands for itself."""
        codes = sorted(values.dropna().unique())
        text = {c: self.by_code.get(c) or (c if isinstance(c, str) else f"{c:g}") for c in codes}
        if len(set(text.values())) < len(text):
            text = {code: f"{label} ({code})" for code, label in text.items()}
        return values.map(text).astype(pd.CategoricalDtype(list(text.values())))


def _evenly_spaced(steps: Mapping[object, str]) -> bool:
    return len(set(np.diff(np.sort(np.array(list(steps)))))) == 1
