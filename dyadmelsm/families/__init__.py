"""One object, and one file, for each family of outcomes."""

from math import inf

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
    name: str, link: str | None = None, bounds: object = None, step: float | None = None
) -> FamilyOptions:
    """The user's arguments, checked."""
    if name not in FAMILIES:
        raise FormulaError(f'There is no family "{name}". {suggestion(name, FAMILIES)}')
    family = FAMILIES[name]
    if link is not None and link not in family.links:
        raise FormulaError(f'"{name}" has no link "{link}". {suggestion(link, family.links)}')
    if (bounds is not None or step is not None) and not family.has_rating_scale:
        raise FormulaError(f'bounds= and step= go with family="gaussian" or "t", not "{name}".')
    if step is not None and not 0 <= step < inf:
        raise FormulaError(f"step is the distance between possible answers, or 0, not {step!r}.")
    return FamilyOptions(name, link, None if bounds is None else _ends(bounds), step)


def _ends(bounds: object) -> tuple[float, float]:
    try:
        low, high = bounds  # type: ignore[misc]
        ends = (-inf if low is None else float(low), inf if high is None else float(high))  # type: ignore[has-type]
    except (TypeError, ValueError):
        ends = (inf, -inf)
    if not ends[0] < ends[1]:
        raise FormulaError(
            f"bounds is (lowest, highest), with None for an open end, not {bounds!r}."
        )
    return ends
