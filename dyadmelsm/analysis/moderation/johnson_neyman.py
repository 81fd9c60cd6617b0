"""The values of a moderator at which a slope's interval touches 0 (Johnson & Neyman, 1936).

They are found by search, so that each has the degrees of freedom of its own test, and the slope
need not be a line in the moderator.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.moderation import answers
from dyadmelsm.analysis.moderation.answers import Answer
from dyadmelsm.analysis.moderation.grid import Setting, as_points, combined, fixed_factors, rows_at
from dyadmelsm.analysis.moderation.slopes import Slope, Slopes, check_moderating
from dyadmelsm.analysis.moderation.variables import At, NoSuchTerm, Variable, checked_at, named
from dyadmelsm.analysis.results import NotApplicable, Results
from dyadmelsm.display.about import NO_ROWS, titled
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.syntax import Node

POSITIVE, NEGATIVE, UNCLEAR = "positive", "negative", "unclear"
_POINTS = 49
_BEYOND = 0.02 * 2.0 ** np.arange(16)  # in widths of the data's range
_CUTS, _ROUNDS = 9, 4


@dataclass(frozen=True, eq=False)
class Region:
    """One slope along a moderator, for one role and one value of each other moderator."""

    fit: Results
    slope: Slope
    moderator: Variable
    setting: Setting
    prob: float

    @property
    def role(self) -> str | None:
        role = self.slope.grid.role
        return self.setting[role] if role else None

    @cached_property
    def seen(self) -> Floats:
        return self.moderator.seen(rows_at(self.setting))

    def _rows(self, values: Floats) -> Floats:
        held = {x: np.repeat(v, len(values)) for x, v in as_points([self.setting]).items()}
        return self.slope.rows({**held, self.moderator: values})

    @property
    def is_estimable(self) -> bool:
        return all(map(self.slope.grid.is_estimable, self._rows(self.seen[:2])))

    def described(self, values: Floats) -> pd.DataFrame:
        contrasts = [Contrast("", self.slope.grid.function(row)) for row in self._rows(values)]
        return self.fit.contrasts(contrasts, self.prob)

    def _ends(self, values: Floats) -> Floats:
        """(2, values): each is above 0 where the interval lies wholly on its side of 0."""
        return self.described(values)[["lower", "upper"]].to_numpy().T * [[1], [-1]]

    @cached_property
    def along(self) -> Floats:
        return np.linspace(self.seen.min(), self.seen.max(), _POINTS)

    @cached_property
    def is_straight(self) -> bool:
        """Only then does the model say anything beyond the data."""
        grid, x, most = self.slope.grid, self.slope.x, 1 + (self.moderator is self.slope.x)
        own = (column for column in grid.columns if x in grid.reads(column))
        return all(grid.degree(column, [self.moderator]) <= most for column in own)

    @cached_property
    def _searched(self) -> tuple[Floats, Floats]:
        """Values of the moderator, and `_ends` there."""
        values, beyond = self.along, np.ptp(self.along) * _BEYOND
        if self.is_straight:
            values = np.concatenate([values[0] - beyond[::-1], values, values[-1] + beyond])
        ends = self._ends(values)
        if np.isnan(ends).any():
            raise NotApplicable(
                f'The slope of "{self.slope.x}" has no standard error, and so no boundary. See '
                "fit.summary()."
            )
        # A narrow region can lie between two points, around the peak of either end.
        peaks = [k for end in ends if 0 < (k := end.argmax()) < len(end) - 1 and end[k] < 0]
        if not peaks:
            return values, ends
        closer = np.concatenate(
            [np.linspace(values[k - 1], values[k + 1], 34)[1:-1] for k in peaks]
        )
        values, order = np.unique(np.append(values, closer), return_index=True)
        return values, np.hstack([ends, self._ends(closer)])[:, order]

    @cached_property
    def boundaries(self) -> list[tuple[float, str, str]]:
        """In rising order, each with what the slope is just below it and just above."""
        values, ends = self._searched
        side, place = np.nonzero(np.diff(ends > 0))
        if not len(side):
            return []
        low, high, each = values[place], values[place + 1], np.arange(len(side))
        for _ in range(_ROUNDS):
            cuts = np.linspace(low, high, _CUTS, axis=1)
            heights = self._ends(cuts.ravel()).reshape(2, *cuts.shape)[side, each]
            k = np.diff(heights > 0).argmax(axis=1)
            (low, high), (left, right) = ((x[each, k], x[each, k + 1]) for x in (cuts, heights))
        found = []
        for root, own, rises in zip(
            low + (high - low) * left / (left - right), side, ends[side, place] <= 0, strict=True
        ):
            clear = (POSITIVE, NEGATIVE)[own]
            found.append((float(root), *((UNCLEAR, clear) if rises else (clear, UNCLEAR))))
        return sorted(found)

    def is_in_range(self, value: float) -> bool:
        return bool(self.along[0] <= value <= self.along[-1])

    @cached_property
    def stretches(self) -> list[tuple[float, float, str]]:
        """The data's range, cut at the boundaries."""
        values, ends = self._searched
        lower, upper = ends[:, np.searchsorted(values, self.along[0])]
        inner = [(value, above) for value, _, above in self.boundaries if self.is_in_range(value)]
        first = POSITIVE if lower > 0 else NEGATIVE if upper > 0 else UNCLEAR
        starts = [(self.along[0], first), *inner, (self.along[-1], "")]
        return [(start, stop, verdict) for (start, verdict), (stop, _) in pairwise(starts)]

    def sentence(self) -> str:
        def stretch(start: float, stop: float, verdict: str) -> str:
            share = np.mean((start <= self.seen) & (self.seen <= stop))
            rows = f" ({share:.0%} of rows)" if len(self.stretches) > 1 else ""
            return f"{verdict} from {moderator.short(start)} to {moderator.short(stop)}{rows}"

        slope, moderator = self.slope, self.moderator
        what = slope.term if slope.part == "mu" else f"{slope.term} in {slope.part}"
        whose = f" for {self.role}" if self.role else ""
        if self.role and not self.role[0].isalpha():
            whose = f" for the role {self.role}"
        others = [(x, v) for x, v in self.setting.items() if x is not slope.grid.role]
        held = [f"{x} = {v if x.levels else x.short(v)}" for x, v in others]
        where = f" where {listing(held)}" if held else ""
        return (
            f"Over the range of {moderator}{whose}{where}, the slope of {what} is "
            f"{listing(stretch(*each) for each in self.stretches)}."
        )


def regions(
    fit: Results, x: str, moderator: str, at: Mapping[str, Any], part: str | None, prob: float
) -> tuple[Slopes, list[Region]]:
    """Of one outcome, in each part where the two interact."""
    design = fit.design
    parts = list(design.predictors) if part is None else [answers.checked_part(design, part)]
    node = named(moderator, fixed_factors(design, parts))
    slopes = Slopes.of(design, fit.imputations, x, at, node)
    if node in slopes.at:
        raise FormulaError(
            f'"{node}" is the moderator, which takes every value. Remove it from at=.'
        )
    found = list(
        _regions(fit, [own for own in slopes.each if own.part in parts], slopes, node, prob)
    )
    if not found:
        raise NoSuchTerm(
            f'"{x}" has no interaction with "{moderator}"{f" in {part}" if part else ""}, so its '
            f"slope is the same throughout. Add {slopes.each[0].x}:{node} to the formula."
        )
    return slopes, found


def checked_regions(
    fit: Results, x: str, moderator: str, at: At, part: str | None, prob: float
) -> list[Region]:
    slopes, found = regions(fit, x, moderator, checked_at(at), part, prob)
    check_moderating([slopes], checked_at(at), fit.design)
    return found


def _regions(
    fit: Results, each: list[Slope], slopes: Slopes, node: Node, prob: float
) -> Iterator[Region]:
    for slope in each:
        values = slope.values(slopes.at)
        if not (moderator := next((x for x in values if x.node == node), None)):
            continue
        if moderator.is_discrete:
            raise NotApplicable(
                f'"{moderator}" has only {len(moderator.usual)} values, with nothing between them. '
                f'fit.slopes("{slope.x}") tests the slope at each.'
            )
        del values[moderator]
        for other in (x for x in values if not (x.is_discrete or x.node in slopes.at)):
            if not slope.grid.interact(slope.x, moderator, other):
                values[other] = [other.mean]
        settings = ({**role, **own} for role in slope.roles() for own in combined(values))
        found = (Region(fit, slope, moderator, setting, prob) for setting in settings)
        yield from (region for region in found if region.is_estimable)


def _answer(fit: Results, own: Results, found: list[Region]) -> Answer:
    frames, sentences = [], []
    labels: dict[str, Any] = {}
    for region in found:
        slope, values = region.slope, np.array([value for value, _, _ in region.boundaries])
        name = slope.name(region.setting, answers.part_name(fit, own, slope.part))
        sentences.append(region.sentence())
        # Without a boundary one row gives the table its columns, and is dropped.
        described = region.described(values if len(values) else region.along[:1])
        frame = pd.DataFrame(region.boundaries, columns=["boundary", "below", "above"])
        frame = frame.astype({"boundary": float, "below": "str", "above": "str"})
        frame.insert(1, "in_range", np.array(list(map(region.is_in_range, values)), bool))
        frame = frame.join(pd.DataFrame(described).reset_index(drop=True))
        told = slope.labels(region.setting) | {"moderator": str(region.moderator)}
        labels |= told
        frames.append(
            frame.assign(**told).set_axis(pd.Index([name] * len(frame), "str", name="name"))
        )
    table = pd.concat(frames).drop(columns="warning", errors="ignore").astype({"partner": "str"})
    ends = table[["lower", "upper"]]
    table[["lower", "upper"]] = ends.mask(
        ends.abs().lt(1e-6 * table["std_error"].to_numpy(), axis=0), 0.0
    )
    said = [
        f"At a boundary the {100 * found[0].prob:g}% interval of the slope ends at 0. Where it holds "
        "0 the slope is unclear.",
        *sentences,
        answers.scale_note(own.design, (region.slope.part for region in found), "Slopes"),
    ]
    if not table["in_range"].all():
        said.append("A boundary outside the data's range is an extrapolation: do not interpret it.")
    method = [note for note in described.attrs["notes"] if note not in own.standing]
    return Answer(table, list(labels), [*said, *method])


def boundary_table(
    fit: Results, x: str, moderator: str, at: At, part: str | None, outcome: str | None, prob: float
) -> pd.DataFrame:
    given = checked_at(at)
    asked = answers.for_each_outcome(
        fit, outcome, lambda own: regions(own, x, moderator, given, part, prob)
    )
    check_moderating([slopes for _, (slopes, _) in asked], given, fit.design)
    table = answers.gathered(fit, [(own, _answer(fit, own, found)) for own, (_, found) in asked])
    first = asked[0][1][1][0]
    return titled(
        table,
        "Johnson–Neyman boundaries of the slope of {} along {}",
        *(first.slope.x, first.moderator),
        prob=prob,
        rows=[name for name in answers.telling(table) if name != "moderator"],
        wording={
            "estimate": "Slope",
            "below": "Slope below",
            "above": "Slope above",
            NO_ROWS: "No boundary",
        },
    )
