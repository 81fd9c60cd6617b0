"""An outcome of the couple, which stands in both members' rows and must count once."""

import numpy as np

from dyadmelsm._util.arrays import Mask
from dyadmelsm.data.index import Index
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.scope import Value
from dyadmelsm.formula.syntax import Node

# Fewer pairs than this can agree by chance, and a rare event can leave most at one value.
_LEAST_PAIRS = 5


def is_couples_outcome(y: Value) -> bool:
    if not y.partners_agree:
        return False
    counts = np.unique(y.pairs[0], return_counts=True)[1]
    return bool(counts.sum() - counts.max() >= _LEAST_PAIRS)


def of_first_member(node: Node, value: Value, index: Index) -> Value:
    """The first member's value, in both slots of an occasion."""
    if not (index.roles or np.array_equal(value.data[::2], value.data[1::2], equal_nan=True)):
        raise FormulaError(
            f'The outcome is the same for both members, and "{node}" is not. Without roles neither '
            f"member's value comes first: write dyad_mean({node}), or pass partner= to DyadData."
        )
    return value.take(np.arange(len(value.data)) & ~1)


def repeats(index: Index) -> Mask:
    """The rows of a second member whose partner has one on that occasion."""
    return (index.member == 1) & (index.partner_row >= 0)
