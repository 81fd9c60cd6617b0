"""The priors and bounds of theta as a record, with the point at which the pilot starts."""

from math import inf

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors, separate_priors
from dyadmelsm.kernels import hyper
from dyadmelsm.kernels.fields import Hyper
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import Scratch
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.links import link

_LINKS = {"identity": hyper.IDENTITY, "log": hyper.LOG, "atanh": hyper.ATANH, "logit": hyper.LOGIT}

# An SD is sampled as unit * softplus(y): on the log scale near zero, where its posterior may end,
# and on its own scale above. A unit of half its posterior SD keeps the tail towards zero short.
_UNIT_IN_SDS = 0.5
# The pilot's SD lies between these values of y. While it searches, a higher y would shorten its steps.
_SD_POINT, _HIGHEST_SD_POINT = 1.0, 8.0
# As a power of 1 - tanh², this is cosh: the Jacobian of a slope in Huang and Wand's prior.
_OF_SLOPE = Distribution.of("LKJ", eta=-0.5)
_NONE = np.empty(0)


def hyper_record(
    design: Design,
    priors: Priors,
    whitened_effects: int,
    added_start: Floats = _NONE,
    added_widths: Floats = _NONE,
) -> Hyper:
    """Variables that were added in PyMC follow the design's in theta, unbounded and flat."""
    own, added = design.n_free, len(added_start)
    n, size = own + added, own + added + whitened_effects
    blocks = -(-size // WIDTH)
    separate = separate_priors(design, priors)
    families = [_family(separate.get(j, _OF_SLOPE)) for j in range(own)]
    families += [(hyper.FLAT, ())] * added
    transforms, limits, start, slopes = zip(
        *(_transform(design, priors, j) for j in range(own)),
        *((hyper.FREE, (0, 0, 0), value, 1) for value in added_start),
        strict=True,
    )
    at = np.argwhere(priors.weights)
    record = Hyper(
        centre=np.zeros((blocks, WIDTH)),
        whitening=np.zeros((size, blocks, WIDTH)),
        transform=transforms,
        limits=limits,
        weight_at=at,
        weight=priors.weights[*at.T],
        link=[_LINKS[prior.link] for prior in priors.each] + [hyper.IDENTITY] * added,
        family=[family for family, _ in families],
        shape=[(*shape, 0, 0, 0)[:3] for _, shape in families],
        **dict.fromkeys(("point", "point_bar"), Scratch(blocks)),
        **dict.fromkeys(("theta", "theta_bar", "slope", "combined"), Scratch(n)),
    )
    centre(record)[:n] = start
    axes(record)[:] = np.eye(size)
    axes(record)[:own, :own] = priors.axes / np.array(slopes[:own])[:, None]
    axes(record)[own:n, own:n] = np.diag(added_widths)
    return record


def centre(record: Hyper) -> Floats:
    """A view of the point that the sampler's origin stands for."""
    return record.centre.reshape(-1)[: len(record.whitening)]


def axes(record: Hyper) -> Floats:
    """A view whose columns are the sampler's axes."""
    size = len(record.whitening)
    return record.whitening.reshape(size, -1)[:, :size].T


def rescale_sds(record: Hyper, for_sampling: bool) -> None:
    """Sets each SD's unit, which leaves theta at the centre and its slopes as they are."""
    sds = np.flatnonzero(record.transform == hyper.LOG_OF_SOFTPLUS)
    unit, y = record.limits[sds, 2], centre(record)[sds]
    sd, moves = unit * np.logaddexp(0, y), (unit / (1 + np.exp(-y)))[:, None] * axes(record)[sds]
    in_units = np.clip(
        sd / (_UNIT_IN_SDS * np.linalg.norm(moves, axis=1)),
        *np.logaddexp(0, [_SD_POINT, _HIGHEST_SD_POINT if for_sampling else _SD_POINT]),
    )
    record.limits[sds, 2], centre(record)[sds] = sd / in_units, np.log(np.expm1(in_units))
    axes(record)[sds] = moves / (sd / in_units * -np.expm1(-in_units))[:, None]


def _transform(
    design: Design, priors: Priors, j: int
) -> tuple[int, tuple[float, float, float], float, float]:
    """The kind of transform and its limits; the starting point, and theta's slope there."""
    prior, start = priors.each[j], priors.start[j]
    with np.errstate(divide="ignore"):
        lower, upper = link(prior.link, np.array(prior.support), np)
    if (lower, upper) == (-inf, inf):
        # A dispersion is often large without limit, which only the log scale can follow.
        if design.parameters[j].link != "log" or design.parameters[j].term == "alpha":
            return hyper.FREE, (0, 0, 0), start, 1
        return (
            hyper.LOG_OF_SOFTPLUS,
            (0, 0, np.exp(start) / np.logaddexp(0, _SD_POINT)),
            _SD_POINT,
            1,
        )
    if np.isfinite(upper - lower):
        share = np.clip((start - lower) / (upper - lower), 0.1, 0.9)
        slope = max((upper - lower) * share * (1 - share), priors.axes[j, j])
        return hyper.BETWEEN, (lower, upper, 0), np.log(share / (1 - share)), slope
    unit = 0.03 * priors.axes[j, j]
    if np.isfinite(lower):
        return hyper.ABOVE, (lower, 0, unit), max((start - lower) / unit, 1), unit
    return hyper.BELOW, (0, upper, unit), max((upper - start) / unit, 1), -unit


def _family(distribution: Distribution) -> tuple[int, tuple[float, ...]]:
    if distribution.needs_pymc:
        return hyper.FLAT, ()  # its density is among the added terms
    a = distribution.args
    match distribution.name:
        case "Normal" | "HalfNormal" | "TruncatedNormal":
            return hyper.NORMAL, (a.get("mu", 0), a["sigma"])
        case "StudentT" | "HalfStudentT":
            return hyper.STUDENT, (a.get("mu", 0), a["sigma"], a["nu"])
        case "Cauchy" | "HalfCauchy":
            return hyper.STUDENT, (a.get("alpha", 0), a["beta"], 1)
        case "Exponential":
            return hyper.GAMMA, (1, a["lam"])
        case "Uniform":
            return hyper.FLAT, ()
    as_listed = {
        "Laplace": hyper.LAPLACE,
        "LogNormal": hyper.LOG_NORMAL,
        "Gamma": hyper.GAMMA,
        "InverseGamma": hyper.INVERSE_GAMMA,
        "Beta": hyper.BETA,
        "LKJ": hyper.LKJ,
    }
    return as_listed[distribution.name], tuple(a.values())
