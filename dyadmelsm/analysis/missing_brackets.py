"""Predictors of sigma or rho whose formula takes all persons or couples to be otherwise alike."""

import numpy as np

from dyadmelsm.design.design import Design, kind_of
from dyadmelsm.errors import listing
from dyadmelsm.formula.algebra import INTERCEPT, Term
from dyadmelsm.formula.coding import RUN_START

_NO_PREDICTORS = (INTERCEPT, Term.of(RUN_START))
_WHAT_DIFFERS = {"sigma": "SD", "rho": "correlation"}


def missing_bracket_notes(design: Design) -> list[str]:
    """For a Bayesian fit, whose intervals have no robust form."""
    notes = []
    for part, predictor in design.predictors.items():
        terms = dict.fromkeys(
            str(c.term) for c in predictor.columns if c.term not in _NO_PREDICTORS
        )
        if kind_of(part) in _WHAT_DIFFERS and terms and (group := _missing_group(design, part)):
            who = {"person": "persons", "dyad": "couples"}.get(group, f"the levels of {group}")
            notes.append(
                f"{part} has no random intercept, so the evidence for {listing(terms)} is overstated "
                f"if {who} differ in their {_WHAT_DIFFERS[kind_of(part)]} for other reasons too, as "
                f"they nearly always do. Add (1 | {group}) to the {part} formula."
            )
    return notes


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
