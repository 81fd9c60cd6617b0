"""One run of the fast path: lay out, pilot, sample, label."""

import time
from dataclasses import asdict, replace

import numpy as np
from threadpoolctl import threadpool_limits

from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.added import (
    AddedTerms,
    ExtendedPosterior,
    added_variables,
    posterior_of,
)
from dyadmelsm.engines.nuts.draws import Draws, labelled
from dyadmelsm.engines.nuts.pilot import run_pilot
from dyadmelsm.engines.nuts.settings import Settings
from dyadmelsm.families.base import Family
from dyadmelsm.families.lagged_counts import LaggedCounts
from dyadmelsm.kernels.compiling import announced

# Of a person's rows for each of their effects. A category says less than a number.
_ENOUGH_ROWS, _ENOUGH_CATEGORIES = 4, 6


def is_sparse(design: Design) -> bool:
    """Whether many persons have few rows for their effects, or a grouping has few levels."""
    effects = design.groupings[0].effects
    per_person = sum(effect.member in (None, 0) for effect in effects) / len(design.outcomes)
    rows = np.unique(design.index.person, return_counts=True)[1]
    few_levels = any(g.effects and len(g.levels) < 20 for g in design.groupings)
    families = [outcome.family for outcome in design.outcomes]
    enough = max(_ENOUGH_CATEGORIES if _says_little(x) else _ENOUGH_ROWS for x in families)
    return bool(np.quantile(rows, 0.1) < enough * per_person) or few_levels


def _says_little(family: Family) -> bool:
    return (family.is_coarse and not family.is_numeric) or isinstance(family, LaggedCounts)


def sample(
    design: Design,
    priors: Priors,
    settings: Settings,
    seed: np.random.SeedSequence,
    label: str | None,
    terms: AddedTerms | None = None,
) -> Draws:
    """`terms` are those of an extended model, which hold any that the priors need."""
    from dyadmelsm.engines.nuts import chains

    if terms is None and any(prior.distribution.needs_pymc for prior in priors.each):
        from dyadmelsm.engines.pymc.added_terms import terms_of_priors

        terms = terms_of_priors(design, priors)
    with announced():
        posterior = posterior_of(design, priors, terms)
        integrated = settings.integrated and posterior.can_integrate
        if integrated:
            posterior.integrate()
        chains.load()
    start = time.perf_counter()
    # The matrices here are small, and the number of threads must not change a digit.
    with threadpool_limits(1):
        run_pilot(posterior)
        if isinstance(posterior, ExtendedPosterior) and posterior.fit_shear():
            run_pilot(posterior)
        sampled, deviations, statistics = chains.run_chains(posterior, settings, seed, label)
        seconds = time.perf_counter() - start
        added = added_variables(posterior, terms, sampled) if terms else ()
        values, effects = posterior.as_reported(sampled, in_place=True)
    record = {**asdict(settings), "integrated": integrated, "seconds": seconds}
    theta = sampled[..., : posterior.design.n_free]
    deviations = deviations.astype(np.float32)
    unseen = deviations[..., posterior.layout.cell_order]
    draws = labelled(design, theta, values, effects, unseen, statistics, record)
    return replace(draws, added=added, extension=terms.extension if terms else None)
