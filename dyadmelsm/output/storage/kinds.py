"""Values that are no records, each as a list of simpler ones: containers, tables and their cells."""

import datetime as dt
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.io.missing import trust_marks

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class Kind(NamedTuple):
    types: type | tuple[type, ...]
    split: Callable[[Any], Iterable[Any]]
    join: Callable[..., Any]


def kind_name(value: object) -> str | None:
    return next((name for name, kind in KINDS.items() if isinstance(value, kind.types)), None)


def _values(column: pd.Series | pd.Index) -> Any:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    return column.array if kind_name(column.array) else column.to_numpy(object)


def _series(values: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    # Without its dtype, pandas would read a column of objects as text or dates.
    return pd.Series(values, index, values.dtype, name, copy=False)


def _columns(frame: pd.DataFrame) -> list[Any]:
    return [
        frame.index,
        frame.columns,
        trust_marks(frame),
        *(_values(c) for _, c in frame.items()),
    ]


def _frame(index: pd.Index, names: pd.Index, marks: dict[Any, bool], *columns: Any) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
    frame.attrs = marks
    return frame.set_axis(index).set_axis(names, axis="columns")


def _categories(values: pd.Categorical) -> tuple[Any, ...]:
    used = values.remove_unused_categories()
    return used.codes, used.categories, bool(used.ordered)


def _text(values: Any) -> tuple[Any, ...]:
    codes, distinct = pd.factorize(values)
    return values.dtype.storage, values.dtype.na_value, codes.astype(np.int32), distinct.tolist()


def _from_text(storage: Any, missing: Any, codes: np.ndarray, distinct: list[str]) -> Any:
    return pd.array(distinct, pd.StringDtype(storage, missing)).take(codes, allow_fill=True)


def _from_masked(data: np.ndarray, mask: np.ndarray) -> Any:
    return _MASKED[{"f": 1, "b": 2}.get(data.dtype.kind, 0)](data, mask)


def _arrow(values: Any) -> tuple[np.ndarray]:
    array = pa.chunked_array(values.__arrow_array__()).combine_chunks()
    if pa.types.is_dictionary(array.type):
        used = array.indices.drop_null().unique().sort()
        codes = pa.array(pd.Index(used).get_indexer(pd.Index(array.indices)), mask=values.isna())
        array = pa.DictionaryArray.from_arrays(
            codes.cast(used.type), array.dictionary.take(used), ordered=array.type.ordered
        )
    batch, sink = pa.record_batch([array], ["values"]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write(batch)
    return (np.frombuffer(sink.getvalue(), np.uint8),)


def _from_arrow(stream: np.ndarray) -> Any:
    table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    table.validate(full=True)
    return pd.arrays.ArrowExtensionArray(table.column(0))


def _zone(zone: dt.tzinfo) -> tuple[str | float]:
    offset = zone.utcoffset(None)
    if offset is not None and not isinstance(zone, ZoneInfo):
        return (offset.total_seconds(),)
    return (pa.lib.tzinfo_to_string(zone),)


def _from_zone(zone: str | float) -> dt.tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))


def _zoned(utc: Any, zone: dt.tzinfo | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


def _dyad_data(
    frame: pd.DataFrame, keys: Any, index: Any, duplicates_dropped: int, scores: Any = ()
) -> DyadData:
    data = DyadData._restored(frame, keys, index)
    data.duplicates_dropped, data._scores = duplicates_dropped, dict(scores)
    return data


# The first that fits is taken, so a class stands before those that it derives from.
KINDS: dict[str, Kind] = {
    "tuple": Kind(tuple, iter, lambda *items: items),
    "list": Kind(list, iter, lambda *items: list(items)),
    "frozenset": Kind(frozenset, iter, lambda *items: frozenset(items)),
    "set": Kind(set, iter, lambda *items: set(items)),
    "dict": Kind(
        Mapping,
        lambda mapping: [item for pair in mapping.items() for item in pair],
        lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    ),
    "numpy scalar": Kind(np.generic, lambda x: [np.array([x])], lambda array: array[0]),
    "float": Kind(float, lambda x: [repr(x)], float),  # JSON has no NaN and no infinity
    "complex": Kind(complex, lambda x: [x.real, x.imag], complex),
    "decimal": Kind(Decimal, lambda x: [str(x)], Decimal),
    "bytes": Kind(bytes, lambda x: [x.hex()], bytes.fromhex),
    "NA": Kind(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": Kind(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "zone": Kind(dt.tzinfo, _zone, _from_zone),
    "timestamp": Kind(
        pd.Timestamp, lambda x: [x.asm8, x.tz], lambda utc, zone: _zoned(pd.Timestamp(utc), zone)
    ),
    "datetime": Kind(dt.datetime, lambda x: [pd.Timestamp(x)], lambda x: x.to_pydatetime()),
    "date": Kind(dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": Kind(dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "duration": Kind(pd.Timedelta, lambda x: [x.asm8], pd.Timedelta),
    "timedelta": Kind(dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "interval": Kind(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "period": Kind(
        pd.Period, lambda x: [x.ordinal, x.freqstr], lambda n, freq: pd.Period(ordinal=n, freq=freq)
    ),
    "categorical column": Kind(pd.Categorical, _categories, pd.Categorical.from_codes),
    "text column": Kind((pd.arrays.StringArray, pd.arrays.ArrowStringArray), _text, _from_text),
    "masked column": Kind(
        _MASKED, lambda x: [x.to_numpy(x.dtype.numpy_dtype, na_value=0), x.isna()], _from_masked
    ),
    "zoned column": Kind(
        pd.arrays.DatetimeArray,
        lambda x: [x.to_numpy(f"datetime64[{x.unit}]"), x.tz],
        lambda utc, zone: _zoned(pd.array(utc), zone),
    ),
    "period column": Kind(
        pd.arrays.PeriodArray,
        lambda x: [x.view(np.int64), x.freqstr],
        lambda ordinals, freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq).array,
    ),
    "interval column": Kind(
        pd.arrays.IntervalArray,
        lambda x: [x.left, x.right, x.closed],
        pd.arrays.IntervalArray.from_arrays,
    ),
    "sparse column": Kind(
        pd.arrays.SparseArray,
        lambda x: [x.to_dense(), x.fill_value],
        lambda dense, fill: pd.arrays.SparseArray(dense, fill_value=fill, dtype=dense.dtype),
    ),
    "arrow column": Kind(pd.arrays.ArrowExtensionArray, _arrow, _from_arrow),
    "range index": Kind(
        pd.RangeIndex,
        lambda x: [x.start, x.stop, x.step, x.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multi-index": Kind(
        pd.MultiIndex,
        lambda x: map(x.get_level_values, range(x.nlevels)),
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "index": Kind(
        pd.Index,
        lambda x: [_values(x), x.name],
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "series": Kind(pd.Series, lambda x: [_values(x), x.index, x.name], _series),
    "frame": Kind(pd.DataFrame, _columns, _frame),
    "dyad data": Kind(
        DyadData, lambda x: [x.frame, x.keys, x.index, x.duplicates_dropped, x._scores], _dyad_data
    ),
}
