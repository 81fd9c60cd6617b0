"""Fits can be compared only if they read a rating scale's answers alike."""

from collections.abc import Mapping

import numpy as np

from dyadmelsm._util.threads import available_cores
from dyadmelsm.analysis.additions import check_not_extended
from dyadmelsm.api.fit import Fit
from dyadmelsm.api.model import Model
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import equations
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.families.scale_reading import Tally


def on_one_scale(fits: Mapping[str, Fit]) -> tuple[dict[str, Fit], str]:
    """Refits those that are exact only for want of a sigma formula, and says so."""
    open_fits = {
        name: fit
        for name, fit in fits.items()
        if any(
            x.design.family.is_numeric
            and x.spec.family.leaves_scale_open
            and not x.design.outcome.items
            for x in fit._results.model.each
        )
    }
    if len(open_fits) < 2 or len({fit._design.conditional for fit in fits.values()}) > 1:
        return dict(fits), ""
    leader = min(open_fits, key=lambda name: _densities(fits[name]._design).sum())
    theirs, models = fits[leader]._results.model, {}
    for name, fit in open_fits.items():
        own = fit._results.model
        if _same_answers(own.design, theirs.design) and not _alike(own.design, theirs.design):
            models[name] = own.with_scale_of(theirs)
    designs = [models[name].design if name in models else fit._design for name, fit in fits.items()]
    if not models or not all(_alike(design, theirs.design) for design in designs):
        return dict(fits), ""
    for name in models:
        remedy = "Give all models the same bounds= and step="
        check_not_extended(fits[name]._results.extension, f"A refit of {name} on one scale", remedy)
    again = {
        name: Model._around(model).fit(
            random_seed=fits[name].sampling["seed"],
            cores=min(fits[name].sampling["cores"], available_cores()),
        )
        for name, model in models.items()
    }
    return {**fits, **again}, (
        f" {listing(again)}: refitted with the rating scale of {leader}, as "
        "model.on_rows_of(larger) would be."
    )


def check_same_scale(pair: Mapping[str, Design]) -> None:
    (coarse, theirs), (exact, own) = sorted(pair.items(), key=lambda x: _densities(x[1]).sum())
    if _alike(own, theirs):
        return
    remedy = "Compare families that both take these answers as counts, or both as amounts"
    if own.has_several_outcomes:
        remedy = "Give each outcome the same family, bounds and step in both"
    elif own.outcome.items:
        remedy = f'With error, answers are exact, so fit "{coarse}" as a gaussian with bounds=False'
    elif own.family.has_rating_scale and (arguments := _arguments(theirs)):
        remedy = f'Fit "{exact}" again as fit.model.update({arguments}).fit()'
        if theirs.family.has_rating_scale:
            remedy += ", or take the answers of both as exact with bounds=False"
    raise FormulaError(
        f'"{exact}" and "{coarse}" do not give each answer the same kind of likelihood: a density '
        f"cannot be compared with the probability of a step or a censored end. {remedy}."
    )


def _arguments(design: Design) -> str:
    """Those of `update` that give a numeric family this design's kind of likelihood."""
    family, y = design.family, design.outcome.values
    if family.has_rating_scale:
        bounds, steps = family.bounds, family.steps
    elif not family.has_density(y).any():
        tally = Tally.of(y)
        bounds, steps = (float(y.min()), float(y.max())), tally.grid.marks or tally.grid.step
    else:
        return ""
    if y.min() < bounds[0] or y.max() > bounds[1]:  # only ends that were read have answers beyond
        return f"bounds=None, step={None if steps else 0}"
    return f"bounds={tuple(end if np.isfinite(end) else None for end in bounds)}, step={steps}"


def _densities(design: Design) -> np.ndarray:
    """Which answers have a density, rather than a probability."""
    return np.concatenate(
        [x.family.has_density(np.sort(x.outcome.values)) for x in _by_name(design)]
    )


def _by_name(design: Design) -> list[Design]:
    return sorted(equations(design), key=lambda own: own.outcome.name)


def _alike(a: Design, b: Design) -> bool:
    return np.array_equal(_densities(a), _densities(b))


def _same_answers(a: Design, b: Design) -> bool:
    ours, theirs = ([np.sort(own.outcome.values) for own in _by_name(x)] for x in (a, b))
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))
