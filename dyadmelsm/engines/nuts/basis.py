"""A couple's own columns: the few that remain once all that is steady is folded into coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.design.design import Design, Effect, Slot
from dyadmelsm.formula.coding import Column, Latent


@dataclass(frozen=True)
class Basis:
    """One column of one slot. It is centred, so the plain intercept is the person's latent mean."""

    slot: Slot
    latents: tuple[Latent, ...] = ()
    key: frozenset[str] = frozenset()
    modulated: Effect | None = None
    values: Floats | None = field(default=None, compare=False)  # None stands for ones

    @property
    def is_intercept(self) -> bool:
        return self == Basis(self.slot)


def slot_rows(design: Design, slot: Slot) -> Mask:
    """The rows that feed a slot. One row stands for both in rho."""
    if slot.member is None:
        return (design.index.member == 0) | (design.index.partner_row < 0)
    return design.rows_of(slot.member)


def expansion(design: Design, column: Column, slot: Slot) -> Iterator[tuple[Basis, Floats]]:
    """A column as a sum of basis columns, each times a weight for every couple."""
    unit, rows = design.groupings[0], slot_rows(design, slot)
    if not rows.any():
        return
    steady = design.by_level(unit, slot.member, column.steady)
    if not column.key:
        yield Basis(slot, column.latents), steady
        return
    average = design.average(column)[rows.argmax()]
    yield Basis(slot, column.latents), steady * average
    yield Basis(slot, column.latents, column.key, values=column.varying - average), steady


def effect_expansion(design: Design, effect: Effect) -> Iterator[tuple[Basis, Floats]]:
    by_occasion = any(spread.by_occasion for spread in effect.spreads)
    for slot in design.slots_of(effect.part, effect.member):
        if not by_occasion:
            yield from expansion(design, effect.column, slot)
        elif slot_rows(design, slot).any():
            basis = Basis(
                slot, effect.column.latents, modulated=effect, values=effect.column.values
            )
            yield basis, np.ones(len(design.index.dyads))


def fixed_expansion(design: Design) -> Iterator[tuple[int, Basis, Floats]]:
    """With the place of each one's parameter, or -1 for an offset."""
    for part, predictor in design.predictors.items():
        coefs = [*predictor.coef, *[(-1, -1)] * len(predictor.offsets)]
        for column, coef in zip([*predictor.columns, *predictor.offsets], coefs, strict=True):
            for slot in design.slots_of(part):
                for basis, weights in expansion(design, column, slot):
                    yield int(coef[slot.member or 0]), basis, weights


def summed[Key](terms: Iterator[tuple[Key, Floats]]) -> dict[Key, Floats]:
    """Weights added up by key, without those that cancel, as centring makes many do."""
    totals: dict[Key, Floats] = {}
    sizes: dict[Key, float] = {}
    for key, weights in terms:
        totals[key] = totals.get(key, 0) + weights
        sizes[key] = sizes.get(key, 0) + float(np.abs(weights).max())
    return {key: total for key, total in totals.items() if np.abs(total).max() > 1e-11 * sizes[key]}
