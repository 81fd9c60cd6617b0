"""The outcome's family, and what its answers mean: numbers, steps of a scale, categories or counts."""

from dataclasses import dataclass, replace
from math import inf, pi

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.errors import DataError, FormulaError, listing, suggestion

# Each family's links, the default first.
LINKS = {
    "gaussian": ("identity",),
    "t": ("identity",),
    "bernoulli": ("logit", "probit"),
    "cumulative": ("logit", "probit"),
    "poisson": ("log",),
    "negativebinomial": ("log",),
}
MAX_CATEGORIES = 30
_MOST_STEPS = 30


@dataclass(frozen=True)
class Family:
    """The arguments of `Model` that speak of the outcome, as the user gave them."""

    name: str = "gaussian"
    link: str | None = None
    bounds: tuple[float, float] | None = None
    step: float | None = None

    @classmethod
    def checked(cls, name: str, link: str | None, bounds: object, step: float | None) -> "Family":
        if name not in LINKS:
            raise FormulaError(f'There is no family "{name}". {suggestion(name, LINKS)}')
        if link is not None and link not in LINKS[name]:
            raise FormulaError(f'"{name}" has no link "{link}". {suggestion(link, LINKS[name])}')
        if (bounds is not None or step is not None) and name != "gaussian":
            raise FormulaError(f'bounds= and step= go with family="gaussian", not "{name}".')
        if step is not None and not 0 <= step < inf:
            raise FormulaError(
                f"step is the distance between possible answers, or 0, not {step!r}."
            )
        return cls(name, link, None if bounds is None else _ends(bounds), step)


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


@dataclass(frozen=True)
class Response:
    """The family, with what the data and the formulas decided."""

    family: str
    link: str
    bounds: tuple[float, float] = (-inf, inf)
    step: float = 0.0
    labels: tuple[str, ...] = ()  # of the categories, in order; a binary outcome's event is last
    codes: tuple[float, ...] = ()  # how each category stands in `Design.y`
    origin: int = (
        0  # the threshold nearest the middle of the answers, which the intercept stands for
    )
    # Places in the table of parameters, for each member.
    thresholds: tuple[tuple[int, ...], ...] = ()
    dispersion: tuple[int, ...] = ()

    @property
    def is_numeric(self) -> bool:
        """Whether mu and sigma are in the outcome's own units."""
        return self.link == "identity"

    @property
    def is_coarse(self) -> bool:
        """Whether an answer may say only that a latent value lies in an interval."""
        return bool(self.labels or self.step or np.isfinite(self.bounds).any())

    @property
    def is_continuous(self) -> bool:
        return self.is_numeric and not self.is_coarse

    @property
    def has_scale(self) -> bool:
        return self.is_numeric or self.family == "cumulative"

    @property
    def latent_variance(self) -> float:
        """Of the residual, at sigma = 1."""
        return pi**2 / 3 if self.link == "logit" else 1.0

    def category(self, y: Floats) -> Integers:
        return np.searchsorted(self.codes, y).clip(0, len(self.codes) - 1)

    def interval(self, y: Floats) -> tuple[Floats, Floats]:
        """What an answer on a rating scale says of the latent value. Equal ends mean exactly."""
        low, high = self.bounds
        return np.where(y <= low, -inf, y - self.step / 2), np.where(
            y >= high, inf, y + self.step / 2
        )

    def unit(self, y: Floats) -> float:
        """A large change in mu."""
        return float(y.std()) if self.is_numeric else 1.0


def read_response(
    family: Family, outcome: str, y: Floats, levels: tuple[str, ...] | None, with_rho: bool
) -> tuple[Response, Floats]:
    """The response, and the outcome as it stands in the Design. Categories come as positions."""
    categorical = family.name in ("bernoulli", "cumulative")
    link = family.link or ("probit" if categorical and with_rho else LINKS[family.name][0])
    if with_rho and link not in ("identity", "probit"):
        remedy = 'Use link="probit"' if categorical else "Use (1 | dyad:day) in the mean"
        raise FormulaError(
            f"With the {link} link there is no residual to correlate. {remedy}, or remove rho."
        )
    response = Response(family.name, link)
    if categorical:
        return _categories(response, outcome, y, levels)
    if link == "log" and (bad := y[(y < 0) | (y % 1 != 0)]).size:
        raise DataError(
            f'"{outcome}" holds {bad[0]:g}, which is no count. Correct it, or choose another family.'
        )
    if family.bounds is not None:
        if (outside := y[(y < family.bounds[0]) | (y > family.bounds[1])]).size:
            raise DataError(
                f'"{outcome}" holds {outside[0]:g}, outside the bounds {family.bounds}. Correct the '
                "bounds, or declare it with DyadData(missing=[...])."
            )
        step = usual_step(y)
        response = replace(
            response, bounds=family.bounds, step=step * bool(np.ptp(y) <= _MOST_STEPS * step)
        )
    return response if family.step is None else replace(response, step=float(family.step)), y


def _categories(
    response: Response, outcome: str, y: Floats, levels: tuple[str, ...] | None
) -> tuple[Response, Floats]:
    codes, position = np.unique(y, return_inverse=True)
    labels = tuple(levels[int(code)] if levels else f"{code:g}" for code in codes)
    if response.family == "bernoulli" and len(labels) > 2:
        raise DataError(
            f'A binary outcome has two values, and "{outcome}" has {len(labels)}: {listing(labels)}. '
            f"Declare missing codes, or name the event, as in I({outcome} == ...)."
        )
    if len(labels) > MAX_CATEGORIES:
        raise DataError(
            f'"{outcome}" has {len(labels)} values, and "cumulative" takes up to {MAX_CATEGORIES}. '
            'Use family="gaussian" with bounds=.'
        )
    if response.family == "bernoulli" or levels:
        codes = np.arange(len(labels), dtype=float) + (response.family == "cumulative")
    origin = int(np.abs(np.bincount(position).cumsum()[:-1] - len(y) / 2).argmin())
    return replace(response, labels=labels, codes=tuple(codes.tolist()), origin=origin), codes[
        position
    ]


def usual_step(y: Floats) -> float:
    """The distance to the next possible answer, as most answers have it."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return 0.0
    gaps, weights = np.diff(values), np.minimum(counts[1:], counts[:-1])
    order = np.argsort(gaps)
    return float(gaps[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
