"""A rating scale's steps and ends: what an answer says of the latent value, and the reverse."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.errors import listing

NO_ENDS = (-inf, inf)
_MOST_SUMMED = 300  # steps; finer ones do not move a mean
_OPEN_STEPS = 30  # those that are summed towards an open end


@dataclass(frozen=True)
class RatingScale:
    bounds: tuple[float, float] = NO_ENDS  # answers there or beyond are censored
    step: float = 0.0  # 0 for exact answers; the usual one of uneven steps
    origin: float = 0.0  # one possible answer, from which even steps count
    marks: tuple[float, ...] = ()  # the possible answers, if the steps are uneven

    @property
    def ends(self) -> list[float]:
        return [end for end in self.bounds if np.isfinite(end)]

    @property
    def has_one_cut(self) -> bool:
        return bool(self.step and np.ptp(self.position(np.array(self.bounds))) < 1.5)

    def at_end(self, y: Floats) -> Mask:
        return (y <= self.bounds[0]) | (y >= self.bounds[1])

    def interval(self, y: Floats) -> tuple[Floats, Floats]:
        """What an answer says of the latent value. Equal ends mean exactly.

        An answer between two steps stands for one step around itself.
        """
        low, high = self.bounds
        y = np.clip(y, low, high)
        if self.marks:
            below, above = (self._value(self.position(y) + half) for half in (-0.5, 0.5))
        else:
            below, above = y - self.step / 2, y + self.step / 2
        return np.where(y <= low, -inf, below), np.where(y >= high, inf, above)

    def answer(self, latent: Floats) -> Floats:
        if self.step:
            latent = self._value(np.round(self.position(latent)))
        return np.clip(latent, *self.bounds)

    def mean(
        self, above: Callable[[float], Floats], excess: Callable[[float], Floats], mu: Floats
    ) -> Floats:
        """The expected answer, from P(latent > x) and E max(latent - x, 0) as functions of x."""

        def unrounded(start: float, stop: float) -> Floats | float:
            if start == stop:
                return 0.0
            return excess(start) - (excess(stop) if stop < inf else 0.0)

        low, high = self.bounds
        codes, cuts = self._summed_steps()
        if not len(codes):
            return mu
        total = codes[0] + sum(
            rise * above(cut) for rise, cut in zip(np.diff(codes), cuts, strict=True)
        )
        total = total + unrounded(codes[-1], high)
        if low == -inf:
            return total + mu - codes[0] - excess(codes[0])
        return total + (low - codes[0]) + unrounded(low, codes[0])

    def _summed_steps(self) -> tuple[Floats, Floats]:
        """Possible answers, and the cuts between them. Beyond them, rounding is ignored."""
        if self.step:
            first, last = np.round(self.position(np.array(self.bounds)))
            if self.marks:
                first, last = np.nan_to_num([first, last], neginf=0, posinf=len(self.marks) - 1)
            else:
                first, last = np.nan_to_num([first, last], neginf=-_OPEN_STEPS, posinf=_OPEN_STEPS)
            if 0 < last - first <= _MOST_SUMMED:
                places = np.arange(first, last + 1)
                return np.clip(self._value(places), *self.bounds), self._value(places[1:] - 0.5)
        return np.array(self.ends[:1]), np.empty(0)

    def position(self, values: Floats) -> Floats:
        """In steps, with the possible answers at whole numbers."""
        if not self.marks:
            return (values - self.origin) / self.step
        return _extended(values, *self._knots[::-1])

    def _value(self, position: Floats) -> Floats:
        if not self.marks:
            return self.origin + self.step * position
        return _extended(position, *self._knots)

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """The positions and values of the marks, and of the cuts between them.

        The cuts lie on a monotone cubic through the marks (Fritsch & Butland, 1984). For a
        transformed item that is near the transform of its own midpoints.
        """
        marks = np.array(self.marks)
        gaps = np.diff(marks)
        inner = 2 / (1 / gaps[1:] + 1 / gaps[:-1])
        outer = gaps[[0, -1]] ** 2 / inner[[0, -1]] if len(inner) else gaps[[0, 0]]
        first, last = np.minimum(outer, 2 * gaps[[0, -1]])
        values = np.repeat(marks, 2)[:-1]
        values[1::2] += gaps / 2 - np.diff([first, *inner, last]) / 8
        return np.arange(len(values)) / 2, values

    @property
    def steps_in_words(self) -> str:
        if not self.marks:
            return f"steps of {self.step:.3g}"
        gaps = np.diff(self.marks)
        return f"uneven steps of {gaps.min():.3g} to {gaps.max():.3g}"

    def shares_in_words(self, y: Floats) -> str:
        low, high = self.bounds
        return listing(
            f"{end:g}{beyond if (y[at] != end).any() else ''} ({_percent(at.mean())} of the answers)"
            for end, at, beyond in ((low, y <= low, " or below"), (high, y >= high, " or above"))
            if np.isfinite(end)
        )


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def _extended(x: Floats, known: Floats, values: Floats) -> Floats:
    """Linear interpolation, which goes on beyond the outermost knots."""
    first, last = (np.diff(values) / np.diff(known))[[0, -1]]
    below, above = np.minimum(x - known[0], 0), np.maximum(x - known[-1], 0)
    return np.interp(x, known, values) + first * below + last * above
