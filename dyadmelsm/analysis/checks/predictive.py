"""Replicated diaries beside the real one: their features, the verdict, and what to try."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats
from threadpoolctl import threadpool_limits

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.threads import on_all_cores
from dyadmelsm.analysis.loo.psis import smoothed_weights
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density import predictors
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import own_feeds
from dyadmelsm.design.other_rows import in_chunks, subset
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import listing
from dyadmelsm.families.scale_reading import usual_step

_LEAST_ROWS_FOR_AN_SD = 3

LOO_PIT = "LOO-PIT distance"
_NOTHING_LEFT = "the usual remedy is in the model already, so report this, or look for a predictor"
# A dozen statistics are checked, so each must be far out before it counts.
_ALARM = 0.005
_PRIOR_ALARM = 0.05
_CELLS = 2_000_000
_PIT_ROWS = 2500


def statistics(design: Design, series: Floats) -> pd.DataFrame:
    """For (draws, rows) answers, one row of statistics each. Those that the data lack are left out."""
    y, index = series.T, design.index
    persons, person, size = np.unique(index.person, return_inverse=True, return_counts=True)
    long = size >= _LEAST_ROWS_FOR_AN_SD
    has_persons = (design.dyadic or bool(design.groupings[0].effects)) and long.sum() > 2
    cells = person if has_persons else index.member * bool(design.roles)
    means = _means(y, cells)
    deviation = y - means[cells]
    squares = deviation**2
    features = {"mean": y.mean(axis=0), "SD": y.std(axis=0)}
    # A conditional model holds the partner's answers fixed.
    other = design.outcome.values[:, None] if design.conditional else y
    other_means = _means(other, cells) if design.conditional else means

    if has_persons:
        sds = np.sqrt(_means(squares, person)[long] * (size / np.maximum(size - 1, 1))[long, None])
        features = {
            "mean of person means": means.mean(axis=0),
            "SD of person means": means.std(axis=0),
            "mean of person SDs": sds.mean(axis=0),
            "SD of person SDs": sds.std(axis=0),
            "correlation of person means and SDs": _correlation(means[long], sds),
        }
        first = np.flatnonzero((np.diff(persons) == 1) & (persons[:-1] % 2 == 0))
        if len(first) > 2:
            features["partner correlation of means"] = _correlation(
                means[first], other_means[first + 1]
            )
    paired = np.flatnonzero((index.partner_row >= 0) & (design.conditional | (index.member == 0)))
    if len(paired) > 2:
        theirs = other - other_means[cells] if design.conditional else deviation
        features["partner correlation"] = _correlation(
            deviation[paired], theirs[index.partner_row[paired]]
        )
    earlier = index.earlier_row(1)
    if index.has_days and (earlier >= 0).sum() > 2:
        features["lag-1 correlation"] = _correlation(
            deviation[earlier >= 0], deviation[earlier[earlier >= 0]]
        )
    features["skew"] = _dot(squares, deviation) / len(y) / squares.mean(axis=0) ** 1.5
    half_step = usual_step(design.outcome.values) / 2
    if "zero" in design.predictors:
        features["share of zeros"] = (y == 0).mean(axis=0)
    else:
        floor = max(design.outcome.values.min(), design.family.bounds[0])
        features["share at floor"] = (y < floor + half_step).mean(axis=0)
    trials = design.outcome.trials
    highest = min(design.outcome.values.max(), design.family.bounds[1])
    ceiling = highest if trials is None else trials[:, None]
    features["share at ceiling"] = (y > ceiling - half_step).mean(axis=0)
    return pd.DataFrame(features)


def _means(y: Floats, cells: Integers) -> Floats:
    weights = 1 / np.bincount(cells)[cells]
    return sparse.csr_array((weights, (cells, np.arange(len(cells))))) @ y


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", *np.broadcast_arrays(a, b))


def _correlation(a: Floats, b: Floats) -> Floats:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b))


def advice(design: Design, statistic: str) -> str:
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
    tails = {'try family="t"': exact}
    ends = {"try bounds=": exact, 'try family="cumulative"': family.is_numeric}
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
            "try ar(1)": family.is_continuous and unlagged,
        },
        "skew": ends | {"transform the outcome": family.is_continuous},
        "share of zeros": {"check the formula of zero": True},
        "share at floor": ends,
        "share at ceiling": ends,
        LOO_PIT: tails | scale,
    }
    open_to_it = [remedy for remedy, applies in remedies[statistic].items() if applies]
    return ", or ".join(open_to_it) or _NOTHING_LEFT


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
    cells = design.joint.sampled.size if design.joint else design.n_rows
    batches = np.array_split(np.arange(len(draws)), -(-len(draws) * cells // _CELLS))
    batches = [batch for batch in batches if len(batch)]

    def of_batch(batch: np.ndarray, batch_seed: np.random.SeedSequence) -> pd.DataFrame:
        rng = np.random.default_rng(batch_seed)
        with np.errstate(all="ignore"):
            own = draws.take(batch)
            if of_priors:
                own = PooledDraws.of_new_persons(design, own.values, rng)
            return statistics(design, own.simulated(design, feeds, rng).response)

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
    draws, pits = draws.on(sample), []
    for part in in_chunks(sample.design, len(draws)):
        own = part.design
        rows = draws.on(part).predicted(own)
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
