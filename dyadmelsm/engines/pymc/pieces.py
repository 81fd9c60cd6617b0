"""A vector that is kept in pieces, so that each node of a graph depends only on what it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.probability.links import Array


@dataclass(eq=False)
class Pieces:
    """Stands in for a vector in `density/`, which reads it as `vector[..., places]`.

    There, a place of -1 and the slice `:1` are only read for their shape. Here they give zeros, as
    do places that no piece holds. Of two pieces that hold a place, the first is read.
    """

    size: int
    tensors: list[Array] = field(default_factory=list)
    places: list[Integers] = field(default_factory=list)

    def add(self, places: Sequence[int] | Integers, tensor: Array) -> None:
        self.places.append(np.ravel(places).astype(int))
        self.tensors.append(pt.as_tensor(tensor).ravel())

    def holding(self, tensors: Sequence[Array]) -> "Pieces":
        return Pieces(self.size, list(tensors), self.places)

    def whole(self) -> Array:
        return self[np.arange(self.size)]

    def __getitem__(self, key: Any) -> Array:
        wanted = _places(key)
        position, read, length = np.full(wanted.shape, -1), [], 0
        for places, tensor in zip(self.places, self.tensors, strict=True):
            if (new := (position < 0) & np.isin(wanted, places)).any():
                order = np.argsort(places, kind="stable")
                position[new] = length + order[np.searchsorted(places[order], wanted[new])]
                read.append(tensor)
                length += len(places)
        if not read:
            return pt.constant(np.zeros(wanted.shape))
        if (position < 0).any():
            read.append(np.zeros(1))
            length += 1
        joined = pt.specify_shape(pt.concatenate(read), length)
        if position.size == length and (position.ravel() == np.arange(length)).all():
            return joined.reshape(wanted.shape)
        return joined[position.ravel() % length].reshape(wanted.shape)


@dataclass(eq=False)
class Combined:
    """`weights @ pieces`, read in the same way."""

    weights: Floats
    pieces: Pieces

    def __getitem__(self, key: Any) -> Array:
        wanted = _places(key)
        rows = self.weights[wanted.ravel()] * (wanted.reshape(-1, 1) >= 0)
        if np.array_equal(rows, wanted.reshape(-1, 1) == np.arange(len(self.weights))):
            return self.pieces[wanted]
        read = np.flatnonzero(rows.any(axis=0))
        return (rows[:, read] @ self.pieces[read]).reshape(wanted.shape)


def _places(key: Any) -> Integers:
    key = key[-1] if isinstance(key, tuple) and key[0] is Ellipsis else key
    return np.array([-1]) if isinstance(key, slice) and key == slice(1) else np.asarray(key, int)


def by_kind(places: Integers, kind: Callable[[int], str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for place in np.unique(places).tolist():
        found.setdefault(kind(place), []).append(place)
    return found
