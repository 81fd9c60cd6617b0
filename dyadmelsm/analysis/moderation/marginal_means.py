"""Estimated marginal means and their pairwise differences, by the conventions of emmeans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import Contrast, Function
from dyadmelsm.analysis.moderation import answers
from dyadmelsm.analysis.moderation.answers import Answer, Question
from dyadmelsm.analysis.moderation.grid import Setting, combined
from dyadmelsm.analysis.moderation.means import LINK, Means, check_options, node_of, parts_behind
from dyadmelsm.analysis.moderation.multiplicity import ADJUSTMENTS, adjusted
from dyadmelsm.analysis.moderation.variables import ROLE, At, Variable, checked_at
from dyadmelsm.analysis.posterior_results import Rope, with_rope
from dyadmelsm.analysis.results import Results
from dyadmelsm.display.about import titled
from dyadmelsm.errors import FormulaError, counted, suggestion
from dyadmelsm.probability.parameters import coefficient_name

type Terms = str | Sequence[str] | None

_MOST_PAIRS = 5000
_WHAT = {"mu": "means", "sigma": "SDs", "rho": "residual correlations", "zero": "chances of a zero"}
_EMPTY = "A blank row has no estimate, since it needs a cell that is empty."


@dataclass(frozen=True, eq=False)
class Cells:
    """One outcome's means. Those that `compared` tells apart are a family, for each of `by`."""

    means: Means
    compared: Mapping[Variable, list[Any]]
    by: Mapping[Variable, list[Any]]
    part_name: str

    @cached_property
    def _levels(self) -> list[Setting]:
        """The first term changes fastest."""
        found = combined(dict(reversed(list(self.compared.items()))))
        return [{x: level[x] for x in self.compared} for level in found]

    @cached_property
    def _families(self) -> list[tuple[Setting, Floats]]:
        """Each with the rows of its means."""
        combined({**self.compared, **self.by})
        return [
            (setting, self.means.rows([{**level, **setting} for level in self._levels]))
            for setting in combined(self.by)
        ]

    def _name(self, what: str, setting: Setting) -> str:
        role = next((value for x, value in setting.items() if x.node == ROLE), None)
        return answers.at_setting(coefficient_name(self.part_name, what, role), setting)

    @staticmethod
    def _level(level: Setting) -> str:
        """A number would mean nothing without its variable's name."""
        each = (v if isinstance(v, str) else answers.stated({x: v}) for x, v in level.items())
        return ", ".join(each)

    def _notes(self) -> list[str]:
        given = {**self.compared, **self.by}
        return [*self.means.notes(list(given)), *answers.outside_notes(given)]

    def table(self, prob: float) -> Answer:
        names, labels = [], []
        for setting, _ in self._families:
            names += [self._name(self._level(level), setting) for level in self._levels]
            labels += [answers.as_labels({**level, **setting}) for level in self._levels]
        rows = np.concatenate([rows for _, rows in self._families])
        described = self.means.described(rows, names, prob)
        empty = [_EMPTY] if described["estimate"].isna().any() else []
        return Answer.of(
            self.means.fit,
            labels,
            described,
            _joined(*self._notes(), *self.means.scale_notes(), *empty),
        )

    def _pairs(
        self, means: Means, setting: Setting, rows: Floats, reverse: bool, sign: str
    ) -> Iterator[tuple[Question, bool]]:
        """Each with whether it has an estimate."""
        functions, grid = list(map(means.function, rows)), means.grid
        for pair in combinations(range(len(rows)), 2):
            i, j = pair[::-1] if reverse else pair
            text = f" {sign} ".join(_bracketed(self._level(self._levels[k])) for k in (i, j))
            needed, function = [rows[i] - rows[j]], grid.function(rows[i] - rows[j])
            if means.scale != LINK:
                needed, function = [rows[i], rows[j]], _difference(functions[i], functions[j])
            contrast = Contrast(self._name(text, setting), function)
            labels = {"contrast": text, **answers.as_labels(setting)}
            yield Question(labels, contrast), all(map(grid.is_estimable, needed))

    def pairs(
        self, adjust: str, reverse: bool, ratios: bool, prob: float, **options: Any
    ) -> Answer:
        fit, count = self.means.fit, len(self._levels)
        if not 0 < len(self._families) * count * (count - 1) / 2 <= _MOST_PAIRS:
            raise FormulaError(
                f"Pairs need from two means to about a hundred, and here are {count}. Choose the "
                "values with at=."
            )
        means = replace(self.means, scale=LINK) if ratios else self.means
        asked = [
            list(self._pairs(means, setting, rows, reverse, "/" if ratios else "-"))
            for setting, rows in self._families
        ]
        questions, estimable = zip(*(pair for family in asked for pair in family), strict=True)
        contrasts = [question.contrast for question in questions]
        described = fit.contrasts(contrasts, prob, **options)
        numbers = list(described.select_dtypes("number"))
        described.loc[~np.array(estimable), numbers] = np.nan
        if not fit.is_bayesian:
            families = np.split(np.arange(len(described)), len(asked))
            each = (_adjusted(described.iloc[own], adjust, prob) for own in families)
            described[numbers] = pd.concat(each)[numbers].to_numpy()
        notes = [*self._notes(), _adjustment_note(adjust, count, len(asked) > 1)]
        if ratios:
            described = _as_ratios(described, fit.is_bayesian)
            notes.append(f"Estimates are {self._ratios}: the exponentials of differences in logs.")
        else:
            notes += self.means.scale_notes()
        notes += [] if all(estimable) else [_EMPTY]
        return Answer.of(fit, [x.labels for x in questions], described, _joined(*notes))

    @property
    def _ratios(self) -> str:
        link = {"mu": self.means.fit.design.family.link, "sigma": "log", "zero": "logit"}
        if (own := link.get(self.means.part)) not in ("log", "logit"):
            raise ValueError("Ratios need the log or the logit link. Leave ratios out.")
        if own == "logit":
            return "odds ratios"
        has_zeros = self.means.part == "mu" and "zero" in self.means.fit.design.predictors
        return f"ratios of the {_WHAT[self.means.part]}{' above zero' if has_zeros else ''}"


def _as_ratios(table: pd.DataFrame, is_bayesian: bool) -> pd.DataFrame:
    """As in odds_ratios(), the exponentials of the estimate and of its limits."""
    ends = ["estimate", "lower", "upper"]
    table[ends] = np.exp(table[ends])
    table["std_error"] *= table["estimate"]
    return table.drop(columns="std_error") if is_bayesian else table


def _bracketed(level: str) -> str:
    return f"({level})" if "-" in level or "=" in level else level


def _difference(first: Function, second: Function) -> Function:
    return lambda values: first(values) - second(values)


def _adjusted(family: pd.DataFrame, adjust: str, prob: float) -> pd.DataFrame:
    """A mean that has no estimate is no part of the family."""
    means = int(np.ceil((1 + np.sqrt(1 + 8 * family["p_value"].count())) / 2 - 1e-9))
    return adjusted(family, adjust, means, prob)


def _adjustment_note(adjust: str, means: int, several: bool) -> str:
    if means < 3:
        return ""
    if adjust == "none":
        return "Nothing is adjusted for the number of comparisons."
    return (
        f"P values and intervals are adjusted for the pairs among {'each set of ' if several else ''}"
        f"{counted(means, 'mean')} by {ADJUSTMENTS[adjust]}."
    )


def _joined(*notes: str) -> str:
    return " ".join(filter(None, notes))


def _listed(terms: Terms, argument: str) -> list[str]:
    if terms is None or isinstance(terms, str):
        return [] if terms is None else [terms]
    if not isinstance(terms, list | tuple):
        raise FormulaError(
            f'{argument} is a term or a list, as in ["arm", "C(day)"], not {terms!r}.'
        )
    return list(terms)


@dataclass(frozen=True, eq=False)
class Comparisons:
    """The means of each outcome that has the terms."""

    fit: Results
    each: list[tuple[Results, Cells]]
    prob: float

    @classmethod
    def of(
        cls,
        fit: Results,
        terms: Terms,
        by: Terms,
        at: At,
        part: str,
        scale: str,
        weights: str,
        by_role: bool,
        outcome: str | None,
        prob: float,
    ) -> "Comparisons":
        check_options(scale, weights)
        names, given = (_listed(terms, "terms"), _listed(by, "by")), checked_at(at)
        if not names[0]:
            raise FormulaError('Name the term whose means you want, as in marginal_means("arm").')

        def cells(own: Results) -> Cells:
            parts = parts_behind(own, part, scale)
            compared, apart = ([node_of(own, name, parts) for name in each] for each in names)
            values = {node_of(own, name, parts, True): v for name, v in given.items()}
            if len({*compared, *apart}) < len(compared) + len(apart):
                raise FormulaError("A term stands twice in terms and by. Name it once.")
            means = Means.of(own, parts, [*compared, *apart, *values], scale, weights)
            role = [ROLE] if by_role and means.grid.role else []
            apart = [x for x in dict.fromkeys([*role, *apart, *values]) if x not in compared]
            both = (means.values(nodes, values) for nodes in (compared, apart))
            return Cells(means, next(both), next(both), answers.part_name(fit, own, part))

        return cls(fit, answers.for_each_outcome(fit, outcome, cells), prob)

    def _titled(
        self, found: list[tuple[Results, Answer]], title: str, **about: Any
    ) -> pd.DataFrame:
        first, table = self.each[0][1], answers.gathered(self.fit, found)
        terms = ["role" if x.node == ROLE else x for x in first.compared]
        title = f"{title} {_WHAT[first.means.part]} by {' and '.join(['{}'] * len(terms))}"
        return titled(table, title, *terms, rows=answers.telling(table), **about)

    def table(self) -> pd.DataFrame:
        found = [(own, cells.table(self.prob)) for own, cells in self.each]
        return self._titled(found, "Estimated marginal", prob=self.prob)

    def pairs(
        self, adjust: str | None, reverse: bool, ratios: bool, prob: float | None, rope: Rope
    ) -> pd.DataFrame:
        prob, usual = (
            self.prob if prob is None else prob,
            "none" if self.fit.is_bayesian else "tukey",
        )
        method = usual if adjust is None else str(adjust).lower()
        if method not in ADJUSTMENTS:
            raise ValueError(
                f'There is no adjustment "{adjust}". {suggestion(adjust, ADJUSTMENTS)}'
            )
        if self.fit.is_bayesian and method != usual:
            raise ValueError("A posterior has no p values to adjust. Leave adjust out.")
        if ratios and rope is not None:
            raise ValueError("rope is for differences. Leave out rope or ratios.")
        options = with_rope(self.fit, rope)
        found = [(own, x.pairs(method, reverse, ratios, prob, **options)) for own, x in self.each]
        title = f"{'Ratios of' if ratios else 'Differences between'} the marginal"
        return self._titled(found, title, prob=prob, null=int(ratios))
