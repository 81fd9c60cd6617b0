"""Format 1 held the data and the formulas. Its design is built again, by the rules of that time."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from pyarrow import feather

from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Prior, Priors, Stated
from dyadmelsm.design.specification import Specification
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.errors import DataError
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula.formula import Formula
from dyadmelsm.output.storage.fingerprint import fingerprint
from dyadmelsm.output.storage.format1_index import indexed
from dyadmelsm.output.storage.saved_fit import SavedFit
from dyadmelsm.probability.distributions import Distribution

_MOST_READINGS = 64


def read(path: Path) -> SavedFit:
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        groups = tree.load().to_dict()
    model = groups["/model"]
    said = json.loads(model.attrs["description"])
    spec, design = _model(model, said)
    result = (
        _estimate(groups["/estimate"], design) if "/estimate" in groups else _draws(groups, design)
    )
    version = groups["/"].attrs["dyadmelsm_version"]
    return SavedFit(spec, design, _priors(model, said, design), result, version=version)


def _model(group: xr.Dataset, said: dict[str, Any]) -> tuple[Specification, Design]:
    bounds = said["family"]["bounds"]
    spec = Specification(
        Formula(*said["formulas"]),
        stored := stored_frame(group["data"].to_numpy().tobytes()),
        FamilyOptions(**{**said["family"], "bounds": bounds and tuple(bounds)}),
        said["distinguishable"],
        {name: Stated(**_with_distribution(stated)) for name, stated in said["stated"].items()},
        said["rows_of"] and Formula(*said["rows_of"]),
        rules=1,
        predictors="observed",
    )
    keys, then = said["keys"] or {}, group["fingerprint"].to_numpy()
    names = [*keys.values(), *spec.formula.names]
    for frame in islice(_readings(stored, names), _MOST_READINGS):
        data = indexed(frame, keys) if keys else frame
        if data is None:
            continue
        design = replace(spec, data=data).design()
        now = fingerprint(design)
        same = design.names == said["names"] and now.shape == then.shape
        if same and np.allclose(now, then, 1e-8, 1e-8):
            return replace(spec, data=data), design
    raise DataError(
        "The saved draws do not belong to the saved data and formulas, so the file was changed "
        "or damaged. Load another copy, or fit the model again."
    )


def stored_frame(content: bytes) -> pd.DataFrame:
    """pandas cannot read back all that it writes, such as the categories of `pd.cut`."""
    # Under another key, Arrow leaves extension types as the plain types that they are stored in.
    plain = content.replace(b"ARROW:extension:name", b"ARROW:extension:kind")
    table = feather.read_table(io.BytesIO(plain))
    table.validate(full=True)
    apart = {}
    for place, field in enumerate(table.schema):
        settings = (field.metadata or {}).get(b"ARROW:extension:metadata")
        if settings and pa.types.is_dictionary(field.type):
            values = table.column(place).combine_chunks()
            labels = _labels(values.dictionary, json.loads(settings))
            codes = values.indices.fill_null(-1)
            apart[field.name] = pd.Categorical.from_codes(
                codes.to_numpy(), labels, field.type.ordered
            )
            table = table.set_column(place, field.name, codes)
    described = table.schema.pandas_metadata
    for column in described["columns"]:
        try:
            pd.api.types.pandas_dtype(column["numpy_type"])
        except (TypeError, ValueError, NotImplementedError):  # such as Arrow's lists
            column["numpy_type"] = "object"
    frame = table.replace_schema_metadata({"pandas": json.dumps(described)}).to_pandas()
    return frame.assign(**{name: values for name, values in apart.items() if name in frame})


def _labels(stored: pa.Array, settings: dict[str, str]) -> pd.Index:
    if "freq" in settings:
        return pd.PeriodIndex.from_ordinals(stored.to_numpy(), freq=settings["freq"])
    left, right = (stored.field(end).to_pandas() for end in ("left", "right"))
    return pd.IntervalIndex.from_arrays(left, right, settings["closed"])


def _readings(frame: pd.DataFrame, names: list[str]) -> Iterator[pd.DataFrame]:
    """The table as stored, and then with numbers again in columns that may have been mixed.

    Format 1 wrote such a column as text, which sorts in another order, and did not record it.
    """
    yield frame
    mixed = {}
    for name in dict.fromkeys(names):
        if name in frame and frame[name].dtype == "str":
            cells = {text: _number_or_text(text) for text in frame[name].dropna().unique()}
            if any(not isinstance(cell, str) for cell in cells.values()):
                mixed[name] = [cells.get(text) for text in frame[name]]
    for count in range(1, len(mixed) + 1):
        for chosen in combinations(mixed, count):
            yield frame.assign(**{n: pd.Series(mixed[n], frame.index, object) for n in chosen})


def _number_or_text(text: str) -> float | str:
    for kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            continue
        if str(number) == text and text not in ("nan", "inf", "-inf"):
            return number
    return text


def _with_distribution(fields: dict[str, Any]) -> dict[str, Any]:
    return {**fields, "distribution": Distribution(**fields["distribution"])}


def _priors(group: xr.Dataset, said: dict[str, Any], design: Design) -> Priors:
    sizes = [len(grouping.effects) for grouping in design.groupings]
    entries = np.split(group["prior_bases"].to_numpy(), np.cumsum(np.square(sizes))[:-1])
    return Priors(
        tuple(Prior(**_with_distribution(prior)) for prior in said["priors"]),
        group["prior_weights"].to_numpy(),
        tuple(flat.reshape(k, k) for flat, k in zip(entries, sizes, strict=True)),
        group["prior_start"].to_numpy(),
        group["prior_axes"].to_numpy(),
    )


def _draws(groups: dict[str, xr.Dataset], design: Design) -> Draws:
    posterior, statistics = groups["/posterior"], groups["/sample_stats"]
    values = np.ascontiguousarray(posterior["parameter"])
    effects = [
        posterior[f"effects_{n}"].to_numpy()
        if g.effects
        else np.empty((*values.shape[:2], len(g.levels), 0))
        for n, g in enumerate(design.groupings)
    ]
    return Draws(
        values,
        posterior["theta"].to_numpy(),
        tuple(effects),
        {str(name): array.to_numpy() for name, array in statistics.items()},
        json.loads(statistics.attrs["record"]),
    )


def _estimate(group: xr.Dataset, design: Design) -> Estimate:
    record = json.loads(group.attrs["record"])
    arrays = {str(name): np.ascontiguousarray(array) for name, array in group.items()}
    of_df = ("places", "basis", "covariance", "slopes", "uncertainty")
    return Estimate(
        record["method"],
        arrays["parameter"],
        arrays["covariance"],
        record["log_likelihood"],
        tuple(arrays[f"effects_{n}"] for n in range(len(design.groupings))),
        Reference(**{key: arrays[f"df_{key}"] for key in of_df}, stated_df=record["stated_df"]),
        tuple(record["problems"]),
        tuple(record["singular"]),
        tuple(record["singular_terms"]),
        points=record["points"],
        error=record["error"],
        notes=tuple(record["notes"]),
    )
