"""A Design as the records that the kernels read."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design, Slot
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.engines.nuts import basis as columns
from dyadmelsm.engines.nuts.basis import Basis, slot_rows, summed
from dyadmelsm.engines.nuts.batches import Batches, Occasions
from dyadmelsm.engines.nuts.grouping_layout import grouping_record
from dyadmelsm.engines.nuts.hyper_layout import hyper_record
from dyadmelsm.engines.nuts.process_layout import process_record
from dyadmelsm.engines.nuts.rows_layout import RowsLayout, Slots
from dyadmelsm.formula.parts import is_location
from dyadmelsm.kernels import density, fields, process
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import Scratch

# So many effects of the other groupings are whitened together with the hyperparameters.
_MOST_WHITENED_EFFECTS = 120


@dataclass(frozen=True, eq=False)
class Layout:
    model: fields.ModelRecord
    batches: list[Batches]
    column_scales: Floats  # for each column of the unit, a coefficient that would matter
    cell_order: Integers  # each sampled cell's position in the model's `deviation`

    @property
    def size(self) -> int:
        """Of theta and the effects. The sampler's point holds the sampled cells after them."""
        return len(self.model.hyper.theta) + sum(len(g.place) for g in self.model.groupings)


def lay_out(public: Design, design: Design, priors: Priors) -> Layout:
    """`design` is the joint design of the `public` one, or that itself."""
    return _Builder(public, design, priors).layout()


def _is_location(basis: Basis) -> bool:
    return is_location(basis.slot.part)


class _Builder:
    def __init__(self, public: Design, design: Design, priors: Priors) -> None:
        self.public, self.design, self.priors = public, design, priors
        self.occasions = Occasions.of(design.index)
        self.slots = Slots(design)
        self.folds = summed(((b, p), weights) for p, b, weights in columns.fixed_expansion(design))
        self.links = {
            grouping: self._links(grouping, basis)
            for grouping, basis in zip(design.groupings, priors.bases, strict=True)
            if grouping.steady and self._folds_in(grouping)
        }
        found = [Basis(slot) for slot in design.slots]
        found += [basis for basis, _ in self.folds]
        found += [basis for links in self.links.values() for _, basis in links]
        self.bases = sorted(
            dict.fromkeys(found), key=lambda b: (not _is_location(b), self.slots.number[b.slot])
        )
        self.column = {basis: c for c, basis in enumerate(self.bases)}
        random = {basis for _, basis in self.links[design.groupings[0]]}
        self.level_terms = columns.level_terms(design, self.column, random) if design.steps else []

    def _folds_in(self, grouping: Grouping) -> bool:
        """rho has one coefficient for both members, so its levels must be the couple's."""
        level = self.design.by_level(self.design.groupings[0], None, grouping.level)
        of_couple = (level[self.design.index.dyad] == grouping.level).all()
        return bool(of_couple) or all(effect.part != "rho" for effect in grouping.effects)

    def layout(self) -> Layout:
        design = self.design
        batches = [Batches(np.arange(len(grouping.levels))) for grouping in design.groupings]
        batches[0] = self.occasions.batches
        groupings = [self._unit(), *map(self._other, range(1, len(batches)), batches[1:])]
        others = sum(len(grouping.place) for grouping in groupings[1:])
        hyper = hyper_record(design, self.priors, others * (others <= _MOST_WHITENED_EFFECTS))
        rows = RowsLayout(design, self.slots, self.occasions, self.column, self.level_terms)
        crossed = any(grouping not in self.links for grouping in design.groupings)
        records, order = [], np.empty(0, np.intp)
        if design.steps:
            record, order = process_record(rows, crossed)
            records.append(record)
        model = fields.ModelRecord(
            evaluate=density.evaluate().address,
            likelihood=process.likelihood().address if records else 0,
            process=records,
            hyper=hyper,
            groupings=groupings,
            rows=rows.record(self.public, crossed),
            **dict.fromkeys(("epsilon", "epsilon_bar", "deviation"), Scratch(len(order))),
        )
        return Layout(model, batches, np.array([self._scale(basis) for basis in self.bases]), order)

    def _scale(self, basis: Basis) -> float:
        design = self.design
        values = np.ones(design.n_rows) if basis.values is None else basis.values
        values = prod((latent.observed for latent in basis.latents), start=values)
        outcome = design.outcomes[design.predictors[basis.slot.part].outcome]
        unit = outcome.family.unit(outcome.values[~np.isnan(outcome.values)]) or 1.0
        return float((unit if _is_location(basis) else 1.0) / (np.sqrt(np.mean(values**2)) or 1.0))

    def _links(self, grouping: Grouping, mixing: Floats) -> dict[tuple[int, Basis], Floats]:
        """Each sampled effect's weight on each basis column, for every couple."""
        return summed(
            ((int(sampled), basis), mixing[reported, sampled] * weights)
            for sampled, reported in zip(*np.nonzero(mixing.T), strict=True)
            for basis, weights in columns.effect_expansion(self.design, grouping.effects[reported])
        )

    def _unit(self) -> fields.GroupingRecord:
        design, unit = self.design, self.design.groupings[0]
        side = [_is_location(basis) for basis in self.bases]
        member = [basis.slot.member or 0 for basis in self.bases]
        links = {(e, self.column[b], -1): weights for (e, b), weights in self.links[unit].items()}
        lines = []
        for term in self.level_terms:
            level, target, slope = (
                columns.intercept_of(design, term.level),
                self.column[term.target],
                self.column[term.slope],
            )
            lines.append(((target, slope, self.column[level]), term.weight))
            for (effect, basis), weights in self.links[unit].items():
                if basis == level:
                    links[effect, target, slope] = term.weight * weights
        family = design.outcomes[0].family
        heavy_tails = family.is_continuous and not family.is_normal
        linked = "rho" in design.predictors or design.has_latent_terms or heavy_tails
        linked = linked or design.has_several_outcomes or bool(design.outcomes[0].items)
        # Answers at a scale's end tell only how many SDs beyond it the mean lies.
        coarse = any(outcome.family.is_coarse for outcome in design.outcomes)
        return grouping_record(
            design,
            self.priors,
            unit,
            self.occasions.batches,
            folds={(self.column[b], p): weights for (b, p), weights in self.folds.items()},
            links=dict(sorted(links.items())),
            curved=(coarse | np.equal.outer(side, side))
            & (linked | np.equal.outer(member, member)),
            scaled_by=[self._log_sd_column(b.slot) for b in self.bases if _is_location(b)],
            transfers=[],
            level_terms=lines,
        )

    def _log_sd_column(self, mean: Slot) -> int:
        k = self.design.predictors[mean.part].outcome
        errors = {item.mean: item.error for item in self.design.outcomes[k].items}
        sigma = errors.get(mean.part, self.design.part_of("sigma", k))
        return self.column.get(Basis(Slot(sigma, mean.member)), -1)

    def _other(self, number: int, batches: Batches) -> fields.GroupingRecord:
        design, grouping = self.design, self.design.groupings[number]
        k, n = len(grouping.effects), len(grouping.levels)
        as_written = [e.column.observed * design.rows_of(e.member) for e in grouping.effects]
        values = np.column_stack(as_written) @ self.priors.bases[number]
        transfers = self._folded(grouping, batches) or self._offsets(grouping, batches, values)
        return grouping_record(
            design,
            self.priors,
            grouping,
            batches,
            folds=_projections(design, grouping, values),
            links={(e, e, -1): np.ones(n) for e in range(k)},
            curved=np.ones((k, k), bool),
            scaled_by=[],
            transfers=transfers,
        )

    def _folded(self, grouping: Grouping, batches: Batches) -> list[list[tuple[Any, ...]]]:
        """Effects of a grouping that holds whole persons join their coefficients."""
        if grouping not in self.links:
            return []
        design, moves = self.design, []
        couples = np.arange(len(design.index.dyads))
        for (effect, basis), weights in self.links[grouping].items():
            level = design.by_level(design.groupings[0], basis.slot.member, grouping.level)
            source = batches.place(level.astype(int), effect, len(grouping.effects))
            target = self.occasions.batches.place(couples, self.column[basis], len(self.bases))
            moves.append((source, target, weights))
        return [moves, [], []]

    def _offsets(
        self, grouping: Grouping, batches: Batches, values: Floats
    ) -> list[list[tuple[Any, ...]]]:
        """Effects of a crossed grouping are added to each row, and their averages to the shift."""
        design, seats = self.design, self.occasions
        shifts, offsets = [], []
        for e, effect in enumerate(grouping.effects):
            for slot in design.slots_of(effect.part, effect.member):
                rows = slot_rows(design, slot)
                dyad, weights = design.index.dyad[rows], values[rows, e]
                source = batches.place(grouping.level[rows], e, len(grouping.effects))
                target = (
                    seats.step[rows] * self.slots.of_family + self.slots.number[slot]
                ) * WIDTH + seats.lane[rows]
                offsets.append((source, target, weights))
                intercept = seats.batches.place(dyad, self.column[Basis(slot)], len(self.bases))
                shifts.append((source, intercept, weights / np.bincount(dyad)[dyad]))
        return [[], shifts, offsets]


def _projections(
    design: Design, grouping: Grouping, values: Floats
) -> dict[tuple[int, int], Floats]:
    """How much of each fixed effect a level's own effects could take over, by least squares."""
    from scipy import sparse

    n = design.n_rows
    found: dict[tuple[int, int], Floats] = {}
    of_unit = {(effect.part, effect.column.key) for effect in design.groupings[0].effects}
    add_up = sparse.csr_array((np.ones(n), (grouping.level, np.arange(n))))
    for part, predictor in design.predictors.items():
        own = [e for e, effect in enumerate(grouping.effects) if effect.part == part]
        if not own:
            continue
        z = values[:, own]
        gram = np.stack([add_up @ (z * z[:, [i]]) for i in range(len(own))], axis=1)
        ridge = 0.01 * np.diag((z**2).mean(axis=0) + 1e-300)
        for column, coef in zip(predictor.columns, predictor.coef, strict=True):
            # What the unit's effects take over first is not there for a crossed grouping's.
            if column.latents or (not grouping.steady and (part, column.key) in of_unit):
                continue
            for parameter in np.unique(coef):
                x = column.values * (coef[design.index.member] == parameter)
                weights = np.linalg.solve(gram + ridge, (add_up @ (z * x[:, None]))[..., None])
                found |= {(e, parameter): weights[:, i, 0] for i, e in enumerate(own)}
    return found
