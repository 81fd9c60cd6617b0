"""Which predictors go by the day, so that a model from prompt to prompt would misjudge their levels."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.day_levels import moments_by_day, parted_by_day
from dyadmelsm.design.outcome_factors import uses_any
from dyadmelsm.design.periods import is_once_a_day
from dyadmelsm.design.true_means import Remembering, with_levels
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import is_steady, numeric

_ALPHA = 0.005
_FEWEST_GROUPS = 5
# Of the variance of a day's mean. A model by prompt that misses less keeps its advantages.
_LEAST_MISSED = 0.03


def asked_once_a_day(formulas: Sequence[Formula], scope: Scope) -> tuple[str, ...]:
    """The predictors' columns whose value is known on the prompts that a person missed that day."""
    assert scope.index is not None
    grid, scope = scope.index.grid, Remembering.like(scope)
    names = (n for each in formulas for f in each.factors for n in f.walk() if n.is_name)
    values = {
        n.value: scope.look_up(n)
        for n in dict.fromkeys(names)
        if n.value in scope.frame.columns and not scope.key_word(n)
        if not any(uses_any(n, each) for each in formulas)
    }
    changing = {name: x.data for name, x in values.items() if not is_steady(x, grid.person)}
    return tuple(name for name, x in changing.items() if is_once_a_day(x, grid))


def levels_by_day(formulas: Sequence[Formula], scope: Scope) -> list[Node]:
    """The variables whose persons' levels fit() predicts, since it has no latent day for them."""
    assert scope.index is not None
    grid, scope = scope.index.grid, Remembering.like(scope)
    parted = parted_by_day(formulas, scope)
    if not (grid.has_beeps and np.ptp(grid.day)):
        return list(parted)
    return [
        *parted,
        *(
            x
            for x in with_levels(formulas, scope)
            if x not in parted and not any(uses_any(x, each) for each in formulas)
            if is_once_a_day(numeric(scope, x).data, grid) or _days_differ(scope, x)
        ),
    ]


def _days_differ(scope: Scope, variable: Node) -> bool:
    """Whether a day's prompts are clearly more alike than carry-over by one prompt makes them."""
    moments, group, _, _ = moments_by_day(scope, [variable], by_role=True)
    groups = np.unique(group)
    if len(groups) < _FEWEST_GROUPS:
        return False
    missed = _share_missed(*moments.pooled())
    others = [_share_missed(*moments.pooled(group != g)) for g in groups]
    error = np.sqrt((len(groups) - 1) * np.var(others))
    return bool(
        missed > _LEAST_MISSED and stdtr(len(groups) - 1, -missed / max(error, 1e-12)) < _ALPHA
    )


def _share_missed(covariances: Floats, counts: Floats) -> float:
    """Of the variance of a day's sum, by an AR(1) that has each series' covariances at lags 0 and 1."""
    found, pairs = (np.einsum("kaa->ka", each) for each in (covariances, counts))
    if len(found) < 3:
        return 0.0
    inertia = (found[1] / found[0].clip(1e-300)).clip(-1, 1)
    implied = found[0] * inertia ** np.arange(len(found))[:, None]
    whole = np.sum(pairs[0] * found[0]) + 2 * np.sum(pairs[1:] * found[1:])
    return float(2 * np.sum(pairs * (found - implied)) / whole) if whole > 0 else 0.0
