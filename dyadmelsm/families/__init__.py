"""One object, and one file, for each family of outcomes."""

from math import inf

import numpy as np

from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.families.base import Family, FamilyOptions
from dyadmelsm.families.bernoulli import Bernoulli
from dyadmelsm.families.binomial import Binomial
from dyadmelsm.families.cumulative import Cumulative
from dyadmelsm.families.gaussian import Gaussian
from dyadmelsm.families.hurdle_gamma import HurdleGamma
from dyadmelsm.families.hurdle_negative_binomial import HurdleNegativeBinomial
from dyadmelsm.families.lagged_counts import LaggedNegativeBinomial, LaggedPoisson
from dyadmelsm.families.negative_binomial import NegativeBinomial
from dyadmelsm.families.poisson import Poisson
from dyadmelsm.families.student import Student

_REGISTERED: tuple[type[Family], ...] = (
    Gaussian,
    Student,
    Bernoulli,
    Binomial,
    Cumulative,
    Poisson,
    NegativeBinomial,
    HurdleGamma,
    HurdleNegativeBinomial,
)
FAMILIES = {family.name: family for family in _REGISTERED}
# What stands in for a family that has no latent value of its own, in a model with lags.
WITH_LAGS: dict[str, type[Family]] = {
    family.name: family for family in (LaggedPoisson, LaggedNegativeBinomial)
}


def family_options(
    name: str, link: str | None = None, bounds: object = None, step: object = None
) -> FamilyOptions:
    """The user's arguments, checked."""
    if name not in FAMILIES:
        raise FormulaError(f'There is no family "{name}". {suggestion(name, FAMILIES)}')
    family = FAMILIES[name]
    if link is not None and link not in family.links:
        raise FormulaError(f'"{name}" has no link "{link}". {suggestion(link, family.links)}')
    is_exact = isinstance(bounds, bool | np.bool_) and not bounds
    if (not (bounds is None or is_exact) or step is not None) and not family.has_rating_scale:
        raise FormulaError(f'bounds= and step= go with family="gaussian" or "t", not "{name}".')
    steps = None if step is None else _steps(step)
    if is_exact:
        return FamilyOptions(name, link, False, steps)
    return FamilyOptions(name, link, None if bounds is None else _ends(bounds), steps)


def _steps(step: object) -> float | tuple[float, ...]:
    try:
        given = np.asarray(step, float)
    except (TypeError, ValueError):
        given = np.array(np.nan)
    if np.isfinite(given).all():
        if given.ndim == 0 and given >= 0:
            return float(given)
        if given.ndim == 1 and len(marks := np.unique(given)) > 1:
            return tuple(marks.tolist())
    raise FormulaError(
        f"step is the distance between possible answers, a list of them, or 0, not {step!r}."
    )


def _ends(bounds: object) -> tuple[float, float]:
    try:
        low, high = bounds  # type: ignore[misc]
        ends = (-inf if low is None else float(low), inf if high is None else float(high))  # type: ignore[has-type]
    except (TypeError, ValueError):
        ends = (inf, -inf)
    if not ends[0] < ends[1]:
        raise FormulaError(
            f"bounds is (lowest, highest), with None for an open end, or False, not {bounds!r}."
        )
    return ends
