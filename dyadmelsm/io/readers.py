"""From a path or a frame to a table of our own."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api import types

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.sources import remember_source
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.io import packages, spreadsheets
from dyadmelsm.io.cells import EMPTY, Origin, with_numbers
from dyadmelsm.io.columns import NESTED, column, respellings, spelled_as, trimmed
from dyadmelsm.io.missing import codes_by_column, without_codes
from dyadmelsm.io.packages import Labels

type Codes = float | str | Iterable[Any] | Mapping[Any, Any] | None  # that mean "missing"
type Source = pd.DataFrame | str | os.PathLike[str]

MAX_ROWS = 10_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_DATA = (".rds", ".rda", ".rdata")
_PARQUET, _FEATHER = (".parquet", ".pq"), (".feather", ".arrow", ".ipc")


@dataclass(frozen=True, eq=False)
class RawTable:
    """A frame whose index names each row as its owner would look it up, and how it was read."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    labels: dict[Hashable, Labels] = field(default_factory=dict)
    is_text: bool = False  # whether it comes from a text file or a workbook
    origin: Origin = field(default_factory=Origin)
    other_codes: dict[Hashable, Any] = field(default_factory=dict)  # of columns yet to be made


@checks_arguments
def read_table(
    source: Source,
    missing: Codes = None,
    sheet: str | None = None,
    decimal: str | None = None,
    labels: Collection[str] = (),
    codes: Collection[str] = (),
    ids: Collection[str] = (),
) -> pd.DataFrame:
    """A file as a DataFrame, read as `DyadData` reads it, for when that needs telling more.

    Parameters
    ----------
    source
        A path, or a pandas or polars frame.
    missing
        Codes that mean missing: a list for all columns, or a dict of lists by column. A column's
        empty list says that all its values are true, however far out they lie.
    sheet
        The sheet of a workbook, or the data frame of an R file, that holds several.
    decimal
        ``"."`` or ``","``, for numbers written as text; the other mark then groups thousands.
    labels, codes
        Columns with value labels that are to show their labels, or to stay numbers.
    ids
        Columns that name persons or groups. There ``1.10`` stays as written, and no code of a
        plain `missing` list applies.
    """
    if decimal not in (None, ".", ","):
        raise DataError(f'decimal must be "." or ",", not {decimal!r}.')
    table = _read(source, (), sheet)
    shown, coded = (
        [column(table.frame, spelled_as(name, table.frame.columns)).name for name in _each(names)]
        for names in (labels, codes)
    )
    keys = [spelled_as(name, table.frame.columns) for name in _each(ids)]
    return _decoded(table, missing, keys, shown, coded, decimal).frame


def read_keyed(
    source: Source,
    ids: Collection[str],
    role: str | None = None,
    missing: Codes = None,
    is_wide: bool = False,
) -> RawTable:
    """The table, with its key columns spelled as asked for.

    `ids` keep their numbers, since a couple or a day may well be numbered 99. No role is.
    For a wide table, `missing` may name variables of the long one: those go to `other_codes`.
    """
    keys = [*ids, *filter(None, [role])]
    table = _read(source, keys)
    renamed = respellings(table.frame.columns, keys)
    labels = {renamed.get(name, name): each for name, each in table.labels.items()}
    table = replace(table, frame=table.frame.rename(columns=renamed), labels=labels)
    if is_wide and isinstance(missing, Mapping):
        columns = table.frame.columns
        others = {n: codes for n, codes in missing.items() if spelled_as(n, columns) not in columns}
        missing = {name: codes for name, codes in missing.items() if name not in others}
        table = replace(table, other_codes=others)
    table = _decoded(table, missing, ids, [role], [name for name in ids if name != role])
    if role in labels:
        # As text, so that the roles come in the same order from every kind of file.
        table.frame[role] = table.frame[role].astype(str)
    return table


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise DataError(
            f"The data have more than {MAX_ROWS:,} rows, which is the limit. Analyse a sample of "
            "the couples, or average the rows over longer spans of time."
        )


def _each(names: Collection[str]) -> Collection[str]:
    return [names] if isinstance(names, str) else names


def _read(source: Any, keys: Collection[str], sheet: str | None = None) -> RawTable:
    if type(source).__module__.startswith("polars") and hasattr(source, "lazy"):
        source = source.lazy().head(MAX_ROWS + 1).collect().to_pandas()
    if isinstance(source, pd.DataFrame):
        check_rows(len(source))
        _refuse_label_rows(source)
        usable_names = source.index.is_unique and source.index.nlevels == 1
        return RawTable(source.rename_axis(None) if usable_names else source.reset_index(drop=True))
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Pass a DataFrame or a path, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise DataError(f'There is no file "{path}". Check the path.')
    remember_source(path)
    try:
        table = _read_file(path, keys, sheet)
    except (DataError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise DataError(
            f'"{path}" cannot be read ({str(error).strip()}). Check that its ending says what it '
            "is, and correct it or save it again."
        ) from error
    check_rows(len(table.frame))
    frame = _without_empty_rows(table.frame)
    if empty := len(table.frame) - len(frame):
        table.notes.append(f"Left out: {counted(empty, 'empty row')}.")
    return replace(table, frame=frame)


def _refuse_label_rows(frame: pd.DataFrame) -> None:
    """Declaring their text missing would leave them as rows, of a couple named "Couple"."""
    is_all_text = all(dtype in ("str", "object") for dtype in frame.dtypes)
    if is_all_text and (count := spreadsheets.label_rows(frame)):
        raise DataError(
            f"The table begins with {counted(count, 'row')} of labels, not of answers, as in an "
            f"export from Qualtrics. Pass the path of the file, or frame.iloc[{count}:]."
        )


def _read_file(path: Path, keys: Collection[str], sheet: str | None) -> RawTable:
    ending, most = path.suffix.lower(), MAX_ROWS + 1
    if ending in _WORKBOOKS:
        frame, notes, origin = spreadsheets.read_workbook(path, most, sheet, keys)
        return RawTable(frame, notes, is_text=True, origin=origin)
    if ending in packages.READSTAT:
        frame, labels = packages.read_readstat(path, most)
    elif ending in _R_DATA:
        frame, labels = packages.read_r_data(path, sheet)
    elif ending in _PARQUET + _FEATHER:
        frame, labels = _read_arrow(path, is_parquet=ending in _PARQUET), {}
    else:
        frame, notes, origin = spreadsheets.read_delimited(path, most)
        return RawTable(frame, notes, is_text=True, origin=origin)
    frame = frame.rename(columns=trimmed).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return RawTable(frame, [], {trimmed(name): each for name, each in labels.items()})


def _read_arrow(path: Path, is_parquet: bool) -> pd.DataFrame:
    from pyarrow import dataset

    check_rows(dataset.dataset(path, format="parquet" if is_parquet else "feather").count_rows())
    frame = pd.read_parquet(path) if is_parquet else pd.read_feather(path)
    for name, values in frame.items():
        if values.dtype == object and values.map(types.is_list_like).any():
            frame[name] = NESTED
    return frame.reset_index() if any(frame.index.names) else frame


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.shape[1] == 1:
        return frame
    empty = frame
    for position in range(frame.shape[1]):
        values = empty.iloc[:, position]
        is_blank = values.isna()
        if values.dtype == "str":
            is_blank |= values.str.strip().isin([*EMPTY, NESTED])
        if not is_blank.any():
            return frame
        empty = empty[is_blank]
    return frame.drop(index=empty.index)


def _decoded(
    table: RawTable,
    missing: Codes,
    ids: Collection[Hashable],
    shown: Collection[Hashable],
    coded: Collection[Hashable],
    decimal: str | None = None,
) -> RawTable:
    """Missing codes go first, so that no code makes a column text, and no label of one categories."""
    codes = codes_by_column(table.frame, missing, ids)
    frame, count = without_codes(table.frame, codes)
    notes = list(table.notes)
    if table.is_text or decimal:
        frame, on_numbers = with_numbers(frame, decimal, table.origin, ids)
        # A code such as -99,0 shows only now.
        frame, more = without_codes(frame, codes)
        count, notes = count + more, notes + on_numbers
    as_labels, as_numbers = [], []
    for name, labels in table.labels.items():
        labels = labels.without(codes.get(name, []))
        if name in coded or not labels.by_code:
            continue
        if name in shown or labels.are_categories(column(frame, name)):
            frame[name] = labels.shown(column(frame, name))
            as_labels.append(name)
        else:
            as_numbers.append(name)
    if any(codes.values()):
        notes.append(f"Made missing: {counted(count, 'coded value')}.")
    if as_labels:
        notes.append(f"Shown by their value labels: {listing(as_labels, 20)}.")
    if as_numbers:
        notes.append(f"Labelled, but kept as numbers: {listing(as_numbers, 20)}.")
    return replace(table, frame=frame, notes=notes, labels={})
