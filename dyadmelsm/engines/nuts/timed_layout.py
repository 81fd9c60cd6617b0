"""Records the arithmetic of probability/drift.py as the list of operations that a kernel runs."""

from dataclasses import dataclass
from functools import partial, partialmethod
from types import SimpleNamespace

import numpy as np

from dyadmelsm.density.timed_lags import gaps_of
from dyadmelsm.design.design import Series
from dyadmelsm.engines.nuts.rows_layout import RowsLayout
from dyadmelsm.kernels import fields
from dyadmelsm.kernels import timed_lags as kernel
from dyadmelsm.kernels.records import Scratch
from dyadmelsm.probability.drift import Drift, settled, step

type Number = _Line | float

_ON_NUMBERS = {
    kernel.MULTIPLY: np.multiply,
    kernel.ADD: np.add,
    kernel.SUBTRACT: np.subtract,
    kernel.DIVIDE: np.divide,
    kernel.MAXIMUM: np.maximum,
    kernel.GREATER: np.greater,
    kernel.EXP: np.exp,
    kernel.LOG: np.log,
    kernel.SQRT: np.sqrt,
    kernel.SIN: np.sin,
    kernel.COS: np.cos,
    kernel.ARCTAN: np.arctan,
}


def _apply(kind: int, *inputs: Number) -> Number:
    """Leaves out what is known beforehand, such as all terms of a cross-lag that is 0."""
    lines = [x for x in inputs if isinstance(x, _Line)]
    if not lines:
        return float(_ON_NUMBERS[kind](*inputs))
    if (kind == kernel.MULTIPLY and 0 in inputs) or (kind == kernel.DIVIDE and inputs[0] == 0):
        return 0.0
    if (kind == kernel.ADD and 0 in inputs) or (kind == kernel.SUBTRACT and inputs[1] == 0):
        return lines[0]
    if kind == kernel.MULTIPLY and 1 in inputs:
        return lines[0]
    return _Line(kind, inputs, varies=any(line.varies for line in lines))


@dataclass(frozen=True, eq=False)
class _Line:
    """A number that the kernel will compute from others, or read from a `place`."""

    kind: int
    inputs: tuple[Number, ...] = ()
    place: int = 0
    varies: bool = False  # from one of a couple's occasions to the next

    def _before(self, kind: int, other: Number) -> Number:
        return _apply(kind, self, other)

    def _after(self, kind: int, other: Number) -> Number:
        return _apply(kind, other, self)

    __add__ = __radd__ = partialmethod(_before, kernel.ADD)
    __mul__ = __rmul__ = partialmethod(_before, kernel.MULTIPLY)
    __sub__ = partialmethod(_before, kernel.SUBTRACT)
    __rsub__ = partialmethod(_after, kernel.SUBTRACT)
    __truediv__ = partialmethod(_before, kernel.DIVIDE)
    __rtruediv__ = partialmethod(_after, kernel.DIVIDE)
    __gt__ = partialmethod(_before, kernel.GREATER)
    __neg__ = partialmethod(_after, kernel.SUBTRACT, 0.0)


_RECORDING = SimpleNamespace(
    **{function.__name__: partial(_apply, kind) for kind, function in _ON_NUMBERS.items()}
)


def timed_record(rows: RowsLayout, crossed: bool) -> fields.TimedRecord:
    design, results = rows.design, _results(rows, crossed)
    needed: dict[Number, None] = {}

    def need(number: Number) -> None:
        if number not in needed:
            for each in number.inputs if isinstance(number, _Line) else ():
                need(each)
            needed[number] = None

    for result in results:
        need(result)
    constants = [x for x in needed if not isinstance(x, _Line)]
    computed = sorted((x for x in needed if isinstance(x, _Line)), key=lambda line: line.varies)
    position = {number: i for i, number in enumerate([*constants, *computed])}
    lines = [(kernel.CONSTANT, i, i) for i in range(len(constants))]
    for line in computed:
        read = [position[x] for x in line.inputs] or [line.place]
        lines.append((line.kind, read[0], read[-1]))
    due = np.ones(design.n_rows) if design.index.due is None else design.index.due.astype(float)
    known = [(gaps_of(design.index), design.rows_of(0))]
    known += [(due, design.rows_of(member)) for member in (0, 1)]
    return fields.TimedRecord(
        forward=kernel.set_steps().address,
        backward=kernel.steps_backward().address,
        lines=lines,
        n_steady=len(lines) - sum(line.varies for line in computed),
        results=[position[result] for result in results],
        constants=constants,
        known=rows.seats.pack(known, empty=1.0),
        **dict.fromkeys(("value", "value_bar"), Scratch(len(lines))),
    )


def _results(rows: RowsLayout, crossed: bool) -> list[Number]:
    """In the order of an outcome's `timed`."""
    slots, paired = rows.slots, rows.design.members(0) == 2

    def slope(slot: int) -> Number:
        terms = [term for term in rows.terms if term.slot == slot]
        varies = any(term.column or len(term.deviations) > 1 for term in terms)
        return _Line(kernel.SLOPE, place=slot, varies=varies) if terms else 0.0

    def scale(slot: int) -> Number:
        return _Line(kernel.SLOT, place=slot, varies=crossed or rows.varies(slot))

    a, b, c, d = (slope(slot) for member in (0, 1) for slot in slots.lags(Series(0, member)))
    log_sd1, log_sd2 = (scale(slots.first("sigma") + member) for member in (0, paired))
    gap, *due = (_Line(kernel.KNOWN, place=place, varies=True) for place in range(3))
    drift = Drift.of((a, b, c, d) if paired else (a, 0.0, 0.0, a), _RECORDING)
    fisher_z = scale(slots.first("rho")) if paired else 0.0
    stationary = settled(drift, log_sd1, log_sd2, fisher_z, _RECORDING)
    return [*step(drift, stationary, gap, _RECORDING), *due]
