"""What each family puts into the record of rows."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.engines.nuts.batches import Occasions
from dyadmelsm.kernels import carry_over, counts, intervals, occasions
from dyadmelsm.kernels.records import Scratch


def family_fields(design: Design, seats: Occasions) -> dict[str, Any]:
    response, members = design.response, [design.rows_of(member) for member in (0, 1)]
    y, ends, shape = design.y, [], np.empty((0, 0))
    density = carry_over.carried_over if design.ar else occasions.independent
    if response.family == "cumulative":
        y, shape = response.category(y).astype(float), np.array(response.thresholds)
    if response.link == "log" or (response.family, response.link) == ("bernoulli", "logit"):
        density = counts.counts
        shape = np.reshape(response.dispersion, (-1, 1))
    elif response.is_coarse:
        density = intervals.latent_intervals
        binary = (np.where(y, 0, -np.inf), np.where(y, np.inf, 0))
        ends = [
            (end, rows)
            for end in (binary if response.labels else response.interval(y))
            for rows in members
        ]
    gaps = [seats.gap, (seats.gap > 0) & (seats.gap % 2 == 0), seats.gap % 2]
    places, terms = _gamma_terms(design)
    return {
        "density": density().address,
        "y": seats.pack([(y, rows) for rows in members], empty=np.nan),
        "nu": -1 if design.nu is None else design.nu,
        "shape": shape,
        "origin": response.origin,
        "logistic": response.link == "logit",
        "ends": Scratch(seats.pack(ends)),
        "cuts": Scratch((2 * bool(response.thresholds), len(response.labels) + 1)),
        "gamma_parameters": places,
        "gamma_terms": np.reshape(terms, (-1, 4)),
        "ar": design.ar,
        "gaps": seats.pack([(gap, design.rows_of(None)) for gap in gaps if design.ar]),
        "history": Scratch((seats.starts[1] if design.ar else 1, carry_over.HISTORY)),
        "nodes": Scratch(intervals.NODE_TABLE),
    }


def _gamma_terms(design: Design) -> tuple[list[int], list[tuple[Any, ...]]]:
    if design.nu is not None:
        # The normalising term of a pair of answers does not depend on nu.
        return [design.nu], [((design.index.partner_row < 0).sum(), 0.5, 0.5, 0.5)]
    places, terms = [], []
    for member, place in enumerate(design.response.dispersion):
        for count, times in zip(
            *np.unique(design.y[design.rows_of(member)], return_counts=True), strict=True
        ):
            places.append(place)
            terms.append((times, 1, count, 0))
    return places, terms


def left_out_by_couple(design: Design, values: Floats) -> Floats:
    """(draws, couples): what the kernels of a batch leave out of the likelihood."""
    index, response, y = design.index, design.response, design.y
    found = np.zeros((len(values), len(index.dyads)))
    if response.is_continuous:
        found -= 0.5 * np.log(2 * np.pi) * np.bincount(index.dyad)
    if response.link == "log":
        found -= np.bincount(index.dyad, gammaln(y + 1))
    if design.nu is not None:
        half, lone = values[:, [design.nu]] / 2, np.bincount(index.dyad, index.partner_row < 0)
        found += lone * (gammaln(half + 0.5) - gammaln(half) - 0.5 * np.log(half))
    for member, place in enumerate(response.dispersion):
        for count in np.unique(y):
            times = np.bincount(index.dyad, (y == count) & design.rows_of(member))
            found += times * (gammaln(values[:, [place]] + count) - gammaln(values[:, [place]]))
    return found
