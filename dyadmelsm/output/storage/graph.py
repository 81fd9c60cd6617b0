"""Objects as a list of JSON nodes and a list of arrays, and back.

A node is `[kind, part, ...]`, or `[record, {field: part}]`. A part is a JSON scalar, or `[n]` for
the object of an earlier node, so what was one object is one again. Kinds and records are looked up
in two fixed tables: no name in a file is ever imported or called.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from dyadmelsm.output.storage import records
from dyadmelsm.output.storage.kinds import KINDS, kind_name

type Nodes = list[list[Any]]

_SCALARS = (str, int, bool, type(None))


def encode(root: object, arrays: Sequence[np.ndarray] = ()) -> tuple[Nodes, list[np.ndarray]]:
    """The nodes, of which the last is the root, and their arrays, which start with those given."""
    encoder = _Encoder(arrays)
    encoder.part(root)
    return encoder.nodes, encoder.arrays


def decode(nodes: Nodes, arrays: Sequence[np.ndarray]) -> Any:
    objects: list[Any] = []
    taken: set[int] = set()

    def value(part: Any) -> Any:
        return objects[part[0]] if isinstance(part, list) else part

    def array(number: int, shape: tuple[int, ...], transposed: bool, writeable: bool) -> np.ndarray:
        # Arrays that were only equal must not share their memory.
        found = arrays[number].copy() if number in taken else arrays[number].view()
        taken.add(number)
        found = found.T if transposed else found
        if found.shape != shape:
            return np.broadcast_to(found, shape)
        found.flags.writeable = writeable
        return found

    for kind, *parts in nodes:
        if kind == "array":
            objects.append(array(*map(value, parts)))
        elif kind == "objects":
            objects.append(_objects(*map(value, parts)))
        elif kind in KINDS:
            objects.append(KINDS[kind].join(*map(value, parts)))
        elif parts and isinstance(parts[0], dict):
            objects.append(records.restored(kind, {k: value(v) for k, v in parts[0].items()}))
        else:
            raise records.UnknownRecordError(kind)
    return objects[-1]


def _objects(shape: tuple[int, ...], *cells: Any) -> np.ndarray:
    return np.fromiter(cells, object, len(cells)).reshape(shape)


class _Encoder:
    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.nodes: Nodes = []
        self.arrays = list(arrays)
        self._given = {id(array): number for number, array in enumerate(arrays)}
        self._alike: dict[tuple[Any, ...], list[int]] = {}
        # Each object is held, since the id of one that is gone may be given to another.
        self._seen: dict[int, tuple[int, object]] = {}

    def part(self, value: Any) -> Any:
        if type(value) in _SCALARS or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) not in self._seen:
            self.nodes.append(self._node(value))
            self._seen[id(value)] = len(self.nodes) - 1, value
        return [self._seen[id(value)][0]]

    def _node(self, value: Any) -> list[Any]:
        if name := records.record_name(value):
            return [name, {k: self.part(v) for k, v in records.fields_of(name, value).items()}]
        if isinstance(value, np.ndarray) and value.dtype == object:
            return ["objects", self.part(value.shape), *map(self._cell, value.flat)]
        if isinstance(value, np.ndarray):
            return ["array", *map(self.part, self._array(value))]
        # A named tuple would come back without its names.
        if (name := kind_name(value)) is None or hasattr(type(value), "_fields"):
            raise TypeError(f"A {type(value).__name__} cannot be saved. Add it to records.py.")
        return [name, *map(self.part, KINDS[name].split(value))]

    def _cell(self, value: Any) -> Any:
        """A cell of a user's own class becomes its text, which is all that a model reads of it."""
        try:
            return self.part(value)
        except TypeError:
            return str(value)

    def _array(self, array: np.ndarray) -> tuple[int, tuple[int, ...], bool, bool]:
        if id(array) in self._given:
            return self._given[id(array)], array.shape, False, array.flags.writeable
        once = array[(*(slice(None) if step else slice(1) for step in array.strides), ...)]
        transposed = once.flags.f_contiguous and not once.flags.c_contiguous
        number = self._stored(np.asarray(once.T if transposed else once, order="C"))
        return number, array.shape, transposed, array.flags.writeable

    def _stored(self, array: np.ndarray) -> int:
        content = as_bytes(array)
        alike = self._alike.setdefault((array.dtype.str, array.shape, zlib.crc32(content.data)), [])
        for number in alike:
            if np.array_equal(as_bytes(self.arrays[number]), content):
                return number
        alike.append(len(self.arrays))
        self.arrays.append(array)
        return alike[-1]


def as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
