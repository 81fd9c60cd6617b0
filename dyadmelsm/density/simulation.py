"""New random effects, and series of answers drawn occasion by occasion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.predictors import Coefficients, predicted
from dyadmelsm.design.design import Design, Grouping
from dyadmelsm.design.feedback import Feed
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.residuals import Timeline, draw_step, predict_step, update_step


@dataclass(frozen=True, eq=False)
class Simulated:
    """For each row, given its past: the latent mean and scale, the mean answer and a drawn one."""

    latent: Floats
    scale: Floats
    mean: Floats
    response: Floats


def draw_effects(
    design: Design, grouping: Grouping, values: Floats, rng: np.random.Generator
) -> Floats:
    """(draws, levels, effects) from the population that each draw of the parameters describes."""
    shape = (len(values), len(grouping.levels), len(grouping.effects))
    if not grouping.effects:
        return np.empty(shape)
    sd = values[:, [effect.sd for effect in grouping.effects]]
    eigenvalues, vectors = np.linalg.eigh(covariance(grouping, values, standardised=True))
    root = sd[..., None] * vectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None, :]
    return (
        rng.standard_normal(shape)
        @ root.swapaxes(1, 2)
        * level_scales(design, grouping, values, np)
    )


def simulate(
    design: Design,
    values: Floats,
    effects: Sequence[Floats],
    feeds: Sequence[Feed],
    rng: np.random.Generator | None,
    answered: Mask | None = None,
    with_mean: bool = False,
) -> Simulated:
    rows = predicted(design, values, effects)
    if not (rng or feeds or design.ar):
        mean = design.family.mean(rows)
        return Simulated(rows.mu, rows.sigma, mean, mean)
    coefficients = Coefficients(design, values, effects, np)
    slopes = [(f.part, f.source, coefficients.total(f.part, f.slopes.get)) for f in feeds]
    return walk(design, rows, rng, slopes, answered, with_mean)


def walk(
    design: Design,
    rows: Predicted,
    rng: np.random.Generator | None,
    slopes: Sequence[tuple[str, Integers, Floats]] = (),
    answered: Mask | None = None,
    with_mean: bool = False,
) -> Simulated:
    """Later rows follow the drawn answers, except where the real one is `answered`.

    Without `rng` every draw is its mean, which gives the expected series.
    """
    family, y = design.family, design.outcome.values
    line, shape = Timeline.of(design.index), rows.mu.shape
    answered = np.zeros(design.n_rows, bool) if answered is None else answered
    phi = rows.values[..., list(design.ar)] if design.ar else np.zeros(2)
    # One spare column takes what belongs to no row, and gives 0 for what comes from none.
    latent, scale, mean, response, surprise = (
        np.zeros((*shape[:-1], shape[-1] + 1), order="F") for _ in range(5)
    )
    state: tuple[Floats | float, ...] = (0.0,) * 4

    def following(at: Integers) -> Predicted:
        """The rows `at`, moved by how far the answers so far differ from the real ones."""
        own = rows.take(at)
        parts = dict(own.parts)
        for part, source, slope in slopes:
            parts[part] = parts[part] + slope[..., at] * surprise[..., source[at]]
        return replace(own, parts=parts)

    for turn, gap in zip(line.rows.swapaxes(0, 1), line.gap, strict=True):
        either = following(turn.max(axis=0))
        rho = 0 * either.mu if either.rho is None else either.rho
        before = predict_step(state, gap, rho, phi, np)
        drawn = (
            draw_step(before, family.degrees_of_freedom(rows.values), rng) if rng else before[:2]
        )
        z = []
        for member, at in enumerate(turn):
            own = following(at)
            latent[..., at], scale[..., at] = own.mu + own.sigma * before[member], own.sigma
            if with_mean or not rng:
                forecast = replace(own, parts={**own.parts, "mu": latent[..., at]})
                mean[..., at] = response[..., at] = answer = family.mean(forecast)
            if rng:
                response[..., at] = answer = family.draw(own, drawn[member], rng)
            answer = np.where(answered[at], y[at], answer)
            z.append((answer - own.mu) / own.sigma)
            surprise[..., at] = np.where(at >= 0, answer - y[at], 0)
        state = update_step(before, z[0], z[1], *(1.0 * (turn >= 0))) if design.ar else state
    return Simulated(*(x[..., :-1] for x in (latent, scale, mean, response)))
