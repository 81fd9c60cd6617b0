"""New columns and subsets of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.io.columns import column, refuse_rows, spelled_as
from dyadmelsm.io.missing import answers, ends, refuse_undeclared_codes, undeclared_codes

_USUAL_SCALES = {(low, high) for low in (0, 1) for high in (3, 4, 5, 6, 7, 9, 10, 100)}
_USUAL_SCALES |= {(0, 1), *((-high, high) for high in (1, 2, 3, 4, 5))}


def assigned(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    for name, given in columns.items():
        values = _computed(frame, given) if callable(given) else given
        if isinstance(values, pd.Series) and not frame.index.isin(values.index).all():
            absent = frame.index[~frame.index.isin(values.index)][0]
            raise DataError(
                f'The values for "{name}" have no row {absent}. Compute them from data.frame, or '
                "add another table with join()."
            )
        try:
            frame = frame.assign(**{name: values})
        except ValueError as error:
            raise DataError(
                f'"{name}" cannot be assigned ({error}). Give one value a row.'
            ) from error
    return frame


def _computed(frame: pd.DataFrame, function: Callable[[pd.DataFrame], Any]) -> Any:
    """Refuses a result that would be another if an undeclared code were missing."""
    try:
        result = function(frame.copy(deep=False))
    except KeyError as error:
        column(frame, error.args[0])
        raise
    for position, (_, values) in enumerate(frame.items()):
        if not types.is_numeric_dtype(values):
            continue
        floats = values.to_numpy(dtype=float, na_value=np.nan)
        if codes := undeclared_codes(values, floats):
            cleaned = frame.copy(deep=False)
            cleaned.isetitem(position, values.mask(values.isin(codes)))
            if not pd.Series(function(cleaned)).equals(pd.Series(result)):
                refuse_undeclared_codes(values, floats)
    return result


def rows_where(frame: pd.DataFrame, condition: str) -> Mask:
    try:
        # Three levels up, past the check of arguments, is the user, whose names @ reaches.
        met = frame.eval(condition, level=3)
    except (NameError, SyntaxError, TypeError, ValueError, KeyError, AttributeError) as error:
        raise DataError(
            f"The condition {condition!r} cannot be evaluated ({error}). The columns are "
            f"{listing(frame.columns, most=12)}; put `backticks` around a name with dots or spaces."
        ) from error
    if not (isinstance(met, pd.Series) and types.is_bool_dtype(met)):
        raise DataError(f'{condition!r} is not true or false in each row. Write as in "day > 0".')
    if not met.any():
        raise DataError(f"No rows meet {condition!r}. Check the condition.")
    return met.to_numpy(dtype=bool, na_value=False)


@dataclass(frozen=True)
class Items:
    """The columns behind a score. Those in `reverse` are mirrored within `scale`."""

    names: tuple[str, ...]
    reverse: tuple[str, ...]
    scale: tuple[float, float]

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        items: Sequence[str],
        reverse: Sequence[str],
        scale: tuple[float, float] | None,
    ) -> "Items":
        names, mirrored = column_names(frame, items), column_names(frame, reverse)
        if len(set(names)) < len(names) or not names:
            raise DataError("List each item once.")
        if unlisted := [name for name in mirrored if name not in names]:
            raise DataError(
                f'"{unlisted[0]}" is to be reversed, but is not among the items. List it in both.'
            )
        table = answer_table(frame, names)
        low, high = ends(table.ravel()) if scale is None else scale
        for name, values in zip(names, table.T, strict=True):
            outside = (
                f"outside the scale from {low:g} to {high:g}. Correct it, or declare it missing."
            )
            refuse_rows(frame[name], (values < low) | (values > high), outside)
        if mirrored and scale is None and (low, high) not in _USUAL_SCALES:
            raise DataError(
                f"The answers lie from {low:g} to {high:g}, which may not be the ends of the scale, "
                f"and reversing {listing(mirrored)} needs those. Pass them, as in scale=(1, 7)."
            )
        return cls(tuple(names), tuple(dict.fromkeys(mirrored)), (float(low), float(high)))

    def answers(self, frame: pd.DataFrame) -> Floats:
        """(rows, items), after reversal."""
        table = answer_table(frame, column_names(frame, self.names))
        mirrored = [name in self.reverse for name in self.names]
        return np.where(mirrored, sum(self.scale) - table, table)


def column_names(frame: pd.DataFrame, given: Sequence[str]) -> list[Any]:
    return [spelled_as(x, frame.columns) for x in ([given] if isinstance(given, str) else given)]


def answer_table(frame: pd.DataFrame, names: Sequence[str]) -> Floats:
    return np.reshape([answers(column(frame, name)) for name in names], (-1, len(frame))).T


def scored(frame: pd.DataFrame, items: Items, min_items: int) -> tuple[Floats, str]:
    """Each row's mean of the answered items, and how it was made."""
    names, (low, high) = items.names, items.scale
    if not 1 <= min_items <= len(names):
        raise DataError("Keep min_items from 1 to the number of items.")
    table = items.answers(frame)
    count = (~np.isnan(table)).sum(axis=1)
    means = np.where(count >= min_items, np.nansum(table, axis=1) / np.maximum(count, 1), np.nan)
    note = f"the mean of {listing(names, most=12)}"
    if items.reverse:
        note += f", with {listing(items.reverse)} reversed on a scale from {low:g} to {high:g}"
    if partial := int(((count >= min_items) & (count < len(names))).sum()):
        note += f"; in {counted(partial, 'row')}, of only some of them"
    return means, f"{note}."
