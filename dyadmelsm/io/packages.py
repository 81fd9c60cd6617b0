"""The files of statistical packages, with their value labels and declared missing codes.

A labelled rating stays a number, and a labelled category shows its labels.
"""

import datetime
import re
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm.errors import DataError, listing, suggestion
from dyadmelsm.io.columns import NESTED
from dyadmelsm.io.missing import USUAL_CODES

type Labelled = tuple[pd.DataFrame, dict[Hashable, Labels]]

READSTAT = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_STEPS_OF_A_SCALE = 5
_DEGREE = re.compile(
    r"^\W*\d+\W*$|\b(not at all|never|rarely|seldom|sometimes|often|always|a little|slightly|"
    r"somewhat|moderately|quite|very|extremely|strongly|completely|(dis)?agree|neutral)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Labels:
    """What a file says of one column's codes. `measure` is SPSS's nominal, ordinal or scale."""

    by_code: Mapping[object, str] = field(default_factory=dict)
    measure: str = "unknown"

    def without(self, codes: list[object]) -> "Labels":
        return Labels({c: text for c, text in self.by_code.items() if c not in codes}, self.measure)

    def are_categories(self, values: pd.Series) -> bool:
        if any(isinstance(code, str) for code in self.by_code):
            return True
        steps = self.without(list(USUAL_CODES)).by_code
        if not steps or not values.dropna().isin([*self.by_code, *USUAL_CODES]).all():
            return False
        if len(steps) <= 2:
            # Two labels far apart are the ends of a scale, whatever the answers happen to be.
            return np.ptp(np.array(list(steps))) <= 2
        if sum(bool(_DEGREE.search(text)) for text in steps.values()) >= 2:
            return not _evenly_spaced(steps)
        # SPSS calls a column "scale" or "nominal" unasked, so those words settle little.
        is_long = len(steps) >= _STEPS_OF_A_SCALE and self.measure != "nominal"
        return not (_evenly_spaced(steps) and (is_long or self.measure == "ordinal"))

    def shown(self, values: pd.Series) -> pd.Series:
        """The labels, in the order of their codes. A code without one stands for itself."""
        codes = sorted(values.dropna().unique())
        text = {c: self.by_code.get(c) or (c if isinstance(c, str) else f"{c:g}") for c in codes}
        if len(set(text.values())) < len(text):
            text = {code: f"{label} ({code})" for code, label in text.items()}
        return values.map(text).astype(pd.CategoricalDtype(list(text.values()), ordered=True))


def _evenly_spaced(steps: Mapping[object, str]) -> bool:
    return len(set(np.diff(np.sort(np.array(list(steps)))))) == 1


def read_readstat(path: Path, most: int) -> Labelled:
    """SPSS, Stata or SAS. The library makes declared missing codes missing."""
    import pyreadstat

    read = getattr(pyreadstat, READSTAT[path.suffix.lower()])
    frame, about = read(path, row_limit=most)
    # The library makes a duration a time of day, which turns 25 hours into 1.
    if timed := [name for name, values in frame.items() if _holds_times_of_day(values)]:
        raw = read(path, row_limit=most, usecols=timed, disable_datetime_conversion=True)[0]
        unit = "ms" if path.suffix.lower() == ".dta" else "s"
        frame[timed] = raw[timed].apply(pd.to_timedelta, unit=unit)
    by_column = about.variable_value_labels
    catalog = path.with_suffix(".sas7bcat")
    if path.suffix.lower() == ".sas7bdat" and catalog.is_file():
        formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
        by_column = {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}
    declared: dict[str, Any] = {}
    if path.suffix.lower() in (".sav", ".zsav"):
        declared = pyreadstat.read_sav(path, metadataonly=True, user_missing=True)[1].missing_ranges
    labels = {}
    for name, by_code in by_column.items():
        is_text = not pd.api.types.is_numeric_dtype(frame[name])
        answers = {
            code: text
            for code, text in by_code.items()
            if isinstance(code, str) == is_text
            and not any(span["lo"] <= code <= span["hi"] for span in declared.get(name, ()))
        }
        labels[name] = Labels(answers, about.variable_measure.get(name, "unknown"))
    return frame, labels


def _holds_times_of_day(values: pd.Series) -> bool:
    return any(isinstance(value, datetime.time) for value in values.dropna().head(1))


@dataclass(frozen=True)
class _RLabelled:
    values: pd.Series
    labels: Labels


@dataclass(frozen=True)
class _RTable:
    names: list[str]
    columns: Mapping[str, Any]
    n_rows: int


def read_r_data(path: Path, name: str | None = None) -> Labelled:
    """The data frame of this name, or else the only one in the file."""
    found = _r_objects(path)
    objects = found if isinstance(found, dict) else {path.stem: found}
    tables = {str(key): value for key, value in objects.items() if isinstance(value, _RTable)}
    if not tables:
        raise DataError(f'"{path}" holds no data frame. Save one with saveRDS().')
    if name is None and len(tables) > 1:
        raise DataError(
            f'"{path}" holds the data frames {listing(tables)}. Choose one with '
            "dm.read_table(path, sheet=...) and pass the result."
        )
    if name is not None and name not in tables:
        raise DataError(f'"{path}" holds no data frame "{name}". {suggestion(name, tables)}')
    table = tables[name or next(iter(tables))]
    columns = {str(key): values for key, values in table.columns.items()}
    frame = pd.DataFrame({key: _r_column(values, table.n_rows) for key, values in columns.items()})
    labels: dict[Hashable, Labels] = {
        key: values.labels for key, values in columns.items() if isinstance(values, _RLabelled)
    }
    # The library keeps one column of each name. Listed twice, it is refused when it is used.
    return frame[table.names], labels


def _r_objects(path: Path) -> Any:
    import rdata

    classes = {
        "factor": _r_factor,
        "Date": lambda days, _: pd.to_datetime(_finite(days), unit="D"),
        "POSIXct": _r_instants,
        "POSIXlt": _r_clock_times,
        "integer64": _r_integer64,
        "haven_labelled": _r_labelled,
    }
    constructors: dict[str | bytes, Any] = {
        "data.frame": _r_table,
        **{name: _or_unreadable(constructor) for name, constructor in classes.items()},
    }
    # It warns of each class without a constructor, such as a tibble's, and goes on to the next.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        parsed = rdata.parser.parse_file(path)
        _keep_names_of_text_labels(parsed.object)
        return rdata.conversion.convert(parsed, constructors)


def _keep_names_of_text_labels(node: Any, describes_text: bool = False) -> None:
    """The library drops the names of a character vector, but keeps those of a list."""
    from rdata.parser import RObjectType

    while node.info.type is RObjectType.LIST:
        entry, node = node.value
        if describes_text and entry.info.type is RObjectType.STR and entry.attributes:
            entry.info.type = RObjectType.VEC
        _keep_names_of_text_labels(entry)
    if node.info.type is RObjectType.VEC:
        for entry in node.value:
            _keep_names_of_text_labels(entry)
    elif node.info.type is RObjectType.STR and node.attributes:
        _keep_names_of_text_labels(node.attributes, describes_text=True)


def _or_unreadable(constructor: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """One column that cannot be read must not keep a user from the others."""

    def construct(values: Any, attributes: Mapping[str, Any]) -> Any:
        try:
            return constructor(values, attributes)
        except (ValueError, TypeError, KeyError, OverflowError):
            return None

    return construct


def _r_table(columns: Any, attributes: Mapping[str, Any]) -> _RTable:
    rows = attributes.get("row.names", [])
    # R writes the row names 1 to n as NA and -n.
    n_rows = abs(int(rows[1])) if np.ma.is_masked(rows) else len(rows)
    return _RTable(list(map(str, attributes.get("names", []))), dict(columns), n_rows)


def _r_column(values: Any, n_rows: int) -> pd.Series:
    if isinstance(values, _RLabelled):
        return values.values
    # A scale()d column is a matrix of one column.
    if getattr(values, "shape", None) in ((n_rows,), (n_rows, 1)):
        return _r_vector(values)
    return pd.Series([NESTED] * n_rows, dtype=str)


def _r_vector(values: Any) -> pd.Series:
    if isinstance(values, pd.Series | pd.Categorical):
        return pd.Series(values)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    array = np.ravel(values)
    if array.dtype.kind == "f":
        # R's NA is a signalling NaN, which makes NumPy warn in any sum.
        array = np.where(np.isnan(array), np.nan, array)
    return pd.Series(array).infer_objects()


def _finite(values: Any) -> pd.Series:
    """R gives Inf as the earliest of no dates."""
    return _r_vector(values).replace([-np.inf, np.inf], np.nan)


def _r_factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Categorical:
    levels = pd.Series(attributes["levels"], range(1, len(attributes["levels"]) + 1)).dropna()
    dtype = pd.CategoricalDtype(levels.astype(str).unique(), "ordered" in attributes["class"])
    return pd.Categorical(_r_vector(codes).map(levels), dtype=dtype)


def _r_zone(attributes: Mapping[str, Any]) -> str:
    return str(attributes.get("tzone", [""])[0])


def _r_instants(seconds: Any, attributes: Mapping[str, Any]) -> pd.Series:
    # An empty zone is that of the computer that wrote the file, which the file does not name. The
    # instants are known all the same, and as UTC they are never mistaken for the local clock.
    instants = pd.to_datetime(_finite(seconds), unit="s", utc=True)
    return instants.dt.tz_convert(_r_zone(attributes) or "UTC")


def _r_clock_times(fields: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.Series:
    part = {name: _r_vector(values) for name, values in fields.items()}
    date = {"year": part["year"] + 1900, "month": part["mon"] + 1, "day": part["mday"]}
    seconds = 3600 * part["hour"] + 60 * part["min"] + part["sec"]
    times = pd.to_datetime(pd.DataFrame(date)) + pd.to_timedelta(seconds, unit="s")
    if not _r_zone(attributes):
        return times
    is_summer = (part["isdst"] > 0).to_numpy()
    return times.dt.tz_localize(_r_zone(attributes), is_summer, nonexistent="shift_forward")


def _r_integer64(bits: Any, _: Mapping[str, Any]) -> pd.Series:
    """Each double holds the bits of an integer, and the least integer is NA."""
    whole = pd.Series(np.asarray(bits, np.float64).view(np.int64))
    gaps = whole == np.iinfo(np.int64).min
    return whole.astype("Int64").mask(gaps) if gaps.any() else whole


def _r_labelled(codes: Any, attributes: Mapping[str, Any]) -> _RLabelled:
    def declared(values: pd.Series) -> pd.Series:
        listed = values.isin(np.asarray(attributes.get("na_values", [])))
        return (
            listed | values.between(*attributes["na_range"]) if "na_range" in attributes else listed
        )

    values, by_code = _r_vector(codes), {}
    if (labels := attributes.get("labels")) is not None:
        named = (pd.Series(labels) if isinstance(labels, dict) else labels.to_series()).dropna()
        by_code = {code: str(text) for text, code in named[~declared(named)].items()}
    return _RLabelled(values.mask(declared(values)), Labels(by_code))
