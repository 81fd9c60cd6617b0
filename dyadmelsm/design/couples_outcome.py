"""An outcome of the couple, which stands in both members' rows and must count once."""

from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import Mask
from dyadmelsm.data.index import Index
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node

COUPLES_OUTCOME = "outcome of the couple"  # its key among what a scope has learned
# Fewer pairs than this can agree by chance, and a rare event can leave most at one value.
_LEAST_PAIRS = 5


def _pairs(value: Value) -> tuple[np.ndarray, np.ndarray]:
    both = ~(value.missing[::2] | value.missing[1::2])
    return value.data[::2][both], value.data[1::2][both]


def partners_agree(value: Value) -> bool:
    first, second = _pairs(value)
    return bool(len(first)) and np.allclose(first, second, 0, 1e-12 * np.abs(first).max())


def is_couples_outcome(y: Value) -> bool:
    if not partners_agree(y):
        return False
    counts = np.unique(_pairs(y)[0], return_counts=True)[1]
    return bool(counts.sum() - counts.max() >= _LEAST_PAIRS)


def for_couple(node: Node, value: Value, index: Index) -> Value:
    """In both slots of an occasion: what the members share, or else the first role's value."""
    data = value.data[::2]
    if partners_agree(value):
        data = np.fmax(data, value.data[1::2])
    elif not index.roles:
        raise FormulaError(
            f'The outcome is the same for both members, and "{node}" is not. Without roles neither '
            f"member's value comes first: write dyad_mean({node}), or pass partner= to DyadData."
        )
    counts = np.repeat(value.counts[::2] | value.counts[1::2], 2)
    return replace(value, data=np.repeat(data, 2, axis=0), counts=counts)


def repeats(index: Index) -> Mask:
    """The rows of a second member whose partner has one on that occasion."""
    return (index.member == 1) & (index.partner_row >= 0)
