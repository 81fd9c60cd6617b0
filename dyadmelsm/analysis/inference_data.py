"""The draws as an ArviZ DataTree, with all that PyMC's own functions need."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.covariance import reported, roots_at
from dyadmelsm.design.variables import Variable, answer_grid
from dyadmelsm.engines.nuts.draws import Draws, JointDraws
from dyadmelsm.engines.pymc.free_values import free_parameters, standard_effects, unseen_values
from dyadmelsm.engines.pymc.unknowns import NOT_KEPT, UNSEEN, Unknowns

SAMPLE = ("chain", "draw")
_CELLS = 2_000_000

type _Labelled = tuple[str, tuple[str, ...], Floats]


def inference_data(unknowns: Unknowns, draws: Draws, status: str) -> xr.DataTree:
    shape = draws.values.shape[:2]
    sample = {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    attrs = {"inference_library": "dyadmelsm", "status": status, "sample_dims": list(SAMPLE)}
    posterior = {name: ((*SAMPLE, *dims), x) for name, dims, x in _posterior(unknowns, draws)}
    posterior |= {x.name: ((*SAMPLE, *x.coords), x.draws) for x in draws.added}
    answers = {}
    for each in unknowns.answers:
        values = np.full(unknowns.public.n_rows, np.nan)
        values[each.rows] = each.values
        answers[each.name] = answer_grid(unknowns.public, values)
    rows = {each.dim for each in unknowns.answers}
    coords = {dim: x for dim, x in unknowns.coords.items() if dim not in rows}
    coords |= {dim: list(x) for added in draws.added for dim, x in added.coords.items()}
    statistics = {name: (SAMPLE, values) for name, values in draws.statistics.items()}
    groups = {
        "/": xr.Dataset(attrs={"status": status}),
        "posterior": xr.Dataset(posterior, {**sample, **coords}, attrs),
        "sample_stats": xr.Dataset(statistics, sample, attrs),
    }
    for name, data in {"observed_data": answers, "constant_data": unknowns.data}.items():
        if data:
            dims = {dim for dims, _ in data.values() for dim in dims}
            groups[name] = xr.Dataset(data, {dim: x for dim, x in coords.items() if dim in dims})
    return xr.DataTree.from_dict(groups)


def _posterior(unknowns: Unknowns, draws: Draws) -> Iterator[_Labelled]:
    """What is reported, as the summary has it, and then the PyMC model's other variables."""
    for variable in unknowns.reported:
        yield _taken(variable, draws.values, list(draws.effects))
    listed = {variable.name for variable in unknowns.reported}
    yield from (each for each in _behind(unknowns, draws) if each[0] not in listed)


def _taken(variable: Variable, values: Floats, effects: list[Floats]) -> _Labelled:
    source = values if variable.grouping is None else effects[variable.grouping]
    return variable.name, variable.dims, source.reshape(*values.shape[:2], -1)[..., variable.take]


def _behind(unknowns: Unknowns, draws: Draws) -> Iterator[_Labelled]:
    design, priors, shape = unknowns.design, unknowns.priors, draws.values.shape[:2]
    if (sampled := _as_sampled(unknowns, draws)) is None:
        # PyMC would draw a variable that is absent from its prior.
        for name, dims in unknowns.free_dims.items():
            sizes = (*shape, *(len(unknowns.coords[dim]) for dim in dims))
            yield (
                _not_kept(shape) if name == UNSEEN else (name, dims, np.broadcast_to(np.nan, sizes))
            )
        return
    theta, effects = sampled
    free = free_parameters(unknowns, theta)
    for number, noise in unknowns.noise.items():
        free[noise.name] = standard_effects(unknowns, number, theta, effects[number])
    if (joint := draws.joint) is not None:
        values = reported(design, priors, theta, roots_at(design, priors, theta), np)
        yield from (_taken(variable, values, effects) for variable in unknowns.of_predictors)
        if unknowns.n_unseen and (deviations := _at_every_draw(joint, shape)) is not None:
            free[UNSEEN] = _unseen(unknowns, values, effects, deviations)
        elif unknowns.n_unseen:
            yield _not_kept(shape)
    yield from ((name, unknowns.free_dims[name], x) for name, x in free.items())


def _not_kept(shape: tuple[int, ...]) -> _Labelled:
    """Given this, the PyMC model's density raises an error that names the remedy."""
    return UNSEEN, (NOT_KEPT,), np.full((*shape, 1), np.nan)


def _at_every_draw(joint: JointDraws, shape: tuple[int, ...]) -> np.ndarray | None:
    is_read = np.isin(np.arange(np.prod(shape)), joint.draws).reshape(shape)
    if is_read.all():
        return joint.deviations.reshape(*shape, -1)
    if joint.between is None:
        return None
    every = np.empty((*shape, len(joint.cells)), joint.deviations.dtype)
    every[is_read], every[~is_read] = joint.deviations, joint.between
    return every


def _as_sampled(unknowns: Unknowns, draws: Draws) -> tuple[Floats, list[Floats]] | None:
    """The sampled design's theta and effects, unless the fit was saved without the predictors'."""
    public, design = unknowns.public, unknowns.design
    theta, unit = draws.theta, draws.effects[0]
    if not (public.joint and draws.joint):
        return theta, list(draws.effects)
    order = public.effects_in_joint
    if (own := draws.joint.of_predictors) is not None:
        theta, unit = (np.concatenate(x, axis=-1) for x in ((theta, own[0]), (unit, own[1])))
        order = [*order, *public.levels_in_joint]
    if theta.shape[-1] < design.n_free:
        return None
    return theta, [unit[..., np.argsort(order)], *draws.effects[1:]]


def _unseen(
    unknowns: Unknowns, values: Floats, effects: list[Floats], deviations: Floats
) -> Floats:
    found, step = np.empty(deviations.shape), max(1, _CELLS // unknowns.design.n_rows)
    for chain in range(len(found)):
        for start in range(0, found.shape[1], step):
            at = (chain, slice(start, start + step))
            found[at] = unseen_values(
                unknowns, values[at], [x[at] for x in effects], deviations[at]
            )
    return found
