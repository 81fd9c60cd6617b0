"""Power-scaling sensitivity, after Kallioinen, Paananen, Bürkner & Vehtari (2024)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import pooled
from dyadmelsm.analysis.additions import check_not_extended
from dyadmelsm.analysis.loo.pointwise import log_likelihood, over_chunks
from dyadmelsm.analysis.loo.psis import smoothed_weights
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors, huang_wand_matrices, separate_priors
from dyadmelsm.errors import counted, listing
from dyadmelsm.probability.links import inverse_link

THRESHOLD = 0.05
_POWERS = (1 / 1.01, 1.01)


def log_prior(
    design: Design, priors: Priors, theta: Floats, arguments: Mapping[str, Floats] = {}
) -> Floats:
    """Of the parameters outside the random effects. Correlations count as whole matrices.

    Where a prior's `arguments` have priors, those count in its place, as an SD's does for its effects.
    """
    total, combined = np.zeros(len(theta)), priors.weights @ theta.T
    for partials, matrix in huang_wand_matrices(design, priors).items():
        total += matrix.log_density_of_matrix(theta[:, [x for x in partials if x >= 0]])
    of_pymc = []
    for place in separate_priors(design, priors):
        prior = priors.each[place]
        value = inverse_link(prior.link, combined[place], np)
        if prior.distribution.needs_pymc:
            of_pymc.append((prior.distribution, value))
        else:
            total += prior.distribution.frozen().logpdf(value)
    if of_pymc:
        from dyadmelsm.probability.pymc_priors import top_level_density

        total += top_level_density(of_pymc, arguments)
    return total


def sensitivity(results: PosteriorResults) -> pd.DataFrame:
    from arviz_stats.base import array_stats

    check_not_extended(results.extension, "Prior sensitivity", "Fit again with other priors")
    design, draws = results.design, results.draws_for_rows
    chunks = over_chunks(
        design, len(draws), lambda part: log_likelihood(part, draws, "dyad").sum(axis=0)
    )
    kept = draws.joint.draws if draws.joint else slice(None)
    theta = pooled(results.chains.theta)[kept]
    arguments = {x.name: pooled(x.draws)[kept] for x in results.chains.added if x.is_free}
    components = {
        "prior": log_prior(design, results.priors, theta, arguments),
        "likelihood": np.sum(chunks, axis=0),
    }
    table = pd.DataFrame(index=pd.Index(design.names, name="name"))
    by_parameter = draws.values.T[:, None]
    for name, logs in components.items():
        weights = smoothed_weights(np.outer(np.subtract(_POWERS, 1), logs))[0]
        lower, upper = (np.broadcast_to(w, by_parameter.shape) for w in weights)
        table[name] = array_stats.power_scale_sense(by_parameter, lower, upper, *_POWERS)
    flagged, heard = table["prior"] >= THRESHOLD, table["likelihood"] >= THRESHOLD
    diagnosis = np.select(
        [flagged & heard, flagged], ["prior and data both pull", "prior outweighs data"], ""
    )
    return table.assign(flagged=flagged, diagnosis=diagnosis)


def verdict(table: pd.DataFrame) -> str:
    sensitive = table[table["flagged"]].sort_values("prior", ascending=False).index
    if not len(sensitive):
        return "No posterior moves much when the priors are made stronger or weaker."
    return (
        f"The priors matter for {counted(len(sensitive), 'parameter')}, most for {listing(sensitive, 3)}. "
        "Before you interpret these, fit again with other priors and report both."
    )
