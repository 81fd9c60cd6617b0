"""The distributions that a prior may have, in PyMC's names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

from dyadmelsm.errors import FormulaError, listing

# Those that the kernel has. Each argument with its default, or None where it must be given.
ARGUMENTS: dict[str, dict[str, float | None]] = {
    "Normal": {"mu": 0, "sigma": 1},
    "StudentT": {"nu": None, "mu": 0, "sigma": 1},
    "Cauchy": {"alpha": None, "beta": None},
    "Laplace": {"mu": None, "b": None},
    "TruncatedNormal": {"mu": 0, "sigma": 1, "lower": -inf, "upper": inf},
    "Uniform": {"lower": 0, "upper": 1},
    "HalfNormal": {"sigma": 1},
    "HalfStudentT": {"nu": None, "sigma": 1},
    "HalfCauchy": {"beta": None},
    "LogNormal": {"mu": 0, "sigma": 1},
    "Exponential": {"lam": 1},
    "Gamma": {"alpha": None, "beta": None},
    "InverseGamma": {"alpha": None, "beta": 1},
    "Beta": {"alpha": None, "beta": None},
    "LKJ": {"eta": 1},
    "HuangWand": {"nu": 2},
}
_ALIASES = {"LKJCorr": "LKJ", "LKJCholeskyCov": "LKJ", "Lognormal": "LogNormal"}
_POSITIVE = ("HalfNormal", "HalfStudentT", "HalfCauchy", "LogNormal", "Exponential", "Gamma")
_SUPPORT = dict.fromkeys((*_POSITIVE, "InverseGamma"), (0.0, inf))
_SUPPORT |= {"Beta": (0.0, 1.0), "LKJ": (-1.0, 1.0), "HuangWand": (-1.0, 1.0)}
OF_MATRICES = ("HuangWand", "LKJ")
# For any other, `lower` and `upper` truncate it.
_WITH_BOUNDS = ("TruncatedNormal", "Uniform", "Triangular")
_LINE = (-inf, inf)


@dataclass(frozen=True)
class Distribution:
    name: str
    args: Mapping[str, float]
    priors: Mapping[str, "Distribution"] = field(default_factory=dict)  # of the other arguments
    truncation: tuple[float, float] | None = None
    ends: tuple[float, float] | None = None  # before truncation, of one that only PyMC has
    label: str = ""  # for the prior of an argument, that variable's name

    @classmethod
    def of(cls, name: str, **given: float) -> "Distribution":
        args = {key: given.get(key, default) for key, default in ARGUMENTS[name].items()}
        return cls(name, {key: float(value) for key, value in args.items() if value is not None})

    @classmethod
    def from_user(cls, prior: Any, key: str, label: str) -> "Distribution":
        """From a `bambi.Prior`, checked. The names of its arguments' variables begin with `label`."""
        name, given, truncation = _unpacked(prior, key)
        priors = {}
        for arg in [arg for arg, value in given.items() if _is_prior(value)]:
            own = f"{label}_{arg}"
            priors[arg] = replace(cls.from_user(given.pop(arg), key, own), label=own)
        if name in OF_MATRICES and (priors or truncation):
            raise FormulaError(f'The {name} prior for "{key}" takes one number, and no bounds.')
        if matrices := [x.name for x in priors.values() if x.name in OF_MATRICES]:
            raise FormulaError(f'{matrices[0]} is a prior for correlations alone. Correct "{key}".')
        wanted = ARGUMENTS.get(name, {})
        is_listed = bool(wanted) and not priors and set(given) <= set(wanted)
        for arg, value in given.items():
            _check_argument(name if is_listed else None, arg, value, key)
        numbers = {arg: float(value) for arg, value in given.items()}
        if not is_listed and name not in OF_MATRICES:
            from dyadmelsm.probability.pymc_priors import checked

            return checked(cls(name, numbers, priors, truncation), key)
        if not is_listed or any(wanted[arg] is None for arg in wanted.keys() - given.keys()):
            raise FormulaError(f'The {name} prior for "{key}" takes {listing(wanted)}.')
        distribution = replace(cls.of(name, **numbers), truncation=truncation)
        lower, upper = distribution.support
        if lower >= upper or (name == "Uniform" and not np.isfinite(upper - lower)):
            raise FormulaError(f'The {name} prior for "{key}" needs a lower below its upper bound.')
        return distribution

    @property
    def needs_pymc(self) -> bool:
        """Whether the kernel lacks it, and so does `frozen`."""
        return self.ends is not None

    @property
    def is_usual(self) -> bool:
        """Whether its name and `args` say all of it."""
        return not (self.needs_pymc or self.truncation)

    @property
    def of_arguments(self) -> Iterator["Distribution"]:
        """The priors of its arguments, and theirs."""
        for prior in self.priors.values():
            yield from (prior, *prior.of_arguments)

    @property
    def support(self) -> tuple[float, float]:
        bounds = (self.args.get("lower", -inf), self.args.get("upper", inf))
        lower, upper = self.ends or _SUPPORT.get(self.name, bounds)
        lowest, highest = self.truncation or _LINE
        return max(lower, lowest), min(upper, highest)

    def frozen(self) -> Any:
        """In SciPy, without its bounds. That of a matrix is taken as that of a single correlation."""
        from scipy import stats

        assert not self.needs_pymc
        a = self.args
        match self.name:
            case "Normal" | "TruncatedNormal" | "HalfNormal":
                return stats.norm(a.get("mu", 0), a["sigma"])
            case "StudentT" | "HalfStudentT":
                return stats.t(a["nu"], a.get("mu", 0), a["sigma"])
            case "Cauchy" | "HalfCauchy":
                return stats.cauchy(a.get("alpha", 0), a["beta"])
            case "Laplace":
                return stats.laplace(a["mu"], a["b"])
            case "Uniform":
                return stats.uniform(a["lower"], a["upper"] - a["lower"])
            case "LogNormal":
                return stats.lognorm(a["sigma"], scale=np.exp(a["mu"]))
            case "Exponential" | "Gamma":
                return stats.gamma(a.get("alpha", 1), scale=1 / a.get("beta", a.get("lam", 1)))
            case "InverseGamma":
                return stats.invgamma(a["alpha"], scale=a["beta"])
            case "Beta":
                return stats.beta(a["alpha"], a["beta"])
        shape = a["eta"] if self.name == "LKJ" else a["nu"] / 2
        return stats.beta(shape, shape, -1, 2)

    def __str__(self) -> str:
        bounds = dict(zip(("lower", "upper"), self.truncation or _LINE, strict=True))
        numbers = [*self.args.items(), *bounds.items()]
        shown = [f"{key}={value:.3g}" for key, value in numbers if np.isfinite(value)]
        shown[len(self.args) : len(self.args)] = [f"{k}={x}" for k, x in self.priors.items()]
        return f"{self.name}({', '.join(shown)})"


def _is_prior(value: Any) -> bool:
    return hasattr(value, "name") and hasattr(value, "args")


def _unpacked(prior: Any, key: str) -> tuple[str, dict[str, Any], tuple[float, float] | None]:
    """A prior's name, its own arguments, and where it is truncated."""
    if not _is_prior(prior):
        raise FormulaError(f'The prior for "{key}" must be a dm.Prior("Normal", mu=0, sigma=1).')
    name, inner = _ALIASES.get(prior.name, prior.name), getattr(prior, "dist", None)
    given = {arg: value for arg, value in prior.args.items() if value is not None}
    if inner is None and name in _WITH_BOUNDS:
        return name, given, None
    bounds = {"lower": given.pop("lower", -inf), "upper": given.pop("upper", inf)}
    for arg, value in bounds.items():
        _check_argument(None, arg, value, key)
    lower, upper = map(float, bounds.values())
    if name == "Truncated" and _is_prior(inner) and not given:
        name, given, within = _unpacked(inner, key)
        lower, upper = max(lower, (within or _LINE)[0]), min(upper, (within or _LINE)[1])
    elif inner is not None or name == "Truncated":
        raise FormulaError(
            f'The prior for "{key}" must name its distribution, since a saved fit holds no code. '
            'To truncate one, give it bounds: dm.Prior("StudentT", nu=3, lower=0).'
        )
    return name, given, None if (lower, upper) == _LINE else (lower, upper)


def _check_argument(listed: str | None, arg: str, value: Any, key: str) -> None:
    """Signs are checked here for the `listed` distributions, and by PyMC for the others."""
    if _is_prior(value) or np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
        raise FormulaError(
            f'In the prior for "{key}", {arg} must be one number. To treat coefficients apart, give '
            "each a prior under its name in model.priors."
        )
    is_bound = arg in ("lower", "upper")
    any_sign = is_bound or not listed or arg == "mu" or (listed, arg) == ("Cauchy", "alpha")
    if np.isnan(value) or not (is_bound or np.isfinite(value)) or not (any_sign or value > 0):
        sign = "" if any_sign else " above 0"
        raise FormulaError(f'In the prior for "{key}", {arg} must be a number{sign}, not {value}.')
