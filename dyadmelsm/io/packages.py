"""The files of statistical packages, with their value labels and declared missing codes."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm.errors import DataError, listing, suggestion
from dyadmelsm.io.labels import Labels

type Labelled = tuple[pd.DataFrame, dict[Hashable, Labels]]

READSTAT = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_readstat(path: Path, most: int) -> Labelled:
    """SPSS, Stata or SAS. The library makes declared missing codes missing."""
    import pyreadstat

    frame, about = getattr(pyreadstat, READSTAT[path.suffix.lower()])(path, row_limit=most)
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


@dataclass(frozen=True)
class _RLabelled:
    values: pd.Series
    labels: Labels


@dataclass(frozen=True)
class _RTable:
    columns: Mapping[str, Any]


def read_r_data(path: Path, name: str | None = None) -> Labelled:
    """The data frame of this name, or else the only one in the file."""
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": lambda columns, _: _RTable(columns),
        "Date": lambda days, _: pd.to_datetime(_r_vector(days), unit="D"),
        "POSIXct": _r_times,
        "haven_labelled": _r_labelled,
    }
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    # It warns of each class without a constructor, such as a tibble's, and goes on to the next.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = read(path, constructor_dict=constructors)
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
    columns = {str(key): v for key, v in tables[name or next(iter(tables))].columns.items()}
    frame = pd.DataFrame({key: _r_vector(values) for key, values in columns.items()})
    return frame, {key: v.labels for key, v in columns.items() if isinstance(v, _RLabelled)}


def _r_vector(values: Any) -> pd.Series:
    if isinstance(values, _RLabelled):
        return values.values
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(np.ma.filled(values.astype(float), np.nan))
    if isinstance(values, pd.Series | pd.Categorical):
        return pd.Series(values)
    # A scale()d column is a matrix of one column.
    array = np.asarray(values)
    return pd.Series(array[:, 0] if array.shape[1:] == (1,) else array).infer_objects()


def _r_times(seconds: Any, attributes: Mapping[str, Any]) -> pd.Series:
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return pd.to_datetime(_r_vector(seconds), unit="s", utc=True).dt.tz_convert(zone)


def _r_labelled(codes: Any, attributes: Mapping[str, Any]) -> _RLabelled:
    def declared(values: pd.Series) -> pd.Series:
        listed = values.isin(np.asarray(attributes.get("na_values", [])))
        return (
            listed | values.between(*attributes["na_range"]) if "na_range" in attributes else listed
        )

    values, by_code = _r_vector(codes), {}
    if "labels" in attributes:
        named = attributes["labels"].to_series().dropna()
        by_code = {code: str(text) for text, code in named[~declared(named)].items()}
    return _RLabelled(values.mask(declared(values)), Labels(by_code))
