"""A couple's own columns: the few that remain once all that is steady is folded into coefficients."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.design.design import Design, Series, Slot
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.formula.coding import Column, Latent
from dyadmelsm.formula.parts import kind_of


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


@dataclass(frozen=True)
class LevelTerm:
    """Part of a column that holds a predictor's level: `weight * slope * level` adds to `target`."""

    target: Basis
    slope: Basis
    level: Series
    weight: float


def level_terms(
    design: Design, bases: Collection[Basis], random: Collection[Basis]
) -> list[LevelTerm]:
    """Those of the responses' means, whose slope has no random effect. `random` are those that have."""
    terms, number = [], {outcome.name: k for k, outcome in enumerate(design.outcomes)}
    for basis in bases:
        levels = [latent for latent in basis.latents if latent.steady]
        part = basis.slot.part
        if (
            kind_of(part) != "mu"
            or not design.explains(part)
            or len(levels) != 1
            or basis in random
        ):
            continue
        target = replace(basis, latents=tuple(x for x in basis.latents if not x.steady))
        for unknown, weight in levels[0].weights:
            outcome = design.outcomes[k := number[unknown.variable]]
            member = 0 if outcome.of_couple else (basis.slot.member or 0) ^ unknown.of_partner
            if target in bases and not outcome.steady:
                terms.append(LevelTerm(target, basis, Series(k, member), weight))
    # The kernel takes one step: a level that gains such a term cannot pass it on.
    targets = {term.target for term in terms}
    return [term for term in terms if intercept_of(design, term.level) not in targets]


def intercept_of(design: Design, series: Series) -> Basis:
    return Basis(Slot(design.part_of("mu", series.outcome), series.member))
