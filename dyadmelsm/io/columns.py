"""Columns of a user's table: finding them by name, and reading them as numbers or categories."""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.errors import DataError, suggestion

_BLANKS = ("", ".", "NA")
# Stands in each row of a column that a file holds as lists or a matrix. As text, it can be saved.
NESTED = "<not a single value>"


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """The one column of this name. A frame's index holds the row names that messages cite."""
    if name not in frame.columns:
        raise DataError(f'The data have no column "{name}". {suggestion(name, frame.columns)}')
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f'{values.shape[1]} columns are named "{name}". Rename all but one.')
    if values.dtype in ("str", "object") and _is_nested(values):
        raise DataError(
            f'Column "{name}" holds lists, a matrix or another type that is not one plain value a '
            "row. Make an ordinary column of each part that you need, and use those."
        )
    return values


def _is_nested(values: pd.Series) -> bool:
    first = values.dropna().head(1)
    return any(types.is_list_like(cell) or str(cell) == NESTED for cell in first)


def refuse_rows(values: pd.Series, bad: Mask | pd.Series, problem: str) -> None:
    """Raise, citing the first offending value and its row, if any row is `bad`."""
    if bad.any():
        first = values[np.asarray(bad)].sort_index(key=_sortable).head(1)
        value = re.sub(r"^(-?\d+)\.0$", r"\1", str(first.iloc[0]))
        raise DataError(
            f'Column "{values.name}" holds "{value}" in row {first.index[0]}, {problem}'
        )


def _sortable(names: pd.Index) -> pd.Index:
    return names if types.is_numeric_dtype(names) else names.map(lambda name: f"{name!s:>40}")


def is_numbers(values: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if some of them are mistyped."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    if types.is_string_dtype(values) or types.is_object_dtype(values):
        if _is_nested(values):
            return False
        distinct = pd.Series(values.dropna().unique()).map(str).astype(str)
        return bool(distinct.str.fullmatch(r"\s*([-+−]?[\d.,]*\d([eE][-+]?\d+)?|True)\s*").any())
    return True


def numbers(values: pd.Series) -> Floats:
    """A column as finite floats, with NaN for missing."""
    if types.is_datetime64_any_dtype(values):
        raise DataError(
            f'Column "{values.name}" holds dates or times. Turn it into a number first, such as '
            "days since the start."
        )
    if types.is_timedelta64_dtype(values):
        raise DataError(
            f'Column "{values.name}" holds durations. Turn it into a number first, such as hours '
            "with .dt.total_seconds() / 3600."
        )
    if not types.is_numeric_dtype(values):
        text = without_blanks(values).astype(object)
        values = pd.to_numeric(text.replace("^−", "-", regex=True), errors="coerce")
        wrong = values.isna() & text.notna()
        refuse_rows(text, wrong, f"where a number belongs. {_remedy_for_text(text[wrong])}")
    floats = values.to_numpy(dtype=float, na_value=np.nan)
    refuse_rows(values, np.isinf(floats), "which is infinite. Correct it or make it missing.")
    return floats


def _remedy_for_text(wrong: pd.Series) -> str:
    text = wrong.astype(str)
    words = text[~text.str.fullmatch("[-+]?\\d*(?:[., \u00a0\u202f']\\d+)+")]
    if words.empty:
        # To declare these missing would throw answers away.
        return 'Correct it, or name the decimal mark: dm.read_table(path, decimal="," or ".").'
    return (
        f"Correct it, or write C({wrong.name}) if the column holds categories. If it stands for no "
        f"answer, pass {declaration(wrong.name, words.unique()[:6].tolist())}."
    )


def declaration(name: Hashable, codes: Iterable[object]) -> str:
    """How to declare the missing codes of one column."""
    argument = json.dumps({str(name): list(codes)}, ensure_ascii=False)
    return f"missing={argument} to DyadData or dm.read_table"


def without_blanks(values: pd.Series) -> pd.Series:
    """Text with outer spaces removed, and missing where it is empty, "NA" or "."."""
    if values.dtype == object:
        values = values.map(lambda v: v.strip() if isinstance(v, str) else v)
    elif isinstance(values.dtype, pd.StringDtype):
        values = values.str.strip()
    else:
        return values
    return values.mask(values.isin(_BLANKS))


def categories(values: pd.Series) -> pd.Categorical:
    """A column as categories: in its own order if it has one, and sorted otherwise."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        found = pd.Categorical(values).remove_unused_categories()
    else:
        codes, distinct = pd.factorize(values)
        text = pd.Series(distinct)
        if text.dtype == "str":
            # What looks the same is one category, however its accents and spaces are stored.
            text = text.str.normalize("NFC").str.replace("\u00a0", " ")
        found = pd.Categorical(without_blanks(text)).take(codes, allow_fill=True)
    labels = found.categories
    if types.is_float_dtype(labels) and all(map(float.is_integer, labels.to_numpy(float))):
        # A missing value turns whole numbers into floats; their names should not change.
        return found.rename_categories(labels.astype(np.int64))
    return found


def trimmed(name: object) -> str:
    """A header without outer spaces, and with each accent in one piece with its letter."""
    return unicodedata.normalize("NFC", " ".join(str(name).replace("\ufeff", "").split()))


def folded(name: object) -> str:
    return re.sub(r"[\s._]+", "_", trimmed(name).casefold()).strip("_")


def spelled_as(name: Hashable, known: Iterable[Hashable]) -> Hashable:
    """The known name that `name` means; itself if there is none, or more than one."""
    alike = [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else name


def respellings(columns: pd.Index, names: Iterable[Hashable]) -> dict[Hashable, Hashable]:
    """The renaming that gives columns the spelling in which they are asked for."""
    asked = list(names)
    found = {spelled_as(name, columns): name for name in asked if name not in columns}
    return {old: new for old, new in found.items() if old not in asked}


def respelled(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    return frame.rename(columns=respellings(frame.columns, names))


def unused_name(name: str, taken: Iterable[Hashable]) -> str:
    """`name`, with as many underscores added as make it new."""
    known = set(taken)
    while name in known:
        name += "_"
    return name
