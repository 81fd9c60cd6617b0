"""The DataTree with the groups that ArviZ's comparisons, predictive plots and sensitivity read."""

from collections.abc import Hashable
from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd
import xarray as xr

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.draws import pooled
from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm._util.threads import on_all_cores, one_thread
from dyadmelsm.analysis.additions import check_can_leave_out
from dyadmelsm.analysis.checks.sensitivity import log_prior
from dyadmelsm.analysis.inference_data import SAMPLE, inference_data
from dyadmelsm.analysis.loo import cross_validation
from dyadmelsm.analysis.loo.pointwise import first_rows, point_labels
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.design.feedback import own_feeds
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.engines.pymc.unknowns import Answered, Unknowns
from dyadmelsm.errors import warn

_SHARE_BESIDE_REPLICATES = 0.75
_CELLS = 1_000_000
_DIMS = {"observation": "row", "occasion": "occasion", "dyad": "unit"}


def with_groups(
    results: PosteriorResults, status: str, unit: str | None, megabytes: float, seed: Seed
) -> xr.DataTree:
    design, unknowns = results.design, Unknowns(results.design, results.priors)
    unit = cross_validation.unit_asked(design, unit)
    cross_validation.check_unit(design, unit)
    check_can_leave_out(results.extension, unit)
    if not megabytes > 0:
        raise ValueError(f"megabytes must be a number above 0, not {megabytes!r}.")
    chains, numbers = results.chains, megabytes * 1e6 / 8
    room = numbers / len(chains.values)
    width = unknowns.size + len(chains.statistics) + 1 + len(first_rows(design, unit))
    width += sum(each.draws[0, 0].size for each in chains.added)
    kept = _kept(chains, _SHARE_BESIDE_REPLICATES * room / width, megabytes)
    draws = _at(chains, kept)
    tree = inference_data(unknowns, draws, status)
    for name in ("posterior", "sample_stats"):
        tree[name] = tree[name].to_dataset().assign_coords(draw=kept)
    sample = {"chain": np.arange(len(draws.values)), "draw": kept}

    tree["log_likelihood"] = _log_likelihood(results, unknowns, draws, unit).assign_coords(sample)
    # The density of a user's own terms is not kept.
    if not (results.extension and results.extension.changes_density):
        arguments = {x.name: pooled(x.draws) for x in draws.added if x.is_free}
        prior = log_prior(design, results.priors, pooled(draws.theta), arguments)
        tree["log_prior"] = xr.Dataset(
            {"parameters": (SAMPLE, prior.reshape(-1, len(kept)))}, sample
        )

    answers = sum(len(each.values) for each in unknowns.answers)
    few = _spaced(np.arange(len(kept)), (room - width * len(kept)) / answers, megabytes)
    new = _replicates(results, unknowns, _at(draws, few), results.seed_or_own(seed))
    labels = {k: x for each in unknowns.answers for k, x in _row_labels(unknowns, each).items()}
    tree["observed_data"] = xr.Dataset(
        {x.name: (x.dim, x.values) for x in unknowns.answers}, labels
    )
    tree["posterior_predictive"] = xr.Dataset(
        {x.name: ((*SAMPLE, x.dim), new[x]) for x in unknowns.answers},
        {**sample, "draw": kept[few], **labels},
    )
    return tree


def _spaced(draws: Integers, most: float, megabytes: float) -> Integers:
    if most < 1:
        raise ValueError(f"{megabytes:g} megabytes cannot hold one draw a chain. Raise megabytes.")
    return draws[:: max(1, ceil(len(draws) / int(min(most, len(draws)))))]


def _kept(chains: Draws, most: float, megabytes: float) -> Integers:
    """In each chain, those that `loo` reads, or as many of them as there is room for."""
    count = chains.values.shape[1]
    every = chains.joint.draws[chains.joint.draws < count] if chains.joint else np.arange(count)
    kept = _spaced(every, most, megabytes)
    if len(kept) < len(every):
        warn(
            f"To stay within {megabytes:g} megabytes this keeps {len(kept):,} of {len(every):,} "
            "draws a chain, so az.loo differs from fit.loo() by Monte Carlo error. To keep all, "
            f"pass megabytes={ceil(megabytes * len(every) / most) + 1}."
        )
    return kept


def _at(chains: Draws, kept: Integers) -> Draws:
    """With these draws of each chain, at all of which the unseen values were kept."""
    count, joint = chains.values.shape[1], chains.joint
    if len(kept) == count:
        return chains
    if joint is not None:
        own, whole = (
            joint.of_predictors,
            joint.take(np.flatnonzero(np.isin(joint.draws % count, kept))),
        )
        own = own and (own[0][:, kept], own[1][:, kept])
        joint = replace(whole, draws=np.arange(len(whole.draws)), of_predictors=own)
    return replace(
        chains,
        values=chains.values[:, kept],
        theta=chains.theta[:, kept],
        effects=tuple(each[:, kept] for each in chains.effects),
        statistics={name: each[:, kept] for name, each in chains.statistics.items()},
        joint=joint,
        added=tuple(replace(each, draws=each.draws[:, kept]) for each in chains.added),
    )


def _coords(labels: pd.Index, dim: str, prefix: str = "") -> dict[Hashable, tuple[str, np.ndarray]]:
    columns = labels.to_frame().items()
    return {f"{prefix}{name}": (dim, np.array(column.tolist())) for name, column in columns}


def _row_labels(unknowns: Unknowns, answers: Answered) -> dict[Hashable, tuple[str, np.ndarray]]:
    labels = point_labels(unknowns.public, "observation")[answers.rows]
    numbers = {answers.dim: (answers.dim, np.arange(len(labels)))}
    return _coords(labels, answers.dim, answers.dim.removesuffix("row")) | numbers


def _log_likelihood(
    results: PosteriorResults, unknowns: Unknowns, draws: Draws, unit: str
) -> xr.Dataset:
    design, dim = results.design, _DIMS[unit]
    labels = point_labels(design, unit)
    chunks = cross_validation.log_likelihoods(design, results.priors, draws, unit)
    logs, end = np.empty((len(labels), draws.values[..., 0].size)), len(labels)
    # Each chunk is let go as it is copied, so that there never are two of the whole.
    while chunks:
        logs[end - len(chunks[-1]) : end] = chunks[-1]
        end -= len(chunks.pop())
    name = unknowns.answers[0].name if len(unknowns.answers) == 1 else "answers"
    return xr.Dataset(
        {name: ((*SAMPLE, dim), logs.T.reshape(*draws.values.shape[:2], -1))},
        _coords(labels, dim) | {dim: (dim, np.arange(len(labels)))},
    )


def _replicates(
    results: PosteriorResults, unknowns: Unknowns, chains: Draws, seed: Seed
) -> dict[Answered, Floats]:
    design, draws = results.design, PooledDraws.with_unseen(chains)
    feeds = own_feeds(results.spec, design)[0]
    found = {each: np.empty((len(draws), len(each.values))) for each in unknowns.answers}

    def fill(batch: Integers, own_seed: np.random.SeedSequence) -> None:
        drawn = draws.take(batch).new_answers(design, feeds, np.random.default_rng(own_seed))
        for each, target in found.items():
            new = drawn[each.outcome]
            if each.item is not None:
                rows = np.flatnonzero(~np.isnan(design.outcomes[each.outcome].values))
                new = new[:, np.isin(rows, each.rows), each.item]
            target[batch] = new

    step = max(1, _CELLS // (design.joint.sampled.size if design.joint else design.n_rows))
    batches = np.split(np.arange(len(draws)), range(step, len(draws), step))
    with one_thread(), np.errstate(all="ignore"):
        on_all_cores(fill, batches, np.random.SeedSequence(whole_seed(seed)).spawn(len(batches)))
    return {each: x.reshape(*chains.values.shape[:2], -1) for each, x in found.items()}
