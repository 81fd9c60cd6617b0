"""Running a joint design forward: unseen predictors, the start of each run, and new answers."""

from collections.abc import Callable, Sequence

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.process import Process
from dyadmelsm.density.simulation import Lags, Simulated, Slopes, alone, draw_effects, walk
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.joint import inertia_column

_MEMORY = 32  # occasions, after which a predictor has forgotten its past

type Rng = np.random.Generator
# For an outcome: the rows whose deviation is given, and (draws, rows) deviations.
type Kept = Callable[[int], tuple[Mask, Floats]]


def with_predictors(
    joint: Design, values: Floats, effects: Sequence[Floats], rng: Rng, kept: Kept | None = None
) -> Process:
    """Each predictor's unseen values: those `kept`, and else drawn given its past and the partner's."""
    process = Process(joint, values, effects)
    for k in joint.modelled:
        _fill(process, k, rng, kept)
    return process


def _fill(process: Process, k: int, rng: Rng, kept: Kept | None = None) -> None:
    joint = process.design
    deviations, held = (
        np.zeros((len(process.values), joint.n_rows + 1)),
        np.zeros(joint.n_rows, bool),
    )
    if kept:
        held, given = kept(k)
        deviations[:, :-1] = given
    if (held == joint.sampled[:, k]).all():
        process.complete(k, deviations[:, :-1])
        return
    if not joint.outcomes[k].steady:
        deviations = np.where(np.append(held, False), deviations, process.starts(rng)[k])
    _run(process, k, deviations, rng, joint.seen(k), held=held)


def effects_given_predictors(
    joint: Design, values: Floats, others: Sequence[Floats], rng: Rng
) -> Floats:
    """New effects of the unit, given each person's mean of each predictor that has a level."""
    unit, index = joint.groupings[0], joint.index
    effects = draw_effects(joint, unit, values, rng)
    if not unit.effects:
        return effects
    steady = Process(joint, values, [effects, *others])
    for k in (k for k in joint.order if joint.outcomes[k].steady):
        _fill(steady, k, rng)
    scales = level_scales(joint, unit, values, np)
    matrix = covariance(unit, values)[:, None] * scales[..., None] * scales[..., None, :]
    # A draw from the prior, moved by its regression on each noisy mean, is a posterior draw.
    outcomes = [joint.predictors[effect.part].outcome for effect in unit.effects]
    for k, e in sorted((k, e) for e, k in enumerate(outcomes) if k in joint.modelled):
        effect, process = unit.effects[e], Process(joint, values, [effects, *others])
        process.deviations = steady.deviations
        rows = np.flatnonzero(joint.seen(k) & (index.member == (effect.member or 0)))
        couples, first, counts = np.unique(index.dyad[rows], return_index=True, return_counts=True)
        if not len(couples):
            continue
        deviations = joint.outcomes[k].values[rows] - process.level(k)[:, rows]
        noise = _variance_of_means(joint, k, values, rows)
        surprise = np.add.reduceat(deviations, first, axis=1) / counts
        surprise -= np.sqrt(noise) * rng.standard_normal(surprise.shape)
        own = matrix[:, couples, e]
        gain = own / (own[..., e] + noise)[..., None]
        effects[:, couples] += gain * surprise[..., None]
        matrix[:, couples] -= gain[..., None] * own[..., None, :]
    return effects


def _variance_of_means(joint: Design, k: int, values: Floats, rows: Integers) -> Floats:
    """(draws, couples): of a predictor's mean over one member's `rows`, around their level."""
    mean, member = joint.predictors[joint.part_of("mu", k)], joint.index.member[rows[0]]
    inertia = np.zeros((len(values), 1))
    if column := inertia_column(mean):
        inertia = values[:, [mean.coef[mean.columns.index(column), member]]].clip(-0.95, 0.95)
    log_sd = values[:, [joint.predictors[joint.part_of("sigma", k)].coef[0, member]]]
    couple, clock = (
        np.unique(joint.index.dyad[rows], return_inverse=True)[1],
        joint.index.clock[rows],
    )
    # How many ordered pairs of a person's values lie so many occasions apart.
    pairs = np.zeros((_MEMORY, couple.max() + 1))
    pairs[0] = np.bincount(couple)
    for step in range(1, _MEMORY):
        gap = clock[step:] - clock[:-step]
        near = (couple[step:] == couple[:-step]) & (gap < _MEMORY)
        np.add.at(pairs, (gap[near], couple[step:][near]), 2)
    correlations = inertia ** np.arange(_MEMORY) @ pairs
    return np.exp(2 * log_sd) / (1 - inertia**2) * correlations / pairs[0] ** 2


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
    series = _run(process, 0, process.starts(rng)[0], rng, known, slopes, with_mean)
    return Simulated(*(each[..., rows] for each in vars(series).values()))


def _run(
    process: Process,
    k: int,
    deviations: Floats,
    rng: Rng | None,
    answered: Mask | None,
    slopes: Slopes = (),
    with_mean: bool = False,
    held: Mask | bool = False,
) -> Simulated:
    joint, outcome = process.design, process.design.outcomes[k]
    own = process.coefficients.slopes(joint.part_of("mu", k), outcome.name)
    lags = Lags(
        process.moving_mean(k),
        [(outcome.source_rows(unknown), slope) for unknown, slope in own.items()],
        held | (process.steps.is_start & (not outcome.steady)),
        deviations,
    )
    series = walk(
        alone(joint, outcome), process.predicted(k), rng, slopes, answered, with_mean, lags
    )
    process.deviations[k] = deviations[:, :-1]
    return series
