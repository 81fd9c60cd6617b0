"""Another sampler's run of the PyMC model, as our own draws."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile.mode import Mode
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import thinned
from dyadmelsm.design.variables import answer_grid
from dyadmelsm.engines.nuts.draws import Draws, labelled
from dyadmelsm.engines.nuts.settings import stride_kept
from dyadmelsm.engines.pymc.added_terms import added_variable
from dyadmelsm.engines.pymc.edits import Editable
from dyadmelsm.engines.pymc.free_values import deviations_at, sampled_at
from dyadmelsm.engines.pymc.unknowns import NOT_KEPT, UNSEEN, Unknowns
from dyadmelsm.errors import listing

_SAMPLE = ("chain", "draw")
_CHECKED_DRAWS = 12
_REMEDY = "Pass what a sampler returns for this model's own pymc_model."
_NUTPIE_NAMES = {
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}
_STATISTICS = {*_NUTPIE_NAMES.values(), "diverging", "n_steps", "step_size", "energy"}
# Their `lp` is the model's log density, or minus that, in PyMC's transformed variables.
_WITH_DENSITY = ("pymc", "nutpie", "numpyro", "blackjax")


def draws_of_run(editable: Editable, idata: xr.DataTree) -> Draws:
    model, additions = editable.model, editable.additions()
    unknowns = Unknowns(editable.design, editable.priors)
    if "posterior" not in idata.children:
        raise ValueError(f"The DataTree has no posterior group. {_REMEDY}")
    posterior = idata["posterior"].to_dataset()
    free = _free_draws(model, posterior)
    statistics = _statistics(idata, posterior)
    library = str(
        posterior.attrs.get("inference_library") or idata.attrs.get("inference_library", "")
    )
    _check_answers(unknowns, model, idata)
    lp = statistics.get("lp") if library in _WITH_DENSITY else None
    if lp is None:
        _check_has_no_more(model, posterior)
    _check_graph(model, posterior, free, lp)

    theta, values, effects = sampled_at(unknowns, free)
    stride = stride_kept(len(theta), theta.shape[1], unknowns.n_unseen)
    deviations = np.empty((*theta[:, ::stride].shape[:2], unknowns.n_unseen), np.float32)
    for chain in range(len(theta)) if unknowns.n_unseen else ():
        at = (chain, slice(None, None, stride))
        deviations[chain] = deviations_at(
            unknowns, values[at], [each[at] for each in effects], free[UNSEEN][at]
        )
    record = {
        "sampler": library or "another sampler",
        "chains": len(theta),
        "draws": theta.shape[1],
        "cores": len(theta),
        "seed": 0,
    }
    for key, attribute in (("tune", "tuning_steps"), ("seconds", "sampling_time")):
        if (value := posterior.attrs.get(attribute, idata.attrs.get(attribute))) is not None:
            record[key] = np.asarray(value).item()
    draws = labelled(unknowns.public, theta, values, effects, deviations, statistics, record)
    new = [rv for rv in model.free_RVs if rv.name not in unknowns.free_dims]
    new += [x for x in (additions.deterministics if additions else ()) if x.name in posterior]
    added = tuple(
        added_variable(model, x, posterior[x.name].transpose(*_SAMPLE, ...).to_numpy().copy())
        for x in new
    )
    if additions is None:
        return replace(draws, added=added)
    read = {
        x.name for x in ancestors([*additions.free, *additions.observed, *additions.potentials])
    }
    reads_effects = bool(read & {UNSEEN, *(noise.name for noise in unknowns.noise.values())})
    return replace(draws, added=added, extension=additions.named(reads_effects))


def _other_model(reason: str) -> ValueError:
    return ValueError(f"This run is of another model: {reason}. {_REMEDY}")


def _free_draws(model: pm.Model, posterior: xr.Dataset) -> dict[str, Floats]:
    if not set(_SAMPLE) <= set(posterior.dims) or posterior.sizes["draw"] < 4:
        raise ValueError("The posterior needs the dims chain and draw, with at least 4 draws.")
    posterior = posterior.drop_dims(NOT_KEPT, errors="ignore")
    if lacking := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise ValueError(
            f"The posterior lacks {listing(lacking)}, so it is of another model, or not all free "
            f"variables were kept. {_REMEDY}"
        )
    found = {}
    for rv in model.free_RVs:
        drawn = posterior[rv.name].transpose(*_SAMPLE, ...)
        dims = model.named_vars_to_dims.get(rv.name, ())
        if drawn.ndim != rv.ndim + 2:
            raise _other_model(f"{rv.name} has {drawn.ndim - 2} dims, not {rv.ndim}")
        for dim, theirs in zip(dims, drawn.dims[2:], strict=False):
            if (ours := model.coords.get(dim)) is None:
                continue
            labels = drawn[dim].to_numpy() if dim == theirs and dim in drawn.coords else ours
            if len(ours) != drawn.sizes[theirs] or list(map(str, labels)) != list(map(str, ours)):
                raise _other_model(f"{rv.name} has other labels along {dim}")
        found[rv.name] = drawn.to_numpy()
        if not np.isfinite(found[rv.name]).all():
            raise ValueError(
                f"Some draws of {rv.name} are not numbers, as after a run that was interrupted. "
                "Keep the finished ones with idata.isel(draw=slice(...)), or sample again."
            )
    return found


def _check_has_no_more(model: pm.Model, posterior: xr.Dataset) -> None:
    """Without a log density, only its variables show that a run had further terms."""
    known = {*model.named_vars, *(value.name for value in model.value_vars)}
    if more := [str(name) for name in posterior if name not in known]:
        raise _other_model(f"it has {listing(more)}, which this one lacks")


def _statistics(idata: xr.DataTree, posterior: xr.Dataset) -> dict[str, np.ndarray]:
    """A sampler that has no trajectories has none that diverged."""
    none = np.zeros([posterior.sizes[dim] for dim in _SAMPLE], bool)
    found = {"diverging": none, "reached_max_treedepth": none.copy()}
    given = idata["sample_stats"].to_dataset() if "sample_stats" in idata.children else xr.Dataset()
    for name, values in given.items():
        ours = _NUTPIE_NAMES.get(str(name), str(name))
        if ours in _STATISTICS and set(values.dims) == set(_SAMPLE):
            own = values.sel({dim: posterior[dim] for dim in _SAMPLE})
            found[ours] = own.transpose(*_SAMPLE).to_numpy().copy()
    return found


def _check_answers(unknowns: Unknowns, model: pm.Model, idata: xr.DataTree) -> None:
    if "observed_data" not in idata.children:
        return
    theirs, ours = idata["observed_data"].to_dataset(), [rv.name for rv in model.observed_RVs]
    if others := [str(name) for name in theirs if name not in model.named_vars]:
        raise _other_model(f"it observes {listing(others)}, and this one {listing(ours)}")
    by_name = {name: each for each in unknowns.answers for name in (each.name, each.node)}
    for rv in (x for x in model.observed_RVs if x.name in theirs and x.name not in by_name):
        if not _same(theirs[rv.name], model.rvs_to_values[rv].eval(mode=Mode("py", None))):
            raise _other_model(f"its values of {rv.name} are not these")
    for name, each in (pair for pair in by_name.items() if pair[0] in theirs):
        values, by_row = theirs[name].to_numpy(), np.full(unknowns.public.n_rows, np.nan)
        by_row[each.rows] = each.values
        layouts = (each.values, answer_grid(unknowns.public, by_row)[1])
        if not any(_same(values, layout) for layout in layouts):
            raise _other_model(f"its answers to {each.name} are not these")


def _same(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)


def _check_graph(
    model: pm.Model, posterior: xr.Dataset, free: Mapping[str, Floats], lp: Floats | None
) -> None:
    """At a few draws, what the run stored must follow from its free variables by this model."""
    stored = [each for each in model.deterministics if each.name in posterior]
    inputs = {rv: rv.type() for rv in model.free_RVs}
    transformed = {}
    for rv, value in inputs.items():
        transform = model.rvs_to_transforms[rv]
        own = transform.forward(value, *rv.owner.inputs) if transform else value
        transformed[model.rvs_to_values[rv]] = own
    outputs = [*stored]
    if lp is not None:
        outputs.append(clone_replace(model.logp(), transformed))
    outputs = clone_replace(outputs, inputs)
    function = pytensor.function(
        list(inputs.values()), outputs, mode=Mode("py", None), on_unused_input="ignore"
    )
    shape, densities = [posterior.sizes[dim] for dim in _SAMPLE], []
    points = list(zip(*np.unravel_index(thinned(prod(shape), _CHECKED_DRAWS), shape), strict=True))
    for at in points:
        with np.errstate(all="ignore"):
            found = function(*(free[rv.name][at].astype(rv.dtype) for rv in inputs))
        for variable, value in zip(stored, found, strict=False):
            if not _same(posterior[variable.name].transpose(*_SAMPLE, ...)[at], value):
                raise _other_model(f"its {variable.name} does not follow from its other variables")
        densities.append(found[-1:])
    if lp is not None:
        theirs, ours = np.array([lp[at] for at in points]), np.ravel(densities)
        # Some samplers work in single precision.
        tolerance = 1e-4 + 100 * np.finfo(theirs.dtype).eps * np.abs(ours).max()
        if not min(np.ptp(theirs - ours), np.ptp(theirs + ours)) <= tolerance:
            raise _other_model("its log density differs, so its data, priors or additions do")
