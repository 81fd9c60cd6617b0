"""From a path or a frame to a table of our own."""

import os
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dyadmelsm._util.sources import remember_source
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.io import packages, sheets
from dyadmelsm.io.columns import column, respellings, spelled_as, trimmed
from dyadmelsm.io.labels import Labels
from dyadmelsm.io.missing import codes_by_column, without_codes

type Source = pd.DataFrame | str | os.PathLike[str]

MAX_ROWS = 10_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_DATA = (".rds", ".rda", ".rdata")


@dataclass(frozen=True, eq=False)
class RawTable:
    """A frame whose index names each row as its owner would look it up, and how it was read."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    labels: dict[Hashable, Labels] = field(default_factory=dict)
    is_text: bool = False  # then no categories in it have an order that the user gave


def read_table(
    source: Source,
    missing: object = None,
    sheet: str | None = None,
    decimal: str | None = None,
    labels: Collection[str] = (),
    codes: Collection[str] = (),
) -> pd.DataFrame:
    """A file as a DataFrame, read as `DyadData` reads it, for when that needs telling more.

    Parameters
    ----------
    source
        A path, or a pandas or polars frame.
    missing
        Codes that mean missing: a list for all columns, or a dict of lists by column.
    sheet
        The sheet of a workbook, or the data frame of an R file, that holds several.
    decimal
        ``"."`` or ``","``, for a text file; the other mark then groups thousands.
    labels, codes
        Columns with value labels that are to show their labels, or to stay numbers.
    """
    if decimal not in (None, ".", ","):
        raise DataError(f'decimal must be "." or ",", not {decimal!r}.')
    table = _read(source, (), sheet, decimal)
    shown, coded = (
        [column(table.frame, spelled_as(name, table.frame.columns)).name for name in _each(names)]
        for names in (labels, codes)
    )
    return _decoded(table, missing, (), shown, coded).frame


def read_keyed(
    source: Source, ids: Collection[str], role: str | None = None, missing: object = None
) -> RawTable:
    """The table, with its key columns spelled as asked for.

    `ids` keep their numbers, since a couple or a day may well be numbered 99. No role is.
    """
    keys = [*ids, *filter(None, [role])]
    table = _read(source, keys, role=role)
    renamed = respellings(table.frame.columns, keys)
    labels = {renamed.get(name, name): each for name, each in table.labels.items()}
    table = replace(table, frame=table.frame.rename(columns=renamed), labels=labels)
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


def _read(
    source: Any,
    keys: Collection[str],
    sheet: str | None = None,
    decimal: str | None = None,
    role: str | None = None,
) -> RawTable:
    if type(source).__module__.startswith("polars") and hasattr(source, "lazy"):
        source = source.lazy().head(MAX_ROWS + 1).collect().to_pandas()
    if isinstance(source, pd.DataFrame):
        check_rows(len(source))
        usable_names = source.index.is_unique and source.index.nlevels == 1
        return RawTable(source.rename_axis(None) if usable_names else source.reset_index(drop=True))
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Pass a DataFrame or a path, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise DataError(f'There is no file "{path}". Check the path.')
    remember_source(path)
    try:
        table = _read_file(path, keys, sheet, decimal, role)
    except (DataError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise DataError(
            f'"{path}" cannot be read ({str(error).strip()}). Check that its ending says what it '
            "is, and correct it or save it again."
        ) from error
    check_rows(len(table.frame))
    frame = _without_empty_rows(table.frame)
    empty = len(table.frame) - len(frame)
    notes = [f"Left out: {counted(empty, 'empty row')}."] * bool(empty)
    return replace(table, frame=frame, notes=table.notes + notes)


def _read_file(
    path: Path, keys: Collection[str], sheet: str | None, decimal: str | None, role: str | None
) -> RawTable:
    ending, most = path.suffix.lower(), MAX_ROWS + 1
    if ending in _WORKBOOKS:
        return RawTable(*sheets.read_workbook(path, most, sheet, keys))
    if ending in packages.READSTAT:
        frame, labels = packages.read_readstat(path, most)
    elif ending in _R_DATA:
        frame, labels = packages.read_r_data(path, sheet)
    elif ending in (".parquet", ".pq"):
        frame, labels = _read_parquet(path), {}
    else:
        return RawTable(*sheets.read_delimited(path, most, decimal, role), is_text=True)
    frame = frame.rename(columns=trimmed).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return RawTable(frame, [], {trimmed(name): each for name, each in labels.items()})


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    check_rows(parquet.read_metadata(path).num_rows)
    frame = pd.read_parquet(path)
    return frame.reset_index() if any(frame.index.names) else frame


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    full = (not values.hasnans and values.dtype.kind in "iuf" for _, values in frame.items())
    if frame.shape[1] == 1 or any(full):
        return frame
    blank = frame.isna().to_numpy(copy=True)
    for position, (_, values) in enumerate(frame.items()):
        if isinstance(values.dtype, pd.StringDtype):
            blank[:, position] |= (values.str.strip() == "").to_numpy()
    return frame[~blank.all(axis=1)]


def _decoded(
    table: RawTable,
    missing: object,
    keep: Collection[Hashable],
    shown: Collection[Hashable],
    coded: Collection[Hashable],
) -> RawTable:
    """Missing codes go first, so that the label of one cannot turn a rating into categories."""
    codes = codes_by_column(table.frame, missing, keep)
    frame, count = without_codes(table.frame, codes)
    as_labels, as_numbers = [], []
    for name, labels in table.labels.items():
        labels = labels.without(codes.get(name, []))
        if name in coded or not labels.by_code:
            continue
        if name in shown or labels.are_categories(frame[name]):
            frame[name] = labels.shown(frame[name])
            as_labels.append(name)
        else:
            as_numbers.append(name)
    notes = [
        *[f"Made missing: {counted(count, 'coded value')}."] * bool(codes),
        *[f"Shown by their value labels: {listing(as_labels, 20)}."] * bool(as_labels),
        *[f"Labelled, but kept as numbers: {listing(as_numbers, 20)}."] * bool(as_numbers),
    ]
    return RawTable(frame, table.notes + notes, is_text=table.is_text)
