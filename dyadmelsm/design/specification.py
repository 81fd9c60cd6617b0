"""What a user said about a model: enough to build it again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.builder import build_design
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Stated
from dyadmelsm.design.real_time import Interval
from dyadmelsm.design.rows import Rows, model_rows
from dyadmelsm.design.system import system_design
from dyadmelsm.design.true_means import true_means_of
from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.scope import RULES


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    data: DyadData | pd.DataFrame
    family: FamilyOptions
    distinguishable: bool | None
    stated: Mapping[str, Stated]
    rows_of: Formula | None = None  # a larger model, whose complete rows these are
    rules: int = RULES  # 1 for a fit saved in format 1, whose formulas keep their meaning
    predictors: str = "latent"
    interval: Interval = None

    @property
    def reads_scale(self) -> bool:
        """Whether a rating scale's steps and ends are read from the answers, unless they are given."""
        return self.family.reads_scale or bool({"sigma", "tau_sigma"} & set(self.formula.parts))

    @property
    def each(self) -> list["Specification"]:
        """For each outcome, with its own formulas and family."""
        pairs = zip(self.formula.each, self.family.each, strict=True)
        return [replace(self, formula=formula, family=family) for formula, family in pairs]

    def design(self) -> Design:
        arguments = (
            self.distinguishable,
            self.rows_of or self.formula,
            self.rules,
            self.predictors,
        )
        families = [replace(own.family, reads_scale=own.reads_scale) for own in self.each]
        if self.formula.equations:
            return system_design(self.formula, self.data, families, *arguments, self.interval)
        design = build_design(self.formula, self.data, families[0], *arguments, self.interval)
        means = true_means_of(design)
        return replace(design, notes=(*design.notes, means.note)) if means else design

    def rows(self) -> Rows:
        """The rows of `design()`, with the values of their factors."""
        family, rows_of = [FAMILIES[x.name] for x in self.family.each], self.rows_of or self.formula
        return model_rows(
            self.formula, self.data, rows_of, family, rules=self.rules, predictors=self.predictors
        )
