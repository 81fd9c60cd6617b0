"""A joint design's series, sampled cells and stationary start as a record."""

import numpy as np

from dyadmelsm._util.arrays import Integers
from dyadmelsm.design.design import Design, Series, Slot
from dyadmelsm.engines.nuts.family_layout import answer_fields
from dyadmelsm.engines.nuts.rows_layout import RowsLayout, has_filter, padded
from dyadmelsm.engines.nuts.timed_layout import timed_record
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.kernels import carry_over, fields
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import Scratch
from dyadmelsm.kernels.stationary import DOUBLINGS
from dyadmelsm.kernels.unseen import MAPPED, SCALES


def process_record(rows: RowsLayout, crossed: bool) -> tuple[fields.ProcessRecord, Integers]:
    """With each of `design.sampled`'s cells' position among the sampler's."""
    design, seats = rows.design, rows.seats
    assert design.steps is not None
    series, longest = design.series, seats.starts[1]
    y = []
    for own in series:
        k = own.outcome
        values = np.where(design.seen(k), design.outcomes[k].values, np.nan)
        values[design.sampled[:, k] & design.follows(k)] = np.inf
        y.append((values, design.rows_of(own.member)))

    row, outcome = np.nonzero(design.sampled)
    batch = np.searchsorted(seats.starts, seats.step[row], side="right") - 1
    step = seats.step[row] - seats.starts[batch]
    cells = (step * len(series) + 2 * outcome + design.index.member[row]) * WIDTH + seats.lane[row]
    order = np.lexsort((cells, batch))

    lines = []
    for term in rows.terms:
        deviations = [x for own, lag in term.deviations for x in (series.index(own), lag)]
        lines.append(
            [rows.coefficient(term), rows.x_of.get(term, -1), len(term.deviations), *deviations]
        )
    record = fields.ProcessRecord(
        outcomes=[_outcome_record(rows, k, crossed) for k in design.order],
        first_response=len(design.modelled),
        has_feedback=_has_feedback(rows) or (design.has_timed_lags and design.has_several_outcomes),
        coupling=_coupling_record(design),
        carry_over=carry_over.of_completed().address if design.ar and design.fills_answers else 0,
        timed=[timed_record(rows)] if rows.slots.stepped else [],
        start=_start_record(rows),
        lead=design.steps.lead,
        has_density=not design.fills_answers,
        adds_deviation=isinstance(design.outcomes[0].family, LaggedCounts),
        y=seats.pack(y, empty=np.nan),
        term_starts=np.searchsorted(
            [term.slot for term in rows.terms], np.arange(rows.slots.count + 1)
        ),
        terms=padded(lines),
        wants_cells=Scratch(np.zeros(1, np.int64)),
        cell_starts=np.searchsorted(batch[order], np.arange(len(seats.starts))),
        cells=cells[order],
        **dict.fromkeys(
            ("epsilon", "epsilon_bar", "deviation", "deviation_bar"),
            Scratch((longest, len(series))),
        ),
    )
    return record, np.argsort(order)


def _has_feedback(rows: RowsLayout) -> bool:
    design = rows.design
    turn = {k: position for position, k in enumerate(design.order)}
    for source in rows.sources:
        own = design.predictors[source.basis.slot.part].outcome
        if any(
            turn[series.outcome] > turn.get(own, len(turn))
            for series, _ in source.target.deviations
        ):
            return True
    return False


def _coupling_record(design: Design) -> fields.CouplingRecord:
    """Each response has two rows. The second stays apart where there are no partners."""
    n, entries = 2 * len(design.responses), np.empty((0, 3), np.intp)
    if coupling := design.coupling:
        i, j = np.nonzero(np.tril(coupling.whitened >= 0))
        entries = np.column_stack(
            [2 // coupling.members * i, 2 // coupling.members * j, coupling.whitened[i, j]]
        )
    position = {state: i for i, state in enumerate(design.states)}
    return fields.CouplingRecord(
        entries=entries,
        states=[position.get((k, member, 0), -1) for k in design.responses for member in (0, 1)],
        **dict.fromkeys(("C", "root", "Q"), Scratch((n, n))),
        **dict.fromkeys(("root_inverse", "scales", "w", "v"), Scratch(n)),
        **dict.fromkeys(("C_bar", "products"), Scratch(len(entries))),
    )


def _outcome_record(rows: RowsLayout, k: int, crossed: bool) -> fields.OutcomeRecord:
    design, slots, first = rows.design, rows.slots, Series(k, 0)
    sigma, rho = slots.first("sigma", k), slots.first("rho", k)
    is_response = k in design.responses
    timed = first in slots.stepped
    across = design.coupling or (timed and design.has_several_outcomes)
    linked = is_response and design.fills_answers and (design.ar or across)
    varies = timed or (crossed and is_response) or any(map(rows.varies, (sigma, sigma + 1, rho)))
    family, longest = design.outcomes[k].family, rows.seats.starts[1]
    return fields.OutcomeRecord(
        series=design.series.index(first),
        members=design.members(k),
        mean=slots.first("mu", k),
        push=slots.push(first),
        sigma=sigma,
        rho=rho,
        scale_varies=varies,
        level=rows.level(first) if design.outcomes[k].steady else -1,
        sources_end=rows.sources_end(k),
        is_response=is_response,
        items=_items_record(rows, k, crossed),
        is_coarse=bool(design.outcomes[k].items)
        or family.is_coarse
        or isinstance(family, LaggedCounts),
        is_logistic=family.link == "logit",
        **dict.fromkeys(("z", "forecast"), Scratch((longest, 2))),
        scales=Scratch((longest if varies else 1, SCALES)),
        mapped=Scratch((longest, 2, MAPPED)),
        z_bar=Scratch((longest if linked else 0, 3)),
        timed_place=slots.stepped.index(first) if timed else -1,
        scales_bar=Scratch((longest if timed else 0, 3)),
        **answer_fields(design, k, rows.seats),
    )


def _items_record(rows: RowsLayout, k: int, crossed: bool) -> fields.ItemsRecord:
    design, number, outcome = rows.design, rows.slots.number, rows.design.outcomes[k]
    lines = [
        (
            number[Slot(x.error, 0)],
            number[Slot(x.mean, 0)] if x.mean else -1,
            *(x.loading or (-1, -1)),
        )
        for x in outcome.items
    ]
    size = (rows.seats.starts[1], len(lines), 2)
    return fields.ItemsRecord(
        table=np.reshape(lines, (-1, 4)),
        centres=[item.centre for item in outcome.items],
        error_varies=crossed or any(rows.varies(line[0] + m) for line in lines for m in (0, 1)),
        y=rows.seats.pack(
            [(x, design.rows_of(m)) for _, x in outcome.by_item for m in (0, 1)], empty=np.nan
        ),
        **dict.fromkeys(("log_sd", "precision", "residual"), Scratch(size)),
        **dict.fromkeys(("estimate", "variance"), Scratch((size[0], 2))),
    )


def _start_record(rows: RowsLayout) -> fields.StartRecord:
    design, states = rows.design, rows.design.states
    assert design.steps is not None
    position, n = {state: i for i, state in enumerate(states)}, len(states)
    # The responses count as one, since they may feed on each other.
    owners, paths = [0 if k in design.responses else k for k, _, _ in states], []
    for k, member, _ in (state for state in states if not state[2]):
        slots = [rows.slots.push(Series(k, member)), *rows.slots.lags(Series(k, member)).values()]
        for line, term in enumerate(rows.terms):
            if term.slot in slots and len(term.deviations) == 1:
                ((source, lag),) = term.deviations
                follows = position[source.outcome, source.member, max(lag - 1, 0)]
                paths.append((position[k, member, 0], follows, not lag, line))
    shifts = [(i, position[k, member, lag - 1]) for (k, member, lag), i in position.items() if lag]
    fresh = rows.seats.pack([(design.steps.before_run.astype(float), design.rows_of(0))])[:, 0]
    return fields.StartRecord(
        states=np.reshape(
            [
                (2 * k + m, lag, -1 if lag else rows.slots.first("mu", k) + m)
                for k, m, lag in states
            ],
            (-1, 3),
        ),
        n_drawn=n - len(rows.slots.stepped) * has_filter(design),
        near=min(max(design.steps.lead - 1, 0).bit_length(), DOUBLINGS - 1),
        reach=np.reshape([(owners.index(k), n - owners[::-1].index(k)) for k in owners], (-1, 2)),
        outcome_states=[
            [position.get((k, member, 0), -1) for member in (0, 1)] for k in design.order
        ],
        shifts=np.reshape(shifts, (-1, 2)),
        paths=np.reshape(paths, (-1, 4)),
        fresh=fresh,
        **dict.fromkeys(("M", "M_bar"), Scratch((n, 2 * n + 1))),
        RC=Scratch((n, n)),
        **dict.fromkeys(("A", "P"), Scratch((DOUBLINGS + 1, n, n))),
        m=Scratch((DOUBLINGS + 1, n)),
        **dict.fromkeys(
            ("A_bar", "P_bar", "product", "other_product", "D", "D_bar", "backcast_bar"),
            Scratch((n, n)),
        ),
        **dict.fromkeys(("m_bar", "L_inverse", "D_inverse", "w", "v"), Scratch(n)),
    )
