"""Replicated diaries beside the real one: their features, the verdict, and what to try."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.threads import on_all_cores, one_thread
from dyadmelsm.analysis.checks.features import ITEMS, WITH, Features, Tally
from dyadmelsm.analysis.chunks import best_cells, feeds_within
from dyadmelsm.analysis.loo.psis import smoothed_weights
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import own_feeds
from dyadmelsm.design.other_rows import Part, equations, in_chunks, subset
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import listing

LOO_PIT = "LOO-PIT distance"
_NOTHING_LEFT = "the usual remedy is in the model already, so report this, or look for a predictor"
_NORMAL_ITEMS = "items are taken as normal, so report this, or look for a predictor"
# A dozen statistics are checked, so each must be far out before it counts.
_ALARM = 0.005
_PRIOR_ALARM = 0.05
_LEAST_BATCH = 100
_PIT_ROWS = 2500

type Key = str | tuple[str, str]  # a statistic, after its outcome if there are several


def advice(design: Design, statistic: str) -> str:
    """`design` is that of one outcome."""
    if statistic.startswith(WITH):
        return _advice_across(design, statistic.removeprefix(WITH))
    if statistic.startswith(ITEMS):
        return (
            "the items may measure more than one state, so drop one of the two, or split the scale"
        )
    items = design.outcome.items
    is_alone = not (design.qualified or items)
    family, unit = design.family, design.groupings[0]
    random = {effect.part for grouping in design.groupings for effect in grouping.effects}
    exact, with_rho = family.is_normal, "rho" in design.predictors
    may_pair = not design.conditional and family.has_residual
    lagged = any(f"lag({design.outcome.name}" in c.label for c in design.predictors["mu"].columns)
    means = [(e, effect.member) for e, effect in enumerate(unit.effects) if effect.part == "mu"]
    linked = any(m is None or (m != n and unit.cor[e, f] >= 0) for e, m in means for f, n in means)

    unlagged = not lagged and not design.ar

    # Each remedy, and whether it is open to this model.
    mean = {"check the formula of the mean": True}
    scale = {"add (1 | person) to sigma": family.has_scale and "sigma" not in random}
    scale["add (1 | person) to error"] = any(item.error not in random for item in items)
    tails = {'try family="t"': exact and is_alone}
    ends = {"try bounds=": exact, 'try family="cumulative"': family.is_numeric}
    ends = {} if items else ends
    remedies = {
        "mean": mean,
        "SD": {"check the formula of sigma": family.has_scale},
        "mean of person means": mean,
        "SD of person means": {"add (1 | person) to the mean": "mu" not in random},
        "mean of person SDs": scale | tails,
        "SD of person SDs": scale,
        "correlation of person means and SDs": scale | ends,
        "partner correlation of means": {
            "let the partners' random effects correlate": not linked and not design.conditional
        },
        "partner correlation": {
            "add rho ~ 1": may_pair and not with_rho,
            "let rho differ between couples with rho ~ (1 | dyad)": may_pair
            and "rho" not in random,
            "add (1 | dyad:day)": not family.has_residual,
        },
        "lag-1 correlation": {
            "add a lag of the outcome": unlagged,
            "try ar(1)": family.is_continuous and unlagged and is_alone,
        },
        "skew": ends | {"transform the outcome": family.is_continuous},
        "share of zeros": {"check the formula of zero": True},
        "share at floor": ends,
        "share at ceiling": ends,
        LOO_PIT: tails | scale,
    }
    open_to_it = [remedy for remedy, applies in remedies[statistic].items() if applies]
    return ", or ".join(open_to_it) or (_NORMAL_ITEMS if items else _NOTHING_LEFT)


def _advice_across(design: Design, term: str) -> str:
    if any(column.label == term for column in design.predictors["mu"].columns):
        return _NOTHING_LEFT
    if term.startswith("between("):
        return "give both outcomes random intercepts that correlate, by (1 | person)"
    if term.startswith("lag("):
        return f"add {term} to the formula of {design.outcome.name}"
    return "if a path on the same occasion joins the two outcomes, add the partner's path too"


@dataclass(frozen=True, eq=False)
class Replication:
    table: pd.DataFrame
    replicated: pd.DataFrame  # the statistics of each replicate
    pit: Mapping[Key, Floats]
    notes: list[str]


def replicate(
    spec: Specification,
    design: Design,
    draws: PooledDraws,
    seed: np.random.SeedSequence,
    of_priors: bool = False,
) -> Replication:
    """One diary for each draw. Draws of the priors hold no effects, and get new persons."""
    feeds, held = own_feeds(spec, design)
    features = Features(design)
    # Arrays of many rows and few draws are slow, so a large diary is split by couples too.
    cells, most = design.joint.sampled.size if design.joint else design.n_rows, best_cells(design)
    size = max(most // cells, _LEAST_BATCH if features.can_be_split else 1)
    batches = np.array_split(np.arange(len(draws)), -(-len(draws) // size))
    rows = most * design.n_rows // cells if features.can_be_split else design.n_rows * size
    parts = list(in_chunks(design, len(batches[0]), rows, by_couple=True))

    def tally(batch: PooledDraws, part: Part, rng: np.random.Generator) -> Tally:
        own = feeds_within(feeds, design, part)
        return features.tally(part.design, batch.on(part).new_answers(part.design, own, rng))

    def of_batch(chosen: Integers, rng: np.random.Generator) -> pd.DataFrame:
        batch = draws.take(chosen)
        if of_priors:
            batch = PooledDraws.of_new_persons(design, batch.values, rng)
        return features.table(map(partial(tally, batch), parts, rng.spawn(len(parts))))

    with one_thread(), np.errstate(all="ignore"):
        tables = on_all_cores(of_batch, batches, np.random.default_rng(seed).spawn(len(batches)))
        observed, replicated = features.observed(), pd.concat(tables, ignore_index=True)
    replicated = replicated[observed.index].replace([np.inf, -np.inf], np.nan)

    notes = []
    if design.conditional:
        notes.append(
            "The partner's answers are held at their observed values, as the model is conditional."
        )
    for own in (outcome for outcome in design.outcomes if len(outcome.items) > 1):
        notes.append(
            f"The features of {own.name} are those of a score of its items, with its error."
        )
    if held:
        notes.append(
            "Held at their observed values, since they are not linear in one earlier answer: "
            f"{listing(held)}."
        )
    if lost := replicated.isna().any(axis=1).mean():
        notes.append(
            f"In {lost:.0%} of the replicates a statistic could not be computed, as a series exploded or never varied."
        )
    return Replication(
        _compared(observed, replicated, of_priors),
        replicated,
        {},
        notes,
    )


def _compared(observed: pd.Series, replicated: pd.DataFrame, of_priors: bool) -> pd.DataFrame:
    below, above = (
        (sign * replicated <= sign * observed).sum() / replicated.count() for sign in (1, -1)
    )
    p_value = np.minimum(2 * np.minimum(below, above), 1)
    lower, median, upper = replicated.quantile([0.025, 0.5, 0.975]).to_numpy()
    # Priors have heavy tails, through which nearly anything happens now and then.
    first, third = replicated.quantile([0.25, 0.75]).to_numpy()
    remote = (p_value < _PRIOR_ALARM) & (np.abs(observed - median) > 3 * (third - first))
    flagged = ~(p_value >= _ALARM) | (remote & of_priors)
    columns = {"observed": observed, "replicated": median, "lower": lower, "upper": upper}
    table = pd.DataFrame({**columns, "p_value": p_value, "flagged": flagged})
    return table.rename_axis(["outcome", "statistic"][-table.index.nlevels :])


def with_loo_pit(
    replication: Replication,
    each: Sequence[tuple[Design, PooledDraws]],
    seed: np.random.SeedSequence,
) -> Replication:
    """Adds a row for `each` outcome, below its other statistics."""
    table, pits = replication.table, {}
    order = {design.outcome.name: k for k, (design, _) in enumerate(each)}
    rows = {}
    for design, draws in each:
        key: Key = (design.outcome.name, LOO_PIT) if len(each) > 1 else LOO_PIT
        pits[key] = pit = loo_pit(design, draws, seed)
        test, null = stats.kstest(pit, "uniform"), stats.kstwo(len(pit))
        rows[key] = [
            test.statistic,
            *null.ppf([0.5, 0.025, 0.975]),
            test.pvalue,
            test.pvalue < _ALARM,
        ]
    added = pd.DataFrame(list(rows.values()), pd.Index(list(rows)), table.columns)
    table = pd.concat([table, added.rename_axis(table.index.names)])
    if len(each) > 1:
        table = table.iloc[np.argsort([order[name] for name, _ in table.index], kind="stable")]
    return replace(replication, table=table, pit=pits)


def loo_pit(design: Design, draws: PooledDraws, seed: np.random.SeedSequence) -> Floats:
    """Where each answer falls in its own leave-one-out prediction, for a sample of couples."""
    rng, index = np.random.default_rng(seed), design.index
    unit = index.dyad if design.dyadic else np.arange(len(index))
    order = rng.permutation(unit.max() + 1)
    enough = np.searchsorted(np.cumsum(np.bincount(unit)[order]), _PIT_ROWS) + 1
    sample = subset(design, np.flatnonzero(np.isin(unit, order[:enough])))
    draws, parts = draws.on(sample), list(in_chunks(sample.design, len(draws)))

    def of_part(part: Part, rng: np.random.Generator) -> Floats:
        own = part.design
        rows, answers, log_rest = draws.on(part).beside_answers(own, own.rows_of(None))
        weights, _ = smoothed_weights(-(own.family.log_density(rows, answers) + log_rest).T)
        return (weights * own.family.share_below(rows, answers, rng).T).sum(axis=1)

    with one_thread():
        return np.concatenate(on_all_cores(of_part, parts, rng.spawn(len(parts))))


def in_words(key: Key) -> str:
    return key if isinstance(key, str) else "{}'s {}".format(*key)


def posterior_verdict(replication: Replication, design: Design) -> str:
    by_name, misses = {own.outcome.name: own for own in equations(design)}, []
    for key, row in replication.table[replication.table["flagged"]].iterrows():
        own, statistic = (design, key) if isinstance(key, str) else (by_name[key[0]], key[1])
        misses.append(
            f"- {in_words(key)} is {row.observed:.3g}, where the model expects {row.lower:.3g} to "
            f"{row.upper:.3g}: {advice(own, statistic)}."
        )
    head = (
        "The model misses these features of the data:"
        if misses
        else "The model reproduces every feature checked."
    )
    return "\n".join([head, *misses, *replication.notes])


def prior_verdict(replication: Replication) -> str:
    outside = [
        key if isinstance(key, str) else "{1} ({0})".format(*key)
        for key in replication.table.index[replication.table["flagged"]]
    ]
    head = (
        f"The priors leave little room for the observed {listing(outside, 12)}. "
        "If they are in the wrong place, change them. If they are only far wider than the data, as the "
        "defaults of a large model can be, fit.prior_sensitivity() shows whether that matters."
        if len(outside)
        else "Data like these are plausible under the priors."
    )
    return "\n".join([head, *replication.notes])
