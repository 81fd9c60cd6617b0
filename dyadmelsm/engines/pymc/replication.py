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

    A predictor's unseen values are those among the inputs, and are drawn if these are NaN. The last
    input is laid out as the result is, and has what pm.do has set.
    """
    joint, (values, *effects, unseen, fixed) = public.joint, inputs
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
        system = System(own, answered=False, fixed=_interventions(public, joint, fixed))
        drawn = np.concatenate([x.T.ravel() for x in system.new_answers(rng)])
    return np.where(np.isnan(fixed), drawn[_is_answered(public)], fixed)


def _interventions(public: Design, joint: Design, fixed: Floats) -> dict[int, Floats]:
    """By outcome that pm.do has set, its values in the model's rows."""
    numbers = [k for k, outcome in enumerate(public.outcomes) for _ in outcome.as_answered]
    every = np.full((len(numbers), public.n_rows), np.nan)
    every[_is_answered(public).reshape(every.shape)] = fixed
    found = {k: own for k, own in zip(numbers, every, strict=True) if not np.isnan(own).all()}
    for outcome in (public.outcomes[k] for k in found):
        if joint.has_timed_lags:
            reason = "in continuous time the outcomes also act on each other between prompts"
        elif not (outcome.family.has_residual and outcome.family.is_numeric):
            reason = "the others follow its latent value, which an answer does not determine"
        else:
            continue
        raise ValueError(
            f"pm.do cannot set {outcome.name}: {reason}. Set its coefficients instead."
        )
    return found


def _is_answered(public: Design) -> Mask:
    return ~np.isnan(np.concatenate([y for x in public.outcomes for _, y in x.as_answered]))


def _possible(joint: Design, values: Floats) -> Floats:
    """PyMC draws each correlation between outcomes alone. They are scaled down until they make a matrix."""
    if joint.coupling is None or (least := np.linalg.eigvalsh(whitened(joint, values, np))[0]) > 0:
        return values
    is_between = np.isin(np.arange(len(values)), joint.coupling.cor)
    return np.where(is_between, 0.95 / (1 - least), 1) * values
