"""Codes that stand for a missing answer: those declared, and those that should have been."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Floats
from dyadmelsm.io.columns import column, numbers, refuse_rows, spelled_as

_LONG_CODES = [
    int(code) for n in range(2, 7) for code in (*(d * n for d in "6789"), "9" * (n - 1) + "8")
]
USUAL_CODES = np.array([-9, 97, -97, 997, -997, *_LONG_CODES, *(-code for code in _LONG_CODES)])
_TOP_OF_RATINGS = 11
_TOP_OF_SLIDERS = 100


def codes_by_column(
    frame: pd.DataFrame, missing: Any, keep: Iterable[Hashable]
) -> dict[Hashable, list[object]]:
    """`missing=` for each column: one list for all but those to `keep`, or lists by name."""
    if missing is None:
        return {}
    if not isinstance(missing, Mapping):
        missing = dict.fromkeys(frame.columns.difference(list(keep), sort=False), missing)
    else:
        missing = {column(frame, spelled_as(n, frame.columns)).name: c for n, c in missing.items()}
    return {name: list(c) if types.is_list_like(c) else [c] for name, c in missing.items()}


def without_codes(
    frame: pd.DataFrame, codes: Mapping[Hashable, list[object]]
) -> tuple[pd.DataFrame, int]:
    """The table with these codes made missing, and how many there were."""
    result, count = frame.copy(deep=False), 0
    for position, (name, values) in enumerate(frame.items()):
        if name in codes and (coded := _is_coded(values, codes[name])).any():
            result.isetitem(position, values.mask(coded))
            count += int(coded.sum())
    return result, count


def _is_coded(values: pd.Series, codes: list[object]) -> pd.Series:
    listed = pd.Series(codes, dtype=object)
    as_numbers = pd.to_numeric(listed, errors="coerce").dropna()
    if types.is_bool_dtype(values):
        return values.isin([])
    if types.is_numeric_dtype(values):
        # For so few codes, comparing with each is quicker than looking every value up.
        found = np.isin(values.to_numpy(float, na_value=np.nan), as_numbers.to_numpy(float))
        return pd.Series(found, values.index)
    distinct = pd.Series(values.dropna().unique(), dtype=object)
    text = distinct.astype(str).str.strip()
    coded = text.isin(listed.map(str)) | pd.to_numeric(text, errors="coerce").isin(as_numbers)
    return values.isin(distinct[coded])


def answers(values: pd.Series) -> Floats:
    """A column as numbers that may be averaged."""
    floats = numbers(values)
    refuse_undeclared_codes(values, floats)
    return floats


def ends(floats: Floats) -> tuple[float, float]:
    """The lowest and highest value; infinite, and the wrong way round, if there is none."""
    return np.fmin.reduce(floats, initial=np.inf), np.fmax.reduce(floats, initial=-np.inf)


def refuse_undeclared_codes(values: pd.Series, floats: Floats, seen: Iterable[float] = ()) -> None:
    """`seen` are values that the variable is known to take, besides these."""
    codes = undeclared_codes(values, np.append(floats, list(seen)) if seen else floats)
    if codes:
        coded = np.isin(floats, codes)
        low, high = ends(np.append(floats[~coded], list(seen)))
        remedy = ' If it is a true count, give the column the dtype "UInt64".' * (min(codes) > 0)
        refuse_rows(
            values,
            coded,
            f"while its other values lie from {low:g} to {high:g}. That looks like a code for a "
            f"missing answer. Declare it with missing={codes} in DyadData or read_table.{remedy}",
        )


def undeclared_codes(values: pd.Series, floats: Floats) -> list[int]:
    """The usual codes among the values that lie far outside all the rest."""
    if not np.isin(ends(floats), USUAL_CODES).any() or values.dtype == "UInt64":
        return []
    distinct = pd.unique(floats[~np.isnan(floats)])
    usual = np.isin(distinct, USUAL_CODES)
    rest = distinct[~usual]
    return sorted(int(code) for code in distinct[usual] if len(rest) and _stands_out(code, rest))


def _stands_out(code: float, rest: Floats) -> bool:
    low, size = float(rest.min()), float(np.abs(rest).max())
    if code < 0:
        return low >= 0 or (code < -9 and size <= _TOP_OF_RATINGS)
    if code > _TOP_OF_SLIDERS:
        return size <= _TOP_OF_SLIDERS
    # Means of items have fractions, but a scale around zero is taken to have whole steps.
    return size <= _TOP_OF_RATINGS and (low >= 0 or bool((rest % 1 == 0).all()))
