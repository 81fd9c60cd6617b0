"""What a family allows in the formulas, and when answers must be read as a rating scale."""

from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import EVERY, Floats, Integers, renumbered
from dyadmelsm.design.design import Design, Outcome
from dyadmelsm.design.latent import outcome_uses
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, FormulaError, counted, listing
from dyadmelsm.families import FAMILIES, WITH_LAGS
from dyadmelsm.families.base import Family, FamilyOptions
from dyadmelsm.families.continuous import Continuous
from dyadmelsm.families.rating_scale import NO_ENDS, RatingScale
from dyadmelsm.families.scale_reading import Tally, steps_matter, usual_step
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.outcome import latent_use, uses

_GUESSED_ENDS = (
    "The scale's ends are read from the answers. If it has others, pass bounds=; bounds=False takes "
    "all answers as exact."
)
_MOST_STEPS = 30  # that bounds= alone takes as steps
HEAP_THAT_MOVES_MEANS = 0.05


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
            f'"{kind.name}" has no model of its zeros. Remove the formula of zero, which is for '
            f"{hurdles}."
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
                f'"{offset}" is computed from the outcome. Make it a predictor instead, as in '
                f"I({offset.args[0]})."
            )


def _correlated_links(kind: type[Family]) -> list[str]:
    return [link for link in kind.links if link != "logit" and "rho" in kind.parts]


def link_of(kind: type[Family], options: FamilyOptions, prefers_rho: bool) -> str:
    return options.link or ((prefers_rho and _correlated_links(kind)) or kind.links)[0]


def read_outcome(
    kind: type[Family], options: FamilyOptions, rows: Rows, with_rho: bool, prefers_rho: bool
) -> Outcome:
    answers = rows.answers
    correlated, link = _correlated_links(kind), link_of(kind, options, with_rho or prefers_rho)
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


def with_rating_scale(design: Design, asked: FamilyOptions) -> Design:
    """The design with a rating scale's steps and ends, if it needs them, and with all that said."""
    outcome, family = design.outcome, design.family
    notes: list[str] = []
    if isinstance(family, Continuous):
        scale, notes = _rating_scale(design, asked)
        family = family.on(scale)
    design = replace(design, outcomes=(replace(outcome, family=family),))
    random_scale = any(effect.part == "sigma" for g in design.groupings for effect in g.effects)
    notes += family.notes(outcome.answers, random_scale)
    if _models_sigma(design):
        notes += heap_notes(design)
    return replace(design, notes=(*design.notes, *notes))


def _rating_scale(design: Design, asked: FamilyOptions) -> tuple[RatingScale, list[str]]:
    name, y = design.outcome.name, design.outcome.values
    is_old = design.learned["rules"] == 1
    reads = asked.reads_scale and not (asked.for_likelihood or is_old)
    reads &= asked.bounds is not False
    guesses_ends = reads and asked.bounds is None
    tally = Tally.of(y) if reads or asked.bounds or asked.step else None
    bounds = tally.heaps if tally and guesses_ends else asked.bounds or NO_ENDS

    notes = []
    if (
        flat := []
        if asked.for_likelihood or design.outcome.items
        else _never_varying(design, bounds)
    ):
        who = f'"{name}" never varies for {counted(len(flat), "person")} ({listing(flat)})'
        if asked.step == 0 or (asked.bounds is False and not asked.step):
            raise DataError(
                f"{who}. With a random effect in sigma their SD would be estimated as 0, and the "
                "posterior is improper. Leave out bounds=False and step=0: answers are then taken as "
                "steps of a scale."
            )
        notes.append(
            f"{who}: the same answer on every occasion. They stay in the analysis. All answers are "
            "taken as rounded, since their SD would otherwise be estimated as 0."
        )
    if is_old:
        if flat and not asked.bounds:
            notes.append(_GUESSED_ENDS)
        return _scale_of_format_1(y, asked, bool(flat)), notes
    if tally is None:
        return RatingScale(), notes

    if asked.step is not None:
        scale = _asked_steps(asked.step, tally, bounds)
    elif (
        flat
        or (asked.bounds and _has_few_steps(tally))
        or (reads and steps_matter(tally, y, _persons(design), bounds))
    ):
        scale = tally.grid
    else:
        scale = RatingScale()
    if guesses_ends and scale.step and tally.is_discrete:
        bounds = tally.ends
    if guesses_ends and bounds != NO_ENDS:
        notes.append(_GUESSED_ENDS)
    return replace(scale, bounds=bounds), notes


def _asked_steps(
    step: float | tuple[float, ...], tally: Tally, bounds: tuple[float, float]
) -> RatingScale:
    if isinstance(step, tuple):
        return RatingScale(step=float(np.median(np.diff(step))), origin=step[0], marks=step)
    if not step:
        return RatingScale()
    return RatingScale(step=step, origin=[*RatingScale(bounds).ends, tally.grid.origin][0])


def _has_few_steps(tally: Tally) -> bool:
    grid = tally.grid
    return bool(
        tally.is_discrete and grid.step and np.ptp(grid.position(tally.values)) <= _MOST_STEPS + 0.5
    )


def _scale_of_format_1(y: Floats, asked: FamilyOptions, someone_is_flat: bool) -> RatingScale:
    """Even steps, and a scale of their own accord only if somebody never varies."""
    bounds, step = asked.bounds or NO_ENDS, asked.step
    if isinstance(step, tuple):
        return replace(_asked_steps(step, Tally.of(y), bounds), bounds=bounds)
    if someone_is_flat:
        bounds, step = asked.bounds or (float(y.min()), float(y.max())), step or usual_step(y)
    elif step is None and asked.bounds and np.ptp(y) <= _MOST_STEPS * usual_step(y):
        step = usual_step(y)
    return RatingScale(bounds, step or 0.0, bounds[0] if np.isfinite(bounds[0]) else float(y[0]))


def _persons(design: Design) -> Integers:
    """A plain table knows no persons, so its first grouping stands for them."""
    return design.index.person if design.dyadic else design.groupings[0].level


def _models_sigma(design: Design) -> bool:
    effects = (effect for grouping in design.groupings for effect in grouping.effects)
    has_terms = "sigma" in design.predictors and len(design.predictors["sigma"].columns) > 1
    return has_terms or any(effect.part == "sigma" for effect in effects)


def exact_heaps(design: Design) -> RatingScale:
    """The ends at which answers heap and are not censored. Only large heaps move a mean."""
    if not design.family.is_numeric or len(design.outcome.items) > 1:
        return RatingScale()
    return _heaps(design, design.outcome.name, design.outcome.values)


def _heaps(design: Design, name: str, y: Floats) -> RatingScale:
    if ("heaps", name) not in design.kept:
        least = 0.0 if _models_sigma(design) else HEAP_THAT_MOVES_MEANS
        (low, high), (floor, ceiling) = Tally.of(y).heaps, design.family.bounds
        design.kept["heaps", name] = (
            low if floor < y.min() and np.mean(y <= low) >= least else -np.inf,
            high if ceiling > y.max() and np.mean(y >= high) >= least else np.inf,
        )
    return RatingScale(design.kept["heaps", name])


def _heaped_items(design: Design) -> list[str]:
    answers = {item.name: y[~np.isnan(y)] for item, y in design.outcome.by_item}
    return [
        f"{name} at {heaps.shares_in_words(y)}"
        for name, y in answers.items()
        if (heaps := _heaps(design, name, y)).ends
    ]


def heap_notes(design: Design) -> list[str]:
    heaps, y = exact_heaps(design), design.outcome.values
    harm = "makes mean and SD correlate" if _models_sigma(design) else "flattens slopes"
    why = f"Near an end there is less room to vary, and that alone {harm}."
    if items := "; ".join(_heaped_items(design)):
        return [f"Answers heap at an end and are taken as exact, not censored: {items}. {why}"]
    if not heaps.ends:
        return []
    return [
        f"Answers heap at {heaps.shares_in_words(y)} and are taken as exact, not censored. {why} "
        "fit() can censor them: see bounds=."
    ]


def _never_varying(design: Design, bounds: tuple[float, float]) -> list[str]:
    """Those whose answers are all the same, and who have an SD of their own to shrink."""
    index, found = design.index, []
    for grouping in design.groupings:
        for per_member in {e.member is not None for e in grouping.effects if e.part == "sigma"}:
            flat = _flat_levels(design, grouping, per_member, bounds)
            of_couples = design.dyadic and grouping is design.groupings[0] and per_member
            found += [
                index.person_label(x) if of_couples else str(grouping.levels[x // 2]) for x in flat
            ]
    return found


def _flat_levels(
    design: Design, grouping: Grouping, per_member: bool, bounds: tuple[float, float]
) -> Integers:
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
    varies = RatingScale(bounds).at_end(y[last]) & (last >= 0)
    # A few rows show of most that they vary, which spares a pass over all.
    for rows in (slice(None, None, 7), EVERY):
        varies[series[rows][y[rows] != y[last][series[rows]]]] = True
        if varies[last >= 0].all():
            return np.empty(0, np.intp)
    return np.setdiff1d(level(last[~varies & (np.bincount(series) > 1)]), level(last[varies]))
