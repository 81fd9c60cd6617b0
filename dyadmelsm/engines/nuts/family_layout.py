"""What each family puts into the record of rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import subset
from dyadmelsm.engines.nuts.batches import Occasions
from dyadmelsm.families.base import GammaTerm, Kernel
from dyadmelsm.kernels import carry_over, intervals
from dyadmelsm.kernels.records import Scratch
from dyadmelsm.probability.residuals import Timeline


def kernel_of(design: Design) -> Kernel:
    return design.family.kernel(design.outcome.answers, design.index, bool(design.ar))


def answer_fields(design: Design, k: int, seats: Occasions) -> dict[str, Any]:
    """One outcome's answers, and what its family knows of them."""
    outcome = design.outcomes[k]
    answered = np.flatnonzero(~np.isnan(outcome.values))
    index, seats = design.index.take(answered), seats.take(answered, seats.gap[answered])
    kernel = outcome.family.kernel(outcome.take(answered).answers, index, False)
    # The kernel sets the ends of a measured value, from its items.
    known = [kernel.y] * 2 if outcome.items else kernel.known
    return {
        "y": seats.pack([(kernel.y, rows) for rows in index.member_masks], empty=np.nan),
        "known": Scratch(seats.pack([(x, rows) for x in known for rows in index.member_masks])),
        "cuts": Scratch((len(outcome.family.rising), len(outcome.family.labels) + 1)),
        "shape": kernel.shape or np.empty((0, 0)),
        "origin": kernel.origin,
    }


def family_fields(design: Design, seats: Occasions) -> dict[str, Any]:
    """`seats` are those of the joint design's rows, if there is one."""
    joint, answers = design.joint, answer_fields(design.joint or design, 0, seats)
    filled = bool(joint and joint.fills_answers)
    if joint and joint.steps:
        # A series that is filled has a density on every occasion, answered or not.
        rows = joint.follows(0) if filled else joint.steps.is_row
        design = subset(joint, np.flatnonzero(rows), keep_levels=True).design if filled else design
        line = Timeline.of(design.index)
        seats = seats.take(rows, line.gap[line.turn, design.index.dyad])
    outcome = design.outcomes[0]
    any_answers = np.where(np.isnan(outcome.values), np.nanmax(outcome.values), outcome.values)
    kernel = outcome.family.kernel(
        replace(outcome.answers, values=any_answers), design.index, bool(design.ar)
    )
    odd = seats.gap % 2 == 1
    gaps = [seats.gap, (seats.gap > 0) & ~odd, odd]
    # On an occasion without an answer, phi is kept to the even power 0.
    packed_gaps = [
        seats.pack([(gap, design.rows_of(None))], empty)
        for gap, empty in zip(gaps, (0.0, 1.0, 0.0), strict=True)
    ]
    places: list[int] = []
    terms: list[Any] = []
    for term in kernel.gamma_terms:
        for add, rows in _by_addend(term):
            places.append(term.place)
            terms.append((rows.sum(), term.share, add, term.power))
    return {
        **answers,
        "density": 0 if filled else kernel.function().address,
        "nu": -1 if kernel.nu is None else kernel.nu,
        "logistic": outcome.family.link == "logit",
        "gamma_parameters": places,
        "gamma_terms": np.reshape(terms, (-1, 4)),
        "ar": design.ar,
        "in_real_time": bool(design.index.interval),
        "gaps": np.hstack(packed_gaps) if design.ar else seats.pack([]),
        "history": Scratch((seats.starts[1] if design.ar else 1, carry_over.HISTORY)),
        "nodes": Scratch(intervals.NODE_TABLE),
    }


def _by_addend(term: GammaTerm) -> Iterator[tuple[float, Mask]]:
    """Rows with the same count share one evaluation of the gamma function."""
    addends = np.broadcast_to(term.add, len(term.rows))
    for add in np.unique(addends[term.rows]):
        yield float(add), term.rows & (addends == add)


def left_out_by_couple(design: Design, values: Floats) -> Floats:
    """(draws, couples): what the kernels of a batch leave out of the likelihood."""
    kernel, dyad = kernel_of(design), design.index.dyad
    constants = np.bincount(dyad, np.broadcast_to(kernel.constant, len(dyad)))
    left_out = np.tile(constants, (len(values), 1))
    for term in kernel.gamma_terms:
        a = term.share * values[:, [term.place]]
        for add, rows in _by_addend(term):
            left_out += np.bincount(dyad, rows) * (
                gammaln(a + add) - gammaln(a) - term.power * np.log(a)
            )
    return left_out
