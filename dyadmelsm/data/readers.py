"""From a path or a DataFrame to a table of our own."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from pandas.api import types

from dyadmelsm.errors import DataError

type Source = pd.DataFrame | str | os.PathLike[str]

_FIRST_ROW_UNDER_HEADER = 2


def read_table(source: Source) -> pd.DataFrame:
    """A table whose index names each row as its owner would look it up."""
    if isinstance(source, pd.DataFrame):
        usable_names = source.index.is_unique and source.index.nlevels == 1
        return source.rename_axis(None) if usable_names else source.reset_index(drop=True)
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Pass a pandas DataFrame or a path, not a {type(source).__name__}.")
    return _read_csv(Path(source).expanduser())


def _read_csv(path: Path) -> pd.DataFrame:
    remedy = (
        "Save it as a comma-separated UTF-8 file with the column names in its first line, or read "
        "it with pandas and pass the DataFrame."
    )
    if not path.is_file():
        raise DataError(f'There is no file "{path}". Check the path.')
    try:
        # Read apart, since pandas would rename a repeated header and so hide the repetition.
        header = pd.read_csv(path, header=None, nrows=2, dtype=str, keep_default_na=False).iloc[0]
        frame = pd.read_csv(path, low_memory=False)
    except (ValueError, csv.Error) as error:
        raise DataError(
            f'"{path}" cannot be read as CSV ({str(error).strip()}). {remedy}'
        ) from error
    if len(header) == 1:
        raise DataError(f'"{path}" has the single column "{header.iloc[0]}". {remedy}')
    frame.columns = list(header.str.strip())
    frame.index += _FIRST_ROW_UNDER_HEADER
    return frame.dropna(how="all")


def with_missing_codes(frame: pd.DataFrame, codes: object, keep: Iterable[str]) -> pd.DataFrame:
    """The table with these codes made missing, outside the columns to `keep`."""
    listed = pd.Series(list(codes) if types.is_list_like(codes) else [codes], dtype=object)  # type: ignore[call-overload]
    as_numbers = pd.to_numeric(listed, errors="coerce").dropna()
    as_text = [*listed.map(str), *as_numbers.map("{:g}".format)]
    result = frame.copy()
    for position, (name, values) in enumerate(frame.items()):
        if types.is_numeric_dtype(values):
            coded = values.isin(as_numbers)
        else:
            coded = values.astype(str).str.strip().isin(as_text)
        if name not in keep and coded.any():
            result.isetitem(position, values.mask(coded))
    return result
