"""The model in Bambi, where Bambi can express it."""

from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.pytensor_notices import silence_notices
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.probability import pymc_priors
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.parameters import coefficient_name


def build_bambi_model(design: Design, priors: Priors) -> bambi.Model:
    """Each coefficient gets a ready-made column, named as in `summary()` without its part."""
    silence_notices()
    _check(design)
    frame = {"outcome": design.outcome.values}
    if design.outcome.trials is not None:
        frame = {
            "outcome": frame["outcome"].astype(int),
            "trials": design.outcome.trials.astype(int),
        }
    formulas = []
    given: dict[str, Any] = {}
    for part in design.predictors:
        terms, stated = ["0"], {}
        predictor = design.predictors[part]
        for column, coef in zip(predictor.columns, predictor.coef, strict=True):
            for place in dict.fromkeys(coef):
                name = _named(
                    frame, design, place, column.values * (coef[design.index.member] == place)
                )
                if name == "Intercept":
                    terms[0] = "1"
                else:
                    terms.append(f"`{name}`")
                stated[name] = _coefficient_prior(design, priors, place)
        for grouping in design.groupings:
            for effect in (effect for effect in grouping.effects if effect.part == part):
                name = _named(
                    frame, design, effect.sd, effect.column.values * design.rows_of(effect.member)
                )
                group = effect.group
                frame[group] = np.asarray(grouping.levels.map(str))[grouping.level]
                name = "1" if name == "Intercept" else name
                terms.append(f"(1 | `{group}`)" if name == "1" else f"(0 + `{name}` | `{group}`)")
                sd = _prior(priors.each[effect.sd].distribution)
                stated[f"{name}|{group}"] = bambi.Prior("Normal", mu=0, sigma=sd)
        if predictor.offsets:
            frame["offset_values"] = design.offset()
            terms.append("offset(offset_values)")
        left = part
        if part == "mu":
            left = "outcome" if design.outcome.trials is None else "p(outcome, trials)"
        formulas.append(f"{left} ~ {' + '.join(terms)}")
        given |= stated if part == "mu" else {part: stated}
    for place, parameter in enumerate(design.parameters):
        if parameter.kind == "other":
            given[parameter.term] = _prior(priors.each[place].distribution)
    options = {
        "family": design.family.name,
        "link": {
            str(design.family.bambi_mean): design.family.link,
            **({"sigma": "log"} if design.family.is_numeric else {}),
        },
        "priors": given,
        "auto_scale": False,
        "center_predictors": False,
    }
    return bambi.Model(bambi.Formula(*formulas), pd.DataFrame(frame), **options)


def _check(design: Design) -> None:
    effects = [effect for grouping in design.groupings for effect in grouping.effects]
    lacks = {
        "a residual correlation (write rho ~ 0)": "rho" in design.predictors,
        "correlated random effects (use || on a plain DataFrame)": any(
            (g.cor >= 0).any() for g in design.groupings
        ),
        "one SD for both members' effects": len({effect.sd for effect in effects}) < len(effects),
        "tau formulas": any(effect.spreads for effect in effects),
        'latent lags or means (remove lag(y); pass predictors="observed")': design.has_latent_terms,
        "ar(1)": bool(design.ar),
        "these thresholds, steps or ends": design.family.is_coarse and not design.family.is_binary,
        f'this parameterisation of "{design.family.name}"': not (
            design.family.bambi_mean or design.family.is_coarse
        ),
        "an alpha for each role": any(
            p.term == "alpha" and p.kind == "other" and p.partner for p in design.parameters
        ),
    }
    if needed := [what for what, used in lacks.items() if used]:
        raise FormulaError(
            f"Bambi cannot express {listing(needed)}. model.pymc_model has all of it."
        )


def _named(frame: dict[str, Any], design: Design, place: int, values: Floats) -> str:
    parameter = design.parameters[place]
    name = coefficient_name("mu", parameter.term, parameter.partner).replace("`", "")
    if name != "Intercept":
        frame[name] = values
    return name


def _prior(distribution: Distribution) -> bambi.Prior:
    if not distribution.is_usual:

        def in_pymc(name: str, dims: Any = None, **_: Any) -> Any:
            return pymc_priors.variable(name, distribution, dims=dims)

        return bambi.Prior(str(distribution), dist=in_pymc)
    return bambi.Prior(
        distribution.name, **{k: v for k, v in distribution.args.items() if np.isfinite(v)}
    )


def _coefficient_prior(design: Design, priors: Priors, place: int) -> bambi.Prior:
    """Bambi's priors are independent, so a default on centred predictors becomes its marginal."""
    prior = priors.each[place]
    if prior.link == "log":

        def log_of_sd(name: str, dims: Any = None, **_: Any) -> Any:
            sd = pymc_priors.variable(f"exp({name})", prior.distribution, dims=dims)
            return pm.Deterministic(name, pm.math.log(sd), dims=dims)

        return bambi.Prior(f"log of {prior.distribution}", dist=log_of_sd)
    if np.count_nonzero(priors.weights[place]) == 1:
        return _prior(prior.distribution)
    weights = np.linalg.inv(priors.weights)[place]
    if not all(priors.each[j].distribution.is_usual for j in np.flatnonzero(weights)):
        raise FormulaError(
            f'The default prior of "{prior.name}" is centred, which Bambi cannot combine with your '
            "other priors. Give it a prior too."
        )
    parts = [(weights[j], priors.each[j].distribution.frozen()) for j in np.flatnonzero(weights)]
    widths = [weight * np.diff(frozen.ppf([0.1587, 0.8413]))[0] / 2 for weight, frozen in parts]
    centre = sum(weight * frozen.median() for weight, frozen in parts)
    return bambi.Prior("Normal", mu=float(centre), sigma=float(np.linalg.norm(widths)))
