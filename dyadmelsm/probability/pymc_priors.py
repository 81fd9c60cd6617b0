"""Priors that the kernel lacks: PyMC's other distributions, and those with priors as arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from math import inf, pi
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import continuous
from pymc.pytensorf import compile as compile_graph
from pytensor.graph.traversal import ancestors

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.pytensor_notices import silence_notices
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.probability.distributions import ARGUMENTS, Distribution
from dyadmelsm.probability.links import Array

# Evaluates a graph without compiling it, which is quicker for a few calls.
UNCOMPILED = "FAST_COMPILE"
_IMPROPER = ("Flat", "HalfFlat")
_BOUNDS = ("lower", "upper", "m")

silence_notices()


def _kind(name: str) -> Any:
    """A name from a saved file can reach nothing but these classes."""
    if name not in continuous.__all__:
        raise FormulaError(f'"{name}" is no continuous distribution of PyMC.')
    return getattr(continuous, name)


def checked(distribution: Distribution, key: str) -> Distribution:
    """With its `ends`, once PyMC has given it a density and a gradient."""
    name = distribution.name
    if name not in continuous.__all__:
        raise FormulaError(
            f'The prior for "{key}" cannot be "{name}", which is none of PyMC\'s continuous '
            f"distributions. {suggestion(name, [*ARGUMENTS, *continuous.__all__])}"
        )
    _check_names(distribution, key)
    for arg in distribution.priors:
        if arg in _BOUNDS or (name, arg) == ("Wald", "alpha"):
            raise FormulaError(f'In the prior for "{key}", the bound {arg} must be a number.')
    distribution = replace(distribution, ends=_ends(distribution))
    lower, upper = distribution.support
    if lower >= upper:
        raise FormulaError(f'The {name} prior for "{key}" needs a lower below its upper bound.')
    try:
        has_density = _has_density(distribution, _within)
    except (TypeError, ValueError, NotImplementedError, RuntimeError) as error:
        raise FormulaError(f'PyMC cannot use the {name} prior for "{key}": {error}') from error
    if not has_density:
        raise FormulaError(
            f'The prior {distribution} for "{key}" has no density. Check its arguments in the '
            f"documentation of pm.{name}."
        )
    for arg, prior in distribution.priors.items():
        if prior.support[0] < 0 and not _has_density(distribution, _below_zero(prior)):
            raise FormulaError(
                f'In the prior for "{key}", {arg} must be positive, but {prior} reaches below 0. '
                "Choose one that does not, such as HalfNormal."
            )
    return distribution


def _check_names(distribution: Distribution, key: str) -> None:
    """PyMC passes over an argument that it does not know, or that others have made needless."""
    name, given = (
        distribution.name,
        {x: pt.dscalar() for x in (*distribution.args, *distribution.priors)},
    )
    arguments = signature(_kind(name).dist).parameters.values()
    known = [
        x.name
        for x in arguments
        if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY) and x.name != "size"
    ]
    takes = f'The {name} prior for "{key}" takes {listing(known) or "no arguments"}'
    if unknown := [arg for arg in given if arg not in known]:
        raise FormulaError(f"{takes}, not {listing(unknown)}.")
    try:
        read = set(ancestors([_kind(name).dist(**given)]))
    except (TypeError, ValueError, AttributeError) as error:
        raise FormulaError(f"{takes}. PyMC says: {error}") from error
    if idle := [arg for arg, value in given.items() if value not in read]:
        raise FormulaError(f"{takes}, but not {listing(idle)} beside the others.")


def _ends(distribution: Distribution) -> tuple[float, float]:
    kind, args = _kind(distribution.name), distribution.args
    match distribution.name:
        case "Pareto":
            return args.get("m", 0.0), inf
        case "Wald":
            return args.get("alpha", 0.0), inf
        case "VonMises":
            return -pi, pi
        case "Triangular" | "Uniform":
            return args.get("lower", 0.0), args.get("upper", 1.0)
    if distribution.name == "ChiSquared" or issubclass(kind, continuous.PositiveContinuous):
        return 0.0, inf
    if distribution.name == "LogitNormal" or issubclass(kind, continuous.UnitContinuous):
        return 0.0, 1.0
    return args.get("lower", -inf), args.get("upper", inf)


def _within(distribution: Distribution) -> float:
    """A number in the support, which is positive if it can be."""
    lower, upper = distribution.support
    lower = max(lower, 0.0) if upper > 0 else max(lower, upper - 2)
    return (lower + min(upper, lower + 2)) / 2


def _below_zero(prior: Distribution) -> Callable[[Distribution], float]:
    return lambda own: max(prior.support[0], -1.0) / 2 if own is prior else _within(own)


def _has_density(distribution: Distribution, value: Callable[[Distribution], float]) -> bool:
    at = {id(own): pt.dscalar() for own in (distribution, *distribution.priors.values())}
    density = pm.logp(unnamed(distribution, lambda own: at[id(own)]), at[id(distribution)])
    slopes = pt.grad(density, list(at.values()), disconnected_inputs="ignore")
    function = compile_graph(
        list(at.values()), [density, *slopes], mode=UNCOMPILED, on_unused_input="ignore"
    )
    with np.errstate(all="ignore"):
        found = function(_within(distribution), *map(value, distribution.priors.values()))
    return bool(np.isfinite(found[0]))


def _arguments(
    distribution: Distribution, argument: Callable[[Distribution], Array]
) -> dict[str, Any]:
    # An absent bound must be left out, or PyMC's transform would be NaN.
    numbers = {key: value for key, value in distribution.args.items() if np.isfinite(value)}
    return numbers | {key: argument(prior) for key, prior in distribution.priors.items()}


def _uncut(distribution: Distribution) -> Any:
    """PyMC cannot truncate a half t. The support cuts a whole one at 0."""
    return _kind(distribution.name.replace("HalfStudentT", "StudentT"))


def _truncation(distribution: Distribution) -> dict[str, float | None]:
    ends = zip(("lower", "upper"), distribution.support, strict=True)
    return {key: end if np.isfinite(end) else None for key, end in ends}


def unnamed(
    distribution: Distribution, argument: Callable[[Distribution], Array], **shape: Any
) -> Array:
    """`argument` gives the value of each argument that has a prior."""
    kind, given = _kind(distribution.name), _arguments(distribution, argument)
    if distribution.truncation is None:
        return kind.dist(**given, **shape)
    return pm.Truncated.dist(
        _uncut(distribution).dist(**given), **_truncation(distribution), **shape
    )


def variable(name: str, distribution: Distribution, **shape: Any) -> Array:
    """Adds it to the open model, with the priors of its arguments."""
    kind, given = _kind(distribution.name), _arguments(distribution, of_argument)
    if distribution.truncation is None:
        return kind(name, **given, **shape)
    return pm.Truncated(
        name, _uncut(distribution).dist(**given), **_truncation(distribution), **shape
    )


def of_argument(prior: Distribution) -> Array:
    """The open model's variable for an argument's prior, which the first call adds."""
    model = pm.modelcontext(None)
    return model[prior.label] if prior.label in model else variable(prior.label, prior)


def prior_draws(
    distributions: Sequence[Distribution],
    n: int,
    rng: np.random.Generator,
    flat_width: float | None,
) -> list[Floats]:
    """Priors that share an argument share its draws. A flat one is uniform within `flat_width`."""
    shared: dict[str, Array] = {}

    def drawn(own: Distribution) -> Array:
        if own.name in _IMPROPER:
            if flat_width is None:
                raise FormulaError(f"Nothing can be drawn from a {own.name} prior. Choose another.")
            return pm.Uniform.dist(*np.clip(own.support, -flat_width, flat_width), shape=n)
        return unnamed(own, lambda x: shared.setdefault(x.label, drawn(x)), shape=n)

    graphs = list(map(drawn, distributions))
    return compile_graph([], graphs, random_seed=int(rng.integers(2**32)), mode=UNCOMPILED)()


def top_level_density(
    priors: Sequence[tuple[Distribution, Floats]], arguments: Mapping[str, Floats]
) -> Floats:
    """The log density at these values, of the priors and their arguments' that hold only numbers."""
    labelled = {x.label: x for own, _ in priors for x in own.of_arguments}
    each = [*priors, *((own, arguments[label]) for label, own in labelled.items())]
    terms = [pm.logp(unnamed(own, of_argument), x) for own, x in each if not own.priors]
    return np.sum(compile_graph([], terms, mode=UNCOMPILED)(), axis=0)
