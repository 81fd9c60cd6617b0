"""The PyMC nodes of a model with a joint design: the values that were not seen, and the answers.

Each observed node has its answers' density given all before them, seen or not. `unseen` has the rest:
that of its own values, and of the predictors under their models.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from dyadmelsm.density.coupling import pair_scales
from dyadmelsm.density.predictors import observed
from dyadmelsm.density.process import Process, completed
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import equations
from dyadmelsm.engines.pymc.replication import new_diary
from dyadmelsm.engines.pymc.unknowns import UNSEEN, Answered, Unknowns, intervals
from dyadmelsm.families.base import Predicted
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.probability.intervals import into_interval
from dyadmelsm.probability.links import Array

_WAS_KEPT = CheckAndRaise(
    ValueError,
    "This fit has its unseen values at only some draws, and the density needs them. "
    "Pass fit.to_arviz(), which has those draws, in place of fit.idata.",
)
_IS_UNSET = CheckAndRaise(
    ValueError,
    "The real answers have no likelihood once pm.do has set an outcome. "
    "Use pm.sample_posterior_predictive with this model, and the density with the plain one.",
)


class LatentProcess:
    """Adds `unseen` to the open model. `inputs` are the parameters, the effects and that."""

    def __init__(self, unknowns: Unknowns, values: Array, effects: Sequence[Array]) -> None:
        self.unknowns, self.public, self.joint = unknowns, unknowns.public, unknowns.design
        self.inputs = [values, *effects]
        self._signature = ",".join(["(p)", *(f"(l{n},e{n})" for n in range(len(effects)))])
        self.inputs.append(self._unseen())

    def process(self, *inputs: Array) -> tuple[Process, Array]:
        """Completed, and the log Jacobian of putting coarse answers within their intervals."""
        values, *effects, unseen = inputs or self.inputs
        if self.unknowns.n_unseen:
            # A sampler that strays into NaN does so in the parameters too, and must go on.
            unseen = _WAS_KEPT(unseen, ~pt.isnan(unseen[0]) | pt.isnan(values).any())
        process, total = completed(self.joint, values, effects, unseen, pt), pt.zeros(())
        for k, at, unit, ends in intervals(process):
            placed, log_jacobian = into_interval(process.deviations[k][at], ends, pt)
            process.complete(k, process.deviations[k][at].set(unit * placed))
            total += log_jacobian.sum()
        return process, total

    def rows(self, process: Process, number: int) -> tuple[Design, Predicted]:
        """An outcome's own design, and the linear predictors of its rows."""
        public, values = self.public, process.values
        if public.has_several_outcomes:
            own = equations(public)[number]
            assert own.joint is not None and own.joint.steps is not None
            is_row = own.joint.steps.is_row[self.joint.follows(number)]
            rows = _given_earlier(process, number).take(np.flatnonzero(is_row))
            return own, replace(rows, values=values[own.places_in_joint])
        rows = replace(process.answers(), values=values[public.places_in_joint])
        if isinstance(public.family, LaggedCounts):
            latent = process.moving_mean(0) + process.deviations[0]
            rows = replace(rows, parts={"mu": latent[np.flatnonzero(process.steps.is_row)]})
            public = replace(
                public, outcomes=(replace(public.outcome, family=public.family.plain),)
            )
        # Where latent values carry over, the rows are their forecasts already.
        return replace(public, ar=()) if self.joint.fills_answers else public, rows

    def _rest(self, unseen: Array, *inputs: Array) -> Array:
        """The density of all that no observed node holds."""
        process, total = self.process(*inputs[: 1 + len(self.joint.groupings)], unseen)
        total += process.log_density()
        for number, outcome in enumerate(self.public.outcomes):
            if self.joint.fills_answers and not outcome.items:
                own, rows = self.rows(process, number)
                total -= answer_density(own, rows, pt.as_tensor(own.outcome.values)).sum()
        return total

    def _unseen(self) -> Array:
        """Its numbers are deviations, or places within an interval. Only a sampler can draw them."""
        if not self.unknowns.n_unseen:
            if self.joint.modelled:
                pm.Potential("predictors", self._rest(pt.zeros(0), *self.inputs))
            return pt.zeros(0)
        # Its length is left open, so that the one NaN of a fit that lacks it reaches our error.
        (dim,) = self.unknowns.free_dims[UNSEEN]
        return pm.CustomDist(
            UNSEEN,
            *self.inputs,
            pt.zeros(pm.modelcontext(None).dim_lengths[dim]),
            logp=self._rest,
            random=lambda *_, rng, size: np.full(self.unknowns.n_unseen, np.nan),
            support_point=lambda unseen, size, *inputs: inputs[-1],
            signature=f"{self._signature},(u)->(u)",
            class_name="Process",
            dims=dim,
        )

    def observe(self) -> None:
        """Outcomes may feed each other, which no graph can. So the nodes are leaves of one diary."""
        answers = self.unknowns.answers
        cuts = np.cumsum([0, *(len(each.values) for each in answers)])
        fixed = pt.specify_shape(pt.concatenate([_settable(each) for each in answers]), cuts[-1])
        drawn = pm.CustomDist.dist(
            *self.inputs,
            fixed,
            random=partial(new_diary, self.public),
            signature=f"{self._signature},(u),(n)->(n)",
            class_name="Diary",
        )
        for each, first, end in zip(answers, cuts, cuts[1:], strict=False):
            family = self.public.outcomes[each.outcome].family
            pm.CustomDist(
                each.node,
                *self.inputs,
                fixed,
                drawn[first:end],
                logp=partial(self._density, each),
                random=lambda *inputs, rng, size: inputs[-1],
                signature=f"{self._signature},(u),(m),(n)->(n)",
                class_name=type(family).__name__ if each.item is None else "Normal",
                observed=each.values,
                dims=each.dim,
            )

    def _density(self, answers: Answered, y: Array, *inputs: Array) -> Array:
        return _IS_UNSET(self._by_row(answers, y, *inputs), pt.isnan(inputs[-2]).all())

    def _by_row(self, answers: Answered, y: Array, *inputs: Array) -> Array:
        process, k = self.process(*inputs[: len(self.inputs)])[0], answers.outcome
        if answers.item is None:
            return answer_density(*self.rows(process, k), y)
        seen = np.flatnonzero(~np.isnan(self.joint.outcomes[k].by_item[answers.item][1]))
        intercept, loading, log_sd = list(process.items(k))[answers.item]
        mean = intercept + loading * (process.moving_mean(k) + process.deviations[k])
        return pm.logp(pm.Normal.dist(mean[seen], pt.exp(log_sd)[seen]), y)


def _settable(answers: Answered) -> Array:
    """For one of several outcomes, the variable that pm.do sets. NaN leaves a row to the model."""
    unset = np.full(len(answers.values), np.nan)
    if answers.node == answers.name:
        return pt.constant(unset)
    # pm.Data refuses NaN.
    data = pytensor.shared(unset, answers.name, shape=unset.shape)
    pm.modelcontext(None).register_data_var(data, dims=(answers.dim,))
    return data


def _given_earlier(process: Process, k: int) -> Predicted:
    """In the rows that follow its model, an outcome given the residuals of those before it."""
    joint, position = process.design, process.design.responses.index(k)
    rows, m = process.predicted(k).take(np.flatnonzero(joint.follows(k))), joint.members(k)
    if not (process.is_coupled and position):
        return rows
    occasions, first = np.flatnonzero(joint.follows(k))[::m], m * position
    root = pt.linalg.cholesky(process.coupling_on(occasions))
    earlier = pt.stack([w for j in joint.responses[:position] for w in process.whitened_series(j)])
    own = root[:, first : first + m]
    slopes = own[..., :first] @ pt.linalg.inv(root[:, :first, :first])
    centres, rest = (slopes * earlier.T[:, None]).sum(axis=-1).T, own[..., first : first + m]
    left = (rest @ rest.mT + np.zeros((len(occasions), 1, 1))).repeat(m, axis=0).T
    parts = dict(rows.parts)
    if m == 1:
        centre, variance = centres[0], left[0, 0]
    else:
        pair, side = np.arange(joint.follows(k).sum()) // 2, 1 - 2 * rows.member
        of_sum, of_difference = pair_scales(0 * rows.mu if rows.rho is None else rows.rho, pt)
        centre = of_sum * centres[0, pair] + side * of_difference * centres[1, pair]
        common, apart = of_sum**2 * left[0, 0], of_difference**2 * left[1, 1]
        across = 2 * of_sum * of_difference * left[0, 1]
        variance = common + apart + side * across
        parts["rho"] = pt.arctanh((common - apart) / pt.sqrt((common + apart) ** 2 - across**2))
    parts |= {"mu": rows.mu + rows.sigma * centre, "sigma": pt.log(rows.sigma * pt.sqrt(variance))}
    return replace(rows, parts=parts)


def answer_density(design: Design, rows: Predicted, y: Any) -> Array:
    """Which interval a coarse answer stands for is looked up ahead, from the real answers."""
    answers = observed(design, rows.values)
    return design.family.log_density(
        rows, answers if design.family.is_coarse else replace(answers, y=y)
    )
