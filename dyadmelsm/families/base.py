"""What a family must provide, and the records that it is handed.

Arrays of parameters and parts may have leading axes of draws. `xp` is NumPy or PyTensor.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.index import Index
from dyadmelsm.formula.formula import Formula
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.intervals import Ends
from dyadmelsm.probability.links import Array
from dyadmelsm.probability.parameters import Parameter, ParameterTable, with_partner


@dataclass(frozen=True)
class FamilyOptions:
    """The arguments of `Model` that speak of the outcome, as the user gave them."""

    name: str = "gaussian"
    link: str | None = None
    bounds: tuple[float, float] | Literal[False] | None = None
    step: float | tuple[float, ...] | None = None  # a tuple holds the possible answers
    reads_scale: bool = False  # as a model of sigma does; set for those that derive from one
    for_likelihood: bool = False  # steps and ends are then only those that were asked for
    further: tuple["FamilyOptions", ...] = ()  # of each outcome after the first

    @property
    def each(self) -> tuple["FamilyOptions", ...]:
        return (replace(self, further=()), *self.further)

    @property
    def leaves_scale_open(self) -> bool:
        return self.bounds is None and self.step is None

    def fixed_to(self, family: "Family") -> "FamilyOptions":
        """With this family's steps and ends, whatever other answers would say of them."""
        if not (family.is_numeric and family.is_coarse):
            return self
        return replace(self, bounds=family.bounds, step=family.steps)


@dataclass(frozen=True, eq=False)
class Answers:
    """A variable's values in the model's rows. Categories come as their positions in `levels`."""

    name: str
    values: Floats
    levels: tuple[str, ...] | None = None
    trials: Floats | None = None
    items: Floats | None = None  # (rows, items) of a latent outcome, for which `values` stands in


@dataclass(frozen=True, eq=False)
class Predicted:
    """The linear predictors of some rows, by part. `values` holds all parameters."""

    parts: Mapping[str, Array]
    values: Array
    member: Integers
    trials: Floats | None = None
    xp: Any = np

    @property
    def mu(self) -> Array:
        return self.parts["mu"]

    @cached_property
    def sigma(self) -> Array:
        return self.xp.exp(self.parts.get("sigma", 0 * self.mu))

    @cached_property
    def rho(self) -> Array | None:
        return self.xp.tanh(self.parts["rho"]) if "rho" in self.parts else None

    def own(self, places: Sequence[int]) -> Array:
        """By row, a parameter that each member has."""
        return self.values[..., np.array(places)[self.member]]

    def take(self, rows: Integers) -> "Predicted":
        parts = {part: linear[..., rows] for part, linear in self.parts.items()}
        trials = None if self.trials is None else self.trials[rows]
        return replace(self, parts=parts, member=self.member[rows], trials=trials)


@dataclass(frozen=True, eq=False)
class Observed:
    """Answers, and what their density is conditional on."""

    y: Array
    index: Index
    given: Mask  # the rows that are given the partner's answer of that occasion
    phi: Array | None = None  # each member's ar(1)


@dataclass(frozen=True, eq=False)
class Responses(ABC):
    """Answers as functions of their predictor `eta`: what quadrature and GEE need of a family."""

    link: str
    y: Floats
    trials: Floats | None = None

    def __getitem__(self, rows: Any) -> Self:
        trials = None if self.trials is None else self.trials[rows]
        return replace(self, y=self.y[rows], trials=trials)

    @abstractmethod
    def log_probability(self, eta: Floats) -> tuple[Floats, Floats]:
        """Without `constant`; and its slope."""

    @abstractmethod
    def constant(self) -> float:
        """The part of the whole log probability that `eta` does not change."""

    @abstractmethod
    def curvature(self, eta: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """Minus the second derivative, and the slope of that. `slope` is the first derivative."""

    @abstractmethod
    def moments(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, its slope, and the variance."""


class GammaTerm(NamedTuple):
    """`lgamma(a + add) - lgamma(a) - power * log(a)` for each of some rows, with a = share * value."""

    place: int
    rows: Mask
    share: float
    add: Floats | float
    power: float


@dataclass(frozen=True, eq=False)
class Kernel:
    """A family's compiled likelihood, and what it reads. See `kernels/fields.py` for the fields.

    `constant` and `gamma_terms` are what the function leaves out of each row's log density.
    """

    function: Callable[[], Any]
    y: Floats
    known: Sequence[Floats] = ()
    shape: Sequence[Sequence[int]] = ()
    nu: int | None = None
    origin: int = 0
    constant: Floats | float = 0.0
    gamma_terms: Sequence[GammaTerm] = ()


class DefaultPrior(NamedTuple):
    place: int
    distribution: Distribution
    start: float  # a plausible value, on the real line


@dataclass(frozen=True)
class Wording:
    """What is said of a family."""

    adjective: str  # before "model"; empty where it goes without saying
    distribution: str  # in the equations
    methods: Sequence[str]  # sentences of a methods paragraph
    standing: Sequence[str] = ()  # under every table
    coefficients: Sequence[str] = ()  # under the table of coefficients
    odds: Sequence[str] = ()  # under the table of odds ratios
    terms: Mapping[str, str] = field(default_factory=dict)  # labels of its own parameters
    mean: str = ""  # what the mean answer is, if not simply that
    sigma: str = ""  # what sigma is, if not the residual's SD


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A distribution of answers, with what the data and the formulas decided about it.

    A subclass that sets `name` is complete, or it fails when it is defined.
    """

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the default first
    parts: ClassVar[tuple[str, ...]]

    is_numeric: ClassVar[bool] = False  # whether mu and sigma are in the outcome's units
    has_residual: ClassVar[bool] = False  # whether a latent value with a residual decides an answer
    has_normal_residual: ClassVar[bool] = False  # with some link; several outcomes need one
    has_free_scale: ClassVar[bool] = False  # whether answers tell how large sigma is
    has_trials: ClassVar[bool] = False  # whether the outcome is written p(k, n)
    has_rating_scale: ClassVar[bool] = False  # whether it takes bounds= and step=
    reads_categories: ClassVar[bool] = False
    needs_order: ClassVar[bool] = False  # of categories
    engine: ClassVar[str | None] = None  # "linear" or "generalised", if a likelihood fit has it
    responses: ClassVar[type[Responses]]  # for the engine "generalised"
    bambi_mean: ClassVar[str | None] = None  # Bambi's name for the mean, if it has the family

    link: str
    bounds: tuple[float, float] = (-inf, inf)
    step: float = 0.0
    labels: tuple[str, ...] = ()  # of the categories, in order; a binary outcome's event is last
    codes: tuple[float, ...] = ()  # how each category stands among the outcome's values

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        lacking = [name for name in ("links", "parts") if not hasattr(cls, name)]
        lacking += _abstract(cls)
        if cls.engine == "generalised" and hasattr(cls, "responses"):
            lacking += [f"responses.{name}" for name in _abstract(cls.responses)]
        elif cls.engine == "generalised":
            lacking.append("responses")
        if lacking:
            raise TypeError(f'The family "{cls.name}" lacks {", ".join(lacking)}.')

    # Support

    @classmethod
    @abstractmethod
    def read(cls, answers: Answers, link: str, options: FamilyOptions) -> tuple[Self, Floats]:
        """The family and the outcome's values, or an error for answers that it cannot give."""

    @classmethod
    @abstractmethod
    def examples(cls, options: FamilyOptions) -> Floats:
        """Possible answers, which stand in the outcome's column of a study that is only planned."""

    def check(self, formula: Formula, partner_outcomes: Sequence[str]) -> None:
        """Refuses formulas that make no sense for this family alone."""
        return

    @property
    def is_coarse(self) -> bool:
        """Whether an answer may say only that a latent value lies in an interval."""
        return bool(self.labels or self.step or np.isfinite(self.bounds).any())

    @property
    def steps(self) -> float | tuple[float, ...]:
        """As `step=` would give them."""
        return self.step

    @property
    def is_continuous(self) -> bool:
        return self.is_numeric and not self.is_coarse

    @property
    def is_normal(self) -> bool:
        """Whether the likelihood is normal in the mean."""
        return False

    @property
    def has_latent_sd(self) -> bool:
        """Whether the values that mu is the mean of have an SD."""
        return self.has_residual or self.has_free_scale or self.is_binary

    @property
    def has_scale(self) -> bool:
        return "sigma" in self.parts

    @property
    def is_binary(self) -> bool:
        """Whether the inverse link of mu is the probability of an event."""
        return False

    def has_density(self, y: Floats) -> Mask:
        """Which answers have a density, rather than a probability."""
        return np.zeros(len(y), bool)

    def extremes(self, answers: Answers) -> Integers | None:
        """1 or -1 where an answer is the likelier the higher or lower mu is; None if none can be."""
        return None

    # Parameters and their priors

    def intercept(self, role: str | None) -> Parameter | None:
        """What stands in the place of the mean's intercept, if anything."""
        return None

    def with_parameters(
        self, table: ParameterTable, roles: Sequence[str | None], intercepts: Sequence[int]
    ) -> Self:
        """Adds its own parameters to the table. `roles` and `intercepts` are each member's."""
        return self

    def reported(self, theta: Array, xp: Any) -> Iterator[tuple[Sequence[int], Array]]:
        """Own parameters that are not simply the inverse link of what is sampled."""
        yield from ()

    @property
    def rising(self) -> Sequence[Sequence[int]]:
        """Sets of parameters that stand in rising order."""
        return ()

    @abstractmethod
    def typical(self, answers: Answers) -> Mapping[str, float]:
        """About where each part's intercept lies, if not at 0. Its default prior is centred there."""

    def unit(self, y: Floats) -> float:
        """A large change in mu."""
        return 1.0

    def default_priors(self, y: Floats) -> Iterator[DefaultPrior]:
        yield from ()

    def usual_values(self) -> Mapping[int, float]:
        """Of its own parameters, for a study that is only planned."""
        return {}

    # The distribution

    @abstractmethod
    def log_density(self, rows: Predicted, observed: Observed) -> Array:
        """By row, given the past."""

    @abstractmethod
    def share_below(self, rows: Predicted, observed: Observed, rng: np.random.Generator) -> Floats:
        """The distribution function at each answer; within a discrete one's probability at random."""

    @abstractmethod
    def draw(self, rows: Predicted, residual: Floats, rng: np.random.Generator) -> Floats:
        """New answers. A family with a residual is given it, in the units of a normal's SD."""

    @abstractmethod
    def mean(self, rows: Predicted) -> Floats:
        """The expected answer."""

    def ends(self, rows: Predicted, y: Floats) -> Ends:
        """What each answer says of its residual, in a family that has one."""
        raise NotImplementedError

    def degrees_of_freedom(self, values: Array) -> Array | None:
        """Of residuals with heavier tails than a normal's."""
        return None

    def residual_sd(self, values: Floats | None = None) -> Floats | float:
        """The SD of the residual where sigma is 1."""
        raise ValueError(
            f'"{self.name}" has no residual variance on the {self.link} scale, so no ICC or R² here.'
        )

    @abstractmethod
    def kernel(self, answers: Answers, index: Index, ar: bool) -> Kernel:
        """Import the kernel here: numba is slow to load."""

    def in_pymc(self, name: str, rows: Predicted, **observed: Any) -> bool:
        """Adds the outcome as one of PyMC's own distributions, if it is one, and says whether."""
        return False

    # Wording

    @abstractmethod
    def wording(self, outcome: str) -> Wording: ...

    def notes(self, answers: Answers, random_scale: bool) -> list[str]:
        """How the answers were read, for the model's printout."""
        return []


@dataclass(frozen=True, kw_only=True)
class WithShape(Family):
    """A family with a positive shape, `alpha`, for each role."""

    alpha: tuple[int, ...] = ()  # each member's place among the parameters

    def with_parameters(
        self, table: ParameterTable, roles: Sequence[str | None], intercepts: Sequence[int]
    ) -> Self:
        return replace(self, alpha=shape_parameters(table, "alpha", roles))

    def default_priors(self, y: Floats) -> Iterator[DefaultPrior]:
        for place in self.alpha:
            yield DefaultPrior(place, Distribution.of("LogNormal", mu=1, sigma=2), 0.0)

    def usual_values(self) -> Mapping[int, float]:
        return dict.fromkeys(self.alpha, 2.0)


def _abstract(kind: type) -> list[str]:
    members = inspect.getmembers(kind)
    return [name for name, member in members if getattr(member, "__isabstractmethod__", False)]


def shape_parameters(
    table: ParameterTable, term: str, roles: Sequence[str | None]
) -> tuple[int, ...]:
    """A positive parameter for each role."""
    return tuple(
        table.add(Parameter(with_partner(term, role), "other", "sigma", term, role, link="log"))
        for role in roles
    )
