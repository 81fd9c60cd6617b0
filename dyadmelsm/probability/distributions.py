"""The distributions that a prior may have, in PyMC's names."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from dyadmelsm.errors import FormulaError, listing, suggestion

# Each argument with its default, or None where it must be given.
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


@dataclass(frozen=True)
class Distribution:
    name: str
    args: Mapping[str, float]

    @classmethod
    def of(cls, name: str, **given: float) -> "Distribution":
        args = {key: given.get(key, default) for key, default in ARGUMENTS[name].items()}
        return cls(name, {key: float(value) for key, value in args.items() if value is not None})

    @classmethod
    def from_user(cls, prior: Any, key: str) -> "Distribution":
        """From a `bambi.Prior`, checked."""
        if not (hasattr(prior, "name") and hasattr(prior, "args")):
            raise FormulaError(
                f'The prior for "{key}" must be a dm.Prior("Normal", mu=0, sigma=1).'
            )
        name = _ALIASES.get(prior.name, prior.name)
        if name not in ARGUMENTS or getattr(prior, "dist", None) is not None:
            raise FormulaError(
                f'The prior for "{key}" cannot be "{name}". {suggestion(name, ARGUMENTS)}'
            )
        wanted = ARGUMENTS[name]
        required = {arg for arg, default in wanted.items() if default is None}
        if not required <= set(prior.args) <= set(wanted):
            raise FormulaError(f'The {name} prior for "{key}" takes {listing(wanted)}.')
        for arg, value in prior.args.items():
            _check_argument(name, arg, value, key)
        distribution = cls.of(name, **{arg: float(value) for arg, value in prior.args.items()})
        lower, upper = distribution.support
        if lower >= upper or (name == "Uniform" and not np.isfinite(upper - lower)):
            raise FormulaError(f'The {name} prior for "{key}" needs a lower below its upper bound.')
        return distribution

    @property
    def support(self) -> tuple[float, float]:
        bounds = (self.args.get("lower", -inf), self.args.get("upper", inf))
        return _SUPPORT.get(self.name, bounds)

    def frozen(self) -> Any:
        """The same distribution in SciPy. That of a matrix is taken as that of a single correlation."""
        from scipy import stats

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
        shown = (f"{key}={value:.3g}" for key, value in self.args.items() if np.isfinite(value))
        return f"{self.name}({', '.join(shown)})"


def _check_argument(name: str, arg: str, value: Any, key: str) -> None:
    if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
        raise FormulaError(
            f'In the prior for "{key}", {arg} must be one number. To treat coefficients apart, give '
            "each a prior under its name in model.priors."
        )
    is_bound = arg in ("lower", "upper")
    any_sign = is_bound or arg == "mu" or (name, arg) == ("Cauchy", "alpha")
    if np.isnan(value) or not (is_bound or np.isfinite(value)) or not (any_sign or value > 0):
        sign = "" if any_sign else " above 0"
        raise FormulaError(f'In the prior for "{key}", {arg} must be a number{sign}, not {value}.')
