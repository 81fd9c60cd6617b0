"""Records arithmetic as the list of operations that kernels/tape.py runs.

A `Line` stands for a number, and a NumPy array of them for a matrix. `RECORDING` stands for `numpy`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any

import numpy as np

from dyadmelsm.kernels import tape as kernel
from dyadmelsm.kernels.records import Scratch

type Number = Line | float
type Product = tuple[float, Number, Number | None]  # a weight and one or two factors

# The kernel has these only as sums of products.
_ADD, _MULTIPLY = -1, -2
_ON_NUMBERS = {
    _ADD: np.add,
    _MULTIPLY: np.multiply,
    kernel.DIVIDE: np.divide,
    kernel.MAXIMUM: np.maximum,
    kernel.GREATER: np.greater,
    kernel.EXP: np.exp,
    kernel.LOG: np.log,
    kernel.SQRT: np.sqrt,
    kernel.ARCTAN: np.arctan,
    kernel.SIN: np.sin,
    kernel.COS: np.cos,
}


def _apply(kind: int, *inputs: Number) -> Number:
    """Leaves out what is known beforehand, such as all terms of a cross-lag that is 0."""
    lines = [x for x in inputs if isinstance(x, Line)]
    if not lines:
        return float(_ON_NUMBERS[kind](*inputs))
    if (kind == _MULTIPLY and 0 in inputs) or (kind == kernel.DIVIDE and inputs[0] == 0):
        return 0.0
    if (kind == _ADD and 0 in inputs) or (kind == _MULTIPLY and 1 in inputs):
        return lines[0]
    if kind in (_ADD, _MULTIPLY):
        # In one order, so that a symmetric matrix has each of its entries once.
        inputs = tuple(sorted(inputs, key=lambda x: x.number if isinstance(x, Line) else -1))
    return lines[0].tape.line(kind, inputs, varies=any(line.varies for line in lines))


@dataclass(eq=False, slots=True)
class Line:
    """A number that the kernel will compute from others, or read from a `place`."""

    tape: "Tape"
    number: int
    kind: int
    inputs: tuple[Number, ...]
    place: int
    varies: bool  # from one of a couple's occasions to the next

    def _before(self, kind: int, other: Number) -> Any:
        return NotImplemented if isinstance(other, np.ndarray) else _apply(kind, self, other)

    def _after(self, kind: int, other: Number) -> Number:
        return _apply(kind, other, self)

    __add__ = __radd__ = partialmethod(_before, _ADD)
    __mul__ = __rmul__ = partialmethod(_before, _MULTIPLY)
    __truediv__ = partialmethod(_before, kernel.DIVIDE)
    __rtruediv__ = partialmethod(_after, kernel.DIVIDE)
    __gt__ = partialmethod(_before, kernel.GREATER)
    __neg__ = partialmethod(_after, _MULTIPLY, -1.0)

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __rsub__(self, other: Number) -> Number:
        return other + -self


@dataclass(eq=False)
class Tape:
    """Each line once, after those that it reads."""

    lines: dict[tuple[Any, ...], Line] = field(default_factory=dict)

    def line(
        self, kind: int, inputs: tuple[Number, ...] = (), place: int = 0, varies: bool = False
    ) -> Line:
        key = kind, inputs, place
        if key not in self.lines:
            self.lines[key] = Line(self, len(self.lines), kind, inputs, place, varies)
        return self.lines[key]


class Program:
    """What some results need of a tape: constants, then the steady lines, then those that vary."""

    def __init__(self, tape: Tape, results: Iterable[Number]) -> None:
        self._uses = Counter(results)
        self._kept = set(self._uses)
        for line in reversed(tape.lines.values()):
            if line in self._uses:
                self._uses.update(line.inputs)
        self._products: dict[Line, list[Product]] = {}
        for line in reversed(tape.lines.values()):
            if line in self._kept and line.kind in (_ADD, _MULTIPLY):
                self._products[line] = products = list(self._multiplied_out(line, 1.0))
                self._kept |= {x for _, *factors in products for x in factors if x is not None}
            elif line in self._kept:
                self._kept.update(line.inputs)
        self._constants = sorted(x for x in self._kept if not isinstance(x, Line))
        computed = (x for x in self._kept if isinstance(x, Line))
        self._computed = sorted(computed, key=lambda line: (line.varies, line.number))
        self._position = {x: i for i, x in enumerate([*self._constants, *self._computed])}

    def _multiplied_out(self, line: Line, weight: float) -> Iterator[Product]:
        """A sum or product that only this line reads needs no line of its own."""
        inputs = line.inputs
        if line.kind == _MULTIPLY:
            if isinstance(inputs[0], Line):
                yield weight, inputs[0], inputs[1]
                return
            weight, inputs = weight * inputs[0], inputs[1:]
        for x in inputs:
            is_part = isinstance(x, Line) and x.kind in (_ADD, _MULTIPLY)
            if isinstance(x, Line) and is_part and self._is_inlined(x, line):
                yield from self._multiplied_out(x, weight)
            else:
                yield weight, x, None

    def _is_inlined(self, part: Line, reader: Line) -> bool:
        return self._uses[part] == 1 and part.varies == reader.varies

    def positions(self, numbers: Any) -> Any:
        """The lines of an array of results."""
        return np.vectorize(self._position.__getitem__, otypes=[np.intp])(np.array(numbers, object))

    def fields(self) -> dict[str, Any]:
        position, weights = self._position, list(self._constants)
        lines = [(kernel.CONSTANT, i, i) for i in range(len(weights))]
        factors = [(-1, -1)] * len(weights)
        for line in self._computed:
            if products := self._products.get(line):
                lines.append((kernel.SUM, len(factors), len(factors) + len(products)))
                weights += [weight for weight, _, _ in products]
                factors += [(position[a], -1 if b is None else position[b]) for _, a, b in products]
            else:
                read = [position[x] for x in line.inputs] or [line.place]
                lines.append((line.kind, read[0], read[-1]))
        return {
            "lines": lines,
            "n_steady": len(lines) - sum(line.varies for line in self._computed),
            "factors": np.reshape(factors, (-1, 2)),
            "weights": weights,
            **dict.fromkeys(("value", "value_bar"), Scratch(len(lines))),
        }


def _inverse(matrix: Any) -> Any:
    """By Gauss and Jordan without pivoting, for matrices with a strong diagonal."""
    n = len(matrix)
    both = np.hstack([matrix, np.eye(n)])
    for i in range(n):
        both[i] = both[i] * (1 / both[i, i])
        both[i, i] = 1.0
        for j in (j for j in range(n) if j != i):
            both[j] = both[j] - both[i] * both[j, i]
            both[j, i] = 0.0
    return both[:, n:]


RECORDING: Any = SimpleNamespace(
    **{
        function.__name__: np.frompyfunc(partial(_apply, kind), function.nin, 1)
        for kind, function in _ON_NUMBERS.items()
    },
    tanh=lambda x: 1 - 2 / (RECORDING.exp(2 * x) + 1),
    swapaxes=np.swapaxes,
    linalg=SimpleNamespace(inv=_inverse),
)
