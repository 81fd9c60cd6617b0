"""Generalised estimating equations (Liang & Zeger, 1986), with geepack's moment estimators."""

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, nests
from dyadmelsm._util.threads import one_thread
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.engines.likelihood.columns import Fixed, rough_mean
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.likelihood.integrated import responses_of
from dyadmelsm.engines.likelihood.sandwich import corrected_sandwich
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import Responses

_CORRELATIONS = ("exchangeable", "independence")
_MOST_STEPS, _FEW_CLUSTERS = 200, 40


@one_thread()
@np.errstate(all="ignore")
def estimate_gee(design: Design, correlation: str, corrected: bool) -> Estimate:
    """The model's random effects and rho only say what the clusters are. Their values are NaN."""
    if design.family.engine != "generalised":
        taken = [f'"{name}"' for name, kind in FAMILIES.items() if kind.engine == "generalised"]
        raise FormulaError(
            f'fit_gee() takes the families {listing(taken)}, not "{design.family.name}". Use fit().'
        )
    if correlation not in _CORRELATIONS:
        raise ValueError(
            f'There is no correlation "{correlation}". {suggestion(correlation, _CORRELATIONS)}'
        )
    fixed, clusters = Fixed.of(design, "mu"), _clusters(design)
    beta, robust, alpha, converged = _solve(
        design, fixed, clusters.level, correlation == "exchangeable"
    )
    size, places, count = len(design.parameters), fixed.places, len(clusters.levels)
    reference = Reference.with_df(places, fixed.basis, robust, np.inf)
    if corrected := corrected and converged:
        each = _by_cluster(design, fixed, clusters.level, beta, alpha)
        reference = corrected_sandwich(places, fixed.basis, *each)
    values, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
    values[places] = fixed.basis @ beta
    covariance[np.ix_(places, places)] = reference.basis @ reference.for_errors @ reference.basis.T
    how = ", with Mancl and DeRouen's (2001) correction" if corrected else ""
    notes = [
        f"Coefficients are averages over the population. Standard errors are robust, from {count:,} "
        f"clusters{how}; the working correlation is {correlation} ({alpha:.3f})."
    ]
    if count < _FEW_CLUSTERS and converged and not corrected:
        notes.append(
            "With so few clusters uncorrected standard errors are too small. Prefer the default "
            "of fit_gee()."
        )
    if corrected and len(alone := places[np.isnan(reference.variances(np.eye(len(places))))]):
        names = listing(design.names[place] for place in alone)
        notes.append(f"No standard error for {names}: it rests on one cluster.")
    failed = (
        f"The estimating equations have no solution, with a working correlation of {alpha:.3f}. "
        'Pass correlation="independence", or use fit().'
    )
    return Estimate(
        "GEE",
        values,
        covariance,
        np.nan,
        tuple(np.zeros((len(g.levels), len(g.effects))) for g in design.groupings),
        reference,
        () if converged else (failed,),
        (),
        (),
        notes=tuple(notes),
    )


def _clusters(design: Design) -> Grouping:
    if not (design.dyadic or design.groupings[0].effects):
        raise FormulaError("fit_gee() needs clusters. Name them in the formula, as in (1 | group).")
    for grouping in design.groupings:
        if all(nests(other.level, grouping.level) for other in design.groupings):
            return grouping
    raise FormulaError(
        f"fit_gee() needs independent clusters, and {listing(g.name for g in design.groupings)} "
        "are crossed. Use fit(), or remove a grouping."
    )


def _solve(
    design: Design, fixed: Fixed, level: Integers, exchangeable: bool
) -> tuple[Floats, Floats, float, bool]:
    """The coefficients, their robust covariance, the working correlation, and whether it settled."""
    responses, offset, sizes = responses_of(design), design.offset(), np.bincount(level)
    x, beta = fixed.matrix, rough_mean(design, fixed)
    pairs, alpha, correlated = sizes @ (sizes - 1), 0.0, False
    robust = np.full((len(beta), len(beta)), np.nan)
    for _ in range(_MOST_STEPS):
        residual, d = _standardised(responses, x, x @ beta + offset)
        total, squares = np.bincount(level, residual), residual @ residual
        if correlated:
            alpha = float((total @ total - squares) / pairs / (squares / len(x)))
        if not (np.isfinite(squares) and -1 / max(int(sizes.max()) - 1, 1) < alpha < 1):
            break
        sums, shrunk = _sums(level, d, alpha)
        scores = _totals(level, d * residual[:, None]) - shrunk * total[:, None]
        bread = np.linalg.pinv(d.T @ d - sums.T @ shrunk)
        step, robust = bread @ scores.sum(axis=0), bread @ scores.T @ scores @ bread
        beta = beta + step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-10:
            if correlated or not (exchangeable and pairs):
                return beta, robust, alpha, True
            correlated = True
    return beta, robust, alpha, False


def _by_cluster(
    design: Design, fixed: Fixed, level: Integers, beta: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Each cluster's scores and information."""
    x = fixed.matrix
    residual, d = _standardised(responses_of(design), x, x @ beta + design.offset())
    _, shrunk = _sums(level, d, alpha)
    scores, *information = (
        _totals(level, d * column[:, None]) - shrunk * np.bincount(level, column)[:, None]
        for column in (residual, *d.T)
    )
    return scores, np.stack(information, axis=1)


def _sums(level: Integers, d: Floats, alpha: float) -> tuple[Floats, Floats]:
    """Each cluster's sums, and these times s: an exchangeable inverse is a multiple of I - s 11'."""
    sums = _totals(level, d)
    return sums, sums * (alpha / (1 + (np.bincount(level) - 1) * alpha))[:, None]


def _totals(level: Integers, columns: Floats) -> Floats:
    return np.column_stack([np.bincount(level, column) for column in columns.T])


def _standardised(responses: Responses, x: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """The residuals and the mean's slopes, each over the answer's SD."""
    mean, slope, variance = responses.moments(eta)
    sd = np.sqrt(np.maximum(variance, 1e-300))
    return (responses.y - mean) / sd, x * (slope / sd)[:, None]
