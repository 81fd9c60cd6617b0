"""How alike partners' outcomes are: the pairwise intraclass correlation, and its sign in a model."""

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from scipy.special import ndtr, ndtri, stdtr

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.arrays import Floats, nests
from dyadmelsm._util.draws import check_probability
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import parameter_matrix
from dyadmelsm.display.about import titled
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import Node, parse
from dyadmelsm.formula.transforms import evaluate

LIBERAL_ALPHA = 0.25
_FEWEST_PAIRS = 4

type _Row = dict[str, float]


@checks_arguments
def interdependence(
    data: DyadData, y: str, distinguishable: bool | None = None, prob: float = 0.95
) -> pd.DataFrame:
    """The pairwise intraclass correlation of an outcome on one occasion.

    It is Pearson's correlation between the roles or, without roles, that of the pairs entered in
    both orders. The first row has the conventional variance and the test. A binary outcome adds
    Zou and Donner's (2004) variance with its Wald and modified Wald intervals, and Fleiss and
    Cuzick's (1979) estimate.

    Parameters
    ----------
    data
        One row for each person.
    y
        A column, or an expression such as ``"I(score > 3)"``.
    distinguishable
        Whether to use the roles. By default they are used if there are any.
    prob
        The intervals' probability.
    """
    check_probability(prob)
    pairs, notes = _pairs(data, y)
    if distinguishable and not data.index.roles:
        raise DataError("distinguishable=True needs two roles. Pass partner= to DyadData.")
    by_role = bool(data.index.roles) and distinguishable is not False
    if not (np.ptp(pairs, axis=0).all() if by_role else np.ptp(pairs)):
        raise DataError(
            f'"{y}" never varies{" for one of the roles" if np.ptp(pairs) else ""}, so it has no '
            "correlation. Check the column."
        )
    z, binary = ndtri((1 + prob) / 2), len(np.unique(pairs)) == 2
    first = _conventional(pairs, by_role, binary, z)
    rows = {"Pearson" if by_role else "double-entry": first}
    if binary:
        rows |= _for_binary(1.0 * (pairs == pairs.max()), first["estimate"], z)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
    table = ResultTable.of(table, notes=[f"{100 * prob:g}% intervals. {notes}", _verdict(first)])
    return titled(table, "Interdependence in {}", y, prob=prob, null=0)


def _pairs(data: DyadData, y: str) -> tuple[Floats, str]:
    if data.index.individuals:
        raise DataError("Interdependence is about partners. Pass dyad= to DyadData.")
    if np.bincount(data.index.person).max() > 1:
        raise DataError(
            "These data have several occasions for a person. data.describe() gives partners' "
            "correlations between and within persons; or choose one occasion with data.query()."
        )
    node = Node("column", y, text=y) if y in data.frame.columns else parse(y)
    value = evaluate(Scope.of(data), node)
    present = np.unique(value.data[~value.missing]).astype(int)
    if value.levels is not None and len(present) > 2:
        raise DataError(
            f'"{y}" has {len(present)} categories ({listing(value.levels[k] for k in present)}). '
            f"Declare missing codes, or name one, as in I({y} == ...)."
        )
    pairs = value.data.reshape(-1, 2)
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    if len(pairs) < _FEWEST_PAIRS:
        raise DataError(
            f'Only {counted(len(pairs), "couple")} have "{y}" from both members, which is too few. '
            "Check the column, and the one that names the couple."
        )
    left = len(data.index.dyads) - len(pairs)
    return pairs, counted(len(pairs), "couple") + (
        f"; {left:,} without both answers left out" if left else ""
    ) + "."


def _standardised(pairs: Floats, by_role: bool) -> Floats:
    axis = 0 if by_role else None
    return (pairs - pairs.mean(axis=axis)) / pairs.std(axis=axis)


def _correlation(pairs: Floats, by_role: bool) -> float:
    return float(np.clip(_standardised(pairs, by_role).prod(axis=1).mean(), -1, 1))


@np.errstate(divide="ignore")
def _conventional(pairs: Floats, by_role: bool, binary: bool, z: float) -> _Row:
    """For a binary outcome the variance and limits of SAS's PROC FREQ; otherwise Fisher's."""
    n, r, unit = len(pairs), np.float64(_correlation(pairs, by_role)), _standardised(pairs, by_role)
    t = r * np.sqrt((n - 2) / (1 - r**2))
    p_value = 2 * (stdtr(n - 2, -abs(t)) if by_role else ndtr(-abs(r) * np.sqrt(n)))
    if binary:
        variance = ((unit.prod(axis=1) - r * (unit**2).mean(axis=1)) ** 2).mean() / n
        return _wald(r, variance, z) | {"p_value": p_value}
    lower, upper = np.tanh(np.arctanh(r) + np.array([-z, z]) / np.sqrt(n - (3 if by_role else 1.5)))
    return _wald(r, (1 - r**2) ** 2 / n, z) | {"lower": lower, "upper": upper, "p_value": p_value}


def _wald(r: float, variance: float, z: float) -> _Row:
    # Pearson's r can lie below what equal prevalences allow, where Zou and Donner have no variance.
    variance = max(variance, 0.0) if variance > -1e-12 else np.nan
    error = np.sqrt(variance)
    lower, upper = np.clip([r - z * error, r + z * error], -1, 1)
    return {"estimate": r, "variance": variance, "std_error": error, "lower": lower, "upper": upper}


def zou_donner_variance(couples: int, prevalence: float) -> Polynomial:
    """The estimate's variance, as a function of the true correlation."""
    inverse = 1 / (prevalence * (1 - prevalence))
    return Polynomial([1, -1]) * Polynomial([1, inverse - 3, 2 - inverse / 2]) / couples


def _for_binary(pairs: Floats, r: float, z: float) -> dict[str, _Row]:
    n, prevalence = len(pairs), pairs.mean()
    variance = zou_donner_variance(n, prevalence)
    least = -min(prevalence / (1 - prevalence), (1 - prevalence) / prevalence)

    def modified(estimate: float) -> _Row:
        """The correlations that lie within z of their own standard errors of the estimate."""
        crossings = (Polynomial([estimate, -1]) ** 2 - z**2 * variance).trim(1e-14).roots()
        roots = crossings[np.abs(crossings.imag) < 1e-9].real.astype(float)
        lower = roots[roots < estimate - 1e-9].max(initial=min(least, estimate))
        upper = roots[roots > estimate + 1e-9].min(initial=1.0)
        return _wald(estimate, variance(estimate), z) | {"lower": lower, "upper": upper}

    discordant = np.mean(pairs[:, 0] != pairs[:, 1])
    return {
        "Zou–Donner, Wald": _wald(r, variance(r), z),
        "Zou–Donner, modified Wald": modified(r),
        "Fleiss–Cuzick, modified Wald": modified(
            1 - discordant / (2 * prevalence * (1 - prevalence))
        ),
    }


def _verdict(row: _Row) -> str:
    alpha = f"At the liberal alpha of {LIBERAL_ALPHA} that this test calls for"
    if row["p_value"] >= LIBERAL_ALPHA:
        return (
            f"{alpha}, no dependence shows. It may still appear once predictors are in the model."
        )
    if row["estimate"] > 0:
        return f"{alpha}, partners' outcomes are dependent: model them together."
    return f"{alpha}, the dependence is negative. (1 | dyad) cannot express that; rho ~ 1 can."


def negative_dependence(design: Design, alpha: float = LIBERAL_ALPHA) -> str:
    """A remark if a couple's intercept must express dependence that is negative; else nothing."""
    index = design.index
    first = np.flatnonzero((index.member == 0) & (index.partner_row >= 0))
    shared = [
        effect.group
        for grouping in design.groupings
        for effect in grouping.effects
        if (effect.part, effect.member, effect.column.label) == ("mu", None, "Intercept")
        and nests(grouping.level, index.occasion)
    ]
    if not (design.dyadic and shared) or len(first) < _FEWEST_PAIRS:
        return ""
    x = np.column_stack([parameter_matrix(design, "mu")[1], design.offset()])
    y, trials = design.outcome.values, design.outcome.trials
    y = y if trials is None else y / trials
    residual = y - x @ np.linalg.lstsq(x, y)[0]
    pairs = residual[np.column_stack([first, index.partner_row[first]])]
    r = _correlation(pairs, by_role=False) if np.ptp(pairs) else 0.0
    if r >= 0 or 2 * ndtr(r * np.sqrt(len(pairs))) > alpha:
        return ""
    probit = " with the probit link" if design.family.labels else ""
    remedy = f'Write "rho ~ 1"{probit} in its place.' if design.family.has_residual else ""
    size = "negatively" if design.outcome.items else f"at {r:.2f}"
    return (
        f"Negative dependence: after the predictors, partners' outcomes correlate {size}. A "
        f"shared intercept such as (1 | {shared[0]}) can only make partners alike, so it misstates "
        f"the standard errors. {remedy or 'Use fit_gee().'}"
    )
