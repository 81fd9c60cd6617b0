"""A Design's random effects: their groupings, their `tau` predictors and their correlations."""

from dataclasses import dataclass

import pandas as pd

from dyadmelsm._util.arrays import Integers
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.coding import Column


@dataclass(frozen=True, eq=False)
class Spread:
    """A `tau` predictor of one effect's log SD, which it moves by slope × (column − centre)."""

    slope: int
    column: Column
    centre: float

    @property
    def by_occasion(self) -> bool:
        return bool(self.column.key)


@dataclass(frozen=True, eq=False)
class Effect:
    """One random effect of a grouping: of one member, or of every row if `member` is None."""

    name: str
    group: str
    part: str
    column: Column
    member: int | None
    block: int  # effects of different blocks are uncorrelated
    sd: int
    spreads: tuple[Spread, ...] = ()
    log_sd_at_zero: int | None = None  # the intercept of its `tau` formula


@dataclass(frozen=True)
class Loading:
    """An effect's weight on a position of a CorrelationFactor: `sign * sqrt((1 + side * share) / 2)`.

    Without a `share` parameter the weight is 1.
    """

    effect: int
    position: int
    sign: int = 1
    share: int | None = None
    side: int = 1


@dataclass(frozen=True)
class CorrelationFactor:
    """A free correlation matrix R. A grouping's correlations are the sum of its factors' A R A'.

    Exchangeable members have one factor for their sums and one for their differences. `partials`
    are the parameters whose places hold R's partial correlations while sampling, row by row,
    with -1 for one that is 0. Under the default prior they hold `HuangWand`'s numbers instead.
    """

    size: int
    partials: tuple[int, ...]
    loadings: tuple[Loading, ...]

    @property
    def free(self) -> list[int]:
        return [place for place in self.partials if place >= 0]


@dataclass(frozen=True, eq=False)
class Grouping:
    """All random effects that belong to one set of levels, those of the mean first."""

    name: str
    term: Term | None  # the columns that give the levels, unless they are the couples
    levels: pd.Index
    level: Integers  # of each row
    effects: tuple[Effect, ...]
    factors: tuple[CorrelationFactor, ...]
    cor: Integers  # the parameter of each pair of effects, or -1
    steady: bool  # whether each person stays in one level
    # Each effect that latent levels predict, followed by those. It is uncorrelated with them.
    predicted: tuple[tuple[int, ...], ...] = ()
