"""What a user said about a model: enough to build it again."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.builder import build_design
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Stated
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula.formula import Formula


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    data: DyadData | pd.DataFrame
    family: FamilyOptions
    distinguishable: bool | None
    stated: Mapping[str, Stated]
    rows_of: Formula | None = None  # a larger model, whose complete rows these are

    def design(self) -> Design:
        return build_design(
            self.formula, self.data, self.family, self.distinguishable, self.rows_of
        )
