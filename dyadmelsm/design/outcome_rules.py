"""What a family allows in the formulas, and when answers must be read as a rating scale."""

from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import EVERY, Floats, Integers, renumbered
from dyadmelsm.design.design import Design, Grouping, Outcome
from dyadmelsm.design.latent import outcome_uses
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, FormulaError, counted, listing
from dyadmelsm.families import FAMILIES, WITH_LAGS
from dyadmelsm.families.base import Family, FamilyOptions
from dyadmelsm.families.scale_reading import usual_step
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import latent_use, uses

_GUESSED_ENDS = (
    "The lowest and highest answers are taken as the scale's ends. If it has others, pass bounds=."
)


def kind_of_family(name: str, formula: Formula) -> type[Family]:
    found = (latent_use(factor, formula.outcome) for factor in formula.parts["mu"].factors)
    has_lags = any(use and use.lag and not use.mean for use in found)
    return WITH_LAGS[name] if has_lags and name in WITH_LAGS else FAMILIES[name]


def has_cross_lag(formula: Formula) -> bool:
    found = (latent_use(factor, formula.outcome) for factor in formula.parts["mu"].factors)
    return any(use and use.lag and use.of_partner for use in found)


def check_parts(kind: type[Family], formula: Formula) -> None:
    if "sigma" not in kind.parts and {"sigma", "tau_sigma"} & set(formula.parts):
        raise FormulaError(
            f'"{kind.name}" has no residual SD to model. Remove the formula of sigma.'
        )
    if "zero" in formula.parts and "zero" not in kind.parts:
        hurdles = listing(f'"{name}"' for name, other in FAMILIES.items() if "zero" in other.parts)
        raise FormulaError(
            f'"{kind.name}" has no zeros of their own. Remove the formula of zero, which is for {hurdles}.'
        )
    if kind.has_trials and formula.trials is None:
        raise FormulaError(
            f'"{kind.name}" needs the number of trials. Write p({formula.outcome}, n) ~ ..., where '
            "n is a column or a number."
        )
    if formula.trials is not None and not kind.has_trials:
        counted_out = listing(f'"{name}"' for name, other in FAMILIES.items() if other.has_trials)
        raise FormulaError(
            f'"{formula.left}" counts successes out of trials. Pass family={counted_out}.'
        )
    for offset in formula.parts["mu"].offsets:
        if any(uses(offset, formula.outcome)):
            raise FormulaError(
                f'"{offset}" is made of the outcome. Make it a predictor instead, as in I({offset.args[0]}).'
            )


def read_outcome(
    kind: type[Family], options: FamilyOptions, rows: Rows, with_rho: bool, prefers_rho: bool
) -> Outcome:
    answers = rows.answers
    correlated = [link for link in kind.links if link != "logit" and "rho" in kind.parts]
    link = (
        options.link or (correlated if (with_rho or prefers_rho) and correlated else kind.links)[0]
    )
    if with_rho and link not in correlated:
        remedy = f'Use link="{correlated[0]}"' if correlated else "Use (1 | dyad:day) in the mean"
        raise FormulaError(
            f"With the {link} link there is no residual to correlate. {remedy}, or remove rho."
        )
    family, values = kind.read(answers, link, options)
    return Outcome(answers.name, values, family, answers.trials)


def check_terms(family: Family, formula: Formula, rows: Rows, partner_outcomes: list[str]) -> None:
    y = formula.outcome
    if formula.parts["mu"].ar and not family.is_numeric:
        raise FormulaError(
            f"ar(1) needs answers that are exact numbers. Use lag({y}) in its place."
        )
    for node, use in outcome_uses(formula).items():
        if not (family.is_numeric if use.mean else family.has_residual or family.has_free_scale):
            raise FormulaError(
                f'"{node}" needs a latent value with a residual, which "{family.name}" lacks.'
                + f" I({node}) takes the answer as it was given, which biases its slope in a short "
                "diary with random intercepts." * (not use.mean)
            )
        if use.lag and formula.parts["mu"].ar and rows.learned["rules"] != 1:
            raise FormulaError(
                f'"{node}" and ar(1) both express how answers carry over. Keep one; lag({y}) + '
                f"lag({y}, 2) can say what both would."
            )
    family.check(formula, partner_outcomes)


def _must_be_exact(design: Design) -> bool:
    """THE ONE CONDITION that keeps t and ar(1) from rating scales, whose densities they lack."""
    return bool(design.ar) or design.family.name == "t"


def with_rating_scale(design: Design, asked: FamilyOptions) -> Design:
    """The design with a rating scale's steps and ends, if it needs them, and with all that said."""
    outcome, family, notes = design.outcome, design.family, []
    must_be_exact = _must_be_exact(design)
    if must_be_exact and family.is_numeric and family.is_coarse:
        raise FormulaError(
            'bounds= and step= go with family="gaussian" without ar(1). Use '
            f"lag({outcome.name}) in place of ar(1)."
        )
    if flat := _never_varying(design) if family.is_numeric else []:
        who = f'"{outcome.name}" never varies for {counted(len(flat), "person")} ({listing(flat)})'
        if must_be_exact or asked.step == 0:
            raise DataError(
                f"{who}. With a random effect in sigma their SD can shrink without end, and the "
                'posterior is improper. Use family="gaussian" without ar(1) or step=0, which then '
                "takes answers as steps of a scale."
            )
        y: Floats = outcome.values
        ends = asked.bounds or (float(y.min()), float(y.max()))
        scale = replace(asked, bounds=ends, step=family.step or usual_step(y))
        family = family.read(outcome.answers, family.link, scale)[0]
        notes.append(f"{who}, which an exact number would not do. They stay in.")
        if not asked.bounds:
            notes.append(_GUESSED_ENDS)
    random_scale = any(effect.part == "sigma" for g in design.groupings for effect in g.effects)
    notes += family.notes(outcome.answers, random_scale)
    outcomes = (replace(outcome, family=family),)
    return replace(design, outcomes=outcomes, notes=(*design.notes, *notes))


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
    index, y = design.index, design.outcome.values

    def level(rows: Integers) -> Integers:
        return 2 * grouping.level[rows] + index.member[rows] * per_member

    # The answers of one person within one level; a plain table knows no persons.
    series = index.person if design.dyadic else grouping.level
    if design.dyadic and not grouping.steady:
        series = renumbered(grouping.level * index.members.size + series)[1]
    last = np.full(series.max() + 1, -1)
    last[series] = np.arange(len(y))
    # At a censored end, answers that never vary leave the SD alone.
    varies = np.isin(y[last], design.family.bounds) & (last >= 0)
    # A few rows show of most that they vary, which spares a pass over all.
    for rows in (slice(None, None, 7), EVERY):
        varies[series[rows][y[rows] != y[last][series[rows]]]] = True
        if varies[last >= 0].all():
            return np.empty(0, np.intp)
    return np.setdiff1d(level(last[~varies & (np.bincount(series) > 1)]), level(last[varies]))
