"""The responses' step as a record: what follows from each couple's parameters, and from each gap.

Lags in continuous time need it, and so does the filter, for which a gap may be one whole step.
"""

from itertools import islice
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.one_interval import OneInterval, log_prior_of_lags, rescaling
from dyadmelsm.density.timed_lags import gaps_of, varies
from dyadmelsm.design.design import Design, Series
from dyadmelsm.engines.nuts.recording import RECORDING, Number, Program, Tape
from dyadmelsm.engines.nuts.rows_layout import RowsLayout, has_filter
from dyadmelsm.kernels import fields, tape, timed_gaps, timed_lags
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import Scratch
from dyadmelsm.probability.drift import Drift, settled
from dyadmelsm.probability.system_drift import GapWeights


class _Parameters:
    """Those of the step over one interval, as lines that read them."""

    def __init__(self, rows: RowsLayout) -> None:
        self.rows, self.design, self.tape = rows, rows.design, Tape()
        self.series = rows.slots.stepped

    def slopes(self, lag: int) -> Any:
        def slope(series: Series, source: Series) -> Number:
            slot = self.rows.slots.lags(series)[source, lag]
            terms = [term for term in self.rows.terms if term.slot == slot]
            moves = any(term.column or len(term.deviations) > 1 for term in terms)
            return self.tape.line(tape.SLOPE, place=slot, varies=moves) if terms else 0.0

        return np.array([[slope(x, source) for source in self.series] for x in self.series], object)

    def scale(self, kind: str, series: Series, read: int = tape.SLOT) -> Number:
        """A log SD, or Fisher's z."""
        part = self.design.part_of(kind, series.outcome)
        if not (part in self.design.predictors and self.design.columns(part)):
            return 0.0
        slot = self.rows.slots.first(kind, series.outcome) + (kind == "sigma") * series.member
        moves = read == tape.SLOT and varies(self.design, part)
        return self.tape.line(read, place=slot, varies=moves)

    def push(self, series: Series) -> Number:
        rows, slot = self.rows, self.rows.slots.push(series)
        if not any(source.target.slot == slot for source in rows.sources):
            return 0.0
        push = self.tape.line(tape.SLOT, place=slot, varies=rows.varies(slot))
        if self.design.index.due is None:
            return push
        return push * self.tape.line(tape.KNOWN, place=timed_gaps.DUE + series.member, varies=True)

    def of_pair(self) -> dict[str, Any]:
        first, second, slopes = self.series[0], self.series[-1], self.slopes(1)
        slopes = slopes if first != second else slopes[0, 0] * np.eye(2)
        drift = Drift.of(tuple(slopes.ravel()), RECORDING)
        scales = self.scale("sigma", first), self.scale("sigma", second), self.scale("rho", first)
        pushes = list(map(self.push, self.series))
        return {"pair": [*drift, *settled(drift, *scales, RECORDING)], "pushes": pushes}

    def _one_interval(self, log_sd: list[Number]) -> OneInterval:
        design, n = self.design, len(self.series)
        coupling = np.eye(n, dtype=object)
        places = design.coupling.whitened if design.coupling else np.full((n, n), -1)
        for i, j in np.argwhere(places >= 0):
            coupling[i, j] = RECORDING.tanh(self.tape.line(tape.THETA, place=places[i, j]))
        return OneInterval(
            self.slopes(1),
            self.slopes(0),
            np.array(log_sd, object),
            np.array([self.scale("rho", x) for x in self.series], object),
            coupling,
            len(design.responses),
            design.members(0),
            RECORDING,
        )

    def _pushes(self, given: OneInterval) -> Any:
        return given.totals @ np.array(list(map(self.push, self.series)), object)

    def of_whole_step(self) -> dict[str, Any]:
        """As `of_system`, where each sum has one term."""
        given = self._one_interval([self.scale("sigma", x) for x in self.series])
        return {
            "slope_terms": given.slopes.reshape(-1, 1),
            "noise_terms": given.new[np.tril_indices(len(self.series))][:, None],
            "pushes": self._pushes(given),
        }

    def of_system(self, weights: GapWeights) -> dict[str, Any]:
        design, n = self.design, len(self.series)
        log_sd = [self.scale("sigma", x, tape.AT_START) for x in self.series]
        given = self._one_interval(log_sd)
        slope_terms = islice(given.drift.slope_terms(), weights.slopes.shape[1])
        noise_terms = islice(given.drift.noise_terms(given.shocks), weights.noise.shape[1])
        found = {
            "slope_terms": np.stack(list(slope_terms), axis=-1).reshape(n * n, -1),
            "noise_terms": np.stack(list(noise_terms), axis=-1)[np.tril_indices(n)],
            "pushes": self._pushes(given),
        }
        moved = [
            self.scale("sigma", x) - own
            if varies(design, design.part_of("sigma", x.outcome))
            else 0.0
            for x, own in zip(self.series, log_sd, strict=True)
        ]
        if any(moved):
            found["rescaling"] = rescaling(
                np.array(moved, object), given.paths, given.totals, n, RECORDING
            )
        return found


def timed_record(rows: RowsLayout) -> fields.TimedRecord:
    design, seats, parameters = rows.design, rows.seats, _Parameters(rows)
    gaps, first = gaps_of(design.index), design.rows_of(0)
    if not design.has_timed_lags:
        one_term = np.ones((len(gaps), 1))
        weights = GapWeights(one_term, one_term, np.zeros(len(gaps), np.intp))
        results = parameters.of_whole_step()
    elif design.has_several_outcomes:
        weights = GapWeights.of(gaps)
        results = parameters.of_system(weights)
    else:
        no_terms = np.empty((len(gaps), 0))
        weights = GapWeights(no_terms, no_terms, np.zeros(len(gaps), np.intp))
        results = parameters.of_pair()
    program = Program(parameters.tape, (x for own in results.values() for x in np.ravel(own)))
    none = np.empty((0, 0))
    scaling = results.get("rescaling", none)
    entries = np.nonzero(scaling)

    def packed(by_row: Floats, empty: Floats) -> Floats:
        """Spare lanes get a step too, so that they stay finite."""
        return seats.pack([(x, first) for x in (by_row - empty).T]) + empty[:, None]

    # Each couple begins with a start, whose gap is 1.
    slope_weights, noise_weights = (packed(x, x[0]) for x in (weights.slopes, weights.noise))
    due = np.ones(design.n_rows) if design.index.due is None else design.index.due.astype(float)
    known = [(gaps, first), (due, first), (due, design.rows_of(1))]
    doublings = seats.pack([(weights.doublings.astype(float), first)])[:, 0]
    longest, n = seats.starts[1], len(parameters.series)
    square = (2, 2) if "pair" in results else (n, n)
    return fields.TimedRecord(
        forward=timed_lags.set_steps().address,
        backward=timed_lags.steps_backward().address,
        tape=fields.TapeRecord(**program.fields(), known=seats.pack(known, empty=1.0)),
        prior=[_prior_record(design)]
        if design.has_several_outcomes and design.has_timed_lags
        else [],
        filter=[_filter_record(longest, n)] if has_filter(design) else [],
        series=[design.series.index(x) for x in parameters.series],
        pushes=program.positions(results["pushes"]),
        pair=program.positions(results.get("pair", [])),
        slope_terms=program.positions(results.get("slope_terms", none)),
        noise_terms=program.positions(results.get("noise_terms", none)),
        rescaling=np.column_stack([*entries, program.positions(scaling[entries])]),
        slope_weights=slope_weights,
        noise_weights=noise_weights,
        doublings=doublings,
        counts=np.column_stack(
            [_terms_in_use(slope_weights), _terms_in_use(noise_weights), doublings.max(axis=1)]
        ),
        **dict.fromkeys(("push", "push_bar", "root_inverse"), Scratch((longest, n))),
        **dict.fromkeys(("slopes", "root"), Scratch((longest, *square))),
        modes=Scratch((longest, timed_gaps.MODES)),
        unscaled=Scratch((longest * bool(scaling.size), *square)),
        halves=Scratch((2 * weights.doublings.max(), *square)),
        **dict.fromkeys(
            ("slopes_bar", "new_bar", "product", "other_product", "halves_product"), Scratch(square)
        ),
    )


def _filter_record(longest: int, n: int) -> fields.FilterRecord:
    return fields.FilterRecord(
        **dict.fromkeys(("mean", "error", "precision"), Scratch((longest, n))),
        **dict.fromkeys(("covariance", "carried", "gain"), Scratch((longest, n, n))),
        **dict.fromkeys(("r", "column"), Scratch(n)),
        N=Scratch((n, n)),
    )


def _prior_record(design: Design) -> fields.TapeRecord:
    """Its last line is the log density."""
    own = Tape()
    result = log_prior_of_lags(design, lambda j: own.line(tape.THETA, place=j), RECORDING)
    return fields.TapeRecord(**Program(own, [result]).fields(), known=np.empty((0, 0, WIDTH)))


def _terms_in_use(weights: Floats) -> Any:
    """On each occasion, by any lane."""
    return (weights.any(axis=-1) * np.arange(1, weights.shape[1] + 1)).max(axis=1, initial=0)
