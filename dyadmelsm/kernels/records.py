"""Named arrays that reach a kernel through one pointer.

A C callback gets a single address, and has no use for reference counts. A Record is declared and
filled in Python; inside a kernel its fields are plain views, indexed from 0 without any check.
"""

import operator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dyadmelsm.kernels.lanes import WIDTH, lanes_type

_WORDS_PER_FIELD = 4  # a number, or an address and up to three lengths
_ALIGNMENT = 8 * WIDTH
_WORD = ir.IntType(64)


class ViewType(types.Type):
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(name=f"View({dtype}, {ndim})")


class RecordType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name=name)


Int = Annotated[int, types.int64]
Ints1 = Annotated[Any, ViewType(types.int64, 1)]
Ints2 = Annotated[Any, ViewType(types.int64, 2)]
Floats1 = Annotated[Any, ViewType(types.float64, 1)]
Floats2 = Annotated[Any, ViewType(types.float64, 2)]
Lanes1 = Annotated[Any, ViewType(lanes_type, 1)]
Lanes2 = Annotated[Any, ViewType(lanes_type, 2)]
Lanes3 = Annotated[Any, ViewType(lanes_type, 3)]


@dataclass(frozen=True)
class Scratch:
    """A field that kernels write to, so that every copy of the record has its own.

    `start` is its shape, lanes apart, or its first contents.
    """

    start: Any


class Record:
    """Subclasses declare fields as annotations: those above, a Record, or a list of Records."""

    kind: ClassVar[RecordType]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: _field_type(hint) for name, hint in hints.items() if name != "kind"}
        cls.kind = RecordType(cls.__name__, fields)

    def __init__(self, **given: Any) -> None:
        if set(given) != set(self.kind.fields):
            raise TypeError(f"Missing or unknown fields: {set(given) ^ set(self.kind.fields)}")
        self._given = given
        self._held: list[np.ndarray] = []
        self._header = np.zeros((len(given), _WORDS_PER_FIELD), np.int64)
        for words, (name, kind) in zip(self._header, self.kind.fields.items(), strict=True):
            value = given[name]
            if isinstance(kind, ViewType):
                array = _array(value, kind)
                self._held.append(array)
                words[: 1 + kind.ndim] = array.ctypes.data, *array.shape[: kind.ndim]
                if not isinstance(kind.dtype, RecordType):
                    value = array
                    given[name] = given[name] if isinstance(given[name], Scratch) else array
            else:
                words[0] = value.address if isinstance(value, Record) else value
            setattr(self, name, value)

    @property
    def address(self) -> int:
        return self._header.ctypes.data

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that would make this record again."""
        return dict(self._given)

    def copy(self) -> Self:
        """The same data with scratch of its own, for another thread."""

        def copied(value: Any) -> Any:
            if isinstance(value, list):
                return [copied(item) for item in value]
            return value.copy() if isinstance(value, Record) else value

        return type(self)(**{name: copied(value) for name, value in self._given.items()})


def _field_type(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        return hint.__metadata__[0]
    return ViewType(hint.__args__[0].kind, 1) if hasattr(hint, "__args__") else hint.kind


def _array(value: Any, kind: ViewType) -> np.ndarray:
    if isinstance(kind.dtype, RecordType):
        return np.array([record.address for record in value], np.int64)
    tail = (WIDTH,) if kind.dtype == lanes_type else ()
    own = isinstance(value, Scratch)
    if own:
        start = value.start
        value = start if isinstance(start, np.ndarray) else np.zeros((*np.atleast_1d(start), *tail))
    value = np.ascontiguousarray(value, np.int64 if kind.dtype == types.int64 else np.float64)
    if value.shape[kind.ndim :] != tail or value.ndim < kind.ndim:
        raise TypeError(f"An array of shape {value.shape} is no {kind}.")
    if not own and not (tail and value.ctypes.data % _ALIGNMENT):
        return value
    room = np.empty(value.nbytes + 2 * _ALIGNMENT, np.uint8)
    skip = -room.ctypes.data % _ALIGNMENT
    aligned = room[skip : skip + value.nbytes].view(value.dtype).reshape(value.shape)
    aligned[...] = value
    return aligned


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, _WORD)


@register_model(ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, kind: ViewType) -> None:
        shape = types.UniTuple(types.int64, kind.ndim)
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("shape", shape)])


@infer_getattr
class _Fields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return record.fields.get(name)


def _view(context: Any, builder: Any, kind: ViewType, pointer: Any, shape: list[Any]) -> Any:
    view = cgutils.create_struct_proxy(kind)(context, builder)
    view.data = builder.bitcast(pointer, view.data.type)
    view.shape = cgutils.pack_array(builder, shape)
    return view._getvalue()


@lower_getattr_generic(RecordType)
def _read_field(context: Any, builder: Any, record: RecordType, address: Any, name: str) -> Any:
    header = builder.inttoptr(address, _WORD.as_pointer())
    first, kind = _WORDS_PER_FIELD * list(record.fields).index(name), record.fields[name]

    def word(offset: int) -> Any:
        value = builder.load(builder.gep(header, [_WORD(first + offset)]))
        # The header never changes, so its loads may leave every loop.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if not isinstance(kind, ViewType):
        return word(0)
    pointer = builder.inttoptr(word(0), cgutils.voidptr_t)
    return _view(context, builder, kind, pointer, [word(1 + axis) for axis in range(kind.ndim)])


def _item_type(view: Any, index: Any) -> Any:
    indices = index if isinstance(index, types.BaseTuple) else [index]
    if not isinstance(view, ViewType) or not all(isinstance(i, types.Integer) for i in indices):
        return None
    left = view.ndim - len(indices)
    return ViewType(view.dtype, left) if left > 0 else view.dtype if left == 0 else None


def _unpacked(context: Any, builder: Any, kind: ViewType, value: Any) -> tuple[Any, list[Any]]:
    view = cgutils.create_struct_proxy(kind)(context, builder, value)
    return view.data, cgutils.unpack_tuple(builder, view.shape)


def _tune_for_lanes(function: Any) -> None:
    # Loops over views have a few turns each. Unrolled, they run and compile more slowly.
    function.attributes.add("optsize")
    # Or every vector that is set aside on the stack would straddle two cache lines.
    function.attributes.alignstack = 64


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, list[Any]]:
    """The address of an item or a sub-view, and the shape that remains."""
    _tune_for_lanes(builder.function)
    data, shape = _unpacked(context, builder, signature.args[0], args[0])
    is_tuple = isinstance(signature.args[1], types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, args[1]) if is_tuple else [args[1]]
    offset = _WORD(0)
    for axis, length in enumerate(shape):
        offset = builder.mul(offset, length)
        offset = builder.add(offset, indices[axis]) if axis < len(indices) else offset
    return builder.gep(data, [offset], inbounds=True), shape[len(indices) :]


type_callable(operator.getitem)(lambda _: _item_type)
type_callable(operator.setitem)(
    lambda _: lambda view, index, x: types.none if _item_type(view, index) == x else None
)
type_callable(len)(lambda _: lambda view: types.int64 if isinstance(view, ViewType) else None)


@lower_builtin(operator.getitem, ViewType, types.Any)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer, shape = _locate(context, builder, signature, args)
    if shape:
        return _view(context, builder, signature.return_type, pointer, shape)
    return builder.load(pointer)


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _locate(context, builder, signature, args)[0])
    return context.get_dummy_value()


@lower_builtin(len, ViewType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _unpacked(context, builder, signature.args[0], args[0])[1][0]


@intrinsic
def flat(_: Any, view: Any) -> Any:
    """All the floats of a view, lanes included, in one row."""
    result = ViewType(types.float64, 1)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, shape = _unpacked(context, builder, view, args[0])
        size = _WORD(WIDTH if view.dtype == lanes_type else 1)
        for length in shape:
            size = builder.mul(size, length)
        return _view(context, builder, result, data, [size])

    return result(view), lower


@intrinsic
def call(_: Any, address: Any, args: Any) -> Any:
    """Calls the C function at an address. It returns a float, and takes a view as a pointer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = [
            _unpacked(context, builder, kind, value)[0] if isinstance(kind, ViewType) else value
            for kind, value in zip(args, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in unpacked])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.float64(address, args), lower
