"""The rows of a model: its variables, evaluated on the whole table, then the complete rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask, Selection, renumbered, selection
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.data.index import Index
from dyadmelsm.design.calendar_terms import person_means
from dyadmelsm.design.couples_outcome import is_couples_outcome, of_first_member, repeats
from dyadmelsm.design.day_levels import (
    DAY_LEVELS,
    DayLevels,
    check_outcome_not_by_day,
    day_levels,
)
from dyadmelsm.design.day_predictors import asked_once_a_day, levels_by_day
from dyadmelsm.design.design import Design
from dyadmelsm.design.item_scores import item_values, with_scores
from dyadmelsm.design.latent import Modelled, Planner, is_conditional, with_stand_in
from dyadmelsm.design.outcome_factors import check_outcomes, standardised, uses_any
from dyadmelsm.design.periods import OF_COUPLE, couples_period
from dyadmelsm.design.real_persons import across_dyads
from dyadmelsm.design.true_means import BY_ROLE, PREDICTED, TrueMeans, true_means
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.families.base import Answers, Family
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.coding import RUN_START, Latent
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.one_sided import one_sided
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import COUPLES_OUTCOME, ONCE_A_DAY, RULES, Levels, Scope, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import PREDICTED_LEVELS, arguments, evaluate, is_steady, numeric
from dyadmelsm.io.columns import column

_UNITS_WITHOUT_GROUPS = 16


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows, in the order of `index`."""

    index: Index
    positions: Integers  # in the user's table
    names: pd.Index  # as messages cite them
    answers: Answers
    factors: Mapping[Node, Value | Latent]
    groups: Mapping[Term, Levels]
    unit: Term | None  # the grouping that a plain table's index stands for
    as_observed: Mapping[Node, Value]  # the factors, latent ones too, with their gaps
    of_outcome: frozenset[Node]  # those that are made of the outcome
    left_observed: tuple[Node, ...]  # those that would be latent, but for their brackets
    # Each predictor that has a model, on the grid of the `whole` data.
    modelled: Mapping[Modelled, Floats]
    whole: Index
    dropped: Mapping[str, int]
    learned: Mapping[object, object]
    # With several outcomes: those after the first. Each is NaN in the rows that have only others.
    further_answers: tuple[Answers, ...] = ()

    @property
    def all_answers(self) -> tuple[Answers, ...]:
        return (self.answers, *self.further_answers)

    def with_answer(self, k: int, outcome: Node) -> "Rows":
        """Those in which one of several outcomes was answered, as if it were the only one."""
        answers = self.all_answers[k]
        kept = np.flatnonzero(~np.isnan(answers.values))
        if not len(kept):
            raise DataError(
                f'No complete row has "{outcome}". Check the column, or remove its formula.'
            )
        return replace(
            self,
            index=self.index.take(kept).without_empty_dyads(),
            positions=self.positions[kept],
            names=self.names[kept],
            answers=replace(
                answers, values=answers.values[kept], items=_taken(answers.items, kept)
            ),
            further_answers=(),
            factors={
                node: replace(x, observed=x.observed[kept])
                if isinstance(x, Latent)
                else x.take(kept)
                for node, x in self.factors.items()
            },
            groups={term: levels.take(kept) for term, levels in self.groups.items()},
            as_observed={node: value.take(kept) for node, value in self.as_observed.items()},
            of_outcome=frozenset(node for node in self.of_outcome if any(uses(node, outcome))),
        )


def model_rows(
    formula: Formula,
    data: DyadData | pd.DataFrame,
    rows_of: Formula,
    family: type[Family] | Sequence[type[Family]],
    fitted: Design | None = None,
    wanted: Mask | None = None,
    rules: int = RULES,
    predictors: str = "latent",
) -> Rows:
    """The rows that are complete for this formula and for `rows_of`.

    For new data, `fitted` is the model to follow; the `wanted` rows need no outcome. Several outcomes
    have a family each, and a row needs only one of them.
    """
    formulas = list(dict.fromkeys([formula, rows_of]))
    learned: dict[object, object] = dict(fitted.learned) if fitted else {"rules": rules}
    if isinstance(data, DyadData) and not fitted and rules > 1:
        learned |= one_sided(formulas, data)
    scope, order = _scope(formula, data, learned)
    for each in formulas:
        scope = with_scores(scope, each)
    pairs = scope.index if scope.rules > 1 else None
    families = [family] if isinstance(family, type) else family
    outcomes = [
        _outcome(scope, each.outcome, own) for each, own in zip(formula.each, families, strict=True)
    ]
    once = bool(pairs) and scope.learn(
        COUPLES_OUTCOME, lambda: any(map(is_couples_outcome, outcomes))
    )
    if formula.equations and not fitted:
        check_outcomes(formula, outcomes, scope)
    check_outcome_not_by_day(formula)
    _predict_levels(scope, formulas, "observed" if fitted else predictors)
    nodes = dict.fromkeys(factor for each in formulas for factor in each.factors)
    y, *further = outcomes = [value.take(scope.slots) for value in outcomes]
    factors = {node: evaluate(scope, node) for node in nodes}
    # Beside an outcome of the couple, only predictors that the members share can have a model.
    models_predictors = not once or all(value.partners_agree for value in factors.values())
    if pairs and once:
        factors = {node: of_first_member(node, value, pairs) for node, value in factors.items()}
    factors = {node: value.take(scope.slots) for node, value in factors.items()}
    words = {term: scope.unit_word(term) for each in formulas for term in _group_terms(each)}
    groups = {term: _levels(scope, term) for term, word in words.items() if not word}
    periods = [
        scope.learn((OF_COUPLE, term), partial(couples_period, scope, term, levels))
        for term, levels in groups.items()
    ]
    unwanted = np.all([x.missing for x in outcomes], axis=0) if wanted is None else ~wanted[order]
    gaps = {node: value.missing for node, value in factors.items()}
    earlier = scope.learned.get("latent")
    models_predictors &= predictors == "latent" and scope.rules > 1 and not earlier
    planners = [Planner(scope, each, factors, groups, models_predictors) for each in formulas]
    spared = [set(earlier.factors) if earlier else planner.never_missing for planner in planners]
    lacks = _lacks(scope, formulas, unwanted, gaps, groups, spared)
    trials = None
    if formula.trials is not None:
        trials = _trials(scope, formula.trials)
        lacks.setdefault(str(formula.trials), trials.missing)
        if wanted is None:
            # Successes without trials stay in, for the family to refuse.
            lacks[f"trials ({formula.trials} = 0)"] = (trials.data == 0) & (y.data == 0)
    if pairs and once:
        lacks = {COUPLES_OUTCOME: repeats(pairs), **lacks}
    kept, dropped = _complete(lacks, uncounted=once + (wanted is not None))

    complete = ~np.any(list(lacks.values()), axis=0)
    names = [str(each.outcome) for each in formula.each]
    # One of several outcomes that is a category enters other formulas as its latent value.
    sizes = {
        name: value.data if own.is_numeric or not further else standardised(value.data)
        for name, value, own in zip(names, outcomes, families, strict=True)
    }
    plan = scope.learn("latent", lambda: planners[0].plan(sizes, complete, _paired(scope, lacks)))
    for factor in spared[0] - set(plan.factors):
        # What never changes is known in all of a person's rows.
        if scope.index and is_steady(factors[factor], scope.index.person):
            known = person_means(factors[factor].data, scope.index)[scope.index.person]
            data = factors[factor].data
            factors[factor] = Value.of_numbers(np.where(np.isnan(data), known, data))
    unit, spanning = None, {}
    if scope.index is None:
        unit = fitted.groupings[0].term if fitted else _unit(formula, groups)
        kept, index = _plain_index(np.arange(len(order))[kept], groups[unit] if unit else None)
    else:
        index = scope.index.take(kept).without_empty_dyads()
        index = replace(index, member=0 * index.member) if once else index
        index = replace(index, interval=fitted.index.interval) if fitted else index
        spanning = {term: own.take(kept) for term, own in across_dyads(scope.index).items()}
        spanning |= {term: _levels(scope, term).take(kept) for term in periods if term}
    factors = {node: value.take(kept) for node, value in factors.items()}
    answers = [
        Answers(name, x.data[kept], x.levels, items=_taken(item_values(scope, each), kept))
        for name, x, each in zip(names, outcomes, formula.each, strict=True)
    ]
    sizes = {name: values[kept] for name, values in sizes.items()}
    latents = {
        node: with_stand_in(latent, factors[node], sizes, index)
        for node, latent in plan.factors.items()
    }
    added = {RUN_START: _run_starts(latents, factors)} if scope.rules == 1 else {}
    for node, latent in latents.items():
        if latent.is_lag and not fitted and factors[node].missing.all():
            raise DataError(
                f'"{node}" is missing in every row: no two answers are {latent.weights[0][0].lag} '
                "apart. Number the occasions 1, 2, 3, or remove the term."
            )
    return Rows(
        index,
        order[kept],
        scope.frame.index[kept],
        replace(answers[0], trials=None if trials is None else trials.data[kept]),
        {**factors, **latents, **added},
        {t: _units(index, word) if word else groups[t].take(kept) for t, word in words.items()}
        | spanning,
        unit,
        factors,
        frozenset(node for node in nodes if uses_any(node, formula)),
        plan.left_observed,
        {variable: evaluate(scope, variable.node).data for variable in plan.modelled},
        scope.index.grid if scope.index else index,
        dropped,
        scope.learned,
        tuple(answers[1:]),
    )


def _predict_levels(scope: Scope, formulas: list[Formula], predictors: str) -> None:
    """Of persons and days, where they are not sampled. New rows follow the models already learned."""
    index, only = scope.index, None
    predicts, by_role = index is not None and predictors in PREDICTED, predictors == BY_ROLE
    if predictors != "observed" and index and index.has_beeps and scope.rules > 1:
        scope.learned[ONCE_A_DAY] = asked_once_a_day(formulas, scope)
    if predictors == "latent" and index and index.has_beeps and scope.rules > 1:
        only = levels_by_day([each for each in formulas if not is_conditional(each)], scope)
        predicts, by_role = bool(only), bool(index.roles)
    if predicts and (found := true_means(formulas, scope, by_role, only)):
        scope.learned.update(found.as_learned())
    if means := TrueMeans.among(scope.learned):
        (scope.learned[PREDICTED_LEVELS],) = means.levels(scope, [means.model])
    if predicts and (of_days := day_levels(formulas, scope, by_role)):
        scope.learned[DAY_LEVELS] = of_days
    if days := DayLevels.among(scope.learned):
        scope.learned.update(days.as_learned(scope, days.model))


def _taken(values: Floats | None, rows: Selection) -> Floats | None:
    return None if values is None else values[rows]


def _trials(scope: Scope, node: Node) -> Value:
    trials = numeric(scope, node).take(scope.slots)
    given = trials.data[~trials.missing]
    if (bad := given[(given < 0) | (given % 1 != 0)]).size:
        raise DataError(
            f'"{node}" holds {bad[0]:g}, which is no number of trials. Write p(successes, trials) '
            "with whole numbers."
        )
    return trials


def _outcome(scope: Scope, node: Node, family: type[Family]) -> Value:
    if not family.reads_categories:
        return numeric(scope, node)
    y = evaluate(scope, node)
    if node.is_call("C") and "levels" not in arguments(node):
        node = arguments(node)["x"]
    if family.needs_order and y.levels and node.is_name and scope.rules > 1:
        ordered = getattr(column(scope.frame, node.value).dtype, "ordered", False)
        numbered = pd.to_numeric(pd.Series(y.levels), errors="coerce").is_monotonic_increasing
        if not scope.learn("ordered", lambda: ordered or numbered):
            raise DataError(
                f'"{node}" holds text ({listing(y.levels, 3)}), which has no order. List its levels '
                f'from the lowest, as in C({node}, levels=["low", "middle", "high"]), or make it a '
                "Categorical with ordered=True."
            )
    return y


def used_columns(formula: Formula, data: DyadData | pd.DataFrame) -> list[str]:
    """The columns of the table that the model reads."""
    frame = data.frame if isinstance(data, DyadData) else data
    keys = data.keys.declared.values() if isinstance(data, DyadData) else []
    return [name for name in dict.fromkeys([*keys, *formula.names]) if name in frame.columns]


def _group_terms(formula: Formula) -> list[Term]:
    return list(dict.fromkeys(b.group for side in formula.parts.values() for b in side.brackets))


def _scope(
    formula: Formula, data: DyadData | pd.DataFrame, learned: dict[object, object]
) -> tuple[Scope, Integers]:
    """The scope, and where each of its rows stands in the user's table."""
    if isinstance(data, DyadData):
        return Scope.of(data, learned), np.arange(len(data.index))
    # Sorted by content, so that the order of a table's rows cannot change a single digit.
    content = [
        pd.factorize(column(data, name), sort=True)[0] for name in used_columns(formula, data)
    ]
    order = np.lexsort(content) if content else np.arange(len(data))
    scope, terms = Scope(data.take(order), learned=learned), _group_terms(formula)
    if len(terms) == 1:
        scope = replace(scope, sole_group=_levels(scope, terms[0]))
    return scope, order


def _levels(scope: Scope, term: Term) -> Levels:
    values = [scope.look_up(name, as_categories=True).take(scope.slots) for name in term.factors]
    known = selection(~np.any([value.missing for value in values], axis=0))
    codes = np.full(len(scope.frame), -1)
    codes[known] = 0
    labels = None
    for value in values:
        names = pd.Index(value.levels, dtype=str)
        found, codes[known] = renumbered(codes[known] * len(names) + value.codes[known])
        own = names[found % len(names)]
        labels = own if labels is None else labels[found // len(names)] + ":" + own
    return Levels(codes, labels)


def _units(index: Index, word: str) -> Levels:
    """The persons or couples, which the index has numbered already. An absent person has a level."""
    if word == "dyad":
        return Levels(index.dyad, index.dyads)
    return Levels(index.person, pd.RangeIndex(index.members.size))


def _lacks(
    scope: Scope,
    formulas: list[Formula],
    unwanted: Mask,
    gaps: Mapping[Node, Mask],
    groups: Mapping[Term, Levels],
    spared: list[set[Node]],
) -> dict[str, Mask]:
    """For the outcome and each factor and grouping, the rows that cannot do without it."""
    lacks = {"any outcome" if formulas[0].equations else str(formulas[0].outcome): unwanted}
    parts = [(part, each) for each in formulas for part in each.parts]
    for part, each in sorted(parts, key=lambda pair: kind_of(pair[0]) == "rho"):
        # A row without its partner's does not depend on rho, and need not have its predictors.
        matters = _paired(scope, lacks) if kind_of(part) == "rho" else np.ones_like(unwanted)
        never_missing = set() if part.startswith("tau_") else spared[formulas.index(each)]
        for factor in (f for f in each.parts[part].factors if f not in never_missing):
            lacks.setdefault(str(factor), gaps[factor] & matters)
    for group, levels in groups.items():
        lacks.setdefault(str(group), levels.codes < 0)
    return lacks


def _paired(scope: Scope, lacks: Mapping[str, Mask]) -> Mask:
    complete = ~np.any(list(lacks.values()), axis=0)
    partner = scope.index.partner_row if scope.index else np.full(len(complete), -1)
    return complete & (partner >= 0) & complete[partner]


def _complete(lacks: Mapping[str, Mask], uncounted: int) -> tuple[Selection, dict[str, int]]:
    """The rows that lack nothing; and the others, counted under the first thing that they lack.

    So many of the first reasons are `uncounted`: they are no loss.
    """
    incomplete, dropped = np.zeros_like(next(iter(lacks.values()))), {}
    for position, (name, lacking) in enumerate(lacks.items()):
        if (count := int(np.count_nonzero(lacking & ~incomplete))) and position >= uncounted:
            dropped[name] = count
        incomplete |= lacking
    if incomplete.all():
        reasons = [f'"{name}" is missing in {counted(n, "row")}' for name, n in dropped.items()]
        raise DataError(
            f"No rows are left: {listing(reasons) or 'the table is empty'}. Check these columns, "
            "or remove the terms."
        )
    return selection(~incomplete), dropped


def _unit(formula: Formula, groups: Mapping[Term, Levels]) -> Term | None:
    """The grouping with the most effects, among those that a `tau` formula may speak of."""
    sizes = dict.fromkeys(groups, (0, 0))
    for part, side in formula.parts.items():
        for bracket in side.brackets:
            spoken_of, size = sizes[bracket.group]
            size += len(bracket.terms) * len(groups[bracket.group].labels)
            sizes[bracket.group] = (spoken_of + (f"tau_{part}" in formula.parts), size)
    return max(sizes, key=sizes.__getitem__, default=None)


def _plain_index(kept: Integers, unit: Levels | None) -> tuple[Integers, Index]:
    if unit is None:
        codes = np.arange(len(kept)) % _UNITS_WITHOUT_GROUPS
        levels = Levels(codes, pd.RangeIndex(codes.max() + 1))
    else:
        levels = unit.take(kept)
    order = np.argsort(levels.codes, kind="stable")
    dyad = levels.codes[order]
    clock = np.arange(len(dyad)) - np.searchsorted(dyad, np.arange(len(levels.labels)))[dyad]
    members = np.tile(np.array([1, None]), (len(levels.labels), 1))
    return kept[order], Index(dyad, 0 * dyad, clock, levels.labels, members, (), False, False)


def _run_starts(latents: dict[Node, Latent], factors: Mapping[Node, Value]) -> Value:
    """Format 1 had no lag in a row without the person's own past, and gave that row its own scale."""
    lags = {node: latent for node, latent in latents.items() if latent.is_lag}
    own = [node for node, latent in lags.items() if not latent.weights[0][0].of_partner]
    rows = len(next(iter(factors.values())).data) if factors else 0
    starts = np.any(
        [np.zeros(rows, bool), *(factors[node].missing for node in own or lags)], axis=0
    )
    for node, latent in lags.items():
        latents[node] = replace(latent, observed=np.where(starts, 0.0, latent.observed))
    return Value.of_numbers(starts.astype(float))
