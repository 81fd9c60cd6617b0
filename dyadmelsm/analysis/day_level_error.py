"""What a posterior leaves out when it takes the predicted levels of days or persons as known."""

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.likelihood.level_error import level_shifts
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.design.day_levels import DayLevels
from dyadmelsm.design.true_means import true_means_of
from dyadmelsm.errors import listing

_WORTH_SAYING = 1.05  # times the posterior SD


def day_level_error_notes(model: ResolvedModel, values: Floats) -> list[str]:
    """`values` are (draws, parameters)."""
    design = model.design
    if not (DayLevels.among(design.learned) or true_means_of(design)):
        return []
    said = "The intervals take the predicted levels as known"
    if design.has_several_outcomes or design.qualified:
        return [f"{said}, so those of between() can be too narrow."]
    own = values.std(axis=0)
    added = np.linalg.norm(level_shifts(model.spec, design, values.mean(axis=0)), axis=0)
    wider = [
        f"{whole:.3g} for {name}"
        for name, sd, whole in zip(design.names, own, np.hypot(own, added), strict=True)
        if whole > _WORTH_SAYING * sd
    ]
    if not wider:
        return []
    return [f"{said}. With their uncertainty, the standard error is {listing(wider, 20)}."]
