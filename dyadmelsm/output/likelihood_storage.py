"""An estimate as the group "estimate" of a saved fit."""

import json

import numpy as np
import xarray as xr

from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference

_WORDS = ("problems", "singular", "singular_terms", "notes")
_REFERENCE = {
    "places": ("coefficient",),
    "basis": ("coefficient", "working"),
    "covariance": ("working", "working_again"),
    "slopes": ("variance", "working", "working_again"),
    "uncertainty": ("variance", "variance_again"),
}


def estimate_group(design: Design, estimate: Estimate) -> xr.Dataset:
    arrays = {
        "parameter": (("name",), estimate.values),
        "covariance": (("name", "name_again"), estimate.covariance),
        **{f"df_{k}": (dims, getattr(estimate.reference, k)) for k, dims in _REFERENCE.items()},
        **{
            f"effects_{n}": ((f"level_{n}", f"effect_{n}"), e)
            for n, e in enumerate(estimate.effects)
        },
    }
    record = {
        key: getattr(estimate, key)
        for key in ("method", "log_likelihood", "points", "error", *_WORDS)
    }
    record["stated_df"] = estimate.reference.stated_df
    return xr.Dataset(arrays, {"name": design.names}, {"record": json.dumps(record)})


def load_estimate(design: Design, group: xr.Dataset) -> Estimate:
    record = json.loads(group.attrs["record"])
    arrays = {str(name): np.ascontiguousarray(array) for name, array in group.items()}
    return Estimate(
        record["method"],
        arrays["parameter"],
        arrays["covariance"],
        record["log_likelihood"],
        tuple(arrays[f"effects_{n}"] for n in range(len(design.groupings))),
        Reference(
            **{key: arrays[f"df_{key}"] for key in _REFERENCE}, stated_df=record["stated_df"]
        ),
        points=record["points"],
        error=record["error"],
        **{key: tuple(record[key]) for key in _WORDS},
    )
