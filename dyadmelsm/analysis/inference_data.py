"""The draws as an ArviZ DataTree."""

import numpy as np
import xarray as xr

from dyadmelsm.design.design import Design
from dyadmelsm.design.variables import answer_grid, identifier, variables
from dyadmelsm.engines.nuts.draws import Draws

SAMPLE = ("chain", "draw")


def inference_data(design: Design, draws: Draws, status: str) -> xr.DataTree:
    labelled, shape = variables(design), draws.values.shape[:2]
    sample = {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    attrs = {"inference_library": "dyadmelsm", "status": status, "sample_dims": list(SAMPLE)}
    posterior = {}
    for variable in labelled.each:
        source = draws.values if variable.grouping is None else draws.effects[variable.grouping]
        posterior[variable.name] = (
            (*SAMPLE, *variable.dims),
            source.reshape(*shape, -1)[..., variable.take],
        )
    for added in draws.added:
        posterior[added.name] = ((*SAMPLE, *added.coords), added.draws)
        labelled.coords.update({dim: list(labels) for dim, labels in added.coords.items()})
    answers = {}
    for outcome in design.outcomes:
        items = {item.name: values for item, values in outcome.by_item}
        for label, values in (items or {outcome.name: outcome.values}).items():
            name, (dims, grid) = identifier(label), answer_grid(design, values)
            answers[f"{name}_observed" if name in dims else name] = (dims, grid.copy())
    groups = {
        "/": xr.Dataset(attrs={"status": status}),
        "posterior": xr.Dataset(posterior, {**sample, **labelled.coords}, attrs),
        "sample_stats": xr.Dataset(
            {k: (SAMPLE, v) for k, v in draws.statistics.items()}, sample, attrs
        ),
        "observed_data": xr.Dataset(
            answers,
            {dim: labelled.coords[dim] for dim in dims if dim in labelled.coords},
        ),
    }
    return xr.DataTree.from_dict(groups)
