"""The log likelihood of each answer or occasion, a few couples at a time."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.threads import on_all_cores
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.filters import has_particles, is_filtered
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import Part, in_chunks

_PARTICLES = 4


def over_chunks[T](design: Design, draws: int, function: Callable[[Part], T]) -> list[T]:
    with threadpool_limits(1):
        return on_all_cores(
            function, in_chunks(design, draws, 1_000_000 // len(design.outcomes) ** 2)
        )


def point_of_rows(design: Design, unit: str) -> Integers:
    index = design.index
    return {"observation": np.arange(len(index)), "occasion": index.occasion, "dyad": index.dyad}[
        unit
    ]


def first_rows(design: Design, unit: str) -> Integers:
    return np.flatnonzero(np.diff(point_of_rows(design, unit), prepend=-1))


def log_likelihood(part: Part, draws: PooledDraws, unit: str) -> Floats:
    """(points, draws), given the random effects and the past; an answer is given the partner's too."""
    design = part.design
    if design.has_several_outcomes or (is_filtered(design.joint) and unit != "observation"):
        logs = _of_occasions(part, draws, 0)
        couple = design.index.dyad[first_rows(design, "occasion")]
        return (
            logs
            if unit == "occasion"
            else np.add.reduceat(logs, np.flatnonzero(np.diff(couple, prepend=-1)))
        )
    draws = draws.on(part)
    if unit == "observation":
        return draws.row_likelihoods(design, given=design.rows_of(None)).T
    by_row, first = draws.row_likelihoods(design).T, first_rows(design, unit)
    if unit == "dyad":
        return np.add.reduceat(by_row, first)
    by_occasion, partner = by_row[first], design.index.partner_row[first]
    by_occasion[partner >= 0] += by_row[partner[partner >= 0]]
    return by_occasion


def two_estimates(part: Part, draws: PooledDraws, unit: str) -> tuple[Floats, Floats | None]:
    """`log_likelihood`, with another that is independent of it if it is only an estimate."""
    logs, joint = log_likelihood(part, draws, unit), part.design.joint
    if not (joint and joint.has_several_outcomes and has_particles(joint)):
        return logs, None
    is_exact = all(joint.seen(k)[joint.follows(k)].all() for k in joint.responses)
    return logs, None if is_exact else _of_occasions(part, draws, 1)


def _of_occasions(part: Part, draws: PooledDraws, number: int) -> Floats:
    assert part.design.joint is not None
    rng = np.random.default_rng([number, part.rows[0]])
    return draws.on(part).occasion_likelihoods(part.design.joint, _PARTICLES, rng).T


def point_labels(design: Design, unit: str) -> pd.Index:
    index = design.index.take(first := first_rows(design, unit))
    if not design.dyadic:
        name = design.groupings[0].name
        return (
            index.dyads.rename(name)
            if unit == "dyad"
            else pd.Index(design.rows[first], name="position")
        )
    name = "person" if index.individuals else "dyad"
    labels = {name: index.dyads[index.dyad]}
    if unit != "dyad" and index.has_days:
        labels["day"] = index.day
    if unit != "dyad" and index.has_beeps:
        labels["beep"] = index.beep
    if unit == "observation" and design.has_partners:
        labels["partner"] = index.members.ravel()[index.person]
    return (
        pd.MultiIndex.from_frame(pd.DataFrame(labels))
        if len(labels) > 1
        else labels[name].rename(name)
    )
