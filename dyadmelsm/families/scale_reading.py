"""Reading a rating scale's steps and ends from the answers.

No rule here may hang on one answer, unless the fits on both sides of it agree.
`benchmarks/rating_thresholds.py` measures that.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.families.rating_scale import RatingScale

_SAME = 1e-6  # of the range: what single precision and the order of a sum do to equal answers
_LEAST_HEAP, _HEAP_PER_ROOT_N = 3, 0.2  # as standard errors shrink, so does the share that matters
_LEAST_OWN_SD, _LEAST_POOLED_SD = 2, 6  # in steps
_LEAST_SD_PER_HEAP = 200  # in steps, times the share of censored answers
_ANSWERS_FOR_AN_SD = 5
_FEW = 5  # answers, among which a possible one may be absent by chance
_MOST_STRAYS_IN_A_STEP = 12


@dataclass(frozen=True, eq=False)
class Tally:
    """The distinct answers in rising order, each as the least and the greatest of its spellings."""

    values: Floats
    greatest: Floats
    counts: Integers

    @classmethod
    def of(cls, y: Floats) -> Self:
        y = np.sort(y)
        spread = np.ptp(y[[len(y) // 100, -1 - len(y) // 100]]) or y[-1] - y[0]
        stops = np.append(np.flatnonzero(np.diff(y) > _SAME * spread) + 1, len(y))
        counts = np.diff(stops, prepend=0)
        return cls(y[stops - counts], y[stops - 1], counts)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether most answers between the extremes were given more than once."""
        inner = self.counts[1:-1]
        return len(inner) < _FEW or bool(2 * (inner == 1).sum() < inner.sum())

    @cached_property
    def heaps(self) -> tuple[float, float]:
        """The ends at which answers heap, with infinity for an end where they do not."""
        least = max(_LEAST_HEAP, _HEAP_PER_ROOT_N * np.sqrt(self.counts.sum()))
        last = len(self.counts) - 1
        low, high = _inner_heap(self.counts, least), last - _inner_heap(self.counts[::-1], least)
        if high - low < 2:  # censoring would leave no answer between the ends
            low, high = 0, last
        return (
            float(self.greatest[low]) if self.counts[low] >= least else -inf,
            float(self.values[high]) if self.counts[high] >= least else inf,
        )

    @property
    def ends(self) -> tuple[float, float]:
        """The heaps, or else the extremes."""
        low, high = self.heaps
        return max(low, float(self.greatest[0])), min(high, float(self.values[-1]))

    @cached_property
    def grid(self) -> RatingScale:
        """The steps, without ends. Rare answers between two common ones make no steps of their own."""
        origin = float(self.values[self.counts.argmax()])
        if len(self.values) < 2:
            return RatingScale(origin=origin)
        if not self.is_discrete:
            return RatingScale(step=_usual_gap(self.values, self.counts), origin=origin)
        for rarity in (10, 2):
            kept = ~_strays(self.counts, rarity)
            values, counts = self.values[kept], self.counts[kept]
            if step := _even_step(values, counts):
                return RatingScale(step=step, origin=origin)
        return RatingScale(
            step=_usual_gap(values, counts), origin=origin, marks=tuple(values.tolist())
        )


def _inner_heap(counts: Integers, least: float) -> int:
    """The place of a heap that has only a few answers before it; else 0."""
    before = np.cumsum(counts) - counts
    is_no_tail = 2 * counts >= np.append(counts[1:], inf)
    has_few_before = before <= np.maximum(np.minimum(2, counts / 5), is_no_tail * counts / 20)
    return int(np.flatnonzero(has_few_before & (counts >= least)).max(initial=0))


def _strays(counts: Integers, rarity: float) -> Mask:
    """Runs of values that are together this much rarer than the value on either side of them."""
    found, total = np.zeros(len(counts), bool), np.cumsum(counts)
    for width in range(1, min(_MOST_STRAYS_IN_A_STEP, len(counts) - 3) + 1):
        between = total[width:-1] - total[: -width - 1]
        sides = np.minimum(counts[: -width - 1], counts[width + 1 :])
        starts = np.flatnonzero((rarity * between <= sides) & (sides >= _FEW)) + 1
        found[starts[:, None] + np.arange(width)] = True
    return found


def _even_step(values: Floats, counts: Integers) -> float:
    """The step that nearly all answers keep to, or 0."""
    gaps, weights = np.diff(values), np.minimum(counts[1:], counts[:-1])
    steps = gaps / _usual_gap(values, counts)
    whole = np.round(steps)
    even = (np.abs(steps - whole) < 0.05) & ((whole == 1) | ((whole > 1) & (weights < _FEW)))
    if weights[even].sum() < 0.9 * weights.sum():
        return 0.0
    # Thirds that were stored with two decimals are .33 or .34 apart.
    return float(f"{gaps[even].sum() / whole[even].sum():.12g}")


def _usual_gap(values: Floats, counts: Integers) -> float:
    gaps, weights = np.diff(values), np.minimum(counts[1:], counts[:-1])
    order = np.argsort(gaps)
    return float(gaps[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])


def usual_step(y: Floats) -> float:
    """The distance to the next possible answer, as most answers have it."""
    values, counts = np.unique(y, return_counts=True)
    return _usual_gap(values, counts) if len(values) > 1 else 0.0


def steps_matter(tally: Tally, y: Floats, person: Integers, bounds: tuple[float, float]) -> bool:
    """Whether some person's SD, or the usual one, is only a few steps."""
    if not (tally.is_discrete and tally.grid.step):
        return False
    scale = replace(tally.grid, bounds=bounds)
    position, n = scale.position(y), np.bincount(person)
    means = np.bincount(person, position) / np.maximum(n, 1)
    squares, df = np.bincount(person, (position - means[person]) ** 2), np.maximum(n - 1, 0)
    pooled = squares.sum() / df.sum() if df.sum() >= len(y) / 4 else position.var()
    # Those who are always at a censored end say nothing of the steps.
    at_end = scale.at_end(y)
    told = (n >= _ANSWERS_FOR_AN_SD) & (np.bincount(person, ~at_end) > 0)
    # Without steps, censoring starts half a step too far out.
    least = max(_LEAST_POOLED_SD, _LEAST_SD_PER_HEAP * at_end.mean())
    return bool(pooled < least**2 or (squares < _LEAST_OWN_SD**2 * df)[told].any())
