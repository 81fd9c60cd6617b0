"""Parts of a design that are quick to follow through time, for many draws at once."""

from dataclasses import replace

import numpy as np

from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import Feed
from dyadmelsm.design.other_rows import Part

# Larger arrays miss the caches, and the system takes their memory back between uses. But each
# occasion is a step in Python, which needs enough numbers to be worth its while.
_USUAL_CELLS, _MOST_CELLS, _CELLS_A_STEP = 1_000_000, 3_000_000, 8_000


def best_cells(design: Design) -> int:
    """Of an array of draws by rows."""
    rows = design.n_rows / len(design.index.dyads) if design.dyadic else 1
    return int(np.clip(_CELLS_A_STEP * rows, _USUAL_CELLS, _MOST_CELLS))


def feeds_within(feeds: list[Feed], whole: Design, part: Part) -> list[Feed]:
    """For a part of whole couples that follow each other."""
    return [_within(feed, whole, part) for feed in feeds]


def _within(feed: Feed, whole: Design, part: Part) -> Feed:
    source = feed.source[part.rows]
    columns = zip(whole.columns(feed.part), part.design.columns(feed.part), strict=True)
    slopes = {
        own: feed.slopes[column][part.rows] for column, own in columns if column in feed.slopes
    }
    return replace(feed, source=np.where(source < 0, -1, source - part.rows[0]), slopes=slopes)
