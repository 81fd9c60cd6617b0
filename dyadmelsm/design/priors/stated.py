"""From the `priors` argument to a distribution for each parameter that it speaks of."""

from collections.abc import Iterator, Mapping
from typing import Any

from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import RANGE_OF_LINK, Stated
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.parts import is_measurement, kind_of, outcome_of, own_part
from dyadmelsm.probability.distributions import OF_MATRICES, Distribution
from dyadmelsm.probability.parameters import Parameter, coefficient_name

PAPER, USER = "rast-ferrer", "user"


def stated_priors(design: Design, priors: object) -> dict[str, Stated]:
    if priors is None:
        return {}
    if isinstance(priors, Mapping):
        return _users(design, priors)
    if isinstance(priors, str) and priors == PAPER:
        if design.equations:
            raise FormulaError(f'"{PAPER}" has priors for one outcome. Leave priors out.')
        return {name: Stated(prior, PAPER) for name, prior in _papers(design).items()}
    raise FormulaError(f'priors is a dict of dm.Prior or "{PAPER}", not {priors!r}.')


def carried(stated: Mapping[str, Stated], design: Design) -> dict[str, Stated]:
    """Another model's stated priors, as they apply to this one."""
    from_paper = any(prior.source == PAPER for prior in stated.values())
    found = stated_priors(design, PAPER if from_paper else None)
    own = {name: prior for name, prior in stated.items() if prior.source != PAPER}
    for parameter in filter(_in_matrix, design.parameters):
        # A matrix keeps its one prior as it grows.
        ending = f"| {parameter.group})"
        for name, prior in stated.items():
            if name in own and name.startswith("cor(") and name.endswith(ending):
                found[parameter.name] = prior
    return found | {name: own[name] for name in design.names if name in own}


def _papers(design: Design) -> dict[str, Distribution]:
    """Rast & Ferrer (2018), as their text has it: MELSM 3 with a `tau` formula, else MELSM 2."""
    with_tau = {effect.sd for effect in design.groupings[0].effects if effect.spreads}
    found = {}
    for place, parameter in enumerate(design.parameters):
        if is_measurement(parameter.part) and not _in_matrix(parameter):
            continue  # the paper has no measurement model
        if parameter.part.startswith("tau_"):
            found[parameter.name] = Distribution.of("Normal", mu=-1.5, sigma=3)
        elif parameter.kind == "coef" and parameter.part != "rho":
            found[parameter.name] = Distribution.of("Normal", sigma=100)
        elif parameter.kind == "sd" and parameter.group == "residual":
            found[parameter.name] = Distribution.of("LogNormal", sigma=100)
        elif parameter.kind == "sd" and not with_tau:
            found[parameter.name] = Distribution.of("HalfCauchy", beta=2)
        elif parameter.kind == "sd" and place not in with_tau:
            found[parameter.name] = Distribution.of("LogNormal", mu=-1.5, sigma=3)
        elif _in_matrix(parameter):
            found[parameter.name] = Distribution.of("LKJ", eta=1.5 if with_tau else 1)
    return found


def _in_matrix(parameter: Parameter) -> bool:
    return parameter.kind == "cor" and parameter.group != "residual"


def keys_of(parameter: Parameter) -> list[str]:
    """The keys that reach a parameter, the most particular first."""
    if parameter.group == "residual" and parameter.part2:
        return []
    if (parameter.kind, parameter.term) == ("other", "loading"):
        return [parameter.name, own_part("loading", outcome_of(parameter.part)), "loading"]
    own = _keys_in_part(parameter, parameter.part)
    # With several outcomes, a key that names none reaches them all.
    return list(dict.fromkeys([*own, *_keys_in_part(parameter, kind_of(parameter.part))]))


def _keys_in_part(parameter: Parameter, name: str) -> list[str]:
    part = coefficient_name(name, "", None)
    # All columns of a categorical or a spline go by the term's name too.
    whole = ":".join(
        f.rpartition("[")[0] if f.endswith("]") else f for f in parameter.term.split(":")
    )
    terms = [parameter.term, whole]
    if _in_matrix(parameter):
        return [f"cor({parameter.group})", "cor"]
    if parameter.group == "residual":
        return [parameter.name, name]
    if parameter.kind == "sd":
        effects = [f"{part}{'1' if t == 'Intercept' else t}|{parameter.group}" for t in terms]
        return [parameter.name, *effects, f"{part}group_specific"]
    slopes = [f"{part}common"] if parameter.kind == "coef" and parameter.term != "Intercept" else []
    return [parameter.name, *(f"{part}{term}" for term in terms), *slopes]


def _flat(priors: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, prior in priors.items():
        if isinstance(prior, Mapping):
            yield from ((coefficient_name(str(key), k, None), p) for k, p in prior.items())
        else:
            yield str(key), prior


def without_spaces(key: str) -> str:
    return "".join(key.split())


def _users(design: Design, priors: Mapping[Any, Any]) -> dict[str, Stated]:
    given = {without_spaces(key): (key, prior) for key, prior in _flat(priors)}
    known = {
        without_spaces(key): key for parameter in design.parameters for key in keys_of(parameter)
    }
    for squeezed, (key, _) in given.items():
        if key.startswith("cor(") and squeezed not in known:
            raise FormulaError(
                f'"{key}" cannot have a prior of its own. Give one to the whole correlation '
                'matrix, as in {"cor(person)": dm.Prior("LKJ", eta=2)}.'
            )
        if squeezed not in known:
            raise FormulaError(
                f'There is a prior for "{key}", but no such parameter. '
                f"{suggestion(key, known.values())}"
            )
    found = {}
    for parameter in design.parameters:
        reaching = [given[key] for key in map(without_spaces, keys_of(parameter)) if key in given]
        if reaching:
            found[parameter.name] = Stated(_distribution(parameter, *reaching[0]), USER)
    _check_tau_intercepts(design, found)
    return found


def _distribution(parameter: Parameter, key: str, prior: Any) -> Distribution:
    if parameter.link in ("negative", "gap"):
        raise FormulaError(
            f'Thresholds keep their default priors, which hold them in order. Remove "{key}".'
        )
    args = getattr(prior, "args", {})
    # Bambi's way to put a prior on an SD: Normal(mu=0, sigma=Prior(...)).
    of_effects = parameter.kind == "sd" and getattr(prior, "name", "") == "Normal"
    if of_effects and hasattr(args.get("sigma"), "args") and "lower" not in args:
        if set(args) - {"mu", "sigma"} or hasattr(args.get("mu"), "args") or args.get("mu", 0) != 0:
            raise FormulaError(f'Random effects are Normal around 0. Give "{key}" its SD\'s prior.')
        prior = args["sigma"]
    distribution = Distribution.from_user(prior, key, _owner(parameter, key))
    if distribution.name in OF_MATRICES and parameter.kind != "cor":
        raise FormulaError(
            f'{distribution.name} is a prior for correlations alone. Correct "{key}".'
        )
    if _in_matrix(parameter) and distribution.name not in OF_MATRICES:
        raise FormulaError(f'A correlation matrix takes HuangWand or LKJ. Correct "{key}".')
    (low, high), (lowest, highest) = distribution.support, RANGE_OF_LINK[parameter.link]
    if low < lowest or high > highest:
        raise FormulaError(
            f'"{parameter.name}" lies between {lowest:g} and {highest:g}, but {distribution} reaches '
            "outside. Choose one that does not, such as HalfNormal, or give it lower= and upper=."
        )
    return distribution


def _owner(parameter: Parameter, key: str) -> str:
    """What shares the priors of a prior's arguments: as in Bambi a term, unless the key names less."""
    own = _keys_in_part(parameter, parameter.part)[:3]
    plain = list(map(without_spaces, _keys_in_part(parameter, kind_of(parameter.part))))
    reaching = (
        x
        for x, other in zip(own, plain, strict=False)
        if without_spaces(key) in (without_spaces(x), other)
    )
    # PyMC allows no slash in a name.
    return next(reaching, own[-1]).replace("/", "_")


def _check_tau_intercepts(design: Design, found: Mapping[str, Stated]) -> None:
    for effect in design.groupings[0].effects:
        name = "" if effect.log_sd_at_zero is None else design.names[effect.log_sd_at_zero]
        if name in found and design.names[effect.sd] in found:
            raise FormulaError(
                f'"{name}" and "{design.names[effect.sd]}" follow from each other. Give one a prior.'
            )
        if name in found and found[name].distribution.support != RANGE_OF_LINK["identity"]:
            raise FormulaError(
                f'The prior for "{name}" cannot be bounded. Bound "{design.names[effect.sd]}".'
            )
