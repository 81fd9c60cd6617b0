"""A fit as one netCDF file: numbers, JSON and an Arrow table, none of which can run code.

The design is built again from the stored data and formulas, and held against a fingerprint of the
one that was fitted. docs/saving.md describes the format.
"""

import io
import json
import math
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import xarray as xr

from dyadmelsm.analysis.inference_data import SAMPLE
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Prior, Priors, Stated
from dyadmelsm.design.specification import Specification
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.errors import DataError
from dyadmelsm.families import family_options
from dyadmelsm.formula.formula import Formula
from dyadmelsm.output.files import PathLike, replacing
from dyadmelsm.probability.distributions import Distribution

FORMAT_VERSION = 1


def save_fit(
    path: PathLike, spec: Specification, design: Design, priors: Priors, draws: Draws, status: str
) -> None:
    model = model_group(spec, design, priors)
    posterior: dict[str, Any] = {
        "parameter": ((*SAMPLE, "name"), draws.values),
        "theta": ((*SAMPLE, "free"), draws.theta),
    }
    for n, effects in enumerate(draws.effects):
        if effects.size:
            posterior[f"effects_{n}"] = ((*SAMPLE, f"level_{n}", f"effect_{n}"), effects)
    statistics = {name: (SAMPLE, values) for name, values in draws.statistics.items()}
    groups = {
        "model": model,
        "posterior": xr.Dataset(posterior, {"name": design.names}),
        "sample_stats": xr.Dataset(statistics, attrs={"record": json.dumps(dict(draws.record))}),
    }
    write_groups(path, groups, status)


def load_draws(groups: dict[str, xr.Dataset], design: Design) -> Draws:
    posterior, statistics = groups["/posterior"], groups["/sample_stats"]
    values = np.ascontiguousarray(posterior["parameter"].sel(name=design.names).to_numpy())
    effects = [
        posterior[f"effects_{n}"].to_numpy()
        if g.effects
        else np.empty((*values.shape[:2], len(g.levels), 0))
        for n, g in enumerate(design.groupings)
    ]
    found = {str(name): array.to_numpy() for name, array in statistics.items()}
    return Draws(
        values,
        posterior["theta"].to_numpy(),
        tuple(effects),
        found,
        json.loads(statistics.attrs["record"]),
    )


def write_groups(path: PathLike, groups: dict[str, xr.Dataset], status: str) -> None:
    attrs = {
        "dyadmelsm_format": FORMAT_VERSION,
        "dyadmelsm_version": version("dyadmelsm"),
        "status": status,
    }
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})
    with replacing(path) as partial:
        tree.to_netcdf(partial, engine="h5netcdf")


def read_groups(path: PathLike) -> dict[str, xr.Dataset]:
    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f'There is no file "{source}". Check the path.')
    not_ours = (
        f'"{source}" is not a saved fit, or it is damaged. Load a file that fit.save() wrote.'
    )
    try:
        with xr.open_datatree(source, engine="h5netcdf") as tree:
            groups = tree.load().to_dict()
    except (OSError, ValueError, KeyError) as error:
        raise DataError(not_ours) from error
    attrs = groups["/"].attrs
    if "dyadmelsm_format" not in attrs:
        raise DataError(not_ours)
    if attrs["dyadmelsm_format"] > FORMAT_VERSION:
        raise DataError(
            f'"{source}" was saved by dyadmelsm {attrs["dyadmelsm_version"]}. Upgrade to open it.'
        )
    return groups


def model_group(spec: Specification, design: Design, priors: Priors) -> xr.Dataset:
    dyadic = spec.data if isinstance(spec.data, DyadData) else None
    description = {
        "formulas": spec.formula.texts,
        "rows_of": spec.rows_of and spec.rows_of.texts,
        "rules": spec.rules,
        "keys": dyadic and dyadic.keys.declared,
        "family": asdict(spec.family),
        "distinguishable": spec.distinguishable,
        "stated": {name: asdict(stated) for name, stated in spec.stated.items()},
        "priors": [asdict(prior) for prior in priors.each],
        "names": design.names,
    }
    square = ("free", "free_again")
    arrays = {
        "data": ("byte", _as_bytes(dyadic.frame if dyadic else spec.data)),
        "fingerprint": ("check", _fingerprint(design)),
        "prior_weights": (square, priors.weights),
        "prior_axes": (square, priors.axes),
        "prior_start": ("free", priors.start),
        "prior_bases": ("basis_entry", np.concatenate([basis.ravel() for basis in priors.bases])),
    }
    return xr.Dataset(arrays, attrs={"description": json.dumps(description)})


def same_model(a: Design, a_priors: Priors, b: Design, b_priors: Priors) -> bool:
    """Whether two models have the same posterior: the same parameters, columns and priors."""
    return (
        (a.names, a.family) == (b.names, b.family)
        and np.array_equal(a.outcome.values, b.outcome.values)
        and np.array_equal(_fingerprint(a), _fingerprint(b))
        and all(map(_same_prior, a_priors.each, b_priors.each))
    )


def _same_prior(a: Prior, b: Prior) -> bool:
    """Defaults are computed from the data, so their last digits depend on version and processor."""
    ours, theirs = a.distribution, b.distribution
    return (
        replace(a, distribution=theirs) == b
        and ours.name == theirs.name
        and ours.args.keys() == theirs.args.keys()
        and all(math.isclose(value, theirs.args[key]) for key, value in ours.args.items())
    )


def load_model(group: xr.Dataset) -> tuple[Specification, Design, Priors]:
    said = json.loads(group.attrs["description"])
    frame = pd.read_feather(io.BytesIO(group["data"].to_numpy().tobytes()))
    spec = Specification(
        Formula(*said["formulas"]),
        DyadData(frame, **said["keys"]) if said["keys"] else frame,
        family_options(**said["family"]),
        said["distinguishable"],
        {name: Stated(**_with_distribution(stated)) for name, stated in said["stated"].items()},
        said["rows_of"] and Formula(*said["rows_of"]),
        said.get("rules", 1),
    )
    design = spec.design()
    now, then = _fingerprint(design), group["fingerprint"].to_numpy()
    if (
        design.names != said["names"]
        or now.shape != then.shape
        or not np.allclose(now, then, 1e-8, 1e-8)
    ):
        raise DataError(
            "The saved draws do not belong to the saved data and formulas, so the file was changed "
            "or damaged. Fit the model again."
        )
    sizes = [len(grouping.effects) for grouping in design.groupings]
    entries = np.split(group["prior_bases"].to_numpy(), np.cumsum(np.square(sizes))[:-1])
    priors = Priors(
        tuple(Prior(**_with_distribution(prior)) for prior in said["priors"]),
        group["prior_weights"].to_numpy(),
        tuple(flat.reshape(k, k) for flat, k in zip(entries, sizes, strict=True)),
        group["prior_start"].to_numpy(),
        group["prior_axes"].to_numpy(),
    )
    return spec, design, priors


def _with_distribution(fields: dict[str, Any]) -> dict[str, Any]:
    return {**fields, "distribution": Distribution(**fields["distribution"])}


def _fingerprint(design: Design) -> np.ndarray:
    """The size of every column, and a sum that depends on the order of its rows."""
    columns: list[np.ndarray] = [
        column.observed for p in design.predictors.values() for column in p.columns
    ]
    for grouping in design.groupings:
        columns += [grouping.level, *(effect.column.observed for effect in grouping.effects)]
        columns += [
            spread.column.values for effect in grouping.effects for spread in effect.spreads
        ]
    weights = np.sin(np.arange(design.n_rows))
    sizes = [(np.abs(column).mean() or 1.0, column) for column in (design.outcome.values, *columns)]
    return np.ravel([(np.log(size), np.mean(column * weights) / size) for size, column in sizes])


def _as_bytes(frame: pd.DataFrame) -> np.ndarray:
    """Columns that no formula could name are left out, and values of mixed types become text."""
    frame = frame.loc[:, ~frame.columns.duplicated(keep=False)].rename(columns=str)
    for name in frame.columns[frame.dtypes == "object"]:
        try:
            pyarrow.array(frame[name], from_pandas=True)
        except pyarrow.ArrowException:
            frame[name] = frame[name].map(str, na_action="ignore")
    buffer = io.BytesIO()
    frame.to_feather(buffer, compression="zstd")
    return np.frombuffer(buffer.getvalue(), np.uint8)
