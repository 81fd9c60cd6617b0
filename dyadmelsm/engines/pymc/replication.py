"""New answers for PyMC's predictive samplers, where each answer follows from the others.

The observed nodes are given the real answers before them, so their own draws would be no diary.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.coupling import whitened
from dyadmelsm.density.process import Process
from dyadmelsm.density.process_simulation import new_answers, with_predictors
from dyadmelsm.density.system import System
from dyadmelsm.design.design import Design


def unseen_values(name: str, shape: int) -> Any:
    """Flat, but with draws, which a replication never reads."""
    return pm.CustomDist(
        name, logp=pt.zeros_like, random=lambda rng, size: np.zeros(size), shape=shape
    )


def replication(public: Design, process: Process) -> dict[str, Any]:
    """Each outcome's or item's share of one new diary, from the process's parameters and effects."""
    joint = process.design
    shapes = [(1, len(grouping.levels), len(grouping.effects)) for grouping in joint.groupings]
    cuts = np.cumsum([len(joint.parameters), *map(np.prod, shapes[:-1])])

    def random(unknowns: Floats, _: Floats, rng: np.random.Generator, size: Any) -> Floats:
        values, *effects = np.split(unknowns, cuts)
        with np.errstate(all="ignore"):
            own = with_predictors(
                joint, _possible(joint, values)[None], list(map(np.reshape, effects, shapes)), rng
            )
            if not (joint.has_several_outcomes or joint.outcome.items):
                return new_answers(public, own, rng).response[0]
            return np.concatenate(
                [x.T.ravel() for x in System(own, answered=False).new_answers(rng)]
            )

    unknowns = pt.concatenate([process.values, *(each.ravel() for each in process.effects)])
    columns = [column for outcome in public.outcomes for column in outcome.as_answered]
    size = (len(columns), public.n_rows)
    drawn = pm.CustomDist.dist(
        unknowns, np.zeros(np.prod(size)), random=random, signature="(p),(n)->(n)"
    ).reshape(size)
    return {name: drawn[k, np.flatnonzero(~np.isnan(y))] for k, (name, y) in enumerate(columns)}


def _possible(joint: Design, values: Floats) -> Floats:
    """PyMC draws each correlation between outcomes alone. They are scaled down until they make a matrix."""
    if joint.coupling is None or (least := np.linalg.eigvalsh(whitened(joint, values, np))[0]) > 0:
        return values
    is_between = np.isin(np.arange(len(values)), joint.coupling.cor)
    return np.where(is_between, 0.95 / (1 - least), 1) * values
