"""Variation that the data show and the model has no term for, which makes its results wrong."""

from collections.abc import Container, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import fdtrc, ndtr, stdtr

from dyadmelsm._util.arrays import EVERY, Floats, Integers, nests, renumbered
from dyadmelsm.design.day_moments import DayMoments, by_day
from dyadmelsm.design.design import Design, Outcome
from dyadmelsm.design.matrices import parameter_matrix
from dyadmelsm.design.other_rows import subset
from dyadmelsm.families.base import Responses
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.scope import COUPLES_OUTCOME
from dyadmelsm.formula.syntax import parse

ALPHA = 0.025  # of each one-sided test
_ENOUGH_ROWS = 20_000  # to find whatever would matter
_JACKKNIFE_GROUPS, _FEWEST_COUPLES = 30, 4
_NEWTON_STEPS, _PROBES = 12, 16


def unmodelled_variation(design: Design) -> list[str]:
    """A remark on each kind that is there, with the term or family to add."""
    tests = [test for applies, test in _TESTS if applies(design)]
    if tests and design.n_rows > _ENOUGH_ROWS:
        first = design.index.dyad <= design.index.dyad[_ENOUGH_ROWS]
        design = subset(design, np.flatnonzero(first)).design
    return [remark for test in tests if (remark := test(design))]


def _intercepts(design: Design) -> Iterator[Integers]:
    """For each random intercept of the mean, which one each row has."""
    for grouping in design.groupings:
        for own in {
            effect.member is not None
            for effect in grouping.effects
            if (effect.part, effect.column.term) == ("mu", INTERCEPT)
        }:
            yield renumbered(2 * grouping.level + own * design.index.member)[1]


def _who(design: Design) -> tuple[str, str]:
    """The grouping to write, and what it is called."""
    return ("dyad", "couple") if design.learned.get(COUPLES_OUTCOME) else ("person", "person")


def _longest_lag(design: Design) -> int:
    """Of the outcome, in its own mean."""
    outcome = parse(design.outcome.name)
    factors = (factor for column in design.columns("mu") for factor in column.term.factors)
    lags = [use.lag for factor in factors for use in uses(factor, outcome) if not use.mean]
    return max([int(bool(design.ar)), *lags])


def _residuals(design: Design, drivers: Sequence[Outcome] = ()) -> Floats:
    """(rows, the outcome and each driver), by least squares on the fixed effects.

    Lags of any of them are left out. For the drivers, so is all else that is made of them.
    """
    predictor, outcome = design.predictors["mu"], design.outcome
    y = outcome.values if outcome.trials is None else outcome.values / outcome.trials
    names = [parse(each.name) for each in (outcome, *drivers)]
    used = [
        [use for factor in column.term.factors for name in names for use in uses(factor, name)]
        for column in predictor.columns
    ]
    places, x = parameter_matrix(design, "mu")

    def without(columns: list[bool]) -> Floats:
        return np.column_stack([x[:, ~np.isin(places, predictor.coef[columns])], design.offset()])

    left = _left_by(without([any(use.lag for use in each) for each in used]), y)
    others = without([bool(each) for each in used])
    return np.column_stack([left, *(_left_by(others, driver.values) for driver in drivers)])


def _left_by(x: Floats, y: Floats) -> Floats:
    x, seen = x / np.linalg.norm(x, axis=0).clip(1e-300), ~np.isnan(y)
    return y - x @ np.linalg.lstsq(x[seen], y[seen])[0]


def _lacks_persons(design: Design) -> bool:
    index = design.index
    if not design.dyadic or len(index) == len(index.person_rows):
        return False
    return not any(
        nests(level, index.person) and nests(index.person, level) for level in _intercepts(design)
    )


def _persons_differ(design: Design) -> str:
    """An analysis of variance of persons, within their couples if those have an intercept."""
    index, left = design.index, _residuals(design)[:, 0]
    intercepts = list(_intercepts(design))
    table = pd.DataFrame({"left": left, "person": index.person, "whole": 0})
    if any(nests(level, index.dyad) and nests(index.dyad, level) for level in intercepts):
        table["whole"] = index.dyad
    if periods := [level for level in intercepts if nests(level, index.person)]:
        table = table.groupby(min(periods, key=np.max)).mean()
    elif order := _longest_lag(design):
        if design.outcome.items:
            return ""  # earlier answers with error leave carry-over that would pass for a level
        # Carry-over alone makes persons' means differ.
        own = np.column_stack([index.earlier_row(lag + 1) for lag in range(order)])
        other = np.column_stack([index.earlier_row(lag + 1, True) for lag in range(order)])
        known = (own >= 0).all(axis=1)
        past = np.append(left, 0.0)[np.hstack([own, other])[known]]
        table = table[known].assign(left=_left_by(past, left[known]))
    persons, wholes = (table.groupby(key)["left"] for key in ("person", "whole"))
    df = persons.ngroups - wholes.ngroups, len(table) - persons.ngroups
    between = ((persons.transform("mean") - wholes.transform("mean")) ** 2).sum()
    within = ((table["left"] - persons.transform("mean")) ** 2).sum()
    if min(df) < 1 or (within > 0 and fdtrc(*df, between / df[0] / (within / df[1])) > ALPHA):
        return ""
    group, noun = _who(design)
    harm = "any carry-over is overstated" if _longest_lag(design) else "p values are too small"
    return (
        f"{noun.capitalize()}s differ in their level of {design.outcome.name}, but the model "
        f"treats one {noun}'s answers as independent. So intervals are too narrow, and "
        f"{harm}. Add (1 | {group}) to the mean's formula.{_gee(design)}"
    )


def _gee(design: Design) -> str:
    can = design.family.engine == "generalised" and design.dyadic and not _longest_lag(design)
    return " fit_gee() allows for it too." * can


def _lacks_days(design: Design) -> bool:
    index = design.index
    if not (index.has_beeps and _longest_lag(design)):
        return False
    days = index.days_of(index.person)
    has_them = any(nests(level, days) and nests(days, level) for level in _intercepts(design))
    return not has_them and int(days.max()) >= len(index.person_rows)


def _drivers(design: Design, lags: Container[int]) -> list[Outcome]:
    """The other variables that the mean follows at one of these lags, in the outcome's rows."""
    if not (design.joint and design.joint.steps):
        return []
    latents = (latent for column in design.columns("mu") for latent in column.latents)
    names = {u.variable for x in latents for u, _ in x.weights if u.lag in lags}
    rows = np.flatnonzero(design.joint.steps.is_row)
    return [x.take(rows) for x in design.joint.outcomes if x.name in names - {design.outcome.name}]


def _days_differ(design: Design) -> str:
    index, order, name = design.index, _longest_lag(design), design.outcome.name
    # What lasts through another variable would pass for a day's level, were that left out.
    drivers = _drivers(design, range(order + 1))
    values = np.full((index.n_slots, 1 + len(drivers)), np.nan)
    values[index.slot] = _residuals(design, drivers)
    days, couple = by_day(values, index.grid)
    # Moved one prompt earlier, a driver's first lag is its value at the outcome's own prompt.
    at_once = {driver.name for driver in _drivers(design, [0])}
    moved = days[:, 1:, np.repeat([False, *(driver.name in at_once for driver in drivers)], 2)]
    days = np.dstack([days, np.pad(moved, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)])
    # Error adds to the covariance at lag 0 alone, so the equations then start beyond its reach.
    skipped = order if any(x.items for x in (design.outcome, *drivers)) else 0
    if days.shape[1] < order + skipped + 2:
        return (
            f"With {days.shape[1]} prompts a day, carry-over cannot be told from a day's own level "
            f"of {name}. If days differ, it is overstated."
        )
    own = 2
    if any(nests(level, index.dyad) and nests(level, index.day) for level in _intercepts(design)):
        # What the partners share of a day has its term already.
        days, own = days[..., ::2] - days[..., 1::2], 1
    moments = DayMoments.of(days, couple)
    group = np.arange(len(moments.counts)) % _JACKKNIFE_GROUPS
    if (n := group.max() + 1) < _FEWEST_COUPLES:
        return ""
    excess, *others = (
        _beyond_carry_over(*moments.pooled(couples), order, skipped, own)
        for couples in (EVERY, *(group != g for g in range(n)))
    )
    error = np.sqrt((n - 1) * np.var(others))
    if not error or stdtr(n - 1, -excess / error) > ALPHA:
        return ""
    return (
        f"Days differ in their level of {name}: answers of one day are more alike than carry-over "
        f"explains. The model takes that for carry-over, which is then overstated. Add "
        f"(1 | {_who(design)[0]}:day) to the mean's formula."
    )


def _beyond_carry_over(
    covariances: Floats, counts: Floats, order: int, skipped: int, own: int
) -> float:
    """The covariance at longer lags that the Yule–Walker equations leave in the first `own` series."""

    def at(lag: int) -> Floats:
        return covariances[lag] if lag >= 0 else covariances[-lag].T

    lags = range(1, order + 1)
    past = np.block([[at(skipped + k - j) for k in lags] for j in lags])
    slopes = np.hstack([at(skipped + k) for k in lags]) @ np.linalg.pinv(past)
    longer = range(skipped + order + 1, len(covariances))
    left = np.array([at(k) - slopes @ np.vstack([at(k - j) for j in lags]) for k in longer])
    left, weights = (x.diagonal(0, 1, 2)[:, :own] for x in (left, counts[longer]))
    return float((weights * left).sum() / max(weights.sum(), 1))


def _has_fixed_variance(design: Design) -> bool:
    family, trials = design.family, design.outcome.trials
    several = not family.is_binary if trials is None else trials.max() > 1
    return family.engine == "generalised" and bool(several)


def _overdispersed(design: Design) -> str:
    """Dean's (1992) score test, with a fixed effect in place of each random one."""
    outcome, family = design.outcome, design.family
    y, x = outcome.values, _all_columns(design)
    responses = family.responses(family.link, y, outcome.trials)
    offset = design.offset()
    eta = _near_answers(responses, offset - offset.mean() + family.typical(outcome.answers)["mu"])
    # The effect of a person with only zeros has no finite estimate.
    ends = eta.min() - 3, eta.max() + 3
    for _ in range(_NEWTON_STEPS):
        mean, slope, variance = responses.moments(eta)
        root = sparse.diags_array(slope / np.sqrt(variance)) @ x
        gram = root.T @ root
        ridge = sparse.diags_array(1e-8 * gram.diagonal() + 1e-12)
        solve = splu(sparse.csc_array(gram + ridge), "MMD_AT_PLUS_A", 0.0).solve
        working = (slope * (eta - offset) + y - mean) / np.sqrt(variance)
        eta = (offset + x @ solve(root.T @ working)).clip(*ends)
    # Hutchinson's estimate of the variance that the fitted effects take up.
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(y), _PROBES))
    probes *= np.sqrt(variance)[:, None]
    expected = variance.sum() - (probes * (root @ solve(root.T @ probes))).sum() / _PROBES
    found = ((y - mean) ** 2).sum()
    if expected < 1 or ndtr((expected - found) / np.sqrt(variance @ (2 * variance + 1))) > ALPHA:
        return ""
    remedy = 'Pass family="negativebinomial"'
    if family.has_trials:
        remedy = f"Add {_bracket_of_rows(design)} to the mean's formula, and use fit()"
    return (
        f"{outcome.name} is overdispersed: given the model's terms, it varies {found / expected:.1f} "
        f'times as much as family="{family.name}" allows. So intervals are too narrow, and p values '
        f"are too small. {remedy}.{_gee(design)}"
    )


def _near_answers(responses: Responses, typical: Floats) -> Floats:
    """For each row, a finite predictor whose mean is almost the answer."""
    target, eta = 0.99 * responses.y + 0.01 * responses.moments(typical)[0], typical
    for _ in range(_NEWTON_STEPS):
        mean, slope, _variance = responses.moments(eta)
        eta = eta + ((target - mean) / slope).clip(-1, 1)
    return eta


def _all_columns(design: Design) -> sparse.csr_array:
    rows = np.arange(design.n_rows)
    random = [
        sparse.csr_array((e.column.observed * design.rows_of(e.member), (rows, grouping.level)))
        for grouping in design.groupings
        for e in grouping.effects
        if e.part == "mu"
    ]
    return sparse.hstack([sparse.csr_array(parameter_matrix(design, "mu")[1]), *random], "csr")


def _bracket_of_rows(design: Design) -> str:
    index = design.index
    if not design.dyadic:
        return "(1 | row), with a column that numbers the rows,"
    when = ":day" * index.has_days + ":beep" * index.has_beeps
    return f"(1 | {_who(design)[0]}{when})"


_TESTS = (
    (_lacks_persons, _persons_differ),
    (_lacks_days, _days_differ),
    (_has_fixed_variance, _overdispersed),
)
