"""New random effects, and series of answers drawn occasion by occasion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.design import Design, Outcome
from dyadmelsm.design.feedback import Feed
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.families.base import Family, Predicted
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.probability.intervals import Ends, draw_within, from_normal
from dyadmelsm.probability.residuals import Timeline, draw_step, predict_step, update_step


@dataclass(frozen=True, eq=False)
class Simulated:
    """For each row, given its past: the latent mean and scale, the mean answer and a drawn one."""

    latent: Floats
    scale: Floats
    mean: Floats
    response: Floats


@dataclass(frozen=True, eq=False)
class Lags:
    """How a series of a joint design follows its own past. `deviations` is filled as it goes."""

    moving_mean: Floats
    slopes: Sequence[tuple[Integers, Floats]]  # each row's source, and its slope in that deviation
    is_given: Mask  # the rows whose deviation stays as it is, such as a run's start
    deviations: Floats  # with a spare column at the end


type Slopes = Sequence[tuple[str, Integers, Floats]]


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


def feed_slopes(
    design: Design, values: Floats, effects: Sequence[Floats], feeds: Sequence[Feed]
) -> Slopes:
    coefficients = Coefficients(design, values, effects, np)
    return [(f.part, f.source, coefficients.total(f.part, f.slopes.get)) for f in feeds]


def alone(design: Design, outcome: Outcome) -> Design:
    """For a `walk` through one outcome's rows, whose residuals do not carry over."""
    return replace(design, outcomes=(outcome,), ar=(), responses=(0,), focus=0)


def walk(
    design: Design,
    rows: Predicted,
    rng: np.random.Generator | None,
    slopes: Slopes = (),
    answered: Mask | None = None,
    with_mean: bool = False,
    lags: Lags | None = None,
) -> Simulated:
    """Later rows follow the drawn answers, except where the real one is `answered`.

    Without `rng` every draw is its mean, which gives the expected series.
    """
    family, y = design.family, design.outcome.values
    if not (rng or slopes or design.ar or lags):
        expected = family.mean(rows)
        return Simulated(rows.mu, rows.sigma, expected, expected)
    line, shape = Timeline.of(design.index), rows.mu.shape
    answered = np.zeros(design.n_rows, bool) if answered is None else answered
    phi = rows.values[..., list(design.ar)] if design.ar else np.zeros(2)
    # One spare column takes what belongs to no row, and gives 0 for what comes from none.
    latent, scale, mean, response, surprise = (
        np.zeros((*shape[:-1], shape[-1] + 1), order="F") for _ in range(5)
    )
    state: tuple[Floats | float, ...] = (0.0,) * 4

    deviations = lags.deviations if lags else surprise

    def following(at: Integers) -> Predicted:
        """The rows `at`, moved by how far the answers so far differ from the real ones."""
        own = rows.take(at)
        parts = dict(own.parts)
        for part, source, slope in slopes:
            parts[part] = parts[part] + slope[..., at] * surprise[..., source[at]]
        for source, slope in lags.slopes if lags else ():
            parts["mu"] = parts["mu"] + slope[..., at] * deviations[..., source[at]]
        return replace(own, parts=parts)

    for turn, gap in zip(line.rows.swapaxes(0, 1), line.gap, strict=True):
        either = following(turn.max(axis=0))
        rho = 0 * either.mu if either.rho is None else either.rho
        before = predict_step(state, gap, rho, phi, design.index, np)
        drawn: Any = (
            draw_step(before, family.degrees_of_freedom(rows.values), rng) if rng else before[:2]
        )
        z, members = [], [following(at) for at in turn]
        if lags:
            drawn = [each + 0 * rho for each in drawn]
            known = answered[turn] & (turn >= 0)
            residuals = _with_answers(
                family, members, np.nan_to_num(y[turn]), known, drawn, rho, rng
            )
            for at, own, residual in zip(turn, members, residuals, strict=True):
                deviation = own.mu + own.sigma * residual - lags.moving_mean[..., at]
                deviations[..., at] = np.where(lags.is_given[at], deviations[..., at], deviation)
        for member, (at, own) in enumerate(zip(turn, members, strict=True)):
            latent[..., at], scale[..., at] = own.mu + own.sigma * before[member], own.sigma
            if with_mean or not rng:
                forecast = replace(own, parts={**own.parts, "mu": latent[..., at]})
                if design.ar:
                    spread = np.log(own.sigma) + np.log(before[2 + member]) / 2
                    forecast = replace(own, parts={**forecast.parts, "sigma": spread})
                mean[..., at] = response[..., at] = answer = family.mean(forecast)
            if rng:
                response[..., at] = answer = family.draw(own, drawn[member], rng)
            answer = np.where(answered[at], y[at], answer)
            z.append((answer - own.mu) / own.sigma)
            if design.ar and family.is_coarse:
                # It is the latent value that carries over.
                centre, sd = before[member], np.sqrt(before[2 + member])
                ends = family.ends(own, np.nan_to_num(y[at]))
                ends = Ends((ends.low - centre) / sd, (ends.high - centre) / sd, ends.exact)
                z[-1] = np.where(
                    answered[at], centre + sd * draw_within(ends, "probit", rng), drawn[member]
                )
            surprise[..., at] = np.where(at >= 0, answer - y[at], 0)
        state = update_step(before, z[0], z[1], *(1.0 * (turn >= 0))) if design.ar else state
    return Simulated(*(x[..., :-1] for x in (latent, scale, mean, response)))


def _with_answers(
    family: Family,
    members: Sequence[Predicted],
    y: Floats,
    known: Mask,
    drawn: Any,
    rho: Floats,
    rng: np.random.Generator | None,
) -> list[Floats]:
    """Both residuals of an occasion. A real answer gives its own, and moves the partner's in `drawn`."""
    if not known.any():
        return [from_normal(each, family.link) for each in drawn]
    if isinstance(family, LaggedCounts):
        seen, _ = family.residuals_given(members, y, known, rng or np.random.default_rng(0))
    else:
        ends = (family.ends(*each) for each in zip(members, y, strict=True))
        seen = [draw_within(each, family.link, rng) for each in ends]
    surprises = [np.where(known[m] & ~known[1 - m], seen[m] - drawn[m], 0) for m in (0, 1)]
    drawn[:] = [drawn[m] + rho * surprises[1 - m] for m in (0, 1)]
    return [np.where(known[m], seen[m], from_normal(drawn[m], family.link)) for m in (0, 1)]
