"""Whose lags are so strong that their series never settles."""

import numpy as np

from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.design.design import Design

_NEGLIGIBLE = 0.01
_DRAWS = 200


def unsettled_share(design: Design, draws: PooledDraws) -> float:
    """The posterior mean of the share of the fitted persons whose process is not stationary."""
    joint = design.joint
    if joint is None or draws.joint is None or not joint.outcomes[0].depth:
        return 0.0
    members = joint.members(0)
    own = slice(-sum(k in joint.responses for k, _, _ in joint.states), None)
    lags = draws.thinned(_DRAWS).first_occasion(joint).transition()
    lags = lags[..., own, : len(joint.states)][..., own]
    # Cross-lags make one process of both members.
    linked = members == 2 and (lags[..., ::2, 1::2].any() or lags[..., 1::2, ::2].any())
    each = [lags if linked else lags[..., m::members, m::members] for m in range(members)]
    radius = np.stack([np.abs(np.linalg.eigvals(x)).max(axis=-1) for x in each], axis=-1)
    persons = np.unique(design.index.person)
    return float((radius[:, persons // 2, persons % 2 % members] >= 1).mean())


def stationarity_notes(design: Design, draws: PooledDraws) -> list[str]:
    share = unsettled_share(design, draws)
    if share < _NEGLIGIBLE:
        return []
    return [
        f"For about {share:.0%} of the persons the lags are so strong that the process is not "
        "stationary: it drifts, and never returns to a mean. Look for a trend that the mean lacks."
    ]
