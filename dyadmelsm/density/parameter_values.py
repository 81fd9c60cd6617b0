"""Whole sets of parameters: drawn from the priors, or completed from values given by name."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.density.coupling import shrink_until_possible, whitened
from dyadmelsm.density.covariance import covariance, reported, roots_at
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors, huang_wand_matrices, separate_priors
from dyadmelsm.design.priors.stated import keys_of, without_spaces
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.probability.links import link
from dyadmelsm.probability.parameters import Parameter


def draw_parameters(
    design: Design,
    priors: Priors,
    n: int,
    rng: np.random.Generator,
    flat_width: float | None = None,
) -> Floats:
    """(n, parameters). Each prior gives its n evenly spaced quantiles, in an order of its own.

    Those that only PyMC has are drawn. A flat prior is refused, unless it is given a width.
    """
    shares = (np.arange(n) + 0.5) / n
    quantiles: dict[object, Floats] = {}
    combined = np.empty((design.n_free, n))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for partials, matrix in huang_wand_matrices(design, priors).items():
            combined[[place for place in partials if place >= 0]] = matrix.draw((n,), rng).T
        shapes = separate_priors(design, priors)
        if of_pymc := {j: shapes.pop(j) for j in list(shapes) if shapes[j].needs_pymc}:
            from dyadmelsm.probability.pymc_priors import prior_draws

            for j, drawn in zip(
                of_pymc, prior_draws([*of_pymc.values()], n, rng, flat_width), strict=True
            ):
                combined[j] = link(priors.each[j].link, drawn, np)
        for j, shape in shapes.items():
            prior = priors.each[j]
            key = (shape.name, *shape.args.values(), prior.link, prior.support)
            if key not in quantiles:
                frozen = shape.frozen()
                low, high = frozen.cdf(prior.support)
                quantiles[key] = link(prior.link, frozen.ppf(low + shares * (high - low)), np)
            combined[j] = rng.permutation(quantiles[key])
        theta = np.linalg.solve(priors.weights, combined).T
        if design.coupling:
            shrink_until_possible(design.coupling, theta)
        return reported(design, priors, theta, roots_at(design, priors, theta), np)


def named_values(design: Design, given: Mapping[str, float]) -> dict[str, float]:
    """The values under the summary's names. Keys are those of priors: the most particular wins."""
    known = {without_spaces(key): key for p in design.parameters for key in _keys_of(p)}
    squeezed: dict[str, float] = {}
    for key, value in given.items():
        if without_spaces(str(key)) not in known:
            raise FormulaError(f'There is no parameter "{key}". {suggestion(key, known.values())}')
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise FormulaError(f'The value of "{key}" must be a number, not {value!r}.')
        squeezed[without_spaces(key)] = float(value)
    found = {}
    for parameter in design.parameters:
        if reaching := [key for key in map(without_spaces, _keys_of(parameter)) if key in squeezed]:
            found[parameter.name] = squeezed[reaching[0]]
    return found


def _keys_of(parameter: Parameter) -> list[str]:
    without_role = parameter.name.replace(f"[{parameter.partner}]", "")
    return [parameter.name, *[without_role] * (parameter.kind != "cor"), *keys_of(parameter)]


def whole_values(design: Design, named: Mapping[str, float]) -> Floats:
    """One value for each parameter. Coefficients and correlations that are left out are 0."""
    values = np.array([named.get(p.name, _left_out(p)) for p in design.parameters])
    for effect in design.groupings[0].effects:
        if (at_zero := effect.log_sd_at_zero) is None:
            continue
        shift = sum(spread.centre * values[spread.slope] for spread in effect.spreads)
        if design.names[effect.sd] not in named and design.names[at_zero] in named:
            values[effect.sd] = np.exp(values[at_zero] + shift)
    free = zip(design.names[: design.n_free], values, strict=False)
    if lacking := [f'"{name}"' for name, value in free if np.isnan(value)]:
        raise FormulaError(f"There is no value for {listing(lacking, 12)}. Give each one.")
    _check_ranges(design, values)
    _check_matrices(design, values)
    return values


def _left_out(parameter: Parameter) -> float:
    return 0.0 if parameter.kind == "coef" or parameter.link in ("atanh", "logit") else np.nan


def _check_ranges(design: Design, values: Floats) -> None:
    for parameter, value in zip(design.parameters, values, strict=True):
        may_vanish = parameter.kind == "sd" and parameter.group != "residual"
        if parameter.link == "log" and (value < 0 or (value == 0 and not may_vanish)):
            raise FormulaError(f'"{parameter.name}" must be positive, not {value:g}.')
        if parameter.link == "logit" and not 0 <= value < 1:
            raise FormulaError(f'"{parameter.name}" must lie between 0 and 1, not at {value:g}.')
        may_be_whole = parameter.kind == "cor" and parameter.group != "residual"
        if parameter.link == "atanh" and abs(value) >= 1 + 1e-9 * may_be_whole:
            raise FormulaError(f'"{parameter.name}" must lie between -1 and 1, not at {value:g}.')
    for places in (x for k in design.responses for x in design.outcomes[k].family.rising):
        if (np.diff(values[list(places)]) <= 0).any():
            names = listing(design.names[place] for place in places)
            raise FormulaError(f"The thresholds must rise: {names}.")


def _check_matrices(design: Design, values: Floats) -> None:
    if design.coupling and np.linalg.eigvalsh(whitened(design, values, np))[0] <= 0:
        raise FormulaError(
            "No residuals can have these correlations at once, with the others at 0. Make them "
            "smaller, or give rho and the correlations with the partner's other outcomes too."
        )
    for grouping in (grouping for grouping in design.groupings if grouping.effects):
        if np.linalg.eigvalsh(covariance(grouping, values, standardised=True))[0] < -1e-6:
            places = np.unique(grouping.cor[grouping.cor >= 0])
            names = listing(f"{design.names[p]} = {values[p]:g}" for p in places if values[p])
            raise FormulaError(
                f"No random effects can have these correlations at once, with the others at 0: "
                f"{names}. Make them smaller, or give the others too."
            )
