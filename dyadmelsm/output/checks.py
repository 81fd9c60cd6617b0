"""Checks as records that can be printed and plotted."""

from functools import partial

import numpy as np

from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm.analysis.additions import check_not_replaced
from dyadmelsm.analysis.checks import sensitivity
from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.density.parameter_values import draw_parameters
from dyadmelsm.display.about import of_model
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.output.plots.checks import draw_replication, draw_sensitivity
from dyadmelsm.output.plots.wording import Words

_LEAST_DRAWS = 50
_PIT_DRAWS = 1000


def _checked_draws(draws: int) -> int:
    if not isinstance(draws, int) or draws < _LEAST_DRAWS:
        raise ValueError(f"draws must be a whole number of at least {_LEAST_DRAWS}, not {draws!r}.")
    return draws


def prior_check(model: ResolvedModel, draws: int, seed: Seed) -> Check:
    from dyadmelsm.analysis.checks import predictive

    first, second = np.random.SeedSequence(whole_seed(seed)).spawn(2)
    design = model.design
    values = draw_parameters(
        design, model.priors, _checked_draws(draws), np.random.default_rng(first)
    )
    replication = predictive.replicate(
        model.spec, design, PooledDraws(values, ()), second, of_priors=True
    )
    verdict = predictive.prior_verdict(replication)
    return Check(
        "Prior predictive check",
        of_model(ResultTable.of(replication.table), model.spec, design, bayesian=True),
        verdict,
        partial(draw_replication, replication),
        design.conditional,
    )


def posterior_check(results: PosteriorResults, draws: int = 400, seed: Seed = None) -> Check:
    from dyadmelsm.analysis.checks import predictive

    check_not_replaced(
        results.extension, "A predictive check", "Use pm.sample_posterior_predictive"
    )
    first, second = np.random.SeedSequence(whole_seed(results.seed_or_own(seed))).spawn(2)
    design, for_series = results.design, results.draws_for_rows.thinned(_checked_draws(draws))
    replication = predictive.replicate(results.spec, design, for_series, first)
    each = [(own.design, own.draws_for_rows.thinned(_PIT_DRAWS)) for own in results.each]
    replication = predictive.with_loo_pit(replication, each, second)
    verdict = predictive.posterior_verdict(replication, design)
    return Check(
        "Posterior predictive check",
        results.table(replication.table),
        verdict,
        partial(draw_replication, replication),
        design.conditional,
    )


def sensitivity_check(results: PosteriorResults) -> Check:
    design, table = results.design, sensitivity.sensitivity(results)
    verdict, draw = (
        sensitivity.verdict(table),
        partial(draw_sensitivity, Words(results.spec, design)),
    )
    return Check("Prior sensitivity", results.table(table), verdict, draw, design.conditional)
