"""The table of the measurement model: its parameters' rows, and what follows from them."""

from collections.abc import Iterator

import numpy as np

from dyadmelsm._util.draws import describe_draws
from dyadmelsm.analysis.measurement import BETWEEN, LOADING, RELIABILITY, SCORE, TOTAL, WITHIN
from dyadmelsm.output.tables.grids import LAST_RANK, Entry, loading_entry
from dyadmelsm.output.tables.wording import TableWords

_LABELS = {
    SCORE: "Mean of the items",
    WITHIN: "Within persons",
    BETWEEN: "Between persons",
    TOTAL: "Over all answers",
}


def first_loading(wording: TableWords) -> list[Entry]:
    items = wording.fitted.design.outcome.items
    return (
        [loading_entry(wording.words.item(items[0].name), None, "1 (fixed)")] if items[1:] else []
    )


def implied_entries(wording: TableWords) -> Iterator[Entry]:
    fitted = wording.fitted
    if (measurement := fitted.results.measurement) is None:
        return
    where = " within persons" if measurement.is_within else ""
    sections = {LOADING: f"Standardised loadings{where}", RELIABILITY: f"Reliability{where}"}
    for (quantity, of, role), draws in measurement.draws.items():
        if quantity == LOADING and len(measurement.items) == 1:
            continue
        section = sections.get(quantity, f"True SD of {wording.outcome}")
        is_item = quantity in sections and of != SCORE
        label = wording.words.item(of) if is_item else _LABELS[of]
        rank = LAST_RANK + [*sections, quantity].index(quantity)
        entry = Entry("measurement", rank, section, label, (of,), role)
        if len(known := draws[~np.isnan(draws)]):
            numbers = describe_draws(known[:, None], fitted.prob)
            entry = entry.with_numbers({name: x[0] for name, x in numbers.items()})
        yield entry
