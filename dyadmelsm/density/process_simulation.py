"""Running a joint design forward: unseen predictors, the start of each run, and new answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.process import Process
from dyadmelsm.density.simulation import Lags, Simulated, Slopes, draw_effects, walk
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.joint import variance_of_mean

type Rng = np.random.Generator


def with_predictors(joint: Design, values: Floats, effects: Sequence[Floats], rng: Rng) -> Process:
    """Each predictor's unseen values, drawn given its past and the partner's value."""
    process = _with_steady_predictors(joint, values, effects, rng)
    changing = [k for k in joint.order if k and not joint.outcomes[k].steady]
    starts = _starts(process, rng) if changing else {}
    for k in changing:
        _run(process, k, starts[k], rng, joint.seen(k))
    return process


def _with_steady_predictors(
    joint: Design, values: Floats, effects: Sequence[Floats], rng: Rng
) -> Process:
    process = Process(joint, values, effects)
    for k in (k for k in joint.order if joint.outcomes[k].steady):
        _run(process, k, np.zeros((len(values), joint.n_rows + 1)), rng, joint.seen(k))
    return process


def effects_given_predictors(
    joint: Design, values: Floats, others: Sequence[Floats], rng: Rng
) -> Floats:
    """New effects of the unit, given each person's mean of each predictor that has a level."""
    unit, index = joint.groupings[0], joint.index
    effects = draw_effects(joint, unit, values, rng)
    process = _with_steady_predictors(joint, values, [effects, *others], rng)
    if not unit.effects:
        return effects
    scales = level_scales(joint, unit, values, np)
    matrix = covariance(unit, values)[:, None] * scales[..., None] * scales[..., None, :]
    # A draw from the prior, moved by its regression on each noisy mean, is a posterior draw.
    before = effects.copy()
    for e, effect in enumerate(unit.effects):
        if not (k := joint.predictors[effect.part].outcome):
            continue
        rows = np.flatnonzero(joint.seen(k) & (index.member == (effect.member or 0)))
        couples, first, counts = np.unique(index.dyad[rows], return_index=True, return_counts=True)
        if not len(couples):
            continue
        deviations = joint.outcomes[k].values[rows] - process.level(k)[:, rows]
        noise = variance_of_mean(joint, k, values, effect.member or 0, counts)
        surprise = np.add.reduceat(deviations, first, axis=1) / counts
        surprise += before[:, couples, e] - effects[:, couples, e]
        surprise -= np.sqrt(noise) * rng.standard_normal(surprise.shape)
        own = matrix[:, couples, e]
        gain = own / (own[..., e] + noise)[..., None]
        effects[:, couples] += gain * surprise[..., None]
        matrix[:, couples] -= gain[..., None] * own[..., None, :]
    return effects


def new_answers(
    design: Design,
    process: Process,
    rng: Rng | None,
    slopes: Slopes = (),
    answered: Mask | None = None,
    with_mean: bool = False,
) -> Simulated:
    """As `walk`, given the process's predictors. `design` is the user's, and the result has its rows."""
    process.deviations.pop(0, None)
    joint, rows = process.design, np.flatnonzero(process.steps.is_row)
    if not joint.outcome.depth:
        return walk(design, process.answers(), rng, slopes, answered, with_mean)

    def on_grid(by_row: np.ndarray, elsewhere: float) -> np.ndarray:
        values = np.full((*by_row.shape[:-1], joint.n_rows), elsewhere, by_row.dtype)
        values[..., rows] = by_row
        return values

    slopes = [
        (part, on_grid(np.append(rows, -1)[source], -1), on_grid(slope, 0))
        for part, source, slope in slopes
    ]
    known = None if answered is None else on_grid(answered, False)
    series = _run(process, 0, _starts(process, rng)[0], rng, known, slopes, with_mean)
    return Simulated(*(each[..., rows] for each in vars(series).values()))


def _starts(process: Process, rng: Rng | None) -> dict[int, Floats]:
    """Each outcome's deviations before its runs, given those that the process has already."""
    joint, (mean, root), (couple, cells) = process.design, process.start, process.start_cells
    starts = {k: np.zeros((len(mean), joint.n_rows + 1)) for k, _, _ in joint.states}
    noise = np.zeros((len(mean), len(couple), len(cells)))
    for i, ((k, _, _), rows) in enumerate(zip(joint.states, cells, strict=True)):
        own = root[:, couple, i]
        expected = mean[:, couple, i] + (own * noise).sum(axis=-1)
        if k in process.deviations:
            noise[..., i] = (process.deviations[k][:, rows] - expected) / own[..., i]
        elif rng:
            noise[..., i] = rng.standard_normal(expected.shape)
        starts[k][:, rows] = expected + own[..., i] * noise[..., i]
    return starts


def _run(
    process: Process,
    k: int,
    deviations: Floats,
    rng: Rng | None,
    answered: Mask | None,
    slopes: Slopes = (),
    with_mean: bool = False,
) -> Simulated:
    joint, outcome = process.design, process.design.outcomes[k]
    own = process.coefficients.slopes(joint.part_of("mu", k), outcome.name)
    lags = Lags(
        process.moving_mean(k),
        [(outcome.source_rows(unknown), slope) for unknown, slope in own.items()],
        process.steps.is_start & (not outcome.steady),
        deviations,
    )
    alone = replace(joint, outcomes=(outcome,), ar=())
    series = walk(alone, process.predicted(k), rng, slopes, answered, with_mean, lags)
    process.deviations[k] = deviations[:, :-1]
    return series
