"""New answers for PyMC's predictive samplers, where each answer follows from the others.

The observed nodes are given the real answers before them, so their own draws would be no diary.
"""

from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.density.coupling import whitened
from dyadmelsm.density.process_simulation import new_answers, with_predictors
from dyadmelsm.density.system import System
from dyadmelsm.design.design import Design


def new_diary(public: Design, *inputs: Floats, rng: np.random.Generator, size: Any) -> Floats:
    """Each outcome's or item's new answers, end to end, given the real predictors.

    A predictor's unseen values are those among the inputs, and are drawn if these are NaN.
    """
    joint, (values, *effects, unseen, _) = public.joint, inputs
    assert joint is not None
    if any(np.isnan(each).any() for each in (values, *effects)):
        raise ValueError(
            "These draws lack the predictors' own parameters, as a fit that an earlier version "
            "saved does. Fit it again with fit.model.fit(), or take the new answers that "
            "fit.to_arviz() holds."
        )
    deviations = np.full(joint.sampled.shape, np.nan)
    deviations[joint.sampled] = unseen

    def kept(k: int) -> tuple[Mask, Floats]:
        return ~np.isnan(deviations[:, k]), np.nan_to_num(deviations[None, :, k])

    with np.errstate(all="ignore"):
        own = with_predictors(
            joint, _possible(joint, values)[None], [each[None] for each in effects], rng, kept
        )
        if not (joint.has_several_outcomes or joint.outcome.items):
            return new_answers(public, own, rng).response[0]
        drawn = [x.T.ravel() for x in System(own, answered=False).new_answers(rng)]
    real = [y for outcome in public.outcomes for _, y in outcome.as_answered]
    return np.concatenate(drawn)[~np.isnan(np.concatenate(real))]


def own_share(*inputs: Any, rng: np.random.Generator, size: Any) -> Floats:
    *_, moved, share = inputs
    if (moved > 0).any():
        raise ValueError(
            "All outcomes are drawn together, so pm.do cannot set one of them for the others. "
            "Intervene on a coefficient, or use fit.mediation()."
        )
    return share


def _possible(joint: Design, values: Floats) -> Floats:
    """PyMC draws each correlation between outcomes alone. They are scaled down until they make a matrix."""
    if joint.coupling is None or (least := np.linalg.eigvalsh(whitened(joint, values, np))[0]) > 0:
        return values
    is_between = np.isin(np.arange(len(values)), joint.coupling.cor)
    return np.where(is_between, 0.95 / (1 - least), 1) * values
