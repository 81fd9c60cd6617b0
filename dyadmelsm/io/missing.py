"""Codes that stand for a missing answer: those declared, and values too far out to be answers."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.io.columns import (
    column,
    declaration,
    folded,
    numbers,
    refuse_rows,
    spelled_as,
    without_blanks,
)

_LONG_CODES = [
    int(code) for n in range(2, 7) for code in (*(d * n for d in "6789"), "9" * (n - 1) + "8")
]
USUAL_CODES = np.array([-9, 97, -97, 997, -997, *_LONG_CODES, *(-code for code in _LONG_CODES)])
_SHORT_CODES = (-9, -8, -7)

# How many times the range of the other values a wild one lies beyond them.
_WILD, _WILD_AMONG_RATINGS = 100, 5
_MOST_WILD_VALUES, _MOST_WILD_SHARE = 5, 0.1
_FEWEST_TO_COMPARE = 10
_TOP_OF_SLIDERS = 100
# A count with so many answers at one value would have some at the next.
_WELL_USED = 25


def codes_by_column(
    frame: pd.DataFrame, missing: Any, keep: Iterable[Hashable]
) -> dict[Hashable, list[object]]:
    """`missing=` for each column: one list for all but those to `keep`, or lists by name."""
    if missing is None or (types.is_list_like(missing) and not len(missing)):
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
    return trusted(result, [name for name, listed in codes.items() if not listed]), count


def trusted(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    """The table, marked so that each value of these columns is taken as a true answer."""
    marked = frame.copy(deep=False)
    marked.attrs = {**frame.attrs, **{_mark(name): True for name in names}}
    return marked


def trusted_names(frame: pd.DataFrame) -> list[Hashable]:
    return [name for name in frame.columns if _mark(name) in frame.attrs]


def trust_marks(frame: pd.DataFrame) -> dict[str, bool]:
    """Those of the `attrs` that mark its columns. Saved fits hold them, so their wording is fixed."""
    return {_mark(name): True for name in trusted_names(frame)}


def _is_trusted(values: pd.Series) -> bool:
    # Saved fits hold counts whose true 99 was vouched for by this dtype.
    return _mark(values.name) in values.attrs or values.dtype == "UInt64"


def _mark(name: Hashable) -> str:
    return f"dyadmelsm trusts {folded(name)}"


def _is_coded(values: pd.Series, codes: list[object]) -> pd.Series:
    listed = pd.Series(codes, dtype=object)
    as_numbers = pd.to_numeric(listed, errors="coerce").dropna()
    if types.is_bool_dtype(values):
        return values.isin([])
    if types.is_numeric_dtype(values):
        return values.isin(as_numbers)
    rows, distinct = pd.factorize(values.astype(str))
    text = pd.Series(distinct).str.strip()
    coded = text.isin(listed.map(str)) | pd.to_numeric(text, errors="coerce").isin(as_numbers)
    return pd.Series(np.isin(rows, np.flatnonzero(coded)), values.index)


def answers(values: pd.Series) -> Floats:
    """A column as numbers that may be averaged."""
    floats = numbers(values)
    refuse_undeclared_codes(values, floats)
    return floats


def ends(floats: Floats) -> tuple[float, float]:
    """The lowest and highest value; infinite, and the wrong way round, if there is none."""
    return np.fmin.reduce(floats, initial=np.inf), np.fmax.reduce(floats, initial=-np.inf)


def refuse_undeclared_codes(values: pd.Series, floats: Floats, seen: Iterable[float] = ()) -> None:
    """Refuse missing codes and wild values. `seen` are values that the variable is known to take."""
    known = np.array(list(seen), float)
    _refuse(values, floats, undeclared_codes(values, floats, known), known)


def refuse_codes_among_levels(values: pd.Series) -> None:
    """Refuse a missing code among numbers that stand for categories, however these are stored."""
    if not _is_trusted(values):
        rows, levels = pd.factorize(values)
        each = pd.to_numeric(pd.Series(levels.astype(str)), errors="coerce").to_numpy(float)
        codes = _outlying_codes(np.unique(each[np.isfinite(each)]))
        _refuse(values, np.append(each, np.nan)[rows], codes.tolist(), np.empty(0))


def refuse_misspelled_levels(values: pd.Series) -> None:
    """Refuse "Home" or "home." beside "home", which would make a level of its own."""
    counts = without_blanks(values.astype(str)).value_counts()
    levels = pd.Series(counts.index[counts > 0], dtype=str)
    plain = levels.str.normalize("NFKC").str.casefold().str.rstrip(".")
    stored = levels.str.normalize("NFC").str.replace("\u00a0", " ")
    rarer = levels[plain.duplicated() & ~stored.duplicated()]
    if len(rarer) and not _is_trusted(values):
        usual = levels[plain == plain[rarer.index[0]]].iloc[0]
        refuse_rows(
            values,
            values.astype(str).str.strip() == rarer.iloc[0],
            f'while other rows have "{usual}". Spell them alike if they are one category. If they '
            f"are two, pass {declaration(values.name, [])}.",
        )


def _refuse(values: pd.Series, floats: Floats, found: list[float], known: Floats) -> None:
    if not found:
        return
    outlying = np.isin(floats, found)
    low, high = ends(np.append(floats[~outlying], known))
    verdict = "That looks like a code for a missing answer. Pass"
    if not (_is_usual_code(np.array(found)) | np.isin(found, (-1, 8, 9))).any():
        verdict = "That looks like a mistake. Correct it, or make it missing: pass"
    codes = [int(value) if value.is_integer() else value for value in found]
    none = declaration(values.name, []).rpartition(" to ")[0]
    refuse_rows(
        values,
        outlying,
        f"while its other values lie from {low:g} to {high:g}. {verdict} "
        f"{declaration(values.name, codes)}. If it is a true value, pass {none} to keep it.",
    )


def undeclared_codes(values: pd.Series, floats: Floats, seen: Iterable[float] = ()) -> list[float]:
    """The values that lie too far from all the rest to be answers."""
    if _is_trusted(values):
        return []
    known = np.array([value for value in seen if np.isfinite(value)])
    distinct, counts = np.unique(np.append(floats[np.isfinite(floats)], known), return_counts=True)
    wild = _wild_values(distinct, counts, has_range=len(known) > 0)
    codes = _outlying_codes(np.setdiff1d(distinct, wild[~_is_usual_code(wild)]))
    rest = ~np.isin(distinct, codes)
    found = np.union1d(codes, _wild_values(distinct[rest], counts[rest], len(known) > 0))
    if not len(known):
        found = np.union1d(found, _beside_a_scale(floats[~np.isin(floats, found)]))
    low, high = ends(known)
    return found[(found < low) | (found > high)].tolist()


def _beside_a_scale(floats: Floats) -> Floats:
    """A 9, an 8 or a -1 that an unused step parts from a short scale whose end is well used."""
    floats = floats[np.isfinite(floats)]
    if not len(floats) or floats.min() < -1 or floats.max() > 9:
        return floats[:0]
    # A person's value that is repeated in each of their rows counts once.
    distinct, counts = np.unique(floats[np.diff(floats, prepend=np.inf) != 0], return_counts=True)
    is_step = (distinct >= 0) & (distinct <= 7)
    steps, answers = distinct[is_step], counts[is_step]
    if len(steps) < 3 or steps[0] > 1 or (distinct % 1).any() or (np.diff(steps) != 1).any():
        return floats[:0]
    below, above = distinct[distinct < 0], distinct[distinct > 7]
    is_below = steps[0] == 1 and answers[0] >= _WELL_USED
    is_above = len(above) and above[0] > steps[-1] + 1 and answers[-1] >= _WELL_USED
    return np.concatenate([below if is_below else [], above if is_above else []])


def _is_usual_code(values: Floats) -> Mask:
    return np.isin(values, [*USUAL_CODES, *_SHORT_CODES])


def _outlying_codes(distinct: Floats) -> Floats:
    usual = _is_usual_code(distinct)
    codes, rest = distinct[usual], distinct[~usual]
    if not (len(codes) and len(rest)):
        return codes[:0]
    # Beside another code, a -1 under a scale that is otherwise never negative is a code too.
    has_minus_one = rest[0] == -1 and rest[-1] > 3 and rest[1] >= 0
    low, high = rest[1] if has_minus_one else rest[0], rest[-1]
    found = [code for code in codes if _stands_out(code, low, high)]
    if low >= 0 and found and found[0] < 0:
        return np.union1d(found, distinct[distinct < 0])
    return np.array(found, float)


def _stands_out(code: float, low: float, high: float) -> bool:
    """The likelier a code is to be a true answer, the further out it must lie."""
    if code <= -9 and low >= 0:
        return True
    gap = max(low - code, 0) if code < 0 else max(code - high, 0)
    if 0 < code <= _TOP_OF_SLIDERS:
        ranges = 3.0
    elif code != -9 and set(f"{abs(code):.0f}") == {"9"}:
        ranges = 1 / 3
    else:
        ranges = 1.0
    # The range reaches to zero: 66 beside ages of 20 to 30 is no code.
    return gap > 0 and gap >= ranges * (max(high, 0) - min(low, 0))


def _wild_values(distinct: Floats, counts: Integers, has_range: bool) -> Floats:
    """The few values, if any, that a wide gap parts from all others.

    With `has_range`, the variable's true ends are among the values, so that few rows are enough.
    """
    if len(distinct) < 3:
        return distinct[:0]
    total = counts.sum()
    median = distinct[np.searchsorted(counts.cumsum(), total / 2)]
    outwards = np.argsort(np.abs(distinct - median))
    for size in range(min(_MOST_WILD_VALUES, len(distinct) - 2), 0, -1):
        inner, outer = outwards[:-size], outwards[-size:]
        rest, rows = distinct[inner], counts[inner]
        # Of a variable that is mostly 0, a handful of other values do not tell the range.
        varies = rows.sum() - rows.max() >= _FEWEST_TO_COMPARE
        if not (has_range or (varies and counts[outer].sum() <= _MOST_WILD_SHARE * total)):
            continue
        low, high = rest.min(), rest.max()
        gap = np.maximum(low - distinct[outer], distinct[outer] - high).min()
        ranges = _WILD_AMONG_RATINGS if varies and _are_ratings(rest, rows) else _WILD
        if gap >= ranges * (high - low):
            return distinct[outer]
    return distinct[:0]


def _are_ratings(distinct: Floats, counts: Integers) -> bool:
    """Whether these are steps of a scale, used in both its halves. Counts thin out towards the top."""
    low, high = distinct.min(), distinct.max()
    if len(distinct) < 4 or low > 1 or max(-low, high) > _TOP_OF_SLIDERS or (distinct % 1).any():
        return False
    is_filled = 2 * len(distinct) > high - low
    return bool(is_filled and counts[distinct > (low + high) / 2].sum() >= counts.sum() / 4)
