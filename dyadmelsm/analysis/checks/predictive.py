"""Replicated diaries beside the real one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import on_all_cores
from dyadmelsm.analysis.checks.advice import LOO_PIT, advice
from dyadmelsm.analysis.checks.statistics import statistics
from dyadmelsm.analysis.loo.psis import smoothed_weights
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density import predictors
from dyadmelsm.density.simulation import draw_effects, simulate
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import own_feeds
from dyadmelsm.design.other_rows import in_chunks, subset
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import listing

# A dozen statistics are checked, so each must be far out before it counts.
_ALARM = 0.005
_PRIOR_ALARM = 0.05
_CELLS = 2_000_000
_PIT_ROWS = 2500


@dataclass(frozen=True, eq=False)
class Replication:
    table: pd.DataFrame
    replicated: pd.DataFrame  # the statistics of each replicate
    pit: Floats | None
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
    batches = np.array_split(np.arange(len(draws)), -(-len(draws) * design.n_rows // _CELLS))
    batches = [batch for batch in batches if len(batch)]

    def of_batch(batch: np.ndarray, batch_seed: np.random.SeedSequence) -> pd.DataFrame:
        rng = np.random.default_rng(batch_seed)
        with np.errstate(all="ignore"):
            own = draws.take(batch)
            effects = own.effects
            if of_priors:
                effects = [draw_effects(design, g, own.values, rng) for g in design.groupings]
            return statistics(design, simulate(design, own.values, effects, feeds, rng).response)

    with threadpool_limits(1):
        replicated = pd.concat(
            on_all_cores(of_batch, batches, seed.spawn(len(batches))), ignore_index=True
        )
    with np.errstate(all="ignore"):
        observed = statistics(design, design.outcome.values[None]).iloc[0].dropna()
    replicated = replicated[observed.index].replace([np.inf, -np.inf], np.nan)

    notes = []
    if design.conditional:
        notes.append(
            "The partner's answers are held at their observed values, as the model is conditional."
        )
    if held:
        notes.append(
            f"Held at their observed values, being no linear function of one answer: {listing(held)}."
        )
    if lost := replicated.isna().any(axis=1).mean():
        notes.append(
            f"In {lost:.0%} of the replicates a statistic could not be computed, as a series exploded or never varied."
        )
    return Replication(
        _compared(observed, replicated, of_priors),
        replicated,
        None,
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
    return pd.DataFrame({**columns, "p_value": p_value, "flagged": flagged}).rename_axis(
        "statistic"
    )


def with_loo_pit(
    replication: Replication,
    design: Design,
    draws: PooledDraws,
    seed: np.random.SeedSequence,
) -> Replication:
    """Adds where each answer falls in its own leave-one-out prediction, for a sample of couples."""
    rng, index = np.random.default_rng(seed), design.index
    unit = index.dyad if design.dyadic else np.arange(len(index))
    order = rng.permutation(unit.max() + 1)
    enough = np.searchsorted(np.cumsum(np.bincount(unit)[order]), _PIT_ROWS) + 1
    sample = subset(design, np.flatnonzero(np.isin(unit, order[:enough])))
    own_effects, pits = sample.effects(draws.effects), []
    for part in in_chunks(sample.design, len(draws)):
        own = part.design
        rows = predictors.predicted(own, draws.values, part.effects(own_effects))
        answers = predictors.observed(own, draws.values, own.rows_of(None))
        weights, _ = smoothed_weights(-own.family.log_density(rows, answers).T)
        pits.append((weights * own.family.share_below(rows, answers, rng).T).sum(axis=1))
    pit = np.concatenate(pits)
    test, null = stats.kstest(pit, "uniform"), stats.kstwo(len(pit))
    table = replication.table.copy()
    table.loc[LOO_PIT] = [
        test.statistic,
        *null.ppf([0.5, 0.025, 0.975]),
        test.pvalue,
        test.pvalue < _ALARM,
    ]
    return Replication(table, replication.replicated, pit, replication.notes)


def posterior_verdict(replication: Replication, design: Design) -> str:
    misses = [
        f"- {name} is {row.observed:.3g}, where the model expects {row.lower:.3g} to "
        f"{row.upper:.3g}: {advice(design, name)}."
        for name, row in replication.table[replication.table["flagged"]].iterrows()
    ]
    head = (
        "The model misses these features of the data:"
        if misses
        else "The model reproduces every feature checked."
    )
    return "\n".join([head, *misses, *replication.notes])


def prior_verdict(replication: Replication) -> str:
    outside = replication.table.index[replication.table["flagged"]]
    head = (
        f"The priors leave little room for the observed {listing(outside, 12)}. "
        "If they are in the wrong place, change them. If they are only far wider than the data, as the "
        "defaults of a large model can be, fit.prior_sensitivity() shows whether that matters."
        if len(outside)
        else "Data like these are plausible under the priors."
    )
    return "\n".join([head, *replication.notes])
