"""Outcome by outcome, how one model takes over another's reading of rating scales."""

from collections.abc import Sequence
from dataclasses import replace

from dyadmelsm.design.design import Design
from dyadmelsm.design.specification import Specification
from dyadmelsm.families.base import FamilyOptions


def _joined(each: Sequence[FamilyOptions]) -> FamilyOptions:
    return replace(each[0], further=tuple(each[1:]))


def still_reading(spec: Specification, earlier: Specification) -> FamilyOptions:
    """Scales that the earlier model read from the answers are still read, with or without sigma."""
    read = [own.formula.left for own in earlier.each if own.reads_scale]
    return _joined(
        [
            replace(own.family, reads_scale=True)
            if own.formula.left in read and not own.reads_scale
            else own.family
            for own in spec.each
        ]
    )


def fixed_to(spec: Specification, design: Design) -> FamilyOptions:
    """With the design's steps and ends, whatever other answers would say of them."""
    pairs = zip(spec.family.each, design.outcomes, strict=True)
    return _joined([options.fixed_to(outcome.family) for options, outcome in pairs])


def read_alike(
    spec: Specification, design: Design, other: Specification, theirs: Design
) -> FamilyOptions:
    """As the other model reads the outcomes that both have, unless steps or ends were given."""
    by_name = {x.name: (own, x.family) for own, x in zip(other.each, theirs.outcomes, strict=True)}
    found = []
    for options, outcome in zip(spec.family.each, design.outcomes, strict=True):
        own, family = by_name.get(outcome.name, (None, outcome.family))
        have_scales = outcome.family.has_rating_scale and family.has_rating_scale
        if own and have_scales and options.leaves_scale_open:
            # The steps themselves, since only the other's brackets may have called for them.
            step = family.steps or own.family.step
            reads = options.reads_scale or own.reads_scale
            options = replace(options, bounds=own.family.bounds, step=step, reads_scale=reads)
        found.append(options)
    return _joined(found)
