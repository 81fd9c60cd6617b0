"""New random effects, and series of answers drawn occasion by occasion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density import answers
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.observation import Observation
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design, Grouping
from dyadmelsm.design.feedback import Feed
from dyadmelsm.probability.residuals import Timeline, draw_step, predict_step, update_step


@dataclass(frozen=True, eq=False)
class Series:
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
) -> Series:
    rows = Observation.of(design, values, effects, np)
    if not (rng or feeds or design.ar):
        mean = answers.expected(rows, np.arange(len(design.y)), rows.mu, rows.sigma)
        return Series(rows.mu, rows.sigma, mean, mean)
    coefficients = Coefficients(design, values, effects, np)
    slopes = [(f.part, f.source, coefficients.total(f.part, f.slopes.get)) for f in feeds]
    return walk(rows, rng, slopes, answered, with_mean)


def walk(
    rows: Observation,
    rng: np.random.Generator | None,
    slopes: Sequence[tuple[str, Integers, Floats]] = (),
    answered: Mask | None = None,
    with_mean: bool = False,
) -> Series:
    """Later rows follow the drawn answers, except where the real one is `answered`.

    Without `rng` every draw is its mean, which gives the expected series.
    """
    design = rows.design
    line, shape = Timeline.of(design.index), rows.mu.shape
    answered = np.zeros(len(design.y), bool) if answered is None else answered
    phi = np.zeros(2) if rows.phi is None else rows.phi
    # One spare column takes what belongs to no row, and gives 0 for what comes from none.
    latent, scale, mean, response, surprise = (
        np.zeros((*shape[:-1], shape[-1] + 1), order="F") for _ in range(5)
    )
    state: tuple[Floats | float, ...] = (0.0,) * 4
    for turn, gap in zip(line.rows.swapaxes(0, 1), line.gap, strict=True):

        def change(part: str, at: Integers) -> Floats | float:
            return sum(
                slope[..., at] * surprise[..., source[at]]
                for p, source, slope in slopes
                if p == part
            )

        either = turn.max(axis=0)
        rho = rows.rho[..., either]
        if any(part == "rho" for part, _, _ in slopes):
            rho = np.tanh(np.arctanh(rho) + change("rho", either))
        before = predict_step(state, gap, rho, phi, np)
        drawn = draw_step(before, rows.nu, rng) if rng else before[:2]
        z = []
        for member, at in enumerate(turn):
            mu, sigma = (
                rows.mu[..., at] + change("mu", at),
                rows.sigma[..., at] * np.exp(change("sigma", at)),
            )
            latent[..., at], scale[..., at] = mu + sigma * before[member], sigma
            if with_mean or not rng:
                mean[..., at] = response[..., at] = answer = answers.expected(
                    rows, at, latent[..., at], sigma
                )
            if rng:
                response[..., at] = answer = answers.drawn(rows, at, mu, sigma, drawn[member], rng)
            answer = np.where(answered[at], design.y[at], answer)
            z.append((answer - mu) / sigma)
            surprise[..., at] = np.where(at >= 0, answer - design.y[at], 0)
        state = update_step(before, z[0], z[1], *(1.0 * (turn >= 0))) if design.ar else state
    return Series(*(x[..., :-1] for x in (latent, scale, mean, response)))
