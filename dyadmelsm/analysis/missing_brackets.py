"""Predictors of sigma or rho whose formula takes all persons or couples to be otherwise alike."""

from collections.abc import Iterator

import numpy as np

from dyadmelsm.design.design import Design, kind_of
from dyadmelsm.errors import listing
from dyadmelsm.formula.algebra import INTERCEPT, Term
from dyadmelsm.formula.coding import RUN_START

_NO_PREDICTORS = (INTERCEPT, Term.of(RUN_START))
_WHAT_DIFFERS = {"sigma": "SD", "error": "SD of error", "rho": "correlation"}


def missing_bracket_notes(design: Design) -> list[str]:
    """For a Bayesian fit, whose intervals have no robust form."""
    notes = []
    for part, predictor in design.predictors.items():
        terms = dict.fromkeys(
            str(c.term) for c in predictor.columns if c.term not in _NO_PREDICTORS
        )
        if kind_of(part) in _WHAT_DIFFERS and terms and (group := _missing_group(design, part)):
            who = {"person": "persons", "dyad": "couples"}.get(group, f"the levels of {group}")
            name = _as_written(design, part)
            notes.append(
                f"{name} has no random intercept, so the evidence for {listing(terms)} is overstated "
                f"if {who} differ in their {_WHAT_DIFFERS[kind_of(part)]} for other reasons too, as "
                f"they nearly always do. Add (1 | {group}) to the {name} formula."
            )
    return [*dict.fromkeys(notes), *_careless_persons(design)]


def _as_written(design: Design, part: str) -> str:
    """All items of an outcome have one formula of error."""
    return design.part_of(kind_of(part), design.predictors[part].outcome)


def _careless_persons(design: Design) -> Iterator[str]:
    for k, outcome in enumerate(design.outcomes):
        sigma, error = design.part_of("sigma", k), outcome.items and outcome.items[0].error
        has_own_sds = any(e.part == sigma for e in design.groupings[0].effects)
        if error and has_own_sds and (group := _missing_group(design, error)):
            name = _as_written(design, error)
            yield (
                f"{sigma} differs between persons and {name} does not, so those who answer less "
                f"carefully seem more volatile. Add (1 | {group}) to the {name} formula."
            )


def _missing_group(design: Design, part: str) -> str | None:
    """The grouping whose intercept the part could have, and lacks."""
    index, unit = design.index, design.groupings[0]
    if not design.dyadic:
        group, units = unit.name if unit.effects else None, index.dyad
    elif kind_of(part) == "rho":
        group, units = "dyad", index.dyad[(index.partner_row >= 0) & (index.member == 0)]
    else:
        group, units = "person", index.real_person
    has_it = any(
        (effect.part, effect.group, effect.column.term) == (part, group, INTERCEPT)
        for grouping in design.groupings
        for effect in grouping.effects
    )
    return None if has_it or len(np.unique(units)) == len(units) else group
