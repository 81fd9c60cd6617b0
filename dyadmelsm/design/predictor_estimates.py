"""Estimates of the predictors' own models without sampling, for simulating from a model."""

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.level_moments import LevelModel, Moments
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.joint import inertia_column, system_of
from dyadmelsm.design.priors.resolve import resolve_priors
from dyadmelsm.probability.links import inverse_link

_NIGHT = 1000  # occasions, after which nothing carries over


def with_predictor_models(design: Design, values: Floats) -> Floats:
    """The joint design's parameters: these `values`, and estimates for the predictors' models."""
    joint, priors = system_of(design, resolve_priors(design, {}))
    estimates = np.zeros(len(joint.parameters))
    for place in range(design.n_free, joint.n_free):
        estimates[place] = inverse_link(joint.parameters[place].link, priors.start[place], np)
    if changing := [k for k in joint.modelled if not joint.outcomes[k].steady]:
        _by_moments(joint, changing, estimates)
    extended = np.tile(estimates, (len(values), 1))
    extended[:, design.places_in_joint] = values
    return extended


def _by_moments(joint: Design, changing: list[int], estimates: Floats) -> None:
    """Least squares around observed means has too little inertia; these estimates replace its."""
    series = [(k, member) for k in changing for member in range(joint.members(k))]
    model = _level_model(joint, series, estimates)
    sd = np.sqrt(np.maximum(np.diag(model.within), 1e-12))
    for i, (k, member) in enumerate(series):
        mean, sigma = (joint.predictors[joint.part_of(kind, k)] for kind in ("mu", "sigma"))
        column = inertia_column(mean)
        inertia = model.inertia[i] if column else 0.0
        if column:
            estimates[mean.coef[mean.columns.index(column), member]] = inertia
        estimates[sigma.coef[0, member]] = np.log(sd[i] * np.sqrt(1 - inertia**2))
        if member and (rho := joint.predictors.get(joint.part_of("rho", k))):
            correlation = model.within[i, i - 1] / (sd[i] * sd[i - 1])
            estimates[rho.coef[0]] = np.arctanh(np.clip(correlation, -0.95, 0.95))
    unit, sd = joint.groupings[0], np.sqrt(np.diag(model.between))
    keys = [(joint.predictors[effect.part].outcome, effect.member or 0) for effect in unit.effects]
    levels = [(e, series.index(key)) for e, key in enumerate(keys) if key in series]
    for e, i in levels:
        estimates[unit.effects[e].sd] = sd[i]
        for f, j in levels:
            if unit.cor[e, f] >= 0:
                estimates[unit.cor[e, f]] = model.between[i, j] / (sd[i] * sd[j])


def _level_model(joint: Design, series: list[tuple[int, int]], estimates: Floats) -> LevelModel:
    """Of what each predictor's terms leave, its own lag apart."""
    assert joint.steps is not None
    left = []
    for k, member in series:
        mean = joint.predictors[joint.part_of("mu", k)]
        explained = sum(
            estimates[places[member]] * column.observed
            for places, column in zip(mean.coef, mean.columns, strict=True)
            if column is not inertia_column(mean)
        )
        left.append(
            np.where(joint.seen(k), joint.outcomes[k].values - explained, np.nan)[member::2]
        )
    clock = np.cumsum(np.where(joint.steps.is_start[::2], _NIGHT, 1))
    moments = Moments.of(np.column_stack(left), joint.index.dyad[::2], clock)
    couples = len(moments.counts)
    if not joint.roles:
        other = [series.index((k, (member + 1) % joint.members(k))) for k, member in series]
        moments = moments.with_swapped(np.array(other))
    rows = len(moments.counts)
    return LevelModel.of(moments, np.ones((rows, 1)), np.ones(rows, bool), couples)
