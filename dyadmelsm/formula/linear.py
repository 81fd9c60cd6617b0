"""A factor as a weighted sum of variables: whose value each is, of when, or their mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dyadmelsm.formula.syntax import Node


@dataclass(frozen=True)
class Reading:
    """A variable of the person or the partner, `lag` occasions ago; or its `level` over all."""

    variable: Node
    of_partner: bool = False
    lag: int = 0
    level: bool = False


@dataclass(frozen=True)
class LinearForm:
    weights: dict[Reading, float]
    constant: float = 0.0

    def __add__(self, other: "LinearForm") -> "LinearForm":
        weights = dict(self.weights)
        for reading, weight in other.weights.items():
            weights[reading] = weights.get(reading, 0.0) + weight
        return LinearForm({k: w for k, w in weights.items() if w}, self.constant + other.constant)

    def __mul__(self, factor: float) -> "LinearForm":
        return LinearForm({k: factor * w for k, w in self.weights.items()}, factor * self.constant)

    def __sub__(self, other: "LinearForm") -> "LinearForm":
        return self + other * -1.0

    def shifted(self, by: float) -> "LinearForm":
        return replace(self, constant=self.constant + by)

    def _moved(self, move: Callable[[Reading], Reading]) -> "LinearForm":
        each = (LinearForm({move(reading): weight}) for reading, weight in self.weights.items())
        return sum(each, LinearForm({}, self.constant))

    def of_partner(self) -> "LinearForm":
        return self._moved(lambda x: replace(x, of_partner=not x.of_partner))

    def lagged(self, steps: int) -> "LinearForm":
        return self._moved(lambda x: x if x.level else replace(x, lag=x.lag + steps))

    def level(self) -> "LinearForm":
        return self._moved(lambda x: replace(x, lag=0, level=True))
