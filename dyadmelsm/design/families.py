"""The rules that depend on the family: its own parameters, what it cannot have, and rating scales."""

from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import EVERY, Integers, renumbered
from dyadmelsm.design.design import Design, Grouping, Parameter, Predictor
from dyadmelsm.design.parameters import ParameterTable, with_partner
from dyadmelsm.design.response import Family, Response, usual_step
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, FormulaError, counted, listing
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import Latent
from dyadmelsm.formula.formula import Formula

_PILE = 0.1
_GUESSED_ENDS = (
    "The lowest and highest answers are taken as the scale's ends. If it has others, pass bounds=."
)


def check_family(
    response: Response, formula: Formula, rows: Rows, partner_outcomes: list[str]
) -> None:
    family, y = response.family, formula.outcome
    if not response.has_scale and {"sigma", "tau_sigma"} & set(formula.parts):
        raise FormulaError(f'"{family}" has no residual SD to model. Remove the formula of sigma.')
    if formula.parts["mu"].ar and not response.is_continuous:
        raise FormulaError(
            f"ar(1) needs answers that are exact numbers. Use within(lag({y})) in its place."
        )
    if response.is_numeric:
        return
    for factor in (node for node, value in rows.factors.items() if isinstance(value, Latent)):
        raise FormulaError(
            f'"{factor}" needs a latent mean in the outcome\'s units, which "{family}" lacks. For a '
            f"lag write within(lag({y})), center(lag({y})) or I(lag({y}))."
        )
    if family == "bernoulli" and partner_outcomes:
        raise FormulaError(
            f'"{partner_outcomes[0]}" is the partner\'s own outcome, so each would predict the other '
            "and every couple would count twice. Remove it: (1 | dyad) or rho holds that dependence."
        )
    if family == "cumulative" and any(
        INTERCEPT not in formula.parts[p].terms for p in {"mu", "sigma"} & set(formula.parts)
    ):
        raise FormulaError(
            "The thresholds take the place of the intercepts. Remove the 0 from the formula."
        )


def threshold(response: Response, k: int, role: str | None) -> Parameter:
    """The middle one is minus the intercept. The others are sampled as gaps, outwards from it."""
    term = f"threshold({response.labels[k]}|{response.labels[k + 1]})"
    return Parameter(
        with_partner(term, role),
        "other",
        "mu",
        term,
        role,
        link="negative" if k == response.origin else "gap",
    )


def with_own_parameters(
    response: Response, mean: Predictor, roles: tuple[str, ...], table: ParameterTable
) -> Response:
    if response.family == "cumulative":
        owners = [table.parameters[place].partner for place in mean.coef[0]]
        cuts = range(len(response.labels) - 1)
        return replace(
            response,
            thresholds=tuple(
                tuple(table.add(threshold(response, k, role)) for k in cuts) for role in owners
            ),
        )
    if response.family == "negativebinomial":
        alphas = (
            Parameter(with_partner("alpha", r), "other", "sigma", "alpha", r, link="log")
            for r in roles or (None, None)
        )
        return replace(response, dispersion=tuple(map(table.add, alphas)))
    return response


def settled(design: Design, asked: Family) -> Design:
    """The design with a rating scale's steps and ends, if it needs them, and with all that said."""
    response, notes = design.response, []
    flat = _never_varying(design) if response.is_numeric else []
    if flat:
        found = (
            f'"{design.outcome}" never varies for {counted(len(flat), "person")} ({listing(flat)})'
        )
        if response.family == "t" or design.ar or asked.step == 0:
            raise DataError(
                f"{found}. With a random effect in sigma their SD can shrink without end, and the "
                'posterior is improper. Use family="gaussian" without ar(1) or step=0, which then '
                "takes answers as steps of a scale."
            )
        ends = asked.bounds or (float(design.y.min()), float(design.y.max()))
        response = replace(response, bounds=ends, step=response.step or usual_step(design.y))
        notes.append(f"{found}, which an exact number would not do. They stay in.")
        notes += [_GUESSED_ENDS] * (not asked.bounds)
    return replace(
        design, response=response, notes=(*design.notes, *notes, *_described(design, response))
    )


def _never_varying(design: Design) -> list[str]:
    """Those whose answers are all the same, and who have an SD of their own to shrink."""
    index, found = design.index, []
    for grouping in design.groupings:
        for per_member in {e.member is not None for e in grouping.effects if e.part == "sigma"}:
            flat = _flat_levels(design, grouping, per_member)
            of_couples = design.dyadic and grouping is design.groupings[0] and per_member
            found += [
                index.person_label(x) if of_couples else str(grouping.levels[x // 2]) for x in flat
            ]
    return found


def _flat_levels(design: Design, grouping: Grouping, per_member: bool) -> Integers:
    """The levels with repeated answers and no change in anybody's, as 2 * level + member."""
    index, y = design.index, design.y

    def level(rows: Integers) -> Integers:
        return 2 * grouping.level[rows] + index.member[rows] * per_member

    # The answers of one person within one level; a plain table knows no persons.
    series = index.person if design.dyadic else grouping.level
    if design.dyadic and not grouping.steady:
        series = renumbered(grouping.level * index.members.size + series)[1]
    last = np.full(series.max() + 1, -1)
    last[series] = np.arange(len(y))
    # At a censored end, answers that never vary leave the SD alone.
    varies = np.isin(y[last], design.response.bounds) & (last >= 0)
    # A few rows show of most that they vary, which spares a pass over all.
    for rows in (slice(None, None, 7), EVERY):
        varies[series[rows][y[rows] != y[last][series[rows]]]] = True
        if varies[last >= 0].all():
            return np.empty(0, np.intp)
    return np.setdiff1d(level(last[~varies & (np.bincount(series) > 1)]), level(last[varies]))


def _described(design: Design, response: Response) -> list[str]:
    y = design.y
    if response.family == "bernoulli":
        return [
            f"The event is {design.outcome} = {response.labels[1]} ({y.mean():.1%} of rows), "
            f"against {response.labels[0]}."
        ]
    if response.family == "cumulative":
        return [
            f"The categories are {' < '.join(response.labels)}. Thresholds take the place of the intercepts."
        ]
    if response.is_coarse:
        ends = [
            f"{end:g} ({np.mean(y == end):.0%} of the answers)"
            for end in response.bounds
            if np.isfinite(end)
        ]
        steps = [
            f"Answers come in steps of {response.step:.3g}: each stands for the values that round to it."
        ]
        censored = [
            f"Answers at {listing(ends)} are censored: they stand for that or beyond. "
            "Coefficients are those of the latent value."
        ]
        return steps * bool(response.step) + censored * bool(ends)
    random_scale = any(effect.part == "sigma" for g in design.groupings for effect in g.effects)
    return [
        f"{np.mean(y == end):.0%} of the answers are at {end:g}. Near an end of its scale a person has "
        'less room to vary, which by itself links level and SD. Consider bounds= or family="cumulative".'
        for end in (y.min(), y.max())
        if random_scale and np.count_nonzero(y == end) / len(y) >= _PILE
    ]
