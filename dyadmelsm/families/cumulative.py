"""Ordered categories, with a threshold between each two."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.families.base import Answers, DefaultPrior, FamilyOptions, Kernel, Wording
from dyadmelsm.families.categorical import Categorical, categories_of
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.formula import Formula
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.links import Array, special
from dyadmelsm.probability.parameters import Parameter, ParameterTable, with_partner

MAX_CATEGORIES = 30


@dataclass(frozen=True, kw_only=True)
class Cumulative(Categorical):
    name = "cumulative"
    parts = ("mu", "sigma", "rho")
    needs_order = True

    thresholds: tuple[tuple[int, ...], ...] = ()  # each member's places among the parameters

    @classmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        codes, labels, position = categories_of(answers)
        if len(labels) > MAX_CATEGORIES:
            raise DataError(
                f'"{answers.name}" has {len(labels)} values, and "cumulative" takes up to '
                f'{MAX_CATEGORIES}. Use family="gaussian" with bounds=.'
            )
        if answers.levels:
            codes = np.arange(1.0, len(labels) + 1)
        origin = int(np.abs(np.bincount(position).cumsum()[:-1] - len(position) / 2).argmin())
        family = cls(link=link, labels=labels, codes=tuple(codes.tolist()), origin=origin)
        return family, codes[position]

    @classmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        return np.arange(1.0, 6.0)

    def check(self, formula: Formula, partner_outcomes: Sequence[str]) -> None:
        sides = [side for part, side in formula.parts.items() if part in ("mu", "sigma")]
        if any(INTERCEPT not in side.terms for side in sides):
            raise FormulaError(
                "The thresholds take the place of the intercepts. Remove the 0 from the formula."
            )

    def _threshold(self, k: int, role: str | None) -> Parameter:
        """The middle one is minus the intercept. The others are sampled as gaps, outwards from it."""
        term = f"threshold({self.labels[k]}|{self.labels[k + 1]})"
        link = "negative" if k == self.origin else "gap"
        return Parameter(with_partner(term, role), "other", "mu", term, role, link=link)

    def intercept(self, role: str | None) -> Parameter:
        return self._threshold(self.origin, role)

    def with_parameters(
        self, table: ParameterTable, roles: Sequence[str | None], intercepts: Sequence[int]
    ) -> Self:
        owners = [table.parameters[place].partner for place in intercepts]
        cuts = range(len(self.labels) - 1)
        places = tuple(tuple(table.add(self._threshold(k, role)) for k in cuts) for role in owners)
        return replace(self, thresholds=places)

    def reported(self, theta: Array, xp: Any) -> Iterator[tuple[Sequence[int], Array]]:
        k = np.arange(len(self.labels) - 1)
        gap = k[:, None]
        above, below = (self.origin < gap) & (gap <= k), (k <= gap) & (gap < self.origin)
        for places in self.thresholds:
            gaps, intercept = xp.exp(theta[..., list(places)]), theta[..., [places[self.origin]]]
            yield places, gaps @ (1.0 * above - below) - intercept

    @property
    def rising(self) -> Sequence[Sequence[int]]:
        return self.thresholds

    def default_priors(self, y: Floats) -> Iterator[DefaultPrior]:
        prior = Distribution.of("HalfStudentT", nu=4, sigma=2.5)
        for places in self.thresholds:
            gaps = [place for k, place in enumerate(places) if k != self.origin]
            for place, gap in zip(gaps, np.diff(self.rough_cuts(y)), strict=True):
                yield DefaultPrior(place, prior, np.log(gap))

    def usual_values(self) -> Mapping[int, float]:
        """Those that give a typical person each category equally often."""
        quantile = special(np).logit if self.link == "logit" else special(np).ndtri
        return {
            place: float(quantile(k / len(self.labels)))
            for places in self.thresholds
            for k, place in enumerate(places, 1)
        }

    def cuts(self, values: Array, xp: Any) -> Array:
        places = np.array(self.thresholds)
        return values[..., places] - values[..., places[:, [self.origin]]]

    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        from dyadmelsm.kernels.intervals import latent_intervals

        y = self.category(answers.values).astype(float)
        # The kernel sets both ends of each answer from the thresholds.
        return Kernel(latent_intervals, y, (y, y), self.thresholds, origin=self.origin)

    def wording(self, outcome: str) -> Wording:
        noise = "Logistic" if self.link == "logit" else "Normal"
        categories = f"The outcome's {len(self.labels)} ordered categories"
        return Wording(
            "cumulative",
            f"{noise}(mu, sigma), cut at the thresholds",
            [f"{categories} had estimated thresholds, with the {self.link} link."],
            coefficients=[
                "Thresholds take the place of the intercept; a positive slope raises the category."
            ],
            odds=["The odds are those of a higher category."],
        )

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        order = " < ".join(self.labels)
        return [f"The categories are {order}. Thresholds take the place of the intercepts."]
